"""The game: in each round the learner acts, and then the loss is revealed."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from olcvx.checks import whole_number
from olcvx.errors import DeclarationError, InputError
from olcvx.layout import Action
from olcvx.learners.base import Learner
from olcvx.record import Record
from olcvx.run import Run

Adversary = Callable[[int, Action], Any]


def play(learner: Learner, losses: Iterable[Any] | Adversary, rounds: int | None = None) -> Run:
    """Play a learner against a sequence of losses, or against an adversary.

    `losses` is an iterable, such as the rows of an array, or a function `(t, action) -> loss`
    with t = 1, 2, …. `rounds` stops the game early, and an adversary needs it.

    >>> import olcvx as ol
    >>> run = ol.play(ol.FTL(ol.box(-1, 1)), [0.5, -1, 1, -1, 1])
    >>> print(run.losses.round(6) + 0, round(run.regret, 6))
    [0. 1. 1. 1. 1.] 4.5
    """
    if not isinstance(learner, Learner):
        raise DeclarationError(f"play takes a learner, such as ol.RFTL(K, R); got {learner!r}.")
    stream = _stream(learner, losses, None if rounds is None else whole_number(rounds, "rounds"))
    record = Record(learner)
    for given in stream:
        record.add(*learner._end_round(given))
    if not record.rounds:
        raise InputError("There are no losses to play. Give at least one round.")
    return Run(record)


def _stream(learner: Learner, losses: Any, rounds: int | None) -> Iterator[Any]:
    if callable(losses):
        if rounds is None:
            raise DeclarationError("An adversary never stops by itself. Give rounds.")
        return (losses(t, learner.predict()) for t in range(1, rounds + 1))
    try:
        return islice(losses, rounds)
    except TypeError:
        raise InputError(
            "losses must be an iterable with one loss for each round, or a function "
            f"(t, action) -> loss; got {type(losses).__name__}."
        ) from None
