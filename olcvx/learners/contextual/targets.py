"""What is forecast of a loss, and how a forecast becomes an action."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import UnboundedError
from olcvx.geometry.geometry import Geometry
from olcvx.geometry.span import hull_of
from olcvx.learners.parts.faces import Faces
from olcvx.learners.parts.records import Objective
from olcvx.losses import Hindsight, Loss, LossSum, gradient_of
from olcvx.losses.rows import Rows
from olcvx.regularizers import euclidean
from olcvx.sets.action_set import ActionSet

# A part of a vector this much smaller than the whole is taken for rounding.
_ROUNDING = 1e-10
# Solves that agree to this share of their size gave the same point.
_ACCURACY = 1e-7


class Decisions:
    """The solves over K that forecasts need."""

    def __init__(self, K: ActionSet) -> None:
        self.geometry = Geometry(K, euclidean)
        self._hindsight, self._faces = Hindsight(self.geometry), Faces(self.geometry)

    def along(self, rows: Array) -> Array:
        """Each row without the part that adds the same to the cost of every action."""
        hull = self.geometry.measured(hull_of)
        if hull.is_whole_space:
            return rows
        parts = hull.along(rows)
        sizes = [np.abs(each).max(axis=-1, keepdims=True) for each in (parts, rows)]
        return parts * (sizes[0] > _ROUNDING * sizes[1])

    def action(self, aim: Array, is_cost: bool, asleep: Mask | None, otherwise: Any = None) -> Any:
        """The point of K that is cheapest under a cost, or nearest a point, if there is one."""
        if is_cost and not self.along(aim).any():
            return otherwise
        cost, weight = (aim, 0.0) if is_cost else (-aim, 1.0)
        try:
            if asleep is not None:
                return self._faces.step(Objective(cost, weight), asleep)
            return self.geometry.step(cost, weight=weight, break_ties=False).point
        except UnboundedError:
            return otherwise

    def spo_gradients(self, aims: Sequence[Array], cost: Array, asleep: Mask | None) -> list[Array]:
        """The gradient of the loss SPO+ (Elmachtoub and Grigas, 2022) at each forecast."""
        if (best := self.action(cost, True, asleep)) is None:
            return [0 * cost] * len(aims)
        moves = [best - self.action(2 * aim - cost, True, asleep, best) for aim in aims]
        least = _ACCURACY * np.abs(best).max()
        return [2 * move * (np.abs(move).max() > least) for move in moves]

    def target(self, loss: Loss, action: Array, may_be_cost: bool) -> tuple[Array, bool]:
        """A linear loss's costs, or else a point where the loss is least; and which it is."""
        if (linear := loss._dense_linear_()) is not None and may_be_cost:
            return linear.cost, True
        total = LossSum(action.size).plus(loss, summarize=True)
        if total.is_linear and may_be_cost:
            return total.cost, True
        try:
            return self._least(total, action), False
        except UnboundedError:  # no point is best, so go downhill by each entry's natural size
            return action - self.geometry.units * np.sign(gradient_of(loss, action)), False

    def _least(self, total: LossSum, action: Array) -> Array:
        stacks, rest = total.stacks()
        if not (stacks or rest or total.penalties) and total.count:
            return total.mean - total.cost / (2 * total.count)
        is_rows = [*map(type, stacks)] == [Rows] and not (rest or total.count or total.penalties)
        if is_rows and (fit := self._fit(stacks[0], total.cost, action)) is not None:
            return fit
        return self._hindsight.best(total, near=action).point

    def _fit(self, rows: Rows, cost: Array, action: Array) -> Array | None:
        """The point nearest the action where every score is 0, if orthogonal rows give it."""
        table = rows.row if type(rows.row) is np.ndarray else rows.row.toarray()
        if rows.curve_name not in ("square", "huber", "kink") or len(table) > action.size:
            return None
        is_full = len(table) == action.size
        directions = table if is_full else self.along(table)
        gram, scores = directions @ directions.T, table @ action + rows.shift
        if np.count_nonzero(gram) > len(table) or not (lengths := gram.diagonal()).all():
            return None
        if cost.any():  # each kink must hold against the cost's pull
            pull = rows.quantiles - (table @ cost) / (lengths * rows.weights)
            if rows.curve_name != "kink" or not is_full or (abs(pull - 0.5) > 0.5).any():
                return None
        fit = action - (scores / lengths) @ directions
        # A short row would throw the fit far out, where a full table fixes it at real data.
        return fit if is_full else self.action(fit, False, None)


def reduced_gradient(loss: Loss, point: Array, action: Array) -> Array:
    """The gradient at a point's projection, less any part that pushes the point further from K.

    This is the surrogate of Cutkosky (2020) for learning without constraints.
    """
    gradient, outward = gradient_of(loss, action), point - action
    push, distance = gradient @ outward, outward @ outward
    if push < 0 and distance > _ACCURACY**2 * (point @ point):
        return gradient - push / distance * outward
    return gradient
