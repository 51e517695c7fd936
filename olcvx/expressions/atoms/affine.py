"""Atoms that add, multiply and rearrange entries."""

from collections.abc import Callable
from functools import reduce
from math import prod
from operator import add
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap
from scipy.linalg import convolution_matrix

from olcvx._util.arrays import Indices
from olcvx.expressions.atoms.record import (
    Atom,
    Call,
    Inner,
    Record,
    Value,
    degrees,
    dense,
    is_sparse,
    matrix_times,
    times,
)


def picked_rows(matrix: sp.csr_array, sources: Indices, factors: Value = 1.0) -> sp.csr_array:
    """These rows, with an empty one for −1. SciPy's own indexing takes several times as long."""
    lengths = np.where(sources < 0, 0, np.diff(matrix.indptr)[sources])
    starts = np.append(0, lengths.cumsum())
    taken = np.repeat(matrix.indptr[sources] - starts[:-1], lengths) + np.arange(starts[-1])
    data = matrix.data[taken] * (np.repeat(factors, lengths) if np.ndim(factors) else factors)
    return sp.csr_array((data, matrix.indices[taken], starts), (sources.size, matrix.shape[1]))


def _numbers(shape: tuple[int, ...]) -> Indices:
    return np.arange(prod(shape)).reshape(shape)


def entrywise(value: Callable[..., Value], adjoint: Callable[..., Value], **more: Any) -> Record:
    """An atom that acts on each entry. Where it is affine, its adjoint is also its Jacobian."""

    def matrix(call: Call, inner: Inner) -> sp.csr_array:
        shape, parts = call.atom.shape, []
        slopes = adjoint(call, np.ones(shape))
        for position, part in inner.items():
            if (factors := np.ravel(slopes[position])).size > part.shape[0] or (factors != 1).any():
                sources = np.broadcast_to(_numbers(call.args[position].shape), shape)
                part = picked_rows(part, sources.ravel(), factors)
            parts.append(part)
        while len(parts) > 1:  # in pairs, since a sum may have thousands of terms
            parts = [sum(parts[i + 1 : i + 2], parts[i]) for i in range(0, len(parts), 2)]
        return parts[0]

    return Record(value, adjoint, is_entrywise=True, matrix=matrix, **more)


def _sources(call: Call) -> tuple[Indices, list[int]]:
    """An atom that only copies entries, applied to their numbers, says where each came from.

    They are numbered from 1, through all the arguments, and each argument's first is given too.
    """
    firsts = np.cumsum([1, *(prod(argument.shape) for argument in call.args)]).tolist()
    numbers = [first + _numbers(a.shape) for first, a in zip(firsts, call.args, strict=False)]
    return np.ravel(call.atom.numeric(numbers)).astype(np.intp), firsts


def _copy_adjoint(call: Call, weight: Value) -> list[Value]:
    sources, firsts = _sources(call)
    parts = np.split(np.bincount(sources, np.ravel(weight), firsts[-1]), firsts[:-1])[1:]
    return [part.reshape(argument.shape) for part, argument in zip(parts, call.args, strict=True)]


def _copy_matrix(call: Call, inner: Inner) -> sp.csr_array:
    sources, firsts = _sources(call)
    varies = np.repeat([False, *call.varies], np.diff([0, *firsts]))
    stacked = sp.vstack(list(inner.values()), format="csr") if len(inner) > 1 else inner[min(inner)]
    return picked_rows(stacked, np.where(varies, varies.cumsum() - 1, -1)[sources])


def by_probing(call: Call, inner: Inner) -> sp.csr_array:
    """The matrix of an atom that is linear in one argument, from its value at each unit vector."""
    (position,) = inner
    probes, columns = list(map(dense, call.args)), []
    probes[position] = probe = np.zeros(call.args[position].shape)
    for entry in range(probe.size):
        probe.flat[entry] = 1
        columns.append(np.array(call.atom.numeric(probes)).ravel())
        probe.flat[entry] = 0
    return sp.csr_array(np.column_stack(columns)) @ inner[position]


def _sparse_sum(atom: Atom, *terms: Value) -> Value:
    return reduce(add, terms if all(map(is_sparse, terms)) else map(dense, terms))


def _pass_on(call: Call, weight: Value) -> list[Value]:
    return [weight] * len(call.args)


def _sparse_multiply(atom: Atom, left: Value, right: Value) -> Value:
    if is_sparse(left):
        return left.multiply(right).tocsr()
    return right.multiply(left).tocsr() if is_sparse(right) else left * right


