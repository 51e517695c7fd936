"""The guard that keeps one huge loss from stalling a self-tuned rate (after Cutkosky, 2019)."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from olcvx.storage import storable

OUTLIER_RATIO = 10.0
"""A gradient is an outlier if it is this many times as long as any before it."""
CLIPPED_RATIO = 2.0
"""Each outlier raises the scale by this factor, so a lasting rise is soon followed."""
LONE_SHARE = 0.1
"""An outlier that does not follow another is most likely a slip, and counts as this share of the
scale. One that does counts as the new scale."""
OPENING_ROUNDS = 8
"""The first rounds have no past, so they are judged against each other, at the last of them."""
_OPENING_OUTLIERS = 2

_reports = threading.local()


class Verdict(NamedTuple):
    """What to do with a round's gradient."""

    guard: "Guard"
    share: float = 1.0
    """The factor on the gradient."""
    must_restart: bool = False
    """Whether the opening rounds held an outlier, so that they have to be unlearned."""


@storable
class Guard(NamedTuple):
    """The scale of the gradients so far.

    >>> Guard(largest=1.0, opening=None).judge(1000.0).share
    0.0001
    """

    largest: float = 0.0
    opening: tuple[float, ...] | None = ()
    """The lengths in the opening rounds, or None once those are over."""
    is_rising: bool = False
    """Whether the last gradient was an outlier."""

    def judge(self, length: float, at_start: float | None = None) -> Verdict:
        """Judge a gradient of this length.

        `at_start` is the length of the same loss's gradient at the first action. The opening
        rounds are compared by it, or a learner's quick progress would make its first loss an
        outlier.
        """
        length, at_start = vars(_reports).get("lengths") or (length, at_start)
        if self.opening is None:
            if length <= OUTLIER_RATIO * self.largest:
                is_same = length <= self.largest and not self.is_rising
                return Verdict(self if is_same else Guard(max(length, self.largest), None))
            _reports.is_due = True
            scale = CLIPPED_RATIO * self.largest
            clipped = scale if self.is_rising else LONE_SHARE * self.largest
            return Verdict(Guard(scale, None, is_rising=True), clipped / length)
        if not length:
            return Verdict(self)
        lengths = (*self.opening, at_start or length)
        largest = max(self.largest, length, lengths[-1])
        if len(lengths) < OPENING_ROUNDS:
            return Verdict(Guard(largest, lengths))
        ranked = sorted(lengths, reverse=True)
        for rank in range(_OPENING_OUTLIERS, 0, -1):
            if ranked[rank - 1] > OUTLIER_RATIO * ranked[rank]:
                _reports.is_due = True
                return Verdict(Guard(ranked[rank], None), 0.0, must_restart=True)
        return Verdict(Guard(largest, None))


@contextmanager
def judged_by(length: float, at_start: float | None) -> Iterator[None]:
    """Meanwhile every guard judges these lengths, unless an outer call has given its own.

    It is for a learner that gives its members costs of its own making, which may jump in size
    while the user's losses do not.
    """
    outer = vars(_reports).get("lengths")
    _reports.lengths = outer or (length, at_start)
    try:
        yield
    finally:
        _reports.lengths = outer


def judged_length(length: float) -> float:
    """The length that a guard will judge, when it is given this one."""
    return (vars(_reports).get("lengths") or (length,))[0]


def take_report() -> bool:
    """Whether any guard has met an outlier, in this thread, since the last call.

    The outermost learner asks after each update, so that a stack of learners warns once.
    """
    return vars(_reports).pop("is_due", False)
