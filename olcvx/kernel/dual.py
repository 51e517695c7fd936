"""Newton's method on the multipliers λ of a polyhedron's rows (Bertsekas, 1982).

With s = −cost − Aᵀλ, the response z(s) meets every optimality condition except those on the rows.
The dual function is concave, its gradient is Az − b, and its Hessian is −A·(dz/ds)·Aᵀ.
s is updated rather than recomputed, so its small entries keep their digits beside a huge cost.
"""

from numpy import ceil, inf, log, sqrt

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.ldl import DROPPED, System
from olcvx.kernel.response import Response, Separable
from olcvx.kernel.structs import Floats, Ints, Routine, Struct
from olcvx.kernel.vectors import (
    Sparse,
    add_multiple,
    add_product,
    add_transposed,
    clip,
    copy,
    dot,
    fill,
    largest,
    row_product,
    scale,
)

# Residuals are relative to the size of their row's terms. The last serves on the way to a cost.
TOLERANCE, AT_WORST, _ROUGH = 5e-12, 1e-10, 1e-4
# The most steps from the last answer, and from afar.
_WARM_STEPS, _COLD_STEPS = 25, 200
# After a jump, the cost is brought in by stages that each multiply it by this.
_GROWTH = 3.0
# The Hessian's diagonal is raised by this share of itself.
_SHIFT = 1e-13
# A full step must leave no more than this share of the error, or a line search takes over.
_PROGRESS = 0.6
# Below the first error a step may be of any length. Above the second, it takes logarithms.
_NEAR, _FAR = 1e-3, 1e-2
# A full step may be this many times as long as s. Past the second error, a start is of no use.
_LONGEST, _HOPELESS = 100.0, 1e30
# Under entropy, damping first lets a multiplier move this far.
_FIRST_REACH = 10.0
# A line search ends where the slope is between these shares of its first, or after so many trials.
_OVERSHOT, _SPENT, _MOST_TRIALS = -0.1, 0.3, 50
# An entry below this share of the largest may have lost digits to the rows' own tolerance.
_VISIBLE = 1e-5
# Rounding in a row, as a share of its size, and how far that may move a multiplier.
_ROUNDING, _SETTLED = 1.5e-15, 1e-8
# An evaluation takes this share of an iteration of the general Newton method.
_WORK = 0.2


class Rows(Struct):
    """Az ≤ b, and where the iteration stands on them."""

    evaluate: Routine
    """Works out the rest from the response's `s` and the multipliers."""
    linearize: Routine
    """Fills `hessian`, where both rows are active."""
    response: Response
    A: Sparse
    absolute: Sparse
    """|A|. It has no rows where nothing cancels, so that b is the size of a row's terms."""
    b: Floats
    least_sizes: Floats
    floors: Floats
    """The least multipliers: 0, or −∞ for an equality."""
    multipliers: Floats
    residual: Floats
    sizes: Floats
    is_active: Floats
    """1 for equalities, violated rows, and those with λ > 0."""
    error: float
    evaluations: int
    hessian: Floats
    """The upper triangle of A·(dz/ds)·Aᵀ, with its entries in these rows and columns."""
    hessian_rows: Ints
    hessian_columns: Ints
    products: Sparse
    """The map from the rates to those entries."""
    is_matrix: bool
    """Whether z comes from an eigendecomposition, which spreads its rounding over every entry."""


class DualNewton(Separable):
    rows: Rows
    system: System
    slots: Ints
    pivots: Ints
    least_damping: float
    inward: Floats
    """Multipliers whose slopes a barrier can answer, or zeros."""
    push: Floats
    """Aᵀ·inward. It is empty if there is no barrier."""
    first_size: float
    """That of a cost which the first stage can take."""
    most_cold_steps: int
    is_warm: bool
    is_rough: bool
    """Whether the step is unsolved only in that tiny entries may lack their digits."""
    lag: Floats
    """How far b has fallen since the last answer."""
    whole_cost: Floats
    last_cost: Floats
    drift: float
    """The squared length of the moves since the Hessian was formed."""
    is_free: Floats
    """1 for the active rows whose multipliers the step does not send to zero."""
    damping: Floats
    move: Floats
    base_s: Floats
    base_multipliers: Floats
    base_residual: Floats
    noise: Floats
    """Numbers as good as random, between −1 and 1."""


