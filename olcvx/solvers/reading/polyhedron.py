"""The linear constraints of a program, reduced to bounds and the rows that matter.

The reductions are those of Andersen and Andersen, "Presolving in linear programming" (1995).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import EmptySetError
from olcvx.expressions.atoms.affine import picked_rows
from olcvx.expressions.program import Program

EMPTY = (
    "K is empty: no point satisfies all of its constraints within the regularizer's domain. "
    "Loosen or remove a constraint."
)
# Two sides of a constraint count as equal within this share of their size.
_ROUNDING = 1e-13
# K is empty if a bound is broken by the first, or two parallel rows are apart by the second share.
_BROKEN, _APART = 1e-10, 1e-8
# The most passes of simplification, and of elimination.
_PASSES, _ELIMINATIONS = 20, 4


@dataclass(frozen=True)
class Polyhedron:
    """lower ≤ z ≤ upper, and Az ≤ b with equality in the rows marked `equal`."""

    lower: Array
    upper: Array
    A: sp.csr_array
    b: Array
    equal: Mask

    @classmethod
    def of(cls, program: Program) -> Self:
        count = program.rows["nonneg"].stop
        free = np.full(program.width, np.inf)
        equal = np.arange(count) < program.rows["zero"].stop
        A = program.A if count == program.b.size else program.A[:count]
        return cls(-free, free, A, program.b[:count], equal)

    @property
    def width(self) -> int:
        return self.lower.size

    @property
    def entry_rows(self) -> Indices:
        """The row of each entry that A stores."""
        return np.arange(self.b.size).repeat(self.A.indptr[1:] - self.A.indptr[:-1])

    def reach(self) -> list[Any]:
        """The least and the most of each row within the bounds, then the bounds that give each."""
        rows, rises = self.entry_rows, self.A.data > 0
        low, high = self.lower[self.A.indices], self.upper[self.A.indices]
        ends = [np.where(rises, low, high), np.where(rises, high, low)]
        return [np.bincount(rows, self.A.data * end, self.b.size) for end in ends] + ends

    def keeping(self, rows: Mask) -> Self:
        if rows.all():
            return self
        A = picked_rows(self.A, np.flatnonzero(rows))
        return replace(self, A=A, b=self.b[rows], equal=self.equal[rows])

    def with_rows(self, A: sp.csr_array, b: Array, *, equal: bool = False) -> Self:
        """This polyhedron and the rows Az ≤ b, or Az = b."""
        A, marks = sp.vstack([self.A, A], format="csr"), np.full(b.size, equal)
        return replace(self, A=A, b=np.append(self.b, b), equal=np.append(self.equal, marks))

    def within(self, lower: Array, upper: Array) -> Self:
        """This polyhedron with further bounds on its first columns."""
        free = np.full(self.width - lower.size, np.inf)
        return replace(
            self,
            lower=np.maximum(self.lower, np.concatenate([lower, -free])),
            upper=np.minimum(self.upper, np.concatenate([upper, free])),
        )

    def face(self, at_lower: Mask, at_upper: Mask, tight: Mask) -> Self:
        return replace(
            self,
            lower=np.where(at_upper, self.upper, self.lower),
            upper=np.where(at_lower, self.lower, self.upper),
            equal=self.equal | tight,
        )

    def as_program(self, has_lower: Mask, has_upper: Mask) -> Program:
        """Rows in the order: equalities, fixed entries, inequalities, lower and upper bounds."""
        fixed = self.lower == self.upper
        low, high = has_lower & ~fixed, has_upper & ~fixed
        columns = np.concatenate([fixed.nonzero()[0], low.nonzero()[0], high.nonzero()[0]])
        signs = np.repeat([1.0, -1.0, 1.0], [fixed.sum(), low.sum(), high.sum()])
        b = np.concatenate([self.b, self.lower[fixed], -self.lower[low], self.upper[high]])
        equal = np.concatenate([self.equal, np.arange(signs.size) < fixed.sum()])
        order = np.argsort(~equal, kind="stable")
        rows = np.argsort(order)[np.append(self.entry_rows, np.arange(self.b.size, b.size))]
        entries = np.append(self.A.data, signs), (rows, np.append(self.A.indices, columns))
        cones = {"zero": [int(equal.sum())], "nonneg": [int((~equal).sum())]}
        A = sp.csr_array(entries, (b.size, self.width))
        return Program(A, b[order], cones, np.zeros(self.width))

    @cached_property
    def implied_bounds(self) -> tuple[Array, Array]:
        """The bounds that follow from one row, and the other entries' bounds in it."""
        rows = self.entry_rows
        mirrored = self.equal[rows]  # an equality is also the opposite inequality
        entries = np.concatenate([self.A.data, -self.A.data[mirrored]])
        columns = np.concatenate([self.A.indices, self.A.indices[mirrored]])
        rows = np.concatenate([rows, rows[mirrored] + self.b.size])
        b = np.concatenate([self.b, -self.b])
        rises = entries > 0
        least = entries * np.where(rises, self.lower[columns], self.upper[columns])
        endless = np.isinf(least)
        least[endless] = 0
        others = np.bincount(rows, least, b.size)[rows] - least
        known = np.bincount(rows, endless, b.size)[rows] == endless
        limit = (b[rows] - others) / entries
        lower, upper = np.full(self.width, -np.inf), np.full(self.width, np.inf)
        np.maximum.at(lower, columns[known & ~rises], limit[known & ~rises])
        np.minimum.at(upper, columns[known & rises], limit[known & rises])
        return lower, upper

    @cached_property
    def needed_upper(self) -> Array:
        """The upper bounds, without those that one row and the lower bounds imply."""
        if not self.b.size or np.isinf(self.upper).all():
            return self.upper
        _, implied = replace(self, upper=np.full(self.width, np.inf)).implied_bounds
        return np.where(implied <= self.upper, np.inf, self.upper)

    def simplified(self) -> "Polyhedron":
        """The same set, with each row scaled to a largest entry near 1, and none that is idle."""
        if (self.b == -np.inf).any() or np.isinf(self.b[self.equal]).any():
            raise EmptySetError(EMPTY)
        current = self.keeping(np.isfinite(self.b))
        for _ in range(_PASSES):
            current = _without_fixed(_without_short_rows(_without_fixed(current)))
            reduced = _without_settled_rows(_without_short_rows(current))
            if reduced is current:
                break
            current = reduced
        else:
            current = _without_short_rows(_without_fixed(current))
        return _without_repeats(_normalized(current))

    def elimination(self, spare: Mask) -> tuple["Polyhedron", sp.csr_array]:
        """Project out those `spare` columns that only pass a bound on, as in max(x) ≤ 1.

        A column that this removes is left fixed at 0. The matrix maps the old b to the new.
        """
        current, mix = self, sp.eye_array(self.b.size, format="csr")
        for _ in range(_ELIMINATIONS * bool(spare.any())):
            A = current.A.tocoo()
            rises = A.data > 0
            count = [np.bincount(A.col[side], minlength=self.width) for side in (rises, ~rises)]
            length = np.diff(current.A.indptr)[A.row]
            lone = np.where(rises, count[0][A.col], count[1][A.col]) == 1
            passes = np.bincount(A.col[lone & (length <= 2)], minlength=self.width) > 0
            chosen = spare & passes & (np.bincount(A.col, current.equal[A.row], self.width) == 0)
            # Of two chosen columns in one row, only the earlier goes in this pass.
            earliest = np.full(current.b.size, self.width)
            np.minimum.at(earliest, A.row[chosen[A.col]], A.col[chosen[A.col]])
            chosen[A.col[A.col > earliest[A.row]]] = False
            if not chosen.any():
                break
            current, further = _fourier_motzkin(current, chosen)
            mix = further @ mix
        return current, mix


