"""Weighted majority over a grid, for losses that need not be convex."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy.spatial import KDTree

from olcvx._util.arrays import Array, Mask
from olcvx._util.checks import positive_number
from olcvx._util.draws import draw_index, settled_seed
from olcvx.errors import EmptySetError, InputError
from olcvx.expressions.layout import Action
from olcvx.geometry.grid import Grid, grid_in
from olcvx.learners.parts import guarantee
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.draws import require_continuous
from olcvx.learners.parts.driver import VALUE_ROUNDING, Driver, DriverState, Feedback
from olcvx.learners.parts.minimizer import Minimizer
from olcvx.learners.parts.protocol import stays_in_K
from olcvx.learners.parts.rates import Eta, Tuned, given_rate
from olcvx.learners.parts.records import Comparator, Entry, Objective
from olcvx.learners.parts.regularized import leader_of
from olcvx.learners.parts.tabulated import OfFunction, Tabulated, any_expression, row_of
from olcvx.losses import Loss
from olcvx.sets.action_set import ActionSet
from olcvx.solvers.base import Step

# exp(−this) is 0 in floating point.
_UNDERFLOW = 1e3


@dataclass(frozen=True, kw_only=True)
class GridState(DriverState):
    """The driver's points are distributions over the grid, and its R is their negative entropy."""

    expected: float = 0.0
    unlearned: Any = 0.0
    """The part of each point's past losses that the guard has kept out of `total`."""
    seed: int
    draws: int = 0
    drawn_from: Array | None = None
    allowed: Mask
    points: Array | None = None
    """The grid, so that the state can be carried to another."""

    @property
    def losses(self) -> Array:
        return self.total + self.level + self.unlearned

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        """This loaded state on a new grid, whose points take the nearest old point's losses."""
        assert fresh.points is not None
        if self.points is None and self.total.size != fresh.total.size:
            raise InputError("This file holds no grid. Load it as it was declared, and save again.")
        old = fresh.points if self.points is None else self.points
        nearest = KDTree(old[:, ~is_new]).query(fresh.points[:, ~is_new])[1]
        total, given = self.total[nearest], fresh.rate.after(0.0, 0.0, max(learner.rounds, 1))
        kept = {"expected": self.expected, "seed": self.seed, "draws": self.draws}
        level = self.losses[nearest] - total
        return fresh.replace(total=total, level=level, weight=given or self.weight, **kept)


class OnGrid(Minimizer):
    """Exponential weights on the points still in K. A grid is too large for a `Geometry`."""

    def __init__(self, K: ActionSet, grid: Grid) -> None:
        super().__init__(K.geometry)
        self.grid, self.count = grid, len(grid.points)
        self._allowed = self.geometry.version, np.ones(self.count, dtype=bool)

    @property
    def allowed(self) -> Mask:
        if (version := self.geometry.version) != self._allowed[0]:
            self._allowed = version, self.grid.within(self.geometry.K)
        return self._allowed[1]

    @property
    def centre(self) -> Step:
        return Step(np.full(self.count, 1 / self.count), -log(self.count), None, 0.0)

    def solve(self, objective: Objective, near: Step | None = None, **options: bool) -> Step:
        allowed, weight = self.allowed, objective.weight
        behind = np.abs(objective.cost - objective.cost.min(where=allowed, initial=np.inf))
        with np.errstate(over="ignore"):
            scaled = (
                np.minimum(behind / weight, _UNDERFLOW) if weight else _UNDERFLOW * (behind > 0)
            )
        mass = np.exp(-scaled) * allowed
        shares = mass / (whole := mass.sum())
        return Step(shares, -float(shares @ scaled) - log(whole), None, 0.0)

    def value_at(self, u: Array) -> float:
        return 0.0  # a comparator is one point

    def centred(self, cost: Array, beside: Step | None = None, weight: float = 0.0) -> Array:
        varying = cost - cost.min()
        return varying * (varying.max() > VALUE_ROUNDING * np.abs(cost).max())

    def length(self, cost: Array) -> float:
        return float(np.ptp(cost))


