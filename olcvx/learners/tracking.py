"""Follow a best action that moves."""

from math import log
from typing import Any

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.geometry.geometry import Geometry, is_R_in_x
from olcvx.learners.ensemble import Ensemble
from olcvx.learners.parts.driver import VALUE_ROUNDING, DriverState, divergence
from olcvx.learners.parts.regularized import leader_of
from olcvx.learners.primal_dual import PrimalDual
from olcvx.learners.rftl import RFTL
from olcvx.losses import Loss
from olcvx.sets.action_set import ActionSet
from olcvx.solvers.base import Step

# In rounds: how long each voter remembers the losses, and how long the vote remembers the voters.
_MEMORIES, _VOTE_MEMORY = (2, 8, 32, 128), 64
# Plain RFTL starts with most of the weight, which makes a stream that never drifts cheaper.
_PRIOR = np.array([4, 1, 1]) / 6


class Tracking(Ensemble):
    """Follows a best action that moves, at whatever pace, with nothing to set.

    It is an `Ensemble` of three: plain `RFTL`, mirror descent, and a vote among RFTL learners that
    remember 2, 8, 32, 128 and all rounds. The vote does the tracking. Whatever it does, the other
    two give `Run.bound`, and `Run.bound_against` a sequence of actions, which bounds the dynamic
    regret. Under an R such as entropy, mirror descent is fixed share (Herbster and Warmuth, 1998).

    Args:
        K: The action set.
        R: The regularizer, as for `RFTL`.
        solver: A CVXPY solver to use for every step.
        scale: As for `RFTL`.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: As for `RFTL`.

    >>> import olcvx as ol
    >>> costs = [[0, 1]] * 100 + [[1, 0]] * 100
    >>> for kind in (ol.RFTL, ol.Tracking):
    ...     print(ol.play(kind(ol.simplex(2), ol.entropy), costs).actions[120].round(1))
    [1. 0.]
    [0. 1.]
    """

    geometry: Geometry

    def __init__(
        self,
        K: ActionSet,
        R: Any,
        *,
        solver: str | None = None,
        scale: float | None = None,
        seed: int | None = None,
    ) -> None:
        plain = RFTL(K, R, solver=solver, scale=scale)
        R, options = plain.geometry.R, dict[str, Any](solver=solver, scale=scale)
        voters = [RFTL(K, R, forgetting=1 - 1 / memory, **options) for memory in _MEMORIES]
        vote = Vote([*voters, RFTL(K, R, **options)], forgetting=1 - 1 / _VOTE_MEMORY)
        super().__init__([plain, PrimalDual(K, R, **options), vote], seed=seed)
        shares = self.top.K
        self.top = RFTL(shares, cp.sum(cp.rel_entr(shares.x, _PRIOR)), scale=log(3))
        self.geometry = plain.geometry

    def observe(self, loss: Loss, action: Array) -> None:
        """Learn as any ensemble does, and keep mirror descent off the edge of R's domain."""
        super().observe(loss, action)
        descent = self.members[1]
        if descent.protocol.own.weight and self.geometry.measured(_is_steep):
            leader, share = leader_of(descent), 1 / (descent.rounds + 1)
            descent.state = _fixed_share(descent.protocol.own, self.geometry, leader, share)


class Vote(Ensemble):
    """Judges each member by its own loss, so that one that chases noise is not trusted."""

    def results(self, loss: Loss, actions: Array, mix: Array, gradient: Array) -> Array:
        with np.errstate(all="ignore"):
            values = np.array([loss.value(action) for action in actions])
        is_finite = np.isfinite(values)
        # A member outside the loss's domain counts as the worst.
        return np.where(is_finite, values, values.max(where=is_finite, initial=loss.value(mix)))


def _is_steep(geometry: Geometry) -> bool:
    return bool(geometry.domain) and is_R_in_x(geometry)


def _fixed_share(state: Any, geometry: Geometry, x: Step, share: float) -> DriverState:
    """Mirror descent's state with its step x moved to y, a share of the way to x_1.

    The bound against u gains Δ·(B(u‖y) − B(u‖x)), which is affine in u.
    """
    point = x.point + share * (geometry.centre.point - x.point)
    try:
        gradient = geometry.gradient_at(point)
    except InputError:
        return state
    if x.gradient is None or not np.isfinite(gradient).all():  # K lies on the edge of R's domain
        return state
    y, weight = Step(point, geometry.value_at(point), gradient, 0.0), state.weight
    slope = weight * (x.gradient - gradient)
    constant = weight * divergence(x.point, x.value, y) - float(slope @ x.point) + x.gap
    constant += VALUE_ROUNDING * (weight * abs(y.value) + float(np.abs(slope) @ np.abs(x.point)))
    return state.replace(
        total=-weight * gradient,
        leader=y,
        stability=None if state.stability is None else state.stability + constant,
        slope=slope if state.slope is None else state.slope + slope,
    )
