"""What is known of a network's edges, for any trip."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from olcvx._util import draws
from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, InputError
from olcvx.routing.files.days import When, day_order
from olcvx.routing.learning import navigator_file
from olcvx.routing.learning.followed_trip import Bill, FollowedTrip
from olcvx.routing.learning.following import Follower
from olcvx.routing.learning.forecast import read_time
from olcvx.routing.learning.knowledge import Knowledge, Trip, read_context
from olcvx.routing.learning.navigator_file import Names, Saved
from olcvx.routing.learning.prior import read_prior
from olcvx.routing.paths.costs import read_closed, read_day
from olcvx.routing.paths.polytope import PathPolytope
from olcvx.routing.paths.roads import require_two_ends
from olcvx.routing.paths.streets import Edge, NoRouteError, Route, Streets
from olcvx.storage.file import PathLike

if TYPE_CHECKING:
    import pandas as pd

# Each followed trip costs a step of RFTL a day. Past this many, `follow` has to name them.
_MOST_FOLLOWED = 8
# How many trips are remembered until their costs come, and how many contexts and times.
_MOST_ADVISED, _MOST_ESTIMATES = 1000, 50


class Navigator:
    """Learns what a network's edges cost from any observation, and routes any trip at any time.

    A route is the shortest under estimates that are optimistic about the edges seen least, and
    has no proved bound. A trip that is followed through full days has one: see `follow`.

    Wherever a method takes `at`, it is a datetime, a date, a time of day, or text for one of these.
    A `context` is any label, such as "rain". A new one starts from the estimates over all.

    Args:
        G: Any networkx graph. A route may start or end at a node with `through=False`, but not
            pass through it.
        weight: The edge attribute to start from, in any unit, or None for no prior. On a graph
            with no "weight", the default takes "travel_time" or "length", or else no prior.
        seed: Fixes the draws of followed trips. Other routes are not random.
        drift: None lets the record decide how much to forget. False weighs all days alike. True
            always mixes short memories into a followed trip, which then has no bound.

    Raises:
        DeclarationError: G is not a graph, or an option is not valid.

    >>> G = nx.Graph()
    >>> G.add_weighted_edges_from([("home", "work", 10), ("home", "park", 6), ("park", "work", 6)])
    >>> navigator = Navigator(G)
    >>> navigator.observe([30, 6, 6], at="2024-03-04 08:00")
    >>> navigator.observe([9, 6, 6], at="2024-03-04 14:00")
    >>> [navigator.route("work", "home", at=at).nodes for at in ("08:00", "14:00")]
    [['work', 'park', 'home'], ['work', 'home']]
    """

    def __init__(
        self,
        G: nx.Graph,
        weight: Hashable | None = "weight",
        seed: Any = None,
        drift: bool | None = None,
    ) -> None:
        self._streets = Streets(G)
        prior = read_prior(G, self._streets, weight)
        closed = np.zeros(len(self.edges), dtype=bool) if prior is None else np.isinf(prior)
        if prior is not None and closed.any():
            prior = np.where(closed, 1.0 if closed.all() else np.median(prior[~closed]), prior)
        self._prior, self._left_out = prior, list(G.graph.get("closed", []))
        self._blank = self._known = Knowledge.blank(prior, closed, draws.settled_seed(seed), drift)
        self._trips: dict[Trip, FollowedTrip] = {}
        # The trips asked for since the last full day of their context.
        self._asked: dict[Trip, None] = {}
        # The latest route given for each trip, until its costs come.
        self._advice: dict[Trip, list[int]] = {}
        self._routing: tuple[Knowledge | None, dict[Any, Array]] = None, {}
        # What `olcvx route` has recorded of its days, which is saved again as it was loaded.
        self._log: dict[str, Any] | None = None

    @property
    def edges(self) -> list[Edge]:
        """Every edge of the graph, in the order that arrays of costs follow."""
        return self._streets.edges

    @property
    def state(self) -> Knowledge:
        """All that has been learned, as one immutable value. Assigning an earlier one rewinds."""
        return self._known

    @state.setter
    def state(self, known: Knowledge) -> None:
        if not isinstance(known, Knowledge) or known.closed.size != len(self.edges):
            raise InputError("A state must be one that a navigator on this map had.")
        self._asked, self._advice = {}, {}
        for followed in self._trips.values():
            followed.given = {}
        self._hold(known)

    def route(
        self,
        source: Hashable,
        target: Hashable,
        context: Any = None,
        closed: Any = None,
        *,
        at: Any = None,
    ) -> Route:
        """The route to take.

        Args:
            source: The node where the trip starts.
            target: The node where it ends.
            context: The label of the readings to rely on most.
            closed: More edges to avoid, for this call alone.
            at: When the trip starts. A time of day is its first coming after the latest reading.
                By default, it is when the next reading is due.

        Raises:
            InputError: No open route joins the two nodes.
        """
        trip, more = self._trip(source, target, context), read_closed(self._streets, closed)
        avoided = self._known.closed if more is None else self._known.closed | more
        return self._route(trip, avoided, read_time(at))

    def observe(self, costs: Any, context: Any = None, *, at: Any = None) -> None:
        """Take readings of any edges, driven or not. If this raises an error, nothing is learned.

        Args:
            costs: A mapping from edge to cost, or an array over `.edges` with NaN for no reading.
                An infinite cost closes a road, and a finite one reopens it.
            context: A label for the readings.
            at: When they were taken. A late reading is learned, but undoes no newer closure.

        Raises:
            InputError: An edge, a cost or the time is not valid.
        """
        self._learn(read_day(self._streets, costs), read_context(context), read_time(at))

    def observe_trip(
        self,
        route: Route | Iterable[Hashable],
        total: float,
        context: Any = None,
        *,
        at: Any = None,
    ) -> None:
        """Take a door-to-door cost, which is shared among the edges by their estimates.

        Args:
            route: A `Route`, or a list of nodes. Of parallel edges, the cheapest open one is taken.
            total: What the whole trip cost.
            context: A label for the trip.
            at: When it started.

        Raises:
            InputError: The route is not on the graph, or the total is not a finite number.
        """
        context, at = read_context(context), read_time(at)
        self._learn(self._shared(route, total, context, at), context, at, is_total=True)

    @property
    def closed(self) -> list[Edge]:
        """The edges that are avoided until they have a cost again, or are reopened."""
        return [self.edges[i] for i in np.flatnonzero(self._known.closed)]

    def close(self, edge: Any) -> None:
        """Avoid an edge, or several. `(u, v)` stands for all its parallel edges."""
        self._hold(self._known.with_closures(read_closed(self._streets, edge), True))

    def reopen(self, edge: Any) -> None:
        """End the closure of an edge, or of several. What was learned of it still stands."""
        self._hold(self._known.with_closures(read_closed(self._streets, edge), False))

    def costs(self, context: Any = None, *, at: Any = None) -> "pd.DataFrame":
        """What each edge is thought to cost, in this context and at this time.

        Returns:
            A row for each edge: its `estimate`, how often it was `seen` in the context, and
            whether it is `closed`. Before any reading, the estimate is the map's weight.
        """
        import pandas as pd

        known, context = self._known, read_context(context)
        own = known.overall if context is None else known.contexts.get(context)
        seen = np.zeros(len(self.edges)) if own is None else own.seen[0]
        names = ["from", "to", "key"][: 2 + self._streets.is_multigraph]
        columns = {"estimate": known.fit(context, read_time(at)).mean, "seen": seen.astype(int)}
        index = pd.MultiIndex.from_tuples(self.edges, names=names)
        return pd.DataFrame(columns | {"closed": known.closed}, index=index)

    def follow(self, source: Hashable, target: Hashable, context: Any = None) -> FollowedTrip:
        """Give this trip a proved bound, for as long as its context has only full days.

        A full day is an observation of every open edge. A trip that is asked for before two full
        days in a row is followed without this call, if there are at most 8 such.

        Returns:
            The trip, with a router's `route`, `predict` and `bound`, for the days from now on.
        """
        trip = self._trip(source, target, context)
        self._hold(self._following(self._known, [trip]))
        return self._trips[trip]

    @property
    def followed(self) -> Mapping[tuple[Hashable, Hashable, Any], FollowedTrip]:
        """Each followed trip, by its source, target and context."""
        nodes = self._streets.nodes
        return {(nodes[s], nodes[t], context): one for (s, t, context), one in self._trips.items()}

    def save(self, path: PathLike, *, notes: Any = None) -> None:
        """Write what has been learned to one file, which is replaced whole or not at all.

        `notes` is plain data of your own, which `load` hands back.
        """
        navigator_file.write(self._saved(path, notes))

    def load(self, path: PathLike) -> Any:
        """Go on from a saved state, on this map or a newer one.

        Edges are matched by name. New ones start from their weights, and a warning says what was
        added and dropped. A navigator with `drift=None` takes the file's own `drift`.

        Returns:
            The notes that were saved.

        Raises:
            InputError: The file is damaged, or this map has under half of its edges.
        """
        self._resume(saved := navigator_file.read(path))
        return saved.notes

    def _hold(self, known: Knowledge) -> None:
        self._trips = {
            trip: self._trips.get(trip) or FollowedTrip(self._follower(trip), trip, known)
            for trip in known.followed
        }
        self._known = known
        for followed in self._trips.values():
            followed.knowledge = known

    def _saved(self, path: PathLike, notes: Any) -> Saved:
        followed = {
            trip: self._trips[trip].follower.portable(standing)
            for trip, standing in self._known.followed.items()
        }
        known = self._known._replace(followed=followed)
        return Saved(path, Names.of(self._streets), known, self._log, notes)

    def _resume(self, saved: Saved) -> None:
        known, trips = saved.on(self._streets, self._blank, self._left_out), {}
        followed = {}
        for trip, standing in known.followed.items():
            with suppress(DeclarationError):  # the new map has no route for this trip
                trips[trip] = FollowedTrip(follower := self._follower(trip), trip, known)
                followed[trip] = follower.resumed(standing)
        self._trips, self._asked, self._advice, self._log = trips, {}, {}, saved.log
        self._hold(known._replace(followed=followed))

    def _trip(self, source: Hashable, target: Hashable, context: Any) -> Trip:
        ends = self._streets.number(source, "source"), self._streets.number(target, "target")
        require_two_ends(source, target)
        return Trip(*ends, read_context(context))

    def _route(self, trip: Trip, avoided: Mask, at: When | None) -> Route:
        streets, known = self._streets, self._known
        if followed := self._trips.get(trip):
            with suppress(NoRouteError):  # it is said below
                return followed.plan(avoided, at).draw(known.seed, followed.rounds)
        key = trip.context if trip.context in known.contexts else None, at
        if self._routing[0] is not known or len(self._routing[1]) > _MOST_ESTIMATES:
            self._routing = known, {}
        if key not in self._routing[1]:
            self._routing[1][key] = known.optimistic(streets, *key)
        costs = self._routing[1][key]
        if avoided.any():
            costs = np.where(streets.with_turns(avoided, False), np.inf, costs)
        if (route := streets.shortest(costs, trip.source, trip.target)) is None:
            raise streets.cut_off(avoided, trip.source, trip.target)
        if len(self._asked) < _MOST_ADVISED:
            self._asked[trip] = None
        self._advice[trip] = list(route.indices)
        if len(self._advice) > _MOST_ADVISED:
            del self._advice[next(iter(self._advice))]
        return route

    def _learn(
        self,
        costs: Array,
        context: Any,
        at: When | None,
        order: float | None = None,
        *,
        is_total: bool = False,
    ) -> dict[Trip, Bill]:
        """Take an observation, and return what it cost each followed trip."""
        if order is None and hasattr(at, "year"):
            order = day_order(at)  # type: ignore[arg-type]
        before, is_read = self._known, np.isfinite(costs)
        known = before.with_reports(costs, order)
        if not is_read.any():
            self._hold(known)
            return {}
        advice = self._advice.items()
        taken = [
            t for t, e in advice if is_read[e[0]] and t.context == context and is_read[e].all()
        ]
        # With no advice at hand, as after loading, any trip is taken to have followed it.
        trips = len(taken) if advice else is_total or self._streets.is_a_route(is_read.nonzero()[0])
        is_full = not is_total and (~np.isnan(costs) | known.closed | known.new).all()
        known = known.with_readings(costs, context, at, 0 if is_full else trips, is_total=is_total)
        # A trip with no context stands for all of them, so it would miss this day.
        followed, bills = {}, {}
        for trip, standing in known.followed.items():
            if is_full if trip.context == context else trip.context is not None:
                followed[trip] = standing
            if is_full and trip.context == context:
                with suppress(NoRouteError):  # nobody drove that day
                    followed[trip], bills[trip] = self._trips[trip].after(
                        costs, at, known.outliers.withheld
                    )
        asked = [trip for trip in self._asked if trip.context == context] if is_full else []
        others = [trip for trip in before.asked if trip.context != context]
        known = known._replace(followed=followed, asked=(*others, *asked))
        again = [trip for trip in asked if trip in before.asked and trip not in followed]
        self._hold(self._following(known, again * (len(followed) + len(again) <= _MOST_FOLLOWED)))
        self._asked = {trip: None for trip in self._asked if trip.context != context}
        for trip in taken:
            del self._advice[trip]
        return bills

    def _following(self, known: Knowledge, trips: list[Trip]) -> Knowledge:
        for trip in (trip for trip in trips if trip not in known.followed):
            self._trips[trip] = FollowedTrip(follower := self._follower(trip), trip, known)
            known = known.following(trip, follower.rate.first(), self._prior)
        return known

    def _follower(self, trip: Trip) -> Follower:
        K = next((one.K for other, one in self._trips.items() if other[:2] == trip[:2]), None)
        if K is None:
            ends = self._streets.nodes[trip.source], self._streets.nodes[trip.target]
            K = PathPolytope(self._streets.graph("weight", self._prior), *ends)
        return Follower(K, self._blank.guess)

    def _shared(self, route: Any, total: Any, context: Any, at: When | None) -> Array:
        """A door-to-door total as a reading of each edge driven."""
        if isinstance(total, bool) or not isinstance(total, Real) or not isfinite(total):
            raise InputError(
                f"A trip's total must be a finite number, in the unit of the other costs; got "
                f"{total!r:.40}. For a road that is closed, use close."
            )
        streets, fit = self._streets, self._known.fit(context, at, is_wary=False)
        if isinstance(route, Route):
            edges = [streets.position(edge) for edge in route.edges]
        else:
            closed = self._known.closed
            edges = [
                min(step, key=lambda i: (closed[i], fit.mean[i])) for step in self._steps(route)
            ]
        # The penalties of its turns are known, so they are no part of any edge's cost.
        driving = float(total) - min(streets.route(edges).penalty, max(float(total), 0.0))
        costs = np.full(len(self.edges), np.nan)
        costs[edges] = fit.shared(np.array(edges), driving)
        return read_day(streets, costs)

    def _steps(self, route: Any) -> list[list[int]]:
        """The edges that join each node of a list to the next."""
        nodes = list(route) if isinstance(route, Iterable) and not isinstance(route, str) else []
        if len(nodes) < 2:
            raise InputError(
                f"A trip is a Route, or a list of two or more nodes; got {route!r:.60}."
            )
        for tail, head in pairwise(nodes):
            if not self._streets.names((tail, head)):
                raise InputError(
                    f"The trip goes from {tail!r} to {head!r}, which is not an edge of the graph. "
                    "Give a Route, or list every node on the way."
                )
        return [self._streets.matching(pair) for pair in pairwise(nodes)]

    def __repr__(self) -> str:
        seen = np.count_nonzero(self._known.overall.seen[0])
        return f"<Navigator that has seen {seen:,} of {len(self.edges):,} edges>"
