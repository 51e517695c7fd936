"""Days as numbers or dates, in one canonical form however a file spells them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import NamedTuple

from olcvx.errors import InputError
from olcvx.routing.files.names import as_integer
from olcvx.routing.files.text import as_float, quote

Day = int | float | date
DayKey = int | float | str
When = datetime | date | time
Fault = Callable[[int, str], InputError]

_NUMBER = re.compile(r"[+-]?[0-9]{1,30}([.,][0-9]*)?([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_COMPACT = re.compile(r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_COMPACT_MOMENT = re.compile(rf"{_COMPACT.pattern}([01]\d|2[0-3])([0-5]\d){{1,2}}")
_UNIX = re.compile(r"[1-9]\d{9}(\d{3}|\.\d*)?")  # in seconds or milliseconds
# A spreadsheet writes a moment as a count of days and its fraction. These are 2000 to 2099.
_SERIAL_ZERO, _SERIALS = datetime(1899, 12, 30), (36_526, 73_051)
# A time of day, alone or after a day's number.
_UNDATED = re.compile(r"(?i)(?:(\d{1,7}) )?(\d\d?(?::\d\d[\d:.]*(?: ?[AP]M)?| ?[AP]M))")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|(?<!-)\d\d)(?!\d)")
_HAS_YEAR = re.compile(r"(?i)\d{4}|\d\W*[a-z]{3,}\W*\d\d(?!:)")
_ZONED = re.compile(
    r"(?i)(.*?\d:\d\d[\d:.,]*+(?: ?[AP]M)?+) ?(?=\S)(?:Z|UTC|GMT)?(?:([+-])(\d\d?):?(\d\d)?)?"
)


class Moment(NamedTuple):
    """A day as a log orders and names it, and when that was on the file's own clock."""

    day: Day
    when: When | None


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
    days = [dict(zip(names, map(_bare, row), strict=True)) for row in rows]
    # Beside a year and a month, a column `day` may yet count all the days, or hold whole dates.
    is_split = "month" in names and all(0 < (as_integer(d["day"]) or 0) < 32 for d in days)
    if is_split and "year" not in names:
        order = [(as_integer(d["month"]) or 0, int(d["day"])) for d in days]
        if sorted(order) != sorted(order, key=lambda pair: pair[1]):
            raise InputError("the days have a month but no year. Add a column year.")
        is_split = False
    if "day" not in names and any(as_float(d["hour"]) > 24 for d in days):  # hours since some start
        return [d["hour"] for d in days]
    texts = []
    for day in days:
        text, clock = day.get("day", ""), day.get("hour", "")
        if is_split:
            text = f"{day['year']}-{day['month']}-{text}"
        if (hours := as_float(clock)) > 24:  # a counter, and no time of day
            clock = ""
        elif hours >= 0:
            minutes = round(60 * hours + as_float(day.get("minute") or 0))
            clock = f"{minutes // 60:02}:{minutes % 60:02}"
        texts.append(f"{text} {clock}".strip() if clock and ":" not in text else text)
    return texts


def _bare(text: str) -> str:
    """A column of integers that has passed through floats is saved as 12.0, or with a zero, 03."""
    return match[1] if (match := re.fullmatch(r"0?(\d{1,8})(?:[.,]0{1,2})?", text)) else text


def parse_days(lines: Mapping[str, int], dayfirst: bool | None, error: Fault) -> dict[str, Moment]:
    """The moment that each text means. `lines` gives the line on which it first appears."""
    is_compact = all(_COMPACT.fullmatch(text) or not _NUMBER.fullmatch(text) for text in lines)
    numbers = {text: _number(text) for text in lines if _NUMBER.fullmatch(text) and not is_compact}
    dated = [text for text in lines if text not in numbers or _COMPACT_MOMENT.fullmatch(text)]
    clocks = _datetimes(dated, _is_day_first(lines, error) if dayfirst is None else dayfirst)
    daily = all(clock.time() == time() for clock in clocks.values())
    has_serials = all(_SERIALS[0] < (number or 0) < _SERIALS[1] for number in numbers.values())
    has_serials &= any(isinstance(number, float) for number in numbers.values())
    moments: dict[str, Moment] = {}
    for text, line in lines.items():
        clock, number = clocks.get(text), numbers.get(text)
        if number is not None:
            if _UNIX.fullmatch(text):
                clock = datetime.fromtimestamp(number if number < 1e10 else number / 1000, UTC)
            if has_serials:
                clock = _SERIAL_ZERO + timedelta(seconds=round(86_400 * number))
            moments[text] = Moment(number, clock)
        elif clock is None:
            raise error(
                line,
                f"{quote(text)} is not a day. Write a plain number or a date such as 2024-01-31, "
                "and remove any row of units, notes or totals.",
            )
        elif undated := _UNDATED.fullmatch(text):
            hours = (clock - datetime(2000, 1, 1)) / timedelta(hours=1)
            day = int(undated[1]) + hours / 24 if undated[1] else hours
            moments[text] = Moment(int(day) if day.is_integer() else day, clock.time())
        else:
            moments[text] = Moment(_canonical(clock, daily), clock.date() if daily else clock)
        first = next(iter(moments))
        if isinstance(moments[text].day, date) != isinstance(moments[first].day, date):
            raise error(
                line, f"the days {quote(first)} and {quote(text)} mix numbers and dates. Use one."
            )
    return moments


