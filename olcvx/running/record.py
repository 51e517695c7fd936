"""What `play` writes down in each round."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import chain, islice, repeat
from math import fsum, isnan, nan
from typing import Any, NamedTuple, Self

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx.errors import InputError
from olcvx.expressions import trees
from olcvx.geometry.geometry import Geometry
from olcvx.geometry.snapshot import GeometrySnapshot
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.ledger import Ledger, Spends, entered, within_budget
from olcvx.learners.parts.penalty import Penalty
from olcvx.learners.parts.pickling import portable_copy
from olcvx.learners.parts.records import Comparator, Entry, Round
from olcvx.learners.parts.tally import Tally
from olcvx.losses.loss_sum import LossSum
from olcvx.running.packed_lists import Actions, Losses, NotKept, PackedList

# A streamed run keeps its totals at no more than this many rounds, and about this many numbers.
_MARKS, _MARKED_NUMBERS = 256, 4_000_000


class Totals(NamedTuple):
    """The game after some round."""

    rounds: int
    losses: LossSum
    paid: float = 0.0
    rounding: float = 0.0
    """What adding up `paid` has lost."""
    volume: float = 0.0
    """The sum of the payments' sizes."""
    entry: Entry = Entry(nan)
    ledger: Ledger | None = None


class Curves(NamedTuple):
    """Fields of `Totals`, at each round that the record can still speak for."""

    rounds: Any
    paid: Array
    volume: Array


