"""A year of commuting across a made-up grid of streets, with simulated traffic.

Roadworks slow the usual route halfway through. Run it with `python examples/routing.py`.
"""

import networkx as nx
import numpy as np

import olcvx as ol

G = nx.grid_2d_graph(6, 6)
rng = np.random.default_rng(0)
nx.set_edge_attributes(G, {edge: rng.uniform(1, 3) for edge in G.edges}, "weight")
home, work = (0, 0), (5, 5)
K = ol.PathPolytope(G, home, work)

days = np.array(list(ol.simulate_traffic(G, 365, seed=0)))
usual = K.shortest(days[:180].sum(axis=0))
days[180:, usual.indices] *= 2

routers = {
    "Sees every street": ol.Router(G, home, work, seed=0),
    "Sees every street, tracks drift": ol.Router(G, home, work, seed=0, drift=True),
    "Sees its own trips, tracks drift": ol.Router(
        G, home, work, seed=0, feedback="route", drift=True
    ),
    "Takes its first street half the time at most": ol.Router.over(
        K.where(K.edge(*usual.edges[0]) <= 0.5), seed=0
    ),
}

print("Minutes a day, in simulated traffic")
for name, router in routers.items():
    minutes = 0.0
    for costs in days:
        route = router.route()
        minutes += costs[route.indices].sum()
        if router.feedback == "route":
            router.update(dict(zip(route.edges, costs[route.indices], strict=True)))
        else:
            router.update(costs)
    print(f"  {name:46}{minutes / len(days):5.1f}")

for name, route in [("The usual route", usual), ("The best fixed route", K.shortest(days.sum(0)))]:
    print(f"  {name:46}{days[:, route.indices].sum() / len(days):5.1f}")

router = routers["Sees every street, tracks drift"]
tomorrow = router.route()
print("Tomorrow:", *tomorrow.nodes)
print("With its first street closed:", *router.route(closed=tomorrow.edges[:1]).nodes)
