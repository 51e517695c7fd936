"""Router.over: the user's own constraints and regularizer."""

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.routing.graphs import KINDS, Trip, grid, random_costs, random_trip, two_ways
from tests.routing.test_router import MODES, drive, every_mode, trap
from tests.routing.test_working_set import caps_on

REGULARIZERS = {
    "default": lambda K: None,
    "function": lambda K: ol.entropy,
    "path-entropy": lambda K: K.path_entropy(),
    "weighted": lambda K: np.arange(1, K.x.size + 1) @ cp.square(K.x),
    "off-centre": lambda K: cp.sum_squares(K.x - 0.5),
}


def assert_obeys(rules, flows):
    for flow in flows:
        assert all(rule.violation() < 1e-6 for rule in rules(cp.Constant(flow)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", REGULARIZERS)
def test_caps_hold_and_regret_is_against_the_best_mix_that_obeys_them(kind, name):
    trip = random_trip(kind, 0)
    K, rules, costs = ol.PathPolytope(*trip.ends), caps_on(trip, 0), random_costs(trip, 8, 0)
    K = K.where(*rules(K.x))
    run = ol.play(ol.Router.over(K, REGULARIZERS[name](K)), costs)
    assert_obeys(rules, run.actions)
    assert run.best_loss == pytest.approx(trip.best_mix(costs.sum(axis=0), rules)[1], abs=1e-6)
    assert run.regret <= run.bound


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [3, 5, 10])
def test_a_large_budget_with_nothing_to_spare_is_kept_and_so_is_the_bound(kind, seed):
    trip = random_trip(kind, seed)
    K = ol.PathPolytope(*trip.ends)
    tolls = 1e5 * np.random.default_rng(seed).integers(3, size=len(trip.edges))
    K = K.where(tolls @ K.x <= trip.least(tolls))
    run = ol.play(ol.Router.over(K), random_costs(trip, 12, seed))
    assert (np.vstack([run.actions, run.best_action]) @ tolls).max() <= trip.least(tolls) + 1e-6
    assert run.regret <= run.bound


@every_mode
def test_a_budget_holds_on_average_though_single_routes_break_it(mode):
    K, tolls = ol.PathPolytope(*two_ways()), np.array([10, 0, 0, 0])
    router = ol.Router.over(K.where(tolls @ K.x <= 3), seed=0, **MODES[mode])
    flows, routes = drive(router, [[1, 5, 1, 5]] * 40)
    paid = [tolls[route].sum() for route in routes]
    assert (flows @ tolls).max() <= 3 + 1e-8 and flows[-1, 0] == pytest.approx(0.3)
    assert max(paid) == 10 and abs(np.mean(paid) - 3) < 3 * np.sqrt(21 / 40)


def test_a_budget_set_this_morning_applies_to_this_mornings_route():
    K, budget = ol.PathPolytope(*two_ways()), cp.Parameter(nonneg=True, value=0.5)
    router = ol.Router.over(K.where(K.edge("s", "a") <= budget), seed=0)
    for value in 0.25, 1, 0, 0.5, 0:
        router.route()
        budget.value = value
        assert router.predict()[0] == pytest.approx(value, abs=1e-8)
        if value in (0, 1):
            assert router.route().nodes[1] == "ba"[value]
        router.update([1, 9, 1, 9])
    assert router.bound([0, 1, 0, 1]) is None


def test_tolls_that_become_a_floor_are_refused():
    G, *ends = two_ways()
    K, tolls = ol.PathPolytope(G.to_undirected(), *ends), cp.Parameter(4, value=[2, 0, 0, 0])
    router = ol.Router.over(K.where(tolls @ K.x <= 1))
    router.update([1, 2, 1, 2])
    tolls.value = np.array([2, -1, 0, 0])
    with pytest.raises(ol.DeclarationError, match="only caps"):
        router.route()
    tolls.value = np.array([4, 0, 0, 0])
    assert router.predict()[0] == pytest.approx(0.25)


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: x[0] >= 0.5,
        lambda x: x[0] == 0.5,
        lambda x: x[0] <= x[1],
        lambda x: cp.abs(x[0] - 0.5) <= 0.1,
        lambda x: cp.sqrt(x[0]) >= 0.5,
    ],
    ids=["floor", "equality", "comparison", "band", "concave"],
)
def test_what_is_not_a_cap_needs_a_graph_with_no_cycles(rule):
    G, *ends = two_ways(2, 1)
    K = ol.PathPolytope(G, *ends)
    run = ol.play(ol.Router.over(K.where(rule(K.x))), [[2, 1, 2, 1]] * 3)
    assert_obeys(lambda x: [rule(x)], run.actions)
    G.add_edge("a", "s", weight=1)
    K = ol.PathPolytope(G, *ends)
    with pytest.raises(ol.DeclarationError, match="only caps"):
        ol.Router.over(K.where(rule(K.x)))


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: x <= 0.6,
        lambda x: 0.3 - x[0] >= 0,
        lambda x: x[0] == 0,
        lambda x: cp.sum_squares(x) <= 1.6,
        lambda x: cp.max(x[:4]) <= 0.5,
        lambda x: cp.norm1(x) <= 4,
    ],
    ids=["all", "turned-round", "zero", "squares", "max", "length"],
)
def test_caps_in_any_form_are_taken_on_a_graph_with_cycles(rule):
    trip = Trip(*grid(3))
    K, costs = ol.PathPolytope(*trip.ends), random_costs(trip, 4, 0)
    run = ol.play(ol.Router.over(K.where(rule(K.x))), costs)
    assert rule(cp.Constant(run.actions[-1])).violation().max() < 1e-6
    least = trip.best_mix(costs.sum(axis=0), lambda x: [rule(x)])[1]
    assert run.best_loss == pytest.approx(least, rel=1e-6)


