"""The same problem in another unit has the same answers, scaled."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.geometry.random_declarations import Case, faults
from tests.geometry.random_expressions import GrownCase

UNITS = [1e-6, 1.0, 1e7]


@pytest.mark.parametrize("seed", [*range(40), 7100832])
def test_a_random_declaration_agrees_with_cvxpy_at_unit_scale(seed):
    case = Case(seed)
    assert not list(faults(case)), case


# 5 has cp.NonNeg, 42 a running sum under a square, and 89 one under a quadratic form.
@pytest.mark.parametrize("seed", [*range(10), 42, 89])
def test_a_declaration_grown_from_atoms_agrees_with_cvxpy_at_unit_scale(seed):
    case = GrownCase(seed)
    assert not list(case.faults()), case


def test_the_judge_of_random_declarations_notices_a_wrong_run(monkeypatch):
    case = next(c for c in map(Case, range(99)) if c.kind == "plain" and c.eta and not c.cuts)
    step = ol.Geometry.step
    monkeypatch.setattr(ol.Geometry, "step", lambda own, c, **rest: step(own, c[::-1], **rest))
    assert any("an action is wrong" in fault for fault in faults(case))


def smooth_shares(s):
    x = cp.Variable(4)
    return ol.ActionSet(x, [x >= 0, cp.sum(x) == s, cp.tv(x) <= 0.3 * s])


@pytest.mark.parametrize("s", UNITS)
def test_a_penalty_and_total_variation(s):
    K, costs = smooth_shares(s), np.array([[0.0, 1, 2, 3]] * 4)
    R, penalty = cp.sum_squares(K.x / s), 0.1 * cp.norm1(K.x)
    run = ol.play(ol.RFTL(K, R, eta=1 / s, penalty=penalty), costs)
    assert_allclose(run.actions[-1] / s, [0.4, 0.4, 0.1, 0.1], atol=1e-7)
    assert run.regret / s == pytest.approx(0.6, abs=1e-6)
    assert run.regret <= run.bound
    run = ol.play(ol.RFTL(K, ol.euclidean, eta=s**2, penalty=penalty / s), costs / s)
    assert_allclose(run.best_action / s, [0.4, 0.4, 0.1, 0.1], atol=1e-7)
    assert run.regret == pytest.approx(0.6, abs=1e-6)


@pytest.mark.parametrize("s", UNITS)
@pytest.mark.parametrize(("limit", "reach"), [(0.012, 0.11), (0.03, 0.2)])
def test_the_knee_of_huber_has_a_unit(s, limit, reach):
    x = cp.Variable(2)
    K = ol.ActionSet(x, [cp.abs(x) <= s, cp.sum(cp.huber(x, 0.1 * s)) <= limit * s**2])
    learner = ol.RFTL(K, ol.euclidean, eta=s)
    learner.update([-1, 0])
    assert_allclose(learner.predict() / s, [reach, 0], atol=1e-7)
    assert K.contains([reach * s, 0])
    assert not K.contains([1.001 * reach * s, 0])


@pytest.mark.parametrize("s", UNITS)
def test_a_cubed_norm_on_a_distant_box(s):
    K = ol.box([s, s], 2 * s)
    assert_allclose(ol.RFTL(K, cp.norm(K.x) ** 3, eta=s**2).predict() / s, 1, atol=1e-7)


@pytest.mark.parametrize("factor", [1e-9, 1.0, 1e9])
def test_a_constraint_may_be_multiplied_through(factor):
    x = cp.Variable(2)
    K = ol.ActionSet(x, [cp.norm1(factor * x) <= factor, cp.abs(x) <= 5])
    assert_allclose(K.argmin([-1, -2]), [0, 1], atol=1e-8)
    assert K.contains([0.5, 0.5])
    assert not K.contains([0.5, 0.501])


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_narrow_entry_counts_though_R_adds_it_to_wide_ones(solver):
    units = np.array([1e-6, 1, 1e7])
    K = ol.box(0 * units, units)
    penalty = cp.norm1(K.x / units - 0.25)
    geometry = ol.Geometry(K, ol.euclidean, solver, penalty=penalty)
    assert_allclose(
        geometry.argmin(np.array([0.5, -2, 2]) / units, weight=0) / units, [0.25, 1, 0], atol=1e-7
    )


def test_entries_in_different_units():
    units, x = np.array([1e-6, 1, 1e7]), cp.Variable(3)
    K = ol.ActionSet(x, [cp.norm(x / units) <= 1])
    assert_allclose(K.argmin(np.array([2, -1, 2]) / units) / units, [-2 / 3, 1 / 3, -2 / 3])
    assert K.contains(0.577 * units)
    assert not K.contains([1.001e-6, 0, 0])


@pytest.mark.parametrize("seed", range(5))
def test_contains_tells_the_sides_of_each_affine_rule_of_a_matrix_apart(seed):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-6, 7, (2, 3))
    X, caps = cp.Variable((2, 3), nonneg=True), rng.uniform(0.4, 0.9, (2, 3))
    shares = cp.multiply(1 / units, X)
    K = ol.ActionSet(X, [units * caps >= X, cp.sum(shares, axis=1) == 1, cp.norm(shares[0]) <= 0.7])
    for point in rng.dirichlet(np.ones(3), (40, 2)) + rng.choice([0, 0, 1e-4, -1e-4], (40, 1, 1)):
        is_inside = (point >= 0).all() and (point <= caps).all() and np.linalg.norm(point[0]) <= 0.7
        assert K.contains(point * units) == (is_inside and abs(point.sum() - 2) < 1e-9)
