"""Steps on sets that have one constraint besides their bounds, by that constraint's multiplier."""

from numpy import copysign, inf, log, sqrt

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.step import CompiledStep
from olcvx.kernel.structs import Floats
from olcvx.kernel.vectors import clip, dot, exponentiate

_MOST_STEPS = 100
# The constraint is to hold to the first share of its limit. At the second, rounding is blamed.
_TOLERANCE, _AT_WORST = 1e-13, 1e-11


class ClosedForm(CompiledStep):
    """R is constant + linear·x, and an entropy or half a square of each entry with a weight."""

    constant: float
    linear: Floats
    weights: Floats
    lower: Floats
    upper: Floats
    limit: float
    """The sum of the entries, or the ball's radius."""
    centre: Floats
    scales: Floats
    """What each entry's distance from the centre is multiplied by."""
    multiplier: float
    scratch: Floats


@entry
def softmax(step: ClosedForm) -> None:
    """Entropy with equal weights, on a simplex."""
    x, logs, weight = step.point, step.gradient, step.weights[0]
    least, total, rate = inf, 0.0, 1 / step.weight
    for i in range(len(x)):
        logs[i] = step.cost[i] + step.weight * step.linear[i]
        least = min(least, logs[i])
    for i in range(len(x)):
        x[i] = logs[i] = (least - logs[i]) * (rate / weight)
    exponentiate(x)
    for i in range(len(x)):
        total += x[i]
    factor = step.limit / total
    shift = log(factor) + 1
    for i in range(len(x)):
        x[i] *= factor
        step.gradient[i] = weight * (logs[i] + shift) + step.linear[i]
    step.value = dot(x, step.gradient) - weight * step.limit + step.constant
    step.is_solved = abs(step.value) < inf


@entry
def threshold(step: ClosedForm) -> None:
    """Squares, where the entries of a box add up to the limit."""
    x, starts, room, left = step.point, step.gradient, step.scratch, step.limit
    for i in range(len(x)):
        starts[i] = -step.cost[i] / step.weight - step.linear[i] - step.weights[i] * step.lower[i]
        room[i], left = step.upper[i] - step.lower[i], left - step.lower[i]
    step.is_solved = _share_out(step, left, starts, step.weights, room)
    for i in range(len(x)):
        x[i] = step.upper[i] if x[i] == room[i] else x[i] + step.lower[i]
    _finish_squares(step)


@entry
def l1_ball(step: ClosedForm) -> None:
    """Squares, on an ℓ1 ball within a box that holds its centre."""
    x, starts, n, total = step.point, step.gradient, len(step.point), 0.0
    room, curvatures, pulls = step.scratch[:n], step.scratch[n : 2 * n], step.scratch[2 * n :]
    for i in range(n):
        centre, scale = step.centre[i], step.scales[i]
        pulls[i] = -step.cost[i] / step.weight - step.linear[i] - step.weights[i] * centre
        room[i] = scale * (step.upper[i] - centre if pulls[i] > 0 else centre - step.lower[i])
        starts[i], curvatures[i] = abs(pulls[i]) / scale, step.weights[i] / scale**2
        x[i] = min(starts[i] / curvatures[i], room[i])
        total += x[i]
    step.is_solved = total <= step.limit or _share_out(step, step.limit, starts, curvatures, room)
    for i in range(n):
        x[i] = step.centre[i] + copysign(x[i] / step.scales[i], pulls[i])
    _finish_squares(step)


@compiled
def _share_out(
    step: ClosedForm, total: float, starts: Floats, curvatures: Floats, room: Floats
) -> bool:
    """Find the level at which the shares clip((start − level) / curvature, 0, room) make `total`.

    Their sum is piecewise linear, so Newton's method ends exactly (Cominetti, Mascarenhas and
    Silva, 2014). Levels count from the highest start, which keeps their digits at a huge cost.
    """
    shares, top, low, high = step.point, -inf, 0.0, 0.0
    for i in range(len(shares)):
        top = max(top, starts[i])
    for i in range(len(shares)):
        starts[i] -= top
        low = min(low, starts[i] - curvatures[i] * min(room[i], total))
    level, excess = step.multiplier if low < step.multiplier < 0 else low, inf
    for _ in range(_MOST_STEPS):
        excess, fall = -total, 0.0
        for i in range(len(shares)):
            rate = 1 / curvatures[i]
            free = (starts[i] - level) * rate
            shares[i] = clip(free, 0.0, room[i])
            excess, fall = excess + shares[i], fall + (rate if shares[i] == free else 0.0)
        low, high = (level, high) if excess > 0 else (low, level)
        trial = level + excess / fall
        trial = trial if low < trial < high else (low + high) / 2
        if not abs(excess) > _TOLERANCE * total or trial == level:
            break
        level = trial
    step.multiplier = level
    return abs(excess) <= _AT_WORST * total


@entry
def ball(step: ClosedForm) -> None:
    """Squares, on an ellipsoid within a box. In y = (x − centre)·scales it is the unit ball.

    The answer is y = clip(pull / (curvature + multiplier)), and 1/‖y‖ is nearly linear in the
    multiplier (Moré and Sorensen, 1983).
    """
    y, pulls, curvatures = step.point, step.gradient, step.scratch
    for i in range(len(y)):
        slope = step.cost[i] / step.weight + step.linear[i] + step.weights[i] * step.centre[i]
        pulls[i], curvatures[i] = -slope / step.scales[i], step.weights[i] / step.scales[i] ** 2
    low, high, multiplier, step.is_solved = -1.0, inf, step.multiplier, False
    for _ in range(_MOST_STEPS):
        held = free = fall = 0.0
        for i in range(len(y)):
            rate, centre, scale = 1 / (curvatures[i] + multiplier), step.centre[i], step.scales[i]
            loose = pulls[i] * rate
            y[i] = clip(loose, (step.lower[i] - centre) * scale, (step.upper[i] - centre) * scale)
            moving = y[i] ** 2 if y[i] == loose else 0.0
            held, free, fall = held + (y[i] ** 2 - moving), free + moving, fall + moving * rate
        excess = held + free - 1
        if abs(excess) <= _TOLERANCE or (multiplier == 0 and excess < 0):
            step.is_solved, step.multiplier = True, multiplier
            step.gap = step.weight * multiplier * abs(excess)
            break
        low, high = (low, multiplier) if excess < 0 else (multiplier, high)
        trial = copysign(inf, excess)
        if held < 1 and 0 < fall < inf:
            trial = multiplier + (sqrt(free / (1 - held)) - 1) * free / fall
        if low < 0 and trial <= 0:
            multiplier = 0.0
        elif max(low, 0.0) < trial < high:
            multiplier = trial
        elif high == inf:
            multiplier = max(4 * low, sqrt(dot(pulls, pulls)))
        else:
            multiplier = sqrt(low * high) if low > 0 else high / 16
    for i in range(len(y)):
        y[i] = y[i] / step.scales[i] + step.centre[i]
    _finish_squares(step)


@compiled
def _finish_squares(step: ClosedForm) -> None:
    x = step.point
    for i in range(len(x)):
        x[i] = clip(x[i], step.lower[i], step.upper[i])
        step.gradient[i] = step.weights[i] * x[i] + step.linear[i]
    step.value = (dot(x, step.gradient) + dot(x, step.linear)) / 2 + step.constant
    step.is_solved &= abs(step.value) < inf and dot(step.cost, step.cost) >= 0  # NaN fails both
