"""An expression as a sum of built-in losses, and of atoms that stack across rounds."""

from collections.abc import Hashable
from functools import cache, cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.expressions import trees
from olcvx.expressions.atoms import composition_of, dense
from olcvx.expressions.calculus import Tape
from olcvx.expressions.layout import Layout
from olcvx.expressions.skeleton import affine_map
from olcvx.losses.base import Combination, Linear, Loss, Weighted
from olcvx.losses.loss_sum import DENSE_LIMIT
from olcvx.losses.rows import Rows
from olcvx.losses.sparse_vector import Table, scaled, stacked
from olcvx.losses.vectors import SquaredDistance

# Each row of an affine map is a gradient, and up to this many are quicker to find that way.
_SWEEP_LIMIT = 24
# The atoms that can reduce a row for each round.
_REDUCTIONS = ("sum", "max", "min", "norm1", "norm_inf", "log_sum_exp", "pnorm")

Data = dict[int, Array]  # the Parameters' values, by their ids


class Form(Tape):
    """What the losses from one expression share, whatever its data."""

    def __init__(self, root: cp.Expression, layout: Layout) -> None:
        super().__init__([root], copy=True)
        self.layout, self.root = layout, len(self.nodes) - 1
        self._last: Any = None, None, None
        self._slopes: dict[int, tuple[list[Any], Table]] = {}

    @cached_property
    def nonlinear(self) -> set[int]:
        """The places of the curved atoms, and of all above them."""
        found = set(self.curved)
        for place, node in self.atoms.items():
            found.update([place] * any(each in found for each in node.inputs))
        return found

    def present_data(self) -> Data:
        return {parameter.id: trees.value_of(parameter) for parameter in self.parameters.values()}

    def frozen(self, place: int, data: Data) -> cp.Expression:
        """The node at this place, with the data as constants."""
        pairs = [(p, trees.constant_like(p, data[p.id])) for p in self.parameters.values()]
        # CVXPY copies an array, but may share memory with other data, such as a Series.
        kept = zip(self.nodes, self.constants, strict=True)
        pairs += [(n, cp.Constant(value)) for n, value in kept if type(n) is cp.Constant and n.ndim]
        return trees.substitute([self.nodes[place]], pairs)[0]

    def gradient(self, values: list[Any], weights: dict[int, Any]) -> Array:
        return self.layout.gather(self.backward(values, weights))

    def _factors(self, place: int) -> list[int]:
        """The places of the data on which an affine node's slope depends."""
        found, wanted = [], {place}
        for node in reversed(self.atoms.values()):
            if node.place in wanted and any(node.varies):
                wanted.update(node.inputs)
                if node.record.name != "add":
                    found += [each for each in node.inputs if each not in self.varying]
        return found

    def values_at(self, x: Array, data: Data) -> list[Any]:
        """`forward`, which a round asks for twice."""
        last, key = self._last, x.tobytes()
        if last[0] is not data or last[1] != key:
            last = self._last = data, key, self.forward(self.layout.values(x.copy()) | data)
        return last[2]

    def slope(self, place: int, shifts: list[Any], data: Data) -> Table:
        """The matrix of an affine node, where `shifts` are the values at the origin."""
        shape, size = self.nodes[place].shape, self.nodes[place].size
        if place not in self.varying:
            return sp.csr_array((size, self.layout.size))
        factors = [dense(shifts[each]) for each in self._factors(place)] if size > 1 else []
        known = self._slopes.get(place)
        if size > 1 and known and all(map(np.array_equal, factors, known[0])):
            return known[1]
        table: Table
        if size > _SWEEP_LIMIT:
            if (found := affine_map(self.layout, self.frozen(place, data))) is None:
                raise _Unread
            table = found.matrix.toarray() if self.layout.size <= DENSE_LIMIT else found.matrix
        else:
            seeds = np.eye(size).reshape(size, *shape)
            table = np.array([self.gradient(shifts, {place: seed}) for seed in seeds])
            table = table if self.layout.size <= DENSE_LIMIT else sp.csr_array(table)
        self._slopes[place] = factors, table
        return table


class _Unread(Exception):
    """An affine map too large to write as a matrix."""


