"""Days as numbers or dates, in one canonical form however a file spells them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time

from olcvx.errors import InputError
from olcvx.routing.files.names import as_integer
from olcvx.routing.files.text import as_float, quote

Day = int | float | date
DayKey = int | float | str
When = datetime | date | time

_NUMBER = re.compile(r"[+-]?[0-9]{1,30}([.,][0-9]*)?([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_COMPACT = re.compile(r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_CLOCK = re.compile(r"(.+?),?[ T](\d{1,2}:\d\d.*)")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|(?<!-)\d\d)")
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_COMPACT_MOMENT = re.compile(rf"{_COMPACT.pattern}([01]\d|2[0-3])([0-5]\d){{1,2}}")


def day_key(day: Day) -> DayKey:
    """A day as JSON holds it: the number itself, or ISO 8601 text."""
    return day.isoformat() if isinstance(day, date) else day


def day_order(day: Day) -> float:
    if not isinstance(day, date):
        return day
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def join_parts(rows: Sequence[Sequence[str]], names: Sequence[str]) -> list[str]:
    """One text for each day that is split over columns. `names` says what each part is."""
    days = [dict(zip(names, row, strict=True)) for row in rows]
    # Beside a year and a month, a column `day` may yet count all the days, or hold whole dates.
    is_split = "month" in names and all(0 < (as_integer(_bare(d["day"])) or 0) < 32 for d in days)
    if is_split and "year" not in names:
        order = [(as_integer(_bare(d["month"])) or 0, int(_bare(d["day"]))) for d in days]
        if sorted(order) != sorted(order, key=lambda pair: pair[1]):
            raise InputError("the days have a month but no year. Add a column year.")
        is_split = False
    texts = []
    for day in days:
        text, clock = day["day"], day.get("hour", "")
        if is_split:
            year, month, number = (_bare(day[part]) for part in ("year", "month", "day"))
            text = f"{year}-{month}-{number}" if month.isdigit() else f"{number} {month} {year}"
        if clock and not _CLOCK.fullmatch(text):
            minute = _bare(day.get("minute", "")).zfill(2)
            text += f" {clock}" if ":" in clock else f" {_bare(clock).zfill(2)}:{minute}"
        texts.append(text)
    return texts


def _bare(number: str) -> str:
    return f"{value:.15g}" if math.isfinite(value := as_float(number)) else number


def period_of(day: Day, every: str) -> Day:
    """The day or the hour that a moment falls in, on its own clock."""
    if _COMPACT_MOMENT.fullmatch(digits := str(day)):
        day = datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
    if not isinstance(day, date) and len(str(int(day))) in (10, 13):  # Unix time, in s or ms
        day = datetime.fromtimestamp(day if day < 1e10 else day / 1000, UTC)
    if isinstance(day, datetime):
        if every == "day":
            return day.date()
        return _canonical(day.replace(minute=0, second=0, microsecond=0), daily=False)
    if every == "hour":
        raise InputError(f"the day {day_key(day)} has no time of day, so it has no hours.")
    return day if isinstance(day, date) else math.floor(day)  # as a spreadsheet counts days


def parse_days(
    lines: Mapping[str, int],
    dayfirst: bool | None,
    error: Callable[[int, str], InputError],
    every: str | None = None,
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
    if every:
        try:
            return {text: period_of(day, every) for text, day in days.items()}
        except InputError as fault:
            raise error(lines[first], f"{fault} Average over every day instead.") from None
    if isinstance(days[first], date):
        moments = {text: day for text, day in days.items() if isinstance(day, datetime)}
        daily = all(moment.time() == time() for moment in moments.values())
        days |= {text: _canonical(moment, daily) for text, moment in moments.items()}
    return days


def times_of(texts: Iterable[str], dayfirst: bool | None) -> dict[str, When | None]:
    """When each day that `parse_days` has accepted was, on the file's own clock."""
    lines = dict.fromkeys(texts, 0)
    days = parse_days(lines, dayfirst, lambda _, message: InputError(message))
    if not isinstance(next(iter(days.values())), date):
        return dict.fromkeys(days)
    if dayfirst is None:
        dayfirst = _infer_dayfirst(lines, lambda _, message: InputError(message))
    moments = {text: _moment(text, dayfirst) for text in days}
    if all(moment.time() == time() for moment in moments.values()):
        return {text: moment.date() for text, moment in moments.items()}
    return dict(moments)


def parse_time(text: str, dayfirst: bool | None = None) -> When:
    """A date, a time of day, or both."""
    with suppress(ValueError):
        if re.match(r"\d\d?:", text):
            return _time(text)
    if (when := times_of([text], dayfirst)[text]) is None:
        raise InputError(f"{quote(text)} is not a time. Write 08:00, or 2024-01-31 08:00.")
    return _moment(text, bool(dayfirst)) if _split_clock(text)[1] and type(when) is date else when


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
    if twelve := re.fullmatch(r"(?i)([\d:]+)(\.\d+)? ?([AP]M)(.*)", text):
        clock, fraction, half, zone = twelve.groups("")
        form = "%I:%M:%S%p" if clock.count(":") == 2 else "%I:%M%p"
        text = f"{datetime.strptime(clock + half, form):%H:%M:%S}{fraction}{zone}"
    text = re.sub(r"^(\d):", r"0\1:", text).replace("UTC", "Z").replace(" ", "")
    return time.fromisoformat(text or "00:00")
