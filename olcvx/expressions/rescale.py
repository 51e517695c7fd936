"""Say a declaration again in units in which its entries, atoms and constraints are all near 1.

Solvers' tolerances are absolute, and equilibrating rows does not reach the constants inside cones:
CVXPY writes e² ≤ t with 1 + t and 1 − t, which is accurate only near t = 1. Every unit is a power
of two, so data are not rounded, and whatever is near 1 already stays the very same object.
"""

from operator import is_
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nsd_wrap, symmetric_wrap

from olcvx._util.arrays import Array
from olcvx.expressions import trees
from olcvx.expressions.atoms import record_of
from olcvx.expressions.intervals import COMPARISONS
from olcvx.expressions.sizes import Size, Sizes, common_size

# Sizes within 2 to this power of 1 are left alone, and so are those as near their neighbours.
_NEAR = 7
# The same for what a power makes of such a size.
_NEAR_VALUE = 10
# An exponent that CVXPY's fraction misses by less than this is exact.
_EXACT = 1e-12


class Rescaled:
    """Rewrites trees in z = x / `units`. With `exact_powers`, no exponent is rounded to a fraction.

    >>> from olcvx.expressions.layout import Layout
    >>> x = cp.Variable(2)
    >>> R = cp.sum_squares(x)
    >>> rescaled = Rescaled(Sizes(Layout(x), [cp.abs(x) <= 1024], [R]))
    >>> rescaled.units, rescaled.term(R, 0)[1]
    (array([1024., 1024.]), 1048576.0)
    """

    def __init__(self, sizes: Sizes, *, exact_powers: bool = True) -> None:
        self.sizes, self._exact_powers = sizes, exact_powers
        self._copies: dict[int, Any] = {}
        self.variables: list[cp.Variable] = []
        """Each stands for z as it stood for x. One that has bounds is made anew, without them."""
        self.bounds: list[cp.Constraint] = []
        """Those bounds, as constraints on x."""
        self.units = np.ones(sizes.layout.size)
        parts = zip(sizes.layout.variables, sizes.layout.slices, sizes.attributes, strict=True)
        for variable, part, rules in parts:
            own = sizes.entries[part].reshape(variable.shape)
            is_matrix = any(variable.attributes[name] for name in ("symmetric", "PSD", "NSD"))
            unit = _matrix_unit(own) if is_matrix else _unit(own)
            self.units[part] = np.broadcast_to(unit, variable.shape).ravel()
            z = variable
            if variable.bounds is not None and (unit != 1).any():
                z = _without_bounds(variable)
                self.bounds += rules
            self.variables.append(z)
            self._copies[id(variable)] = _times(unit, z)
            if self._copies[id(variable)] is not variable:
                self._copies[id(variable)] = trees.with_symmetry(z, self._copies[id(variable)])

    def constraint(self, rule: cp.Constraint) -> cp.Constraint:
        sides, levels = self._copied(rule.args), self.sizes.of_rule(rule)
        if isinstance(rule, COMPARISONS):
            unit = _unit(levels[0], near=_NEAR_VALUE)
        elif isinstance(rule, cp.PSD):
            unit = _matrix_unit(levels[0])
        else:
            unit = _unit(max(level.max() for level in levels))
        kept = self.sizes.uncancelled(rule) if isinstance(rule, COMPARISONS) else 1
        sides = [_times(kept / unit, side) for side in sides]
        return rule if all(map(is_, sides, rule.args)) else rule.copy(sides)

    def term(self, term: cp.Expression, position: int) -> tuple[cp.Expression, float]:
        """The term over its unit, and that unit."""
        unit = _unit(self.sizes.of_term(position), near=_NEAR_VALUE)
        return _times(1 / unit, *self._copied([term])), float(unit)

    def _copied(self, roots: list[cp.Expression]) -> list[cp.Expression]:
        return trees.rewrite(roots, self._atom, self._copies)

    def _atom(self, atom: Any, parts: list[Any]) -> Any:
        if (sizes := self.sizes.of_arguments(atom)) is None:
            return _times(self.sizes.uncancelled(atom), trees.rebuilt(atom, parts))
        if type(atom) is cp.QuadForm:
            return _quadratic_form(atom, parts, sizes)
        record = record_of(atom)
        powers = record.degrees(atom)
        if len(powers) > 1:
            units = [_unit_of(_largest(s), power) for s, power in zip(sizes, powers, strict=True)]
            inner = trees.rebuilt(atom, list(map(_over, parts, units)))
            return _times(units[0] ** powers[0] * units[1] ** powers[1], inner)
        if type(atom) is cp.log_det:
            unit = _matrix_unit(sizes[0].peak)
        else:
            unit = _unit_of(common_size(atom, sizes), powers[0])
        count = len(parts if record.scales_held else atom.args)
        scaled = [*(_over(part, unit) for part in parts[:count]), *parts[count:]]
        if self._exact_powers and type(atom) is cp.PowerApprox and atom.approx_error > _EXACT:
            inner = cp.power(scaled[0], atom.p.value.item(), approx=False)
        else:
            inner = trees.rebuilt(atom, scaled)
        if record.offset and (unit != 1).any():
            inner = inner + record.offset(unit, scaled[0])
        return _times(unit ** powers[0], inner)


