"""Fast methods on polyhedra, held to their optimality conditions and to exact answers."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import brentq
from scipy.special import kl_div, logsumexp, softmax

import olcvx as ol
from tests.solvers import problems


def used_cones(geometry):
    return "conic" in geometry.explain()


def plain(K, R, cost):
    problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(cost, K.x)) + R), K.constraints)
    # SCS converges fully at these sizes, where an interior-point method can stall 1e-5 away.
    problem.solve(solver="SCS", eps_abs=1e-11, eps_rel=1e-11)
    assert problem.status == cp.OPTIMAL
    return K.x.value


@pytest.mark.parametrize("name", problems.REGULARIZERS)
@pytest.mark.parametrize("make", problems.SHAPES)
def test_steps_are_optimal_through_jumps_and_ties(make, name):
    for seed in (0, 1):
        rng = np.random.default_rng(seed)
        shape = make(rng)
        R, gradient = problems.regularizer(name, shape.A.shape[1], rng)
        geometry = ol.Geometry(shape.declared(), R)
        for cost in problems.jumpy_costs(rng, shape.A.shape[1], 10):
            assert problems.optimality_error(shape, gradient, cost, geometry.step(cost)) < 1e-9


@pytest.mark.parametrize("name", problems.REGULARIZERS)
def test_steps_agree_with_a_plain_solve(name):
    rng = np.random.default_rng(3)
    K = problems.gaussian(rng).declared()
    R, cost = problems.regularizer(name, K.x.size, rng)[0](K.x), rng.normal(size=K.x.size)
    geometry = ol.Geometry(K, R)
    np.testing.assert_allclose(geometry.argmin(cost), plain(K, R, cost), atol=1e-9)
    assert not used_cones(geometry)


ENTROPIES = [
    lambda x: -cp.sum(cp.entr(x)),
    lambda x: cp.sum(-cp.entr(x)),
    lambda x: sum(-cp.entr(entry) for entry in x),
    lambda x: cp.sum(cp.kl_div(x, np.ones(6))),
    lambda x: cp.sum(cp.rel_entr(x, 1 / 6)),
]
CAPPED = [
    lambda x: [x >= 0, cp.sum(x) == 1, x[0] + x[1] <= 0.2],
    lambda x: [*(entry >= 0 for entry in x), sum(x) == 1, 5 * cp.sum(x[:2]) <= 1],
    lambda x: [np.vstack([np.ones(6), -np.ones(6), np.arange(6) < 2]) @ x <= [1, -1, 0.2]],
    lambda x: [x <= 1, cp.sum(x) == 1, 2 * cp.sum(x) == 2, x[0] + x[1] <= 0.2, sum(x[2:]) >= 0.8],
    lambda x: [sp.csr_array([[1, 1, 0, 0, 0, 0]]) @ x <= 0.2, cp.sum(x) == 1],
]


@pytest.mark.parametrize("R", ENTROPIES)
@pytest.mark.parametrize("constraints", CAPPED)
def test_every_spelling_gives_tiny_weights_their_digits(constraints, R):
    x = cp.Variable(6)
    geometry = ol.Geometry(ol.ActionSet(x, constraints(x)), R)
    cost = np.array([0, 230, 3, 4, 233, 600.0])
    exact = np.r_[0.2 * softmax(-cost[:2]), 0.8 * softmax(-cost[2:])]
    np.testing.assert_allclose(geometry.argmin(cost), exact, rtol=1e-9)
    assert not used_cones(geometry)


@pytest.mark.parametrize(
    "zeros",
    [
        lambda x: [x[:2] == 0],
        lambda x: [x[0] + x[1] <= 0],
        lambda x: [cp.sum(x[2:]) >= 1],
        lambda x: [x[0] + x[2] <= x[3], x[1] + x[3] <= x[2]],
    ],
)
def test_entries_that_constraints_force_to_zero(zeros):
    K = ol.simplex(5)
    geometry = ol.Geometry(K.where(zeros(K.x)), ol.entropy)
    action = geometry.argmin([-5, -5, 1, 1, 2])
    np.testing.assert_allclose(action, np.r_[0, 0, softmax([-1, -1, -2])], rtol=1e-9)
    assert not used_cones(geometry)


@pytest.mark.parametrize("size", [20, 230])
def test_tiny_entries_of_a_doubly_stochastic_matrix_balance(size):
    """Near the identity, only the tiny entries decide how row and column scalings split."""
    X = cp.Variable((4, 4))
    K = ol.ActionSet(X, [cp.sum(X, axis=0) == 1, cp.sum(X, axis=1) == 1])
    rng = np.random.default_rng(0)
    geometry = ol.Geometry(K, ol.entropy)
    for _ in range(5):
        upper = np.triu(np.exp(-size * rng.uniform(1, 1.3, (4, 4))), 1)
        exact = upper + upper.T + np.diag(1 - (upper + upper.T).sum(axis=1))
        cost = -np.log(exact) + 20 * rng.normal(size=(4, 1)) + 20 * rng.normal(size=4)
        np.testing.assert_allclose(geometry.argmin(cost), exact, rtol=1e-7)


def test_tiny_entries_beside_a_full_set_of_capped_ones():
    x = cp.Variable(5)
    geometry = ol.Geometry(ol.ActionSet(x, [x <= 1, cp.sum(x) == 2]), ol.entropy)
    for cost in ([0, 50, 280, 290, 400], [70, 10, 300, 100, 120], [0, 0, 230, 230, 230]):
        exact = np.minimum(np.exp(np.sort(cost)[1] - np.array(cost, float)), 1)
        np.testing.assert_allclose(geometry.argmin(cost), exact, rtol=1e-7)


def test_an_order_constraint_binds_between_tiny_entries():
    K = ol.simplex(3)
    geometry = ol.Geometry(K.where(K.x[1] <= K.x[2]), ol.entropy)
    np.testing.assert_allclose(geometry.argmin([0, 200, 260]), softmax([0, -230, -230]), rtol=1e-7)
    np.testing.assert_allclose(geometry.argmin([0, 260, 200]), softmax([0, -260, -200]), rtol=1e-7)


@pytest.mark.parametrize("n", [5, 400])
def test_squares_on_a_capped_simplex(n):
    x = cp.Variable(n, bounds=[0, 1])
    geometry = ol.Geometry(ol.ActionSet(x, [cp.sum(x) == 3]), 0.5 * cp.sum(x**2))
    for y in np.random.default_rng(0).normal(size=(10, n)) * 3:
        level = brentq(lambda t, y=y: np.clip(y - t, 0, 1).sum() - 3, -50, 50, xtol=1e-15)
        np.testing.assert_allclose(geometry.project(y), np.clip(y - level, 0, 1), atol=1e-10)
    assert not used_cones(geometry)


def test_a_large_sparse_quadratic():
    n, rng = 300, np.random.default_rng(0)
    shape = problems.Shape(np.eye(n), np.ones(n), np.ones((1, n)), np.array([n / 4]))
    steps = np.diff(np.eye(n), axis=0)
    geometry = ol.Geometry(shape.declared(), lambda x: ol.euclidean(x) + cp.sum_squares(cp.diff(x)))
    for cost in problems.jumpy_costs(rng, n, 6):
        step = geometry.step(cost)
        error = problems.optimality_error(shape, lambda x: x + 2 * steps.T @ steps @ x, cost, step)
        assert error < 1e-9
    assert geometry.explain().startswith("Method: Newton")


def test_many_sparse_rows():
    """Each of 200 rows of a matrix is a distribution with its first entry capped."""
    X = cp.Variable((200, 4))
    K = ol.ActionSet(X, [cp.sum(X, axis=1) == 1, X[:, 0] + X[:, 1] <= 0.5])
    geometry = ol.Geometry(K, ol.entropy)
    for cost in np.random.default_rng(0).normal(size=(4, 200, 4)).cumsum(axis=0):
        exact = softmax(-cost, axis=1)
        halves = np.hstack([softmax(-cost[:, :2], axis=1), softmax(-cost[:, 2:], axis=1)]) / 2
        exact = np.where(exact[:, :2].sum(axis=1, keepdims=True) > 0.5, halves, exact)
        np.testing.assert_allclose(geometry.argmin(cost), exact, rtol=1e-9)
    assert not used_cones(geometry)


def test_entropy_at_both_ends_of_a_box():
    x = cp.Variable(5)
    geometry = ol.Geometry(ol.ActionSet(x), ol.entropy(x) + ol.entropy(1 - x))
    cost = np.array([-300, -3, 0, 2, 300.0])
    step = geometry.step(cost)
    np.testing.assert_allclose(step.point, 1 / (1 + np.exp(cost)), rtol=1e-9)
    np.testing.assert_allclose(step.gradient, -cost, atol=1e-9)


def test_a_penalty_gives_true_zeros_and_stays_out_of_the_gradient():
    K = ol.box(-np.ones(5), 1)
    geometry = ol.Geometry(K, ol.euclidean, penalty=cp.norm1(K.x))
    cost, metric = np.array([-9, -2.5, 1.9, 0, 4]), np.arange(5.0)
    step = geometry.step(cost, weight=3, penalty_weight=2, metric=metric)
    exact = np.clip(-np.sign(cost) * np.maximum(np.abs(cost) - 2, 0) / (3 + metric), -1, 1)
    np.testing.assert_allclose(step.point, exact, rtol=1e-12)
    np.testing.assert_allclose(step.gradient, exact, rtol=1e-12)
    assert step.value == pytest.approx(exact @ exact / 2)


@pytest.mark.parametrize("R", [ol.entropy, ol.euclidean])
@pytest.mark.parametrize("metric", [np.arange(6.0), np.eye(6) + 0.5])
def test_two_kinks_and_a_metric_on_a_simplex(R, metric):
    K, rng = ol.simplex(6), np.random.default_rng(0)
    penalty = 0.3 * cp.norm1(K.x - rng.dirichlet(np.ones(6))) + 0.1 * cp.norm1(K.x - 1 / 6)
    geometry = ol.Geometry(K, R, penalty=penalty)
    full = np.diag(metric) if metric.ndim == 1 else metric
    for cost in rng.normal(size=(4, 6)):
        expected = plain(K, R(K.x) + penalty + cp.quad_form(K.x, full) / 2, cost)
        np.testing.assert_allclose(geometry.step(cost, metric=metric).point, expected, atol=1e-9)
    assert not used_cones(geometry)


@pytest.mark.parametrize("R", [ol.entropy, ol.euclidean])
def test_auxiliary_variables_that_R_does_not_see(R):
    K = ol.simplex(12)
    K = K.where(cp.sum_largest(K.x, 3) <= 0.45)
    geometry = ol.Geometry(K, R)
    for cost in np.random.default_rng(0).normal(size=(5, 12)).cumsum(axis=0):
        np.testing.assert_allclose(geometry.argmin(cost), plain(K, R(K.x), cost), atol=1e-9)
    assert not used_cones(geometry)


def test_contradictory_rows_are_an_empty_set():
    x = cp.Variable(4)
    rows = [x[0] + x[1] == 1, x[2] + x[3] == 1, cp.sum(x) == 3]
    for R in (ol.entropy, ol.euclidean, ol.log_barrier):
        with pytest.raises(ol.EmptySetError):
            ol.Geometry(ol.ActionSet(x, rows), R).argmin(np.zeros(4))


@pytest.mark.parametrize("scale", [1, 60, 1e4])
def test_many_entries_under_two_caps_share_each_total_by_a_softmax(scale):
    rng, x = np.random.default_rng(0), cp.Variable(21_000)
    group, prior = rng.integers(3, size=21_000), rng.uniform(1, 2, 21_000)
    caps = [cp.sum(x[group == 0]) <= 0.1, cp.sum(x[group < 2]) <= 0.3, x[0] == 0]
    geometry = ol.Geometry(
        ol.ActionSet(x, [cp.sum(x) == 1, *caps]), 2 * cp.sum(cp.kl_div(x, prior))
    )
    cost = scale * (rng.normal(size=21_000) + 20 * group)
    logs = np.where(np.arange(21_000) == 0, -np.inf, np.log(prior) - cost / 2)
    for own, total in enumerate([0.1, 0.2, 0.7]):
        logs[group == own] += np.log(total) - logsumexp(logs[group == own])
    step = geometry.step(cost)
    np.testing.assert_allclose(step.point, np.exp(logs), rtol=1e-8, atol=1e-300)
    np.testing.assert_allclose(step.gradient[1:], 2 * (logs - np.log(prior))[1:], rtol=1e-9)
    assert "Method: pooled dual Newton" in geometry.explain()
    assert step.value == pytest.approx(2 * kl_div(np.exp(logs), prior).sum())


def test_a_wide_singular_quadratic():
    rng, x = np.random.default_rng(0), cp.Variable(300)
    K = ol.ActionSet(x, [x >= 0, x <= 1, cp.sum(x) == 30])
    R, cost = cp.sum_squares(x[:150]) + cp.square(rng.random(150) @ x[:150]), rng.normal(size=300)
    geometry = ol.Geometry(K, R)
    np.testing.assert_allclose(geometry.argmin(cost), plain(K, R, cost), atol=1e-9)
    assert not used_cones(geometry)
