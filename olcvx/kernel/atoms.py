"""Smooth convex functions with their second derivatives, each on many arguments at once.

A concave atom is minus one of these. Each has two routines: one that differentiates it, and one
that takes a Newton step along a curve that suits it.
"""

from numpy import copysign, exp, inf, log, log1p, sqrt

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.structs import Floats, Ints, Routine, Struct
from olcvx.kernel.vectors import (
    Sparse,
    add_multiple,
    add_product,
    clip,
    copy,
    dot,
    exponentiate,
    fill,
    largest,
    scale,
)

# An argument stays this far inside its domain, where curvatures are still finite.
FLOOR = 1e-150
# |u|^p with p < 2 counts as no more curved than this, so a constraint that holds u at 0 is stiffer.
_MOST_CURVATURE = 1e8
# The argument of |u|^p stays this far from 0, where the curvature is 0 or infinite.
_OFF_ZERO = 1e-30
# A step is straight if it changes an argument by less than this share, or leaves less of it.
_SLIGHT = 1e-4
# A step leaves at least these shares of an idle barrier's argument, and of a divergence's second.
_BARRIER_KEPT, _DIVISOR_KEPT = 0.1, 0.01


class Batch(Struct):
    """Atoms of one kind. Each has `length` arguments, and the same pattern in its Hessian.

    A Hessian that is a diagonal less a matrix of rank one is given as that diagonal, a border and
    a corner. It is what remains once the border is eliminated.
    """

    differentiate: Routine
    """Fills `values`, `slopes` and `curvatures`."""
    advance: Routine
    """Changes `arguments` by `moves` to first order, and keeps them in the domain."""
    p: float
    """An exponent, or Huber's threshold."""
    length: int
    arguments: Floats
    values: Floats
    slopes: Floats
    curvatures: Floats
    weights: Floats
    """The Lagrangian's derivative in each value."""
    gradient: Floats
    """The Lagrangian's derivative in each argument."""
    hessian: Floats
    """The curvatures times the weights, as they were last factored."""
    moves: Floats
    is_idle: Ints
    """For positive scalar atoms that constraints hold: whether no tight one does."""
    is_flat: bool
    """Whether the curvature vanishes where an argument is 0."""
    hessian_slots: Ints
    """Where each of the curvatures belongs in the Newton system."""
    holder_atoms: Ints
    """For each entry of A that multiplies a value: its atom, its place in A, and its slots."""
    holder_entries: Ints
    holder_slots: Ints
    shares: Floats
    """A mean's weights."""
    matrix: Sparse
    """A quadratic form's Hessian."""


@compiled
def power(u: float, p: float) -> float:
    """u^p. The common exponents take a tenth of the time of the general one."""
    size = abs(p)
    if size == 1 or size == 2 or size == 3:
        raised = u if size == 1 else u * u if size == 2 else u * u * u
    elif size == 0.5 or size == 1.5:
        raised = sqrt(u) if size == 0.5 else u * sqrt(u)
    else:
        return u**p
    return raised if p > 0 else 1 / raised


@entry
def entropy(batch: Batch) -> None:
    """u ln u"""
    for i in range(len(batch.values)):
        u = batch.arguments[i]
        logarithm = log(u)
        batch.values[i], batch.slopes[i], batch.curvatures[i] = u * logarithm, logarithm + 1, 1 / u


@entry
def positive_power(batch: Batch) -> None:
    """u^p for p < 1, with the sign that makes it convex. p = 0 stands for −ln u."""
    p = batch.p
    for i in range(len(batch.values)):
        u = batch.arguments[i]
        value = -log(u) if p == 0 else -copysign(power(u, p), p)
        slope = (-1.0 if p == 0 else p * value) / u
        batch.values[i], batch.slopes[i], batch.curvatures[i] = value, slope, (p - 1) * slope / u


@entry
def even_power(batch: Batch) -> None:
    """|u|^p for p > 1"""
    p = batch.p
    for i in range(len(batch.values)):
        u = batch.arguments[i]
        lower = 1.0 if p == 2 else power(abs(u), p - 2)
        batch.values[i], batch.slopes[i] = lower * u * u, p * lower * u
        batch.curvatures[i] = p * (p - 1) * (min(lower, _MOST_CURVATURE) if p < 2 else lower)


@entry
def huber(batch: Batch) -> None:
    for i in range(len(batch.values)):
        u = batch.arguments[i]
        held = clip(u, -batch.p, batch.p)
        batch.values[i], batch.slopes[i] = held * (2 * u - held), 2 * held
        batch.curvatures[i] = 2.0 if held == u else 0.0


