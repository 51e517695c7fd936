"""Solve quasi-definite systems of one fixed pattern, by LDLᵀ factors with no pivoting.

Any order of pivots exists for such a matrix (Vanderbei, 1995). Columns come in three kinds: sparse
ones, then a dense panel whose columns touch only the tail, and then the dense tail. An infinite
pivot drops its unknown. A zero pivot makes the answer NaN or infinite.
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
    """The pivots, the sparse columns below them, and then each dense column over the tail."""
    vector: Floats
    places: Ints
    """Each unknown's place in the order of elimination."""
    starts: Ints
    """Where each column begins in `values`."""
    rows: Ints
    """The row of each entry of a sparse column."""
    first_dense: int
    first_of_tail: int
    inverses: Floats
    """Those of the pivots."""
    permuted: Floats
    factors: Floats
    sources: Ints


@entry
def decompose(system: System) -> None:
    for column in range(system.first_dense):
        system.inverses[column] = 1 / system.values[column]
        if system.inverses[column] != 0:
            _eliminate(system, column)
    for column in range(system.first_dense, system.first_of_tail):
        system.inverses[column] = 1 / system.values[column]
    for first in range(system.first_of_tail, len(system.inverses), HEIGHT):
        _decompose_block(system, first)


@compiled
def _eliminate(system: System, column: int) -> None:
    """Subtract a sparse column's outer product from the columns after it."""
    values, rows, starts = system.values, system.rows, system.starts
    stop, inverse = starts[column + 1], system.inverses[column]
    for at in range(starts[column], stop):
        row, ratio = rows[at], values[at] * inverse
        values[row] -= ratio * values[at]
        slot, other = starts[row], at + 1
        if row >= system.first_dense:
            slot -= system.first_of_tail
            while other < stop:
                values[slot + rows[other]] -= ratio * values[other]
                other += 1
        else:
            while other < stop:  # that column has all of these rows, in the same order
                if rows[slot] == rows[other]:
                    values[slot] -= ratio * values[other]
                    other += 1
                slot += 1


@compiled
def _decompose_block(system: System, first: int) -> None:
    """Bring HEIGHT columns of the tail up to date with all the dense ones before, and pivot."""
    values, inverses = system.values, system.inverses
    size, offset, count = len(inverses) - system.first_of_tail, first - system.first_of_tail, 0
    for column in range(system.first_dense, first):
        own, weight = values[system.starts[column] + offset :], 0.0
        for i in range(HEIGHT):
            system.factors[HEIGHT * count + i] = own[i] * inverses[column]
            weight += abs(own[i] * inverses[column])
        system.sources[count] = system.starts[column]
        count += weight != 0
    block = values[system.starts[first] : system.starts[first] + HEIGHT * size]
    subtract_rows(block, offset - offset % WIDTH, system.factors, values, system.sources[:count])
    for i in range(HEIGHT):
        own = block[i * size : (i + 1) * size]
        inverse = inverses[first + i] = 1 / (values[first + i] + own[offset + i])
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
    for column in range(system.first_dense):
        share, at = x[column] * inverses[column], starts[column]
        while share != 0 and at < starts[column + 1]:
            x[rows[at]] -= values[at] * share
            at += 1
    for column in range(system.first_dense, len(x)):
        share, skip = x[column] * inverses[column], max(column + 1 - first_of_tail, 0)
        if share != 0:
            add_multiple(tail[skip:], -share, values[starts[column] + skip : starts[column + 1]])
    for column in range(len(x) - 1, system.first_dense - 1, -1):
        total, skip = 0.0, max(column + 1 - first_of_tail, 0)
        if inverses[column] != 0:
            total = x[column] - dot(values[starts[column] + skip :], tail[skip:])
        x[column] = total * inverses[column]
    for column in range(system.first_dense - 1, -1, -1):
        total, at = x[column], starts[column]
        while inverses[column] != 0 and at < starts[column + 1]:
            total -= values[at] * x[rows[at]]
            at += 1
        x[column] = total * inverses[column]
    for i in range(len(system.vector)):
        system.vector[i] = x[system.places[i]]


DROPPED = np.inf
"""The pivot of an unknown that is to come out as zero."""
