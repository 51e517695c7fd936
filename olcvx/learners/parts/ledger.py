"""What a learner spent of its budgets, and the actions that would have kept them."""

from collections.abc import Sequence
from typing import NamedTuple

from olcvx._util.arrays import Array
from olcvx.errors import EmptySetError
from olcvx.losses import Loss, LossSum, gradient_of
from olcvx.losses.base import Combination
from olcvx.losses.smooth_sum import SmoothSum
from olcvx.sets.action_set import ActionSet


class Spends(NamedTuple):
    """One round's spends, each less its budget, and the prices that the learner put on them."""

    excesses: list[Loss]
    prices: Array

    @property
    def surcharge(self) -> Loss:
        pairs = zip(self.prices.tolist(), self.excesses, strict=True)
        return Combination((price, excess) for price, excess in pairs if price)

    def added_to(self, loss: Loss) -> Loss:
        return loss + self.surcharge if self.prices.any() else loss


class Ledger(NamedTuple):
    """The sums of those over some rounds."""

    excesses: list[LossSum]
    surcharge: LossSum


def entered(ledger: Ledger | None, spends: Spends | None, size: int) -> Ledger | None:
    if spends is None:
        return ledger
    sums, surcharge = ledger or ([LossSum(size)] * len(spends.excesses), LossSum(size))
    excesses = list(map(LossSum.plus, sums, spends.excesses))
    return Ledger(excesses, surcharge.plus(spends.surcharge) if spends.prices.any() else surcharge)


def floor_with(floor: LossSum, excess: Loss, action: Array) -> LossSum:
    """A sum plus this excess or, where that would take memory, plus its tangent at the action."""
    raised = floor.plus(excess)
    return plus_tangent(floor, excess, action) if raised.has_others else raised


def plus_tangent(total: LossSum, loss: Loss, action: Array) -> LossSum:
    slope = gradient_of(loss, action)
    return total.plus_linear(slope, loss.value(action) - float(slope @ action))


def within_budget(K: ActionSet, excesses: Sequence[LossSum]) -> ActionSet | None:
    """The part of K in which each of these sums is at most 0, or None if there is none."""
    x, sums = K.layout.vector(), [total.summarized() for total in excesses]
    kept = K.where(*(SmoothSum(total).expression(x) <= -total.constant for total in sums))
    try:
        kept.geometry.centre  # noqa: B018
    except EmptySetError:
        return None
    return kept
