"""Look for Karush–Kuhn–Tucker multipliers: those of tight constraints that balance a gradient."""

from contextlib import suppress
from typing import Any

import numpy as np
import qdldl
import scipy.sparse as sp
from scipy.optimize import nnls

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.expressions.verbatim.graph import Evaluation, Node, largest_terms, needed_by
from olcvx.expressions.verbatim.normals import (
    Face,
    Normals,
    is_entrywise,
    of_atom,
    of_constraints,
    slopes_around,
)

# The most entries of a table of normals that is fitted with dense algebra.
_DENSE = 20_000
# Past this many entries in the point, bounds and separable terms are taken out of the table.
_LARGE = 200
# A larger table is fitted by a primal-dual active-set method, with this ridge and most passes.
_RIDGE, _ACTIVE_SETS = 1e-11, 12
# How often the normals of faces are picked again, to suit the multipliers found.
_PICKS = 4


def balance(
    at: Evaluation, terms: list[Node], gradient: Array, held: Mask | None, share: float, size: float
) -> bool:
    """Whether multipliers balance each entry of the gradient, to this share of `size`.

    That proves the point optimal, since the problem is convex.
    """
    graph, curved = at.graph, needed_by([*at.graph.sides, *terms])
    found, count = list(of_constraints(at)), at.point.size
    if held is not None:
        entries = graph.point_index[np.flatnonzero(held)]
        found.append(Normals(np.arange(entries.size), entries, np.ones(entries.size), True))
    if count > _LARGE:
        found, curved, bounds = _presolved(at, found, curved, gradient)
    else:
        bounds = np.zeros((2, count))
    found += [each for node in curved for each in of_atom(at, node)]
    faces = [each for each in found if isinstance(each, Face)]
    columns = np.concatenate([graph.point_index, *(node.index.ravel() for node in curved)])
    sizes, worst = at.sizes[columns], np.inf
    allowed = share * (size + np.abs(gradient[columns] * sizes))
    # Each entry of the gradient may be anywhere between these two, by the bounds' multipliers.
    bounds = np.pad(bounds[:, graph.point_index], [(0, 0), (0, sizes.size - count)])
    bounds = (bounds + gradient[columns]) * sizes

    def rows(blocks: list[Any]) -> tuple[sp.csr_array, Mask]:
        table, is_free = _stacked(blocks, graph.size)
        normals = (table @ at.slopes)[:, columns]
        normals.data *= sizes[normals.indices]
        return normals, is_free

    fixed = rows([each for each in found if isinstance(each, Normals)])
    found.clear()  # on a large problem, each copy of the normals counts
    wanted: list[Array | None] = [None] * len(faces)
    for pick in range(_PICKS):
        picked = [face.normals(own) for face, own in zip(faces, wanted, strict=True)]
        tables, frees = zip(fixed, *map(rows, picked), strict=True)
        normals = sp.vstack(tables, format="csr") if faces else fixed[0]
        if not np.isfinite(normals.data).all():
            return False
        multipliers, residual = _fitted(normals, np.concatenate(frees), bounds, allowed)
        excess = float(np.max(np.abs(residual) / allowed))
        if excess <= 1 and not any(is_free.any() for is_free in frees[1:]):
            return True
        if not faces or excess > worst / 2:
            return False
        # Each face is next asked for what it has supplied, and for what is still lacking.
        worst, move = excess if pick else np.inf, np.zeros(graph.size)
        move[columns] = residual * sizes
        lacking = np.nan_to_num(at.slopes @ move / at.sizes**2)
        shares = np.split(multipliers, np.cumsum([is_free.size for is_free in frees]))[1:-1]
        wanted = [
            (_stacked(blocks, graph.size)[0].T @ share - lacking)[face.index]
            for face, blocks, share in zip(faces, picked, shares, strict=True)
        ]
    return False


def _presolved(
    at: Evaluation, found: list[Any], curved: list[Node], gradient: Array
) -> tuple[list[Any], list[Node], Array]:
    """Take out the bounds, and the objective's atoms, that each hold one variable's entry alone.

    Returns the other normals and atoms, and the least and most that these add to each slope.
    """
    slopes, bounds = at.slopes, np.zeros((2, at.point.size))
    is_single = np.diff(slopes.indptr) == 1
    is_single[is_single] = slopes.indices[slopes.indptr[:-1][is_single]] < at.point.size

    def add(entries: Indices, ends: Any) -> None:
        places = slopes.indptr[entries]
        for own, end in zip(bounds, np.sort(ends * slopes.data[places], axis=0), strict=True):
            np.add.at(own, slopes.indices[places], np.where(np.isnan(end), 0, end))

    for position, block in enumerate(found):
        if isinstance(block, Normals):
            ends = [[-np.inf if block.is_free else 0.0], [np.inf]]
            add(block.entries[is_single[block.entries]], np.array(ends))
            rest = block.entries[~is_single[block.entries]]
            found[position] = Normals(np.arange(rest.size), rest, np.ones(rest.size), block.is_free)
    inner = needed_by([*at.graph.sides, *(below for node in curved for below in node.inputs)])
    kept = {node.number for node in inner}
    for node in curved:
        entries = node.inputs[node.varying[0]].index
        is_plain = (
            is_entrywise(node) and len(node.varying) == 1 and entries.shape == node.index.shape
        )
        if node.number in kept or not (is_plain and is_single[entries].all()):
            kept.add(node.number)
            continue
        table = np.array([np.where(has, own[0], np.nan) for has, own in slopes_around(at, node)])
        ends = np.array([np.fmin.reduce(table), np.fmax.reduce(table)]) * gradient[node.index]
        if np.isnan(ends).any():
            kept.add(node.number)
        else:
            add(entries.ravel(), ends.reshape(2, -1))
    return found, [node for node in curved if node.number in kept], bounds