def _multiply_adjoint(call: Call, weight: Value) -> list[Value]:
    (left, right), (to_left, to_right) = call.args, call.varies
    return [
        times(weight, dense(right)) if to_left else None,
        times(weight, dense(left)) if to_right else None,
    ]


def _divide_adjoint(call: Call, weight: Value) -> list[Value]:
    scaled = weight / dense(call.args[1])
    return [scaled, -times(scaled, call.value) if call.varies[1] else None]


def _sparse_matmul(atom: Atom, left: Value, right: Value) -> Value:
    return left @ right if is_sparse(left) or is_sparse(right) else matrix_times(left, right)


def _matmul_adjoint(call: Call, weight: Value) -> list[Value]:
    left, right = call.args
    if right.ndim == 1 and left.ndim <= 2 and not call.varies[0]:
        return [None, matrix_times(weight, left) if weight.ndim else times(weight, dense(left))]
    if right.ndim == 1:
        right, weight = dense(right)[:, None], weight[..., None]
    if left.ndim == 1:
        left, weight = dense(left)[None, :], weight[..., None, :]
    to_left = matrix_times(weight, _flipped(right)) if call.varies[0] else None
    to_right = matrix_times(_flipped(left), weight) if call.varies[1] else None
    if to_right is not None and call.args[1].ndim == 1:
        to_right = to_right[..., 0]
    return [to_left, to_right]


def _flipped(matrices: Value) -> Value:
    return matrices.T if matrices.ndim == 2 else matrices.swapaxes(-1, -2)


def _matmul_matrix(call: Call, inner: Inner) -> sp.csr_array:
    (position,) = inner
    constant, shape = call.args[1 - position], call.args[position].shape
    if max(constant.ndim, len(shape)) > 2:
        # A batch: list every product left[..., i, j] * right[..., j, k].
        pair = [dense(constant), _numbers(shape)]
        left, right = pair if position else pair[::-1]
        left, right = np.atleast_2d(left), right[:, None] if right.ndim == 1 else right
        pair = list(np.broadcast_arrays(left[..., None], right[..., None, :, :]))
        rows = _numbers(pair[0][..., :1, :].shape) + 0 * pair[position]
        entries = pair[1 - position].ravel(), (rows.ravel(), pair[position].ravel())
        return sp.csr_array(entries, (call.atom.size, prod(shape))) @ inner[position]
    if constant.ndim == 1:
        factor = sp.csr_array(dense(constant)[None])
    else:
        factor = sp.csr_array(constant if position else constant.T)
    if len(shape) == 2:
        pair = [factor, sp.eye_array(shape[1])] if position else [sp.eye_array(shape[0]), factor]
        factor = sp.csr_array(sp.kron(*pair, format="csr"))
    return factor @ inner[position]


def _sum_adjoint(call: Call, weight: Value) -> list[Value]:
    if call.atom.axis is not None and not call.atom.keepdims and call.args[0].ndim:
        weight = np.expand_dims(weight, call.atom.axis)
    return [np.zeros(call.args[0].shape, weight.dtype) + weight]


def _sum_matrix(call: Call, inner: Inner) -> sp.csr_array:
    (totals,), size = _sum_adjoint(call, _numbers(call.atom.shape)), call.args[0].size
    entries = np.ones(size), (totals.ravel(), np.arange(size))
    return sp.csr_array(entries, (call.atom.size, size)) @ inner[0]


def _cumsum_adjoint(call: Call, weight: Value) -> list[Value]:
    axis = call.atom.axis if weight.ndim else None
    return [np.flip(np.cumsum(np.flip(weight, axis), axis), axis).reshape(call.args[0].shape)]


def _slice_adjoint(call: Call, weight: Value) -> list[Value]:
    gradient = np.zeros(call.args[0].shape)
    gradient[call.atom._orig_key] = weight
    return [gradient]


def _transpose_adjoint(call: Call, weight: Value) -> list[Value]:
    axes = call.atom.axes
    return [weight.transpose(None if axes is None else np.argsort(np.mod(axes, len(axes))))]


def _trace_adjoint(call: Call, weight: Value) -> list[Value]:
    return [np.where(np.eye(call.args[0].shape[-1], dtype=bool), weight[..., None, None], 0.0)]


def _kron_adjoint(call: Call, weight: Value) -> list[Value]:
    left, right = call.args
    rank = max(left.ndim, right.ndim)
    outer, inner = ((1,) * (rank - side.ndim) + side.shape for side in call.args)
    blocks = weight.reshape(np.column_stack([outer, inner]).ravel())
    table = blocks.transpose(*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)).reshape(left.size, -1)
    return [
        matrix_times(table, right.ravel()).reshape(left.shape),
        matrix_times(left.ravel(), table).reshape(right.shape),
    ]


