"""Atoms that hold a whole expression or set of their own, and those that have no record.

They are read by the modules that read this table, which are therefore imported on use.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nonneg_wrap
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.transforms.partial_optimize import PartialProblem

from olcvx.errors import DeclarationError, InputError
from olcvx.expressions.atoms.record import (
    Atom,
    Call,
    Record,
    Value,
    degrees,
    is_sparse,
    matrix_times,
    times,
)

# CVXPY calls these affine, which they are only with a boolean variable for their value.
CONNECTIVES = (cp.logic.And, cp.logic.Or, cp.logic.Xor)
_UNSUPPORTED = {
    cp.transforms.indicator: "An indicator cannot be used. Put its constraints in K.",
    PartialProblem: (
        "partial_optimize cannot be used. Put its constraints in K, with auxiliary variables."
    ),
    **dict.fromkeys(
        CONNECTIVES,
        "&, | and ^ of variables can be used only in K's constraints. Give the result a boolean "
        "variable there, as in both == a & b, and use that.",
    ),
}


def require_supported(node: Any) -> None:
    if type(node) in _UNSUPPORTED and node.variables():
        raise DeclarationError(_UNSUPPORTED[type(node)])


def _own_adjoint(call: Call, weight: Value) -> list[Value]:
    """Use the atom's own Jacobians, which are transposed and column-major."""
    try:
        jacobians = dict(enumerate(call.atom._grad(call.args) or []))
    except NotImplementedError:
        jacobians = {}

    def share(jacobian: Value, x: Value) -> Value:
        if jacobian is None:
            raise InputError(
                f"The atom {type(call.atom).__name__} has no gradient. Write it with other atoms."
            )
        jacobian = jacobian if is_sparse(jacobian) else np.reshape(jacobian, (x.size, -1))
        return matrix_times(jacobian, weight.ravel("F")).reshape(x.shape, order="F")

    return [share(jacobians.get(i), x) if call.varies[i] else None for i, x in enumerate(call.args)]


def _farthest(atom: Atom, direction: Value) -> Value:
    """The point of a support function's set that lies farthest in `direction`, or NaN."""
    from olcvx.expressions import trees

    roots = [atom._parent.x, *atom._parent.constraints]
    pairs = [(v, cp.Variable(v.shape, **v.attributes)) for v in trees.variables_in(roots)]
    x, *constraints = trees.substitute(roots, pairs)
    if np.isfinite(direction).all():
        reach = cp.vec(x, order="F") @ direction.ravel("F")
        cp.Problem(cp.Maximize(reach), constraints).solve(cp.CLARABEL)
    point = np.full(x.shape, np.nan) if x.value is None else x.value
    return point.reshape(direction.shape, order="F")


def _perspective_operands(atom: Atom) -> list[Any]:
    """s, the variables of f, and then its Parameters."""
    functions = (f for f in (atom.f, atom.f_recession) if f is not None)
    return [*atom.args, *{id(p): p for f in functions for p in f.parameters()}.values()]


def _perspective(atom: Atom, s: Value, *args: Value) -> tuple[Value, list[Value]]:
    """s·f(x/s), and its slopes."""
    from olcvx.expressions.calculus import value_and_gradient

    scale, variables = s.item(), atom.args[1:]
    point = {leaf.id: x for leaf, x in zip(_perspective_operands(atom)[1:], args, strict=True)}
    point |= {v.id: point[v.id] / (scale or 1) for v in variables}
    # At the origin, the slopes along any ray are a subgradient. The rest of s = 0 is steep.
    is_steep = scale == 0 and any(point[v.id].any() for v in variables)
    function = atom.f_recession if is_steep else atom.f
    if scale < 0 or function is None:
        return np.nan, [np.full(x.shape, np.nan) for x in (s, *args)]
    value, gradients = value_and_gradient(function, point)
    slopes = [gradients.get(key, np.zeros(x.shape)) for key, x in point.items()]
    if is_steep:
        return value, [np.full(s.shape, -np.inf if atom.is_convex() else np.inf), *slopes]
    to_scale = value - sum(times(gradients[v.id], point[v.id]).sum() for v in variables)
    return times(scale, value), [np.full(s.shape, to_scale), *slopes]


def _perspective_rebuilt(atom: Atom, s: Any, *parts: Any) -> Atom:
    f, *recession = parts[len(atom.args) - 1 :]
    # The constructor wants a variable declared nonneg, though any such expression compiles.
    twin = cp.perspective(f, s if s is atom.args[0] else cp.Variable(nonneg=True), *recession)
    twin.args[0] = s if s.is_nonneg() else nonneg_wrap(s)
    return twin


OWN = Record(lambda atom, *args: atom.numeric(list(map(np.array, args))), _own_adjoint)

RECORDS = {
    cp.perspective: Record(
        lambda atom, *args: _perspective(atom, *args)[0],
        lambda call, weight: [
            times(weight.reshape(()), slope) for slope in _perspective(call.atom, *call.args)[1]
        ],
        domain=lambda atom: [],
        held=("f", "f_recession"),
        operands=_perspective_operands,
        rebuilt=_perspective_rebuilt,
    ),
    SuppFuncAtom: Record(
        lambda atom, y: np.vdot(y, _farthest(atom, y)),
        lambda call, weight: [times(weight, _farthest(call.atom, *call.args))],
        domain=lambda atom: [],
        degrees=degrees(1),
        rebuilt=lambda atom, y: SuppFuncAtom(y, atom._parent),
    ),
}
