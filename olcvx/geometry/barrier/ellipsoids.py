"""Minimize a cost plus K's barrier, and give the ellipsoid around the answer that K holds."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.linalg.lapack import dtrtrs

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, EmptySetError, SolveError
from olcvx.expressions.program import Program, intersect
from olcvx.geometry import extent
from olcvx.geometry.barrier.cones import Centring, Cone, cones_of
from olcvx.geometry.geometry import Geometry, frame_of
from olcvx.solvers.dual.interior import relative_interior
from olcvx.solvers.reading.polyhedron import EMPTY

# A step factors a dense matrix over the columns of K's cone program.
MOST_COLUMNS = 1000
# Singular values below the first share of the largest are zero, as are entries below the second.
_RANK, _ROUNDING = 1e-11, 1e-13
# The most Newton steps from a point nearby, from afar, and towards a far wall.
_WARM_STEPS, _COLD_STEPS, _WALL_STEPS = 30, 400, 2000
# Walls stand this far out: round the auxiliary variables, and round the search for a point inside.
_WALL, _SEARCH_WALL = 1e3, 1e6
# Each stage multiplies the pull by the first. The search for a point inside ends at the second.
_GROWTH, _MOST_PULL = 4, 1e11
_NONE = "K has no barrier that olcvx can find: "


class Ellipsoid(NamedTuple):
    """The points centre + units·(axes @ (radii·u)) with ‖u‖ < 1, which all lie in K."""

    centre: Array
    axes: Array
    """Orthonormal columns that span K's affine hull, in its natural units."""
    radii: Array
    near: Array
    """Where to start the next search, for the same barrier."""


