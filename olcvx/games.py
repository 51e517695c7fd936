"""What the average of a learner's actions is good for: equilibria, and stochastic optimization."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from olcvx._util.arrays import Array, as_array, require_finite
from olcvx._util.checks import whole_number
from olcvx.adversaries import iid
from olcvx.errors import DeclarationError
from olcvx.expressions.layout import Action
from olcvx.geometry import span
from olcvx.learners.parts.base import Learner
from olcvx.running.play import play
from olcvx.running.record import Record
from olcvx.running.run import Run
from olcvx.sets.action_set import ActionSet

__all__ = ["Average", "Game", "duality_gap", "minimize_stochastic", "zero_sum"]


class Game:
    """The result of `zero_sum`.

    Attributes:
        runs: The `Run` of the minimizer, and that of the maximizer, whose losses are −xᵀAy.
        x, y: Their average actions.
        value: xᵀAy at the averages. It is within `gap` of the value of the game.
        gap: The duality gap of the averages: what the two would gain in all by a best reply.

    >>> import olcvx as ol
    >>> players = ol.MultiplicativeUpdates(2), ol.MultiplicativeUpdates(2)
    >>> ol.zero_sum([[1, -1], [-1, 1]], *players, rounds=10).x
    array([0.5, 0.5])
    """

    def __init__(self, A: Array, runs: tuple[Run, Run]) -> None:
        self.runs = runs
        self._A = A
        self._sets = runs[0].K, runs[1].K
        x, y = (means[-1] for means in self._means)
        self.x, self.y = runs[0].K.layout.unflatten(x), runs[1].K.layout.unflatten(y)
        self.value = float(x @ A @ y)
        self.gap = _gap(A, *self._sets, x, y)

    @property
    def _means(self) -> list[Array]:
        counts = np.arange(1, self.runs[0].rounds + 1)[:, None]
        return [np.cumsum(run.record.actions[:], axis=0) / counts for run in self.runs]

    @property
    def bound(self) -> float | None:
        """The sum of the two regrets over the rounds played, which `gap` never exceeds.

        It is None if a player's regret leaves out its best reply, as it may on a grid, under a
        penalty or where R's domain is smaller than K.
        """
        if self.gap == np.inf:
            return None
        regrets = sum(run.regret / run.rounds for run in self.runs)
        rounding = 1e-6 * (abs(self.value) + self.gap + np.abs(self._A).max())
        return max(regrets, self.gap) if regrets >= self.gap - rounding else None

    @cached_property
    def gap_curve(self) -> Array:
        """The duality gap of the averages after each round."""
        pairs = zip(*self._means, strict=True)
        return np.array([_gap(self._A, *self._sets, x, y) for x, y in pairs])

    def __repr__(self) -> str:
        rounds = self.runs[0].rounds
        return f"<Game of {rounds:,} rounds: value {self.value:.6g}, duality gap {self.gap:.3g}>"


def zero_sum(A: Any, minimizer: Learner, maximizer: Learner, rounds: int) -> Game:
    """Let two learners play a game in which the first picks x, the second y, and x pays xᵀAy.

    If both learners have no regret, their average actions approach an equilibrium.

    Args:
        A: A row for each entry of x and a column for each entry of y, in the order of `K.layout`.
        minimizer: The learner of x.
        maximizer: The learner of y.
        rounds: How many rounds to play.

    Returns:
        A `games.Game`, with the averages and their duality gap.

    Raises:
        DeclarationError: A has the wrong shape, or the players are not two learners.

    >>> import olcvx as ol
    >>> players = ol.MultiplicativeUpdates(2), ol.MultiplicativeUpdates(2)
    >>> game = zero_sum([[2, -1], [-1, 1]], *players, rounds=200)
    >>> game.x.round(1), round(game.value, 1), game.gap <= game.bound + 1e-9
    (array([0.4, 0.6]), 0.2, True)
    """
    for name, player in [("minimizer", minimizer), ("maximizer", maximizer)]:
        if not isinstance(player, Learner):
            raise DeclarationError(f"{name} must be a learner, such as ol.RFTL(K, R).")
    if minimizer is maximizer:
        raise DeclarationError("One learner cannot play both sides. Make a second one.")
    payoffs = _payoffs(A, minimizer.K, maximizer.K)
    rounds = whole_number(rounds, "rounds")
    first, second = Record(minimizer), Record(maximizer)
    for _ in range(rounds):
        x, y = minimizer.protocol.flat_action(), maximizer.protocol.flat_action()
        first.add(minimizer.play_round(minimizer.K.layout.unflatten(payoffs @ y)))
        second.add(maximizer.play_round(maximizer.K.layout.unflatten(-x @ payoffs)))
    return Game(payoffs, (Run(first), Run(second)))


def duality_gap(A: Any, K_x: ActionSet, K_y: ActionSet, x: Action, y: Action) -> float:
    """The most that x can be made to pay, less the least that y can be paid. 0 at an equilibrium.

    Args:
        A: A row for each entry of x and a column for each entry of y, in the order of `K.layout`.
        K_x: The minimizer's set.
        K_y: The maximizer's set.
        x: The minimizer's action.
        y: The maximizer's action.

    Returns:
        The gap, which is infinite if a best reply is unbounded.

    Raises:
        DeclarationError: A has the wrong shape.
        InputError: x or y has the wrong shape.

    >>> import olcvx as ol
    >>> duality_gap([[1, -1], [-1, 1]], ol.simplex(2), ol.simplex(2), [1, 0], [0.5, 0.5])
    1.0
    """
    payoffs = _payoffs(A, K_x, K_y)
    return _gap(payoffs, K_x, K_y, K_x.layout.flatten(x, "x"), K_y.layout.flatten(y, "y"))


def _gap(A: Array, K_x: ActionSet, K_y: ActionSet, x: Array, y: Array) -> float:
    return span.support(K_y.geometry, x @ A) + span.support(K_x.geometry, -A @ y)


def _payoffs(A: Any, K_x: ActionSet, K_y: ActionSet) -> Array:
    payoffs = as_array(A, "A")
    require_finite(payoffs, "A")
    shape = K_x.layout.size, K_y.layout.size
    if payoffs.ndim < 2 and 1 in shape and payoffs.size == prod(shape):
        payoffs = payoffs.reshape(shape)
    if payoffs.shape != shape:
        raise DeclarationError(
            f"A has shape {payoffs.shape}, but the players need {shape}: a row for each entry of "
            "the minimizer's action, and a column for each entry of the maximizer's."
        )
    return payoffs


@dataclass(frozen=True, eq=False)
class Average:
    """The result of `minimize_stochastic`.

    Attributes:
        action: The average action.
        run: The `Run` behind it.

    >>> import olcvx as ol
    >>> print(ol.minimize_stochastic(ol.FTL(ol.box(0, 1)), lambda rng: -1, 4).action)
    0.75
    """

    action: Action
    run: Run

    @property
    def bound(self) -> float | None:
        """`run.bound` over the rounds played, or None if the run has none.

        Its expectation over the draws bounds that of F(action) − min F. One run's may fall short.
        """
        return None if self.run.bound is None else self.run.bound / self.run.rounds

    def __repr__(self) -> str:
        return f"<Average of {self.run.rounds:,} actions: {self.action}>"


def minimize_stochastic(
    learner: Learner,
    draw: Callable[[np.random.Generator], Any],
    rounds: int,
    *,
    seed: Any = None,
) -> Average:
    """Minimize F, the expectation of the convex loss `draw(rng)`, by averaging a learner's actions.

    E F(average) − min F ≤ E Regret / T. With `GradientDescent` this is stochastic gradient descent.

    Args:
        learner: Any learner. It goes on from what it has learned.
        draw: A function that makes a loss from a NumPy generator.
        rounds: How many losses to draw.
        seed: Fixes the draws.

    Returns:
        A `games.Average`, whose `action` is the answer.

    Raises:
        DeclarationError: `draw` is not a function, or `rounds` is not a whole number above 0.

    >>> import olcvx as ol
    >>> noisy = lambda rng: ol.SquaredDistance(rng.normal(0.5, 0.2))
    >>> found = minimize_stochastic(ol.GradientDescent(ol.box(0, 1)), noisy, 200, seed=0)
    >>> print(found.action.round(1))
    0.5
    """
    run = play(learner, iid(draw, seed), whole_number(rounds, "rounds"))
    return Average(run.K.layout.unflatten(np.mean(run.record.actions[:], axis=0)), run)
