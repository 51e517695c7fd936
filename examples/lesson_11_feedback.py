# %% [markdown]
# # 11. Late, partial and drifting feedback
#
# So far you saw the whole loss, at once, and were compared with one fixed action. This lesson takes
# away each of the three in turn, and measures what that costs.
#
# `x` may be a vector of any length, and $K$ any bounded set.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(4, name="x")
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1])
R = -cp.sum(cp.entr(K.x))

# %%
n, rng = K.x.size, np.random.default_rng(0)

# %% [markdown]
# ## Late
#
# A loan is repaid, or not, months after you made it. `defer` ends a round without its loss, and
# gives a ticket with which to hand the loss in later, in any order. RFTL follows the leader of the
# losses that have come.

# %%
learner = ol.RFTL(K, R, eta=1)
first = learner.predict()
ticket = learner.defer()
assert np.allclose(learner.predict(), first)  # nothing has been learned yet
learner.update(np.arange(n), ticket=ticket)
print("Before the loss came:", first.round(2), "and after:", learner.predict().round(2))

# %% [markdown]
# Let every loss come $d$ rounds late. An adversary can draw random signs, and repeat them $d + 1$
# times before you hear of the first. That is the game of lesson 2 with $T / (d + 1)$ rounds, and
# losses $d + 1$ times as large. So every learner's expected regret grows at least like
#
# $$(d + 1) \sqrt{T / (d + 1)} = \sqrt{(d + 1) T}.$$
#
# The self-tuned rate is not told $d$. Each stability term $\delta_t$ charges the action that was
# really played, so stale actions make it larger, and the rate falls.
# [Theorem 13](../docs/proofs.md#delay) shows that this meets the lower bound.

# %%
T, delays, trials = 128, np.array([0, 3, 15, 63]), 6
regrets, bounds = np.zeros((2, len(delays), trials))
for i, d in enumerate(delays):
    for trial in range(trials):
        signs = rng.choice([-1.0, 1.0], size=(T // (d + 1), n))
        run = ol.play(ol.RFTL(K, R), np.repeat(signs, d + 1, axis=0), delay=d)
        regrets[i, trial], bounds[i, trial] = run.regret, run.bound
    print(f"delay {d:2}: mean regret {regrets[i].mean():5.1f}, bound {bounds[i].mean():5.1f}")
assert (regrets <= bounds + 1e-6).all()

# %% [markdown]
# ## Partial
#
# Often you learn only what your own action cost: one number, and no gradient. Then play a random
# point near the one that you like. Let $v$ be uniform on the unit sphere in $n$ dimensions, so that
# $\mathbb E\, v = 0$ and $\mathbb E\, v v^\top = I / n$. For a linear loss $f(x) = c \cdot x$,
#
# $$\mathbb E \Big[\frac{n}{r} f(x + r v)\, v\Big] = c.$$
#
# One number gives a gradient that is right on average, but very noisy, and the more so the shorter
# the probe $r$.

# %%
c, r = np.linspace(0.2, 0.8, n), 0.2
v = rng.normal(size=(100_000, n))
v /= np.linalg.norm(v, axis=1, keepdims=True)
estimates = (n / r) * ((first + r * v) @ c)[:, None] * v
noise = estimates.std(axis=0).max()
print(f"c is {c.round(2)}. The estimates average {estimates.mean(axis=0).round(2)},")
print(f"and each is off by about {noise:.1f}.")
assert np.allclose(estimates.mean(axis=0), c, atol=4 * noise / np.sqrt(len(v)))

# %% [markdown]
# A ball of probes does not fit in $K$ near its edge. `Bandit` probes on an ellipsoid that always
# fits, which it gets from a barrier of $K$, and that barrier is its $R$. It also clips its
# estimates and tunes its probes. Nothing is proved of that variant, so its run has no bound. Lesson
# 16 proves one for a simpler bandit. `play` shows it the value of each loss alone.

# %%
costs = c + rng.normal(0, 0.1, size=(1000, n))
seen = {
    "the whole loss": ol.play(ol.RFTL(K, R), costs),
    "one number": ol.play(ol.Bandit(K, seed=0), costs),
}
for name, run in seen.items():
    early, late = run.between(1, 500).regret, run.between(501, 1000).regret
    print(f"Seeing {name}: regret {early:.1f} in the first half, and {late:.1f} in the second.")

# %% [markdown]
# ## Drifting
#
# Now the costs turn round after each season of 100 rounds. The best *fixed* action is then a poor
# one, and small regret against it is little comfort. Compare with each season's best instead.
# Regret against such a sequence is called **dynamic regret**.
#
# RFTL weighs the first round as it does the last, so it needs a whole season to undo one.
# `Tracking` runs learners with short and long memories side by side, and learns which to trust.

# %%
seasons = [c, c[::-1]] * 2
costs = np.repeat(seasons, 100, axis=0) + rng.normal(0, 0.1, size=(400, n))
moving = np.repeat([K.argmin(season) for season in seasons], 100, axis=0)

drifting = {"RFTL": ol.play(ol.RFTL(K, R), costs), "Tracking": ol.play(ol.Tracking(K, R), costs)}
behind = {name: run.regret_against(moving) for name, run in drifting.items()}
for name, run in drifting.items():
    print(f"{name:>8}: regret {run.regret:6.1f}, and {behind[name]:5.1f} against the seasons' best")
    assert run.regret <= run.bound
assert behind["Tracking"] <= drifting["Tracking"].bound_against(moving)

# %% [markdown]
# Tracking's regret is negative, since it beats every fixed action. No learner can keep up with a
# comparator that moves at will, so a bound against one grows with the distance that it moves, as in
# [Theorem 21](../docs/proofs.md#dynamic-regret).

# %% tags=["hide-input"]
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
left.plot(delays + 1, regrets.mean(axis=1), "o-", color="#0072B2", label="RFTL")
left.plot(delays + 1, bounds.mean(axis=1), "--", color="#0072B2", label="proved bound")
growth = regrets[0].mean() * np.sqrt(delays + 1)
left.plot(delays + 1, growth, ":", color="grey", label="∝ √(d + 1)")
left.set(xscale="log", xlabel="delay d", ylabel="mean regret", ylim=(0, None))
left.set_xticks(delays + 1, delays)
left.minorticks_off()
ol.plot_regret(seen, bound=False, ax=middle)
for (name, run), color in zip(drifting.items(), ["#0072B2", "#D55E00"], strict=True):
    right.plot(np.cumsum(run.losses - np.sum(costs * moving, axis=1)), color=color, label=name)
right.set(xlabel="round", ylabel="dynamic regret")
for ax, title in [(left, "Late"), (middle, "Partial"), (right, "Drifting")]:
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize="small")
    ax.set_title(title, loc="left")
figure.savefig("lesson_11.png")
print("Saved lesson_11.png")

# %% [markdown]
# ## Exercises
#
# 1. `ol.RFTL(K, R, forgetting=1 - 1 / m)` remembers about $m$ rounds. Try $m$ = 2, 20 and 200 on
#    the seasons, and again with noise of 1 in place of 0.1. Which memory is best in each case, and
#    why? Then keep the small noise and make the losses late. At what delay does following the
#    seasons become worse than ignoring them? Predict it before you run it.
# 2. In the estimate from one number, subtract a constant from $f$ first. Does the mean change?
#    Which constant makes the noise least?
# 3. **Prove** that no learner has sublinear dynamic regret against every sequence. Use two experts
#    and a fair coin.
