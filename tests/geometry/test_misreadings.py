"""Declarations that are easy to misread, each with an answer worked out by hand or by CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.geometry.geometry import cuts_K


def test_a_penalty_and_a_constraint_with_the_same_kink_stay_apart():
    costs, K = np.random.default_rng(0).normal(size=(200, 5)), ol.ball(5, 1, 1)
    run = ol.play(ol.RFTL(K, ol.euclidean, eta=0.1, penalty=0.1 * cp.norm1(K.x)), costs)
    assert_allclose(run.actions[29], [0, -0.3333, -0.4555, 0.1689, -0.0423], atol=1e-4)
    assert run.regret <= run.bound


def test_a_switching_cost_and_a_limit_both_hold():
    learner = ol.Switching(ol.RFTL(ol.simplex(3), ol.entropy, eta=1), cost=0.3, limit=0.2)
    learner.predict()
    learner.update([0, 1.5, 2])
    assert_allclose(learner.predict(), [1 / 3 + 0.1, 1 / 3, 1 / 3 - 0.1], atol=1e-7)


def test_a_power_in_R_leaves_the_comparator_valid():
    K = ol.box([-1, -1], 1)
    run = ol.play(ol.RFTL(K, cp.norm(K.x) ** 3, eta=1), [[0.6, -0.8]])
    assert run.regret == pytest.approx(1.4, abs=1e-4)
    R, penalty = cp.sum(cp.abs(K.x) ** 1.5), 0.1 * cp.norm1(K.x)
    run = ol.play(ol.RFTL(K, R, eta=1, penalty=penalty), [[0.6, -0.8]])
    assert run.regret == pytest.approx(1.2, abs=1e-5)


def test_an_odd_power_of_a_negative_parameter_is_its_value():
    x, t = cp.Variable(), cp.Parameter(value=-2)
    K = ol.ActionSet(x, [t**3 <= x, x <= 1])
    assert K.argmin(1) == pytest.approx(-8)
    assert ol.Geometry(K, cp.square(x - t**3 / 2)).argmin(0) == pytest.approx(-4)


def test_the_modulus_of_a_complex_parameter_is_read_or_refused():
    x, p = cp.Variable(2), cp.Parameter(2, complex=True, value=np.array([3 + 4j, 1j]))
    with pytest.raises(ol.DeclarationError, match="complex"):
        ol.ActionSet(x, [x >= 0, x <= cp.abs(p)]).argmin([-1, -1])


def test_bounds_set_after_the_variable_was_made_are_refused():
    x = cp.Variable(2)
    x.bounds = [0, 1]
    with pytest.raises(ol.DeclarationError, match="set after it was made"):
        ol.ActionSet(x, [cp.abs(x) <= 5])


def test_a_batch_of_psd_matrices():
    X = cp.Variable((2, 2, 2), PSD=True)
    K = ol.ActionSet(X, [cp.trace(X[0]) == 1, cp.trace(X[1]) == 1])
    assert_allclose(ol.RFTL(K, ol.euclidean).predict(), [np.eye(2) / 2] * 2, atol=1e-7)


def test_a_large_gram_matrix_is_known_to_be_psd():
    F, K = np.random.default_rng(0).normal(size=(200, 200)), ol.simplex(200)
    K = K.where(cp.quad_form(K.x, F.T @ F / 200) <= 1)
    assert_allclose(ol.RFTL(K, ol.entropy, eta=1).predict(), 0.005, atol=1e-9)


def test_the_barrier_of_a_ball():
    K = ol.ball(3)
    geometry = ol.Geometry(K, -cp.log(1 - cp.sum_squares(K.x)))
    assert_allclose(geometry.argmin([0, 0, 0]), 0, atol=1e-7)
    assert_allclose(geometry.argmin([-1, 0, 0]), [2**0.5 - 1, 0, 0], atol=1e-6)


def test_a_domain_that_cuts_K_is_announced():
    x = cp.Variable(3)
    K = ol.ActionSet(x, [cp.sum(x) == 1, cp.abs(x) <= 1])
    with pytest.warns(ol.OlcvxWarning, match="domain cuts K"):
        ol.play(ol.RFTL(K, ol.entropy), [[0, 1, 2]] * 20)
    assert cuts_K(ol.Geometry(K, ol.entropy))
    assert not cuts_K(ol.Geometry(K, ol.euclidean))
    assert not cuts_K(ol.Geometry(K.where(2 * x >= 0.1), ol.entropy))


def test_a_huge_set_is_refused_before_it_is_built():
    with pytest.raises(ol.DeclarationError, match="the limit is"):
        ol.simplex(10**9)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_greedy_steps_leave_a_kink_of_R(solver):
    x, cost = cp.Variable(3), np.array([1, -1, 0.5])
    K, R = ol.ActionSet(x, [cp.abs(x) <= 1]), cp.sum_squares(x) / 2 + cp.norm1(x)
    run = ol.play(ol.PrimalDual(K, R, 0.3, solver=solver), [cost] * 7)
    dual = -0.3 * np.arange(7)[:, None] * cost
    assert_allclose(run.actions, np.sign(dual) * np.maximum(abs(dual) - 1, 0), atol=1e-6)
    assert run.regret <= run.bound
