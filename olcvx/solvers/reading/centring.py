"""Remove the part of a cost that is the same at every point of K."""

import numpy as np
import qdldl
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.solvers.reading.polyhedron import Polyhedron

# This share of the diagonal lets redundant rows through. A second pass removes its error.
_REGULARIZATION = 1e-10
# The fit is taken away if it leaves under the first share of the cost. The second is rounding.
_WORTHWHILE, _ROUNDING = 0.01, 1e-15


class Centring:
    """Fits a cost by K's equalities in the action, such as sum(x) == 1, and takes the fit away."""

    def __init__(self, polyhedron: Polyhedron, size: int) -> None:
        in_action = np.diff(polyhedron.A[:, size:].indptr) == 0
        self._rows = polyhedron.A[polyhedron.equal & in_action][:, :size]
        self._columns = sp.csr_array(self._rows.T)
        self._free = (polyhedron.lower < polyhedron.upper)[:size]
        self._factor = None
        if self._rows.shape[0]:
            gram = self._rows @ self._columns
            shift = sp.diags_array(_REGULARIZATION * gram.diagonal())
            self._factor = qdldl.Solver(sp.csc_matrix(gram + shift))

    def __call__(self, cost: Array) -> Array:
        """The rest of the cost, or the cost itself where the fit would only add rounding."""
        if self._factor is None:
            return cost
        size = np.abs(cost).max()
        rest = cost * self._free
        for _ in range(2):
            rest = rest - self._columns @ self._factor.solve(self._rows @ rest)
            left = np.abs(rest).max()
            if left > _WORTHWHILE * size:
                return cost
        return rest if left > _ROUNDING * size else 0 * cost
