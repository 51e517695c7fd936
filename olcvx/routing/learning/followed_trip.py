"""A trip that a navigator follows, and the flows that it has given out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from olcvx._util.arrays import Array, Mask
from olcvx.routing.files.days import When
from olcvx.routing.learning.following import Follower, Plan, Standing
from olcvx.routing.learning.forecast import hours_of, read_time
from olcvx.routing.learning.knowledge import Knowledge, Trip
from olcvx.routing.paths.costs import read_closed
from olcvx.routing.paths.streets import Route

# How many flows may await their readings.
_MOST_PLANS = 100


class Bill(NamedTuple):
    """What a day charges a fixed route on each edge, and what the trip's flow paid."""

    charged: Array
    paid: float


class FollowedTrip:
    """The reading side of a `Router`, for a trip whose days the navigator supplies.

    Attributes:
        K: The trip's `PathPolytope`.
        edges: Every edge of the graph, in the order that flows follow.
    """

    def __init__(self, follower: Follower, trip: Trip, known: Knowledge) -> None:
        self.follower, self.knowledge, self._trip = follower, known, trip
        self.K, self.edges, self.geometry = follower.K, follower.K.edges, follower.geometry
        # The latest plan given for each hour, until the readings of that hour come.
        self.given: dict[float, Plan] = {}

    @property
    def rounds(self) -> int:
        """How many days the trip has been followed through."""
        return self.knowledge.followed[self._trip].rounds

    def predict(self, *, closed: Any = None, at: Any = None) -> Array:
        """The probability that `route` drives each of `.edges`."""
        return self.plan(self._avoided(closed), read_time(at)).use.copy()

    def route(self, closed: Any = None, *, at: Any = None) -> Route:
        """The route that the navigator gives for this trip."""
        plan = self.plan(self._avoided(closed), read_time(at))
        return plan.draw(self.knowledge.seed, self.rounds)

    def bound(self, flow: Route | ArrayLike) -> float | None:
        """A proved bound on the regret so far against this route or flow of K, or None."""
        return self.follower.bound(self.knowledge.followed[self._trip], flow)

    def plan(self, closed: Mask, at: When | None) -> Plan:
        """The flow for a trip at this time, which the readings of that time will be charged to."""
        known, trip, hours = self.knowledge, self._trip, self._hours(at)
        forecast, withheld = known.forecast(trip.context, at), known.outliers.withheld
        plan = self.follower.plan(known.followed[trip], closed, forecast, withheld)
        self.given.pop(hours, None)
        self.given = dict([*self.given.items(), (hours, plan)][-_MOST_PLANS:])
        return plan

    def after(self, costs: Array, at: When | None, withheld: Array | None) -> tuple[Standing, Bill]:
        """The standing after a full day, on which an edge with no finite cost was closed."""
        standing, closed = self.knowledge.followed[self._trip], ~np.isfinite(costs)
        hours = self._hours(at)
        due = [plan for when, plan in self.given.items() if when <= hours or at is None]
        plan = due[-1] if due else None
        if plan is None or plan.use[: closed.size][closed].any():
            plan = self.plan(closed, at)
        self.given = {when: one for when, one in self.given.items() if at and when > hours}
        day = self.follower.charges(standing.totals[0], costs, closed)
        standing = self.follower.after(
            standing, plan.choice, plan.use, day, withheld, self.rounds + 1
        )
        return standing, Bill(day.cost[: closed.size], float(day.cost @ plan.use))

    def _avoided(self, closed: Any) -> Mask:
        more = read_closed(self.K.roads, closed)
        return self.knowledge.closed if more is None else self.knowledge.closed | more

    def _hours(self, at: When | None) -> float:
        """Where a time stands among the readings. With none, a plan is for whichever comes next."""
        forecaster = self.knowledge.overall.forecaster
        moment = forecaster.moment(at) if forecaster and at else None
        return -np.inf if moment is None else hours_of(moment)
