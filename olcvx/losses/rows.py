"""Losses of a row's score: Σ weight·φ(sign·a·x + shift), over one row a or a batch of them."""

from collections.abc import Callable, Hashable
from math import exp, inf, log1p
from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import special

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.expressions.layout import Action
from olcvx.losses.base import Support, Weighted
from olcvx.losses.sparse_vector import Table, gram, scaled, stacked
from olcvx.losses.vectors import VectorLoss

if TYPE_CHECKING:
    from olcvx.losses.handover import Handover
    from olcvx.losses.loss_sum import LossSum
    from olcvx.losses.reading import Reading


class Curve(NamedTuple):
    """φ, its two derivatives and its CVXPY form, at scores s and, for a kink, quantiles q."""

    value: Callable[[Any, Any], Any]
    slope: Callable[[Any, Any], Any]
    curvature: Callable[[Array], Array] | None
    atom: Callable[[cp.Expression, Any], cp.Expression]


def _minus_log(s: Any, q: Any) -> Any:
    with np.errstate(divide="ignore"):
        return -np.log(np.maximum(s, 0))


def _minus_log_slope(s: Any, q: Any) -> Any:
    if (least := s if type(s) is float else s.min()) <= 0:
        raise InputError(
            f"LogWealth needs r·x > 0, but it is {least:g} at the action played. "
            "r holds price ratios such as 1.01, not returns such as 0.01."
        )
    return -1 / s


# State files hold these names.
CURVES = {
    "square": Curve(
        lambda s, q: s * s, lambda s, q: 2 * s, lambda s: 0 * s + 2, lambda s, q: cp.square(s)
    ),
    "softplus": Curve(
        lambda s, q: np.logaddexp(0, s),
        lambda s, q: special.expit(s),
        lambda s: special.expit(s) * special.expit(-s),
        lambda s, q: cp.logistic(s),
    ),
    "minus_log": Curve(_minus_log, _minus_log_slope, lambda s: s**-2, lambda s, q: -cp.log(s)),
    "huber": Curve(
        lambda s, q: 2 * special.huber(1, s),
        lambda s, q: 2 * np.clip(s, -1, 1),
        # Past the threshold the curvature is 0, and a little keeps Newton's step in sight.
        lambda s: np.where(np.abs(s) <= 1, 2, 1e-2 / np.maximum(np.abs(s), 1)),
        lambda s, q: cp.huber(s),
    ),
    "kink": Curve(
        lambda s, q: s * ((s > 0) - q),
        lambda s, q: (s > 0) * (1 - q) - (s < 0) * q,
        None,
        lambda s, q: cp.pos(s) - cp.multiply(q, s),
    ),
}


