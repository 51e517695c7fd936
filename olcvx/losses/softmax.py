"""The loss for choosing among several classes."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.losses.base import Weighted
from olcvx.losses.labels import Labels
from olcvx.losses.sparse_vector import Table, dense, gram, stacked
from olcvx.losses.vectors import VectorLoss

if TYPE_CHECKING:
    from olcvx.losses.reading import Reading


class Softmax(VectorLoss):
    """ln Σ exp(x[k]·a) − x[label]·a, where the matrix x has a row for each class k.

    Args:
        a: The features, one for each column of x; they may be sparse or carry pandas labels. A
            matrix of such rows is a batch, whose losses are summed.
        label: The number of the right class's row in x, from 0, or one for each row of a batch.

    Raises:
        InputError: A feature is not finite, or a label is not a class's number.

    >>> round(Softmax([1, 2], 0).value(np.zeros(6)), 4)  # three classes
    1.0986
    """

    _has_hessian_ = True
    weights: Any = 1.0

    def __init__(self, a: Any, label: Any) -> None:
        super().__init__(a, "a")
        number = self._for_each_row(label, "label", a)
        if number % 1 or number < 0 if type(number) is float else (number % 1 + (number < 0)).any():
            raise InputError(f"The label of Softmax must be a class's number, from 0; got {label}.")
        self.label: Any = int(number) if type(number) is float else number.astype(np.intp)
        if isinstance(a, dict) or self._given.shape[:-1] not in ((), (self._count,)):
            raise InputError("The a of Softmax must be a vector, or a matrix with a row a label.")
        self._shape = self._count or 1, self._given.shape[-1] if self._given.shape else 1

    def _fitted_to_(self, reading: "Reading") -> Self:
        layout, (count, width) = reading.layout, self._shape
        shape = layout.shapes[0]
        if layout.names is not None or shape[1:] != (width,) or self.row.size != count * width:
            raise InputError(
                f"Softmax has {count} labels and {self.row.size} numbers in a, and x has shape "
                f"{shape}. x needs a row for each class, and a column for each feature in a."
            )
        if (most := self.label if count == 1 else self.label.max()) >= shape[0]:
            raise InputError(f"Softmax has the label {most}, but x has only {shape[0]} rows.")
        if self.labels is None:
            return self
        labels = Labels({None: (tuple(range(shape[0])), self.labels.axes[None][-1])})
        if (order := reading.order_for(labels)) is None:
            return self
        row = dense(self.row).reshape(self._shape)[:, order[:width] % width].reshape(-1)
        return self._with(row=row, labels=None)

    @property
    def _is_one(self) -> bool:
        return self._count == 1 and type(self.row) is np.ndarray and type(self.weights) is float

    def _table(self) -> Table:
        return self.row.reshape(*self._shape)

    def _log_chances(self, x: Array) -> Array:
        """A column for each example, and a row for each class."""
        scores = np.ascontiguousarray(x.reshape(-1, self._shape[1]) @ self._table().T)
        scores -= scores.max(axis=0)
        return scores - np.log(np.exp(scores).sum(axis=0))

    def value(self, x: Array) -> float:
        if self._is_one:
            scores = x.reshape(-1, self.row.size).dot(self.row)
            return float(np.logaddexp.reduce(scores) - scores[self.label])
        chosen = self._log_chances(x)[self.label, np.arange(self._shape[0])]
        return -float((self.weights * chosen).sum())

    def gradient(self, x: Array) -> Array:
        if self._is_one:
            scores = x.reshape(-1, self.row.size).dot(self.row)
            excess = np.exp(scores - np.logaddexp.reduce(scores))
            excess[self.label] -= 1
            return (excess[:, None] * self.row).reshape(-1)
        excess = np.exp(self._log_chances(x))
        excess[self.label, np.arange(self._shape[0])] -= 1
        return ((excess * self.weights) @ self._table()).reshape(-1)

    def expression(self, x: cp.Expression) -> cp.Expression:
        (count, width), classes = self._shape, x.size // self._shape[1]
        scores = self._table() @ cp.reshape(x, (classes, width), order="C").T
        chosen = scores[np.arange(count), np.broadcast_to(self.label, count)]
        return cp.sum(cp.multiply(self.weights, cp.log_sum_exp(scores, axis=1) - chosen))

    def hessian(self, x: Array) -> Array:
        chances, table, width = np.exp(self._log_chances(x)), self._table(), self._shape[1]
        hessian = block_diag(*(gram(table, self.weights * p * (1 - p)) for p in chances))
        blocks = hessian.reshape(len(chances), width, len(chances), width)
        for i, j in zip(*np.triu_indices(len(chances), 1), strict=True):
            shared = self.weights * chances[i] * chances[j]
            blocks[i, :, j] = blocks[j, :, i] = -gram(table, shared)
        return hessian

    def diagonal(self, x: Array) -> Array:
        """The Hessian's diagonal."""
        chances = np.exp(self._log_chances(x))
        return ((self.weights * chances * (1 - chances)) @ self._table() ** 2).reshape(-1)

    def _stack_key_(self) -> Hashable:
        return "softmax"

    def stacked(self, losses: list[Weighted], size: int) -> "Softmax":
        rows, labels, weights = zip(*(loss.parts(w) for w, loss in losses), strict=True)  # type: ignore[attr-defined]
        return Softmax.from_data(stacked(rows, self._shape[1]), *map(np.hstack, (labels, weights)))

    def parts(self, weight: float) -> tuple[Any, Any, Any]:
        """The rows, with their labels and their weights in a sum."""
        weights = weight * self.weights
        is_spread = self._shape[0] == 1 or type(weights) is not float
        return self.row, self.label, weights if is_spread else np.full(self._shape[0], weights)

    def to_data(self) -> list[Any]:
        return ["softmax", self._table(), np.atleast_1d(self.label), self.weights]

    @classmethod
    def from_data(cls, table: Table, labels: Array, weights: Array) -> "Softmax":
        stack = cls(table, labels)
        stack.weights = weights
        return stack
