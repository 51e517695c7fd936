# %% [markdown]
# # Solutions to lesson 15
#
# ## Exercise 1
#
# With a change in every round, each hint is off by 2, where no hint is off by 1. The bound about
# doubles. With rare changes, the hint is wrong only at those, and the bound stays small.

# %%
import numpy as np

import olcvx as ol

bounds = {}
for period in (1, 50):
    costs = np.resize(np.repeat([1.0, -1.0], period), 400)
    for hints in (None, "last"):
        run = ol.play(ol.RFTL(ol.box(-1, 1), ol.euclidean, hints=hints), costs)
        bounds[period, hints] = run.bound
        print(f"Every {period:2}, hints={hints}: regret {run.regret:.1f}, bound {run.bound:.1f}")
assert bounds[1, "last"] > 1.5 * bounds[1, None] and bounds[50, "last"] < bounds[50, None]

# %% [markdown]
# ## Exercise 2
#
# Next to nothing. The regression gives the noise a slope near 0, so every member plays much as RFTL
# does, and the mix has little to choose between them.

# %%
rng, K = np.random.default_rng(0), ol.simplex(3)
costs = [0.2, 0.8, 0.9] + rng.normal(0, 0.3, size=(150, 3))
learner = ol.Contextual(K, ol.entropy)
misled = ol.play(learner, costs, features=rng.normal(size=(150, 1)))
plain = ol.play(ol.RFTL(K, ol.entropy), costs)
print(f"Regret {misled.regret:.1f} with the noise, and {plain.regret:.1f} without.")
print({name: round(share, 2) for name, share in learner.trust.items()})
assert misled.regret < plain.regret + 2

# %% [markdown]
# ## Exercise 3
#
# Call $R / \eta$ the loss of a round 0. With $m_t = g_t$, the action $x_t$ is the leader of rounds
# 0 to $t$. So be the leader, which is [Lemma 1](../../docs/proofs.md#be-the-leader), gives
#
# $$\min R / \eta + \sum g_t \cdot x_t \le R(u) / \eta + \sum g_t \cdot u.$$
#
# By convexity, the regret is at most $\sum g_t \cdot (x_t - u)$.
