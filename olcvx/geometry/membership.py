"""Which of many points lie in a set, without a solve or a CVXPY call for each."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.spatial import ConvexHull, QhullError

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import DeclarationError
from olcvx.expressions import trees
from olcvx.expressions.skeleton import Skeleton
from olcvx.sets.action_set import ActionSet

# A set that only a solver can test is enclosed between two polytopes, up to this dimension.
_HULL_DIMENSIONS = 4
# Above that dimension each point takes a solve.
_SOLVE_LIMIT = 1_000
_CHUNK = 8_192

_SLACKS: dict[type, Callable[[Array, Any], Array]] = {
    cp.constraints.Inequality: lambda values, rule: -values.max(axis=1),
    cp.NonNeg: lambda values, rule: values.min(axis=1),
    cp.constraints.Equality: lambda values, rule: -np.abs(values).max(axis=1),
    cp.Zero: lambda values, rule: -np.abs(values).max(axis=1),
    cp.PSD: lambda values, rule: _least_eigenvalue(values.reshape(-1, *rule.expr.shape)),
}


def members(K: ActionSet, points: Array, free: Indices, tolerance: float) -> Mask:
    """Which rows lie in K. They obey K's equations, given which the entries `free` fix the rest."""
    rules = trees.freeze(
        [
            *(rule for x in K.variables for rule in trees.implied_constraints(x, x)),
            *trees.domain_of(K.constraints),
            *K.constraints,
        ]
    )
    has_auxiliary = len(K.variables) > len(K.layout.variables)
    if has_auxiliary or any(type(rule) not in _SLACKS for rule in rules):
        return _by_solver(K, points, free, tolerance)
    inside = np.ones(len(points), dtype=bool)
    with np.errstate(all="ignore"):
        for rule in rules:
            skeleton, slack = Skeleton(K.layout, [rule.expr]), _SLACKS[type(rule)]
            for rows in _chunks(np.flatnonzero(inside)):
                inside[rows] = slack(skeleton.at(points[rows])[0], rule) >= -tolerance
    return inside


def _chunks(rows: Indices) -> list[Indices]:
    return [rows[start : start + _CHUNK] for start in range(0, rows.size, _CHUNK)]


def _least_eigenvalue(matrices: Array) -> Array:
    least = np.linalg.eigvalsh(matrices + matrices.mT)[..., 0] / 2
    return least.reshape(len(matrices), -1).min(axis=1)


def _by_solver(K: ActionSet, points: Array, free: Indices, tolerance: float) -> Mask:
    if free.size <= _HULL_DIMENSIONS:
        try:
            return _between_polytopes(K, points[:, free], free, tolerance)
        except QhullError:
            pass  # K is flatter than its equations say
    if len(points) > _SOLVE_LIMIT:
        raise DeclarationError(
            f"Each of the {len(points):,} grid points would need a solve to tell whether it lies "
            f"in K, and the limit is {_SOLVE_LIMIT:,}. Use a wider spacing, or declare K with "
            "inequalities in x alone."
        )
    return np.array([K.contains(K.layout.unflatten(p), tolerance=tolerance) for p in points])


def _between_polytopes(K: ActionSet, points: Array, free: Indices, tolerance: float) -> Mask:
    """Points in the hull of K's extreme points are in; those beyond a supporting plane are out."""
    inside = np.zeros(len(points), dtype=bool)
    open_rows = np.arange(len(points))
    normals = np.random.default_rng(0).normal(size=(8 * free.size, free.size))
    normals = np.vstack([normals, -normals])
    corners: list[Array] = []
    while open_rows.size:
        costs = np.zeros((len(normals), K.layout.size))
        costs[:, free] = -normals
        found = [K.geometry.lowest(cost).point[free] for cost in costs]
        corners += found
        planes = np.column_stack([normals, -np.sum(normals * found, axis=1)])
        # The two margins overlap, so that every point is decided in the end.
        open_rows = open_rows[_furthest(points[open_rows], planes)[1] <= tolerance / 2]
        if free.size < 2:
            return np.isin(np.arange(len(points)), open_rows)
        facets = ConvexHull(corners).equations
        facet, height = _furthest(points[open_rows], facets)
        inside[open_rows[height <= tolerance]] = True
        open_rows = open_rows[height > tolerance]
        normals = facets[np.unique(facet[height > tolerance]), :-1]
    return inside


def _furthest(points: Array, planes: Array) -> tuple[Indices, Array]:
    """For each point, the plane that it lies furthest beyond, and by how much."""
    which, height = np.zeros(len(points), dtype=np.intp), np.zeros(len(points))
    for rows in np.array_split(np.arange(len(points)), 1 + len(points) * len(planes) // 10**6):
        beyond = points[rows] @ planes[:, :-1].T + planes[:, -1]
        which[rows], height[rows] = beyond.argmax(axis=1), beyond.max(axis=1)
    return which, height
