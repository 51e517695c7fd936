"""What each edge will cost at a given time, from readings that have times.

A forecast is the edge's long-run mean, corrected by its profiles over the day and the week and by
its latest readings. All edges share the weights of these corrections. They are fitted by ridge
regression for each length of look-ahead, which is direct multi-step forecasting.
"""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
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
    _Profile("aaaaabb", 1, 1, 0.5),
    _Profile("abcdefg", 2, 1, 0.5),
)
_DAILY = 2  # The first two profiles need no date.
# How far each exponential average moves to a new reading. The first is the last reading itself.
_RATES = np.array([[1], [1 / 4], [1 / 32], [1 / 256]])
# The lengths of look-ahead that have weights of their own, in hours: from 4 minutes to 11 days.
_AHEAD = 2.0 ** np.arange(-4, 9)
# The weights are fitted to forecasts from snapshots that are up to so many hours old. None of
# these divides a day, so that the snapshots are taken at all hours.
_SNAPSHOT_HOURS = (0, 1.25, 5, 29)
# The features are the profiles, the averages, the profile at the last reading, and 1. At first,
# the last reading's departure from its profile is taken to fade in about an hour.
_FIRST_WEIGHTS = np.zeros((_AHEAD.size, len(_PROFILES) + _RATES.size + 2))
_FIRST_WEIGHTS[:, : len(_PROFILES)] = [profile.weight for profile in _PROFILES]
_FIRST_WEIGHTS[:, [len(_PROFILES), -2]] = np.exp(-_AHEAD)[:, None] * [1, -1]
# The regression forgets over about this many hours, since profiles become more exact with time.
_FIT_HOURS = 24 * 60
# No feature or forecast is further from the mean than this factor.
_FURTHEST = 20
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
def _knots(hours: float, profiles: int) -> list[tuple[int, str, float]]:
    """The profile, the name and the share of each knot beside this hour."""
    knots = []
    for i, profile in enumerate(_PROFILES[:profiles]):
        before, share = divmod(hours / profile.hours, 1)
        for knot, part in (before, 1 - share), (before + 1, share):
            day, hour = divmod(knot * profile.hours, 24)
            if part:
                knots.append((i, f"{i}{profile.kinds[int(day) % 7]}{hour:g}", part))
    return knots


