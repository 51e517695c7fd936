"""Minimize a cost plus K's barrier, and give the ellipsoid around the answer that K holds."""

from math import sqrt
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space
from scipy.linalg.lapack import dposv, dtrtrs
from scipy.optimize import linprog

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, EmptySetError, SolveError
from olcvx.expressions.program import Program, intersect
from olcvx.geometry import extent
from olcvx.geometry.barrier.cones import Cone, cones_of
from olcvx.geometry.geometry import Geometry, frame_of
from olcvx.solvers.reading.polyhedron import EMPTY

# A step factors a dense matrix over the columns of K's cone program.
MOST_COLUMNS = 1000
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
        basis = null_space(A[tight], 1e-11) if tight.any() else np.eye(program.width)
        basis[np.abs(basis).max(axis=1, initial=0) < 1e-13] = 0
        if tight.any():  # a solver meets equations only to its tolerance
            point += np.linalg.lstsq(A[tight], (program.b - A @ point)[tight], 1e-11)[0]
        point[(np.abs(point) < 1e-13) & ~basis.any(axis=1)] = 0
        # A row that K's equations hold constant would only add to ν.
        kept = ~tight & np.any(np.abs(A @ basis) > 1e-11 * np.abs(A).max(axis=1)[:, None], axis=1)
        linear = program.rows["nonneg"].stop
        kept[linear:] = True
        self._cones = list(cones_of(program.cones | {"nonneg": [int(kept[:linear].sum())]}))
        self._A, self._b = -A[kept] @ basis, (program.b - A @ point)[kept]
        self._origin, self._basis = point[:size], basis[:size]
        self.dimension = int(np.linalg.matrix_rank(self._basis, 1e-10)) if basis.size else 0
        self._centre = np.zeros(basis.shape[1])
        if self.dimension:
            self._centre = self._analytic_centre(basis[size:])
        self.degree = sum(cone.degree for cone in self._cones)

    def _analytic_centre(self, auxiliary: Array) -> Array:
        inside = _inside_cones(self._cones, self._A, self._b)
        found, start = None, self._b.size
        if np.linalg.matrix_rank(self._A) == inside.size:
            found = _newton(self._cones, self._A, self._b, 0 * inside, inside, 200)
        if found is None:  # an auxiliary variable can run off, so put a far wall around them
            (wall,) = cones_of({"soc": [len(auxiliary) + 1]})
            self._cones.append(wall._replace(rows=slice(start, None)))
            self._A = np.vstack([self._A, 0 * inside, auxiliary])
            self._b = np.r_[self._b, 1e3 * sqrt(inside.size), -auxiliary @ inside]
            found = _newton(self._cones, self._A, self._b, 0 * inside, inside, 2000)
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
        problem, pull = (self._cones, self._A, self._b), (cost * self.units) @ self._basis
        found = None if near is None else _newton(*problem, pull, near, 30)
        if found is None:
            found = _along_path(*problem, pull, self._centre)
        w, factor = found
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
    """A point with room in each linear row that can have any, and the rows that cannot.

    One linear program finds both (Freund, Roundy and Todd, 1985): scale K up by τ ≥ 1 until each
    row that has room has at least 1.
    """
    equations, count = program.rows["zero"].stop, program.rows["nonneg"].stop
    tight = np.arange(program.b.size) < equations
    if not count:
        return np.zeros(program.width), tight
    rooms = sp.eye_array(count, count - equations, k=-equations)
    rows = sp.hstack([program.A[:count], -program.b[:count, None], rooms], format="csr")
    bounds = [(None, None)] * program.width + [(1, None)] + [(0, 1)] * (count - equations)
    cost, zeros = -1.0 * (np.arange(len(bounds)) > program.width), np.zeros(count)
    found = linprog(
        cost, rows[equations:], zeros[equations:], rows[:equations], zeros[:equations], bounds
    )
    if found.status == 2:
        raise EmptySetError(EMPTY)
    if not found.success:
        raise SolveError(f"{_NONE}the search for a point inside it failed. {found.message}")
    tight[equations:count] = found.x[program.width + 1 :] < 0.5
    return found.x[: program.width] / found.x[program.width], tight


def _inside_cones(cones: list[Cone], A: Array, b: Array) -> Array:
    """Widen the curved cones until they hold w = 0, and then draw them back."""
    w, inward = np.zeros(A.shape[1]), np.concatenate([cone.inward for cone in cones])
    if _slopes(cones, A, b, w) is not None:
        return w
    wider, w = np.column_stack([A, inward]), np.append(w, 1.0)
    while _slopes(cones, wider, b, w) is None and w[-1] < 1e30:
        w[-1] *= 4
    # A far wall on each side keeps the search finite, whatever the widened cones allow.
    count, reach = w.size, 1e6 * w[-1]
    (wall,) = cones_of({"nonneg": [2 * count]})
    walled = [*cones, wall._replace(rows=slice(b.size, None))]
    wider = np.vstack([wider, np.eye(count), -np.eye(count)])
    limits, pull = np.append(b, np.full(2 * count, reach)), np.eye(count)[-1] / w[-1]
    while pull[-1] < 1e11 and (found := _newton(walled, wider, limits, pull, w, 400)):
        w, pull = found[0], 4 * pull
        if w[-1] < 0:
            return w[:-1]
    raise DeclarationError(
        _NONE + "no point lies strictly inside its curved constraints. "
        "Where one can only hold with equality, write it as a linear equation."
    )


def _slopes(cones: list[Cone], A: Array, b: Array, w: Array) -> tuple[Array, Array] | None:
    slack, total = b + A @ w, None
    for cone in cones:
        if (own := cone.slopes(slack[cone.rows], A[cone.rows])) is None:
            return None
        total = own if total is None else (total[0] + own[0], total[1] + own[1])
    return total


def _newton(
    cones: list[Cone], A: Array, b: Array, pull: Array, w: Array, most: int
) -> tuple[Array, Array] | None:
    """The least point of pull·w + barrier, and the Hessian's Cholesky factor there."""
    last = np.inf
    for _ in range(most):
        if (slopes := _slopes(cones, A, b, w)) is None:
            return None
        factor, step, fault = dposv(slopes[1], slopes[0] + pull)
        if fault:
            return None
        decrement = sqrt(abs(step @ (slopes[0] + pull)))
        if decrement < 1e-10 or last / 2 < decrement < 1e-3:  # the second is rounding's floor
            return w, factor
        # Self-concordance keeps a step of this length inside, and makes it a descent.
        w, last = w - step / (1 + decrement**2 / (1 + decrement)), decrement
    return None


def _along_path(
    cones: list[Cone], A: Array, b: Array, pull: Array, centre: Array
) -> tuple[Array, Array]:
    """Raise the pull by stages. If rounding stops that short, the last stage is still inside."""
    found = _newton(cones, A, b, 0 * pull, centre, 30)
    assert found is not None
    share, length = 0.0, float(np.linalg.norm(dtrtrs(found[1], pull, trans=1)[0]))
    while share < 1 and length:
        share = min(1.0, max(4 * share, 1 / length))
        if (further := _newton(cones, A, b, share * pull, found[0], 400)) is None:
            break
        found = further
    return found
