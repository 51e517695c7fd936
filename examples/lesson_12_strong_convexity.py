# %% [markdown]
# # 12. Strong convexity, and online-to-batch
#
# Lesson 1 had a regret of $\ln T$, and lesson 2 showed that linear losses force $\sqrt T$. The
# difference is curvature. A loss is $\alpha$-**strongly convex** if it lies above its tangent by a
# parabola:
#
# $$f(u) \ge f(x) + \nabla f(x) \cdot (u - x) + \frac\alpha2 \lVert u - x \rVert^2.$$
#
# `x` may be a vector of any length, and $K$ any bounded set.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(5, name="x")
K = ol.ActionSet(x, [cp.norm(x) <= 1])

# %% [markdown]
# ## Logarithmic regret
#
# Gradient descent with a falling rate pays in two ways. Its steps cost $\frac{G^2}{2} \sum \eta_t$.
# And each rise in $1/\eta_t$ costs that rise times $\frac12 \lVert u - x_t \rVert^2$. Strong
# convexity refunds $\frac\alpha2 \lVert u - x_t \rVert^2$ in every round. So let $1/\eta_t$ rise by
# just $\alpha$ a round, and the second cost is gone. With $\eta_t = 1/(\alpha t)$,
# [Theorem 15](../docs/proofs.md#gradient-descent-and-strong-convexity) gives
#
# $$\mathrm{Regret} \le \frac{G^2}{2\alpha} (1 + \ln T).$$
#
# The loss $\lVert x - y \rVert^2$ has $\alpha = 2$.

# %%
T, n, alpha = 1000, K.x.size, 2
rng = np.random.default_rng(0)
mean = np.resize([0.4, -0.3, 0.1], n)
targets = mean + rng.uniform(-1, 1, size=(T, n))
losses = list(map(ol.SquaredDistance, targets))

rates = {"η = 1/(αt)": lambda t: 1 / (alpha * t), "η = 1/(α√t)": lambda t: 1 / (alpha * t**0.5)}
runs = {name: ol.play(ol.GradientDescent(K, eta), losses) for name, eta in rates.items()}
for name, run in runs.items():
    print(f"{name:>11}: regret {run.regret:.1f}")

fast = runs["η = 1/(αt)"]
G = np.linalg.norm(2 * (fast.actions - targets), axis=1).max()
theorem = G**2 / (2 * alpha) * (1 + np.log(T))
print(f"The theorem allows {theorem:.1f}.")
assert fast.regret <= theorem

# %% [markdown]
# **Careful:** $\alpha$ must not be more than the losses really have. The refund then falls short,
# and the rate dies before the learner arrives. Exercise 1 measures that.
#
# ## Online-to-batch conversion
#
# Now let the losses be independent samples, and ask for one good action: a minimizer of their mean
# $f$. Run any online learner, and return its **average action** $\bar x$. Each $x_t$ is chosen
# before $f_t$ is drawn, so $f_t(x_t)$ is a fair test of it. With Jensen's inequality, that gives
# [Theorem 25](../docs/proofs.md#online-to-batch-conversion):
#
# $$\mathbb E f(\bar x) - \min f \le \frac{\mathbb E\, \mathrm{Regret}}{T}.$$
#
# So a regret of $\sqrt T$ is an error of $1/\sqrt T$, and a regret of $\ln T$ is an error of
# $\ln T / T$. With gradient descent as the learner, this is **stochastic gradient descent**. Here
# $f(x)$ is $\lVert x - \text{mean} \rVert^2$ plus a constant, so the error can be worked out
# exactly.


# %%
def draw(rng):
    return ol.SquaredDistance(mean + rng.uniform(-1, 1, n))


def error(x):
    return np.sum((x - mean) ** 2, axis=-1) - np.sum((best - mean) ** 2)


best = ol.Geometry(K, ol.euclidean).project(mean)
found = ol.minimize_stochastic(ol.GradientDescent(K, rates["η = 1/(αt)"]), draw, T, seed=1)
print(f"The average has an error of {error(found.action):.4f},", end=" ")
print(f"and Regret / T is {found.run.regret / T:.4f}.")
assert error(found.action) <= error(found.run.actions).mean()  # Jensen's inequality

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_regret(runs, log="x", bound=False, ax=left)
left.set_title("On this axis, ln T is a straight line", loc="left")
t = np.arange(1, T + 1)
averages = np.cumsum(found.run.actions, axis=0) / t[:, None]
right.loglog(
    t, np.cumsum(error(found.run.actions)) / t, color="#D55E00", label="mean error of $x_t$"
)
right.loglog(t, error(averages), color="#0072B2", label="error of the average action")
right.set(xlabel="samples", ylabel="f − min f")
right.spines[["top", "right"]].set_visible(False)
right.legend(frameon=False, fontsize="small")
right.set_title("Averaging turns regret into accuracy", loc="left")
figure.savefig("lesson_12.png")
print("Saved lesson_12.png")

# %% [markdown]
# ## Exercises
#
# 1. On $[-1, 1]$, let every loss be $(x - 1)^2$, but tell the learner that $\alpha$ is 20. How does
#    the regret grow from 100 rounds to 400 and 1,600?
# 2. The loss $|x - y|$ is not strongly convex. Use `ol.minimize_stochastic` and `ol.Absolute` to
#    find the median of an exponential distribution, which is $\ln 2$. Which rate does Theorem 25
#    promise?
# 3. **Prove** that on all of space, with the losses $\lVert x - y_t \rVert^2$ and
#    $\eta_t = 1/(2t)$, gradient descent is follow the leader.
