"""The game: in each round the learner acts, and then the loss is revealed."""

import copy
import heapq
import inspect
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from time import perf_counter
from typing import Any

import cvxpy as cp

from olcvx._util.arrays import Array
from olcvx._util.checks import whole_number
from olcvx._util.progress import tracked
from olcvx.errors import DeclarationError, InputError, OlcvxError, warn
from olcvx.expressions import trees
from olcvx.expressions.layout import Action
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.common_round import stretch_of
from olcvx.learners.parts.protocol import REMEDIES
from olcvx.losses import Loss
from olcvx.running.record import Record
from olcvx.running.run import Run
from olcvx.running.streams import Adversary, Stream, by_round
from olcvx.storage.stateful import State, optional, rewind, state_of

__all__ = ["Adversary", "play"]

# The kernel is given twice as many rows at a time until they take this long, or hold this many
# numbers. Ctrl-C is heard between them.
_BLOCK_SECONDS, _BLOCK_NUMBERS = 0.02, 100_000


def play(
    learner: Learner,
    losses: Iterable[Any] | Adversary,
    rounds: int | None = None,
    *,
    delay: int | Callable[[int], int] | None = None,
    awake: Any = None,
    spends: Any = None,
    features: Any = None,
    keep: bool = True,
    progress: bool | None = None,
) -> Run:
    """Play a learner against a sequence of losses, or against an adversary.

    On Ctrl-C or any error, the exception's `run` attribute holds the rounds that were finished,
    or None if there are none, and the learner stands at the end of the last of them.

    Args:
        learner: It goes on from where it stands, and keeps what it learns here.
        losses: An iterable with a loss for each round, such as the rows of an array, a sparse
            matrix or a DataFrame; or an adversary `(t, action) -> loss`, with t = 1, 2, ….
        rounds: Stops the game early. An adversary needs it.
        delay: How many more rounds are played before a round's loss is given: a number, or a
            function of t. Losses that are still out at the end are given then.
        awake: For `Sleeping`, a row for each round that says who is awake, or a function of t.
        spends: For `Budgeted`, each round's spend, or a function of t. It comes with the loss.
            For named budgets it may be a dict, with a row a round under each name.
        features: For `Contextual`, a row or a matrix for each round, or a function of t.
        keep: With False, no round's action or loss is kept, so linear and squared losses take
            constant memory. The run still has its regret and bound, and thinned curves.
        progress: Whether to show a bar on standard error. By default one appears after two
            seconds, in a terminal or a notebook.

    Returns:
        The finished `Run`.

    Raises:
        InputError: A loss cannot be used. The error names its round.
        DeclarationError: The learner has no way to take an option that is given.

    >>> import olcvx as ol
    >>> run = ol.play(ol.FTL(ol.box(-1, 1)), [0.5, -1, 1, -1, 1])
    >>> print(run.losses.round(6) + 0, round(run.regret, 6))
    [0. 1. 1. 1. 1.] 4.5
    """
    if not isinstance(learner, Learner):
        raise DeclarationError(f"play takes a learner, such as ol.RFTL(K, R); got {learner!r}.")
    rounds = None if rounds is None else whole_number(rounds, "rounds")
    stream = Stream(losses, rounds, learner, keep=keep)
    record = Record(learner, keep=keep)
    record.index = stream.index
    game = _Game(record, stream, delay, spends, {"awake": awake, "features": features})
    try:
        game.play(progress)
        if not record.rounds:
            raise InputError("There are no losses to play. Give at least one round.")
        if rounds is not None and record.rounds < rounds:
            warn(f"rounds is {rounds:,}, but the losses ended after {record.rounds:,}.")
        return Run(record)
    except BaseException as error:
        _attach_run(error, record)
        raise


