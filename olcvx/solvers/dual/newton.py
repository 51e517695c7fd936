"""A sum over entries on a polyhedron, by the kernel's Newton method on the multipliers."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.kernel import dual, response
from olcvx.kernel.vectors import Sparse, sparse
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.dual.interior import independent_rows, inward_multipliers, smallest_face
from olcvx.solvers.dual.response import empty_response, is_separable, load
from olcvx.solvers.dual.tiny_entries import TinyEntries
from olcvx.solvers.engine import TIE, Compiled, Engine, Found, on_free_columns
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms
from olcvx.solvers.systems import system_of

# With more products of two entries in a column than this many, and so many more for each entry,
# the general method forms its system faster.
_PRODUCTS, _PRODUCTS_PER_ENTRY = 100_000, 10
# A row's size is at least this share of the largest limit, or of 1.
_LEAST_SIZE = 1e-4
# K has room if this many steps find a point that is so far, relatively, from R's steep edges.
_TRIAL_STEPS, _ROOM = 18, 1e-8
# The first stage takes a cost of this many times entropy's weight.
_FIRST_SIZE = 3.0
# The least damping under entropy, whose rates may be tiny, and elsewhere as a share of a row.
_LEAST_DAMPING, _DAMPING_SHARE = 1e-300, 1e-14


def require_separable(terms: Terms) -> None:
    if not is_separable(terms):
        raise Unsuitable


class Box(Compiled):
    why = "K is a box, and R is a sum over entries"
    takes_limits = True
    step: Any

    def __init__(self, polyhedron: Polyhedron, terms: Terms) -> None:
        # With no term at all, a box still has its corners to offer.
        is_empty = terms.is_quadratic and not terms.diagonal.any()
        if polyhedron.b.size or not (is_empty or is_separable(terms)):
            raise Unsuitable
        self._begin(response.Separable(solve=response.on_box), polyhedron)

    def _begin(self, step: response.Separable, own: Polyhedron, answer: Any = None) -> None:
        answer = answer or empty_response(own.width)
        step.update(response=answer, cost=0 * answer.z, point=answer.z, gradient=answer.slopes)
        self.step, self._bounds = step, (own.lower, own.upper)

    def load(self, terms: Terms) -> bool:
        return load(self.step.response, terms, *self._bounds)

    def take(self, lower: Array, upper: Array, b: Array) -> bool:
        if lower is not self._bounds[0] or upper is not self._bounds[1]:
            self._bounds, self.loaded = (lower, upper), None
        return not b.size

    def lowest(self, cost: Array) -> Array | None:
        z, size = np.where(cost > 0, *self._bounds), np.abs(cost)
        is_clear = size.min(initial=np.inf) > TIE * size.max(initial=0)
        return z if is_clear and np.isfinite(z).all() else None


class DualNewton(Box):
    why = "K is a polyhedron, and R is a sum over entries"
    given: Polyhedron
    kept: Mask | None = None
    """Which rows of the `given` polyhedron these are, where that is all that was done to it."""

    def __init__(self, polyhedron: Polyhedron, terms: Terms) -> None:
        """The rows must be independent."""
        products, pairs = _products(polyhedron.A)
        rows = dual.Rows(linearize=dual.linearize, products=products)
        self._assemble(polyhedron, rows, pairs, empty_response(polyhedron.width))
        with np.errstate(all="ignore"):
            self.step.inward = inward_multipliers(polyhedron, terms)
        if self.step.inward.any():
            self.step.push = self.step.inward @ polyhedron.A

    def _assemble(
        self, own: Polyhedron, rows: dual.Rows, pairs: tuple[Indices, Indices], answer: Any
    ) -> None:
        count, width = own.A.shape
        system, (slots, pivots) = system_of(count, count, pairs)
        per_row = (
            "inward",
            "lag",
            "is_free",
            "damping",
            "move",
            "base_multipliers",
            "base_residual",
        )
        step = dual.DualNewton(
            solve=dual.solve,
            rows=rows,
            system=system,
            slots=slots,
            pivots=pivots,
            noise=np.cos(np.arange(count) ** 2),
            **{name: np.zeros(count) for name in per_row},
            **{name: np.zeros(width) for name in ("whole_cost", "last_cost", "base_s")},
        )
        self._begin(step, own, answer)
        measures = ("b", "least_sizes", "multipliers", "residual", "sizes", "is_active")
        rows.update(
            evaluate=dual.evaluate,
            response=answer,
            A=sparse(own.A),
            floors=np.where(own.equal, -np.inf, 0),
            hessian=np.zeros(slots.size),
            hessian_rows=pairs[0],
            hessian_columns=pairs[1],
            **{name: np.zeros(count) for name in measures},
        )
        self._A, self._absolute = own.A, (Sparse(), sparse(abs(own.A)))
        self._row_signs = np.sign([own.A.min(axis=1).toarray(), own.A.max(axis=1).toarray()])
        self._set_limits(own.b, own.lower)

    def _set_limits(self, b: Array, lower: Array) -> None:
        rows, sizes = self.step.rows, np.abs(b)
        self._least_size = _LEAST_SIZE * min(1.0, sizes.max() or 1.0)
        # In a row like sum(x) == 1 over x ≥ 0 nothing cancels, so b is the size of its terms.
        is_sum = b.all() and (self._row_signs * b).min() >= 0 and lower.min() >= 0
        self.step.lag += (rows.b - b) * self.step.is_warm
        rows.b[:], rows.least_sizes[:] = b, sizes + self._least_size * (not is_sum)
        rows.absolute, self._tiny_entries = self._absolute[not is_sum], TinyEntries(rows, self._A)

    def load(self, terms: Terms) -> bool:
        step, push = self.step, np.abs(self.step.push[self.step.push != 0])
        is_loaded, is_entropy = self.load_response(terms), step.response.is_entropy
        size = _FIRST_SIZE * (step.response.weights.min() if is_entropy else 1.0)
        step.first_size = min(size, 0.5 * push.min(initial=np.inf))
        step.least_damping = _LEAST_DAMPING if is_entropy else _DAMPING_SHARE * self._least_size
        return is_loaded

    def load_response(self, terms: Terms) -> bool:
        return super().load(terms)

    def minimize(self, terms: Terms, cost: Array) -> Found | None:
        step, found = self.step, super().minimize(terms, cost)
        if found or self.loaded is None or not step.is_rough:
            return found
        self._tiny_entries.refine(step.whole_cost)
        step.response.finish()
        return self.found()._replace(value=step.response.value)

    def lowest(self, cost: Array) -> Array | None:
        return None

    def has_room(self, terms: Terms) -> bool:
        """Whether a step at no cost soon finds a point of K that is well off R's steep edges."""
        step, (floor, cap) = self.step, terms.steep_bounds
        self.load(replace(terms, kinks=[], linear=0 * terms.linear))
        step.weight, step.most_cold_steps = 1.0, _TRIAL_STEPS
        step.solve()
        is_found, z, step.most_cold_steps, step.is_warm = step.is_warm, step.point, 0, False
        return is_found and np.minimum(z - floor, cap - z).min() > _ROOM * np.abs(z).max()

    def take(self, lower: Array, upper: Array, b: Array) -> bool:
        # Dependent equalities that move may come to contradict the others.
        kept = self.kept
        if kept is None or not (kept.all() or (b == self.given.b)[self.given.equal].all()):
            return False
        self._set_limits(b[kept], lower)
        return super().take(lower, upper, b[:0])


