"""Sets with whole-number variables, against a list of every allowed point."""

import pickle
import sys

import cvxpy as cp
import numpy as np
import pytest

import olcvx as ol
from olcvx.losses import Hindsight, LossSum
from tests.sets.discrete import KINDS, depots, is_among, knapsack, quantities, two_held


def least_on_hull(listed, objective):
    shares = cp.Variable(len(listed), nonneg=True)
    problem = cp.Problem(cp.Minimize(objective(listed.T @ shares)), [cp.sum(shares) == 1])
    return problem.solve("CLARABEL")


@pytest.mark.parametrize("kind", KINDS)
def test_argmin_sample_and_contains_agree_with_the_list(kind, capfd):
    rng = np.random.default_rng(0)
    K, listed = kind(rng)
    shaped = K.layout.unflatten
    for size in (1e-9, 1, 1e9):
        cost = size * rng.normal(size=K.layout.size)
        best = K.argmin(shaped(cost))
        assert is_among(best, listed)
        assert cost @ best.ravel() == pytest.approx((listed @ cost).min(), rel=1e-9, abs=0)
    chosen = listed[rng.choice(len(listed), 3, replace=False)]
    mean = [0.5, 0.3, 0.2] @ chosen
    parts = K.decompose(shaped(mean))
    assert all(is_among(point, listed) for point, _ in parts)
    assert sum(share * point.ravel() for point, share in parts) == pytest.approx(mean, abs=1e-7)
    assert is_among(K.sample(shaped(mean), rng=0), listed)
    for point in (*chosen, mean, chosen[0] + np.eye(mean.size)[0], chosen.max(axis=0)):
        assert K.contains(shaped(point)) == is_among(point, listed)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("kind", "R"),
    [
        (knapsack, ol.euclidean),
        (knapsack, ol.entropy),
        (knapsack, ol.log_barrier),
        (depots, ol.entropy),
        (quantities, lambda x: cp.norm1(x) + cp.sum_squares(cp.cumsum(x))),
        (two_held, ol.euclidean),
    ],
)
def test_a_lazy_steps_gap_is_true_and_an_exact_step_has_none(kind, R):
    rng = np.random.default_rng(1)
    K, listed = kind(rng)
    geometry = ol.Geometry(K, R)
    pool = geometry.centre.pool
    for size in (0.3, 3, 30):
        cost = size * rng.normal(size=K.layout.size)
        least = least_on_hull(listed, lambda x, cost=cost: cost @ x + R(x))
        lazy, exact = geometry.step(cost, start=pool.funded(K.hull)), geometry.step(cost)
        pool = lazy.pool
        assert cost @ lazy.point + lazy.value - lazy.gap <= least + 1e-6 * size
        assert cost @ exact.point + exact.value == pytest.approx(least, abs=1e-5 * size)
        assert exact.gap < 1e-5 * size
        points = pool.points[:, : cost.size]
        assert all(is_among(point, listed) for point in points)
        assert pool.shares @ points == pytest.approx(lazy.point, abs=1e-12)


def test_ties_are_broken_by_R():
    x = cp.Variable(3, boolean=True)
    geometry = ol.Geometry(ol.ActionSet(x, [cp.sum(x) == 1]), ol.euclidean)
    assert geometry.argmin([1, 0, 0], weight=0) == pytest.approx([0, 0.5, 0.5])


@pytest.mark.parametrize(
    "loss",
    [
        lambda a, y: ol.Squared(a, y),
        lambda a, y: ol.Absolute(a, y),
        lambda a, y: ol.Logistic(a, np.sign(y)),
        lambda a, y: ol.SquaredDistance(a[0]),
    ],
)
def test_the_best_action_in_hindsight_is_the_best_allowed_one(loss):
    rng = np.random.default_rng(2)
    K, listed = quantities(rng)
    given = loss(rng.normal(size=(6, 4)), rng.normal(size=6))
    best = Hindsight(K.geometry).best(LossSum(4).plus(given))
    assert is_among(best.point, listed)
    assert given.value(best.point) == pytest.approx(min(map(given.value, listed)))
    assert best.gap < 1e-4


def test_some_entries_of_a_variable_may_be_whole():
    x = cp.Variable(3, boolean=[(0,)], integer=[(1,)])
    K = ol.ActionSet({"x": x}, [x <= 2.5, x >= -1.5])
    assert K.argmin({"x": [-1, -1, -1]})["x"].tolist() == [1, 2, 2.5]
    assert K.argmin({"x": [1, 1, 1]})["x"].tolist() == [0, -1, -1.5]


def test_where_adds_whole_numbers_and_parameters_move_them():
    held, count = cp.Variable(3, boolean=True), cp.Parameter(value=2)
    K = ol.box([0, 0, 0], 1)
    K = K.where(K.x <= held, cp.sum(held) <= count)
    assert K.argmin([-1, -2, -3]).tolist() == [0, 1, 1]
    count.value = 1.5
    assert pickle.loads(pickle.dumps(K)).argmin([-1, -2, -3]).tolist() == [0, 0, 1]
    assert K.argmin([-1, -2, -3]).tolist() == [0, 0, 1]


def test_an_empty_set_an_unbounded_one_and_a_fruitless_solve_have_their_own_errors():
    x = cp.Variable(2, integer=True)
    with pytest.raises(ol.EmptySetError, match="with whole numbers"):
        ol.RFTL(ol.ActionSet(x, [x >= 0, 2 * cp.sum(x) == 3]), ol.euclidean)
    open_set = ol.ActionSet(x, [x >= 0.5])
    assert open_set.argmin([1, 1]).tolist() == [1, 1]
    with pytest.raises(ol.UnboundedError, match="lower and an upper bound"):
        ol.RFTL(open_set, ol.euclidean)
    rng, y = np.random.default_rng(0), cp.Variable(30, boolean=True)
    A = rng.integers(100, size=(4, 30))
    hard = ol.ActionSet(y, [A @ y == A @ rng.integers(2, size=30)], node_limit=1)
    with pytest.raises(ol.SolveError, match="Raise K's time_limit or node_limit"):
        hard.argmin(rng.normal(size=30))


def test_what_cannot_work_is_refused_with_the_remedy(monkeypatch):
    x = cp.Variable(2, boolean=True)
    with pytest.raises(ol.DeclarationError, match="leave oracle= out"):
        ol.ActionSet(x, oracle=lambda cost: cost < 0)
    with pytest.raises(ol.DeclarationError, match="time_limit"):
        ol.ActionSet(x, time_limit=-1)
    with pytest.raises(ol.DeclarationError, match="semidefinite cone"):
        ol.ActionSet(x, [cp.diag(x) >> 0]).argmin([1, 1])
    monkeypatch.setitem(sys.modules, "pyscipopt", None)
    with pytest.raises(ol.DeclarationError, match="pip install pyscipopt"):
        ol.ActionSet(x, [cp.norm(x) <= 1]).argmin([1, 1])
