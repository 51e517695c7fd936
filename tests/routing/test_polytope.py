"""PathPolytope against routes listed one by one."""

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.routing.graphs import KINDS, Trip, grid, random_costs, random_trip, two_ways

every_kind = pytest.mark.parametrize("kind", KINDS)
SEEDS = range(4)


def mixed_flow(trip, seed):
    shares = np.random.default_rng(seed).dirichlet(np.full(len(trip.routes), 0.5))
    return shares @ trip.routes


@every_kind
def test_the_least_cost_is_that_of_the_best_listed_route(kind):
    for seed in SEEDS:
        trip = random_trip(kind, seed)
        K = ol.PathPolytope(*trip.ends)
        assert K.edges == trip.edges
        for costs in random_costs(trip, 4, seed) - 2 * (kind == "acyclic"):
            least = pytest.approx(trip.least(costs), abs=1e-9)
            assert costs @ K.argmin(costs) == least
            assert costs @ trip.check(K.shortest(costs)) == least
        declared = cp.Problem(cp.Minimize(costs @ K.x), K.constraints).solve(solver="HIGHS")
        assert declared == least


@every_kind
def test_the_set_holds_every_route_and_nothing_short_of_one(kind):
    trip = random_trip(kind, 0)
    K = ol.PathPolytope(*trip.ends)
    assert all(K.contains(route) for route in trip.routes[:4])
    assert K.contains(mixed_flow(trip, 0))
    assert not K.contains(trip.routes[0] / 2)


@every_kind
def test_a_flow_decomposes_into_real_routes_that_use_no_more_than_it(kind):
    for seed in SEEDS:
        trip = random_trip(kind, seed)
        K = ol.PathPolytope(*trip.ends)
        # Negative costs fill the cycles.
        circling = ol.Geometry(K, ol.euclidean).argmin(1 - random_costs(trip, 1, seed)[0])
        for flow in mixed_flow(trip, seed), circling:
            routes, weights = zip(*K.decompose(flow), strict=True)
            use = np.array(weights) @ [trip.check(route) for route in routes]
            assert sum(weights) == pytest.approx(1, abs=1e-12) and min(weights) > 0
            assert (np.diff(weights) <= 1e-9).all() and len(set(routes)) == len(routes)
            assert (use <= flow + 1e-6).all()
            if kind == "acyclic":
                assert_allclose(use, flow, atol=1e-7)


@every_kind
def test_samples_use_each_edge_as_often_as_the_decomposition(kind):
    trip, rng, draws = random_trip(kind, 1), np.random.default_rng(0), 600
    K, flow = ol.PathPolytope(*trip.ends), mixed_flow(trip, 1)
    use = sum(weight * trip.check(route) for route, weight in K.decompose(flow))
    seen = np.mean([trip.check(K.sample(flow, rng)) for _ in range(draws)], axis=0)
    assert (np.abs(seen - use) <= 4 * np.sqrt(np.abs(use * (1 - use)) / draws) + 1e-9).all()
    assert K.sample(flow, 7) == K.sample(flow, 7)


def test_a_cycle_is_dropped_whether_or_not_it_touches_the_route():
    G = nx.DiGraph(["sa", "at", "ab", "ba", "cd", "dc", "aa"])
    K = ol.PathPolytope(G, "s", "t")
    ((route, weight),) = K.decompose(np.ones(7))
    assert (route.nodes, weight) == (["s", "a", "t"], 1)


def test_a_cycle_through_the_source_takes_no_share_of_the_drivers():
    K = ol.PathPolytope(nx.DiGraph(["sa", "st", "as", "at"]), "s", "t")
    assert [weight for _, weight in K.decompose([1, 0.5, 0.5, 0.5])] == [0.5, 0.5]


def test_an_undirected_edge_is_one_entry_and_is_driven_either_way():
    K = ol.PathPolytope(nx.path_graph(3), 2, 0)
    route = K.shortest({(1, 0): 1, (1, 2): 1})
    assert (route.nodes, route.edges) == ([2, 1, 0], [(1, 2), (0, 1)])
    K.x.value = np.array([0.25, 0.75])
    assert K.edge(2, 1).value == K.edge(1, 2).value == 0.75


@pytest.mark.parametrize("mark", [False, 0, "False", np.False_], ids=repr)
def test_a_zone_may_end_a_route_but_not_lie_on_one(mark):
    G, *ends = two_ways()
    for node in "sat":
        G.nodes[node]["through"] = mark
    assert ol.PathPolytope(G, *ends).shortest([1, 2, 1, 2]).nodes == ["s", "b", "t"]
    assert ol.PathPolytope(G, "s", "a").shortest([1, 2, 1, 2]).nodes == ["s", "a"]


