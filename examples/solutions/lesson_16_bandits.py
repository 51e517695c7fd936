# %% [markdown]
# # Solutions to lesson 16
#
# ## Exercise 1
#
# Arm $i$ is then charged $x_i g_i$ on average, so an arm is punished for being pulled. The shares
# settle where those charges are equal, at $\frac34$ and $\frac14$. The learner loses $0.4 / 4$ in
# every round, and the regret is linear.

# %%
import cvxpy as cp
import numpy as np

import olcvx as ol

rng, g = np.random.default_rng(0), np.array([0.2, 0.6])
learner, played = ol.RFTL(ol.simplex(2), ol.entropy, eta=0.05), []
for _ in range(2000):
    played.append(learner.predict())
    arm = int(rng.random() < played[-1][1])
    learner.update(g * (np.arange(2) == arm))

settled = np.mean(played[1000:], axis=0)
print("The shares settle at", settled.round(2))
assert np.allclose(settled, [0.75, 0.25], atol=0.03)

# %% [markdown]
# ## Exercise 2
#
# $R$ is $-1$ at a corner and $-\sqrt N$ at equal weights, so $D = \sqrt N - 1$. The inverse Hessian
# is $\mathrm{diag}(4 x_i^{3/2})$, so the mean is $4 \sum_i \sqrt{x_i}\, g_i^2 \le 4 \sqrt N$. The
# product of the two is at most $4N$, where entropy has $N \ln N$. That leads to a regret of order
# $\sqrt{NT}$.

# %%
N = 9
K = ol.simplex(N)
R = -cp.sum(cp.sqrt(K.x))
x = rng.dirichlet(np.ones(N))
inverse = np.linalg.inv(ol.bounds.hessian(ol.Geometry(K, R), x))
mean = sum(x[arm] * inverse[arm, arm] / x[arm] ** 2 for arm in range(N))  # for losses of 1
print(f"The mean is {mean:.2f}, and 4√N is {4 * np.sqrt(N):.0f}.")
assert np.isclose(mean, 4 * np.sqrt(x).sum()) and mean <= 4 * np.sqrt(N)

# %% [markdown]
# ## Exercise 3
#
# $\hat g_i^2$ is $g_i^2 / x_i^2$ with probability $x_i$, and otherwise 0. So its mean is
# $g_i^2 / x_i$. Weighted by $x_i$, the sum is $\sum_i g_i^2$. Without the weights it grows without
# limit as any $x_i$ with $g_i > 0$ goes to 0, which is just what the learner wants of a bad arm.
