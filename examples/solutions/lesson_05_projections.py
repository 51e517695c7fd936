# %% [markdown]
# # Solutions to lesson 5
#
# ## Exercise 1
#
# Where no entry of the projection $p$ is 0, the only constraint that binds is $\sum x_i = 1$. So
# $\nabla R(p) - \nabla R(y)$ is the same number in every entry.
#
# - For entropy that difference is $\ln (p_i / y_i)$, so $p = y / \sum y_i$.
# - For $\frac12 \lVert x \rVert^2$ it is $p_i - y_i$, so $p = y - (\sum y_i - 1) / n$.
#
# By the identity for three points, the slack in Pythagoras is
# $(u - p) \cdot (\nabla R(p) - \nabla R(y))$. The entries of $u - p$ add up to 0, so against a
# constant vector the slack is 0. Entropy never projects a positive $y$ to the boundary. The
# Euclidean projection may, and there is then slack against any $u$ that uses a dropped entry.

# %%
import numpy as np

import olcvx as ol

K = ol.simplex(3)
entropy, euclid = ol.Geometry(K, ol.entropy), ol.Geometry(K, ol.euclidean)
others = np.random.default_rng(0).dirichlet(np.ones(3), size=10)


def slack(geometry, y):
    p, B = geometry.project(y), geometry.divergence
    return np.array([B(u, y) - B(u, p) - B(p, y) for u in others])


near, far = np.array([0.7, 0.4, 0.5]), np.array([2.0, 1.1, 2.0])
for y in (near, far):
    assert np.allclose(entropy.project(y), y / y.sum())
    assert np.allclose(slack(entropy, y), 0, atol=1e-7)

assert np.allclose(euclid.project(near), near - (near.sum() - 1) / 3)
assert np.allclose(slack(euclid, near), 0, atol=1e-7)

print(f"The Euclidean projection of {far} is {euclid.project(far).round(3) + 0}.")
assert np.allclose(slack(euclid, far), 0.4 * others[:, 1], atol=1e-7)

# %% [markdown]
# ## Exercise 2
#
# The ratio never falls below 1, and comes close to it. That $\sigma = 1$ is Pinsker's inequality.

# %%
pairs = np.random.default_rng(0).dirichlet(np.ones(3), size=(300, 2))
least = min(2 * entropy.divergence(a, b) / np.abs(a - b).sum() ** 2 for a, b in pairs)
sigma = ol.bounds.constants(K, ol.entropy, norm=1).sigma
print(f"The least ratio is {least:.3f}, and", sigma)
assert sigma <= least < 1.05 * sigma

# %% [markdown]
# ## Exercise 3
#
# Write out the three divergences. The values of $R$ cancel, and what is left is
#
# $$-\nabla R(y) \cdot (w - y) + \nabla R(z) \cdot (w - z) - \nabla R(z) \cdot (y - z) = (w - y)
# \cdot (\nabla R(z) - \nabla R(y)).$$
#
# Apply it to $u$, $p$ and $y$:
# $B(u \Vert y) - B(u \Vert p) - B(p \Vert y) = (u - p) \cdot (\nabla R(p) - \nabla R(y))$. The
# second factor is the gradient of $B(\cdot \Vert y)$ at its minimizer $p$ on $K$, so the product is
# not negative.
