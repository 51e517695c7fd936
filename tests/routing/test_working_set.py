"""The working set against the conic method, and against mixes of listed routes."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.routing.graphs import KINDS, grid, random_costs, random_trip, two_ways

every_kind = pytest.mark.parametrize("kind", KINDS)
SEEDS = range(3)


def assert_no_other_method(geometry):
    assert "Method: working set" in geometry.explain()
    assert "by working set. Fallbacks: 0." in geometry.explain()
    assert geometry.explain().count(" by ") == 1


def caps_on(trip, seed):
    """A toll budget and a cap on one edge, which an even mix of all the routes just meets."""
    rng, even = np.random.default_rng(seed), trip.routes.mean(axis=0)
    tolls = rng.integers(3, size=even.size)
    bridge = rng.choice(np.flatnonzero(even))
    return lambda x: [tolls @ x <= tolls @ even, x[bridge] <= even[bridge]]


@every_kind
@pytest.mark.parametrize("capped", [False, True], ids=["free", "capped"])
def test_steps_agree_with_the_conic_method(kind, capped):
    for seed in SEEDS:
        trip = random_trip(kind, seed)
        K = ol.PathPolytope(*trip.ends)
        K = K.where(*caps_on(trip, seed)(K.x)) if capped else K
        tuned, conic = ol.Geometry(K, ol.euclidean), ol.Geometry(K, ol.euclidean, "CLARABEL")
        totals = np.cumsum(random_costs(trip, 5, 2 * seed) + 0.1 - 2 * (kind == "acyclic"), axis=0)
        for total, eta in zip(totals, [0.001, 3, 0.03, 0.3, 0.1], strict=True):
            assert_allclose(tuned.argmin(eta * total), conic.argmin(eta * total), atol=1e-6)
        assert_no_other_method(tuned)


@every_kind
def test_a_weighted_sum_of_squares_with_ties_and_free_cycles(kind):
    for seed in SEEDS:
        trip = random_trip(kind, seed)
        K = ol.PathPolytope(*trip.ends)
        scales = np.random.default_rng(seed).uniform(0.1, 10, len(trip.edges))

        def R(x, scales=scales):
            return scales @ cp.square(x)

        geometry = ol.Geometry(K, R)
        for costs in random_costs(trip, 3, 1):
            flow = geometry.argmin(costs)
            value = costs @ flow + scales @ flow**2
            assert value == pytest.approx(trip.best_mix(costs, R=R)[1], abs=1e-8)
            assert K.contains(flow, tolerance=1e-7)
        assert_no_other_method(geometry)


@every_kind
def test_at_weight_0_ties_go_to_the_least_R(kind):
    for seed in SEEDS:
        trip = random_trip(kind, seed)
        geometry = ol.Geometry(ol.PathPolytope(*trip.ends), ol.euclidean)
        costs = np.minimum(trip.weights, 1)
        flow, least = geometry.argmin(costs, weight=0), trip.least(costs)
        assert costs @ flow == pytest.approx(least, abs=1e-9)
        trip.routes = trip.routes[trip.routes @ costs == least]
        assert flow @ flow == pytest.approx(trip.best_mix(0 * costs, R=cp.sum_squares)[1], abs=1e-8)


@every_kind
def test_the_least_cost_under_caps_is_that_of_the_best_mix(kind):
    for seed in SEEDS:
        trip = random_trip(kind, seed)
        K, rules = ol.PathPolytope(*trip.ends), caps_on(trip, seed)
        K = K.where(*rules(K.x))
        for costs in random_costs(trip, 2, seed):
            flow = K.argmin(costs)
            assert costs @ flow == pytest.approx(trip.best_mix(costs, rules)[1], abs=1e-7)
            assert K.contains(flow, tolerance=1e-7)


@pytest.mark.parametrize("eta", [1e-4, 1e-2, 1, 1e8])
def test_a_grid_from_one_route_to_thousands(eta):
    G, *ends = grid(10)
    K, costs = ol.PathPolytope(G, *ends), np.random.default_rng(0).uniform(1, 2, 360)
    tuned = ol.Geometry(K, ol.euclidean)
    expected = ol.Geometry(K, ol.euclidean, "CLARABEL").argmin(eta * costs)
    assert_allclose(tuned.argmin(eta * costs), expected, atol=1e-6)
    assert_no_other_method(tuned)


def test_a_cap_on_every_edge_counts_only_where_it_binds():
    G, *ends = grid(20)
    K, costs = ol.PathPolytope(G, *ends), np.random.default_rng(0).uniform(0.01, 0.012, 1520)
    K = K.where(K.x <= 0.501)
    tuned = ol.Geometry(K, ol.euclidean)
    for leaning in 0, 0.5:
        costs[0] += leaning
        flow = tuned.argmin(costs)
        assert_allclose(flow, ol.Geometry(K, ol.euclidean, "CLARABEL").argmin(costs), atol=1e-6)
    assert flow.max() == pytest.approx(0.501) and (flow > 0).sum() > 500
    assert_no_other_method(tuned)


@pytest.mark.parametrize("size", [1e2, 1e5, 1e9, 1e14])
def test_a_warm_start_sees_a_small_gain_beside_large_costs(size):
    geometry = ol.Geometry(ol.PathPolytope(*two_ways()), ol.euclidean)
    for lead in 4, 2 - 2**-4, 0, 1, -4:
        share = np.clip(0.5 + lead / 4, 0, 1)
        flow = geometry.argmin(size + np.array([0, lead, 0, 0]))
        assert_allclose(flow, [share, 1 - share] * 2, atol=1e-9)


@every_kind
def test_a_projection_needs_the_negative_costs_that_a_search_declines(kind):
    trip = random_trip(kind, 0)
    K, y = ol.PathPolytope(*trip.ends), random_costs(trip, 1, 0)[0] / 3
    cp.Problem(cp.Minimize(cp.sum_squares(K.x - y)), K.constraints).solve(solver="DAQP")
    assert_allclose(ol.Geometry(K, ol.euclidean).project(y), K.x.value, atol=1e-6)


@every_kind
def test_a_whole_run_agrees_with_the_conic_method(kind):
    for seed in SEEDS:
        trip = random_trip(kind, seed)
        costs = random_costs(trip, 15, seed)
        tuned = ol.play(ol.Router(*trip.ends), costs)
        conic = ol.play(ol.Router(*trip.ends, solver="CLARABEL"), costs)
        assert_allclose(tuned.actions, conic.actions, atol=1e-6)


def test_chicago_sketch_agrees_with_the_conic_method(shared_data):
    G = ol.read_network(shared_data / "roads" / "ChicagoSketch_net.tntp")
    K = ol.PathPolytope(G, 1, 387)
    tuned, conic = ol.Geometry(K, ol.euclidean), ol.Geometry(K, ol.euclidean, "CLARABEL")
    for costs, eta in zip(ol.simulate_traffic(G, 3, seed=0), [0.02, 0.3, 5], strict=True):
        assert_allclose(tuned.argmin(eta * costs), conic.argmin(eta * costs), atol=1e-6)
    assert_no_other_method(tuned)
