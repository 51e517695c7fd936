"""Surprising readings. One alone is doubted, and a run of them is believed."""

from typing import Any, NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.storage import storable

# A reading is an outlier if it is this many times both the edge's mean and its last reading.
OUTLIER = 10
# Each outlier doubles its edge's limit so many times, so only a few can ever be withheld.
_DOUBLINGS = 2
# Where such readings come twice in a row they are real, and all limits rise, up to tenfold.
_TOLERANCE_GROWTH = 1.5
# A reading is unusual if its error is this many times the edge's usual error, which is measured
# over 5 readings at first and 32 in the end, and is taken to be at least 2%.
_UNUSUAL, _FIRST_READINGS, _NOISE_READINGS, _LEAST_NOISE = 3, 5, 32, 0.02
# So many unusual readings in a row, on one side of the mean and over a whole day, show a change.
_RUN, _RUN_HOURS = 3, 24
# The change counts until the mean has come within this many usual errors of the run.
_APART = 1.5


def places_of(edges: Indices, array: Array) -> Indices | slice:
    """An index for these sorted edges. For a full day it is a slice, which is far quicker."""
    return slice(None) if edges.size == array.shape[-1] else edges


def relative_error(expected: Array, costs: Array) -> Array:
    """The symmetric relative error, which lies between 0 and 1."""
    return np.abs(expected - costs) / (np.abs(expected) + np.abs(costs) + np.finfo(float).tiny)


@storable
class Outliers(NamedTuple):
    """What it takes to tell a faulty reading from a jam."""

    last: Array
    """The size of each edge's last reading, whether or not it was believed."""
    strikes: Array
    """How many of each edge's readings have been withheld."""
    withheld: Array | None = None
    """The outliers of the latest observation, with NaN on the other edges."""
    tolerance: float = 1.0
    """A factor on every edge's limit."""

    @classmethod
    def blank(cls, edges: int) -> Self:
        return cls(np.zeros(edges), np.zeros(edges, np.int16))

    def after(
        self, edges: Indices, costs: Array, mean: Array, is_total: bool
    ) -> tuple["Outliers", Mask]:
        """With these readings, and which of them to withhold. A total is judged as a whole."""
        places, last, tolerance = places_of(edges, mean), self.last.copy(), self.tolerance
        sizes, mean, previous = np.abs(costs), np.abs(mean), self.last[places]
        last[places] = sizes
        if (np.minimum(sizes, previous) > OUTLIER * mean[places]).any():
            tolerance = min(tolerance * _TOLERANCE_GROWTH, OUTLIER)
        raised = np.ldexp(tolerance, _DOUBLINGS * self.strikes[places])
        limits = OUTLIER * np.maximum(mean[places] * raised, previous)
        is_outlier = np.full(edges.size, sizes.sum() > limits.sum()) if is_total else sizes > limits
        if is_outlier.any():  # an edge that costs next to nothing may cost as much as the others do
            floors = raised * (np.median(mean[mean > 0]) if mean.any() else np.inf)
            is_outlier &= sizes.sum() > floors.max() if is_total else sizes > floors
        if not is_outlier.any():
            return Outliers(last, self.strikes, None, tolerance), is_outlier
        strikes, withheld = self.strikes.copy(), np.full(last.size, np.nan)
        strikes[edges[is_outlier]] += 1
        withheld[edges[is_outlier]] = costs[is_outlier]
        return Outliers(last, strikes, withheld, tolerance), is_outlier


@storable
class Runs(NamedTuple):
    """Each edge's present run of unusual readings, as on a Shewhart control chart."""

    noise: Any
    """The edge's usual relative error."""
    length: Any
    """How long the run is, with a minus sign if it is below the mean."""
    cost: Array
    """The mean of the run's readings."""
    start: Any
    """The hour of its first reading, or 0 if that had no time."""

    @classmethod
    def blank(cls, edges: int) -> Self:
        single = np.zeros(edges, np.float32)
        return cls(single, single, np.zeros(edges), single)

    def changed(self, mean: Array, hours: float) -> Indices:
        """The edges whose run is far from the mean, and too long for chance or a rush hour."""
        long = np.flatnonzero(np.abs(self.length) >= _RUN)
        is_apart = relative_error(mean[long], self.cost[long]) > _APART * self.noise[long]
        return long[is_apart & (self.start[long] <= hours - _RUN_HOURS)]

    def after(
        self, edges: Indices, costs: Array, mean: Array, seen: Array, hours: float, may_run: bool
    ) -> "Runs":
        """With a reading of each of these edges, which had this mean of so many readings."""
        runs, places = self._replace(noise=self.noise.copy()), places_of(edges, self.noise)
        error, noise = relative_error(mean, costs), self.noise[places]
        limit = _UNUSUAL * noise.clip(_LEAST_NOISE)
        runs.noise[places] = noise + (error - noise) * (seen > 0) / seen.clip(1, _NOISE_READINGS)
        is_unusual = (error > limit) & (seen >= _FIRST_READINGS)
        some = np.flatnonzero(is_unusual | (self.length[places] != 0))
        if not some.size:
            return runs
        runs = Runs(runs.noise, *map(np.copy, self[1:]))
        edges, costs, error = edges[some], costs[some], error[some]
        noise, length, cost, start = (part[edges] for part in self)
        # A long run goes on through any reading that is usual for it, while the mean catches up.
        goes_on = (np.abs(length) >= _RUN) & (relative_error(cost, costs) < limit[some])
        side = np.where(goes_on, length, (costs - mean[some]) * is_unusual[some])
        side = np.sign(side) * may_run
        runs.length[edges] = length = length * (side * length > 0) + side
        runs.cost[edges] = cost + (costs - cost) / np.maximum(np.abs(length), 1)
        runs.start[edges] = np.where(np.abs(length) == 1, hours, start)
        # The readings of a run must not pass for noise.
        noise += (error - noise) * (np.abs(length) < _RUN) / _NOISE_READINGS
        runs.noise[edges] = np.where(side, noise, runs.noise[edges])
        return runs
