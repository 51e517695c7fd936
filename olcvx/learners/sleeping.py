"""Entries of the action that sit some rounds out, as experts who come and go do."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, EmptySetError, InputError
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.draws import require_continuous
from olcvx.learners.parts.faces import Faces, handover_at, marginal_handover, simplex_prices
from olcvx.learners.parts.lengths import along
from olcvx.learners.parts.protocol import before_acting, stays_in_K
from olcvx.learners.parts.records import Objective
from olcvx.learners.parts.regularized import played_objective
from olcvx.learners.parts.wrapper import Wrapper
from olcvx.learners.switching import Switching
from olcvx.losses import Linear, Loss, Sleepers, gradient_of
from olcvx.regularizers import euclidean
from olcvx.storage import State
from olcvx.storage.stateful import family

# Weights and differences below this share may be a solver's error.
_SOLVER_ERROR = 1e-8
# Weights that are all positive come from a formula, and are exact until they underflow.
_LEAST_POSITIVE_MASS = 1e-200
# A sleeper that has drifted by its whole unit is charged this share of the round's steepest cost.
_RESTORING_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class SleepingState(State):
    asleep: Mask | None = None
    """This round's sleepers, if there are any."""
    wanted: Array | None = None
    """The inner learner's action in this round."""
    slept: Any = None
    """The last round's sleepers. `shares` is what each had when it fell asleep."""
    shares: Array | None = None

    def drift(self) -> Array | float:
        """How far each sleeper's entry has moved since it fell asleep."""
        if self.asleep is None or self.shares is None or self.wanted is None:
            return 0.0
        return np.where(self.asleep & self.slept, self.wanted - self.shares, 0.0)

    def after_round(self) -> Self:
        is_needed = self.asleep is not None and self.wanted is not None
        shares = self.wanted - self.drift() if is_needed else None  # type: ignore[operator]
        return self.replace(asleep=None, wanted=None, slept=self.asleep, shares=shares)


