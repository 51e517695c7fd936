"""Split a vector v into a multiplier y and a slack s = y − v that both lie in a cone.

With no smoothing they are v's projections (Moreau), so one is zero where the other is not. With
smoothing their product is μ, as on a central path (Chen and Harker, 1993; Fukushima, Luo and
Tseng, 2002). Either way ds = −E·dy.
"""

from numpy import sqrt

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.structs import Floats, Ints, Routine, Struct
from olcvx.kernel.vectors import dot

# An unknown has at least the first curvature, and E stays between the second and the inverse of
# the first. So the Newton system is quasi-definite.
PRIMAL_SHIFT, DUAL_SHIFT = 1e-7, 1e-9
# This keeps a square root, and a division by it, away from zero.
_TINY = 1e-200


class Cones(Struct):
    """Consecutive rows that lie in cones of one kind."""

    split: Routine
    """Fills `multipliers` from `vector`, at the smoothing `mu`."""
    linearize: Routine
    """Fills `entries` and `smoothing`, at the last split."""
    mu: float
    vector: Floats
    multipliers: Floats
    entries: Floats
    """Those of −E."""
    slots: Ints
    """Where they belong in the Newton system."""
    smoothing: Floats
    """What the slack would lose, to first order and with y fixed, if μ fell to 0."""


@compiled
def split_number(v: float, mu: float) -> tuple[float, float]:
    """y, and y + s"""
    total = sqrt(v * v + (4 * mu + _TINY))
    return (total + v) * 0.5, total


@compiled
def pivot(y: float, total: float) -> float:
    """−E"""
    return (y - (1 + DUAL_SHIFT) * total) / (y + PRIMAL_SHIFT * total)


@compiled
def smoothing_of(y: float, total: float) -> float:
    return (total - y) * y / (y + PRIMAL_SHIFT * total)


class SecondOrder(Cones):
    """−E is a diagonal and two borders, so that a long cone adds no dense block."""

    heads: Ints
    """Each cone's first row, and then the number of rows."""


@compiled
def _eigenvalues(cone: Floats, mu: float) -> tuple[float, float, float, float, float]:
    """Both splits, and the inverse length of the cone's tail."""
    length = sqrt(dot(cone[1:], cone[1:]) + _TINY)
    high, high_total = split_number(cone[0] + length, mu)
    low, low_total = split_number(cone[0] - length, mu)
    return high, high_total, low, low_total, 1 / length


@entry
def split_second_order(cones: SecondOrder) -> None:
    for k in range(len(cones.heads) - 1):
        head, stop = cones.heads[k], cones.heads[k + 1]
        high, _, low, _, inverse = _eigenvalues(cones.vector[head:stop], cones.mu)
        for i in range(head + 1, stop):
            cones.multipliers[i] = cones.vector[i] * (inverse * (high - low) * 0.5)
        cones.multipliers[head] = (high + low) * 0.5


@entry
def linearize_second_order(cones: SecondOrder) -> None:
    size = len(cones.vector)
    diagonal, rising, falling = cones.entries, cones.entries[size:], cones.entries[2 * size :]
    for k in range(len(cones.heads) - 1):
        head, stop = cones.heads[k], cones.heads[k + 1]
        high, high_total, low, low_total, inverse = _eigenvalues(cones.vector[head:stop], cones.mu)
        across = pivot(high + low, high_total + low_total)
        up = sqrt(abs(pivot(high, high_total) - across) * 0.5)
        down = sqrt(abs(pivot(low, low_total) - across) * 0.5)
        upper, lower = smoothing_of(high, high_total) * 0.5, smoothing_of(low, low_total) * 0.5
        for i in range(head + 1, stop):
            way = cones.vector[i] * inverse
            diagonal[i], rising[i], falling[i] = across, up * way, down * way
            cones.smoothing[i] = (upper - lower) * way
        diagonal[head], rising[head], falling[head] = across, up, -down
        cones.smoothing[head] = upper + lower
