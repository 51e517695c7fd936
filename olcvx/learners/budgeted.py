"""Budgets over the whole run, on spends that are seen only after acting."""

from itertools import repeat
from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError, SolveError, warn
from olcvx.expressions.layout import Action
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.budgets import Budgets
from olcvx.learners.parts.inputs import finite_value
from olcvx.learners.parts.ledger import Spends, floor_with, within_budget
from olcvx.learners.parts.lengths import ROUNDING, along, length_at
from olcvx.learners.parts.outliers import judged_by
from olcvx.learners.parts.pacing import Pacing
from olcvx.learners.parts.protocol import before_acting, stays_in_K
from olcvx.learners.parts.wrapper import Wrapper
from olcvx.learners.sleeping import Sleeping
from olcvx.losses import Loss, gradient_of
from olcvx.storage.stateful import family

# Whether any action could keep the budget is checked in this round, and whenever the rounds double.
_FIRST_CHECK = 8


class Budgeted(Wrapper):
    """Keeps the mean spend per round near or under a budget, by putting a price on spending.

    `learner` is given each loss plus the priced spend, as in Lagrangian pacing (Balseiro and Gur,
    2019). The price rises with the overspend, and needs no unit or rate. Early in a run it is
    corrected so that the next action is expected to keep the budget. A `Run` compares with the
    best fixed action whose mean spend is within the budget. A limit that must hold in every round
    belongs in K.

    Args:
        learner: It learns from every round; do not update it yourself.
        budget: The mean spend allowed per round, or a list or dict of several. A Parameter may
            change between rounds, which moves the best action: hold a learner that follows one,
            such as `Tracking`. For a floor on some quantity, negate it and its budget.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: A budget is no finite number, or `learner` cannot be held.

    >>> import olcvx as ol
    >>> learner = ol.Budgeted(ol.RFTL(ol.box(0, 1), ol.euclidean), budget=30)
    >>> run = ol.play(learner, [ol.SquaredDistance(1)] * 300, spends=[100] * 300)
    >>> print(run.best_action.round(4), run.actions.mean().round(2))
    0.3 0.3
    """

    state: Pacing
    why_not_inside = (
        "it must be given each round's spend. Put it outside, as in Budgeted(Sleeping(learner), "
        "budget=b), with a list for several budgets."
    )
    not_saved = ("_budgets",)
    holds_also = (Sleeping,)

    def __init__(self, learner: Learner, *, budget: Any, seed: int | None = None) -> None:
        super().__init__(learner, seed=seed)
        self._budgets = Budgets.declared(budget)
        self.state = Pacing.blank(self._budgets.values().size, self.K.layout.size)

    @property
    def overspend(self) -> Any:
        """All that was spent beyond the budget so far; negative if less.

        For a list of budgets it is an array, and for named ones a dict.
        """
        return self._budgets.shaped(self.state.overspend)

    @property
    def price(self) -> Any:
        """What a unit of spend now counts for, in the unit of the losses, for each budget."""
        return self._budgets.shaped(self.state.prices)

    def predict(self, awake: Any = None, *, labels: bool = False, **context: Any) -> Action:
        """This round's action. `awake` and any other context go to the inner learner."""
        return super().predict(labels=labels, awake=awake, **context)

    def update(self, loss: Any, spend: Any = None, *, ticket: int | None = None) -> None:
        """Charge the loss and the spend to the last action returned, or to the ticket's.

        Args:
            loss: As for any learner.
            spend: Anything that a loss may be, or a list or dict of such for several budgets.
                Leave it out if `defer` was given it.
            ticket: From `defer`.

        Raises:
            InputError: The spend is missing, or it or the loss cannot be used.
        """
        self.protocol.update(loss, ticket, spend)

    def defer(self, spend: Any = None) -> int:
        """End the round without its loss, and return a ticket. A `spend` counts at once."""
        return self.protocol.defer(spend, is_outermost=True)

    @stays_in_K
    def next_action(self) -> Array:
        """The inner learner's action, with a guess at the awaited losses as its hint."""
        hint = self.state.awaited_cost(len(self.open_tickets))
        if hint is not None and not self._has_own_hint():
            self.inner.protocol.tell("hint", hint)
        return self.inner.protocol.flat_action()

    def observe(self, loss: Loss, action: Array) -> None:
        """Count the spends, price them, and pass the loss on with them added."""
        settling, loss = self.round_in_hand, loss._without_penalty_()
        ticket, budgets, excesses = settling.note or (None, self._budgets.values(), None)
        if excesses is None:
            excesses = self._count_spends(np.asarray(budgets), ticket)
        elif settling.spend is not None:
            raise InputError("This round's spend was given to defer already. Leave it out.")
        lag = self.rounds - settling.number if settling.is_late else 0
        lengths = self._lengths(loss, action)
        self.state = self.state.after_loss(*lengths, lag)
        with judged_by(*lengths):
            spends = Spends(excesses, self._prices(loss, excesses))
            self._charge(loss, spends)
        self.state = self.state.after_charging(spends.prices)
        self.settling = settling._replace(spends=spends)
        paid = spends.surcharge.value(action)
        self.add_to_bound(ROUNDING * abs(paid) - paid)
        if not settling.is_late:
            self.state = self.state.replace(is_hinted=False)

    def postpone(self) -> tuple[int, list[float], list[Loss] | None]:
        budgets, spend = self._budgets.values(), self.round_in_hand.spend
        excesses = None if spend is None else self._count_spends(budgets, None)
        self.state = self.state.replace(is_hinted=False)
        return super().postpone(), budgets.tolist(), excesses

    def _lengths(self, loss: Loss, action: Array) -> tuple[float, float]:
        """The length of the loss's gradient at the action, and at the first action."""
        state = self.state
        slope = length_at(self.K, loss, action, state.units)
        return slope, length_at(self.K, loss, state.origin, state.units) if state.is_opening else 0

    def _charge(self, loss: Loss, spends: Spends) -> None:
        self.pass_on(priced := spends.added_to(loss))
        is_linear = all(part._dense_linear_() for _, part in priced._broken_down_())
        is_wanted = is_linear and self.round_in_hand.is_late
        cost = along(self.K, gradient_of(priced, self.round_in_hand.action)) if is_wanted else None
        self.state = self.state.after_cost(cost)

    def _prices(self, loss: Loss, excesses: list[Loss]) -> Array:
        """The queue's prices, corrected by trying them on the inner learner and rewinding it."""
        state, settling = self.state, self.round_in_hand
        others = (each for each in self.protocol.book.tickets.values() if each[0] != settling[0])
        awaited = [each.action for each in others if each.note[2] is None]

        def response(prices: tuple[float, ...]) -> Array:
            before = self.inner.state
            try:
                self._charge(loss, Spends(excesses, np.array(prices)))
                hint = self.state.awaited_cost(len(self.open_tickets) - settling.is_late)
                # A hint is always given, since the user's own for the next round may not exist yet.
                self.inner.protocol.tell("hint", 0 * settling.action if hint is None else hint)
                self.inner.protocol.tell("as_before", True)
                return self.inner.protocol.flat_action()
            finally:
                self.state, self.inner.state = state, before

        try:
            return state.corrected(awaited, settling.action, response)
        except (InputError, SolveError):  # the next action needs what only the next round brings
            return state.prices

    def _count_spends(self, budgets: Array, ticket: int | None) -> list[Loss]:
        """Read the round's spends, and count them. Returns each one less its budget."""
        state, (_, action, *_) = self.state, self.round_in_hand
        excesses = self._budgets.excesses(
            self.round_in_hand.spend, budgets, self.inner.protocol, ticket
        )
        if state.units is None:
            state = state.replace(units=self.K.units, origin=action)
        played = choice.point if (choice := self.round_in_hand.choice) else action
        amounts = np.array([finite_value(excess, played) for excess in excesses])
        slopes = np.array([length_at(self.K, excess, action, state.units) for excess in excesses])
        amounts[np.abs(amounts) <= ROUNDING * np.abs(budgets)] = 0.0
        floors = state.floors and list(map(floor_with, state.floors, excesses, repeat(action)))
        self.state = state.after_spends(amounts, slopes).replace(floors=floors)
        self._warn_if_infeasible()
        return excesses

    def _warn_if_infeasible(self) -> None:
        state, t = self.state, self.state.spends
        is_due = t >= _FIRST_CHECK and t.bit_count() == 1
        if state.floors is None or not is_due or (state.overspend <= state.noise).all():
            return
        pairs = zip(state.floors, state.noise, strict=True)
        floors = [floor.plus_linear(0 * floor.cost, -noise) for floor, noise in pairs]
        K = self.K.where(*self.geometry.domain) if self.geometry else self.K
        try:
            if within_budget(K, floors) is not None:
                return
        except SolveError:
            return
        self.state = state.replace(floors=None)
        warn(
            f"No action in K would have kept {'all the budgets' if floors[1:] else 'the budget'}"
            f" over the first {t:,} rounds, so the overspend will grow. budget is the mean spend "
            "allowed per round. Raise it, or let K hold cheaper actions."
        )

    @before_acting("hint")
    def _note_hint(self, hint: Any) -> None:
        self.state = self.state.replace(is_hinted=True)

    def _has_own_hint(self) -> bool:
        drivers = (member.protocol.driver for member in family(self.inner))
        return self.state.is_hinted or any(driver and driver.hints for driver in drivers)

    def declared_parts(self) -> dict[str, Any]:
        names = self._budgets.names
        return super().declared_parts() | {
            "the number of budgets": self.state.overspend.size,
            "the budgets' names": names and ", ".join(map(str, names)),
            "the budget": self._budgets.described(),
        }
