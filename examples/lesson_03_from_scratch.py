# %% [markdown]
# # 3. Gradient descent from scratch
#
# Here you write an algorithm three times: in plain NumPy, as an olcvx `Learner`, and as RFTL. The
# task is online regression. In each round you pick weights $x$ in $K$, see an example $(a, y)$, and
# pay $(a \cdot x - y)^2$.
#
# `x` may be a vector of any length, and $K$ any bounded set.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(2, name="x")
K = ol.ActionSet(x, [cp.norm(x) <= 1])
R = 0.5 * cp.sum_squares(K.x)

# %%
T, eta, n = 200, 0.03, K.x.size
rng = np.random.default_rng(1)
features = rng.normal(size=(T, n))
labels = features @ np.resize([1.1, 0.5], n) + rng.normal(0, 0.5, size=T)

# %% [markdown]
# ## In ten lines of NumPy
#
# **Online gradient descent** steps against the gradient of the loss just seen, and then goes back
# to the nearest point of the set. On the unit ball, that is one division.


# %%
def descend(features, labels, eta):
    x = np.zeros(features.shape[1])
    played = []
    for a, y in zip(features, labels, strict=True):
        played.append(x)  # commit before seeing the example
        gradient = 2 * (a @ x - y) * a
        x = x - eta * gradient
        x = x / max(1, np.linalg.norm(x))  # back to the unit ball
    return np.array(played)


by_hand = descend(features, labels, eta)
print("The last weights are", by_hand[-1].round(2))

# %% [markdown]
# ## As a `Learner`
#
# That loop knows one set and one loss, and cannot tell you its regret. A `Learner` keeps only the
# two halves of a round: what to play, and what to learn from a gradient. The nearest point comes
# from a `Geometry`, which finds it on any $K$. On the unit ball this plays just what the loop does.


# %%
class Descent(ol.Learner):
    def __init__(self, K, eta):
        super().__init__(K)
        self.geometry = ol.Geometry(K, ol.euclidean)
        self.eta = eta
        self.y = np.zeros(K.x.size)

    def next_action(self):
        self.x = self.geometry.project(self.y)
        return self.x

    def learn(self, gradient):
        self.y = self.x - self.eta * gradient


losses = list(map(ol.Squared, features, labels))
descent = ol.play(Descent(K, eta), losses)
print(f"Regret {descent.regret:.1f}, against the weights {descent.best_action.round(2)}")
assert np.allclose(descent.actions, ol.play(ol.GradientDescent(K, eta), losses).actions, atol=1e-5)

# %% [markdown]
# ## As RFTL
#
# Until it meets the boundary, the loop plays $-\eta L$, where $L$ is the sum of the gradients. That
# point minimizes $\eta L \cdot x + \frac12 \lVert x \rVert^2$. So gradient descent is following a
# leader, held back by a regularizer, and any other $R$ could take its place.
#
# To write that, say what is minimized, and how a gradient changes it. `state.total` is $L$, and
# `state.weight` is $1/\eta$.


# %%
class Leader(ol.Regularized):
    def objective(self, state):
        return ol.Objective(cost=state.total, weight=state.weight)

    def advance(self, state, gradient):
        return state.replace(total=state.total + gradient)


leader = ol.play(Leader(K, R, eta), losses)
assert np.allclose(leader.actions, ol.play(ol.RFTL(K, R, eta), losses).actions, atol=1e-6)

# %% [markdown]
# At the boundary they part, and lesson 6 shows how. Those four lines are all of `ol.RFTL`. Because
# olcvx now knows what you minimize, it can prove a bound for your run, and tune the rate for you.

# %%
tuned = ol.play(Leader(K, R), losses)
assert descent.bound is None
assert leader.regret <= leader.bound and tuned.regret <= tuned.bound
runs = {"Descent": descent, "Leader": leader, "Leader, self-tuned": tuned}

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_regret(runs, ax=right).set_title("Leader comes with a bound", loc="left")
right.set_ylim(top=1.45 * right.get_ylim()[1])
right.get_legend().set_loc("upper left")
for run, line in zip([descent, leader], right.get_legend().get_lines(), strict=False):
    left.plot(range(1, T + 1), run.actions[:, :2], color=line.get_color(), lw=1.2)
left.set(xlabel="round", ylabel="x[0] and x[1]")
left.spines[["top", "right"]].set_visible(False)
left.set_title(f"Descent and Leader at η = {eta}", loc="left")
figure.savefig("lesson_03.png")
print("Saved lesson_03.png")

# %% [markdown]
# ## Exercises
#
# 1. Write a `Learner` on `ol.simplex(n)` that starts with equal weights, multiplies weight $i$ by
#    $e^{-\eta g_i}$, and rescales the weights to add up to 1. Use no `Geometry`. Which $R$ makes
#    `Leader` play the same actions? Check your guess. Do the two ever part?
# 2. `Descent` has a fixed rate. Multiply every loss by 100, as a change of unit would, and play it
#    again. Then do the same with the self-tuned `Leader`. Whose actions change?
# 3. **Prove** that `Descent` has a regret of at most
#    $\lVert x_1 - u \rVert^2 / (2\eta) + \eta T G^2 / 2$, if no gradient is longer than $G$. Such
#    losses are called $G$-**Lipschitz**. Expand $\lVert x_t - \eta g_t - u \rVert^2$.
