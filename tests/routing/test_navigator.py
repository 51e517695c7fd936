"""Navigator: any trip, from any observation."""

import copy
import datetime
import pickle
import warnings
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.routing.paths.streets import Streets
from tests.routing.graphs import KINDS, Trip, grid, random_costs, random_trip, two_ways
from tests.routing.test_router import BAD_COSTS, trap
from tests.routing.test_trips import noisy

every_kind = pytest.mark.parametrize("kind", KINDS)
UPPER, LOWER = ["s", "a", "t"], ["s", "b", "t"]


def drive(navigator, source, target, costs, context=None):
    route = navigator.route(source, target, context)
    navigator.observe(dict(zip(route.edges, costs[route.indices], strict=True)), context)
    return route


def renewed(G, seed=0):
    """The same map, with its nodes and edges in another order."""
    rng, nodes = np.random.default_rng(seed), list(G.nodes(data=True))
    edges = list(G.edges(keys=True, data=True) if G.is_multigraph() else G.edges(data=True))
    H = type(G)()
    H.add_nodes_from(nodes[i] for i in rng.permutation(len(nodes)))
    H.add_edges_from(edges[i] for i in rng.permutation(len(edges)))
    return H


@every_kind
def test_every_pair_of_nodes_gets_its_best_listed_route_or_is_told_of_none(kind):
    G = random_trip(kind, 0).G
    costs = np.random.default_rng(0).uniform(1, 5, G.number_of_edges()) - 3 * (kind == "acyclic")
    navigator = ol.Navigator(G, weight=None)
    for _ in range(50):
        navigator.observe(costs)
    for source, target in permutations(G, 2):
        trip = Trip(G, source, target)
        if len(trip.routes):
            paid = trip.check(navigator.route(source, target)) @ costs
            assert paid == pytest.approx(trip.least(costs), abs=0.1)
        else:
            with pytest.raises(ol.InputError, match="There is no route"):
                navigator.route(source, target)


def test_the_estimates_by_hand():
    navigator = ol.Navigator(two_ways(10, 20)[0])
    assert navigator.costs()["estimate"].tolist() == [10, 20, 10, 20]
    navigator.observe({("s", "a"): 1})
    navigator.observe([3, 8, np.nan, np.nan], context="rain")
    level = (0.1 + 0.3 + 0.4) / 3
    overall = np.array([(4 + 10 * level) / 3, (8 + 20 * level) / 2, 10 * level, 20 * level])
    assert_allclose(navigator.costs()["estimate"], overall)
    usual = overall * np.mean([3, 8] / overall[:2])
    assert_allclose(navigator.costs("rain")["estimate"], [*(usual[:2] + [3, 8]) / 2, *usual[2:]])
    assert_allclose(navigator.costs("snow")["estimate"], overall)
    assert navigator.costs().loc[("s", "a"), "seen"] == 2
    assert [navigator.costs(c)["seen"].sum() for c in (None, "rain", "snow")] == [3, 2, 0]


def test_a_tables_row_may_have_gaps():
    navigator = ol.Navigator(two_ways()[0])
    navigator.observe(pd.Series({"s->a": 2.0, "s->b": np.nan}))
    assert navigator.costs()["seen"].tolist() == [1, 0, 0, 0]


def test_one_trip_teaches_another():
    G, *_ = two_ways()
    G.add_edge("x", "s", weight=1)
    navigator = ol.Navigator(G)
    assert navigator.route("x", "t").nodes == ["x", *UPPER]
    for _ in range(40):
        drive(navigator, "s", "t", np.array([9, 2, 9, 2, 1.0]))
    assert navigator.route("x", "t").nodes == ["x", *LOWER]


@pytest.mark.parametrize("form", [lambda route: route, lambda route: iter(route.nodes)])
def test_door_to_door_totals_find_the_way_round_a_jam(form):
    trip = Trip(*grid(3))
    means, navigator = trip.weights.copy(), ol.Navigator(trip.G)
    means[navigator.route(*trip.ends[1:]).indices] *= 2
    paid = []
    for costs in noisy(means, 300, 0):
        route = navigator.route(*trip.ends[1:])
        navigator.observe_trip(form(route), costs[route.indices].sum())
        paid.append(means[route.indices].sum())
    assert np.mean(paid[-100:]) < 1.03 * trip.least(means)


