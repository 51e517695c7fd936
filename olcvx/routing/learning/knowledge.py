"""All that a navigator or a router knows, as one value."""

from datetime import date, time, timedelta
from typing import Any, NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import DeclarationError, InputError
from olcvx.routing.files.days import When
from olcvx.routing.learning.estimates import FORGETTING, Estimates, Fit
from olcvx.routing.learning.following import Standing
from olcvx.routing.learning.outliers import OUTLIER, Outliers
from olcvx.routing.learning.prior import as_guess, typical_ratio
from olcvx.routing.paths.streets import Streets
from olcvx.storage import storable


@storable
class Trip(NamedTuple):
    """Two nodes, by their numbers, in a context."""

    source: int
    target: int
    context: Any = None


@storable
class Knowledge(NamedTuple):
    """Nothing here changes in place. Arrays have an entry for each edge."""

    seed: int
    drift: bool | None
    guess: Array
    """What the edges are taken to cost before any is seen, in any unit."""
    level: float
    """What turns `guess` into the unit of the costs."""
    overall: Estimates
    contexts: dict[Any, Estimates]
    outliers: Outliers
    closed: Mask
    new: Mask
    """The edges that a newer map added, until their first reading. A full day may lack them."""
    reported: Array
    """When each edge was last reported open or closed. An older report cannot undo that."""
    followed: dict[Trip, Standing]
    asked: tuple[Trip, ...] = ()
    """The trips that were asked for before the last full day of their context."""

    @classmethod
    def blank(cls, prior: Array | None, closed: Mask, seed: int, drift: Any) -> Self:
        if drift not in (True, False, None):
            raise DeclarationError(f"drift must be None, True or False; got {drift!r}.")
        drift, size = None if drift is None else bool(drift), closed.size
        learned = Estimates.blank(prior, size, drift), dict[Any, Estimates](), Outliers.blank(size)
        reports = closed, np.zeros_like(closed), np.full(size, -np.inf)
        return cls(seed, drift, as_guess(prior, size), 1.0, *learned, *reports, {})

    def with_reports(self, costs: Array, order: float | None) -> "Knowledge":
        """With the roads closed that cost inf, and those opened that cost less.

        `order` says when that was, on any scale. None is after all earlier reports.
        """
        is_news, reported = ~np.isnan(costs), self.reported
        if order is not None:
            is_news &= reported <= order
            reported = reported.copy()
            reported[is_news] = order
        closed = (self.closed & ~is_news) | (is_news & (costs == np.inf))
        return self._replace(closed=closed, reported=reported)

    def with_closures(self, edges: Mask | None, is_closed: bool) -> "Knowledge":
        """With these roads closed or opened, as of after every report so far."""
        if edges is None:
            return self
        costs = np.where(edges, np.inf if is_closed else 0.0, np.nan)
        return self.with_reports(costs, np.nextafter(self.reported.max(), np.inf))

    def with_readings(
        self,
        costs: Array,
        context: Any = None,
        at: When | None = None,
        trips: int = 0,
        *,
        is_total: bool = False,
        is_guarded: bool = True,
    ) -> "Knowledge":
        """With the finite costs learned, less the outliers. So many `trips` took their advice."""
        edges = np.flatnonzero(np.isfinite(costs))
        if not edges.size:
            return self
        costs, outliers, mean = costs[edges], self.outliers, self._long_run(None)[1].mean
        new = self.new.copy()
        new[edges] = False
        if is_guarded:
            outliers, is_outlier = outliers.after(
                edges, costs, self._scale(mean, edges, costs), is_total
            )
            edges, costs = edges[~is_outlier], costs[~is_outlier]
        known = self._replace(outliers=outliers, new=new)
        if not edges.size:
            return known
        if context is not None:
            own = self.contexts.get(context) or Estimates.blank(self.guess, mean.size, self.drift)
            prior = self.usual(None)
            long_run = own.long_run(own.level(prior) * prior)
            own = own.after(edges, costs, long_run.mean[edges], at, trips)
            known = known._replace(contexts=self.contexts | {context: own})
        overall = self.overall.after(edges, costs, mean[edges], at, trips)
        return known._replace(overall=overall, level=overall.level(self.guess))

    def _scale(self, mean: Array, edges: Indices, costs: Array) -> Array:
        """What each edge's readings are to be compared with, to find outliers."""
        seen = self.overall.seen[0]
        if not seen.any():
            mean = mean * typical_ratio(costs, mean[edges])
        # With no map, an edge that is read for the first time may just be a long one.
        return mean if self.overall.trust == 1 else np.where(seen > 0, mean, OUTLIER * mean)

    def _long_run(self, context: Any) -> tuple[Estimates, Fit]:
        """A context's estimates start from those over all contexts."""
        if (own := self.contexts.get(context)) is None:
            return self.overall, self.overall.long_run(self.level * self.guess)
        prior = self.usual(None)
        return own, own.long_run(own.level(prior) * prior)

    def fit(self, context: Any = None, at: When | None = None, *, is_wary: bool = True) -> Fit:
        """The estimates for a trip. If wary, the latest outliers count until the next reading."""
        own, long_run = self._long_run(context)
        fit = own.fit(long_run, at)
        if not is_wary or (withheld := self.outliers.withheld) is None:
            return fit
        return fit._replace(
            mean=np.fmax(fit.mean, fit.mean + (withheld - fit.mean) / (fit.seen + 1 + own.trust))
        )

    def usual(self, context: Any) -> Array:
        """The estimates for a trip at no particular time."""
        own, long_run = self._long_run(context)
        return (long_run if own.is_timed else own.fit(long_run, None)).mean

    def optimistic(self, streets: Streets, context: Any = None, at: When | None = None) -> Array:
        """The costs by which to route a trip that is not followed, with those of the turns."""
        fit = self.fit(context, at)
        costs = self.contexts.get(context, self.overall).optimistic(fit)
        if not (streets.turns and fit.mean.any()):
            return streets.with_turns(costs)
        # The penalties fall as the edges do, or optimism would be a reason to avoid turns.
        share = np.abs(costs).sum() / np.abs(fit.mean).sum()
        return streets.with_turns(costs, share * streets.penalties)

    def forecast(self, context: Any, at: When | None) -> Array | None:
        """The costs that a followed trip should expect, if there is reason to leave the mean."""
        own = self.contexts.get(context, self.overall)
        if self.drift is not None and own.moment(at) is None:
            return None
        own, long_run = self._long_run(context)
        if (fit := own.fit(long_run, at)) is long_run:
            return None
        return fit.mean if self.outliers.withheld is None else self.fit(context, at).mean

    def following(self, trip: Trip, weight: float, prior: Array | None) -> "Knowledge":
        """With this trip followed. It starts from the estimates, worth the days seen so far."""
        days, unit = np.ones(FORGETTING.size if self.drift else 1), float(self.overall.seen.any())
        if own := self.overall if trip.context is None else self.contexts.get(trip.context):
            days += np.median(own.seen[: days.size], axis=1)
        first = self.usual(trip.context) if unit else 0 * self.guess if prior is None else prior
        stability, votes = (None, 0 * days) if self.drift else (0.0, None)
        totals = days[:, None] * first
        standing = Standing(totals, totals[0], weight, stability, 0, unit, float(days[0]), votes)
        return self._replace(followed=self.followed | {trip: standing})

    def moved(self, places: Indices) -> "Knowledge":
        """On a map whose edges were at these places, with -1 for a new one."""
        kept, (last, strikes, withheld, tolerance) = places >= 0, self.outliers
        withheld = None if withheld is None else np.where(kept, withheld[places], np.nan)
        return self._replace(
            overall=self.overall.moved(places),
            contexts={context: own.moved(places) for context, own in self.contexts.items()},
            outliers=Outliers(last[places] * kept, strikes[places] * kept, withheld, tolerance),
            closed=self.closed[places] & kept,
            new=self.new[places] | ~kept,
            reported=np.where(kept, self.reported[places], -np.inf),
        )


def read_context(context: Any) -> Any:
    """The label as a file can hold it, so that it means the same after loading."""
    if isinstance(context, np.generic) and context.dtype.kind in "biufU":
        context = context.item()
    if isinstance(context, tuple):
        return tuple(map(read_context, context))
    try:
        hash(context)
    except TypeError:
        raise InputError(
            f"A context is a label, such as 'Mon 08' or (0, 8); got a {type(context).__name__}."
        ) from None
    if context != context:
        raise InputError("The context is NaN. Give a label, or None for no context.")
    if context is None or type(context) in (str, int, float, bool, bytes, date):
        return context
    if isinstance(context, frozenset):
        return frozenset(map(read_context, context))
    if (
        isinstance(context, date | time | timedelta | str)
        or type(context).__repr__ is not object.__repr__
    ):
        return str(context)
    raise InputError(f"A {type(context).__name__} has no name to be saved under. Use text.")
