"""The optimality conditions of a convex program with smooth atoms, and their Newton system.

The program minimizes linear·z + ½ zᵀPz where b − Az lies in a product of cones. z holds the
unknowns, of which some are the atoms' arguments, and then the atoms' values.
"""

from numpy import sqrt

from olcvx.kernel.atoms import FLOOR, Batch
from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.cones import Cones, pivot, split_number
from olcvx.kernel.ldl import DROPPED, System
from olcvx.kernel.structs import Floats, Ints, Routine, Struct
from olcvx.kernel.vectors import (
    Sparse,
    add_at,
    add_multiple,
    add_product,
    add_transposed,
    copy,
    dot,
    fill,
)

# A multiplier or a weight below this is the split of a negative number, which is zero.
_ZERO = 1e-90
# An atom keeps this weight in the Hessian, so that its border can be eliminated.
_LEAST_WEIGHT = 1e-12
# An idle argument rests on its edge if it is this near, and the gradient pushes it there.
_NEAR_EDGE = 1e-4
# An atom with less weight than this does not decide its arguments.
_DECIDING_WEIGHT = 1e-6


class Term(Struct):
    """constant + linear·z + ½ zᵀ·hessian·z, which is R, the penalty or the metric."""

    constant: float
    linear: Floats
    hessian: Sparse
    slots: Ints
    """Where the Hessian's entries belong in the Newton system."""
    size: float
    """That of its coefficients."""
    diagonal: Ints
    """Which of the Hessian's entries lie on its diagonal."""
    weight: float
    share: float
    """The weight, in the unit of the objective."""


class Conditions(Struct):
    """Both `gradient` and `residual` vanish at a minimizer. Rows begin with the equalities."""

    evaluate: Routine
    """Works out all else from z and y, and replaces y by its part in the cones."""
    factor: Routine
    advance: Routine
    """Changes z by `moves`, along each atom's curve."""

    A: Sparse
    b: Floats
    linear: Floats
    terms: list[Term]
    batches: list[Batch]
    cones: list[Cones]
    equalities: int
    inequalities: int
    edges: Ints
    """The arguments that must stay positive."""
    held: Ints
    """Arguments that K holds on the edge of a domain, where there is no slope."""
    curved: Ints
    """The inequalities that hold an atom's value."""

    z: Floats
    y: Floats
    """The multipliers of the rows."""
    moves: Floats
    """One for each unknown."""
    unsplit: Floats
    """y − slack"""
    gradient: Floats
    """The Lagrangian's, in the unknowns and then in the atoms' values."""
    residual: Floats
    """Az − b + slack"""
    error: float
    dual_error: float
    """The gradient's part of the error."""
    flat_slope: float
    """If this is set, a flat atom with a smaller slope is replaced by a square."""

    mu: float
    """The smoothing, which is positive only on the central path. The next fields serve there."""
    lag: Floats
    """The part of the residual that is to stay one."""
    prices: Floats
    """The multiplier of each inequality, and then of each edge."""
    slacks: Floats
    smoothing: Floats

    system: System
    constant_part: Floats
    """The system's values that do not depend on z and y."""
    pivots: Ints
    """The slot of each unknown's pivot, and then of each row's."""
    dual_shift: float
    damping: float
    """Holds the unknowns and multipliers that a wrong guess of the active set would leave loose."""
    factorizations: int


@entry
def evaluate(conditions: Conditions) -> None:
    gradient, residual = conditions.gradient, conditions.residual
    for k in range(len(conditions.batches)):
        batch = conditions.batches[k]
        batch.differentiate()
        if conditions.flat_slope and batch.is_flat:
            square_flat_atoms(batch, conditions.flat_slope)
    _evaluate_rows(conditions)
    copy(gradient, conditions.linear)
    for k in range(len(conditions.terms)):
        add_product(gradient, conditions.terms[k].share, conditions.terms[k].hessian, conditions.z)
    add_transposed(gradient, 1.0, conditions.A, conditions.y)
    for k in range(len(conditions.batches)):
        batch, n = conditions.batches[k], conditions.batches[k].length
        if n == 1:
            for i in range(len(batch.weights)):
                batch.gradient[i] += batch.weights[i] * batch.slopes[i]
        else:
            for i in range(len(batch.weights)):
                slopes = batch.slopes[i * n : (i + 1) * n]
                add_multiple(batch.gradient[i * n :], batch.weights[i], slopes)
    for k in range(len(conditions.held)):
        gradient[conditions.held[k]] = 0.0
    left = conditions.moves
    copy(left, gradient[: len(left)])
    for k in range(len(conditions.edges)):
        i = conditions.edges[k]
        if conditions.z[i] <= FLOOR:  # it has underflowed, and can fall no further
            left[i] = min(left[i], 0.0)
    conditions.dual_error = sqrt(dot(left, left))
    conditions.error = sqrt(conditions.dual_error**2 + dot(residual, residual))


@compiled
def _evaluate_rows(conditions: Conditions) -> None:
    y, v, residual, mu = conditions.y, conditions.unsplit, conditions.residual, conditions.mu
    first, count = conditions.equalities, conditions.inequalities
    for i in range(len(y)):
        residual[i] = -conditions.b[i]
    add_product(residual, 1.0, conditions.A, conditions.z)
    for i in range(first, len(y)):
        v[i] = y[i] + residual[i] - (conditions.lag[i] if mu else 0.0)
    if mu:
        for k in range(count):
            y[first + k] = conditions.prices[k]
            v[first + k] = conditions.prices[k] - conditions.slacks[k]
    else:
        # A curved row's excess is of second order, and in any unit. It must not swamp y.
        for k in range(len(conditions.curved)):
            i = conditions.curved[k]
            v[i] = min(v[i], y[i]) if y[i] > 0 else v[i]
        for i in range(first, first + count):
            y[i] = max(v[i], 0.0)
    for k in range(len(conditions.cones)):
        conditions.cones[k].mu = mu
        conditions.cones[k].split()
    for i in range(first, len(y)):
        residual[i] += y[i] - v[i]


