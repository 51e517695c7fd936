"""Lay out a symmetric system of one fixed pattern for the kernel's factorization."""

import numpy as np
import qdldl
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.kernel import ldl
from olcvx.kernel.blocks import HEIGHT, WIDTH
from olcvx.solvers.base import Unsuitable

# A product in a sparse column takes as long as this many in a dense one.
_SPARSE_COST = 12
# A dense entry is also copied and solved with, which takes as long as this many products.
_ENTRY_COST = 12
_TAILS_TRIED = 24
# The kernel's indices have 32 bits.
_MOST_ENTRIES = 2**31 - 1


def system_of(size: int, solved: int, *pairs: tuple[Indices, Indices]) -> tuple[ldl.System, list]:
    """A system with entries at these rows and columns, and the slots of each pair in its values.

    The first `solved` unknowns have a right-hand side. The slots of the diagonal come last. An
    entry below the diagonal gets a slot that is never read, and the caller sets all other values
    from a copy of them as they are now.
    """
    pairs += ((np.arange(size), np.arange(size)),)
    i, j = (np.concatenate(part).astype(np.int64) for part in zip(*pairs, strict=True))
    upper = sp.csc_matrix((1.0 * (i == j)[i <= j], (i[i <= j], j[i <= j])), (size, size))
    # Only its ordering, by approximate minimum degree, and its pattern are used.
    L, _, order = qdldl.Solver(upper, upper=True).factors()
    chosen, first_dense, first_of_tail = _arranged(L := sp.csc_array(L))
    tail, own = (
        chosen[first_of_tail:],
        sp.csc_array((np.ones(upper.nnz), upper.indices, upper.indptr)),
    )
    is_apart = _independent(own[order[tail]][:, order[tail]], L[tail][:, chosen[:first_of_tail]])
    chosen[first_of_tail:] = tail[np.argsort(~is_apart, kind="stable")]
    first_apart, first_of_tail = first_of_tail, first_of_tail + int(is_apart.sum())
    renamed, padded = np.argsort(chosen), -((first_of_tail - size) // WIDTH) * WIDTH
    count, places = first_of_tail + padded, renamed[np.argsort(order)]
    rows, columns = renamed[L.indices], renamed.repeat(np.diff(L.indptr))
    is_listed = (columns < first_dense) | ((columns < first_apart) & (rows < first_of_tail))
    keys = np.sort((columns * size + rows)[is_listed])
    starts = count + np.searchsorted(keys, np.arange(count + 1) * size)
    dense_starts = starts[-1] + padded * np.maximum(np.arange(count + 1) - first_dense, 0)
    if dense_starts[-1] >= _MOST_ENTRIES:
        raise Unsuitable("its Newton system is too large")
    low, high = np.minimum(places[i], places[j]), np.maximum(places[i], places[j])
    slots = dense_starts[low] + high - first_of_tail
    is_sparse = (low < first_dense) | (high < first_of_tail)
    slots[is_sparse] = count + np.searchsorted(keys, (low * size + high)[is_sparse])
    slots = np.where(i == j, low, np.where(i < j, slots, dense_starts[-1]))
    rows = np.r_[np.zeros(count, np.int32), keys % size]
    system = _system(size, first_dense, first_of_tail, starts, dense_starts)
    system.update(vector=np.zeros(solved), places=places, rows=rows)
    return system, np.split(slots, np.cumsum([pair[0].size for pair in pairs[:-1]]))


def dense_system(columns: int, size: int) -> tuple[ldl.System, Array, Array]:
    """A system with a panel of so many columns, solved in its tail; that panel; and the tail."""
    padded = -(-size // WIDTH) * WIDTH
    count = columns + padded
    starts, dense_starts = np.full(count + 1, count), count + padded * np.arange(count + 1)
    system = _system(columns + size, 0, columns, starts, dense_starts)
    system.update(vector=np.zeros(size), places=columns + np.arange(size))
    table = system.values[count:-1].reshape(count, padded)
    return system, table[:columns], table[columns:]


def _system(
    size: int, first_dense: int, first_of_tail: int, starts: Indices, dense_starts: Indices
) -> ldl.System:
    count, values = starts.size - 1, np.zeros(dense_starts[-1] + 1)
    values[size:count] = 1  # the pivots of the tail's padding
    return ldl.System(
        decompose=ldl.decompose,
        solve=ldl.solve,
        values=values,
        starts=starts,
        dense_starts=dense_starts,
        first_dense=first_dense,
        first_of_tail=first_of_tail,
        inverses=np.zeros(count),
        permuted=np.zeros(count),
        factors=np.zeros(HEIGHT * (count - first_dense)),
        sources=np.zeros(count - first_dense),
    )


def _arranged(L: sp.csc_array) -> tuple[Indices, int, int]:
    """The cheapest order with the same fill, and where its panel and its tail begin."""
    size, counts = L.shape[0], np.diff(L.indptr)
    # Long columns come last, but none before a column that it depends on.
    ranks, filled = counts.tolist(), np.flatnonzero(counts)
    parents = np.minimum.reduceat(L.indices, L.indptr[filled])
    for column, parent in zip(filled.tolist(), parents.tolist(), strict=True):
        ranks[parent] = max(ranks[parent], ranks[column])
    order, columns = np.argsort(ranks, kind="stable"), np.arange(size).repeat(counts)
    from_end = (size - np.argsort(order))[L.indices]

    def choice(tail: int) -> tuple[float, Mask]:
        dense_cost, before = (tail + WIDTH) ** 2, order[: size - tail]
        in_tail = np.bincount(columns[from_end <= tail], minlength=size)[before]
        in_panel = _SPARSE_COST * in_tail**2 > dense_cost
        sparse = counts[before] - in_tail * in_panel
        costs = _SPARSE_COST * sparse**2.0 + in_panel * (dense_cost + _ENTRY_COST * sparse * tail)
        return costs.sum() + dense_cost * (tail / 3 + _ENTRY_COST) * (tail > 0), in_panel

    longest = int(counts.max()) + 1
    tails = np.geomspace(WIDTH, 3 * longest + WIDTH, _TAILS_TRIED).astype(int) // WIDTH * WIDTH
    tail = min(sorted({0, longest, *np.minimum(tails, size).tolist()}), key=lambda t: choice(t)[0])
    in_panel = choice(tail)[1]
    order[: size - tail] = order[np.argsort(in_panel, kind="stable")]
    return order, int(np.sum(~in_panel)), size - tail


def _independent(upper: sp.csc_array, before: sp.csc_array) -> Mask:
    """Unknowns of the tail of which no two are coupled, so that they can join the panel.

    Approximate minimum degree leaves as many scenarios' rows in the tail as they have columns.
    """
    before.data[:] = 1
    is_coupled = (upper + upper.T + before @ before.T).toarray() > 0
    degrees = is_coupled.sum(axis=1)
    chosen, is_blocked = np.zeros((2, degrees.size), dtype=bool)
    for i in np.argsort(degrees, kind="stable")[: np.count_nonzero(degrees < degrees.size)]:
        chosen[i] = not is_blocked[i]
        is_blocked |= is_coupled[i] & chosen[i]
    return chosen & (WIDTH <= chosen.sum() < chosen.size)
