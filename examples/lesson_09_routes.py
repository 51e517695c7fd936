# %% [markdown]
# # 9. Home to work
#
# Each morning you choose a route, and each evening you learn the time on every road. With one
# expert for each route, weighted majority has regret $\sqrt{T \ln N}$. But a town has too many
# routes to list.
#
# A route's time is the sum of its roads' times, so all that matters about a random route is how
# often it uses each road. That is a **unit flow**, with one number for each road. The flows
# form a polytope, with an equation for each corner: what goes in comes out.
#
# The lesson visits two towns, so here `K` and `R` stand in a function. `K.x` is a CVXPY variable,
# and `K.where(...)` adds constraints on it. Change either, and the lesson follows.

# %%
from math import comb

import cvxpy as cp
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from scipy.special import softmax

import olcvx as ol


def declare(G, home, work):
    K = ol.PathPolytope(G, home, work)
    same_corner = np.array([[start == other for other, _ in K.edges] for start, _ in K.edges])
    R = cp.sum(cp.rel_entr(K.x, same_corner @ K.x))  # Σ x ln(x / the flow out of its corner)
    return K, R


# %%
rng = np.random.default_rng(1)


def town(blocks):
    """A square of blocks with one-way roads east and north, from home to the far corner."""
    grid = nx.grid_2d_graph(blocks + 1, blocks + 1)
    G = nx.DiGraph(sorted(road) for road in grid.edges)
    return G, *declare(G, (0, 0), (blocks, blocks))


def simulated_times(K, days):
    usual = rng.uniform(0.2, 0.7, size=len(K.edges))
    return usual + rng.uniform(-0.2, 0.3, size=(days, len(K.edges)))


# %% [markdown]
# ## The same algorithm, without the list
#
# Walk from home, and at each corner pick a road in proportion to its flow. The entropy of that
# whole route is the sum of the entropies of the turns. The $R$ above is its negative, which is also
# ready-made as `K.path_entropy()`. RFTL with it *is* weighted majority over all the routes. In a
# small town we can list them, and check.

# %%
G, K, R = town(4)
times, eta = simulated_times(K, 30), 0.5
run = ol.play(ol.RFTL(K, R, eta=eta), times)

routes = nx.all_simple_edge_paths(G, K.source, K.target)
uses = np.array([[road in route for road in K.edges] for route in routes])
past = np.cumsum(times, axis=0) - times
majority = softmax(-eta * past @ uses.T, axis=1)

difference = np.abs(run.actions - majority @ uses).max()
print(f"{len(uses)} routes on {len(K.edges)} roads: the flows differ by {difference:.0e}")

# %% [markdown]
# ## A town too large to list
#
# These 12 blocks have millions of routes, but a step has only one variable for each road. The
# regret bound depends on ln N, which is small even where N is not.

# %%
blocks, days = 12, 60
G, K, R = town(blocks)
times = simulated_times(K, days)
learner = ol.RFTL(K, R, eta=0.4)
run = ol.play(learner, times)

N = comb(2 * blocks, blocks)
assert run.regret <= run.bound
print(f"{N:,} routes on {len(K.edges)} roads: regret {run.regret:.1f}, bound {run.bound:.1f}")

# The best fixed route is the shortest path under the total times.
nx.set_edge_attributes(G, dict(zip(K.edges, times.sum(axis=0), strict=True)), "total")
shortest = nx.shortest_path_length(G, K.source, K.target, "total")
print(f"The best flow in K takes {run.best_loss:.1f}, and the shortest route {shortest:.1f}.")

print("Tomorrow's route starts", K.sample(learner.predict(), rng).nodes[:5])

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
flows = {f"Day {day}": run.actions[day - 1] for day in (1, 15, days)}
flows["Best fixed route"] = run.best_action
for ax, (title, flow) in zip(axes, flows.items(), strict=True):
    draw = {"pos": {corner: corner for corner in G}, "edgelist": K.edges, "arrows": False, "ax": ax}
    nx.draw_networkx_edges(G, edge_color="#DDE2E7", **draw)
    nx.draw_networkx_edges(G, edge_color="#0072B2", width=6 * flow, **draw).set_capstyle("round")
    ax.text(0, -0.5, "home", ha="center", va="top")
    ax.text(blocks, blocks + 0.5, "work", ha="center", va="bottom")
    ax.set_title(title)
    ax.set_aspect("equal")
    ax.set_axis_off()
figure.savefig("lesson_09.png")
print("Saved lesson_09.png")

# %% [markdown]
# ## Two-way streets
#
# These examples have sets of their own.
# Real roads have cycles, and then the polytope also holds flow that goes round in circles. To
# drive, the cycles are dropped, which with times ≥ 0 only helps.
#
# **Careful:** plain entropy rewards spreading flow over every road, circles and all. Here it sends
# flow round a block that leads nowhere, and ½‖x‖² sends none.

# %%
K = ol.PathPolytope(nx.DiGraph(["hw", "ha", "ab", "bh"]), "h", "w")
circle = K.edges.index(("a", "b"))
assert np.isclose(ol.RFTL(K, ol.entropy, eta=1).predict()[circle], 1 / np.e, atol=1e-4)
assert np.isclose(ol.RFTL(K, ol.euclidean, eta=1).predict()[circle], 0, atol=1e-4)

# %% [markdown]
# **Careful:** dropping cycles keeps a cap such as "use this road at most half the time". It does
# not keep a floor, which a circle can meet with no route using the road.

# %%
flow = K.where(K.edge("a", "b") >= 0.5).argmin(np.ones(4))
assert [route.nodes for route, _ in K.decompose(flow)] == [["h", "w"]]

# %% [markdown]
# `ol.Router` is the learner for real maps. It uses ½‖x‖², refuses floors where there are cycles,
# and starts from the map's own weights.
#
# **Careful:** those may be metres when the costs are minutes. Counted as they stand, they would
# outweigh years of driving, so `Router` rescales them from the first costs that it sees.

# %%
metres, minutes = [3000, 4000], [12, 8]  # the longer road is the faster
G = nx.MultiDiGraph([("h", "w", {"weight": length}) for length in metres])
router = ol.Router(G, "h", "w")
unscaled = ol.RFTL(router.K, ol.euclidean, prior=metres)
slow, quick = (ol.play(each, [minutes] * 300).actions[:, 1] > 0.5 for each in (unscaled, router))
print(f"The switch comes on day {slow.argmax() + 1}, or on day {quick.argmax() + 1} if rescaled.")
assert slow.argmax() >= 250 and quick[2:].all()

# %% [markdown]
# ## Exercises
#
# 1. At the top, set `R = -cp.sum(cp.entr(K.x))`, which is plain entropy. On day 1, before any time
#    is known, are all 70 routes of the small town equally likely? Compare the flow on the road out
#    of the north-west corner.
# 2. Keep any one road of the small town to at most 0.3 of the days, with `K.where`. Is the best
#    fixed flow still a single route? Use `K.decompose`.
# 3. **Prove** that on a town with no cycles, the entropy of the walk's route is
#    $-\sum_e x_e \ln (x_e / \text{the flow out of the corner where } e \text{ starts})$.
