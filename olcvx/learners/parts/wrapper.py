"""The base of a learner that stands between the user and one other learner."""

from collections.abc import Sequence
from math import nan
from typing import Any, ClassVar, Self

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.records import Comparator, Entry, Round
from olcvx.losses import Loss
from olcvx.storage import State
from olcvx.storage.stateful import optional


class Wrapper(Learner):
    """Passes losses and tickets on to `inner`. Its bound is `inner`'s, plus `state.stability`."""

    state: Any
    holds_also: ClassVar[tuple[type, ...]] = ()
    """The kinds of learner to which this one gives what their `why_not_inside` asks for."""

    def __init__(self, learner: Learner, *, seed: int | None = None) -> None:
        if not isinstance(learner, Learner):
            is_class = isinstance(learner, type)
            found = f"the class {learner.__name__}" if is_class else type(learner).__name__
            raise DeclarationError(
                f"{type(self).__name__} takes a learner, such as ol.RFTL(K, R); got {found}."
            )
        reason = optional(learner, "why_not_inside")
        if reason and not isinstance(learner, self.holds_also):
            raise DeclarationError(
                f"{type(self).__name__} cannot hold {type(learner).__name__}: {reason}"
            )
        super().__init__(learner.K, seed=seed)
        learner.protocol.follow_parameters()
        self.inner, self.geometry = learner, learner.geometry
        self.state = State(stability=0.0)

    @property
    def comparator_name(self) -> str:
        return optional(self.inner, "comparator_name", "the best fixed action")

    @property
    def round_in_hand(self) -> Round:
        """`settling`, in the hooks that always have one."""
        assert self.settling is not None
        return self.settling

    def read_loss(self, loss: Any) -> Loss:
        """The loss as the inner learner reads it."""
        return self.inner.protocol.read_for(loss, self._ticket_in_hand())

    def pass_on(self, loss: Any) -> Round:
        """Give the inner learner a loss for the round in hand, late or not."""
        return self.inner.play_round(loss, ticket=self._ticket_in_hand())

    def fee_for(self, action: Array) -> float:
        return self.inner.fee_for(action)

    def _ticket_in_hand(self) -> int | None:
        settling = self.settling
        return self.inner_ticket(settling.note) if settling and settling.is_late else None

    def add_to_bound(self, amount: float) -> None:
        if self.state.stability is not None:
            self.state = self.state.replace(stability=self.state.stability + amount)

    def postpone(self) -> Any:
        """The inner ticket. To remember more of the round, return a tuple that starts with it."""
        return self.inner.protocol.defer()

    @staticmethod
    def inner_ticket(note: Any) -> int:
        return note[0] if isinstance(note, tuple) else note

    def abandon(self, note: Any) -> None:
        self.inner.cancel(self.inner_ticket(note))

    def bound_entry(self) -> Entry:
        entry, own = self.inner.bound_entry(), self.state.stability
        return entry._replace(stability=nan if own is None else entry.stability + own)

    def proved_bound(self, start: Self, entries: Sequence[Entry], u: Comparator) -> Array | None:
        return self.inner.proved_bound(start.inner, entries, u)
