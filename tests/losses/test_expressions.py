"""Losses given as CVXPY expressions, against plain CVXPY on the same data."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.losses import LossSum, as_loss
from tests.learners.reference import minimize

TALL = np.random.default_rng(0).normal(size=(30, 3))
# Each takes x, a positive vector and a positive number. These become built-in losses.
ROWS = [
    lambda x, a, c: cp.square(a @ x - c) + 0.1 * cp.sum_squares(x),
    lambda x, a, c: c * cp.norm(x - a) ** 2 - a @ x + c,
    lambda x, a, c: cp.sum_squares(cp.multiply(a, x) - c) / 3,
    lambda x, a, c: cp.quad_form(x - a, TALL[:2].T @ TALL[:2]),
    lambda x, a, c: cp.quad_over_lin(TALL @ cp.multiply(a, x) - 1, c),
    lambda x, a, c: cp.mean(cp.abs(sp.csr_array(TALL) @ (x - a))),
    lambda x, a, c: cp.pos(1 - c * (a @ x)) + cp.norm1(x - a / 3),
    lambda x, a, c: cp.maximum(0.9 * (c - a @ x), 0.1 * (a @ x - c)),
    lambda x, a, c: -a @ cp.minimum(x, a / 2) + cp.sum(cp.maximum(0.3, x)),
    lambda x, a, c: cp.huber(a @ x - 2 * c, 0.3) + a @ cp.huber(x - a, c),
    lambda x, a, c: cp.logistic(c - a @ x) - cp.sum(cp.log(x + a)),
]
# These make one tree for all the rounds.
STACKED = [
    lambda x, a, c: c * cp.norm(x - a),
    lambda x, a, c: cp.square(cp.pos(c - a @ x)) + cp.exp(x[0] - a[1]),
    lambda x, a, c: cp.log_sum_exp(cp.multiply(a, x)) - x[0] / 4,
    lambda x, a, c: a @ cp.abs(x - a) ** 1.5,
    lambda x, a, c: cp.max(cp.abs(x - a) + c) + cp.sum(cp.kl_div(x, a)),
    lambda x, a, c: cp.sum(cp.maximum(x, a, 2 * x[0])) - cp.sqrt(cp.min(x + a)),
]
OTHERS = [
    lambda x, a, c: cp.sum_largest(x - a, 2),
    lambda x, a, c: cp.quad_over_lin(x[:2] - a[:2], x[2] + c),
    lambda x, a, c: cp.sum(cp.norm(cp.vstack([x - a, x]), axis=1)),
]


@pytest.mark.parametrize("make", [*ROWS, *STACKED, *OTHERS])
def test_one_expression_whose_parameters_change(make):
    K, rng = ol.box(np.full(3, 0.01), 1), np.random.default_rng(1)
    a, c = cp.Parameter(3, nonneg=True), cp.Parameter(nonneg=True)
    rounds = list(zip(rng.uniform(0.1, 1, (5, 3)), rng.uniform(0.3, 1, 5), strict=True))
    loss, plain = make(K.x, a, c), [make(K.x, *numbers) for numbers in rounds]

    def given():
        for a.value, c.value in rounds:
            yield loss

    ours, theirs = (ol.play(ol.RFTL(K, ol.euclidean), each) for each in (given(), plain))
    assert_allclose(ours.actions, theirs.actions)
    for K.x.value, term, paid in zip(ours.actions, plain, ours.losses, strict=True):
        assert paid == pytest.approx(term.value)
    least = minimize(sum(plain), K.constraints, K.x)[1]
    assert [ours.best_loss, theirs.best_loss] == pytest.approx([least] * 2, abs=1e-6)
    total = LossSum(3).plus(as_loss(K, loss), summarize=True)
    total = total.plus(as_loss(K, plain[-1]), summarize=True)
    assert total.value(K.x.value) == pytest.approx(2 * plain[-1].value)
    assert pickle.loads(pickle.dumps(total)).value(K.x.value) == pytest.approx(2 * plain[-1].value)
    trees = [len(rest.expression(K.x).args) for _, rest in total.stacks()[1]]
    assert trees == [] if make in ROWS else set(trees) == {1}


SHAPED = [
    lambda X, A, c: cp.sum(cp.maximum(X, A) - cp.minimum(c, X)) / c + cp.norm1(X - A),
    lambda X, A, c: cp.log_sum_exp(X + c) + cp.sum(cp.log_sum_exp(X, axis=0)) + cp.sum_squares(X),
    lambda X, A, c: cp.sum(cp.exp(X[0, 0] + A) + cp.abs(X / A) + cp.logistic(X - A[:1])),
    lambda X, A, c: cp.quad_form(A @ X[0] - c, np.eye(2) + 1) + X[1] @ A[0] + cp.sum(X[:, :1] * c),
    lambda X, A, c: cp.sum(cp.exp(cp.sum(X, keepdims=True) / 9 + A)) + cp.sum(cp.pos(X[:1] - A)),
]


@pytest.mark.parametrize("make", SHAPED)
def test_values_and_slopes_over_matrices_and_broadcasts(make):
    K, rng = ol.box(-np.ones((2, 3)), 1), np.random.default_rng(2)
    A, c = cp.Parameter((2, 3), pos=True), cp.Parameter(pos=True)
    term = make(K.x, A, c)

    def plain(point):
        K.x.value = point.reshape(2, 3)
        return term.value

    for _ in range(3):
        A.value, c.value, x = rng.uniform(0.1, 1, (2, 3)), rng.uniform(0.1, 1), rng.normal(size=6)
        loss = as_loss(K, term)
        assert loss.value(x) == pytest.approx(plain(x), rel=1e-12)
        slopes = [(plain(x + move) - plain(x - move)) / 2e-6 for move in 1e-6 * np.eye(6)]
        assert_allclose(loss.gradient(x), slopes, rtol=1e-6, atol=1e-6)


def test_a_loss_that_does_not_depend_on_x_gets_a_warning():
    learner, p = ol.RFTL(ol.simplex(2), ol.entropy), cp.Parameter(2, value=[1, 2])
    for loss in (p @ learner.predict(), cp.square(p[0]), ol.Hinge([1, 1], 1) + cp.sum(p)):
        with pytest.warns(ol.OlcvxWarning, match="does not depend on x"):
            learner.update(loss)


@pytest.mark.parametrize("value", [0.5, [0.5], [0.5, -2]])
def test_a_parameter_is_read_as_its_value(value):
    K, p = ol.box(-np.ones(np.shape(value)), 1), cp.Parameter(np.shape(value))
    with pytest.raises(ol.InputError, match="no value"):
        ol.FTL(K).update(p)
    p.value = value
    ours, theirs = (ol.play(ol.RFTL(K, ol.euclidean, 1), iter([loss] * 2)) for loss in (p, value))
    assert_allclose(ours.actions, theirs.actions)
    assert ours.regret == theirs.regret > 0


def resumed(K, first, second, path):
    learner, successor = ol.FTL(K), ol.FTL(K)
    learner.update(first)
    learner.save(path / "state")
    successor.load(path / "state")
    successor.update(second)
    return successor.predict()


def test_a_subclass_of_an_atom_is_stored_as_itself(tmp_path):
    X = cp.Variable((3, 3), symmetric=True)
    K, square = ol.ActionSet(X, [cp.abs(X) <= 5]), cp.sum_squares(X - np.diag([3, 2, 1]))
    action = resumed(K, cp.lambda_sum_largest(X, 2) + square, square, tmp_path)
    assert_allclose(action, np.diag([2.75, 1.75, 1]), atol=1e-4)


@pytest.mark.parametrize("p", [1.0015, 1.0004])
def test_an_exact_power_stays_exact(p, tmp_path):
    K = ol.box(0, 10)
    loss = cp.power(K.x, p, approx=False) - p * 5 ** (p - 1) * K.x
    assert resumed(K, loss, 0, tmp_path) == pytest.approx(5, abs=1e-3)


def test_what_cannot_be_stored_exactly_is_refused_at_save(tmp_path):
    class Doubled(cp.exp):
        def numeric(self, values):
            return 2 * np.exp(values[0])

    from olcvx.storage import formulas

    K = ol.simplex(2)
    with pytest.raises(formulas.UnknownAtom, match="Doubled"):
        formulas.to_steps(Doubled(K.x[0]), K.layout)
    with pytest.raises(ol.InputError, match="Cannot save.*Dotsort|dotsort"):
        resumed(K, cp.dotsort(K.x, [1, 2]), [0, 0], tmp_path)
    assert not (tmp_path / "state").exists()
