# %% [markdown]
# # Solutions to lesson 10
#
# ## Exercise 1
#
# Without the new road, a demand of $d$ splits evenly, and a trip takes $5.5d + 50$. With it, light
# traffic all takes the short cut, in $21d + 10$. That is worse once $d > 80/31 \approx 2.6$.
#
# Heavy traffic leaves the new road empty. At an even split the short cut would take $10d + 10$,
# which tempts nobody once $d \ge 80/9 \approx 8.9$. So the road does harm for demands from 3 to 8.
#
# At $d = 6$ and an even split, the short cut takes 70 minutes against 83. A toll worth 13 minutes
# is the least that keeps everybody off it.

# %%
import networkx as nx
import numpy as np

import olcvx as ol

old = nx.DiGraph()
old.add_edge("home", "north", weight=0, slope=10)
old.add_edge("north", "work", weight=50, slope=1)
old.add_edge("home", "south", weight=50, slope=1)
old.add_edge("south", "work", weight=0, slope=10)


def with_road(toll=0):
    G = old.copy()
    G.add_edge("north", "south", weight=10 + toll, slope=1)
    return G


def minutes(G, demand, days=100):
    """The lesson's `commute`, averaged over the later days, when the drivers have settled."""
    K = ol.PathPolytope(G, "home", "work")
    empty, slope = (np.array([G.edges[e][name] for e in K.edges]) for name in ("weight", "slope"))
    run = ol.play(ol.RFTL(K, ol.euclidean), lambda day, x: empty + slope * demand * x, rounds=days)
    share = run.actions[days // 2 :].mean(axis=0)
    return share @ (empty + slope * demand * share)


# %%
harm = {demand: minutes(with_road(), demand) - minutes(old, demand) for demand in range(1, 11)}
print("Minutes added:", ", ".join(f"{demand}: {added:+.1f}" for demand, added in harm.items()))
assert [demand for demand, added in harm.items() if added > 0.2] == [3, 4, 5, 6, 7, 8]

trips = {toll: minutes(with_road(toll), 6) for toll in (11, 12, 13, 14)}
print("By toll:", ", ".join(f"{toll}: {trip:.1f}" for toll, trip in trips.items()))
assert min(toll for toll, trip in trips.items() if trip < 83.2) == 13

# %% [markdown]
# ## Exercise 2
#
# They spiral inwards. An optimistic player allows for where the other is going, so the actions
# themselves near the equilibrium. Lesson 15 has more on hints.

# %%
A = np.array([[0, 1, -2], [-1, 0, 1], [2, -1, 0]])
players = [ol.RFTL(ol.simplex(3), ol.entropy, eta=0.2, hints="last") for _ in range(2)]
actions = ol.zero_sum(A, *players, rounds=400).runs[0].actions
distance = np.linalg.norm(actions - [0.25, 0.5, 0.25], axis=1)
print(f"The distance to the equilibrium falls from {distance[0]:.3f} to {distance[-1]:.3f}.")
assert distance[-1] < distance[0] / 4

# %% [markdown]
# ## Exercise 3
#
# Moving second never hurts, so the left side is at least the right. For the other direction, let
# both players learn. Then
#
# $$\min_x \max_y x^\top A y - \max_y \min_x x^\top A y \le \max_y \bar x^\top A y - \min_x x^\top A
# \bar y.$$
#
# That is the duality gap of the averages, which is the sum of the regrets over $T$. It goes to 0,
# and the left side does not depend on $T$.
