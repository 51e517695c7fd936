"""Losses: what a round charges, as a function of the flat action."""

from abc import ABC, abstractmethod
from math import inf, isfinite, log
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy.special import expit

from olcvx import calculus, trees
from olcvx.errors import DeclarationError, InputError
from olcvx.layout import Action, Array, Layout, as_array, require_finite
from olcvx.regularizers import convex_term
from olcvx.sets import ActionSet


class Loss(ABC):
    """A convex loss. Each method takes the action as a flat vector."""

    @abstractmethod
    def value(self, x: Array) -> float:
        """What the action pays."""

    @abstractmethod
    def gradient(self, x: Array) -> Array:
        """A subgradient at the action."""

    @abstractmethod
    def expression(self, x: cp.Expression) -> cp.Expression:
        """The loss in CVXPY, which the best action in hindsight needs."""

    def _fitted(self, layout: Layout) -> Self:
        """This loss with its data checked against the shape of x."""
        return self


class Linear(Loss):
    """cost·x + constant, which is what an array given as a loss means."""

    def __init__(self, cost: Array, constant: float = 0.0) -> None:
        self.cost = cost
        self.constant = constant

    def value(self, x: Array) -> float:
        return float(self.cost @ x) + self.constant

    def gradient(self, x: Array) -> Array:
        return self.cost

    def expression(self, x: cp.Expression) -> cp.Expression:
        return self.cost @ x + self.constant


class _VectorLoss(Loss):
    """A loss defined by one array shaped like x, which is flat once the loss is fitted."""

    vector: Array

    def __init__(self, given: Action, name: str) -> None:
        self._what = f"The {name} of {type(self).__name__}"
        if isinstance(given, dict):
            self._given: Any = {key: as_array(part, self._what) for key, part in given.items()}
            return
        self._given = as_array(given, self._what)
        if hasattr(given, "toarray") and self._given.shape[0] == 1:
            self._given = self._given.reshape(-1)
        require_finite(self._given, self._what)
        self.vector = self._given.reshape(-1)

    def _fitted(self, layout: Layout) -> Self:
        if layout.names is None and getattr(self._given, "shape", None) == layout.shapes[0]:
            return self
        fitted = object.__new__(type(self))
        fitted.__dict__.update(self.__dict__, vector=layout.flatten(self._given, self._what))
        return fitted


class SquaredDistance(_VectorLoss):
    """‖x − y‖², the loss for guessing a number or a vector.

    >>> SquaredDistance([1, 2]).value(np.array([1.0, 0.0]))
    4.0
    """

    def __init__(self, y: Action) -> None:
        super().__init__(y, "y")

    def value(self, x: Array) -> float:
        error = x - self.vector
        return float(error @ error)

    def gradient(self, x: Array) -> Array:
        return 2 * (x - self.vector)

    def expression(self, x: cp.Expression) -> cp.Expression:
        return cp.sum_squares(x - self.vector)


class Squared(_VectorLoss):
    """(a·x − y)², the loss for regression and for mixing forecasts.

    >>> Squared([1, 2], 1).value(np.array([1.0, 1.0]))
    4.0
    """

    def __init__(self, a: Action, y: float) -> None:
        super().__init__(a, "a")
        self.y = _one_number(y, "The y of Squared")

    def value(self, x: Array) -> float:
        return (float(self.vector @ x) - self.y) ** 2

    def gradient(self, x: Array) -> Array:
        return 2 * (self.vector @ x - self.y) * self.vector

    def expression(self, x: cp.Expression) -> cp.Expression:
        return cp.square(self.vector @ x - self.y)


class Logistic(_VectorLoss):
    """ln(1 + exp(−y a·x)) with y = ±1, the loss for classification.

    >>> round(Logistic([1, 2], -1).value(np.zeros(2)), 4)
    0.6931
    """

    def __init__(self, a: Action, y: float) -> None:
        super().__init__(a, "a")
        self.y = _one_number(y, "The y of Logistic")
        if abs(self.y) != 1:
            raise InputError(
                f"The y of Logistic must be +1 or -1; got {y}. For labels 0 and 1, pass 2 * y - 1."
            )

    def value(self, x: Array) -> float:
        return float(np.logaddexp(0, -self.y * (self.vector @ x)))

    def gradient(self, x: Array) -> Array:
        return -self.y * expit(-self.y * (self.vector @ x)) * self.vector

    def expression(self, x: cp.Expression) -> cp.Expression:
        return cp.logistic(-self.y * (self.vector @ x))


class LogWealth(_VectorLoss):
    """−ln(r·x), where r holds each asset's price today divided by its price yesterday.

    >>> round(LogWealth([1.1, 0.9]).value(np.array([1.0, 0.0])), 4)
    -0.0953
    """

    def __init__(self, r: Action) -> None:
        super().__init__(r, "r")

    def value(self, x: Array) -> float:
        growth = self.vector @ x
        return -log(growth) if growth > 0 else inf

    def gradient(self, x: Array) -> Array:
        growth = self.vector @ x
        if growth <= 0:
            raise InputError(
                f"LogWealth needs r·x > 0, but it is {growth:g} at the action played. "
                "r holds price ratios such as 1.01, not returns such as 0.01."
            )
        return self.vector / -growth

    def expression(self, x: cp.Expression) -> cp.Expression:
        return -cp.log(self.vector @ x)


class ExpressionLoss(Loss):
    """A convex CVXPY expression in K.x, with its data as they were when it was given."""

    def __init__(self, expression: cp.Expression, layout: Layout) -> None:
        self.term = trees.snapshot(expression)
        self._layout = layout

    def value(self, x: Array) -> float:
        return float(calculus.evaluate(self.term, self._layout.values(x)))

    def gradient(self, x: Array) -> Array:
        value, by_id = calculus.value_and_gradient(self.term, self._layout.values(x))
        gradient = self._layout.gather(by_id)
        if not (isfinite(value) and np.isfinite(gradient).all()):
            raise InputError(
                f"The loss {trees.describe(self.term)} or its slope is NaN or infinite at the "
                "action played. Check its data, and keep K strictly inside its domain."
            )
        return gradient

    def expression(self, x: cp.Expression) -> cp.Expression:
        return self.term

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        trees.renumber([self.term])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # CVXPY's own deep copy would cut the term loose from K.x


def as_loss(K: ActionSet, loss: Any) -> Loss:
    """Read anything that may be given as a loss, and check it against K."""
    if type(loss) is np.ndarray:
        return Linear(K.layout.flatten(loss, "The loss"))
    if isinstance(loss, Loss):
        return loss._fitted(K.layout)
    if isinstance(loss, cp.Expression):
        return _from_expression(K, loss)
    return Linear(K.layout.flatten(loss, "The loss"))


def _from_expression(K: ActionSet, expression: cp.Expression) -> Loss:
    try:
        expression = convex_term(K, expression, "The loss")
        loss = ExpressionLoss(expression, K.layout)
    except DeclarationError as error:
        raise InputError(str(error)) from None
    for variable in K._variables[len(K.layout.variables) :]:
        if any(variable is used for used in expression.variables()):
            raise InputError(
                f"The loss uses the auxiliary variable {variable.name()}: "
                f"{trees.describe(expression)}. Make it part of the action, with a dict as x."
            )
    if not expression.is_affine():
        return loss
    origin = np.zeros(K.layout.size)
    return Linear(loss.gradient(origin), loss.value(origin))


def _one_number(value: Any, what: str) -> float:
    array = as_array(value, what)
    if array.size != 1:
        raise InputError(f"{what} must be one number; got shape {array.shape}.")
    require_finite(array, what)
    return array.item()
