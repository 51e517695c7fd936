"""What each edge will cost at a given time, from readings that have times.

A forecast is the edge's long-run mean, corrected by its profiles over the day and the week and by
its latest readings. All edges share the weights of these corrections. They are fitted by ridge
regression for each length of look-ahead, which is direct multi-step forecasting.
"""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx.errors import InputError
from olcvx.routing.files.days import When, parse_time
from olcvx.storage import storable

_MONDAY, _HOUR, _DAY = datetime(2001, 1, 1), timedelta(hours=1), timedelta(days=1)


class _Profile(NamedTuple):
    """The mean by time of day, interpolated between knots, and shrunk to the profile before it."""

    kinds: str
    """For Monday to Sunday, which days are pooled."""
    hours: float
    """The spacing of its knots."""
    shrinkage: float
    """How many readings the profile before it counts as."""
    weight: float
    """Its weight until the record says otherwise."""


_PROFILES = (
    _Profile("aaaaaaa", 2, 0.5, 1),
    _Profile("aaaaaaa", 0.5, 0.25, 1),
    _Profile("aaaaabb", 1, 0.5, 1),
    _Profile("abcdefg", 2, 1, 0.5),
)
_DAILY = 2  # The first two profiles need no date.
# How far each exponential average moves to a new reading. The first is the last reading itself.
_RATES = np.array([[1], [1 / 4], [1 / 32]])
# The lengths of look-ahead that have weights of their own, in hours. The longest stands for all
# that are longer, and infinity for an edge with no dated reading.
_AHEAD = np.append(2.0 ** np.arange(-4, 7), np.inf)
# The weights are fitted to forecasts from snapshots that are up to so many hours old. None of
# these divides a day, so that the snapshots are taken at all hours.
_SNAPSHOT_HOURS = (0, 1.25, 5, 29)
# An observation of under this share of the edges is set against only one of the older snapshots.
_FEW = 0.01
# So few weights need no more outcomes than this from one observation.
_MOST_OUTCOMES = 5000
# The features are the profiles, the averages, the profile at the last reading, and the mean. At
# first, the last reading's departure from its profile is taken to fade in about an hour.
_FIRST_WEIGHTS = np.zeros((_AHEAD.size, len(_PROFILES) + _RATES.size + 2))
_FIRST_WEIGHTS[:, : len(_PROFILES)] = [profile.weight for profile in _PROFILES]
_FIRST_WEIGHTS[:, [len(_PROFILES), -2]] = np.exp(-_AHEAD).round(3)[:, None] * [1, -1]
_RECENT = slice(len(_PROFILES), -1)
# With readings so many hours apart, a weekday has too few to be trusted without evidence.
_ONCE_A_DAY = 20
# The penalties on leaving those weights. A level that differed between look-aheads by chance
# would favour some edges, so the mean's weight needs the most evidence.
_RIDGE = np.diag([1.0] * (_FIRST_WEIGHTS.shape[1] - 1) + [1e4])
# The regression forgets over about this many hours, since profiles become more exact with time.
_FIT_HOURS = 24 * 28
# No feature or forecast is further from the mean than this factor.
_FURTHEST = 20
# A reading this far ahead of the last may have a mistyped date.
_LEAP_HOURS = 24 * 7
_LARGEST = 1e30  # Sums are held in single precision, which halves a city's memory.


def read_time(at: Any) -> When | None:
    """A date, a time of day or both, from any of the usual types."""
    if isinstance(at, np.datetime64):
        at = at.astype("M8[us]").item() or at
    if isinstance(at, str):
        return parse_time(at)
    if at is None or (isinstance(at, date | time) and at == at):  # pandas' NaT differs from itself
        return at
    raise InputError(
        f"at must be a datetime, a date, a time of day, or text such as '2024-01-31 08:00'; got "
        f"{at!r:.40}. For a Unix time, use datetime.fromtimestamp."
    )