class Sleeping(Wrapper):
    """Holds at exactly 0 the entries that are not awake. Their losses or forecasts may be NaN.

    On the simplex it plays `learner`'s weights on those awake, rescaled, and charges each sleeper
    its own loss (Freund, Schapire, Singer and Warmuth, 1997). So `Run.regret_against` one expert
    counts that expert's waking rounds alone, and `Run.bound_against` bounds it. On any other set
    it takes `learner`'s step with the sleepers held at 0, and there is no bound. A sleeper is
    then charged what its place is worth to those awake, so it wakes with about its old share.

    Args:
        learner: It learns from every round; do not update it yourself.

    Raises:
        DeclarationError: `learner` is or holds a `Switching`, or cannot be held.

    >>> import olcvx as ol
    >>> learner = ol.Sleeping(ol.RFTL(ol.simplex(3), ol.entropy, eta=np.log(3)))
    >>> learner.predict([True, True, False])
    array([0.5, 0.5, 0. ])
    >>> learner.update([1, 0, np.nan])
    >>> learner.predict([True, True, False])
    array([0.25, 0.75, 0.  ])
    """

    state: SleepingState
    comparator_name = "the best fixed action, with its sleepers' shares played as the learner did"
    why_not_inside = (
        "it must be told who is awake in each round. Put it outside, as in Sleeping(Ensemble(...))."
    )
    not_saved = ("_faces", "_nearest")

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        require_continuous(
            self.K,
            "Sleeping",
            "a draw could use an entry that is asleep. Write x <= awake in K, with a Parameter.",
        )
        if any(isinstance(each, Switching) for each in family(learner)):
            raise DeclarationError(
                "Sleeping cannot hold Switching: an entry that falls asleep drops to 0 at once, "
                "whatever the price or the limit on moving. Leave Switching out."
            )
        self.state = SleepingState(stability=0.0)

    def predict(self, awake: Any = None, *, labels: bool = False, **context: Any) -> Action:
        """This round's action, which stands until the round ends.

        Args:
            awake: True or False for each entry of x, with labels or without. In a round in which
                it is never given, all are awake.
            labels: As for any learner, and so is `context`.

        Returns:
            A point of K that is 0 at every sleeper.

        Raises:
            InputError: Nobody is awake, or K has no such point.
        """
        return super().predict(labels=labels, awake=awake, **context)

    @before_acting("awake")
    def _wake(self, awake: Any) -> None:
        self.state = self.state.replace(asleep=self._sleepers_in(awake))
        self.inner.protocol.tell("sleepers", self.state.asleep)

    def _sleepers_in(self, awake: Any) -> Mask | None:
        is_mask = type(awake) is np.ndarray and awake.dtype == bool
        if is_mask and self.K.layout.names is None and awake.shape == self.K.layout.shapes[0]:
            asleep = ~awake.ravel()
        else:
            read = self.protocol.read_aligned
            is_table = not isinstance(awake, set | frozenset | str) and not callable(awake)
            marks = read(awake, "awake")._dense_linear_() if is_table else None
            if marks is None or (marks.cost + (asleep := marks.cost == 0) != 1).any():
                raise InputError(
                    f"awake must be True or False for each entry of x; got {awake!r:.60}."
                )
        if (count := np.count_nonzero(asleep)) == asleep.size:
            raise InputError("Nobody is awake. Mark at least one entry True, or skip the round.")
        return asleep if count else None

    @stays_in_K
    def next_action(self) -> Array:
        """The inner learner's action, with its sleepers' shares given to those awake."""
        wanted, asleep = self.inner.protocol.flat_action(), self.state.asleep
        self.state = self.state.replace(wanted=wanted)
        if asleep is None or not np.count_nonzero(wanted[asleep]):
            return wanted
        if (prices := self._simplex_prices()) is not None:
            kept = np.where(asleep, 0.0, np.maximum(wanted, 0))
            mass = prices @ kept
            if mass > _SOLVER_ERROR or (mass > _LEAST_POSITIVE_MASS and self._is_positive(wanted)):
                return kept / mass
        if (objective := played_objective(self.inner)) is not None:
            with suppress(EmptySetError):  # R may be infinite at 0
                return self._faces.step(objective, asleep)
        try:
            return self._nearest.step(Objective(-wanted, 1.0), asleep)
        except EmptySetError:
            raise InputError(
                f"No point of K is 0 at all {asleep.sum():,} sleeping entries. Wake more of them, "
                "or loosen the constraints that need them."
            ) from None

    def _is_positive(self, wanted: Array) -> bool:
        return bool(wanted.min() > 0) and played_objective(self.inner) is None

    def _simplex_prices(self) -> Array | None:
        prices = self.K.geometry.measured(simplex_prices)
        if prices is None and self.geometry is not None:  # entropy's domain may say x ≥ 0 for K
            return self.geometry.measured(simplex_prices)
        return prices

    @cached_property
    def _faces(self) -> Faces:
        assert self.geometry is not None
        return Faces(self.geometry)

    @cached_property
    def _nearest(self) -> Faces:
        K = self.K.where(*self.geometry.domain) if self.geometry else self.K
        return Faces(Geometry(K, euclidean))

    def __getstate__(self) -> dict[str, Any]:
        # Copies must not share the Parameter that marks the sleepers.
        kept = vars(self).items()
        return {name: value for name, value in kept if name not in ("_faces", "_nearest")}

    def _in_hand(self) -> tuple[Mask | None, Array | None]:
        """The sleepers and the inner action of the round whose loss is being read."""
        if self.settling is None or not self.settling.is_late:
            return self.state.asleep, self.state.wanted
        ticket, asleep = self.settling.note
        return asleep, self.inner.protocol.book.tickets[ticket].action

    def read_loss(self, loss: Any) -> Loss:
        """The loss, with what a point holds on the sleepers handed over to those awake."""
        asleep, _ = self._in_hand()
        sleepers = Sleepers(np.zeros(self.K.layout.size, dtype=bool) if asleep is None else asleep)
        loss = self.protocol.read_aligned(loss, sleepers=sleepers)
        if asleep is not None:
            action = self.settling.action if self.settling else self.protocol.played
            action = self.protocol.flat_action() if action is None else action
            loss = loss._handed_over_(handover_at(self.K.geometry, action, asleep))
        return super().read_loss(loss)

    def postpone(self) -> tuple[int, Mask | None]:
        state, self.state = self.state, self.state.after_round()
        return super().postpone(), state.asleep

    def observe(self, loss: Loss, action: Array) -> None:
        """Pass the loss on, and add to the bound what was paid beyond the inner learner."""
        asleep, wanted = self._in_hand()
        if asleep is None:
            self.pass_on(loss)
        elif self._simplex_prices() is None:
            self.protocol.give_up_bound()
            self._pass_on_margins(loss, action, action if wanted is None else wanted, asleep)
        else:
            alone = self.pass_on(loss)
            self.add_to_bound(loss.value(action) - alone.loss.value(alone.action))
        if not self.round_in_hand.is_late:
            self.state = self.state.after_round()

    def _pass_on_margins(self, loss: Loss, action: Array, wanted: Array, asleep: Mask) -> None:
        """Give the inner learner the gradient at the action, with the sleepers' shadow prices."""
        handover = marginal_handover(self.geometry or self.K.geometry, wanted, action, asleep)
        loss = loss._without_penalty_()
        gradient = handover.of_rows(gradient_of(loss, action))
        # Those prices hold only while the same constraints bind, so what is left is steered back.
        units, drift = self.K.units, self.state.drift() * asleep / (1 + len(self.open_tickets))
        steepest = np.abs(along(self.K, gradient) * units).max()
        gradient = gradient + _RESTORING_SHARE * steepest * drift / units**2
        if not loss._dense_linear_():
            # The curvature is kept for learners that use it, unless it leaves the loss's domain.
            with suppress(InputError):
                whole = loss._handed_over_(handover)
                rest = gradient - gradient_of(whole, wanted)
                is_rounding = np.abs(rest).max() <= _SOLVER_ERROR * np.abs(gradient).max()
                self.pass_on(whole if is_rounding else whole + Linear(rest))
                return
        self.pass_on(Linear(gradient))
