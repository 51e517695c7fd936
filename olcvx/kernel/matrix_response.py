"""Dual Newton's response where z is a symmetric matrix, and R sees only its eigenvalues."""

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.dual import Rows
from olcvx.kernel.response import Response
from olcvx.kernel.spectral import Spectrum
from olcvx.kernel.structs import Floats
from olcvx.kernel.vectors import add_multiple, copy, dot, fill

# Eigenvalues of the slope that are this near count as equal in a divided difference.
_CLOSE = 1e-7


class MatrixResponse(Response):
    spectrum: Spectrum
    inner: Response
    """That of the eigenvalues. Its `s` is the spectrum's `values`."""


class MatrixRows(Rows):
    """Each row of A is a symmetric matrix."""

    matrix: MatrixResponse
    """The response, with the fields that only a matrix has."""
    turned: Floats
    """Each row in the basis of eigenvectors, packed, times the roots of the divided differences."""
    transposed: Floats
    roots: Floats


@compiled
def _assemble(matrix: Floats, vectors: Floats, values: Floats) -> None:
    side = len(values)
    fill(matrix, 0.0)
    for i in range(side):
        row = matrix[i * side :]
        for k in range(side):
            if values[k]:
                add_multiple(row, values[k] * vectors[k * side + i], vectors[k * side :][: i + 1])
        for j in range(i):
            matrix[j * side + i] = row[j]


@entry
def respond(response: MatrixResponse) -> None:
    copy(response.spectrum.vectors, response.s)
    response.spectrum.decompose()
    response.inner.respond()
    _assemble(response.z, response.spectrum.vectors, response.inner.z)


@entry
def finish(response: MatrixResponse) -> None:
    response.inner.finish()
    _assemble(response.slopes, response.spectrum.vectors, response.inner.slopes)
    response.value = response.inner.value


@entry
def linearize(rows: MatrixRows) -> None:
    inner, vectors, A, size = rows.matrix.inner, rows.transposed, rows.A, len(rows.roots)
    side = len(inner.s)
    for i in range(side):
        for j in range(side):
            vectors[i * side + j] = rows.matrix.spectrum.vectors[j * side + i]
        for j in range(i + 1):
            apart, difference = inner.s[i] - inner.s[j], (inner.rates[i] + inner.rates[j]) / 2
            difference = (inner.z[i] - inner.z[j]) / apart if abs(apart) > _CLOSE else difference
            rows.roots[i * (i + 1) // 2 + j] = (abs(difference) * (1 + (i != j))) ** 0.5
    half = rows.matrix.slopes
    for row in range(len(rows.b)):
        turned = rows.turned[row * size : (row + 1) * size]
        fill(turned, 0.0)
        for at in range(A.starts[row], A.starts[row + 1] if rows.is_active[row] else 0):
            a, b = A.columns[at] // side, A.columns[at] % side
            if at == A.starts[row] or A.columns[at - 1] // side != a:
                fill(half[:side], 0.0)
            add_multiple(half, A.entries[at], vectors[b * side : (b + 1) * side])
            if at + 1 == A.starts[row + 1] or A.columns[at + 1] // side != a:
                for i in range(side):
                    add_multiple(turned[i * (i + 1) // 2 :], vectors[a * side + i], half[: i + 1])
        for k in range(size):
            turned[k] *= rows.roots[k]
    for k in range(len(rows.hessian)):
        i, j = rows.hessian_rows[k] * size, rows.hessian_columns[k] * size
        rows.hessian[k] = dot(rows.turned[i:], rows.turned[j : j + size])
