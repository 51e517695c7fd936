"""A finished game: what was played and paid, its regret, and the proved bound."""

from contextlib import suppress
from functools import cached_property
from math import fsum
from typing import Any

import numpy as np

from olcvx.errors import OlcvxError
from olcvx.hindsight import Hindsight
from olcvx.layout import Action, Array
from olcvx.learners.base import Price
from olcvx.record import Record


class Run:
    """The result of `play`. Row i of `actions` and `losses` is round i + 1.

    Attributes:
        learner: The learner as it stood after the last round.
        K: Its action set.
        rounds: How many rounds were played.
    """

    def __init__(self, record: Record) -> None:
        self._record = record
        self._set_moved = record.set_moved
        record.learner._follow_parameters()
        self.learner = record.learner = record.learner._snapshot()
        self.K = self.learner.K
        self.rounds = record.rounds
        self._geometry = self.learner.geometry or self.K._geometry
        if self._geometry._values:
            with suppress(OlcvxError):
                self._best, self._price  # noqa: B018  (settled now, before the Parameters change)

    @property
    def actions(self) -> Action:
        """What was played in each round, before that round's loss was seen."""
        return self.K.layout.unflatten(np.array(self._record.actions))

    @property
    def losses(self) -> Array:
        """What was paid in each round."""
        return np.array(self._record.paid)

    @cached_property
    def _best(self) -> Array:
        if own := self.learner._hindsight_point(self._record.start):
            self.best_loss = own[1]
            return own[0]
        near = None if self._set_moved else self._record.actions[-1]
        return Hindsight(self._geometry).best(self._record.total, near=near).point

    @property
    def best_action(self) -> Action:
        """The best fixed action in hindsight, over K within the regularizer's domain."""
        return self.K.layout.unflatten(self._best)

    @cached_property
    def best_loss(self) -> float:
        """The total loss of `best_action`."""
        best = self._best
        return self.__dict__.get("best_loss") or self._record.total.value(best)

    @property
    def regret(self) -> float:
        """The total loss, less that of the best fixed action."""
        return fsum(self._record.paid) - self.best_loss

    def regret_against(self, u: Action) -> float:
        """The total loss, less that of always playing u."""
        return fsum(self._record.paid) - self._record.total.value(self.K.layout.flatten(u, "u"))

    def _losses_of(self, point: Array) -> Array:
        return np.array([loss.value(point) for loss in self._record.functions])

    @property
    def regret_curve(self) -> Array:
        """The regret against `best_action` after each round."""
        return np.cumsum(self.losses - self._losses_of(self._best))

    @cached_property
    def _price(self) -> Price | None:
        if self.learner._stability is None:
            return None
        return self.learner._price(self._record.start, self._best)

    @property
    def bound_curve(self) -> Array | None:
        """A proved upper bound on each entry of `regret_curve`, or None if nothing is proved."""
        if (price := self._price) is None:
            return None
        record = self._record
        curve = np.array(record.stability) - (record.start._stability or 0.0) + price.offset
        curve += np.array(record.weights) * price.size
        if price.instead is not None:
            curve += np.cumsum(self._losses_of(price.instead) - self._losses_of(self._best))
        # Regret is a difference of long sums, and a tight bound has to allow for their rounding.
        curve += 1e-14 * (np.cumsum(np.abs(self.losses)) + abs(self.best_loss))
        return curve if np.isfinite(curve).all() else None

    @cached_property
    def bound(self) -> float | None:
        """A proved upper bound on `regret`, or None if nothing is proved."""
        curve = self.bound_curve
        return None if curve is None else float(curve[-1])

    def plot(self, **options: Any) -> Any:
        """Draw the regret under its bound. The options are those of `plot_regret`."""
        from olcvx.plots import plot_regret

        return plot_regret(self, **options)

    def audit(self, **options: Any) -> Any:
        """The proof of the bound beside this run, step by step."""
        from olcvx.bounds import audit

        return audit(self, **options)

    def animate(self, *arguments: Any, **options: Any) -> Any:
        """Step through the rounds with a slider."""
        from olcvx.plots import animate

        return animate(self, *arguments, **options)
