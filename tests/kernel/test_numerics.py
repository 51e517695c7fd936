"""The kernel's parts against NumPy, on random inputs."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.expressions.program import packing
from olcvx.kernel.spectral import spectrum_of
from olcvx.solvers.systems import system_of


def solved(matrix, right):
    i, j = np.nonzero(matrix)
    system, (slots, _) = system_of(len(matrix), len(matrix), (i, j))
    system.values[slots], system.vector[:] = matrix[i, j], right
    system.decompose()
    system.solve()
    return system


def quasi_definite(rng):
    """Sparse rows, dense rows, and pairs of dense rows that share an unknown of their own."""
    n, dense, pairs = rng.integers(1, 60), rng.integers(0, 50), rng.choice([0, 15])
    rows = [sp.random_array((rng.integers(1, 60), n), density=0.05, rng=rng).toarray()]
    A = np.vstack([*rows, rng.normal(size=(dense + 2 * pairs, n))])
    own = np.vstack([np.zeros((len(A) - 2 * pairs, pairs)), np.eye(pairs).repeat(2, axis=0)])
    A = np.hstack([A, own])
    P, E = (np.diag(rng.uniform(0.5, 2, size)) for size in A.shape[::-1])
    return np.block([[P, A.T], [A, -E]])


def test_systems_of_every_layout_are_solved_and_infinite_pivots_drop_out():
    layouts = set()
    for rng in map(np.random.default_rng, range(40)):
        matrix = quasi_definite(rng)
        right, kept = rng.normal(size=len(matrix)), rng.random(len(matrix)) < 0.9
        matrix[~kept, ~kept] = np.inf
        system, exact = solved(matrix, right), 0 * right
        exact[kept] = np.linalg.solve(matrix[kept][:, kept], right[kept])
        assert_allclose(system.vector, exact, atol=1e-10)
        panel = system.starts[system.first_dense], system.starts[system.first_of_tail]
        layouts.add((system.first_dense < system.first_of_tail, panel[0] < panel[1]))
    assert layouts == {(False, False), (True, False), (True, True)}


def test_a_zero_pivot_gives_no_answer_from_earlier_factors():
    system = solved(np.array([[1.0, 1.0], [1.0, -1.0]]), [1, 2])
    system.values[:], system.vector[:] = 1.0, [1, 2]
    system.decompose()
    system.solve()
    assert sorted(system.vector) in ([0, 1], [0, 2])  # one of the two equal rows is dropped


@pytest.mark.parametrize("side", [1, 2, 7])
def test_the_derivative_of_a_matrix_square(side):
    rng, spectrum, (i, j, factor) = np.random.default_rng(side), spectrum_of(side), packing(side)
    X, H = (M + M.T for M in rng.normal(size=(2, side, side)))
    spectrum.vectors[:] = X.ravel()
    spectrum.decompose()
    spectrum.differences[:] = np.add.outer(spectrum.values, spectrum.values).ravel()
    spectrum.differentiate()
    derivative, (a, b, _) = np.zeros((i.size, i.size)), packing(i.size)
    derivative[a, b] = derivative[b, a] = spectrum.derivative
    assert_allclose(derivative @ (H[i, j] * factor), (X @ H + H @ X)[i, j] * factor, atol=1e-11)


@pytest.mark.parametrize("p", [4, 6])
@pytest.mark.parametrize("term", [lambda d, p: cp.sum(d**p), lambda d, p: cp.norm(d, p) ** 2])
def test_a_flat_minimum_is_exact(term, p):
    x, target = cp.Variable(4), np.array([0.1, 0.2, 0.3, 0.4])
    geometry = ol.Geometry(ol.ActionSet(x, [cp.norm(x) <= 2]), term(x - target, p))
    assert_allclose(geometry.argmin([0.3, 0, 0, 0])[1:], target[1:], atol=1e-9)
    K = ol.ActionSet(x, [cp.norm(x) <= 2, cp.sum(x) == 1])
    geometry = ol.Geometry(K, cp.sum((x - target) ** p))
    for cost in ([0, 0, 0, 0], [1, 2, 0, 0], [3, 3, 3, 3]):
        action = geometry.argmin(cost)
    assert_allclose([action, geometry.centre.point], [target, target], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_squares_with_caps_and_unequal_weights_meet_their_conditions(seed):
    rng, x = np.random.default_rng(seed), cp.Variable(30)
    weights, caps = rng.uniform(0.1, 10, 30), rng.uniform(0.02, 0.2, 30)
    K = ol.ActionSet(x, [x >= -0.01, x <= caps, cp.sum(x) == 1])
    geometry = ol.Geometry(K, weights @ cp.square(x) / 2, method="one multiplier")
    for cost in rng.normal(size=(20, 30)) * 10 ** rng.uniform(-2, 2, (20, 1)):
        action = geometry.argmin(cost)
        slopes = cost + weights * action
        assert slopes[action > -0.01].max() <= slopes[action < caps].min() + 1e-10
        assert action.sum() == pytest.approx(1, abs=1e-10)
