"""What every loss does, and the losses that are made of others."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from copy import deepcopy
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, as_array, require_finite
from olcvx.errors import InputError
from olcvx.expressions import trees
from olcvx.losses.sparse_vector import SparseVector, dense

if TYPE_CHECKING:
    from olcvx.losses.handover import Handover
    from olcvx.losses.loss_sum import LossSum
    from olcvx.losses.reading import Reading

Support = Callable[[Array], float]
Weighted = tuple[float, "Loss"]

_HOOKS = ("value", "gradient", "expression")
_SHORT_CUTS = (
    *("_has_quick_values_", "_values_at_", "_proved_beta_", "_dense_linear_", "_distance_target_"),
    *("added_to", "_broken_down_", "_stack_key_", "_handed_over_"),
)


class Loss(ABC):
    """A convex loss. Each method takes the action as a flat vector.

    To write your own, define `value`, `gradient` and `expression`, and copy any array that you
    keep. `added_to` may keep a summary of constant size. Names between single underscores are the
    short cuts that the built-in kinds offer, and may change in any release.

    Losses add to each other, and scale by a number ≥ 0. A number, an array or a CVXPY expression
    may be added or subtracted too, if the result is convex; an expression comes after the loss.

    >>> import olcvx as ol
    >>> (ol.Squared([1, 2], 1) + 0.5 * ol.Absolute([1, 0], 3)).value(np.ones(2))
    5.0
    """

    # So that NumPy and pandas leave `array + loss` to the loss.
    __array_ufunc__, __pandas_priority__ = None, 5000

    _has_quick_values_ = False
    """Whether `_values_at_` takes all its points at once."""
    _has_hessian_ = False
    """Whether it is a stack of rows, with `hessian`, `diagonal` and `to_data`."""

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass that changes what a loss charges does not inherit its short cuts."""
        super().__init_subclass__(**options)
        for name in _SHORT_CUTS:
            owner = next(base for base in cls.__mro__ if name in vars(base))
            if any(getattr(cls, hook) is not getattr(owner, hook, None) for hook in _HOOKS):
                setattr(cls, name, vars(Loss)[name])

    @abstractmethod
    def value(self, x: Array) -> float:
        """What the action pays.

        Args:
            x: The action, as a flat vector.

        Returns:
            The loss there.
        """

    @abstractmethod
    def gradient(self, x: Array) -> Array:
        """A subgradient at the action.

        Args:
            x: The action, as a flat vector.

        Returns:
            A flat vector of the same size.
        """

    @abstractmethod
    def expression(self, x: cp.Expression) -> cp.Expression:
        """The loss in CVXPY, which the best action in hindsight needs.

        Args:
            x: The action, as a flat CVXPY expression.

        Returns:
            A convex scalar expression.
        """

    def _fitted_to_(self, reading: "Reading") -> "Loss":
        """This loss with its data checked against x, and in the order of the known labels."""
        return self

    def _values_at_(self, points: Array) -> Array:
        """The value at each row of `points`."""
        return np.array([self.value(point) for point in points], dtype=float)

    def _proved_beta_(self, x: Array, gradient: Array, support: Support) -> float | None:
        """A β with f(u) ≥ f(x) + g·(u − x) + β/2·(g·(u − x))² all over K, if one is known.

        `support(direction)` bounds direction·u over K.
        """
        return None

    def _dense_linear_(self) -> "Linear | None":
        """This loss, if it is a linear one that stores every entry of its cost."""
        return None

    def _distance_target_(self) -> Array | None:
        """y, if this loss is ‖x − y‖²."""
        return None

    def added_to(self, total: "LossSum", weight: float) -> "LossSum":
        """total + weight·self, as a summary if this kind has one."""
        return total.plus_kept(self, weight)

    def _broken_down_(self) -> list[Weighted]:
        """The same function, as a sum of the simplest losses that make it up."""
        return [(1.0, self)]

    def _stack_key_(self) -> Hashable:
        """Losses that share a key join into one, by their `stacked`. None joins nothing."""
        return None

    def _handed_over_(self, handover: "Handover") -> "Loss":
        """This loss as it falls on a point whose sleeping entries are handed to those awake."""
        return handover.of_any(self)

    def _with_penalty_(self, penalty: "Loss") -> "Loss":
        """This loss plus a learner's fixed penalty, unless it holds one already."""
        return WithPenalty(self, penalty)

    def _without_penalty_(self) -> "Loss":
        """This loss less the penalty that `_with_penalty_` added."""
        return self

    def __add__(self, other: Any) -> "Loss":
        return Combination([*_parts_of(self), *_parts_of(other)])

    def __radd__(self, other: Any) -> "Loss":
        return Combination([*_parts_of(other), *_parts_of(self)])

    def __sub__(self, other: Any) -> "Loss":
        if isinstance(other, Loss):
            raise InputError("The difference of two losses need not be convex. Add them instead.")
        return self + _negated(other)

    def __mul__(self, factor: Any) -> "Loss":
        factor = _factor(factor)
        return Combination([(factor * weight, part) for weight, part in _parts_of(self)])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Loss":
        divisor = _factor(divisor)
        return self * (1 / divisor if divisor else inf)

    def __float__(self) -> NoReturn:
        # CVXPY takes whatever stands to the right of an expression for a number.
        raise TypeError(
            f"{type(self).__name__} is a loss, not a number. To join it to a CVXPY expression, "
            "write the loss first: loss + expression. For its value, call loss.value(x)."
        )


