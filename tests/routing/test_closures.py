"""Roads that are closed for a day."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.routing.graphs import KINDS, random_costs, random_trip, two_ways
from tests.routing.test_router import MODES, drive, every_mode


@pytest.mark.parametrize("kind", KINDS)
@every_mode
def test_a_closed_road_is_avoided_whenever_a_listed_route_avoids_it(kind, mode):
    trip = random_trip(kind, 3)
    router = ol.Router(*trip.ends, seed=0, **MODES[mode])
    for t, costs in enumerate(random_costs(trip, 6, 0)):
        usual = router.route()
        closed = usual.indices[t % len(usual.indices)]
        if trip.routes[:, closed].all():
            with pytest.raises(ol.InputError, match="no route"):
                router.route(closed=[trip.edges[closed]])
            assert router.route() == usual
        else:
            assert not trip.check(router.route(closed=[trip.edges[closed]]))[closed]
            costs[closed] = np.inf
        router.update(costs)


@every_mode
def test_asking_about_a_closure_changes_nothing(mode):
    costs = np.random.default_rng(0).lognormal(size=(10, 4))
    router, twin = (ol.Router(*two_ways(), seed=0, **MODES[mode]) for _ in "ab")
    for day in costs:
        assert_allclose(router.predict(closed=[("a", "t")]), [0, 1, 0, 1], atol=1e-9)
        assert router.route() == twin.route()
        router.update(day)
        twin.update(day)
    assert_allclose(router.predict(), twin.predict(), atol=1e-12)


@every_mode
@pytest.mark.parametrize("days", [1, 40])
def test_the_best_road_is_taken_again_on_the_day_that_it_opens(mode, days):
    router = ol.Router(*two_ways(), seed=0, **MODES[mode])
    drive(router, [[1, 9, 1, 9]] * 30)
    before = router.predict()[0]
    for _ in range(days):
        router.route(closed=("a", "t"))
        router.update([1, 9, np.inf, 9])
    assert router.predict()[0] >= before - 1e-9 > 0.9


@every_mode
def test_an_infinite_cost_means_the_same_as_closed(mode):
    told, surprised, silent = (ol.Router(*two_ways(), seed=0, **MODES[mode]) for _ in "abc")
    for t, day in enumerate(np.random.default_rng(0).lognormal(size=(12, 4))):
        costs = dict(zip(told.edges, day, strict=True))
        for router in told, silent:
            router.route(closed=[("a", "t")] if t % 3 == 0 else [])
        surprised.route()
        if t % 3 == 0:
            del costs["a", "t"]
        silent.update(costs)
        for router in told, surprised:
            router.update({("a", "t"): np.inf} | costs)
        assert_allclose(surprised.predict(), told.predict(), atol=1e-9)
        assert_allclose(silent.predict(), told.predict(), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_with_closures_has_a_finite_regret_under_its_bound(kind):
    trip, rng = random_trip(kind, 1), np.random.default_rng(0)
    costs = random_costs(trip, 20, 0)
    for day in costs[::2]:
        day[(rng.choice(trip.routes) == 0) & (rng.random(day.size) < 0.4)] = np.inf
    run = ol.play(ol.Router(*trip.ends), costs)
    assert not run.actions[np.isinf(costs)].any()
    assert_allclose(run.losses, (run.actions * np.nan_to_num(costs, posinf=0)).sum(axis=1))
    assert np.isfinite(run.regret) and run.regret <= run.bound


@pytest.mark.parametrize(
    ("closed", "key"),
    [
        ([(0, 1, 0)], 1),
        ((0, 1, 0), 1),
        ({(1, 0, 0), (0, 1, 1)}, None),
        ([(0, 1)], None),
        ([[1, 0]], None),
        (iter([(0, 1, 0)]), 1),
        (np.array([True, False, False, False]), 1),
        ([], 0),
    ],
    ids=["list", "one", "set", "all-parallel", "lists", "iterator", "mask", "nothing"],
)
def test_the_ways_to_name_what_is_closed(closed, key):
    G = nx.MultiGraph()
    G.add_weighted_edges_from([(0, 1, 1), (0, 1, 2), (0, 2, 2), (2, 1, 2)])
    route = ol.Router(G, 0, 1).route(closed=closed)
    assert route.edges == ([(0, 2, 0), (1, 2, 0)] if key is None else [(0, 1, key)])


@pytest.mark.parametrize("closed", ["a", 3, [("s", "t")], ("t", "a"), ["sa"]], ids=repr)
def test_closing_what_is_not_an_edge_is_refused(closed):
    with pytest.raises(ol.InputError, match="not an edge"):
        ol.Router(*two_ways()).route(closed=closed)


def test_caps_hold_around_a_closure_or_it_is_refused():
    G = nx.MultiDiGraph([("s", "t", {"weight": weight}) for weight in (1, 2, 3)])
    K = ol.PathPolytope(G, "s", "t")
    router = ol.Router.over(K.where(K.x[1] <= 0.25))
    assert_allclose(router.predict(closed=[("s", "t", 0)]), [0, 0.25, 0.75], atol=1e-8)
    with pytest.raises(ol.EmptySetError, match="open routes"):
        router.route(closed=[("s", "t", 0), ("s", "t", 2)])
    assert_allclose(router.predict(), [1, 0, 0], atol=1e-8)
