"""The outward normals, at a point, of the tight constraints and of each curved atom's epigraph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.expressions.verbatim.graph import Evaluation, Node, matrix_units
from olcvx.expressions.verbatim.values import dense, own_jacobian, value_of

# Within this share of its size, a constraint is tight, and two eigenvalues are equal.
_TIGHT = 1e-7
# Slopes are taken this share of an argument's size to either side, which brackets any kink.
_ASIDE = 3e-8
# The most entries in a basis of all the normals of a matrix's face.
_LARGEST_BASIS = 1_000_000
_SMOOTH = (Elementwise, cp.quad_over_lin, cp.QuadForm, cp.log_sum_exp)
_WITH_KINKS = (cp.abs, cp.maximum, cp.minimum)


class Normals(NamedTuple):
    """Rows over a graph's entries. A row's multiplier is at least 0 unless it `is_free`."""

    rows: Indices
    entries: Indices
    slopes: Array
    is_free: bool = False


@dataclass(frozen=True)
class Face:
    """A place with a continuum of normals, such as a matrix of low rank or a norm at 0.

    Given the multiplier that it is wanted to supply, shaped like `index`, `normals` picks those
    that come nearest. Given None, it also spans all the others, with free multipliers.
    """

    index: Indices
    normals: Callable[[Array | None], list[Normals]]


def of_constraints(at: Evaluation) -> Iterator[Normals | Face]:
    """Cones other than the semidefinite one give none, which can only fail a right point."""
    is_tight = at.is_live & (at.entries >= -at.tolerances(_TIGHT))
    matrices: list[Array] = []
    for rule in at.graph.rules:
        index = rule.sides[0].index
        if rule.kind != "cone":
            tight = index[(at.is_live if rule.kind == "==" else is_tight)[index]].ravel()
            yield Normals(np.arange(tight.size), tight, np.ones(tight.size), rule.kind == "==")
        elif isinstance(rule.constraint, cp.PSD) and index.ndim == 2:
            matrix, roots = at.entries[index], matrix_units(at.sizes[index]).diagonal() ** 0.5
            if any(np.array_equal(matrix, other) for other in matrices):
                continue  # as where an atom's domain repeats a constraint
            matrices.append(matrix)
            values, vectors = np.linalg.eigh((matrix + matrix.T) / np.outer(2 * roots, roots))
            if (null := (vectors / roots[:, None])[:, values <= _TIGHT]).size:
                null = np.linalg.qr(null)[0]
                yield Face(index, partial(_spectral, index, None, -null, null))


def is_entrywise(node: Node) -> bool:
    return isinstance(node.atom, Elementwise)


def is_smooth(node: Node) -> bool:
    return isinstance(node.atom, _SMOOTH) and not isinstance(node.atom, _WITH_KINKS)


def of_atom(at: Evaluation, node: Node) -> Iterator[Normals | Face]:
    """Each says that the atom's entry lies above a tangent, or below it if it is concave."""
    atom, index, arguments = node.atom, node.inputs[0].index, at.arguments(node)
    u, near = arguments[0], _TIGHT * at.sizes[index].max(initial=0)
    if isinstance(atom, Elementwise):
        places = [np.broadcast_to(node.inputs[i].index, atom.shape) for i in node.varying]
        for found, around in slopes_around(at, node):
            terms = [(each[found], row[found]) for each, row in zip(places, around, strict=True)]
            yield _tangents(node, node.index[found], terms)
    elif isinstance(atom, cp.cumsum):
        rows, ones = np.arange(index.size), np.ones(index.size)
        entries = np.r_[index, node.index[:-1], node.index]
        yield Normals(np.r_[rows, rows[1:], rows], entries, np.r_[ones, ones[1:], -ones], True)
    elif isinstance(atom, cp.max | cp.min | cp.norm_inf):
        top = at.entries[owners := _owners(node)]
        for sign in (1, -1) if isinstance(atom, cp.norm_inf) else (1,):
            is_top = np.abs(sign * u - top) <= near
            yield _tangents(node, owners[is_top], [(index[is_top], sign)])
    elif isinstance(atom, cp.Pnorm) and atom.p == 2:
        lengths = at.entries[owners := _owners(node)]
        normals = partial(_euclidean, node, owners, np.where(lengths > near, u / lengths, np.nan))
        yield from normals(None) if (lengths > near).all() else [Face(index, normals)]
    elif type(atom) in (cp.lambda_max, cp.von_neumann_entr) and index.ndim == 2:
        values, vectors = np.linalg.eigh((u + u.T) / 2)
        if isinstance(atom, cp.lambda_max):
            top = vectors[:, values >= values[-1] - near]
            yield Face(index, partial(_spectral, index, node.index, top, top))
        else:
            slopes = np.log(np.maximum(values, near * _ASIDE / _TIGHT)) + 1
            yield _whole(index, [(vectors * slopes) @ vectors.T], node.index, 1.0)
    elif isinstance(atom, cp.sigma_max | cp.normNuc):
        left, values, right = np.linalg.svd(u, full_matrices=False)
        is_nuclear = isinstance(atom, cp.normNuc)
        kept = values > near if is_nuclear else values >= values[0] - near
        pick = _nuclear if is_nuclear else _spectral
        yield Face(index, partial(pick, index, node.index, left[:, kept], right[kept].T))
    else:
        own = node.index.ravel("F")
        parts = [(np.arange(own.size), own, -np.ones(own.size))]
        for position in node.varying:
            if (table := own_jacobian(atom, arguments, position)) is None:
                return
            parts.append((table[0], node.inputs[position].index.ravel("F")[table[1]], table[2]))
        rows, entries, slopes = map(np.concatenate, zip(*parts, strict=True))
        if np.isfinite(slopes).all():
            yield Normals(rows, entries, (node.sense or 1) * slopes, not node.sense)


