"""What the geometries of one declaration have in common, so that only the first pays for it."""

import threading
from typing import Any

import cvxpy as cp

from olcvx.expressions import trees
from olcvx.geometry.checks import Checks
from olcvx.geometry.dispatch import Forced
from olcvx.geometry.frames import Frames
from olcvx.sets.action_set import ActionSet
from olcvx.solvers.conic.backends import backend_named
from olcvx.solvers.reading.model import Declaration

# How many of its latest declarations a set keeps.
_KEPT = 8
_LOOKING_UP = threading.Lock()


class Shared:
    """The compiled declaration and its measurements. Warm starts are each geometry's own."""

    def __init__(self, given: Declaration, forced: Forced) -> None:
        self.given, self.forced = given, forced
        self.lock = threading.RLock()
        has_powers = forced.solver is None or "p3d" in backend_named(forced.solver).cones
        self.frames = Frames(given, exact_powers=has_powers)
        self.checks = Checks(given)
        self.auxiliary: Any = None
        """A stepper that takes the probing and measuring steps, which then disturb no other."""
        self.measured: dict[Any, tuple[int, Any]] = {}
        """Each measurement, with that stepper's version when it was taken."""


def shared_by(
    K: ActionSet, R: cp.Expression | None, penalty: cp.Expression | None, forced: Forced
) -> Shared:
    # The constraints are in the key since a Constant can hold an array that the user changes.
    key = (
        forced,
        trees.signature(K.constraints),
        *(trees.signature([t] * (t is not None)) for t in (R, penalty)),
    )
    with _LOOKING_UP:
        shared = K.compiled.pop(key, None) or Shared(Declaration(K, R, penalty), forced)
        K.compiled[key] = shared
        if len(K.compiled) > _KEPT:
            del K.compiled[next(iter(K.compiled))]
    return shared
