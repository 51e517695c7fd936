"""Coin betting, which needs no guess at how far away a good action lies."""

from dataclasses import dataclass
from functools import partial
from statistics import median_low
from typing import Any, NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import UnboundedError
from olcvx.geometry import extent
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.curvature import distance_to_half_slope
from olcvx.learners.parts.lengths import ROUNDING, along, length_at, resumed
from olcvx.learners.parts.outliers import OUTLIER_RATIO, Guard
from olcvx.learners.parts.protocol import stays_in_K
from olcvx.losses import Loss, gradient_of
from olcvx.regularizers import euclidean
from olcvx.sets.action_set import ActionSet
from olcvx.storage import State, storable

_FURTHEST = 1e100
# The least weight of an entry in the projection's norm, and the projection's relative error.
_LEAST_WEIGHT, _PROJECTION_ERROR = 1e-8, 1e-9
_SUMS = "total", "volume", "largest", "steepest", "winnings"


@storable
class Wager(NamedTuple):
    """One round's bets, and how they were carried onto K."""

    bets: Array
    outside: Array
    """From the action to the point that the bets name."""
    normal: Array
    """K's outward normal at the action, scaled so that normal·outside = 1; 0 inside K."""


@dataclass(frozen=True, kw_only=True)
class BettingState(State):
    """Each array has a number for each entry of x."""

    origin: Array
    total: Array
    """Σ g, `volume` is Σ |g| and `largest` is max |g|, all with g corrected for K."""
    volume: Array
    largest: Array
    steepest: Array
    """max |g| before that correction."""
    winnings: Array
    stake: float = 0.0
    """The first bets' size, which is the median of the `distances` that the first losses give."""
    distances: tuple[float, ...] = ()
    wager: Wager | None = None
    guard: Guard | None = None

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        """This loaded state in a new declaration."""
        return self.replace(origin=np.where(is_new, fresh.origin, self.origin), wager=None)


class ParameterFree(Learner):
    """For a K that is unbounded, or far larger than the good actions: no rate and no scale.

    Each entry of x bets a share of its winnings against the gradient (Orabona and Tommasi, 2017),
    so it grows geometrically for as long as that pays. The bets are projected on K, and the
    gradient is corrected for it (Cutkosky and Orabona, 2018). `Run.bound` is None; an `Ensemble`
    of this learner and `RFTL` has one.

    Args:
        K: The action set. The first action is its point nearest the origin.
        solver: A CVXPY solver to use for every projection.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        UnboundedError: From `predict`, once losses that fall without limit take x past 1e100.

    >>> import olcvx as ol
    >>> learner = ol.ParameterFree(ol.box(0, np.inf))
    >>> for _ in range(100):
    ...     learner.update(ol.SquaredDistance(3e6))
    >>> print(learner.predict().round(-3))
    3000000.0
    """

    state: BettingState
    geometry: Geometry

    def __init__(self, K: ActionSet, *, solver: str | None = None, seed: int | None = None) -> None:
        super().__init__(K, seed=seed)
        self.geometry = Geometry(K, euclidean, solver)
        self.geometry.prepare()
        zeros: dict[str, Any] = dict.fromkeys(_SUMS, np.zeros(K.layout.size))
        self.state = BettingState(origin=self.geometry.centre.point, **zeros)

    @stays_in_K
    def next_action(self) -> Array:
        """The bets, projected on K in a norm that gives each entry its gradient's unit."""
        state = self.state
        largest = np.where(state.largest > 0, state.largest, 1.0)
        bets = -state.total / (state.volume + largest) * (state.stake + state.winnings / largest)
        if np.abs(bets).max() > _FURTHEST:
            raise UnboundedError(
                f"Entry {np.abs(bets).argmax()} of the action has passed {_FURTHEST:g}, since the "
                "losses keep falling that way. Bound it in K, or use losses that have a minimum."
            )
        action = named = state.origin + bets
        outside = normal = np.zeros(bets.size)
        if not self._plainly_holds(named):
            metric = np.maximum(state.steepest / (state.steepest.max() or 1.0), _LEAST_WEIGHT)
            metric /= metric.max()
            action = self.geometry.step(-metric * named, weight=0, metric=metric).point
            error = _PROJECTION_ERROR * max(np.abs(named).max(), np.abs(bets).max())
            outside = np.where(np.abs(named - action) > error, named - action, 0.0)
            normal = metric * outside / (metric @ outside**2 or 1.0)
        self.state = state.replace(wager=Wager(bets, outside, normal))
        return action

    def _plainly_holds(self, point: Array) -> bool:
        """Whether the point is in K, with no solve, whose error would grow with K's size."""
        K = self.K
        is_plain = len(K.variables) == len(K.layout.variables) and K.hull is None
        return is_plain and K.contains(K.layout.unflatten(point), tolerance=0)

    def postpone(self) -> Wager | None:
        return self.state.wager

    def observe(self, loss: Loss, action: Array) -> None:
        """Settle the bets, without the part of the gradient that would push them further out."""
        state, settling = self.state, self.settling
        wager = settling.note if settling and settling.is_late else state.wager
        assert wager is not None
        gradient = along(self.K, gradient_of(loss, action))
        guard = resumed(state.guard, float(np.linalg.norm(state.steepest)))
        at_start = None if guard.opening is None else length_at(self.K, loss, state.origin)
        is_steepest = bool(at_start and at_start > OUTLIER_RATIO * max(guard.opening or [0.0]))
        guard, share, must_restart = guard.judge(float(np.linalg.norm(gradient)), at_start)
        if at_start:
            distances = (*state.distances, self._distance(loss))
            # The losses so far were too flat to tell the distance, so the bets on it are dropped.
            if is_steepest and OUTLIER_RATIO * distances[-1] < state.stake:
                distances, share, must_restart = distances[-1:], 0.0, True
            # One loss alone may be far off the scale of the rest, so the bets wait for a second.
            stake = median_low(distances) if len(distances) > 1 else 0.0
            state = state.replace(distances=distances, stake=stake)
        if must_restart:
            state = state.replace(**dict.fromkeys(_SUMS, 0 * gradient))
        gradient = share * gradient
        g = gradient - min(float(gradient @ wager.outside), 0.0) * wager.normal
        g[np.abs(g) <= _PROJECTION_ERROR * np.abs(gradient)] = 0.0
        self.state = state.replace(
            total=state.total + g,
            volume=state.volume + np.abs(g),
            largest=np.maximum(state.largest, np.abs(g)),
            steepest=np.maximum(state.steepest, np.abs(gradient)),
            winnings=np.maximum(state.winnings - wager.bets * g, 0),
            guard=guard,
        )

    def _distance(self, loss: Loss) -> float:
        """How far away this loss puts a good action, so that the unit of x is no matter."""
        origin, size = self.state.origin, float(self.K.units.max())
        found = distance_to_half_slope(loss, origin, partial(along, self.K))
        if not found or found <= ROUNDING * np.abs(origin).max():  # linear, or a kink at the origin
            return size
        return min(found, size) if extent.is_bounded(self.geometry) else found

    def parameters_moved(self) -> None:
        if not self.rounds:
            self.state = self.state.replace(origin=self.geometry.centre.point)
