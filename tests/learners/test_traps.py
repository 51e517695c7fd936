"""The wrong answers that a hand-written CVXPY loop gives, and a learner must not."""

from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import olcvx as ol
from tests.learners.reference import SOLVERS, adahedge, before_each_round, onto_simplex

COSTS = np.random.default_rng(0).uniform(size=(12, 5))
LEARNERS = {
    "FTL": lambda K: ol.FTL(K),
    "RFTL": lambda K: ol.RFTL(K, ol.entropy),
    "PrimalDual": lambda K: ol.PrimalDual(K, ol.entropy),
    "optimistic": lambda K: ol.RFTL(K, ol.entropy, hints="last"),
    "penalized": lambda K: ol.RFTL(K, ol.euclidean, penalty=0.1 * cp.max(K.x)),
    "AdaGrad": lambda K: ol.AdaGrad(K),
    "ONS": lambda K: ol.OnlineNewtonStep(K),
    "switching": lambda K: ol.Switching(ol.RFTL(K, ol.entropy), cost=0.05, limit=0.3),
}


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_expert_far_behind_comes_back_on_time(solver):
    costs = np.ones((52, 6))
    costs[:25, 0] = costs[25:, 1] = 0  # at η = 2, expert 1 falls e⁻⁵⁰ behind
    run = ol.play(ol.PrimalDual(ol.simplex(6), ol.entropy, 2.0, solver=solver), costs)
    assert_allclose(run.actions, softmax(-2 * before_each_round(costs), axis=1), atol=1e-4)
    assert run.actions.min() >= 0


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e8, 0), (1, 1e6)])
def test_the_scale_and_level_of_the_costs_do_not_matter(factor, shift, kind, solver):
    K, costs = ol.simplex(5), factor * COSTS + shift
    fixed = ol.play(kind(K, ol.entropy, 1 / factor, solver=solver), costs)
    assert_allclose(fixed.actions, softmax(-before_each_round(COSTS), axis=1), atol=2e-5)
    tuned = ol.play(kind(K, ol.entropy, solver=solver), costs)
    assert_allclose(tuned.actions, adahedge(COSTS), atol=2e-5)
    for run in (fixed, tuned):
        assert_allclose(run.best_action, np.eye(5)[COSTS.sum(axis=0).argmin()], atol=1e-6)
        assert run.regret <= run.bound <= 10 * factor


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("factor", [1e-6, 1e8])
def test_costs_far_from_the_scale_of_the_rate(factor, solver):
    totals = factor * before_each_round(COSTS)
    for R, step in [(ol.entropy, softmax), (ol.euclidean, onto_simplex)]:
        run = ol.play(ol.RFTL(ol.simplex(5), R, 1.0, solver=solver), factor * COSTS)
        assert_allclose(run.actions, [step(-total) for total in totals], atol=1e-5)
        assert run.actions.min() >= 0


@pytest.mark.parametrize("name", ["FTL", "RFTL", "PrimalDual", "optimistic", "AdaGrad", "ONS"])
@pytest.mark.parametrize("factor", [1e-6, 1e8])
def test_a_default_rate_is_free_of_the_unit_of_the_losses(name, factor):
    K = ol.simplex(5).where()
    plain = ol.play(LEARNERS[name](K), COSTS)
    assert_allclose(ol.play(LEARNERS[name](K), factor * COSTS).actions, plain.actions, atol=2e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda r, x: r @ x,
        lambda r, x: -cp.log(r @ x),
        lambda r, x: cp.sum_squares(x - r),
        lambda r, x: ol.LogWealth(r),
    ],
)
def test_a_reused_parameter_or_buffer_is_frozen_in_each_loss(make):
    K, parameter, buffer = ol.simplex(5), cp.Parameter(5), np.zeros(5)

    def refilled(holder):
        for row in COSTS:
            buffer[:] = row
            parameter.value = buffer
            yield make(holder, K.x)

    fresh = ol.play(ol.RFTL(K, ol.entropy), [make(row, K.x) for row in COSTS])
    for holder in (parameter, buffer):
        run = ol.play(ol.RFTL(K, ol.entropy), refilled(holder))
        assert run.best_loss == pytest.approx(fresh.best_loss, abs=1e-7)
        assert_allclose(run.regret_curve, fresh.regret_curve, atol=1e-5)


