"""FTL, RFTL and PrimalDual against closed forms and plain CVXPY loops."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import olcvx as ol
from tests.learners.reference import (
    SOLVERS,
    adahedge,
    assert_bound_holds,
    before_each_round,
    minimize,
    onto_ball,
    onto_simplex,
)

COSTS = np.random.default_rng(0).normal(size=(8, 4))
# Each pair's ∇R, and its step: the minimizer over K of R(x) − y·x.
CLOSED_FORMS = {
    "simplex, entropy": (ol.simplex(4), ol.entropy, np.log, softmax),
    "simplex, euclidean": (ol.simplex(4), ol.euclidean, np.copy, onto_simplex),
    "ball, euclidean": (ol.ball(4), ol.euclidean, np.copy, onto_ball),
    "box, euclidean": (ol.box(-np.ones(4), 0.5), ol.euclidean, np.copy, lambda y: y.clip(-1, 0.5)),
    "box, entropy": (ol.box(np.zeros(4), 0.5), ol.entropy, lambda x: np.log(x) + 1,
                     lambda y: np.minimum(np.exp(y - 1), 0.5)),
}  # fmt: skip


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", CLOSED_FORMS)
@pytest.mark.parametrize("form", ["rftl", "lazy", "greedy"])
def test_a_fixed_rate_gives_the_closed_form(name, form, solver):
    K, R, slope, step = CLOSED_FORMS[name]
    expected = [step(-0.7 * total) for total in before_each_round(COSTS)]
    if form == "rftl":
        learner = ol.RFTL(K, R, 0.7, solver=solver)
    else:
        learner = ol.PrimalDual(K, R, 0.7, lazy=form == "lazy", solver=solver)
    if form == "greedy":
        for t, cost in enumerate(COSTS[:-1]):
            expected[t + 1] = step(slope(expected[t]) - 0.7 * cost)
    run = ol.play(learner, COSTS)
    assert_allclose(run.actions, expected, atol=2e-5)
    assert_bound_holds(run)


def sets():
    x = cp.Variable(4)
    return {
        "capped": ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x[0] + x[1] <= 0.3]),
        "ball": ol.ActionSet(x, [cp.norm(x - 0.5) <= 0.6]),
        "polytope": ol.ActionSet(x, [np.abs(COSTS) @ x <= 2, x >= 0.01]),
    }


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("R", [ol.entropy, ol.euclidean, ol.log_barrier, ol.tsallis])
@pytest.mark.parametrize("name", sets())
@pytest.mark.filterwarnings("ignore:The regularizer's domain cuts K")
def test_every_set_regularizer_and_solver(name, R, solver):
    K, costs = sets()[name], COSTS[:5]
    learner = ol.RFTL(K, R, 0.5, solver=solver)
    ol.play(learner, costs)
    expected, _ = minimize(0.5 * costs.sum(axis=0) @ K.x + R(K.x), K.constraints, K.x)
    assert_allclose(learner.predict(), expected, atol=5e-5)
    _, best = minimize(costs.sum(axis=0) @ K.x, [*K.constraints, *R(K.x).domain], K.x)
    for kind in (ol.RFTL, ol.PrimalDual):
        run = ol.play(kind(K, R, solver=solver), costs)
        assert run.best_loss == pytest.approx(best, abs=1e-6)
        assert K.contains(run.actions[-1])
        assert_bound_holds(run)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
def test_the_self_tuned_rate_on_the_simplex_is_adahedge(kind, solver):
    costs = np.random.default_rng(1).uniform(size=(25, 5))
    run = ol.play(kind(ol.simplex(5), ol.entropy, solver=solver), costs)
    assert_allclose(run.actions, adahedge(costs), atol=2e-5)


def test_a_schedule_scales_all_the_past_by_the_latest_rate():
    expected = [
        softmax(-total / max(t, 1) ** 0.5) for t, total in enumerate(before_each_round(COSTS))
    ]
    for kind in (ol.RFTL, ol.PrimalDual):
        run = ol.play(kind(ol.simplex(4), ol.entropy, lambda t: t**-0.5), COSTS)
        assert_allclose(run.actions, expected, atol=1e-5)
        assert_bound_holds(run)


def test_a_rate_that_rises_proves_nothing():
    assert ol.play(ol.RFTL(ol.simplex(4), ol.entropy, lambda t: t), COSTS).bound is None


def test_forgetting_discounts_the_past():
    run = ol.play(ol.RFTL(ol.simplex(4), ol.entropy, 1.0, forgetting=0.5), COSTS)
    expected = [softmax(-(0.5 ** np.arange(t)[::-1]) @ COSTS[:t]) for t in range(len(COSTS))]
    assert_allclose(run.actions, expected, atol=1e-5)
    assert run.bound is None


def test_a_prior_counts_as_a_loss_already_seen():
    run = ol.play(ol.RFTL(ol.simplex(4), ol.entropy, 1.0, prior=[0, 3, 1, 2]), COSTS)
    assert_allclose(run.actions, softmax(-before_each_round(COSTS) - [0, 3, 1, 2], 1), atol=1e-5)
    assert_bound_holds(run)


@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
def test_all_of_space_has_a_default_rate(kind):
    K = ol.ActionSet(cp.Variable(4))
    run = ol.play(kind(K, ol.euclidean), COSTS)
    lengths = np.sqrt(np.cumsum(np.sum(COSTS**2, axis=1)))
    assert_allclose(run.actions[1:], (-np.cumsum(COSTS, axis=0) / lengths[:, None])[:-1], atol=1e-6)
    with pytest.raises(ol.UnboundedError, match="No action is best"):
        run.regret  # noqa: B018
    assert run.regret_against(np.zeros(4)) == pytest.approx(run.losses.sum())


@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
def test_regression_on_all_of_space_finds_the_least_squares_fit(kind):
    rng = np.random.default_rng(2)
    A = rng.normal(size=(200, 3))
    y = A @ [1, -2, 0.5] + 0.1 * rng.normal(size=200)
    learner = kind(ol.ActionSet(cp.Variable(3)), ol.euclidean)
    run = ol.play(learner, map(ol.Squared, A, y))
    assert_allclose(run.best_action, np.linalg.lstsq(A, y)[0], atol=1e-7)
    assert_allclose(learner.predict(), [1, -2, 0.5], atol=0.4)
    assert_bound_holds(run)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", ["built in", "expression"])
def test_ftl_guesses_the_running_mean(solver, loss):
    K, points = ol.ball(4), np.array(list(map(onto_ball, COSTS)))
    make = ol.SquaredDistance if loss == "built in" else lambda y: cp.sum_squares(K.x - y)
    run = ol.play(ol.FTL(K, solver=solver), map(make, points))
    means = before_each_round(points) / np.maximum(np.arange(len(points)), 1)[:, None]
    assert_allclose(run.actions, means, atol=1e-4)  # the first mean lies on the sphere
    assert_bound_holds(run)


def test_ftl_breaks_ties_towards_the_origin_and_falls_into_the_trap():
    run = ol.play(ol.FTL(ol.box(-1, 1), start=1), [0.5, -1, 1, -0.5, 1])
    assert_allclose(run.actions, [1, -1, 1, -1, 0], atol=1e-6)


def test_ftl_with_too_few_rows_plays_the_shortest_fit():
    A, y = COSTS[:2], np.array([1.0, -2.0])
    learner = ol.FTL(ol.ActionSet(cp.Variable(4)))
    ol.play(learner, map(ol.Squared, A, y))
    assert_allclose(learner.predict(), np.linalg.lstsq(A, y)[0], atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda K: ol.FTL(K),
        lambda K: ol.RFTL(K, ol.entropy),
        lambda K: ol.RFTL(K, ol.log_barrier, 0.3),
        lambda K: ol.PrimalDual(K, ol.euclidean),
        lambda K: ol.PrimalDual(K, ol.entropy, 2.0),
    ],
)
def test_a_second_run_of_one_learner_has_a_bound_of_its_own(make):
    learner = make(ol.simplex(4))
    ol.play(learner, np.tile([0, 1, 1, 1.0], (6, 1)))
    run = ol.play(learner, np.tile([1, 1, 1, 0.0], (9, 1)))
    assert run.regret > 1
    assert_bound_holds(run)


@pytest.mark.parametrize("eta", [0.7, lambda t: t**-0.5, None], ids=["fixed", "schedule", "tuned"])
def test_greedy_forgets_as_rftl_does_while_no_inequality_binds(eta):
    costs = np.random.default_rng(5).normal(size=(30, 3))
    greedy, rftl = (
        ol.play(kind(ol.simplex(3), ol.entropy, eta, forgetting=0.8), costs)
        for kind in (ol.PrimalDual, ol.RFTL)
    )
    assert_allclose(greedy.actions, rftl.actions, atol=1e-9)
    assert greedy.bound is None
