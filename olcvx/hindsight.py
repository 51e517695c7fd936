"""The action with the least total loss, which FTL plays and regret is measured against."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.special import expit

from olcvx.errors import SolveError, UnboundedError
from olcvx.geometry import Geometry
from olcvx.layout import Array
from olcvx.loss_sum import LossSum
from olcvx.losses import Logistic, LogWealth, Loss
from olcvx.regularizers import euclidean

# Newton's method keeps a dense Hessian, so larger actions go to the conic solver.
_NEWTON_LIMIT = 500


class Leader(NamedTuple):
    point: Array
    gap: float
    """How far its total loss may lie above the least; infinite where that is not known."""


class Hindsight:
    """Minimizes sums of losses over a geometry's set, within its regularizer's domain."""

    def __init__(self, geometry: Geometry, *, is_euclidean: bool = False) -> None:
        self.geometry = geometry
        self._is_euclidean = is_euclidean

    @cached_property
    def _plain(self) -> Geometry:
        """The same feasible set, with ½‖x‖² as its regularizer."""
        if self._is_euclidean:
            return self.geometry
        K = self.geometry.K
        domain = [rule for term in self.geometry._declaration.terms for rule in term.domain]
        return Geometry(K.where(*domain) if domain else K, euclidean, self.geometry.solver)

    def best(self, total: LossSum, *, near: Array | None = None, ties: bool = False) -> Leader:
        """`near` is a point of K to start from. With `ties`, R breaks those of a linear sum."""
        try:
            if total.is_linear:
                step = self.geometry.step(total.cost, weight=0, penalty_weight=0, break_ties=ties)
                return Leader(step.point, step.gap)
            if not total.has_others:
                return self._quadratic(total)
            return self._by_newton(total, near) or self._by_cones(total)
        except UnboundedError:
            raise UnboundedError(
                "No action is best: the total loss falls without limit over K, so its "
                "minimization is unbounded. Bound K, or compare with an action of your choice."
            ) from None

    def _quadratic(self, total: LossSum) -> Leader:
        cost, metric = total.cost - 2 * total.count * total.mean, None
        if total.has_rows:
            rows = total.rows
            gram = 2 * rows[:, :-1].T @ rows
            cost, metric = cost - gram[:, -1], np.ascontiguousarray(gram[:, :-1])
        step = self._plain.step(cost, weight=2 * total.count, metric=metric)
        return Leader(step.point, step.gap)

    def _by_newton(self, total: LossSum, near: Array | None) -> Leader | None:
        """Damped Newton steps over K, for the smooth losses that have a matrix form."""
        smooth = _Smooth(total)
        if smooth.rest or total.cost.size > _NEWTON_LIMIT:
            return None
        try:
            x = self._plain.centre.point if near is None else near
            for _ in range(60):
                if not np.isfinite(value := smooth.value(x)):
                    return None
                gradient, hessian = smooth.derivatives(x)
                damping = 1e-10 * np.trace(hessian) / x.size or 1.0
                cost = gradient - hessian @ x - damping * x
                move = self._plain.step(cost, weight=damping, metric=hessian).point - x
                fall = -float(gradient @ move)
                if abs(fall) <= 1e-12 * (1 + abs(value)):
                    return self._certified(x + move, smooth)
                lengths = (0.5**halvings for halvings in range(40))
                enough = (s for s in lengths if smooth.value(x + s * move) <= value - s * fall / 4)
                x = x + next(enough, 0.0) * move
        except SolveError:
            pass  # the conic solver takes over, and reports a real fault itself
        return None

    def _certified(self, x: Array, smooth: "_Smooth") -> Leader | None:
        gradient, _ = smooth.derivatives(x)
        try:
            corner = self.geometry._lowest(gradient)
        except UnboundedError:
            return Leader(x, np.inf)
        gap = max(float(gradient @ (x - corner.point)), 0.0) + corner.gap
        return Leader(x, gap) if gap <= 1e-7 * (1 + abs(smooth.value(x))) else None

    def _by_cones(self, total: LossSum) -> Leader:
        K = self._plain.K
        step = Geometry(
            K, _Smooth(total).expression(K.layout.vector()), self.geometry.solver
        ).centre
        return Leader(step.point, step.gap)


class _Smooth:
    """A sum, with its Logistic and LogWealth losses stacked into matrices."""

    def __init__(self, total: LossSum) -> None:
        self.total = total
        others, size = total.others, total.cost.size
        margins = [loss.y * loss.vector for loss in others if type(loss) is Logistic]
        ratios = [loss.vector for loss in others if type(loss) is LogWealth]
        self.margins, self.ratios = (np.reshape(rows, (-1, size)) for rows in (margins, ratios))
        self.A, self.y = total.rows[:, :-1], total.rows[:, -1]
        self.rest: Counter[Loss] = Counter(
            loss for loss in others if type(loss) not in (Logistic, LogWealth)
        )

    def value(self, x: Array) -> float:
        total, growth = self.total, self.ratios @ x
        if (growth <= 0).any():
            return np.inf
        squares = total.count * np.sum((x - total.mean) ** 2) + np.sum((self.A @ x - self.y) ** 2)
        curved = np.logaddexp(0, -self.margins @ x).sum() - np.log(growth).sum()
        return float(total.cost @ x + squares + curved)

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        total = self.total
        wrong = expit(-self.margins @ x)
        relative = self.ratios / (self.ratios @ x)[:, None]
        gradient = total.cost + 2 * total.count * (x - total.mean) - relative.sum(axis=0)
        gradient += 2 * (self.A @ x - self.y) @ self.A - wrong @ self.margins
        hessian = 2 * total.count * np.eye(x.size) + 2 * self.A.T @ self.A + relative.T @ relative
        return gradient, hessian + (self.margins.T * (wrong * (1 - wrong))) @ self.margins

    def expression(self, x: cp.Expression) -> cp.Expression:
        total = self.total
        terms = [count * loss.expression(x) for loss, count in self.rest.items()]
        terms += [total.count * cp.sum_squares(x - total.mean)] if total.count else []
        terms += [cp.sum_squares(self.A @ x - self.y)] if self.y.size else []
        terms += [cp.sum(cp.logistic(-self.margins @ x))] if self.margins.size else []
        terms += [-cp.sum(cp.log(self.ratios @ x))] if self.ratios.size else []
        # One flat sum, since a chain of thousands of additions takes quadratic time to build.
        return cp.sum(cp.hstack([total.cost @ x, *terms]))
