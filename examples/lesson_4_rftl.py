# %% [markdown]
# # 4. One RFTL, two algorithms
#
# RFTL plays the point of K that minimizes η·L·x + R(x), where L is the sum of the past gradients.
# Two famous algorithms are this one rule, with two choices of K and R.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

import olcvx as ol

T = 200
rng = np.random.default_rng(2)

# %% [markdown]
# ## Multiplicative updates: entropy on the simplex
#
# The minimizer is proportional to exp(−ηL), so each round multiplies weight i by exp(−η g_i).

# %%
costs = rng.uniform(-0.8, 0.8, size=(T, 3)) + [-0.1, 0.2, 0]
eta = np.sqrt(np.log(3) / (2 * T))
weights = ol.play(ol.RFTL(ol.simplex(3), ol.entropy, eta=eta), costs)

L = np.cumsum(costs, axis=0)
assert np.allclose(weights.actions[1:], softmax(-eta * L[:-1], axis=1), atol=1e-6)

# %% [markdown]
# ## Lazy gradient descent: ½‖x‖² on the ball
#
# The minimizer is −ηL, pulled back to the ball if it has left.
#
# **Careful:** the ball is ‖x‖ ≤ 1, not ‖x‖ = 1. Divide by max(1, ‖ηL‖), and leave a point inside
# as it is.

# %%
slopes = rng.uniform(-0.6, 0.6, size=(T, 2)) + [-0.12, -0.08]
descent = ol.play(ol.RFTL(ol.ball(2), ol.euclidean, eta=0.05), slopes)

free = -0.05 * np.cumsum(slopes, axis=0)[:-1]
length = np.linalg.norm(free, axis=1, keepdims=True)
assert np.allclose(descent.actions[1:], free / np.maximum(1, length), atol=1e-6)
assert length.min() < 1 < length.max()

# %% [markdown]
# ## The proof, step by step
#
# Take the multiplicative updates, and the best fixed action u.
#
# **Step 1: be the leader.** Count R/η as a loss paid in round 0. A cheat who plays x_{t+1} in
# round t has no regret on those losses, so
#
#     Regret ≤ Σ g_t·(x_t − x_{t+1})  +  (R(u) − R(x_1)) / η
#              stability                 diameter

# %%
x = np.vstack([weights.actions, softmax(-eta * L[-1])])
moves = np.sum(costs * (x[:-1] - x[1:]), axis=1)
stability = moves.sum()
diameter = (0 - np.log(1 / 3)) / eta  # u is a corner, where the entropy is 0
assert weights.regret <= stability + diameter

# %% [markdown]
# **Step 2: curvature keeps the moves short.** Let λ bound gᵀ[∇²R(x)]⁻¹g over the gradients and
# over K. Then each g_t·(x_t − x_{t+1}) ≤ 2ηλ. For entropy the inverse Hessian is diag(x), so
# gᵀ[∇²R]⁻¹g = Σ x_i g_i² ≤ 1.
#
# **Careful:** this step is often written with a zero gradient of the objective at x_{t+1}. On the
# boundary of K it is not zero. All that holds is gradient·(x − x_{t+1}) ≥ 0 for each x in K, and
# that is enough.

# %%
lam = 1
assert (moves <= 2 * eta * lam).all()

last = descent.actions[-1]
gradient = last - free[-1]  # of ηL·x + ½‖x‖², at its minimizer on the ball
assert np.linalg.norm(gradient) > 0.1
assert gradient @ (descent.K.argmin(gradient) - last) >= -1e-6

# %% [markdown]
# **Step 3: bound the diameter.** R(u) − R(x_1) is at most D, the range of R over K. Here D = ln 3.
#
# **Careful:** D is the *maximum* of a convex function, which no convex solver finds, and λ is no
# easier. A guarantee needs upper bounds, so `constants` says what kind of figure each one is.

# %%
constants = ol.bounds.constants(weights)
print(constants)
D = np.log(3)
assert np.isclose(constants.D, D)

# %% [markdown]
# **Step 4: balance the two.** Regret ≤ 2ηλT + D/η, which is least at η = √(D / (2λT)), the rate
# used above. There it is **2√(2λDT)**. `audit` lays out the same chain for any K and R, with the
# slack in each step.

# %%
theorem = ol.bounds.rftl(T, D=D, lam=lam)
assert np.isclose(theorem.eta, eta)
assert np.isclose(theorem.bound, 2 * np.sqrt(2 * lam * D * T))

audit = weights.audit()
print(audit)
assert audit.holds
assert np.isclose(audit.stability, stability, atol=1e-4)
assert np.isclose(audit.diameter, diameter, atol=1e-4)

# %%
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 5.2), layout="compressed")
ol.plot_path(weights, ax=left).set_title("Multiplicative updates", loc="left")
ol.plot_path(descent, ax=middle).set_title("Lazy gradient descent", loc="left")

t = np.arange(1, T + 1)
right.plot(t, 2 * eta * lam * t + D / eta, color="#D55E00", label="2ηλt + D/η")
right.plot(t, np.cumsum(moves) + diameter, color="#009E73", label="stability + diameter")
ol.plot_regret({"regret": weights}, bound=False, ax=right)
right.set_box_aspect(1)
right.set_title("The proof, for multiplicative updates", loc="left")
figure.savefig("lesson_4.png")
print("Saved lesson_4.png")

# %% [markdown]
# ## Exercise
#
# Cap the first weight, with `K = ol.simplex(3)` and `K.where(K.x[0] <= 0.5)`. Softmax is no longer
# the answer, but the learner, the picture and the audit need no change. Then try `ol.tsallis` as
# R. In which step of the audit is the most slack, and which costs would take it up?
