"""Take the smooth atoms out of a tree. CVXPY compiles the rest, kinks and Parameters included."""

from collections.abc import Container
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap

from olcvx.expressions import trees
from olcvx.expressions.atoms import Composition, Function, composition_of, record_of
from olcvx.expressions.program import packing


class Use(NamedTuple):
    """`values` stands for `function` of each row of `arguments`."""

    function: Function
    arguments: cp.Variable
    values: cp.Variable


class Lifting:
    """The same objective and constraints, with two new variables in place of each smooth atom.

    Those are the atoms whose records give one of the functions in `names`.
    New constraints tie an atom's arguments to the old ones. Squares at the top of the objective
    stay, since they compile to its Hessian.

    >>> x = cp.Variable(3)
    >>> lifting = Lifting(cp.sum_squares(x), [cp.sum(cp.entr(2 * x)) >= 1], {"entropy"})
    >>> [use.function.name for use in lifting.uses]
    ['entropy']
    """

    def __init__(
        self, objective: cp.Expression, constraints: list[cp.Constraint], names: Container[str]
    ) -> None:
        self.uses: list[Use] = []
        self._names = names
        self._ties: list[cp.Constraint] = []
        self._smooth: dict[int, Composition | None] = {}
        self._on_top = set(map(id, trees.outermost_atoms(objective)))
        self._off_kink = {id(norm) for rule in constraints for norm in _lone_norm(rule)}
        # An atom that a constraint, or another atom, also holds may have a weight of zero.
        inner = [part for atom in trees.outermost_atoms(objective) for part in atom.args]
        self._on_top -= set(map(id, trees.walk([*inner, *constraints])))
        roots = [objective, *constraints]
        self.objective, *rules = trees.rewrite(roots, self._replaced, {}, self._operands)
        self.constraints = [*rules, *self._ties]

    def _operands(self, node: Any) -> list[Any]:
        if not node.args or (isinstance(node, cp.Expression) and node.is_affine()):
            return []
        if id(node) not in self._smooth:
            found = composition_of(node) if isinstance(node, cp.Expression) else None
            self._smooth[id(node)] = found if found and self._is_lifted(node, found) else None
        if (found := self._smooth[id(node)]) is None:
            return node.args
        return [found.argument] if found.second is None else [found.argument, found.second]

    def _is_lifted(self, atom: Any, found: Composition) -> bool:
        name, p, _ = function = found.function
        if name not in self._names or (name in ("even", "norm") and p in (1, np.inf)):
            return False
        if name in ("huber", "quadratic") or type(atom) is cp.quad_over_lin:
            return id(atom) not in self._on_top
        if name == "norm" and p == 2 and id(atom) not in self._off_kink:
            return False
        is_by_lines = atom.size > 1 and not (function.is_entrywise or record_of(atom).is_entrywise)
        return not is_by_lines or (found.argument.ndim <= 2 and isinstance(atom.axis, int))

    def _replaced(self, node: Any, parts: list[Any]) -> Any:
        if (found := self._smooth.get(id(node))) is None:
            pairs = zip(node.args, parts, strict=False)
            return trees.substitute([node], pairs)[0] if parts else node
        if record_of(node).is_entrywise and found.argument.size <= node.size:
            parts = [p if p.shape == node.shape else p + np.zeros(node.shape) for p in parts]
        first = parts[0] + found.shift if found.shift else parts[0]
        lifted = self._lifted(node, found.function, first, *parts[1:])
        lifted = lifted if _is_one(found.factor) else cp.multiply(found.factor, lifted)
        if found.slope is not None:
            moved = first if found.second is None else first - parts[1]
            lifted = lifted + cp.multiply(found.slope, moved) + found.constant
        if lifted.size > node.size:
            lifted = cp.sum(lifted, axis=getattr(node, "axis", None) if first.ndim > 1 else None)
        lifted = lifted if lifted.shape == node.shape else cp.reshape(lifted, node.shape, "F")
        if node.is_nonneg():
            return nonneg_wrap(lifted)
        return nonpos_wrap(lifted) if node.is_nonpos() else lifted

    def _lifted(self, atom: Any, function: Function, first: Any, *second: Any) -> Any:
        """What stands for the function of these arguments."""
        if function.name == "even" and function.p == 2 and id(atom) in self._on_top:
            return cp.sum_squares(first) if first.size > atom.size else cp.square(first)
        if function.is_entrywise or second:
            # For p > 1, u^p is |u|^p with u held above 0.
            is_positive = function.name == "power" and function.p > 1
            function = function._replace(name="even") if is_positive else function
            rows = cp.hstack([_rows(first, 1), _rows(second[0], 1)]) if second else _rows(first, 1)
            return cp.reshape(self._use(function, rows, is_positive=is_positive), first.shape, "F")
        if function.name.startswith("matrix_"):
            if id(atom) not in self._on_top:
                self._ties.append(first >> 0)
            if not first.is_symmetric():
                self._ties.append(cp.upper_tri(first) == cp.upper_tri(first.T))
            return self._use(function, _packed(first))
        if atom.size == 1:
            return self._use(function, _rows(first, first.size))
        return self._use(function, first if atom.axis % 2 else first.T)

    def _use(self, function: Function, rows: Any, *, is_positive: bool = False) -> Any:
        use = Use(function, cp.Variable(rows.shape), cp.Variable(rows.shape[0]))
        self.uses.append(use)
        # By the DCP rules an atom is monotone in an argument that is not affine.
        if rows.is_affine():
            self._ties.append(use.arguments == rows)
        else:
            self._ties.append(use.arguments >= rows if rows.is_convex() else use.arguments <= rows)
        if is_positive:
            self._ties.append(rows >= 0 if rows.is_affine() else use.arguments >= 0)
        return use.values


def _lone_norm(rule: cp.Constraint) -> list[Any]:
    """The norm in ‖e‖ ≤ constant, whose kink lies strictly inside the constraint."""
    if not isinstance(rule, cp.constraints.Inequality) or not rule.args[1].is_constant():
        return []
    found = trees.outermost_atoms(rule.args[0])
    if len(found) != 1 or record_of(found[0]).name != "pnorm" or found[0].size != rule.size:
        return []
    (outer,) = trees.substitute(rule.args[:1], [(found[0], cp.Constant(np.ones(found[0].shape)))])
    return found if outer.is_constant() else []


def _is_one(factor: Any) -> bool:
    return not isinstance(factor, cp.Expression) and bool(np.all(factor == 1))


def _rows(expression: Any, length: int) -> Any:
    return cp.reshape(expression, (expression.size // length, length), "F")


def _packed(matrix: Any) -> Any:
    side = matrix.shape[0]
    i, j, factor = packing(side)
    picks = sp.csr_array((factor, (np.arange(i.size), i + side * j)), (i.size, side**2))
    return _rows(picks @ cp.vec(matrix, "F"), i.size)
