"""One sweep up an expression tree for its value, and one back down for its gradient."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom as AtomClass
from cvxpy.expressions.leaf import Leaf
from numpy.typing import NDArray

from olcvx import trees
from olcvx.calculus import affine, elementwise, matrices, reductions
from olcvx.calculus.rule import Atom, Call, Rule, Value, dense, is_sparse, matrix_times, times
from olcvx.errors import InputError

Array = NDArray[np.float64]


def evaluate(expression: cp.Expression, values: Mapping[int, Value]) -> Array:
    """The expression's value, which is NaN or infinite outside its domain.

    `values` holds an array for each variable's id. A parameter that it lacks keeps its own value.

    >>> x = cp.Variable(2)
    >>> evaluate(cp.sqrt(x), {x.id: np.array([4.0, -1.0])})
    array([ 2., nan])
    """
    with np.errstate(all="ignore"):
        value, _, _ = _forward(expression, values)
    return np.array(dense(value), dtype=float)


def value_and_gradient(
    expression: cp.Expression, values: Mapping[int, Value]
) -> tuple[float, dict[int, Array]]:
    """A scalar expression's value, and its gradient by the id of each variable in it.

    At a kink it is a subgradient. At a steep edge of the domain the steep entries are infinite.

    >>> x = cp.Variable(2)
    >>> value, gradients = value_and_gradient(cp.sum(cp.sqrt(x)), {x.id: np.array([4.0, 0.0])})
    >>> value, gradients[x.id]
    (2.0, array([0.25,  inf]))
    """
    with np.errstate(all="ignore"):
        value, tape, variables = _forward(expression, values)
        value = dense(value)
        if value.size != 1:
            raise InputError(
                f"Only a scalar has a gradient, but {trees.describe(expression)} has shape "
                f"{expression.shape}. Add up its entries with cp.sum."
            )
        weights = {id(expression): np.ones(value.shape)}
        for rule, call, arguments in reversed(tape):
            _backward(rule, call, arguments, weights)
        gradients: dict[int, Array] = {}
        for variable in variables:
            gradients[variable.id] = np.asarray(
                gradients.get(variable.id, 0) + weights[id(variable)]
            )
    return float(value.item()), gradients


def _forward(
    root: cp.Expression, values: Mapping[int, Value]
) -> tuple[Value, list[tuple[Rule, Call, list[Atom]]], list[cp.Variable]]:
    """The root's value, the calls that depend on a variable, in order, and the variables."""
    known: dict[int, Value] = {}
    varying: set[int] = set()
    tape, variables = [], []
    stack: list[tuple[Atom, Any]] = [(root, None)]
    while stack:
        node, arguments = stack.pop()
        if id(node) in known:
            continue
        role = _role(type(node))
        if role is cp.Variable:
            variables.append(node)
            varying.add(id(node))
        if not isinstance(role, Rule):
            known[id(node)] = _leaf_value(node, role, values)
        elif arguments is None:
            arguments = _arguments(node, role)
            stack.append((node, arguments))
            stack.extend([(argument, None) for argument in arguments])
        else:
            args = [known[id(argument)] for argument in arguments]
            if not role.accepts_sparse:
                args = list(map(dense, args))
            value = known[id(node)] = _apply(role, node, args)
            varies = [id(argument) in varying for argument in arguments]
            if any(varies):
                value = known[id(node)] = dense(value)
                varying.add(id(node))
                tape.append((role, Call(node, args, value, varies), arguments))
    return known[id(root)], tape, variables


def _backward(rule: Rule, call: Call, arguments: list[Atom], weights: dict[int, Value]) -> None:
    """Pass the weight on a call down to its arguments."""
    try:
        shares = rule.adjoint(call, weights.pop(id(call.atom)))
    except np.linalg.LinAlgError:
        shares = [np.full(value.shape, np.nan) for value in call.args]
    for argument, value, varies, share in zip(
        arguments, call.args, call.varies, shares, strict=True
    ):
        if varies:
            if share.shape != value.shape:
                share = _unbroadcast(share, value.shape)
            key = id(argument)
            weights[key] = weights[key] + share if key in weights else share


def _unbroadcast(weight: Value, shape: tuple[int, ...]) -> Value:
    padded = (1,) * (weight.ndim - len(shape)) + shape
    axes = tuple(axis for axis in range(weight.ndim) if padded[axis] == 1)
    return weight.sum(axes).reshape(shape)


def _apply(rule: Rule, atom: Atom, args: list[Value]) -> Value:
    try:
        value = rule.value(atom, *args)
    except np.linalg.LinAlgError:
        return np.full(atom.shape, np.nan)
    if getattr(value, "shape", None) == atom.shape:
        return value
    return np.reshape(dense(value), atom.shape)


