"""What has been learned from features, as one immutable value and pure functions of it."""

from collections.abc import Iterable
from itertools import starmap
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.learners.contextual.forecasters import Example
from olcvx.learners.contextual.ridge import Along, Ridge, moved_rows
from olcvx.learners.parts.outliers import CLIPPED_RATIO, OPENING_ROUNDS, OUTLIER_RATIO
from olcvx.storage import storable

# What each round leaves of the past, for the steady forecast, the fading one and a user's.
KEEP = (1.0, 0.99, 1.0)
# A correction's first step, as a share of its forecast's mean error, for points and for costs.
_STEP = (1.0, 0.12)
# A point mostly needs a constant margin, so its correction's slopes are shrunk against noise.
_SHRINK = (3.0, 0.0)
# Missing costs give each entry its own scatter matrix, if together they are no larger than this.
_MOST_NUMBERS = 2_000_000


@storable
class Correction(NamedTuple):
    """An affine shift of a forecast, learned from the decisions' gradients.

    It is FTRL-Proximal (McMahan, 2011) with a proximal term on each round's shift, which amounts
    to a weighted regression of shift − gradient / weight on the features. The shift's unit is the
    forecast's mean error.
    """

    ridge: Ridge = Ridge()
    rounds: float = 0.0
    error: float = 0.0
    squares: float = 0.0
    """The summed squared lengths of the gradients."""

    @property
    def unit(self) -> float:
        return self.error / (self.rounds or 1)

    @property
    def curvature(self) -> float:
        """How fast the loss's gradient has grown with the distance from its least point."""
        return self.error and sqrt(self.squares * self.rounds) / self.error

    def shift(self, z: Array, along: Along, is_cost: bool) -> Array | float:
        ridge, shrink = self.ridge, _SHRINK[is_cost]
        typical = ridge.weight[0] / (ridge.rounds or 1)
        return ridge.rounds and ridge.forecast(z, along, typical, shrink, forward=True)

    def after(
        self, z: Array, shift: Array, gradient: Array, error: float, along: Along, *rates: float
    ) -> "Correction":
        """One more round. `rates` are the share of the past that is kept, and the step."""
        keep, step = rates
        rounds, squares = keep * self.rounds + 1, keep * self.squares + float(gradient @ gradient)
        ridge, total = self.ridge, sqrt(squares) / step
        if squares:
            # The second form keeps a first mistake, after many right decisions, from a long step.
            weight = max(total / rounds, total - keep * ridge.weight[0])
            ridge = ridge.after(z, shift - gradient / weight, along, weight, keep)
        return Correction(ridge, rounds, keep * self.error + error, squares)


