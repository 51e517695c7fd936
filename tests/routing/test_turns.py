"""Banned turns and penalties, against Dijkstra on networkx's line graph."""

from itertools import pairwise, product

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest

import olcvx as ol
from olcvx.routing.paths.streets import Streets


def town(seed, *, is_acyclic=False):
    rng = np.random.default_rng(seed)
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4))
    G = nx.MultiDiGraph(
        [edge for edge in grid.to_directed().edges if not is_acyclic or edge[0] < edge[1]]
    )
    G.add_edges_from([(1, 2), (5, 6)] + [(6, 6)] * (not is_acyclic))
    for *_, data in G.edges(data=True):
        data["weight"] = rng.uniform(1, 3)
    turns = [t for n in G for t in product(G.in_edges(n, keys=True), G.out_edges(n, keys=True))]
    G.graph["turns"] = {
        turn: rng.choice([np.inf, rng.uniform(0, 4)]) for turn in turns if rng.random() < 0.35
    }
    return G, rng


def paid(G, costs, edges):
    cost = dict(zip(G.edges, costs, strict=True))
    return sum(map(cost.get, edges)) + sum(G.graph["turns"].get(t, 0) for t in pairwise(edges))


def least(G, costs, source, target):
    cost, line = dict(zip(G.edges, costs, strict=True)), nx.DiGraph(nx.line_graph(G))
    for into, out, data in line.edges(data=True):
        data["weight"] = cost[out] + G.graph["turns"].get((into, out), 0)
    line.add_weighted_edges_from(("start", e, cost[e]) for e in G.out_edges(source, keys=True))
    line.add_weighted_edges_from((e, "end", 0) for e in G.in_edges(target, keys=True))
    return nx.single_source_dijkstra_path_length(line, "start").get("end", np.inf)


@pytest.mark.parametrize("seed", range(4))
def test_every_search_finds_the_cheapest_legal_route(seed):
    G, rng = town(seed)
    streets, costs = Streets(G), rng.uniform(1, 3, G.number_of_edges())
    for source, target in (rng.choice(12, 2, replace=False).tolist() for _ in range(5)):
        best = least(G, costs, source, target)
        K = ol.PathPolytope(G, source, target)
        found = streets.shortest(costs, streets.number(source), streets.number(target))
        for route in found, K.shortest(costs), K.sample(K.argmin(costs), 0):
            assert (route.nodes[0], route.nodes[-1]) == (source, target)
            assert list(pairwise(route.nodes)) == [edge[:2] for edge in route.edges]
            assert [paid(G, costs, route.edges), route.cost(costs)] == pytest.approx([best] * 2)
        declared = cp.Problem(cp.Minimize(K.with_turns(costs) @ K.x), K.constraints)
        assert declared.solve(cp.HIGHS) == pytest.approx(best)


@pytest.mark.parametrize("is_acyclic", [False, True])
def test_a_step_is_the_solvers_and_mixes_legal_routes(is_acyclic):
    G, rng = town(1, is_acyclic=is_acyclic)
    K, costs = ol.PathPolytope(G, 0, 11), rng.uniform(0.1, 0.3, G.number_of_edges())
    R = K.path_entropy() if is_acyclic else cp.sum_squares(K.x)
    flow = ol.Geometry(K, R).step(K.with_turns(costs)).point
    cp.Problem(cp.Minimize(K.with_turns(costs) @ K.x + R), K.constraints).solve(cp.CLARABEL)
    assert flow == pytest.approx(K.x.value, abs=1e-4)
    mixed = sum(share * paid(G, costs, route.edges) for route, share in K.decompose(flow))
    assert mixed == pytest.approx(K.with_turns(costs) @ flow)


@pytest.mark.parametrize("seed", range(2))
def test_a_routers_regret_counts_the_turns_and_keeps_to_its_bound(seed):
    G, rng = town(seed)
    days = rng.uniform(1, 3, (20, G.number_of_edges()))
    router, expected = ol.Router(G, 0, 11, seed=0), 0.0
    for costs in days:
        assert np.isfinite(paid(G, costs, router.route().edges))
        mix = router.K.decompose(router.predict())
        expected += sum(share * paid(G, costs, route.edges) for route, share in mix)
        router.update(costs)
    regret = expected - len(days) * least(G, days.mean(axis=0), 0, 11)
    run = ol.play(ol.Router(G, 0, 11, seed=0), days)
    assert run.regret == pytest.approx(regret)
    assert regret <= min(run.bound, router.bound(router.K.shortest(days.mean(axis=0))))


def test_a_navigator_takes_the_cheapest_legal_route():
    G, _ = town(2)
    navigator, weights = ol.Navigator(G), [weight for *_, weight in G.edges(data="weight")]
    for target in range(1, 12):
        route = navigator.route(0, target)
        assert paid(G, weights, route.edges) == pytest.approx(least(G, weights, 0, target))


def test_a_route_goes_round_the_block_or_names_the_ban():
    G = nx.DiGraph(pairwise("sxabxt"), turns={("s", "x", "t"): np.inf})
    assert ol.PathPolytope(G, "s", "t").shortest(np.ones(5)).nodes == list("sxabxt")
    G.graph["turns"]["b", "x", "t"] = np.inf
    with pytest.raises(ol.DeclarationError, match="Every way takes a banned turn"):
        ol.PathPolytope(G, "s", "t")


@pytest.mark.parametrize(
    "kind, turns, message",
    [
        (nx.Graph, {(0, 1, 2): 1}, "directed graph"),
        (nx.DiGraph, {(0, 1, 2): -1}, "penalty of 0 or more"),
        (nx.DiGraph, [(0, 1, 2)], "got a list"),
        (nx.DiGraph, {((0, 1), (2, 3)): 1}, "do not meet"),
    ],
)
def test_malformed_turns(kind, turns, message):
    with pytest.raises(ol.DeclarationError, match=message):
        ol.PathPolytope(kind(pairwise(range(4)), turns=turns), 0, 3)
