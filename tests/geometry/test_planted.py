"""Misreadings planted in each stage between the declaration and the point that the user receives.

Each must be caught, and the user must still get the step that plain CVXPY gives.
"""

from dataclasses import replace

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.expressions import trees
from olcvx.expressions.compiler import Compiler
from olcvx.expressions.rescale import Rescaled
from olcvx.expressions.verbatim.problem import PlainProblem
from olcvx.geometry import frames, multipliers
from olcvx.geometry.certificate import UNDECIDED, Certificate, Claim, Objective, Scales
from olcvx.routing import PathPolytope
from olcvx.solvers.reading.model import Declaration, Model

pytestmark = pytest.mark.filterwarnings("error")


def plain_step(x, rules, terms, cost):
    problem = cp.Problem(cp.Minimize(cost @ x + terms), rules)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return x.value


def assert_caught(declare, size, unit=1.0, rounds=2):
    """RFTL's last action is right, with a true bound, and the certificate says what it dropped."""
    x, costs = cp.Variable(size), np.random.default_rng(0).normal(size=(rounds, size))
    rules, R, penalty = declare(x, unit)
    learner = ol.RFTL(ol.ActionSet(x, rules), R, eta=1, penalty=penalty)
    run = ol.play(learner, costs / unit)
    assert "Dropped" in learner.geometry.explain()
    assert run.regret <= run.bound
    y = cp.Variable(size)
    rules, R, penalty = declare(y, 1.0)
    terms = R if penalty is None else R + rounds * penalty
    assert_allclose(learner.predict() / unit, plain_step(y, rules, terms, costs.sum(0)), atol=1e-4)


def read_as(monkeypatch, misread):
    """Every method, and the conic solver, is given what `misread` makes of x."""
    made = {}

    def model(declaration, values):
        if declaration not in made:
            rules, R, penalty = misread(x := declaration.K.x, 1.0)
            terms = [None, None] if declaration.R.expression.is_constant() else [R, penalty]
            made[declaration] = Declaration(ol.ActionSet(x, rules), *terms)
        return Model(made[declaration], values)

    monkeypatch.setattr(frames, "Model", model)


def squares(x, s):
    return cp.sum_squares(x / s) / 2


def capped(x, s, cap=1.0):
    return [x >= 0, cp.sum(x) == s * x.size / 4, x <= s * cap], squares(x, s), None


def ball(x, s, radius=1.0):
    return [cp.norm(x) <= s * radius * x.size**0.5 / 2], squares(x, s), None


def lasso(x, s, price=0.2):
    return [x >= -2 * s, x <= 2 * s], squares(x, s), price * cp.norm1(x / s)


def robust(x, s, knee=0.1):
    return [cp.sum(cp.huber(x, knee * s)) <= 0.3 * s**2], squares(x, s), None


def entropic(x, s, weight=1.0):
    return [x >= 0, cp.sum(x) == s], weight * ol.entropy(x / s), None


def at_most_one(x, s):
    return [x >= 0, cp.sum(x) <= 6 * s], squares(x, s), None


def grouped(x, s, order=2):
    return [cp.norm(x[:3], order) + cp.norm(x[3:], order) <= s], squares(x, s), None


# The declaration, what the methods take it for, and the size of x.
READINGS = {
    "caps too low": (capped, lambda x, s: capped(x, s, 0.9), 6),
    "caps too high": (capped, lambda x, s: capped(x, s, 1.1), 6),
    "caps that leave nothing": (capped, lambda x, s: capped(x, s, 0.2), 6),
    "caps too low, large": (capped, lambda x, s: capped(x, s, 0.9), 2500),
    "ball too small, large": (ball, lambda x, s: ball(x, s, 0.9), 2500),
    "penalty too large, large": (lasso, lambda x, s: lasso(x, s, 0.22), 2500),
    "penalty too small": (lasso, lambda x, s: lasso(x, s, 0.18), 6),
    "R too large": (entropic, lambda x, s: entropic(x, s, 1.01), 6),
    "another norm": (grouped, lambda x, s: grouped(x, s, 1), 6),
    "a limit as an equation": (
        at_most_one,
        lambda x, s: ([x >= 0, cp.sum(x) == 6], squares(x, s), None),
        6,
    ),
    "a constraint overlooked": (ball, lambda x, s: ([], squares(x, s), None), 6),
    "a domain made up": (ball, lambda x, s: ([*ball(x, s)[0], x >= 0], squares(x, s), None), 6),
}


