"""The order of a round, on flat vectors. A round that fails leaves no trace."""

import copy
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral
from typing import Any, NoReturn, TypeVar

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, InputError, OlcvxError, warn
from olcvx.learners.parts import outliers
from olcvx.learners.parts.inputs import checked_action
from olcvx.learners.parts.records import Entry, Round
from olcvx.learners.parts.tally import Tally
from olcvx.losses import Loss, Sleepers, aligned
from olcvx.losses.labels import Labels
from olcvx.storage.stateful import Holder, State, family, rewind, state_of, told_with, version_of

_Method = TypeVar("_Method", bound=Callable[..., Any])

REMEDIES = {
    "awake": "Use ol.Sleeping(learner)",
    "features": "Use ol.Contextual(K, R)",
    "hint": "Use ol.RFTL, or another regularized learner",
    "holdings": "Use ol.Switching(learner, ...)",
}


def stays_in_K(next_action: _Method) -> _Method:
    """Mark a `next_action` whose result needs no check: a flat point of K that never changes."""
    next_action.stays_in_K = True  # type: ignore[attr-defined]
    return next_action


def before_acting(name: str) -> Callable[[_Method], _Method]:
    """Mark the method that takes `predict(name=...)`, given to this learner or to one around it.

    Args:
        name: The keyword of `predict`.

    Returns:
        A decorator for a method of one argument, which checks it and keeps it.

    >>> import olcvx as ol
    >>> class Obedient(ol.Learner):
    ...     @ol.before_acting("advice")
    ...     def listen(self, advice):
    ...         self.advice = advice
    ...     def next_action(self):
    ...         return self.advice
    >>> ol.Switching(Obedient(ol.box([0, 0], 1)), limit=1).predict(advice=[0.5, 1])
    array([0.5, 1. ])
    """

    def mark(method: _Method) -> _Method:
        method.takes_context = name  # type: ignore[attr-defined]
        return method

    return mark


@cache
def _readers_of(kind: Any) -> dict[str, Callable[[Any, Any], None]]:
    members = (member for base in kind.__mro__[::-1] for member in vars(base).values())
    return {each.takes_context: each for each in members if hasattr(each, "takes_context")}


