"""The labels on tables and arrays, so that entries in another order are put in their places.

Every table is converted to pandas on the way in, so the rest of olcvx knows only that kind.
"""

import sys
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Indices
from olcvx.errors import InputError
from olcvx.expressions.layout import Layout

Axis = tuple[Any, ...]


def is_pandas(value: Any) -> bool:
    # Nothing is a pandas object until pandas is imported, which another thread may be doing now.
    pandas = sys.modules.get("pandas")
    return isinstance(value, (getattr(pandas, "Series", ()), getattr(pandas, "DataFrame", ())))


def _is_xarray(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def as_pandas(value: Any) -> Any:
    """A table of any library as a DataFrame, and a labelled xarray vector as a Series.

    polars and Arrow have no index, so their columns become plain arrays, and a table's rows are
    named by its one column of dates or text, if it has one. Anything else is left as it is.
    """
    if type(value) in (np.ndarray, list, dict, float) or is_pandas(value):
        return value
    if _is_xarray(value):
        return value.to_pandas() if value.ndim <= 2 and value.indexes else value
    table = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(table, nw.Series):
        return table.to_numpy()
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    elif not isinstance(table, nw.DataFrame):
        if not (hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema")):
            return value
        table = nw.from_arrow(value, backend="pyarrow")  # such as a RecordBatch
    kinds = table.schema.items()
    words = [name for name, kind in kinds if not (kind.is_numeric() or kind.is_boolean())]
    frame = table.to_pandas()
    return frame.set_index(words) if len(words) == 1 < len(kinds) else frame


def rows_of(table: Any) -> Iterator[Any]:
    """The entries of an iterable, where those of a matrix or a table are its rows."""
    table = as_pandas(table)
    if is_pandas(table) and table.ndim == 2:
        return (row for _, row in table.iterrows())
    if sp.issparse(table):
        return iter(table.tocsr())
    if isinstance(table, np.matrix | np.memmap):
        return iter(np.asarray(table))
    try:
        return iter(table)
    except TypeError:
        raise InputError(
            "losses must be an iterable with one loss for each round, or a function "
            f"(t, action) -> loss; got {type(table).__name__}."
        ) from None


class Labels(NamedTuple):
    """The labels along each axis of each variable, by its key in x; None where x is no dict."""

    axes: dict[Any, tuple[Axis, ...]]
    # The names that xarray gives the axes themselves, which may come in another order too.
    dims: dict[Any, Axis] = {}

    @classmethod
    def of(cls, value: Any) -> Self | None:
        """The labels on an array, or on a dict of arrays, if there are any."""
        parts = value.items() if isinstance(value, Mapping) else [(None, value)]
        axes, dims = {}, {}
        for key, part in parts:
            if _is_xarray(part) and part.ndim > 1:
                axes[key] = tuple(tuple(part.get_index(dim).tolist()) for dim in part.dims)
                dims[key] = tuple(map(str, part.dims))
            elif is_pandas(part := as_pandas(part)):
                axes[key] = tuple(tuple(axis.tolist()) for axis in part.axes)
        return cls(axes, dims) if axes else None

    def order_of(self, given: Self, layout: Layout) -> Indices | None:
        """The indices that put a flat vector labelled `given` in this order; None if it is."""
        if given == self:
            return None
        order = np.arange(layout.size)
        for key, part in zip(layout.names or [None], layout.slices, strict=True):
            known, new = self.axes.get(key, ()), given.axes.get(key, ())
            if known and list(map(len, known)) == list(map(len, new)):
                places = order[part].reshape(list(map(len, new)))
                dims, new_dims = self.dims.get(key, ()), given.dims.get(key, ())
                if dims and sorted(dims) == sorted(new_dims):
                    turn = [new_dims.index(dim) for dim in dims]
                    places, new = places.transpose(turn), tuple(new[axis] for axis in turn)
                order[part] = places[np.ix_(*map(_positions, known, new))].ravel()
        return order

    def of_columns(self) -> Self:
        """The labels of a batch, without those of its rows."""
        return type(self)(*({key: axes[1:] for key, axes in field.items()} for field in self))

    def to_data(self) -> dict[str, Any]:
        return {
            "keys": [_plain(key) for key in self.axes],
            "axes": [[list(map(_plain, axis)) for axis in axes] for axes in self.axes.values()],
            **({"dims": [list(self.dims.get(key, ())) for key in self.axes]} if self.dims else {}),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], K: Any) -> Self:
        names = {_plain(name): name for name in K.layout.names or ()}
        keys = [names.get(key, key) for key in data["keys"]]
        axes = {key: tuple(map(tuple, axes)) for key, axes in zip(keys, data["axes"], strict=True)}
        dims = zip(keys, data.get("dims", ()), strict=False)
        return cls(axes, {key: tuple(each) for key, each in dims if each})


def row_name(loss: Any) -> Any:
    """The index entry of the DataFrame row that a loss is, or was made from; else None."""
    return loss.name if is_pandas(loss) and loss.ndim == 1 else getattr(loss, "row_name", None)


def in_order_of_rows(values: Any, table: Any, what: str) -> Any:
    """A Series in the order of a DataFrame's rows. Anything else is left as it is."""
    values, table = as_pandas(values), as_pandas(table) if _is_xarray(table) else table
    is_pair = is_pandas(values) and is_pandas(table) and table.ndim == 2
    if not is_pair or len(values) != len(table) or values.index.equals(table.index):
        return values
    try:
        return values.iloc[_positions(tuple(table.index), tuple(values.index))]
    except InputError:
        raise InputError(
            f"{what} is labelled {_few(tuple(values.index))}, but the rows of a are "
            f"{_few(tuple(table.index))}. Use the same labels, or .to_numpy() to go by position."
        ) from None


def by_key(layout: Layout, value: Any) -> Any:
    """One labelled row in the form that x takes: a dict if x is one, and else a Series.

    The row may be a Series, a table of one row or a dict of numbers by name, which are the forms
    that the table libraries give it. Anything else is left as it is.
    """
    is_vector = layout.names is None and len(layout.shapes[0]) == 1
    if is_vector or layout.names or not _is_xarray(value):  # a matrix keeps its axes' names
        value = as_pandas(value)
    if is_pandas(value) and value.ndim == 2 and len(value) == 1 and (is_vector or layout.names):
        value = value.iloc[0]
    if is_vector and isinstance(value, dict) and value and all(map(_is_named, value.items())):
        import pandas as pd

        return pd.Series(value, dtype=float)
    if layout.names is None or not is_pandas(value) or value.ndim != 1:
        return value
    parts = {key: value.loc[key] for key in value.index.unique(level=0)}
    return {key: part.item() if np.size(part) == 1 else part for key, part in parts.items()}


def _is_named(item: tuple[Any, Any]) -> bool:
    return isinstance(item[0], str) and (item[1] is None or isinstance(item[1], Real))


def _plain(label: Any) -> Any:
    return label if label is None or type(label) in (int, float, str, bool) else str(label)


def _positions(known: Axis, new: Axis) -> list[int]:
    # As text, which is how a state file keeps a date, and how a CSV header gives a number.
    wanted, found = list(map(str, known)), list(map(str, new))
    is_row_numbers = all(isinstance(label, Integral) for label in (*known, *new))
    if wanted == found or (is_row_numbers and set(wanted).isdisjoint(found)):
        return list(range(len(known)))
    place = {label: position for position, label in enumerate(found)}
    if place.keys() == set(wanted) and len(place) == len(found):
        return [place[label] for label in wanted]
    missing = [label for label, text in zip(known, wanted, strict=True) if text not in place]
    fault = f"{missing[0]!r} is missing" if missing else "they repeat, in another order"
    raise InputError(
        f"The labels {_few(new)} do not match those of the earlier losses, {_few(known)}: "
        f"{fault}. Use the same labels, or pass .to_numpy() to go by position."
    )


def _few(labels: Axis) -> str:
    return f"[{', '.join(map(repr, labels[:6]))}{', …' if len(labels) > 6 else ''}]"