def chain_rule(at: Evaluation, terms: list[Node], gradient: Array) -> Array:
    """The gradient in the point alone, with each curved atom replaced by its mean tangent."""
    for node in reversed(needed_by(terms)):
        if (weights := gradient[node.index]).any():
            found = [n.normals(None)[0] if isinstance(n, Face) else n for n in of_atom(at, node)]
            table = _stacked(found, gradient.size)[0]
            own = table[:, node.index.ravel()]
            shares = abs(own) @ np.nan_to_num(weights.ravel() / own.sum(axis=0), posinf=0, neginf=0)
            gradient = gradient - at.slopes.T @ (table.T @ shares)
    return gradient[at.graph.point_index]


def _stacked(blocks: list[Normals], width: int) -> tuple[sp.csr_array, Mask]:
    """The rows as one matrix, and which of them have free multipliers."""
    blocks = [*blocks, Normals(np.zeros(1, np.intp), np.zeros(1, np.intp), np.zeros(1))]
    counts = [block.rows.max(initial=-1) + 1 for block in blocks]
    starts = np.cumsum([0, *counts])
    rows = [block.rows + start for block, start in zip(blocks, starts, strict=False)]
    where = (np.concatenate(p, dtype=np.int32) for p in (rows, [b.entries for b in blocks]))
    slopes = np.concatenate([block.slopes for block in blocks])
    table = sp.csr_array((slopes, tuple(where)), (starts[-1], width))
    return table, np.repeat([block.is_free for block in blocks], counts)


def _fitted(
    normals: sp.csr_array, is_free: Mask, bounds: Array, allowed: Array
) -> tuple[Array, Array]:
    """Multipliers that cancel a gradient between its `bounds`, and the residual left.

    A small table is fitted by nonnegative least squares, and a large one by active sets.
    """
    (count, width), (low, high) = normals.shape, bounds
    lengths = largest_terms(normals, np.ones(width), 0, count)
    lengths[lengths == 0] = np.inf
    if count * width <= _DENSE and np.array_equal(low, high):
        table, both = normals.toarray().T / lengths, np.zeros(count + is_free.sum())
        with suppress(RuntimeError):  # too many iterations
            both = nnls(np.hstack([table, -table[:, is_free]]), -low)[0]
        both[np.flatnonzero(is_free)] -= both[count:]
        return both[:count] / lengths, low + table @ both[:count]
    # An entry counts for less the wider its range, until it is found outside that.
    is_active, weights = np.isfinite(lengths), allowed.min() / (high - low + allowed.min())
    target = np.where(weights > 0, (low + high) / 2, 0)
    for _ in range(_ACTIVE_SETS):
        multipliers, weighted = np.zeros(count), normals[is_active]
        weighted.data *= weights[weighted.indices]
        if is_active.any():
            multipliers[is_active] = _least_squares(weighted, target * weights)
        misfit = (target + normals.T @ multipliers) * weights**2
        is_pressed = normals @ misfit < -allowed.min() * lengths
        is_wrong = ~is_free & (multipliers < 0)
        multipliers[is_wrong] = 0
        pull = normals.T @ multipliers
        residual = np.clip(0, low + pull, high + pull)
        if not (is_outside := np.abs(residual) > allowed).any():
            break
        before, is_active = is_active, (is_active | is_pressed) & ~is_wrong
        if (before == is_active).all():
            if (weights[is_outside] == 1).all():
                break
            target[is_outside], weights[is_outside] = (residual - pull)[is_outside], 1
    return multipliers, residual


def _least_squares(normals: sp.csr_array, gradient: Array) -> Array:
    """By the augmented system, which stays sparse beside a dense row, and two refinements."""
    (count, width), ends = normals.shape, normals.indptr[1:]
    normals.sort_indices()
    lengths = largest_terms(normals, np.ones(width), 0, count)
    lengths[lengths == 0] = 1
    # Its upper triangle: the identity, and then a column for each normal, above the ridge.
    data = np.append(np.ones(width), np.insert(-normals.data, ends, -_RIDGE * lengths**2))
    numbers = np.arange(width + count + 1, dtype=ends.dtype)
    rows = np.append(numbers[:width], np.insert(normals.indices, ends, numbers[width:-1]))
    starts = np.append(numbers[: width + 1], ends + numbers[width + 1 :])
    system, multipliers = sp.csc_matrix((data, rows, starts), (width + count,) * 2), np.zeros(count)
    try:
        factors = qdldl.Solver(system, upper=True)
    except (RuntimeError, ValueError):  # a zero pivot
        return multipliers
    for _ in range(3):
        residual = gradient + normals.T @ multipliers
        multipliers += factors.solve(np.append(residual, np.zeros(count)))[width:]
    return multipliers
