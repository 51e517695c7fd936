# %% [markdown]
# # Solutions to lesson 3
#
# ## Exercise 1
#
# The products add up in the exponent, so weight $i$ is proportional to $e^{-\eta L_i}$. Then
# $\eta L_i + \ln x_i$ is the same for every $i$. That is the condition for a minimum of
# $\eta L \cdot x + \sum x_i \ln x_i$ on the simplex, so $R$ is entropy.
#
# They never part. Descent left its leader when it met the boundary, and these weights stay
# positive.

# %%
import cvxpy as cp
import numpy as np

import olcvx as ol


class Multiplicative(ol.Learner):
    def __init__(self, n, eta):
        super().__init__(ol.simplex(n))
        self.eta = eta
        self.weights = np.full(n, 1 / n)

    def next_action(self):
        return self.weights

    def learn(self, gradient):
        grown = self.weights * np.exp(-self.eta * gradient)
        self.weights = grown / grown.sum()


class Leader(ol.Regularized):
    def objective(self, state):
        return ol.Objective(cost=state.total, weight=state.weight)

    def advance(self, state, gradient):
        return state.replace(total=state.total + gradient)


# %%
rng = np.random.default_rng(0)
features = rng.normal(size=(200, 4))
losses = list(map(ol.Squared, features, features @ [1.1, 0.5, 0, -0.5]))

K = ol.simplex(4)
mine = ol.play(Multiplicative(4, eta=0.1), losses)
leader = ol.play(Leader(K, -cp.sum(cp.entr(K.x)), eta=0.1), losses)

apart = np.abs(mine.actions - leader.actions).max()
print(f"They differ by at most {apart:.0e}, though a weight falls to {mine.actions.min():.0e}.")
assert apart < 1e-6

# %% [markdown]
# ## Exercise 2
#
# At a fixed rate, steps that are 100 times as long throw the weights from one side of the ball to
# the other. The self-tuned $1/\eta$ is a sum of stability terms, which grow by the same factor as
# the gradients, so its actions stay as they were.

# %%
ball, larger = ol.ball(4), [100 * loss for loss in losses[:50]]
change = {}
for name, eta in [("a fixed rate", 0.03), ("self-tuned", None)]:
    runs = [ol.play(Leader(ball, ol.euclidean, eta), each) for each in (losses[:50], larger)]
    change[name] = np.abs(runs[0].actions - runs[1].actions).max()
    print(f"With {name}, the actions change by up to {change[name]:.3f}.")
assert change["a fixed rate"] > 0.5 and change["self-tuned"] < 1e-6

# %% [markdown]
# ## Exercise 3
#
# Projecting on $K$ brings a point no further from $u$, so
#
# $$\lVert x_{t+1} - u \rVert^2 \le \lVert x_t - u \rVert^2 - 2\eta\, g_t \cdot (x_t - u) + \eta^2
# G^2.$$
#
# By convexity $f_t(x_t) - f_t(u) \le g_t \cdot (x_t - u)$. Solve for that term, and add up the
# rounds: the distances cancel but for the first and the last. This is
# [Theorem 15](../../docs/proofs.md#gradient-descent-and-strong-convexity) at a fixed rate.
