"""Make tiny entries under entropy right in relative terms, where rounding hides them.

Near a vertex, rows such as those of a doubly stochastic matrix hold to rounding whatever the tiny
entries are. Eliminating the large entries leaves rows among tiny ones alone. Newton's method
then balances each row's positive part against its negative part, in logarithms.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from olcvx.layout import Array, Indices, Mask
from olcvx.solvers.ascent import TOLERANCE, Ascent, Iterate
from olcvx.solvers.response import Response

# Above this share of the largest entry, the rows' own tolerance gives an entry its digits.
_VISIBLE = 1e-5
# The most work, as rows² × columns, spent on one elimination.
_LIMIT = 3e7
# Parts of a row below this have underflowed, and need no balance.
_NEGLIGIBLE = 1e-290


class Balance:
    """Refines optima of one `Ascent`, and keeps its elimination for as long as it serves."""

    def __init__(self, ascent: Ascent) -> None:
        self._ascent = ascent
        self._basis: _Basis | None = None
        self._probe = np.random.default_rng(0).normal(size=ascent.rows.count)

    def refined(self, response: Response, point: Iterate) -> Iterate:
        """An optimum at least as good as `point`."""
        rows, z = self._ascent.rows, point.z
        if z[z.argmin()] > _VISIBLE * z[z.argmax()] or self._is_settled(point):
            return point
        work = point.work
        for _ in range(3):
            if work.sum() ** 2 * z.size > _LIMIT:
                break
            better = self._balanced(response, point, work)
            if better is None:
                break
            negative = better.multipliers < self._ascent.floor
            if negative.any():
                work = work & ~negative
                multipliers = np.where(negative, 0, point.multipliers)
                s = point.s + rows.transposed.dot(point.multipliers - multipliers)
                start = self._ascent.at(response, s, multipliers)
                if not start.error <= 2 * TOLERANCE:
                    break
                point = start
            elif better.error <= max(2 * TOLERANCE, point.error):
                point = better
                if not (better.work & ~work).any():
                    break
                work = work | better.work
            else:
                break
        return point

    def _is_settled(self, point: Iterate) -> bool:
        """Whether the residual that is left, or rounding, could move s by under 1e-8."""
        ascent = self._ascent
        solve = ascent.rows.factor(point.rate, point.work, 1e-13, 1e-300)
        if solve is None:
            return False
        ascent.solve = solve
        doubt = solve(point.residual + 1e-15 * self._probe * ascent.sizes(point.z))
        return bool(doubt.dot(doubt) < 1e-16)

    def _balanced(self, response: Response, point: Iterate, work: Mask) -> Iterate | None:
        rows = self._ascent.rows
        least, most = response.slope_limits
        s, multipliers = point.s, point.multipliers
        for attempt in range(80):
            z, _ = response.at(s)
            is_free = (least <= s) & (s <= most)
            height = np.where(is_free, s / response.entropy, -np.inf)
            basis = self._basis
            if basis is None or not basis.suits(work, height):
                basis = self._basis = _Basis(rows.sparse, rows.b, work, height)
            found = basis.newton_step(z, is_free, response.entropy)
            if found is None:
                return None
            move, miss = found
            if miss <= 1e-10:
                return self._ascent.at(response, s, multipliers)
            fall = move.dot(basis.A)
            # Stop where an entry leaves its bound, since it then outweighs the tiny ones.
            edge = np.where(s > most, most, least)
            leaving = np.where(is_free, np.inf, (s - edge) / fall)
            leaving[~(leaving > 0)] = np.inf
            # A long step may lift other entries into a row's lead, so take it in parts.
            reach = np.abs(move).max() / response.entropy.min()
            length = min(1.0 if reach <= 4 or attempt < 3 else 0.5, leaving.min())
            s = np.where(leaving <= length, edge, s - length * fall)
            multipliers = multipliers.copy()
            multipliers[basis.rows] += length * move.dot(basis.mix)
        return None


class _Basis:
    """The rows in `work`, combined so that each has one largest entry that no other row has."""

    def __init__(self, A: sp.csr_array, b: Array, work: Mask, height: Array) -> None:
        self._key = work.tobytes()
        self.rows = np.flatnonzero(work)
        count, width = self.rows.size, height.size
        table = np.hstack([A[self.rows].toarray(), b[self.rows, None], np.eye(count)])
        order = np.argsort(-height, kind="stable")
        table[:, :width] = table[:, order]
        waiting, pivots, kept, start = np.ones(count, dtype=bool), [], [], 0
        while waiting.any() and start < width:
            filled = np.abs(table[waiting, start : min(start + 64, width)]).max(axis=0) > 1e-9
            if not filled.any():
                start += 64
                continue
            start += int(filled.argmax())
            row = int(np.argmax(np.abs(table[:, start]) * waiting))
            table[row] /= table[row, start]
            others = np.flatnonzero(table[:, start])
            others = others[others != row]
            before = table[others]
            after = before - np.outer(before[:, start], table[row])
            table[others] = np.where(np.abs(after) > 1e-12 * np.abs(before), after, 0)
            waiting[row] = False
            pivots.append(order[start])
            kept.append(row)
        table = table[kept]
        self.pivots: Indices = np.array(pivots, dtype=np.intp)
        self.A = table[:, np.argsort(order)]
        self.b, self.mix = table[:, width], table[:, width + 1 :]
        self._plus, self._minus = np.maximum(self.A, 0), np.maximum(-self.A, 0)
        self._blank = np.where(self.A == 0, np.inf, 0)

    def suits(self, work: Mask, height: Array) -> bool:
        """Whether no row has an entry much larger than its pivot."""
        if work.tobytes() != self._key:
            return False
        tallest = (height - self._blank).max(axis=1)
        return bool(((tallest <= height[self.pivots] + 7) | (tallest < -700)).all())

    def newton_step(self, z: Array, is_free: Mask, weights: Array) -> tuple[Array, float] | None:
        """The move of these rows' multipliers, and the largest imbalance now."""
        moving, held = z * is_free, z * ~is_free
        level = self.b - self.A.dot(held)
        if held.any():
            level[np.abs(level) <= 1e-14 * (self._plus + self._minus).dot(np.abs(held))] = 0
        plus = self._plus.dot(moving) + np.maximum(-level, 0)
        minus = self._minus.dot(moving) + np.maximum(level, 0)
        live = np.maximum(plus, minus) > _NEGLIGIBLE
        plus, minus = np.maximum(plus, 1e-300), np.maximum(minus, 1e-300)
        imbalance = np.log(plus) - np.log(minus)
        imbalance[~live] = 0
        if (miss := float(np.abs(imbalance).max(initial=0))) <= 1e-10:
            return imbalance, miss
        shares = self._plus * (live / plus)[:, None] + self._minus * (-(live / minus))[:, None]
        jacobian = (shares * (moving / weights)).dot(self.A.T)
        jacobian.ravel()[:: plus.size + 1] += ~live + 1e-12
        _, _, move, failed = lapack.dgesv(jacobian, imbalance)
        return None if failed or not np.isfinite(move).all() else (move, miss)