def parts_of(form: Form, data: Data) -> list[Weighted]:
    """The expression is affine in x and its outermost curved atoms, which become the parts."""
    with np.errstate(all="ignore"):
        origin = form.layout.values(np.zeros(form.layout.size))
        shifts, slopes, weights = form.outermost(origin | data)
        parts: list[Weighted] = [(1.0, Linear(form.layout.gather(slopes), float(shifts[-1])))]
        for place, weight in weights.items():
            if weight.any():
                atom = _Atom(form, data, shifts, place, weight)
                try:
                    parts += atom.as_built_in() or [(1.0, atom)]
                except _Unread:
                    parts.append((1.0, atom))
    return parts


class _Atom(Loss):
    """Σ weight·atom, over the entries of one curved atom."""

    def __init__(self, form: Form, data: Any, shifts: Any, place: int, weight: Array) -> None:
        self.form, self.data, self.shifts = form, data, shifts
        self.place, self.weight = place, weight

    def value(self, x: Array) -> float:
        with np.errstate(all="ignore"):
            return float(np.vdot(self.weight, self.form.values_at(x, self.data)[self.place]))

    def gradient(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.form.gradient(self.form.values_at(x, self.data), {self.place: self.weight})

    def expression(self, x: Any) -> cp.Expression:
        return cp.sum(cp.multiply(self.weight, self.form.frozen(self.place, self.data)))

    def __reduce__(self) -> Any:
        from olcvx.losses.expression import ExpressionLoss

        return ExpressionLoss(self.expression(None), self.form.layout).__reduce__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def affine(self, place: int) -> tuple[Table, Array]:
        shift = dense(self.shifts[place]).reshape(-1)
        return self.form.slope(place, self.shifts, self.data), shift

    def as_built_in(self) -> list[Weighted] | None:
        form, weight = self.form, self.weight.reshape(-1)
        node = form.atoms[self.place]
        atom, record, inputs, varies = node.atom, node.record, node.inputs, node.varies
        if record.name in ("maximum", "minimum") and len(inputs) == 2:
            is_affine = form.nonlinear.isdisjoint(inputs)
            return self._larger(weight, *inputs[:: 1 if varies[0] else -1]) if is_affine else None
        found = composition_of(atom, lambda part: dense(self.shifts[form.places[id(part)]]))
        if found is None or found.slope is not None or getattr(atom, "axis", None) is not None:
            return None
        if (place := form.places[id(found.argument)]) in form.nonlinear:
            return None
        (name, p, P), weight = found.function, weight * np.ravel(found.factor)
        if name == "quadratic" and found.argument.size <= DENSE_LIMIT:
            root, (table, shift) = _root(weight * P), self.affine(place)
            return _squares(root @ table, root @ shift, np.ones(1))
        if (name, p) == ("even", 2):
            return _squares(*self.affine(place), weight)
        if (name, p) == ("even", 1):
            return _rows("kink", *self.affine(place), 2 * weight, 0.5)
        if name == "huber" and p > 0:
            table, shift = self.affine(place)
            return _rows("huber", table / p, shift / p, weight * p * p)
        if name in ("logistic", "log"):
            (table, shift), curve = self.affine(place), "minus_log" if name == "log" else "softplus"
            return _rows(curve, table, shift + found.shift, weight)
        return None

    def _larger(self, weight: Array, first: int, second: int) -> list[Weighted] | None:
        """max(f, g) is g + max(f − g, 0), and a minimum has weights below 0."""
        (table, shift), floor = self.affine(first), dense(self.shifts[second])
        if shift.size != weight.size or floor.size not in (1, weight.size):
            return None
        cost, floor = np.zeros(table.shape[1]), floor.reshape(-1)
        if second in self.form.varying:
            if floor.size != weight.size:
                return None
            other, _ = self.affine(second)
            table, cost = table - other, weight @ other
        sign = 1 if weight.sum() > 0 else -1
        kinks = _rows("kink", sign * table, sign * (shift - floor), sign * weight)
        return [*kinks, (1.0, Linear(cost, float((weight * floor).sum())))]

    @cached_property
    def pattern(self) -> tuple[Hashable, list[int]]:
        """The tree down to its affine and constant nodes, and their places. None for a tree
        that has an atom which cannot take a row for each round."""
        form, ends = self.form, []

        @cache
        def of(place: int) -> Any:
            atom = form.nodes[place]
            if place not in form.nonlinear:
                ends.append(place)
                return len(ends) - 1, atom.size, place in form.varying
            record, inputs = form.atoms[place].record, form.atoms[place].inputs
            if record.is_entrywise:
                fits = all(each.size == 1 or each.shape == atom.shape for each in atom.args)
            else:
                fits = (
                    record.name in _REDUCTIONS and atom.axis is None and getattr(atom, "p", 2) == 2
                )
            below = tuple(map(of, inputs[: len(atom.args)])) if fits else (None,)
            if None in below:
                return None
            held = [float(self.shifts[each]) for each in inputs[len(atom.args) :]]
            held += [atom.max_denom] if record.name == "power" else []
            return type(atom), record.name, tuple(held), below

        return of(self.place), ends

    def _stack_key_(self) -> Hashable:
        return self.pattern[0]

    def stacked(self, losses: list[Weighted], size: int) -> Loss:
        return _Stack(losses) if len(losses) > 1 else Combination(losses)


class _Stack(Combination):
    """Atoms of one pattern. CVXPY takes milliseconds for each tree, so they make one tree."""

    def expression(self, x: cp.Expression) -> cp.Expression:
        atoms: list[Any] = [atom for _, atom in self.parts]

        @cache
        def built(pattern: Any) -> cp.Expression:
            if type(pattern[0]) is int:
                end, size, varies = pattern
                places = [(atom, atom.pattern[1][end]) for atom in atoms]
                if not varies:
                    return cp.Constant(np.array([np.ravel(dense(a.shifts[p])) for a, p in places]))
                tables, shifts = zip(*(atom.affine(place) for atom, place in places), strict=True)
                rows = sp.csr_array(stacked(tables, x.size)) @ x + np.concatenate(shifts)
                return cp.reshape(rows, (len(atoms), size), order="C")
            kind, name, held, below = pattern
            args = list(map(built, below))
            if name in _REDUCTIONS:
                along = getattr(cp, name)(args[0], axis=1)
                return cp.reshape(along, (len(atoms), 1), order="C")
            ones = np.ones((1, max(each.shape[1] for each in args)))
            args = [each if each.shape[1] == ones.size else each @ ones for each in args]
            if name in ("add", "pick", "identity"):
                return sum(args[1:], args[0])
            return kind(*args, *held)

        weights = np.array([atom.weight.reshape(-1) for atom in atoms])
        weights *= np.array([[weight] for weight, _ in self.parts])
        try:
            joined = cp.sum(cp.multiply(weights, built(atoms[0]._stack_key_())))
        except _Unread:
            return super().expression(x)
        # Convexity may have rested on a variable's sign, which a matrix hides.
        return joined if joined.is_convex() else super().expression(x)


def _rows(curve: str, table: Table, shift: Array, weight: Array, q: float = 0.0) -> list[Weighted]:
    zeros = np.zeros(shift.size)
    return [(1.0, Rows(curve, table, shift, zeros + q, zeros + weight))]


def _squares(table: Table, shift: Array, weight: Array) -> list[Weighted]:
    if table.shape[0] == table.shape[1] == (table != 0).sum():
        diagonal = table.diagonal()
        if (curvatures := weight * diagonal**2).min() == curvatures.max() > 0:
            return [(float(curvatures[0]), SquaredDistance(-shift / diagonal))]
    return _rows("square", table, shift, weight)


def _root(P: Array) -> Array:
    """A matrix F with FᵀF = P."""
    # At a unit diagonal, an entry with small units is not lost to rounding beside a large one.
    P = np.atleast_2d(P)
    units = np.sqrt(np.where(P.diagonal() > 0, P.diagonal(), 1))
    values, vectors = np.linalg.eigh(P / np.outer(units, units))
    return scaled(vectors.T * units, np.sqrt(values * (values > 1e-14 * values.max()) + 0.0))
