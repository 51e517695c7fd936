"""Read what `play` is given as one loss for each round, and catch the usual mix-ups."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from itertools import islice
from numbers import Real
from operator import length_hint
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, as_array
from olcvx.errors import DeclarationError, InputError, warn
from olcvx.expressions.layout import Action, Layout
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.regularized import Regularized
from olcvx.losses import Loss
from olcvx.losses.base import expressions_in
from olcvx.losses.labels import Labels, as_pandas, is_pandas, row_name, rows_of

Adversary = Callable[[int, Action], Any]

_ONE_LOSS = "losses is a single loss, but play takes one for each round. Give [loss] * rounds."


class Stream:
    """The losses of one game.

    Attributes:
        rounds: How many rounds there will be, if that is known.
        index: The rounds' pandas index, or a list of the names of the rows seen so far, if any.
    """

    def __init__(self, losses: Any, rounds: int | None, learner: Learner, *, keep: bool) -> None:
        layout, losses = learner.K.layout, as_pandas(losses)
        self.rounds = rounds
        self.index: Any = losses.index if is_pandas(losses) else None
        self._adversary: Adversary | None = None
        self._given, self._learner = losses, learner
        if isinstance(losses, Loss | cp.Expression | Real):
            raise InputError(_ONE_LOSS)
        if callable(losses):
            self._adversary = _checked_adversary(losses, rounds)
            return
        if isinstance(losses, Mapping):
            losses = rows_of_dict(losses, layout, "losses")
        _check_order(losses)
        _warn_of_repeats(losses, "losses")
        if is_table := is_pandas(losses) and losses.ndim == 2:
            _check_columns(losses, layout)
        if _is_shaped_like_x(losses, layout):
            raise InputError(
                f"losses has shape {layout.shapes[0]}, which is that of x, so it is a single loss. "
                "Give one row for each round, or [loss] * rounds."
            )
        if sp.issparse(losses) or isinstance(losses, Sized):
            length = losses.shape[0] if sp.issparse(losses) else len(losses)
            self.rounds = length if rounds is None else min(length, rounds)
        rows = _table_rows(losses, learner) if is_table else rows_of(losses)
        self._losses: Iterator[Any] = islice(rows, rounds)
        if (
            self.index is None
            and (keep or isinstance(losses, Sized))
            and not _holds_numbers(losses)
        ):
            self.index = []
            self._losses = map(self._noted, self._losses)

    def table(self) -> Array | None:
        """The losses as rows of flat costs, if they were given as one array in x's order."""
        given, layout = self._given, self._learner.K.layout
        if is_pandas(given) and given.ndim == 2:
            is_in_order = self._learner.protocol.labels == Labels.of(given.iloc[0])
            given = given.to_numpy() if is_in_order else None
        if type(given) is not np.ndarray or given.dtype.kind not in "biuf":
            return None
        is_shaped = layout.names is None and given.shape[1:] == layout.shapes[0]
        return given[: self.rounds].reshape(-1, layout.size) if is_shaped else None

    def _noted(self, loss: Any) -> Any:
        if type(loss) is not np.ndarray and (name := row_name(loss)) is not None:
            self.index.append(name)
        return loss

    def against(self, predict: Callable[[], Action]) -> Iterator[Any]:
        """Each round's loss. `predict` gives the action that an adversary is shown."""
        if (adversary := self._adversary) is None:
            return self._losses
        # In a generator, the StopIteration of an adversary that runs dry would be a RuntimeError.
        return map(lambda t: adversary(t, predict()), range(1, (self.rounds or 0) + 1))  # noqa: C417


def _table_rows(table: Any, learner: Learner) -> Iterator[Any]:
    """A Series for each row, or a far cheaper array once the labels are known to be in order."""
    kind = type(learner)
    reads_plainly = kind.update in (Learner.update, Regularized.update)
    reads_plainly &= kind.read_loss in (Learner.read_loss, Regularized.read_loss)
    for position, row in enumerate(rows_of(table)):
        if position == 1 and reads_plainly and learner.protocol.labels == Labels.of(row):
            yield from table.to_numpy()[1:]
            return
        yield row


def by_round(rows: Any, what: str, stream: Stream) -> Callable[[int], Any] | None:
    """A function of t = 1, 2, …, to be called once a round, from rows that go with the losses."""
    if rows is None or callable(rows):
        return rows
    rows = as_pandas(rows)
    _warn_of_repeats(rows, what)
    if isinstance(rows, Mapping):
        parts: Any = {key: by_round(part, f"{what}[{key!r}]", stream) for key, part in rows.items()}
        return lambda t: {key: part and part(t) for key, part in parts.items()}
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        raise InputError(
            f"{what} must have a row for each round, or be a function of the round; "
            f"got {type(rows).__name__}."
        )
    count = rows.shape[0] if hasattr(rows, "shape") else length_hint(rows, -1)
    if stream.rounds is not None and 0 <= count < stream.rounds:
        raise InputError(f"{what} has {count:,} rows, but there are {stream.rounds:,} rounds.")
    if is_pandas(rows) and hasattr(stream.index, "isin"):
        _check_in_step(rows, stream.index[: stream.rounds], what)
    remaining = rows_of(rows)

    def row(t: int) -> Any:
        for found in remaining:
            return found
        raise InputError(f"Round {t}: {what} has run out. Give it a row for each round.")

    return row


