"""The long and wide layouts of a cost log.

A log is read twice, a block at a time. The survey finds its days and edges, so that the
second reading can write costs straight into storage of the right size.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np

from olcvx.errors import InputError
from olcvx.routing.files.edges import ARROW, CLOSED, EdgeText, split_headers
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import COST, DAY, FROM, TO, edge_name, roles_named
from olcvx.routing.files.numerals import decimal_mark, parse_numbers
from olcvx.routing.files.tables import Block, Fit, Table, distinct, open_table
from olcvx.routing.files.text import listing, quote, warn

LONG_COLUMNS = {"day": DAY, "from": FROM, "to": TO, "cost": (*COST, "weight"), "key": ("key",)}
EXPECTED = (
    "A cost log needs a header with the columns day, from, to and cost, "
    "or with day and then a column such as a->b for each edge."
)


class Entries(NamedTuple):
    """Costs, with the day's position, the edge's position and the line of each."""

    days: np.ndarray
    edges: np.ndarray
    costs: np.ndarray
    lines: np.ndarray


class Survey:
    """The days and edges as a log writes them, each with its first line."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.days: dict[str, int] = {}
        self.edges: dict[EdgeText, int] = {}
        self.size = 0

    def _note_days(self, block: Block) -> None:
        texts, codes = distinct(block.labels[0])
        for text, line in zip(texts, _first_lines(codes, block), strict=True):
            self.days.setdefault(text, line)
        check_limit(self.table.path, len(self.days), "days")

    def _check_edges(self) -> None:
        check_limit(self.table.path, len(self.edges), "edges")
        check_limit(self.table.path, self.size, "costs")


def _first_lines(codes: np.ndarray, block: Block) -> list[int]:
    lines = np.full(codes.max() + 1, block.lines[-1])
    np.minimum.at(lines, codes, block.lines)
    return lines.tolist()


def _day_positions(block: Block, days: Mapping[str, int]) -> np.ndarray:
    texts, codes = distinct(block.labels[0])
    return np.array([days[text] for text in texts])[codes]


