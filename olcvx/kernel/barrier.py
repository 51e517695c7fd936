"""Minimize pull·w plus the standard self-concordant barriers of the cones that hold b + Aw.

The damped Newton method (Nesterov and Nemirovskii, 1994) keeps every iterate strictly inside.
A Hessian is Σ curvature·row·rowᵀ, over A's rows and a few mixes of them. Each such row is a column
of the system's panel, with the pivot −1 / curvature, so eliminating the panel leaves the Hessian.
"""

from numpy import inf, log, sqrt

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.ldl import System
from olcvx.kernel.spectral import Spectrum, unpack
from olcvx.kernel.structs import Floats, Routine, Struct
from olcvx.kernel.vectors import add_multiple, copy, dot, fill

# The method ends at the first Newton decrement, or below the second once rounding stops its fall.
_TOLERANCE, _NEAR = 1e-10, 1e-3


class Cone(Struct):
    differentiate: Routine
    """If the slack `is_inside`, fills the barrier's derivatives in it."""
    is_inside: bool
    slack: Floats
    slopes: Floats
    pivots: Floats
    """One for each row, and then for each mix."""
    panel: Floats
    """The rows of A, and then the mixes."""
    mix: Floats
    powers: Floats
    spectrum: Spectrum


class Centring(Struct):
    solve: Routine
    cones: list[Cone]
    b: Floats
    pull: Floats
    w: Floats
    most_steps: int
    is_solved: bool
    system: System
    """Its tail is left with the factors of the Hessian at w."""
    gradient: Floats


@compiled
def _add_mix(cone: Cone, index: int, curvature: float) -> None:
    """Add a term of rank one to the Hessian, along `mix`."""
    count, width = len(cone.slack), len(cone.panel) // len(cone.pivots)
    row = cone.panel[(count + index) * width : (count + index + 1) * width]
    fill(row, 0.0)
    for i in range(count):
        add_multiple(row, cone.mix[i], cone.panel[i * width : (i + 1) * width])
    cone.pivots[count + index] = -1 / curvature


@entry
def orthant(cone: Cone) -> None:
    """−Σ ln s"""
    cone.is_inside = True
    for i in range(len(cone.slack)):
        cone.is_inside &= cone.slack[i] > 0
        cone.slopes[i], cone.pivots[i] = -1 / cone.slack[i], -(cone.slack[i] ** 2)


@entry
def second_order(cone: Cone) -> None:
    """−ln(t² − ‖v‖²), for s = (t, v)"""
    s, length = cone.slack, sqrt(dot(cone.slack[1:], cone.slack[1:]))
    cone.is_inside, room = s[0] > length, (s[0] - length) * (s[0] + length)
    for i in range(len(s)):
        sign = 1 if i else -1
        cone.mix[i] = cone.slopes[i] = 2 * sign * s[i] / room
        cone.pivots[i] = -sign * room / 2
    _add_mix(cone, 0, 1.0)


@entry
def semidefinite(cone: Cone) -> None:
    """−ln det S. Its Hessian has a term for each pair of eigenvectors."""
    spectrum, side, cone.is_inside = cone.spectrum, len(cone.spectrum.values), True
    unpack(spectrum, cone.slack)
    spectrum.decompose()
    fill(cone.slopes, 0.0)
    fill(cone.pivots, inf)
    for j in range(side):
        cone.is_inside &= spectrum.values[j] > 0
        for i in range(j + 1):
            fill(cone.mix, 0.0)
            for k in range(side * side):
                a, b = k // side, k % side
                product = spectrum.vectors[i * side + a] * spectrum.vectors[j * side + b]
                cone.mix[spectrum.places[k]] += product if a == b else product * sqrt(0.5)
            curvature = (1 + (i != j)) / (spectrum.values[i] * spectrum.values[j])
            _add_mix(cone, spectrum.places[i * side + j], curvature)
        add_multiple(cone.slopes, -1 / spectrum.values[j], cone.mix)


@entry
def exponential(cone: Cone) -> None:
    """−ln(y ln(z/y) − x) − ln y − ln z, for s = (x, y, z)"""
    x, y, z, mix = cone.slack[0], cone.slack[1], cone.slack[2], cone.mix
    room = y * log(z / y) - x
    cone.is_inside = y > 0 and z > 0 and room > 0
    mix[0], mix[1], mix[2] = 1 / room, (1 - log(z / y)) / room, -y / z / room
    cone.slopes[0], cone.slopes[1], cone.slopes[2] = mix[0], mix[1] - 1 / y, mix[2] - 1 / z
    cone.pivots[0], cone.pivots[1], cone.pivots[2] = inf, -y * y, -z * z
    _add_mix(cone, 0, 1.0)
    mix[0], mix[1], mix[2] = 0.0, 1 / y, -1 / z
    _add_mix(cone, 1, y / room)


@entry
def power(cone: Cone) -> None:
    """−ln(Π x^(2α) − z²) − Σ (1 − α) ln x, for s = (x, z) (Roy and Xiao, 2022)"""
    x, powers, mix, last, mean = cone.slack, cone.powers, cone.mix, len(cone.powers), 1.0
    for i in range(last):
        mean *= x[i] ** powers[i] if x[i] > 0 else 0.0
        mix[i] = 2 * powers[i] / x[i]
    cone.is_inside, room, mix[last] = mean > abs(x[last]), (mean - x[last]) * (mean + x[last]), 0.0
    share = mean**2 / room
    _add_mix(cone, 0, -share)
    for i in range(last):
        mix[i] *= -share
        cone.slopes[i] = mix[i] - (1 - powers[i]) / x[i]
        cone.pivots[i] = -(x[i] ** 2) / (2 * share * powers[i] + 1 - powers[i])
    mix[last] = cone.slopes[last] = 2 * x[last] / room
    cone.pivots[last] = -room / 2
    _add_mix(cone, 1, 1.0)


@entry
def solve(centring: Centring) -> None:
    system, w, last, centring.is_solved = centring.system, centring.w, inf, False
    first, step = system.first_of_tail, system.vector
    for _ in range(centring.most_steps):
        if not _differentiate(centring):
            return
        fill(system.values[system.dense_starts[first] :], 0.0)
        system.decompose()
        copy(step, centring.gradient)
        system.solve()
        decrement = sqrt(abs(dot(step, centring.gradient)))
        for i in range(len(w)):
            if not 0 < system.inverses[first + i] < inf:
                return
        if decrement < _TOLERANCE or last / 2 < decrement < _NEAR:
            centring.is_solved = True
            return
        # Self-concordance keeps a step of this length inside, and makes it a descent.
        add_multiple(w, -1 / (1 + decrement**2 / (1 + decrement)), step)
        last = decrement


@compiled
def _differentiate(centring: Centring) -> bool:
    w, b = centring.w, centring.b
    copy(centring.gradient, centring.pull)
    for k in range(len(centring.cones)):
        cone = centring.cones[k]
        width = len(cone.panel) // len(cone.pivots)
        for i in range(len(cone.slack)):
            cone.slack[i] = b[i] + dot(cone.panel[i * width :], w)
        cone.differentiate()
        if not cone.is_inside:
            return False
        for i in range(len(cone.slack)):
            add_multiple(centring.gradient, cone.slopes[i], cone.panel[i * width :][: len(w)])
        b = b[len(cone.slack) :]
    return True
