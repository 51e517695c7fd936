"""Storage for costs by day and edge, in which NaN stands for a cost that was not given."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from olcvx.errors import InputError
from olcvx.routing.files.limits import check_limit

if TYPE_CHECKING:
    from olcvx.routing.files.layouts import Entries

# A log with fewer than one in this many of its cells is smaller, and as quick, as a list of them.
SPARSE_OVERHEAD = 4


class DenseGrid:
    def __init__(self, days: int, edges: int) -> None:
        self._costs = np.full((days, edges), np.nan)

    def put(self, days: np.ndarray, edges: np.ndarray, costs: np.ndarray) -> int | None:
        """Store costs. If one lands on a cell that is taken, return its position instead."""
        flat = self._costs.reshape(-1)
        cells = days * self._costs.shape[1] + edges
        taken = ~np.isnan(flat[cells])
        # Numbering the cells shows repeats within this call, without sorting them.
        numbers = np.arange(len(cells))
        flat[cells] = numbers
        if taken.any() or (flat[cells] != numbers).any():
            repeated = np.ones(len(cells), dtype=bool)
            repeated[np.unique(cells, return_index=True)[1]] = False
            return int(np.argmax(taken | repeated))
        flat[cells] = costs
        return None

    def row(self, day: int) -> np.ndarray:
        return self._costs[day].copy()

    def has_gaps(self) -> bool:
        return bool(np.isnan(self._costs.min(initial=0)))


class SparseGrid:
    """For logs that give few of the network's edges on each day, such as one route."""

    def __init__(self, edges: int) -> None:
        self._edges = edges
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []  # cells in order, and their costs

    def put(self, days: np.ndarray, edges: np.ndarray, costs: np.ndarray) -> int | None:
        if not costs.size:
            return None
        cells = days * self._edges + edges
        order = cells.argsort(kind="stable")
        cells = cells[order]
        repeated = np.append(False, cells[1:] == cells[:-1])
        for earlier, _ in self._blocks:
            some = slice(*cells.searchsorted([earlier[0], earlier[-1] + 1]))
            repeated[some] |= earlier[earlier.searchsorted(cells[some])] == cells[some]
        self._blocks.append((cells, costs[order]))
        return int(order[repeated].min()) if repeated.any() else None

    def row(self, day: int) -> np.ndarray:
        row, first = np.full(self._edges, np.nan), day * self._edges
        for cells, costs in self._blocks:
            some = slice(*cells.searchsorted([first, first + self._edges]))
            row[cells[some] - first] = costs[some]
        return row

    def has_gaps(self) -> bool:
        return True


Grid = DenseGrid | SparseGrid


def make_grid(path: object, days: int, edges: int, given: int) -> Grid:
    check_limit(path, edges, "edges")
    check_limit(path, min(days * edges, given * SPARSE_OVERHEAD), "costs")
    if given * SPARSE_OVERHEAD < days * edges:
        return SparseGrid(edges)
    try:
        return DenseGrid(days, edges)
    except MemoryError:
        raise InputError(
            f"{path}: {days:,} days on {edges:,} edges need {8e-9 * days * edges:.1f} GB, which "
            "is more memory than is free. Split the log into shorter periods."
        ) from None


def averaged(
    blocks: Iterable[Entries], rows: np.ndarray, times: np.ndarray, edges: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, edge and mean cost of each cell. It is closed if its last reading says so."""
    import pandas as pd

    blocks = list(blocks)
    parts = [(rows * edges)[block.moments] + block.edges for block in blocks]
    if (size := (rows.max() + 1) * edges) <= 2 * sum(map(len, parts)):  # quicker than hashing
        cells = np.arange(size)
    else:
        codes, cells = pd.factorize(np.concatenate(parts))
        parts = np.split(codes, np.cumsum([len(part) for part in parts[:-1]], dtype=int))
    means, counts, any_closed = np.zeros(cells.size), np.zeros(cells.size), False
    for codes, block in zip(parts, blocks, strict=True):
        closed = np.isinf(block.costs)
        is_open = ~closed if closed.any() else slice(None)
        any_closed |= bool(closed.any())
        np.add.at(means, codes[is_open], block.costs[is_open])
        np.add.at(counts, codes[is_open], 1.0)
    with np.errstate(invalid="ignore"):
        means /= counts
    if any_closed:
        codes, closed = np.concatenate(parts), np.concatenate([np.isinf(b.costs) for b in blocks])
        when = np.concatenate([times[block.moments] + block.seconds for block in blocks])
        lines = np.concatenate([block.lines for block in blocks])
        touched = np.flatnonzero(np.isin(codes, codes[closed]))
        latest_first = touched[np.lexsort((lines[touched], when[touched]))[::-1]]
        last = latest_first[np.unique(codes[latest_first], return_index=True)[1]]
        means[codes[last[closed[last]]]] = np.inf
    given = ~np.isnan(means)
    return *np.divmod(cells[given], edges), means[given]