def test_path_entropy_with_a_given_rate_is_weighted_majority_over_the_routes():
    trip = random_trip("acyclic", 0)
    K, costs = ol.PathPolytope(*trip.ends), random_costs(trip, 6, 0)
    router = ol.Router.over(K, K.path_entropy(), weight=None, eta=0.2)
    drive(router, costs)
    odds = np.exp(-0.2 * trip.routes @ costs.sum(axis=0))
    assert_allclose(router.predict(), odds @ trip.routes / odds.sum(), atol=1e-6)


def test_with_no_prior_and_a_given_rate_it_is_rftl():
    K = ol.PathPolytope(*two_ways())
    ours = ol.play(ol.Router.over(K, weight=None, eta=0.3), trap(10))
    plain = ol.play(ol.RFTL(K, ol.euclidean, eta=0.3, solver="CLARABEL"), trap(10))
    assert_allclose(ours.actions, plain.actions, atol=1e-7)
    assert ours.regret <= ours.bound


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda K: ol.Router.over(ol.simplex(4)), ol.DeclarationError, "PathPolytope"),
        (lambda K: ol.Router.over(K, cp.sum(cp.entr(K.x))), ol.DeclarationError, "concave"),
        (lambda K: K.where(cp.square(K.x[0]) >= 0.1), ol.DeclarationError, "convex"),
        (lambda K: ol.Router.over(K.where(K.x <= 0.4)).route(), ol.EmptySetError, "empty"),
        (lambda K: ol.Router.over(K.where(K.x[0] <= -1)).route(), ol.EmptySetError, "empty"),
        (lambda K: ol.Router.over(K, eta=0), ol.DeclarationError, "eta"),
    ],
    ids=["simplex", "concave", "not-convex", "empty", "below-0", "eta"],
)
def test_bad_declarations_are_refused(declare, error, message):
    with pytest.raises(error, match=message):
        declare(ol.PathPolytope(nx.Graph(two_ways()[0]), "s", "t"))
