"""Costs over a network's edges, day by day."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import networkx as nx
import numpy as np

from olcvx.errors import InputError, warn
from olcvx.routing.files.days import Moment, day_key
from olcvx.routing.files.edges import edges_of, opposites
from olcvx.routing.files.grids import Grid
from olcvx.routing.files.names import edge_name
from olcvx.routing.files.readings import Conversion
from olcvx.routing.paths.streets import Edge


class CostLog:
    """What `read_costs` returns. Iterating gives each day's costs as `Router.update` takes them.

    A day is a new array over `edges`, or in a partial log a mapping from edge to cost. An
    infinite cost is a closed road.

    Attributes:
        network: The network that was given, or the one that the log defines.
        edges: The network's edges in its own order, with keys on a multigraph.
        days: The days in order: numbers, dates, or datetimes where a time of day was given.
            A day comes once for each context that it has.
        times: When each of `days` was, on the file's own clock: a datetime, a date, a time of day
            in a profile, or None for a numbered day.
        contexts: The context of each of `days`, or None.
        unit: "seconds" if the costs come from durations, or from lengths and speeds in known units.
            On a map with turn penalties they are in the map's unit. Otherwise it is None.
    """

    def __init__(
        self,
        path: str,
        network: nx.Graph,
        rounds: list[tuple[Moment, str | None]],
        grid: Grid,
        conversion: Conversion,
        *,
        partial: bool,
        carry: bool,
        by_id: bool,
    ) -> None:
        self.path = Path(path)
        self.network = network
        self.edges: list[Edge] = edges_of(network)
        self.days = [moment.day for moment, _ in rounds]
        self.contexts = [context for _, context in rounds]
        self.times = [moment.when for moment, _ in rounds]
        self.unit = conversion.unit
        self.has_gaps = grid.has_gaps() or conversion.ways is not None
        self._by_id = by_id
        self._backfilled = False
        self._grid, self._conversion = grid, conversion
        self._partial = partial
        self.carries = carry
        self._opposites = opposites(network, self.edges)

    def __len__(self) -> int:
        return len(self.days)

    def __iter__(self) -> Iterator[np.ndarray | dict[Edge, float]]:
        earlier = None
        for row in range(len(self)):
            if self._partial:
                costs = self.filled(row, None) if self._by_id else self.given(row)
                yield {self.edges[i]: costs[i].item() for i in np.flatnonzero(~np.isnan(costs))}
            else:
                earlier = self.filled(row, earlier)
                self.refuse_gaps(row, earlier)
                yield earlier.copy()

    def given(self, row: int) -> np.ndarray:
        """The costs of `days[row]` as the file gives them, with NaN for a gap."""
        return self._conversion.costs(self._grid.row(row))

    def filled(
        self, row: int, earlier: np.ndarray | None, some: np.ndarray | None = None
    ) -> np.ndarray:
        """The same, with gaps filled from a two-way road's other direction, or from `earlier`.

        `some` stands in for the row's costs, where not all of them are wanted.
        """
        costs = self.given(row) if some is None else some.copy()
        if self._opposites is not None:
            np.copyto(costs, costs[self._opposites], where=np.isnan(costs))
        if self.carries and earlier is not None:
            np.copyto(costs, earlier, where=np.isnan(costs))
        if self.carries and (gaps := np.isnan(costs)).any():
            costs[gaps] = self._first_readings[gaps]
            self._warn_of_backfill(row, np.flatnonzero(gaps & ~np.isnan(costs)))
        return costs

    @cached_property
    def _first_readings(self) -> np.ndarray:
        """Each edge's first finite cost; or inf if it has none, and was ever closed."""
        first = np.full(len(self.edges), np.nan)
        for row in range(len(self)):
            costs = self.given(row)
            np.copyto(first, costs, where=~np.isfinite(first) & ~np.isnan(costs))
            if np.isfinite(first).all():
                break
        if self._opposites is not None:
            np.copyto(first, first[self._opposites], where=np.isnan(first))
        return first

    def _warn_of_backfill(self, row: int, edges: np.ndarray) -> None:
        if edges.size and not self._backfilled:
            self._backfilled = True
            more = f" or {edges.size - 1:,} more edges" if edges.size > 1 else ""
            warn(
                f"{self.path}: day {day_key(self.days[row])} has no cost for "
                f"{edge_name(self.edges[edges[0]])}{more}, and no earlier one to carry forward. "
                "The first reading was used."
            )

    def refuse_gaps(self, row: int, costs: np.ndarray, remedy: str | None = None) -> None:
        """Raise an error that names the day and the edge, if any of `costs` is NaN."""
        gaps = np.flatnonzero(np.isnan(costs))
        if not gaps.size:
            return
        more = f" or {gaps.size - 1:,} more edges" if gaps.size > 1 else ""
        remedy = remedy or (
            "No day has one to fill it with. Add it, or learn from the edges that are given "
            "(--missing skip, or partial=True)."
            if self.carries
            else "Add it, or carry the last value forward (--missing last, or missing='last'). "
            "To learn from the edges given, use --missing skip, or partial=True; and for a log of "
            "the routes driven, --feedback route."
        )
        raise InputError(
            f"{self.path}: day {day_key(self.days[row])} has no cost for "
            f"{edge_name(self.edges[gaps[0]])}{more}. {remedy}"
        )

    def __repr__(self) -> str:
        return f"<CostLog of {len(self):,} days on {len(self.edges):,} edges>"
