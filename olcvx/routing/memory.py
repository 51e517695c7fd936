"""What a router remembers of past costs, and the regularized leader of that memory."""

from typing import NamedTuple

import numpy as np

from olcvx.geometry import Geometry
from olcvx.layout import Array
from olcvx.solvers.base import Step


class Memory(NamedTuple):
    """Past costs, summed as `measured + unit·assumed`, and the weight Δ = 1/η on R.

    `assumed` is the part that comes from the prior. It stays in the prior's own unit, since what
    that is worth is only found out later.
    """

    measured: Array
    assumed: Array
    weight: float

    def total(self, unit: float) -> Array:
        return self.measured + unit * self.assumed

    def faded(self, forgetting: float) -> "Memory":
        if forgetting == 1:
            return self
        return Memory(
            forgetting * self.measured, forgetting * self.assumed, forgetting * self.weight
        )


def leader(geometry: Geometry, total: Array, weight: float) -> Step:
    """The flow that minimizes total·x + weight·R(x)."""
    return geometry.step(total, weight=weight if weight or total.any() else 1.0)


def foresight(total: Array, weight: float, played: Step, ahead: Step) -> tuple[float, bool]:
    """δ, what knowing today's costs would have gained; and whether that is more than rounding."""
    delta = float(total @ (played.point - ahead.point))
    if weight:
        delta += weight * (played.value - ahead.value)
    rounding = 1e-12 * float(np.abs(total) @ played.point)
    return delta, delta > rounding + (0 if weight else 2 * (played.gap + ahead.gap))
