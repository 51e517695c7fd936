"""Minimize a sum of rows over K by a geometry's steps, which keep K and the penalty exact.

This is the method of multipliers (Rockafellar, 1976), which rounds off any kinks, around a proximal
Newton method with Levenberg–Marquardt damping. Where x is too long for a Hessian, the damping alone
is the metric, and momentum with restarts makes up for it (O'Donoghue and Candès, 2015).
"""

from collections import deque
from collections.abc import Iterator
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import UnboundedError
from olcvx.geometry.geometry import Geometry
from olcvx.losses.base import Loss
from olcvx.losses.loss_sum import DENSE_LIMIT
from olcvx.losses.smooth_sum import RoundedKinks, SmoothSum

# As shares of the Hessian's diagonal: the least damping, and the least of an entry beside the mean.
_LEAST_DAMPING, _FLAT = 1e-9, 1e-3
# The share of a value that is rounding.
_ROUNDING = 1e-15
# The lengths that a line search tries.
_LENGTHS = 0.5 ** np.arange(40)
_MOST_PASSES = 40
# A pass ends once its steps gain this share of what rounding off the kinks still hides.
_INEXACT = 0.03


class Leader(NamedTuple):
    point: Array
    gap: float
    """How far its total loss may lie above the least; infinite where that is not known."""


class _Settings(NamedTuple):
    """The constants of the search, which differ with and without a Hessian."""

    most_steps: int
    first_damping: float
    relaxing: float
    """The factor on the damping after a step that is accepted."""
    tightening: float
    """The same after one that is not."""
    curvature_share: float
    """A step is accepted if the loss is above its tangent by at most this share of the metric."""
    window: int
    """A descent ends once this many steps have gained the share `progress` of the loss."""
    progress: float
    sharpening: float
    """The factor on the kinks' sharpness from one pass to the next, up to `sharpest` in all."""
    sharpest: float
    slack: float
    """The share of the loss that rounding off the kinks may hide in the end."""
    gap: float
    """The share of the loss by which the tangent at the answer may fall over K."""


_NEWTON = _Settings(600, _LEAST_DAMPING, 0.01, 1e6, 0.6, 1, 1e-13, 3.0, 1e5, 1e-11, 1e-7)
_GRADIENT = _Settings(10_000, 1.0, 0.9, 2.0, 0.5, 25, 1e-11, 2.0, 256.0, 1e-6, 1e-3)


