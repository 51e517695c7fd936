"""The long and wide layouts of a cost log, read once, a block at a time."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olcvx.errors import InputError, warn
from olcvx.routing.files.columns import Columns, Headers
from olcvx.routing.files.edges import ARROW, CLOSED, edges_by_id, split_headers
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import (
    COST,
    FROM,
    ID,
    INDEX,
    LENGTH,
    MOMENT,
    TO,
    as_key,
    column_name,
    edge_name,
)
from olcvx.routing.files.numerals import Numbers
from olcvx.routing.files.sheets import open_table
from olcvx.routing.files.tables import Block, Fit, Labels, Table
from olcvx.routing.files.text import listing
from olcvx.routing.files.units import LENGTHS, Measure, measure, unit_of

ROLES = {
    "day": MOMENT,
    "hour": ("hour", "hour_of_day", "hod", "time_of_day"),
    "from": FROM,
    "to": TO,
    "key": ("key",),
    "id": ID,
    "cost": (*COST, "weight", "mean_travel_time"),
    "speed": ("speed",),
    "length": LENGTH,
    "context": ("context",),
}
_WIDE_DAY = ("time", "t", column_name(INDEX))
_WEEKDAY = re.compile("(?i)(mon|tue|wed|thu|fri|sat|sun|week)[a-z]*")
EXPECTED = (
    "A cost log needs the columns day, from, to and cost or speed; or day, a link's id and cost; "
    "or day and then a column such as a->b for each edge."
)


class Entries(NamedTuple):
    """Costs, each with the number of its moment, the number of its edge, and its line."""

    moments: np.ndarray
    seconds: np.ndarray
    """Past the moment's hour, where readings are to be averaged."""
    edges: np.ndarray
    costs: np.ndarray
    lines: np.ndarray