def _fourier_motzkin(own: Polyhedron, chosen: Mask) -> tuple[Polyhedron, sp.csr_array]:
    part = own.A[:, chosen]
    entry = part.sum(axis=1)
    pairs = sp.coo_array((part > 0).astype(float) @ (part < 0).T.astype(float))
    up, down = pairs.row, pairs.col
    index = np.arange(up.size)
    mix = sp.csr_array(
        (np.r_[1 / entry[up], -1 / entry[down]], (np.r_[index, index], np.r_[up, down])),
        (up.size, own.b.size),
    )
    mix = sp.vstack([sp.eye_array(own.b.size, format="csr")[entry == 0], mix], format="csr")
    A = sp.csr_array(mix @ own.A @ sp.diags_array((~chosen).astype(float)))
    A.eliminate_zeros()
    A.sort_indices()
    lower, upper = np.where(chosen, 0, [own.lower, own.upper])
    return Polyhedron(lower, upper, A, mix @ own.b, np.r_[own.equal[entry == 0], up < 0]), mix


def _without_fixed(own: Polyhedron) -> Polyhedron:
    crossing = own.lower - own.upper
    near = np.isfinite(crossing) & (np.abs(crossing) <= _ROUNDING * np.abs(own.lower))
    if (crossing[~near] > _BROKEN).any():
        raise EmptySetError(EMPTY)
    fixed = near | (crossing > 0)
    if not fixed.any() and own.A.data.all():
        return own
    values = np.where(fixed, own.lower, 0)
    b = own.b - own.A @ values
    b[np.abs(b) <= _ROUNDING * np.abs(own.b)] = 0
    A = own.A.copy()
    A.data[fixed[A.indices]] = 0
    A.eliminate_zeros()
    return replace(own, upper=np.where(fixed, own.lower, own.upper), A=A, b=b)


