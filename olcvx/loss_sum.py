"""The sum of many losses, kept as a summary where their kind allows one."""

from itertools import islice
from typing import Self

import numpy as np

from olcvx.layout import Array
from olcvx.losses import Linear, Loss, Squared, SquaredDistance


class LossSum:
    """cost·x + constant + count·‖x − mean‖² + ‖Ax − y‖² + the other losses.

    A sum never changes: `plus` returns a new one. Linear and squared losses take constant memory.
    """

    def __init__(self, size: int) -> None:
        self.cost = self.mean = np.zeros(size)
        self.constant = 0.0
        self.count = 0
        # Rows [a, y] with the same sum of squares as the Squared losses that were folded in.
        self._factor = np.zeros((0, size + 1))
        self._pending: tuple[Squared, ...] = ()
        # Sums share this list, and each owns its first `_kept` entries.
        self._others: list[Loss] = []
        self._kept = 0

    def plus(self, loss: Loss) -> Self:
        total = object.__new__(type(self))
        total.__dict__.update(self.__dict__)
        if isinstance(loss, Linear):
            total.cost, total.constant = self.cost + loss.cost, self.constant + loss.constant
        elif type(loss) is SquaredDistance:
            # Welford's update, which stays exact for numbers far from the origin.
            away = loss.vector - self.mean
            total.count += 1
            total.mean = self.mean + away / total.count
            total.constant += float(away @ away) * self.count / total.count
        elif type(loss) is Squared:
            total._pending += (loss,)
            if len(total._pending) > self.cost.size + 16:
                total._factor, total._pending = np.linalg.qr(total.rows, mode="r"), ()
        else:
            if len(self._others) > self._kept:
                total._others = self.others
            total._others.append(loss)
            total._kept += 1
        return total

    @property
    def rows(self) -> Array:
        """The matrix [A, y]."""
        return np.vstack([self._factor, *(np.append(p.vector, p.y) for p in self._pending)])

    @property
    def has_rows(self) -> bool:
        return bool(self._pending) or len(self._factor) > 0

    @property
    def others(self) -> list[Loss]:
        return self._others[: self._kept]

    @property
    def has_others(self) -> bool:
        return self._kept > 0

    @property
    def is_linear(self) -> bool:
        return not (self.count or self.has_rows or self.has_others)

    def value(self, x: Array) -> float:
        total = self.cost @ x + self.constant + self.count * np.sum((x - self.mean) ** 2)
        if self.has_rows:
            total += np.sum((self.rows @ np.append(x, -1)) ** 2)
        return float(total + sum(loss.value(x) for loss in islice(self._others, self._kept)))
