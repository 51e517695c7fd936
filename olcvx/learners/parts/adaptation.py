"""Carry a regularized learner's state into a new declaration."""

from math import sqrt
from typing import Any

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.geometry.geometry import Geometry
from olcvx.geometry.span import hull_of
from olcvx.learners.parts.outliers import Guard
from olcvx.learners.parts.rates import Given, Tuned

# The search for a new entry's cost ends after this many doublings, and then halvings.
_DOUBLINGS, _HALVINGS = 80, 50
# The first cost that is tried, and how nearly the new entries must start at x_1, as shares.
_FIRST_SHIFT, _TOLERANCE = 1e-6, 1e-9


def neutral_costs(geometry: Geometry, costs: Array, point: Array, is_new: Mask) -> Array:
    """The costs, with each new entry at what K's equations say the learner paid for its like.

    On a simplex that is the mean cost under `point`, and in a box it is 0.
    """
    normals, weights = geometry.measured(hull_of).normals, np.sqrt(np.abs(point[~is_new]))
    if not len(normals):
        return costs
    weights = weights if weights.any() else weights + 1
    prices = np.linalg.lstsq((normals[:, ~is_new] * weights).T, costs[~is_new] * weights)[0]
    return np.where(is_new, prices @ normals, costs)


def adapted(learner: Any, state: Any, fresh: Any, is_new: Mask) -> Any:
    """The state with the new declaration's rate, and with each new entry where x_1 has it."""
    driver, rate, weight = learner.protocol.driver, fresh.rate, state.weight
    if isinstance(rate, Given):
        weight = rate.after(0.0, 0.0, max(learner.rounds, 1))
    elif isinstance(rate, Tuned) and isinstance(state.rate, Tuned):
        weight *= sqrt(state.rate.scale / rate.scale)
    total, level, point = state.total, state.level, (state.leader or state.step or fresh.step).point
    if driver.form == "greedy" and state.weight:
        total = total * (weight / state.weight)  # it is a multiple of the dual point
    if is_new.any():
        total = neutral_costs(learner.geometry, total, point, is_new)
        level = neutral_costs(learner.geometry, level + 0 * total, point, is_new)
    anew = dict.fromkeys(["step", "hint", "slope", "opening", "restart"])
    anew |= {"last_gradient": None} if is_new.any() else {}
    state = state.replace(total=total, level=level, rate=rate, weight=weight, **anew)
    state = driver.moved(state.replace(guard=Guard(), distances=(), is_overtaken=False))
    if is_new.any() and (weight or driver.form == "proximal"):
        state = _with_new_entries_at_start(learner, state, is_new)
    return state.replace(step=driver.leader(learner, state))


def _with_new_entries_at_start(learner: Any, state: Any, is_new: Mask) -> Any:
    """Shift the new entries' costs, by bisection, until the leader holds what x_1 does of them."""
    driver = learner.protocol.driver
    wanted = driver.minimizer.centre.point[is_new].sum()

    def shifted(shift: float) -> Any:
        return state.replace(total=state.total + shift * is_new)

    def surplus(shift: float) -> float:
        return float(driver.leader(learner, shifted(shift)).point[is_new].sum() - wanted)

    first, tolerance = surplus(0.0), _TOLERANCE * learner.geometry.units[is_new].sum()
    if abs(first) <= tolerance or not state.total.any():
        return state
    near, far = 0.0, np.sign(first) * _FIRST_SHIFT * np.abs(state.total).max()
    for _ in range(_DOUBLINGS):
        if np.sign(first) * surplus(far) <= tolerance:
            break
        near, far = far, 2 * far
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        near, far = (
            (near, middle) if np.sign(first) * surplus(middle) <= tolerance else (middle, far)
        )
    return shifted(far)
