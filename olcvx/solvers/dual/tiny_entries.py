"""Make tiny entries under entropy right in relative terms, where rounding hides them.

Near a vertex, rows such as those of a doubly stochastic matrix hold to rounding whatever the tiny
entries are. Eliminating the large entries leaves rows among tiny ones alone. Newton's method
then balances each row's positive part against its negative part, in logarithms.
"""

from math import log
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.kernel.dual import AT_WORST, TOLERANCE, Rows

# A row is balanced anew if its largest entry is below this share.
_SMALL = 1e-3
# The most rows, and the most work as rows² × columns, of one elimination.
_ROW_LIMIT, _WORK_LIMIT = 300, 5e8
# Parts of a row below this have underflowed, and need no balance.
_NEGLIGIBLE = 1e-290
# The logarithms of a row's two parts are to agree this well.
_BALANCED = 1e-10
# A sum that is this share of its terms has cancelled.
_CANCELLED = 1e-12


class TinyEntries:
    """Refines the kernel's optima in place, and keeps its elimination for as long as it serves."""

    def __init__(self, rows: Rows, A: sp.csr_array) -> None:
        self._rows, self._A = rows, A
        self._basis: _Basis | None = None
        self._key = b""

    def refine(self, cost: Array) -> None:
        """Leave an optimum that is at least as good as the one there is."""
        rows, s = self._rows, self._rows.response.s
        first = best = s.copy(), rows.multipliers.copy()
        active = rows.is_active > 0
        for _ in range(3):
            is_large = active.sum() > _ROW_LIMIT or active.sum() ** 2 * s.size > _WORK_LIMIT
            if is_large or not self._balance(active):
                break
            if (negative := rows.multipliers < rows.floors).any():
                active, released = active & ~negative, best[1] * negative
                self._go(best[0] + released @ self._A, best[1] - released)
            if not rows.error <= AT_WORST:
                break
            best = s.copy(), rows.multipliers.copy()
            if not negative.any():
                if not rows.is_active[~active].any():
                    break
                active = active | (rows.is_active > 0)
        # A long detour can spoil s = −cost − Aᵀλ by rounding.
        drift, size = best[1] @ self._A + cost + best[0], np.linalg.norm([cost, best[0]])
        self._go(*best if np.linalg.norm(drift) <= 2 * TOLERANCE + 2e-15 * size else first)

    def _go(self, s: Array, multipliers: Array) -> None:
        self._rows.response.s[:], self._rows.multipliers[:] = s, multipliers
        self._rows.evaluate()

    def _balance(self, active: Mask) -> bool:
        response, small = self._rows.response, None
        s, weights, ceiling = response.s, response.weights, log(_SMALL * response.z.max())
        least, most = response.least_slopes, response.most_slopes
        for attempt in range(80):
            is_free = (least <= s) & (s <= most)
            height = np.where(is_free, s / weights - 1, -np.inf)
            if small is None or not small.is_led_by_pivots(height):
                small = self._small_rows(active, height, ceiling)
            if (found := small.newton_step(response.z, is_free, weights)) is None:
                return False
            move, miss = found
            if miss <= _BALANCED:
                return True
            fall = move.dot(small.A)
            # Stop where an entry leaves its bound, since it then outweighs the tiny ones.
            edge = np.where(s > most, most, least)
            leaving = np.where(is_free, np.inf, (s - edge) / fall)
            leaving[~(leaving > 0)] = np.inf
            # A long step may lift other entries into a row's lead, so take it in parts.
            reach = np.abs(move).max() / weights.min()
            length = min(1.0 if reach <= 4 or attempt < 3 else 0.5, leaving.min())
            multipliers = self._rows.multipliers + length * move.dot(small.mix)
            self._go(np.where(leaving <= length, edge, s - length * fall), multipliers)
        return False

    def _small_rows(self, active: Mask, height: Array, ceiling: float) -> "_Basis":
        """The combined rows whose entries are all small. The others are right already."""
        if self._basis is not None and self._key == active.tobytes():
            small = self._basis.below(ceiling, height)
            if small.is_led_by_pivots(height):
                return small
        whole = np.column_stack([self._A[active].toarray(), self._rows.b[active]])
        self._key, self._basis = active.tobytes(), _eliminated(whole, active, height)
        return self._basis.below(ceiling, height)


