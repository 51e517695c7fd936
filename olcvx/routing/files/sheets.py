"""Opening a table of any format, and reading a small one whole."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from olcvx.errors import InputError
from olcvx.routing.files.columns import Columns
from olcvx.routing.files.csv_tables import CsvTable
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.numerals import Numbers
from olcvx.routing.files.tables import Block, Fit, HeaderTest, Table
from olcvx.routing.files.text import checked_path, clean, listing, unpacked_name
from olcvx.routing.files.typed_tables import from_frame, from_parquet


def open_table(source: Any, columns: Columns, fit: HeaderTest, expected: str, kind: str) -> Table:
    """Open a file or a DataFrame whose header passes `fit`; `expected` describes one that does."""
    if isinstance(source, Table):
        table = source
    elif hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        table = from_frame(source)
    else:
        path = checked_path(source, f"bytes in {kind}")
        if not re.search(r"\.((geo)?parquet(\.\w+)?|pq|parq)$", unpacked_name(path)):
            return CsvTable(path, columns, fit, expected, kind)
        table = from_parquet(path, kind)
    if not (columns.positions or fit(table.header)):
        raise InputError(f"{table.path} has the columns {listing(table.header, 20)}. {expected}")
    table.columns = columns
    return table


class Sheet:
    """A table held as text. Its header has all the roles of one of `needs`.

    Attributes:
        unique: Columns such that a row which repeats an earlier one's cells in them is left out.
    """

    def __init__(
        self, source: Any, columns: Columns, needs: Sequence[Collection[str]], what: str, limit: str
    ) -> None:
        def fit(cells: list[str]) -> Fit:
            roles = columns.present(cells)
            if not any(map(roles.issuperset, needs)):
                return Fit.PART if roles & columns.given.keys() else Fit.NONE
            # A title may give a period, as in: From, 2024-01-01, To, 2024-02-01.
            return Fit.PART if any(cell[:1].isdigit() for cell in cells) else Fit.WHOLE

        forms = "; or ".join(", ".join(roles) for roles in needs)
        expected = f"{what} needs the columns {forms}. {columns.remedy}".strip()
        self.table = open_table(source, columns, fit, expected, "a network file")
        self.unique: Sequence[int] = ()
        self.has_repeats, self._limit = False, limit

    @cached_property
    def _content(self) -> tuple[list[int], list[list[str]]]:
        rows: dict[Any, tuple[Any, ...]] = {}
        for block in self.table.blocks(range(len(self.table.header))):
            texts = (column.to_pylist() for column in block.labels)
            for row in zip(*texts, block.lines.tolist(), strict=True):
                key = tuple(row[column] for column in self.unique)
                self.has_repeats |= (
                    rows.setdefault(key if key and all(key) else row[-1], row) is not row
                )
            check_limit(self.table.path, len(rows), self._limit)
        *cells, lines = list(zip(*rows.values(), strict=True)) or [()] * (
            len(self.table.header) + 1
        )
        return list(lines), [list(map(clean, column)) for column in cells]

    @property
    def lines(self) -> list[int]:
        return self._content[0]

    def has(self, *roles: str) -> bool:
        return all(map(self.table.find_all, roles))

    def texts(self, role: str | int | None) -> list[str]:
        """The cells of a role or a column, which are all empty if there is no such column."""
        column = self.table.find(role) if isinstance(role, str) else role
        return [""] * len(self.lines) if column is None else self._content[1][column]

    def numbers(self, roles: Sequence[str | int], decimal: str | None) -> list[list[float]]:
        """The cells of some roles or columns as numbers, with NaN for an empty one."""
        columns = [self.table.require(role) if isinstance(role, str) else role for role in roles]
        cells = pa.array([text for column in columns for text in self.texts(column)], pa.string())
        block = Block(np.array(self.lines), [], cells, columns)
        return (
            Numbers(self.table, decimal).parse(block).tolist()
            if self.lines
            else [[] for _ in roles]
        )

    def error(self, row: int, message: str) -> InputError:
        return self.table.error(self.lines[row], message)