@entry
def evaluate(rows: Rows) -> None:
    response, residual, sizes = rows.response, rows.residual, rows.sizes
    rows.evaluations += 1
    response.respond()
    copy(sizes, rows.least_sizes)
    if len(rows.absolute.runs):
        magnitudes, peak = response.slopes, largest(response.z) if rows.is_matrix else 0.0
        for i in range(len(magnitudes)):
            magnitudes[i] = max(abs(response.z[i]), peak)
        add_product(sizes, 1.0, rows.absolute, magnitudes)
    total = 0.0
    for i in range(len(residual)):
        residual[i] = row_product(rows.A, i, response.z) - rows.b[i]
        rows.is_active[i] = rows.multipliers[i] > rows.floors[i] or not residual[i] <= 0
        total += (residual[i] / sizes[i]) ** 2 if rows.is_active[i] else 0.0
    rows.error = sqrt(total)


@entry
def linearize(rows: Rows) -> None:
    for k in range(len(rows.hessian)):
        is_needed = rows.is_active[rows.hessian_rows[k]] and rows.is_active[rows.hessian_columns[k]]
        rates = rows.response.rates
        rows.hessian[k] = row_product(rows.products, k, rates) if is_needed else 0.0


@entry
def solve(step: DualNewton) -> None:
    rows, response, cost = step.rows, step.response, step.whole_cost
    rows.evaluations = 0
    copy(cost, response.linear)
    add_multiple(cost, 1 / step.weight, step.cost)
    is_found, size = False, largest(cost) / step.first_size
    stages = int(ceil(log(max(size, 1.0)) / log(_GROWTH))) if size < inf else -2
    # After the try from the last answer, start from a small cost and scale it up.
    for stage in range(stages + step.is_warm, -1, -1):
        share, most, tolerance = (
            _GROWTH**-stage,
            step.most_cold_steps,
            _ROUGH if stage else TOLERANCE,
        )
        if stage > stages:
            share, most, tolerance = 1.0, _WARM_STEPS, TOLERANCE
            _predict(step)
        elif stage == stages:
            copy(rows.multipliers, step.inward)
        else:
            scale(rows.multipliers, _GROWTH)  # they grow in proportion to a large cost
        is_found = _climb(step, share, most if most else _COLD_STEPS, tolerance)
        if is_found == (stage > stages):
            break
    step.is_warm = step.is_solved = is_found
    step.work = _WORK * rows.evaluations
    step.is_rough = is_found and response.is_entropy and not _is_settled(step)
    if is_found:
        copy(step.last_cost, cost)
        fill(step.lag, 0.0)
        response.finish()
        step.value, step.gap, step.is_solved = response.value, 0.0, not step.is_rough
        for i in range(len(rows.b)):
            step.gap += step.weight * abs(rows.multipliers[i] * rows.residual[i])


@compiled
def _predict(step: DualNewton) -> None:
    """Let the multipliers follow the new cost, by the last Newton system."""
    rows, response, change, vector = step.rows, step.response, step.base_s, step.system.vector
    for i in range(len(change)):
        # An exponential is linear only this far.
        reach = response.weights[i] if response.is_entropy else inf
        change[i] = response.rates[i] * clip(step.last_cost[i] - step.whole_cost[i], -reach, reach)
    for i in range(len(vector)):
        vector[i] = step.lag[i] + row_product(rows.A, i, change) if step.is_free[i] else 0.0
    step.system.solve()
    for i in range(len(vector) if dot(vector, vector) < inf else 0):
        rows.multipliers[i] = max(rows.multipliers[i] + vector[i], rows.floors[i])
    if len(step.push):
        # Keep each slope on its barrier's side, and no nearer to zero than half its last value.
        copy(change, step.whole_cost)
        add_transposed(change, 1.0, rows.A, rows.multipliers)
        needed = 0.0
        for i in range(len(change)):
            if step.push[i] * response.s[i] < 0:
                needed = max(needed, -(change[i] + response.s[i] / 2) / step.push[i])
        add_multiple(rows.multipliers, needed, step.inward)