class Discretized(Learner):
    """Randomized weighted majority over a grid in K. A loss is any function of x, convex or not.

    The box around K is cut into equal cells no wider than `spacing`, and the grid is the centres
    that lie in K; if K has equations, as a simplex does, it is the corners. More than 1,000,000
    are refused. The grid is laid once: a Parameter that changes later can only rule points out.

    `predict` returns a grid point drawn at random. A `Run` holds the losses of these draws, and
    its regret is against the best grid point. The theorem is about `expected_regret`, and needs
    losses that do not depend on the same round's draw.

    Args:
        K: A bounded action set.
        spacing: The greatest width of a cell.
        eta: The learning rate, as for `RFTL`.
        seed: Fixes the draws.
        vectorized: Whether a function takes `points` whole, and returns one loss for each.

    Raises:
        DeclarationError: K is unbounded, or the grid is too large.

    >>> import olcvx as ol
    >>> learner = ol.Discretized(ol.box(0, 1), spacing=0.25, seed=0)
    >>> learner.points
    array([0.125, 0.375, 0.625, 0.875])
    >>> run = ol.play(learner, [lambda x: np.cos(8 * x)] * 20)
    >>> print(run.best_action, learner.predict())
    0.375 0.375
    """

    comparator_name = "the best grid point"
    not_saved = ("spacing", "vectorized")

    def __init__(
        self,
        K: ActionSet,
        spacing: float,
        eta: Eta = None,
        seed: Any = None,
        *,
        vectorized: bool = False,
    ) -> None:
        super().__init__(K)
        require_continuous(
            K, "Discretized", "they are a grid already. Use ol.RFTL(K, ol.euclidean)."
        )
        self.geometry, self.spacing = K.geometry, positive_number(spacing, "spacing")
        self.vectorized, given = bool(vectorized), None if eta is None else given_rate(eta)
        on_grid = OnGrid(K, grid_in(K, self.spacing))
        options = {"eta": given and given.eta, "the grid": on_grid.grid.points}
        self.protocol.driver = Driver(on_grid, is_guarded=eta is None, options=options)
        rate = given or Tuned(log(on_grid.count) or 1.0)
        self.state = GridState(
            total=np.zeros(on_grid.count),
            rate=rate,
            weight=rate.first(),
            stability=0.0,
            seed=settled_seed(seed),
            allowed=on_grid.allowed,
            points=on_grid.grid.points,
        )
        self.protocol.follow_parameters()

    @property
    def points(self) -> Action:
        """The grid, with one point along the first axis."""
        return self.K.layout.unflatten(self.__points)

    @property
    def weights(self) -> Array:
        """The probability of each of `points` in this round."""
        self.protocol.follow_parameters()
        return leader_of(self).point.copy()

    @property
    def expected_regret(self) -> float:
        """The expected loss of the draws so far, less the loss of the best grid point."""
        state = self.state
        return state.expected - float(state.losses[state.allowed].min())

    @property
    def eta(self) -> float:
        """The learning rate of the next step. A self-tuned one is infinite at first."""
        return 1 / self.state.weight if self.state.weight else np.inf

    def sample(self) -> Action:
        """A new draw, which becomes this round's action."""
        self.protocol.reconsider()
        return self.predict()

    def objective(self, state: GridState) -> Objective:
        """Each point's past losses, and the weight on the entropy."""
        return Objective(state.total, state.weight)

    def advance(self, state: GridState, gradient: Array) -> GridState:
        """Add the loss at each grid point to its past losses."""
        return state.replace(total=state.total + gradient)

    @stays_in_K
    def next_action(self) -> Array:
        """Draw a point with probability proportional to exp(−η·its past losses)."""
        state = self.protocol.driver.act(self, self.state)
        self.state = state.replace(draws=state.draws + 1, drawn_from=state.step.point)
        return self.__points[draw_index(state.step.point, state.seed, state.draws)]

    def postpone(self) -> Array:
        """The distribution that the round's point was drawn from."""
        return leader_of(self).point if self.state.drawn_from is None else self.state.drawn_from

    def read_loss(self, loss: Any) -> Loss:
        """Evaluate a function, or any loss that other learners take, on the whole grid."""
        layout, points = self.K.layout, self.__points
        if isinstance(loss, cp.Expression) and not loss.is_convex():
            return Tabulated(any_expression(loss, layout)._values_at_, points)
        if callable(loss):
            return Tabulated(OfFunction(loss, layout, self.vectorized), points)
        return Tabulated(super().read_loss(loss)._values_at_, points)

    def observe(self, loss: Loss, action: Array) -> None:
        """Learn the loss at each grid point, and add to the bound what the draw cost by chance."""
        played = self.settling
        assert isinstance(loss, Tabulated) and played is not None
        paid, values = loss.value(action), loss.hand_over()
        shares, before = played.note if played.is_late else self.postpone(), self.state
        loss.expected = expected = float(shares @ values)
        feedback = Feedback(values, shares, None, self.rounds + 1 - played.is_late, played.is_late)
        state = self.protocol.driver.learn(self, before, feedback)
        if state.slope is not before.slope:
            state = state.replace(unlearned=before.losses + values - state.total - state.level)
        stability = None if state.stability is None else state.stability + paid - expected
        self.state = state.replace(expected=state.expected + expected, stability=stability)

    def declared_parts(self) -> dict[str, Any]:
        """K, the rate and the grid."""
        return super().declared_parts() | self.protocol.driver.options

    def parameters_moved(self) -> None:
        """Rule out the points that have left K."""
        if not (allowed := self.protocol.driver.minimizer.allowed).any():
            raise EmptySetError(
                "No grid point lies in K at the Parameters' present values. Make a new learner."
            )
        super().parameters_moved()
        self.state = self.state.replace(allowed=allowed, leader=None)

    def bound_entry(self) -> Entry:
        """The bound's running sums."""
        return guarantee.entry_of(self.protocol.driver, self, self.protocol.own)

    def proved_bound(self, start: Self, entries: Sequence[Entry], u: Comparator) -> Array | None:
        """The bound of weighted majority against one grid point, plus the draws' deviations."""
        if u.moves:
            return None
        if (row := row_of(self.__points, u.points)) is None:
            raise InputError("The bound compares with grid points alone. Give one of .points.")
        driver, states = self.protocol.driver, (start.protocol.own, self.protocol.own)
        corner = Comparator(1.0 * (np.arange(len(self.__points)) == row))
        return guarantee.proved_bound(driver, self, *states, entries, corner)

    def comparator_losses(self, losses: Iterable[Any]) -> tuple[Array, Array]:
        """The best grid point, and the least total of each prefix of the losses."""
        total, least = np.where(self.state.allowed, 0.0, np.inf), []
        for loss in losses:
            least.append((total := total + loss.on_grid()).min())
        return self.__points[total.argmin()], np.array(least)

    def best_since(self, start: Self) -> tuple[Array, float]:
        """The best grid point and its total since the copy `start`."""
        now, then = self.state, start.state
        total = now.total - then.total + (now.level - then.level) + (now.unlearned - then.unlearned)
        total = np.where(now.allowed, total, np.inf)
        return self.__points[total.argmin()], float(total.min())

    @property
    def __points(self) -> Array:
        return self.protocol.driver.minimizer.grid.points
