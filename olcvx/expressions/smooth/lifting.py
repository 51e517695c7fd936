"""Take the smooth atoms out of a tree. CVXPY compiles the rest, kinks and Parameters included."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap
from cvxpy.atoms.geo_mean import GeoMean
from cvxpy.atoms.quad_form import QuadForm
from scipy.special import xlogy

from olcvx.expressions import trees
from olcvx.expressions.smooth.atoms import Function, packing


class Use(NamedTuple):
    """`values` stands for `function` of each row of `arguments`."""

    function: Function
    arguments: cp.Variable
    values: cp.Variable


class Lifting:
    """The same objective and constraints, with two new variables in place of each smooth atom.

    New constraints tie an atom's arguments to the old ones. Squares at the top of the objective
    stay, since they compile to its Hessian.

    >>> x = cp.Variable(3)
    >>> lifting = Lifting(cp.sum_squares(x), [cp.sum(cp.entr(2 * x)) >= 1])
    >>> [use.function.name for use in lifting.uses]
    ['entropy']
    """

    def __init__(self, objective: cp.Expression, constraints: list[cp.Constraint]) -> None:
        self.uses: list[Use] = []
        self._ties: list[cp.Constraint] = []
        self._copies: dict[int, Any] = {}
        self._on_top = set(map(id, trees.outermost_atoms(objective)))
        self._off_kink = {id(norm) for rule in constraints for norm in _lone_norm(rule)}
        # An atom that a constraint, or another atom, also holds may have a weight of zero.
        inner = [part for atom in trees.outermost_atoms(objective) for part in atom.args]
        self._on_top -= set(map(id, trees.walk([*inner, *constraints])))
        self.objective = self._copy(objective)
        self.constraints = [*map(self._copy, constraints), *self._ties]

    def _copy(self, root: Any) -> Any:
        stack = [root]
        while stack:
            node = stack[-1]
            if id(node) in self._copies:
                stack.pop()
            elif not node.args or (isinstance(node, cp.Expression) and node.is_affine()):
                self._copies[id(node)] = node
            elif waiting := [a for a in _operands(node) if id(a) not in self._copies]:
                stack += waiting
            else:
                parts = [self._copies[id(operand)] for operand in _operands(node)]
                self._copies[id(node)] = self._replaced(node, parts)
        return self._copies[id(root)]

    def _replaced(self, node: Any, parts: list[Any]) -> Any:
        lifted = self._entrywise(node, *parts)
        lifted = self._reduction(node, *parts) if lifted is None else lifted
        if lifted is None:
            if isinstance(node, cp.Power):
                parts = [self._copy(node.args[0])]
            return trees.substitute([node], zip(node.args, parts, strict=True))[0]
        lifted = lifted if lifted.shape == node.shape else cp.reshape(lifted, node.shape, "F")
        if node.is_nonneg():
            return nonneg_wrap(lifted)
        return nonpos_wrap(lifted) if node.is_nonpos() else lifted

    def _entrywise(self, atom: Any, first: Any, *others: Any) -> Any:
        def each(function: Function, argument: Any = first, *, is_positive: bool = False) -> Any:
            values = self._use(function, _rows(argument, 1), is_positive=is_positive)
            return cp.reshape(values, argument.shape, "F")

        is_quadratic = id(atom) in self._on_top
        if isinstance(atom, cp.entr):
            return -each(Function("entropy"))
        if isinstance(atom, cp.log):
            return -each(Function("log"), first + 1 if isinstance(atom, cp.log1p) else first)
        if isinstance(atom, cp.exp | cp.logistic):
            return each(Function("exp" if isinstance(atom, cp.exp) else "logistic"))
        if isinstance(atom, cp.huber) and not (is_quadratic or atom.M.parameters()):
            return each(Function("huber", float(atom.M.value)))
        if isinstance(atom, cp.rel_entr | cp.kl_div):
            a, b = (side + np.zeros(atom.shape) for side in (first, *others))
            if a.is_constant() and not a.parameters():
                value = cp.multiply(a, each(Function("log"), b)) + xlogy(a.value, a.value)
            elif b.is_constant():
                value = each(Function("entropy"), a) - cp.multiply(cp.log(b), a)
            else:
                pairs = cp.hstack([_rows(a, 1), _rows(b, 1)])
                value = cp.reshape(self._use(Function("divergence"), pairs), atom.shape, "F")
            return value - a + b if isinstance(atom, cp.kl_div) else value
        if isinstance(atom, cp.quad_over_lin) and others[0].is_constant() and not is_quadratic:
            squares = each(Function("even", 2))
            return cp.sum(squares, axis=atom.axis if first.ndim > 1 else None) / others[0]
        if not isinstance(atom, cp.Power) or atom.p.parameters():
            return None
        p, base = float(atom.p_used), atom.args[0]
        is_of_norm = _operands(atom)[0] is not base and isinstance(base, cp.Pnorm)
        if p == 2 and is_quadratic:
            return cp.sum_squares(first) if is_of_norm else cp.square(first)
        if p > 1:
            is_even = _operands(atom)[0] is not base or trees.is_even_power(atom, p)
            powers = each(Function("even", p), is_positive=not is_even)
            return cp.sum(powers) if is_of_norm else powers
        return None if p in (0, 1) else each(Function("power", p)) * (-1 if p > 0 else 1)

    def _reduction(self, atom: Any, first: Any, *others: Any) -> Any:
        if isinstance(atom, QuadForm) and id(atom) not in self._on_top:
            if not others[0].is_constant() or others[0].parameters():
                return None
            sign = 1 if atom.is_atom_convex() else -1
            function = Function("quadratic", data=sign * others[0].value)
            return sign * self._use(function, _rows(first, first.size))
        if isinstance(atom, cp.log_det | cp.von_neumann_entr) and first.ndim == 2:
            inner = "matrix_log" if isinstance(atom, cp.log_det) else "matrix_entropy"
            if id(atom) not in self._on_top:
                self._ties.append(first >> 0)
            if not first.is_symmetric():
                self._ties.append(cp.upper_tri(first) == cp.upper_tri(first.T))
            return -self._use(Function(inner), _packed(first))
        if not isinstance(atom, cp.log_sum_exp | cp.Pnorm | GeoMean):
            return None
        length = first.size // atom.size
        if atom.size > 1 and (first.ndim > 2 or not isinstance(atom.axis, int)):
            return None
        rows = _rows(first, length) if atom.size == 1 else first if atom.axis % 2 else first.T
        if isinstance(atom, cp.log_sum_exp):
            return self._use(Function("log_sum_exp"), rows)
        if isinstance(atom, GeoMean):
            weights = tuple(map(float, atom.w))
            is_whole = len(weights) == length and all(weights)
            return -self._use(Function("mean", 0, weights), rows) if is_whole else None
        if (p := float(atom.p)) < 1:
            return -self._use(Function("mean", p, (1.0,) * length), rows)
        is_smooth = p != 2 or id(atom) in self._off_kink
        return self._use(Function("norm", p), rows) if is_smooth else None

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


def _operands(node: Any) -> list[Any]:
    """The arguments, where |e|^p and ‖e‖_p^p are smooth functions of e itself."""
    if isinstance(node, cp.Power) and not node.p.parameters() and (p := float(node.p_used)) > 1:
        base = node.args[0]
        is_norm = isinstance(base, cp.Pnorm) and base.size == 1 and float(base.p) == p
        if is_norm or isinstance(base, cp.abs):
            return base.args
    return node.args


def _lone_norm(rule: cp.Constraint) -> list[Any]:
    """The norm in ‖e‖ ≤ constant, whose kink lies strictly inside the constraint."""
    if not isinstance(rule, cp.constraints.Inequality) or not rule.args[1].is_constant():
        return []
    found = trees.outermost_atoms(rule.args[0])
    if len(found) != 1 or not isinstance(found[0], cp.Pnorm) or found[0].size != rule.size:
        return []
    (outer,) = trees.substitute(rule.args[:1], [(found[0], cp.Constant(np.ones(found[0].shape)))])
    return found if outer.is_constant() else []


def _rows(expression: Any, length: int) -> Any:
    return cp.reshape(expression, (expression.size // length, length), "F")


def _packed(matrix: Any) -> Any:
    side = matrix.shape[0]
    i, j, factor = packing(side)
    picks = sp.csr_array((factor, (np.arange(i.size), i + side * j)), (i.size, side**2))
    return _rows(picks @ cp.vec(matrix, "F"), i.size)
