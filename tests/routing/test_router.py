"""Router with every edge's cost seen each day."""

import copy
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import olcvx as ol
from tests.routing.graphs import KINDS, Trip, grid, random_costs, random_trip, two_ways

every_kind = pytest.mark.parametrize("kind", KINDS)
MODES = {
    "plain": {},
    "drift": {"drift": True},
    "trips": {"feedback": "route"},
    "trips-drift": {"feedback": "route", "drift": True},
}
every_mode = pytest.mark.parametrize("mode", MODES)


def drive(router, costs):
    """Each day's flow and route."""
    flows, routes = [], []
    for day in costs:
        flows.append(router.predict())
        routes.append(router.route().indices)
        router.update(day)
    return np.array(flows), routes


def trap(days):
    """Whichever of `two_ways` is ahead costs more the next day."""
    costs = np.tile([[1.0, 0, 1, 0], [0, 1, 0, 1]], (days // 2, 1))
    costs[0] /= 2
    return costs


@every_kind
def test_regret_is_against_the_best_listed_route_and_under_its_bound(kind):
    for seed in range(4):
        trip = random_trip(kind, seed)
        costs = random_costs(trip, 25, seed) - 2 * (kind == "acyclic")
        router = ol.Router(*trip.ends, weight=None if seed == 3 else "weight")
        run = ol.play(router, costs)
        paid = (run.actions * costs).sum()
        assert run.regret == pytest.approx(paid - trip.least(costs.sum(axis=0)), abs=1e-8)
        assert (run.regret_curve <= run.bound_curve).all()
        assert router.bound(run.best_action) == pytest.approx(run.bound, rel=1e-9, abs=1e-9)
        for route in trip.routes[:5]:
            assert paid - costs.sum(axis=0) @ route <= router.bound(route)


@every_kind
@every_mode
def test_every_route_is_real_and_stands_until_the_update(kind, mode):
    trip = random_trip(kind, 0)
    router = ol.Router(*trip.ends, seed=0, **MODES[mode])
    assert trip.weights @ router.predict() == pytest.approx(trip.least(trip.weights))
    for costs in random_costs(trip, 12, 1):
        route, flow = router.route(), router.predict()
        assert flow[trip.check(route) > 0].min() > 0
        assert router.route() == route
        router.update(costs)


def test_regret_in_the_trap_grows_as_the_root_of_the_days():
    G, *ends = two_ways(1, 1)
    assert ol.play(ol.FTL(ol.PathPolytope(G, *ends)), trap(100)).regret > 98
    run = ol.play(ol.Router(G, *ends), trap(1600))
    early, late = run.regret_curve[[99, 1599]]
    assert 3 < late / early < 5 and late < 2 * np.sqrt(1600)
    assert run.regret <= run.bound < 4 * np.sqrt(1600)


def test_an_adversary_that_jams_the_route_in_use():
    def jam(t, flow):
        return 1 + (flow > flow.max() / 2)

    run = ol.play(ol.Router(*grid(4)), jam, rounds=400)
    assert run.regret <= run.bound < 10 * np.sqrt(400)


@every_mode
@pytest.mark.parametrize(("prior_unit", "cost_unit"), [(1e3, 1), (1e-6, 1), (1, 1e8), (1e3, 1e-6)])
def test_units_do_not_matter(mode, prior_unit, cost_unit):
    trip = Trip(*grid(3))
    costs = np.random.default_rng(0).lognormal(size=(15, 24))
    expected, routes = drive(ol.Router(*trip.ends, seed=0, **MODES[mode]), costs)
    for *_, data in trip.G.edges(data=True):
        data["metres"] = prior_unit * data["weight"]
    flows, same = drive(ol.Router(*trip.ends, "metres", seed=0, **MODES[mode]), cost_unit * costs)
    assert np.ptp(expected, axis=0).max() > 0.1
    assert_allclose(flows, expected, atol=1e-7)
    assert same == routes


def test_a_prior_in_metres_gives_way_within_days():
    router = ol.Router(*two_ways(1000, 2000), seed=0)
    assert router.route().nodes == ["s", "a", "t"]
    drive(router, [[3, 2, 3, 2]] * 4)
    assert_allclose(router.predict(), [0, 1, 0, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("attributes", "weight", "share"),
    [
        ([{"length": "5", "travel_time": "2"}, {"length": "1", "travel_time": "3"}], "weight", 1),
        ([{"length": 5}, {"length": 1}], "weight", 0),
        ([{"length": 5, "weight": 1}, {"length": 1, "weight": 2}], "length", 0),
        ([{"weight": 1}, {"weight": 2}], None, 0.5),
        ([{"length": 2, "mph": 65}, {"length": 1, "mph": 8}], "mph", 1),
        ([{}, {}], "weight", 0.5),
        ([{"weight": np.inf}, {"weight": 2}], "weight", 0),
    ],
    ids=["osmnx", "old-osmnx", "named", "none", "speeds", "bare", "closed"],
)
def test_where_the_prior_comes_from(attributes, weight, share):
    G = nx.MultiDiGraph([("s", "t", data) for data in attributes])
    assert_allclose(ol.Router(G, "s", "t", weight).predict(), [share, 1 - share], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "time"}, "No edge has the attribute 'time'.*'name'"),
        ({"weight": "name"}, r"'name' is 'High Street' on the edge \(0, 1\)"),
        ({"weight": "slope"}, "not a negative one"),
        ({"weight": np.ones(1)}, "must name an edge attribute"),
        ({"feedback": "bandit"}, "'full' or 'route'"),
        ({"drift": 0.9}, "True or False"),
        ({"seed": -1}, "seed must be"),
    ],
    ids=["absent", "text", "negative", "array", "feedback", "drift", "seed"],
)
def test_bad_options_are_refused(options, message):
    G = nx.Graph([(0, 1, {"name": "High Street", "slope": -1})])
    with pytest.raises(ol.DeclarationError, match=message):
        ol.Router(G, 0, 1, **options)


