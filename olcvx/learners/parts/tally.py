"""The running totals of a live loop, in constant memory."""

from typing import NamedTuple

from olcvx.errors import InputError
from olcvx.learners.parts.ledger import Ledger, entered, plus_tangent
from olcvx.learners.parts.records import Round
from olcvx.losses import LossSum
from olcvx.storage import storable

storable(Ledger)


@storable
class Tally(NamedTuple):
    """What has been paid, and enough of the losses to find the best action in hindsight."""

    first: int
    """How many rounds were over before these."""
    rounds: int
    paid: float
    losses: LossSum | None
    """Without the learner's penalty. None if some loss has neither a summary nor a tangent."""
    is_exact: bool = True
    """Whether no loss has been replaced by its tangent at the action played."""
    ledger: Ledger | None = None

    @classmethod
    def blank(cls, first: int, size: int) -> "Tally":
        return cls(first, 0, 0.0, LossSum(size))

    def plus(self, played: Round) -> "Tally":
        first, rounds, paid, losses, is_exact, ledger = self
        action, loss = played.action, played.loss
        rounds, paid = rounds + 1, paid + float(loss.value(action)) + played.fee
        if losses is None:
            return Tally(first, rounds, paid, None)
        ledger = entered(ledger, played.spends, action.size)
        if ledger and any(each.has_others or each.penalties for each in ledger.excesses):
            return Tally(first, rounds, paid, None)
        if not (whole := losses.plus(loss := loss._without_penalty_())).has_others:
            return Tally(first, rounds, paid, whole, is_exact, ledger)
        try:
            return Tally(first, rounds, paid, plus_tangent(losses, loss, action), False, ledger)
        except InputError:  # a loss that is known by its values alone
            return Tally(first, rounds, paid, None)