@lru_cache(maxsize=4)
def _knots(hours: float) -> list[list[tuple[str, float]]]:
    """For each profile, the name and the share of the knots on either side of this hour."""
    knots: list[list[tuple[str, float]]] = [[] for _ in _PROFILES]
    for i, profile in enumerate(_PROFILES):
        before, past = divmod(hours / profile.hours, 1)
        for knot, share in (before, 1 - past), (before + 1, past):
            day, hour = divmod(knot * profile.hours, 24)
            knots[i] += [(f"{i}{profile.kinds[int(day) % 7]}{hour:g}", share)] * (share > 0)
    return knots


@storable
class TimedReadings(NamedTuple):
    """The readings up to some hour, summed up for each edge. Hours count from `_MONDAY`."""

    knots: dict[str, Array]
    """The weighted sum and number of the readings near each knot."""
    recent: Any
    """Rows for the exponential averages, the daily profile at the last reading, and the mean."""
    seen: Array
    read_at: Array
    hours: float = -np.inf

    def features(self, mean: Array, edges: Any, hours: float) -> tuple[Any, Indices]:
        """The features of these edges, in the unit of the costs, and each one's look-ahead."""
        features = np.empty((_FIRST_WEIGHTS.shape[1], mean.size), np.float32)
        features[-1] = mean.clip(-_LARGEST, _LARGEST)
        np.subtract(self.recent[:-1, edges], features[-1], out=features[_RECENT])
        # Profiles start from the readings' own mean, so that they say only what varies with time.
        before = self.recent[-1, edges].copy()
        for row, profile, knots in zip(features, _PROFILES, _knots(hours), strict=False):
            near = [
                share * self.knots[name][:, edges] for name, share in knots if name in self.knots
            ]
            total, count = sum(near[1:], near[0]) if near else (0, 0)
            before += np.divide(total - count * before, count + profile.shrinkage, out=row)
        shortest, longest = _AHEAD[[0, -2]].tolist()
        ages = np.abs((hours - self.read_at[edges]).astype(np.float32))
        ahead = np.rint(np.log2(ages.clip(shortest, longest) / shortest)) + (ages == np.inf)
        return features, ahead.astype(np.intp)

    def after(
        self, edges: Indices, costs: Array, hours: float, usual: Array | None
    ) -> "TimedReadings":
        """With more readings. `usual` is their daily profile, or None if they have no date."""
        knots, costs = dict(self.knots), costs.clip(-_LARGEST, _LARGEST)
        sums = np.array([costs, np.ones(edges.size)])
        for name, share in chain(*_knots(hours)[: _DAILY if usual is None else None]):
            knots[name] = knots[name].copy() if name in knots else np.zeros_like(self.recent[:2])
            knots[name][:, edges] += share * sums
        seen, recent, read_at = self.seen.copy(), self.recent.copy(), self.read_at.copy()
        seen[edges] += 1
        recent[-1, edges] += (costs - recent[-1, edges]) / seen[edges]
        if usual is None:
            return self._replace(knots=knots, recent=recent, seen=seen)
        is_newest = read_at[edges] <= hours
        edges, costs = edges[is_newest], costs[is_newest]
        rates = np.maximum(_RATES, np.where(read_at[edges] > -np.inf, 1 / seen[edges], 1))
        recent[:-2, edges] += rates * (costs - recent[:-2, edges])
        recent[-2, edges], read_at[edges] = usual[is_newest], hours
        return TimedReadings(knots, recent, seen, read_at, max(hours, self.hours))