class _Basis(NamedTuple):
    """The rows Az = b, mixed from the polyhedron's so that each has a pivot that no other has."""

    A: Array
    b: Array
    mix: Array
    pivots: Indices

    def below(self, ceiling: float, height: Array) -> "_Basis":
        rows = np.flatnonzero(height[self.pivots] < ceiling)
        return _Basis(self.A[rows], self.b[rows], self.mix[rows], self.pivots[rows])

    def is_led_by_pivots(self, height: Array) -> bool:
        """Whether no row has an entry much larger than its pivot."""
        ceilings = np.maximum(height[self.pivots] + 7, -700)
        return not self.A[height > ceilings[:, None]].any()

    def newton_step(self, z: Array, is_free: Mask, weights: Array) -> tuple[Array, float] | None:
        """The move of these rows' multipliers, and the largest imbalance now."""
        rising = np.maximum(self.A, 0)
        falling, moving, level = rising - self.A, z * is_free, self.b
        if (held := z - moving).any():
            level = level - self.A.dot(held)
            level[np.abs(level) <= 1e-14 * (rising + falling).dot(np.abs(held))] = 0
        plus = rising.dot(moving) + np.maximum(-level, 0)
        minus = falling.dot(moving) + np.maximum(level, 0)
        live = np.maximum(plus, minus) > _NEGLIGIBLE
        plus, minus = np.maximum(plus, 1e-300), np.maximum(minus, 1e-300)
        imbalance = (np.log(plus) - np.log(minus)) * live
        if (miss := float(np.abs(imbalance).max(initial=0))) <= _BALANCED:
            return imbalance, miss
        shares = rising * (live / plus)[:, None] - falling * (live / minus)[:, None]
        jacobian = (shares * (moving / weights)).dot(self.A.T)
        jacobian.ravel()[:: plus.size + 1] += ~live + 1e-12
        _, _, move, failed = lapack.dgesv(jacobian, imbalance)
        return None if failed or not np.isfinite(move).all() else (move, miss)


def _eliminated(whole: Array, active: Mask, height: Array) -> _Basis:
    """Gauss-Jordan elimination on the active rows [A | b], with the tallest columns as pivots."""
    order = np.argsort(-height, kind="stable")
    mix, waiting = np.eye(len(whole)), np.ones(len(whole))
    pivots: dict[int, int] = {}
    # The mix alone is carried along, and applied to a few columns at a time.
    for columns in np.array_split(order, order.size // 64 + 1):
        table = np.hstack([mix, _product(mix, whole[:, columns])])
        while (filled := waiting.dot(np.abs(table[:, len(mix) :])) > 1e-9).any():
            column = table[:, len(mix) + filled.argmax()].copy()
            row = int(np.argmax(np.abs(column) * waiting))
            leading = table[row] / column[row]
            after = table - column[:, None] * leading
            table = after * (np.abs(after) > _CANCELLED * np.abs(table))
            table[row], waiting[row], pivots[row] = leading, 0, columns[filled.argmax()]
        mix = table[:, : len(mix)]
        if not waiting.any():
            break
    mix = mix[list(pivots)]
    table, placed = _product(mix, whole), np.zeros((len(mix), active.size))
    placed[:, active] = mix
    return _Basis(table[:, :-1], table[:, -1], placed, np.array([*pivots.values()], dtype=np.intp))


def _product(left: Array, right: Array) -> Array:
    """left @ right, with exact zeros where its terms cancel."""
    product = left.dot(right)
    return product * (np.abs(product) > _CANCELLED * np.abs(left).dot(np.abs(right)))
