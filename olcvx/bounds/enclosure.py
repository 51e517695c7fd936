"""Simple shapes that are proved to hold K, from which the constants are bounded."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.bounds.routes import PathEntropy, path_entropy_of
from olcvx.expressions import trees
from olcvx.expressions.atoms import composition_of, record_of
from olcvx.geometry import extent, span
from olcvx.geometry.geometry import Geometry, reading_of
from olcvx.solvers.reading.reader import read_terms
from olcvx.solvers.reading.terms import Spectral, Terms

# The largest action for which matrices are factored.
DENSE_LIMIT = 2_000
# Up to this size, bounds that the declaration states are tightened by solves too.
_TIGHTENED = 60
# The most that the entries to be solved for, times the numbers in K's declaration, may come to.
_SOLVE_WORK = 5_000_000
# What is under the first is rounding, and what is under the second is a solver's error.
_ROUNDING, _SOLVER_ERROR = 1e-9, 1e-6
# A point inside K is the mean of its extremes along this many directions.
_DIRECTIONS = 4


class Quadric(NamedTuple):
    """The points with ½ xᵀ·hessian·x + linear·x + constant ≤ 0."""

    hessian: sp.csr_array
    linear: Array
    constant: float

    def box(self) -> tuple[Array, Array] | None:
        """The middle and the half-widths of an ellipsoid, or None if this is not one."""
        if is_diagonal(self.hessian) and self.hessian.diagonal().all():
            inverse = sp.diags_array(1 / self.hessian.diagonal())
        elif self.linear.size <= DENSE_LIMIT:
            values, axes = np.linalg.eigh(self.hessian.toarray())
            if values[0] <= _ROUNDING * values[-1]:
                return None
            inverse = axes / values @ axes.T
        else:
            return None
        middle = -inverse @ self.linear
        depth = max(-float(self.linear @ middle) / 2 - self.constant, 0.0)
        return middle, np.sqrt(2 * depth * inverse.diagonal())


class Enclosure:
    """What is known of one K and R at the Parameters' present values, each part on demand."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.model = reading_of(geometry)
        self.size = self.model.size
        self.R = self.model.R
        self.diagonal = self.R.diagonal[: self.size]

    def R_at(self, point: Array) -> float:
        """R at any point, and infinity outside its domain."""
        z, (lower, upper) = self.model.padded(point, self.model.declared), self.R.domain
        if (z < lower - _ROUNDING).any() or (z > upper + _ROUNDING).any():
            return np.inf
        with np.errstate(all="ignore"):
            return self.model.R_value(z)

    @cached_property
    def quadratic(self) -> sp.csr_array:
        """The Hessian of R's quadratic part."""
        return self.R.hessian()[: self.size, : self.size]

    @cached_property
    def is_bounded(self) -> bool:
        return extent.is_bounded(self.geometry)

    @cached_property
    def hull(self) -> span.Hull:
        return span.hull_of(self.geometry)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """Bounds on each entry, which stay open if closing them would take too many solves."""
        lower, upper = span.declared_box(self.geometry)
        if span.is_box(self.geometry):
            return lower, np.maximum(lower, upper)
        if self.size > _TIGHTENED:
            for middle, reach in filter(None, map(Quadric.box, self.quadrics())):
                lower, upper = np.maximum(lower, middle - reach), np.minimum(upper, middle + reach)
        entries = np.flatnonzero(np.isinf(upper - lower) | (self.size <= _TIGHTENED)).tolist()
        if len(entries) * (self.size + _coefficients(self.geometry.K.constraints)) <= _SOLVE_WORK:
            for entry in entries:
                low, high = span.reach(self.geometry, entry)
                lower[entry], upper[entry] = max(lower[entry], low), min(upper[entry], high)
        return lower, np.maximum(lower, upper)

    def highest(self, cost: Array) -> tuple[float, Array]:
        """An upper bound on cost·x over a bounded K, and a point that comes close."""
        step = self.geometry.lowest(-cost)
        return float(cost @ step.point) + step.gap, step.point

    def quadrics(self) -> Iterator[Quadric]:
        """One for each constraint of K that limits a norm or a quadratic of x."""
        layout = self.geometry.K.layout
        first, *others = layout.variables
        if first.attributes["PSD"] and first.ndim == 2 and not others:
            # The Frobenius norm of such a matrix is at most its trace.
            trace = span.support(self.geometry, np.eye(first.shape[0]).ravel())
            yield Quadric(
                2 * sp.eye_array(self.size, format="csr"), np.zeros(self.size), -(trace**2)
            )
        own = {id(variable) for variable in layout.variables}
        for rule in self.geometry.K.constraints:
            is_curved = type(rule) is cp.constraints.Inequality and not rule.expr.is_affine()
            if is_curved and rule.size == 1 and own.issuperset(map(id, rule.variables())):
                (frozen,) = trees.freeze([rule])
                terms = read_terms(layout, _as_quadratic(*frozen.args))
                if terms.is_quadratic:
                    yield Quadric(terms.hessian(), terms.linear, terms.constant)

    def trace_range(self, term: Spectral) -> tuple[float, float] | None:
        """Bounds on the trace of a spectral term's matrix, if that is symmetric all over K."""
        noise = np.random.default_rng(0).normal(size=term.columns.shape)
        probe, trace = np.zeros((2, self.size))
        probe[term.columns], trace[term.columns.diagonal()] = noise - noise.T, 1
        if (
            np.abs(self.hull.along(probe)).max() > _ROUNDING
            or abs(probe @ self.inside) > _SOLVER_ERROR
        ):
            return None
        least, most = -span.support(self.geometry, -trace), span.support(self.geometry, trace)
        return (max(least, 0.0), most) if 0 < most < np.inf else None

    @cached_property
    def inside(self) -> Array:
        """A point of K, which is not on its edge unless K is unbounded."""
        costs = np.random.default_rng(0).normal(size=(_DIRECTIONS * self.is_bounded, self.size))
        ends = [self.highest(sign * cost)[1] for cost in costs for sign in (1, -1)]
        return np.mean([self.geometry.centre.point, *ends], axis=0)

    @cached_property
    def routes(self) -> PathEntropy | None:
        return path_entropy_of(self.geometry)


