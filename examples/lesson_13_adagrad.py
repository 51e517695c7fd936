# %% [markdown]
# # 13. AdaGrad: a rate for each entry
#
# In text or in advertising, a few features occur all the time and most are rare. One rate cannot
# suit both. A rate that keeps the common weights steady leaves the rare ones where they started.
#
# On a box, the problem splits into one problem for each entry, so each can have a rate of its own.
# Change the box, and the lesson follows.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

n, T = 50, 600
x = cp.Variable(n, name="x")
low, high = -1, 1
K = ol.ActionSet(x, [x >= low, x <= high])

# %% [markdown]
# The costs are simulated. The first two entries are noise, and occur in every round. Each of the
# others occurs once in 50 rounds, and always points the same way.

# %%
rng = np.random.default_rng(0)
costs = (rng.random((T, n)) < 0.02) * rng.choice([-1.0, 1.0], size=n)
costs[:, :2] = rng.choice([-5.0, 5.0], size=(T, 2))

# %% [markdown]
# ## From scratch
#
# Let $V_i$ be the root of the summed squares of entry $i$ of the gradients so far. **AdaGrad**
# steps by $\eta\, g_i / V_i$, so an entry slows down only as it gathers evidence of its own.


# %%
def adagrad(costs, eta):
    x, squares, played = np.clip(np.zeros(n), low, high), np.zeros(n), []
    for g in costs:
        played.append(x)
        squares += g**2
        x = np.clip(x - eta * g / np.sqrt(np.where(squares > 0, squares, 1)), low, high)
    return np.array(played)


width = high - low
runs = {"AdaGrad": ol.play(ol.AdaGrad(K), costs)}
runs["GradientDescent"] = ol.play(ol.GradientDescent(K), costs)
assert np.allclose(runs["AdaGrad"].actions, adagrad(costs, width / np.sqrt(2)), atol=1e-6)

# %% [markdown]
# ## What it gains
#
# In one dimension, such steps have a regret of at most $\sqrt 2 \cdot \text{width} \cdot V_i$.
# [Theorem 18](../docs/proofs.md#adagrad) adds that up over the entries. The same rule with a single
# rate has the diameter of the box, and the length of the whole gradient:
#
# $$\sqrt 2\, \text{width} \sum_i V_i \qquad \text{against} \qquad \sqrt 2\, \text{width} \sqrt{n
# \sum_i V_i^2}.$$
#
# The first is never the larger. It is smaller by up to $\sqrt n$ when a few entries have most of
# the gradient.

# %%
V = np.linalg.norm(costs, axis=0)
each, single = np.sqrt(2) * width * np.array([V.sum(), np.sqrt(n * V @ V)])
print(f"The theorems allow {each:.0f} with a rate for each entry, and {single:.0f} with one rate.")
for name, run in runs.items():
    print(f"{name:>15}: regret {run.regret:.0f}, proved bound {run.bound:.0f}")
assert runs["AdaGrad"].regret <= runs["AdaGrad"].bound <= each <= single

# %% [markdown]
# **Careful:** on any $K$ but a box, the projection has to be in AdaGrad's own norm,
# $\sum_i V_i (x_i - y_i)^2$. The nearest point in the usual sense can give linear regret.
# `ol.AdaGrad` takes the right one.

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_regret(runs, bound=False, ax=right).set_title("Regret", loc="left")
for (name, run), color in zip(runs.items(), ["#0072B2", "#D55E00"], strict=True):
    distance = np.abs(run.actions - run.best_action)[:, 2:].mean(axis=1)
    left.plot(range(1, T + 1), distance, color=color, label=name)
left.set(xlabel="round", ylabel="mean distance from the best weight", ylim=0)
left.spines[["top", "right"]].set_visible(False)
left.legend(frameon=False, fontsize="small")
left.set_title("The rare entries", loc="left")
figure.savefig("lesson_13.png")
print("Saved lesson_13.png")

# %% [markdown]
# ## Exercises
#
# 1. Multiply one column of the costs by 1,000. Which of the two learners changes its actions, at a
#    given `eta`?
# 2. On the unit disc, repeat the cost $(1, 0.1)$. Run the loop above with the usual projection in
#    place of `np.clip`. Where does it settle, and where does `ol.AdaGrad`?
# 3. **Prove** that
#    $\sum_t g_t^2 / \sqrt{g_1^2 + \dots + g_t^2} \le 2 \sqrt{g_1^2 + \dots + g_T^2}$, if
#    $g_1 \ne 0$.
