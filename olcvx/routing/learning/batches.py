"""Which readings a commute has learned, so that a growing log counts each of them once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.routing.files.days import Day
from olcvx.routing.paths.streets import Edge


class Batch(NamedTuple):
    """The readings of one day and context that came together."""

    day: Day
    context: str | None
    digest: str
    size: int
    """How many edges were known then. It is 0 for a door-to-door total."""
    given: bytes | None = None
    """A bit for each edge that was read, or None if the batch is the whole day."""
    trip: str | None = None
    """Whose readings they are, where that is not the state's own trip."""


class Batches:
    """The batches learned, by day and context.

    Attributes:
        edges: Every edge that any of the state's maps had, in an order that never changes.
        places: Where each edge of the present map is among them.
    """

    def __init__(
        self, now: list[Edge], earlier: Iterable[Edge] = (), batches: Iterable[Batch] = ()
    ) -> None:
        self.edges = list(earlier)
        known = {tuple(map(str, edge)): i for i, edge in enumerate(self.edges)}
        self.places = np.array([known.get(tuple(map(str, edge)), -1) for edge in now], np.intp)
        added = np.flatnonzero(self.places < 0)
        self.places[added] = len(self.edges) + np.arange(added.size)
        self.edges += [now[i] for i in added]
        self.by_day: dict[tuple[Day, str | None], list[Batch]] = defaultdict(list)
        for batch in batches:
            self.by_day[batch.day, batch.context].append(batch)

    def spread(self, values: Any) -> Array:
        """An array over the map's edges as one over `edges`, with NaN on the others."""
        spread = np.full(len(self.edges), np.nan)
        spread[self.places] = values
        return spread

    def gathered(self, spread: Array) -> Array:
        """The reverse, for an array that was saved when `edges` may have been shorter."""
        return np.append(spread, np.full(len(self.edges) - spread.size, np.nan))[self.places]

    def unlearned(self, day: Day, context: str | None, costs: Array) -> tuple[Array, list[Batch]]:
        """The readings that no batch of this day holds, and the batches that they differ from."""
        rest, differing = self.spread(costs), []
        is_dropped = np.isnan(self.spread(0.0))
        for batch in self.by_day.get((day, context), []):
            if not batch.size:
                continue
            given = self._given(batch)
            then = np.where(given, rest, np.nan)[: batch.size]
            if _digest(then) == batch.digest:
                rest[given] = np.nan
            elif batch.trip is None and is_dropped[: batch.size][given[: batch.size]].any():
                rest[given] = np.nan  # its costs can no longer be compared
            elif not np.isnan(rest[given]).all():
                differing.append(batch)
        return rest[self.places], differing

    def record(
        self, day: Day, context: str | None, costs: Array, *, is_whole: bool, trip: str | None
    ) -> None:
        spread = self.spread(costs)
        given = None if is_whole else np.packbits(~np.isnan(spread)).tobytes()
        batch = Batch(day, context, _digest(spread), spread.size, given, trip)
        self.by_day[day, context].append(batch)

    def total(self, day: Day, context: str | None, indices: list[int], total: float) -> Batch:
        """The batch of a door-to-door total, which the caller records if it is new."""
        return Batch(day, context, _digest(np.append(self.places[indices], total)), 0)

    def _given(self, batch: Batch) -> Mask:
        if batch.given is None:
            return np.ones(len(self.edges), dtype=bool)
        bits = np.frombuffer(batch.given, np.uint8)
        return np.unpackbits(bits, count=len(self.edges)).astype(bool)


def _digest(costs: Array) -> str:
    """Tells one day's costs from another's, past the last digits, which a spreadsheet rounds."""
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(costs), -np.inf, costs + 0.0).astype("<f4")
    return hashlib.sha256(rounded.tobytes()).hexdigest()[:16]