@compiled
def _climb(step: DualNewton, share: float, most: int, tolerance: float) -> bool:
    """Solve for this share of the cost, from the multipliers as they are."""
    rows, s, cost, drift = step.rows, step.response.s, step.whole_cost, step.base_s
    for _ in range(2):
        fill(s, 0.0)
        add_multiple(s, -share, cost)
        add_transposed(s, -1.0, rows.A, rows.multipliers)
        rows.evaluate()
        if not (rows.error < _HOPELESS and _iterate(step, most, tolerance)):
            return False
        # A long detour can spoil s = −cost − Aᵀλ by rounding.
        copy(drift, s)
        add_multiple(drift, share, cost)
        add_transposed(drift, 1.0, rows.A, rows.multipliers)
        allowed = (2 * TOLERANCE) ** 2 + 2 * _ROUNDING**2 * (dot(cost, cost) + dot(s, s))
        if tolerance > TOLERANCE or dot(drift, drift) <= allowed:
            return True
    return False


@compiled
def _iterate(step: DualNewton, most: int, tolerance: float) -> bool:
    """Take full steps while they do well, and then damped ones with a line search."""
    rows, s, move = step.rows, step.response.s, step.move
    reach = _FIRST_REACH if step.response.is_entropy else 1 + largest(s)
    is_careful, shift, record, step.drift = False, _SHIFT, rows.error, inf
    for _ in range(most):
        error = rows.error
        if not tolerance < error < inf:
            break
        copy(step.base_s, s)
        copy(step.base_multipliers, rows.multipliers)
        copy(step.base_residual, rows.residual)
        for i in range(len(move)):
            # No multiplier moves much further than `reach`, even where its row has no curvature.
            step.damping[i] = step.least_damping + is_careful * abs(rows.residual[i]) / reach
        rows.linearize()
        _find_move(step, shift, False, not is_careful)
        if is_careful and not dot(move, rows.residual) > 0:
            _find_move(step, shift, True, False)
        step.drift = stride = dot(move, move)
        if not is_careful:
            # A singular system gives an enormous step, and going there would round s away.
            if stride < _LONGEST**2 * max(dot(s, s), 1.0) or (error < _NEAR and stride < inf):
                _go(step, 1.0)
                if not rows.error < error:
                    _go(step, 0.0)
            is_careful, record = not rows.error < _PROGRESS * error, rows.error
            continue
        length = _search(step, record) if stride < inf else 0.0
        if record <= AT_WORST and not rows.error < 0.5 * error:
            _go(step, 0.0)
            break
        if length:
            reach = max(4 * length * largest(move), reach * (0.25 if length < 0.5 else 2))
        else:
            shift *= 100
        record = min(record, rows.error)
    return rows.error <= max(tolerance, AT_WORST)


@compiled
def _factor(step: DualNewton, shift: float) -> None:
    rows, values = step.rows, step.system.values
    fill(values[len(step.system.inverses) :], 0.0)
    for k in range(len(rows.hessian)):
        values[step.slots[k]] = rows.hessian[k]
    for i in range(len(step.pivots)):
        pivot = values[step.pivots[i]] * (1 + shift) + step.damping[i]
        values[step.pivots[i]] = pivot if step.is_free[i] else DROPPED
    step.system.decompose()


