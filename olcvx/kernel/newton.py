"""The general method's step: scale the objective, solve from the last answer, and read it off."""

from numpy import floor, inf, log2, sqrt

from olcvx.kernel.atoms import FLOOR
from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.conditions import Conditions, Point, restore, save, square_flat_atoms
from olcvx.kernel.cones import DUAL_SHIFT, PRIMAL_SHIFT
from olcvx.kernel.interior import Path
from olcvx.kernel.semismooth import Semismooth
from olcvx.kernel.step import CompiledStep
from olcvx.kernel.structs import Floats, Ints, Struct
from olcvx.kernel.vectors import (
    add_at,
    add_multiple,
    add_product,
    add_transposed,
    clip,
    copy,
    dot,
    fill,
    largest,
    scale,
)

# The error allowed in the conditions at unit curvature, and what rounding adds for each entry.
_TOLERANCE, _ROUNDING = 1e-11, 1e-15
# The objective's unit is kept while its size stays within this factor of it.
_UNIT_RANGE = 3.0
# A cost that is this many times the curvature drowns it, and one entry is small by this share.
_HUGE, _SMALL = 1e5, 1e-4
# The primal shift gives way to a curvature below the first, by up to the second as a factor.
_WEAK, _LEAST_BALANCE = 1e-5, 1e-5
# The unit follows R's slope down to this share of R's coefficients.
_LEAST_SLOPE = 1e-3
# After this many more failures than successes, Newton steps are tried only once in so many steps.
_MOST_FAILURES, _REST = 3, 5
# Once Newton steps have failed, they are damped by this share of the error.
_DAMPING = 3e-3
# The central path is entered no nearer to its end than this μ.
_LEAST_MU = 1e-12
# An entry is put on a bound, or on zero, that is within this share of the largest entry.
_SNAP = 1e-14
# An argument of a flat atom needs no sharpening if it is this near zero.
_SHARP = 1e-10


class Ties(Struct):
    """Entries that equal edge + scale·argument, which keeps a tiny one's digits, by column."""

    columns: Ints
    arguments: Ints
    edges: Floats
    scales: Floats
    ranks: Floats
    """Of an entry's arguments, the least one times its rank decides."""


class Newton(CompiledStep):
    """The first term is R if `has_R`, and takes `weight`. Python weighs the others."""

    conditions: Conditions
    semismooth: Semismooth
    path: Path
    has_R: bool
    is_R_in_x: bool
    in_R: Floats
    """1 for each row that belongs to R, and 0 for the others."""
    lower: Floats
    upper: Floats
    ties: Ties
    diagonal: Floats
    """The Newton system's pivots on its borders."""
    diagonal_slots: Ints
    scales: Floats
    """The square of each unknown's size in the rows, if that is below 1. Its shift follows it."""
    entry_slots: Ints
    """Where each entry of A belongs in the Newton system."""

    cold: Floats
    """The z to start from when there is no last answer."""
    start: Point
    is_warm: bool
    is_guided: bool
    """Whether z was set to another method's answer."""
    has_new_limits: bool
    has_new_matrices: bool
    unit: float
    """That of the objective, over the first term's weight. In it the multipliers are near 1."""
    slope: float
    """R's slope at the last answer, as a share of the size of its coefficients."""
    least_curvature: float
    """The least that a quadratic term gives an entry, in the objective's unit."""
    failures: float
    scratch: Floats


@entry
def solve(step: Newton) -> None:
    conditions, terms, cost = step.conditions, step.conditions.terms, step.cost
    if step.has_R:
        terms[0].weight = step.weight
    curvature, smallest, before = 0.0, inf, conditions.factorizations
    for k in range(len(terms)):
        curvature = max(curvature, terms[k].weight * terms[k].size)
    size = max(largest(cost), curvature * step.slope)
    first = second = size = size if size else 1.0
    if 0 < _HUGE * curvature < size:
        # In the cost's unit the shifts drown the curvature, which decides small or tied costs.
        for i in range(len(cost)):
            smallest = min(smallest, abs(cost[i]))
        finer = max(curvature / _SMALL, _SMALL * size)
        first, second = (finer, size) if smallest < _SMALL * size else (size, finer)
    step.is_solved = False
    for attempt in range(1 + (first != second) if size < inf else 0):
        unit = _set_objective(step, second if attempt else first, size, curvature)
        if _search(step):
            step.is_solved = True
            _read_answer(step, unit)
            if _sharpen(step):
                _read_answer(step, unit)
                _go_back(step)
            break
    step.work = conditions.factorizations - before


