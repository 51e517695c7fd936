"""The names of the smooth functions that the kernel differentiates."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array, Indices


class Function(NamedTuple):
    """A convex function of one row of arguments. A concave atom is minus one of these."""

    name: str
    p: float = 0.0
    data: Any = None


@cache
def packing(side: int) -> tuple[Indices, Indices, Array]:
    """A symmetric matrix is packed as its upper triangle by columns, times √2 off the diagonal."""
    j, i = np.tril_indices(side)
    return i, j, np.where(i == j, 1, np.sqrt(2))
