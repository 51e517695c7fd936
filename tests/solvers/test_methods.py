"""Each method, forced on each declaration that it suits, against plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import olcvx as ol
from olcvx.solvers.choice import METHODS
from olcvx.solvers.dual.newton import DualNewton
from olcvx.solvers.newton.method import Newton
from tests.solvers.test_polyhedra import plain

x, X, S = cp.Variable(6), cp.Variable((2, 3)), cp.Variable((3, 3), PSD=True)
F = np.random.default_rng(0).normal(size=(4, 6))
GROUPS = np.array([[1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 0, 0]])
SIMPLEX, BOX = [x >= 0, cp.sum(x) == 1], [x >= 0, x <= 1]
SQUARES, ENTROPY = ol.euclidean(x), ol.entropy(x)
# The constraints, R, and the methods besides Newton that must take them, best first.
DECLARATIONS = {
    "box": (BOX, SQUARES, ["entry by entry"]),
    "simplex": (SIMPLEX, SQUARES, ["one multiplier", "dual Newton"]),
    "experts": (SIMPLEX, ENTROPY, ["one multiplier", "dual Newton"]),
    "caps": ([*SIMPLEX, GROUPS @ x <= 0.4], ol.log_barrier(x), ["dual Newton"]),
    "fees": (SIMPLEX, ENTROPY + cp.norm1(x - 0.2), ["dual Newton"]),
    "ball": ([cp.norm(x) <= 1, x >= -0.5], SQUARES, ["ball"]),
    "ℓ1 ball": ([cp.norm1(x) <= 1], SQUARES, ["ℓ1 ball"]),
    "risk": ([*SIMPLEX, cp.norm(F @ (x - 1 / 6)) <= 0.3], ENTROPY, []),
    "nuclear norm": ([cp.normNuc(X) <= 1], ol.euclidean(X), ["singular values"]),
    "correlations": ([cp.diag(S) == 1], ol.euclidean(S), ["eigenvalues"]),
    "two curves": (BOX, ENTROPY + ol.entropy(1 - x), []),
    "entropy floor": ([*SIMPLEX, cp.sum(cp.entr(x)) >= 1.2], SQUARES, []),
    "some entropies": ([*SIMPLEX, GROUPS @ cp.entr(x) >= [0.3, 0.2]], SQUARES, []),
    "some roots": ([*SIMPLEX, GROUPS @ cp.sqrt(x) >= [0.6, 0.4]], SQUARES, []),
    "some logarithms": ([*SIMPLEX, cp.log(GROUPS @ x) >= -1.5], SQUARES, []),
    "exponentials": ([cp.sum(cp.exp(F @ x)) <= 5, cp.abs(x) <= 1], SQUARES, []),
    "soft maximum": (BOX, SQUARES + cp.log_sum_exp(F @ x), []),
    "p-norms": ([cp.norm(x, 3) <= 1], cp.sum(cp.abs(x) ** 1.5), []),
    "geometric mean": ([*SIMPLEX, cp.geo_mean(x[:4]) >= 0.15], SQUARES, []),
    "Huber misfit": ([cp.sum(cp.huber(F @ x - 1)) <= 2], SQUARES, []),
    "groups": ([cp.norm(x[:3]) + cp.norm(x[3:]) <= 1], SQUARES, []),
    "tail": ([*SIMPLEX, cp.sum_largest(x, 2) <= 0.5], ENTROPY, []),
    "variation": ([cp.norm(x) <= 2], SQUARES + cp.tv(x), []),
    "determinant": ([cp.trace(S) <= 2, S[0, 1] >= 0.1], -cp.log_det(S), []),
}


def declared(name):
    constraints, R, _ = DECLARATIONS[name]
    (action,) = R.variables()
    return ol.ActionSet(action, constraints), R


@pytest.mark.parametrize("name", DECLARATIONS)
def test_each_method_that_suits_gives_the_same_steps(name):
    (K, R), methods = declared(name), [*DECLARATIONS[name][2], "Newton"]
    steps = np.random.default_rng(1).normal(size=(6, *K.x.shape))
    costs = steps.cumsum(axis=0) * np.reshape([0.1, 0.2, 1, 1, 1.2, 0.5], (6, *[1] * K.x.ndim))
    exact = [plain(K, R, cost) for cost in costs]
    assert f"Method: {methods[0]}." in ol.Geometry(K, R).explain()
    for method in methods:
        geometry = ol.Geometry(K, R, method=method)
        assert_allclose([geometry.argmin(cost) for cost in costs], exact, atol=1e-8, err_msg=method)
        assert f"Steps: 6 by {method}. Fallbacks: 0." in geometry.explain()
        assert "Dropped" not in geometry.explain()


def test_the_grid_leaves_out_only_the_method_for_thousands_of_entries():
    named = {method for *_, methods in DECLARATIONS.values() for method in methods}
    assert set(METHODS) - named == {"pooled dual Newton", "Newton"}


@pytest.mark.parametrize("name", ["box", "simplex", "experts", "ball", "ℓ1 ball", "tail", "risk"])
def test_ties_break_alike_under_every_method(name):
    (K, R), cost = declared(name), np.array([-1.0, -1, 0, -1, 0, 0])
    least = cp.Problem(cp.Minimize(cost @ x), K.constraints).solve(solver="SCS", eps=1e-11)
    ways = [{"method": method} for method in [*DECLARATIONS[name][2], "Newton"]]
    ways += [{}, {"solver": "CLARABEL"}, {"solver": "SCS"}]
    points = [ol.Geometry(K, R, **way).argmin(cost, weight=0) for way in ways]
    assert_allclose(points, [points[0]] * len(ways), atol=1e-4)
    assert cost @ points[0] == pytest.approx(least, abs=1e-7)
    if name not in ("ball", "risk"):  # there the least cost has no ties
        assert_allclose(points[0], plain(K.where(cost @ x == least), R, 0 * cost), atol=1e-7)


@pytest.mark.parametrize("p", [1.5, 3, 6])
def test_a_cost_alone_on_a_large_norm_ball_needs_no_conic_solver(p):
    geometry = ol.Geometry(ol.ball(100, norm=p), None)
    for cost in np.random.default_rng(0).normal(size=(3, 100)):
        way = -np.sign(cost) * np.abs(cost) ** (1 / (p - 1))
        assert_allclose(geometry.argmin(cost), way / np.linalg.norm(way, p), atol=1e-9)
    assert "conic" not in geometry.explain()


@pytest.mark.parametrize("size", [1e4, 1e8, 1e10])
def test_a_huge_cost_on_some_entries_leaves_the_others_their_digits(size):
    geometry, rng = ol.Geometry(*declared("two curves")), np.random.default_rng(0)
    for cost in rng.normal(size=(3, 6)) * [size, 1, 1, size, 1, 1]:
        assert_allclose(geometry.argmin(cost), expit(-cost), atol=1e-9)


def crawling(monkeypatch):
    honest = DualNewton.minimize
    monkeypatch.setattr(DualNewton, "minimize", lambda *given: honest(*given)._replace(work=99.0))
    K, R = declared("caps")
    return ol.Geometry(K, R), K, R


def test_a_method_that_crawls_loses_its_turn_and_then_gets_another(monkeypatch):
    geometry, K, R = crawling(monkeypatch)
    costs = np.random.default_rng(0).normal(size=(12, 6)).cumsum(axis=0) / 10
    assert_allclose([*map(geometry.argmin, costs)][-1], plain(K, R, costs[-1]), atol=1e-9)
    assert "Demoted: dual Newton" in geometry.explain()
    assert "Method: Newton." in geometry.explain()
    monkeypatch.undo()
    for cost in np.tile(costs, (4, 1)):
        geometry.argmin(cost)
    assert "Method: dual Newton." in geometry.explain()
    assert "Demoted" not in geometry.explain()


def test_a_method_that_crawls_still_comes_before_the_conic_one(monkeypatch):
    geometry, *_ = crawling(monkeypatch)
    monkeypatch.setattr(Newton, "solve", lambda *_: None)
    for cost in np.random.default_rng(0).normal(size=(12, 6)):
        geometry.argmin(cost)
    assert "Steps: 12 by dual Newton. Fallbacks: 0." in geometry.explain()


def spelled(kind):
    y, t = cp.Variable(150), cp.Variable(6)
    factors, P = np.random.default_rng(0).normal(size=(150, 2)), cp.Parameter((6, 6), PSD=True)
    L, P.value = cp.Parameter((6, 6), value=np.eye(6)), np.eye(6)
    return {
        "cp.exp": ([cp.ExpCone(x, np.ones(6), t), t <= 2], [cp.exp(x) <= 2]),
        "on vectors": ([y[i + 1] <= y[i] for i in range(149)], [cp.diff(y) <= 0]),
        "Cholesky": ([cp.quad_form(x, P) <= 1], [cp.sum_squares(L.T @ x) <= 1]),
        "few factors": (
            [cp.quad_form(y, factors @ factors.T + np.eye(150)) <= 1],
            [cp.sum_squares(factors.T @ y) + np.ones(150) @ cp.square(y) <= 1],
        ),
    }[kind]


@pytest.mark.parametrize("advice", ["cp.exp", "on vectors", "Cholesky", "few factors"])
def test_explain_suggests_a_faster_spelling_until_it_is_taken(advice):
    slow, fast = spelled(advice)
    (action,) = fast[0].variables()
    before, after = (ol.Geometry(ol.ActionSet(action, c), ol.euclidean) for c in (slow, fast))
    (line,) = [line for line in before.explain().splitlines() if line.startswith("Faster:")]
    assert advice in line
    assert "Faster" not in after.explain() and "conic" not in after.explain()
    assert "no recompiling" in after.explain()
    cost = np.random.default_rng(0).normal(size=action.size)
    assert_allclose(before.argmin(cost), after.argmin(cost), atol=1e-5)
