"""How much a loss curves."""

from bisect import bisect
from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import NamedTuple

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import UnboundedError
from olcvx.geometry.geometry import Geometry
from olcvx.geometry.span import support
from olcvx.learners.parts import lengths
from olcvx.losses import Loss, gradient_of
from olcvx.losses.base import Combination

# The distances that are tried, as powers of 2, and the halvings that then refine the one found.
_POWERS, _HALVINGS = range(-200, 200), 40
# An end of K tells of β only if the loss's slope reaches it by these shares of the longest rise,
# and of the loss's value. Otherwise rounding would decide.
_LEAST_RISE, _LEAST_RISE_OF_VALUE, _SMALLEST = 1e-3, 1e-6, 1e-150


class Curvature(NamedTuple):
    """A β with f(u) ≥ f(x) + g·(u − x) + β/2·(g·(u − x))² for all u in K."""

    beta: float
    is_proved: bool


def curvature(geometry: Geometry, loss: Loss, x: Array, gradient: Array) -> Curvature:
    """β for this loss at x. It is proved for the built-in kinds, and otherwise estimated."""
    if type(loss) is Combination:  # a linear part that is constant on K changes neither side
        parts = [(w, part) for w, part in loss.parts if not _is_offset(geometry, part)]
        loss = Combination(parts) if parts else loss
    if (beta := loss._proved_beta_(x, gradient, partial(support, geometry))) is not None:
        return Curvature(beta, True)
    return Curvature(_estimate(geometry, loss, x, gradient), False)


def _is_offset(geometry: Geometry, loss: Loss) -> bool:
    linear = loss._dense_linear_()
    return linear is not None and not lengths.along(geometry.K, linear.cost).any()


def _estimate(geometry: Geometry, loss: Loss, x: Array, gradient: Array) -> float:
    """The β that fits the loss at the ends of K along the gradient."""
    ends = [_end(geometry, x, gradient), _end(geometry, x, -gradient)]
    rises = [float(gradient @ (end - x)) for end in ends]
    value, least = loss.value(x), _LEAST_RISE * max(map(abs, rises))
    with np.errstate(all="ignore"):
        fits = [
            2 * (loss.value(end) - value - rise) / rise**2
            for end, rise in zip(ends, rises, strict=True)
            if abs(rise) > max(least, _LEAST_RISE_OF_VALUE * abs(value), _SMALLEST)
        ]
    return max(min(filter(isfinite, fits), default=0.0), 0.0)


def _end(geometry: Geometry, x: Array, cost: Array) -> Array:
    try:
        return geometry.lowest(cost).point
    except UnboundedError:
        return x - cost * ((1 + np.linalg.norm(x)) / np.linalg.norm(cost))


def distance_to_half_slope(
    loss: Loss, x: Array, along: Callable[[Array], Array] = np.asarray
) -> float | None:
    """How far downhill from x the loss loses half its slope, which follows a change of x's unit.

    `along` projects a gradient on the directions of K. A linear loss has no such distance, and
    nor has one with a kink or a minimum at x.
    """

    def has_flattened(distance: float) -> bool:
        try:
            return bool(gradient_of(loss, x + distance * downhill) @ downhill > -length / 2)
        except (ValueError, ArithmeticError):  # past the edge of the loss's domain
            return True

    with np.errstate(all="ignore"):
        try:
            gradient = along(gradient_of(loss, x))
        except ValueError:
            return None
        if not (length := float(np.linalg.norm(gradient))):
            return None
        downhill = -gradient / length
        found = bisect(_POWERS, False, key=lambda power: has_flattened(2.0**power))
        if not 0 < found < len(_POWERS):
            return None
        near, far = 2.0 ** _POWERS[found - 1], 2.0 ** _POWERS[found]
        for _ in range(_HALVINGS):
            middle = (near + far) / 2
            near, far = (near, middle) if has_flattened(middle) else (middle, far)
    return far
