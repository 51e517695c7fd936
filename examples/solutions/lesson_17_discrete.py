# %% [markdown]
# # Solutions to lesson 17
#
# ## Exercise 1
#
# Nearly half the time. The mean weight is at the limit, so the draws fall on both sides of it. A
# draw from a mix of *allowed* loads is never overweight.

# %%
from itertools import product

import cvxpy as cp
import numpy as np

import olcvx as ol

weights, limit = np.array([6, 5, 5, 4, 3, 2]), 13
p = limit / weights.sum()
loads = np.array(list(product([0, 1], repeat=6)))
chances = np.prod(np.where(loads, p, 1 - p), axis=1)
overweight = chances[loads @ weights > limit].sum()
print(f"The van is overweight on {overweight:.0%} of days.")
assert 0.4 < overweight < 0.5

# %% [markdown]
# ## Exercise 2
#
# Every corner of this relaxation is whole, so each of its points is a mix of subsets. That makes
# the steps exact, and RFTL's rate holds for the expected regret.

# %%
x, rng = cp.Variable(6, bounds=[0, 1]), np.random.default_rng(0)
learner = ol.RFTL(ol.ActionSet(x, [cp.sum(x) == 2]), ol.entropy, eta=0.3)
ol.play(learner, rng.random((20, 6)))

mean = learner.predict()
draws = np.array([np.isin(np.arange(6), ol.sample_subset(mean, rng)) for _ in range(2000)])
print("The mean is", mean.round(2), "and the draws average", draws.mean(axis=0).round(2))
assert (draws.sum(axis=1) == 2).all() and np.allclose(draws.mean(axis=0), mean, atol=0.04)

# %% [markdown]
# ## Exercise 3
#
# A point of the hull is an average of allowed points. The total loss is linear, so its value there
# is the same average of theirs, and one of them is no worse.
#
# For the example, allow 0 and 1, and let every loss be $(x - \frac12)^2$. The hull's best point
# pays 0, and every allowed point pays $\frac14$. So does every draw: on a curved loss, a draw costs
# more than its mean.
