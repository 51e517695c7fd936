"""A loss given as a CVXPY expression. One that is given again is not read again."""

from functools import cached_property, lru_cache
from math import isfinite
from typing import Any, Self

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, InputError, warn
from olcvx.expressions import trees
from olcvx.expressions.layout import Layout
from olcvx.losses.base import Linear, Loss, Weighted
from olcvx.losses.breakdown import Form, parts_of
from olcvx.regularizers import convex_term
from olcvx.sets.action_set import ActionSet

_ONE = np.float64(1)


class ExpressionLoss(Loss):
    """A convex CVXPY expression in K.x, with its data as they were when it was given."""

    def __init__(self, expression: cp.Expression | Form, layout: Layout) -> None:
        self._form = expression if type(expression) is Form else Form(expression, layout)
        self._data = self._form.present_data()

    @cached_property
    def term(self) -> cp.Expression:
        return self._form.frozen(self._form.root, self._data)

    @np.errstate(all="ignore")
    def value(self, x: Array) -> float:
        return float(self._form.values_at(x, self._data)[-1])

    @np.errstate(all="ignore")
    def gradient(self, x: Array) -> Array:
        values = self._form.values_at(x, self._data)
        gradient = self._form.gradient(values, {self._form.root: _ONE})
        is_finite = isfinite(gradient.dot(gradient)) or np.isfinite(gradient).all()
        if not (is_finite and isfinite(values[-1])):
            raise InputError(
                f"The loss {trees.describe(self.term)} or its slope is NaN or infinite at the "
                "action played. Check its data, and keep K strictly inside its domain."
            )
        return gradient

    def expression(self, x: cp.Expression) -> cp.Expression:
        return self.term

    def _broken_down_(self) -> list[Weighted]:
        return parts_of(self._form, self._data)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.term, self._form.layout)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # CVXPY's own deep copy would cut the term loose from K.x


def _unpickled(term: cp.Expression, layout: Layout) -> ExpressionLoss:
    trees.renumber([term])
    return ExpressionLoss(term, layout)


def in_action(K: ActionSet, term: Any, what: str) -> ExpressionLoss:
    """A convex term in the action alone, at the present values of its Parameters."""
    return ExpressionLoss(_checked(K, term, what), K.layout)


def _checked(K: ActionSet, term: Any, what: str) -> cp.Expression:
    expression = convex_term(K, term, what)
    for variable in K.variables[len(K.layout.variables) :]:
        if any(variable is used for used in expression.variables()):
            raise DeclarationError(
                f"{what} uses the auxiliary variable {variable.name()}: "
                f"{trees.describe(expression)}. Make it part of the action, with a dict as x."
            )
    return expression


# Expressions hash by identity, so their overloaded == is never reached.
@lru_cache(maxsize=32)
def _form_of(K: ActionSet, expression: cp.Expression, what: str) -> tuple[Form, bool]:
    """The expression's form, and whether it is affine."""
    return Form(_checked(K, expression, what), K.layout), expression.is_affine()


def from_expression(K: ActionSet, expression: cp.Expression, what: str) -> Loss:
    form, is_affine = _form_of(K, expression, what)
    loss = ExpressionLoss(form, K.layout)
    if not form.varying:
        warn(
            f"{what} does not depend on x, so nothing is learned from it. "
            "Write it in K.x, and not in the numbers that predict returned."
        )
    if not is_affine:
        return loss
    origin = np.zeros(K.layout.size)
    return Linear(loss.gradient(origin), loss.value(origin))