@pytest.mark.parametrize("name", READINGS)
def test_a_misreading_that_every_method_shares(name, monkeypatch):
    declared, misread, size = READINGS[name]
    read_as(monkeypatch, misread)
    if size < 100:
        assert_caught(declared, size)
        return
    x, cost = cp.Variable(size), np.random.default_rng(0).normal(size=size)
    rules, R, penalty = declared(x, 1.0)
    geometry = ol.Geometry(ol.ActionSet(x, rules), R, penalty=penalty)
    point = geometry.argmin(cost)
    assert "Dropped" in geometry.explain()
    terms = R if penalty is None else R + penalty
    assert_allclose(point, plain_step(x, rules, terms, cost), atol=1e-4)


def test_the_compiler_lowers_the_caps(monkeypatch):
    compiled = Compiler.program

    def program(self, values):
        found = compiled(self, values)
        return replace(found, b=np.where(found.b == 1.0, 0.9, found.b))

    monkeypatch.setattr(Compiler, "program", program)
    assert_caught(capped, 6)


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_rescaling_doubles_the_threshold_of_huber(unit, monkeypatch):
    constraint = Rescaled.constraint

    def doubled(self, rule):
        rule = constraint(self, rule)
        atoms = [node for node in trees.walk([rule]) if isinstance(node, cp.huber)]
        return trees.substitute([rule], [(a, cp.huber(a.args[0], 2 * a.M.value)) for a in atoms])[0]

    monkeypatch.setattr(Rescaled, "constraint", doubled)
    assert_caught(robust, 6, unit)


def test_rescaling_gives_the_penalty_a_wrong_unit(monkeypatch):
    term = Rescaled.term

    def wrong(self, given, position):
        scaled, unit = term(self, given, position)
        return scaled, unit * (1 + position)

    monkeypatch.setattr(Rescaled, "term", wrong)
    assert_caught(lasso, 6, 1e5)


@pytest.mark.parametrize(
    ("stage", "spoil"),
    [
        ("inward", lambda found: (1.05 * found[0], *found[1:])),
        ("outward", lambda step: step._replace(point=0.99 * step.point)),
        ("outward", lambda step: step._replace(point=np.maximum(step.point, 0))),
    ],
    ids=["the cost", "the point", "a clip"],
)
def test_a_change_of_units_spoils_the_step(stage, spoil, monkeypatch):
    original = getattr(frames.Frame, stage)
    monkeypatch.setattr(frames.Frame, stage, lambda *given: spoil(original(*given)))
    assert_caught(ball, 6, 1e5)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_change_of_units_spoils_the_gradient_that_mirror_descent_carries(factor, monkeypatch):
    outward = frames.Frame.outward

    def spoiled(frame, step):
        step = outward(frame, step)
        return step if step.gradient is None else step._replace(gradient=factor * step.gradient)

    monkeypatch.setattr(frames.Frame, "outward", spoiled)
    K = ol.ball(3, 1e5)
    run = ol.play(ol.PrimalDual(K, ol.euclidean, 1e4), [[1, 2, 0]] * 3)
    assert_allclose(run.actions[-1] / 1e5, [-0.2, -0.4, 0], atol=1e-4)


def test_a_clip_removes_rounding_and_nothing_more(monkeypatch):
    class Sizes(frames.Sizes):
        def __init__(self, *given):
            super().__init__(*given)
            self.lower = np.zeros(self.lower.size)

    monkeypatch.setattr(frames, "Sizes", Sizes)
    x, s = cp.Variable(2), cp.Variable(2)
    geometry = ol.Geometry(ol.ActionSet(x, [cp.abs(x) <= s, cp.sum(s) <= 4]), ol.euclidean)
    assert_allclose(geometry.argmin([1, -1]), [-1, 1], atol=1e-7)
    assert "Dropped" not in geometry.explain()


def test_a_parameter_is_read_at_an_old_value(monkeypatch):
    x, cap = cp.Variable(3), cp.Parameter(value=0.5)
    geometry = ol.Geometry(ol.ActionSet(x, [x >= 0, x <= cap]), ol.euclidean)
    geometry.argmin([-1, -1, 1])
    stale = {id(cap): np.array(0.5)}
    monkeypatch.setattr(frames, "Model", lambda declaration, values: Model(declaration, stale))
    cap.value = 0.8
    assert_allclose(geometry.argmin([-1, -1, 1]), [0.8, 0.8, 0], atol=1e-6)