class RowLoss(VectorLoss):
    """A kind names its curve φ, and says how its arguments make a score."""

    curve_name: str
    _has_quick_values_ = _holds_forecasts = True

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        """The sign, shift, quantile and weight: each a float, or an array over a batch's rows."""
        raise NotImplementedError

    def table(self, size: int) -> Table:
        return self.row.reshape(self.row.size // size, size)

    def count(self, size: int) -> int:
        return self.row.size // size

    def value(self, x: Array) -> float:
        (sign, shift, q, weight), curve = self.scoring(), CURVES[self.curve_name]
        if self.count(x.size) == 1 and type(weight) is float:
            return float(curve.value(sign * float(self.row.dot(x)) + shift, q))
        return float((weight * curve.value(sign * (self.table(x.size) @ x) + shift, q)).sum())

    def gradient(self, x: Array) -> Array:
        (sign, shift, q, weight), curve = self.scoring(), CURVES[self.curve_name]
        if self.count(x.size) == 1 and type(weight) is float:
            return sign * curve.slope(sign * float(self.row.dot(x)) + shift, q) * self.vector
        table = self.table(x.size)
        return (weight * sign * curve.slope(sign * (table @ x) + shift, q)) @ table

    def expression(self, x: cp.Expression) -> cp.Expression:
        rows = self.stacked([(1.0, self)], x.size)
        scores = rows.row @ x + rows.shift
        return rows.weights @ CURVES[self.curve_name].atom(scores, rows.quantiles)

    def _values_at_(self, points: Array) -> Array:
        sign, shift, q, weight = self.scoring()
        scores = sign * (self.table(points.shape[1]) @ points.T).T + shift
        return (weight * CURVES[self.curve_name].value(scores, q)).sum(axis=1)

    def _proved_beta_(self, x: Array, gradient: Array, support: Support) -> float | None:
        if self.curve_name == "square":
            return 0.5 / max(self.value(x), 1e-300)
        if self.curve_name == "kink":
            return 0.0
        return self._beta_of_one(x, gradient, support) if self.count(x.size) == 1 else None

    def _beta_of_one(self, x: Array, gradient: Array, support: Support) -> float | None:
        return None

    def added_to(self, total: "LossSum", weight: float) -> "LossSum":
        if self.curve_name == "square":
            return total.plus_squares(self, weight)
        return total.plus_kept(self, weight)

    def _handed_over_(self, handover: "Handover") -> "RowLoss":
        table = self.table(handover.asleep.size)
        rows = handover.of_rows(table if type(table) is np.ndarray else table.toarray())
        return self._with(row=rows if self._has_hessian_ else rows.reshape(-1), _given=None)

    def _stack_key_(self) -> Hashable:
        return self.curve_name

    def stacked(self, losses: list[Weighted], size: int) -> "Rows":
        """These losses, which share this one's curve, as one."""
        members: list[Any] = [loss for _, loss in losses]
        numbers: Any = [loss.scoring() for loss in members]
        counts = [loss.count(size) for loss in members]
        if max(counts) > 1 or any(type(each[3]) is not float for each in numbers):
            blocks = np.split(np.empty((4, sum(counts))), np.cumsum(counts[:-1]), axis=1)
            for block, each in zip(blocks, numbers, strict=True):
                block[0], block[1], block[2], block[3] = each
            numbers = np.hstack(blocks).T
        signs, shift, quantiles, weights = np.array(numbers).T
        table = scaled(stacked([loss.row for loss in members], size), signs)
        weights = weights * np.repeat([weight for weight, _ in losses], counts)
        return Rows(self.curve_name, table, shift, quantiles, weights)


class Rows(RowLoss):
    """Many rows as one matrix, with the second derivatives that hindsight needs."""

    _has_hessian_ = True

    def __init__(
        self, curve_name: str, table: Table, shift: Array, quantiles: Array, weights: Array
    ) -> None:
        self.curve_name, self.row = curve_name, table
        self.shift, self.quantiles, self.weights = shift, quantiles, weights

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        return 1.0, self.shift, self.quantiles, self.weights

    def table(self, size: int) -> Table:
        return self.row

    def count(self, size: int) -> int:
        return self.shift.size

    def _fitted_to_(self, reading: "Reading") -> Any:
        return self

    def hessian(self, x: Array) -> Array:
        return gram(self.row, self._curvatures(x))

    def diagonal(self, x: Array) -> Array:
        """The Hessian's diagonal."""
        return self._curvatures(x) @ self.row**2

    def _curvatures(self, x: Array) -> Array:
        curvature = CURVES[self.curve_name].curvature
        return (
            0 * self.weights
            if curvature is None
            else self.weights * curvature(self.row @ x + self.shift)
        )

    def to_data(self) -> list[Any]:
        return [self.curve_name, self.row, self.shift, self.quantiles, self.weights]


class _Fit(RowLoss):
    """A loss of the error a·x − y."""

    def __init__(self, a: Action, y: Any) -> None:
        super().__init__(a, "a")
        self.y = self._for_each_row(y, "y", a)


class _Margin(_Fit):
    """A loss of the margin y a·x."""

    def __init__(self, a: Action, y: Any) -> None:
        super().__init__(a, y)
        if abs(self.y) != 1 if type(self.y) is float else (np.abs(self.y) != 1).any():
            wrong = next(label for label in np.ravel(self.y) if abs(label) != 1)
            raise InputError(
                f"The y of {type(self).__name__} must be +1 or -1; got {wrong:g}. "
                "For labels 0 and 1, pass 2 * y - 1."
            )


class Squared(_Fit):
    """(a·x − y)², the loss for regression and for mixing forecasts.

    Args:
        a: Features or forecasts, shaped like x, perhaps sparse or labelled. A matrix
            of such rows is a batch, whose losses are summed.
        y: The target, or one for each row of a batch.

    Raises:
        InputError: A number is not finite, or there is not one y for each row.

    >>> Squared([1, 2], 1).value(np.ones(2)), Squared([[1, 2], [1, 0]], [1, 0]).value(np.ones(2))
    (4.0, 5.0)
    """

    curve_name = "square"

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        return 1.0, -self.y, 0.0, 1.0


class Absolute(_Fit):
    """|a·x − y|, the loss for regression that outliers do not sway.

    Args:
        a: The features, shaped like x, perhaps sparse or labelled. A matrix of
            such rows is a batch, whose losses are summed.
        y: The target, or one for each row of a batch.

    Raises:
        InputError: A number is not finite, or there is not one y for each row.

    >>> Absolute([1, 2], 5).value(np.ones(2))
    2.0
    """

    curve_name = "kink"

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        return 2.0, -2 * self.y, 0.5, 1.0


class Pinball(_Fit):
    """max(q·(y − a·x), (1 − q)·(a·x − y)), which is least where a·x is y's quantile q.

    Args:
        a: The features, shaped like x, perhaps sparse or labelled. A matrix of
            such rows is a batch, whose losses are summed.
        y: The target, or one for each row of a batch.
        q: The quantile, from 0 to 1. At 0.9, a guess too low costs nine times one too high.

    Raises:
        InputError: A number is not finite, there is not one y for each row, or q is out of range.

    >>> Pinball([1, 2], 5, 0.9).value(np.ones(2))
    1.8
    """

    curve_name = "kink"

    def __init__(self, a: Action, y: Any, q: float) -> None:
        super().__init__(a, y)
        if not (isinstance(q, int | float | np.number) and 0 <= q <= 1):
            raise InputError(f"The q of Pinball must be one number from 0 to 1; got {q!r}.")
        self.q = float(q)

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        return 1.0, -self.y, self.q, 1.0


class Hinge(_Margin):
    """max(0, 1 − y a·x) with y = ±1, the loss of a support vector machine.

    Args:
        a: The features, shaped like x, perhaps sparse or labelled. A matrix of
            such rows is a batch, whose losses are summed.
        y: The label, +1 or −1, or one for each row of a batch.

    Raises:
        InputError: A feature is not finite, a label is not ±1, or there is not one for each row.

    >>> Hinge([1, 2], -1).value(np.ones(2))
    4.0
    """

    curve_name = "kink"

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        return -self.y, 1.0, 0.0, 1.0


class Logistic(_Margin):
    """ln(1 + exp(−y a·x)) with y = ±1, the loss for classification.

    Args:
        a: The features, shaped like x, perhaps sparse or labelled. A matrix of
            such rows is a batch, whose losses are summed.
        y: The label, +1 or −1, or one for each row of a batch.

    Raises:
        InputError: A feature is not finite, a label is not ±1, or there is not one for each row.

    >>> round(Logistic([1, 2], -1).value(np.zeros(2)), 4)
    0.6931
    """

    curve_name = "softplus"

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        return -self.y, 0.0, 0.0, 1.0

    def _beta_of_one(self, x: Array, gradient: Array, support: Support) -> float | None:
        a = self.vector
        score = float(a @ x)
        swing = max(support(a) - score, support(-a) + score)
        # |f'''| ≤ f'', so a change h in the margin lifts f by f''h² / (2 + |h|) or more.
        return 2 * exp(min(self.y * score, 600)) / (2 + swing) if swing < inf else None


class LogWealth(RowLoss):
    """−ln(r·x), the loss of a portfolio that is rebalanced to the shares x.

    Args:
        r: Each asset's price today divided by its price yesterday, such as 1.01. A matrix with a
            row for each day is a batch, whose losses are summed.

    Raises:
        InputError: An entry of r is not a finite number.

    >>> round(LogWealth([1.1, 0.9]).value(np.array([1.0, 0.0])), 4)
    -0.0953
    """

    curve_name = "minus_log"

    def __init__(self, r: Action) -> None:
        super().__init__(r, "r")

    def scoring(self) -> tuple[Any, Any, Any, Any]:
        return 1.0, 0.0, 0.0, 1.0

    def _beta_of_one(self, x: Array, gradient: Array, support: Support) -> float | None:
        if (gain := support(-gradient) - 1) == inf:
            return None
        # With s = r·u / r·x − 1, the ratio 2(s − ln(1 + s)) / s² falls from 1 as s grows.
        return 2 * (gain - log1p(gain)) / gain**2 if gain > 1e-4 else 1 - 1e-4
