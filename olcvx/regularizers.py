"""Ready-made regularizers. Each is a plain CVXPY expression in a variable, or a dict of them."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import cvxpy as cp
import numpy as np

from olcvx._util.checks import positive_number
from olcvx.errors import DeclarationError
from olcvx.expressions import trees
from olcvx.expressions.atoms import record_of
from olcvx.sets.action_set import ActionSet


def entropy(x: Any) -> cp.Expression:
    """Negative entropy, Σ x ln x. On the simplex, RFTL with it is multiplicative updates.

    Args:
        x: A CVXPY variable or a dict of them, such as `K.x`.

    Returns:
        A convex expression. A learner also takes this function itself as its R.

    Raises:
        DeclarationError: x is neither.

    >>> import olcvx as ol
    >>> ol.RFTL(ol.simplex(4), ol.entropy).predict()
    array([0.25, 0.25, 0.25, 0.25])
    """
    return _summed(x, lambda part: -cp.sum(cp.entr(part)))


def euclidean(x: Any) -> cp.Expression:
    """Half the squared length, ½‖x‖². RFTL with it is lazy gradient descent.

    Args:
        x: A CVXPY variable or a dict of them, such as `K.x`.

    Returns:
        A convex expression. A learner also takes this function itself as its R.

    Raises:
        DeclarationError: x is neither.

    >>> import olcvx as ol
    >>> ol.RFTL(ol.box([1, -1], 2), ol.euclidean).predict() + 0
    array([1., 0.])
    """
    return _summed(x, lambda part: 0.5 * cp.sum_squares(part))


def log_barrier(x: Any) -> cp.Expression:
    """The log barrier, −Σ ln x, which keeps every entry well away from zero.

    Args:
        x: A CVXPY variable or a dict of them, such as `K.x`.

    Returns:
        A convex expression. A learner also takes this function itself as its R.

    Raises:
        DeclarationError: x is neither.

    >>> import olcvx as ol
    >>> learner = ol.RFTL(ol.simplex(2), ol.log_barrier, eta=1)
    >>> learner.update([100, 0])
    >>> learner.predict().round(2)
    array([0.01, 0.99])
    """
    return _summed(x, lambda part: -cp.sum(cp.log(part)))


def tsallis(x: Any, q: float = 0.5) -> cp.Expression:
    """Tsallis entropy, −Σ x^q with 0 < q < 1: between the log barrier and entropy.

    Args:
        x: A CVXPY variable or a dict of them, such as `K.x`.
        q: The power.

    Returns:
        A convex expression. A learner also takes this function itself as its R.

    Raises:
        DeclarationError: x is neither, or q is not between 0 and 1.

    >>> import olcvx as ol
    >>> K = ol.simplex(2)
    >>> ol.RFTL(K, ol.tsallis(K.x, q=0.3)).predict().round(4)
    array([0.5, 0.5])
    """
    if positive_number(q, "q") >= 1:
        raise DeclarationError(f"q must lie strictly between 0 and 1; got {q}.")
    return _summed(x, lambda part: -cp.sum(cp.power(part, q)))


def _summed(x: Any, term: Callable[[Any], cp.Expression]) -> cp.Expression:
    parts = list(x.values()) if isinstance(x, Mapping) else [x]
    if not parts or not all(
        isinstance(part, cp.Expression | np.ndarray | list | Real) for part in parts
    ):
        raise DeclarationError(
            "A regularizer takes a CVXPY variable or a dict of them, such as K.x; "
            f"got {type(x).__name__}."
        )
    first, *others = map(term, parts)
    return sum(others, first)


def convex_term(K: ActionSet, term: Any, what: str) -> cp.Expression:
    """Check that `term`, or `term(K.x)`, is a convex number that depends on K's variables alone."""
    expression = term(K.x) if callable(term) else term
    if isinstance(expression, Real):
        expression = cp.Constant(float(expression))
    if not isinstance(expression, cp.Expression):
        raise DeclarationError(
            f"{what} must be a CVXPY expression in K.x, or a function that makes one from x; "
            f"got {trees.describe(expression)}."
        )
    trees.require_real_data(expression, what)
    if expression.size != 1 or expression.is_complex():
        raise DeclarationError(
            f"{what} must be one real number, but it has shape {expression.shape}: "
            f"{trees.describe(expression)}. Add its entries up with cp.sum."
        )
    known = {id(variable) for variable in K.variables}
    for variable in trees.variables_in([expression]):
        if id(variable) not in known:
            raise DeclarationError(
                f"{what} uses the variable {variable.name()}, which is not one of K's: "
                f"{trees.describe(expression)}. Write it in K.x."
            )
    if not expression.is_convex():
        raise DeclarationError(_why_not_convex(expression, what))
    return cp.sum(expression) if expression.ndim else expression


def _why_not_convex(expression: cp.Expression, what: str) -> str:
    text = trees.describe(expression)
    if not expression.is_concave():
        return (
            f"{what} is not convex by CVXPY's DCP rules: {text}. Write it with CVXPY's atoms, "
            "such as cp.entr for -x log x and cp.sum_squares for x @ x."
        )
    remedy = "Change its sign."
    if any(record_of(node).name == "entr" for node in trees.walk([expression])):
        remedy = "cp.entr(x) is -x log x, so write -cp.sum(cp.entr(x))."
    return f"{what} is concave, but it must be convex: {text}. {remedy}"
