"""The days that a commute has yet to learn, from logs or from simulated traffic."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import islice
from pathlib import Path

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError, warn
from olcvx.routing.files import CostLog
from olcvx.routing.files.days import Day, day_key, day_order
from olcvx.routing.files.trip_tables import Total
from olcvx.routing.learning.commute import Commute, Ends
from olcvx.routing.paths.costs import read_day
from olcvx.routing.traffic.simulation import simulate_traffic

Progress = Callable[[Sequence[int]], Iterable[int]]


def learn_simulated(commute: Commute, days: int, progress: Progress = iter) -> int:
    """Learn simulated days up to this one, and return how many were new."""
    done = len(commute.entries)
    traffic = islice(
        simulate_traffic(commute.network, days, seed=commute.settings.seed), done, None
    )
    new = range(done + 1, days + 1)
    for day in progress(new):
        commute.learn(day, None, next(traffic))
    return len(new)


def learn_log(
    commute: Commute, log: CostLog, asked: Ends | None, skips: bool, progress: Progress = iter
) -> int:
    """Learn those of the log's readings that are new, and return how many days had some.

    `skips` lets a day give any edges. `asked` is the trip that a log of routes may be of.
    """
    _refuse_another_calendar(commute, log.path, log.days[0])
    latest = max((day_order(day) for day, _ in commute.entries), default=-np.inf)
    new, late = 0, []
    for row in progress(range(len(log))):
        day = log.days[row]
        is_late = day_order(day) < latest and (day, log.contexts[row]) not in commute.entries
        if _learn_row(commute, log, row, asked, skips):
            new += 1
            late += [day] * is_late
    if late and commute.totals is not None:
        more = f" and {len(late) - 1:,} more are" if len(late) > 1 else " is"
        warn(
            f"{log.path}: day {day_key(late[0])}{more} older than days already learned, and "
            "learned after them. For the result of learning in order, start a new state."
        )
    return new


def learn_totals(commute: Commute, path: Path, totals: Sequence[Total]) -> int:
    """Learn those of the door-to-door totals that are new, and return how many."""
    _refuse_another_calendar(commute, path, totals[0].day)
    known, new = commute.batches, 0
    learned = Counter(batch for batches in known.by_day.values() for batch in batches)
    for day, context, route, total, line, at in sorted(totals, key=lambda one: day_order(one.day)):
        batch = known.total(day, context, route.indices, total)
        learned[batch] -= 1
        if learned[batch] < 0:
            try:
                commute.learn_total(day, context, route, total, at)
            except InputError as error:
                raise InputError(f"{path}, {line}: {error}") from None
            known.by_day[day, context].append(batch)
            new += 1
    return new


def _learn_row(commute: Commute, log: CostLog, row: int, asked: Ends | None, skips: bool) -> bool:
    day, context, given = log.days[row], log.contexts[row], log.given(row)
    place = f"{log.path}: day {day_key(day)}" + (f" ({context})" if context else "")
    rest, differing = commute.batches.unlearned(day, context, given)
    is_repeated = (day, context) in commute.entries
    if is_repeated and np.isnan(rest).all():
        return False
    costs = log.filled(row, _carried(commute) if log.carries else None, rest)
    with _on(log, day):
        read_day(commute.streets, costs)
    is_whole = not np.isnan(costs[~commute.excused]).any()
    own, trip = commute.settings.ends, None
    if not is_whole and commute.settings.feedback == "route":
        led = next((ends for ends in (own, asked) if ends and commute.shortest(costs, ends)), None)
        trip = None if led in (own, None) else f"{led[0]}->{led[1]}"
        is_cut_off = (costs == np.inf).any()
        if not (led or skips or is_repeated or is_cut_off) and (ends := asked or own):
            raise InputError(
                f"{log.path}, day {day_key(day)}: The edges given do not lead from {ends[0]!r} to "
                f"{ends[1]!r}. Give the cost of every edge of the route driven, or learn from any "
                "edges with --missing skip."
            )
    if any(batch.trip == trip or is_whole for batch in differing):
        raise InputError(
            f"{place} was already learned, with other costs, so nothing was changed. "
            "Correct the day or remove it, or learn the whole log in a new state."
        )
    if not (is_whole or skips) and (commute.settings.feedback == "full" or log.carries):
        log.refuse_gaps(row, np.where(commute.excused, 0.0, costs))
    with _on(log, day):
        commute.learn(day, context, costs, log.times[row])
    commute.batches.record(day, context, rest, is_whole=is_whole, trip=trip)
    return True


@contextmanager
def _on(log: CostLog, day: Day) -> Iterator[None]:
    """Name the file and the day in an error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{log.path}, day {day_key(day)}: {error}") from None


def _carried(commute: Commute) -> Array:
    """What a gap stands for: a closure that lasts, or else the edge's last cost."""
    last, known = commute.last, commute.state
    if np.isinf(last).any():  # it may have been reopened, and has never had a cost
        last = np.where(np.isinf(last), known.usual(None), last)
    return np.where(known.closed, np.inf, last)


def _refuse_another_calendar(commute: Commute, path: Path, day: Day) -> None:
    # A spreadsheet may turn a date into its serial number, which would count as a new day.
    earlier, _ = next(iter(commute.entries), (day, None))
    if isinstance(earlier, date) != isinstance(day, date):
        raise InputError(
            f"{path} has days such as {day_key(day)}, but the days learned are such as "
            f"{day_key(earlier)}. Use numbers throughout, or dates throughout."
        )
