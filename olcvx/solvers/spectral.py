"""Sets and terms that see only a symmetric matrix's eigenvalues.

The minimizer shares its eigenvectors with the cost, which leaves a separable step on eigenvalues.
"""

from collections.abc import Callable
from math import isfinite

import numpy as np
import scipy.sparse as sp

from olcvx.layout import Array
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.engine import Engine, Found
from olcvx.solvers.model import Model
from olcvx.solvers.polyhedron import Polyhedron
from olcvx.solvers.terms import Curve, Terms


class Spectral(Engine):
    name = "eigenvalues"
    why = "K and R depend on a symmetric matrix through its eigenvalues alone"

    def __init__(self, model: Model, build: Callable[[Polyhedron, Terms], Engine]) -> None:
        shape = model.declaration.layout.shapes[0]
        if len(shape) != 2 or shape[0] != shape[1] or model.declared != shape[0] ** 2:
            raise Unsuitable
        if not (model.R.spectral or "psd" in model.curved.curved_kinds):
            raise Unsuitable
        self._side = shape[0]
        self._seen = model.R, self._on_eigenvalues(model.R)
        if self._seen[1] is None:
            raise Unsuitable
        allowed = _eigenvalue_set(model, self._side).within(*self._seen[1].domain)
        self._inner = build(allowed.simplified(), self._seen[1])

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
        values, vectors = np.linalg.eigh(self._symmetric(cost + terms.linear))
        if (found := self._inner.minimize(inner_terms, values)) is None:
            return None
        z, slopes = (self._symmetric((vectors * v).dot(vectors.T)).ravel() for v in found[:2])
        value = inner_terms.value(found.z) + float(terms.linear.dot(z)) + terms.constant
        return Found(z, slopes + terms.linear, found.gap, value)

    def lowest(self, cost: Array) -> Array | None:
        values, vectors = np.linalg.eigh(self._symmetric(cost))
        z = self._inner.lowest(values)
        return None if z is None else self._symmetric((vectors * z).dot(vectors.T)).ravel()


def _eigenvalue_set(model: Model, side: int) -> Polyhedron:
    """Read K as: X is symmetric, its trace is limited, and so is each eigenvalue."""
    own, cones, size = model.polyhedron, model.curved, side**2
    obstacle = Unsuitable("K limits more of the matrix than its trace and its eigenvalues")
    if cones.curved_kinds not in ([], ["psd"]) or set(cones.cones.get("psd", [])) - {side}:
        raise obstacle
    if (
        np.isfinite(own.lower[:size]).any()
        or np.isfinite(own.upper[:size]).any()
        or own.A[:, size:].nnz
    ):
        raise obstacle
    X = np.random.default_rng(0).normal(size=(side, side))
    X, identity = X + X.T, np.eye(side)
    A = own.A[:, :size]
    per_trace = A @ identity.ravel() / side
    mirrors = own.equal & (per_trace == 0) & (own.b == 0) & (np.diff(A.indptr) == 2)
    if mirrors.sum() != side * (side - 1) // 2 or (per_trace[~mirrors] == 0).any():
        raise obstacle
    if not np.allclose(A @ X.ravel(), per_trace * X.trace(), rtol=1e-12, atol=1e-12):
        raise obstacle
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
            raise obstacle
        lower, upper = (
            (lower, min(upper, room / factor)) if factor > 0 else (max(lower, room / factor), upper)
        )
    rows = sp.csr_array(np.outer(per_trace[~mirrors], np.ones(side)))
    return Polyhedron(
        np.full(side, lower), np.full(side, upper), rows, own.b[~mirrors], own.equal[~mirrors]
    )
