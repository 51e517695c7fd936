"""Expression trees as their nonlinear atoms, and the sparse affine maps between them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Mask
from olcvx.expressions.atoms.affine import by_probing, picked_rows
from olcvx.expressions.atoms.record import Call, Inner, dense
from olcvx.expressions.calculus import Node, Tape
from olcvx.expressions.layout import Layout

# An affine atom with no formula for its matrix is probed entry by entry, up to this many inputs
# times outputs. A larger one, such as a long cumsum, stays whole as a nonlinear atom does.
_PROBING_LIMIT = 4_000_000
# What is left of a sum is rounding if it is under this share of the parts.
ROUNDING = 1e-14


class Affine(NamedTuple):
    """matrix @ columns + shift, with a row for each entry of an expression, in C order."""

    matrix: sp.csr_array
    shift: Array


class Piece(NamedTuple):
    """An atom that is not affine. Its value, in C order, fills `columns`."""

    atom: Any
    columns: slice
    arguments: list[Affine | None]
    """None stands for a constant argument, whose `.value` is at hand."""


class Skeleton:
    """The columns are the layout's entries, and then the values of the pieces.

    The roots hold no Parameter. A piece's arguments use only the columns before its own.

    >>> x = cp.Variable(2)
    >>> skeleton = Skeleton(Layout(x), [3 * cp.norm(x - 1) + x[1]])
    >>> skeleton.roots[0].matrix.toarray(), skeleton.pieces[0].arguments[0].shift
    (array([[0., 1., 3.]]), array([-1., -1.]))
    """

    @np.errstate(all="ignore")
    def __init__(self, layout: Layout, roots: Sequence[cp.Expression]) -> None:
        self._tape = tape = Tape(roots)
        whole = tape.curved | {place for place, node in tape.atoms.items() if _is_too_large(node)}
        self.width = layout.size + sum(tape.nodes[place].size for place in whole)
        self.pieces: list[Piece] = []
        self.cancelled: dict[int, Mask] = {}
        """By an atom's id, its entries that are 0 but for rounding, as in M − Mᵀ. They map to 0."""
        slices = dict(zip(map(id, layout.variables), layout.slices, strict=True))
        self._matrices = {p: self._identity(slices[id(v)]) for p, v in tape.variables.items()}
        self._shifts = tape.leaves(layout.values(np.zeros(layout.size)))
        start = layout.size
        for place, node in tape.atoms.items():
            if place in whole:
                columns = slice(start, start := start + node.atom.size)
                inputs = node.inputs[: len(node.atom.args)]
                arguments = [self._of(each) if each in tape.varying else None for each in inputs]
                self.pieces.append(Piece(node.atom, columns, arguments))
                self._matrices[place] = self._identity(columns)
                self._shifts[place] = np.zeros(node.shape)
            else:
                self._apply(node)
        self.roots = [self._of(tape.places[id(root)]) for root in roots]
        del self._matrices, self._shifts

    @np.errstate(all="ignore")
    def at(self, points: Array) -> list[Array]:
        """Each root's flat values at many flat points, with a row for each point."""
        tape, count = self._tape, len(points)
        columns = np.zeros((self.width, count))
        columns[: points.shape[1]] = points.T
        for atom, place, maps in self.pieces:
            node = tape.atoms[tape.places[id(atom)]]
            batches = {
                each: ((m.matrix @ columns).T + m.shift).reshape(count, *tape.nodes[each].shape)
                for each, m in zip(node.inputs, maps, strict=False)
                if m is not None
            }
            columns[place] = self._on_many(node, batches, count).reshape(count, -1).T
        return [(matrix @ columns).T + shift for matrix, shift in self.roots]

    def _on_many(self, node: Node, batches: dict[int, Array], count: int) -> Array:
        """An atom's values, where the first axis of each operand in `batches` counts the points."""
        atom, record, values = node.atom, node.record, self._tape.constants.copy()
        if record.is_entrywise:
            for each, batch in batches.items():
                values[each] = np.expand_dims(batch, tuple(range(1, atom.ndim + 2 - batch.ndim)))
            return record.value(atom, *(dense(values[each]) for each in node.inputs))
        if record.of_rows and atom.size == 1:
            args = (batches[i] if i in batches else dense(values[i])[None] for i in node.inputs)
            return record.of_rows(atom, *(a.reshape(len(a), -1, order="F") for a in args))
        found = np.empty((count, *node.shape))
        for row in range(count):
            for each, batch in batches.items():
                values[each] = batch[row]
            found[row] = self._tape.value_of(node, values)
        return found

    def _identity(self, columns: slice) -> sp.csr_array:
        size = columns.stop - columns.start
        entries = np.ones(size), np.arange(columns.start, columns.stop), np.arange(size + 1)
        return sp.csr_array(entries, (size, self.width))

    def _of(self, place: int) -> Affine:
        shift, matrix = np.ravel(dense(self._shifts[place])), self._matrices.get(place)
        return Affine(sp.csr_array((shift.size, self.width)) if matrix is None else matrix, shift)

    def _apply(self, node: Node) -> None:
        """Find the map of an affine atom, from those of its arguments."""
        shift = self._tape.value_of(node, self._shifts)
        call = Call(node.atom, self._tape.arguments(node, self._shifts), shift, node.varies)
        inner = {i: self._matrices[each] for i, each in enumerate(node.inputs) if node.varies[i]}
        assert node.record.matrix is not None
        matrix = node.record.matrix(call, inner)
        if (cancelled := _cancelled(node, call, inner, matrix)) is not None and cancelled.any():
            self.cancelled[id(node.atom)] = cancelled
            matrix = picked_rows(matrix, np.where(cancelled, -1, np.arange(cancelled.size)))
            shift = np.where(cancelled.reshape(node.shape), 0, shift)
        self._matrices[node.place], self._shifts[node.place] = matrix, shift


def affine_map(layout: Layout, expression: cp.Expression) -> Affine | None:
    """An expression with no Parameter as a map of the layout, unless it is curved or too large."""
    skeleton = Skeleton(layout, [expression])
    return None if skeleton.pieces else skeleton.roots[0]


def _is_too_large(node: Node) -> bool:
    if node.record.matrix is not by_probing:
        return False
    inputs = sum(a.size for a, varies in zip(node.atom.args, node.varies, strict=True) if varies)
    return inputs * node.atom.size > _PROBING_LIMIT


def _cancelled(node: Node, call: Call, inner: Inner, total: sp.csr_array) -> Mask | None:
    """The rows of a sum, or a product with a matrix, that hold only the rounding of their parts."""
    if node.record.matrix is None or node.record.name not in ("add", "sum", "matmul"):
        return None
    if np.bincount(np.concatenate([part.indices for part in inner.values()])).max(initial=0) < 2:
        return None  # no column is met twice
    sizes = Call(call.atom, list(map(abs, call.args)), call.value, call.varies)
    columns = {i: sp.csr_array(_magnitudes(part)[:, None]) for i, part in inner.items()}
    gross, net = _magnitudes(node.record.matrix(sizes, columns)), _magnitudes(total)
    shift = np.abs(call.value).ravel()
    is_level = shift <= ROUNDING * np.ravel(node.record.value(node.atom, *sizes.args))
    return (net <= ROUNDING * gross) & is_level & (shift < np.inf) & (net + shift > 0)


def _magnitudes(matrix: sp.csr_array) -> Array:
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return np.bincount(rows, np.abs(matrix.data), matrix.shape[0]).astype(float)
