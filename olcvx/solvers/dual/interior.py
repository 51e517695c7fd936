"""Prepare a polyhedron for Newton's method, which needs independent rows and room inside."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.optimize import OptimizeResult, linprog

from olcvx._util.arrays import Array, Mask
from olcvx.expressions.program import Program
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms

# The most work, as rows² × columns, spent on finding dependent rows. Past it they stay, and
# the shift on the Newton system's diagonal absorbs them.
_QR_LIMIT = 1e9


def independent_rows(polyhedron: Polyhedron) -> Mask:
    """Every row except the equalities that follow from the others."""
    keep = np.ones(polyhedron.b.size, dtype=bool)
    rows = np.flatnonzero(polyhedron.equal)
    if 1 < rows.size**2 <= _QR_LIMIT / polyhedron.width and rows.size * polyhedron.width < 2e7:
        b = polyhedron.b[rows]
        # With b as one more column, rows that contradict each other are not dependent.
        table = np.vstack([polyhedron.A[rows].toarray().T, b / (np.abs(b).max() or 1)])
        triangle, order = scipy.linalg.qr(table, mode="r", pivoting=True)
        pivots = np.abs(triangle.diagonal())
        keep[rows[order[np.sum(pivots > 1e-13 * pivots[0]) :]]] = False
    return keep


def relative_interior(program: Program) -> tuple[OptimizeResult, Mask]:
    """A search for room in each linear row, and the rows that can have none.

    One linear program finds them all (Freund, Roundy and Todd, 1985): scale the set by τ ≥ 1, and
    give each inequality up to a unit of slack. Its answer begins with τz and τ.
    """
    equations, count = program.rows["zero"].stop, program.rows["nonneg"].stop
    rooms = sp.eye_array(count, k=-equations, format="csr")[:, : count - equations]
    rows = sp.hstack([program.A[:count], -program.b[:count, None], rooms], format="csr")
    bounds = [(None, None)] * program.width + [(1, None)] + [(0, 1)] * (count - equations)
    cost, zeros = -1.0 * (np.arange(len(bounds)) > program.width), np.zeros(count)
    found = linprog(
        cost, rows[equations:], zeros[equations:], rows[:equations], zeros[:equations], bounds
    )
    tight = np.arange(program.b.size) < equations
    if found.success:
        tight[equations:count] = found.x[program.width + 1 :] < 0.5
    return found, tight


def smallest_face(polyhedron: Polyhedron) -> Polyhedron | None:
    """The same set, with each bound and row that no point can leave made an equality."""
    own = polyhedron
    has_lower, has_upper = np.isfinite(own.lower), np.isfinite(own.upper)
    program = own.as_program(has_lower, has_upper)
    found, tight = relative_interior(program)
    if not found.success:
        return None
    is_free = own.lower < own.upper
    masks = [~own.equal, has_lower & is_free, has_upper & is_free]
    ends = np.cumsum([mask.sum() for mask in masks])
    for mask, part in zip(
        masks, np.split(tight[program.rows["zero"].stop :], ends[:-1]), strict=True
    ):
        mask[mask] = part
    return own.face(masks[1], masks[2], masks[0]).simplified()


def inward_multipliers(polyhedron: Polyhedron, terms: Terms) -> Array:
    """Multipliers whose slopes −Aᵀλ a barrier can answer: −ln z has no minimizer at a slope ≥ 0.

    They are zero if the terms have no such curve, or if no such multipliers exist.
    """
    own = polyhedron
    wanted = np.zeros(own.width)
    for curve in terms.curves:
        if curve.is_steep and curve.kind != "entropy":
            typical = np.median(np.abs(own.b) / abs(own.A).sum(axis=1)) or 1.0
            far_end = np.where(curve.sign > 0, own.upper[curve.columns], own.lower[curve.columns])
            slope = curve.slope(np.full(curve.columns.size, typical))
            wanted[curve.columns] -= np.isinf(far_end) * slope
    if not wanted.any():
        return 0 * own.b
    columns = np.flatnonzero(wanted)
    unit = np.abs(wanted).max()
    pushes = sp.csr_array(own.A[:, columns] @ sp.diags_array(np.sign(wanted[columns]))).T
    for row in np.flatnonzero(pushes.min(axis=0).toarray().ravel() > 0)[:1]:
        multipliers = 0 * own.b
        multipliers[row] = unit / pushes[:, [row]].data.min()
        return multipliers  # one row, such as sum(x) == 1, does it all
    bounds = [(None, None) if equal else (0, None) for equal in own.equal]
    found = linprog(pushes.sum(axis=0), -pushes, -np.ones(columns.size), bounds=bounds)
    return (
        unit * np.where(own.equal, found.x, np.maximum(found.x, 0))
        if found.status == 0
        else 0 * own.b
    )