@entry
def exponential(batch: Batch) -> None:
    copy(batch.values, batch.arguments)
    exponentiate(batch.values)
    copy(batch.slopes, batch.values)
    copy(batch.curvatures, batch.values)


@entry
def logistic(batch: Batch) -> None:
    for i in range(len(batch.values)):
        u = batch.arguments[i]
        odds = exp(-abs(u))
        slope = (1.0 if u > 0 else odds) / (1 + odds)
        batch.values[i], batch.slopes[i] = max(u, 0.0) + log1p(odds), slope
        batch.curvatures[i] = slope * (1 - slope)


@entry
def divergence(batch: Batch) -> None:
    """a ln(a / b)"""
    for i in range(len(batch.values)):
        a, b = batch.arguments[2 * i], batch.arguments[2 * i + 1]
        logarithm, own = log(a / b), batch.curvatures[3 * i :]
        batch.values[i] = a * logarithm
        batch.slopes[2 * i], batch.slopes[2 * i + 1] = logarithm + 1, -a / b
        own[0], own[1], own[2] = 1 / a, -1 / b, a / b / b


@entry
def quadratic_form(batch: Batch) -> None:
    """Its curvatures never change."""
    fill(batch.slopes, 0.0)
    add_product(batch.slopes, 1.0, batch.matrix, batch.arguments)
    batch.values[0] = dot(batch.slopes, batch.arguments) / 2


@compiled
def _parts(batch: Batch, atom: int) -> tuple[Floats, Floats, Floats, Floats]:
    """One atom's arguments and slopes, and its Hessian's diagonal and border."""
    n = batch.length
    own, hessian = slice(atom * n, (atom + 1) * n), batch.curvatures[atom * (2 * n + 1) :]
    return batch.arguments[own], batch.slopes[own], hessian[:n], hessian[n : 2 * n + 1]


@compiled
def _flatten_along(u: Floats, size: float, diagonal: Floats, border: Floats) -> None:
    """A homogeneous function has no curvature along its argument."""
    for i in range(len(u)):
        border[i] = diagonal[i] * u[i] / size
    border[len(u)] = dot(border, u) / size


@entry
def log_sum_exp(batch: Batch) -> None:
    for atom in range(len(batch.values)):
        u, slopes, _, _ = _parts(batch, atom)
        top = -inf
        for i in range(len(u)):
            top = max(top, u[i])
        for i in range(len(u)):
            slopes[i] = u[i] - top
        batch.values[atom] = top
    exponentiate(batch.slopes)
    for atom in range(len(batch.values)):
        _, slopes, diagonal, border = _parts(batch, atom)
        total = 0.0
        for i in range(len(slopes)):
            total += slopes[i]
        for i in range(len(slopes)):
            slopes[i] = diagonal[i] = border[i] = slopes[i] / total
        batch.values[atom] += log(total)
        border[len(slopes)] = 1.0


@entry
def norm(batch: Batch) -> None:
    """‖u‖_p for p > 1, away from its kink at 0"""
    p = batch.p
    for atom in range(len(batch.values)):
        u, slopes, diagonal, border = _parts(batch, atom)
        if p == 2:
            size = sqrt(dot(u, u))
            copy(slopes, u)
            scale(slopes, 1 / size)
            fill(diagonal, 1 / size)
        else:
            top, total = largest(u), 0.0
            for i in range(len(u)):
                slopes[i] = power(abs(u[i]) / top, p - 2)
                total += slopes[i] * (u[i] / top) ** 2
            size = top * total ** (1 / p)
            ratio, most = power(top / size, p - 2), _MOST_CURVATURE * power(size, 2 - p)
            for i in range(len(u)):
                diagonal[i] = (p - 1) * min(slopes[i] * ratio, most) / size
                slopes[i] *= ratio * u[i] / size
        batch.values[atom] = size
        _flatten_along(u, size, diagonal, border)


@entry
def mean(batch: Batch) -> None:
    """−(Σ share·u^p)^(1/p) for p < 1. At p = 0 the shares add up to 1, and it is −Π u^share."""
    p = batch.p
    for atom in range(len(batch.values)):
        u, slopes, diagonal, border = _parts(batch, atom)
        total = 0.0
        for i in range(len(u)):
            total += batch.shares[i] * (log(u[i]) if p == 0 else power(u[i], p))
        size = exp(total) if p == 0 else power(total, 1 / p)
        for i in range(len(u)):
            slopes[i] = -batch.shares[i] * power(u[i] / size, p - 1)
            diagonal[i] = (p - 1) * slopes[i] / u[i]
        batch.values[atom] = -size
        _flatten_along(u, size, diagonal, border)