class Layout:
    """A log as its file writes it.

    Attributes:
        moments: Each different context and day: the context, or "", and then the day's parts.
        edges: Each different edge: from, to and key, or an id alone.
        parts: What each of the day's parts is, such as "month".
        id_column: The header of the column of ids, if edges are named by one.
        reading: What the readings are, if a header says.
        length: The log's own lengths, if it has them and its speeds have been turned into times.
    """

    id_column: str | None = None
    reading: Measure | None = None
    length: Measure | None = None

    def __init__(self, table: Table, every: str | None, time: int | None) -> None:
        self.table, self._every = table, every
        self.moments, self.edges = Labels(), Labels()
        self.size = 0
        self._day, self.parts = _day_parts(table, every, time)
        self._context = table.find("context")
        if self._context is None and "day" not in self.parts:
            self._context = table.column(["weekday", "day_of_week", "dayofweek", "dow", "day"])
        self._when = self._day + ([] if self._context is None else [self._context])
        self.blocks: list[Entries] = []

    def _moments_of(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        day, seconds = block.labels[: len(self._day)], np.zeros(1, np.int16)
        if self._every:  # Minutes make no difference, and would make each reading a moment.
            for i, part in enumerate(day):
                day[i], past = _on_the_hour(part)
                seconds = seconds + past
        context = None if self._context is None else block.labels[len(day)]
        numbers = self.moments.number([context, *day], block.lines)
        check_limit(self.table.path, len(self.moments) // (24 if self._every else 1), "days")
        return numbers, seconds

    def _keep(self, entries: Entries) -> None:
        self.blocks.append(entries)
        self.size += entries.costs.size
        check_limit(self.table.path, len(self.edges), "edges")
        check_limit(self.table.path, self.size, "costs")

    def name(self, positions: np.ndarray, position: int) -> str:
        """How the log writes the edge that is at this position."""
        return edge_name(self.edges.texts[int(np.argmax(positions == position))])

    def entries(self, edges: np.ndarray) -> Iterator[Entries]:
        """The costs given, at these edges' positions, less the links that the network closed."""
        for block in self.blocks:
            spread = Entries(*np.broadcast_arrays(*block._replace(edges=edges[block.edges])))
            keep = ~np.isnan(block.costs) & (spread.edges != CLOSED)
            yield Entries(*(part.ravel() if keep.all() else part[keep] for part in spread))


def _on_the_hour(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The texts with any time of day set back to its hour, and the seconds taken off."""
    encoded = _encoded(texts)
    # Each reading may have its own second, but few differ after the hour's colon.
    halves = pc.split_pattern(encoded.dictionary, ":", max_splits=1)
    hours, rests = pc.list_element(halves, 0), pc.binary_join(pc.list_slice(halves, 1), "")
    rests, clock = (
        rests.dictionary_encode(),
        r"^(?P<minute>\d\d):?(?P<second>(?:\d\d)?)(?:[.,]\d+)?",
    )
    tails = pc.replace_substring_regex(rests.dictionary, clock, "00", max_replacements=1)
    tails = pc.if_else(pc.equal(tails, ""), None, tails).take(rests.indices)
    hours = pc.binary_join_element_wise(hours, tails, ":", null_handling="skip")
    parts = pc.extract_regex(rests.dictionary, clock).flatten()
    minute, second = (pc.utf8_lpad(p.fill_null(""), 1, "0").cast("int16").to_numpy() for p in parts)
    seconds = (60 * minute + second)[rests.indices.to_numpy()]
    return hours.dictionary_encode().take(encoded.indices), seconds[encoded.indices.to_numpy()]


def _encoded(texts: pa.Array) -> pa.DictionaryArray:
    """Texts that are in order, as most logs' moments are, need no hashing."""
    if not pc.all(pc.greater_equal(texts[1:], texts[:-1])).as_py():
        return texts.dictionary_encode()
    is_new = np.append(True, pc.not_equal(texts[1:], texts[:-1]))
    return pa.DictionaryArray.from_arrays(is_new.cumsum() - 1, texts.filter(is_new), safe=False)


def _day_parts(table: Table, every: str | None, time: int | None) -> tuple[list[int], list[str]]:
    """The columns that a day is split over, and what each holds. `time` is one that may help."""
    day, hour = table.find_all("day"), table.find("hour")
    if len(day) > 1:
        kinds = ("year", "month", "day", "hour", "minute") if len(day) > 2 else ("day", "hour")
        names = [table.names[column] for column in day]
        if len(day) > len(kinds):
            raise InputError(f"A day takes at most five columns: {', '.join(kinds)}.")
        is_named = set(names) == set(kinds[: len(day)])
        return day, names if is_named else list(kinds[: len(day)])
    if not day and time is not None and (hour is None or ":" in table.first(time)):
        day, time = [time], None
    if day and table.names[day[0]] in ROLES["hour"]:  # a profile, which has no days
        day, hour = [], day[0]
    elif day and (hour, time) != (None, None) and _WEEKDAY.fullmatch(table.first(day[0])):
        day, hour = [], time if hour is None else hour
    found = {"hour": time if hour is None else hour}
    if day:
        found |= {"year": table.column(["year"]), "month": table.column(["month"])}
    elif hour is None:
        table.require("day")
    if hour is not None and not every:
        found["minute"] = table.column(["minute"])
    taken = {
        *day,
        *(c for role in table.columns.given.keys() - {"day", "hour"} for c in table.find_all(role)),
    }
    parts = {name: c for name, c in found.items() if c is not None and c not in taken}
    return [*day, *parts.values()], ["day"] * len(day) + list(parts)


class LongLog(Layout):
    """A row for each day and edge."""

    def __init__(self, table: Table, every: str | None, speeds: bool | None) -> None:
        cost, time = _cost_and_time(table)
        speed, given = table.find("speed"), table.columns.given
        is_speed = cost is None or "speed" in given or bool(speeds and "cost" not in given)
        is_speed &= speed is not None
        super().__init__(table, every, time)
        if given.get("id") or table.find_all("id") and table.find("from") is None:
            self._where = needed = [table.require("id")]
            self.id_column = table.header[needed[0]]
        else:
            needed = [table.require("from"), table.require("to")]
            self._where = needed + table.find_all("key")
        column = (
            table.require("speed" if is_speed else "cost") if is_speed or cost is None else cost
        )
        header, self._values = table.header[column], [column]
        self.reading = measure(header, header, is_speed=is_speed or bool(speeds))
        if self.reading.is_speed and (length := table.find("length")) is not None:
            self._values.append(length)
            self.length = Measure(table.names[length], unit_of(table.header[length], LENGTHS))
        table.fewest_fields = max(*needed, self._day[0], column) + 1

    def read(self, numbers: Numbers) -> None:
        for block in self.table.blocks(self._when + self._where, self._values):
            names = block.labels[len(self._when) :]
            edges = self.edges.number(names + [None] * (len(names) == 2), block.lines)
            readings, *length = numbers.parse(block)
            if length:  # as a speed over a unit of length
                readings = readings / np.maximum(length[0], np.finfo(float).eps)
            self._keep(Entries(*self._moments_of(block), edges, readings, block.lines))


def _cost_and_time(table: Table) -> tuple[int | None, int | None]:
    """A long log's column of costs, and that named `time` if it holds moments and not costs."""
    cost, time = table.find("cost"), table.column(["time"])
    if time is None or time == cost and "cost" in table.columns.given:
        return cost, None
    is_undated, first = not (table.find_all("day") or table.find_all("hour")), table.first(time)
    if time != cost:
        return cost, time if is_undated or ":" in first else None
    other = table.column([name for name in table.columns.names("cost", ()) if name != "time"])
    is_moment = is_undated or re.search(r"[/-]\d+[/-]|^\d\d?:\d\d(:00)?( ?[AP]M)?$", first)
    has_other = other is not None or table.find_all("speed")
    return (other, time) if is_moment and has_other else (cost, None)


class WideLog(Layout):
    """A row for each day, and a column for each edge."""

    def __init__(self, table: Table, every: str | None, network: nx.Graph | None) -> None:
        header = table.header
        self._columns = [c for c, name in enumerate(header) if ARROW.search(name)]
        texts: Sequence[tuple[str, ...]] = split_headers(
            [header[c] for c in self._columns], network
        )
        if not texts:
            ids = edges_by_id(network)
            self._columns = [c for c, name in enumerate(header) if as_key(name) in ids]
            texts, self.id_column = [(header[c],) for c in self._columns], "id"
        check_limit(table.path, len(texts), "edges")
        others = sorted(set(range(len(header))).difference(self._columns))
        time = table.column(["time"])
        if time is None and not (table.find_all("day") or table.find_all("hour")):
            time = table.column(_WIDE_DAY)
            is_counter = time is None or header[time] == INDEX and table.first(time).isdigit()
            time = 0 if is_counter and others[:1] == [0] and table.find("context") != 0 else time
        super().__init__(table, every, time)
        if ignored := [
            header[c] for c in others if c not in self._when and header[c] not in ("", INDEX)
        ]:
            warn(f"{table.path}: ignored {listing(ignored)}. An edge's column is named as a->b.")
        self._edge_of = np.zeros(len(header), dtype=np.int32)
        self._edge_of[self._columns] = self.edges.number(
            [pa.array(part, pa.string()) for part in zip(*texts, strict=True)],
            np.full(len(texts), table.header_line),
        )

    def read(self, numbers: Numbers) -> None:
        for block in self.table.blocks(self._when, self._columns):
            edges = self._edge_of[block.columns][:, None]
            self._keep(Entries(*self._moments_of(block), edges, numbers.parse(block), block.lines))

    def refuse_duplicates(self, edges: np.ndarray) -> None:
        first: dict[int, int] = {}
        for column in self._columns:
            edge = edges[self._edge_of[column]]
            if edge != CLOSED and first.setdefault(edge, column) != column:
                name = edge_name(self.edges.texts[self._edge_of[column]])
                raise self.table.error(
                    self.table.header_line,
                    f"column {column + 1}, {name}, is a duplicate of column {first[edge] + 1}. "
                    "Remove one, or name parallel edges as a->b#1.",
                )

    def rows(self) -> Iterator[tuple[int, int]]:
        """Each row's moment and line."""
        for block in self.blocks:
            yield from zip(block.moments.tolist(), block.lines.tolist(), strict=True)


def _fit(cells: list[str], columns: Columns, ids: Collection[object]) -> Fit:
    others = [cell for cell in cells if not ARROW.search(cell)]
    edges, roles = len(cells) - len(others), columns.present(others)
    has_day = bool(roles & {"day", "hour"}) or any(column_name(c) in _WIDE_DAY for c in others)
    if roles >= {"from", "to"} or "id" in roles and not edges:
        return Fit.WHOLE if has_day and roles & {"cost", "speed"} else Fit.PART
    if not edges and (has_day or cells[:1] == [""]):
        edges = sum(as_key(cell) in ids for cell in cells) * (cells[0] != "" or len(cells) > 2)
    # A title such as "Home->Work, March" has an arrow too, but no day before it.
    if edges > 1 or (edges and others and (has_day or others == cells[:1])):
        return Fit.WHOLE
    return Fit.PART if roles & columns.given.keys() else Fit.NONE


def open_layout(
    source: Any, G: nx.Graph | None, headers: Headers | None, every: str | None, speeds: bool | None
) -> LongLog | WideLog:
    theirs = {} if G is None else G.graph.get("columns", {})
    usual = {
        role: (*map(column_name, theirs.get(role, ())), *names) for role, names in ROLES.items()
    }
    columns = Columns(usual, headers, "--cost-columns", ("day", "from", "to", "cost"))
    ids = edges_by_id(G)
    expected = f"{EXPECTED} {columns.remedy} For links with ids, name id in place of from and to."
    table = open_table(source, columns, lambda row: _fit(row, columns, ids), expected, "a cost log")
    roles = columns.present(table.header) | columns.given.keys()
    is_long = roles >= {"from", "to"} or "id" in roles and roles & {"cost", "speed"}
    if not is_long and any(ARROW.search(name) or as_key(name) in ids for name in table.header):
        return WideLog(table, every, G)
    return LongLog(table, every, speeds)
