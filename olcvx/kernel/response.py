"""How the minimizer of a sum over entries responds to a slope: z(s) minimizes f(z) − s·z on a box.

f is R without its linear part. Each entry has one strictly convex term, and any absolute values.
"""

from numpy import copysign, exp, inf, log

from olcvx.kernel.atoms import power
from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.step import CompiledStep
from olcvx.kernel.structs import Floats, Ints, Routine, Struct
from olcvx.kernel.vectors import clip, copy, dot, exponentiate

# |z|^p with p > 2 has no curvature at 0, and Newton's method needs some.
_LARGEST_RATE = 1e12


class Curve(Struct):
    """Σ weight·f(sign·(z − origin)), where f(d) is ±d^p, d ln d at p = 1, or −ln d at p = 0."""

    p: float
    is_even: bool
    """Whether f(d) is |d|^p for every d. At p = 1 that is a kink."""
    columns: Ints
    weights: Floats
    signs: Floats
    origins: Floats
    middles: Floats
    """For a kink: the middle of the slopes at which an entry rests there."""


class Response(Struct):
    respond: Routine
    """Fills `z` and `rates` from `s`."""
    finish: Routine
    """Fills `slopes` and `value`."""
    s: Floats
    z: Floats
    rates: Floats
    """dz/ds"""
    slopes: Floats
    """R's gradient, which stays right where z underflows."""
    value: float
    constant: float
    linear: Floats
    weights: Floats
    """Those of each entry's half square, or of its entropy if `is_entropy`."""
    is_entropy: bool
    curves: list[Curve]
    kinks: list[Curve]
    lower: Floats
    upper: Floats
    least_slopes: Floats
    """Those at which z reaches its bounds. They are not needed where R is a quadratic."""
    most_slopes: Floats


@entry
def respond(response: Response) -> None:
    s, z, rates, weights = response.s, response.z, response.rates, response.weights
    left = response.slopes
    copy(left, s)
    for k in range(len(response.kinks)):
        kink = response.kinks[k]
        for j in range(len(kink.columns)):
            i = kink.columns[j]
            left[i] -= clip(s[i] - kink.middles[j], -kink.weights[j], kink.weights[j])
    for i in range(len(z)):
        rates[i] = 1 / weights[i]
        z[i] = left[i] * rates[i] - response.is_entropy
    if response.is_entropy:
        exponentiate(z)
        for i in range(len(z)):
            rates[i] *= z[i]
    for k in range(len(response.curves)):
        _invert(response.curves[k], left, z, rates)
    for k in range(len(response.kinks)):
        kink = response.kinks[k]
        for j in range(len(kink.columns)):
            i = kink.columns[j]
            if abs(s[i] - kink.middles[j]) <= kink.weights[j]:
                z[i], rates[i] = kink.origins[j], 0.0
    for i in range(len(z)):
        free = z[i]
        z[i] = clip(free, response.lower[i], response.upper[i])
        rates[i] = rates[i] if z[i] == free else 0.0


@compiled
def _invert(curve: Curve, slopes: Floats, z: Floats, rates: Floats) -> None:
    """The distance is infinite where none has so large a slope."""
    p = curve.p
    for j in range(len(curve.columns)):
        i, weight = curve.columns[j], curve.weights[j]
        slope = slopes[i] * curve.signs[j] / weight
        if p == 1:
            distance = rate = exp(slope - 1)
        else:
            size = abs(slope if curve.is_even else min(slope, 0.0) if p < 1 else max(slope, 0.0))
            distance = power(size / abs(p) if p else size, 1 / (p - 1))
            rate = distance / (size * abs(p - 1)) if distance else 0.0
            rate = rate if distance or not curve.is_even or p < 2 else inf
            rate = min(rate, _LARGEST_RATE * weight) if p > 2 else rate
            distance = copysign(distance, slope) if curve.is_even else distance
        z[i], rates[i] = curve.origins[j] + curve.signs[j] * distance, rate / weight


@entry
def finish(response: Response) -> None:
    z, slopes, weights = response.z, response.slopes, response.weights
    for i in range(len(response.least_slopes)):
        slopes[i] = clip(response.s[i], response.least_slopes[i], response.most_slopes[i])
    value = response.constant + dot(z, response.linear)
    if not response.is_entropy:
        for i in range(len(z)):
            slopes[i] = slopes[i] if len(response.least_slopes) else weights[i] * z[i]
            value += weights[i] * z[i] ** 2 / 2
    else:
        value += dot(z, slopes) - dot(z, weights)
    for i in range(len(z)):
        slopes[i] += response.linear[i]
    for k in range(len(response.curves)):
        value += _value_of(response.curves[k], z)
    for k in range(len(response.kinks)):
        value += _value_of(response.kinks[k], z)
    response.value = value


@compiled
def _value_of(curve: Curve, z: Floats) -> float:
    p, total = curve.p, 0.0
    for j in range(len(curve.columns)):
        d = abs(z[curve.columns[j]] - curve.origins[j])
        if p == 0 or (p == 1 and not curve.is_even):
            total += curve.weights[j] * (-log(d) if p == 0 else d * log(d) if d else 0.0)
        else:
            total += curve.weights[j] * (-power(d, p) if 0 < p < 1 else power(d, p))
    return total


class Separable(CompiledStep):
    """`point` and `gradient` are the response's `z` and `slopes`."""

    response: Response


@entry
def on_box(step: Separable) -> None:
    response = step.response
    for i in range(len(step.cost)):
        response.s[i] = -step.cost[i] / step.weight - response.linear[i]
    response.respond()
    response.finish()
    step.value = response.value
    step.is_solved = dot(step.point, step.point) < inf and dot(response.s, response.s) >= 0
