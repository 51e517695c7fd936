"""Tables whose columns have types: Parquet, DataFrames, and the layers of GIS files."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from olcvx.errors import InputError
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import INDEX
from olcvx.routing.files.tables import Block, Table
from olcvx.routing.files.text import clean, open_bytes, unpacked_name

BLOCK_CELLS = 2**21
# Each open column of a Parquet file has its own buffers, so a wide one is read in strips.
_STRIP = 256
# pandas 3 no longer reads the names that its earlier versions gave to periods.
_RENAMED = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns", "A": "Y"}

Batches = Callable[[int, list[str]], Iterator[pa.RecordBatch]]


class TypedTable(Table):
    """`batches` gives some columns, so many rows at a time."""

    def __init__(self, path: str, schema: pa.Schema, rows: int, batches: Batches) -> None:
        check_limit(path, rows, "costs")
        self.path, self._stored, self._batches = path, schema.names, batches
        self.header = [clean(name) for name in self._stored]
        # pandas keeps an evenly spaced index, such as days 1 to 7, in the metadata alone.
        self._index, described = None, schema.pandas_metadata or {}
        for index in described.get("index_columns", []):
            if isinstance(index, dict) and (name := index["name"] or INDEX) not in self._stored:
                steps = range(index["start"], index["stop"], index["step"])
                if len(steps) == rows:  # or rows were added or cut since
                    self._index, self.header = steps, [*self.header, clean(str(name))]
        self._periods = {
            column["field_name"]: period[1]
            for column in described.get("columns", [])
            if (period := re.fullmatch(r"period\[(.*)]", str(column.get("numpy_type"))))
        }
        if geo := json.loads((schema.metadata or {}).get(b"geo", "{}")):
            crs = geo["columns"][geo["primary_column"]].get("crs")
            self.crs = json.dumps(crs) if isinstance(crs, dict) else crs

    def blocks(self, labels: Sequence[int], values: Sequence[int] = ()) -> Iterator[Block]:
        with _reading(self.path):
            for start in range(0, max(len(values), 1), _STRIP):
                yield from self._strip(labels, values[start : start + _STRIP])

    def _strip(self, labels: Sequence[int], values: Sequence[int]) -> Iterator[Block]:
        stored = {c: self._stored[c] for c in {*labels, *values} if c < len(self._stored)}
        names, done = list(stored.values()) or self._stored[:1], 0
        for batch in filter(len, self._batches(BLOCK_CELLS // len(names), names)):
            rows = np.arange(done, done := done + len(batch))
            read = {c: self._decoded(batch[name], name) for c, name in stored.items()}
            if self._index:
                read[len(self._stored)] = pa.array(self._index.start + self._index.step * rows)
            cells = [read[column] for column in values]
            if all(pa.types.is_floating(c.type) or pa.types.is_integer(c.type) for c in cells):
                cells = [column.cast(pa.float64(), safe=False) for column in cells]
            else:
                cells = [_as_text(column) for column in cells]
            texts = [_as_text(read[column]) for column in labels]
            yield Block(rows + 1, texts, pa.concat_arrays(cells or [pa.array([])]), values)

    def _decoded(self, column: pa.Array, name: str) -> pa.Array:
        column = getattr(column, "storage", column)
        if name not in self._periods:
            return column
        freq = re.sub(
            "(?<![A-Z-])[HTSLUNA](?![A-Z])", lambda m: _RENAMED[m[0]], self._periods[name]
        )
        ordinals = column.fill_null(pd.NaT.value).to_numpy()
        return pa.array(pd.PeriodIndex.from_ordinals(ordinals, freq=freq).to_timestamp())


def from_parquet(path: Path, kind: str) -> TypedTable:
    source = path
    if unpacked_name(path) != path.name.lower():
        with path.open("rb") as packed, open_bytes(path, kind) as unpacked:
            # Such a suffix may only name the compression that Parquet uses within.
            source = path if packed.read(4) == b"PAR1" else pa.py_buffer(unpacked.read())
    with _reading(path):
        file = pyarrow.parquet.ParquetFile(source, buffer_size=2**16, pre_buffer=False)
        return TypedTable(
            str(path),
            file.schema_arrow,
            file.metadata.num_rows,
            lambda size, names: file.iter_batches(size, columns=names, use_threads=False),
        )


def from_frame(frame: Any, name: str = "The DataFrame") -> TypedTable:
    """A pandas DataFrame, or anything that Arrow can stream, as polars' frames are."""
    crs = getattr(frame, "crs", None) if hasattr(type(frame), "crs") else None  # a GeoDataFrame's
    if isinstance(frame, pd.DataFrame):
        frame = pd.DataFrame(frame).set_axis(list(map(_header, frame.columns)), axis=1)
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"{name} has two columns {twice!r}. Rename or remove one.")
        # Objects may be of any types, such as shapes, or lists among numbers.
        texts = [c for c, kind in frame.dtypes.items() if str(kind) in ("object", "geometry")]
        frame[texts] = frame[texts].astype(object).map(str, na_action="ignore")
        frame = pa.Table.from_pandas(frame)
    data = pa.table(frame)
    table = TypedTable(
        name, data.schema, len(data), lambda size, names: iter(data.select(names).to_batches(size))
    )
    table.crs = table.crs if crs is None else str(crs)
    return table


def _header(label: Any) -> str:
    """A column that is labelled with an edge, as (u, v) or (u, v, key), is named as in a file."""
    if isinstance(label, tuple) and len(label) in (2, 3):
        return "#".join([f"{label[0]}->{label[1]}", *map(str, label[2:])]).removesuffix("->")
    return str(label)


@contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = clean(str(error)).rstrip(".")
        raise InputError(f"{path} cannot be read as Parquet: {cause}. Export it again.") from None


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_duration(column.type):
        encoded = column.dictionary_encode()
        spelled = [str(length) for length in encoded.dictionary.to_pandas()]
        column = pa.array(spelled, pa.string()).take(encoded.indices)
    if "binary" in str(column.type) or pa.types.is_nested(column.type):
        column = pa.array([_spelled(cell) for cell in column.to_pylist()], pa.string())
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        # Arrow would write a large whole number, such as a node's id, with an exponent.
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        column = column.cast(pa.int64()) if pc.all(whole).as_py() else column
    return column.cast(pa.string()).fill_null("")


def _spelled(cell: Any) -> str | None:
    if isinstance(cell, bytes):  # A shape in WKB starts with its byte order, 0 or 1.
        return cell.hex() if cell[:1] in b"\0\1" else cell.decode(errors="replace")
    return None if cell is None else str(cell)
