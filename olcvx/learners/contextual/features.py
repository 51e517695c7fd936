"""Read a round's features, and check them against those of the earlier rounds."""

from collections.abc import Callable, Mapping
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array, Indices, as_array
from olcvx.errors import InputError
from olcvx.expressions.layout import Layout
from olcvx.learners.contextual.ridge import moved_rows
from olcvx.losses.labels import as_pandas, is_pandas
from olcvx.storage import storable

# A round solves linear systems in the features, so its time grows as the cube of their number.
MOST_FEATURES = 500
# Past this size, sums of squares overflow.
_LARGEST = 1e150


@storable
class Features(NamedTuple):
    """A matrix of one row for the round, or of a row for each entry of x; and its columns."""

    values: Array
    names: tuple[str, ...] | None

    def moved(self, source: Indices) -> "Features":
        return Features(moved_rows(self.values, source), self.names)


def read_features(
    given: Any, known: Features | None, layout: Layout, order: Callable[[Any], Indices]
) -> Features:
    """Features with their columns as in `known`. `order` puts a table's index in x's order."""
    table, names = _table(given), None
    if is_pandas(table) and not np.array_equal(table.axes[-1], range(table.shape[-1])):
        names = tuple(map(str, table.axes[-1].tolist()))
    values = _numbers(table, names)
    if values.ndim > 2 and layout.shapes == [values.shape[:-1]]:
        values = values.reshape(layout.size, -1)
    if values.ndim > 2 or len(values) not in (1, layout.size) or not values.size:
        raise InputError(
            f"features has shape {np.shape(table)}. Give a vector for the round, or a matrix "
            f"with a row for each of the {layout.size:,} entries of x."
        )
    if values.shape[1] > MOST_FEATURES:
        raise InputError(
            f"There are {values.shape[1]:,} features, and the limit is {MOST_FEATURES}. "
            "Select some, or reduce them to their principal components."
        )
    if not isfinite(np.vdot(values, values)) or np.abs(values).max() > _LARGEST:
        row, column = np.argwhere(~(np.abs(values) <= _LARGEST))[0]
        raise InputError(
            f"The feature {names[column] if names else int(column)!r} is {values[row, column]}"
            f"{f' in row {row}' * (len(values) > 1)}. Give a finite number, such as its last "
            "value, and mark the gaps with a feature of 0s and 1s if they matter."
        )
    if is_pandas(table) and len(values) > 1:
        values = values[order(table.index)]
    return Features(values, names) if known is None else _like(known, values, names)


def _table(given: Any) -> Any:
    import pandas as pd

    if isinstance(given, Mapping):
        columns = {name: as_pandas(column) for name, column in given.items()}
        try:
            return (pd.DataFrame if any(map(np.ndim, columns.values())) else pd.Series)(columns)
        except ValueError:
            shapes = {name: np.shape(column) for name, column in columns.items()}
            raise InputError(
                f"The features have the shapes {shapes}. Give each as a number, or as a vector "
                "with a number for each entry of x."
            ) from None
    table = as_pandas(given)
    is_lone_row = table is not given and isinstance(table, pd.DataFrame) and len(table) == 1
    # One row of a table with no index needs no name, so its text was meant as a feature.
    return table.reset_index() if is_lone_row and isinstance(table.index[0], str) else table


def _numbers(table: Any, names: tuple[str, ...] | None) -> Array:
    if is_pandas(table) or isinstance(table, list | tuple | str):
        cells = table.to_numpy() if is_pandas(table) else np.array(table, dtype=object)
        for place, cell in np.ndenumerate(np.atleast_1d(cells)) if cells.dtype.kind in "OM" else ():
            if not isinstance(cell, Real | np.bool_) and str(cell) not in ("None", "<NA>"):
                raise InputError(
                    f"The feature {names[place[-1]] if names else place[-1]!r} is {cell!r:.40}, "
                    "which is not a number. Encode it, as pandas.get_dummies does, or leave it out."
                )
        table = cells
    return np.atleast_2d(as_array(table, "features"))


def _like(known: Features, values: Array, names: tuple[str, ...] | None) -> Features:
    remedy = "Give the same features in every round, or start a new learner."
    if names and known.names and names != known.names:
        for name in (*names, *known.names):
            if (count := names.count(name)) != 1 or name not in known.names:
                fault = "missing" if not count else "new" if count == 1 else "given twice"
                raise InputError(f"The feature {name!r} is {fault}. {remedy}")
        values = values[:, [names.index(name) for name in known.names]]
    if values.shape != known.values.shape:
        now, then = (each.shape[len(each) == 1 :] for each in (values, known.values))
        raise InputError(f"features has shape {now}, and had shape {then} before. {remedy}")
    return Features(values, known.names or names)