class Linear(Loss):
    """cost·x + constant, which is what an array given as a loss means."""

    _has_quick_values_ = True

    def __init__(self, cost: Array | SparseVector, constant: float = 0.0) -> None:
        self._row = cost
        self.constant = constant

    @property
    def cost(self) -> Array:
        return dense(self._row)

    def value(self, x: Array) -> float:
        return float(self._row.dot(x)) + self.constant

    def gradient(self, x: Array) -> Array:
        return self.cost.copy()

    def expression(self, x: cp.Expression) -> cp.Expression:
        return self.cost @ x + self.constant

    def _values_at_(self, points: Array) -> Array:
        return points @ self.cost + self.constant

    def _proved_beta_(self, x: Array, gradient: Array, support: Support) -> float:
        return 0.0

    def _dense_linear_(self) -> "Linear | None":
        return self if type(self._row) is np.ndarray else None

    def added_to(self, total: "LossSum", weight: float) -> "LossSum":
        cost = self.cost
        return total.plus_linear(cost if weight == 1 else weight * cost, weight * self.constant)

    def _handed_over_(self, handover: "Handover") -> Loss:
        return Linear(handover.of_rows(self.cost), self.constant)


class Combination(Loss):
    """A weighted sum of losses."""

    def __init__(self, parts: Iterable[Weighted]) -> None:
        self.parts = list(parts)

    def value(self, x: Array) -> float:
        return float(sum([weight * part.value(x) for weight, part in self.parts if weight]))

    def gradient(self, x: Array) -> Array:
        total = np.zeros(x.size)
        for weight, part in self.parts:
            if weight:  # the caller checks the total, and a built-in part has the right shape
                slope = part.gradient(x) if part._has_quick_values_ else gradient_of(part, x)
                total += weight * slope
        return total

    def expression(self, x: cp.Expression) -> cp.Expression:
        return balanced_sum([weight * part.expression(x) for weight, part in self.parts])

    def _fitted_to_(self, reading: "Reading") -> Loss:
        parts = [(weight, part._fitted_to_(reading)) for weight, part in self.parts]
        kept = [(weight, part) for weight, part in parts if weight]
        return Combination(kept) if kept else Linear(np.zeros(reading.layout.size))

    def _values_at_(self, points: Array) -> Array:
        return np.sum([weight * part._values_at_(points) for weight, part in self.parts], axis=0)

    def _proved_beta_(self, x: Array, gradient: Array, support: Support) -> float | None:
        slack = 0.0  # by Cauchy and Schwarz's inequality, the reciprocals add
        for weight, part in self.parts:
            if (slope := gradient_of(part, x)).any():
                if (beta := part._proved_beta_(x, slope, support)) is None:
                    return None
                slack += weight / beta if beta else inf
        return 1 / slack if slack else 0.0

    def added_to(self, total: "LossSum", weight: float) -> "LossSum":
        for own, part in self.parts:
            total = part.added_to(total, weight * own)
        return total

    def _broken_down_(self) -> list[Weighted]:
        return [(w * own, each) for w, part in self.parts for own, each in part._broken_down_()]

    def _handed_over_(self, handover: "Handover") -> Loss:
        return Combination((weight, part._handed_over_(handover)) for weight, part in self.parts)

    @property
    def row_name(self) -> Any:
        names = (getattr(part, "row_name", None) for _, part in self.parts)
        return next((name for name in names if name is not None), None)