@storable
class Model(NamedTuple):
    """The forecasts and their corrections, behind a guard against outliers.

    The guard is that of `parts.outliers`, for each feature, the target and the gradient apart.
    """

    is_cost: bool = True
    """Whether the target is a vector of costs, and not the point at which the loss is least."""
    ridges: tuple[Ridge, ...] = (Ridge(), Ridge())
    corrections: tuple[Correction, ...] = (Correction(),) * len(KEEP)
    examples: tuple[Example, ...] = ()
    """What a user's regressor is fitted to."""
    opening: tuple[tuple[Array, Array, float], ...] = ()
    """The features, target and gradient's length in each of the first rounds."""
    largest: Array | None = None
    """After those, the largest deviation of each feature and of the target, and that length."""
    centre: Any = 0.0
    """The features' mean, from which they deviate."""

    def forecasts(self, z: Array, along: Along) -> list[Array]:
        """Each ridge's forecast. An entry that was never seen gets the mean of the others."""
        forecasts = [ridge.forecast(z, along) for ridge in self.ridges]
        if not (seen := self.ridges[0].weight > 0).all():
            return [np.where(seen, each, each[seen].mean()) for each in forecasts]
        return forecasts

    def clipped(self, z: Array) -> Array:
        """The features, with any outlier at its mean."""
        if self.largest is None:
            return z
        return np.where(_is_far(np.abs(z - self.centre), self.largest[:-2]), self.centre, z)

    def after(
        self, z: Array, y: Array, length: float, along: Along
    ) -> tuple["Model", Array, Array, float]:
        """The forecasts after one more round; its z and y as learned, and its gradient's factor."""
        if self.largest is None:
            return self._opened((*self.opening, (z, y, length)), along), z, y, 1.0
        steady, largest = self.ridges[0], self.largest
        usual = np.where(steady.weight > 0, steady.y_mean, y)
        sizes = _sizes(z - self.centre, y - usual, length, along)
        shares = np.ones(sizes.size)
        if (is_far := _is_far(sizes, largest)).any() and not _is_borne_out(sizes, largest):
            shares[is_far] = CLIPPED_RATIO * largest[is_far] / sizes[is_far]
            z, y = self.clipped(z), usual + shares[-2] * (y - usual)
        model = self.fitted(z, y, along)._replace(
            largest=np.maximum(largest, shares * sizes),
            centre=self.centre + (z - self.centre) / (steady.rounds + 1),
        )
        return model, z, y, shares[-1]

    def fitted(self, z: Array, y: Array, along: Along) -> "Model":
        examples, weight = (*self.examples, (z, y)), np.ones(1)
        if (gaps := np.isnan(y)).any():
            weight = ~gaps if _is_small(z, y.size) or not self.ridges[0].rounds else weight
            y = np.where(gaps, 0.0 if weight.size > 1 else self.forecasts(z, along)[0], y)
        pairs = zip(self.ridges, KEEP, strict=False)
        ridges = tuple(ridge.after(z, y, along, weight, keep) for ridge, keep in pairs)
        return self._replace(ridges=ridges, examples=examples)

    def _opened(self, opening: tuple[Any, ...], along: Along) -> "Model":
        """Judge the first rounds against each other, and learn those that hold no outlier."""
        zs, ys, _ = (np.ma.masked_invalid(part) for part in zip(*opening, strict=True))
        z_mid, y_mid = (np.ma.median(part, axis=0).filled(0.0) for part in (zs, ys))
        sizes = np.array([_sizes(z - z_mid, y - y_mid, g, along) for z, y, g in opening])
        # Up to a third of them may be outliers. So few say little of the scale, until the last.
        usual, is_last = (
            np.sort(sizes, axis=0)[-1 - len(opening) // 3],
            len(opening) == OPENING_ROUNDS,
        )
        is_far = _is_far(sizes, usual if is_last else OUTLIER_RATIO * usual)
        model, is_left_out = Model(self.is_cost), is_far.sum(axis=1) > 0
        for (z, y, _), is_out in zip(opening, is_left_out & ~is_left_out.all(), strict=True):
            model = model if is_out else model.fitted(z, y, along)
        if is_last:
            return model._replace(largest=(sizes * ~is_far).max(axis=0), centre=z_mid)
        return model._replace(opening=opening)

    def moved(self, source: Indices) -> "Model":
        """For other entries, each from its `source`. A new one, at −1, has never been seen."""

        def seen(z: Array, y: Array, *rest: float) -> Any:
            return moved_rows(z, source), np.append(y, np.nan)[source], *rest

        is_blank = _is_small(np.atleast_2d(self.centre), source.size)
        corrections = [
            c._replace(ridge=c.ridge.carried(source, is_blank=False)) for c in self.corrections
        ]
        return self._replace(
            ridges=tuple(ridge.carried(source, is_blank=is_blank) for ridge in self.ridges),
            corrections=tuple(corrections),
            examples=tuple(starmap(seen, self.examples)),
            opening=tuple(starmap(seen, self.opening)),
            centre=0.0 if self.largest is None else moved_rows(self.centre, source),
        )

    def corrected(
        self, z: Array, y: Array, steps: Iterable[Any], along: Along, lag: int
    ) -> "Model":
        """Teach corrections, by their index, forecast, shift and gradient. `lag` losses are out."""
        assert self.largest is not None
        step, corrections = _STEP[self.is_cost] / sqrt(1 + lag), list(self.corrections)
        for i, forecast, shift, gradient in steps:
            # A user's forecast may be wild.
            error = min(_length(y - forecast, along), OUTLIER_RATIO * self.largest[-2])
            corrections[i] = corrections[i].after(z, shift, gradient, error, along, KEEP[i], step)
        return self._replace(corrections=tuple(corrections))


def _is_small(z: Array, count: int) -> bool:
    return len(z) > 1 or count * z.size**2 <= _MOST_NUMBERS


def _is_far(sizes: Array, usual: Array) -> Mask:
    return (sizes > OUTLIER_RATIO * usual) & (usual > 0)


def _is_borne_out(sizes: Array, largest: Array) -> bool:
    """Whether a feature and the target set records together, as heavy tails do and typos do not."""
    is_record = sizes > largest
    is_wild = _is_far(sizes, OUTLIER_RATIO * largest).any()
    return bool(is_record[:-2].any() and is_record[-2] and not is_wild)


def _length(dy: Array, along: Along) -> float:
    miss = along(np.where(np.isnan(dy), 0.0, dy))
    return sqrt(miss @ miss)


def _sizes(dz: Array, dy: Array, length: float, along: Along) -> Array:
    return np.concatenate([np.abs(dz).max(axis=0), [_length(dy, along), length]])
