"""Each kind of loss, alone, in batches and in sums, against the same thing written in CVXPY."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.losses import as_loss
from tests.learners.reference import minimize
from tests.losses.test_hindsight import Still

# How to make each kind from a row and a sign, and what it is in CVXPY.
KINDS = {
    "squared": (ol.Squared, lambda a, y, x: (a @ x - y) ** 2),
    "absolute": (lambda a, y: ol.Absolute(a, y / 3), lambda a, y, x: cp.abs(a @ x - y / 3)),
    "pinball": (
        lambda a, y: ol.Pinball(a, y, 0.8),
        lambda a, y, x: cp.maximum(0.8 * (y - a @ x), 0.2 * (a @ x - y)),
    ),
    "hinge": (ol.Hinge, lambda a, y, x: cp.pos(1 - y * (a @ x))),
    "logistic": (ol.Logistic, lambda a, y, x: cp.logistic(-y * (a @ x))),
    "wealth": (lambda a, y: ol.LogWealth(abs(a)), lambda a, y, x: -cp.log(abs(a) @ x)),
    "distance": (lambda a, y: ol.SquaredDistance(a), lambda a, y, x: cp.sum_squares(x - a)),
}


def data(rows=12, size=4, seed=0):
    rng = np.random.default_rng(seed)
    return 2 * rng.normal(size=(rows, size)), rng.choice([-1.0, 1.0], rows)


def assert_same_function(loss, expression, x, point):
    x.value = point.reshape(x.shape)
    assert loss.value(point) == pytest.approx(expression.value)
    assert loss._values_at_(np.array([point, point])) == pytest.approx(np.full(2, expression.value))
    assert loss.expression(cp.vec(x, order="C")).value == pytest.approx(expression.value)
    steps = 1e-6 * np.eye(point.size)
    slopes = [(loss.value(point + step) - loss.value(point - step)) / 2e-6 for step in steps]
    assert_allclose(loss.gradient(point), slopes, atol=1e-5)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_and_a_batch_are_what_their_formula_says(kind, form):
    (make, plain), K, (A, y) = KINDS[kind], ol.simplex(4), data()
    point, terms = (
        np.array([0.1, 0.2, 0.3, 0.4]),
        [plain(*row, K.x) for row in zip(A, y, strict=True)],
    )
    assert_same_function(make(A[0], y[0]), terms[0], K.x, point)
    assert_same_function(as_loss(K, make(form(A[:1]), y[:1])), terms[0], K.x, point)
    assert_same_function(make(form(A), y), sum(terms), K.x, point)
    assert_same_function(as_loss(K, make(form(A), y)), sum(terms), K.x, point)


@pytest.mark.parametrize("kind", KINDS)
def test_ftl_on_rows_batches_and_multiples_resumes_from_a_file(kind, tmp_path):
    (make, plain), K, (A, y) = KINDS[kind], ol.box(np.full(4, 0.05), 1), data(30)
    losses = [make(A[0], y[0]), 2.5 * make(sp.csr_array(A[1:25]), y[1:25]), make(A[25], y[25]) / 4]
    weights = [1, *[2.5] * 24, 0.25, *[1] * 4]
    learner, successor = ol.FTL(K), ol.FTL(K)
    run = ol.play(learner, pickle.loads(pickle.dumps(losses)))
    assert run.regret <= run.bound + 1e-9
    learner.save(tmp_path / "state")
    successor.load(tmp_path / "state")
    successor.update(sum(map(make, A[26:], y[26:])))
    total = sum(w * plain(a, b, K.x) for w, a, b in zip(weights, A, y, strict=True))
    _, least = minimize(total, K.constraints, K.x)
    K.x.value = successor.predict()
    assert total.value == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_softmax(form, tmp_path):
    K, (A, _), labels = ol.box(-np.ones((3, 4)), 1), data(20), np.arange(20) % 3
    terms = [cp.log_sum_exp(K.x @ a) - K.x[k] @ a for a, k in zip(A, labels, strict=True)]
    point = np.random.default_rng(1).uniform(-1, 1, 12)
    assert_same_function(as_loss(K, ol.Softmax(form(A[:1]), 0)), terms[0], K.x, point)
    assert_same_function(as_loss(K, ol.Softmax(form(A), labels)), sum(terms), K.x, point)
    learner, successor = ol.FTL(K), ol.FTL(K)
    ol.play(learner, [ol.Softmax(A[0], 0), 2 * ol.Softmax(form(A[1:19]), labels[1:19])])
    learner.save(tmp_path / "state")
    successor.load(tmp_path / "state")
    successor.update(ol.Softmax(A[19], labels[19]))
    best, _ = minimize(terms[0] + 2 * sum(terms[1:19]) + terms[19], K.constraints, K.x)
    # Adding one vector to every row changes no chance.
    assert_allclose(np.diff(successor.predict(), axis=0), np.diff(best, axis=0), atol=1e-4)


def test_a_sum_of_losses_arrays_numbers_and_expressions():
    K, (A, y) = ol.ball(4), data()
    x, rest = K.x, A[2] @ K.x + 3 + 0.2 * cp.norm(K.x, 3)
    loss = (
        A[2] + ol.Hinge(A[0], 1) + np.float64(0.5) * (ol.Squared(A[1], 2) + 6) + 0.2 * cp.norm(x, 3)
    )
    plain = cp.pos(1 - A[0] @ x) + 0.5 * (A[1] @ x - 2) ** 2 + rest
    assert_same_function(as_loss(K, loss), plain, x, np.array([0.1, -0.2, 0.3, 0.4]))
    run = ol.play(Still(K), [loss, 0 * ol.LogWealth(y[:4]), loss])
    assert run.best_loss == pytest.approx(2 * minimize(plain, K.constraints, x)[1], abs=1e-6)


def test_what_is_subtracted_and_what_scales():
    K, (A, _), point = ol.ball(4), data(), np.array([0.1, -0.2, 0.3, 0.4])
    x, f, price = K.x, ol.Absolute(A[0], 2), cp.Parameter(value=3.0)
    plain = cp.abs(A[0] @ x - 2)
    for cost in (A[1], list(A[1]), pd.Series(A[1]), cp.Parameter(4, value=A[1]), A[1] @ x):
        assert_same_function(as_loss(K, f - cost - 5), plain - A[1] @ x - 5, x, point)
    assert_same_function(as_loss(K, f - cp.min(x)), plain - cp.min(x), x, point)
    assert_same_function(as_loss(K, f * price / np.array(2)), 1.5 * plain, x, point)


def test_a_sum_keeps_its_own_copy_of_an_array():
    buffer = np.ones(2)
    loss = ol.Squared([0, 0], 0) + buffer
    buffer[:] = 100
    assert as_loss(ol.ball(2), loss).value(np.ones(2)) == 2


def test_an_expression_before_a_loss_is_told_to_come_after():
    with pytest.raises(TypeError, match=r"loss \+ expression"):
        cp.norm1(cp.Variable(2)) + ol.Squared([1, 2], 0)


def test_batches_over_a_matrix_a_number_and_a_dict():
    A, y = data(5)
    expected = np.abs(A.sum(axis=1) - y).sum()
    square, parts = ol.box(np.zeros((2, 2)), 1), {"u": cp.Variable(3), "v": cp.Variable()}
    for K, a in [
        (square, A.reshape(5, 2, 2)),
        (ol.ActionSet(parts), {"v": A[:, 3], "u": A[:, :3]}),
    ]:
        assert as_loss(K, ol.Absolute(a, y)).value(np.ones(4)) == pytest.approx(expected)
    assert as_loss(ol.box(0, 1), ol.Absolute(A.sum(axis=1), y)).value(np.ones(1)) == expected


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        (4, lambda a, y: ol.Pinball(a, y, 0.3)),
        (4, lambda a, y: 2 * ol.Hinge(a, y) + ol.SquaredDistance(a)),
        ((2, 4), lambda a, y: ol.Softmax(a, (y + 1) / 2)),
    ],
)
def test_labels_put_columns_and_rows_in_their_places(shape, make):
    (A, y), order = data(), list("cadb")
    frame, series = pd.DataFrame(A, columns=list("abcd")), pd.Series(y)
    labelled = [make(frame[:4], series[:4]), make(frame[order][4:11], series[4:11][::-1])]
    labelled.append(make(frame[order].iloc[11], y[11]))
    plain = [make(A[:4], y[:4]), make(A[4:11], y[4:11]), make(A[11], y[11])]
    K = ol.box(-np.ones(shape), 1)
    ours, theirs = (ol.RFTL(K, ol.euclidean) for _ in range(2))
    assert_allclose(ol.play(ours, labelled).losses, ol.play(theirs, plain).losses)
    assert_allclose(ours.predict(), theirs.predict())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ol.Squared(np.ones((3, 4)), [1, 2]), "3 rows in a, but 2 in y"),
        (lambda: ol.Squared(np.ones((3, 4)), 1), "3 rows in a, but 1 in y"),
        (lambda: ol.Squared(np.ones(4), [1, 2]), "1 rows in a, but 2 in y"),
        (lambda: ol.Squared(np.ones((4, 3)), np.ones(4)), r"shape \(4, 3\)"),
        (lambda: ol.Squared(np.ones((0, 4)), []), "one for each row"),
        (lambda: ol.Absolute(np.ones(4), np.nan), "NaN"),
        (lambda: ol.Hinge(np.ones((2, 4)), [1, 0]), r"\+1 or -1; got 0"),
        (lambda: ol.Pinball(np.ones(4), 0, 90), "from 0 to 1"),
        (lambda: ol.Softmax(np.ones(4), 1.5), "class's number"),
        (lambda: ol.Softmax(np.ones(4), 0), "a row for each class"),
        (lambda: -1 * ol.Hinge(np.ones(4), 1), "≥ 0"),
        (lambda: ol.Hinge(np.ones(4), 1) + np.ones(3), "shape"),
        (lambda: ol.Hinge(np.ones(4), 1) / 0, "finite number"),
        (lambda: ol.Hinge(np.ones(4), 1) / "two", "finite number"),
        (lambda: ol.Hinge(np.ones(4), 1) - ol.Hinge(np.ones(4), -1), "need not be convex"),
        (lambda: ol.Squared(pd.DataFrame(np.eye(4)), pd.Series(1, list("abcd"))), "rows of a"),
    ],
)
def test_bad_data_is_refused_with_its_cause(make, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.FTL(ol.simplex(4)).update(make())


def test_a_label_beyond_the_classes_is_refused():
    with pytest.raises(ol.InputError, match="label 2, but x has only 2 rows"):
        ol.FTL(ol.box(np.zeros((2, 3)), 1)).update(ol.Softmax(np.ones(3), 2))


def test_a_subclass_that_changes_the_loss_is_taken_at_its_word():
    class Tilted(ol.Squared):
        def value(self, x):
            return super().value(x) + x[0]

        def gradient(self, x):
            return super().gradient(x) + 1

        def expression(self, x):
            return super().expression(x) + x[0]

    run = ol.play(ol.FTL(ol.box(-5, 5)), [Tilted(1, 2)])
    assert run.best_action == pytest.approx(1.5, abs=1e-6)
    assert Tilted(1, 2)._values_at_(np.ones((1, 1))) == 2


@pytest.mark.parametrize("seed", range(5))
def test_a_proved_beta_holds_all_over_the_set(seed):
    (A, y), points = data(seed=seed), np.random.default_rng(seed).dirichlet([0.3] * 4, 300)
    singles = [make(A[i], y[i]) for i, (make, _) in enumerate(KINDS.values())][:-1]
    for loss in [*singles, ol.Squared(A, y), 3 * singles[0] + 0.5 * singles[4] + singles[5]]:
        x, gradient = points[0], loss.gradient(points[0])
        rise, beta = (points - x) @ gradient, loss._proved_beta_(x, gradient, np.max)
        assert (loss._values_at_(points) >= loss.value(x) + rise + beta / 2 * rise**2 - 1e-9).all()
