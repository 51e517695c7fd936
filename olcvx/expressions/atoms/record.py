"""What olcvx knows of one kind of atom, and the arithmetic that the records share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isnan
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx.expressions.atoms.functions import Function

Atom = Any
Value = Any  # an array or a NumPy scalar; a constant may also be a sparse matrix
Inner = dict[int, sp.csr_array]  # the Jacobian of each argument that varies, by its position


@dataclass(slots=True)
class Call:
    """An atom applied to numbers. `varies` says which arguments depend on a variable."""

    atom: Atom
    args: list[Value]
    value: Value
    varies: list[bool]


class Composition(NamedTuple):
    """An atom as factor·function(argument + shift) + slope·argument + constant.

    That is broadcast to the atom's shape, or else summed along its axis. A divergence also takes
    `second`, and its slope multiplies argument − second.
    """

    function: Function
    argument: Any
    factor: Any = 1.0
    shift: float = 0.0
    slope: Any = None
    constant: Any = 0.0
    second: Any = None


def _range_by_sign(atom: Atom) -> tuple[float, float]:
    return 0 if atom.is_nonneg() else -np.inf, 0 if atom.is_nonpos() else np.inf


class Record(NamedTuple):
    """Only the first two fields are needed. Each default is true of any atom, if weak."""

    value: Callable[..., Value]
    """`value(atom, *args)`, which is NaN or infinite outside the domain."""
    adjoint: Callable[[Call, Value], Iterable[Value]]
    """`adjoint(call, weight)` is the gradient of sum(weight * atom) in each argument. It may be
    None for one that does not vary, and need not undo broadcasting."""
    name: str = ""
    """By default, that of the class. State files hold some of these names."""
    is_entrywise: bool = False
    of_rows: Callable[..., Value] | None = None
    """`of_rows(atom, *args)` is a scalar atom's value at many points, each a column-major row."""
    sparse_value: Callable[..., Value] | None = None
    """In place of `value` in a tree with sparse data, which otherwise arrive dense."""
    matrix: Callable[[Call, Inner], sp.csr_array] | None = None
    """Where the atom is affine, `matrix(call, inner)` is its Jacobian, by the chain rule."""
    composition: Callable[..., Composition | None] = lambda atom, *args: None
    """`composition(atom, *args)`, where the arguments whose values are known are numbers."""
    domain: Callable[[Atom], list[cp.Constraint]] = lambda atom: atom._domain()
    range: Callable[[Atom], tuple[float, float]] = _range_by_sign
    inverse: Callable[..., tuple[Any, Any]] = lambda atom, lower, upper, low: (-np.inf, np.inf)
    """Bounds on an argument that is at least `low`, if the value is from `lower` to `upper`."""
    degrees: Callable[[Atom], tuple[float, ...]] = lambda atom: ()
    """f(m·u) = m^degree·f(u), with one degree for all the arguments, or one for each."""
    offset: Callable[[Any, Any], Any] | None = None
    """`offset(m, u)` is added to f(u) in that law, as ln m is for a logarithm."""
    knee: Callable[[Atom], Any] = lambda atom: 1.0
    """The natural size of an argument, where nothing else gives it one."""
    size: Callable[..., Iterable[Any]] | None = None
    """The value's `Size` from the arguments', where the degrees do not give it."""
    held: tuple[str, ...] = ()
    """The attributes that hold expressions. They count as further arguments."""
    scales_held: bool = False
    """Whether those are in the argument's unit, which must then be one for all its entries."""
    operands: Callable[[Atom], list[Any]] | None = None
    """What `value` takes, if that is not the arguments."""
    rebuilt: Callable[..., Atom] = lambda atom, *args: atom.copy(list(args))
    """`rebuilt(atom, *args)` is the atom on other arguments."""


def degrees(*powers: float) -> Callable[[Atom], tuple[float, ...]]:
    return lambda atom: powers


def at_most_value(atom: Atom, lower: Any, upper: Any, low: Any) -> tuple[Any, Any]:
    """The inverse of a maximum."""
    return -np.inf, upper


def at_least_value(atom: Atom, lower: Any, upper: Any, low: Any) -> tuple[Any, Any]:
    """The inverse of a minimum."""
    return lower, np.inf


def within_value(atom: Atom, lower: Any, upper: Any, low: Any) -> tuple[Any, Any]:
    """The inverse of a norm."""
    return -upper, upper


def is_known(argument: Any) -> bool:
    return not isinstance(argument, cp.Expression)


def is_sparse(value: Value) -> bool:
    return not isinstance(value, np.ndarray | float) and sp.issparse(value)


def dense(value: Value) -> Value:
    return value.toarray() if is_sparse(value) else value


def times(left: Value, right: Value) -> Value:
    """The entrywise product, with 0·inf = 0: a steep entry that has no weight adds nothing."""
    product = left * right
    return np.where((left == 0) | (right == 0), 0.0, product) if _has_nan(product) else product


def matrix_times(left: Value, right: Value) -> Value:
    """The matrix product, with 0·inf = 0."""
    product = left @ right
    if not _has_nan(product):
        return product
    left, right = dense(left), dense(right)
    product = np.where(np.isinf(left), 0.0, left) @ np.where(np.isinf(right), 0.0, right)
    for sign in (1, -1):
        for side in (1, -1):
            a, b = side * left, sign * side * right
            reached = ((a == np.inf) @ (b > 0)) | ((a > 0) @ (b == np.inf))
            product = product + np.where(reached, sign * np.inf, 0.0)
    return product


def _has_nan(value: Value) -> bool:
    if isinstance(value, float):
        return isnan(value)
    return isnan(value.dot(value) if value.ndim == 1 else np.vdot(value, value))
