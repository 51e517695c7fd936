# %% [markdown]
# # 6. Online mirror descent: lazy against greedy
#
# **Online mirror descent** (OMD), or the primal-dual algorithm, steps in the space of gradients of
# $R$. That gives a point $y_{t+1}$, and it plays the Bregman projection of that point on $K$. There
# are two places to step from. The lazy one is also called **dual averaging**.
#
# $$\text{greedy:}\quad \nabla R(y_{t+1}) = \nabla R(x_t) - \eta g_t \qquad\qquad
# \text{lazy:}\quad \nabla R(y_{t+1}) = \nabla R(y_t) - \eta g_t$$
#
# `x` may be a vector of any length, and $K$ any bounded set.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(2, name="x")
K = ol.ActionSet(x, [cp.norm(x) <= 1])
R = 0.5 * cp.sum_squares(K.x)

# %% [markdown]
# The costs push one way for four rounds, and then across.
#
# **Careful:** it is the *lazy* form that equals RFTL. The greedy form is sure to agree only until
# an inequality of $K$ binds. After that, lazy remembers how far outside it went, and greedy
# forgets.


# %%
def both(K, R, eta, costs):
    return [ol.play(ol.PrimalDual(K, R, eta, lazy=lazy), costs) for lazy in (False, True)]


eta, n = 0.5, K.x.size
push, across = np.resize([-1, 0.2, 0.4], n), np.resize([-0.3, -2.4, 0.5], n)
costs = [push] * 4 + [across] * 2
greedy, lazy = both(K, R, eta, costs)

assert np.allclose(lazy.actions, ol.play(ol.RFTL(K, R, eta), costs).actions, atol=1e-5)
apart = np.linalg.norm(greedy.actions - lazy.actions, axis=1)
print("The distance between the two, round by round:", apart.round(3))

# %% [markdown]
# Here is round 5 of each, on one scale. The arrow is the same step, taken from two places.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 2, figsize=(11, 5.4), layout="compressed")
for ax, run in zip(axes, (greedy, lazy), strict=True):
    try:
        ol.plot_path(run, round=5, ax=ax)
    except ol.InputError:  # K is not two-dimensional
        ol.plot_weights(run, ax=ax)
windows = np.array([ax.axis() for ax in axes])
for ax, title in zip(axes, ["Greedy steps from $x_t$", "Lazy steps from $y_t$"], strict=True):
    ax.axis(np.where([1, 0, 1, 0], windows.min(axis=0), windows.max(axis=0)))
    ax.set_title(title, loc="left")
figure.savefig("lesson_06.png")
print("Saved lesson_06.png")

# %% [markdown]
# Step through greedy's rounds. This also saves them as a page of their own.

# %%
greedy.animate("lesson_06.html")

# %% [markdown]
# Two small cases show when they part. On $[-1, 1]$, a cost of 2 takes $y$ outside. Entropy keeps
# every weight positive, so on the simplex nothing ever binds.

# %%
line = ol.box(-1, 1)
actions = [run.actions for run in both(line, ol.euclidean, 1, [2, -1, 0])]
assert np.allclose(actions, [[0, -1, 0], [0, -1, -1]], atol=1e-6)

shares = both(ol.simplex(3), ol.entropy, 1, np.random.default_rng(0).random((20, 3)))
assert np.allclose(shares[0].actions, shares[1].actions, atol=1e-6)

# %% [markdown]
# ## Greedy's bound
#
# Suppose that $R$ is $\sigma$-**strongly convex**, which means
# $B(x \Vert y) \ge \frac{\sigma}{2} \lVert x - y \rVert^2$. Suppose too that the losses are
# $G$-**Lipschitz**, so that no gradient's dual norm is above $G$. Then by
# [Theorem 14](../docs/proofs.md#the-primal-dual-bound), greedy has
#
# $$\mathrm{Regret} \le \frac{\eta T G^2}{2\sigma} + \frac{D}{\eta}.$$

# %%
audit = greedy.audit()
print(audit)
assert audit.holds

# %% [markdown]
# ## Three traps
#
# These examples are on $[-1, 1]$, whatever your $K$ is. Lecture notes often take $\sigma = 2$, for
# a bound of $G\sqrt{DT}$. They may write $D^2$ for our $D$, and so $DG\sqrt T$.
#
# **Careful:** $\frac12 \lVert x \rVert^2$ has $\sigma = 1$, and so does entropy on the simplex in
# the 1-norm. For $\sigma = 2$, take $R = \lVert x \rVert^2$.
#
# **Careful:** the rate that gives $G\sqrt{DT}$ is $\eta = 2\sqrt{D/T}/G$. The one often printed is
# four times smaller, and a constant cost takes it to twice the bound.

# %%
T = 400
printed, correct = (
    ol.play(ol.PrimalDual(line, line.x**2, eta), np.ones(T)).regret
    for eta in (0.5 / np.sqrt(T), 2 / np.sqrt(T))
)
print(f"G√(DT) = {np.sqrt(T):.0f}. Regret is {printed:.1f} as printed, {correct:.1f} corrected.")
assert np.isclose(printed, 2 * np.sqrt(T) + 0.5, atol=1e-3)
assert correct <= np.sqrt(T)

# %% [markdown]
# **Careful:** under a schedule, the lazy form must put today's $\eta$ on *all* the past gradients.
# If each keeps the $\eta$ of its own round, early rounds count for too much, and the regret can be
# linear.

# %%
costs = np.where(np.arange(T) < T / 4, -1, 1)
schedule = 1 / np.sqrt(np.arange(1, T + 1))
own_eta = ol.play(ol.RFTL(line, ol.euclidean, eta=1), schedule * costs).actions
wrong = costs @ own_eta + abs(costs.sum())
right = ol.play(ol.PrimalDual(line, ol.euclidean, lambda t: t**-0.5, lazy=True), costs).regret
print(f"Regret in {T} rounds: {wrong:.0f} with each round's own η, and {right:.0f} with today's.")
assert wrong > 0.7 * T and right < 2 * np.sqrt(T)

# %% [markdown]
# ## Exercises
#
# 1. On the disc, at $\eta = 0.25$, push one way for 50 rounds and then the other way for 50. How
#    many rounds do lazy and greedy take to turn round? Watch them with `run.animate("turn.html")`.
#    Greedy ends with a negative regret: why does that contradict nothing?
# 2. On the simplex with entropy the two forms never part. Cap the first weight at 0.6, and find
#    costs on which they do.
# 3. **Prove** that on all of space the two forms play the same actions, for any $R$ at a fixed
#    rate.
