# %% [markdown]
# # 2. How FTL fails, and how a regularizer cures it
#
# Pick $x$ in $K$, and pay the linear cost $c_t \cdot x$. FTL, which did so well in lesson 1, can
# now be made to lose in every round. The cure is a **regularizer** $R$.
#
# Both are declared here. `x` may be a number or a vector, and $K$ any bounded set.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(name="x")
K = ol.ActionSet(x, [x >= -1, x <= 1])
R = 0.5 * cp.sum_squares(K.x)

# %% [markdown]
# ## The trap
#
# Take a direction $c$ in which $K$ is wide, and the costs $c/2, -c, +c, -c, \dots$. Their sum keeps
# changing sign, so the leader is always the end that was good yesterday, and is bad today.

# %%
T = 400
c = np.random.default_rng(0).uniform(-1, 1, K.x.shape)
c /= np.abs(c).max()
low, high = np.dot(c, K.argmin(c)), np.dot(c, K.argmin(-c))
width = high - low
print(f"c = {c.round(2)}, and c·x runs from {low:.3g} to {high:.3g} on K.")

signs = np.array([0.5] + [(-1) ** t for t in range(1, T)])
costs = np.multiply.outer(signs, c)
ftl = ol.play(ol.FTL(K), costs)
print("FTL pays", ftl.losses[:6].round(3) + 0, f"and so on, for a regret of {ftl.regret:.1f}.")

assert np.allclose(ftl.losses[1:], np.where(signs > 0, high, -low)[1:], atol=1e-5 * width)
assert ftl.regret >= (T - 2) * width / 2

# %% [markdown]
# The regret is linear in $T$, so FTL never learns, though any fixed point would pay next to nothing
# in all.
#
# ## Be the leader
#
# A cheat who plays tomorrow's leader $x_{t+1}$ today
# [has no regret at all](../docs/proofs.md#be-the-leader). So FTL's regret is at most
# $\sum c_t \cdot (x_t - x_{t+1})$: it is small if the leader is **stable**. The curved losses of
# lesson 1 held the leader still. Linear ones let it cross the whole set.

# %%
cheat = signs @ np.where(np.cumsum(signs) > 0, low, high)
assert cheat <= ftl.best_loss
assert np.isclose(ftl.bound, ftl.total_loss - cheat, rtol=1e-4)

# %% [markdown]
# ## Add the curvature yourself
#
# **Regularized follow the leader** (RFTL) minimizes $\eta\,(\text{past costs}) \cdot x + R(x)$. The
# smaller the rate $\eta$, the less it moves in a round, and the longer it takes to reach a good
# action.

# %%
eta = 1 / np.sqrt(2 * T)
rftl = ol.play(ol.RFTL(K, R, eta=eta), costs)
assert rftl.regret <= rftl.bound

# %% [markdown]
# On $[-1, 1]$ with $R = x^2/2$, it plays $-\eta\,(\text{past costs})$, clipped to $K$. Moving costs
# it at most $\eta T$, and being held back at most $1/(2\eta)$. The rate above balances the two, at
# $\sqrt{2T}$.

# %% [markdown]
# A good rate depends on $K$, $R$, the horizon $T$ and the size of the costs. But a learner can
# measure its own instability. Once it has seen $c_t$, its objective has a new minimum, and $x_t$
# lies above that by the **stability term**
#
# $$\delta_t = F(x_t) - \min_K F, \qquad F(x) = (c_1 + \dots + c_t) \cdot x + R(x) / \eta.$$
#
# It is what seeing $c_t$ one round early would have gained.
# [Theorem 7](../docs/proofs.md#the-runs-own-bound) says that the regret to $u$ is at most
# $\sum \delta_t + (R(u) - \min R) / \eta$, and that figure is `run.bound`. It is a certificate,
# worked out after the run.
#
# Leave `eta` out, and $1/\eta$ grows in proportion to $\sum \delta_t$, which keeps the two terms in
# balance. That [also gives $\sqrt T$](../docs/proofs.md#the-self-tuned-bound).

# %%
tuned = ol.play(ol.RFTL(K, R), costs)
assert tuned.regret <= tuned.bound
assert tuned.regret < ftl.regret / 4

runs = {"FTL": ftl, "RFTL, η = 1/√(2T)": rftl, "RFTL, self-tuned": tuned}
for name, run in runs.items():
    print(f"{name:>17}: regret {run.regret:5.1f}, proved bound {run.bound:5.1f}")

# %% [markdown]
# ## No learner beats √T
#
# Let each cost be $+c$ or $-c$ by a fair coin. Every learner then expects to pay 0. The sum of the
# signs is about $\sqrt{2T/\pi}$ from 0, and the best fixed end expects to earn that times half of
# the width of $K$.

# %%
sums = 2 * np.random.default_rng(0).binomial(T, 0.5, size=20_000) - T
sums = np.concatenate([sums, -sums])  # each stream of signs, and its mirror image
earned = -np.minimum(sums * low, sums * high).mean()
assert np.isclose(earned, np.sqrt(2 * T / np.pi) * width / 2, rtol=0.03)
print(f"Against random signs, any learner's expected regret is {earned:.3g}.")

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_regret(runs, ax=right).set_ylim(0, 1.5 * max(rftl.bound, tuned.bound))
for run, line in zip(runs.values(), right.get_legend().get_lines(), strict=False):
    left.plot(range(1, 26), np.dot(run.actions[:25], c), "o-", color=line.get_color(), lw=1, ms=4)
left.set(xlabel="round", ylabel="c·x")
left.spines[["top", "right"]].set_visible(False)
left.set_title("FTL jumps from end to end", loc="left")
right.set_title(f"Its regret is linear, and ends at {ftl.regret:.1f}", loc="left")
figure.savefig("lesson_02.png")
print("Saved lesson_02.png")

# %% [markdown]
# ## Exercises
#
# 1. On $[-1, 1]$, plot RFTL's regret on the trap for $\eta$ from 0.001 to 10. A tiny rate looks
#    perfect. Find costs on which it is nearly as bad as FTL is here, and the rate that does best on
#    the worse of the two.
# 2. The trap is fixed in advance. Write an adversary that looks at the action, and charges $+1$ if
#    it is positive and $-1$ if not. What regret do FTL and self-tuned RFTL have after 25, 100 and
#    400 rounds?
# 3. **Prove** that on $[-1, 1]$, with $R = x^2/2$ and costs of size at most 1,
#    $\delta_t \le \eta / 2$. Conclude that $\eta = 1/\sqrt T$ has a regret of at most $\sqrt T$.
