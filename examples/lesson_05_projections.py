# %% [markdown]
# # 5. Bregman divergences and projections
#
# A regularizer brings its own idea of distance: how far $R$ at $x$ lies above its tangent at $y$.
#
# $$B(x \Vert y) = R(x) - R(y) - \nabla R(y) \cdot (x - y)$$
#
# $K$ may be any bounded set of vectors. $R$ must be smooth at `y`, the point to be projected.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(2, name="x")
K = ol.ActionSet(x, [x >= 0.1, x[0] <= 1.8, x[0] + 2 * x[1] <= 2.4])
R = -cp.sum(cp.entr(K.x))
y = np.resize([2.0, 1.1], K.x.size)

# %% [markdown]
# For $\frac12 \lVert x \rVert^2$ the divergence is $\frac12 \lVert x - y \rVert^2$. For entropy it
# is $\sum x_i \ln (x_i / y_i) - \sum x_i + \sum y_i$.

# %%
yours, euclid = ol.Geometry(K, R), ol.Geometry(K, ol.euclidean)
B = yours.divergence

w = np.resize([0.2, 0.9], K.x.size)
assert np.isclose(euclid.divergence(w, y), np.sum((w - y) ** 2) / 2)
print(f"B(w‖y) = {B(w, y):.4f}. Entropy's formula gives {np.sum(w * np.log(w / y) - w + y):.4f}.")

# %% [markdown]
# It is no metric. Unless $R$ is quadratic it is not symmetric, and a stop on the way always makes a
# trip shorter. What it has in place of the triangle inequality is an identity for three points:
#
# $$B(w \Vert y) - B(w \Vert z) + B(y \Vert z) = (w - y) \cdot (\nabla R(z) - \nabla R(y)).$$

# %%
z = (w + y) / 2
print(f"B(w‖y) = {B(w, y):.3f}, and B(y‖w) = {B(y, w):.3f}")
print(f"B(w‖y) = {B(w, y):.3f}, and B(w‖z) + B(z‖y) = {B(w, z) + B(z, y):.3f}")
assert B(w, y) > B(w, z) + B(z, y)

slope = yours.gradient_at
assert np.isclose(B(w, y) - B(w, z) + B(y, z), (w - y) @ (slope(z) - slope(y)))

# %% [markdown]
# ## Projections
#
# The projection $p$ of $y$ is the point of $K$ with the least $B(p \Vert y)$, so it depends on $R$.
# Whatever $R$ is, a form of Pythagoras holds for each $u$ in $K$:
#
# $$B(u \Vert y) \ge B(u \Vert p) + B(p \Vert y).$$
#
# It is [Lemma 4](../docs/proofs.md#two-tools) of the proofs. Projecting brings you nearer to
# every action that you could be compared with, which is why an algorithm may project for free.

# %%
directions = np.random.default_rng(0).normal(size=(20, K.x.size))
for name, geometry in [("½‖x‖²", euclid), ("R", yours)]:
    p, B = geometry.project(y), geometry.divergence
    others = [geometry.argmin(10 * direction) for direction in directions]
    slack = [B(u, y) - B(u, p) - B(p, y) for u in others]
    assert min(slack) >= -1e-5
    print(f"Under {name}, y goes to {p.round(3)}. The slack is at most {max(slack):.2f}.")

# %% [markdown]
# Level curves of $B(\cdot \Vert y)$ grow round $y$, and the first to reach $K$ touches it at the
# projection.

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.7), layout="compressed")
try:
    ol.plot_projection(K, ol.euclidean, y, ax=left)
    ol.plot_projection(K, R, y, ax=right)
except ol.InputError:  # K is not two-dimensional, so draw the entries
    for ax, geometry in [(left, euclid), (right, yours)]:
        ax.plot(y, "o", color="#D55E00", label="y")
        ax.plot(geometry.project(y), "o", color="#009E73", label="its projection")
        ax.set(xlabel="entry", xticks=range(y.size))
        ax.legend()
left.set_title("Euclidean projection", loc="left")
right.set_title("Projection under R", loc="left")
figure.savefig("lesson_05.png")
print("Saved lesson_05.png")

# %% [markdown]
# ## Exercises
#
# 1. At the top, make $K$ the simplex in three dimensions. Find a formula for the entropic
#    projection of a positive $y$, and one for the Euclidean projection where no entry comes out as
#    0. Under entropy, the slack in Pythagoras is now 0 for every $u$. Why? When is that so under
#    $\frac12 \lVert x \rVert^2$?
# 2. $R$ is $\sigma$-**strongly convex** if $B(x \Vert y) \ge \sigma \lVert x - y \rVert^2 / 2$ on
#    $K$. Estimate the best $\sigma$ for entropy on the simplex in the 1-norm, from random pairs of
#    points. Compare with `ol.bounds.constants`.
# 3. **Prove** the identity for three points, and deduce Pythagoras from it.