@compiled
def _set_objective(step: Newton, size: float, whole: float, curvature: float) -> float:
    """Put the objective in a unit near `size`, and update the start. Returns the unit."""
    conditions, terms, method = step.conditions, step.conditions.terms, step.semismooth
    # R's weight is in the unit, so that a self-tuned rate leaves the Hessian as it is.
    base = terms[0].weight if len(terms) else 1.0
    if not 1 / _UNIT_RANGE < size / (base * step.unit) < _UNIT_RANGE:
        before, step.unit = step.unit, 2.0 ** floor(log2(size / base) + 0.5)
        scale(conditions.y, before / step.unit)
        step.has_new_limits = True
    unit, linear = base * step.unit, step.scratch[: len(conditions.linear)]
    fill(linear, 0.0)
    add_multiple(linear, 1 / unit, step.cost)
    for k in range(len(terms)):
        share = terms[k].weight / unit if k else 1 / step.unit
        step.has_new_matrices |= share != terms[k].share
        terms[k].share = share
        add_multiple(linear, share, terms[k].linear)
    if step.has_new_matrices:
        _set_matrices(step)
    change = 0.0
    for i in range(len(linear)):
        conditions.gradient[i] += linear[i] - conditions.linear[i]
        change += (linear[i] - conditions.linear[i]) ** 2
    conditions.error += sqrt(change)
    copy(conditions.linear, linear)
    method.is_factored = step.is_warm and not step.has_new_matrices
    if step.has_new_matrices or step.has_new_limits:
        conditions.evaluate()
    step.has_new_matrices = step.has_new_limits = False
    # An error in the conditions moves the action by that error over the curvature.
    flatness, rounding = min(curvature / unit, step.least_curvature), _ROUNDING * sqrt(len(linear))
    method.tolerance = _TOLERANCE * (flatness if flatness else 1.0)
    method.rounding = 10 * (method.tolerance + rounding) + rounding * whole / size
    return unit


@compiled
def _set_matrices(step: Newton) -> None:
    conditions, values, least = step.conditions, step.conditions.constant_part, 1.0
    fill(values, 0.0)
    add_at(values, step.diagonal_slots, 1.0, step.diagonal)
    add_at(values, step.entry_slots, 1.0, conditions.A.entries)
    for k in range(len(conditions.terms)):
        term = conditions.terms[k]
        add_at(values, term.slots, term.share, term.hessian.entries)
        for i in range(len(term.diagonal)):
            curvature = term.share * term.hessian.entries[term.diagonal[i]]
            least = min(least, curvature) if curvature > 0 else least
    # The factors are stable so long as the product of the two shifts stays the same.
    balance, unknowns = clip(least / _WEAK, _LEAST_BALANCE, 1.0), len(conditions.moves)
    step.least_curvature, conditions.dual_shift = least, DUAL_SHIFT / balance
    step.path.depth = balance**2
    for i in range(unknowns + conditions.equalities):
        shift = PRIMAL_SHIFT * balance * step.scales[i] if i < unknowns else -conditions.dual_shift
        values[conditions.pivots[i]] += shift


@compiled
def _search(step: Newton) -> bool:
    """Try each way to solve in turn. If all fail, the last answer is still the next start."""
    conditions, method = step.conditions, step.semismooth
    error = conditions.error / sqrt(len(conditions.system.vector))
    save(conditions, step.start)
    method.has_converged = False
    if step.is_warm and not step.is_guided:
        if step.failures < _MOST_FAILURES:
            method.run()
            step.failures = (
                max(step.failures - 1, 0.0) if method.has_converged else step.failures + 1
            )
            method.damping = method.damping if method.has_converged else _DAMPING
        else:
            step.failures -= 1 / _REST
        if not method.has_converged and error < inf:
            _go_back(step)
            _follow_path(step, error**2)
    if not method.has_converged:
        if not step.is_guided:
            copy(conditions.z, step.cold)
        fill(conditions.y, 0.0)
        size = sqrt(dot(conditions.linear, conditions.linear))
        for k in range(len(conditions.curved)):  # too little curvature would overshoot
            conditions.y[conditions.curved[k]] = size
        conditions.evaluate()
        error = conditions.error / sqrt(len(conditions.system.vector))
        method.has_converged = conditions.error <= method.tolerance
        if method.has_converged:
            conditions.factor()  # for the next step
        else:
            _follow_path(step, error**2 if step.is_guided else 1.0)
    if not method.has_converged:
        _go_back(step)
    step.is_warm |= method.has_converged
    return method.has_converged


