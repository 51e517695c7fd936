"""Solve quasi-definite systems of one fixed pattern, by LDLᵀ factors with no pivoting.

Any order of pivots serves for such a matrix (Vanderbei, 1995). Columns come in three kinds: sparse
ones, then a panel of columns that are dense over the tail, and then the dense tail. An infinite
pivot drops its unknown. So does a zero one, which rounding leaves of a redundant row
(Wright, 1999). The methods judge each step by its residual.
"""

import numpy as np

from olcvx.kernel.blocks import HEIGHT, WIDTH, subtract_rows
from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.structs import Floats, Ints, Routine, Struct
from olcvx.kernel.vectors import add_multiple, dot, fill


class System(Struct):
    """Write the matrix into `values` and `decompose` it. Then `solve` overwrites `vector`."""

    decompose: Routine
    solve: Routine
    values: Floats
    """The pivots, the sparse entries by columns, and then the dense ones."""
    vector: Floats
    places: Ints
    """Each unknown's place in the order of elimination."""
    starts: Ints
    """Where each column's sparse entries begin in `values`."""
    rows: Ints
    """The row of each sparse entry."""
    dense_starts: Ints
    """Where each column's entries over the tail begin, if they are dense."""
    first_dense: int
    first_of_tail: int
    inverses: Floats
    """Those of the pivots."""
    permuted: Floats
    factors: Floats
    sources: Ints


@entry
def decompose(system: System) -> None:
    for column in range(system.first_of_tail):
        system.inverses[column] = _inverse(system.values[column])
        if system.inverses[column] != 0:
            _eliminate(system, column)
    for first in range(system.first_of_tail, len(system.inverses), HEIGHT):
        _decompose_block(system, first)


@compiled
def _inverse(pivot: float) -> float:
    return 1 / pivot if pivot != 0 else 0.0


@compiled
def _eliminate(system: System, column: int) -> None:
    """Subtract a column's outer product from the columns after it, but for its dense part's."""
    values, rows, first_of_tail = system.values, system.rows, system.first_of_tail
    stop, inverse = system.starts[column + 1], system.inverses[column]
    for at in range(system.starts[column], stop):
        row, ratio = rows[at], values[at] * inverse
        values[row] -= ratio * values[at]
        slot, other = system.starts[row], at + 1
        limit = first_of_tail if row >= system.first_dense else len(values)
        while other < stop and rows[other] < limit:
            if rows[slot] == rows[other]:  # that column has all of these rows, in the same order
                values[slot] -= ratio * values[other]
                other += 1
            slot += 1
        while other < stop:
            values[system.dense_starts[row] + rows[other] - first_of_tail] -= ratio * values[other]
            other += 1
        if column >= system.first_dense:
            add_multiple(_dense(system, row), -ratio, _dense(system, column))


@compiled
def _dense(system: System, column: int) -> Floats:
    return system.values[system.dense_starts[column] : system.dense_starts[column + 1]]


@compiled
def _decompose_block(system: System, first: int) -> None:
    """Bring HEIGHT columns of the tail up to date with all the dense ones before, and pivot."""
    values, inverses = system.values, system.inverses
    size, offset, count = len(inverses) - system.first_of_tail, first - system.first_of_tail, 0
    for column in range(system.first_dense, first):
        own, weight = _dense(system, column)[offset:], 0.0
        for i in range(HEIGHT):
            system.factors[HEIGHT * count + i] = own[i] * inverses[column]
            weight += abs(own[i] * inverses[column])
        system.sources[count] = system.dense_starts[column]
        count += weight != 0
    block = values[system.dense_starts[first] : system.dense_starts[first + HEIGHT]]
    subtract_rows(block, offset - offset % WIDTH, system.factors, values, system.sources[:count])
    for i in range(HEIGHT):
        own = block[i * size : (i + 1) * size]
        inverse = inverses[first + i] = _inverse(values[first + i] + own[offset + i])
        for j in range(i + 1, HEIGHT):
            later = block[j * size + offset :]
            add_multiple(later, -own[offset + j] * inverse, own[offset:])


@entry
def solve(system: System) -> None:
    values, rows, starts, inverses = system.values, system.rows, system.starts, system.inverses
    x, first_of_tail = system.permuted, system.first_of_tail
    tail = x[first_of_tail:]
    fill(x, 0.0)
    for i in range(len(system.vector)):
        x[system.places[i]] = system.vector[i]
    for column in range(len(x)):
        share, at = x[column] * inverses[column], starts[column]
        if share != 0:
            while at < starts[column + 1]:
                x[rows[at]] -= values[at] * share
                at += 1
            if column >= system.first_dense:
                skip = max(column + 1 - first_of_tail, 0)
                add_multiple(tail[skip:], -share, _dense(system, column)[skip:])
    for column in range(len(x) - 1, -1, -1):
        total, at = 0.0, starts[column]
        if inverses[column] != 0:
            total = x[column]
            while at < starts[column + 1]:
                total -= values[at] * x[rows[at]]
                at += 1
            if column >= system.first_dense:
                skip = max(column + 1 - first_of_tail, 0)
                total -= dot(tail[skip:], _dense(system, column)[skip:])
        x[column] = total * inverses[column]
    for i in range(len(system.vector)):
        system.vector[i] = x[system.places[i]]


DROPPED = np.inf
"""The pivot of an unknown that is to come out as zero."""
