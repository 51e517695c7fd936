# %% [markdown]
# # Solutions to lesson 7
#
# ## Exercise 1
#
# The reserve is `stored[10] >= 5`, since block 10 starts at 20:00. The limit on change is
# `cp.abs(cp.diff(x)) <= 3`. A rule can only shrink $K$, so it can only cost the best plan
# something.
#
# With losses, a block adds $\min(0.9x, x)$ to the battery. That is concave, so as an *equation* it
# is not convex. Write "at most" in its place. The set now also lets you throw energy away, which
# never pays while prices are positive, so the best plan obeys the equation anyway. Relaxing an
# equation in the direction that the loss resists is a common way to make a model convex.

# %%
import cvxpy as cp
import numpy as np

import olcvx as ol

x, stored = cp.Variable(12, name="x"), cp.Variable(13, name="stored")
limits = [stored >= 0, stored <= 10, stored[0] == 2, stored[-1] == 2]
limits += [cp.abs(x) <= 4, cp.sum_squares(x) <= 80]
K = ol.ActionSet(x, [stored[1:] == stored[:-1] + x, *limits])

sets = {
    "the reserve": K.where(stored[10] >= 5),
    "the limit on change": K.where(cp.abs(cp.diff(x)) <= 3),
    "losses": ol.ActionSet(x, [stored[1:] <= stored[:-1] + cp.minimum(0.9 * x, x), *limits]),
}

usual = np.array([12, 10, 11, 22, 26, 16, 12, 14, 24, 36, 28, 16])
prices = usual * np.random.default_rng(0).lognormal(0, 0.4, size=(120, 12))
mean = prices.mean(axis=0)

plans = {name: each.argmin(mean) for name, each in sets.items()}
for name, plan in plans.items():
    cost = mean @ (plan - K.argmin(mean))
    print(f"With {name}, the best plan earns {cost:.1f} cents a day less.")
    assert cost > 1

assert 2 + plans["the reserve"][:10].sum() >= 5 - 1e-5
assert np.abs(np.diff(plans["the limit on change"])).max() <= 3 + 1e-5
assert abs(np.minimum(0.9 * plans["losses"], plans["losses"]).sum()) < 1e-4  # none is thrown away

# %% [markdown]
# The learner needs no change.

# %%
run = ol.play(ol.RFTL(sets["losses"], ol.euclidean), prices[:15])
assert run.regret <= run.bound

# %% [markdown]
# ## Exercise 2
#
# Measure the distance from that plan in place of the distance from 0. The term $R(u) - \min R$ of
# the bound is then small, if the guess is good.

# %%
guess = K.argmin(usual)
plain, informed = (
    ol.play(ol.RFTL(K, R), prices[:20]) for R in (ol.euclidean, cp.sum_squares(x - guess))
)
print(f"Regret: {plain.regret:.0f} cents from 0, and {informed.regret:.0f} from the guess.")
assert informed.regret < plain.regret

# %% [markdown]
# ## Exercise 3
#
# Let $(x, s)$ and $(x', s')$ lie in $C$, and let $0 \le a \le 1$. Then $C$ holds their mix, whose
# first part is $a x + (1 - a) x'$. So that point is allowed, with the witness $a s + (1 - a) s'$.