def test_the_edges_seen_least_take_most_of_a_totals_surprise():
    navigator = ol.Navigator(two_ways(10, 20)[0])
    for _ in range(3):
        navigator.observe({("s", "a"): 10})
    navigator.observe_trip(UPPER, 26)
    often, _, new, _ = navigator.state.overall.paid[0] - [30, 0, 0, 0]
    assert often + new == pytest.approx(26) and new - 10 > 2 * (often - 10) > 0


def test_a_total_is_shared_in_proportion_and_a_loop_counts_each_time():
    G = nx.MultiGraph()
    G.add_weighted_edges_from([("a", "b", 5), ("a", "b", 1), ("b", "c", 3)])
    navigator = ol.Navigator(G)
    navigator.observe_trip(["a", "b", "c", "b"], 14)
    assert_allclose(navigator.costs()["estimate"], [10, 2, 6])
    assert navigator.costs()["seen"].tolist() == [0, 1, 1]


def test_contexts_keep_their_own_jams():
    navigator = ol.Navigator(two_ways(1, 1.1)[0])
    jams = {("Mon", 8): np.array([3, 1, 3, 1.0]), "evening": np.array([1, 3, 1, 3.0])}
    for _ in range(20):
        for context, costs in jams.items():
            drive(navigator, "s", "t", costs, context)
    assert [navigator.route("s", "t", context).nodes for context in jams] == [LOWER, UPPER]


def test_a_road_that_once_looked_bad_is_tried_again():
    navigator = ol.Navigator(two_ways(1, 1.2)[0])
    navigator.observe({("s", "a"): 10, ("a", "t"): 10})
    routes = [drive(navigator, "s", "t", np.array([1, 1.5, 1, 1.5])) for _ in range(3000)]
    assert [route.nodes for route in routes[-100:]].count(UPPER) > 90


def test_advice_that_is_never_taken_does_not_grow_wilder():
    G, *ends = two_ways(1, 1.3)
    G.add_edge(*ends, weight=30)
    navigator = ol.Navigator(G)
    for _ in range(2000):
        route = navigator.route(*ends)
        navigator.observe_trip(UPPER, 2)
    assert route.nodes == LOWER and navigator.state.overall.trips < 20


def test_a_fleet_that_reports_once_a_day_finds_the_way_round_a_jam():
    G, *ends = two_ways(1, 1.5)
    G.add_edge("x", "y", weight=1)
    navigator = ol.Navigator(G)
    for _ in range(60):
        routes = [navigator.route(*ends), navigator.route("x", "y")]
        navigator.observe({e: 1 + 3 * ("a" in e) for route in routes for e in route.edges})
    assert navigator.costs()["seen"]["s", "b"] > 30


def test_drift_follows_a_change():
    costs = np.concatenate([noisy(np.array(m), 200, 0) for m in ([1, 2, 1, 2], [3, 2, 3, 2])])
    paid = {}
    for drift in None, False, True:
        navigator = ol.Navigator(two_ways()[0], drift=drift)
        paid[drift] = np.mean(
            [day[drive(navigator, "s", "t", day).indices].sum() for day in costs][200:]
        )
    assert max(paid[None], paid[True]) < 4.5 < 5 < paid[False]


@pytest.mark.parametrize("drift", [None, False, True])
def test_units_do_not_matter(drift):
    G, *ends = grid(4)
    costs, routes = np.random.default_rng(0).lognormal(size=(30, 48)), []
    for prior_unit, cost_unit in (1, 1), (1e4, 1e-6):
        nx.set_edge_attributes(G, {e: prior_unit * G.edges[e]["weight"] for e in G.edges}, "far")
        navigator = ol.Navigator(G, "far", drift=drift)
        routes.append([drive(navigator, *ends, cost_unit * day, "c").indices for day in costs])
    assert routes[0] == routes[1] and len(set(map(tuple, routes[0]))) > 2


