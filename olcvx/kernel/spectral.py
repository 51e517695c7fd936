"""Functions of a symmetric matrix through its eigenvalues: the semidefinite cone, and two atoms.

A matrix is packed as its upper triangle by columns, times √2 off the diagonal. In the basis of
eigenvectors, a derivative multiplies each entry by a divided difference (Daleckii and Krein, 1965).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numpy import inf, log, nan, sqrt

from olcvx.kernel.atoms import FLOOR, Batch, curved_step
from olcvx.kernel.blocks import HEIGHT, WIDTH, subtract_rows
from olcvx.kernel.compiling import IS_COMPILING, compiled, entry
from olcvx.kernel.cones import Cones, pivot, smoothing_of, split_number
from olcvx.kernel.structs import Floats, Ints, Routine, Struct
from olcvx.kernel.vectors import add_multiple, copy, dot, fill, largest, scale

# An eigenvalue below this share of the largest is rounding.
_ROUNDING = 1e-16
# Eigenvalues within this share of each other count as equal in a divided difference.
_CLOSE = 1e-6


class Spectrum(Struct):
    decompose: Routine
    """Replaces the matrix in `vectors` by its eigenvectors as rows, and fills `values`."""
    differentiate: Routine
    """Fills `derivative` from `differences`."""
    vectors: Floats
    values: Floats
    images: Floats
    """A function of each eigenvalue."""
    differences: Floats
    derivative: Floats
    """The upper triangle of the derivative, as a map of packed matrices."""
    places: Ints
    """Where each entry of a square matrix lies in the packed one."""
    pairs: Floats
    """For each eigenvector, the products of its entries in packed order."""
    pair_starts: Ints
    mixed: Floats
    products: Floats
    factors: Floats
    lapack: int
    """The address of dsyevd, whose other arguments follow."""
    options: Ints
    work: Floats
    integer_work: Ints


def spectrum_of(side: int, *, is_differentiated: bool = True) -> Spectrum:
    low, high = np.sort(np.indices((side, side)), axis=0)
    size = side * (side + 1) // 2 * is_differentiated
    padded, work = -(-size // WIDTH) * WIDTH, np.zeros(1 + 40 * side + 2 * side**2)
    return Spectrum(
        decompose=decompose,
        differentiate=differentiate,
        **{name: np.zeros(side) for name in ("values", "images")},
        **{name: np.zeros(side * side) for name in ("vectors", "differences")},
        **{name: np.zeros(side * padded) for name in ("pairs", "mixed")},
        derivative=np.zeros(size * (size + 1) // 2),
        places=high * (high + 1) // 2 + low,
        pair_starts=np.arange(side) * padded,
        products=np.zeros(padded * padded),
        factors=np.zeros(HEIGHT * side),
        lapack=extending.get_cython_function_address("scipy.linalg.cython_lapack", "dsyevd"),
        options=[ord("V"), ord("L"), side, work.size, 3 + 5 * side, 0],
        work=work,
        integer_work=np.zeros(3 + 5 * side),
    )


@extending.intrinsic
def _call(typing: Any, address: Any, vectors: Any) -> Any:
    """Call a Fortran routine, with a pointer to each vector."""

    def build(context: Any, builder: Any, called: Any, given: Any) -> None:
        pointers = [builder.extract_value(given[1], [k, 0]) for k in range(len(vectors))]
        function = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(given[0], function.as_pointer()), pointers)

    return types.none(address, vectors), build


@entry
def decompose(spectrum: Spectrum) -> None:
    matrix, values, options = spectrum.vectors, spectrum.values, spectrum.options
    if not dot(matrix, matrix) < inf:
        fill(values, nan)
    elif IS_COMPILING:
        side, status = options[2:], options[5:]
        _call(
            spectrum.lapack,
            (options, options[1:], side, matrix, side, values)
            + (spectrum.work, options[3:], spectrum.integer_work, options[4:], status),
        )
        if status[0]:
            fill(values, nan)
    else:
        _decompose_in_python(spectrum)


def _decompose_in_python(spectrum: Spectrum) -> None:
    spectrum.values[:], vectors = np.linalg.eigh(spectrum.vectors.reshape(spectrum.values.size, -1))
    spectrum.vectors[:] = vectors.T.ravel()


extending.overload(_decompose_in_python)(lambda spectrum: lambda spectrum: None)


@compiled
def unpack(spectrum: Spectrum, packed: Floats) -> None:
    side = len(spectrum.values)
    for k in range(side * side):
        spectrum.vectors[k] = packed[spectrum.places[k]] * sqrt(0.5)
    for k in range(0, side * side, side + 1):
        spectrum.vectors[k] = packed[spectrum.places[k]]


@compiled
def _assemble(packed: Floats, vectors: Floats, values: Floats) -> None:
    """Pack Σ value·vector·vectorᵀ."""
    side = len(values)
    for j in range(side):
        column = packed[j * (j + 1) // 2 : (j + 1) * (j + 2) // 2]
        fill(column, 0.0)
        for k in range(side):
            vector = vectors[k * side : k * side + j + 1]
            add_multiple(column, values[k] * vector[j], vector)
        scale(column[:j], sqrt(2.0))


@entry
def differentiate(spectrum: Spectrum) -> None:
    """Entry (ab, cd) is Σ difference(i, j)·V(i, a)·V(i, c)·V(j, b)·V(j, d), made symmetric.

    Summing over i and then over j takes side⁵ operations, where a change of basis takes side⁶.
    """
    side, places = len(spectrum.values), spectrum.places
    pairs, mixed, products = spectrum.pairs, spectrum.mixed, spectrum.products
    width = len(pairs) // side
    for k in range(side):
        vector = spectrum.vectors[k * side :]
        for c in range(side):
            for a in range(c + 1):
                pairs[k * width + c * (c + 1) // 2 + a] = vector[a] * vector[c]
    fill(mixed, 0.0)
    for k in range(side * side):
        i, j = k // side, k % side
        add_multiple(
            mixed[j * width :], spectrum.differences[k], pairs[i * width : (i + 1) * width]
        )
    fill(products, 0.0)
    for first in range(0, width, HEIGHT):
        for j in range(side):
            for k in range(HEIGHT):
                spectrum.factors[HEIGHT * j + k] = -mixed[j * width + first + k]
        block = products[first * width : (first + HEIGHT) * width]
        subtract_rows(block, 0, spectrum.factors, pairs, spectrum.pair_starts)
    at = 0
    for d in range(side):
        for c in range(d + 1):
            with_c, with_d = places[c * side :], places[d * side :]
            for b in range(d + 1):
                straight, crossed = products[with_d[b] * width :], products[with_c[b] * width :]
                for a in range(b + 1 if b < d else c + 1):
                    factor = (sqrt(0.5) if a == b else 1.0) * (sqrt(0.5) if c == d else 1.0)
                    spectrum.derivative[at] = factor * (straight[with_c[a]] + crossed[with_d[a]])
                    at += 1


class Semidefinite(Cones):
    spectrum: Spectrum


@entry
def split_semidefinite(cone: Semidefinite) -> None:
    spectrum = cone.spectrum
    unpack(spectrum, cone.vector)
    spectrum.decompose()
    for i in range(len(spectrum.values)):
        spectrum.images[i] = split_number(spectrum.values[i], cone.mu)[0]
    _assemble(cone.multipliers, spectrum.vectors, spectrum.images)


@entry
def linearize_semidefinite(cone: Semidefinite) -> None:
    """The cone's `entries` are its spectrum's `derivative`."""
    spectrum, side = cone.spectrum, len(cone.spectrum.values)
    for i in range(side):
        y, total = split_number(spectrum.values[i], cone.mu)
        spectrum.images[i] = smoothing_of(y, total)
        for j in range(side):
            other, other_total = split_number(spectrum.values[j], cone.mu)
            spectrum.differences[i * side + j] = pivot(y + other, total + other_total)
    spectrum.differentiate()
    if cone.mu:
        _assemble(cone.smoothing, spectrum.vectors, spectrum.images)


class OfEigenvalues(Batch):
    """Σ λ ln λ if p is 1, or −Σ ln λ if p is 0. `curvatures` are the spectrum's `derivative`."""

    spectrum: Spectrum
    relative: Spectrum
    """That of a move, in the basis in which the argument is the identity."""
    frame: Floats


