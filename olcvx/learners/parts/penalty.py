"""A fixed convex term in every loss, which a learner keeps exact."""

from functools import cached_property

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.expressions import trees
from olcvx.geometry.geometry import Geometry, sizes_of
from olcvx.losses import ExpressionLoss, Loss, in_action
from olcvx.solvers.base import Step

# How far from 0 a conic solver leaves an entry that belongs there, as a share of its unit.
_ROUNDING = 1e-8


class Penalty:
    """A learner's penalty, at the values that its Parameters have when it is asked for."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._parameters = trees.parameters_in([geometry.penalty])
        self._read()

    def _read(self) -> None:
        self._loss = in_action(self._geometry.K, self._geometry.penalty, "The penalty")
        self._values = list(map(trees.value_of, self._parameters))

    @property
    def loss(self) -> ExpressionLoss:
        if not all(map(np.array_equal, map(trees.value_of, self._parameters), self._values)):
            self._read()
        return self._loss

    def added_to(self, loss: Loss) -> Loss:
        return loss._with_penalty_(self.loss)

    def sparsified(self, step: Step) -> Step:
        """The step with 0 for each entry that a solver left within its rounding of a kink at 0."""
        size = np.abs(step.point)
        rough_units = sizes_of(self._geometry).entries[: size.size]
        if not ((size > 0) & (size <= _ROUNDING * rough_units)).any():
            return step
        return step._replace(point=np.where(size <= self._grain, 0.0, step.point))

    @cached_property
    def _grain(self) -> Array:
        """For each entry, the size below which it counts as 0."""
        near = _ROUNDING * self._geometry.units
        try:
            jump, wider = (self.loss.gradient(h) - self.loss.gradient(-h) for h in (near, 9 * near))
        except InputError:  # 0 is not inside the penalty's domain
            return np.zeros(near.size)
        # Across a kink the slope jumps, and where it is smooth it grows with the distance.
        return np.where(jump > wider / 2, near, 0.0)

    def rise(self, start: Array, end: Array) -> float:
        loss = self.loss
        return loss.value(end) - loss.value(start)