def test_costs_in_every_form_teach_the_same():
    trip = random_trip("undirected", 0)
    costs = random_costs(trip, 6, 0)
    forms = [
        list,
        lambda day: dict(zip(trip.edges, day, strict=True)),
        lambda day: {(v, u): cost for (u, v), cost in zip(trip.edges, day, strict=True)},
        pd.Series,
    ]
    expected, _ = drive(ol.Router(*trip.ends), costs)
    for form in forms:
        assert_array_equal(drive(ol.Router(*trip.ends), map(form, costs))[0], expected)


@pytest.mark.parametrize("label", [tuple, "->".join, " -> ".join], ids=["pair", "text", "spaced"])
def test_a_tables_columns_are_matched_to_edges_by_name(label):
    costs, edges = trap(6), list(two_ways()[0].edges)
    table = pd.DataFrame(costs, columns=[label(edge) for edge in edges]).iloc[:, ::-1]
    by_name, in_order = (ol.play(ol.Router(*two_ways()), days) for days in (table, costs))
    assert_array_equal(by_name.actions, in_order.actions)


BAD_COSTS = {
    "short": ([1, 2, 3], r"shape \(3,\), but there are 4 edges"),
    "table": (np.ones((4, 1)), r"shape \(4, 1\)"),
    "nan": ([np.nan] * 4, "NaN"),
    "negative": ([1, -1, 1, 1], "costs -1.*no cycles"),
    "minus-infinity": ([1, -np.inf, 1, 1], "costs -inf"),
    "huge": ([1e300] * 4, "below 1e150"),
    "text": (["slow"] * 4, "The costs"),
    "none": (None, "The costs"),
    "cut-off": ([np.inf, np.inf, 1, 1], "no route from 's' to 't'"),
    "unknown-edge": ({("s", "t"): 1}, "not an edge"),
    "nan-in-mapping": ({("s", "a"): np.nan}, r"\('s', 'a'\) is NaN"),
    "too-few": ({("s", "a"): 1}, "missing"),
    "empty": ({}, "missing"),
    "twice": ({("s", "a"): 1, ("a", "s"): 2}, "given twice"),
}


@every_mode
def test_a_refused_update_leaves_the_router_as_it_was(mode):
    G, *ends = two_ways(1, 1)
    router, twin = (ol.Router(G.to_undirected(), *ends, seed=0, **MODES[mode]) for _ in "ab")
    days = 1 + trap(len(BAD_COSTS))
    for t, (day, (bad, message)) in enumerate(zip(days, BAD_COSTS.values(), strict=True), 1):
        route = router.route()
        with pytest.raises(ol.InputError, match=f"^Round {t}: .*{message}"):
            router.update(bad)
        assert router.route() == twin.route() == route
        assert_array_equal(router.predict(), twin.predict())
        router.update(day)
        twin.update(day)
    assert router.bound(route) == twin.bound(route)


