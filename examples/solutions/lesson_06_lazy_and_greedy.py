# %% [markdown]
# # Solutions to lesson 6
#
# ## Exercise 1
#
# Greedy waits at the boundary, so it is back at the centre $1/\eta = 4$ rounds after the turn.
# Lazy's $y$ has gone $50\eta$ out, and needs all 50 rounds to come back.
#
# The costs add up to 0, so every fixed action pays 0. Greedy earns in both halves, which no fixed
# action can. A regret bound is an upper bound, against fixed actions alone: nothing stops a
# learner that moves from beating them all. Lesson 11 measures regret against an action that moves.

# %%
import numpy as np

import olcvx as ol

costs = [[-1, 0]] * 50 + [[1, 0]] * 50
runs, waits = {}, {}
for name in ("greedy", "lazy"):
    learner = ol.PrimalDual(ol.ball(2), ol.euclidean, eta=0.25, lazy=name == "lazy")
    run = runs[name] = ol.play(learner, costs)
    after_turn = np.append(run.actions[50:, 0], learner.predict()[0])
    waits[name] = np.argmax(after_turn <= 1e-6)
    print(f"{name:>6}: at the centre {waits[name]} rounds after the turn, regret {run.regret:.1f}")

assert waits == {"greedy": 4, "lazy": 50}
assert runs["greedy"].regret < -80 and runs["lazy"].regret > 0

runs["lazy"].animate("turn.html", frames=12)
print("Saved turn.html")

# %% [markdown]
# ## Exercise 2
#
# Favour the first entry until the cap binds, and then turn against it. Greedy leaves the cap at
# once. Lazy has to work off all that the cap held back.

# %%
K = ol.simplex(2)
K = K.where(K.x[0] <= 0.6)
costs = [[0, 1]] * 5 + [[1, 0]] * 3
greedy, lazy = (ol.play(ol.PrimalDual(K, ol.entropy, 1, lazy), costs) for lazy in (False, True))
print("The first weight:", greedy.actions[:, 0].round(2), lazy.actions[:, 0].round(2))
assert greedy.actions[-1, 0] < 0.2 and np.isclose(lazy.actions[-1, 0], 0.6)

# %% [markdown]
# ## Exercise 3
#
# With no constraint, the point with the least $B(x \Vert y)$ is $y$ itself, so $x_t = y_t$ in every
# round. Both forms start at the minimizer of $R$, and their two rules are then the same rule. By
# induction they agree.
