"""Constraints that hold but for rounding must not be taken for real ones."""

import cvxpy as cp
import numpy as np
import pytest
import scs
from numpy.testing import assert_allclose
from scipy.special import softmax

import olcvx as ol

N = 8


def design(seed):
    """A weighted information matrix, which is symmetric only up to rounding."""
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(N, 3)), rng.uniform(0.5, 1.5, N)
    return (lambda y: rows.T @ cp.diag(cp.multiply(weights, y)) @ rows), rng.normal(size=(4, N))


def played(rule, costs, unit):
    x = cp.Variable(N)
    K = ol.ActionSet(x, [x >= 0, cp.sum(x) == unit, rule(x / unit)])
    learner = ol.RFTL(K, ol.entropy(x / unit), eta=1)
    run = ol.play(learner, costs / unit)
    assert "Dropped" not in learner.geometry.explain()
    assert run.regret <= run.bound
    return run.actions / unit


MEASURES = {
    "largest eigenvalue": cp.lambda_max,
    "smallest eigenvalue": lambda M: -cp.lambda_min(M),
    "volume": lambda M: -cp.log_det(M),
    "variance": lambda M: cp.matrix_frac(np.ones(3), M),
}


@pytest.mark.parametrize(("seed", "unit"), [(0, 1), (1, 1e6)])
@pytest.mark.parametrize("name", MEASURES)
def test_a_limit_on_a_design_agrees_with_cvxpy(name, seed, unit):
    (matrix, costs), measure, y = design(seed), MEASURES[name], cp.Variable(N)
    limit = measure(matrix(np.full(N, 1 / N))).value
    symmetric = cp.symmetric_wrap((matrix(y) + matrix(y).T) / 2)
    objective = cp.Minimize(costs[:-1].sum(axis=0) @ y - cp.sum(cp.entr(y)))
    cp.Problem(objective, [cp.sum(y) == 1, measure(symmetric) <= limit]).solve("CLARABEL")
    actions = played(lambda y: measure(matrix(y)) <= limit, costs, unit)
    assert_allclose(actions[-1], y.value, atol=1e-4)


@pytest.mark.parametrize(("seed", "unit"), [(0, 1), (1, 1e6), (2, 1e-5)])
@pytest.mark.parametrize(
    "identity",
    [
        lambda M, y, a: M == M.T,
        lambda M, y, a: cp.sum(y - cp.sum(0.1 * y) * 1.25) == 0,
        lambda M, y, a: np.ones(4) @ ((a - a.mean(axis=0)) @ y) == 0,
        lambda M, y, a: cp.upper_tri(1e6 * M - 1e6 * M.T) == 0,
        lambda M, y, a: (0.3 * a[0]) @ y == 0.1 * ((3 * a[0]) @ y),
        lambda M, y, a: (0.3 * a) @ y + 0.1 + 0.2 <= 0.1 * ((3 * a) @ y) + 0.3,
    ],
)
def test_an_identity_leaves_the_simplex_whole(identity, seed, unit):
    matrix, costs = design(seed)
    actions = played(lambda y: identity(matrix(y), y, costs), costs, unit)
    assert_allclose(actions, softmax(costs - costs.cumsum(axis=0), axis=1), atol=1e-9)


def test_a_small_difference_that_is_no_rounding_still_binds():
    costs = design(0)[1]
    actions = played(lambda y: y[1] + 1e-9 * y[0] == y[1] + 2e-10, costs, 1)
    assert_allclose(actions[:, 0], 0.2, atol=1e-6)


def test_an_empty_set_is_named_each_time_and_can_be_mended():
    x, cap = cp.Variable(3), cp.Parameter(value=-1.0)
    geometry = ol.Geometry(ol.ActionSet(x, [x >= 0, x <= cap, cp.sum(x) == 1]), ol.entropy)
    for _ in range(2):
        with pytest.raises(ol.EmptySetError):
            geometry.argmin(np.zeros(3))
    cap.value = 1.0
    assert_allclose(geometry.argmin(np.zeros(3)), 1 / 3)


SHARES = np.array([0.3, 0.5, 0.2])
# Sets with one point and no interior, where no multipliers exist.
POINTS = {
    "square": lambda x: [cp.sum_squares(x - SHARES) <= 0],
    "divergence": lambda x: [cp.sum(x) == 1, cp.sum(cp.kl_div(x, SHARES)) <= 0],
    "least variance": lambda x: [cp.sum(x) == 1, cp.quad_form(x, np.diag(1 / SHARES)) <= 1],
}


@pytest.mark.parametrize("name", POINTS)
def test_a_set_with_no_interior_gives_its_point_and_prints_nothing(name, capfd):
    x = cp.Variable(3)
    geometry = ol.Geometry(ol.ActionSet(x, POINTS[name](x)), ol.euclidean)
    assert_allclose(geometry.argmin([1, -2, 0.5]), SHARES, atol=1e-4)
    assert capfd.readouterr() == ("", "")


def test_the_warnings_of_scs_are_not_printed(monkeypatch, capsys):
    solve = scs.solve
    monkeypatch.setattr(scs, "solve", lambda *a, **k: solve(*a, **k | {"verbose": True}))
    assert_allclose(ol.Geometry(ol.ball(2), ol.euclidean, "SCS").argmin([3, 4]), [-0.6, -0.8])
    assert capsys.readouterr().out == ""