def test_a_trip_asked_for_daily_under_full_logs_escapes_the_trap():
    navigator, costs = ol.Navigator(two_ways(1, 1)[0], seed=0), trap(400)
    paid = 0
    for day in costs:
        paid += day[navigator.route("s", "t").indices].sum()
        navigator.observe(day)
    assert paid - costs.sum() / 2 < 100  # the leader's regret is 400
    assert list(navigator.followed) == [("s", "t", None)]
    navigator.observe({("s", "a"): 1})
    assert not navigator.followed


@every_kind
def test_a_trip_followed_from_the_start_is_a_router(kind):
    trip = random_trip(kind, 1)
    navigator, router = ol.Navigator(trip.G, seed=4), ol.Router(*trip.ends, seed=4)
    followed = navigator.follow(*trip.ends[1:])
    for day in random_costs(trip, 10, 0):
        assert navigator.route(*trip.ends[1:]) == (route := router.route())
        navigator.observe(day)
        router.update(day)
    assert followed.bound(route) == pytest.approx(router.bound(route))


@pytest.mark.parametrize("seed", range(6))
def test_a_bound_holds_across_a_new_street(seed, tmp_path):
    G, *ends = grid(3, seed)
    rng, navigator = np.random.default_rng(seed), ol.Navigator(G)
    navigator.observe(rng.lognormal(size=24))
    paid, totals = 0.0, {}
    for changes in True, False:
        router = navigator.follow(*ends)
        for day in rng.lognormal(size=(10, len(navigator.edges))):
            paid += day @ router.predict()
            navigator.observe(day)
            for edge, cost in zip(navigator.edges, day, strict=True):
                totals[edge] = totals.get(edge, 0) + cost
        if changes:
            navigator.save(tmp_path / "state")
            G = renewed(G)
            G.add_edge((0, 0), (1, 1), weight=0.5)
            navigator = ol.Navigator(G)
            with pytest.warns(ol.OlcvxWarning):
                navigator.load(tmp_path / "state")
    assert router.rounds == 20
    summed, new = (
        np.array([totals[e] for e in navigator.edges]),
        navigator.edges.index(((0, 0), (1, 1))),
    )
    assert all(paid - summed @ u <= router.bound(u) for u in Trip(G, *ends).routes if not u[new])


@pytest.mark.parametrize("followed", [False, True])
def test_closures_last_and_what_was_learned_stands(followed):
    navigator = ol.Navigator(two_ways()[0])
    if followed:
        navigator.follow("s", "t")
    navigator.observe([1, 9, 1, 9])
    navigator.observe({("a", "t"): np.inf}, context="night")
    navigator.observe({("s", "a"): 1, ("s", "b"): 9, ("b", "t"): 9})
    assert navigator.closed == [("a", "t")] and navigator.route("s", "t").nodes == LOWER
    navigator.close(("s", "b"))
    with pytest.raises(ol.InputError, match=r"^There is no route from 's' to 't' with \("):
        navigator.route("s", "t")
    navigator.observe([1, np.inf, np.inf, 9])
    navigator.reopen("s->b")
    assert navigator.route("s", "t").nodes == LOWER
    assert bool(navigator.followed) == followed
    navigator.observe([1, 9, 1, 9])
    assert not navigator.closed and navigator.route("s", "t").nodes == UPPER
    assert navigator.route("s", "t", closed=[("s", "a")]).nodes == LOWER and not navigator.closed


@every_kind
@pytest.mark.parametrize("drift", [None, False, True])
def test_a_state_goes_on_the_same_on_a_map_in_another_order(kind, drift, tmp_path):
    trip = random_trip(kind, 2)
    navigator, loaded = (
        ol.Navigator(trip.G, drift=drift),
        ol.Navigator(renewed(trip.G), drift=drift),
    )
    contexts = [None, "a", (1, np.int64(8)), datetime.time(8), pd.Timestamp("2024-01-01")]
    for context, day in zip(contexts * 2, random_costs(trip, 10, 0), strict=True):
        drive(navigator, *trip.ends[1:], day, context)
    navigator.close(trip.edges[0])
    navigator.save(tmp_path / "state", notes={"day": 10})
    assert loaded.load(tmp_path / "state") == {"day": 10}
    order = [Streets(renewed(trip.G)).position(edge) for edge in navigator.edges]
    assert loaded.closed == [loaded.edges[order[0]]]
    for twin, places in (loaded, order), (pickle.loads(pickle.dumps(navigator)), slice(None)):
        for context in contexts:
            found, wanted = (one.costs(context)["estimate"].values for one in (twin, navigator))
            assert_allclose(found[places], wanted)