def test_an_attribute_is_overlooked(monkeypatch):
    monkeypatch.setattr(trees, "implied_constraints", lambda variable, stand_in: [])
    K = ol.ActionSet(cp.Variable(3, bounds=[-1, 1]))
    assert_allclose(ol.Geometry(K, ol.euclidean).argmin([5, -5, 0.5]), [-1, 1, -0.5], atol=1e-4)
    assert_allclose(K.argmin([5, -5, 1]), [-1, 1, -1], atol=1e-6)  # and no UnboundedError


def test_a_test_that_cannot_be_decided_has_not_passed(monkeypatch):
    monkeypatch.setattr(multipliers, "balance", lambda *given: False)
    monkeypatch.setattr(PlainProblem, "solve", lambda *given: None)
    with pytest.raises(ol.SolveError, match="neither confirmed nor refuted"):
        ol.Geometry(ol.simplex(2500), ol.entropy).argmin(np.zeros(2500))


def test_a_matrix_that_is_not_symmetric_is_limited_in_its_symmetric_part_alone():
    X, s = cp.Variable((2, 2)), cp.Variable((2, 2))
    K = ol.ActionSet(X, [X >> 0, X[0, 0] == 0, cp.abs(X) <= s, s <= 1])
    learner = ol.RFTL(K, ol.euclidean, eta=1)
    learner.update([[0, 3], [-3, 0]])
    assert_allclose(learner.predict(), [[0, -1], [1, 0]], atol=1e-4)
    assert K.contains(learner.predict())


def test_a_large_misreading_is_found_before_a_step_reaches_it(monkeypatch):
    read_as(monkeypatch, lambda x, s: capped(x, s, 0.9))
    rules, R, _ = capped(x := cp.Variable(2500), 1.0)
    learner = ol.RFTL(ol.ActionSet(x, rules), R, eta=1e-6)
    assert "Dropped" in learner.geometry.explain()


def test_a_wrong_step_on_a_large_set_with_an_oracle():
    K = PathPolytope(nx.grid_2d_graph(24, 24).to_directed(), (0, 0), (23, 23))
    cost = np.random.default_rng(0).uniform(-0.1, 1, K.x.size)
    geometry = ol.Geometry(K, ol.euclidean)
    step, wrong = geometry.step(cost), geometry.step(cost, weight=2)
    certificate, scales = Certificate(K, [geometry.R]), Scales(np.ones(cost.size), [0.5])
    claim = Claim(Objective(cost, 1.0, None), step, np.zeros(0), scales)
    assert certificate.check(claim, in_full=True) is None
    assert "is better" in certificate.check(claim._replace(step=wrong), in_full=True).reason


def face_of(name):
    """A variable and a constraint whose steps end where it has a continuum of normals."""
    X = cp.Variable((6, 6), symmetric=name in ("PSD", "largest eigenvalue"))
    return X, {
        "PSD": [X >> 0, cp.trace(X) == 1, X[0, 1] == 0.1],
        "largest eigenvalue": [cp.lambda_max(X) <= 0.1],
        "nuclear": [cp.normNuc(X) <= 2],
        "spectral": [cp.sigma_max(X) <= 1],
        "groups": [cp.sum(cp.norm(X, axis=1)) <= 1],
        "largest entry": [cp.norm_inf(cp.vec(X, order="C")) <= 0.5],
    }[name]


@pytest.mark.parametrize(
    "name", ["PSD", "largest eigenvalue", "nuclear", "spectral", "groups", "largest entry"]
)
def test_multipliers_tell_the_right_point_on_a_face_from_a_wrong_one(name, monkeypatch):
    K = ol.ActionSet(*face_of(name))
    geometry, cost = ol.Geometry(K, ol.euclidean), np.random.default_rng(0).normal(size=36)
    step, wrong = geometry.step(cost), geometry.step(cost + 0.01 * np.roll(cost, 1))
    monkeypatch.setattr(PlainProblem, "solve", lambda *given: None)
    certificate, scales = Certificate(K, [geometry.R]), Scales(np.ones(36), [0.5])
    claim = Claim(Objective(cost, 1.0, None), step, np.zeros(0), scales)
    assert certificate.check(claim, in_full=True) is None
    assert certificate.check(claim._replace(step=wrong), in_full=True) is UNDECIDED
