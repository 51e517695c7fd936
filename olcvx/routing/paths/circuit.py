"""The unit flow of least quadratic cost on some arcs, which is a current through resistors."""

from collections.abc import Callable

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf, dpotrs

from olcvx._util.arrays import Array, Indices
from olcvx.solvers.oracle.working_set import Stalled

# Each node leaks this share to ground, so that a piece cut off from the target needs no special
# care. Refinement then puts back what leaked.
_LEAK = 1e-13
# Up to this many nodes, a dense factor takes less time than building a sparse matrix.
_DENSE = 150
_REFINEMENTS = 12


class Circuit:
    """Arcs with resistances, factored once for any costs. Flow may run against an arc."""

    def __init__(
        self,
        tail: Indices,
        head: Indices,
        resistance: Array,
        trip: tuple[int, int],
        tolerance: float,
    ) -> None:
        nodes, ends = np.unique(np.concatenate([tail, head, trip]), return_inverse=True)
        self._tail, self._head = ends[: tail.size], ends[tail.size : -2]
        self._conductance = conductance = 1 / resistance
        self._tolerance = tolerance
        self._size = size = nodes.size
        self._demand = np.zeros(size)
        self._demand[ends[-2:]] = -1, 1
        diagonal = np.bincount(ends[:-2], np.append(conductance, conductance), size) * (1 + _LEAK)
        diagonal[ends[-1]] *= 2
        rows = np.concatenate([np.minimum(self._tail, self._head), np.arange(size)])
        columns = np.concatenate([np.maximum(self._tail, self._head), np.arange(size)])
        self._potentials = _solver(rows, columns, np.concatenate([-conductance, diagonal]), size)

    def minimize(self, cost: Array) -> Array:
        """The unit flow with the least cost·z + ½ Σ resistance·z²."""
        return self._balanced(-cost * self._conductance, self._demand)

    def response(self, cost: Array) -> Array:
        """How far that flow moves when `cost` is added."""
        return self._balanced(-cost * self._conductance, 0 * self._demand)

    def _balanced(self, flow: Array, demand: Array) -> Array:
        """The flow nearest to this one with inflow − outflow = demand at every node."""
        tail, head, size = self._tail, self._head, self._size
        for _ in range(_REFINEMENTS):
            missing = demand - np.bincount(head, flow, size) + np.bincount(tail, flow, size)
            if np.abs(missing).max() <= self._tolerance * max(np.abs(flow).max(), 1):
                return flow
            potential = self._potentials(missing)
            flow = flow + self._conductance * (potential[head] - potential[tail])
        raise Stalled


def _solver(rows: Indices, columns: Indices, values: Array, size: int) -> Callable[[Array], Array]:
    """Solves with the positive definite matrix whose upper triangle is the sum of these entries."""
    if size > _DENSE:
        matrix = sp.csc_matrix((values, (rows, columns)), shape=(size, size))
        return qdldl.Solver(matrix, upper=True).solve
    root, failed = dpotrf(np.bincount(rows * size + columns, values, size**2).reshape(size, size))
    if failed:
        raise Stalled
    return lambda right: dpotrs(root, right)[0]
