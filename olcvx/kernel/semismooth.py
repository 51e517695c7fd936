"""The semismooth Newton method (Qi and Sun, 1993): full steps, which guess the active set anew."""

from numpy import inf, sqrt

from olcvx.kernel.compiling import entry
from olcvx.kernel.conditions import Conditions, Point, restore, right_side, save, take_away
from olcvx.kernel.structs import Routine, Struct
from olcvx.kernel.vectors import dot

_MOST_STEPS = 25
# The method is given up once this many steps in a row fail to halve the error, or it grows so much.
_PATIENCE, _DIVERGENCE = 3, 1e3
# A step that leaves more than this share of the error is no longer converging quadratically.
_SLOW = 0.3
# Where the conditions are singular the error stalls. Below this it still beats a conic solver's.
# Its dual part must then be within the second factor of rounding.
_STALLED, _STALLED_DUAL = 1e-9, 10
# Below this error the active set is taken to be known, and steps are not damped.
_NEAR = 1e-3
# A move of the unknowns that is this short changes no digit that counts.
_SETTLED = 1e-11


class Semismooth(Struct):
    run: Routine
    """Starts from conditions that were evaluated with no smoothing."""
    conditions: Conditions
    tolerance: float
    rounding: float
    """An error at which further steps gain little."""
    damping: float
    """As a share of the error."""
    is_factored: bool
    """Whether the last factorization may serve for the first step."""
    has_converged: bool
    good: Point
    """A point whose error is rounding, in case a further step makes it worse."""


@entry
def run(method: Semismooth) -> None:
    conditions, tolerance = method.conditions, method.tolerance
    before, record, idle, ceiling = inf, inf, 0, _DIVERGENCE * conditions.error + 1
    is_factored, method.is_factored = method.is_factored, False
    move, last_move, most_dual = inf, inf, _STALLED_DUAL * method.rounding
    for _ in range(_MOST_STEPS):
        error = conditions.error
        if before <= method.rounding and not error <= method.rounding:
            restore(conditions, method.good)
            conditions.evaluate()
            method.has_converged = True
            return
        record, idle = (error, 0) if error < 0.5 * record else (record, idle + 1)
        is_stalled = idle > 1 and error <= _STALLED and conditions.dual_error <= most_dual
        method.has_converged = is_stalled or _SLOW * before < error <= method.rounding
        # Rounding in the large entries can hide that the small ones are still converging.
        is_moving = _SETTLED < move < 0.5 * last_move
        if error <= tolerance or (method.has_converged and not is_moving):
            method.has_converged = True
            return
        if not error < ceiling or (idle > _PATIENCE and not method.has_converged):
            return
        if error <= method.rounding:
            save(conditions, method.good)
        # This near the end, the last system still contracts the error enough.
        if not (is_factored or 10 * error**2 < tolerance * before < inf):
            conditions.damping = min(method.damping * error, 1.0) if error > _NEAR else 0.0
            conditions.factor()
        before, is_factored = error, False
        direction = right_side(conditions)
        conditions.system.solve()
        take_away(conditions, 1.0, direction)
        move, last_move = sqrt(dot(conditions.moves, conditions.moves)), move
        conditions.evaluate()
