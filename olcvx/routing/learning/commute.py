"""A navigator with a log: a few figures a day on how one trip and its rivals did."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date, datetime
from math import fsum
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.routing.files.days import Day, When, day_order
from olcvx.routing.learning.batches import Batch, Batches
from olcvx.routing.learning.knowledge import Trip
from olcvx.routing.learning.navigator import Navigator
from olcvx.routing.learning.navigator_file import Saved
from olcvx.routing.learning.prior import filled_in
from olcvx.routing.learning.router import Feedback
from olcvx.routing.paths.costs import charged_for, closed_after, read_day
from olcvx.routing.paths.streets import NoRouteError, Route

Ends = tuple[Hashable, Hashable]


@dataclass(frozen=True)
class Settings:
    """What stays the same from day to day. A state that follows no trip has no ends."""

    source: Any = None
    target: Any = None
    feedback: Feedback = "full"
    drift: bool | None = None
    seed: int = 0
    simulated: bool = False

    @property
    def ends(self) -> Ends | None:
        return None if self.source is None else (self.source, self.target)


class Entry(NamedTuple):
    """One day in one context. Every figure after `driven` needs all the edges' costs."""

    day: Day
    context: str | None = None
    route: tuple[int, ...] = ()
    """Places in `Batches.edges`. Empty if the trip was not driven."""
    driven: float | None = None
    expected: float | None = None
    leader: float | None = None
    last_reading: float | None = None
    shortest: float | None = None
    # These two are of all the days so far.
    best_fixed: float | None = None
    bound: float | None = None


class Summary(NamedTuple):
    """The totals over the days on which the trip was driven, or None where they are unknown."""

    days: int = 0
    driven: float | None = None
    expected: float | None = None
    leader: float | None = None
    last_reading: float | None = None
    shortest: float | None = None
    best_route: Route | None = None
    best_fixed: float | None = None
    regret: float | None = None
    bound: float | None = None


