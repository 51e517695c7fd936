"""Look for Karush–Kuhn–Tucker multipliers: those of tight constraints that balance a gradient."""

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.optimize import nnls

from olcvx._util.arrays import Array, Mask
from olcvx.expressions.verbatim.graph import Evaluation, Node, largest_terms, needed_by
from olcvx.expressions.verbatim.normals import Face, Normals, of_atom, of_constraints

# The most entries of a table of normals that is fitted with dense algebra.
_DENSE = 20_000
# A larger table is fitted by a primal-dual active-set method, with this ridge and most passes.
_RIDGE, _ACTIVE_SETS = 1e-11, 12
# How often the normals of faces are picked again, to suit the multipliers found.
_PICKS = 4


def balance(
    at: Evaluation, terms: list[Node], gradient: Array, allowed: Array, held: Mask | None
) -> bool:
    """Whether multipliers leave at most `allowed` of each entry of gradient·size unbalanced.

    That proves the point optimal, since the problem is convex.
    """
    graph, curved = at.graph, needed_by(at, terms)
    found = [*of_constraints(at), *(each for node in curved for each in of_atom(at, node))]
    fixed = [each for each in found if isinstance(each, Normals)]
    faces = [each for each in found if isinstance(each, Face)]
    if held is not None:
        entries = graph.point_index[np.flatnonzero(held)]
        fixed.append(Normals(np.arange(entries.size), entries, np.ones(entries.size), True))
    columns = np.concatenate([graph.point_index, *(node.index.ravel() for node in curved)])
    sizes = at.sizes[columns]
    slopes = sp.csr_array(at.slopes[:, columns] * sizes)
    gradient, allowed, worst = gradient[columns] * sizes, allowed[columns], np.inf
    wanted: list[Array | None] = [None] * len(faces)
    for pick in range(_PICKS):
        groups = [fixed, *(face.normals(own) for face, own in zip(faces, wanted, strict=True))]
        table, is_free, owners = _stacked(groups, graph.size)
        normals = sp.csr_array(table @ slopes)
        if not np.isfinite(normals.data).all():
            return False
        multipliers = _fitted(normals, is_free, gradient, allowed)
        residual = gradient + normals.T @ multipliers
        excess = float(np.max(np.abs(residual) / allowed))
        if excess <= 1 and not is_free[owners > 0].any():
            return True
        if not faces or excess > worst / 2:
            return False
        worst = excess if pick else np.inf
        lengths = largest_terms(slopes, np.ones(sizes.size), 0, graph.size)
        lacking = np.nan_to_num(slopes @ residual / lengths**2)
        wanted = [
            (table.T @ (multipliers * (owners == owner)) - lacking)[face.index]
            for owner, face in enumerate(faces, 1)
        ]
    return False


def chain_rule(at: Evaluation, terms: list[Node], gradient: Array) -> Array:
    """The gradient in the point alone, with each curved atom replaced by its mean tangent."""
    for node in reversed(needed_by(at, terms)):
        if (weights := gradient[node.index]).any():
            found = [n.normals(None)[0] if isinstance(n, Face) else n for n in of_atom(at, node)]
            table = _stacked([found], gradient.size)[0]
            own = table[:, node.index.ravel()]
            shares = abs(own) @ np.nan_to_num(weights.ravel() / own.sum(axis=0), posinf=0, neginf=0)
            gradient = gradient - at.slopes.T @ (table.T @ shares)
    return gradient[at.graph.point_index]


def _stacked(groups: list[list[Normals]], width: int) -> tuple[sp.csr_array, Mask, Array]:
    """The rows as one matrix, which of them have free multipliers, and the group of each."""
    listed = [(owner, each) for owner, group in enumerate(groups) for each in group]
    listed.append((0, Normals(np.zeros(1, np.intp), np.zeros(1, np.intp), np.zeros(1))))
    owners, blocks = zip(*listed, strict=True)
    counts = [block.rows.max(initial=-1) + 1 for block in blocks]
    starts = np.cumsum([0, *counts])
    rows = np.concatenate([b.rows + start for b, start in zip(blocks, starts, strict=False)])
    entries, slopes = (np.concatenate(part) for part in list(zip(*blocks, strict=True))[1:3])
    table = sp.csr_array((slopes, (rows, entries)), (starts[-1], width))
    return table, np.repeat([block.is_free for block in blocks], counts), np.repeat(owners, counts)


def _fitted(normals: sp.csr_array, is_free: Mask, gradient: Array, allowed: Array) -> Array:
    """The multipliers that leave the least residual, by nonnegative least squares."""
    count, width = normals.shape
    lengths = largest_terms(normals, np.ones(width), 0, count)
    lengths[lengths == 0] = np.inf
    if count * width <= _DENSE:
        table = normals.toarray().T / lengths
        try:
            both = nnls(np.hstack([table, -table[:, is_free]]), -gradient)[0]
        except RuntimeError:  # too many iterations
            return np.zeros(count)
        both[np.flatnonzero(is_free)] -= both[count:]
        return both[:count] / lengths
    normals = sp.csr_array(normals / lengths[:, None])
    is_active = np.isfinite(lengths)
    for _ in range(_ACTIVE_SETS):
        multipliers = np.zeros(count)
        multipliers[is_active] = _least_squares(normals[is_active], gradient)
        pressures = normals @ (gradient + normals.T @ multipliers)
        is_wrong = ~is_free & (multipliers < 0)
        multipliers[is_wrong] = 0
        if (np.abs(gradient + normals.T @ multipliers) <= allowed).all():
            break
        before, is_active = is_active, (is_active | (pressures < -allowed.min())) & ~is_wrong
        if (before == is_active).all():
            break
    return multipliers / lengths


def _least_squares(normals: sp.csr_array, gradient: Array) -> Array:
    """By the augmented system, which stays sparse beside a dense row, and two refinements."""
    count, width = normals.shape
    blocks = [[sp.eye_array(width), -normals.T], [None, -_RIDGE * sp.eye_array(count)]]
    multipliers = np.zeros(count)
    try:
        factors = qdldl.Solver(sp.csc_matrix(sp.block_array(blocks)), upper=True)
    except (RuntimeError, ValueError):  # a zero pivot
        return multipliers
    for _ in range(3):
        residual = gradient + normals.T @ multipliers
        multipliers += factors.solve(np.append(residual, np.zeros(count)))[width:]
    return multipliers