def parse_time(text: str, dayfirst: bool | None = None) -> When:
    """A date, a time of day, or both, as someone types it."""
    if (when := parse_days({text: 0}, dayfirst, lambda _, m: InputError(m))[text].when) is None:
        raise InputError(f"{quote(text)} is not a time. Write 08:00, or 2024-01-31 08:00.")
    return _datetimes([text], bool(dayfirst))[text] if ":" in text and type(when) is date else when


def period_of(moment: Moment, every: str, is_profile: bool) -> Moment:
    """The day or the hour that a moment falls in, on its own clock."""
    day, when = moment
    if every == "day":
        when = date(when.year, when.month, when.day) if isinstance(when, date) else None
        if when and (isinstance(day, date) or day > _SERIALS[1]):
            return Moment(when, when)
        return Moment(0 if is_profile else math.floor(day_order(day)), when)
    if when is None:
        raise InputError(f"the day {day_key(day)} has no time of day, so it has no hours.")
    when = datetime.combine(when, time()) if type(when) is date else when
    hour = when.replace(minute=0, second=0, microsecond=0)  # type: ignore[call-arg]
    return Moment(_canonical(hour, daily=False) if isinstance(hour, datetime) else day, hour)


def _canonical(moment: datetime, daily: bool) -> date:
    """Midnight is its date, unless it is one of a time zone's several moments in a day."""
    if moment.time() == time() and (daily or not moment.tzinfo):
        return moment.date()
    return moment.astimezone(UTC) if moment.tzinfo else moment


def _is_day_first(lines: Mapping[str, int], error: Fault) -> bool:
    unclear = None
    for text in lines:
        if match := _YEAR_LAST.search(text):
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


def _number(text: str) -> int | float | None:
    number = float(text.replace(",", "."))
    if _GROUPED.fullmatch(text) or not math.isfinite(number):
        return None
    return int(text) if text.isdigit() else int(number) if number.is_integer() else number


def _datetimes(texts: Sequence[str], dayfirst: bool) -> dict[str, datetime]:
    """Those of the texts that pandas can read. A time with no date is on 1 January 2000.

    pandas takes `dayfirst` only as a hint, and one offset a call, so both are settled here.
    """
    import pandas as pd

    def year_first(match: re.Match[str]) -> str:
        day, month = (match[1], match[3]) if dayfirst else (match[3], match[1])
        return f"{'20' * (len(match[4]) == 2)}{match[4]}-{month}-{day}"

    plain, shifts = {}, {}
    for text in texts:
        written = _YEAR_LAST.sub(year_first, text)
        if undated := _UNDATED.fullmatch(text):
            written = f"2000-01-01 {undated[2]}"
        shift, zone = timedelta(days=" 24:00" in written), None
        if zoned := _ZONED.fullmatch(written := written.replace(" 24:00", " 00:00")):
            offset = timedelta(hours=int(zoned[3] or 0) % 24, minutes=int(zoned[4] or 0) % 60)
            written, zone = zoned[1], timezone(-offset if zoned[2] == "-" else offset)
        if _HAS_YEAR.search(written):
            plain[text], shifts[text] = written, (shift, zone)
    parsed = pd.to_datetime(list(plain.values()), format="mixed", errors="coerce", utc=True)
    return {
        text: clock.replace(tzinfo=shifts[text][1]) + shifts[text][0]
        for text, clock in zip(plain, parsed.to_pydatetime(), strict=True)
        if clock is not pd.NaT
    }
