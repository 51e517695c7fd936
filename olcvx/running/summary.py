"""Where a live loop stands, from the learner's running totals."""

from contextlib import suppress
from typing import NamedTuple

from olcvx.errors import UnboundedError
from olcvx.learners.parts.base import Learner
from olcvx.running.record import Record
from olcvx.running.run import Run
from olcvx.storage.stateful import optional


class Summary(NamedTuple):
    """What `learner.summary()` returns. It covers the losses that `update` has been given."""

    rounds: int
    total_loss: float
    regret: float | None = None
    """Against the best fixed action; None if the learner sees only values, or none is best."""
    bound: float | None = None
    """A proved upper bound on `regret`, or None if nothing is proved."""
    is_exact: bool = True
    """False if some loss has no summary of constant size. Its tangent then stands in for it, so
    that `regret` is an upper bound on the true one."""

    def __repr__(self) -> str:
        shown = self._asdict() if not self.is_exact else dict(list(self._asdict().items())[:-1])
        parts = (f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items())
        return f"Summary({', '.join(parts)})"


def summarize(learner: Learner) -> Summary:
    book = learner.protocol.book
    if (tally := book.tally) is None:
        return Summary(0, 0.0, 0.0, 0.0 if learner.protocol.own.stability is not None else None)
    summary = Summary(tally.rounds, tally.paid, is_exact=tally.is_exact)
    has_losses = tally.losses is not None or optional(learner, "best_since")
    if optional(learner, "sees_values_only") or not has_losses:
        return summary
    has_start = book.start is not None and book.start.rounds == tally.first
    run = Run(Record.of_totals(book.start if has_start else learner, learner, tally))
    with suppress(UnboundedError):
        bound = run.bound if has_start and tally.losses is not None else None
        if bound is not None and not tally.is_exact:
            bound = max(bound, run.regret)
        return summary._replace(regret=run.regret, bound=bound)
    return summary
