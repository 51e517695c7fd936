"""The box and the affine hull that hold a set."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from olcvx._util.arrays import Array, Mask
from olcvx.errors import UnboundedError
from olcvx.geometry.geometry import Geometry, frame_of, is_misread
from olcvx.solvers.reading.model import Model

# Equations are factored as a dense matrix, of at most this many entries.
_DENSE_LIMIT = 4_000_000
# Rows are scaled to a largest entry near 1, so the least singular value that counts is absolute.
_RANK = 1e-10


def _in_units(geometry: Geometry) -> tuple[Model, Array]:
    frame, values = frame_of(geometry)
    return frame.model(values), frame.units[: frame.size]


def declared_box(geometry: Geometry) -> tuple[Array, Array]:
    """Bounds on the entries of x that can be read off K and R's domain, with no solve."""
    model, units = _in_units(geometry)
    own, size = model.polyhedron, model.size
    if is_misread(geometry):
        return np.full(size, -np.inf), np.full(size, np.inf)
    lower, upper = own.implied_bounds
    return np.maximum(lower, own.lower)[:size] * units, np.minimum(upper, own.upper)[:size] * units


def is_box(geometry: Geometry) -> bool:
    """Whether `declared_box` is all there is to K."""
    polyhedron = _in_units(geometry)[0].feasible
    return polyhedron is not None and not polyhedron.b.size and not is_misread(geometry)


def support(geometry: Geometry, direction: Array) -> float:
    """An upper bound on direction·x over K, tight to the solver's accuracy."""
    try:
        step = geometry.lowest(-direction)
    except UnboundedError:
        return np.inf
    return float(direction @ step.point) + step.gap


def reach(geometry: Geometry, entry: int) -> tuple[float, float]:
    """The least and the greatest value of one entry of x, by two solves."""
    axis = np.zeros(geometry.K.layout.size)
    axis[entry] = 1
    return -support(geometry, -axis), support(geometry, axis)


class Hull(NamedTuple):
    """An affine set that holds K, as orthonormal `normals` and the entries that are `fixed`."""

    normals: Array
    fixed: Mask

    @property
    def is_whole_space(self) -> bool:
        return not (len(self.normals) or self.fixed.any())

    def directions(self) -> Array:
        """An orthonormal basis of the set's directions, as columns."""
        moving = np.eye(self.fixed.size)[:, ~self.fixed]
        if not len(self.normals):
            return moving
        return moving @ scipy.linalg.null_space(self.normals[:, ~self.fixed])

    def in_units(self, units: Array) -> "Hull":
        """The same set, with each entry measured in its unit."""
        return self._replace(normals=np.linalg.qr((self.normals * units).T)[0].T)

    def along(self, vectors: Array) -> Array:
        """Each row without its part across the set, which adds the same to every action's cost."""
        return (vectors - (vectors @ self.normals.T) @ self.normals) * ~self.fixed


def hull_of(geometry: Geometry) -> Hull:
    """The affine set that K's linear equations describe; all of space if they are too many."""
    model, units = _in_units(geometry)
    own, size = model.polyhedron, model.size
    fixed = (own.lower == own.upper)[:size] & (not is_misread(geometry))
    rows = own.A[own.equal]
    if is_misread(geometry) or not 0 < rows.shape[0] * rows.shape[1] <= _DENSE_LIMIT:
        return Hull(np.zeros((0, size)), fixed)
    equations, auxiliary = rows[:, :size].toarray() * ~fixed, rows[:, size:].toarray()
    if auxiliary.any():
        equations = scipy.linalg.null_space(auxiliary.T).T @ equations
    _, sizes, normals = np.linalg.svd(equations, full_matrices=False)
    return Hull(np.linalg.qr((normals[sizes > _RANK] / units).T)[0].T, fixed)
