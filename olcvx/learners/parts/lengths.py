"""The part of a gradient that tells actions apart, and its length for the guard to judge."""

from contextlib import suppress
from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.geometry.span import Hull, hull_of
from olcvx.learners.parts.outliers import Guard
from olcvx.losses import Loss, gradient_of
from olcvx.sets.action_set import ActionSet

ROUNDING = 1e-13
"""A difference below this share of the numbers that it came from is taken for 0."""


def along(K: ActionSet, gradient: Array) -> Array:
    """The gradient without its part that is constant on K, and without what rounding left."""
    # A set with an oracle, such as a city's routes, may be too large to factor.
    return without_offset(None if K.oracle else K.geometry.measured(hull_of), gradient)


def without_offset(hull: Hull | None, gradient: Array) -> Array:
    varying = gradient if hull is None else hull.along(gradient)
    return np.where(np.abs(varying) > ROUNDING * np.abs(gradient).max(), varying, 0.0)


def length_at(K: ActionSet, loss: Loss, point: Array | None, units: Any = 1.0) -> float:
    """The length along K of the loss's gradient; 0 if there is no point, or no gradient there."""
    if point is not None:
        with suppress(InputError):
            return float(np.linalg.norm(along(K, gradient_of(loss, point)) * units))
    return 0.0


def resumed(guard: Guard | None, largest: float) -> Guard:
    """The guard or, for a state that has none yet, one that has seen lengths up to `largest`."""
    return guard or (Guard(largest, None) if largest else Guard())
