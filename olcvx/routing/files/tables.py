"""A table as a header and a stream of blocks of rows, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olcvx.errors import InputError
from olcvx.routing.files.columns import Columns
from olcvx.routing.files.names import column_name
from olcvx.routing.files.text import clean, listing, quote


class Fit(IntEnum):
    """How much a row looks like the header. A title may look like a part of one."""

    NONE = 0
    PART = 1
    WHOLE = 2


HeaderTest = Callable[[list[str]], Fit]


class Block(NamedTuple):
    """Some rows of a table. `values` holds the cells of `columns`, one column after another."""

    lines: np.ndarray
    labels: list[pa.Array]
    values: pa.Array
    columns: Sequence[int]


class Table(ABC):
    """A header, the roles that its columns play, and the rows below it."""

    path: str
    header: list[str]
    columns: Columns
    header_line = 0
    separator: str | None = None
    crs: str | None = None
    is_layer = False
    """Whether it is from a GIS file, and so has shapes that shapely has to read."""
    # A CSV row may leave out the empty cells at its end, down to this many.
    fewest_fields = 0

    @abstractmethod
    def blocks(self, labels: Sequence[int], values: Sequence[int] = ()) -> Iterator[Block]:
        """Read the `labels` columns as text, and the `values` columns as text or floats."""

    def place(self, line: int) -> str:
        """How a message refers to a row."""
        return f"line {line}" if self.separator else f"row {line}" if line else "header"

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, {self.place(line)}: {message}")

    @cached_property
    def names(self) -> list[str]:
        return [column_name(text) for text in self.header]

    def first(self, column: int) -> str:
        """The first cell of a column."""
        return next((clean(block.labels[0][0].as_py()) for block in self.blocks([column])), "")

    def column(self, names: Sequence[str]) -> int | None:
        """The column with the first of these names, which must be the only one so named."""
        name = next((name for name in names if name in self.names), None)
        found = [column for column, other in enumerate(self.names) if other == name]
        if len(found) > 1:
            alike = listing(self.header[column] for column in found)
            raise self.error(self.header_line, f"{alike} name the same column. Rename all but one.")
        return found[0] if found else None

    def find(self, role: str) -> int | None:
        return next(iter(self.find_all(role)), None)

    def find_all(self, role: str) -> list[int]:
        if role in self.columns.given:
            return [self._named(role, name) for name in self.columns.given[role]]
        names = [name for name in self.columns.names(role, self.header) if name in self.names]
        # A length or a speed may come in two units, and either will do.
        is_either = names and role in ("length", "speed")
        column = self.names.index(names[0]) if is_either else self.column(names)
        return [] if column is None or column in self.columns.positions else [column]

    def require(self, role: str) -> int:
        if (column := self.find(role)) is None:
            among = f"{listing(self.header, 20)}. {self.columns.remedy}"
            raise self.error(self.header_line, f"there is no column {role!r} among {among}")
        return column

    def _named(self, role: str, name: str) -> int:
        is_position = name.isdecimal() and int(name) < len(self.header)
        if self.header.count(name) == 1 and not (is_position and self.columns.positions):
            return self.header.index(name)
        column = int(name) if is_position else self.column([column_name(name)])
        if column is None:
            raise self.error(
                self.header_line,
                f"there is no column {quote(name)} to serve as {role!r}. "
                f"The columns are {listing(self.header, 20)}.",
            )
        return column


class Labels:
    """Numbers the different rows of some columns, over all the blocks of a table.

    Attributes:
        texts: Each different row, cleaned.
        lines: The line on which each first appears.
    """

    def __init__(self) -> None:
        self.texts: list[tuple[str, ...]] = []
        self.lines: list[int] = []
        self._keys = pa.array([], pa.string())

    def __len__(self) -> int:
        return len(self.texts)

    def number(self, columns: Sequence[pa.Array | None], lines: np.ndarray) -> np.ndarray:
        """The number of each row. A column that is None counts as empty."""
        first, *others = (column.dictionary_encode() for column in columns if column is not None)
        codes = first.indices.to_numpy()
        for other in others:
            pairs = codes.astype(np.int64) * len(other.dictionary) + other.indices.to_numpy()
            codes = pa.array(pairs).dictionary_encode().indices.to_numpy()
        rows = np.full(codes.max() + 1, codes.size)
        np.minimum.at(rows, codes, np.arange(codes.size))
        blank = pa.repeat("", rows.size)
        parts = [blank if c is None else c.take(rows).cast(pa.string()) for c in columns]
        keys = pc.binary_join_element_wise(*parts, "\0")
        numbers = np.array(pc.index_in(keys, self._keys).fill_null(-1))
        new = np.flatnonzero(numbers < 0)
        numbers[new] = len(self) + np.arange(new.size)
        self._keys = pa.concat_arrays([self._keys, keys.take(new)])
        self.texts += zip(*(_cleaned(part.take(new)) for part in parts), strict=True)
        self.lines += lines[rows[new]].tolist()
        return numbers[codes]


def _cleaned(cells: pa.Array) -> list[str]:
    encoded = cells.dictionary_encode()
    texts = [clean(text) for text in encoded.dictionary.to_pylist()]
    return [texts[i] for i in encoded.indices.to_numpy().tolist()]
