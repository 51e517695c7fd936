"""Bounds on the columns and rows of a skeleton, by feasibility-based bound tightening."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx.expressions.atoms import record_of
from olcvx.expressions.layout import Layout
from olcvx.expressions.skeleton import Skeleton

COMPARISONS = (cp.constraints.Inequality, cp.constraints.Equality, cp.NonNeg, cp.NonPos, cp.Zero)
# Passes end at this many, or once no interval shrinks to this share of its width.
_PASSES, _PROGRESS = 8, 0.9
# A difference this small, beside the numbers that it came from, is rounding.
_ROUNDING = 1e-12


def sides_of(rule: cp.Constraint) -> list[cp.Expression]:
    """The expressions that a constraint holds in a cone."""
    return [rule.expr] if isinstance(rule, COMPARISONS) else list(rule.args)


class Intervals:
    """`lower` and `upper` bound the columns. `low` and `high` bound matrix @ columns + shift.

    There are rows for the sides of each constraint, each term, and each argument of a piece that
    varies. A constraint counts once it is imposed.

    >>> x = cp.Variable(2)
    >>> rule = cp.norm(2 * x - 1) <= 3
    >>> found = Intervals(Layout(x), [rule], [])
    >>> found.impose([rule])
    >>> found.lower[:2], found.upper[:2]
    (array([-1., -1.]), array([2., 2.]))
    """

    def __init__(
        self, layout: Layout, rules: Sequence[cp.Constraint], terms: Sequence[cp.Expression]
    ) -> None:
        skeleton = Skeleton(layout, [*(side for rule in rules for side in sides_of(rule)), *terms])
        self.pieces, self.cancelled = skeleton.pieces, skeleton.cancelled
        maps = [*skeleton.roots, *(a for piece in self.pieces for a in piece.arguments if a)]
        ends = np.cumsum([0, *(affine.shift.size for affine in maps)]).tolist()
        places = map(slice, ends, ends[1:])
        self.rule_rows = {id(rule): [next(places) for _ in sides_of(rule)] for rule in rules}
        self.term_rows = [next(places) for _ in terms]
        self.argument_rows = [[a and next(places) for a in p.arguments] for p in self.pieces]
        self.matrix = sp.csr_array(sp.vstack([affine.matrix for affine in maps], format="csr"))
        # SciPy keeps 64-bit indices once it has them, and they would last as long as the set.
        self.matrix.indices, self.matrix.indptr = sp.safely_cast_index_arrays(self.matrix)
        self.matrix.eliminate_zeros()
        self.shift = np.concatenate([affine.shift for affine in maps])
        self.entry_rows = np.repeat(
            np.arange(ends[-1], dtype=np.int32), np.diff(self.matrix.indptr)
        )
        self.lower, self.upper = np.full(skeleton.width, -np.inf), np.full(skeleton.width, np.inf)
        self.floor, self.ceiling = np.full(ends[-1], -np.inf), np.full(ends[-1], np.inf)
        """The limits that constraints put on rows, as against those that the columns imply."""
        self.low, self.high = self.floor.copy(), self.ceiling.copy()
        self._cones: list[cp.Constraint] = []
        for atom, columns, _ in self.pieces:
            self.lower[columns], self.upper[columns] = record_of(atom).range(atom)

    def impose(self, rules: Sequence[cp.Constraint]) -> None:
        for rule in rules:
            rows = self.rule_rows[id(rule)][0]
            if isinstance(rule, COMPARISONS) and not isinstance(rule, cp.NonNeg):
                self.ceiling[rows] = 0
            if isinstance(rule, cp.constraints.Equality | cp.Zero | cp.NonNeg | cp.SOC):
                self.floor[rows] = 0
            if isinstance(rule, cp.SOC) or (isinstance(rule, cp.PSD) and rule.expr.ndim == 2):
                self._cones.append(rule)
        with np.errstate(all="ignore"):
            before = None
            for _ in range(_PASSES):
                self._through_atoms()
                self._through_rows()
                widths = np.append(self.upper - self.lower, self.high - self.low)
                known = np.isfinite(self.lower).sum() + np.isfinite(self.upper).sum()
                if before and known == before[0] and not (widths < _PROGRESS * before[1]).any():
                    break
                before = known, widths

    def implies(self, rule: cp.Constraint) -> bool:
        """Whether the bounds so far show that an inequality holds."""
        rows = self.rule_rows[id(rule)][0]
        return isinstance(rule, cp.constraints.Inequality) and bool((self.high[rows] <= 0).all())

    def _through_rows(self) -> None:
        entries, columns, rows = self.matrix.data, self.matrix.indices, self.entry_rows
        for sign, limit, own in [(1, self.ceiling, self.low), (-1, self.floor, self.high)]:
            # With this sign the row is at most its limit, and at least the sum of `least`.
            rises = sign * entries > 0
            least = sign * entries * np.where(rises, self.lower[columns], self.upper[columns])
            endless = ~np.isfinite(least)
            least[endless] = 0
            total = np.bincount(rows, least, limit.size) + sign * self.shift
            noise = _ROUNDING * np.bincount(rows, np.abs(least), limit.size)
            unknown = np.bincount(rows, endless, limit.size)
            own[:] = sign * np.where(unknown > 0, -np.inf, total * (np.abs(total) > noise))
            room = (sign * limit - total)[rows] + least
            room[np.abs(room) <= noise[rows]] = 0
            usable = (unknown[rows] == endless) & np.isfinite(room)
            bound = sign * room / entries
            np.minimum.at(self.upper, columns[usable & rises], bound[usable & rises])
            np.maximum.at(self.lower, columns[usable & ~rises], bound[usable & ~rises])
        self.low, self.high = np.fmax(self.low, self.floor), np.fmin(self.high, self.ceiling)

    def _through_atoms(self) -> None:
        for (atom, columns, _), places in zip(self.pieces, self.argument_rows, strict=True):
            record = record_of(atom)
            for rows in filter(None, places):
                lower, upper, low = self.lower[columns], self.upper[columns], self.low[rows]
                if upper.size != low.size or not record.is_entrywise:
                    lower, upper = lower.min(), upper.max()
                self._limit(rows, *record.inverse(atom, lower, upper, low))
        for rule in self._cones:
            first, *rest = self.rule_rows[id(rule)]
            if isinstance(rule, cp.SOC):
                self._limit(rest[0], -self.high[first].max(), self.high[first].max())
                continue
            root = np.sqrt(np.abs(self.high[first].reshape(rule.expr.shape).diagonal()))
            reach = np.outer(root, root)
            self._limit(first, np.where(np.eye(root.size), 0, -reach).ravel(), reach.ravel())

    def _limit(self, rows: slice, floor: Any, ceiling: Any) -> None:
        self.floor[rows] = np.fmax(self.floor[rows], floor)
        self.ceiling[rows] = np.fmin(self.ceiling[rows], ceiling)