@compiled
def _find_move(step: DualNewton, shift: float, is_blocked: bool, may_take_logs: bool) -> None:
    """The Newton step, in which a multiplier that would turn negative goes to zero.

    If it `is_blocked`, only one that is at zero already is held, so that the step surely climbs.
    """
    rows, vector, move, multipliers = (
        step.rows,
        step.system.vector,
        step.move,
        step.rows.multipliers,
    )
    # Sums of exponentials are nearly linear in their logarithm.
    takes_logs = may_take_logs and step.response.is_entropy and not len(rows.absolute.runs)
    copy(step.is_free, rows.is_active)
    fill(move, 0.0)
    has_changed = True
    while has_changed:
        _factor(step, shift)
        copy(vector, rows.residual)
        for i in range(len(vector) if takes_logs and rows.error > _FAR else 0):
            total = rows.residual[i] + rows.b[i]
            vector[i] = total * log(total / rows.b[i]) if step.is_free[i] else 0.0
        for k in range(len(rows.hessian)):
            i, j = rows.hessian_rows[k], rows.hessian_columns[k]
            if step.is_free[i] != step.is_free[j]:
                i, j = (i, j) if step.is_free[i] else (j, i)
                vector[i] -= rows.hessian[k] * move[j]
        step.system.solve()
        has_changed = False
        for i in range(len(move)):
            if step.is_free[i]:
                move[i] = vector[i]
                is_held = not is_blocked or multipliers[i] == rows.floors[i]
                if is_held and multipliers[i] + move[i] < rows.floors[i]:
                    step.is_free[i], move[i], has_changed = False, -multipliers[i], True


@compiled
def _go(step: DualNewton, length: float) -> None:
    """Evaluate at this length along the move. A multiplier reaches its floor exactly."""
    rows, change = step.rows, step.system.vector
    for i in range(len(change)):
        room = rows.floors[i] - step.base_multipliers[i]
        is_stopped = step.move[i] < 0 and room / step.move[i] <= length
        change[i] = room if is_stopped else length * step.move[i] if length else 0.0
        rows.multipliers[i] = step.base_multipliers[i] + change[i]
    copy(step.response.s, step.base_s)
    add_transposed(step.response.s, -1.0, rows.A, change)
    rows.evaluate()


@compiled
def _search(step: DualNewton, record: float) -> float:
    """Go along the move until the dual function's slope is nearly spent. Returns the length."""
    rows, move, longest = step.rows, step.move, inf
    for i in range(len(move)):
        if move[i] < 0:
            longest = min(longest, (rows.floors[i] - step.base_multipliers[i]) / move[i])
    first = low_slope = dot(move, step.base_residual)
    low, high, high_slope, length, rose = 0.0, inf, -inf, min(1.0, longest), False
    for trial in range(_MOST_TRIALS):
        _go(step, length)
        slope = dot(move, rows.residual)
        if rows.error < _SPENT * record or _OVERSHOT * first <= slope <= _SPENT * first:
            return length
        is_repeated, rose = trial > 0 and rose == (slope > 0), slope > 0
        if rose:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        if low == longest or high - low <= _NEAR * low or not first > 0:
            break
        share = low_slope / (low_slope - high_slope) if high_slope > -inf else 0.0
        share = 0.5 if is_repeated and low > 0 else clip(share, 0.1, 0.9)
        length = min(3 * length, longest) if high == inf else low + share * (high - low)
    _go(step, low)
    return low


@compiled
def _is_settled(step: DualNewton) -> bool:
    """Whether no entry is tiny, or else neither the residual nor rounding could move s much."""
    rows, z, vector, least = step.rows, step.response.z, step.system.vector, inf
    for i in range(len(z)):
        least = min(least, z[i])
    if least > _VISIBLE * largest(z):
        return True
    is_current = step.drift < _ROUGH
    for i in range(len(vector)):
        is_current &= step.is_free[i] == rows.is_active[i]
        vector[i] = rows.residual[i] + _ROUNDING * step.noise[i] * rows.sizes[i]
    if not is_current:
        copy(step.is_free, rows.is_active)
        fill(step.damping, step.least_damping)
        rows.linearize()
        _factor(step, _SHIFT)
    step.system.solve()
    return dot(vector, vector) < _SETTLED**2
