"""Read a convex expression as `Terms`, however it was spelled.

The expression is affine in its outermost nonlinear atoms, and their records say which function of
which argument each one is.
"""

from collections import defaultdict
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices
from olcvx.expressions import trees
from olcvx.expressions.atoms import Composition, Function, composition_of
from olcvx.expressions.calculus import Tape, linearize, unbroadcast
from olcvx.expressions.layout import Layout
from olcvx.expressions.skeleton import Affine, affine_map
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.reading.terms import CURVES, Curve, Spectral, Terms

# A Hessian may hold this many entries. sum(x)**2 would otherwise take memory quadratic in n.
_HESSIAN_LIMIT = 10_000_000

# In each entry, an argument is scale·z[column] + shift. These are the columns, scales and shifts.
Entries = tuple[Indices, Array, Array]


@np.errstate(all="ignore")
def read_terms(layout: Layout, expression: cp.Expression) -> Terms:
    """`expression` must be scalar, and hold no Parameter."""
    tape, origin = Tape([expression]), np.zeros(layout.size)
    values, slopes, weights = tape.outermost(layout.values(origin))
    reader = _Reader(layout, Terms(layout.gather(slopes), origin, values[-1].item()))
    for place, weight in weights.items():
        atom = tape.nodes[place]
        try:
            reader.add(atom, np.asarray(weight))
        except Unsuitable:
            reader.terms.unread.append(trees.describe(atom, 96))
    return reader.finish()


class _Reader:
    def __init__(self, layout: Layout, terms: Terms) -> None:
        self.layout, self.terms = layout, terms
        self._pieces: dict[tuple[str, Function], list[Any]] = defaultdict(list)
        self._hessians: list[sp.csr_array] = []

    def add(self, atom: Any, weight: Array) -> None:
        if (found := composition_of(atom)) is None:
            raise Unsuitable
        name, _, matrix = found.function
        if name == "quadratic":
            matrix = sp.csr_array(matrix) * (found.factor * weight.item())
            self._quadratic(self._map(found), (matrix + matrix.T) / 2)
        elif name in ("matrix_entropy", "matrix_log"):
            columns, scale, shift = _entries(self._map(found))
            if (scale != 1).any() or shift.any():
                raise Unsuitable
            kind, columns = name.removeprefix("matrix_"), columns.reshape(found.argument.shape)
            self.terms.spectral.append(Spectral(kind, found.factor * weight.item(), columns))
        elif name == "divergence":
            edge = Function("entropy"), _entries(self._map(found)), _spread(atom, found, weight)
            self._record("edges", *edge)
            raise Unsuitable
        elif found.function.is_entrywise:
            self._entrywise(atom, found, weight)
        else:
            raise Unsuitable

    def _map(self, found: Composition) -> Affine:
        if (linear := affine_map(self.layout, found.argument)) is None:
            raise Unsuitable
        return Affine(linear.matrix, linear.shift + found.shift)

    def _starts_alone(self, found: Composition) -> bool:
        """Whether the first entry holds at most one of z's: a quick way to refuse a dense map."""
        value, pull_back = linearize(found.argument, self.layout.values(np.zeros(self.layout.size)))
        slopes = pull_back(np.eye(1, value.size).reshape(value.shape))
        return sum(map(np.count_nonzero, slopes.values())) <= 1

    def _entrywise(self, atom: Any, found: Composition, weight: Array) -> None:
        is_held = np.isinf(slope := 0.0 if found.slope is None else found.slope)
        own = _spread(atom, found, weight * found.factor * ~is_held)
        try:
            is_square = found.function == Function("even", 2)
            if found.function.name not in CURVES or not (is_square or self._starts_alone(found)):
                raise Unsuitable
            linear = self._map(found)
            if is_square:
                self._squares(linear, own)
            else:
                self._curve(found.function, _entries(linear), own)
        except Unsuitable:
            self.terms.composites.append((found, own))
            raise
        if found.slope is not None:
            held = _spread(atom, found, weight * is_held)
            self._record("zeros", found.function, _entries(linear), held)
            slopes = _spread(atom, found, weight * np.where(is_held, 0, slope))
            self.terms.linear += slopes @ linear.matrix
            self.terms.constant += float(slopes @ linear.shift + np.sum(weight * found.constant))

    def _squares(self, linear: Affine, weight: Array) -> None:
        try:
            columns, scale, shift = _entries(linear)
        except Unsuitable:
            self._quadratic(linear, sp.diags_array(weight, format="csr"))
            return
        np.add.at(self.terms.diagonal, columns, 2 * weight * scale**2)
        np.add.at(self.terms.linear, columns, 2 * weight * scale * shift)
        self.terms.constant += float(weight @ shift**2)

    def _quadratic(self, linear: Affine, matrix: sp.csr_array) -> None:
        """Add uᵀ·matrix·u, where u is the affine map."""
        F, f = linear
        fill = np.sum(np.diff(F.indptr).astype(float) ** 2)
        if min(fill, float(self.layout.size) ** 2) > _HESSIAN_LIMIT:
            raise Unsuitable
        self._hessians.append(2 * (F.T @ matrix @ F))
        self.terms.linear += 2 * (F.T @ (matrix @ f))
        self.terms.constant += float(f @ (matrix @ f))

    def _curve(self, function: Function, entries: Entries, weight: Array) -> None:
        columns, scale, shift = entries
        still = (scale == 0) & (weight != 0)
        self.terms.constant += float(weight[still] @ function.value(shift[still]))
        # Take the scale out of f(scale·d), which leaves a multiple of f(d) and an affine part.
        size = np.abs(np.where(scale == 0, 1, scale))
        if function.name == "entropy":
            np.add.at(self.terms.linear, columns, weight * np.log(size) * scale)
            self.terms.constant += float(weight * np.log(size) @ shift)
            weight = weight * size
        elif function.name == "log":
            self.terms.constant -= float(weight @ np.log(size))
        else:
            weight = weight * size**function.p
        group = "kinks" if function == Function("even", 1) else "curves"
        self._record(group, function, entries, weight)

    def _record(self, group: str, function: Function, entries: Entries, weight: Array) -> None:
        columns, scale, shift = entries
        used = (scale != 0) & (weight != 0)
        if used.any():
            sign = np.ones(used.sum()) if function.name == "even" else np.sign(scale[used])
            piece = [columns[used], sign, 0 - shift[used] / scale[used], weight[used]]
            self._pieces[group, function].append(np.column_stack(piece))

    def finish(self) -> Terms:
        for (group, function), pieces in self._pieces.items():
            getattr(self.terms, group).extend(_merged(function, np.vstack(pieces)))
        if self._hessians:
            hessian = sp.csr_array(sum(self._hessians[1:], self._hessians[0]))
            self.terms.diagonal += hessian.diagonal()
            coupling = hessian - sp.diags_array(hessian.diagonal())
            self.terms.coupling = sp.csr_array(coupling) if coupling.count_nonzero() else None
        return self.terms


