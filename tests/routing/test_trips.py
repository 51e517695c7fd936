"""Route-only feedback, and drift."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import olcvx as ol
from olcvx.routing.learning.following import Plan
from olcvx.routing.paths.roads import Roads
from tests.routing.graphs import KINDS, Trip, grid, random_costs, random_trip, two_ways
from tests.routing.test_router import drive, trap


def drive_blind(router, costs):
    """What each day's route cost, with the router told of nothing else."""
    paid = []
    for day in costs:
        route = router.route()
        router.update(dict(zip(route.edges, day[route.indices], strict=True)))
        paid.append(day[route.indices].sum())
    return np.array(paid)


def noisy(means, days, seed):
    return means * np.random.default_rng(seed).lognormal(-0.045, 0.3, (days, len(means)))


def assert_frequencies(plan, draws=1500):
    driven = np.concatenate([plan.draw(0, day).indices for day in range(draws)])
    seen, chance = np.bincount(driven, minlength=plan.use.size) / draws, plan.use
    assert ((chance > 0.05) & (chance < 0.95)).any()
    assert (np.abs(seen - chance) <= 4 * np.sqrt(chance * (1 - chance) / draws) + 1 / draws).all()
    assert not seen[chance == 0].any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_plans_chances_are_the_samplers_frequencies_though_its_flows_circle(kind):
    trip = random_trip(kind, 0)
    K, roads = ol.PathPolytope(*trip.ends), Roads(*trip.ends)
    flows = [ol.Geometry(K, ol.euclidean).argmin(c) for c in random_costs(trip, 2, 0) / 9 - 0.5]
    plan = Plan(roads, flows, np.array([0.3, 0.7]), None)
    assert_frequencies(plan)
    if kind != "acyclic":
        assert (plan.use < 0.3 * flows[0] + 0.7 * flows[1] - 0.05).any()


def test_the_edges_not_driven_are_never_looked_at():
    ends, costs = grid(3), noisy(np.ones(24), 30, 0)
    blind, shown = (ol.Router(*ends, seed=0, feedback="route") for _ in "ab")
    drive_blind(blind, costs)
    drive(shown, costs)
    assert_array_equal(blind.predict(), shown.predict())
    assert blind.bound(blind.route()) is None


@pytest.mark.parametrize("weight", ["weight", None])
@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_way_around_a_jammed_route(seed, weight):
    trip = Trip(*grid(4, seed))
    means = trip.weights * np.random.default_rng(seed + 9).uniform(1, 2, 48)
    means[ol.PathPolytope(*trip.ends).shortest(trip.weights).indices] *= 2
    router = ol.Router(*trip.ends, weight, seed, "route")
    drive_blind(router, noisy(means, 300, seed))
    assert router.predict() @ means < 1.05 * trip.least(means)


def test_a_road_that_the_map_makes_too_long_is_found_in_the_end():
    router = ol.Router(*two_ways(1, 5), seed=0, feedback="route")
    drive_blind(router, noisy(np.array([2, 1, 2, 1]), 200, 0))
    assert router.predict()[1] > 0.95


def test_a_trip_of_the_drivers_own_choosing_is_learned_too():
    router = ol.Router(*two_ways(), seed=0, feedback="route")
    drive_blind(router, [np.array([5.0, 1, 5, 1])])
    for _ in range(10):
        router.update({("s", "b"): 1, ("b", "t"): 1})
    assert router.predict()[1] > 0.99


@pytest.mark.parametrize("prior", [(0, 0), (1, 2), (-2, -1)], ids=["none", "costs", "rewards"])
def test_rewards_on_a_graph_with_no_cycles(prior):
    router = ol.Router(*two_ways(*prior), seed=0, feedback="route")
    drive_blind(router, noisy(np.array([-1, -2, -1, -2]), 200, 0))
    assert router.predict()[1] > 0.9


@pytest.mark.parametrize("feedback", ["full", "route"])
def test_drift_follows_a_change_that_the_plain_router_sleeps_through(feedback):
    costs = np.concatenate([noisy(np.array(m), 200, 0) for m in ([1, 2, 1, 2], [3, 2, 3, 2])])
    paid = {}
    for drift in None, False, True:
        _, routes = drive(ol.Router(*two_ways(), seed=0, feedback=feedback, drift=drift), costs)
        paid[drift] = sum(costs[t, routes[t]].sum() for t in range(200, 400)) / 200
    assert max(paid[None], paid[True]) < 4.5 < 5 < paid[False]


def test_drift_costs_little_where_nothing_drifts():
    trip = Trip(*grid(4))
    costs = noisy(trip.weights * np.random.default_rng(1).uniform(1, 2, 48), 200, 0)
    plain, drifting = (ol.play(ol.Router(*trip.ends, drift=d), costs) for d in (False, True))
    assert drifting.total_loss < 1.01 * plain.total_loss
    assert drifting.bound is None


def test_drift_is_not_caught_by_the_trap():
    assert ol.play(ol.Router(*two_ways(1, 1), drift=True), trap(400)).regret < 3 * np.sqrt(400)


def test_drift_beats_the_best_fixed_route_on_real_latencies(shared_data):
    rtt = np.load(shared_data / "latency" / "seattle.npz")["rtt"]
    G = nx.DiGraph(np.argwhere((rtt > 0).all(axis=0)).tolist())
    tails, heads = np.transpose(G.edges)
    run = ol.play(ol.Router(G, 3, 41, drift=True), rtt[:, tails, heads], keep=False)
    assert run.regret < 0
