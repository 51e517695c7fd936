# %% [markdown]
# # 8. Experts, hypotheses, and the price of a grid
#
# There are $N$ experts, and in each round each has a loss in $[0, 1]$. A choice among them is not
# convex, but a *random* choice is: it is a point of the simplex, and its expected loss is linear.
#
# **Randomized weighted majority**, or Hedge, follows expert $i$ with probability proportional to
# $e^{-\eta L_i}$. That is RFTL with entropy on the simplex, so this lesson has no $K$ or $R$ to
# choose. With $\eta = \sqrt{8 \ln N / T}$, its expected regret
# [is below](../docs/proofs.md#weighted-majority) $\sqrt{T \ln N}$.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

import olcvx as ol

T = 300
rng = np.random.default_rng(0)


def rate(N):
    return np.sqrt(8 * np.log(N) / T)


N = 20
mistakes = rng.random((T, N)) < np.linspace(0.3, 0.7, N)
experts = ol.play(ol.RandomizedWeightedMajority(N, eta=rate(N), seed=0), mistakes)

past = np.cumsum(mistakes, axis=0) - mistakes
assert np.allclose(experts.actions, softmax(-rate(N) * past, axis=1), atol=1e-6)
assert experts.regret <= np.sqrt(T * np.log(N))
print(f"{N} experts: regret {experts.regret:.1f}, theorem {np.sqrt(T * np.log(N)):.1f}")

# %% [markdown]
# **Careful:** the theorem is for losses of range 1. For a range of W, divide η by W, which gives
# the same weights as before, and multiply the bound by W.

# %%
W = 100
scaled = ol.play(ol.RandomizedWeightedMajority(N, eta=rate(N) / W), W * mistakes)
assert np.allclose(scaled.actions, experts.actions, atol=1e-6)
assert np.sqrt(T * np.log(N)) < scaled.regret <= W * np.sqrt(T * np.log(N))

# %% [markdown]
# ## Hypotheses are experts
#
# A hypothesis maps an input to a label, and pays 1 for a mistake. Here the class is 19 thresholds.
# The simulated truth is "above 0.6", with one label in ten flipped.

# %%
cuts = np.arange(1, 20) / 20
thresholds = [lambda x, cut=cut: x > cut for cut in cuts]
inputs = rng.random(T)
labels = (inputs > 0.6) ^ (rng.random(T) < 0.1)

learner = ol.RandomizedWeightedMajority.over(thresholds, eta=rate(len(cuts)), seed=0)
hypotheses = ol.play(learner, zip(inputs, labels, strict=True))

assert hypotheses.regret <= np.sqrt(T * np.log(len(cuts)))
assert cuts[learner.predict().argmax()] == 0.6
print(f"Weight on the true threshold after {T} rounds: {learner.predict().max():.2f}")

# %% [markdown]
# ## Grid points are experts too
#
# Cut the cube $[0, 1]^n$ into $10^n$ cells, and make each centre an expert. The losses need not be
# convex, and these are not. The regret bound is $\sqrt{T n \ln 10}$, which grows gently with $n$.
# The work in each round is $10^n$, which does not.


# %%
def ripple(y):
    return lambda points: np.mean(np.sin(np.pi * (points - y)) ** 2, axis=1)


dimensions, regrets = np.arange(1, 5), []
for n in dimensions:
    grid = ol.Discretized(ol.box(0, np.ones(n)), 0.1, eta=rate(10**n), seed=0, vectorized=True)
    ol.play(grid, map(ripple, rng.normal(0.3, 0.15, size=(T, n))))
    regrets.append(grid.expected_regret)
    assert len(grid.points) == 10**n
    assert grid.expected_regret <= np.sqrt(T * n * np.log(10))
    print(f"n = {n}: {len(grid.points):6,} points, expected regret {grid.expected_regret:.1f}")

try:
    ol.Discretized(ol.box(0, np.ones(12)), 0.1)
except ol.OlcvxError as refusal:
    print("n = 12:", refusal)

# %% [markdown]
# **Careful:** that is regret against the best *grid point*. The best point of the cube may lie
# half a cell away in every coordinate, in every round. If the slopes are at most G and cells are
# ε/G wide, that adds up to nεT/2, which is linear unless ε shrinks as T grows. The loss Σ x_i pays
# it in full.

# %%
n, epsilon = 3, 0.1
grid = ol.Discretized(ol.box(0, np.ones(n)), epsilon, seed=0)
slope = ol.play(grid, np.ones((T, n)))
assert np.isclose(slope.regret_against(np.zeros(n)) - slope.regret, n * epsilon * T / 2)

# %% [markdown]
# That work is what convexity saves: RFTL gets $\sqrt T$ with no grid.

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_weights(hypotheses, names=[f"x > {cut:g}" for cut in cuts], top=5, ax=left)
left.set_title("Weight gathers on the true threshold", loc="left")
right.plot(dimensions, 10**dimensions, "o-", color="#D55E00", label="grid points, $10^n$")
right.plot(dimensions, np.sqrt(T * dimensions * np.log(10)), "--", color="#0072B2", label="theorem")
right.plot(dimensions, regrets, "o-", color="#0072B2", label="expected regret")
right.set(xlabel="dimension n", xticks=dimensions, yscale="log")
right.spines[["top", "right"]].set_visible(False)
right.legend(frameon=False, fontsize="small")
right.set_title("The price of a grid is work, not regret", loc="left")
figure.savefig("lesson_08.png")
print("Saved lesson_08.png")

# %% [markdown]
# ## Exercises
#
# 1. With G = 1, choose ε to make the grid's error nεT/2 equal to √T. How many grid points is that
#    for T = 10,000 and n = 1, 2, 3 and 10? What is the largest n that `Discretized` accepts?
# 2. Let one of 20 experts be perfect, and the others err half the time. Compare the regret at the
#    theorem's rate with the self-tuned one, over 300 rounds. Why is the theorem's rate so slow
#    here?
# 3. **Prove** that a learner which follows one expert in each round, with no randomness, can be
#    forced to a regret of $T/2$ with two experts.