def test_days_that_cost_nothing_are_harmless():
    run = ol.play(ol.Router(*two_ways()), [[0] * 4] * 3 + [[3e-5, 1e-5, 3e-5, 1e-5]] * 6)
    assert_allclose(run.actions[[2, -1]], [[1, 0, 1, 0], [0, 1, 0, 1]], atol=1e-9)
    assert run.regret <= run.bound < 1e-3


def test_what_goes_in_and_comes_out_is_not_aliased():
    router, twin = (ol.Router(*two_ways(), seed=0) for _ in "ab")
    for day in trap(6):
        twin.update(day.copy())
        router.predict()[:] = 9
        router.route().indices.clear()
        router.update(day)
        day[:] = 99
    assert_array_equal(router.predict(), twin.predict())
    assert router.route() == twin.route()


@every_mode
def test_draws_depend_on_the_seed_and_not_on_how_often_they_are_asked_for(mode):
    ends, costs = grid(3), np.random.default_rng(0).uniform(size=(20, 24))
    routers = [ol.Router(*ends, weight=None, seed=seed, **MODES[mode]) for seed in (1, 1, 2)]
    for day in costs[:10]:
        routers[0].update(day)
    _, asked = drive(routers[1], costs)
    assert drive(routers[0], costs[10:])[1] == asked[10:]
    if routers[2].feedback == "full":  # otherwise only a tie is left to chance
        assert drive(routers[2], costs)[1] != asked


@every_mode
@pytest.mark.parametrize("capped", [False, True], ids=["free", "capped"])
def test_a_saved_pickled_or_copied_router_goes_on_the_same(mode, capped, tmp_path):
    def declare(seed):
        K = ol.PathPolytope(*grid(3))
        K = K.where(K.edge((1, 1), (1, 2)) <= 0.2) if capped else K
        return ol.Router.over(K, seed=seed, **MODES[mode])

    costs = np.random.default_rng(0).lognormal(size=(16, 24))
    router, loaded = declare(0), declare(None)
    drive(router, costs[:8])
    closed = router.route().edges[0]
    router.route(closed=closed)
    router.save(tmp_path / "state")
    loaded.load(tmp_path / "state")
    twins = [loaded, pickle.loads(pickle.dumps(router)), copy.deepcopy(router)]
    router.update(costs[8])
    expected, routes = drive(router, costs[9:])
    for twin in twins:
        twin.update(costs[8])
        flows, same = drive(twin, costs[9:])
        assert_allclose(flows, expected, atol=1e-8)
        assert same == routes
        assert twin.bound(expected[0]) == pytest.approx(router.bound(expected[0]))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: ol.Router(two_ways()[0], "s", "a"), "target"),
        (lambda: ol.Router(*two_ways(2, 1)), "prior"),
        (lambda: ol.Router(*two_ways(), drift=True), "drift"),
        (lambda: ol.Router(*two_ways(), feedback="route"), "feedback"),
    ],
    ids=["target", "prior", "drift", "feedback"],
)
def test_another_routers_state_is_refused(other, message, tmp_path):
    ol.Router(*two_ways()).save(tmp_path / "state")
    with pytest.raises(ol.InputError, match=message):
        other().load(tmp_path / "state")


@every_mode
def test_a_router_adapts_to_a_cap_and_another_mode(mode, tmp_path):
    router = ol.Router(*two_ways(), drift=False)
    drive(router, [[9, 2, 9, 2]] * 10)
    router.save(tmp_path / "state")
    capped = ol.Router.over(router.K.where(router.K.edge("s", "b") <= 0.75), **MODES[mode])
    capped.load(tmp_path / "state", adapt=True)
    assert_allclose(capped.predict(), [0.25, 0.75, 0.25, 0.75], atol=1e-8)
    run = ol.play(capped, [[1, 9, 1, 9]] * 5)
    assert run.regret <= run.bound if mode == "plain" else run.bound is None


def test_an_earlier_state_rewinds_a_router_and_its_closures():
    router = ol.Router(*two_ways(), seed=0)
    drive(router, trap(4))
    before, flow = router.state, router.predict()
    router.update([1, 9, np.inf, 9])
    router.state = before
    assert_array_equal(router.predict(), flow)
    assert (router.rounds, router.closed) == (4, [])