class Protocol(Holder):
    """Runs a learner's hooks in the order of the game, and keeps its tickets and labels.

    Attributes:
        settling: The `Round` in hand.
        driver: The `Driver` of a regularized learner, and else None.
    """

    settling: Round | None = None
    driver: Any = None

    @property
    def played(self) -> Array | None:
        """The last action returned, until its round ends."""
        return self.book.played

    @property
    def last_round(self) -> Round | None:
        """The `Round` whose loss was learned last."""
        return self.book.last_round

    @property
    def labels(self) -> Labels | None:
        """The labels of the losses that this learner, or else one inside it, has seen."""
        for learner in family(self.learner):
            if labels := learner.protocol.book.labels:
                return labels
        return None

    # Before acting.

    def takes(self, name: str) -> bool:
        """Whether this learner, or one inside it, takes `predict(name=...)`."""
        members = told_with(self.learner)
        return name in _readers_of(self.learner.__class__) or any(
            member.protocol.takes(name) for member in members
        )

    def flat_action(self, context: Mapping[str, Any] | None = None) -> Array:
        """This round's action, given what is known before acting. It must not be changed."""
        learners = family(self.learner)
        before = state_of(self.learner, learners) if context else None
        was_busy, self.is_busy = self.is_busy, True
        try:
            self._notice_parameters(learners)
            for name, value in (context or {}).items():
                if not self.tell(name, value):
                    raise DeclarationError(
                        f"{name} is given, but {type(self.learner).__name__} takes no {name}, nor "
                        f"does a learner inside it. {REMEDIES.get(name, 'Check the spelling')}."
                    )
            book = self.book
            return self._choose() if book.played is None or book.is_stale else book.played
        except BaseException as error:
            self._fail(error, self.book.rounds + 1, before)
        finally:
            self.is_busy = was_busy

    def action(self, context: Mapping[str, Any] | None = None, *, mean: bool = False) -> Array:
        """`flat_action` for the outermost learner, which on a discrete K plays a draw from it."""
        action = self.flat_action(context)
        if self.book.draws is None:
            return action
        try:
            choice = self._choice(action, follows_parameters=True)
        except OlcvxError as error:
            self._fail(error, self.book.rounds + 1)
        return action if mean else choice.point

    def bound_entry(self) -> Entry:
        """The learner's entry, with what its draws have cost."""
        entry, draws = self.learner.bound_entry(), self.book.draws
        return entry if draws is None else entry._replace(surplus=draws.surplus)

    def tell(self, name: str, value: Any) -> bool:
        """Hand one item of context to all in the stack that take it, and say whether any does."""
        takers = [member.protocol.tell(name, value) for member in told_with(self.learner)]
        if (reader := _readers_of(self.learner.__class__).get(name)) is not None:
            self.run(reader, self.learner, value)
        elif not any(takers):
            return False
        self.reconsider()
        return True

    def reconsider(self) -> None:
        """Have the next `predict` choose afresh. Until then, the last action is the one charged."""
        self.book = self.book.replace(is_stale=True)

    def follow_parameters(self) -> None:
        """Take up the Parameters' present values, and forget an action that no longer stands."""
        for learner in family(self.learner)[::-1]:
            learner.protocol.catch_up()

    # After acting.

    def update(self, loss: Any, ticket: int | None = None, spend: Any = None) -> None:
        """`play_round` for the outermost learner, which also keeps the summary and may warn."""
        learner = self.learner
        before = state_of(learner, learners := family(learner))
        try:
            start = self.book.start if self.book.tally else copy.copy(learner)
            outliers.take_report()
            played = self._play_round(loss, ticket, spend, learners, is_outermost=True)
            book = self.book
            if has_outlier := outliers.take_report() and not book.has_warned:
                warn(
                    f"Round {played.number}: A recent loss is over {outliers.OUTLIER_RATIO:g} "
                    "times as steep as the others, so it counts for less and does not stall "
                    "learning. Check the data. A lasting change of scale is followed within a "
                    "few rounds."
                )
            tally = (book.tally or Tally.blank(start.rounds, learner.K.layout.size)).plus(played)
            self.book = book.replace(
                tally=tally, start=start, has_warned=book.has_warned or has_outlier
            )
        except BaseException as error:
            self._fail(error, None, before)

    def play_round(self, loss: Any, ticket: int | None = None, spend: Any = None) -> Round:
        """Learn from the loss of this round, or of the ticket's, and return the round's record."""
        learners = family(self.learner)
        before = state_of(self.learner, learners)
        try:
            return self._play_round(loss, ticket, spend, learners)
        except BaseException as error:
            self._fail(error, None, before)

    def _play_round(
        self, loss: Any, ticket: Any, spend: Any, learners: list[Any], is_outermost: bool = False
    ) -> Round:
        learner, waiting = self.learner, None if ticket is None else self._waiting(ticket)
        number = self.book.rounds + 1 if waiting is None else waiting.number
        was_busy, self.is_busy = self.is_busy, True
        try:
            if waiting is None:
                loss = learner.read_loss(loss)
                self.settling = self._round(loss, spend, learners, is_outermost)
                learner.observe(loss, self.settling.action)
                self.book = self.book.replace(played=None, rounds=number, last_round=self.settling)
            else:
                self._notice_parameters(learners)
                self.settling = waiting
                self.settling = waiting._replace(loss=learner.read_loss(loss), spend=spend)
                learner.observe(self.settling.loss, waiting.action)
                self._close_ticket(number, is_stale=True, last_round=self.settling)
            return self.settling if self.settling.choice is None else self._as_drawn(self.settling)
        except OlcvxError as error:
            self._fail(error, number)
        finally:
            self.settling, self.is_busy = None, was_busy

    def _round(self, loss: Any, spend: Any, learners: list[Any], is_outermost: bool) -> Round:
        action, choice = self._action_to_charge(learners), None
        if is_outermost and self.book.draws is not None:
            choice = self._choice(action)._replace(mix=None)
        fee = self.learner.fee_for(action)
        return Round(self.book.rounds + 1, action, loss, fee, spend=spend, choice=choice)

    def _choice(self, mean: Array, *, follows_parameters: bool = False) -> Any:
        book = self.book
        draws = book.draws.after_choosing(self.learner, book.rounds + 1, mean, follows_parameters)
        self.book = book.replace(draws=draws)
        return draws.last

    def _as_drawn(self, settled: Round) -> Round:
        """The round as it was really played, with what that cost entered in the bound."""
        played = settled._replace(action=settled.choice.point)
        draws = self.book.draws and self.book.draws.after_paying(settled.choice, settled.loss)
        self.book = self.book.replace(draws=draws, last_round=played)
        return played

    def defer(self, spend: Any = None, *, is_outermost: bool = False) -> int:
        """End the round without its loss, and return its ticket."""
        learner, number = self.learner, self.book.rounds + 1
        learners = family(learner)
        before = state_of(learner, learners)
        was_busy, self.is_busy = self.is_busy, True
        try:
            self.settling = self._round(None, spend, learners, is_outermost)
            note = learner.postpone()
            waiting = self.settling._replace(is_late=True, note=note, spend=None)
            tickets = {**self.book.tickets, number: waiting}
            self.book = self.book.replace(tickets=tickets, played=None, rounds=number)
        except BaseException as error:
            self._fail(error, number, before)
        finally:
            self.settling, self.is_busy = None, was_busy
        return number

    def cancel(self, ticket: int) -> None:
        """Close a ticket, and learn nothing from its round."""
        waiting, before = self._waiting(ticket), state_of(self.learner)
        try:
            self._close_ticket(waiting.number)
            self.run(self.learner.abandon, waiting.note)
        except BaseException as error:
            self._fail(error, waiting.number, before)

    def give_up_bound(self) -> None:
        """Nothing is proved from here on."""
        if self.own.stability is not None:
            self.own = self.own.replace(stability=None)

    # Reading losses.

    def read_aligned(
        self, loss: Any, what: str = "The loss", sleepers: Sleepers | None = None
    ) -> Loss:
        """A loss with its entries in the order of the first labels that this learner saw."""
        read, labels = aligned(self.learner.K, loss, self.labels, what, sleepers)
        if labels is not self.book.labels:
            self.book = self.book.replace(labels=labels)
        return read

    def read_for(self, loss: Any, ticket: int | None) -> Loss:
        """A loss as `play_round` would read it, for this round or the ticket's."""
        before, self.settling = self.settling, None if ticket is None else self._waiting(ticket)
        try:
            return self.run(self.learner.read_loss, loss)
        finally:
            self.settling = before

    def run(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        """Call one of the learner's hooks. Meanwhile its `state` is the fields alone."""
        was_busy, self.is_busy = self.is_busy, True
        try:
            return hook(*arguments)
        finally:
            self.is_busy = was_busy

    def catch_up(self) -> None:
        """`follow_parameters` for this learner alone."""
        self._notice_parameters(family(self.learner))
        if self.book.is_stale:
            self.book = self.book.replace(played=None)

    def _notice_parameters(self, learners: list[Any]) -> bool:
        if (version := version_of(learners)) == self.book.version:
            return False
        self.run(self.learner.parameters_moved)
        self.book = self.book.replace(is_stale=True, version=version)
        return True

    def _action_to_charge(self, learners: list[Any]) -> Array:
        has_moved = self._notice_parameters(learners)
        if self.book.played is None:
            return self._choose()
        if has_moved:
            self.give_up_bound()  # the action was chosen under other Parameter values
        return self.book.played

    def _choose(self) -> Array:
        choose = self.learner.next_action
        action = choose()
        if not hasattr(choose, "stays_in_K"):
            what = f"The action from {type(self.learner).__name__}.next_action"
            action = checked_action(self.learner.K, action, what)
        self.book = self.book.replace(played=action, is_stale=False)
        return action

    def _waiting(self, ticket: Any) -> Round:
        is_number = isinstance(ticket, Integral) and not isinstance(ticket, bool)
        if is_number and ticket in self.book.tickets:
            return self.book.tickets[ticket]
        cause = "unknown: defer has not returned it"
        if is_number and 1 <= ticket <= self.book.rounds:
            cause = "not open: that round is already settled or cancelled, or was never deferred"
        raise InputError(f"The ticket {ticket!r:.40} is {cause}. See open_tickets.")

    def _close_ticket(self, number: int, **changes: Any) -> None:
        tickets = dict(self.book.tickets)
        del tickets[number]
        self.book = self.book.replace(tickets=tickets, **changes)

    def _fail(
        self, error: BaseException, number: int | None, before: State | None = None
    ) -> NoReturn:
        if before is not None:
            rewind(self.learner, before)
        raise error.in_round(number) if number and isinstance(error, OlcvxError) else error