class Barrier:
    """The sum of the barriers of K's cones, least over any auxiliary variables.

    It works in coordinates w on the affine hull of the cone program. Newton's method is blind
    to that choice.

    Attributes:
        degree: The parameter ν, which for a polytope is the number of its inequalities.
        dimension: That of K.
        units: The natural size of each entry of x.
    """

    def __init__(self, geometry: Geometry) -> None:
        size = geometry.K.layout.size
        program, self.units = _program_of(geometry)
        point, tight = _inside_linear_rows(program)
        A = program.A.toarray()
        basis = null_space(A[tight], _RANK) if tight.any() else np.eye(program.width)
        basis[np.abs(basis).max(axis=1, initial=0) < _ROUNDING] = 0
        if tight.any():  # a solver meets equations only to its tolerance
            point += np.linalg.lstsq(A[tight], (program.b - A @ point)[tight], _RANK)[0]
        point[(np.abs(point) < _ROUNDING) & ~basis.any(axis=1)] = 0
        # A row that K's equations hold constant would only add to ν.
        kept = ~tight & np.any(np.abs(A @ basis) > _RANK * np.abs(A).max(axis=1)[:, None], axis=1)
        linear = program.rows["nonneg"].stop
        kept[linear:] = True
        self._cones = list(cones_of(program.cones | {"nonneg": [int(kept[:linear].sum())]}))
        self._A, self._b = -A[kept] @ basis, (program.b - A @ point)[kept]
        self._origin, self._basis = point[:size], basis[:size]
        self.dimension = int(np.linalg.matrix_rank(self._basis, 10 * _RANK)) if basis.size else 0
        self._centre = np.zeros(basis.shape[1])
        if self.dimension:
            self._centre = self._analytic_centre(basis[size:])
        self.degree = sum(cone.degree for cone in self._cones)

    def _analytic_centre(self, auxiliary: Array) -> Array:
        inside = _inside_cones(self._cones, self._A, self._b)
        cones, A, b, found = self._cones, self._A, self._b, None
        if np.linalg.matrix_rank(A) == inside.size:
            self._centring = Centring(cones, A, b)
            found = self._centring.least(0 * inside, inside, _COLD_STEPS // 2)
        if found is None:  # an auxiliary variable can run off, so put a far wall around them
            cones += cones_of({"soc": [len(auxiliary) + 1]})
            limits = np.r_[b, _WALL * sqrt(inside.size), -auxiliary @ inside]
            self._centring = Centring(cones, np.vstack([A, 0 * inside, auxiliary]), limits)
            found = self._centring.least(0 * inside, inside, _WALL_STEPS)
        if found is None:
            raise DeclarationError(
                _NONE + "the search for its centre did not end. K may be almost flat, or hold "
                "numbers of very different sizes."
            )
        return found[0]

    def around_least(self, cost: Array, near: Array | None = None) -> Ellipsoid:
        """Dikin's ellipsoid at the point that minimizes cost·x + barrier(x)."""
        if not self.dimension:
            return Ellipsoid(self._origin * self.units, self._basis[:, :0], cost[:0], self._centre)
        pull = (cost * self.units) @ self._basis
        found = None if near is None else self._centring.least(pull, near, _WARM_STEPS)
        w, factor = found or _along_path(self._centring, pull, self._centre)
        axes, radii, _ = np.linalg.svd(dtrtrs(factor, self._basis.T, trans=1)[0].T, False)
        centre = (self._origin + self._basis @ w) * self.units
        return Ellipsoid(centre, axes[:, : self.dimension], radii[: self.dimension], w)


def barrier_of(geometry: Geometry) -> Barrier:
    """The barrier of a geometry's set, at its Parameters' present values."""
    return geometry.measured(Barrier)


def _program_of(geometry: Geometry) -> tuple[Program, Array]:
    """K's constraints in natural units, with the linear ones simplified; and those units."""
    if geometry.K.hull is not None:
        raise DeclarationError(
            _NONE + "it is known only through its oracle. Write its constraints out."
        )
    _require_small(sum(variable.size for variable in geometry.K.variables))
    frame, values = frame_of(geometry)
    model = frame.model(values)
    own = model.polyhedron
    _require_small(own.width)
    if not extent.is_bounded(geometry):
        raise DeclarationError(
            _NONE + "it is unbounded, so no point is its centre. Bound every entry of x."
        )
    linear = own.as_program(np.isfinite(own.lower), np.isfinite(own.needed_upper))
    return intersect([linear, model.curved])[0], frame.units[: model.size]


def _require_small(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise DeclarationError(
            f"K's constraints have {columns:,} unknowns, and the limit for a barrier is "
            f"{MOST_COLUMNS:,}."
        )


def _inside_linear_rows(program: Program) -> tuple[Array, Mask]:
    """A point with room in each linear row that can have any, and the rows that cannot."""
    if not program.rows["nonneg"].stop:
        return np.zeros(program.width), np.zeros(program.b.size, dtype=bool)
    found, tight = relative_interior(program)
    if found.status == 2:
        raise EmptySetError(EMPTY)
    if not found.success:
        raise SolveError(f"{_NONE}the search for a point inside it failed. {found.message}")
    return found.x[: program.width] / found.x[program.width], tight


def _inside_cones(cones: list[Cone], A: Array, b: Array) -> Array:
    """Widen the curved cones until they hold w = 0, and then draw them back."""
    w, inward = np.zeros(A.shape[1]), np.concatenate([cone.inward for cone in cones])
    if Centring(cones, A, b).holds(w):
        return w
    wider, w = np.column_stack([A, inward]), np.append(w, 1.0)
    widened = Centring(cones, wider, b)
    while not widened.holds(w) and w[-1] < _MOST_PULL**3:
        w[-1] *= _GROWTH
    # A far wall on each side keeps the search finite, whatever the widened cones allow.
    count, pull = w.size, np.eye(w.size)[-1] / w[-1]
    wider = np.vstack([wider, np.eye(count), -np.eye(count)])
    limits = np.append(b, np.full(2 * count, _SEARCH_WALL * w[-1]))
    walled = Centring([*cones, *cones_of({"nonneg": [2 * count]})], wider, limits)
    while pull[-1] < _MOST_PULL and (found := walled.least(pull, w, _COLD_STEPS)):
        w, pull = found[0], _GROWTH * pull
        if w[-1] < 0:
            return w[:-1]
    raise DeclarationError(
        _NONE + "no point lies strictly inside its curved constraints. "
        "Where one can only hold with equality, write it as a linear equation."
    )


def _along_path(centring: Centring, pull: Array, centre: Array) -> tuple[Array, Array]:
    """Raise the pull by stages. If rounding stops that short, the last stage is still inside."""
    found = centring.least(0 * pull, centre, _WARM_STEPS)
    assert found is not None
    share, length = 0.0, float(np.linalg.norm(dtrtrs(found[1], pull, trans=1)[0]))
    while share < 1 and length:
        share = min(1.0, max(_GROWTH * share, 1 / length))
        if (further := centring.least(share * pull, found[0], _COLD_STEPS)) is None:
            break
        found = further
    return found
