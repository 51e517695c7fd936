"""A symmetric matrix with limits on its eigenvalues, and terms that see only those.

If the rows see only the trace, the minimizer shares its eigenvectors with the cost, which leaves a
separable step on eigenvalues. Other rows take `MatrixNewton`.
"""

from collections.abc import Callable
from dataclasses import replace
from math import isfinite

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.dual.interior import independent_rows
from olcvx.solvers.dual.newton import require_separable
from olcvx.solvers.engine import Engine, Found
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Curve, Terms
from olcvx.solvers.spectral.with_rows import MatrixNewton

# Each row costs two matrix products in every Newton step.
_ROW_LIMIT = 300


class Spectral(Engine):
    why = "K and R depend on a symmetric matrix through its eigenvalues alone"
    why_with_rows = "K is linear rows and limits on eigenvalues, and R sees only eigenvalues"

    def __init__(self, model: Model, build: Callable[[Polyhedron, Terms], Engine]) -> None:
        shape = model.declaration.layout.shapes[0]
        if len(shape) != 2 or shape[0] != shape[1] or model.declared != shape[0] ** 2:
            raise Unsuitable
        if not (model.R.spectral or "psd" in model.curved.curved_kinds):
            raise Unsuitable
        self._side = shape[0]
        self._seen = model.R, self._on_eigenvalues(model.R)
        if self._seen[1] is None or any(terms.unread for terms in model.all_terms):
            raise Unsuitable
        side, terms = self._side, self._seen[1]
        limits, rows = _eigenvalue_limits(model, side).within(*terms.domain), _rows(model, side)
        identity = np.eye(side).ravel()
        per_trace = rows.A @ identity / side
        self._sees_trace_only = not (rows.A - np.outer(per_trace, identity)).any()
        if self._sees_trace_only:
            A = sp.csr_array(np.outer(per_trace, np.ones(side)))
            self._inner = build(
                replace(limits, A=A, b=rows.b, equal=rows.equal).simplified(), terms
            )
        elif terms.has_barrier:
            raise Unsuitable("log_det has a fast method only where K's rows see the trace alone")
        else:
            require_separable(terms)
            self._inner = MatrixNewton(rows.keeping(independent_rows(rows)), limits)
            self.why = self.why_with_rows

    def _on_eigenvalues(self, terms: Terms) -> Terms | None:
        side = self._side
        if terms.unread or terms.curves or terms.kinks or terms.coupling is not None:
            return None
        whole = np.arange(side**2).reshape(side, side)
        if np.ptp(terms.diagonal) or any(
            not np.array_equal(s.columns, whole) for s in terms.spectral
        ):
            return None
        ones = np.ones(side)
        curves = [
            Curve(s.kind, 0, np.arange(side), s.weight * ones, ones, 0 * ones)
            for s in terms.spectral
        ]
        return Terms(0 * ones, terms.diagonal[0] * ones, curves=curves)

    def _symmetric(self, flat: Array) -> Array:
        matrix = flat.reshape(self._side, self._side)
        return (matrix + matrix.T) / 2

    def minimize(self, terms: Terms, cost: Array) -> Found | None:
        if terms is not self._seen[0]:
            self._seen = terms, self._on_eigenvalues(terms)
        if (inner_terms := self._seen[1]) is None or not isfinite(cost.dot(cost)):
            return None
        matrix = self._symmetric(cost + terms.linear)
        if self._sees_trace_only:
            values, vectors = np.linalg.eigh(matrix)
            if (found := self._inner.minimize(inner_terms, values)) is not None:
                z, slopes = (_assembled(vectors, part) for part in (found.z, found.slopes))
                found = Found(z, slopes, found.gap, inner_terms.value(found.z))
        else:
            found = self._inner.minimize(inner_terms, matrix.ravel())
        if found is None or found.value is None:
            return None
        value = found.value + float(terms.linear.dot(found.z)) + terms.constant
        return Found(found.z, found.slopes + terms.linear, found.gap, value)

    def lowest(self, cost: Array) -> Array | None:
        values, vectors = np.linalg.eigh(self._symmetric(cost))
        z = self._inner.lowest(values)
        return None if z is None else _assembled(vectors, z)


