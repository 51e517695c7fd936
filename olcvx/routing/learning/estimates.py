"""What each edge is thought to cost, from readings of any edges at any time.

docs/routing.md gives the rules. The constants come from `benchmarks.routing_quality`.
"""

from datetime import datetime
from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx.routing.files.days import When
from olcvx.routing.learning.forecast import TrafficForecaster
from olcvx.routing.learning.outliers import OUTLIER, Runs, places_of, relative_error
from olcvx.storage import storable

# The share of the past that each memory keeps over a day. 1 − 1/n lasts about n days.
FORGETTING = np.array([1, 1 - 1 / 64, 1 - 1 / 16, 1 - 1 / 4, 0])
# An edge seen n times is taken to be cheaper than its estimate by this over √(n + 1), at least.
OPTIMISM = 0.15
# How quickly the exploration bonus grows, and how much more for an edge far above the map. With
# more, an ordinary commute pays for it in its first year.
_GROWTH, _GROWTH_BY_EXCESS, _FEWEST_TRIED = 0.6, 0.1, 4
# A trip that has lasted a working year has time to gain from trying more.
_YEAR, _LATE_GROWTH = 250, 0.05
# How quickly, as a power of its readings, an edge's share of the error in a trip's total falls.
_ERROR_POWER = 0.7
# An edge's share of a total is at least this part of its estimate.
_LEAST_SHARE = 1e-3
# A short memory is followed while its errors of the last 100 days are 3% below the longest's.
_ERROR_FORGETTING, _MARGIN = 1 - 1 / 100, 0.97
# The errors are measured on about this many edges of an observation, at most.
_SAMPLE = 2000
# How many readings the longest memory counts as in a short one.
_LONG_RUN = 0.25
# A change in one edge is forgotten with the memory of 16 days, so that a jam is tried again.
_CHANGE_MEMORY = 2
# Where the map has no weights, that all edges are alike is worth very little beside a reading.
_NO_MAP = 0.01


class Fit(NamedTuple):
    """The estimate of each edge, and how many readings it rests on."""

    mean: Array
    seen: Array
    usual: Array
    """What the edge would be taken to cost with no readings of its own."""

    def shared(self, edges: Indices, total: float) -> Array:
        """A trip's total as a reading of each of its edges, of which one may come twice."""
        lengths = np.abs(self.mean[edges])
        if not (total and lengths.any()):
            return np.full(edges.size, total / edges.size)
        # A fleet's trips cross, which soon shows where an error belongs. One commute would leave
        # the edges beside a jam overestimated for years, so there the least seen take most.
        seen = self.seen[edges] + 1
        alone = min(seen.sum() / (self.seen.sum() + edges.size), 1)
        errors = lengths * seen ** (-_ERROR_POWER * alone)
        residual = abs(total) - lengths.sum()
        lengths = np.maximum(lengths + residual * errors / errors.sum(), _LEAST_SHARE * lengths)
        return total * lengths / lengths.sum()


