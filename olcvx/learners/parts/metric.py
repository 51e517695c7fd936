"""A metric that grows around the steps played, as in AdaGrad and the online Newton step."""

from typing import NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array
from olcvx.learners.parts.driver import VALUE_ROUNDING
from olcvx.learners.parts.minimizer import times
from olcvx.storage import storable


@storable
class QuadraticSum(NamedTuple):
    """Σ ½ (x − c_s)ᵀ M_s (x − c_s), kept as Σ M_s, Σ M_s c_s and Σ c_sᵀ M_s c_s."""

    metric: Array
    moment: Array
    square: float

    @classmethod
    def zero(cls, *shape: int) -> Self:
        return cls(np.zeros(shape), np.zeros(shape[0]), 0.0)

    def plus(self, metric: Array, centre: Array) -> "QuadraticSum":
        moment = times(metric, centre)
        return QuadraticSum(
            self.metric + metric, self.moment + moment, self.square + float(moment @ centre)
        )

    def scaled(self, factor: float) -> "QuadraticSum":
        return QuadraticSum(factor * self.metric, factor * self.moment, factor * self.square)

    def rise_since(self, earlier: "QuadraticSum", u: Array) -> float:
        """An upper bound on what the later terms add at u, rounding included."""
        square = float(u @ times(self.metric - earlier.metric, u)) + self.square - earlier.square
        rounding = VALUE_ROUNDING * (abs(square) + self.square)
        return square / 2 - float(u @ (self.moment - earlier.moment)) + rounding