@compiled
def square_flat_atoms(batch: Batch, flat_slope: float) -> float:
    """Give the derivatives of ½u² to each argument with no slope left. Returns the largest."""
    n, stride, most = batch.length, len(batch.curvatures) // len(batch.values), 0.0
    for i in range(len(batch.arguments)):
        weight = batch.weights[i // n]
        if weight > _DECIDING_WEIGHT and abs(weight * batch.slopes[i]) < flat_slope:
            batch.slopes[i], batch.curvatures[i // n * stride + i % n] = batch.arguments[i], 1.0
            most = max(most, abs(batch.arguments[i]))
    return most


@entry
def factor(conditions: Conditions) -> None:
    values, pivots, unknowns = conditions.system.values, conditions.pivots, len(conditions.moves)
    first, count = conditions.equalities, conditions.inequalities
    copy(values, conditions.constant_part)
    for k in range(count):
        slot, v = pivots[unknowns + first + k], conditions.unsplit[first + k]
        if conditions.mu:
            values[slot] = -conditions.slacks[k] / conditions.prices[k] - conditions.dual_shift
        elif abs(v) > _ZERO:
            values[slot] = -conditions.dual_shift if v > 0 else -DROPPED
        else:
            values[slot] = pivot(*split_number(v, 0.0))
    for k in range(len(conditions.cones)):
        conditions.cones[k].linearize()
        add_at(values, conditions.cones[k].slots, 1.0, conditions.cones[k].entries)
    for k in range(len(conditions.batches)):
        _add_atoms(conditions, conditions.batches[k])
    for k in range(len(conditions.edges) if conditions.mu else 0):
        barrier = conditions.prices[count + k] / conditions.slacks[count + k]
        values[pivots[conditions.edges[k]]] += barrier
    for i in range(len(pivots) if conditions.damping else 0):
        values[pivots[i]] += conditions.damping if i < unknowns else -conditions.damping
    conditions.factorizations += 1
    conditions.system.decompose()


@compiled
def _add_atoms(conditions: Conditions, batch: Batch) -> None:
    """Add their Hessians, and their slopes in the rows that hold their values."""
    values, n = conditions.system.values, batch.length
    stride = len(batch.hessian) // len(batch.weights)
    if stride == 1:
        for i in range(len(batch.weights)):
            batch.hessian[i] = max(batch.weights[i], _LEAST_WEIGHT) * batch.curvatures[i]
    else:
        for atom in range(len(batch.weights)):
            for i in range(atom * stride, (atom + 1) * stride):
                batch.hessian[i] = max(batch.weights[atom], _LEAST_WEIGHT) * batch.curvatures[i]
    for i in range(len(batch.is_idle)):
        batch.is_idle[i] = batch.weights[i] <= _ZERO
        if batch.is_idle[i]:  # it is an ordinary entry, with its edge for a bound
            rests = batch.arguments[i] < min(batch.gradient[i], _NEAR_EDGE) and conditions.mu == 0
            batch.hessian[i] = 1 / FLOOR if rests else 0.0
    add_at(values, batch.hessian_slots, 1.0, batch.hessian)
    for k in range(len(batch.holder_atoms)):
        atom, coefficient = batch.holder_atoms[k], conditions.A.entries[batch.holder_entries[k]]
        if n > 1:
            slopes = batch.slopes[atom * n : (atom + 1) * n]
            add_at(values, batch.holder_slots[k * n :], coefficient, slopes)
        elif not (len(batch.is_idle) and batch.is_idle[atom]):
            values[batch.holder_slots[k]] += coefficient * batch.slopes[atom]


@compiled
def right_side(conditions: Conditions) -> Floats:
    """The system's vector, set so that solving gives what to take away from the unknowns and y."""
    vector, unknowns = conditions.system.vector, len(conditions.moves)
    copy(vector, conditions.gradient[:unknowns])
    copy(vector[unknowns:], conditions.residual)
    return vector


@compiled
def take_away(conditions: Conditions, length: float, direction: Floats) -> None:
    unknowns = len(conditions.moves)
    fill(conditions.moves, 0.0)
    add_multiple(conditions.moves, -length, direction[:unknowns])
    conditions.advance()
    add_multiple(conditions.y, -length, direction[unknowns:])


@entry
def advance(conditions: Conditions) -> None:
    plain = len(conditions.moves)
    for k in range(len(conditions.batches)):
        conditions.batches[k].advance()
        plain -= len(conditions.batches[k].arguments)
    add_multiple(conditions.z, 1.0, conditions.moves[:plain])
    for k in range(len(conditions.held)):
        conditions.z[conditions.held[k]] = FLOOR


class Point(Struct):
    """A copy of z and y."""

    z: Floats
    y: Floats


@compiled
def save(conditions: Conditions, point: Point) -> None:
    copy(point.z, conditions.z)
    copy(point.y, conditions.y)


@compiled
def restore(conditions: Conditions, point: Point) -> None:
    copy(conditions.z, point.z)
    copy(conditions.y, point.y)
