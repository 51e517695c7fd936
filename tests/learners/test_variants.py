"""Hints, penalties, switching, AdaGrad and Online Newton Step."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import olcvx as ol
from olcvx.learners.parts.curvature import curvature
from tests.learners.reference import (
    SOLVERS,
    assert_bound_holds,
    before_each_round,
    minimize,
    soft_threshold,
)

COSTS = np.random.default_rng(0).normal(size=(10, 4))
HINTS = np.random.default_rng(1).normal(size=(10, 4))
BOX = ol.box(-np.ones(4), 1)


@pytest.mark.parametrize(
    "hints", [HINTS, list(HINTS), pd.DataFrame(HINTS), lambda t: HINTS[t - 1]], ids=type
)
def test_a_hint_counts_as_seen(hints):
    run = ol.play(ol.RFTL(ol.simplex(4), ol.entropy, 1.0, hints=hints), COSTS)
    assert_allclose(run.actions, softmax(-before_each_round(COSTS) - HINTS, axis=1), atol=1e-5)
    assert_bound_holds(run)


def test_the_last_gradient_is_the_default_hint_and_predict_overrides_it():
    learner = ol.RFTL(ol.simplex(4), ol.entropy, 1.0, hints="last")
    learner.update(COSTS[0])
    assert_allclose(learner.predict(), softmax(-2 * COSTS[0]), atol=1e-5)
    assert_allclose(learner.predict(HINTS[0]), softmax(-COSTS[0] - HINTS[0]), atol=1e-5)
    with pytest.raises(ol.InputError, match="The hint has shape"):
        learner.predict([1, 2])
    assert_allclose(learner.predict(), softmax(-COSTS[0] - HINTS[0]), atol=1e-5)


def test_a_hint_does_not_fade_with_the_past():
    learner = ol.RFTL(ol.simplex(4), ol.entropy, 1.0, forgetting=0.5, hints="last")
    learner.update(COSTS[0])
    assert_allclose(learner.predict(HINTS[0]), softmax(-COSTS[0] / 2 - HINTS[0]), atol=1e-5)


def test_better_hints_give_a_lower_bound():
    runs = [
        ol.play(ol.RFTL(BOX, ol.euclidean, hints=COSTS + noise * HINTS), COSTS)
        for noise in (0, 0.5, 3)
    ]
    assert runs[0].regret <= runs[0].bound < 1e-6 < runs[1].bound < runs[2].bound


def test_hints_on_all_of_space():
    learner = ol.RFTL(ol.ActionSet(cp.Variable(4)), ol.euclidean, hints=COSTS)
    run = ol.play(learner, COSTS)
    assert_allclose(run.actions[0], 0, atol=1e-9)
    # Only the first round, whose hint could not be used, was a surprise.
    reach = run.learner.state.reach
    assert run.learner.eta == pytest.approx(reach / np.linalg.norm(COSTS[0]))
    assert_allclose(run.actions[1], -COSTS[:2].sum(axis=0) / np.linalg.norm(COSTS[0]), atol=1e-6)


def test_an_l1_penalty_soft_thresholds_and_is_counted():
    run = ol.play(ol.RFTL(BOX, ol.euclidean, 0.5, penalty=0.3 * cp.norm1(BOX.x)), COSTS)
    levels = 0.3 * np.arange(10)[:, None]
    expected = np.clip(-0.5 * soft_threshold(before_each_round(COSTS), levels), -1, 1)
    assert_allclose(run.actions, expected, atol=1e-9)
    assert_array_equal(run.actions == 0, expected == 0)
    assert_allclose(
        run.losses, np.sum(COSTS * expected + 0.3 * np.abs(expected), axis=1), atol=1e-8
    )
    assert run.best_loss == pytest.approx(-np.abs(soft_threshold(COSTS.sum(axis=0), 3)).sum())


def test_a_penalty_that_outweighs_every_loss_gives_exact_zeros_at_the_default_rate():
    run = ol.play(ol.RFTL(BOX, ol.euclidean, penalty=9 * cp.norm1(BOX.x)), COSTS)
    assert not run.actions.any()


def test_a_parameter_in_the_penalty():
    price = cp.Parameter(nonneg=True, value=0.25)
    learner = ol.RFTL(BOX, ol.euclidean, 1.0, penalty=price * cp.norm1(BOX.x))
    learner.update([-1, 0, 0, 0])
    assert learner.predict()[0] == pytest.approx(0.75)
    price.value = 0.5
    assert ol.play(learner, [np.zeros(4)]).losses == pytest.approx([0.5 * 0.5])


@pytest.mark.parametrize("price", [0, 0.2])
def test_adagrad_is_the_textbook_update(price):
    costs = COSTS * [1e-3, 1, 1e3, 1] * (np.abs(HINTS) > 0.4)
    costs[0] = 0
    x, squares, expected = np.zeros(4), np.zeros(4), []
    for cost in costs:
        expected.append(x)
        squares += cost**2
        rate = np.divide(0.6, np.sqrt(squares), out=np.zeros(4), where=squares > 0)
        x = np.clip(soft_threshold(x - rate * cost, rate * price), -1, 1)
    run = ol.play(ol.AdaGrad(BOX, 0.6, penalty=price * cp.norm1(BOX.x) if price else None), costs)
    assert_allclose(run.actions, expected, atol=1e-7)


def test_lazy_adagrad_is_ftrl_proximal():
    x, z, squares, expected = np.zeros(4), np.zeros(4), np.zeros(4), []
    for t, cost in enumerate(COSTS, 1):
        expected.append(x)
        z = z + cost - (np.sqrt(squares + cost**2) - np.sqrt(squares)) * x
        squares += cost**2
        x = -soft_threshold(z, 0.3 * t) / np.sqrt(squares)
    K = ol.ActionSet(cp.Variable(4))
    run = ol.play(ol.AdaGrad(K, 1, penalty=0.3 * cp.norm1(K.x), lazy=True), COSTS)
    assert_allclose(run.actions, expected, atol=1e-9)
    assert_array_equal(run.actions == 0, np.array(expected) == 0)


def test_adagrad_fits_its_rates_to_the_set_and_projects_in_its_own_norm():
    widths = np.array([1, 10, 100, 0.1])
    scaled = ol.play(ol.AdaGrad(ol.box(-widths, widths)), COSTS)
    assert_allclose(scaled.actions / widths, ol.play(ol.AdaGrad(BOX), COSTS).actions, atol=1e-6)
    K = ol.ball(4)
    learner = ol.AdaGrad(K)
    learner.update(COSTS[0])
    objective = COSTS[0] @ K.x + np.abs(COSTS[0]) @ K.x**2 / (2 * np.sqrt(2))
    assert_allclose(learner.predict(), minimize(objective, K.constraints, K.x)[0], atol=1e-5)


def test_newton_step_is_the_projected_newton_point():
    K, learner = BOX, ol.OnlineNewtonStep(BOX, beta=0.3, epsilon=2)
    A, b = 2 * np.eye(4), np.zeros(4)
    for a in COSTS[:6]:
        x = learner.predict()
        learner.update(ol.Squared(a, 3))
        g = 2 * (a @ x - 3) * a
        A, b = A + 0.3 * np.outer(g, g), b + 0.3 * g * (g @ x) - g
        expected, _ = minimize(cp.quad_form(K.x - np.linalg.solve(A, b), A), K.constraints, K.x)
        assert_allclose(learner.predict(), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_proved_curvature_holds_all_over_the_set(seed):
    rng, K = np.random.default_rng(seed), ol.simplex(4)
    a, x = rng.lognormal(0, 0.3 * seed + 0.01, size=4), rng.dirichlet(np.full(4, 0.5))
    points = np.vstack([np.eye(4), rng.dirichlet(np.full(4, 0.3), size=100)])
    for loss in (ol.LogWealth(a), ol.Squared(a, 1), ol.Logistic(a, 1), ol.Logistic(a, -1)):
        g = loss.gradient(x)
        beta, is_proved = curvature(ol.Geometry(K, ol.euclidean), loss, x, g)
        rises = (points - x) @ g
        lifts = np.array([loss.value(u) for u in points]) - loss.value(x) - rises
        assert is_proved
        assert beta > 0
        assert (lifts >= beta / 2 * rises**2 * (1 - 1e-6) - 1e-14).all()


def test_newton_step_has_logarithmic_regret_and_copes_without_curvature():
    rng = np.random.default_rng(2)
    ratios = np.column_stack([np.ones(600), np.tile([2, 0.5], 300)])
    run = ol.play(ol.OnlineNewtonStep(ol.simplex(2)), map(ol.LogWealth, ratios * [1, 1.1]))
    assert run.regret <= run.bound <= np.log(600)
    signs = rng.choice([-1.0, 1], size=400)
    run = ol.play(ol.OnlineNewtonStep(ol.box(-1, 1)), signs)
    assert run.regret <= run.bound <= 3 * np.sqrt(400)


@pytest.mark.parametrize(
    ("cost", "limit", "norm"),
    [(0.4, None, 1), (None, 0.3, 1), (0.2, 0.3, 2), (np.array([0, 0.2, 1, 0.5]), 0.5, 1)],
)
def test_switching_solves_the_step_with_the_price_and_the_limit(cost, limit, norm):
    K, start = ol.simplex(4), np.array([0.1, 0.2, 0.3, 0.4])
    learner = ol.Switching(
        ol.RFTL(K, ol.entropy, 2), cost=cost, limit=limit, norm=norm, start=start
    )
    run = ol.play(learner, COSTS[:6])
    held, price = np.vstack([start, run.actions]), 0 if cost is None else cost
    for total, last, action in zip(before_each_round(COSTS), held, run.actions, strict=False):
        objective = (
            total @ K.x + ol.entropy(K.x) / 2 + cp.norm(cp.multiply(price, K.x - last), norm)
        )
        near = [cp.norm(K.x - last, norm) <= (limit or 9)]
        assert_allclose(action, minimize(objective, K.constraints + near, K.x)[0], atol=5e-5)
    moves = np.diff(held, axis=0)
    assert np.linalg.norm(moves, norm, axis=1).max() <= (limit or 9) + 1e-15
    fees = np.linalg.norm(price * moves, norm, axis=1)
    assert_allclose(run.losses, np.sum(COSTS[:6] * run.actions, axis=1) + fees)
    assert run.best_loss == pytest.approx(COSTS[:6].sum(axis=0).min())


def test_switching_with_a_function_as_the_cost_and_around_a_penalty():
    inner = ol.RFTL(BOX, ol.euclidean, 1.0, penalty=0.1 * cp.norm1(BOX.x))
    run = ol.play(ol.Switching(inner, cost=lambda move: 1.5 * cp.sum_squares(move)), COSTS)
    pulls = 3 * run.actions[:-1] - before_each_round(COSTS)[1:]
    expected = soft_threshold(pulls, 0.1 * np.arange(1, 10)[:, None]) / 4
    assert_allclose(run.actions[1:], expected.clip(-1, 1), atol=1e-6)


def test_a_limit_on_ftl_and_on_a_set_that_moves_away():
    floor, x = cp.Parameter(value=-1.0), cp.Variable()
    learner = ol.Switching(ol.FTL(ol.ActionSet(x, [x >= floor, x <= 1])), limit=0.25)
    assert_allclose(ol.play(learner, [1, 1, 1]).actions, [0, -0.25, -0.5], atol=1e-7)
    floor.value = 0.5
    with pytest.raises(ol.EmptySetError, match="within limit=0.25"):
        learner.predict()
    floor.value = -0.3
    assert learner.predict() == pytest.approx(-0.3)


VARIANTS = {
    "optimistic": lambda K: ol.RFTL(K, ol.euclidean, hints="last"),
    "hints": lambda K: ol.RFTL(K, ol.euclidean, 0.5, hints=np.tile(HINTS, (3, 1))),
    "penalized": lambda K: ol.RFTL(K, ol.euclidean, penalty=0.3 * cp.norm1(K.x)),
    "AdaGrad": lambda K: ol.AdaGrad(K),
    "AdaGrad, penalty": lambda K: ol.AdaGrad(K, 0.2, penalty=0.3 * cp.norm1(K.x)),
    "AdaGrad, lazy": lambda K: ol.AdaGrad(K, penalty=0.3 * cp.norm1(K.x), lazy=True),
    "ONS": lambda K: ol.OnlineNewtonStep(K),
    "ONS, large beta": lambda K: ol.OnlineNewtonStep(K, beta=30),
    "switching": lambda K: ol.Switching(ol.PrimalDual(K, ol.euclidean), cost=0.5),
    "turnover": lambda K: ol.Switching(ol.OnlineNewtonStep(K), limit=0.1),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", VARIANTS)
def test_the_bound_holds_against_an_adaptive_adversary_in_one_run_and_the_next(name, seed):
    rng = np.random.default_rng(seed)
    K = BOX.where(rng.normal(size=(3, 4)) @ BOX.x <= 0.5)
    learner = VARIANTS[name](K)
    for drift in rng.normal(size=(2, 4)):

        def adversary(t, action, drift=drift):
            a = drift + np.sign(action) * rng.random(4)
            return [a, ol.Squared(a, -1), ol.Logistic(a, -1)][seed]

        assert_bound_holds(ol.play(learner, adversary, 8))


@pytest.mark.parametrize("name", VARIANTS)
def test_a_saved_pickled_or_copied_learner_goes_on_the_same(name, tmp_path):
    losses = list(map(ol.Squared, COSTS, HINTS[:, 0]))
    learner, loaded = VARIANTS[name](BOX), VARIANTS[name](ol.box(-np.ones(4), 1))
    first = ol.play(learner, losses[:5])
    learner.save(tmp_path / "state")
    loaded.load(tmp_path / "state")
    twins = [loaded, copy.deepcopy(learner), *pickle.loads(pickle.dumps([learner, first.learner]))]
    expected = ol.play(learner, losses[5:])
    for twin in twins:
        run = ol.play(twin, losses[5:])
        assert_allclose(run.actions, expected.actions, atol=1e-9)
        assert run.bound == pytest.approx(expected.bound)


def test_a_state_is_refused_under_other_options(tmp_path):
    for saved, other, name in [
        (ol.AdaGrad(BOX), ol.AdaGrad(BOX, lazy=True), "lazy"),
        (ol.OnlineNewtonStep(BOX), ol.OnlineNewtonStep(BOX, beta=1), "beta"),
        (ol.RFTL(BOX, ol.euclidean), ol.RFTL(BOX, ol.euclidean, forgetting=0.9), "forgetting"),
        (*(ol.Switching(ol.AdaGrad(BOX), cost=cost) for cost in (1, 2)), "cost"),
    ]:
        saved.save(tmp_path / "state")
        with pytest.raises(ol.InputError, match=name):
            other.load(tmp_path / "state")


def test_a_run_pickles_without_its_lambdas_and_says_so():
    run = ol.play(ol.RFTL(BOX, ol.euclidean, lambda t: 1, hints=lambda t: None), COSTS)
    twin = pickle.loads(pickle.dumps(run))
    assert twin.bound == pytest.approx(run.bound)
    run.learner.update(COSTS[0])
    with pytest.raises(ol.DeclarationError, match="left out when this run was pickled"):
        twin.learner.update(COSTS[0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ol.RFTL(BOX, ol.euclidean, hints=iter(HINTS)), "must be a sequence"),
        (lambda: ol.RFTL(BOX, ol.euclidean, hints=HINTS[:, :2]), "hint for round 1"),
        (lambda: ol.RFTL(BOX, ol.euclidean, penalty=-cp.norm1(BOX.x)), "concave"),
        (lambda: ol.AdaGrad(BOX, -1), "eta must be"),
        (lambda: ol.OnlineNewtonStep(ol.simplex(2001)), "Use AdaGrad"),
        (lambda: ol.Switching(BOX, limit=1), "takes a learner"),
        (lambda: ol.Switching(ol.AdaGrad(BOX)), "a cost, a limit, or both"),
        (lambda: ol.Switching(ol.AdaGrad(BOX), cost=[1, 1, -1, 1]), "negative"),
        (lambda: ol.Switching(ol.AdaGrad(BOX), cost=lambda d: cp.norm1(d - 1)), "0 for no move"),
        (lambda: ol.Switching(ol.AdaGrad(BOX), limit=1, start=np.full(4, 2)), "outside K"),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(make, message):
    with pytest.raises(ol.OlcvxError, match=message):
        make()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("penalty", [cp.norm1, lambda x: cp.norm(x[:2]) + cp.norm(x[2:])])
def test_zeros_are_exact_whichever_solver_takes_the_step(penalty, solver):
    x = cp.Variable(4)
    K = ol.ActionSet(x, [cp.norm(x) <= 1, cp.norm(x - 0.1) <= 0.9])
    costs = np.random.default_rng(0).normal([-1, -1, 0, 0], 0.05, size=(10, 4))
    options = {"penalty": 0.3 * penalty(x), "solver": solver}
    for learner in (ol.RFTL(K, ol.euclidean, **options), ol.AdaGrad(K, **options)):
        run = ol.play(learner, costs)
        assert_array_equal(learner.predict() == 0, [False, False, True, True])
        assert_bound_holds(run)


@pytest.mark.parametrize(
    ("width", "penalty"), [(1.0, cp.sum_squares), (1e-9, lambda x: 1e-12 * cp.norm1(x))]
)
def test_a_small_entry_is_not_taken_for_a_zero(width, penalty):
    learner = ol.RFTL(ol.box(-width, width), ol.euclidean, 1.0, penalty=penalty)
    learner.update(-3e-9)
    assert learner.predict() == pytest.approx(1e-9, rel=1e-6, abs=0)


def test_hints_are_matched_to_losses_by_their_labels():
    costs = pd.DataFrame({"tram": [1.0, 0, 5], "bus": [0.0, 3, 0]})
    learner = ol.RFTL(ol.simplex(2), ol.entropy, hints=costs[["bus", "tram"]])
    assert_allclose(ol.play(learner, costs).losses, 0, atol=1e-12)


@pytest.mark.parametrize(
    "make", [lambda K: ol.RFTL(K, ol.euclidean), ol.AdaGrad, ol.OnlineNewtonStep]
)
def test_a_default_rate_fits_the_parameters_of_the_first_round(make):
    x, budget = cp.Variable(4), cp.Parameter(value=1.0)
    K = ol.ActionSet(x, [cp.abs(x) <= budget])
    early = make(K)
    budget.value = 1000.0
    assert_allclose(ol.play(early, COSTS).actions, ol.play(make(K), COSTS).actions, atol=1e-6)


def test_a_parameter_shaped_like_x_is_a_linear_loss():
    today = cp.Parameter(4, value=COSTS[0])
    run = ol.play(ol.FTL(BOX), [today])
    assert run.best_loss == pytest.approx(-np.abs(COSTS[0]).sum())


def test_a_switching_cost_refuses_a_parameter_that_it_would_not_follow():
    fee = cp.Parameter(nonneg=True, value=0.1, name="fee")
    with pytest.raises(ol.DeclarationError, match="parameter fee"):
        ol.Switching(ol.RFTL(BOX, ol.euclidean), cost=lambda move: fee * cp.norm1(move))