def _spread(atom: Any, found: Composition, weight: Array) -> Array:
    """Flat weights on the argument's entries, from those on the atom's."""
    shape = found.argument.shape
    if getattr(atom, "axis", None) is not None and shape and not atom.keepdims:
        weight = np.expand_dims(weight, atom.axis)
    return unbroadcast(weight + np.zeros(shape), shape).ravel()


def _entries(linear: Affine) -> Entries:
    matrix, count = linear.matrix, linear.shift.size
    used = matrix.data != 0
    rows = np.repeat(np.arange(count), np.diff(matrix.indptr))[used]
    if (rows[1:] == rows[:-1]).any():
        raise Unsuitable
    columns, scale = np.zeros(count, np.intp), np.zeros(count)
    columns[rows], scale[rows] = matrix.indices[used], matrix.data[used]
    return columns, scale, linear.shift


def _merged(function: Function, table: Array) -> list[Curve]:
    """Rows of (column, sign, origin, weight), as the fewest curves that repeat no column."""
    distinct, which = np.unique(table[:, :3], axis=0, return_inverse=True)
    weight = np.bincount(which.ravel(), weights=table[:, 3])
    columns = distinct[:, 0].astype(np.intp)
    repeat = np.arange(columns.size) - np.searchsorted(columns, columns)
    layers = [repeat == layer for layer in range(repeat.max() + 1)]
    return [
        Curve(
            function.name,
            function.p,
            columns[rows],
            weight[rows],
            distinct[rows, 1],
            distinct[rows, 2],
        )
        for rows in layers
    ]
