"""CSV as people save it. Arrow parses every line; this finds the header and numbers the rows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from math import isnan
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from olcvx.errors import InputError
from olcvx.routing.files.columns import Columns
from olcvx.routing.files.limits import LIMITS, check_limit
from olcvx.routing.files.tables import Block, Fit, HeaderTest, Table
from olcvx.routing.files.text import as_float, clean, open_text, quote

BLOCK_CHARACTERS = 2**23
SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 100


class CsvTable(Table):
    separator: str

    def __init__(self, path: Path, columns: Columns, fit: HeaderTest, expected: str, kind: str):
        self.path, self.columns = str(path), columns
        self._open = partial(open_text, path, kind)
        first, best = "", (Fit.NONE, 0)
        with self._open() as file:
            lines = enumerate(islice(_lines(file), HEADER_WITHIN_LINES), 1)
            for number, line in lines:
                check_limit(path, len(line), "characters in a line")
                first = first or line.strip()
                if columns.positions and line[0] in "#%":
                    continue
                marks = [mark for mark in SEPARATORS if mark in line]
                for mark in marks or (" " if columns.positions else ","):
                    cells = self._cells(line, mark)
                    is_wide_enough = len(cells) > max(columns.positions, default=len(cells))
                    # A lone word is the header only if no line below it is a better one.
                    found = min(fit(cells), Fit.WHOLE if marks else Fit.PART)
                    if (rank := (Fit.WHOLE if is_wide_enough else found, len(cells))) > best:
                        best = rank
                        self.header, self.header_line, self.separator = cells, number, mark
                if best[0] == Fit.WHOLE:
                    break
            if best[0] == Fit.WHOLE and columns.positions and fit(self.header) != Fit.WHOLE:
                self._number_columns(self._cells(next(lines, (0, ""))[1], self.separator))
        if not best[0] and columns.positions:
            expected = f"It has no column {columns.positions[-1]} either: positions count from 0."
        if not best[0]:
            raise InputError(
                f"{path} starts with {quote(first, 200)}, and has no usable header. {expected}"
            )

    def _cells(self, line: str, separator: str) -> list[str]:
        check_limit(self.path, width := line.count(separator) + 1, "columns")
        rows, _ = _parse(line.rstrip("\n") + "\n", separator, width)
        cells = [clean(column[0].as_py()) for column in rows.columns]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def _number_columns(self, below: list[str]) -> None:
        """The first row is data, unless it is all words and has a number below it."""
        has_digit = re.search(r"\d", "".join(self.header))
        pairs = zip(self.header, below, strict=False)
        if has_digit or not any(a and isnan(as_float(a)) and as_float(b) >= 0 for a, b in pairs):
            roles = {at: role for role, named in self.columns.given.items() for at in named}
            width = max(len(self.header), len(below))
            self.header = [roles.get(str(column), str(column)) for column in range(width)]
            self.header_line -= 1

    def blocks(self, labels: Sequence[int], values: Sequence[int] = ()) -> Iterator[Block]:
        line, width, text = self.header_line + 1, len(self.header), ""
        with self._open() as file:
            for _ in islice(_lines(file), self.header_line):
                pass
            while more := file.read(BLOCK_CHARACTERS) + next(_lines(file), ""):
                # A quote that is still open takes in the blank line that is put at the end.
                text += more if more.endswith("\n") else more + "\n"
                rows, fields = _parse(text + "\n", self.separator, width)
                lines = np.arange(line, line + len(rows), dtype=np.uint32)
                if '"' in text and len(rows) != (count := text.count("\n")) + 1:
                    breaks = np.sum([pc.count_substring(c, "\n") for c in rows.columns], axis=0)
                    lines[1:] += breaks[:-1].cumsum(dtype=np.uint32)
                    if lines[-1] != line + count:
                        if len(text) > LIMITS["characters in a line"]:
                            break
                        continue
                line, text, rows, lines = int(lines[-1]), "", rows[:-1], lines[:-1]
                self._check_widths(rows, fields[:-1], lines, blank := _blank_rows(rows))
                rows = rows.filter(~blank) if blank.any() else rows
                if len(rows):
                    cells = [chunk for column in values for chunk in rows[column].chunks]
                    texts = [rows[column].combine_chunks() for column in labels]
                    yield Block(
                        lines[~blank], texts, pa.concat_arrays(cells or [pa.array([])]), values
                    )
        if text:
            raise self.error(
                lines[-1], "a cell runs on to the end. Close or remove any open quote."
            )

    def _check_widths(
        self, rows: pa.Table, fields: np.ndarray, lines: np.ndarray, blank: np.ndarray
    ) -> None:
        width = len(self.header)
        if rows.num_columns > width and not (fits := _blank_rows(rows, width)).all():
            raise self.error(
                lines[row := int(fits.argmin())],
                f"{fields[row]} fields, but the header names {width}. Name every column, "
                f"and put quotes around any cell that contains {self.separator!r}.",
            )
        if (short := (fields < self.fewest_fields) & ~blank).any():
            row = int(short.argmax())
            text = self.separator.join(rows[c][row].as_py() for c in range(fields[row]))
            raise self.error(
                lines[row],
                f"{quote(text)} has {fields[row]} of the {width} fields. "
                "Complete the line, or remove it.",
            )


def _parse(text: str, separator: str, width: int) -> tuple[pa.Table, np.ndarray]:
    """The rows as text, with empty cells added to the shorter ones, and each row's own width.

    Arrow takes rows of one width at a time, and hands back the others.
    """
    if separator == " ":
        text = re.sub(r"(?m)^ +|(?<= ) +", "", text)
    elif '"' in text and f"{separator} " in text:  # Arrow sees a quote only at a cell's very start.
        text = re.sub(rf'(?<![^{separator}\n]) *((?:"[^"]*")+)', r"\1", text)
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def read(text: str, width: int) -> pa.Table:
        names, data = list(map(str, range(width))), text.encode()
        return csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )

    rows = read(text, width)
    fields = np.full(len(rows) + sum(map(len, others.values())), width)
    if not others:
        return rows, fields
    parts = {width: rows}
    for count, some in list(others.items()):
        parts[count], fields[list(some)] = read("\n".join(some.values()) + "\n", count), count
    rows = pa.concat_tables([parts[count] for count in sorted(parts)], promote_options="default")
    rows = rows.take(fields.argsort(kind="stable").argsort())
    return pa.table([column.fill_null("") for column in rows.columns], rows.column_names), fields


def _blank_rows(rows: pa.Table, start: int = 0) -> np.ndarray:
    """The rows that hold nothing from this column on."""
    blank = np.ones(len(rows), dtype=bool)
    for column in range(start, rows.num_columns):
        blank &= pc.or_(pc.equal(rows[column], ""), pc.ascii_is_space(rows[column])).to_numpy()
        if not blank.any():
            break
    return blank


def _lines(file: TextIO) -> Iterator[str]:
    """A file with no line breaks must not be read into memory whole."""
    return iter(partial(file.readline, LIMITS["characters in a line"] + 1), "")
