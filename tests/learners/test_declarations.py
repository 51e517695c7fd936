"""Every kind of declaration, in each learner, in a projection and in hindsight."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.special import softmax

import olcvx as ol
from tests.learners.reference import (
    assert_bound_holds,
    flat,
    inner,
    minimize,
    onto_simplex,
    shaped_like,
)


def declarations():
    scalar, x, aux = cp.Variable(bounds=[0.2, 2]), cp.Variable(3), cp.Variable(3, nonneg=True)
    positive, boxed = cp.Variable(3, nonneg=True), cp.Variable((2, 3), bounds=[0.1, 1])
    P, S = cp.Variable((3, 3), nonneg=True), cp.Variable((2, 2), symmetric=True)
    W = cp.Variable((2, 2), PSD=True)
    pair = {"shares": positive, "cash": scalar}
    shape = np.array([[2, 1, 0], [1, 3, 1], [0, 1, 1.0]])
    return {
        "scalar": (scalar, [], ol.log_barrier),
        "nonneg": (positive, [cp.sum(positive) <= 2], ol.tsallis),
        "matrix with bounds": (boxed, [], ol.entropy),
        "symmetric": (S, [cp.norm(S - 1, "fro") <= 0.9], ol.euclidean),
        "auxiliary": (x, [x == shape @ aux, cp.sum(aux) == 1], ol.euclidean),
        "several variables": (pair, [cp.sum(positive) + scalar == 1], ol.entropy),
        "doubly stochastic": (P, [cp.sum(P, 0) == 1, cp.sum(P, 1) == 1], ol.entropy),
        "capped simplex": (x, [x >= 0, x <= 1, cp.sum(x) == 2], ol.entropy),
        "von Neumann": (W, [cp.trace(W) == 1], lambda W: -cp.von_neumann_entr(W)),
        "log det": (W, [cp.trace(W) == 1], lambda W: -cp.log_det(W)),
        "1-norm ball": (x, [cp.norm1(x - 1) <= 0.9], ol.euclidean),
        "3-norm ball": (x, [cp.norm(x - 1, 3) <= 0.9], ol.euclidean),
        "ellipsoid": (x, [cp.quad_form(x - 2, shape) <= 1], lambda x: cp.quad_form(x, shape)),
    }


def declared(name):
    x, constraints, R = declarations()[name]
    return ol.ActionSet(x, constraints), R(x)


def positive_data(K, rng):
    """Data whose product with any action of any set above is positive."""
    data = shaped_like(K.x, lambda size: rng.uniform(0.5, 1, size))
    return data + np.eye(2) if K.layout.shapes == [(2, 2)] else data


def squared_distance(x, y):
    return (
        sum(squared_distance(x[k], y[k]) for k in x)
        if isinstance(x, dict)
        else cp.sum((x - y) ** 2)
    )


# Each kind of loss as olcvx takes it, and as plain CVXPY.
LOSSES = {
    "linear": lambda x, a: (a, inner(a, x)),
    "distance": lambda x, a: (ol.SquaredDistance(a), squared_distance(x, a)),
    "squared": lambda x, a: (ol.Squared(a, 1.5), cp.square(inner(a, x) - 1.5)),
    "logistic": lambda x, a: (ol.Logistic(a, -1), cp.logistic(inner(a, x))),
    "wealth": lambda x, a: (ol.LogWealth(a), -cp.log(inner(a, x))),
    "expression": lambda x, a: (cp.abs(inner(a, x) - 1.2),) * 2,
}


@pytest.mark.parametrize("name", declarations())
def test_steps_and_projections_agree_with_cvxpy(name):
    (K, R), rng = declared(name), np.random.default_rng(0)
    cost = shaped_like(K.x, rng.normal)
    expected, _ = minimize(0.5 * inner(cost, K.x) + R, K.constraints, K.x)
    rftl, greedy = ol.RFTL(K, R, 0.5), ol.PrimalDual(K, R, 0.5)
    first = greedy.predict()
    rftl.update(cost)
    greedy.update(cost)
    assert_allclose(flat(rftl.predict()), flat(expected), atol=1e-4)
    slope = gradient(K, R, first)
    expected, _ = minimize(0.5 * inner(cost, K.x) + R - inner(slope, K.x), K.constraints, K.x)
    assert_allclose(flat(greedy.predict()), flat(expected), atol=1e-4)
    y = positive_data(K, rng)
    y = (y + y.T) / 2 if K.layout.shapes == [(2, 2)] else y
    expected, _ = minimize(R - inner(gradient(K, R, y), K.x), K.constraints, K.x)
    assert_allclose(flat(ol.Geometry(K, R).project(y)), flat(expected), atol=1e-4)


def gradient(K, R, point):
    """∇R by central differences, along symmetric directions for a symmetric variable."""

    def value(moved):
        for variable, part in zip(K.layout.variables, K.layout.slices, strict=True):
            entries = moved[part].reshape(variable.shape)
            variable.save_value((entries + entries.T) / 2 if variable.shape == (2, 2) else entries)
        return R.value

    base = flat(point)
    slopes = [(value(base + h) - value(base - h)) / 2e-6 for h in 1e-6 * np.eye(base.size)]
    return K.layout.unflatten(np.ravel(slopes))


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("name", declarations())
def test_every_loss_is_played_and_judged(name, kind):
    (K, R), rng = declared(name), np.random.default_rng(1)
    given, plain = zip(*(LOSSES[kind](K.x, positive_data(K, rng)) for _ in range(3)), strict=True)
    _, best = minimize(sum(plain), K.constraints, K.x)
    for learner in (ol.RFTL(K, R), ol.PrimalDual(K, R)):
        run = ol.play(learner, given)
        assert run.best_loss == pytest.approx(best, abs=2e-6)
        assert K.contains(learner.predict())
        assert_bound_holds(run)


@pytest.mark.parametrize("name", declarations())
def test_the_other_learners_work_on_every_set(name):
    (K, R), rng = declared(name), np.random.default_rng(2)
    losses = [ol.Squared(positive_data(K, rng), 1.5) for _ in range(3)]
    penalty = 0.1 * cp.norm1(K.layout.vector())
    for learner in [
        ol.FTL(K),
        ol.RFTL(K, R, hints="last"),
        ol.RFTL(K, R, penalty=penalty),
        ol.AdaGrad(K),
        ol.OnlineNewtonStep(K),
        ol.Switching(ol.RFTL(K, R), cost=0.01, limit=0.1),
    ]:
        assert_bound_holds(ol.play(learner, losses))
        assert K.contains(learner.predict())


@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
def test_von_neumann_entropy_gives_matrix_multiplicative_updates(kind):
    W = cp.Variable((3, 3), PSD=True)
    learner = kind(ol.ActionSet(W, [cp.trace(W) == 1]), -cp.von_neumann_entr(W), 0.5)
    samples = np.random.default_rng(3).normal(size=(6, 3))
    run = ol.play(learner, [-np.outer(v, v) for v in samples])
    expected = expm(0.5 * samples.T @ samples)
    assert_allclose(learner.predict(), expected / np.trace(expected), atol=1e-4)
    assert run.best_loss == pytest.approx(-np.linalg.eigvalsh(samples.T @ samples)[-1], abs=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda K: ol.FTL(K),
        lambda K: ol.RFTL(K, ol.entropy),
        lambda K: ol.PrimalDual(K, ol.euclidean, 5.0),
        lambda K: ol.RFTL(K, ol.entropy, 20.0, hints="last"),
        lambda K: ol.RFTL(K, ol.euclidean, 5.0, penalty=0.01 * cp.max(K.x)),
        lambda K: ol.AdaGrad(K, 5.0),
        lambda K: ol.OnlineNewtonStep(K, epsilon=0.1),
        lambda K: ol.Switching(ol.RFTL(K, ol.euclidean, 5.0), cost=0.01),
    ],
)
def test_a_new_cap_applies_to_this_mornings_action(make):
    cap, K = cp.Parameter(value=0.8), ol.simplex(2)
    learner = make(K.where(K.x[0] <= cap))
    learner.update([0, 9])
    assert learner.predict()[0] == pytest.approx(0.8, abs=0.06)
    cap.value = 0.3
    assert_allclose(learner.predict(), [0.3, 0.7], atol=1e-5)
    run = ol.play(learner, [[0, 1]])
    assert_allclose(run.best_action, [0.3, 0.7], atol=1e-6)


def test_a_parameter_in_the_regularizer_applies_at_the_next_predict():
    K, prior, cost = ol.simplex(3), cp.Parameter(3, pos=True, value=np.ones(3)), np.arange(3.0)
    learner = ol.RFTL(K, cp.sum(cp.rel_entr(K.x, prior)), 1.0)
    learner.update(cost)
    assert_allclose(learner.predict(), softmax(-cost), atol=1e-5)
    prior.value = np.array([1.0, 2, 9])
    assert_allclose(learner.predict(), softmax(np.log(prior.value) - cost), atol=1e-5)


def test_a_level_that_was_constant_on_the_set_counts_once_it_is_not():
    x, weights = cp.Variable(2, nonneg=True), cp.Parameter(2, value=np.ones(2))
    learner = ol.RFTL(ol.ActionSet(x, [weights @ x == 1]), ol.euclidean, 1.0)
    learner.update([1e6, 1e6 + 0.5])
    assert_allclose(learner.predict(), onto_simplex(np.array([0, -0.5])), atol=1e-6)
    weights.value = np.array([1.0, 2.0])
    assert_allclose(learner.predict(), [0, 0.5], atol=1e-6)


def faults():
    x, other, unset = cp.Variable(3), cp.Variable(name="other"), cp.Parameter(name="budget")
    W = cp.Variable((2, 2), PSD=True)
    space, simplex = ol.ActionSet(x), ol.ActionSet(x, [x >= 0, cp.sum(x) == 1])
    return {
        "concave": lambda make: make(simplex, cp.sum(cp.entr(x))),
        "variable other": lambda make: make(simplex, cp.square(other)),
        "budget has no value": lambda make: make(simplex.where(x[0] <= unset), ol.entropy),
        "empty|No point": lambda make: make(simplex.where(x >= 0.5), ol.entropy),
        r"unbounded.*norm1": lambda make: make(space, cp.norm1(x), 1.0),
        r"unbounded.*log": lambda make: make(space, ol.log_barrier, 1.0),
        r"unbounded.*\[0:2\]": lambda make: make(space, cp.sum_squares(x[:2])),
        "Give eta": lambda make: make(space, ol.entropy),
        "eta must be a positive": lambda make: make(simplex, ol.entropy, 0),
        "eta or scale": lambda make: make(simplex, ol.entropy, 1.0, scale=2),
        "NOSUCH": lambda make: make(simplex, ol.entropy, solver="NOSUCH"),
        "ECOS": lambda make: make(ol.ActionSet(W, [W << 1]), ol.euclidean, solver="ECOS"),
    }


@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
@pytest.mark.parametrize("message", faults())
@pytest.mark.filterwarnings("ignore:The regularizer's domain cuts K")
def test_what_cannot_work_fails_when_the_learner_is_made(message, kind):
    with pytest.raises(ol.OlcvxError, match=message):
        faults()[message](kind)


def test_a_loss_in_an_auxiliary_variable_is_refused():
    K, R = declared("auxiliary")
    with pytest.raises(ol.InputError, match="auxiliary variable"):
        ol.RFTL(K, R).update(cp.sum(K.constraints[1].variables()[0]))


def test_a_loss_whose_cone_the_forced_solver_lacks():
    pytest.importorskip("ecos")
    K = ol.box(np.zeros((2, 2)), 1)
    loss = cp.sigma_max(K.x + 1)
    with pytest.raises(ol.OlcvxError, match="sigma_max.*ECOS"):
        ol.FTL(K, solver="ECOS").update(loss)
    assert ol.play(ol.RFTL(K, ol.euclidean, solver="ECOS"), [loss]).best_loss == pytest.approx(2)
