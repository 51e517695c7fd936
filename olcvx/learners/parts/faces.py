"""The part of K in which some entries are 0, and steps that keep to it."""

import copy
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import SolveError
from olcvx.geometry.geometry import Geometry, exact_sizes_of, reading_of
from olcvx.geometry.span import declared_box, hull_of
from olcvx.learners.parts.lengths import ROUNDING
from olcvx.learners.parts.records import Objective
from olcvx.losses.handover import Handover
from olcvx.regularizers import euclidean

# The cost that presses a sleeper to 0, in the largest of the other costs and in R's range.
_STEEP_COST, _STEEP_R = 8, 64
# A constraint binds within this share of its size. A curved one is probed this far beyond a point.
_BINDING, _PROBE = 1e-7, 1e-3
# A constraint sets no price if those awake have less than this share of its squared normal.
_LEAST_AWAKE = 0.01
# An entry is wholly free at this share of its unit from a bound.
_FREE = 0.02
_TIE_BREAKS = np.array([1e-3, 1e-6, 1e-9])
_EQUATION_WEIGHT = 1e4
# Inequalities are held as a dense matrix, of at most this many entries.
_DENSE_LIMIT = 4_000_000


class Faces:
    """Steps of one geometry with any entries held at 0."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = copy.copy(geometry)  # with warm starts of its own

    def step(self, objective: Objective, asleep: Mask) -> Array:
        """The minimizer among those points. Raises EmptySetError if there are none."""
        scales = self._geometry.measured(_scales)
        with suppress(SolveError):
            # A cost on the sleepers changes nothing on the face, so an answer on it is the answer.
            point = _solved(self._geometry, _pressed(objective, asleep, scales))
            if not np.count_nonzero((np.abs(point) > ROUNDING * scales.units) & asleep):
                return np.where(asleep, 0.0, point)
        marks, geometry = self._held
        marks.value = asleep * 1.0
        return np.where(asleep, 0.0, _solved(geometry, objective))

    @cached_property
    def _held(self) -> tuple[cp.Parameter, Geometry]:
        own, x = self._geometry, self._geometry.K.layout.vector()
        marks = cp.Parameter(x.size, name="asleep", value=np.zeros(x.size))
        K = own.K.where(cp.multiply(marks, x) == 0)
        return marks, Geometry(K, own.R, own.solver, penalty=own.penalty)


class _Scales(NamedTuple):
    units: Array
    of_R: float
    push: Array
    """A unit cost towards 0 on each entry that K stops there, and none on the others."""


def _scales(geometry: Geometry) -> _Scales:
    (lower, upper), units = declared_box(geometry), geometry.units
    return _Scales(
        units, exact_sizes_of(geometry).of_term(0), (1.0 * (lower >= 0) - (upper <= 0)) / units
    )


def _pressed(objective: Objective, asleep: Mask, scales: _Scales) -> Objective:
    """The objective, with a steep cost on the sleepers in place of their own."""
    cost, weight, count, metric = objective
    size = _STEEP_COST * np.abs(cost * scales.units).max(where=~asleep, initial=0)
    size += _STEEP_R * weight * scales.of_R
    return Objective(np.where(asleep, (size or 1.0) * scales.push, cost), weight, count, metric)


def _solved(geometry: Geometry, objective: Objective) -> Array:
    cost, weight, count, metric = objective
    return geometry.step(cost, weight=weight, penalty_weight=count, metric=metric).point


def simplex_prices(geometry: Geometry) -> Array | None:
    """a, if the set is {x ≥ 0 : a·x = 1} with a > 0."""
    own = reading_of(geometry).feasible
    if own is None or geometry.K.hull or own.A.shape != (1, geometry.K.layout.size):
        return None
    if not (own.equal[0] and own.b[0]) or own.lower.any():
        return None
    prices = own.A.toarray()[0] / own.b[0]
    return prices if (prices > 0).all() and (prices * own.upper >= 1).all() else None


def handover_at(geometry: Geometry, action: Array, asleep: Mask) -> Handover:
    """Hand what sleepers hold to those awake, in the action's proportions, as K's equations ask.

    On the simplex that charges each sleeper the learner's own loss. With no equations, nothing.
    """
    normals, lengths = geometry.measured(_equations)
    held = np.abs(action)
    if len(normals) > 1:  # an equation may have no entry in use
        held = held + _TIE_BREAKS[1] * geometry.units
    return _handover(geometry, normals, held / lengths, asleep)


def marginal_handover(geometry: Geometry, wanted: Array, action: Array, asleep: Mask) -> Handover:
    """Hand it to those that are free to move at `wanted`, along every constraint that binds there.

    Each sleeper is then charged the shadow price of what it uses, so no loss moves it.
    """
    lower, upper, rows, limits, is_read = geometry.measured(_inequalities)
    units, (equations, _) = geometry.measured(_scales).units, geometry.measured(_equations)
    binding = rows[rows @ wanted >= limits - _BINDING * (np.abs(rows) @ units)]
    if not is_read:
        binding = np.vstack([binding, *_outward_normal(geometry, wanted)])
    squares = (binding * units) ** 2
    binding = binding[squares @ ~asleep > _LEAST_AWAKE * squares.sum(axis=1)]
    # The equations come first, so that a cost that is constant on K stays so.
    normals = np.vstack([_EQUATION_WEIGHT * equations, binding])
    room = np.minimum(np.abs(wanted), np.minimum(wanted - lower, upper - wanted).clip(0))
    if not geometry.domain:  # under entropy an entry moves in proportion to its size, and else not
        room = np.minimum(room / _FREE, units)
    # At a vertex, prefer those that took the sleepers' places, and then those in use.
    room = room + _TIE_BREAKS @ np.abs([action - wanted, wanted, units])
    return _handover(geometry, normals, room * units, asleep)


def _handover(geometry: Geometry, normals: Array, weights: Array, asleep: Mask) -> Handover:
    """The least change to those awake, in a weighted norm, that keeps normals·x as it was."""
    weights = weights * ~asleep
    if len(normals) > 1:
        roots = np.sqrt(weights)
        takers = roots[:, None] * np.linalg.pinv(normals * roots, ROUNDING)
    else:
        takers = (normals * weights).T
        takers = takers / (np.vdot(normals, takers) or 1.0)
    return Handover(geometry.K.layout, asleep, takers, normals * asleep)


def _equations(geometry: Geometry) -> tuple[Array, Array]:
    normals = hull_of(geometry).normals
    lengths = np.linalg.norm(normals, axis=0)
    return normals, np.where(lengths > ROUNDING, lengths, np.inf)


def _inequalities(geometry: Geometry) -> tuple[Array, Array, Array, Array, bool]:
    """K's bounds, its other linear inequalities in x alone, and whether those are all of K."""
    model, size = reading_of(geometry), geometry.K.layout.size
    own = model.polyhedron
    in_x = np.diff(own.A[:, size:].indptr) == 0
    kept = in_x & ~own.equal & (own.b.size * size <= _DENSE_LIMIT)
    rows = own.A[kept][:, :size].toarray()
    lengths = np.linalg.norm(rows, axis=1)
    is_read = model.feasible is not None and (kept | in_x & own.equal).all()
    upper = own.needed_upper[:size]
    return own.lower[:size], upper, rows / lengths[:, None], own.b[kept] / lengths, is_read


def _outward_normal(geometry: Geometry, point: Array) -> list[Array]:
    """K's unit normal where a ray from its centre leaves it, if that is at this point."""
    projector = geometry.measured(_projector)
    beyond = point + (push := _PROBE * (point - projector.centre.point))
    normal = beyond - projector.step(-beyond).point
    length = np.linalg.norm(normal)
    least = max(_LEAST_AWAKE * np.linalg.norm(push), _BINDING * geometry.units.min())
    return [normal / length] if length > least else []


def _projector(geometry: Geometry) -> Geometry:
    return Geometry(geometry.K, euclidean)