class LongLog(Survey):
    """A row for each day and edge."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        columns = []
        for role, names in LONG_COLUMNS.items():
            column = table.column(names)
            if column is not None:
                columns.append(column)
            elif role != "key":
                raise table.error(
                    table.header_line,
                    f"there is no column {role!r} among {listing(table.header)}. {EXPECTED}",
                )
        table.fewest_fields = max(columns[:4]) + 1
        self._cost = columns.pop(3)
        self._labels = columns
        for block in table.blocks(self._labels):
            self._note_days(block)
            texts, codes = self._distinct_edges(block)
            for text, line in zip(texts, _first_lines(codes, block), strict=True):
                self.edges.setdefault(text, line)
            self.size += len(codes)
            self._check_edges()

    @staticmethod
    def _distinct_edges(block: Block) -> tuple[list[EdgeText], np.ndarray]:
        columns = [distinct(column) for column in block.labels[1:]]
        shape = [len(texts) for texts, _ in columns]
        combined = np.ravel_multi_index([codes for _, codes in columns], shape)
        found, codes = np.unique(combined, return_inverse=True)
        parts = [
            np.array(texts, dtype=object)[positions].tolist()
            for (texts, _), positions in zip(columns, np.unravel_index(found, shape), strict=True)
        ]
        keys = parts[2] if len(parts) > 2 else [""] * len(found)
        return list(zip(parts[0], parts[1], keys, strict=True)), codes

    def entries(
        self, days: Mapping[str, int], edges: Mapping[EdgeText, int], decimal: str | None
    ) -> Iterator[Entries]:
        decimal = decimal or decimal_mark(self.table, [self._cost])
        for block in self.table.blocks(self._labels, [self._cost]):
            texts, codes = self._distinct_edges(block)
            positions = np.array([edges[text] for text in texts])[codes]
            costs = parse_numbers(self.table, block, decimal)[0]
            yield _given(Entries(_day_positions(block, days), positions, costs, block.lines))


class WideLog(Survey):
    """A row for each day, and a column for each edge."""

    def __init__(self, table: Table, network: nx.Graph | None) -> None:
        super().__init__(table)
        self._columns = [c for c, name in enumerate(table.header) if ARROW.search(name)]
        check_limit(table.path, len(self._columns), "edges")
        self._day = self._day_column()
        texts = split_headers([table.header[column] for column in self._columns], network)
        self._texts = dict(zip(self._columns, texts, strict=True))
        self.edges = dict.fromkeys(texts, table.header_line)
        self._rows: list[tuple[str, int]] = []
        for block in table.blocks([self._day]):
            self._note_days(block)
            names, codes = distinct(block.labels[0])
            self._rows += zip([names[code] for code in codes], block.lines.tolist(), strict=True)
            self.size = len(self._rows) * len(texts)
            check_limit(table.path, len(self._rows), "days")
            self._check_edges()

    def _day_column(self) -> int:
        table = self.table
        others = [c for c, name in enumerate(table.header) if not ARROW.search(name)]
        day = table.column((*DAY, "timestamp", "time", "t", "_index_level_0_"))
        if day is None and others[:1] == [0]:
            day = 0
        if day is None:
            raise table.error(table.header_line, f"there is no column 'day'. {EXPECTED}")
        ignored = [table.header[c] for c in others if c != day and table.header[c]]
        if ignored:
            warn(f"{table.path}: ignored {listing(ignored)}. An edge's column is named as a->b.")
        return day

    def entries(
        self, days: Mapping[str, int], edges: Mapping[EdgeText, int], decimal: str | None
    ) -> Iterator[Entries]:
        self._refuse_duplicates(days, edges)
        position = np.full(len(self.table.header), CLOSED)
        position[self._columns] = [edges[text] for text in self._texts.values()]
        decimal = decimal or decimal_mark(self.table, self._columns)
        for block in self.table.blocks([self._day], self._columns):
            costs = parse_numbers(self.table, block, decimal)
            spread = np.broadcast_arrays(
                _day_positions(block, days), position[block.columns][:, None], costs, block.lines
            )
            yield _given(Entries(*spread))

    def _refuse_duplicates(self, days: Mapping[str, int], edges: Mapping[EdgeText, int]) -> None:
        table = self.table
        columns: dict[int, int] = {}
        for column, text in self._texts.items():
            if edges[text] != CLOSED and columns.setdefault(edges[text], column) != column:
                raise table.error(
                    table.header_line,
                    f"column {column + 1}, {edge_name(text)}, is a duplicate of column "
                    f"{columns[edges[text]] + 1}. Remove one, or name parallel edges as a->b#1.",
                )
        lines: dict[int, int] = {}
        for day, line in self._rows:
            if lines.setdefault(days[day], line) != line:
                earlier = table.place(lines[days[day]])
                raise table.error(
                    line, f"day {quote(day)} is a duplicate of {earlier}. Remove one."
                )


def _given(entries: Entries) -> Entries:
    """Without empty cells, and without the links that the network's file closed."""
    keep = ~np.isnan(entries.costs) & (entries.edges != CLOSED)
    return Entries(*(part[keep] for part in entries))


def _fit(cells: list[str]) -> Fit:
    others = [cell for cell in cells if not ARROW.search(cell)]
    edges = len(cells) - len(others)
    day, tail, head, cost = roles_named(others, DAY, FROM, TO, LONG_COLUMNS["cost"])
    if tail and head:
        return Fit.WHOLE if day and cost else Fit.PART
    # A title such as "Home->Work, March" has an arrow too, but no day before it.
    is_wide = edges > 1 or (edges and others and (day or others == cells[:1]))
    return Fit.WHOLE if is_wide else Fit.NONE


def survey(path: Path, network: nx.Graph | None) -> LongLog | WideLog:
    table = open_table(path, _fit, EXPECTED)
    is_long = table.column(FROM) is not None and table.column(TO) is not None
    log = LongLog(table) if is_long else WideLog(table, network)
    if not log.days:
        raise InputError(f"{path} has a header but no costs. Add at least one day.")
    return log
