"""A method that misreads, misses or crawls gives way, and the user still gets the right step."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import olcvx as ol
from olcvx.solvers.base import Method, Step
from olcvx.solvers.choice import METHODS

COSTS = np.random.default_rng(0).normal(size=(6, 4))


def entropy_of(point):
    return float(point @ np.log(np.abs(point)))


@pytest.fixture
def first_method(monkeypatch):
    """Puts a method ahead of all the others, and returns the costs that it is asked about."""

    def install(answer, value=entropy_of):
        asked = []

        class Suspect(Method):
            name, why = "suspect", "it is under test"

            def __init__(self, model):
                pass

            def solve(self, cost, weight, extra):
                asked.append(cost)
                point = answer(cost / weight)
                return None if point is None else Step(point, value(point), None, 0.0)

        for name, build in {"suspect": Suspect, **METHODS}.items():
            monkeypatch.setitem(METHODS, name, build)
        order = {"suspect": Suspect, **METHODS}
        monkeypatch.setattr("olcvx.geometry.dispatch.METHODS", order)
        return asked

    return install


@pytest.mark.parametrize(
    ("answer", "value", "how"),
    [
        (lambda c: softmax(-1.01 * c), entropy_of, "another point of K is better"),
        (lambda c: softmax(-c) * 1.0001, entropy_of, "breaks"),
        (lambda c: softmax(-c) * np.nan, entropy_of, "not finite"),
        (lambda c: softmax(-c), lambda x: 2 * entropy_of(x), "takes R for"),
    ],
)
def test_a_wrong_method_is_dropped_and_the_next_answers(first_method, answer, value, how):
    first_method(answer, value)
    geometry = ol.Geometry(ol.simplex(4), ol.entropy)
    for cost in COSTS:
        assert_allclose(geometry.argmin(cost), softmax(-cost), atol=1e-9)
    assert "Dropped: suspect failed the certificate" in geometry.explain()
    assert how in geometry.explain()
    assert not geometry.explain().startswith("Method: suspect")


def test_a_right_method_is_kept(first_method):
    first_method(lambda c: softmax(-c))
    geometry = ol.Geometry(ol.simplex(4), ol.entropy)
    for cost in COSTS:
        geometry.argmin(cost)
    assert geometry.explain().startswith("Method: suspect")
    assert "Dropped" not in geometry.explain()


def test_probes_find_an_overlooked_constraint_before_a_real_step_reaches_it(first_method):
    first_method(lambda c: softmax(-c))
    K = ol.simplex(4)
    learner = ol.RFTL(K.where(K.x <= 0.6), ol.entropy, eta=0.01)
    run = ol.play(learner, [[0, 1, 1, 1]] * 300)
    assert run.actions.max() == pytest.approx(0.6, abs=1e-9)


def test_a_method_that_goes_wrong_late_is_reported(first_method):
    asked = first_method(lambda c: softmax(-c) * (1 if len(asked) < 12 else 1.01))
    geometry = ol.Geometry(ol.simplex(4), ol.entropy)
    with pytest.warns(ol.OlcvxWarning, match="earlier steps may be as wrong"):
        points = [geometry.argmin(COSTS[0]) for _ in range(40)]
    assert_allclose(points[-1], softmax(-COSTS[0]))


def test_a_projection_is_certified(first_method):
    first_method(lambda c: softmax(-2 * c))
    assert_allclose(
        ol.Geometry(ol.simplex(4), ol.entropy).project([1, 1, 2, 4]), [1 / 8, 1 / 8, 1 / 4, 1 / 2]
    )


def test_a_forced_method_that_fails_is_an_error_and_changes_nothing(first_method):
    first_method(lambda c: softmax(-2 * c))
    geometry = ol.Geometry(ol.simplex(4), ol.entropy, method="suspect")
    with pytest.raises(ol.SolveError, match="method='suspect' could not solve the step"):
        geometry.argmin(COSTS[0])


def test_a_method_that_keeps_missing_is_seldom_asked(first_method):
    asked = first_method(lambda c: None)
    geometry = ol.Geometry(ol.simplex(4), ol.entropy)
    for _ in range(300):
        point = geometry.argmin(COSTS[0])
    assert_allclose(point, softmax(-COSTS[0]))
    assert len(asked) < 20
    assert "Demoted: suspect" in geometry.explain()


def test_a_method_that_cannot_apply_says_why():
    with pytest.raises(ol.DeclarationError, match="not a polyhedron"):
        ol.Geometry(ol.ball(3), None, method="simplex (HiGHS)")
    with pytest.raises(ol.DeclarationError, match="nor one of"):
        ol.Geometry(ol.ball(3), ol.euclidean, method="guessing")
    with pytest.raises(ol.DeclarationError, match="not both"):
        ol.Geometry(ol.ball(3), ol.euclidean, "SCS", method="Newton")


def test_self_tuned_actions_are_the_same_under_every_solver():
    K = ol.simplex(5)
    K, costs = K.where(K.x <= 0.45), np.random.default_rng(1).integers(2, size=(12, 5))
    own, conic = (ol.play(ol.RFTL(K, ol.euclidean, solver=s), costs) for s in (None, "CLARABEL"))
    assert_allclose(own.actions, conic.actions, atol=1e-5)


def test_a_second_learner_on_the_same_declaration_compiles_nothing(monkeypatch):
    x = cp.Variable(4)
    K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, cp.norm(x) <= 0.7])
    first = ol.play(ol.RFTL(K, ol.entropy), COSTS).actions
    monkeypatch.setattr(cp.Problem, "get_problem_data", None)
    assert_allclose(ol.play(ol.RFTL(K, ol.entropy), COSTS).actions, first, atol=1e-9)
    with pytest.raises(TypeError):
        ol.RFTL(K, ol.tsallis, solver="CLARABEL")


@pytest.mark.filterwarnings("ignore:The regularizer's domain cuts K")
def test_a_linear_step_to_the_edge_of_a_barrier_drops_no_method():
    S = cp.Variable((6, 6), symmetric=True)
    K = ol.ActionSet(S, [cp.diag(S) <= 1, cp.abs(cp.upper_tri(S)) <= 0.3])
    learner = ol.RFTL(K, -cp.log_det(S), 0.1)
    ol.play(learner, np.random.default_rng(1).normal(size=(30, 6, 6)))
    assert "Dropped" not in learner.geometry.explain()