@pytest.mark.parametrize("name", LEARNERS)
def test_the_users_objects_stay_theirs(name):
    K, buffer = ol.simplex(5), np.zeros(5)
    K.x.value = np.arange(5.0)
    learner, twin = LEARNERS[name](K), LEARNERS[name](K)
    for cost in COSTS[:4]:
        learner.predict()[:] = 7
        buffer[:] = cost
        learner.update(buffer)
        assert_array_equal(buffer, cost)
        buffer[:] = np.nan
        twin.update(cost)
    assert_allclose(learner.predict(), twin.predict(), atol=1e-12)
    assert ol.play(learner, [cp.norm(K.x - cost) for cost in COSTS[:2]]).best_loss > 0
    assert_array_equal(K.x.value, np.arange(5.0))


def test_learners_on_one_set_in_threads():
    K = ol.simplex(5)

    def actions(name):
        losses = [cp.sum_squares(K.x - cost) for cost in COSTS[:6]]
        run = ol.play(LEARNERS[name](K), losses)
        return np.vstack([run.actions, run.best_action])

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(actions, LEARNERS))
    assert_allclose(together, list(map(actions, LEARNERS)), atol=1e-9)


class Broken(ol.Loss):
    def value(self, x):
        return np.nan

    def gradient(self, x):
        return x * np.nan

    def expression(self, x):
        return np.nan * x[0]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_refused_update_leaves_the_learner_as_it_was(name):
    K = ol.simplex(5)
    refused = [
        (np.ones(4), r"shape \(4,\)"),
        ([1, 2, np.nan, 4, 5], "NaN at index 2"),
        (pd.Series([1, 2, None, 4, 5], dtype="Float64"), "NaN|real numbers"),
        (ol.Squared(np.ones(3), 1), "The a of Squared has shape"),
        (ol.LogWealth(-np.ones(5)), "LogWealth|infinite"),
        (cp.sum(cp.Variable(5, name="other")), "variable other"),
        (cp.Parameter(5, name="unset") @ K.x, "unset has no value"),
        (cp.sum(cp.sqrt(K.x)), "concave"),
        (-cp.log(K.x[0] - 2), "NaN or infinite"),
        (lambda x: x[0], "is a function"),
        (Broken(), "NaN"),
    ]
    learner, twin = LEARNERS[name](K), LEARNERS[name](K)
    for cost, (loss, message) in zip(COSTS, refused, strict=False):
        with pytest.raises(ol.InputError, match=message):
            learner.update(loss)
        learner.update(cost)
        twin.update(cost)
    assert learner.rounds == twin.rounds
    assert_allclose(learner.predict(), twin.predict(), atol=1e-9)


def test_a_rate_that_fails_midway_leaves_the_learner_as_it_was():
    rates = {1: 1.0, 2: -1.0}
    learner = ol.RFTL(ol.simplex(5), ol.entropy, rates.get)
    learner.update(COSTS[0])
    with pytest.raises(ol.OlcvxError, match=r"Round 2: eta\(2\) must be"):
        learner.update(COSTS[1])
    rates[2] = 1.0
    learner.update(COSTS[2])
    assert_allclose(learner.predict(), softmax(-COSTS[0] - COSTS[2]), atol=1e-5)


@pytest.mark.parametrize("eta", [None, 1])
def test_a_barrier_that_is_infinite_on_all_of_K_is_refused_at_once(eta):
    K = ol.simplex(3)
    with pytest.raises(ol.OlcvxError, match="infinite on all of K"):
        ol.RFTL(K.where(K.x[0] == 0), ol.log_barrier, eta=eta)


@pytest.mark.parametrize("learner", [ol.RFTL, ol.PrimalDual])
@pytest.mark.parametrize(
    "R",
    [ol.log_barrier, lambda x: cp.sum(cp.inv_pos(x)), lambda x: ol.entropy(x) + 1e6],
    ids=["log", "inverse", "offset"],
)
def test_rounding_does_not_take_a_tight_bound_below_the_regret(learner, R):
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(size=([1, 3, 20][seed % 3], 4))
        costs = noise * [1, 0, 0.1, 1][seed % 4] + np.random.default_rng(seed + 50).normal(size=4)
        for eta in (1e-3, 1, 30):
            run = ol.play(learner(ol.simplex(4), R, eta=eta), costs)
            assert (run.regret_curve <= run.bound_curve).all()


@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS", "ECOS"])
def test_a_mixture_of_distributions_has_no_negative_probability(solver):
    x, weights = cp.Variable(5), cp.Variable(5, nonneg=True)
    mixing = 0.7 * np.eye(5) + 0.3 * np.roll(np.eye(5), 1, axis=0)
    K = ol.ActionSet(x, [x == mixing @ weights, cp.sum(weights) == 1])
    run = ol.play(ol.RFTL(K, ol.euclidean, eta=3, solver=solver), COSTS)
    assert 0 <= run.actions.min() < 1e-7
