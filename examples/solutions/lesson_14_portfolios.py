# %% [markdown]
# # Solutions to lesson 14
#
# ## Exercise 1
#
# With the share $a$ in the asset, two days multiply your wealth by $(1 + a)(1 - a/2)$. That is
# greatest at $a = \frac12$, where it is $9/8$.

# %%
import numpy as np

import olcvx as ol

run = ol.play(ol.OnlineNewtonStep(ol.simplex(2)), map(ol.LogWealth, [[1, 2], [1, 0.5]] * 20))
growth = np.exp(-run.best_loss / 20)
print(f"The best mix is {run.best_action.round(3)}, and it grows by {growth:.4f} in two days.")
assert np.allclose(run.best_action, 0.5, atol=1e-4) and np.isclose(growth, 9 / 8)

# %% [markdown]
# ## Exercise 2
#
# They are the same. For $(a \cdot x - y)^2$ the learner takes $\beta = 1 / (2 f(x_t))$, which makes
# its parabola the loss itself. So it minimizes the past losses plus
# $\frac\varepsilon2 \lVert x \rVert^2$.

# %%
rng = np.random.default_rng(0)
rows = rng.normal(size=(40, 3))
labels = rows @ [1, -2, 0.5] + rng.normal(size=40)
learner = ol.OnlineNewtonStep(ol.box(np.full(3, -100), 100), epsilon=2)
ol.play(learner, map(ol.Squared, rows, labels))

ridge = np.linalg.solve(rows.T @ rows + np.eye(3), rows.T @ labels)
print("The Newton step:", learner.predict().round(4), "and ridge regression:", ridge.round(4))
assert np.allclose(learner.predict(), ridge, atol=1e-5)

# %% [markdown]
# ## Exercise 3
#
# Let $v = M'^{-1/2} g$. Then $M = M'^{1/2} (I - v v^\top) M'^{1/2}$. The matrix in the middle has
# the eigenvalue $1 - \lVert v \rVert^2$ once, and 1 otherwise. So
# $\det M / \det M' = 1 - g^\top M'^{-1} g$. Take logarithms, and use $\ln (1 - a) \le -a$.