def _quadratic_form(atom: Any, parts: list[Any], sizes: list[Size]) -> Any:
    """The matrix takes the entries' units, since it may weigh one 1e12 times as much as another."""
    (x, P), unit = parts, _unit_of(sizes[0], 2)
    column = np.broadcast_to(unit, x.shape).ravel()
    level = _unit(np.max(sizes[1].peak.diagonal() * column**2), near=_NEAR_VALUE)
    if (unit == 1).all() and level == 1:
        return trees.rebuilt(atom, parts)
    if isinstance(P, cp.Constant) and sp.issparse(P.value):
        scaled = cp.Constant(sp.diags_array(column / level) @ P.value @ sp.diags_array(column))
    else:
        scaled = cp.multiply(np.outer(column / level, column), P)
        scaled = scaled if P.parameters() else cp.Constant(scaled.value)
    wrap = cp.psd_wrap if atom.is_atom_convex() else nsd_wrap
    return _times(level, cp.QuadForm(_over(x, unit), wrap(scaled)))


def _largest(size: Size) -> Size:
    return Size(np.float64(size.spread.max()), np.float64(size.peak.max()))


def _unit_of(size: Size, degree: float) -> Array:
    """The unit of an atom's argument. An offset alone, as in x − 1e6, is no reason to change it."""
    near = min(_NEAR, _NEAR_VALUE / max(abs(degree), 1))
    is_offset = (size.spread > 0) & (size.spread <= 2**near) & (size.peak >= 1) & (degree >= 1)
    return _unit(np.where(is_offset, 1.0, size.peak), near=near)


def _unit(sizes: Any, near: float = _NEAR) -> Array:
    """Powers of two near these sizes: one for all if it serves, and 1 if that does."""
    sizes = np.asarray(sizes, dtype=float)
    top = sizes.max(initial=0)
    if not 0 < top < np.inf:
        return np.ones(())
    exponents = np.rint(np.log2(np.where(sizes > 0, sizes, top)))
    if np.abs(exponents).max() <= near:
        return np.ones(())
    highest = exponents.max()
    if exponents.min() >= highest - near:
        return np.exp2(highest)
    return np.exp2(exponents)


def _matrix_unit(sizes: Array) -> Array:
    """Units d_i·d_j, which keep a matrix symmetric and keep its eigenvalues' signs."""
    diagonal = _unit(sizes.diagonal()) if sizes.ndim == 2 else np.ones(())
    if diagonal.ndim == 0:
        return _unit(sizes.max())
    roots = np.exp2(np.rint(np.log2(diagonal) / 2))
    return np.outer(roots, roots)


def _times(factor: Any, expression: Any) -> Any:
    if (np.asarray(factor) == 1).all():
        return expression
    if np.ndim(factor) and expression.shape != factor.shape:
        expression = expression + np.zeros(factor.shape)
    return cp.multiply(factor, expression)


def _over(part: Any, unit: Array) -> Any:
    """`part` / `unit`, which stays a plain constant, or a symmetric matrix, if it was one."""
    scaled = _times(1 / unit, part)
    if scaled is part:
        return part
    if isinstance(part, cp.Constant):
        return cp.Constant(scaled.value)
    is_square = part.ndim == 2 and part.shape[0] == part.shape[1] > 1
    keeps_symmetry = is_square and np.array_equal(unit, np.transpose(unit)) and part.is_symmetric()
    return symmetric_wrap(scaled) if keeps_symmetry else scaled


def _without_bounds(variable: cp.Variable) -> cp.Variable:
    signs = {"nonneg": variable.is_nonneg(), "nonpos": variable.is_nonpos()}
    attributes = variable.attributes | signs | {"bounds": None, "pos": False, "neg": False}
    return cp.Variable(variable.shape, name=variable.name(), **attributes)
