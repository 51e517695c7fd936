"""A symmetric matrix under linear rows and limits on its eigenvalues, by dual Newton."""

import numpy as np

from olcvx.kernel import matrix_response as kernel
from olcvx.kernel.spectral import spectrum_of
from olcvx.solvers.dual.newton import DualNewton
from olcvx.solvers.dual.response import empty_response, load
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms


class MatrixNewton(DualNewton):
    """`rows` are symmetric matrices, flattened. Terms and `limits` are those of the eigenvalues."""

    def __init__(self, rows: Polyhedron, limits: Polyhedron) -> None:
        side, count, self._limits = limits.width, rows.b.size, limits
        spectrum, inner = spectrum_of(side, is_differentiated=False), empty_response(side)
        inner.s, packed = spectrum.values, side * (side + 1) // 2
        response = kernel.MatrixResponse(
            respond=kernel.respond,
            finish=kernel.finish,
            spectrum=spectrum,
            inner=inner,
            **{name: np.zeros(side**2) for name in ("s", "z", "rates", "slopes", "linear")},
        )
        own = kernel.MatrixRows(
            linearize=kernel.linearize,
            is_matrix=True,
            matrix=response,
            turned=np.zeros(count * packed),
            transposed=np.zeros(side**2),
            roots=np.zeros(packed),
        )
        self._assemble(rows, own, np.triu_indices(count), response)

    def load_response(self, terms: Terms) -> bool:
        return load(self.step.response.inner, terms, self._limits.lower, self._limits.upper)
