"""What a learner minimized after each round of a run, from the run's record."""

import copy
from contextlib import suppress

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import OlcvxError, UnboundedError
from olcvx.expressions import trees
from olcvx.geometry.geometry import Geometry, is_R_in_x
from olcvx.learners.parts.records import Objective
from olcvx.losses import Loss
from olcvx.plots.levels import Mesh, value_at
from olcvx.plots.plane import Plane
from olcvx.running.run import Run
from olcvx.sets.action_set import ActionSet


def actions_of(run: Run) -> Array:
    """The flat actions, and then the one that would come next, if there is one."""
    actions = np.array(run.record.actions)
    # It would be the action for another K or R if a Parameter has changed since the run.
    if run.record.is_current and run.record.numbers[-1] == run.record.end.rounds:
        with suppress(OlcvxError):
            return np.vstack([actions, copy.copy(run.record.end).protocol.flat_action()])
    return actions


def best_of(run: Run) -> Array:
    """The best fixed action as a list of one, or of none if the losses fall without limit."""
    try:
        return run.K.layout.flatten(run.best_action)[None]
    except UnboundedError:
        return np.zeros((0, run.K.layout.size))


def regularized(run: Run, rounds: set[int], actions: Array) -> dict[int, Objective] | None:
    """The objective that follows each of these rounds, where round 0 is the start of the run.

    It is None unless each one is least at the action that was played next, as it need not be for
    a subclass of RFTL or after a Parameter has changed.
    """
    entries, geometry = run.record.entries, run.record.geometry
    if geometry.penalty is not None or not is_R_in_x(geometry) or geometry.R is None:
        return None
    tolerance = 1e-3 * np.ptp(actions, axis=0).max() + 1e-5 * np.abs(actions).max() + 1e-7
    found = {}
    with suppress(OlcvxError):
        for t in sorted(rounds):
            if (objective := entries[t].objective) is None:
                return None
            found[t] = objective
            cost, weight, *_ = objective
            if t < len(actions) and (weight or cost.any()):
                error = geometry.step(cost, weight=weight).point - actions[t]
                # With no weight on R, many points may be least.
                miss = np.abs(error).max() if weight else abs(cost @ error) / np.abs(cost).sum()
                if miss > tolerance:
                    return None
        return found
    return None


class FreeMinimum:
    """The point y of the plane at which an objective is least, with K left out.

    In the whole space that is ∇R(y) = −cost / weight. Where K fills a plane of a larger space, it
    is the Bregman projection of that point on the plane, which has the same projection on K.
    """

    def __init__(self, geometry: Geometry, plane: Plane) -> None:
        layout = geometry.K.layout
        # A new variable, since attributes such as nonneg are part of K.
        x = cp.Variable(layout.size)
        parts = [
            cp.reshape(x[part], variable.shape, order="C")
            for variable, part in zip(layout.variables, layout.slices, strict=True)
        ]
        (R,) = trees.substitute([geometry.R], zip(layout.variables, parts, strict=True))
        rules = [] if layout.size == 2 else [x == plane.origin + plane.basis @ cp.Variable(2)]
        self._geometry: Geometry | None = None
        with suppress(OlcvxError):  # R may be convex only for the declared signs
            self._geometry = Geometry(ActionSet(x, rules), R)

    def __call__(self, objective: Objective) -> Array | None:
        """The flat point, or None where ∇R never takes the value that is needed."""
        if self._geometry is not None and objective.weight > 0:
            with suppress(OlcvxError):
                return self._geometry.step(objective.cost, weight=objective.weight).point
        return None


def loss_on(mesh: Mesh, loss: Loss) -> Array:
    """The loss at each point of the mesh."""
    return loss._values_at_(mesh.actions) if loss._has_quick_values_ else mesh.values(loss.value)


def R_at(geometry: Geometry, action: Array) -> float:
    """R at a flat point, or NaN outside its domain."""
    return value_at(lambda x: geometry.value_at(x, "x"), action)
