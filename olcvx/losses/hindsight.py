"""The action with the least total loss, which FTL plays and regret is measured against."""

from collections.abc import Hashable

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, SolveError, UnboundedError
from olcvx.expressions.calculus import evaluate
from olcvx.geometry.geometry import Geometry
from olcvx.losses.base import Combination
from olcvx.losses.loss_sum import DENSE_LIMIT, LossSum
from olcvx.losses.search import Leader, Search
from olcvx.losses.smooth_sum import SmoothSum
from olcvx.regularizers import euclidean
from olcvx.sets.integer import ONE_OFF, IntegerOracle

# Past this ratio of curvatures, a step under ½‖x‖² is blind to the entries with small units.
_EVEN = 2.0**16
# As shares of the largest curvature: the ridge that picks among ties, and one that counts as 0.
_RIDGE, _SINGULAR = 1e-9, 1e-12


class Hindsight:
    """Minimizes sums of losses over a geometry's set, within its regularizer's domain.

    `for_steps` says that the answers are a learner's actions. The regularizer is then ½‖x‖² and
    breaks ties among linear or squared losses, and no other solver stands in for a forced one.
    """

    def __init__(self, geometry: Geometry, *, for_steps: bool = False) -> None:
        self.geometry = geometry
        self._for_steps = for_steps
        domain = [] if for_steps else geometry.domain
        self._K = geometry.K.where(*domain) if domain else geometry.K
        self._last: tuple[Hashable, Array, Geometry] | None = None

    def best(self, total: LossSum, *, near: Array | None = None) -> Leader:
        """`near` is a point of K to start from."""
        try:
            if not self._for_steps:  # a learner summarizes each loss as it comes
                total = total.summarized()
            if self._K.integers:
                return self._among_allowed(total, self._K.integers)
            if total.is_linear:
                step = self.geometry.step(
                    total.cost, weight=0, penalty_weight=0, break_ties=self._for_steps
                )
                return Leader(step.point, step.gap)
            smooth = SmoothSum(total)
            penalty = Combination((count, loss) for loss, count in total.penalties.items())
            return self._by_steps(smooth, penalty, near) or self._in_one_step(smooth, penalty)
        except UnboundedError:
            raise UnboundedError(
                "No action is best: the total loss falls without limit over K, so its "
                "minimization is unbounded. Bound K, or compare with an action of your choice."
            ) from None

    def _among_allowed(self, total: LossSum, oracle: IntegerOracle) -> Leader:
        """The best allowed point of a discrete set, by one integer solve."""
        cost, objective = total.cost, None
        if not total.is_linear:
            x = self._K.layout.vector()
            objective = SmoothSum(total).expression(x)
            objective += sum(count * loss.expression(x) for loss, count in total.penalties.items())
            cost, oracle = 0 * cost, IntegerOracle(self._K, objective)
        point, floor = oracle.ask(cost, effort=1.0 if self._for_steps else ONE_OFF)
        point = point[: cost.size]
        value = (
            cost @ point if objective is None else evaluate(objective, self._K.layout.values(point))
        )
        return Leader(point, max(float(value) - floor, 0.0))

    def _by_steps(
        self, smooth: SmoothSum, penalty: Combination, near: Array | None
    ) -> Leader | None:
        """The least point by steps of a geometry, if the sum suits them and they certify it."""
        if smooth.rest:
            return None
        total, ones = smooth.total, np.ones(smooth.total.size)
        if not (smooth.stacks or smooth.kinks):
            cost = total.cost - 2 * total.count * total.mean
            step = self._stepper(penalty, ones)[0].step(cost, weight=2 * total.count)
            return Leader(step.point, step.gap)
        if smooth.kinks and total.size > DENSE_LIMIT:
            # Gradient methods are slow on a linear program, and too rough for an action.
            is_curved = smooth.stacks or total.count or self._is_curved()
            if self._for_steps or not is_curved:
                return None
        try:
            x = self._stepper(penalty, ones)[0].centre.point if near is None else near
            if not np.isfinite(smooth.value(x) + penalty.value(x)):
                return None
            stepper = self._stepper(penalty, smooth.natural_units(x, self._K.units))
            leader = Search(smooth, penalty, *stepper).from_point(x)
        except SolveError:
            return None  # the general step takes over, and reports a real fault itself
        is_squares = not (total.count or total.has_others or penalty.parts)
        if leader and self._for_steps and is_squares:
            return self._shortest(smooth, leader)
        return leader

    def _is_curved(self) -> bool:
        return not all(side.is_pwl() for rule in self._K.constraints for side in rule.args)

    def _shortest(self, squares: SmoothSum, leader: Leader) -> Leader:
        """Where too few rows leave a tie, the point nearest the origin that does as well."""
        hessian, point = squares.hessian(leader.point), np.zeros(leader.point.size)
        roots = np.sqrt(hessian.diagonal())
        if not roots.any() or (roots.all() and _is_regular(hessian / np.outer(roots, roots))):
            return leader
        cost, ridge = squares.gradient(point), _RIDGE * roots.max() ** 2
        try:
            for _ in range(2):  # the second step takes out the ridge's pull
                point = self.geometry.step(cost - ridge * point, weight=ridge, metric=hessian).point
        except SolveError:
            return leader
        least = squares.value(leader.point)
        excess = max(squares.value(point) - least, 0.0)
        rounding = np.finfo(float).eps / 2 * float(roots @ np.abs(leader.point)) ** 2
        is_tie = excess <= _SINGULAR * abs(least) + rounding
        return Leader(point, leader.gap + excess) if is_tie else leader

    def _stepper(self, penalty: Combination, units: Array) -> tuple[Geometry, Array]:
        """K with the penalty and R = ½‖x / u‖², and those u, which are near enough to `units`."""
        key, K, solver = tuple(penalty.parts), self._K, self.geometry.solver
        if self._for_steps and not key and _is_even(units):
            return self.geometry, np.ones(units.size)
        if self._last is None or self._last[0] != key or not _is_even(units / self._last[1]):
            x, R = K.layout.vector(), euclidean
            units = np.ones(units.size) if _is_even(units) else units
            if (units != 1).any():
                R = euclidean(cp.multiply(1 / units, x))
            term = penalty.expression(x) if key else None
            self._last = key, units, Geometry(K, R, solver, penalty=term)
        return self._last[2], self._last[1]

    def _in_one_step(self, smooth: SmoothSum, penalty: Combination) -> Leader:
        """The least point as the centre of a geometry whose R is the whole sum."""
        x, solver = self._K.layout.vector(), self.geometry.solver
        objective = smooth.expression(x) + (penalty.expression(x) if penalty.parts else 0)
        try:
            geometry = Geometry(self._K, objective, solver)
        except DeclarationError:
            if self._for_steps or solver is None:
                raise
            geometry = Geometry(self._K, objective)  # the steps never needed this cone
        return Leader(geometry.centre.point, geometry.centre.gap)


def _is_regular(matrix: Array) -> bool:
    return np.linalg.eigvalsh(matrix)[0] > _SINGULAR


def _is_even(units: Array) -> bool:
    return (units.max() / units.min()) ** 2 <= _EVEN
