"""Steps at weight 0, where the least R decides among the points that have the least cost."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.errors import SolveError, UnboundedError
from olcvx.geometry.certificate import Certificate, Objective
from olcvx.geometry.frames import Frame
from olcvx.solvers.base import Extra, Step, Unsuitable
from olcvx.solvers.conic.method import UNBOUNDED, Conic
from olcvx.solvers.linear import LinearProgram
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import Polyhedron

# From a model to the minimizer of its R.
Centre = Callable[[Model], Step]

# Past this many added columns times entries in a row, a conic solver beats the simplex method.
_PIVOTING_LIMIT = 5_000_000
# Even a lone optimum has near ties around it, so a smaller share of R than this is no gain.
_MARGIN = 1e-3
# As shares of the objective's size: a loss that is still a tie, and a weight on R that breaks ties.
_TIE, _TIE_BREAKER = 1e-9, 1e-5
# Two points are one if they differ by this share of their size.
_SAME = 1e-12


class ByVertices:
    """The simplex method, whose multipliers mark the whole optimal face."""

    name = "simplex (HiGHS)"
    why = "K is a polyhedron, and the objective is linear"

    def __init__(self, model: Model) -> None:
        polyhedron = model.feasible
        if polyhedron is None:
            raise Unsuitable("K is not a polyhedron")
        # A norm such as ‖x‖₁ compiles to a column for each entry, and one row that sums them all.
        # The simplex method pivots on each in turn, which takes time quadratic in their number.
        added = polyhedron.width - model.declared
        if added * int(np.diff(polyhedron.A.indptr).max(initial=0)) > _PIVOTING_LIMIT:
            raise Unsuitable("K has a very long row of auxiliary variables")
        self._model, self._program = model, LinearProgram(polyhedron)

    def lowest(self, cost: Array, centre: Centre | None) -> Step | None:
        """With `centre`, ties are broken."""
        model, program = self._model, self._program
        vertex = program.lowest(model.padded(cost, program.polyhedron.width))
        if vertex is None:
            if program.is_unbounded:
                raise UnboundedError(UNBOUNDED)
            return None
        step = Step(vertex.z[: model.declared], model.R_value(vertex.z), None, vertex.gap)
        if centre is None or (face := vertex.face()) is None:
            return step
        return _least_R(centre, model.restricted(face), cost, step, margin=0.0)


def by_cones(conic: Conic, cost: Array, centre: Centre | None) -> Step:
    """The least cost by a conic solver. With `centre`, ties are broken."""
    model, step = conic.model, conic.solve(cost, 0.0, None)
    if centre is None:
        return step
    assembly, found = conic.last
    face: Polyhedron = assembly.face(found)
    if not (model.curved.b.size or model.unread_domain) or not cost.any():
        return _least_R(centre, model.restricted(face), cost, step, margin=0.0)
    # A curved face has no equations, so stay just below the least cost.
    row = model.padded(cost / np.abs(cost).max(), face.width)
    level = row[: model.size] @ step.point[: model.size]
    face = face.with_rows(sp.csr_array(row[None]), np.array([level + _TIE * (1 + abs(level))]))
    return _least_R(centre, model.restricted(face), cost, step, margin=_MARGIN)


def least_R_beside_penalty(
    frame: Frame,
    certificate: Certificate,
    solve: Callable[..., Step],
    cost: Array,
    extra: Extra,
    optimum: Step,
) -> Step:
    """Among the minimizers of a cost and a penalty, the one that a small weight on R picks."""
    R, penalty = (term.expression for term in (frame.given.R, frame.given.terms[-1]))
    if extra.metric is not None or R.is_affine():
        return optimum
    if cost.any() and not penalty.is_pwl():
        return optimum  # only by chance does a curved penalty have ties
    units, scales = frame.units[: cost.size], frame.scales_at(optimum.point)
    given = Objective(cost / units, 0.0, Extra(extra.penalty_weight / frame.penalty_unit, None))
    size = scales.of_objective(given, optimum.point[: cost.size] * units)
    R_size = scales.terms[0] / frame.R_unit or 1.0
    try:
        least = solve(cost, _TIE_BREAKER * size / R_size, extra, True)
    except SolveError:
        return optimum
    new, old = (step.point * frame.units[: step.point.size] for step in (least, optimum))
    loss = certificate.value(given, new, scales) - certificate.value(given, old, scales)
    if loss <= _TIE * size + least.gap and least.value < optimum.value - _MARGIN * R_size:
        return Step(least.point, least.value, None, optimum.gap + max(loss, 0))
    return optimum


def _least_R(centre: Centre, face: Model, cost: Array, optimum: Step, margin: float) -> Step:
    try:
        least = centre(face)
    except SolveError:
        return optimum  # as where R is infinite on the whole face
    point = least.point[: cost.size]
    is_same = np.abs(point - optimum.point[: cost.size]).max() <= _SAME * np.abs(point).max()
    if is_same and face.declaration.R_is_in_x:
        return optimum  # a degenerate vertex, whose entries are the more exact
    loss = float(cost @ (point - optimum.point[: cost.size]))
    is_tie = loss <= optimum.gap + 10 * _TIE * np.abs(cost).max() * (1 + np.abs(point).sum())
    if not is_tie or (margin and least.value > optimum.value - margin * (1 + abs(least.value))):
        return optimum
    return Step(least.point, least.value, None, optimum.gap + max(loss, 0))