def _arguments(atom: Atom, rule: Rule) -> list[Atom]:
    """Two atoms keep a constant, which may be a Parameter, outside their arguments."""
    if rule is _RULES[cp.Power]:
        return [*atom.args, atom.p]
    return [*atom.args, atom.M] if rule is _RULES[cp.huber] else atom.args


def _leaf_value(leaf: Leaf, role: type, values: Mapping[int, Value]) -> Value:
    if role is cp.Constant:
        value = leaf.value
    elif leaf.id in values:
        value = values[leaf.id]
    elif role is cp.Parameter:
        value = trees.value_of(leaf)
    else:
        raise InputError(f"No value was given for the variable {leaf.name()}.")
    if not is_sparse(value):
        value = np.asarray(value)
    if value.dtype.kind == "c":
        raise InputError(
            f"{trees.describe(leaf)} is complex. Write its real and imaginary parts separately."
        )
    value = value.astype(float, copy=False)
    if role is cp.Constant:
        return value
    value = dense(value)
    return value if value.shape == leaf.shape else value.reshape(leaf.shape)


@cache
def _role(kind: type) -> Rule | type:
    """The rule for a class of atom, or the kind of leaf. Cached, as CVXPY's isinstance is slow."""
    for base in kind.__mro__:
        if base in (cp.Variable, cp.Parameter, cp.Constant):
            return base
        if base in _RULES:
            return _RULES[base]
        if "numeric" in vars(base):
            break
    # A support function's own value comes from solving a problem in the user's variables.
    if issubclass(kind, AtomClass) and "numeric" in dir(kind) and "Supp" not in kind.__name__:
        return _OWN_RULE
    raise InputError(
        f"olcvx cannot evaluate or differentiate {kind.__name__}. Write it with other atoms."
    )


def _own_adjoint(call: Call, weight: Value) -> list[Value]:
    """Use the atom's own Jacobians, which are transposed and column-major."""
    try:
        jacobians = list(call.atom._grad(call.args) or [])
    except NotImplementedError:
        jacobians = []
    shares = []
    for position, (value, varies) in enumerate(zip(call.args, call.varies, strict=True)):
        if not varies:
            shares.append(None)
        elif position < len(jacobians) and jacobians[position] is not None:
            jacobian = jacobians[position]
            jacobian = jacobian if is_sparse(jacobian) else np.reshape(jacobian, (value.size, -1))
            share = matrix_times(jacobian, weight.ravel("F"))
            shares.append(share.reshape(value.shape, order="F"))
        else:
            raise InputError(
                f"The atom {type(call.atom).__name__} has no gradient in "
                f"{trees.describe(call.atom)}. Write it with other atoms."
            )
    return shares


def _perspective_parts(atom: Atom, scale: Value, *args: Value) -> tuple[Any, dict[int, Value]]:
    """The function to apply, and its point: f at x/s, or at s = 0 its recession function at x."""
    divisor = scale.item() or 1.0
    point = {v.id: x / divisor for v, x in zip(atom.args[1:], args, strict=True)}
    return atom.f if scale.item() else atom.f_recession, point


def _perspective(atom: Atom, scale: Value, *args: Value) -> Value:
    function, point = _perspective_parts(atom, scale, *args)
    if function is None or scale.item() < 0:
        return np.nan if scale.item() or any(x.any() for x in args) else 0.0
    return (scale.item() or 1.0) * evaluate(function, point)


def _perspective_adjoint(call: Call, weight: Value) -> list[Value]:
    scale = call.args[0]
    function, point = _perspective_parts(call.atom, *call.args)
    is_origin = not any(x.any() for x in call.args)
    if function is None and not is_origin:
        return [np.full(x.shape, np.nan) for x in call.args]
    # The slopes along any ray are a subgradient at the origin.
    value, gradients = value_and_gradient(call.atom.f if is_origin else function, point)
    slopes = [gradients.get(key, np.zeros(x.shape)) for key, x in point.items()]
    to_scale = value - sum(times(g, x).sum() for g, x in zip(slopes, point.values(), strict=True))
    if not (scale.item() or is_origin):
        to_scale = -np.inf if call.atom.f.is_convex() else np.inf
    return [times(weight.reshape(()), slope) for slope in [np.full(scale.shape, to_scale), *slopes]]


_OWN_RULE = Rule(lambda atom, *args: atom.numeric([np.array(x) for x in args]), _own_adjoint)
_RULES = {
    **affine.RULES,
    **elementwise.RULES,
    **reductions.RULES,
    **matrices.RULES,
    cp.perspective: Rule(_perspective, _perspective_adjoint),
}
