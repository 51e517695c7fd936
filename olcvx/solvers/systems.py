"""Lay out a symmetric system of one fixed pattern for the kernel's factorization."""

import numpy as np
import qdldl
import scipy.sparse as sp

from olcvx._util.arrays import Indices, Mask
from olcvx.kernel import ldl
from olcvx.kernel.blocks import HEIGHT, WIDTH
from olcvx.solvers.base import Unsuitable

# A product in a sparse column takes as long as this many in a dense one.
_SPARSE_COST = 12
# A dense entry is also copied and solved with, which takes as long as this many products.
_ENTRY_COST = 12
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
    tail, in_panel = _dense_columns(L)
    first_of_tail, padded = size - tail, -(-tail // WIDTH) * WIDTH
    chosen = np.r_[np.flatnonzero(~in_panel), np.flatnonzero(in_panel), first_of_tail:size]
    renamed, first_dense = np.argsort(chosen), int(np.sum(~in_panel))
    L = L[:, chosen[:first_dense]]
    L = sp.csc_array((L.data, renamed[L.indices], L.indptr), L.shape).sorted_indices()
    count = first_of_tail + padded
    lengths = np.r_[count, np.diff(L.indptr), np.full(count - first_dense, padded)]
    starts, places = lengths.cumsum(), renamed[np.argsort(order)]
    if starts[-1] >= _MOST_ENTRIES:
        raise Unsuitable("its Newton system is too large")
    low, high = np.minimum(places[i], places[j]), np.maximum(places[i], places[j])
    keys = np.arange(first_dense).repeat(np.diff(L.indptr)) * size + L.indices
    slots = starts[low] + high - first_of_tail
    is_sparse = low < first_dense
    slots[is_sparse] = count + np.searchsorted(keys, (low * size + high)[is_sparse])
    slots = np.where(i == j, low, np.where(i < j, slots, starts[-1]))
    values = np.zeros(starts[-1] + 1)
    values[size:count] = 1
    system = ldl.System(
        decompose=ldl.decompose,
        solve=ldl.solve,
        values=values,
        vector=np.zeros(solved),
        places=places,
        starts=starts,
        rows=np.r_[np.zeros(count, np.int32), L.indices],
        first_dense=first_dense,
        first_of_tail=first_of_tail,
        inverses=np.zeros(count),
        permuted=np.zeros(count),
        factors=np.zeros(HEIGHT * (count - first_dense)),
        sources=np.zeros(count - first_dense),
    )
    return system, np.split(slots, np.cumsum([pair[0].size for pair in pairs[:-1]]))


def _dense_columns(L: sp.csc_matrix) -> tuple[int, Mask]:
    """The length of the tail that costs least, and which columns before it form the panel."""
    size, counts = L.shape[0], np.diff(L.indptr)
    parents = np.full(size, size)
    parents[counts > 0] = np.minimum.reduceat(L.indices, L.indptr[:-1][counts > 0])
    sparse_costs = _SPARSE_COST * counts**2.0

    def choice(tail: int) -> tuple[float, int, Mask]:
        first, dense_cost = size - tail, (tail + WIDTH) ** 2
        in_panel = (parents[:first] >= first) & (sparse_costs[:first] > dense_cost) & (tail > 0)
        cost = np.where(in_panel, dense_cost, sparse_costs[:first]).sum()
        return cost + dense_cost * (tail / 3 + _ENTRY_COST) * (tail > 0), tail, in_panel

    longest = min(size, 4 * counts.max() + WIDTH)
    tails = np.unique(np.geomspace(1, longest, 60).astype(int) // WIDTH * WIDTH)
    return min(map(choice, {*tails.tolist(), int(counts.max()) + 1}), key=lambda c: c[:2])[1:]
