"""Read what a user hands a learner, and keep pandas labels on the way in and out."""

from math import isfinite
from typing import Any

import numpy as np

from olcvx._util.arrays import Array, as_array, require_finite
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry
from olcvx.losses import Loss
from olcvx.losses.labels import Labels, by_key
from olcvx.regularizers import euclidean
from olcvx.sets.action_set import ActionSet

# As a share of each entry's size. It lets in the answer of any solver at its default accuracy.
_OUTSIDE = 1e-4


def checked_action(K: ActionSet, action: Any, what: str) -> Array:
    """A new flat vector from what a learner returned, which may be a list, or change later."""
    flat = as_array(action, what).reshape(-1)
    if flat.size != K.layout.size:
        raise InputError(f"{what} has {flat.size} entries, but x has {K.layout.size}.")
    require_finite(flat, what)
    if K.contains(K.layout.unflatten(flat)):
        return flat
    nearest = Geometry(K, euclidean).step(-flat).point
    if (np.abs(flat - nearest) <= _OUTSIDE * np.maximum(K.units, np.abs(nearest))).all():
        return flat
    shown, near = (np.array2string(x, precision=6, threshold=8) for x in (flat, nearest))
    raise InputError(f"{what}, {shown}, lies outside K. The nearest point of K is {near}.")


def flat_in_order(K: ActionSet, action: Action, known: Labels | None, what: str) -> Array:
    """An action as a flat vector, with its entries in the order of the known labels."""
    action = by_key(K.layout, action)
    flat, given = K.layout.flatten(action, what), Labels.of(action)
    order = known.order_of(given, K.layout) if known and given else None
    return flat if order is None else flat[order]


def labelled(action: Action, labels: Labels | None, K: ActionSet) -> Any:
    """An action as a Series or a DataFrame; or a dict, with one for each part that has labels."""
    import pandas as pd

    def with_axes(part: Any, axes: Any) -> Any:
        if not axes or tuple(map(len, axes)) != part.shape:
            return part
        return (pd.Series if part.ndim == 1 else pd.DataFrame)(part, *map(pd.Index, axes))

    if K.layout.names is not None:
        axes = labels.axes if labels else {}
        return {key: with_axes(part, axes.get(key)) for key, part in action.items()}
    if labels is not None:
        return with_axes(action, labels.axes.get(None))
    if K.entry_names is not None:
        return with_axes(action, [list(K.entry_names)])
    if action.ndim not in (1, 2):
        raise InputError(f"pandas cannot label an action of shape {action.shape}.")
    return with_axes(action, list(map(range, action.shape)))


def starting_point(K: ActionSet, start: Action) -> Array:
    flat = K.layout.flatten(start, "start")
    if not K.contains(start):
        raise DeclarationError("start lies outside K. Give a point of K, or leave it out.")
    return flat


def finite_value(loss: Loss, action: Array) -> float:
    if not isfinite(paid := loss.value(action)):
        raise InputError(
            f"The {type(loss).__name__} is NaN or infinite at the action played. "
            "Check its data, and keep K strictly inside its domain."
        )
    return paid