def slopes_around(at: Evaluation, node: Node) -> Iterator[tuple[Mask, list[Array]]]:
    """Where an entrywise atom has slopes in its varying arguments, and those slopes.

    They are central differences just to either side, or at the point where both leave the domain.
    A smooth atom of two arguments depends on their ratio, however small, so the point comes first.
    """
    shape, varying = node.index.shape, node.varying
    arguments = [np.broadcast_to(dense(u), shape) for u in at.arguments(node)]
    sizes = (at.sizes[node.inputs[i].index] + np.abs(arguments[i]) for i in varying)
    aside, is_missing = _ASIDE * reduce(np.maximum, sizes), np.ones(shape, bool)
    is_ratio = len(varying) > 1 and is_smooth(node)
    for side in (0, 1, -1) if is_ratio else (1, -1, 0):
        centre = list(arguments)
        centre[varying[0]] = arguments[varying[0]] + side * aside
        steps = (aside / 2 if side else _ASIDE**0.5 * np.abs(centre[i]) for i in varying)
        slopes = [
            _difference(node, centre, i, step) for i, step in zip(varying, steps, strict=True)
        ]
        found = np.isfinite(slopes).all(axis=0) & (is_missing | (side != 0 and not is_ratio))
        yield found, slopes
        is_missing = is_missing & ~found
        if side <= 0 and not is_missing.any():
            return


def _difference(node: Node, centre: list[Any], i: int, step: Any) -> Any:
    """The central difference quotient of an atom in its argument i."""
    high, low = centre[i] + step, centre[i] - step
    above, below = (value_of(node.atom, [*centre[:i], u, *centre[i + 1 :]]) for u in (high, low))
    return (above - below) / (high - low)


def _tangents(node: Node, own: Indices, terms: list[tuple[Indices, Any]]) -> Normals:
    """A row for each of the atom's entries in `own`, with a slope on one entry of each term."""
    terms = [*terms, (own, -1.0)]
    slopes = np.concatenate([np.broadcast_to(slope, own.shape) for _, slope in terms])
    entries = np.concatenate([index for index, _ in terms])
    rows = np.tile(np.arange(own.size), len(terms))
    return Normals(rows, entries, (node.sense or 1) * slopes, not node.sense)


