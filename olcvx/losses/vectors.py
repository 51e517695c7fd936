"""Losses whose data is an array shaped like x, or a batch of such arrays."""

from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, as_array, require_finite
from olcvx.errors import InputError
from olcvx.expressions import trees
from olcvx.expressions.layout import Action, Layout
from olcvx.losses.base import Loss
from olcvx.losses.gaps import flat_with_gaps, has_gaps
from olcvx.losses.labels import Labels, as_pandas, by_key, in_order_of_rows, row_name
from olcvx.losses.sparse_vector import SparseVector, dense

if TYPE_CHECKING:
    from olcvx.losses.loss_sum import LossSum
    from olcvx.losses.reading import Reading


class VectorLoss(Loss):
    """`row` holds the array, flat or sparse. A batch has its rows there end to end."""

    row: Any
    labels: Labels | None = None
    row_name: Any = None
    # How many rows the other arguments speak of, if there are any.
    _count: int | None = None
    # A kind whose array holds forecasts takes NaN until it is known who is awake.
    _holds_forecasts = _has_gaps = False

    def __init__(self, given: Action, name: str) -> None:
        self._what = f"The {name} of {type(self).__name__}"
        if type(given) is not np.ndarray:
            self.labels, given = Labels.of(given), as_pandas(given)
            self.row_name = row_name(given)
        if isinstance(given, dict):
            self._given: Any = {key: self._array(part) for key, part in given.items()}
        elif sp.issparse(given):
            self._given = self.row = SparseVector(given, self._what)
        else:
            self._given = self._array(given)
            self.row = self._given.reshape(-1)

    def _array(self, given: Any) -> Array:
        if not self._holds_forecasts:
            return _data(given, self._what)
        array = _numbers(given, self._what)
        if has_gaps(array, self._what):
            self._has_gaps = True
        return array

    @property
    def vector(self) -> Array:
        """The array, flat and dense."""
        return dense(self.row)

    def _for_each_row(self, given: Any, name: str, rows: Any) -> Any:
        """An argument as one float, or as an array with a number for each row of a batch."""
        what = f"The {name} of {type(self).__name__}"
        numbers = _data(in_order_of_rows(given, rows, what) if self.labels else given, what)
        if numbers.size == 0 or numbers.size not in (1, *numbers.shape):
            raise InputError(
                f"{what} must be one number, or one for each row of a; got shape {numbers.shape}."
            )
        self._count = numbers.size
        return numbers.item() if numbers.size == 1 else numbers.reshape(-1)

    def _fitted_to_(self, reading: "Reading") -> Self:
        if reading.sleepers is None or not self._holds_forecasts:
            if self._has_gaps:
                parts = self._given.values() if isinstance(self._given, dict) else [self._given]
                for part in parts:
                    require_finite(part, self._what)
            return self._in_order(reading)
        table = self._in_order(reading).vector.reshape(-1, reading.layout.size)
        row = reading.sleepers.completed(table, self._what).reshape(-1)
        return self._with(row=row, labels=None, _given=None, _count=len(table), _has_gaps=False)

    def _in_order(self, reading: "Reading") -> Self:
        layout, given = reading.layout, self._given
        is_one = layout.names is None and getattr(given, "shape", None) == layout.shapes[0]
        if is_one and self.labels is None and self._count in (None, 1):
            return self
        if given is None and self.row.size == (self._count or 1) * layout.size:
            return self
        row, labels = self._rows_in(layout)
        if self._count not in (None, count := row.size // layout.size):
            raise InputError(
                f"{type(self).__name__} has {count} rows in a, but {self._count} in y. "
                "Give one y for each row."
            )
        if (order := reading.order_for(labels)) is not None:
            row, labels = dense(row).reshape(count, -1)[:, order].reshape(-1), None
        return self._with(row=row, labels=labels, _given=None, _count=count)

    def _rows_in(self, layout: Layout) -> tuple[Any, Labels | None]:
        """The flat data, and the labels of x's entries."""
        given, shapes = self.row if self._given is None else self._given, layout.shapes
        if layout.names is None and isinstance(given, dict):
            named = by_key(layout, {key: part[()] for key, part in given.items()})
            return flat_with_gaps(layout, named, self._what), Labels.of(named)
        if layout.names is None:
            parts = [given]
        else:
            parts = [given.get(key) for key in layout.names] if isinstance(given, dict) else []
        found = [getattr(part, "shape", ()) for part in parts]
        count = found[0][0] if found and found[0] else 0
        # Beside a scalar x, a list is a batch only where y is one too.
        is_batch = count and found == [(count, *shape) for shape in shapes]
        if is_batch and (self._count == count or any(shapes)):
            if layout.names is None:
                row = self.row
            else:
                flat_with_gaps(layout, {key: part[0] for key, part in given.items()}, self._what)
                row = np.hstack([part.reshape(count, -1) for part in parts]).reshape(-1)
            return row, self.labels and self.labels.of_columns()
        if isinstance(given, SparseVector):
            return fitted_sparse(given, layout, self._what), None
        if self._has_gaps:
            return flat_with_gaps(layout, given, self._what), self.labels
        return layout.flatten(given, self._what), self.labels

    def _with(self, **changes: Any) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **changes)
        return twin


