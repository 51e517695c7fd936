"""A set's answers depend on its declaration and its Parameters' values, and on no earlier call."""

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import olcvx as ol
from olcvx.geometry import extent
from olcvx.routing import PathPolytope


def assignments():
    X = cp.Variable((3, 3), nonneg=True)
    return ol.ActionSet(X, [cp.sum(X, axis=0) == 1, cp.sum(X, axis=1) == 1])


def test_ties_go_to_the_point_nearest_the_origin():
    assert_allclose(ol.simplex(4).argmin([1, 0, 0, 2]), [0, 0.5, 0.5, 0], atol=1e-9)
    assert_allclose(ol.box([1, -1], 2).argmin([0, 0]), [1, 0], atol=1e-9)
    assert_allclose(assignments().argmin(np.zeros((3, 3))), 1 / 3, atol=1e-9)


@pytest.mark.parametrize(
    "make",
    [
        assignments,
        lambda: ol.ball(4, norm=1),
        lambda: ol.ball(4),
        lambda: PathPolytope(nx.grid_2d_graph(3, 3).to_directed(), (0, 0), (2, 2)),
    ],
)
def test_argmin_does_not_depend_on_the_call_before(make):
    K, rng = make(), np.random.default_rng(0)
    for tied in (np.zeros(K.x.shape), np.ones(K.x.shape), rng.integers(2, size=K.x.shape)):
        expected = make().argmin(tied)
        for _ in range(3):
            K.argmin(rng.uniform(size=K.x.shape))
            assert_allclose(K.argmin(tied), expected, atol=1e-7)


@pytest.mark.parametrize("factor", [1e-3, 8, 1e3])
def test_units_and_the_range_of_R_follow_a_parameter(factor):
    def declared(value):
        x, cap = cp.Variable(3), cp.Parameter(nonneg=True, value=value)
        K = ol.ActionSet(x, [x >= 0, cp.sum(x) <= cap])
        return cap, ol.Geometry(K, ol.euclidean)

    cap, moved = declared(1.0)
    assert extent.range_of_R(moved) == pytest.approx(0.5)
    cap.value = factor
    assert_array_equal(moved.units, declared(factor)[1].units)
    assert_allclose(moved.K.units, factor)
    assert extent.range_of_R(moved) == pytest.approx(factor**2 / 2)
    assert_allclose(moved.argmin([-5 * factor, 0, 0]), [factor, 0, 0], atol=1e-9 * factor)


def test_contains_compiles_once_beside_auxiliary_variables(monkeypatch):
    x, s = cp.Variable(3), cp.Variable(3)
    K = ol.ActionSet(x, [cp.abs(x) <= s, cp.sum(s) <= 1])
    assert K.contains([0.5, -0.5, 0])
    assert not K.contains([0.5, -0.5, 4e-6])
    monkeypatch.setattr(ol.ActionSet, "_distance_to", None)
    for point in np.random.default_rng(0).uniform(-0.7, 0.7, (10, 3)):
        assert K.contains(point) == (np.abs(point).sum() <= 1)
