"""Arithmetic on vectors and sparse matrices, in place. The last vector given sets the length."""

from functools import partial
from math import factorial, ldexp
from typing import Any

import numpy as np
import scipy.sparse as sp
from llvmlite import ir
from numba import extending, types

from olcvx.kernel.compiling import IS_COMPILING, compiled
from olcvx.kernel.structs import Floats, Ints, Struct

# A run of fewer consecutive columns than this is quicker entry by entry.
_SHORTEST_RUN = 8
# ln 2 in two parts, of which the first has exact multiples (Cody and Waite, 1980).
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1.4426950408889634
# exp is a normal number between these.
_LEAST_EXPONENT, _MOST_EXPONENT = -708.0, 709.0
_TAYLOR = tuple(1 / factorial(order) for order in range(13, -1, -1))


@compiled
def fill(target: Floats, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@compiled
def copy(target: Floats, source: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@compiled
def scale(target: Floats, factor: float) -> None:
    for i in range(len(target)):
        target[i] *= factor


@compiled
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@compiled
def add_at(target: Floats, slots: Ints, factor: float, source: Floats) -> None:
    for i in range(len(source)):
        target[slots[i]] += factor * source[i]


@compiled
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(right)):
        total += left[i] * right[i]
    return total


@compiled
def largest(vector: Floats) -> float:
    """The largest magnitude, with NaN passed over."""
    most = 0.0
    for i in range(len(vector)):
        most = max(most, abs(vector[i]))
    return most


@compiled
def clip(value: float, lower: float, upper: float) -> float:
    return min(max(value, lower), upper)


def _power_of_two(typing: Any, exponent: Any) -> Any:
    def build(context: Any, builder: Any, called: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        whole = builder.sext(builder.fptosi(arguments[0], ir.IntType(32)), word)
        bits = builder.shl(builder.add(whole, word(1023)), word(52))  # IEEE 754's bias and shift
        return builder.bitcast(bits, ir.DoubleType())

    return types.float64(types.float64), build


_two_to: Any = extending.intrinsic(_power_of_two) if IS_COMPILING else lambda n: ldexp(1, int(n))


@partial(compiled, keeps_order=True)
def exponentiate(vector: Floats) -> None:
    """Take exp of each entry, to the last digit. The C library's exp does not vectorize."""
    for i in range(len(vector)):
        given = vector[i]
        x = min(given if given > _LEAST_EXPONENT else _LEAST_EXPONENT, _MOST_EXPONENT)
        twos = np.floor(x * _LOG2_E + 0.5)
        rest, series = x - twos * _LN2_HIGH - twos * _LN2_LOW, 0.0
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        outside = 0.0 if given < 0 else given * np.inf
        vector[i] = series * _two_to(twos) if x == given else outside


class Sparse(Struct):
    """A matrix by compressed rows."""

    starts: Ints
    columns: Ints
    entries: Floats
    runs: Ints
    """How many of each row's first entries lie in consecutive columns, as in a dense row."""


def sparse(matrix: sp.csr_array) -> Sparse:
    """The matrix for compiled code. The two share their entries."""
    starts, columns = matrix.indptr, matrix.indices
    breaks = np.append(np.flatnonzero(np.diff(columns) != 1) + 1, [columns.size, columns.size + 1])
    runs = np.minimum(breaks[np.searchsorted(breaks, starts[:-1], "right")], starts[1:])
    runs = (runs - starts[:-1]) * (runs - starts[:-1] >= _SHORTEST_RUN)
    return Sparse(starts=starts, columns=columns, entries=matrix.data, runs=runs)


@compiled
def row_product(matrix: Sparse, row: int, vector: Floats) -> float:
    columns, entries = matrix.columns, matrix.entries
    at, stop, run, total = matrix.starts[row], matrix.starts[row + 1], matrix.runs[row], 0.0
    if run:
        total = dot(vector[columns[at] :], entries[at : at + run])
        at += run
    while at + 1 < stop:  # two at a time, since gathering by vectors is slower
        total += entries[at] * vector[columns[at]] + entries[at + 1] * vector[columns[at + 1]]
        at += 2
    return total + entries[at] * vector[columns[at]] if at < stop else total


@compiled
def add_product(target: Floats, factor: float, matrix: Sparse, vector: Floats) -> None:
    """target += factor·matrix·vector"""
    for row in range(len(matrix.runs)):
        target[row] += factor * row_product(matrix, row, vector)


@compiled
def add_transposed(target: Floats, factor: float, matrix: Sparse, vector: Floats) -> None:
    """target += factor·matrixᵀ·vector"""
    columns, entries = matrix.columns, matrix.entries
    for row in range(len(matrix.runs)):
        weight, at, run = factor * vector[row], matrix.starts[row], matrix.runs[row]
        if weight == 0:
            continue
        if run:
            add_multiple(target[columns[at] :], weight, entries[at : at + run])
        for k in range(at + run, matrix.starts[row + 1]):
            target[columns[k]] += weight * entries[k]
