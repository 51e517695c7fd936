"""The best fixed action, and the losses that it is found from."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import linprog, nnls
from scipy.optimize import minimize as descend
from scipy.special import expit

import olcvx as ol
from olcvx.losses import Hindsight, LossSum, as_loss
from tests.learners.reference import minimize


class Still(ol.Learner):
    """Plays one point, so that a test pays for hindsight alone."""

    def __init__(self, K, point=0.0):
        super().__init__(K)
        self.point = np.zeros(K.layout.size) + point

    def next_action(self):
        return self.point

    def observe(self, loss, action):
        pass


@pytest.mark.parametrize("units", [[1e-6] * 3, [1e6] * 3, [1e-2, 1, 1e2], [1e-6, 1, 1e6]])
def test_the_units_of_the_features_do_not_matter(units):
    rng, K = np.random.default_rng(0), ol.ActionSet(cp.Variable(3))
    A = rng.normal(size=(60, 3))
    y = A @ [1, 2, 3] + 3 * rng.normal(size=60)
    fit, (least,), *_ = np.linalg.lstsq(A, y)
    for make in (ol.Squared, lambda a, y: cp.square(a @ K.x - y)):
        run = ol.play(Still(K), map(make, A * units, y))
        assert run.best_loss == pytest.approx(least, rel=1e-9)
        assert_allclose(run.best_action * units, fit, rtol=1e-5)
    least = descend(lambda w: np.logaddexp(0, -np.sign(y) * (A @ w)).sum(), np.zeros(3)).fun
    run = ol.play(Still(K), map(ol.Logistic, A * units, np.sign(y)))
    assert run.best_loss == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("attributes", [{"nonneg": True}, {"bounds": [0, None]}])
def test_a_constraint_holds_among_features_of_very_different_units(attributes):
    rng, units = np.random.default_rng(0), np.array([1e-6, 1, 1e6])
    A = rng.normal(size=(60, 3))
    y = A @ [1, -2, 3] + rng.normal(size=60)
    fit, distance = nnls(A, y)
    run = ol.play(Still(ol.ActionSet(cp.Variable(3, **attributes))), map(ol.Squared, A * units, y))
    assert run.best_loss == pytest.approx(distance**2, rel=1e-9)
    assert_allclose(run.best_action * units, fit, atol=1e-6)


@pytest.mark.parametrize("q", [0.5, 0.9])
def test_quantile_regression_is_certified_with_no_conic_solver(q, monkeypatch):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(2000, 20))
    y = A @ rng.normal(0, 0.5, 20) + rng.normal(size=2000)
    dual = linprog(-y, A_eq=A.T, b_eq=np.zeros(20), bounds=(q - 1, q))
    K = ol.box(np.full(20, -3), 3)
    monkeypatch.delattr(Hindsight, "_in_one_step")
    total = LossSum(20).plus(as_loss(K, ol.Pinball(A, y, q)))
    best = Hindsight(K.geometry).best(total)
    assert_allclose(best.point, -dual.eqlin.marginals, atol=1e-6)
    assert total.value(best.point) + dual.fun <= best.gap + 1e-9 <= -1e-6 * dual.fun


@pytest.mark.parametrize("seed", range(3))
def test_ftl_plays_the_shortest_fit_while_the_rows_leave_a_tie(seed):
    rng, x = np.random.default_rng(seed), cp.Variable(8)
    A, y = rng.normal(size=(10, 8)), rng.normal(size=10)
    A[0, 1], A[:, 7] = 1e-4, 2 * A[:, 6]
    free, positive = ol.FTL(ol.ActionSet(x)), ol.FTL(ol.ActionSet(x, x >= 0))
    for t in range(1, 11):
        for learner in (free, positive):
            learner.update(ol.Squared(A[t - 1], y[t - 1]))
        assert_allclose(free.predict(), np.linalg.lstsq(A[:t], y[:t], rcond=1e-10)[0], atol=1e-4)
        fitted = A[:t] @ nnls(A[:t], y[:t])[0]
        shortest = nnls(np.vstack([1e6 * A[:t], np.eye(8)]), np.append(1e6 * fitted, np.zeros(8)))
        assert_allclose(positive.predict(), shortest[0], atol=1e-4)


def test_numbers_far_from_the_origin():
    y = 1e8 + np.random.default_rng(1).normal(size=200)
    run = ol.play(ol.FTL(ol.box(0, 2e8)), map(ol.SquaredDistance, y))
    assert run.best_action == pytest.approx(y.mean(), abs=1e-4)
    assert run.best_loss == pytest.approx(200 * y.var(), rel=1e-6)


def test_thousands_of_expression_losses():
    K, y = ol.box(-9, 9), np.random.default_rng(2).normal(size=2001)
    run = ol.play(Still(K), [cp.abs(K.x - value) for value in y])
    assert run.best_action == pytest.approx(np.median(y), abs=1e-5)


@pytest.mark.parametrize(
    ("make", "is_built_in"),
    [
        (lambda a, x: -cp.log(a @ x), True),
        (lambda a, x: cp.logistic(-(x @ (a - 1))), True),
        (lambda a, x: -cp.log(a[None] @ x), True),
        (lambda a, x: -cp.log(1 + a @ x), True),
        (lambda a, x: -cp.log1p(a @ x), True),
        (lambda a, x: -cp.log(cp.min(cp.multiply(a, x))), False),
        (lambda a, x: cp.logistic(cp.abs((a - 1) @ x)), False),
    ],
)
def test_an_expression_is_taken_for_a_built_in_loss_only_if_it_is_one(make, is_built_in):
    K = ol.simplex(3)
    losses = [make(a, K.x) for a in np.random.default_rng(4).uniform(0.1, 2, size=(8, 3))]
    run = ol.play(ol.FTL(K), losses)
    _, least = minimize(sum(losses), K.constraints, K.x)
    assert run.best_loss == pytest.approx(least, abs=1e-7)
    kept = LossSum(3).plus(as_loss(K, losses[0]), summarize=True).others
    assert kept[0][1]._has_hessian_ == is_built_in


def test_losses_of_every_kind_in_one_run():
    K, (a, b, c) = ol.simplex(3), np.random.default_rng(3).uniform(size=(3, 3))
    x = K.x
    given = [a, ol.SquaredDistance(b), ol.Squared(c, 0.2), ol.Logistic(a, 1), ol.LogWealth(b)]
    plain = a @ x + cp.sum_squares(x - b) + (c @ x - 0.2) ** 2 + cp.logistic(-a @ x) - cp.log(b @ x)
    for extra in ([], [cp.max(x)]):
        best, least = minimize(plain + sum(extra), K.constraints, x)
        run = ol.play(Still(K, 1 / 3), given + extra)
        assert run.best_loss == pytest.approx(least, abs=1e-8)
        assert_allclose(run.best_action, best, atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [np.array, ol.SquaredDistance, lambda y: ol.Logistic(y, -1)],
    ids=["linear", "distance", "logistic"],
)
@pytest.mark.parametrize("R", [ol.entropy, ol.tsallis, lambda x: cp.sum(x**1.5)])
def test_the_best_action_stays_in_the_regularizers_domain(R, make):
    data = np.array([1.0, -1]) * (-1 if make is ol.SquaredDistance else 1)
    with pytest.warns(ol.OlcvxWarning, match="domain cuts K"):
        run = ol.play(ol.RFTL(ol.box([-1, -1], [1, 1]), R), [make(data)] * 2)
    assert_allclose(run.best_action, [0, 1], atol=1e-4)


def test_separable_data_on_all_of_space_has_a_loss_near_zero():
    A = np.random.default_rng(4).normal(size=(30, 2))
    run = ol.play(Still(ol.ActionSet(cp.Variable(2))), map(ol.Logistic, A, np.sign(A[:, 0])))
    assert 0 <= run.best_loss < 1e-6


def test_more_assets_than_newtons_method_takes():
    K, ratios = ol.simplex(520), np.random.default_rng(5).lognormal(0, 0.3, size=(40, 520))
    _, least = minimize(-cp.sum(cp.log(ratios @ K.x)), K.constraints, K.x)
    run = ol.play(Still(K, 1 / 520), map(ol.LogWealth, ratios))
    assert run.best_loss == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda x, a: 3 * cp.sum_squares(x - a) + 1,
        lambda x, a: cp.square(a @ x - 2) + 0.1 * x[0],
        lambda x, a: cp.quad_form(x - a, np.outer(a, a) + np.diag([1, 0, 2])),
    ],
)
def test_ftl_keeps_quadratic_expressions_as_a_summary(make, tmp_path):
    K = ol.box(-np.ones(3), 1)
    losses = [make(K.x, a) for a in np.random.default_rng(6).normal(size=(6, 3))]
    learner, successor = ol.FTL(K), ol.FTL(K)
    run = ol.play(learner, losses)
    learner.save(tmp_path / "state")  # which refuses expressions
    successor.load(tmp_path / "state")
    assert_allclose(successor.predict(), minimize(sum(losses), K.constraints, K.x)[0], atol=1e-5)
    assert run.regret <= run.bound


ROW = np.array([0, 1.5, 0, -2.0])
SPARSE_ROWS = {
    "1-D": sp.csr_array(ROW),
    "1-D coo": sp.coo_array(ROW),
    "1 x n": sp.csr_array(ROW[None]),
    "row of a matrix": sp.csr_matrix([np.ones(4), ROW])[1],
    "lil": sp.lil_matrix(ROW[None]),
    "repeated entry": sp.csr_array(([1, 0.5, -2], [1, 1, 3], [0, 3]), shape=(1, 4)),
    "Series": pd.Series(ROW, index=list("abcd")),
}


@pytest.mark.parametrize("name", SPARSE_ROWS)
@pytest.mark.parametrize(
    "make",
    [lambda a: a, ol.SquaredDistance, lambda a: ol.Squared(a, 1), lambda a: ol.Logistic(a, 1)],
)
def test_sparse_rows_and_series_mean_what_arrays_do(make, name):
    K = ol.box(-np.ones(4), 1)
    dense = ol.play(ol.RFTL(K, ol.euclidean), [make(ROW), make(ROW[::-1])])
    run = ol.play(ol.RFTL(K, ol.euclidean), [make(SPARSE_ROWS[name]), make(ROW[::-1])])
    assert_allclose(run.losses, dense.losses, atol=1e-9)
    assert run.best_loss == pytest.approx(dense.best_loss, abs=1e-7)


def test_a_series_in_another_order_is_put_in_the_first():
    prices = pd.Series([1.5, 1.0, 0.5], index=["a", "b", "c"])
    for wrap in (lambda learner: learner, lambda learner: ol.Switching(learner, limit=2)):
        learner, twin = (wrap(ol.RFTL(ol.simplex(3), ol.entropy, 1.0)) for _ in range(2))
        ol.play(learner, [ol.LogWealth(prices), ol.LogWealth(prices[["c", "a", "b"]])])
        ol.play(twin, [ol.LogWealth(prices.to_numpy())] * 2)
        assert_allclose(learner.predict(), twin.predict(), atol=1e-12)


def test_sparse_data_is_checked_and_copied():
    K, row = ol.simplex(4), sp.csr_array(ROW)
    loss = as_loss(K, ol.Squared(row, 0))
    row.data[:] = np.nan
    assert loss.value(np.ones(4)) == 0.25
    with pytest.raises(ol.InputError, match="NaN at index 1"):
        ol.Logistic(row, 1)
    with pytest.raises(ol.InputError, match=r"shape \(2, 2\)"):
        as_loss(K, ol.Logistic(sp.csr_array(ROW.reshape(2, 2)), 1))
    assert as_loss(K, sp.csr_array((1, 4))).gradient(np.ones(4)).dtype == float


@pytest.mark.parametrize("kind", [ol.Squared, ol.Logistic, lambda a, y: a])
def test_rows_of_100_000_features_stay_sparse(kind):
    K = ol.ActionSet(cp.Variable(100_000))
    rows = sp.random_array((20, 100_000), density=1e-4, format="csr", rng=0)
    assert len(pickle.dumps([as_loss(K, kind(row, 1)) for row in rows])) < 20_000


def test_hindsight_over_many_sparse_features_with_signs_and_a_penalty():
    rng, size, rounds, price = np.random.default_rng(7), 20_000, 150, 2e-3
    columns = np.minimum(rng.zipf(1.3, size=(rounds, 6)), size) - 1
    A = sp.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(rounds + 1) * 6), (rounds, size)
    )
    y = np.where(rng.random(rounds) < expit(A @ rng.normal(size=size)), 1, -1)
    x = cp.Variable(size)
    learner = ol.AdaGrad(ol.ActionSet(x, [x[:10] >= 0]), penalty=price * cp.norm1(x), lazy=True)
    run = ol.play(learner, map(ol.Logistic, A, y), keep=False)
    tracemalloc.start()
    best_loss = run.best_loss
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * size * rounds  # one dense copy of the features
    used = np.unique(columns)
    w = cp.Variable(used.size)
    fit = cp.sum(cp.logistic(-cp.multiply(y, A[:, used] @ w))) + rounds * price * cp.norm1(w)
    assert best_loss == pytest.approx(minimize(fit, [w[used < 10] >= 0], w)[1], rel=1e-7)
    assert run.regret <= run.bound


@pytest.mark.parametrize("unit", [1e-6, 1, 1e7])
@pytest.mark.parametrize("is_ball", [True, False])
def test_kinks_over_many_sparse_features_need_no_conic_solver(is_ball, unit, monkeypatch):
    rng, x = np.random.default_rng(3), cp.Variable(600)
    A, y = sp.random_array((60, 600), density=0.02, format="csr", rng=rng), rng.normal(size=60)
    fit = cp.sum(cp.pos(1 - cp.multiply(np.sign(y), A @ x))) + 0.5 * cp.norm1(A @ x - y)
    ridge = 0 if is_ball else 3
    fit += ridge * cp.sum_squares(x)
    least = minimize(fit, [cp.norm(x) <= 2 if is_ball else cp.abs(x) <= 0.1], x)[1]
    K = ol.ball(600, 2 * unit) if is_ball else ol.box(np.full(600, -0.1 * unit), 0.1 * unit)
    loss = ol.Hinge(A / unit, np.sign(y)) + 0.5 * ol.Absolute(A / unit, y)
    loss += ridge / unit**2 * ol.SquaredDistance(np.zeros(600))
    total = LossSum(600).plus(as_loss(K, loss))
    monkeypatch.delattr(Hindsight, "_in_one_step")
    best = Hindsight(K.geometry).best(total)
    assert K.contains(best.point)
    assert total.value(best.point) - least <= min(best.gap + 1e-7, 2e-6 * least)


SETS = {
    "box": lambda x: [cp.abs(x) <= 1],
    "capped": lambda x: [x >= 0, cp.sum(x) == 1, x[0] <= 0.2],
    "ball": lambda x: [cp.norm(x) <= 0.7],
    "space": lambda x: [],
}
# Losses of x for the data A and y, where x is in these units.
SCALED = {
    "squared": lambda A, y, x, units: map(ol.Squared, A / units, y),
    "logistic": lambda A, y, x, units: map(ol.Logistic, A / units, np.sign(y)),
    "absolute": lambda A, y, x, units: map(ol.Absolute, A / units, y),
    "both": lambda A, y, x, units: [
        ol.Hinge(a / units, np.sign(b)) + ol.Logistic(a / units, 1)
        for a, b in zip(A, y, strict=True)
    ],
    "norm": lambda A, y, x, units: [cp.norm(x / units - a) for a in A],
}
PLAIN = {
    "squared": lambda A, y, x: cp.sum_squares(A @ x - y),
    "logistic": lambda A, y, x: cp.sum(cp.logistic(-cp.multiply(np.sign(y), A @ x))),
    "absolute": lambda A, y, x: cp.norm1(A @ x - y),
    "both": lambda A, y, x: cp.sum(
        cp.pos(1 - cp.multiply(np.sign(y), A @ x)) + cp.logistic(-A @ x)
    ),
    "norm": lambda A, y, x: sum(cp.norm(x - a) for a in A),
}


@pytest.mark.parametrize("kind", SCALED)
@pytest.mark.parametrize("rules", SETS)
def test_the_best_action_and_ftl_have_no_unit(rules, kind):
    rng, x = np.random.default_rng(8), cp.Variable(3)
    A = rng.normal(size=(24, 3))
    y = A @ [0.5, -1, 0.3] + 2 * rng.normal(size=24)
    best, least = minimize(PLAIN[kind](A, y, x), SETS[rules](x), x)
    for units in map(np.array, ([1e-6] * 3, [1e7] * 3, [1e-6, 1, 1e7])):
        K = ol.ActionSet(x, SETS[rules](x / units))
        losses, learner = list(SCALED[kind](A, y, x, units)), ol.FTL(K)
        run = ol.play(Still(K, K.argmin(np.zeros(3))), losses)
        assert run.best_loss == pytest.approx(least, rel=1e-7)
        ol.play(learner, [sum(losses[:20]), sum(losses[20:])])
        assert_allclose([run.best_action, learner.predict()] / units, [best] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "regret"),
    [
        (lambda K: ol.RFTL(K, cp.norm(K.x) ** 3, eta=1), 1.4),
        (
            lambda K: ol.RFTL(K, cp.sum(cp.abs(K.x) ** 1.5), eta=1, penalty=0.1 * cp.norm1(K.x)),
            1.2,
        ),
    ],
)
def test_the_domain_of_a_composed_regularizer_stays_convex(make, regret):
    assert ol.play(make(ol.box([-1, -1], 1)), [[0.6, -0.8]]).regret == pytest.approx(regret)
    assert ol.play(make(ol.box([-1, -1], 1)), [ol.Absolute([1, 1], 3)]).regret > 0.7


def test_the_best_action_under_a_penalty_in_large_units():
    s, x = 1e7, cp.Variable(4)
    K = ol.ActionSet(x, [x >= 0, cp.sum(x) == s, cp.tv(x) <= 0.3 * s])
    learner = ol.RFTL(K, ol.euclidean, eta=s * s, penalty=0.1 / s * cp.norm1(x))
    run = ol.play(learner, [np.arange(4) / s] * 4)
    assert_allclose(run.best_action / s, [0.4, 0.4, 0.1, 0.1], atol=1e-6)
    assert run.regret == pytest.approx(0.6, abs=1e-6)