def test_a_changed_map_says_what_changed_and_another_is_refused(tmp_path):
    G, *ends = grid(3)
    navigator = ol.Navigator(G)
    navigator.observe(10 * Trip(G, *ends).weights)
    navigator.save(tmp_path / "state")
    G.add_edge(*ends, weight=2)
    G.remove_edges_from([((1, 1), (1, 2)), ((1, 2), (1, 1))])
    newer = ol.Navigator(G)
    with pytest.warns(
        ol.OlcvxWarning, match=r"1 edge added \(\(0, 0\)->\(2, 2\)\), and 2 edges dr"
    ):
        newer.load(tmp_path / "state")
    assert_allclose(newer.costs()["estimate"], 10 * Trip(G, *ends).weights)
    assert newer.costs()["seen"].sum() == 22 and newer.route(*ends).nodes == ends
    other = ol.Navigator(grid(2)[0])
    with pytest.raises(ol.InputError, match="only 8 of its 24 edges"):
        other.load(tmp_path / "state")
    assert not other.costs()["seen"].any()


def test_nodes_match_across_readers_that_give_text_or_numbers(tmp_path):
    G = nx.path_graph(3, nx.DiGraph)
    navigator, text = ol.Navigator(G), ol.Navigator(nx.MultiDiGraph(nx.relabel_nodes(G, str)))
    navigator.observe([4, 7])
    navigator.save(tmp_path / "state")
    with warnings.catch_warnings(action="error"):
        text.load(tmp_path / "state")
    assert_allclose(text.costs()["estimate"], [4, 7], rtol=0.01)


def test_files_of_another_kind_are_refused(tmp_path):
    G, *ends = two_ways()
    ol.Router(G, *ends).save(tmp_path / "router")
    ol.Navigator(G).save(tmp_path / "navigator")
    for reader, name, message in [
        (ol.Navigator(G), "router", "holds a Router"),
        (ol.Router(G, *ends), "navigator", "was Navigator"),
        (ol.Navigator(G, drift=True), "navigator", "drift=None"),
    ]:
        with pytest.raises(ol.InputError, match=message):
            reader.load(tmp_path / name)


def test_what_is_refused_teaches_nothing():
    navigator = ol.Navigator(two_ways()[0].to_undirected())
    navigator.observe([1, 2, 3, 4])
    before = copy.deepcopy(navigator)
    allowed = ("nan", "cut-off", "too-few", "empty")
    calls = [(navigator.observe, [bad], m) for n, (bad, m) in BAD_COSTS.items() if n not in allowed]
    for call, arguments, message in [
        *calls,
        (navigator.observe, [[1, 2, 3, 4], ["Mon"]], "A context is a label"),
        (navigator.observe, [[1, 2, 3, 4], np.nan], "context is NaN"),
        (navigator.observe_trip, [["s", "t"], 3], "not an edge"),
        (navigator.observe_trip, [["s"], 3], "two or more nodes"),
        (navigator.observe_trip, [UPPER, np.inf], "finite number"),
        (navigator.observe_trip, [UPPER, "3"], "finite number"),
        (navigator.observe_trip, [UPPER, -3], "negative cost"),
        (navigator.route, ["s", "z"], "target 'z' is not a node"),
        (navigator.route, ["s", "s"], "both 's'"),
        (navigator.close, [("s", "t")], "not an edge"),
    ]:
        with pytest.raises(ol.OlcvxError, match=message):
            call(*arguments)
    assert navigator.costs().equals(before.costs())
