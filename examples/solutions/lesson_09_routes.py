# %% [markdown]
# # Solutions to lesson 9
#
# ## Exercise 1
#
# No. One route of the 70 passes the north-west corner, so if all were equally likely, the road out
# of it would carry 1/70. Path entropy gives just that. Plain entropy spreads the flow over *roads*,
# and so favours the outskirts, which few routes use: it puts several times as much there.
#
# It is still a sound regularizer on a town with no cycles. It is a different algorithm, with a
# different first guess.

# %%
import cvxpy as cp
import networkx as nx
import numpy as np

import olcvx as ol

G = nx.DiGraph(sorted(road) for road in nx.grid_2d_graph(5, 5).edges)
K = ol.PathPolytope(G, (0, 0), (4, 4))
road = K.edges.index(((0, 4), (1, 4)))

by_route = ol.RFTL(K, K.path_entropy(), eta=0.5).predict()[road]
by_road = ol.RFTL(K, -cp.sum(cp.entr(K.x)), eta=0.5).predict()[road]
print(f"Out of the north-west corner: {by_route:.4f} by path entropy, {by_road:.4f} by plain.")
assert np.isclose(by_route, 1 / 70)
assert by_road > 3 / 70

# %% [markdown]
# ## Exercise 2
#
# Not if the shortest route uses that road. The best flow then takes it on 3 days in 10, and the
# best route that avoids it on the rest. So a cap holds on average, and not on every day.

# %%
times = np.random.default_rng(0).uniform(0.2, 0.7, len(K.edges))
busy = K.edges[np.argmax(K.argmin(times))]
flow = K.where(K.edge(*busy) <= 0.3).argmin(times)
shares = sorted(share for _, share in K.decompose(flow) if share > 1e-6)
print("The routes' shares are", np.round(shares, 3))
assert np.allclose(shares, [0.3, 0.7], atol=1e-5)

# %% [markdown]
# ## Exercise 3
#
# Let $p_e$ be $x_e$ over the flow out of its corner. A route's probability is the product of its
# $p_e$, so the entropy is $-\mathbb E \sum_{e \text{ on the route}} \ln p_e$. It remains to show
# that the walk uses $e$ with probability $x_e$.
#
# Take the corners in an order in which every road leads forwards. The walk is at home with
# probability 1, which is the flow out of it. If the claim holds for the roads into a corner, then
# the walk reaches it with the probability of the flow in. That equals the flow out, and so the
# claim holds for the roads out of it.
