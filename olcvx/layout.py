"""Translate between actions as the user shapes them and the flat vectors used inside."""

from collections.abc import Iterable, Mapping
from math import isfinite
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from olcvx.errors import InputError

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# An array shaped like x, or a dict of arrays where x is a dict of variables.
Action: TypeAlias = Any


def as_array(value: Any, what: str) -> Array:
    """A new float array, or an error that says why `value` is not one."""
    try:
        if type(value) is not np.ndarray:
            if isinstance(value, np.ma.MaskedArray):
                value = np.ma.filled(value.astype(float), np.nan)
            value = np.asarray(value.toarray() if sp.issparse(value) else value)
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


class Layout:
    """The entries of one or more variables, end to end and row by row."""

    def __init__(self, x: cp.Variable | Mapping[Any, cp.Variable] | Iterable[cp.Variable]) -> None:
        self.names = list(x) if isinstance(x, Mapping) else None
        if isinstance(x, cp.Variable):
            self.variables = [x]
        else:
            self.variables = list(x.values() if isinstance(x, Mapping) else x)
        ends = np.cumsum([variable.size for variable in self.variables]).tolist()
        self.slices = [
            slice(end - v.size, end) for v, end in zip(self.variables, ends, strict=True)
        ]
        self.shapes = [variable.shape for variable in self.variables]
        self.size: int = ends[-1]

    def flatten(self, value: Action, what: str = "The point") -> Array:
        """Check an array, or dict of arrays, against x and return it as a new flat vector."""
        if self.names is None:
            return _flat_part(value, self.shapes[0], what)
        if not isinstance(value, Mapping) or set(value) != set(self.names):
            found = f"keys {list(value)}" if isinstance(value, Mapping) else type(value).__name__
            raise InputError(f"{what} must be a dict with the keys {self.names}; got {found}.")
        return np.concatenate(
            [
                _flat_part(value[name], shape, f"{what} for {name!r}")
                for name, shape in zip(self.names, self.shapes, strict=True)
            ]
        )

    def unflatten(self, flat: Array) -> Action:
        """A copy shaped like x. Leading axes, such as one for the round, are kept."""
        if self.names is None:
            return flat.reshape(flat.shape[:-1] + self.shapes[0]).copy()
        return {
            name: flat[..., part].reshape(flat.shape[:-1] + shape).copy()
            for name, part, shape in zip(self.names, self.slices, self.shapes, strict=True)
        }

    def values(self, flat: Array) -> dict[int, Array]:
        """Each variable's value by its id, as `olcvx.calculus` takes them."""
        return {
            variable.id: flat[part].reshape(variable.shape)
            for variable, part in zip(self.variables, self.slices, strict=True)
        }

    def gather(self, by_id: Mapping[int, Array]) -> Array:
        """The inverse of `values`, with zeros for the variables that are left out."""
        flat = np.zeros(self.size)
        for variable, part in zip(self.variables, self.slices, strict=True):
            if variable.id in by_id:
                flat[part] = np.ravel(by_id[variable.id])
        return flat

    def vector(self) -> cp.Expression:
        """The flat vector as a CVXPY expression."""
        parts = [v if v.ndim == 1 else cp.vec(v, order="C") for v in self.variables]
        return parts[0] if len(parts) == 1 else cp.hstack(parts)


def _flat_part(value: Any, shape: tuple[int, ...], what: str) -> Array:
    array = as_array(value, what)
    if array.shape != shape:
        one_number = array.size == 1 == np.prod(shape)
        sparse_row = sp.issparse(value) and array.shape == (1, *shape)
        if not (one_number or sparse_row):
            raise InputError(
                f"{what} has shape {array.shape}, but x has shape {shape}. "
                "Give one number for each entry of x."
            )
    require_finite(array, what)
    return array.reshape(-1)
