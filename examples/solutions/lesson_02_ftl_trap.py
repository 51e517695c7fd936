# %% [markdown]
# # Solutions to lesson 2
#
# ## Exercise 1
#
# On the trap, RFTL plays $\pm\eta/2$ on the wrong side, so its regret is about $\eta T/2$. A tiny
# rate looks perfect because standing still at 0 happens to be right.
#
# A constant cost punishes that. RFTL needs $1/\eta$ rounds to reach the good end, and loses about
# $1/(2\eta)$ on the way. At $\eta = 0.001$ it never arrives, and its regret is 320 of a possible
# 400.
#
# The two curves cross at $\eta = 1/\sqrt T$, where both regrets are about $\sqrt T/2$. They are the
# two terms of RFTL's bound, so neither term is an artefact of the proof.

# %%
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

T, K = 400, ol.box(-1, 1)
streams = {"the trap": [0.5] + [(-1) ** t for t in range(1, T)], "a constant cost": [1] * T}
rates = np.geomspace(0.001, 10, 13)
regrets = {
    name: np.array([ol.play(ol.RFTL(K, ol.euclidean, eta), costs).regret for eta in rates])
    for name, costs in streams.items()
}

worse = np.maximum(*regrets.values())
best = rates[worse.argmin()]
print(f"The best of these rates is {best:.3f}, with regret {worse.min():.1f} on the worse stream.")
assert regrets["the trap"][0] < 1 and round(regrets["a constant cost"][0]) == 320
assert 1 / 1.5 < best * np.sqrt(T) < 1.5
assert np.isclose(worse.min(), np.sqrt(T) / 2, rtol=0.15)

# %% tags=["hide-input"]
figure, ax = plt.subplots(layout="constrained")
for name, curve in regrets.items():
    ax.loglog(rates, curve, "o-", label=name)
ax.set(xlabel="η", ylabel="regret")
ax.legend()
figure.savefig("solution_02.png")
print("Saved solution_02.png")

# %% [markdown]
# ## Exercise 2
#
# FTL's regret is multiplied by 4 when the horizon is, and RFTL's by about 2. No theorem here asks
# that the costs be fixed in advance.


# %%
def watcher(t, x):
    return 1.0 if x > 0 else -1.0


growth = {}
for learner in (ol.FTL(K), ol.RFTL(K, ol.euclidean)):
    run, name = ol.play(learner, watcher, rounds=400), type(learner).__name__
    found = [run.between(1, last).regret for last in (25, 100, 400)]
    growth[name] = found[2] / found[1]
    print(name, np.round(found, 1))
assert growth["FTL"] > 3.8 and growth["RFTL"] < 2.3

# %% [markdown]
# ## Exercise 3
#
# $x_t$ minimizes $F(x) - c_t x$, which is a parabola of curvature $1/\eta$. So a move of $v$ within
# $K$ raises that by at least $v^2 / (2\eta)$, and
#
# $$F(x_t) - F(x_t + v) \le -c_t v - \frac{v^2}{2\eta} \le \frac{\eta c_t^2}{2}.$$
#
# Theorem 7 then gives $\eta T/2 + 1/(2\eta)$, which is $\sqrt T$ at $\eta = 1/\sqrt T$.
