# %% [markdown]
# # 4. One RFTL, many algorithms, one proof
#
# RFTL, which Orabona calls FTRL, plays the point of $K$ that minimizes $\eta L \cdot x + R(x)$,
# where $L$ is the sum of the past gradients. Each choice of $K$ and $R$ is an algorithm, and one
# proof covers them all.
#
# `x` may be a vector of any length, $K$ any bounded set, and $R$ anything smooth with a finite
# range.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

import olcvx as ol

x = cp.Variable(3, name="x")
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1])
R = -cp.sum(cp.entr(K.x))

# %% [markdown]
# ## Two constants set the rate
#
# - $D$ is the range of $R$ over $K$.
# - $\lambda$ is the supremum of $g^\top [\nabla^2 R(x)]^{-1} g$ over the gradients and over $K$.
#
# With entropy on the simplex, $D = \ln n$. The inverse Hessian is $\mathrm{diag}(x)$, so $\lambda$
# is at most the largest $g_i^2$.
#
# **Careful:** $D$ is the *maximum* of a convex function, which no convex solver finds, and
# $\lambda$ is no easier. A guarantee needs upper bounds, so `constants` says what kind of figure
# each one is. Some texts write $D^2$ for this $D$.

# %%
T, n = 200, K.x.size
rng = np.random.default_rng(2)
costs = rng.uniform(-0.8, 0.8, size=(T, n)) + np.resize([-0.1, 0.2, 0], n)

constants = ol.bounds.constants(K, R, costs)
print(constants)
D, lam = float(constants.D), float(constants.lam)

eta = np.sqrt(D / (2 * lam * T))
learner = ol.RFTL(K, R, eta=eta)
run = ol.play(learner, costs)

# %% [markdown]
# ## Two famous choices
#
# Entropy on the simplex is **multiplicative updates**. The minimizer is proportional to
# $e^{-\eta L}$, so each round multiplies weight $i$ by $e^{-\eta g_i}$.

# %%
L = np.cumsum(costs, axis=0) - costs
apart = np.abs(run.actions - softmax(-eta * L, axis=1)).max()
print(f"The actions differ from softmax(−ηL) by at most {apart:.0e}.")

# %% [markdown]
# $\frac12 \lVert x \rVert^2$ on the unit ball is **lazy gradient descent**, which you wrote in
# lesson 3. The minimizer is $-\eta L$, pulled back to the ball if it has left.
#
# **Careful:** the ball is $\lVert x \rVert \le 1$, not $\lVert x \rVert = 1$. Divide by
# $\max(1, \lVert \eta L \rVert)$, and leave a point inside as it is.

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
# These are the steps of [Theorem 6](../docs/proofs.md#rftls-bound), on the run with your
# $K$ and $R$, against the best fixed action $u$.
#
# **Step 1: be the leader.** Count $R/\eta$ as a loss paid in round 0. A cheat who plays $x_{t+1}$
# in round $t$ has no regret on those losses, so
#
# $$\mathrm{Regret} \le \underbrace{\sum g_t \cdot (x_t - x_{t+1})}_{\text{stability}} +
# \underbrace{\big(R(u) - R(x_1)\big) / \eta}_{\text{diameter}}.$$

# %%
geometry = ol.Geometry(K, R)
path = np.vstack([run.actions, learner.predict()])
moves = np.sum(costs * (path[:-1] - path[1:]), axis=1)
stability = moves.sum()
diameter = (geometry.value_at(run.best_action) - geometry.value_at(path[0])) / eta

print(f"regret {run.regret:.1f} ≤ stability {stability:.1f} + diameter {diameter:.1f}")
assert run.regret <= stability + diameter

# %% [markdown]
# **Step 2: curvature keeps the moves short.** Each $g_t \cdot (x_t - x_{t+1}) \le 2\eta\lambda$.
#
# **Careful:** this step is often written with a zero gradient of the objective at $x_{t+1}$. On the
# boundary of $K$ it is not zero, as the ball shows. All that holds is
# $\text{gradient} \cdot (x - x_{t+1}) \ge 0$ for each $x$ in $K$, and that is enough.

# %%
print(f"The largest of those terms is {moves.max():.3f}, and 2ηλ is {2 * eta * lam:.3f}.")
assert moves.max() <= 2 * eta * lam

last = descent.actions[-1]
gradient = last - free[-1]  # of ηL·x + ½‖x‖², at its minimizer on the ball
assert np.linalg.norm(gradient) > 0.1
assert gradient @ (descent.K.argmin(gradient) - last) >= -1e-6

# %% [markdown]
# **Step 3: balance the two.** The diameter term is at most $D/\eta$, so
# $\mathrm{Regret} \le 2\eta\lambda T + D/\eta$. That is least at $\eta = \sqrt{D / (2\lambda T)}$,
# the rate used above, where it is $2\sqrt{2\lambda D T}$.
#
# `audit` lays out the same chain for any run, with the slack in each step. Its extra row is the
# run's own bound, whose $\delta_t$ is the stability term of lesson 2.

# %%
audit = run.audit()
print(audit)
assert audit.holds
assert np.isclose(audit.stability, stability, rtol=1e-4)
assert np.isclose(audit.diameter, diameter, rtol=1e-4)
assert np.isclose(audit.bound, 2 * np.sqrt(2 * lam * D * T))

# %% tags=["hide-input"]
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 5.2), layout="compressed")
try:
    ol.plot_path(run, ax=left)
except ol.InputError:  # K is not two-dimensional
    ol.plot_weights(run, ax=left)
left.set_title("RFTL with the K and R above", loc="left")
ol.plot_path(descent, ax=middle).set_title("Lazy gradient descent", loc="left")

t = np.arange(1, T + 1)
right.plot(t, 2 * eta * lam * t + D / eta, color="#D55E00", label="2ηλt + D/η")
right.plot(t, np.cumsum(moves) + audit.diameter, color="#009E73", label="stability + diameter")
ol.plot_regret({"regret": run}, bound=False, ax=right)
right.set_box_aspect(1)
right.set_title("The proof, for the run on the left", loc="left")
figure.savefig("lesson_04.png")
print("Saved lesson_04.png")

# %% [markdown]
# ## Exercises
#
# 1. At the top, add the constraint `x[0] <= 0.5` to `K`, and run the lesson again. Softmax is no
#    longer the answer, but the learner, the picture and the proof follow. Then also set
#    `R = -cp.sum(cp.sqrt(K.x))`, which is Tsallis entropy. In which step of the audit is the most
#    slack? Find costs that take up as much of it as you can.
# 2. Work out the first $\delta_t$ of the run by hand. With entropy on the simplex, the least value
#    of $L \cdot x + R(x) / \eta$ is $-\ln (\sum_i e^{-\eta L_i}) / \eta$. Compare with
#    `audit.by_round['delta']`.
# 3. **Prove** that entropy on the simplex has $D = \ln n$, and $\lambda \le \max_{t,i} g_{t,i}^2$.