@storable
class TrafficForecaster(NamedTuple):
    """The readings, and the normal equations of the regression. Nothing changes in place."""

    snapshots: tuple[TimedReadings, ...]
    """The readings now, and as they were at most `_SNAPSHOT_HOURS` ago."""
    equations: Array
    """For each look-ahead, the products of the features with each other and with the outcome."""
    forgets: bool
    """Whether the latest readings count for more than the others."""
    latest: datetime | None = None
    interval: float = 24.0
    """The shortest time between readings so far, in hours."""
    has_clock: bool = False
    """Whether any reading had a time of day."""
    before_leap: datetime | None = None
    """The time before `latest`, while no other reading bears out a long leap."""

    @classmethod
    def blank(cls, edges: int, forgets: bool) -> Self:
        recent = np.zeros((_RATES.size + 2, edges), np.float32)
        readings = TimedReadings({}, recent, recent[0], np.full(edges, -np.inf))
        ahead, size = _FIRST_WEIGHTS.shape
        return cls((readings,) * len(_SNAPSHOT_HOURS), np.zeros((ahead, size, size + 1)), forgets)

    @property
    def hours(self) -> float:
        """The hour of the latest reading, or 0 if none has a date."""
        return hours_of(self.latest or _MONDAY)

    def moment(self, at: When | None) -> datetime | None:
        """When a trip is, on the readings' clock.

        A time of day is its first coming after the latest reading. None is when the next reading
        is due, and stays None if no reading has a date.
        """
        if at is None:
            if self.latest is None:
                return None
            due, spacing = self.latest + self.interval * _HOUR, _PROFILES[_DAILY - 1].hours
            for _ in range(round(24 / spacing)):  # skip the hours that never have a reading
                [(name, _)] = _knots(hours_of(due) // spacing * spacing)[_DAILY - 1]
                if name in self.snapshots[0].knots:
                    break
                due += spacing * _HOUR
            at = due
        moment = self._on_clock(at)
        if not self.has_clock:
            moment = datetime.combine(moment, time(), moment.tzinfo)
        if isinstance(at, time) and self.latest and hours_of(moment) <= hours_of(self.latest):
            return moment + _DAY
        return moment

    def _on_clock(self, at: When) -> datetime:
        latest = self.latest or _MONDAY
        if isinstance(at, time):
            at = datetime.combine(latest, at)
        elif not isinstance(at, datetime):
            at = datetime.combine(at, time())
        offset, usual = at.utcoffset(), latest.utcoffset()
        if offset is None:
            return at.replace(tzinfo=latest.tzinfo)
        # Traffic keeps to the local clock, so an hour's difference is taken for summer time.
        is_elsewhere = usual is not None and abs(offset - usual) > _HOUR
        return at.astimezone(latest.tzinfo) if is_elsewhere else at

    def after(self, edges: Indices, costs: Array, mean: Array, at: When) -> "TrafficForecaster":
        """With a reading of each of these edges, whose long-run means were `mean`."""
        moment, now = self._on_clock(at), self.snapshots[0]
        hours = hours_of(moment)
        if self.before_leap and not isinstance(at, time):
            earlier = hours_of(self.before_leap)
            if earlier <= hours < (earlier + now.hours) / 2:
                return self._without_leap(earlier).after(edges, costs, mean, at)
        known = self._replace(has_clock=self.has_clock or type(at) is not date)
        if isinstance(at, time):
            now = now.after(edges, costs, hours, None)
            return known._replace(snapshots=(now, *self.snapshots[1:]))
        equations = self.equations.copy()
        if (passed := hours - now.hours) > 0:
            equations *= np.exp(-min(passed, 24) / _FIT_HOURS)
            before_leap = self.latest if passed > _LEAP_HOURS else None
            interval = min(self.interval, passed)
            known = known._replace(latest=moment, interval=interval, before_leap=before_leap)
        features, ahead = now.features(mean, edges, hours)
        usual = np.where(now.seen[edges] > 0, mean + features[:_DAILY].sum(axis=0), costs)
        if now.seen.any():  # until then the mean is in the map's unit
            older = [*{one.hours: one for one in self.snapshots if one.hours < now.hours}.values()]
            if older and edges.size < _FEW * now.seen.size:  # the many trips of a fleet take turns
                older = [older[edges[0] % len(older)]]
            parts = [one.features(mean, edges, hours) for one in older]
            features, ahead = map(np.hstack, zip((features, ahead), *parts, strict=True))
            equations += self._products(features, ahead, np.tile(costs, 1 + len(parts)))
        now = now.after(edges, costs, hours, usual.clip(-_LARGEST, _LARGEST))
        ages = zip(self.snapshots, _SNAPSHOT_HOURS, strict=True)
        *newer, oldest = (now if now.hours - one.hours >= age else one for one, age in ages)
        # Profiles from a few hours ago know nothing of this hour either, and take far less memory.
        if newer[-1] is now and oldest.hours < self.snapshots[-2].hours:
            oldest = oldest._replace(knots=self.snapshots[-2].knots)
        return known._replace(snapshots=(*newer, oldest), equations=equations)

    def _without_leap(self, hours: float) -> "TrafficForecaster":
        """With the clock put back, since the readings go on from before a mistyped date."""
        snapshots = tuple(
            one._replace(read_at=np.minimum(one.read_at, hours), hours=min(one.hours, hours))
            for one in self.snapshots
        )
        return self._replace(snapshots=snapshots, latest=self.before_leap, before_leap=None)

    def _products(self, features: Array, ahead: Indices, costs: Array) -> Array:
        """What these forecasts and their outcomes add to the normal equations."""
        some = slice(None, None, 1 + costs.size // _MOST_OUTCOMES)
        features, ahead, costs = features[:, some], ahead[some], costs[some]
        features[_RECENT] *= self.forgets & (ahead < _AHEAD.size - 1)
        mean, products = features[-1], np.zeros_like(self.equations)
        rows = np.vstack([features, costs - mean]) / np.where(mean == 0, np.inf, mean)
        rows = rows.clip(-_FURTHEST, _FURTHEST)
        # An edge that is far from its mean is noisy in proportion.
        weighted = rows[:-1] / (1 + np.abs(rows[len(_PROFILES)])) ** 2
        used = np.flatnonzero(np.bincount(ahead))
        products[used] = (weighted * (ahead == used[:, None, None])) @ rows.T
        return products

    def factors(self, mean: Array, moment: datetime) -> Array:
        """What each edge's long-run mean is to be multiplied by at this moment."""
        now, size = self.snapshots[0], _FIRST_WEIGHTS.shape[1]
        products, outcomes = self.equations[..., :size], self.equations[..., size]
        first = _FIRST_WEIGHTS.copy()
        if self.latest and self.interval >= _ONCE_A_DAY:
            first[:, _DAILY : len(_PROFILES)] = 0
        weights = np.linalg.solve(products + _RIDGE, (outcomes + first)[..., None])
        weights[:, _RECENT] *= self.forgets
        features, ahead = now.features(mean, slice(None), hours_of(moment))
        # Each edge's correction under the weights of every look-ahead, and then under its own.
        corrections = weights[..., 0].astype(np.float32) @ features
        own = corrections.take(ahead * mean.size + np.arange(mean.size))
        is_read = (now.seen > 0) & (features[-1] != 0)
        own /= features[-1] + (features[-1] == 0)
        own = own.clip(1 / _FURTHEST - 1, _FURTHEST) * is_read
        # An edge with no sensor moves with the others, or rush hour would make it look best.
        return 1 + own + ~is_read * (own.sum() / max(int(np.count_nonzero(is_read)), 1))

    def moved(self, places: Indices) -> "TrafficForecaster":
        """On a map whose edges were at these places, with -1 for a new one."""
        now, kept = self.snapshots[0], places >= 0
        knots = {name: sums[:, places] * kept for name, sums in now.knots.items()}
        read_at = np.where(kept, now.read_at[places], -np.inf)
        recent, seen = now.recent[:, places] * kept, now.seen[places] * kept
        now = TimedReadings(knots, recent, seen, read_at, now.hours)
        return self._replace(snapshots=(now,) * len(_SNAPSHOT_HOURS))


def hours_of(moment: datetime) -> float:
    """The hours since `_MONDAY` on the moment's own clock."""
    return (moment.replace(tzinfo=None) - _MONDAY) / _HOUR
