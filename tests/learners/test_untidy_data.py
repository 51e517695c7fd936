"""With default settings, a learner shrugs off one huge loss and finds the scale by itself."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol

SELF_TUNED = {
    "rftl": lambda K: ol.RFTL(K, ol.euclidean),
    "greedy": lambda K: ol.PrimalDual(K, ol.euclidean),
    "adagrad": ol.AdaGrad,
    "newton": ol.OnlineNewtonStep,
}
ON_A_SIMPLEX = SELF_TUNED | {"entropy": lambda K: ol.RFTL(K, ol.entropy)}


def polls(rounds=240):
    rng = np.random.default_rng(0)
    truth = 50 + rng.normal(size=rounds).cumsum()
    errors = rng.normal(size=(rounds, 5)) * [1, 3, 5, 8, 12] + [0, 2, -3, 5, 8]
    return truth[:, None] + errors, truth


def late_error(run, rows, targets):
    return np.sqrt(np.mean(((run.actions * rows).sum(axis=1) - targets)[-80:] ** 2))


def regression(size, rounds=240, n=5):
    rng = np.random.default_rng(n)
    weights, rows = rng.normal(size=n), rng.normal(size=(rounds, n))
    return rows, size * (rows @ weights / np.linalg.norm(weights) + 0.05 * rng.normal(size=rounds))


def assert_bounded(run):
    assert (run.regret_curve <= run.bound_curve).all()


@pytest.mark.parametrize("name", ON_A_SIMPLEX)
def test_one_mistyped_target_costs_little_in_any_round(name):
    forecasts, truth = polls()
    with warnings.catch_warnings(action="error"):
        clean = ol.play(ON_A_SIMPLEX[name](ol.simplex(5)), map(ol.Squared, forecasts, truth))
    for at in (0, 7, 60):
        typed = truth * np.where(np.arange(len(truth)) == at, 1000, 1)
        with pytest.warns(ol.OlcvxWarning, match="times as steep") as caught:
            run = ol.play(ON_A_SIMPLEX[name](ol.simplex(5)), map(ol.Squared, forecasts, typed))
        assert len(caught) == 1
        assert late_error(run, forecasts, truth) <= 1.15 * late_error(clean, forecasts, truth), at
        assert_bounded(run)


@pytest.mark.filterwarnings("ignore::olcvx.OlcvxWarning")
@pytest.mark.parametrize("seed", range(10))
def test_the_bound_holds_wherever_outliers_fall_and_the_run_starts(seed):
    rng = np.random.default_rng(seed)
    K, name = ol.box([-1] * 3, 2), list(SELF_TUNED)[seed % 4]
    options = {"penalty": lambda x: 0.3 * cp.norm1(x)} if seed in (4, 6) else {}
    make = (lambda K: ol.RFTL(K, ol.euclidean, **options)) if seed == 4 else SELF_TUNED[name]
    learner = ol.AdaGrad(K, **options) if seed == 6 else make(K)
    costs = rng.normal(size=(24, 3))
    costs[[rng.integers(8), rng.integers(10, 24)]] *= 10 ** rng.uniform(2, 4, (2, 1))
    first = rng.integers(1, 8)
    for run in [ol.play(learner, part, delay=seed % 3) for part in (costs[:first], costs[first:])]:
        assert_bounded(run)
        for u in rng.choice([-1, 2], (4, 3)):
            assert run.regret_against(u) <= run.bound_against(u)
        if name == "greedy":
            path = rng.choice([-1, 2], (run.rounds, 3))
            assert run.regret_against(path) <= run.bound_against(path)
    assert learner.state.restart is not None


def test_a_grid_with_an_outlier_still_counts_its_true_losses():
    losses = [lambda x, s=s: s * np.cos(8 * x + s) for s in [1, 1e4, *np.linspace(1, 2, 20)]]
    with pytest.warns(ol.OlcvxWarning):
        run = ol.play(ol.Discretized(ol.box(0, 1), 0.1, seed=0), losses)
    totals = sum(loss(run.learner.points) for loss in losses)
    assert run.best_loss == pytest.approx(totals.min())
    assert_bounded(run)


def test_a_lasting_change_of_scale_is_followed():
    costs = np.array([[0, 1.0]] * 20 + [[1000, 0]] * 12)
    with pytest.warns(ol.OlcvxWarning) as caught:
        run = ol.play(ol.RFTL(ol.simplex(2), ol.entropy), costs)
    assert len(caught) == 1 and run.actions[-1, 1] > 0.99


@pytest.mark.filterwarnings("error")
def test_a_given_rate_and_quick_progress_are_left_alone():
    costs = np.array([[1.0, 0]] * 10 + [[0, 1e4]])
    learner = ol.RFTL(ol.simplex(2), ol.entropy, eta=1e-4)
    ol.play(learner, costs)
    weights = np.exp(-1e-4 * costs.sum(axis=0))
    assert_allclose(learner.predict(), weights / weights.sum(), atol=1e-9)
    # Its first gradient is far the longest, since the later actions are good.
    run = ol.play(ol.OnlineNewtonStep(ol.box(0, 2000)), [ol.SquaredDistance(1000)] * 12)
    assert run.learner.state.restart is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SELF_TUNED)
def test_regression_on_all_of_space_needs_no_scale(name):
    found = []
    for size in (1e-3, 1, 1e6):
        rows, targets = regression(size)
        K = ol.ActionSet(cp.Variable(5))
        run = ol.play(SELF_TUNED[name](K), map(ol.Squared, rows, targets))
        assert late_error(run, rows, targets) < 0.15 * size
        assert_bounded(run)
        found.append(run.actions / size)
    assert_allclose(found[0], found[2], atol=1e-6)


@pytest.mark.filterwarnings("ignore::olcvx.OlcvxWarning")
@pytest.mark.parametrize("name", SELF_TUNED)
@pytest.mark.parametrize("row, target", [(1e-4, 1), (1, 1e3), (1, 1e-5)])
def test_an_odd_first_row_does_not_set_the_scale(name, row, target):
    rows, targets = regression(550)
    rows[0], targets[0] = row * rows[0], target * targets[0]
    run = ol.play(SELF_TUNED[name](ol.box([-np.inf] * 5, np.inf)), map(ol.Squared, rows, targets))
    assert late_error(run, rows, targets) < 0.15 * 550
    assert_bounded(run)


@pytest.mark.parametrize("make", [ol.AdaGrad, ol.OnlineNewtonStep])
def test_features_in_different_units_do_not_stall_the_metric_learners(make):
    rows = np.random.default_rng(1).normal(size=(400, 4)) * [1, 10, 100, 0] + [0, 0, 0, 1]
    targets = rows @ [300, 20, -3, 500]
    run = ol.play(make(ol.ActionSet(cp.Variable(4))), map(ol.Squared, rows, targets))
    assert late_error(run, rows, targets) < 0.15 * np.sqrt(np.mean(targets**2))
    assert_bounded(run)


@pytest.mark.parametrize("seed", range(4))
def test_an_unbounded_action_stakes_no_more_on_noise_than_it_has_won(seed):
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], 200)
    signs[:9] = 1  # a run of luck, which distance alone would compound
    run = ol.play(ol.RFTL(ol.ActionSet(cp.Variable()), ol.euclidean), signs)
    roots = np.sqrt(np.arange(1, 201))
    stakes = np.maximum.accumulate(np.maximum(-run.losses.cumsum() / roots, 1))
    assert (
        np.abs(run.actions[1:]) <= (1.001 * stakes * np.abs(signs.cumsum()) / roots + 1e-6)[:-1]
    ).all()
    assert stakes[-1] > 2


@pytest.mark.parametrize("name", SELF_TUNED)
def test_a_set_that_grows_is_followed(name):
    x, size = cp.Variable(2), cp.Parameter(value=1.0)
    learner = SELF_TUNED[name](ol.ActionSet(x, [x >= 0, x <= size]))
    target = ol.SquaredDistance([500, 300])
    learner.update(target)
    size.value = 1000.0
    assert_allclose(ol.play(learner, [target] * 150).actions[-1], [500, 300], rtol=0.15)


@pytest.mark.parametrize("name", ON_A_SIMPLEX)
def test_an_offset_changes_no_action(name):
    costs = np.random.default_rng(1).random((30, 4)) + [0, 0.1, 0.2, 0.3]
    plain, shifted = (ol.play(ON_A_SIMPLEX[name](ol.simplex(4)), costs + c) for c in (0, 100))
    assert_allclose(shifted.actions, plain.actions, atol=1e-7)
    assert shifted.bound == pytest.approx(plain.bound, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_gradient_descent_under_a_schedule_is_the_textbook_rule(seed):
    targets = np.random.default_rng(seed).uniform(0.5, 1.5, (100, 2))
    learner = ol.GradientDescent(ol.box([0, 0], 1), eta=lambda t: 1 / (2 * t))
    run, x = ol.play(learner, map(ol.SquaredDistance, targets)), np.zeros(2)
    for t, (played, target) in enumerate(zip(run.actions, targets, strict=True), 1):
        assert_allclose(played, x, atol=1e-8)
        x = np.clip(x - 2 * (x - target) / (2 * t), 0, 1)
    assert run.regret <= run.bound < 4.5 * (1 + np.log(100))
    path = np.clip(targets, 0, 1)
    assert run.regret_against(path) <= run.bound_against(path)


@pytest.mark.parametrize(
    "make",
    [ol.AdaGrad, lambda K, **options: ol.AdaGrad(K, lazy=True, **options), ol.OnlineNewtonStep],
)
def test_the_metric_learners_take_hints_a_prior_and_forgetting(make):
    K, costs = ol.box([-1] * 3, 1), np.random.default_rng(2).normal(size=(40, 3))
    plain, hinted = ol.play(make(K), costs), ol.play(make(K, hints=costs), costs)
    assert hinted.total_loss < plain.total_loss - 5
    misled = ol.play(make(K, hints=-costs, prior=[3, 0, -1]), costs, delay=1)
    for run in (hinted, misled):
        assert_bounded(run)
    # A prior is a loss that came before the first round.
    told = make(K)
    told.update(np.array([3.0, 0, -1]))
    assert_allclose(make(K, prior=[3, 0, -1]).predict(), told.predict(), atol=1e-8)

    turning = [ol.SquaredDistance([0.8] * 3)] * 200 + [ol.SquaredDistance([-0.8] * 3)] * 12
    kept, forgot = (ol.play(make(K, forgetting=f), turning) for f in (1, 0.7))
    assert forgot.bound is None
    assert forgot.losses[-12:].sum() < kept.losses[-12:].sum()


def test_mirror_descent_keeps_its_bound_under_bad_hints():
    costs = np.random.default_rng(3).normal(size=(60, 2)) + [0.5, 0]
    for hints in (-5 * costs, np.tile([-9.0, 0], (60, 1))):
        assert_bounded(
            ol.play(ol.PrimalDual(ol.box([-1, -1], 1), ol.euclidean, 0.2, hints=hints), costs)
        )