def _without_short_rows(own: Polyhedron) -> Polyhedron:
    """Turn rows of one entry into bounds."""
    length = np.diff(own.A.indptr)
    if (length > 1).all():
        return own
    if np.any((length == 0) & (np.where(own.equal, np.abs(own.b), -own.b) > _BROKEN)):
        raise EmptySetError(EMPTY)
    single = length == 1
    first = own.A.indptr[:-1][single]
    column, entry = own.A.indices[first], own.A.data[first]
    limit = own.b[single] / entry + 0.0  # the sum turns -0.0 into 0.0
    lower, upper = own.lower.copy(), own.upper.copy()
    floors, caps = own.equal[single] | (entry < 0), own.equal[single] | (entry > 0)
    np.maximum.at(lower, column[floors], limit[floors])
    np.minimum.at(upper, column[caps], limit[caps])
    return replace(own.keeping(length > 1), lower=lower, upper=upper)


def _without_settled_rows(own: Polyhedron) -> Polyhedron:
    """Drop rows that the bounds imply, and fix the entries of rows that leave no room."""
    rows, columns, (least, most, *ends) = own.entry_rows, own.A.indices, own.reach()
    margin = _ROUNDING * np.abs(own.b)
    at_least = np.abs(least - own.b) <= margin
    at_most = own.equal & (np.abs(most - own.b) <= margin)
    settled = at_least | at_most | (~own.equal & (most <= own.b + margin))
    if not settled.any():
        return own
    lower, upper = own.lower.copy(), own.upper.copy()
    for is_tight, end in zip([at_least, at_most], ends, strict=True):
        forced = is_tight[rows]
        np.maximum.at(lower, columns[forced], end[forced])
        np.minimum.at(upper, columns[forced], end[forced])
    return replace(own.keeping(~settled), lower=lower, upper=upper)


def _normalized(own: Polyhedron) -> Polyhedron:
    if not own.b.size:
        return own
    # Powers of two scale without rounding.
    scale = np.exp2(-np.rint(np.log2(np.maximum.reduceat(np.abs(own.A.data), own.A.indptr[:-1]))))
    if (scale == 1).all():
        return own
    entries = own.A.data * scale[own.entry_rows], own.A.indices, own.A.indptr
    return replace(own, A=sp.csr_array(entries, own.A.shape), b=scale * own.b)


def _without_repeats(own: Polyhedron) -> Polyhedron:
    """Among rows that are multiples of each other keep the tightest; opposites may meet."""
    if own.b.size < 2:
        return own
    first, second = (own.A @ np.random.default_rng(0).normal(size=(own.width, 2))).T
    length = np.hypot(first, second) * np.sign(first)
    angle = np.arctan(second / first)
    order = np.argsort(angle)
    if (is_apart := np.diff(angle[order]) > _ROUNDING).all():
        return own
    own = replace(own, A=own.A.sorted_indices())
    runs = np.split(order, np.flatnonzero(is_apart) + 1)
    keep, equal = np.ones(own.b.size, bool), own.equal.copy()
    for rows in (np.sort(run) for run in runs if run.size > 1):
        starts, counts = own.A.indptr[rows], own.A.indptr[rows + 1] - own.A.indptr[rows]
        if np.ptp(counts):
            continue
        at = starts[:, None] + np.arange(counts[0])
        columns, unit = own.A.indices[at], own.A.data[at] / length[rows, None]
        if (columns != columns[0]).any() or abs(unit - unit[0]).max() > _ROUNDING * abs(unit).max():
            continue
        level = own.b[rows] / length[rows]
        caps = np.where(equal[rows] | (length[rows] > 0), level, np.inf)
        floors = np.where(equal[rows] | (length[rows] < 0), level, -np.inf)
        room, margin = caps.min() - floors.max(), _ROUNDING * np.abs(level).max()
        if room < -_APART * max(np.abs(level).max(), 1):
            raise EmptySetError(EMPTY)
        if room < -margin:
            continue  # so close that the solver decides whether the set is empty
        keep[rows] = False
        keep[rows[caps.argmin()]] = np.isfinite(caps.min())
        if room <= margin:
            equal[rows[caps.argmin()]] = True
        elif np.isfinite(floors.max()):
            keep[rows[floors.argmax()]] = True
    return replace(own, equal=equal).keeping(keep)
