"""Sets with a user's oracle, against the same sets written out over their vertices."""

from itertools import combinations

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest

import olcvx as ol

EDGES = list(combinations(range(5), 2))
TREES = np.array(
    [
        [edge in chosen for edge in EDGES]
        for chosen in combinations(EDGES, 4)
        if len(G := nx.Graph(chosen)) == 5 and nx.is_tree(G)
    ],
    dtype=float,
)


def cheapest_tree(cost):
    G = nx.Graph([(*edge, {"weight": c}) for edge, c in zip(EDGES, cost, strict=True)])
    tree = nx.minimum_spanning_tree(G)
    return np.array([tree.has_edge(*edge) for edge in EDGES], dtype=float)


def trees():
    return ol.ActionSet(cp.Variable(10), oracle=cheapest_tree)


def over_trees(cost, R, rule=lambda x: []):
    shares = cp.Variable(len(TREES), nonneg=True)
    x = TREES.T @ shares
    problem = cp.Problem(cp.Minimize(cost @ x + R(x)), [cp.sum(shares) == 1, *rule(x)])
    problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11)
    return x.value


def two_of(cost):
    return np.isin(np.arange(cost.size), np.argsort(cost)[:2]).astype(float)


def pairs(oracle, n=6):
    x = cp.Variable(n)
    return ol.ActionSet(x, [x >= 0, x <= 1, cp.sum(x) == 2], oracle=oracle)


@pytest.mark.parametrize("R", [ol.euclidean, ol.entropy])
def test_steps_stay_in_the_hull_of_the_answers(R):
    geometry, rng = ol.Geometry(trees(), R), np.random.default_rng(0)
    for size in (0.1, 1, 3):
        cost = size * rng.normal(size=10)
        assert geometry.argmin(cost) == pytest.approx(over_trees(cost, R), abs=2e-5)


def test_where_cuts_the_hull():
    K, cost = trees(), np.linspace(-3, 1, 10)
    found = ol.Geometry(K.where(K.x[0] <= 0.25), ol.euclidean).argmin(cost)
    assert found == pytest.approx(
        over_trees(cost, ol.euclidean, lambda x: [x[0] <= 0.25]), abs=1e-5
    )


def test_contains_asks_the_oracle():
    triangle = np.array([edge in [(0, 1), (0, 2), (1, 2), (3, 4)] for edge in EDGES], dtype=float)
    K = trees()
    assert K.contains(TREES[:7].mean(axis=0))
    assert not K.contains(triangle)


def test_a_run_over_trees_keeps_its_bound():
    losses = np.random.default_rng(1).normal(size=(40, 10))
    run = ol.play(ol.RFTL(trees(), ol.euclidean), losses, progress=False)
    assert run.best_loss == pytest.approx((TREES @ losses.sum(axis=0)).min())
    assert run.regret <= run.bound


def test_an_oracle_gets_dijkstras_method_and_changes_no_action():
    losses = np.random.default_rng(2).integers(3, size=(30, 6)).astype(float)
    learners = [ol.RFTL(pairs(oracle), ol.euclidean, eta=0.3) for oracle in (two_of, None)]
    quick, plain = (ol.play(learner, losses, progress=False) for learner in learners)
    assert quick.actions == pytest.approx(plain.actions, abs=1e-9)
    roads = ol.Geometry(ol.PathPolytope(nx.cycle_graph(4), 0, 2), ol.euclidean)
    for geometry in (learners[0].geometry, roads):
        assert "Method: working set" in geometry.explain()


def test_a_declined_cost_goes_to_the_constraints():
    K = pairs(lambda cost: two_of(cost) if cost.min() >= 0 else None)
    assert K.argmin([0, -1, 2, -3, 4, 5]) == pytest.approx([0, 1, 0, 1, 0, 0])


def test_an_oracle_follows_parameters_and_a_run_keeps_its_own():
    x, size = cp.Variable(3), cp.Parameter(value=1.0)
    K = ol.ActionSet(
        x, [x >= 0, cp.sum(x) == size], oracle=lambda c: size.value * np.eye(3)[c.argmin()]
    )
    run = ol.play(ol.RFTL(K, ol.euclidean), [[1, 2, 3]] * 3, progress=False)
    size.value = 2.0
    assert K.argmin([1, 2, 3]) == pytest.approx([2, 0, 0])
    assert run.best_action == pytest.approx([1, 0, 0])


def test_an_oracle_takes_and_gives_the_shape_of_x():
    x = {"a": cp.Variable((2, 2)), "b": cp.Variable()}
    K = ol.ActionSet(x, oracle=lambda cost: {key: -np.sign(c) for key, c in cost.items()})
    found = ol.Geometry(K, ol.euclidean).project({"a": [[3, 0.5], [-2, 0]], "b": -0.25})
    assert found["a"] == pytest.approx(np.array([[1, 0.5], [-1, 0]]))
    assert found["b"] == pytest.approx(-0.25)


def test_loose_constraints_are_pointed_out():
    x = cp.Variable(10)
    K = ol.ActionSet(x, [x >= 0, x <= 1, cp.sum(x) == 4], oracle=cheapest_tree)
    with pytest.warns(ol.OlcvxWarning, match="hull of those answers"):
        geometry = ol.Geometry(K, ol.entropy)
        cost = -3.0 * np.array([max(edge) < 3 for edge in EDGES])
        assert geometry.argmin(cost) == pytest.approx(over_trees(cost, ol.entropy), abs=2e-5)


@pytest.mark.parametrize(
    ("oracle", "message"),
    [
        (lambda cost: 2 * two_of(cost), "breaks K's constraints"),
        (lambda cost: two_of(cost)[:-1], r"oracle's answer has shape \(5,\)"),
        (lambda cost: cost * np.nan, "oracle's answer has NaN"),
        (lambda cost: "first", "oracle's answer must be an array"),
        (lambda cost: two_of(-cost), "costs more"),
        (lambda cost: two_of(np.arange(6)), "same point whatever the cost"),
        ([1, 0], "oracle must be a function"),
    ],
)
def test_a_wrong_oracle_is_named(oracle, message):
    with pytest.raises(ol.OlcvxError, match=message):
        ol.RFTL(pairs(oracle), ol.euclidean).update(np.arange(6.0))


def test_an_oracle_that_goes_wrong_later_leaves_the_learner_as_it_was():
    learner = ol.RFTL(pairs(lambda c: two_of(c) * (1 + (c.max() > 500))), ol.euclidean, eta=1)
    before = learner.predict()
    with pytest.raises(ol.OlcvxError, match="Round 1: The oracle is wrong"):
        learner.update(1000 * np.arange(6.0))
    assert learner.rounds == 0
    assert learner.predict() == pytest.approx(before)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_step_with_entropy_follows_the_unit_of_x(unit):
    K, cost = (
        ol.ActionSet(cp.Variable(10), oracle=lambda c: unit * cheapest_tree(c)),
        np.sin(range(10)),
    )
    found = ol.Geometry(K, ol.entropy).argmin(cost) / unit
    assert found == pytest.approx(over_trees(cost, ol.entropy), abs=2e-5)
