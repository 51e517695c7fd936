"""Costs over a network's edges, day by day."""

from collections.abc import Collection, Iterator

import networkx as nx
import numpy as np

from olcvx.routing.files.days import Day, DayKey, day_key
from olcvx.routing.files.edges import edges_of, opposites
from olcvx.routing.files.grids import Grid
from olcvx.routing.files.names import Edge


class CostLog:
    """What `read_costs` returns. Iterating gives a new float array over `edges` for each day.

    An infinite cost is a closed road. In a partial log, NaN is an edge that was not driven.

    Attributes:
        network: The network that was given, or the one that the log defines.
        edges: The network's edges in its own order, with keys on a multigraph.
        days: The days in order: numbers, dates, or datetimes where a time of day was given.
        day_keys: The same days as JSON holds them, alike for every spelling of a day.
        skipped: The days in the file that `skip` left out.
        partial: Whether a day may give only some edges.
    """

    def __init__(
        self,
        network: nx.Graph,
        days: list[Day],
        grid: Grid,
        *,
        skip: Collection[DayKey],
        partial: bool,
        carry: bool,
        last: np.ndarray,
    ) -> None:
        self.network = network
        self.edges: list[Edge] = edges_of(network)
        self.partial = partial
        self._rows = [row for row, day in enumerate(days) if day_key(day) not in skip]
        self.days: list[Day] = [days[row] for row in self._rows]
        self.day_keys: list[DayKey] = [day_key(day) for day in self.days]
        self.skipped: list[Day] = [day for day in days if day_key(day) in skip]
        self._grid = grid
        self._carry = carry
        self._earlier = last
        self._opposites = None if partial else opposites(network, self.edges)

    def __len__(self) -> int:
        return len(self.days)

    def __iter__(self) -> Iterator[np.ndarray]:
        known = self._earlier
        for row in self._rows:
            costs = self._grid.row(row)
            if self._opposites is not None:
                np.copyto(costs, costs[self._opposites], where=np.isnan(costs))
            if self._carry:
                np.copyto(costs, known, where=np.isnan(costs))
                known = costs.copy()
            yield costs

    @property
    def last(self) -> np.ndarray:
        """Each edge's latest known cost, or NaN: the `last=` for reading the next file."""
        known = self._earlier.copy()
        for costs in self:
            np.copyto(known, costs, where=~np.isnan(costs))
        return known

    def __repr__(self) -> str:
        return f"<CostLog of {len(self):,} days on {len(self.edges):,} edges>"