@storable
class Estimates(NamedTuple):
    """The sum and the number of each edge's readings, in a row for each memory.

    The first memory forgets nothing. Unless drift is off, shorter ones follow. Nothing changes in
    place.
    """

    paid: Array
    seen: Array
    errors: Array
    """How far each memory's estimates have lately been from the readings."""
    trips: int = 0
    """How many trips took the route that they were given. Only they make optimism grow."""
    days: float = 0.0
    """About how many days those trips make."""
    trust: float = 1.0
    """How many readings of each edge the prior counts as."""
    runs: Runs | None = None
    """Finds changes in single edges, where the record decides what to forget."""
    forecaster: TrafficForecaster | None = None
    """None until a reading has had a time."""
    is_timed: bool = False
    """Whether the latest reading had a time."""

    @classmethod
    def blank(cls, prior: Array | None, edges: int, drift: bool | None) -> Self:
        memories = 1 if drift is False else FORGETTING.size
        trust = 1.0 if prior is not None and prior.any() else _NO_MAP
        runs, zeros = Runs.blank(edges) if drift is None else None, np.zeros((memories, edges))
        return cls(zeros, zeros, np.zeros(memories), trust=trust, runs=runs)

    def level(self, prior: Array) -> float:
        """The mean ratio of cost to prior, in which no outlier counts in full."""
        known = np.flatnonzero((self.seen[0] > 0) & (prior != 0))
        if not known.size:
            return 1.0
        counts = self.seen[0][places := places_of(known, prior)]
        ratios = self.paid[0][places] / (counts * prior[places])
        sizes = np.abs(ratios)
        if np.count_nonzero(sizes < sizes.max() / OUTLIER) > known.size // 2:
            most = OUTLIER * np.partition(sizes, known.size // 2)[known.size // 2]
            ratios = ratios.clip(-most, most) if most else ratios
        return float(counts @ ratios / counts.sum()) or 1.0

    def long_run(self, usual: Array) -> Fit:
        """Each edge's mean, with the prior in the unit of the costs as one more reading."""
        seen = self.seen[0]
        return Fit((self.paid[0] + self.trust * usual) / (seen + self.trust), seen, usual)

    def after(
        self, edges: Indices, costs: Array, mean: Array, at: When | None, trips: int
    ) -> "Estimates":
        """With a finite reading of each of these edges, whose long-run means were `mean`.

        So many `trips` drove them as they were advised to.
        """
        places = places_of(edges, self.seen)
        counts, readings = self.seen[0][places], self.seen[0].sum()
        # One trip is a whole day for a commuter, and a small part of one for a fleet.
        days = float((counts.sum() + edges.size) / (readings + edges.size))
        paid, seen, errors, forecaster = self.paid, self.seen, self.errors, self.forecaster
        if at is not None and self.runs:  # the forecast takes the place of the short memories
            paid, seen = paid[:1], seen[:1]
        elif len(seen) < errors.size:
            paid, seen = (np.pad(rows, [(0, errors.size - 1), (0, 0)]) for rows in (paid, seen))
        elif errors.size > 1 and readings:  # until then the prior's unit is unknown
            some = slice(None, None, 1 + edges.size // _SAMPLE)
            expected = self._recent(mean[some], slice(None), edges[some])
            latest = relative_error(expected, costs[some]).mean(axis=1)
            errors = _ERROR_FORGETTING**days * errors + days * latest
        kept = FORGETTING[: len(seen), None] ** days
        paid, seen = kept * paid, kept * seen
        paid[:, places] += costs
        seen[:, places] += 1
        if at is not None:
            forecaster = forecaster or TrafficForecaster.blank(seen.shape[1], errors.size > 1)
            forecaster = forecaster.after(edges, costs, mean, at)
        hours = forecaster.hours if forecaster and at is not None else 0.0
        # A driver who left a road for its run would never see the run end, so trips start none.
        runs = self.runs and self.runs.after(edges, costs, mean, counts, hours, not trips)
        driven = self.trips + trips, self.days + days * bool(trips)
        return Estimates(paid, seen, errors, *driven, self.trust, runs, forecaster, at is not None)

    def moment(self, at: When | None) -> datetime | None:
        """The moment to forecast a trip for, or None if the readings' times say nothing of it."""
        is_timed = self.forecaster is not None and (at is not None or self.is_timed)
        return self.forecaster.moment(at) if self.forecaster and is_timed else None

    def fit(self, long_run: Fit, at: When | None) -> Fit:
        """The estimates for a trip at this time. It is `long_run` itself if nothing has changed."""
        fit, best, forecaster = long_run, int(self.errors.argmin()), self.forecaster
        hours = np.inf
        if forecaster and (at is not None or self.is_timed):
            hours = forecaster.hours
            if moment := forecaster.moment(at):
                fit = fit._replace(mean=fit.mean * forecaster.factors(fit.mean, moment))
        elif self.errors[best] < _MARGIN * self.errors[0]:
            fit = Fit(self._recent(fit.mean, best, slice(None)), self.seen[best], fit.usual)
        if self.runs is None or not (changed := self.runs.changed(long_run.mean, hours)).size:
            return fit
        mean, share = fit.mean.copy(), np.minimum(self.seen[: _CHANGE_MEMORY + 1][-1, changed], 1)
        mean[changed] += share * (self.runs.cost[changed] - mean[changed])
        return fit._replace(mean=mean)

    def _recent(self, long_run: Array, memories: int | slice, edges: Indices | slice) -> Array:
        paid, seen = self.paid[memories, edges], self.seen[memories, edges]
        return (paid + _LONG_RUN * long_run) / (seen + _LONG_RUN)

    def optimistic(self, fit: Fit) -> Array:
        """The costs to route by: lower confidence bounds, as in UCB (Auer et al., 2002)."""
        factor = 1 - OPTIMISM / np.sqrt(fit.seen + 1)
        if self.trips:
            np.minimum(factor, 1 / (1 + self._exploration_bonus(fit)), out=factor)
        if fit.mean.min() >= 0:
            return fit.mean * factor
        return np.where(fit.mean > 0, fit.mean * factor, fit.mean / factor)  # a reward may be more

    def _exploration_bonus(self, fit: Fit) -> Array:
        """It grows by the day, and faster the fewer edges have been tried."""
        known = int(np.count_nonzero(self.seen[0] > 0))
        tried = max(known * self.days / self.trips, _FEWEST_TRIED)  # edges, for each trip
        base = (_GROWTH * self.days / tried + _LATE_GROWTH * max(self.days - _YEAR, 0)) / tried
        share = 1 / (self.seen[0] + 1)
        bonus = np.sqrt(share)
        bonus *= base * share
        # The bonus of a road that looked very bad is in proportion, so even the worst is retried.
        bad = np.flatnonzero(fit.mean > 2 * np.maximum(fit.usual, 0))
        bad = bad[(fit.usual[bad] != 0) & (share[bad] < 1)]
        excess = (fit.mean[bad] - 2 * np.maximum(fit.usual[bad], 0)) / np.abs(fit.usual[bad])
        bonus[bad] += share[bad] * _GROWTH_BY_EXCESS * sqrt(self.days) * excess
        return bonus

    def moved(self, places: Indices) -> "Estimates":
        """On a map whose edges were at these places, with -1 for a new one."""
        paid, seen, *runs = (
            part[..., places] * (places >= 0) for part in (self.paid, self.seen, *(self.runs or ()))
        )
        forecaster = self.forecaster and self.forecaster.moved(places)
        return self._replace(
            paid=paid, seen=seen, runs=self.runs and Runs(*runs), forecaster=forecaster
        )
