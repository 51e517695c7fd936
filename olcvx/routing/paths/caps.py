"""Caps Cz ≤ b on a working set, kept by the method of multipliers (Hestenes, 1969)."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from olcvx._util.arrays import Array, Indices
from olcvx.routing.paths.circuit import Circuit
from olcvx.solvers.oracle.working_set import Stalled

# The multipliers' problem is dense, so past this many caps in play a conic solver is faster.
_MOST_IN_PLAY = 500
_PIVOTS_PER_CAP = 30


class Caps:
    """The penalty ‖max(0, Cz − b + softness·anchor)‖² / (2·softness), whose slope prices each cap.

    Unlike the caps themselves, it has a minimum on every face. Once the anchor is the right
    price, that minimum obeys the caps exactly.
    """

    def __init__(self, matrix: sp.csr_array, limits: Array, entries: Indices) -> None:
        sizes = abs(matrix).max(axis=1).toarray().ravel()
        sizes[sizes == 0] = 1
        binding = np.isfinite(limits)
        self.on_entries = sp.csr_array(sp.diags_array(1 / sizes) @ matrix)[binding]
        self.limits = (limits / sizes)[binding]
        self._by_arc = sp.csr_array(self.on_entries.T)[entries]
        self.anchor = np.zeros(self.limits.size)
        self.softness = 1.0

    def excess(self, arcs: Indices, z: Array) -> Array:
        return z @ self._by_arc[arcs] - self.limits

    def tolls(self, prices: Array) -> Array:
        """What these prices add to the cost of each arc."""
        return self._by_arc @ prices

    def minimize(
        self, face: Circuit, arcs: Indices, cost: Array, curvature: Array
    ) -> tuple[Array, Array]:
        """The face's minimizer with the penalty, and its prices.

        Each cap in play costs a solve on the face, so one comes into play only once it is broken.
        """
        z = free = face.minimize(cost)
        block = self._by_arc[arcs]
        room = self.limits - self.softness * self.anchor
        waiting = np.bincount(block.indices, minlength=room.size) > 0
        prices = np.where(waiting, 0, np.maximum(-room / self.softness, 0))
        rows, moves = np.zeros(0, np.intp), np.zeros((0, arcs.size))
        while (broken := np.flatnonzero(waiting & (z @ block > room))).size:
            waiting[broken], rows = False, np.append(rows, broken)
            if rows.size > _MOST_IN_PLAY:
                raise Stalled
            C = block[:, rows].toarray().T
            moves = np.vstack([moves, *map(face.response, C[-broken.size :])])
            hessian = (moves * curvature) @ moves.T + self.softness * np.eye(rows.size)
            prices[rows] = _least_nonnegative(hessian, C @ free - room[rows])
            z = face.minimize(cost + prices[rows] @ C)
        return z, prices


def _least_nonnegative(hessian: Array, pull: Array) -> Array:
    """The minimizer of ½ μᵀ·hessian·μ − pull·μ over μ ≥ 0."""
    most = _PIVOTS_PER_CAP * pull.size
    try:
        root = cholesky(hessian, check_finite=False)
        return nnls(root, solve_triangular(root, pull, trans="T"), maxiter=most)[0]
    except (np.linalg.LinAlgError, RuntimeError):
        raise Stalled from None