@compiled
def curved_step(u: float, move: float, curvature: float, p: float, biggest: float) -> float:
    """A step for a function with a slope like u^(p − 1), whose curvature has no bound at 0.

    Newton's method predicts both the point and its slope. Up to a knee, where the curvature is 1,
    the step follows the slope: that keeps a falling entry positive, and lifts a tiny one at once.
    Beyond it the step follows the point, which keeps a large entry from overshooting.
    """
    share = move / u
    if abs(share) < _SLIGHT:
        return u + move
    if abs(1 + share) < _SLIGHT:  # a constraint forces it to 0, whatever the slope
        return u * (abs(1 + share) + _SLIGHT**3)
    knees = abs(u) / min(abs(u) * power(curvature, 1 / (2 - p)), biggest)
    within = min(knees, 1.0)
    # The way from the knee, in its units: a length beyond it, and a slope within it.
    way = (knees - within) + power(within, p - 2) * share * knees
    if p == 1:
        if knees < 1 and way < 1 - knees:
            return u * exp(way)  # it stays within the knee, so no logarithm is needed
        way += log(within) if knees < 1 else 0.0
        return u * (exp(way) if way < 0 else 1 + way) / knees
    slope = power(within, p - 1) + (p - 1) * way
    way = ((abs(slope) if p > 1 else slope) - 1) / (p - 1)
    after = 1 + way if way > 0 else power(abs(slope), 1 / (p - 1))
    return u * (copysign(after, slope) if p > 1 else after) / knees


@entry
def advance_straight(batch: Batch) -> None:
    add_multiple(batch.arguments, 1.0, batch.moves)


@entry
def advance_positive(batch: Batch) -> None:
    u, p, n, biggest = batch.arguments, batch.p, batch.length, largest(batch.arguments)
    stride = len(batch.hessian) // len(batch.values)
    for atom in range(len(batch.values)):
        for k in range(n):
            i, curvature = atom * n + k, batch.hessian[atom * stride + k]
            if len(batch.is_idle) and batch.is_idle[i]:
                least = _BARRIER_KEPT * u[i] if p <= 0 else FLOOR
                u[i] = max(u[i] + batch.moves[i] if curvature == 0 else 0.0, least)
            else:
                u[i] = max(curved_step(u[i], batch.moves[i], curvature, p, biggest), FLOOR)


@entry
def advance_even(batch: Batch) -> None:
    u, p, n, biggest = batch.arguments, batch.p, batch.length, largest(batch.arguments)
    stride = len(batch.hessian) // len(batch.values)
    for atom in range(len(batch.values)):
        for k in range(n):
            i = atom * n + k
            size, move, after = abs(u[i]), batch.moves[i], u[i] + batch.moves[i]
            if p < 2:
                softer = min(power(size, 2 - p) * _MOST_CURVATURE, 1.0)
                move = move if abs(after) < _SLIGHT * size else move * softer
                curvature = batch.hessian[atom * stride + k] / softer
                after = curved_step(u[i], move, curvature, p, biggest)
            elif p > 2 and abs(after) > biggest:
                # Past the largest entry, follow the slope, or a flat start would overshoot.
                most = power(power(size, p - 2) * (size + (p - 1) * abs(move)), 1 / (p - 1))
                most = max(most, biggest) + 10 * _SLIGHT * biggest
                after = clip(after, -most, most)
            u[i] = copysign(max(abs(after), _OFF_ZERO), after)


@entry
def advance_exponential(batch: Batch) -> None:
    """Past the largest entry, follow the slope, or the value would overshoot by e^move."""
    u, top = batch.arguments, -inf
    for i in range(len(u)):
        top = max(top, u[i])
    for i in range(len(u)):
        after = u[i] + batch.moves[i]
        u[i] = after if after <= top else max(u[i] + log1p(batch.moves[i]), top)


@entry
def advance_divergence(batch: Batch) -> None:
    """The ratio a / b steps as an argument of entropy does, and b in a straight line."""
    u, biggest = batch.arguments, 0.0
    for i in range(0, len(u), 2):
        biggest = max(biggest, u[i] / u[i + 1])
    for atom in range(len(batch.values)):
        pair, move = u[2 * atom :], batch.moves[2 * atom :]
        ratio, b = pair[0] / pair[1], pair[1]
        turn, curvature = (move[0] - ratio * move[1]) / b, batch.hessian[3 * atom] * b
        ratio = max(curved_step(ratio, turn, curvature, 1.0, biggest), FLOOR)
        pair[1] = max(b + move[1], _DIVISOR_KEPT * b)
        pair[0] = max(ratio * pair[1], FLOOR)