class Commute(Navigator):
    """A navigator on a network as `read_network` gives it, which logs each day but not its costs.

    Attributes:
        entries: By day and context, in the order learned.
        totals: What a fixed route has been charged on each edge, or None if a day had gaps.
        last: The latest cost in a log of each edge.
    """

    def __init__(self, network: nx.MultiDiGraph, settings: Settings) -> None:
        weight = "weight" if network.graph["weight"] else None
        super().__init__(network, weight, settings.seed, settings.drift)
        self.network, self.settings, self.streets = network, settings, self._streets
        self.batches, self.entries = Batches(self.edges), dict[tuple[Day, str | None], Entry]()
        self.weights = np.array([value for *_, value in network.edges(data="weight")])
        self.totals: Array | None = np.zeros(self.weights.size) if settings.ends else None
        self.last = np.full(self.weights.size, np.nan)
        self._routes: dict[tuple[int, ...], tuple[int, ...]] = {}
        self._best: Route | None = None  # by `totals`, kept to save the next day a search
        self._driven = 0  # how many days `totals` covers

    @property
    def excused(self) -> Mask:
        """The edges that a full day may lack: closed ones, and new ones with no reading yet."""
        return self.state.closed | self.state.new

    @property
    def dates(self) -> set[Day]:
        """The days learned, with all the times of one date counted once."""
        return {day.date() if isinstance(day, datetime) else day for day, _ in self.entries}

    def learn(self, day: Day, context: str | None, costs: Array, at: When | None = None) -> None:
        """Drive the trip and learn. An infinite cost is a closed road, and NaN is unknown."""
        costs, order, at = read_day(self.streets, costs), day_order(day), self._time(at)
        is_news = ((self.state.reported <= order) & np.isfinite(costs)) | np.isnan(self.last)
        # The day's log is taken to have told the driver which roads were open.
        closed, entry = closed_after(self.excused, costs), self.entries.get((day, context))
        entry = entry or Entry(day, context)
        if self.settings.ends and not entry.route and not np.isnan(costs[~closed]).any():
            entry = self._full_day(entry, costs, closed, at)
        else:
            entry, self.totals = self._some_edges(entry, costs, at), None
            self._learn(costs, context, at, order)
        self.entries[day, context], self.last = entry, np.where(is_news, costs, self.last)

    def learn_total(
        self, day: Day, context: str | None, route: Route, total: float, at: When | None
    ) -> None:
        """Learn from a trip's door-to-door cost."""
        costs = self._shared(route, total, context, at := self._time(at))
        self._learn(costs, context, at, day_order(day), is_total=True)
        entry = self.entries.get((day, context)) or Entry(day, context)
        if (route.nodes[0], route.nodes[-1]) == self.settings.ends and entry.driven is None:
            entry = self._driving(entry, route, total)
        self.entries[day, context], self.totals = entry, None

    def _time(self, at: When | None) -> When | None:
        """With --drift or --no-drift, a date with no time of day only puts the days in order."""
        return None if type(at) is date and self.settings.drift is not None else at

    def shortest(self, costs: Array, ends: Ends | None = None) -> Route | None:
        """The cheapest route on the edges that have a finite cost, if there is one."""
        source, target = map(self.streets.number, ends or self.settings.ends or ())
        return self.streets.shortest(np.where(np.isnan(costs), np.inf, costs), source, target)

    def _best_fixed(self) -> tuple[Route, float]:
        """With its total. A new street is no rival until it has had a cost."""
        assert self.totals is not None
        mean = self.totals / max(self._driven, 1)
        best = self.shortest(np.where(self.state.new, np.inf, mean)) or self.shortest(mean)
        assert best is not None
        return best, fsum(self.totals[best.indices]) + self._driven * best.penalty

    def _own_trip(self, context: str | None) -> Trip:
        return self._trip(self.settings.source, self.settings.target, context)

    def _full_day(self, entry: Entry, costs: Array, closed: Mask, at: When | None) -> Entry:
        trip, order, shown = self._own_trip(entry.context), day_order(entry.day), costs
        if (shortest := self.shortest(costs)) is None:
            self._learn(costs, entry.context, at, order)
            return entry
        if self.totals is not None and self.settings.feedback == "full":
            self._hold(self._following(self.state, [trip]))
        route = self._route(trip, closed, at)
        entry = self._driving(entry, route, route.cost(costs))
        if self.settings.feedback == "route":
            self._hold(self.state.with_reports(costs, order))
            shown = np.full(costs.size, np.nan)
            shown[route.indices] = costs[route.indices]
        bills = self._learn(shown, entry.context, at, order)
        if self.totals is None:
            return entry
        usual = filled_in(np.where(closed, np.nan, costs), self.totals, self.weights)
        charged, expected = bills.get(trip) or (charged_for(usual, closed, shortest), entry.driven)
        mean = self.totals / self._driven if self.totals.any() else self.weights
        last = np.where(np.isfinite(self.last), self.last, mean)
        leader = self._best if self._best and not closed.any() else None
        leader = leader or self.shortest(np.where(closed, np.inf, mean))
        latest = self.shortest(np.where(closed, np.inf, last))
        self.totals, self._driven = self.totals + charged, self._driven + 1
        self._best, best_fixed = self._best_fixed()
        assert leader is not None and latest is not None
        rivals = leader.cost(costs), latest.cost(costs), shortest.cost(costs)
        return Entry(*entry[:4], expected, *rivals, best_fixed, self._bound(self._best))

    def _some_edges(self, entry: Entry, costs: Array, at: When | None) -> Entry:
        """The route recommended if its costs are given, or else one along the edges given."""
        if self.settings.ends is None or entry.driven is not None:
            return entry
        route = None
        with suppress(NoRouteError):
            route = self._route(
                self._own_trip(entry.context), closed_after(self.state.closed, costs), at
            )
        if self.settings.feedback == "route" and (not route or np.isnan(route.cost(costs))):
            route = self.shortest(costs)
        if route is None:
            return entry
        return self._driving(entry, route, None if np.isnan(paid := route.cost(costs)) else paid)

    def _driving(self, entry: Entry, route: Route, paid: float | None) -> Entry:
        places = tuple(self.batches.places[route.indices].tolist())
        return entry._replace(route=self._routes.setdefault(places, places), driven=paid)

    def _bound(self, best: Route) -> float | None:
        """Each context's trip has a bound against any route, so their sum is one too."""
        trips = [one for trip, one in self.followed.items() if trip[:2] == self.settings.ends]
        bounds = [one.bound(best) for one in trips]
        if None in bounds or sum(one.rounds for one in trips) != self._driven:
            return None
        return fsum(bound or 0.0 for bound in bounds)

    def curve(self, name: str) -> Array:
        """One figure of each day on which the trip was driven, with NaN where it is unknown."""
        driven = (entry for entry in self.entries.values() if entry.driven is not None)
        return np.array([getattr(entry, name) for entry in driven], dtype=float)

    def summary(self) -> Summary:
        days = self.curve("driven").size
        if not self.settings.ends or (self.entries and not days):
            return Summary()
        names = Summary._fields[1 : 2 if self.totals is None else 6]
        sums: list[Any] = [fsum(self.curve(name)) for name in names]
        summary = Summary(days, *(None if np.isnan(total) else total for total in sums))
        if self.totals is None or not days or not self.shortest(self.totals):
            return summary
        best, cost = self._best_fixed()
        return summary._replace(
            best_route=best, best_fixed=cost, regret=sums[1] - cost, bound=self._bound(best)
        )

    def save_with(self, path: Any, about: dict[str, Any]) -> None:
        """Save the navigator with its log, to which `about` adds where the network is from."""
        batches, totals = self.batches, self.totals
        self._log = about | {
            "trip": asdict(self.settings),
            "edges": [list(part) for part in zip(*batches.edges, strict=True)],
            "days": _columns(Entry, list(self.entries.values())),
            "batches": _columns(Batch, [one for some in batches.by_day.values() for one in some]),
            "totals": None if totals is None else batches.spread(totals),
            "last": batches.spread(self.last),
        }
        self.save(path)

    def snapshot(self, path: Any) -> Saved:
        """What `save` would write."""
        return self._saved(path, None)

    def resume(self, saved: Saved, log: dict[str, Any]) -> None:
        """Go on from a navigator's file and its log."""
        self._resume(saved)
        edges, entries = zip(*log["edges"], strict=True), _rows(Entry, log["days"])
        self.batches = Batches(self.edges, edges, _rows(Batch, log["batches"]))
        self.entries = {(entry.day, entry.context): entry for entry in entries}
        self.last, self._driven = self.batches.gathered(log["last"]), self.curve("driven").size
        self.totals = None if log["totals"] is None else self.batches.gathered(log["totals"])
        if self.totals is not None and (new := np.isnan(self.totals)).any():
            # A new street is charged as one that was closed on all the days before it.
            guess = self.state.guess
            level = abs(self.totals[~new].sum() / (guess[~new].sum() or 1.0))
            self.totals[new] = level * guess[new] + fsum(np.abs(self.curve("shortest")))


def _columns(kind: Any, rows: list[Any]) -> dict[str, list[Any]]:
    return {name: [getattr(row, name) for row in rows] for name in kind._fields}


def _rows(kind: Any, columns: dict[str, list[Any]]) -> list[Any]:
    """A column that an earlier release did not write is None throughout."""
    blank = [None] * len(columns["day"])
    return [kind(*row) for row in zip(*(columns.get(n, blank) for n in kind._fields), strict=True)]