class _Game:
    """Hands a learner its losses, each when it is due, and keeps it in step with the record."""

    def __init__(
        self, record: Record, stream: Stream, delay: Any, spends: Any, context: dict[str, Any]
    ) -> None:
        self._record, self._learner, self._stream = record, record.end, stream
        _require(self._learner.update, "ticket", delay, "delay", "Pass it on to super().update")
        for name, rows in context.items():
            _require(self._learner.predict, name, rows, name, REMEDIES[name])
        _require(self._learner.update, "spend", spends, "spends", "Use ol.Budgeted(learner, ...)")
        fixed = delay is not None and not callable(delay)
        self._delay = whole_number(delay, "delay", least=0) if fixed else delay
        given = ((name, rows) for name, rows in context.items() if rows is not None)
        self._context: dict[str, Any] = {name: by_round(rows, name, stream) for name, rows in given}
        self._spends = by_round(spends, "spends", stream)
        self._first, self._played, self._told = self._learner.rounds, 0, 0
        self._block = 1
        self._undo: tuple[int, State] | None = None

    def play(self, progress: bool | None) -> None:
        waiting: list[tuple[int, int, tuple[Any, ...]]] = []
        losses = self._stream.against(self._shown_action)
        try:
            with tracked(losses, self._stream.rounds, "rounds", progress) as shown:
                for t, given in (numbered := enumerate(shown, 1)):
                    self._play_round(t, given, waiting)
                    while waiting and waiting[0][0] <= t:
                        self._settle(*heapq.heappop(waiting)[2])
                    while count := self._play_common_rounds():
                        deque(islice(numbered, count), maxlen=0)
            while waiting:
                self._settle(*heapq.heappop(waiting)[2])
        except BaseException:
            if self._undo is not None and self._undo[0] == self._record.rounds:
                rewind(self._learner, self._undo[1])  # the round did not reach the record
            raise

    def _play_common_rounds(self) -> int:
        """Let the kernel play the next rows of an array, and return how many it did."""
        record, protocol = self._record, self._learner.protocol
        if protocol.compiled is False or self._delay or self._table is None:
            return 0
        count = min(self._block, len(self._table) - self._played)
        self._undo = record.rounds, state_of(self._learner)
        if not count or (stretch := stretch_of(protocol)) is None:
            return 0
        costs, began = self._table[self._played :][:count].astype(float, order="C"), perf_counter()
        actions, payments, entries = stretch.play(costs, keep=record.keep)
        is_quick = perf_counter() - began < _BLOCK_SECONDS and costs.size < _BLOCK_NUMBERS
        done = len(payments)
        self._block = 2 * self._block if is_quick and done == self._block else self._block
        if done:
            record.add_linear(
                costs if done == count else costs[:done].copy(), actions, payments, entries
            )
            self._played += done
        return done

    @cached_property
    def _table(self) -> Array | None:
        return self._stream.table()

    def _shown_action(self) -> Action:
        self._record.watch_set()
        if not self._context:
            return self._learner.predict()
        self._told = t = self._played + 1
        return self._learner.predict(**{name: row(t) for name, row in self._context.items()})

    def _play_round(self, t: int, given: Any, waiting: list[Any]) -> None:
        learner, loss, options = self._learner, None, {}
        if self._context and self._told != t:
            self._shown_action()
        if self._spends is not None:
            options["spend"] = self._spends(t)
        if optional(learner, "sees_values_only"):
            try:
                loss = learner.protocol.read_aligned(given)
                given = loss.value(learner.protocol.flat_action())
            except OlcvxError as error:
                raise error.in_round(learner.rounds + 1) from error.__cause__
        delay = self._delay
        if callable(delay):
            delay = whole_number(delay(t), f"delay({t})", least=0)
        self._played = t
        if not delay:
            self._settle(given, loss, options)
            return
        self._record.watch_set()
        options = _as_it_is_now(options) | {"ticket": learner.defer()}
        heapq.heappush(waiting, (t + delay, t, (_as_it_is_now(given), loss, options)))

    def _settle(self, given: Any, loss: Loss | None, options: dict[str, Any]) -> None:
        learner, record = self._learner, self._record
        self._undo = record.rounds, state_of(learner)
        learner.update(given, **options)
        played, last = learner.protocol.last_round, self._first + self._played
        if learner.rounds != last or played is None or played.number != options.get("ticket", last):
            raise DeclarationError(
                "Each loss must end exactly one round. Leave update to play, and if you "
                "override it, call super().update once."
            )
        record.add(played if loss is None else played._replace(loss=loss))


def _require(method: Any, keyword: str, value: Any, option: str, remedy: str) -> None:
    """Refuse an option of `play` that the learner has no way to take."""
    if value is not None:
        try:
            inspect.signature(method).bind_partial(**{keyword: None})
        except TypeError:
            name = f"{type(method.__self__).__name__}.{method.__name__}"
            raise DeclarationError(
                f"{option} is given, but {name} takes no {keyword}. {remedy}."
            ) from None


def _as_it_is_now(given: Any) -> Any:
    """What must wait, safe from a stream that refills its buffer or its Parameters."""
    if isinstance(given, cp.Expression):
        return (
            copy.copy(trees.value_of(given))
            if type(given) is cp.Parameter
            else trees.snapshot(given)
        )
    if type(given) in (list, tuple):
        return type(given)(map(_as_it_is_now, given))
    if type(given) is dict:
        return {key: _as_it_is_now(part) for key, part in given.items()}
    return given.copy() if hasattr(given, "shape") and hasattr(given, "copy") else given


def _attach_run(error: BaseException, record: Record) -> None:
    with suppress(AttributeError):  # an exception may be frozen
        error.run = Run(record) if record.rounds else None  # type: ignore[attr-defined]
        if record.rounds:
            error.add_note(
                f"The rounds so far ({record.rounds:,}) are in this exception's .run, "
                "which at a prompt or in a notebook is sys.last_value.run."
            )
