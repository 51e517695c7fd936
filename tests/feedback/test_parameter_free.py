"""ParameterFree finds weights of any size, with nothing set, on any K."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol

RULES = {
    "none": lambda x, w: [],
    "signs": lambda x, w: [cp.multiply(np.sign(w), x) >= 0],
    "a huge ball": lambda x, w: [cp.norm(x) <= 1e9],
    "a tight ball": lambda x, w: [cp.norm1(x) <= np.abs(w).sum()],
    "a sum": lambda x, w: [cp.sum(x) == w.sum()],
    "an order": lambda x, w: [cp.diff(x) >= 0],
    "auxiliary": lambda x, w: [cp.abs(x) <= (z := cp.Variable(4)), cp.sum(z) <= 2 * abs(w).sum()],
}


def regression(rng, size, rounds=300):
    weights, features = size * np.sort(rng.normal(size=4)), rng.normal(size=(rounds, 4))
    return weights, features, features @ weights + 0.02 * size * rng.normal(size=rounds)


def late_error(run, features, targets):
    errors = (run.actions * features).sum(axis=1) - targets
    return np.sqrt(np.mean(errors[-60:] ** 2) / np.mean(targets**2))


@pytest.mark.parametrize("size", [1e-2, 1e6])
@pytest.mark.parametrize("name", RULES)
def test_regression_with_weights_of_any_size(name, size):
    weights, features, targets = regression(np.random.default_rng(len(name)), size)
    x = cp.Variable(4)
    K = ol.ActionSet(x, RULES[name](x, weights))
    run = ol.play(ol.ParameterFree(K), map(ol.Squared, features, targets))
    assert late_error(run, features, targets) < 0.1 and run.bound is None
    assert all(map(K.contains, run.actions[::30]))


@pytest.mark.parametrize("kind, delay", [(ol.Absolute, 0), (ol.Squared, 3)])
def test_with_a_kink_or_a_delay(kind, delay):
    _, features, targets = regression(np.random.default_rng(0), 1e4, 600)
    learner = ol.ParameterFree(ol.ActionSet(cp.Variable(4)))
    run = ol.play(learner, map(kind, features, targets), delay=delay)
    assert late_error(run, features, targets) < 0.15


def test_the_actions_follow_a_change_of_unit():
    _, features, targets = regression(np.random.default_rng(1), 1.0, 40)
    K = ol.box([-np.inf, -np.inf, 0, 0], np.inf)
    small, large = (
        ol.play(ol.ParameterFree(K), map(ol.Squared, features, unit * targets)).actions / unit
        for unit in (2.0**-20, 2.0**30)
    )
    assert_allclose(small, large, atol=1e-7)


def test_a_best_action_outside_K_is_met_on_the_edge_and_left_when_the_losses_turn():
    learner = ol.ParameterFree(ol.box([0, 0], [1e3, np.inf]))
    for target, best in [([5e3, -1e3], [1e3, 0]), ([400, 900], [400, 900])]:
        ol.play(learner, [ol.SquaredDistance(target)] * 300)
        assert_allclose(learner.predict(), best, atol=30)


def test_linear_losses_flat_ones_and_a_parameter():
    x, top = cp.Variable(2), cp.Parameter(value=1e5)
    learner = ol.ParameterFree(ol.ActionSet(x, [x >= 0, x <= top]))
    ol.play(learner, [[0, 0]] * 2 + [[-1, 1]] * 60)
    assert_allclose(learner.predict(), [1e5, 0], atol=1e-3)
    top.value = 7.0
    assert_allclose(learner.predict(), [7, 0], atol=1e-6)


def test_beside_rftl_it_has_a_bound():
    _, features, targets = regression(np.random.default_rng(2), 1e4)
    K = ol.ActionSet(cp.Variable(4))
    both = ol.Ensemble([ol.ParameterFree(K), ol.RFTL(K, ol.euclidean)])
    run = ol.play(both, map(ol.Squared, features, targets))
    assert run.regret <= run.bound and late_error(run, features, targets) < 0.15


def test_losses_that_fall_without_limit_are_named_as_the_cause():
    with pytest.raises(ol.UnboundedError, match="Entry 1 .* losses keep falling"):
        ol.play(ol.ParameterFree(ol.ActionSet(cp.Variable(2))), [[0, -1]] * 600)


def test_a_tiny_first_row_does_not_set_the_stake():
    _, features, targets = regression(np.random.default_rng(3), 3.0, 100)
    K, tiny = ol.ActionSet(cp.Variable(4)), np.vstack([1e-4 * features[0], features[1:]])
    plain, odd = (
        ol.play(ol.ParameterFree(K), map(ol.Squared, rows, targets)).regret
        for rows in (features, tiny)
    )
    assert odd <= 1.5 * plain


def test_bets_on_several_tiny_rows_are_dropped_at_the_first_full_one():
    _, features, targets = regression(np.random.default_rng(3), 3.0, 12)
    features[:3] *= 1e-4
    run = ol.play(
        ol.ParameterFree(ol.ActionSet(cp.Variable(4))), map(ol.Squared, features, targets)
    )
    assert np.abs(run.actions[4:]).max() < 30


def test_a_gradient_that_rounding_left_is_no_reason_to_bet():
    run = ol.play(ol.ParameterFree(ol.box([-1, -1], 1)), [[1, 4e-17]] * 5)
    assert run.actions[-1, 0] < -0.5 and not run.actions[:, 1].any()
