# %% [markdown]
# # Solutions to lesson 13
#
# ## Exercise 1
#
# AdaGrad divides each entry of the gradient by its own size, so no entry's unit matters. Gradient
# descent takes steps that are 1,000 times as long in that entry.

# %%
import numpy as np

import olcvx as ol

K = ol.box(-np.ones(3), 1)
costs = np.random.default_rng(0).normal(size=(50, 3))
change = {}
for kind in (ol.AdaGrad, ol.GradientDescent):
    runs = [ol.play(kind(K, eta=0.1), each) for each in (costs, costs * [1000, 1, 1])]
    change[kind] = np.abs(runs[0].actions - runs[1].actions).max()
    print(f"{kind.__name__}'s actions change by up to {change[kind]:.3f}.")
assert change[ol.AdaGrad] < 1e-6 < 0.5 < change[ol.GradientDescent]

# %% [markdown]
# ## Exercise 2
#
# Both entries take steps of the same length, so the loop heads along the diagonal, and the usual
# projection keeps it there. It settles at $-(1, 1)/\sqrt 2$, and loses 0.23 in every round for
# ever. In AdaGrad's norm the second entry is the cheaper one to move, so the projection slides
# towards the best point.

# %%
g, x = np.array([1, 0.1]), np.zeros(2)
for t in range(1, 201):
    x = x - g / np.sqrt(t * g**2)
    x = x / max(1, np.linalg.norm(x))

right = ol.play(ol.AdaGrad(ol.ball(2), eta=1), [g] * 200).actions[-1]
print(f"The loop settles at {x.round(3)}, and ol.AdaGrad at {right.round(3)}.")
assert np.allclose(x, -np.sqrt(0.5)) and np.allclose(right, -g / np.linalg.norm(g), atol=1e-3)

# %% [markdown]
# ## Exercise 3
#
# Let $V_t$ be the root in the denominator, with $V_0 = 0$. Then
#
# $$\frac{g_t^2}{V_t} = \frac{(V_t - V_{t-1})(V_t + V_{t-1})}{V_t} \le 2 (V_t - V_{t-1}),$$
#
# and the right sides add up to $2 V_T$.