def _owners(node: Node) -> Indices:
    """For each entry of a reduction's argument, the entry of the value that it goes into."""
    atom, own = node.atom, node.index
    if atom.axis is not None and not atom.keepdims and own.ndim:
        own = np.expand_dims(own, atom.axis)
    return np.broadcast_to(own, atom.args[0].shape)


def _euclidean(node: Node, owners: Indices, slopes: Array, wanted: Array | None) -> list[Normals]:
    """The subgradients of Euclidean norms. `slopes` are NaN in each norm that is 0."""
    index, own, is_zero = node.inputs[0].index, node.index.ravel("F"), np.isnan(slopes)
    groups = (owners - own[0]).ravel()

    def rows(table: Array) -> Normals:
        entries, values = np.append(index, own), np.append(table, -np.ones(own.size))
        return Normals(np.append(groups, np.arange(own.size)), entries, values)

    found = [rows(np.where(is_zero, 0, slopes))]
    if wanted is not None:
        lengths = np.bincount(groups, wanted.ravel() ** 2)[groups].reshape(index.shape) ** 0.5
        found.append(rows(np.where(is_zero, np.nan_to_num(wanted / lengths), slopes)))
    elif count := int(is_zero.sum()):
        found.append(Normals(np.arange(count), index[is_zero], np.ones(count), True))
    return found


def _whole(index: Indices, matrices: Any, own: Indices | None, slope: float = -1.0) -> Normals:
    """A row for each matrix, with this slope on the atom's `own` entry if there is one."""
    table, entries = np.reshape(matrices, (len(matrices), index.size)), index.ravel()
    if own is not None:
        table, entries = np.c_[table, np.full(len(table), slope)], np.append(entries, own)
    rows = np.repeat(np.arange(len(table)), entries.size)
    return Normals(rows, np.tile(entries, len(table)), table.ravel())


def _spectral(
    index: Indices, own: Indices | None, left: Array, right: Array, wanted: Array | None
) -> list[Normals]:
    """Normals left·S·rightᵀ, where S is positive semidefinite with trace 1 (Watson, 1992)."""
    count = left.shape[1]
    shares, spanning = [np.eye(count) / count], []
    if wanted is not None:
        block = left.T @ wanted @ right
        block = block + block.T - np.linalg.eigvalsh(block + block.T)[0] * np.eye(count)
        shares += [block / block.trace()] if block.trace() > 0 else []
    elif count > 1 and count**2 * index.size <= _LARGEST_BASIS:
        pairs = np.einsum("ai,bj->ijab", left, right)
        pairs = (pairs + pairs.swapaxes(0, 1))[np.triu_indices(count)]
        traces = 2 * np.eye(count)[np.triu_indices(count)][:, None, None]
        pairs = pairs - traces * (left @ shares[0] @ right.T)
        spanning = [_whole(index, pairs, None)._replace(is_free=True)]
    return [_whole(index, [left @ S @ right.T for S in shares], own), *spanning]


def _nuclear(
    index: Indices, own: Indices, left: Array, right: Array, wanted: Array | None
) -> list[Normals]:
    """Subgradients left·rightᵀ + W, where W is orthogonal to both and ‖W‖ ≤ 1 (Watson, 1992)."""
    base, rank = left @ right.T, left.shape[1]
    if wanted is not None:
        rest = wanted - left @ (left.T @ wanted)
        rest = rest - rest @ right @ right.T
        if rank < min(index.shape) and rest.any():
            return [_whole(index, [base, base + rest / np.linalg.norm(rest, 2)], own)]
    elif index.size**2 <= _LARGEST_BASIS:
        others = (np.linalg.svd(side)[0][:, rank:] for side in (left, right))
        pairs = np.einsum("ai,bj->ijab", *others).reshape(-1, *index.shape)
        return [_whole(index, [base], own), _whole(index, pairs, None)._replace(is_free=True)]
    return [_whole(index, [base], own)]
