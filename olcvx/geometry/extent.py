"""How far a set reaches, and how much its regularizer grows on the way."""

from contextlib import suppress

import numpy as np
import qdldl
import scipy.sparse as sp

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, SolveError, UnboundedError
from olcvx.expressions import trees
from olcvx.geometry.geometry import Geometry, exact_sizes_of, is_R_in_x, reading_of
from olcvx.geometry.span import declared_box, is_box, reach
from olcvx.solvers.base import Step

# How many entries `widths` solves for, where the constraints do not show their range.
_MEASURED = 32
# A radius, a pivot or a rise in R is rounding if it is this share of the numbers that it came from.
_NO_RADIUS, _NO_PIVOT, _NO_RISE = 1e-7, 1e-12, 1e-9
# A cost this many times R's size shows whether R outgrows every linear cost.
_STEEP_COST = 1e3
# The search for R's largest value takes these many ascents, while each gains this share.
_ASCENTS, _LEAST_GAIN = 4, 1e-6
# R's gradient is taken this share of the way to the centre, and this far to one side of any kink.
_INWARDS, _ASIDE = 0.01, 1e-6
# This share of a generic cost settles ties, which each method would break its own way.
_TIE_BREAKER = 1e-3


def _directions(geometry: Geometry) -> list[Array]:
    """A generic cost and its opposite. Every ray of K descends for one of them."""
    cost = np.random.default_rng(0).normal(size=geometry.K.layout.size) / geometry.units
    return [cost, -cost]


def _boxed(geometry: Geometry) -> Mask:
    """The entries of x that K's linear constraints plainly hold between two bounds."""
    lower, upper = declared_box(geometry)
    return np.isfinite(lower) & np.isfinite(upper)


def is_bounded(geometry: Geometry) -> bool:
    """Whether K is bounded within R's domain."""
    return geometry.measured(_is_bounded)


def _is_bounded(geometry: Geometry) -> bool:
    if (geometry.K.oracle and geometry.K.oracle.is_bounded) or _boxed(geometry).all():
        return True
    try:
        for cost in _directions(geometry):
            geometry.lowest(cost)
    except UnboundedError:
        return False
    return True


def widths(geometry: Geometry) -> Array:
    """An estimate of how far each entry of x can range over K; infinite where it has no limit."""
    lower, upper = declared_box(geometry)
    width = upper - lower
    if is_box(geometry):
        return width
    loose = np.flatnonzero(np.isinf(width))
    measured = np.random.default_rng(0).permutation(loose)[:_MEASURED]
    found = [np.ptp(reach(geometry, entry)) for entry in measured]
    width[loose] = max(found, default=0.0)
    width[measured] = found
    return width


def radius(geometry: Geometry) -> float:
    """An estimate of how far K reaches from its centre; infinite if it is unbounded."""
    if not is_bounded(geometry):
        return np.inf
    centre = geometry.centre.point
    ends = [geometry.lowest(cost).point for cost in _directions(geometry)]
    ends += [geometry.lowest(centre - end).point for end in ends]
    farthest = max(float(np.linalg.norm(end - centre)) for end in ends)
    return farthest if farthest > _NO_RADIUS * np.linalg.norm(centre) else 1.0


def is_strongly_convex(geometry: Geometry) -> bool:
    """Whether R's quadratic part curves along every entry of x that K may leave unbounded."""
    R = reading_of(geometry).R
    loose = np.flatnonzero(~_boxed(geometry))
    if R.coupling is None or not R.diagonal[loose].all():
        return bool(R.diagonal[loose].all())
    block = R.hessian()[loose][:, loose]
    try:
        shifted = block - sp.diags_array(_NO_PIVOT * block.diagonal())
        return bool((qdldl.Solver(sp.csc_matrix(shifted)).factors()[1] > 0).all())
    except (RuntimeError, ValueError):  # a zero pivot
        return False


def require_bounded_steps(geometry: Geometry) -> None:
    """Refuse an R that some cost would outgrow along a ray of K."""
    geometry.measured(_require_bounded_steps)


def _require_bounded_steps(geometry: Geometry) -> None:
    model = reading_of(geometry)
    held = np.zeros(model.declared, dtype=bool)
    if model.R.coupling is None:
        held |= model.R.diagonal > 0
    for curve in model.R.curves:
        held[curve.columns] |= curve.kind == "entropy" or curve.power > 1
    for spectral in model.R.spectral:
        held[spectral.columns] |= spectral.kind == "entropy"
    if held[: model.size].all() or is_bounded(geometry):
        return
    for cost in _directions(geometry):
        try:
            geometry.step(
                _STEEP_COST
                * (exact_sizes_of(geometry).of_term(0) or 1.0)
                * cost
                * ~held[: model.size]
            )
        except UnboundedError:
            raise UnboundedError(
                f"The step is unbounded for some costs: K is unbounded, and the regularizer "
                f"{trees.describe(geometry.R)} does not outgrow a linear cost in every direction. "
                "Bound K, or add ol.euclidean(x) to the regularizer."
            ) from None
        except SolveError:
            continue  # a hard probe says nothing about the declaration


def range_of_R(geometry: Geometry) -> float:
    """An estimate of max R − min R on a bounded K, from R at some extreme points.

    It sets a learning rate, and is no part of any guarantee.
    """
    return geometry.measured(_range_of_R)


def _range_of_R(geometry: Geometry) -> float:
    centre, units = geometry.centre, geometry.units
    largest, R = 0.0, reading_of(geometry).R
    # On a kink of R, rounding would choose the slope. So it is taken a little to one side.
    aside = _ASIDE * units**2 * bool(R.kinks or R.unread)
    for generic in _directions(geometry):
        cost, height = generic, -np.inf
        # R is convex, so the extreme point along its gradient is at least as high.
        for _ in range(_ASCENTS):
            point, value = _pulled_in(geometry, geometry.lowest(cost), centre)
            if not height + _LEAST_GAIN * abs(value - centre.value) < value < np.inf:
                break
            height = value
            cost = (centre.point - point) / units**2
            with suppress(DeclarationError, SolveError, ValueError):
                cost = -geometry.gradient_at(
                    point + _INWARDS * (centre.point - point) + aside * generic
                )
            cost = np.where(np.isfinite(cost), cost, 0)
            cost = cost + _TIE_BREAKER * np.abs(cost * units).max() * generic
        largest = max(largest, height - centre.value)
    if largest > _NO_RISE * abs(centre.value) + 10 * centre.gap:
        return largest
    return exact_sizes_of(geometry).of_term(0) or 1.0


def _pulled_in(geometry: Geometry, extreme: Step, centre: Step) -> tuple[Array, float]:
    """An extreme point and R there, or a point just inside if R has a barrier."""
    is_finite = np.isfinite(extreme.value) and not reading_of(geometry).R.has_barrier
    if is_finite or not is_R_in_x(geometry):
        return extreme.point, extreme.value
    point = extreme.point + _INWARDS * (centre.point - extreme.point)
    model = reading_of(geometry)
    return point, model.R_value(model.padded(point, model.declared))
