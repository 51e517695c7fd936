"""The types of arrays, quick products, and checks on arrays that users give."""

import sys
from collections.abc import Callable
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from olcvx.errors import InputError

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


def as_array(value: Any, what: str) -> Array:
    """A new float array, or an error that says why `value` is not one."""
    try:
        if type(value) is not np.ndarray:
            if isinstance(value, np.ma.MaskedArray):
                value = np.ma.filled(value.astype(float), np.nan)
            value = np.asarray(value.toarray() if sp.issparse(value) else value)
        if value.dtype.kind == "O" and (isna := getattr(sys.modules.get("pandas"), "isna", None)):
            value = np.where(isna(value), np.nan, value)  # float() refuses pandas.NA
        if value.dtype.kind not in "cUSM":
            return value.astype(float, order="C")
        cause = f"its entries have type {value.dtype}"
    except (TypeError, ValueError, OverflowError) as error:
        cause = str(error).rstrip(".")
    raise InputError(f"{what} must be an array of real numbers, but {cause}.")


def require_finite(array: Array, what: str) -> None:
    flat = array.reshape(-1)
    if isfinite(np.vdot(flat, flat)):  # the quickest test, and it catches overflow too
        return
    worst = np.unravel_index(np.argmax(np.nan_to_num(np.abs(flat), nan=np.inf)), array.shape)
    place = f" at index {', '.join(map(str, worst))}" if worst else ""
    found = "NaN" if np.isnan(array[worst]) else array[worst]
    raise InputError(
        f"{what} has {found}{place}. Every entry must be a finite number, below 1e150 in size."
    )


def multiplier(A: Any) -> Callable[[Array], Any]:
    """z → Az. On a small matrix, most of SciPy's time would go to checking its arguments."""
    count, width = A.shape
    if count * width <= 5 * A.nnz + 6_000:
        return A.toarray().dot
    if not 0 < A.nnz < 1_500:
        return A.__matmul__
    A = A.tocoo(copy=True)
    rows, columns, entries = A.row.astype(np.intp), A.col.astype(np.intp), A.data
    return lambda z: np.bincount(rows, entries * z[columns], count)
