# %% [markdown]
# # 5. Bregman divergences, projections, and lazy against greedy
#
# A regularizer brings its own idea of distance: how far R at x lies above its tangent at y.
#
#     B(x‖y) = R(x) − R(y) − ∇R(y)·(x − y)
#
# For ½‖x‖² it is ½‖x − y‖². For entropy it is Σ x ln(x/y) − Σ x + Σ y.

# %%
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

K = ol.polytope([[1, 2], [1, 0], [-1, 0], [0, -1]], [2.4, 1.8, -0.1, -0.1])
euclid, entropy = ol.Geometry(K, ol.euclidean), ol.Geometry(K, ol.entropy)
B = entropy.divergence

x, y = np.array([0.2, 0.9]), np.array([2.0, 1.1])
assert np.isclose(euclid.divergence(x, y), np.sum((x - y) ** 2) / 2)
assert np.isclose(B(x, y), np.sum(x * np.log(x / y) - x + y))

# %% [markdown]
# It is no metric. It is not symmetric, and a stop on the way can make a trip shorter. What it has
# in place of the triangle inequality is an identity for three points.

# %%
z = (x + y) / 2
print(f"B(x‖y) = {B(x, y):.2f}, but B(y‖x) = {B(y, x):.2f}")
print(f"B(x‖y) = {B(x, y):.2f}, but B(x‖z) + B(z‖y) = {B(x, z) + B(z, y):.2f}")
assert B(y, x) > B(x, y) > B(x, z) + B(z, y)
assert np.isclose(B(x, y) - B(x, z) + B(y, z), (x - y) @ (np.log(z) - np.log(y)))

# %% [markdown]
# ## Projections
#
# The projection p of y is the point of K with the least B(p‖y), so it depends on R. Either way a
# form of Pythagoras holds: B(u‖y) ≥ B(u‖p) + B(p‖y) for each u in K. Projecting brings you nearer
# to every action that you could be compared with.

# %%
for name, geometry in [("½‖x‖²", euclid), ("entropy", entropy)]:
    p, B = geometry.project(y), geometry.divergence
    print(f"Projection of {y} under {name}: {p.round(3)}")
    for u in [x, [0.1, 0.1], [1.8, 0.1], [1.8, 0.3]]:
        assert B(u, y) >= B(u, p) + B(p, y) - 1e-6

# %% [markdown]
# ## The primal-dual algorithm
#
# Step in the space of gradients, and then project y onto K. There are two places to step from:
#
#     greedy:  ∇R(y_{t+1}) = ∇R(x_t) − η g_t        lazy:  ∇R(y_{t+1}) = ∇R(y_t) − η g_t
#
# **Careful:** it is the *lazy* form that equals RFTL. The greedy form is sure to agree only until
# an inequality of K binds. After that, lazy remembers how far outside it went, and greedy forgets.


# %%
def both(K, R, eta, costs):
    return [ol.play(ol.PrimalDual(K, R, eta, lazy=lazy), costs) for lazy in (False, True)]


line = ol.box(-1, 1)
greedy, lazy = both(line, ol.euclidean, 1, [2, -1, 0])
assert np.allclose([greedy.actions, lazy.actions], [[0, -1, 0], [0, -1, -1]], atol=1e-6)

# Entropy keeps every weight positive, so on the simplex nothing binds.
greedy, lazy = both(ol.simplex(3), ol.entropy, 1, np.random.default_rng(0).random((20, 3)))
assert np.allclose(greedy.actions, lazy.actions, atol=1e-6)

disc = ol.ball(2)
costs = [[-1, -0.2]] * 5 + [[0.7, -0.8]] * 2
greedy, lazy = both(disc, ol.euclidean, 0.45, costs)
rftl = ol.play(ol.RFTL(disc, ol.euclidean, eta=0.45), costs)
assert np.allclose(lazy.actions, rftl.actions, atol=1e-6)
assert not np.allclose(greedy.actions, rftl.actions, atol=0.1)

# %%
figure, axes = plt.subplots(2, 2, figsize=(10, 9.4), layout="compressed")
figure.get_layout_engine().set(h_pad=0.1)
ol.plot_projection(K, ol.euclidean, y, ax=axes[0, 0]).set_title("Euclidean projection", loc="left")
ol.plot_projection(K, ol.entropy, y, ax=axes[0, 1]).set_title("Entropic projection", loc="left")
ol.plot_path(greedy, round=6, ax=axes[1, 0]).set_title("Greedy steps from $x_t$", loc="left")
ol.plot_path(lazy, round=6, ax=axes[1, 1]).set_title("Lazy steps from $y_t$", loc="left")
figure.savefig("lesson_5.png")
print("Saved lesson_5.png and lesson_5.html")
greedy.animate("lesson_5.html")

# %% [markdown]
# ## Three traps in the bound
#
# Suppose B(x‖y) ≥ (σ/2)‖x − y‖², the gradients have length at most G, and B(u‖x_1) ≤ D². Then
# greedy has **Regret ≤ D²/η + ηTG²/(2σ)**. Textbooks take σ = 2, for a bound of DG√T.
#
# **Careful:** ½‖x‖² has σ = 1, and so does entropy on the simplex in the 1-norm. For σ = 2, take
# R = ‖x‖².
#
# **Careful:** the rate that gives DG√T is η = 2D/(G√T). The one often printed is D/(2G√T). It is
# four times too slow, and a constant cost takes it to twice the bound.

# %%
T = 400
printed, correct = (
    ol.play(ol.PrimalDual(line, line.x**2, eta), np.ones(T)).regret
    for eta in (1 / (2 * np.sqrt(T)), 2 / np.sqrt(T))
)
print(f"DG√T = {np.sqrt(T):.0f}. Regret is {printed:.1f} as printed, and {correct:.1f} corrected.")
assert np.isclose(printed, 2 * np.sqrt(T) + 0.5, atol=1e-3)
assert correct <= np.sqrt(T)

# %% [markdown]
# **Careful:** under a schedule, the lazy form must put today's η on *all* the past gradients. If
# each keeps the η of its own round, early rounds count for too much, and the regret can be linear.

# %%
costs = np.where(np.arange(T) < T / 4, -1, 1)
schedule = 1 / np.sqrt(np.arange(1, T + 1))
own_eta = ol.play(ol.RFTL(line, ol.euclidean, eta=1), schedule * costs).actions
wrong = costs @ own_eta + abs(costs.sum())
right = ol.play(ol.PrimalDual(line, ol.euclidean, lambda t: t**-0.5, lazy=True), costs).regret
print(f"Regret in {T} rounds: {wrong:.0f} with each round's own η, and {right:.0f} with today's.")
assert wrong > 0.7 * T and right < 2 * np.sqrt(T)

# %% [markdown]
# ## Exercise
#
# On the disc, push one way for 50 rounds and then the other way for 50. How many rounds do lazy
# and greedy take to turn round? Watch them with `run.animate()`. Greedy ends with a negative
# regret: why does that contradict nothing?