class WithPenalty(Combination):
    """A round's loss plus a learner's fixed penalty, kept apart so that the penalty stays exact."""

    def __init__(self, loss: Loss, penalty: Loss) -> None:
        super().__init__([(1.0, loss), (1.0, penalty)])
        self.loss, self.penalty = loss, penalty

    def _fitted_to_(self, reading: "Reading") -> Loss:
        return self

    def added_to(self, total: "LossSum", weight: float) -> "LossSum":
        return self.loss.added_to(total.plus_penalty(self.penalty, weight), weight)

    def _broken_down_(self) -> list[Weighted]:
        return [(1.0, WithPenalty(Combination(self.loss._broken_down_()), self.penalty))]

    def _with_penalty_(self, penalty: Loss) -> Loss:
        return self

    def _without_penalty_(self) -> Loss:
        return self.loss


class _Unread(Loss):
    """A number, an array or an expression in a sum, which means nothing until K is known."""

    def __init__(self, given: Any) -> None:
        self.given = given if isinstance(given, cp.Expression) else deepcopy(given)

    def _fitted_to_(self, reading: "Reading") -> Loss:
        if not isinstance(self.given, Real):
            return reading.read(self.given)
        constant = as_array(self.given, "The constant")
        require_finite(constant, "The constant added to a loss")
        return Linear(np.zeros(reading.layout.size), float(constant))

    def value(self, x: Any) -> NoReturn:
        raise InputError("A sum with an array or an expression has no value until it is played.")

    gradient = expression = value


def _factor(given: Any) -> float:
    number = trees.value_of(given) if type(given) is cp.Parameter else given
    number = number[()] if type(number) is np.ndarray else number
    if not (isinstance(number, float | Real) and 0 <= float(number) < inf):
        raise InputError(
            f"A loss stays convex only when scaled by one finite number ≥ 0; got {number!r}."
        )
    return float(number)


def _negated(given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _negated(part) for key, part in given.items()}
    if type(given) is cp.Parameter:  # it is read as its value, and its negative would not be
        given = trees.value_of(given)
    return -1.0 * (given if hasattr(given, "__neg__") else as_array(given, "The cost subtracted"))


def _parts_of(given: Any) -> list[Weighted]:
    if type(given) is Combination:
        return given.parts
    if isinstance(given, Loss):
        return [(1.0, given)]
    return [] if isinstance(given, Real) and not given else [(1.0, _Unread(given))]  # as in `sum`


def expressions_in(given: Any) -> list[cp.Expression]:
    """The expressions in what is given as a loss, whose Parameters are read when it is played."""
    if isinstance(given, cp.Expression):
        return [given]
    if type(given) is Combination:
        return expressions_in([part.given for _, part in given.parts if type(part) is _Unread])
    if type(given) is dict:
        given = list(given.values())
    if type(given) in (list, tuple) and given and not isinstance(given[0], Real):
        return [expression for part in given for expression in expressions_in(part)]
    return []


def gradient_of(loss: Loss, x: Array) -> Array:
    """The loss's gradient, refused unless it is finite and shaped like x."""
    if type(loss) is Linear:
        return loss.gradient(x)
    what = f"The gradient of {type(loss).__name__} at the action played"
    gradient = as_array(loss.gradient(x), what).reshape(-1)
    if gradient.size != x.size:
        raise InputError(f"{what} has {gradient.size} entries, but x has {x.size}.")
    require_finite(gradient, what)
    return gradient


def balanced_sum(terms: list[cp.Expression]) -> cp.Expression:
    """Add in pairs, since a chain of thousands of additions takes quadratic time to build."""
    half = len(terms) // 2
    return balanced_sum(terms[:half]) + balanced_sum(terms[half:]) if half else terms[0]
