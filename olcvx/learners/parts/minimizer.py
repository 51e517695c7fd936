"""The minimizer of an objective over K, and how two points compare under it."""

from functools import cached_property
from math import inf, sqrt

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.geometry.geometry import Geometry, is_R_in_x, reading_of
from olcvx.geometry.span import Hull, hull_of
from olcvx.learners.parts.penalty import Penalty
from olcvx.learners.parts.records import Objective
from olcvx.solvers.base import Step

# A cost this many times as long as R's weighted slope would drown it, if K cannot tell its parts.
DROWNING_RATIO = 100.0
# What projecting a cost leaves of a part that is constant on K, as a share of that part.
PROJECTION_ROUNDING = 1e-13


def times(metric: Array, x: Array) -> Array:
    """A matrix times x, where a vector stands for a diagonal matrix."""
    return metric @ x if metric.ndim == 2 else metric * x


class Minimizer:
    """All that a `Driver` asks of K, R and the penalty. It holds nothing that is learned."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.penalty = None if geometry.penalty is None else Penalty(geometry)

    @property
    def centre(self) -> Step:
        """The step that minimizes R alone, which is x_1."""
        return self.geometry.centre

    def solve(
        self,
        objective: Objective,
        near: Step | None = None,
        *,
        break_ties: bool = True,
        is_free: bool = False,
    ) -> Step:
        """The minimizer of an objective over K.

        Where K is the hull of an oracle's answers, the step is lazy, from the pool of `near`. One
        that `is_free` brings no further calls of the oracle.
        """
        cost, weight, count, metric = objective
        penalty = self.penalty if count else None
        if not (weight or penalty or cost.any() or (metric is not None and metric.any())):
            return self.centre._replace(gap=0.0)
        start = None
        if hull := self.geometry.K.hull:
            start = (near and near.pool) or self.centre.pool
            start = start if is_free or start is None else start.funded(hull)
        step = self.geometry.step(
            cost,
            weight=weight,
            penalty_weight=count,
            metric=metric,
            break_ties=break_ties,
            start=start,
        )
        return step if penalty is None else penalty.sparsified(step)

    def excess(self, objective: Objective, start: Step, end: Step) -> float:
        """How much higher an objective is at one step than at another."""
        cost, weight, count, metric = objective
        if metric is not None:
            cost = cost + times(metric, (start.point + end.point) / 2)
        excess = float(cost.dot(start.point - end.point))
        if weight:
            excess += weight * (start.value - end.value)
        if count and self.penalty is not None:
            excess += count * self.penalty.rise(end.point, start.point)
        return excess

    def extra_paid(self, gradient: Array, action: Array, step: Step) -> float:
        """What an action paid beyond a step, with the loss as linear."""
        if action is step.point:
            return 0.0
        extra = float(gradient @ (action - step.point))
        return extra if self.penalty is None else extra + self.penalty.rise(step.point, action)

    def value_at(self, u: Array) -> float:
        """R at u, or infinity where it has no value that a bound could use."""
        if not is_R_in_x(self.geometry) or reading_of(self.geometry).R.has_barrier:
            return inf
        try:
            return self.geometry.value_at(u)
        except InputError:  # R's domain cuts K, and u lies beyond it
            return inf

    def centred(self, cost: Array, beside: Step | None = None, weight: float = 0.0) -> Array:
        """The cost without a large part that is constant on K, or else the cost itself.

        A cost that is modest `beside` the weighted slope of R at a step is left as it is.
        """
        slope = None if beside is None else beside.gradient
        if slope is not None and cost.dot(cost) < (DROWNING_RATIO * weight) ** 2 * slope.dot(slope):
            return cost
        return self.geometry.centred(cost)

    def along(self, cost: Array) -> Array:
        """The cost with no part at all that is constant on K."""
        return _projected(self._hull(), cost)

    def length(self, cost: Array) -> float:
        """The size of a cost, which no offset on K and no entry's unit changes."""
        hull, units = self.norm
        varying = _projected(hull, cost * units)
        return sqrt(varying.dot(varying))

    @cached_property
    def norm(self) -> tuple[Hull, Array]:
        """K's affine hull in its natural units, and those units."""
        hull = self._hull()
        # Units follow the Parameters, and the lengths of different rounds have to share theirs.
        units = np.ones(hull.fixed.size) if self.geometry.parameters else self.geometry.units
        return hull.in_units(units), units

    def _hull(self) -> Hull:
        if self.geometry.K.oracle is not None:  # such as a city's, which is too large to factor
            size = self.geometry.K.layout.size
            return Hull(np.zeros((0, size)), np.zeros(size, dtype=bool))
        return self.geometry.measured(hull_of)


def _projected(hull: Hull, cost: Array) -> Array:
    if hull.is_whole_space:
        return cost
    rest = hull.along(cost)
    return rest if rest.dot(rest) > PROJECTION_ROUNDING**2 * cost.dot(cost) else 0 * rest