def _products(A: sp.csr_array) -> tuple[Sparse, tuple[Indices, Indices]]:
    """The upper triangle of A·diag(rates)·Aᵀ as a linear map of the rates, and its pattern."""
    columns, (count, width) = sp.csc_array(A).sorted_indices(), A.shape
    owner = np.repeat(np.arange(width), np.diff(columns.indptr))
    later = columns.indptr[owner + 1] - np.arange(owner.size)
    if later.sum() > _PRODUCTS + _PRODUCTS_PER_ENTRY * A.nnz:
        raise Unsuitable
    first = np.repeat(np.arange(owner.size), later)
    second = first + np.arange(first.size) - np.repeat(np.cumsum(later) - later, later)
    keys = columns.indices[first].astype(np.int64) * count + columns.indices[second]
    entries, slot = np.unique(keys, return_inverse=True)
    products = columns.data[first] * columns.data[second]
    matrix = sp.csr_array((products, (slot, owner[first])), (entries.size, width))
    return sparse(matrix), np.divmod(entries, count)


def dual_newton(polyhedron: Polyhedron, terms: Terms) -> Engine:
    """Where constraints together pin entries to a steep edge of R, no multipliers exist."""

    def with_room(own: Polyhedron, terms: Terms) -> Engine:
        require_separable(terms)
        if not own.b.size:
            raise Unsuitable
        engine = DualNewton(own.keeping(kept := independent_rows(own)), terms)
        if any(curve.is_steep for curve in terms.curves) and not engine.has_room(terms):
            face = smallest_face(own)
            if face is None:
                raise Unsuitable("no point inside K was found")
            return on_free_columns(_on_face, face, terms)
        engine.given, engine.kept = own, kept
        return engine

    return on_free_columns(with_room, polyhedron, terms)


def _on_face(face: Polyhedron, terms: Terms) -> Engine:
    return (
        DualNewton(face.keeping(independent_rows(face)), terms) if face.b.size else Box(face, terms)
    )