def separable(R: Terms, z: Array) -> Array:
    """What each entry adds to R through its curves and kinks."""
    values = np.zeros(z.size)
    with np.errstate(all="ignore"):
        for curve in (*R.curves, *R.kinks):
            values[curve.columns] += curve.values(z)
    return values


def chord(ends: tuple[Array, Array], heights: tuple[Array, Array]) -> tuple[Array, Array]:
    """In each entry, the slope and the intercept of the line through two points."""
    (lower, upper), (first, last) = ends, heights
    slope = np.divide(last - first, upper - lower, out=np.zeros(lower.size), where=upper > lower)
    return slope, first - slope * lower


def is_diagonal(matrix: sp.csr_array) -> bool:
    return matrix.count_nonzero() == np.count_nonzero(matrix.diagonal())


def _coefficients(constraints: Iterable[cp.Constraint]) -> int:
    values = [constant.value for rule in constraints for constant in rule.constants()]
    return sum(int((value != 0).sum()) for value in values)


def _as_quadratic(side: cp.Expression, limit: cp.Expression) -> cp.Expression:
    """An expression that is at most 0 where side ≤ limit, and quadratic if `side` is a norm."""
    is_norm = record_of(side).name in ("pnorm", "norm1", "norm_inf") and limit.is_constant()
    if is_norm and (found := composition_of(side)):
        inner, p = found.argument, found.function.p
        return cp.sum_squares(inner) - cp.sum(limit) ** 2 * inner.size ** max(0, 1 - 2 / p)
    return cp.sum(side - limit)
