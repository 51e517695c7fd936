"""Bandit learns from one number a round, inside any bounded K whose barrier it can find."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.geometry.barrier import barrier_of


def declared(rules, shape=3, **attributes):
    x = cp.Variable(shape, **attributes)
    return ol.ActionSet(x, rules(x))


def random_polytope(rng, n):
    rows = np.vstack([rng.normal(size=(2 * n, n)), np.eye(n), -np.eye(n)])
    return ol.polytope(rows, rng.uniform(0.5, 2, 4 * n) + rows @ rng.normal(size=n))


SETS = {
    "simplex": lambda: ol.simplex(3),
    "ball": lambda: ol.ball(3, 1e4),
    "l1 ball": lambda: ol.ball(3, norm=1),
    "3-norm ball": lambda: ol.ball(3, norm=3),
    "polytope": lambda: random_polytope(np.random.default_rng(0), 3),
    "mixed units": lambda: ol.box([0, 1e6, -1e-5], [1, 3e6, 1e-5]),
    "far away": lambda: declared(lambda x: [cp.norm(x - 1e4) <= 1]),
    "flat by inequalities": lambda: declared(lambda x: [x >= 0, cp.sum(x) <= 1, cp.sum(x) >= 1]),
    "a fixed entry": lambda: ol.box([0, 2, 0], [1, 2, 1]),
    "a disc in space": lambda: declared(lambda x: [cp.sum_squares(x) <= 1, cp.sum(x) == 1]),
    "entropy": lambda: declared(lambda x: [cp.sum(x) == 1, cp.sum(cp.entr(x)) >= 0.7]),
    "geometric mean": lambda: declared(lambda x: [cp.geo_mean(x) >= 1, cp.sum(x) <= 6]),
    "auxiliary": lambda: declared(lambda x: [x >= 0, x <= 1, x[0] <= cp.Variable()]),
    "densities": lambda: declared(lambda X: [cp.trace(X) == 1], (2, 2), PSD=True),
    "scalar": lambda: ol.box(2, 5),
}


@pytest.mark.parametrize("name", SETS)
def test_it_stays_in_K_and_nears_the_best_action(name):
    K = SETS[name]()
    learner, layout = ol.Bandit(K, seed=1), K.layout
    cost = np.random.default_rng(2).normal(size=layout.size) / K.units
    z = layout.vector()
    best = cp.Problem(cp.Minimize(cost @ z), K.constraints).solve(cp.CLARABEL)
    still = cost @ layout.flatten(learner.estimate) - best
    run = ol.play(learner, [layout.unflatten(cost)] * 400)
    assert run.bound is None and run.losses[-50:].mean() - best < 0.25 * still
    if name != "auxiliary":
        for action in run.actions[::10]:
            K.x.value = action
            assert max(np.max(rule.violation()) for rule in K.constraints) < 1e-10


@pytest.mark.parametrize("seed", range(3))
def test_the_ellipsoid_is_dikins_at_the_barriers_minimizer(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(5, 3))
    A = np.vstack([A, -A])
    b, cost = rng.uniform(0.5, 1, 10), 10 * rng.normal(size=3)
    K = ol.polytope(A, b)
    barrier = barrier_of(K.geometry)
    centre, axes, radii, _ = barrier.around_least(cost)
    scaled = A / (b - A @ centre)[:, None]
    assert_allclose(scaled.sum(axis=0), -cost, atol=1e-7)
    shape = barrier.units[:, None] * axes * radii
    assert_allclose(shape.T @ scaled.T @ scaled @ shape, np.eye(3), atol=1e-7)


def test_the_offset_and_scale_of_the_losses_change_no_action():
    def actions(offset, scale):
        loss = scale * ol.SquaredDistance([0.5, 0.4, 0.1]) + offset
        return ol.play(ol.Bandit(ol.simplex(3), 0), [loss] * 60).actions

    for offset, scale in [(1e5, 1), (0, 1e-100), (-3e14, 1e12)]:
        assert_allclose(actions(offset, scale), actions(0, 1), atol=1e-6)


def test_probes_shrink_around_a_best_action_deep_inside():
    target = np.array([0.2, -0.1, 0.2])
    run = ol.play(ol.Bandit(ol.ball(3), 0), [ol.SquaredDistance(target)] * 1500)
    assert run.losses[-300:].mean() < 0.1 * target @ target


def test_the_leader_stays_at_a_kink_once_it_is_there():
    target, learner = np.array([0.3, -0.2, 0.1, 0.4, -0.3]), ol.Bandit(ol.box(-np.ones(5), 1), 0)
    run = ol.play(learner, [ol.Absolute(np.eye(5), target)] * 1200)
    assert run.losses[600:].max() < 0.4 * np.abs(target).sum()


def test_a_late_cost_is_credited_to_its_own_probe():
    run = ol.play(ol.Bandit(ol.box([0] * 3, 1), 0), [[1, -1, 1]] * 600, delay=lambda t: t % 7)
    assert_allclose(run.learner.estimate, [0, 1, 0], atol=0.15)


def test_it_follows_parameters_and_keeps_labels():
    x, cap = cp.Variable(2, nonneg=True), cp.Parameter(value=1.0)
    learner = ol.Bandit(ol.ActionSet(x, [cp.sum(x) <= cap]), 0)
    costs = pd.DataFrame([[-1, 1]] * 100, columns=["a", "b"])
    assert list(ol.play(learner, costs).to_frame())[:2] == ["a", "b"]
    for cap.value in (0.1, 0.0, 5.0):
        action = learner.predict(labels=True)
        assert 0 <= action["b"] <= action["a"] <= action.sum() <= cap.value
        learner.update(action @ costs.iloc[0])


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: ol.box(0, np.inf), "unbounded"),
        (lambda: ol.simplex(5000), "limit for a barrier"),
        (lambda: declared(lambda x: [cp.norm(x) <= 1, x[0] >= 1]), "strictly inside"),
        (lambda: ol.ActionSet(cp.Variable(2), oracle=lambda c: 1.0 * (c < 0)), "oracle"),
    ],
)
def test_a_set_with_no_barrier_is_refused_with_the_cause(make, cause):
    with pytest.raises(ol.DeclarationError, match=cause):
        ol.Bandit(make())


@pytest.mark.parametrize(
    "given, cause",
    [([1, 2, 3], "one number"), (ol.Squared([1, 2, 3], 0), "one number"), (np.nan, "NaN"),
     (np.inf, "inf"), ("3", "real numbers"), (None, "NaN")],
)  # fmt: skip
def test_a_cost_that_is_no_number_changes_nothing(given, cause):
    learner = ol.Bandit(ol.simplex(3), 0)
    before = learner.predict()
    with pytest.raises(ol.InputError, match=cause):
        learner.update(given)
    assert learner.rounds == 0 and (learner.predict() == before).all()


def test_reading_the_estimate_changes_nothing():
    actions = []
    for is_read in (False, True):
        learner = ol.Bandit(ol.ball(2), seed=0)
        for t in range(6):
            ticket = learner.defer()
            learner.predict()
            learner.update(t % 3, ticket=ticket)
            if is_read:
                assert learner.K.contains(learner.estimate)
            learner.update(t % 2)
        actions.append(learner.predict())
    assert (actions[0] == actions[1]).all()