def _assembled(vectors: Array, values: Array) -> Array:
    """The flat symmetric matrix with these eigenvectors and eigenvalues."""
    matrix = (vectors * values).dot(vectors.T)
    return ((matrix + matrix.T) / 2).ravel()


def _rows(model: Model, side: int) -> Polyhedron:
    """K's rows and bounds as symmetric matrices, given that K makes X symmetric."""
    own, size = model.polyhedron, side**2
    has_bound = [np.isfinite(b) & (np.arange(own.width) < size) for b in (own.lower, own.upper)]
    fixed = (own.lower == own.upper)[:size]
    # An entry that is fixed has left the rows, its mirror row included.
    is_pinned = fixed & fixed.reshape(side, side).T.ravel()
    program = own.as_program(*has_bound)
    equal = np.arange(program.b.size) < program.rows["zero"].stop
    A = program.A[:, :size]
    in_X = np.diff(A.indptr) > 0
    mirrored = sp.csr_array(A + A[:, np.arange(size).reshape(side, side).T.ravel()]) / 2
    is_mirror = in_X & equal & (program.b == 0) & (np.diff(A.indptr) == 2)
    is_mirror &= np.diff(mirrored.indptr) == 0
    pinned_pairs = (is_pinned.sum() - is_pinned[:: side + 1].sum()) // 2
    values = own.lower[:size].reshape(side, side)
    is_symmetric = (values == values.T).ravel()[is_pinned].all()
    if own.A[:, size:].nnz or is_mirror.sum() + pinned_pairs != side * (side - 1) // 2:
        raise Unsuitable
    kept = in_X & ~is_mirror
    if not is_symmetric or kept.sum() > 2 * _ROW_LIMIT or kept.sum() * size > 4e6:
        raise Unsuitable(f"K has more than {_ROW_LIMIT} linear constraints on the matrix")
    table = np.column_stack([mirrored[kept].toarray(), program.b[kept], equal[kept]])
    table, free = np.unique(table, axis=0), np.full(size, np.inf)
    return Polyhedron(-free, free, sp.csr_array(table[:, :-2]), table[:, -2], table[:, -1] > 0)


def _eigenvalue_limits(model: Model, side: int) -> Polyhedron:
    """Read each cone of K as a limit on every eigenvalue."""
    own, cones, size = model.polyhedron, model.curved, side**2
    if cones.curved_kinds not in ([], ["psd"]) or set(cones.cones.get("psd", [])) - {side}:
        raise Unsuitable
    X = np.random.default_rng(0).normal(size=(side, side))
    X = X + X.T
    # Clarabel lists a triangle by columns, with the entries off the diagonal times √2.
    j, i = np.tril_indices(side)
    packed, on_diagonal = X[i, j] * np.where(i == j, 1, np.sqrt(2)), 1.0 * (i == j)
    lower, upper, used = -np.inf, np.inf, np.zeros(own.width - size, dtype=int)
    for start in range(0, cones.b.size, i.size):
        block, b = cones.A[start : start + i.size], cones.b[start : start + i.size]
        # An added variable, as in lambda_max(X) ≤ 1, takes the bound that leaves most room.
        added = block[:, size:].toarray()
        is_used = added.any(axis=0)
        used += is_used
        shift = added[0, is_used]
        room = b[0] - shift @ np.where(
            shift < 0, own.upper[size:][is_used], own.lower[size:][is_used]
        )
        factor = block[[0], :size].sum()
        actual = np.column_stack([block[:, :size] @ X.ravel(), b, added])
        wanted = np.column_stack([factor * packed, np.outer(on_diagonal, np.r_[b[0], added[0]])])
        if (
            not factor
            or (used > 1).any()
            or not np.allclose(actual, wanted, rtol=1e-12, atol=1e-12)
        ):
            raise Unsuitable
        lower, upper = (
            (lower, min(upper, room / factor)) if factor > 0 else (max(lower, room / factor), upper)
        )
    no_rows = sp.csr_array((0, side)), np.zeros(0), np.zeros(0, dtype=bool)
    return Polyhedron(np.full(side, lower), np.full(side, upper), *no_rows)
