"""Declaring sets and regularizers, and the messages for declarations that cannot work."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from olcvx.errors import DeclarationError, EmptySetError, InputError, UnboundedError
from olcvx.expressions import trees
from olcvx.expressions.calculus import evaluate
from olcvx.expressions.layout import Layout
from olcvx.regularizers import convex_term, entropy, euclidean, log_barrier, tsallis
from olcvx.sets.action_set import ActionSet, ball, box, polytope, simplex

pytestmark = pytest.mark.filterwarnings("error")

x, t = cp.Variable(3, name="x"), cp.Variable(name="t")


@pytest.mark.parametrize(
    "declare, message",
    [
        (lambda: ActionSet(x, [x >= 0, cp.norm(x) >= 1]), r"constraints\[1\] is not convex"),
        (lambda: ActionSet(x, [cp.sum_squares(x) == 1]), r"constraints\[0\] is not convex"),
        (lambda: ActionSet(x, [cp.FiniteSet(x, [0, 1])]), "not convex"),
        (lambda: ActionSet(x, [x >= 0, True]), r"constraints\[1\] is not a CVXPY constraint"),
        (lambda: ActionSet(x, [cp.sum(x)]), "not a CVXPY constraint"),
        (lambda: ActionSet(x, cp.sum(x)), "not a CVXPY constraint"),
        (lambda: ActionSet(x, None), "not a CVXPY constraint"),
        (lambda: ActionSet(x, [x <= [1, np.nan, 1]]), r"constraints\[0\] has NaN"),
        (lambda: ActionSet(x, [sp.csr_array([[np.nan, 1, 1]]) @ x <= 1]), "has NaN"),
        (lambda: ActionSet(x, [cp.abs(x + 1j) <= 2]), "complex"),
        (lambda: ActionSet(x, [cp.transforms.indicator([x >= 0]) <= 0]), "indicator"),
        (lambda: ActionSet(cp.Variable(2, complex=True)), "complex"),
        (lambda: ActionSet(2 * x), "must be a cp.Variable"),
        (lambda: ActionSet([x, t]), "must be a cp.Variable or a dict"),
        (lambda: ActionSet({}), "must be a cp.Variable"),
        (lambda: ActionSet({"a": x, "b": x}), "two names"),
        (lambda: simplex(3).where(cp.norm(x) >= 1), r"constraints\[2\]"),
        (lambda: simplex(0), "at least 1"),
        (lambda: simplex(2.5), "whole number"),
        (lambda: ball(2, -1), "radius"),
        (lambda: ball(2, norm=0.5), "at least 1"),
        (lambda: ball(2, norm="max"), "norm"),
        (lambda: box([0, 2], 1), "empty"),
        (lambda: box(np.nan, 1), "nan"),
        (lambda: box([0, 0], [1, 1, 1]), "shape"),
        (lambda: box([], []), "no entries"),
        (lambda: polytope([[1, 2]], [1, 2]), "shape"),
        (lambda: polytope([[1, np.inf]], [1]), "infinite"),
        (lambda: tsallis(x, 1), "between 0 and 1"),
        (lambda: entropy(None), "CVXPY variable"),
        (lambda: entropy(simplex(3)), "K.x"),
    ],
)
def test_a_bad_declaration_names_its_cause(declare, message):
    with pytest.raises(DeclarationError, match=message):
        declare()


@pytest.mark.parametrize(
    "term, message",
    [
        (cp.sum(cp.entr(x)), r"concave.*write -cp.sum\(cp.entr"),
        (-cp.norm(x), "concave.*Change its sign"),
        (x @ cp.log(x), "not convex by CVXPY's DCP rules"),
        (-cp.entr(x), r"shape \(3,\).*cp.sum"),
        (cp.square(t), "variable t, which is not one of K's"),
        ("entropy", "must be a CVXPY expression"),
        (cp.Minimize(cp.norm(x)), "must be a CVXPY expression"),
        (lambda x: None, "must be a CVXPY expression"),
        (cp.norm(x - [0, np.nan, 0]), "has NaN"),
        (cp.transforms.indicator([x >= 0]), "Put its constraints in K"),
        (partial_optimize(cp.Problem(cp.Minimize(t), [x <= t]), [t]), "auxiliary variables"),
    ],
)
def test_a_bad_regularizer_names_its_cause(term, message):
    with pytest.raises(DeclarationError, match=message):
        convex_term(ActionSet(x), term, "R")


@pytest.mark.parametrize(
    "R, value",
    [(entropy, 8 * np.log(4)), (euclidean, 16.5), (log_barrier, -np.log(16)), (tsallis, -5)],
)
def test_regularizers_add_over_a_dict(R, value):
    point = {x.id: np.array([1.0, 4, 4])}
    assert evaluate(R(x), point) == pytest.approx(value)
    assert evaluate(R({"head": x[0], "tail": x[1:]}), point) == pytest.approx(value)


def only(shape, constraint=lambda v: [], **attributes):
    v = cp.Variable(shape, **attributes)
    return ActionSet(v, constraint(v))


@pytest.mark.parametrize(
    "K, inside, outside",
    [
        (simplex(2), [1 + 1e-9, -1e-9], [0.5, 0.501]),
        (ball(2, 5), [3, 4], [3, 4.001]),
        (ball(2, norm=1), [0.5, -0.5], [0.6, -0.5]),
        (ball(2, norm=np.inf), [1, -1], [0, 1.001]),
        (ball(2, 0), [0, 0], [0, 1e-3]),
        (box(-1, 1), 1, -1.001),
        (box([0, -np.inf], [np.inf, 1]), [1e9, -1e9], [0, 2]),
        (polytope(sp.eye(2), [1, np.inf]), [1, 1e9], [2, 0]),
        (only(2, nonneg=True), [0, 1], [-1e-3, 1]),
        (only(2, bounds=[0, np.array([1, np.inf])]), [1, 9], [2, 1]),
        (only((2, 2), symmetric=True), [[0, 1], [1, 0]], [[0, 1], [0, 0]]),
        (only((2, 2), PSD=True), [[1, 1], [1, 1]], [[1, 2], [2, 1]]),
        (only((2, 2), PSD=True), np.eye(2), [[1, 1], [-1, 1]]),
        (only((2, 2), diag=True), np.eye(2), np.ones((2, 2))),
        (only((2, 2), sparsity=([0], [1])), [[0, 5], [0, 0]], np.eye(2)),
        (only(2, lambda v: cp.sum(v**2.0) <= 2), [-1, -1], [-1, -2]),
        (only(2, lambda v: cp.sum(v**3) <= 2), [1, -1e-9], [1, -1]),
        (only(2, lambda v: cp.sum(cp.entr(v)) >= 0), [1, -1e-9], [1, -1e-3]),
        (only(2, lambda v: cp.sum(cp.log(v)) >= 0), [1, 1], [0, 9]),
        (only(3, lambda v: cp.SOC(v[0], v[1:])), [5, 3, 4], [4.99, 3, 4]),
        (only(3, lambda v: cp.ExpCone(*v)), [1, 1, np.e], [1, 1, 2.718]),
        (only(3, lambda v: cp.PowCone3D(*v, 0.5)), [1, 4, -2], [1, 4, 2.001]),
        (ActionSet(x, [cp.abs(x) <= t, t <= 1]), [1, -1, 0], [0, 0, 1.001]),
        (ActionSet({"x": x, "t": t}, x <= t), {"t": 1, "x": [1, 1, 0]}, {"t": 0, "x": [1, 1, 0]}),
    ],
)
def test_membership(K, inside, outside):
    assert K.contains(inside) is True
    assert K.contains(outside) is False


def test_argmin_matches_the_formulas():
    cost = np.array([3.0, -4, 0.5])
    assert simplex(3).argmin(cost).tolist() == [0, 1, 0]
    assert box(-np.ones(3), 2).argmin(cost).tolist() == [-1, 2, -1]
    assert_allclose(ball(3, norm=1).argmin(cost), [0, 1, 0], atol=1e-12)
    assert_allclose(ball(3, 2).argmin(cost), -2 * cost / np.linalg.norm(cost), atol=1e-8)
    assert box(-1, 1).argmin(2).shape == ()
    density = only((2, 2), lambda X: cp.trace(X) == 1, PSD=True)
    assert_allclose(density.argmin([[0, 2], [0, 0]]), [[0.5, -0.5], [-0.5, 0.5]], atol=1e-8)
    with pytest.raises(UnboundedError):
        box([0, 0], np.inf).argmin([1, -1])
    with pytest.raises(EmptySetError):
        polytope([[1, 1], [-1, 0], [0, -1]], [-1, 0, 0]).argmin([1, 1])


@pytest.mark.parametrize("seed", range(10))
def test_argmin_on_a_random_polytope_matches_linprog(seed):
    rng = np.random.default_rng(seed)
    A, b = np.vstack([rng.normal(size=(12, 5)), np.eye(5), -np.eye(5)]), rng.uniform(0.1, 2, 22)
    K = polytope(sp.csr_array(A) if seed % 2 else A, b)
    for size in (1e-6, 1, 1e8):
        cost = rng.normal(size=5)
        assert_allclose(
            K.argmin(size * cost), linprog(cost, A, b, bounds=(None, None)).x, atol=1e-9
        )


def test_where_leaves_the_original_alone():
    K = simplex(3)
    K.argmin([1, 2, 3])
    smaller = K.where(K.x[0] <= 0.25, [K.x[1] <= 0.25])
    assert smaller.x is K.x
    assert smaller.argmin([1, 2, 3]).tolist() == [0.25, 0.25, 0.5]
    assert K.argmin([1, 2, 3]).tolist() == [1, 0, 0]


def test_a_set_does_not_follow_later_changes_to_the_users_objects():
    upper, A, b = np.ones(3), np.eye(3), np.ones(3)
    listed = [x <= upper]
    sets = [box(0, upper), polytope(A, b), ActionSet(x, listed), ActionSet(x, (c for c in listed))]
    upper[:], A[:], b[:] = 5, 0, 5
    listed.append(x <= 0)
    for K in sets:
        assert K.argmin([-1, -1, -1]).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda K: pickle.loads(pickle.dumps(K))]
)
def test_a_copy_keeps_its_constraints_on_one_variable(clone):
    K = ActionSet(x, [x >= 0, cp.sum(x) == 1, x <= t, t <= cp.Parameter(value=0.5)])
    K.argmin([1, 2, 3])
    assert clone(K).argmin([1, 2, 3]).tolist() == [0.5, 0.5, 0]


def test_the_summary_lists_attributes_and_escapes_names():
    K = ActionSet(v := cp.Variable(2, name="<b>", nonneg=True), [v[0] <= i for i in range(12)])
    assert "<b> is nonneg" in repr(K)
    assert "and 2 more constraints" in repr(K)
    assert "&lt;b&gt; is nonneg" in K._repr_html_()


def test_a_layout_runs_row_by_row_and_copies():
    layout = Layout({"M": cp.Variable((2, 2)), "t": t})
    flat = layout.flatten({"t": 5, "M": np.asfortranarray([[1, 2], [3, 4]])})
    assert flat.tolist() == [1, 2, 3, 4, 5]
    action = layout.unflatten(flat)
    assert action["M"].tolist() == [[1, 2], [3, 4]]
    assert not np.shares_memory(action["M"], flat)


@pytest.mark.parametrize(
    "value, message",
    [
        ([1, 2], r"shape \(2,\)"),
        (1, r"shape \(\)"),
        ([1, None, 2], "NaN at index 1"),
        ([1, 2, -np.inf], "-inf at index 2"),
        ([1, 1e200, 2], "1e\\+200 at index 1"),
        ([1, 10**400, 2], "real numbers"),
        (np.ma.masked_array([1, 2, 3], [1, 0, 0]), "NaN at index 0"),
        (["1", "2", "3"], "real numbers"),
        ([1, [2, 3], 4], "real numbers"),
        ([1j, 2, 3], "real numbers"),
        ({"x": [1, 2, 3]}, "real numbers"),
    ],
)
def test_a_bad_point_names_its_cause(value, message):
    with pytest.raises(InputError, match=message):
        simplex(3).argmin(value)


def test_a_snapshot_keeps_the_data_it_was_taken_with():
    buffer, p = np.ones(3), cp.Parameter(nonneg=True, value=1.0)
    frozen = trees.snapshot(buffer @ x + p * t + cp.huber(t, p))
    buffer[:], p.value = 0, 9
    assert evaluate(frozen, {x.id: np.ones(3), t.id: 2.0}) == 3 + 2 + 3


def test_a_set_shows_its_constraints_as_they_are_typed():
    x = cp.Variable(3, name="x")
    K = ActionSet(x, [cp.sum(x) == 1, cp.norm(x) <= 1.05, cp.sum_squares(x[:2]) <= 20])
    shown = [line.strip() for line in repr(K).splitlines()[1:]]
    assert shown == ["sum(x) == 1", "norm(x, 2) <= 1.05", "sum_squares(x[0:2]) <= 20"]


def test_a_large_constraint_is_allowed_its_rounding_and_a_small_one_beside_it_is_not():
    x = cp.Variable(3)
    K = ActionSet(x, [x >= 0, x[0] + x[1] == 1e9, x[2] <= 1])
    assert K.contains([4e8, 6e8 + 1e-3, 1])
    assert not K.contains([4e8, 6e8 + 1e4, 1])
    assert not K.contains([4e8, 6e8 + 1, 1], tolerance=1e-6)
    assert not K.contains([4e8, 6e8, 1 + 1e-5])
    assert not K.contains([4e8, 6e8 + 1e-3, 1], tolerance=0)