@compiled
def _decompose_positive(spectrum: Spectrum, packed: Floats) -> None:
    unpack(spectrum, packed)
    spectrum.decompose()
    least = _ROUNDING * largest(spectrum.values)
    for i in range(len(spectrum.values)):
        spectrum.values[i] = max(spectrum.values[i], least)


@entry
def of_eigenvalues(batch: OfEigenvalues) -> None:
    spectrum, is_entropy = batch.spectrum, batch.p == 1
    values, slopes, side = spectrum.values, spectrum.images, len(spectrum.values)
    _decompose_positive(spectrum, batch.arguments)
    batch.values[0] = 0.0
    for i in range(side):
        batch.values[0] += log(values[i]) * (values[i] if is_entropy else -1.0)
        slopes[i] = log(values[i]) + 1 if is_entropy else -1 / values[i]
    for k in range(side * side):
        i, j = k // side, k % side
        if abs(values[i] - values[j]) > _CLOSE * values[j]:
            spectrum.differences[k] = (slopes[i] - slopes[j]) / (values[i] - values[j])
        else:
            spectrum.differences[k] = 1 / values[j] if is_entropy else slopes[j] ** 2
    _assemble(batch.slopes, spectrum.vectors, slopes)
    spectrum.differentiate()


@entry
def advance_eigenvalues(batch: OfEigenvalues) -> None:
    """Step from the identity, in the basis in which the argument is that."""
    spectrum, relative, frame = batch.spectrum, batch.relative, batch.frame
    side, vectors = len(spectrum.values), spectrum.vectors
    _decompose_positive(spectrum, batch.arguments)
    unpack(relative, batch.moves)
    for k in range(side * side):
        i, j = k // side * side, k % side * side
        frame[k] = dot(vectors[i:], relative.vectors[j : j + side])
    for k in range(side * side):
        i, j = k // side, k % side
        size = sqrt(spectrum.values[i] * spectrum.values[j])
        relative.vectors[k] = dot(frame[i * side :], vectors[j * side : (j + 1) * side]) / size
    relative.decompose()
    fill(frame, 0.0)
    for k in range(side * side):
        i, j = k // side, k % side
        share = relative.vectors[k] * sqrt(spectrum.values[j])
        add_multiple(frame[i * side :], share, vectors[j * side : (j + 1) * side])
    for i in range(side):
        relative.images[i] = max(curved_step(1.0, relative.values[i], 1.0, batch.p, 1.0), FLOOR)
    _assemble(batch.moves, frame, relative.images)
    copy(batch.arguments, batch.moves)