@storable
class TimedReadings(NamedTuple):
    """The readings up to some hour, summed up for each edge. Hours count from `_MONDAY`."""

    knots: dict[str, Array]
    """The weighted sum and number of the readings near each knot."""
    recent: Array
    """A row for each exponential average, and one for the daily profile at the last reading."""
    count: Array
    read_at: Array
    hours: float = -np.inf

    def features(self, mean: Array, edges: Any, hours: float) -> tuple[Array, Indices, Array]:
        """The features as shares of the mean, each edge's look-ahead, and its daily profile."""
        features = np.ones((_FIRST_WEIGHTS.shape[1], mean.size), np.float32)
        sums: list[Any] = [None] * len(_PROFILES)
        for i, name, share in _knots(hours, len(_PROFILES)):
            if name in self.knots:
                part = share * self.knots[name][:, edges]
                sums[i] = part if sums[i] is None else np.add(sums[i], part, out=part)
        profiles = [mean := mean.clip(-_LARGEST, _LARGEST).astype(np.float32)]
        inverse = 1 / np.where(mean == 0, np.inf, mean)
        for i, profile in enumerate(_PROFILES):
            total, count = (0, 0) if sums[i] is None else sums[i]
            step = (total - count * profiles[i]) / (count + profile.shrinkage)
            np.multiply(step, inverse, out=features[i])
            profiles.append(profiles[i] + step)
        ages = np.abs(hours - self.read_at[edges]).astype(np.float32)
        recent = np.subtract(self.recent[:, edges], mean, out=features[len(_PROFILES) : -1])
        recent *= inverse * (ages < np.inf)
        shortest, longest = _AHEAD[[0, -1]].tolist()
        ahead = np.rint(np.log2(ages.clip(shortest, longest) / shortest))
        return features, ahead.astype(np.intp), profiles[_DAILY]

    def after(
        self, edges: Indices, costs: Array, hours: float, usual: Array | None
    ) -> "TimedReadings":
        """With more readings. `usual` is their daily profile, or None if they have no date."""
        knots, costs = dict(self.knots), costs.clip(-_LARGEST, _LARGEST)
        sums = np.array([costs, np.ones(edges.size)])
        for _, name, share in _knots(hours, _DAILY if usual is None else len(_PROFILES)):
            knots[name] = knots[name].copy() if name in knots else np.zeros_like(self.recent[:2])
            knots[name][:, edges] += share * sums
        count, recent, read_at = self.count.copy(), self.recent.copy(), self.read_at.copy()
        count[edges] += 1
        if usual is None:
            return self._replace(knots=knots, count=count)
        is_newest = read_at[edges] <= hours
        edges, costs = edges[is_newest], costs[is_newest]
        rates = np.maximum(_RATES, np.where(read_at[edges] > -np.inf, 1 / count[edges], 1))
        recent[:-1, edges] += rates * (costs - recent[:-1, edges])
        recent[-1, edges], read_at[edges] = usual[is_newest], hours
        return TimedReadings(knots, recent, count, read_at, max(hours, self.hours))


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

    @classmethod
    def blank(cls, edges: int, forgets: bool) -> Self:
        recent = np.zeros((_RATES.size + 1, edges), np.float32)
        readings = TimedReadings({}, recent, np.zeros(edges), np.full(edges, -np.inf))
        ahead, size = _FIRST_WEIGHTS.shape
        return cls((readings,) * len(_SNAPSHOT_HOURS), np.zeros((ahead, size, size + 1)), forgets)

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
                *_, (_, name, _) = _knots(hours_of(due) // spacing * spacing, _DAILY)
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
        known = self._replace(has_clock=self.has_clock or type(at) is not date)
        if isinstance(at, time):
            now = now.after(edges, costs, hours, None)
            return known._replace(snapshots=(now, *self.snapshots[1:]))
        equations = self.equations.copy()
        if (passed := hours - now.hours) > 0:
            equations *= np.exp(-min(passed, 24) / _FIT_HOURS)
            known = known._replace(latest=moment, interval=min(self.interval, passed))
        distinct = {snapshot.hours: snapshot for snapshot in self.snapshots[::-1]}
        parts = {key: one.features(mean, edges, hours) for key, one in distinct.items()}
        if now.count.any():  # until then the mean is in the map's unit
            outcomes = (costs - mean) / np.where(mean == 0, np.inf, mean)
            rows = np.hstack([np.vstack([part[0], outcomes]) for part in parts.values()])
            rows = self._counted(rows.clip(-_FURTHEST, _FURTHEST))
            # An edge that is far from its mean is noisy in proportion.
            weighted = rows[:-1] / (1 + np.abs(rows[len(_PROFILES)])) ** 2
            ahead = np.concatenate([part[1] for part in parts.values()])
            for i in np.flatnonzero(np.bincount(ahead)):
                equations[i] += (weighted * (ahead == i)) @ rows.T
        usual = np.where(now.count[edges] > 0, parts[now.hours][2], costs.clip(-_LARGEST, _LARGEST))
        now = now.after(edges, costs, hours, usual)
        ages = zip(self.snapshots, _SNAPSHOT_HOURS, strict=True)
        snapshots = tuple(now if now.hours - one.hours >= age else one for one, age in ages)
        return known._replace(snapshots=snapshots, equations=equations)

    def _counted(self, features: Array) -> Array:
        if not self.forgets:
            features[len(_PROFILES) : _FIRST_WEIGHTS.shape[1] - 1] = 0
        return features

    def factors(self, mean: Array, moment: datetime) -> Array:
        """What each edge's long-run mean is to be multiplied by at this moment."""
        now, size = self.snapshots[0], _FIRST_WEIGHTS.shape[1]
        products, outcomes = self.equations[..., :size], self.equations[..., size]
        weights = np.linalg.solve(products + np.eye(size), (outcomes + _FIRST_WEIGHTS)[..., None])
        features, ahead, _ = now.features(mean, slice(None), hours_of(moment))
        # Each edge's correction under the weights of every look-ahead, and then under its own.
        corrections = weights[..., 0].astype(np.float32) @ self._counted(features)
        own = corrections.take(ahead * mean.size + np.arange(mean.size)).astype(float)
        factors = (1 + own).clip(1 / _FURTHEST, _FURTHEST)
        # An edge with no sensor moves with the others, or rush hour would make it look best.
        is_read = now.count > 0
        return np.where(is_read, factors, factors @ is_read / max(np.count_nonzero(is_read), 1))

    def moved(self, places: Indices) -> "TrafficForecaster":
        """On a map whose edges were at these places, with -1 for a new one."""
        now, kept = self.snapshots[0], places >= 0
        knots = {name: sums[:, places] * kept for name, sums in now.knots.items()}
        read_at = np.where(kept, now.read_at[places], -np.inf)
        now = TimedReadings(
            knots, now.recent[:, places], now.count[places] * kept, read_at, now.hours
        )
        return self._replace(snapshots=(now,) * len(_SNAPSHOT_HOURS))


def hours_of(moment: datetime) -> float:
    """The hours since `_MONDAY` on the moment's own clock."""
    return (moment.replace(tzinfo=None) - _MONDAY) / _HOUR
