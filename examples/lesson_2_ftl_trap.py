# %% [markdown]
# # 2. How FTL fails, and how a regularizer cures it
#
# Pick x in [−1, 1] and pay c·x. The costs are ½, −1, +1, −1, …, so their sum keeps changing sign.
# The leader is always the end that was good yesterday, and is bad today.

# %%
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

T = 400
K = ol.box(-1, 1)
costs = np.array([0.5] + [(-1) ** t for t in range(1, T)])

ftl = ol.play(ol.FTL(K), costs)
print("FTL plays", ftl.actions[:6].round(3) + 0, "and pays", ftl.losses[:6].round(3) + 0)

assert np.allclose(ftl.losses[1:], 1, atol=1e-6)
assert np.isclose(ftl.regret, T - 0.5, atol=1e-3)

# %% [markdown]
# The regret is linear, so FTL never learns, though x = 0 would pay nothing.
#
# ## Be the leader
#
# A cheat who plays tomorrow's leader x_{t+1} today has no regret at all. So FTL's regret is at
# most Σ c_t·(x_t − x_{t+1}): it is small if the leader is **stable**. The curved losses of lesson 1
# held the leader still. Linear ones let it cross the whole set.

# %%
leaders = -np.sign(np.cumsum(costs))
assert costs @ leaders <= ftl.best_loss
assert np.isclose(ftl.bound, costs @ (ftl.actions - leaders), atol=1e-3)

# %% [markdown]
# ## Add the curvature yourself
#
# **Regularized follow the leader** (RFTL) minimizes η·(past costs)·x + R(x). With R = ½x², it
# plays −η·(past costs), clipped to K, and so moves at most η in a round. Moving costs it at most
# ηT, and being held back at most ½ / η. A rate of 1/√(2T) balances the two, at √(2T).

# %%
eta = 1 / np.sqrt(2 * T)
rftl = ol.play(ol.RFTL(K, ol.euclidean, eta=eta), costs)

past = np.cumsum(costs) - costs
assert np.allclose(rftl.actions, np.clip(-eta * past, -1, 1), atol=1e-6)
assert rftl.regret <= rftl.bound <= np.sqrt(2 * T)

# %% [markdown]
# That rate needs the horizon T and the size of the costs. Leave `eta` out, and the learner lowers
# its rate by as much as its own instability has cost it.

# %%
tuned = ol.play(ol.RFTL(K, ol.euclidean), costs)
assert tuned.regret <= tuned.bound <= 2 * np.sqrt(2 * T)

runs = {"FTL": ftl, "RFTL, η = 1/√(2T)": rftl, "RFTL, self-tuned": tuned}
for name, run in runs.items():
    print(f"{name:>17}: regret {run.regret:5.1f}, proved bound {run.bound:5.1f}")

# %% [markdown]
# ## No learner beats √T
#
# Against fair random signs every learner expects to pay 0. The best fixed end earns |Σ c_t|, which
# is about √(2T/π) on average.

# %%
signs = np.random.default_rng(0).choice([-1, 1], size=(4000, T))
assert np.isclose(np.abs(signs.sum(axis=1)).mean(), np.sqrt(2 * T / np.pi), rtol=0.05)

luck = ol.play(ol.RFTL(K, ol.euclidean), signs[0])
assert np.isclose(luck.best_loss, -abs(signs[0].sum()), atol=1e-4)
print(f"Against random signs, any learner's expected regret is {np.sqrt(2 * T / np.pi):.0f}.")

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_regret(runs, ax=right).set_ylim(0, 60)
for run, line in zip(runs.values(), right.get_legend().get_lines(), strict=False):
    left.plot(range(1, 26), run.actions[:25], "o-", color=line.get_color(), lw=1.2, ms=4)
left.set(xlabel="round", ylabel="action", yticks=[-1, 0, 1])
left.spines[["top", "right"]].set_visible(False)
left.set_title("FTL jumps from end to end", loc="left")
right.set_title(f"Its regret leaves the chart, and ends at {ftl.regret:.1f}", loc="left")
figure.savefig("lesson_2.png")
print("Saved lesson_2.png")

# %% [markdown]
# ## Exercise
#
# Plot RFTL's regret on the trap for η from 0.001 to 10. A tiny rate looks perfect. Find costs on
# which it is as bad as FTL is here, and the rate that does best on the worse of the two.
