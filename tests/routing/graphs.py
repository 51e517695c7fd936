"""Small generated graphs of every kind, and answers found by listing their routes."""

import cvxpy as cp
import networkx as nx
import numpy as np

KINDS = {
    "directed": nx.DiGraph,
    "undirected": nx.Graph,
    "parallel": nx.MultiDiGraph,
    "parallel-undirected": nx.MultiGraph,
    "acyclic": nx.MultiDiGraph,
}
LABELS = ["s", (0, 1), 0, frozenset({1}), 2.5, "", (("a",), None), -1, b"x", "t"]


class Trip:
    """A graph with two ends, and each of its routes as a row of `routes`."""

    def __init__(self, G, source, target):
        self.G, self.source, self.target = G, source, target
        self.edges = list(G.edges)
        self.weights = np.array([weight for *_, weight in G.edges(data="weight", default=1)], float)
        position = {edge: i for i, edge in enumerate(self.edges)}
        if not G.is_directed():
            position |= {(v, u, *key): i for (u, v, *key), i in position.items()}
        passable = [n for n in G if G.nodes[n].get("through", True) or n in (source, target)]
        paths = list(nx.all_simple_edge_paths(G.subgraph(passable), source, [target]))
        self.routes = np.zeros((len(paths), len(self.edges)))
        for row, path in zip(self.routes, paths, strict=True):
            row[[position[edge] for edge in path]] = 1

    @property
    def ends(self):
        return self.G, self.source, self.target

    def least(self, costs):
        return min(costs[row > 0].sum() for row in self.routes)

    def check(self, route):
        """The route as a 0/1 vector, once it is shown to be one of the listed routes."""
        assert (route.nodes[0], route.nodes[-1]) == (self.source, self.target)
        assert len(set(route.nodes)) == len(route.nodes) == len(route.edges) + 1
        assert route.edges == [self.edges[i] for i in route.indices]
        for u, v, edge in zip(route.nodes, route.nodes[1:], route.edges, strict=False):
            assert edge[:2] == (u, v) or (not self.G.is_directed() and edge[:2] == (v, u))
        vector = np.bincount(route.indices, minlength=len(self.edges))
        assert (self.routes == vector).all(axis=1).any()
        return vector

    def best_mix(self, costs, rules=lambda x: [], R=lambda x: 0):
        """The best flow that mixes the listed routes, and its objective."""
        shares = cp.Variable(len(self.routes), nonneg=True)
        x = self.routes.T @ shares
        problem = cp.Problem(cp.Minimize(costs @ x + R(x)), [cp.sum(shares) == 1, *rules(x)])
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
        return x.value, problem.value


def random_trip(kind, seed):
    """Odd labels, an unreachable part, a zone, and unless acyclic a self-loop and a free cycle."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    while True:
        nodes = [LABELS[i] for i in rng.permutation(len(LABELS))]
        G = KINDS[kind]()
        G.add_nodes_from(LABELS)
        pairs = rng.integers(7, size=(20 if G.is_directed() else 14, 2))
        if kind == "acyclic":
            pairs = np.sort(pairs[pairs[:, 0] != pairs[:, 1]])
        for u, v in [*pairs, (7, 8)]:
            G.add_edge(nodes[u], nodes[v], weight=int(rng.integers(1, 4)))
        if kind != "acyclic":
            G.add_weighted_edges_from((nodes[u], nodes[v], 0) for u, v in [(1, 2), (2, 1), (3, 3)])
        for zone in rng.integers(7, size=2):
            G.nodes[nodes[zone]]["through"] = False
        trip = Trip(G, nodes[0], nodes[6])
        if 4 <= len(trip.routes) <= 200:
            return trip


def random_costs(trip, days, seed):
    """Costs around each edge's own mean. Odd seeds give whole numbers, which often tie."""
    rng = np.random.default_rng(seed)
    size = len(trip.edges)
    costs = trip.weights * rng.uniform(0.5, 2, size) * rng.lognormal(0, 0.7, (days, size))
    return costs.round() if seed % 2 else costs


def grid(side, seed=0):
    """Two-way streets, and the corners between which to drive."""
    G = nx.grid_2d_graph(side, side).to_directed()
    weights = np.random.default_rng(seed).uniform(1, 2, G.number_of_edges())
    nx.set_edge_attributes(G, dict(zip(G.edges, weights, strict=True)), "weight")
    return G, (0, 0), (side - 1, side - 1)


def two_ways(upper=1.0, lower=2.0):
    """The edges are s→a, s→b, a→t and b→t."""
    G = nx.DiGraph()
    G.add_weighted_edges_from([("s", "a", upper), ("s", "b", lower)])
    G.add_weighted_edges_from([("a", "t", upper), ("b", "t", lower)])
    return G, "s", "t"
