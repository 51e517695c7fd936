"""D, the range of R over K.

That is the maximum of a convex function, which no convex solver finds. Each method here puts a
concave function above R on K and maximizes that instead. Where R itself comes as high at some
point of K, the bound is exact.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.special import xlogy

from olcvx._util.arrays import Array
from olcvx.bounds.constant import Constant, at_most, unknown
from olcvx.bounds.enclosure import DENSE_LIMIT, Enclosure, Quadric, chord, is_diagonal, separable
from olcvx.errors import SolveError
from olcvx.geometry import span

_SUPPLY = (
    "Supply D, an upper bound on max R − min R over K. Against one point u, R(u) − min R will do."
)
# R is tried at every corner of the box around K up to this many entries.
_CORNERS = 12


class Ceiling(NamedTuple):
    height: float
    """An upper bound on R over K."""
    point: Array
    """A point of K where R may come close."""
    why: str


def diameter(known: Enclosure) -> Constant:
    if not known.model.declaration.R_is_in_x:
        return unknown("D", f"R uses auxiliary variables. {_SUPPLY}")
    if not known.is_bounded:
        return unknown("D", f"K is unbounded, so R need have no maximum on it. {_SUPPLY}")
    centre = known.geometry.centre
    best, attained = None, 0.0
    for height, point, why in _ceilings(known):
        if np.isfinite(height):
            attained = max(attained, _climbed(known, point, height) - centre.value)
            bound = max(height - centre.value + centre.gap, attained)
            if best is not None and float(best) <= bound:
                bound, why = float(best), best.why
            best = at_most("D", bound, attained, why)
            if best.status == "exact":
                break
    if best is None and known.R.has_barrier:
        return unknown("D", f"R grows without limit towards the edge of its domain. {_SUPPLY}")
    if best is None and not np.isfinite(known.box).all():
        why = "A box around K would take too many solves. Add bounds on x to K's constraints."
        return unknown("D", f"{why} {_SUPPLY}")
    return best or unknown("D", f"R is not finite on any simple shape around K. {_SUPPLY}")


def _climbed(known: Enclosure, point: Array, ceiling: float) -> float:
    """A value that R takes on K. As R is convex, the extreme point up its slope is no lower."""
    model, centre = known.model, known.geometry.centre
    direction = np.random.default_rng(0).normal(size=known.size)
    best, close = centre.value, 5e-7 * (ceiling - centre.value)
    for start in (point, known.highest(direction)[1]):
        height = -np.inf
        for _ in range(30):
            before, height = height, known.R_at(start)
            if not before + close < height < np.inf or best >= ceiling - close:
                break
            best = max(best, height)
            nearby = model.padded(0.999 * start + 0.001 * centre.point, model.declared)
            slope = np.nan_to_num(model.R_gradient(nearby)[: known.size], posinf=0, neginf=0)
            start = known.highest(slope)[1]
    return best


def _ceilings(known: Enclosure) -> Iterator[Ceiling]:
    if known.routes is not None:
        yield Ceiling(0.0, known.inside, "R is minus an entropy, so it is at most 0")
    if not known.R.unread:
        yield from _by_parts(known)
    if np.isfinite(known.box).all():
        yield from _by_simplex(known)
        if known.size <= _CORNERS:
            corners = np.array(list(product(*zip(*known.box, strict=True))))
            heights = np.array([known.R_at(corner) for corner in corners])
            point = known.highest(corners[heights.argmax()] - np.mean(known.box, axis=0))[1]
            yield Ceiling(heights.max(), point, "R at the corners of the box around K")


def _by_parts(known: Enclosure) -> Iterator[Ceiling]:
    """Chords go above the curves, and a multiple of a constraint bends the quadratic part down."""
    R, model = known.R, known.model
    linear, constant = R.linear[: known.size], R.constant
    why = "chords of R over the box around K"
    for term in R.spectral:
        trace = known.trace_range(term)
        if trace is None or term.kind != "entropy":
            return
        constant += term.weight * max(xlogy(end, end) for end in trace)
        why = "Σ e ln e over the eigenvalues is at most t ln t, for the trace t"
    if R.curves or R.kinks:
        ends = (model.padded(end, model.declared) for end in known.box)
        first, last = (separable(R, end)[: known.size] for end in ends)
        if not np.isfinite([first, last, *known.box]).all():
            return
        slope, intercept = chord(known.box, (first, last))
        linear, constant = linear + slope, constant + intercept.sum()
    if not known.quadratic.count_nonzero():
        height, point = known.highest(linear)
        yield Ceiling(height + constant, point, why)
        return
    for quadric, reason in _bending(known):
        # The quadric is at most 0 on K, so taking it away only raises R there.
        slope, hessian = linear - quadric.linear, quadric.hessian - known.quadratic
        with suppress(SolveError):
            height, point = _highest_concave(known, slope, hessian)
            yield Ceiling(height + constant - quadric.constant, point, reason or why)


def _bending(known: Enclosure) -> Iterator[tuple[Quadric, str]]:
    """Quadrics that hold K and curve at least as much as R's quadratic part."""
    for quadric in known.quadrics():
        if (times := _dominating(known, quadric.hessian)) is not None:
            scaled = Quadric(times * quadric.hessian, times * quadric.linear, times * quadric[2])
            yield scaled, "R over an ellipsoid that holds K"
    lower, upper = known.box
    if np.isfinite(known.box).all():
        # Σ c·(x − lower)(x − upper)/2, where Gershgorin's theorem gives the curvatures c.
        curvatures = abs(known.quadratic).sum(axis=1)
        hessian = sp.diags_array(curvatures, format="csr")
        yield (
            Quadric(hessian, -curvatures * (lower + upper) / 2, curvatures @ (lower * upper) / 2),
            "",
        )