class SquaredDistance(VectorLoss):
    """‖x − y‖², the loss for guessing a number or a vector.

    Args:
        y: The target, shaped like x. A stack of targets is a batch, whose losses are summed.

    Raises:
        InputError: An entry of y is not a finite number.

    >>> SquaredDistance([1, 2]).value(np.array([1.0, 0.0]))
    4.0
    """

    _has_quick_values_ = True

    def __init__(self, y: Action) -> None:
        super().__init__(y, "y")

    def _summary(self, size: int) -> tuple[int, Array, float]:
        """The loss as count·‖x − mean‖² + spread."""
        if self.row.size == size:
            return 1, self.vector, 0.0
        targets = self.vector.reshape(-1, size)
        return len(targets), targets.mean(axis=0), len(targets) * float(targets.var(axis=0).sum())

    def value(self, x: Array) -> float:
        count, mean, spread = self._summary(x.size)
        error = x - mean
        return count * float(error.dot(error)) + spread

    def gradient(self, x: Array) -> Array:
        count, mean, _ = self._summary(x.size)
        return 2 * count * (x - mean)

    def expression(self, x: cp.Expression) -> cp.Expression:
        count, mean, spread = self._summary(x.size)
        squares = cp.sum_squares(x - mean)
        return squares if count == 1 else count * squares + spread

    def _values_at_(self, points: Array) -> Array:
        count, mean, spread = self._summary(points.shape[1])
        return count * np.einsum("ij,ij->i", points - mean, points - mean) + spread

    def _distance_target_(self) -> Array | None:
        return self.vector if self._count in (None, 1) else None

    def added_to(self, total: "LossSum", weight: float) -> "LossSum":
        count, mean, spread = self._summary(total.size)
        return total.plus_distance(mean, weight * count, weight * spread)


def fitted_sparse(row: SparseVector, layout: Layout, what: str) -> SparseVector:
    """The row, refused unless it is shaped like x."""
    if layout.names is not None:
        raise InputError(f"{what} must be a dict with the keys {layout.names}.")
    if row.shape not in (shape := layout.shapes[0], (1, *shape)):
        raise InputError(
            f"{what} has shape {row.shape}, but x has shape {shape}. "
            "Give one number for each entry of x."
        )
    return row


def _numbers(value: Any, what: str) -> Array:
    return as_array(
        trees.value_of(value) if type(value) is cp.Parameter else as_pandas(value), what
    )


def _data(value: Any, what: str) -> Array:
    array = _numbers(value, what)
    require_finite(array, what)
    return array
