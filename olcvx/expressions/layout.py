"""Translate between actions as the user shapes them and the flat vectors used inside."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, as_array, require_finite
from olcvx.errors import InputError

# An array shaped like x, or a dict of arrays where x is a dict of variables.
Action: TypeAlias = Any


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
        """Each variable's value by its id, as `olcvx.expressions.calculus` takes them."""
        return {
            variable.id: flat[part].reshape(variable.shape)
            for variable, part in zip(self.variables, self.slices, strict=True)
        }

    def gather(self, by_id: Mapping[int, Array]) -> Array:
        """The inverse of `values`, with zeros for the variables that are left out."""
        flat = np.zeros(self.size)
        for variable, part in zip(self.variables, self.slices, strict=True):
            if variable.id in by_id:
                flat[part] = np.asarray(by_id[variable.id]).ravel()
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
