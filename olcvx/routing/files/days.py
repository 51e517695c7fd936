"""Days as numbers or dates, in one canonical form however a file spells them."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time

from olcvx.errors import InputError
from olcvx.routing.files.text import quote

Day = int | float | date
DayKey = int | float | str

_NUMBER = re.compile(r"[+-]?[0-9]{1,30}([.,][0-9]*)?([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_COMPACT = re.compile(r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_CLOCK = re.compile(r"(.+?),?[ T](\d{1,2}:\d\d.*)")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|(?<!-)\d\d)")
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")


def day_key(day: Day) -> DayKey:
    """A day as JSON holds it: the number itself, or ISO 8601 text."""
    return day.isoformat() if isinstance(day, date) else day


def day_order(day: Day) -> float:
    if not isinstance(day, date):
        return day
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def parse_days(
    lines: Mapping[str, int], dayfirst: bool | None, error: Callable[[int, str], InputError]
) -> dict[str, Day]:
    """The day that each text means. `lines` gives the line on which it first appears."""
    if dayfirst is None:
        dayfirst = _infer_dayfirst(lines, error)
    compact = all(_COMPACT.fullmatch(text) or not _NUMBER.fullmatch(text) for text in lines)
    days: dict[str, Day] = {}
    first = next(iter(lines))
    for text, line in lines.items():
        try:
            is_number = _NUMBER.fullmatch(text) and not compact
            days[text] = _number(text) if is_number else _moment(text, dayfirst)
        except (ValueError, OverflowError):
            raise error(
                line,
                f"{quote(text)} is not a day. Write a plain number or a date such as 2024-01-31, "
                "and remove any row of units, notes or totals.",
            ) from None
        if isinstance(days[text], date) != isinstance(days[first], date):
            raise error(
                line, f"the days {quote(first)} and {quote(text)} mix numbers and dates. Use one."
            )
    if isinstance(days[first], date):
        moments = {text: day for text, day in days.items() if isinstance(day, datetime)}
        daily = all(moment.time() == time() for moment in moments.values())
        days |= {text: _canonical(moment, daily) for text, moment in moments.items()}
    return days


def _canonical(moment: datetime, daily: bool) -> date:
    """Midnight is its date, unless it is one of a time zone's several moments in a day."""
    if moment.time() == time() and (daily or not moment.tzinfo):
        return moment.date()
    return moment.astimezone(UTC) if moment.tzinfo else moment


def _infer_dayfirst(lines: Mapping[str, int], error: Callable[[int, str], InputError]) -> bool:
    unclear = None
    for text in lines:
        if match := _YEAR_LAST.fullmatch(_split_clock(text)[0]):
            first, second = int(match[1]), int(match[3])
            if max(first, second) > 12:
                return first > 12
            # Dates with dots put the day first wherever they are the custom.
            if first != second and match[2] != ".":
                unclear = unclear or text
    if unclear:
        raise error(
            lines[unclear],
            f"the date {quote(unclear)} is ambiguous: the day or the month may come first. "
            "Write dates as year-month-day (2024-01-31), or say which "
            "(--day-first or --month-first, or dayfirst=).",
        )
    return True


def _number(text: str) -> int | float:
    if text.isdigit():
        return int(text)
    number = float(text.replace(",", "."))
    if _GROUPED.fullmatch(text) or not math.isfinite(number):
        raise ValueError(text)
    return int(number) if number.is_integer() else number


def _split_clock(text: str) -> tuple[str, str]:
    text = _WEEKDAY.sub("", text)
    match = _CLOCK.fullmatch(text)
    return (match[1], match[2]) if match else (text, "")


def _moment(text: str, dayfirst: bool) -> datetime:
    calendar, clock = _split_clock(text)
    return datetime.combine(_date(calendar, dayfirst), _time(clock))


def _date(text: str, dayfirst: bool) -> date:
    with suppress(ValueError):
        return date.fromisoformat(text)
    formats: tuple[str, ...] = _FORMATS
    if match := _YEAR_LAST.fullmatch(text):
        formats = (("%d %m " if dayfirst else "%m %d ") + ("%Y" if len(match[4]) == 4 else "%y"),)
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/., ]+", " ", text), form).date()
    raise ValueError(text)


def _time(text: str) -> time:
    if text[-2:].upper() in ("AM", "PM"):
        form = "%I:%M:%S%p" if text.count(":") == 2 else "%I:%M%p"
        return datetime.strptime(text.replace(" ", ""), form).time()
    text = re.sub(r"^(\d):", r"0\1:", text).replace("UTC", "Z").replace(" ", "")
    return time.fromisoformat(text or "00:00")