def _check_in_step(table: Any, rounds: Any, what: str) -> None:
    if rounds.isin(table.index).all() and not rounds.equals(table.index[: len(rounds)]):
        raise InputError(
            f"{what} has the losses' rounds in other rows. Pass {what}.loc[losses.index] to "
            "go by label, or .to_numpy() to go by position."
        )


def rows_of_dict(parts: Mapping[Any, Any], layout: Layout, what: str) -> list[dict[Any, Any]]:
    """A dict for each round, from a dict of arrays with the round first, as `Run.actions` is."""
    if layout.names is None or set(parts) != set(layout.names):
        raise InputError(
            f"{what} is a dict, but play takes one loss for each round, in order. Give a list: "
            "[loss] * rounds if this is a single loss, or its .values() if its keys are rounds."
        )
    shapes = [np.shape(parts[name]) for name in layout.names]
    if shapes == layout.shapes:
        raise InputError(_ONE_LOSS)
    if len({shape[:1] for shape in shapes}) > 1 or not shapes[0]:
        found = dict(zip(layout.names, shapes, strict=True))
        raise InputError(f"{what} has the shapes {found}. Give each key one row for each round.")
    rows = zip(*map(rows_of, parts.values()), strict=True)
    return [dict(zip(parts, row, strict=True)) for row in rows]


def accepts(function: Callable[..., Any], count: int) -> bool:
    """Whether a function can be called with this many arguments, as far as its signature shows."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # some built-in functions have no signature
        pass
    return True


def _checked_adversary(function: Callable[..., Any], rounds: int | None) -> Adversary:
    if inspect.isgeneratorfunction(function):
        raise InputError("losses is a generator function. Call it, and give play the result.")
    if not accepts(function, 2):
        raise InputError(
            "A function given as losses is an adversary, so it must take (t, action). "
            "If it is a single loss, give [loss] * rounds."
        )
    if rounds is None:
        raise DeclarationError("An adversary never stops by itself. Give rounds.")
    return function


def _check_order(losses: Any) -> None:
    if isinstance(losses, str | bytes | os.PathLike):
        raise InputError(
            f"losses is the text {losses!r:.60}. To play a file, read it first, "
            "as with pandas.read_csv(path, index_col=0)."
        )
    if isinstance(losses, set | frozenset):
        raise InputError("losses is a set, which has no order. Give a list.")
    if isinstance(losses, np.ndarray) and losses.ndim == 0:
        raise InputError(_ONE_LOSS)


def _warn_of_repeats(rows: Any, what: str) -> None:
    """Catch a list whose rounds differ only in the values that a Parameter had as it was built."""
    if not isinstance(rows, Collection) or isinstance(rows, Mapping) or _holds_numbers(rows):
        return
    seen: dict[Any, int] = {}
    for t, row in enumerate(rows_of(rows), 1):
        for expression in expressions_in(row):
            if not (parameters := expression.parameters()):
                continue
            data = [as_array(each.value, what).tobytes() for each in expression.constants()]
            key = type(expression), hash((*(each.id for each in parameters), *data))
            if seen.setdefault(key, t) != t:
                warn(
                    f"Rounds {seen[key]} and {t} of {what} are one expression, so both use the "
                    f"value that the Parameter {parameters[0].name()} has now. If it changed "
                    "while the list was built, give a generator that sets it and then yields. "
                    "If it did not, give itertools.repeat(expression, rounds)."
                )
                return


def _holds_numbers(rows: Any) -> bool:
    return getattr(rows, "ndim", 1) > 1 or getattr(getattr(rows, "dtype", None), "kind", "O") != "O"


def _check_columns(table: Any, layout: Layout) -> None:
    """Catch the dates or names that `read_csv` leaves as a column unless it is told otherwise."""
    words = [name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"]
    if words and table.shape[1] - len(words) == layout.size:
        raise InputError(
            f"The column {words[0]!r} of losses does not hold numbers. "
            f"If it names the rounds, pass losses.set_index({words[0]!r})."
        )


def _is_shaped_like_x(losses: Any, layout: Layout) -> bool:
    if layout.names is not None or layout.size == 1 or not isinstance(losses, Iterable):
        return False
    if isinstance(losses, list | tuple):
        is_flat = len(layout.shapes[0]) == 1 and len(losses) == layout.size
        return is_flat and all(isinstance(entry, Real) for entry in losses)
    is_numeric = getattr(getattr(losses, "dtype", None), "kind", "O") in "biuf"
    return is_numeric and losses.shape == layout.shapes[0]  # type: ignore[attr-defined]
