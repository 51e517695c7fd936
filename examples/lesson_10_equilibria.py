# %% [markdown]
# # 10. Equilibria by no-regret play
#
# Two players pick $x$ and $y$ in $K$, and the first pays the second $x^\top A y$. The **duality
# gap** of a pair is what the two could gain in all by a best reply, and an equilibrium has none.
# If both players learn, the gap of their *average* actions is at most the sum of their regrets over
# $T$, by [Theorem 28](../docs/proofs.md#games). As that goes to 0, this proves the minimax theorem.
#
# The game here is rock, paper, scissors, in which a win with rock pays double. Change $A$, forbid
# some mixes in $K$, or give the players another $R$, and the lesson follows.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import olcvx as ol

A = np.array([[0, 1, -2], [-1, 0, 1], [2, -1, 0]])
x = cp.Variable(len(A), name="x")
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1])
R = -cp.sum(cp.entr(K.x))

# %%
T = 600
game = ol.zero_sum(A, ol.RFTL(K, R, eta=0.1), ol.RFTL(K, R, eta=0.1), rounds=T)
print(f"Average play {game.x.round(3)}, value {game.value:.3f}, gap {game.gap:.3f}")

best_replies = game.x @ A @ K.argmin(-game.x @ A) - K.argmin(A @ game.y) @ A @ game.y
assert np.isclose(game.gap, best_replies, atol=1e-5)
assert game.gap <= sum(run.regret for run in game.runs) / T + 1e-5

# %% [markdown]
# The theorem is about averages alone. In the game as given, no move gains against
# $(\frac14, \frac12, \frac14)$, and the averages near it. The actions themselves spiral *away*.

# %%
equilibrium = np.resize([1, 2, 1], len(A)) / 4
distance = np.linalg.norm(game.runs[0].actions - equilibrium, axis=1)
early, late = distance[:100].mean(), distance[-100:].mean()
print(f"The actions are {early:.2f} from that point at first, and {late:.2f} in the end.")

# %% [markdown]
# ## Braess's paradox
#
# Six units of traffic go from home to work, by the north or by the south. Each way has one wide
# road that takes 50 + flow minutes, and one narrow road that takes 10·flow.
#
# The drivers are one learner over routes, and each day's loss is that day's travel times. Their
# average flow nears a **Wardrop equilibrium**, where nobody has a faster route.

# %%
G = nx.DiGraph()
G.add_edge("home", "north", weight=0, slope=10)
G.add_edge("north", "work", weight=50, slope=1)
G.add_edge("home", "south", weight=50, slope=1)
G.add_edge("south", "work", weight=0, slope=10)


def commute(G, demand=6, days=300):
    """The average flow on each road, and the mean trip under that average, day by day."""
    K = ol.PathPolytope(G, "home", "work")
    empty, slope = (np.array([G.edges[e][name] for e in K.edges]) for name in ("weight", "slope"))
    learner = ol.RFTL(K, ol.euclidean)
    run = ol.play(learner, lambda day, share: empty + slope * demand * share, rounds=days)
    share = np.cumsum(run.actions, axis=0) / np.arange(1, days + 1)[:, None]
    minutes = np.sum(share * (empty + slope * demand * share), axis=1)
    return dict(zip(K.edges, demand * share[-1], strict=True)), minutes


flow, before = commute(G)
assert np.isclose(before[-1], 10 * 3 + 50 + 3, atol=0.1)

# %% [markdown]
# Now the town builds a fast link from north to south. Each driver gains by using both narrow
# roads, until all three routes carry 2 and take equally long. Everybody is worse off.

# %%
G.add_edge("north", "south", weight=10, slope=1)
flow, after = commute(G)
assert np.isclose(flow["north", "south"], 2, atol=0.05)
assert np.isclose(after[-1], 10 * 4 + 50 + 2, atol=0.3)
print(f"A trip takes {before[-1]:.0f} minutes without the new road, and {after[-1]:.0f} with it.")

# %% [markdown]
# The travel times are the gradient of a convex function of the flow, the Beckmann objective, which
# is least at the equilibrium. `ol.wardrop` runs one such learner for each origin on any network,
# and `sioux_falls.py` takes it to a city.

# %%
found = ol.wardrop(G, {("home", "work"): 6}, tolerance=1e-4)
least = 2 * (10 * 4**2 / 2) + 2 * (50 * 2 + 2**2 / 2) + (10 * 2 + 2**2 / 2)
assert found.lower_bound <= least + 1e-6 and np.isclose(found.beckmann, least, rtol=1e-4)

# %% tags=["hide-input"]
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
figure.get_layout_engine().set(wspace=0.06)
try:
    ol.plot_path(game.runs[0], mark={"equilibrium": equilibrium}, ax=left)
except ol.InputError:  # K is not two-dimensional
    ol.plot_weights(game.runs[0], ax=left)
left.set_title("The first player's actions", loc="left")

t = np.arange(1, T + 1)
middle.semilogx(t, game.gap_curve, color="#0072B2")
middle.set(xlabel="round", ylabel="duality gap", ylim=0)
middle.set_title("The duality gap of the averages", loc="left")

days = np.arange(1, len(after) + 1)
right.semilogx(days, after, color="#D55E00", label="with the new road")
right.semilogx(days, before, color="#0072B2", label="without it")
right.set(xlabel="day", ylabel="minutes a trip, at the average flow")
right.legend(frameon=False, fontsize="small")
right.set_title("Braess: a new road slows everyone", loc="left")
for ax in (middle, right):
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig("lesson_10.png")
print("Saved lesson_10.png")

# %% [markdown]
# ## Exercises
#
# 1. Run `commute` with and without the new road for demands from 1 to 10. For which demands does
#    the road do harm? Then add a toll to its `weight`: what is the least that brings back 83
#    minutes?
# 2. Give both players of the game `hints="last"`, so that each expects the other to repeat its
#    move. Do the actions still spiral outwards?
# 3. **Prove** the minimax theorem, $\min_x \max_y x^\top A y = \max_y \min_x x^\top A y$, from the
#    existence of a learner with sublinear regret.