class Record:
    """The rounds of one game, as flat vectors and plain numbers.

    With `keep` off it holds only totals, at evenly spaced counts of losses that are thinned as
    they add up. What follows is true once `close` has been called.

    Attributes:
        start, end: Copies of the learner from before the first round and after the last.
        actions, functions, paid, numbers: Each round's action, loss, payment and number.
        arrival: The row of each loss as it arrived, or None if they came in order.
        skipped: How many rounds of the game come before the first row.
    """

    def __init__(self, learner: Learner, *, keep: bool = True) -> None:
        learner.protocol.follow_parameters()  # an action asked for before the game may be stale
        self.start, self.end = portable_copy(learner), learner
        self.keep = keep
        self.index: Any = None
        self.set_moved = False
        self.totals = Totals(0, LossSum(learner.K.layout.size))
        self.last_action: Array | None = None
        self.actions: PackedList = Actions() if keep else NotKept("action")
        self.functions: PackedList = Losses() if keep else NotKept("loss")
        self.paid: list[float] = []
        self.numbers: list[int] = []
        self.spends: list[Spends] = []
        self._entries: list[Sequence[Entry]] = [[learner.protocol.bound_entry()]]
        self.arrival: Indices | None = None
        self.skipped = 0
        self.is_part = self.had_delay = False
        self._marks: list[Totals] = []
        self._spacing = 1
        self._set_values: list[Array] | None = None

    @classmethod
    def of_totals(cls, start: Learner, learner: Learner, tally: Tally) -> Self:
        """The record of a live loop, as if it had been played with `keep` off."""
        record, size = cls(copy.copy(start), keep=False), learner.K.layout.size
        record.end, losses = copy.copy(learner), tally.losses or LossSum(size)
        if learner.geometry is not None and learner.geometry.penalty is not None:
            losses = losses.plus_penalty(Penalty(learner.geometry).loss, tally.rounds)
        entry, paid = record.end.protocol.bound_entry(), tally.paid
        record.totals = Totals(tally.rounds, losses, paid, 0.0, abs(paid), entry, tally.ledger)
        return record

    @property
    def rounds(self) -> int:
        return self.totals.rounds

    @cached_property
    def entries(self) -> list[Entry]:
        """The learner's `Entry` at the start, and after each loss as it arrived."""
        count = self.rounds + 1 if self.keep else None
        return list(islice(chain.from_iterable(self._entries), count))

    @property
    def total(self) -> LossSum:
        return self.totals.losses

    @property
    def geometry(self) -> Geometry:
        """K and R as they stood at the end of the game."""
        return self._geometry.geometry()

    @property
    def is_current(self) -> bool:
        """Whether the Parameters still have the values that they had at the end."""
        return self.geometry is (self.end.geometry or self.end.K.geometry)

    def add(self, played: Round) -> None:
        """Enter the round whose loss the learner has just learned. It counts from the last line."""
        before, action, loss = self.totals, played.action, played.loss
        self.watch_set()
        if isnan(paid := float(loss.value(action)) + played.fee):
            raise InputError(
                f"Round {played.number}: The {type(loss).__name__} is NaN at the action played. "
                "Check its data, and keep K inside its domain."
            )
        after = Totals(
            before.rounds + 1,
            before.losses.plus(loss),
            *_two_sum(before, paid),
            before.volume + abs(paid),
            self.end.protocol.bound_entry(),
            entered(before.ledger, played.spends, action.size),
        )
        if self.keep:
            self.actions.put(before.rounds, action)
            self.functions.put(before.rounds, loss)
            self.paid.append(paid)
            self.numbers.append(played.number)
            if played.spends is not None:
                self.spends.append(played.spends)
            self._entries.append([after.entry])
        else:
            self._mark_if_due(before)
        self.last_action = action
        self.had_delay |= played.is_late
        self.totals = after

    def add_linear(
        self, costs: Array, actions: Array, paid: Array, entries: Sequence[Entry]
    ) -> None:
        """As `add`, for the rounds with these linear costs that the learner has just played."""
        totals, (count, size), last = self.totals, costs.shape, self.end.protocol.last_round
        assert last is not None
        if self.keep:
            self.actions.put_all(totals.rounds, actions, size)
            self.functions.put_all(totals.rounds, costs, size)
            self.paid += paid.tolist()
            self.numbers += range(last.number - count + 1, last.number + 1)
            self._entries.append(entries)
        first = 0
        while first < count:
            end = count
            if not self.keep:  # stop at the next mark
                self._mark_if_due(totals)
                room = self._spacing - totals.rounds % self._spacing if totals.rounds else 1
                end = min(first + room, count)
            totals = Totals(
                totals.rounds + end - first,
                totals.losses.plus_linear(costs[first:end].sum(axis=0), 0.0),
                *_two_sum(totals, float(paid[first:end].sum())),
                totals.volume + float(np.abs(paid[first:end]).sum()),
                entries[end - 1],
            )
            first = end
        self.last_action, self.totals = last.action, totals

    def close(self) -> None:
        """Part from the learner, drop a round that was half entered, and put the rest in order."""
        self.end = portable_copy(self.end)
        self._geometry = GeometrySnapshot(self.end.geometry or self.end.K.geometry)
        if not self.keep:
            self._marks = [mark for mark in self._marks if mark.rounds < self.rounds]
            self._entries[1:] = [[mark.entry for mark in (*self._marks, self.totals)]]
            return
        order = np.argsort(self.numbers[: self.rounds])
        self.select(order.tolist())
        if (np.diff(order) < 0).any():
            self.arrival = np.argsort(order)

    def part(self, first: int, last: int) -> Self:
        """The record of the rows from `first` up to `last`, which is left out."""
        part, rows = copy.copy(self), range(first, last)
        part.select(rows)
        part.skipped, part.last_action = self.skipped + first, part.actions[-1]
        part.is_part = True
        part.entries, part.arrival = self.entries[first : last + 1], None
        total = reduce(LossSum.plus, part.functions, LossSum(self.total.cost.size))
        ledger = reduce(partial(entered, size=total.size), part.spends, None)
        paid, volume = fsum(part.paid), fsum(map(abs, part.paid))
        part.totals = Totals(len(rows), total, paid, volume=volume, ledger=ledger)
        return part

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows alone, in this order."""
        self.actions, self.functions = self.actions.select(rows), self.functions.select(rows)
        self.paid, self.numbers = [self.paid[i] for i in rows], [self.numbers[i] for i in rows]
        self.spends = self.spends and [self.spends[i] for i in rows]

    def within_budget(self) -> Geometry | None:
        """`geometry`, on the actions whose mean spends keep the budgets, if there are any."""
        geometry, ledger = self.geometry, self.totals.ledger
        K = ledger and within_budget(geometry.K.where(*geometry.domain), ledger.excesses)
        return None if K is None else Geometry(K, None)

    def watch_set(self) -> None:
        """Notice whether K's Parameters have changed since the first action was chosen."""
        if (parameters := self.end.K.parameters) and not self.set_moved:
            values = [trees.value_of(parameter) for parameter in parameters]
            self._set_values = self._set_values or values
            self.set_moved = not all(map(np.array_equal, values, self._set_values))

    def _mark_if_due(self, totals: Totals) -> None:
        is_due = totals.rounds % self._spacing == 0 or totals.rounds == 1
        if not is_due or totals.rounds <= (self._marks[-1].rounds if self._marks else 0):
            return
        self._marks.append(totals)
        losses = totals.losses
        size = losses.cost.size * (2 * losses.cost.size if losses.has_rows else 2)
        # Losses with no summary are gone through again for each mark.
        most = 32 if losses.has_others else min(max(_MARKED_NUMBERS // size, 16), _MARKS)
        if len(self._marks) > most:
            self._spacing *= 2
            self._marks[1:] = [mark for mark in self._marks[1:] if mark.rounds % self._spacing == 0]

    def curves(self) -> Curves:
        if self.keep:
            paid = np.array(self.paid)
            return Curves(np.arange(1, self.rounds + 1), np.cumsum(paid), np.cumsum(np.abs(paid)))
        marked, _, *numbers, _, _ = zip(*self._marks, self.totals, strict=True)
        paid, rounding, volume = map(np.array, numbers)
        return Curves(np.array(marked), paid + rounding, volume)

    def regret_curve(self, points: Array) -> Array:
        """How much more was paid than by a point, or a row for each round, at those of `curves`."""
        if self.keep or points.ndim == 2:
            path = points if points.ndim == 2 else repeat(points)
            pairs = zip(self.functions, path, strict=False)
            return np.cumsum(np.array(self.paid) - [loss.value(point) for loss, point in pairs])
        marks = [*self._marks, self.totals]
        return np.array([mark.paid - mark.losses.value(points) + mark.rounding for mark in marks])

    def bound_curve(self, points: Array) -> Array | None:
        """A proved upper bound on each entry of `regret_curve`, but for the rounding of sums."""
        order = self.arrival

        def by_arrival(curve: Array) -> Array:
            return curve if order is None else np.cumsum(np.diff(curve, prepend=0)[order])

        def regret_to(points: Array) -> Array:
            return self.regret_curve(points) - self._surcharges(points)

        arrived = points[order] if order is not None and points.ndim == 2 else points
        u = Comparator(arrived, lambda point: by_arrival(regret_to(point)))
        if (curve := self.end.proved_bound(self.start, self.entries, u)) is None:
            return None
        if self.end.K.is_discrete:
            curve = curve + [entry.surplus - self.entries[0].surplus for entry in self.entries[1:]]
        if order is None:
            return curve + self._surcharges(points)
        # When the last loss of the first rounds came, the bound also covered some later rounds.
        slack = curve - by_arrival(regret_to(points))
        return self.regret_curve(points) + slack[np.maximum.accumulate(np.argsort(order))]

    def _surcharges(self, points: Array) -> Any:
        """What a comparator's overspend costs at the learner's prices, which its bound charges."""
        if self.totals.ledger is None:
            return 0.0
        if not self.keep:
            marks: list[Any] = [*self._marks, self.totals]
            return np.array([mark.ledger.surcharge.value(points) for mark in marks])
        pairs = zip(self.spends, points if points.ndim == 2 else repeat(points), strict=False)
        return np.cumsum([spends.surcharge.value(point) for spends, point in pairs])

    def sums(self) -> Iterator[LossSum]:
        """The sum of the losses so far, at the rounds of `curves`."""
        if not self.keep:
            yield from (mark.losses for mark in (*self._marks, self.totals))
            return
        total = LossSum(self.total.cost.size)
        for loss in self.functions:
            yield (total := total.plus(loss, summarize=True))


def _two_sum(before: Totals, paid: float) -> tuple[float, float]:
    """The new total, and all that rounding has lost of it (Knuth), since a stream may be long."""
    total = before.paid + paid
    added = total - before.paid
    lost = (before.paid - (total - added)) + (paid - added)
    return total, before.rounding + lost if lost == lost else 0.0