@compiled
def _follow_path(step: Newton, mu: float) -> None:
    step.path.first_mu, step.semismooth.is_factored = min(mu + _LEAST_MU, 1.0), False
    step.path.follow()


@compiled
def _go_back(step: Newton) -> None:
    restore(step.conditions, step.start)
    step.conditions.evaluate()
    step.has_new_matrices = True  # so that the factors of another point are not used


@compiled
def _sharpen(step: Newton) -> bool:
    """Bring to zero the arguments at which an atom such as u⁴ has no slope left.

    Newton's method leaves them at a root of its tolerance. With squares in their place they
    converge, and the point that comes out is kept if it meets the true conditions too.
    """
    conditions, method, most = step.conditions, step.semismooth, 0.0
    allowed = max(method.rounding, conditions.error)
    for k in range(len(conditions.batches)):
        batch = conditions.batches[k]
        if batch.is_flat:
            most = max(most, square_flat_atoms(batch, 2 * allowed))
            if most:
                batch.differentiate()
    if most <= _SHARP:
        return False
    save(conditions, step.start)
    conditions.flat_slope = 2 * allowed
    conditions.evaluate()
    method.run()
    conditions.flat_slope = 0.0
    conditions.evaluate()
    if method.has_converged and conditions.error <= allowed:
        return True
    _go_back(step)
    return False


@compiled
def _read_answer(step: Newton, unit: float) -> None:
    conditions, z, y, gap = step.conditions, step.conditions.z, step.conditions.y, 0.0
    _read_point(step)
    for i in range(len(y)):
        gap += abs(y[i] * conditions.residual[i])
    for i in range(len(conditions.moves)):
        gap += abs(conditions.gradient[i] * z[i])
    step.gap = unit * gap
    if not step.has_R:
        return
    R, gradient, in_R = conditions.terms[0], step.scratch[: len(z)], step.scratch[len(z) :]
    copy(gradient, R.linear)
    add_product(gradient, 1.0, R.hessian, z)
    step.value = R.constant + (dot(gradient, z) + dot(R.linear, z)) / 2
    if step.is_R_in_x:
        for i in range(len(y)):
            in_R[i] = y[i] * step.in_R[i]
        add_transposed(gradient, step.unit, conditions.A, in_R)
        copy(step.gradient, gradient[: len(step.gradient)])
        step.slope = clip(largest(step.gradient) / (R.size if R.size else 1.0), _LEAST_SLOPE, 1.0)
    else:  # this is a subgradient of R minimized over the auxiliary variables
        fill(step.gradient, 0.0)
        add_multiple(step.gradient, -1 / step.weight, step.cost)


@compiled
def _read_point(step: Newton) -> None:
    """The declared entries, within their bounds exactly."""
    z, point, lower, upper, ties = step.conditions.z, step.point, step.lower, step.upper, step.ties
    rounding, least = _SNAP * largest(z[: len(point)]), inf
    for i in range(len(point)):
        x = z[i] if abs(z[i]) >= rounding else 0.0
        x = upper[i] if x > upper[i] - rounding else x
        point[i] = min(lower[i] if x < lower[i] + rounding else x, upper[i])
    for k in range(len(ties.columns)):
        i, u = ties.columns[k], z[ties.arguments[k]]
        if k == 0 or i != ties.columns[k - 1] or u * ties.ranks[k] < least:
            least = u * ties.ranks[k]
            x = ties.edges[k] + (ties.scales[k] * u if u > FLOOR else 0.0)
            point[i] = clip(x, lower[i], upper[i])
