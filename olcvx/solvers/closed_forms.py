"""Sets with one constraint besides their bounds, whose multiplier the kernel finds directly."""

from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.kernel import closed_forms as kernel
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.dual.response import entropy_weights
from olcvx.solvers.engine import TIE, Compiled
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms

# A ball's least value is zero if it is below this share of its constant.
_ROUNDING = 1e-14
# A ball binds if its multiplier is above this, at a cost of size 1.
_BINDING = 1e-9


def _is_squares(terms: Terms) -> bool:
    return terms.is_quadratic and terms.coupling is None


def _is_box(polyhedron: Polyhedron, size: int) -> bool:
    return not polyhedron.b.size and (polyhedron.lower == polyhedron.upper)[size:].all()


class _ClosedForm(Compiled):
    step: kernel.ClosedForm

    def _begin(self, box: Polyhedron, size: int, **fields: Any) -> None:
        vectors = {
            name: np.zeros(size) for name in ("cost", "point", "gradient", "linear", "weights")
        }
        bounds = {"lower": box.lower[:size], "upper": box.upper[:size]}
        self.step = kernel.ClosedForm(scratch=np.zeros(3 * size), **vectors, **bounds, **fields)

    def load(self, terms: Terms) -> bool:
        self.step.constant, self.step.linear[:] = terms.constant, terms.linear
        self.step.weights[:] = terms.diagonal
        return _is_squares(terms) and bool(terms.diagonal.all())


class Simplex(_ClosedForm):
    why = "K fixes the sum of the entries, and R is entropy or a sum of squares"

    def __init__(self, polyhedron: Polyhedron, terms: Terms) -> None:
        own = polyhedron
        is_sum = own.b.size == 1 and own.equal[0] and own.A.nnz == own.width
        if not is_sum or np.ptp(own.A.data) or np.isinf(own.lower).any():
            raise Unsuitable
        self._begin(own, own.width, limit=own.b[0] / own.A.data[0])
        self._mass, self._is_open = self.step.limit - own.lower.sum(), np.isinf(own.upper).all()
        is_empty = (
            terms.is_quadratic and not terms.diagonal.any()
        )  # a metric may come with each step
        if self._mass <= 0 or not (is_empty or self.load(terms)):
            raise Unsuitable

    def load(self, terms: Terms) -> bool:
        if super().load(terms):
            self.step.update(solve=kernel.threshold)
            return True
        weights = None if terms.kinks or terms.coupling is not None else entropy_weights(terms)
        if weights is None or np.ptp(weights) or self.step.lower.any() or not self._is_open:
            return False
        self.step.update(solve=kernel.softmax)
        self.step.weights[:] = weights
        return True

    def lowest(self, cost: Array) -> Array | None:
        best, z = cost.argmin(), self.step.lower.copy()
        z[best] += self._mass
        is_alone = np.count_nonzero(cost <= cost[best] + TIE * np.abs(cost).max()) == 1
        return z if is_alone and self._is_open else None


class Ball(_ClosedForm):
    """Minimizes over a box and limit(z) ≤ level, where `limit` is a sum of squares."""

    why = "K is a ball or an ellipsoid within a box, and R is a sum of squares"

    def __init__(self, box: Polyhedron, terms: Terms, limit: Terms, level: float) -> None:
        size = terms.linear.size
        is_ellipsoid = _is_squares(limit) and limit.diagonal.all()
        if not (_is_box(box, size) and _is_squares(terms) and is_ellipsoid):
            raise Unsuitable
        centre = -limit.linear / limit.diagonal
        least = limit.constant + limit.linear @ centre / 2
        room = level - (least if abs(least) > _ROUNDING * abs(limit.constant) else 0)
        if room <= 0:
            raise Unsuitable
        scales = np.sqrt(limit.diagonal / (2 * room))
        self._begin(box, size, solve=kernel.ball, centre=centre, scales=scales)

    def load(self, terms: Terms) -> bool:
        return super().load(terms) or _is_squares(terms)

    def lowest(self, cost: Array) -> Array | None:
        size = np.abs(cost).max()
        found = self.minimize(Terms.zero(cost.size), cost / size) if size else None
        # Where the ball binds, it is strictly convex and leaves no tie.
        binds = self.step.multiplier > _BINDING / self.step.scales.max()
        return found.z if found and binds else None


class L1Ball(_ClosedForm):
    why = "K is an ℓ1 ball within a box, and R is a sum of squares"

    def __init__(self, box: Polyhedron, terms: Terms, limit: Terms, level: float) -> None:
        size = terms.linear.size
        is_norm = len(limit.kinks) == 1 and not (limit.linear.any() or limit.diagonal.any())
        if not (_is_box(box, size) and is_norm and _is_squares(terms)):
            raise Unsuitable
        kink, order = limit.kinks[0], np.argsort(limit.kinks[0].columns)
        centre, radius = kink.origin[order], level - limit.constant
        if order.size < size or radius <= 0:
            raise Unsuitable
        if (centre < box.lower[:size]).any() or (centre > box.upper[:size]).any():
            raise Unsuitable
        scales = kink.weight[order]
        self._begin(box, size, solve=kernel.l1_ball, limit=radius, centre=centre, scales=scales)