def _dominating(known: Enclosure, hessian: sp.csr_array) -> float | None:
    """The least multiple of `hessian` that is at least R's quadratic part."""
    if is_diagonal(hessian) and known.R.coupling is None:
        curved, own = known.diagonal > 0, hessian.diagonal()
        return float(np.max(known.diagonal[curved] / own[curved])) if own[curved].all() else None
    if known.size > DENSE_LIMIT:
        return None
    try:
        return float(scipy.linalg.eigvalsh(known.quadratic.toarray(), hessian.toarray())[-1])
    except np.linalg.LinAlgError:  # the quadric is a cylinder
        return None


def _highest_concave(known: Enclosure, slope: Array, hessian: sp.csr_array) -> tuple[float, Array]:
    """The most of slope·x − ½ xᵀ·hessian·x on K, bounded by its tangent at the solver's point."""
    point = np.zeros(known.size)
    if abs(hessian).max() > 1e-12 * known.diagonal.max():
        if not is_diagonal(hessian) and known.size > DENSE_LIMIT:
            return np.inf, point
        ridge = 1e-10 * abs(hessian).max()  # so that rounding leaves it positive semidefinite
        if is_diagonal(hessian):
            metric = hessian.diagonal() + ridge
        else:
            metric = hessian.toarray() + ridge * np.eye(known.size)
        point = known.geometry.step(-slope, weight=0, penalty_weight=0, metric=metric).point
    height, extreme = known.highest(slope - hessian @ point)
    if not (slope.any() or is_diagonal(hessian)):
        # The maximum is then a whole line, along the longest axis of a centred ellipsoid.
        axis = scipy.linalg.eigh(hessian.toarray(), subset_by_index=[0, 0])[1][:, 0]
        extreme = known.highest(known.quadratic @ axis)[1]
    return height + point @ (hessian @ point) / 2, extreme


def _by_simplex(known: Enclosure) -> Iterator[Ceiling]:
    """Any convex R lies below the plane through its values at a simplex's vertices."""
    if known.size > DENSE_LIMIT:
        return
    lower, ones = known.box[0], np.ones(known.size)
    side = span.support(known.geometry, ones) - lower.sum()
    if side <= 0:
        yield Ceiling(known.R_at(lower), lower, "K is one point")
        return
    heights = np.array([known.R_at(vertex) for vertex in lower + side * np.eye(known.size)])
    # Where Σx is constant on K, the vertex at `lower` has no share in any point.
    is_flat = np.abs(known.hull.along(ones)).max() < 1e-9
    base = heights.max() if is_flat else known.R_at(lower)
    if np.isfinite([base, *heights]).all():
        slope = (heights - base) / side
        height, point = known.highest(slope)
        yield Ceiling(height - slope @ lower + base, point, "R at the vertices of a simplex")