class Search:
    """The geometry holds the penalty, and has R = ½‖x / units‖². No tolerance here has a unit."""

    def __init__(self, smooth: SmoothSum, penalty: Loss, geometry: Geometry, units: Array) -> None:
        self._sum, self._penalty, self._geometry = smooth, penalty, geometry
        self._units, self._has_hessian = units, units.size <= DENSE_LIMIT
        self._settings = _NEWTON if self._has_hessian else _GRADIENT
        self._damping = self._settings.first_damping

    def from_point(self, start: Array) -> Leader | None:
        """The least point, or None if it could not be certified."""
        smooth, kinks, settings, x = self._sum, self._sum.kinks, self._settings, start
        first, steps = abs(self._value(smooth, x)), iter(range(settings.most_steps))
        if not kinks:
            found = self._descent(smooth, x, first, 0.0, steps)
            return None if found is None else self._certified(smooth, found, start, first, 0.0)
        weights, slopes, first = kinks.weights, np.zeros(kinks.shift.size), first + kinks.value(x)
        spread = weights @ (np.abs(kinks.row @ x) + np.abs(kinks.shift))
        sharpness = weights.sum() / (spread or (weights @ abs(kinks.row)) @ self._units or 1.0)
        enough = _FLAT * first
        for passes in range(_MOST_PASSES):
            factor = min(settings.sharpening**passes, settings.sharpest)
            rounded = RoundedKinks(kinks, slopes, sharpness * factor)
            if (found := self._descent(smooth.rounded(rounded), x, first, enough, steps)) is None:
                return None
            x, (scores, slopes) = found, rounded.scores_and_slopes(found)
            # The kinks lie above these slopes' plane, by this much at x.
            slack = max(kinks.value(x) - float(weights @ (slopes * scores)), 0.0)
            value = abs(self._value(smooth, x) + kinks.value(x))
            is_settled = slack <= settings.slack * (value + _FLAT * first)
            if is_settled and not enough:
                return self._certified(smooth.rounded(rounded), x, start, first, slack)
            enough = 0.0 if is_settled else _INEXACT * slack
        return None

    def _value(self, smooth: SmoothSum, x: Array) -> float:
        return smooth.value(x) + self._penalty.value(x)

    def _descent(
        self, smooth: SmoothSum, x: Array, first: float, enough: float, steps: Iterator[int]
    ) -> Array | None:
        """The minimizer, to a gain of `enough`; or None if the steps run out."""
        settings, value, ahead, streak = self._settings, self._value(smooth, x), x, 0
        recent, diagonal = deque([value], maxlen=settings.window), smooth.diagonal(x)
        while True:
            gradient = smooth.gradient(ahead)
            # The value may be a small difference of large terms, whose rounding the slope shows.
            noise = _ROUNDING * (first + float(np.abs(gradient) @ np.abs(x)))
            if (found := self._step(smooth, ahead, gradient, diagonal, noise, steps)) is None:
                return None
            point, is_whole = found
            reached = self._value(smooth, point)
            streak = streak + 1 if reached < value and not self._has_hessian else 0
            ahead = point + (point - x) * max(streak - 1, 0) / (streak + 2)
            if reached <= value + noise:
                x, value = point, reached
            if not (streak and isfinite(smooth.value(ahead))):
                ahead, diagonal = x, smooth.diagonal(x)
            is_full = is_whole and len(recent) == settings.window
            if is_full and recent[0] - value <= settings.progress * abs(value) + noise + enough:
                return x
            recent.append(value)

    def _step(
        self,
        smooth: SmoothSum,
        x: Array,
        gradient: Array,
        diagonal: Array,
        noise: float,
        steps: Iterator[int],
    ) -> tuple[Array, bool] | None:
        """A point that falls about as a quadratic model at x says, and whether it is its least."""
        settings, base, R = self._settings, smooth.value(x), self._units**-2.0
        least = _FLAT * (diagonal / R).mean() or np.abs(gradient * self._units).max() or 1.0
        hessian = smooth.hessian(x) if self._has_hessian else None
        for _ in steps:
            weight, metric = self._damping * least, self._damping * diagonal
            metric = metric if hessian is None else hessian + np.diag(metric)
            cost = gradient - _times(metric, x) - weight * R * x
            point = self._geometry.step(cost, weight=weight, metric=metric).point
            move = point - x
            bound = settings.curvature_share * move @ (_times(metric, move) + weight * R * move)
            # With momentum x may lie outside K, so only a Newton step can be cut short.
            for length in _LENGTHS[: None if self._has_hessian else 1]:
                rise = smooth.value(x + length * move) - base - 100 * noise
                if rise <= length * (gradient @ move + bound):
                    factor = settings.relaxing if length == 1 else length**-0.5
                    self._damping = max(self._damping * factor, _LEAST_DAMPING)
                    return (point, True) if length == 1 else (x + length * move, False)
            self._damping *= settings.tightening
        return None

    def _certified(
        self, smooth: SmoothSum, x: Array, start: Array, first: float, slack: float
    ) -> Leader | None:
        """x, if the tangent there shows it to be near the least (the gap of Frank and Wolfe)."""
        if self._geometry.penalty is not None and not self._has_hessian:
            return Leader(x, inf)  # the check would cost more than the search did
        gradient, share = smooth.gradient(x), self._settings.gap
        try:
            corner = self._geometry.step(gradient, weight=0, break_ties=False)
        except UnboundedError:
            return Leader(x, inf)
        gain = gradient @ (x - corner.point) + self._penalty.value(x)
        gap = max(float(gain - self._penalty.value(corner.point)), 0.0) + corner.gap
        # The gradient is off by as much as the rounding of a step changes it.
        roots = np.sqrt(self._sum.diagonal(x))
        doubt = _LEAST_DAMPING * roots * (roots @ np.maximum(np.abs(start), np.abs(x)))
        allowed = share * (abs(self._value(smooth, x)) + _FLAT * first)
        allowed += float((share * np.abs(gradient) + doubt) @ np.abs(x - corner.point))
        return Leader(x, gap + slack) if gap <= allowed else None


def _times(metric: Array, x: Array) -> Array:
    return metric * x if metric.ndim == 1 else metric @ x