def _convolve_adjoint(call: Call, weight: Value) -> list[Value]:
    def correlate(other: Value, size: int) -> Value:
        if np.isfinite(weight).all():
            return np.correlate(weight.ravel(), other.ravel(), "valid")
        return matrix_times(weight.ravel(), convolution_matrix(other.ravel(), size))

    pairs = zip(call.args, reversed(call.args), strict=True)
    return [correlate(other, own.size).reshape(own.shape) for own, other in pairs]


def _broadcast(atom: Atom, x: Value) -> Value:
    return np.broadcast_to(dense(x), atom.shape)


def _transposed(atom: Atom, x: Value) -> Value:
    return x.transpose(atom.axes)


def _negated(atom: Atom, x: Value) -> Value:
    return -x


_IDENTITY = entrywise(lambda atom, x: x, _pass_on, name="identity", sparse_value=lambda atom, x: x)
_COPY = Record(lambda atom, *args: atom.numeric(list(args)), _copy_adjoint, matrix=_copy_matrix)
_PICK = _COPY._replace(name="pick")
_CONVOLUTION = Record(
    lambda atom, a, b: np.convolve(a.ravel(), b.ravel()), _convolve_adjoint, matrix=by_probing
)

RECORDS = {
    cp.AddExpression: entrywise(
        lambda atom, *terms: reduce(add, terms), _pass_on, name="add", sparse_value=_sparse_sum
    ),
    NegExpression: entrywise(
        _negated, lambda call, weight: [-weight], name="negate", sparse_value=_negated
    ),
    cp.multiply: entrywise(
        lambda atom, a, b: a * b, _multiply_adjoint, sparse_value=_sparse_multiply
    ),
    DivExpression: entrywise(
        lambda atom, a, b: a / b,
        _divide_adjoint,
        name="divide",
        sparse_value=lambda atom, a, b: a * (1 / dense(b)) if is_sparse(a) else a / dense(b),
    ),
    Promote: entrywise(
        lambda atom, x: np.zeros(atom.shape) + x, _pass_on, name="pick", sparse_value=_broadcast
    ),
    cp.broadcast_to: entrywise(_broadcast, _pass_on, name="pick"),
    cp.logic.Not: entrywise(
        lambda atom, x: 1 - x, lambda call, weight: [-weight], rebuilt=lambda atom, x: 1 - x
    ),
    # CVXPY compiles these two only in a problem with complex numbers, so a copy leaves them out.
    cp.real: _IDENTITY._replace(rebuilt=lambda atom, x: x),
    cp.imag: entrywise(
        lambda atom, x: np.zeros(x.shape),
        lambda call, w: [np.zeros(w.shape)],
        rebuilt=lambda atom, x: 0 * x,
    ),
    **dict.fromkeys([*Wrap.__subclasses__(), cp.conj], _IDENTITY),
    cp.MulExpression: Record(
        lambda atom, a, b: matrix_times(a, b),
        _matmul_adjoint,
        "matmul",
        sparse_value=_sparse_matmul,
        matrix=_matmul_matrix,
    ),
    cp.Sum: Record(lambda atom, x: x.sum(atom.axis), _sum_adjoint, "sum", matrix=_sum_matrix),
    # CVXPY gives a running sum variables of its own, which need a unit too.
    cp.cumsum: Record(
        lambda atom, x: x.cumsum(atom.axis), _cumsum_adjoint, matrix=by_probing, degrees=degrees(1)
    ),
    cp.Trace: Record(
        lambda atom, x: x.trace(axis1=-2, axis2=-1), _trace_adjoint, "trace", matrix=by_probing
    ),
    cp.kron: Record(lambda atom, a, b: np.kron(a, b), _kron_adjoint, matrix=by_probing),
    **dict.fromkeys([cp.conv, cp.convolve], _CONVOLUTION),
    index: _PICK._replace(value=lambda atom, x: x[atom._orig_key], adjoint=_slice_adjoint),
    cp.reshape: _PICK._replace(
        value=lambda atom, x: x.reshape(atom.shape, order=atom.order),
        adjoint=lambda call, weight: [weight.reshape(call.args[0].shape, order=call.atom.order)],
    ),
    cp.transpose: _PICK._replace(
        value=_transposed, adjoint=_transpose_adjoint, sparse_value=_transposed
    ),
    **dict.fromkeys([special_index, diag_mat, cp.upper_tri], _PICK),
    **dict.fromkeys([diag_vec, Concatenate], _COPY),
    Hstack: _COPY._replace(name="hstack"),
    Vstack: _COPY._replace(name="vstack"),
}
