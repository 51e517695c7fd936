"""Follow the leader."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, Self

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts.adaptation import neutral_costs
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.inputs import finite_value, starting_point
from olcvx.learners.parts.protocol import stays_in_K
from olcvx.learners.parts.records import Comparator, Entry, stability_since
from olcvx.losses import Hindsight, Leader, Loss, LossSum
from olcvx.regularizers import euclidean
from olcvx.sets.action_set import ActionSet
from olcvx.storage import State


@dataclass(frozen=True, kw_only=True)
class LeaderState(State):
    """`stability` is Σ f_t(x_t) − f_t(x_{t+1})."""

    total: LossSum
    leader: Leader | None
    """The minimizer of `total`, once it has been solved for."""

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        """This loaded state in a new declaration, where a new entry ties with the leader."""
        total, geometry = self.total, learner.geometry
        point = self.leader.point if self.leader else geometry.centre.point
        cost = neutral_costs(geometry, total.cost, point, is_new) - total.cost
        cost -= 2 * total.count * is_new * geometry.centre.point
        return self.replace(total=total.plus_linear(cost, 0.0), leader=None)


class FTL(Learner):
    """Follow the leader: x_{t+1} minimizes f_1 + … + f_t over K.

    Ties among linear or `Squared` losses go to the point nearest the origin. Linear and quadratic
    losses are kept as a summary, so a round takes constant time and memory; other losses are all
    kept. The bound is that of the be-the-leader lemma (Kalai and Vempala, 2005).

    Args:
        K: The action set.
        start: The first action. Left out, it is the point of K nearest the origin.
        solver: A CVXPY solver to use for every step.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: `start` lies outside K.

    >>> import olcvx as ol
    >>> learner = ol.FTL(ol.box(0, 1))
    >>> for y in (0.2, 0.4, 0.9):
    ...     learner.update(ol.SquaredDistance(y))
    >>> print(learner.predict().round(6))
    0.5
    """

    geometry: Geometry
    not_saved = ("_FTL__hindsight",)

    def __init__(
        self,
        K: ActionSet,
        start: Action | None = None,
        *,
        solver: str | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(K, seed=seed)
        self.geometry = Geometry(K, euclidean, solver)
        self.__hindsight = Hindsight(self.geometry, for_steps=True)
        first = self.geometry.centre.point if start is None else starting_point(K, start)
        self.state = LeaderState(
            total=LossSum(K.layout.size), leader=Leader(first, 0.0), stability=0.0
        )

    @stays_in_K
    def next_action(self) -> Array:
        """The minimizer of the past losses."""
        state = self.state
        self.state = state = state.replace(leader=self.__leader(state))
        return state.leader.point

    def observe(self, loss: Loss, action: Array) -> None:
        """Add the loss to the past ones, and see what being the new leader would have gained."""
        state, paid = self.state, finite_value(loss, action)
        total = state.total.plus(loss, summarize=True)
        leader = self.__hindsight.best(total, near=state.leader and state.leader.point)
        gain = paid - loss.value(leader.point) + leader.gap
        stability = (
            state.stability + gain if state.stability is not None and isfinite(gain) else None
        )
        self.state = state.replace(total=total, leader=leader, stability=stability)

    def parameters_moved(self) -> None:
        """Forget the leader."""
        super().parameters_moved()
        self.state = self.state.replace(leader=None)

    def proved_bound(self, start: Self, entries: Sequence[Entry], u: Comparator) -> Array | None:
        """The gains of being the leader, and how far u was behind the leader at the start."""
        curve, then = stability_since(entries), start.state
        if u.moves or not np.isfinite(curve).all():
            return None
        first = self.__leader(then)
        return curve + then.total.value(u.points) - then.total.value(first.point) + first.gap

    def __leader(self, state: LeaderState) -> Leader:
        return state.leader or self.__hindsight.best(state.total)