def test_later_changes_to_the_graph_leave_the_set_alone():
    G, *ends = two_ways()
    K = ol.PathPolytope(G, *ends)
    G.remove_node("a")
    assert K.shortest([1, 2, 1, 2]).nodes == ["s", "a", "t"]


@pytest.mark.parametrize("seed", SEEDS)
def test_path_entropy_gives_weighted_majority_over_the_routes(seed):
    trip = random_trip("acyclic", seed)
    K, costs = ol.PathPolytope(*trip.ends), random_costs(trip, 1, seed)[0]
    odds = np.exp(-0.3 * trip.routes @ costs)
    flow = ol.Geometry(K, K.path_entropy()).argmin(0.3 * costs)
    assert_allclose(flow, odds @ trip.routes / odds.sum(), atol=1e-6)


def test_a_city_with_too_many_routes_to_list():
    G, source, target = grid(25)
    weights = np.array([weight for *_, weight in G.edges(data="weight")])
    K = ol.PathPolytope(G, source, target)
    assert K.shortest(weights).nodes == nx.dijkstra_path(G, source, target)
    flow = ol.Geometry(K, ol.euclidean).argmin(weights / 100)
    use = np.zeros(flow.size)
    for route, weight in K.decompose(flow):
        use[route.indices] += weight
    assert_allclose(use, flow, atol=1e-8)


def walled_in():
    G = nx.path_graph(3)
    G.nodes[1]["through"] = False
    return G


@pytest.mark.parametrize(
    ("G", "source", "target", "message"),
    [
        (nx.path_graph(3), 0, 9, "target 9 is not a node"),
        (nx.path_graph(3), "0", 2, r"source '0' is not a node.*Did you mean 0\?"),
        (nx.path_graph(3), [0], 2, r"source \[0\] is not a node"),
        (nx.Graph(), 0, 1, "graph is empty"),
        (nx.empty_graph(2), 0, 1, "no route from 0 to 1"),
        (nx.path_graph(3, nx.DiGraph), 2, 0, "no route from 2 to 0"),
        (walled_in(), 0, 2, "through=False"),
        (nx.path_graph(3), 1, 1, "both 1"),
        ("town.graphml", 0, 1, "read_network"),
    ],
    ids=["target", "text", "list", "empty", "no-edges", "one-way", "zone", "same", "path"],
)
def test_a_trip_that_cannot_be_made_is_refused(G, source, target, message):
    for declare in ol.PathPolytope, ol.Router:
        with pytest.raises(ol.DeclarationError, match=message):
            declare(G, source, target)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (("s", "t"), "2 parallel edges"),
        (("s", "t", 5), r"keys between these nodes are \[0, 1\]"),
        (("t", "s"), "only the other way"),
        (("s", "x"), "not an edge"),
    ],
)
def test_an_edge_that_is_unknown_or_ambiguous_is_refused(name, message):
    K = ol.PathPolytope(nx.MultiDiGraph(["st", "st"]), "s", "t")
    with pytest.raises(ol.InputError, match=message):
        K.edge(*name)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(
    "flow",
    [[0, 0, 0, 0], [0.5, 0, 0.5, 0], [1, 0, 0, 1], [2, -1, 2, -1], [1, 0, 1], [np.nan] * 4],
    ids=["none", "half", "broken", "negative", "short", "nan"],
)
def test_what_is_not_a_unit_flow_is_refused(flow, directed):
    G, *ends = two_ways()
    K = ol.PathPolytope(G if directed else G.to_undirected(), *ends)
    for method in K.decompose, K.sample:
        with pytest.raises(ol.InputError, match="The flow"):
            method(flow)


@every_kind
def test_a_loose_solvers_flow_still_decomposes(kind):
    trip = random_trip(kind, 2)
    noise = np.random.default_rng(0).normal(0, 1e-5, len(trip.edges))
    K = ol.PathPolytope(*trip.ends)
    route, weight = K.decompose(trip.routes[0] + noise)[0]
    assert (trip.check(route) == trip.routes[0]).all() and weight > 0.999


def test_the_listing_itself_on_a_known_graph():
    assert Trip(*two_ways()).routes.tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]
    assert len(Trip(*grid(3)).routes) == 12
