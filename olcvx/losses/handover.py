"""A loss as it falls on an action whose sleeping entries are handed over to those awake."""

from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.expressions import trees
from olcvx.expressions.layout import Layout
from olcvx.losses.base import Loss, Weighted, gradient_of
from olcvx.losses.loss_sum import DENSE_LIMIT
from olcvx.losses.rows import Squared

if TYPE_CHECKING:
    from olcvx.losses.loss_sum import LossSum


class Handover(NamedTuple):
    """The linear map that sets u's sleeping entries to 0, and adds takers @ amounts @ u."""

    layout: Layout
    asleep: Mask
    takers: Array
    amounts: Array

    def of_point(self, u: Array) -> Array:
        return np.where(self.asleep, 0.0, u) + self.takers @ (self.amounts @ u)

    def of_rows(self, rows: Array) -> Array:
        """Rows that give each point the score that these give it after the handover."""
        return np.where(self.asleep, rows @ self.takers @ self.amounts, rows)

    def of_any(self, loss: Loss) -> Loss:
        return HandedOver(loss, self)


class HandedOver(Loss):
    """Any loss, taken after a handover. Most kinds need only their rows changed."""

    def __init__(self, loss: Loss, handover: Handover) -> None:
        self._loss, self._handover = loss, handover

    def value(self, x: Array) -> float:
        return self._loss.value(self._handover.of_point(x))

    def gradient(self, x: Array) -> Array:
        return self._handover.of_rows(gradient_of(self._loss, self._handover.of_point(x)))

    def expression(self, x: cp.Expression) -> cp.Expression:
        layout, asleep, takers, amounts = self._handover
        point: Any = cp.multiply(~asleep * 1.0, x)
        point = point + takers @ (amounts @ x) if amounts.size else point
        pairs = zip(layout.slices, layout.shapes, strict=True)
        parts = [cp.reshape(point[part], shape, order="C") for part, shape in pairs]
        own = self._loss.expression(layout.vector())
        return trees.substitute([own], zip(layout.variables, parts, strict=True))[0]

    def _broken_down_(self) -> list[Weighted]:
        parts = self._loss._broken_down_()
        return [(weight, part._handed_over_(self._handover)) for weight, part in parts]

    def added_to(self, total: "LossSum", weight: float) -> "LossSum":
        if (y := self._loss._distance_target_()) is None or total.size > DENSE_LIMIT:
            return total.plus_kept(self, weight)
        return Squared(self._handover.of_rows(np.eye(y.size)), y).added_to(total, weight)
