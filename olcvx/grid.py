"""A regular grid inside a declared set."""

from decimal import Decimal
from math import ceil, floor, log10, prod
from typing import NamedTuple

import numpy as np
import scipy.linalg

from olcvx import span
from olcvx.errors import DeclarationError
from olcvx.layout import Array, Indices, Mask
from olcvx.membership import members
from olcvx.sets import ActionSet

GRID_LIMIT = 1_000_000
# Once past the limit, no more than this many axes are measured just to say by how much.
_COUNTED_AXES = 64


class Grid(NamedTuple):
    points: Array
    """Flat points, one a row."""
    free: Indices
    """The entries along which the grid runs. K's equations give the others."""
    tolerance: float

    def within(self, K: ActionSet) -> Mask:
        return members(K, self.points, self.free, self.tolerance)


def grid_in(K: ActionSet, spacing: float) -> Grid:
    """Cut the box around K into equal cells no wider than `spacing`, and keep the centres in K.

    Centres would miss most of a flat set such as a simplex, so there it is the cells' corners.
    """
    geometry = K._geometry
    hull = span.hull_of(geometry)
    is_flat = len(hull.normals) > 0
    pivots = scipy.linalg.qr(hull.normals, mode="r", pivoting=True)[1] if is_flat else np.arange(0)
    bound = pivots[: len(hull.normals)]
    free = np.setdiff1d(np.flatnonzero(~hull.fixed), bound)
    axes = _axes(K, free, spacing, corners=is_flat)

    anchor = geometry._lowest(np.zeros(K.layout.size)).point
    points = np.tile(anchor, (prod(map(len, axes)), 1))
    stride = len(points)
    for entry, axis in zip(free, axes, strict=True):
        stride //= len(axis)
        points[:, entry] = axis[np.arange(len(points)) // stride % len(axis)]
    if is_flat:
        slopes = np.linalg.solve(hull.normals[:, bound], hull.normals[:, free])
        points[:, bound] -= (points - anchor)[:, free] @ slopes.T
        # Rounding must not carry a point on K's edge out of a loss's domain.
        clipped = np.clip(points, *span.declared_box(geometry))
        points = np.where(np.abs(clipped - points) <= 1e-9 * spacing, clipped, points)

    grid = Grid(points, free, 1e-7 * min(spacing, 1.0))
    inside = grid.within(K)
    if not inside.any():
        raise DeclarationError(
            f"No point of the grid with spacing {spacing:g} lies in K. Use a finer spacing."
        )
    return grid._replace(points=points[inside])


def _axes(K: ActionSet, free: Indices, spacing: float, *, corners: bool) -> list[Array]:
    geometry = K._geometry
    is_box = span.is_box(geometry)
    lower, upper = span.declared_box(geometry)
    ranges, needed = [], 1
    for position, entry in enumerate(free):
        if needed > GRID_LIMIT and position >= _COUNTED_AXES and not is_box:
            raise _too_many(needed, spacing, "at least ")
        low, high = (lower[entry], upper[entry]) if is_box else span.reach(geometry, entry)
        if not np.isfinite(high - low):
            raise DeclarationError(
                f"K is unbounded along entry {entry} of x, so a grid in it has no end. Bound K."
            )
        if not is_box and high > low:  # without the solver's noise
            low, high = (round(end, 6 - floor(log10(high - low))) for end in (low, high))
        cells = max(1, ceil(Decimal(high - low) / Decimal(spacing) * Decimal(1 - 1e-12)))
        if corners and high <= low:
            cells = 0
        ranges.append((low, high, cells))
        needed *= cells + corners
    if needed > GRID_LIMIT:
        raise _too_many(needed, spacing, "")
    if corners:
        return [np.linspace(low, high, cells + 1) for low, high, cells in ranges]
    return [low + (high - low) * (np.arange(cells) + 0.5) / cells for low, high, cells in ranges]


def _too_many(needed: int, spacing: float, qualifier: str) -> DeclarationError:
    count = f"{needed:,}" if needed < 10**21 else f"{Decimal(needed):.2e}"
    return DeclarationError(
        f"A grid with spacing {spacing:g} over the box around K would need {qualifier}{count} "
        f"points, and the limit is {GRID_LIMIT:,}. Use a wider spacing or, if the losses are "
        "convex, RFTL, which needs no grid."
    )
