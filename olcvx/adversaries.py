"""Adversaries for `play`. Each is a function (t, action) -> loss, with t = 1, 2, ….

A random adversary's loss depends on its seed and the round alone, so one adversary can be
played against several learners and show each the same losses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx._util.draws import generator, settled_seed
from olcvx.errors import DeclarationError
from olcvx.expressions.layout import Action
from olcvx.geometry.extent import is_bounded
from olcvx.geometry.geometry import Geometry
from olcvx.regularizers import euclidean
from olcvx.running.play import Adversary
from olcvx.sets.action_set import ActionSet, box

__all__ = ["adaptive", "ftl_trap", "iid", "random_signs"]


def iid(draw: Callable[[np.random.Generator], Any], seed: Any = None) -> Adversary:
    """Independent losses from one distribution.

    Args:
        draw: A function that makes a loss from a NumPy generator.
        seed: Fixes the losses.

    Returns:
        An adversary, for `play`.

    Raises:
        DeclarationError: `draw` is not a function.

    >>> import olcvx as ol
    >>> numbers = iid(lambda rng: ol.SquaredDistance(rng.random()), seed=0)
    >>> ol.play(ol.FTL(ol.box(0, 1)), numbers, rounds=100).regret < 1
    True
    """
    if not callable(draw):
        raise DeclarationError(
            "draw must be a function that makes a loss from a NumPy generator, such as "
            f"lambda rng: rng.random(5); got {type(draw).__name__}."
        )
    settled = settled_seed(seed)
    return lambda t, action: draw(generator(settled, t))


def random_signs(K: ActionSet, seed: Any = None) -> Adversary:
    """Linear costs of ±1 in each entry, against which every learner's regret grows like √T.

    Args:
        K: The action set.
        seed: Fixes the signs.

    Returns:
        An adversary, for `play`.

    Raises:
        DeclarationError: K is not an `ActionSet`.

    >>> import olcvx as ol
    >>> np.abs(random_signs(ol.simplex(3), seed=0)(1, None))
    array([1., 1., 1.])
    """
    layout = _geometry_of(K).K.layout
    return iid(lambda rng: layout.unflatten(rng.choice([-1.0, 1.0], layout.size)), seed)


def ftl_trap(K: ActionSet | None = None) -> Adversary:
    """The costs ½c, −c, +c, −c, …, which send FTL to the wrong end of K in every round.

    c is a direction in which K is wide, with entries at most 1.

    Args:
        K: The action set. Left out, it is [−1, 1], and c is 1.

    Returns:
        An adversary, for `play`.

    Raises:
        DeclarationError: K is not an `ActionSet`.

    >>> import olcvx as ol
    >>> ol.play(ol.FTL(ol.box(-1, 1)), ftl_trap(), rounds=4).losses.round(6) + 0
    array([0., 1., 1., 1.])
    """
    K = box(-1, 1) if K is None else K
    direction, _ = _axis_of(_geometry_of(K))
    return lambda t, action: K.layout.unflatten((0.5 if t == 1 else (-1) ** (t + 1)) * direction)


def adaptive(K: ActionSet) -> Adversary:
    """Linear costs that point from the middle of K to the action, and so charge it the most.

    The largest entry of each cost is 1 in size. The middle never pays more than the action, so
    no learner has negative regret, and one that jumps between extreme points has linear regret.
    On a `PathPolytope`, where a cost may not be negative, the likeliest route's edges cost 1.

    Args:
        K: The action set.

    Returns:
        An adversary, for `play`.

    Raises:
        DeclarationError: K is not an `ActionSet`.

    >>> import olcvx as ol
    >>> adaptive(ol.box([0, 0], [4, 4]))(1, [3, 1.5])
    array([ 1. , -0.5])
    """
    geometry = _geometry_of(K)
    if K.outer_oracle and (against := K.outer_oracle.cost_against):
        return lambda t, action: against(K.layout.flatten(action, "The action"))
    direction, middle = _axis_of(geometry)

    def adversary(t: int, action: Action) -> Action:
        away = K.layout.flatten(action, "The action") - middle
        size = np.abs(away).max()
        is_apart = (np.abs(away) > 1e-7 * (K.units + np.abs(middle))).any()
        return K.layout.unflatten(away / size if is_apart else direction)

    return adversary


def _geometry_of(K: ActionSet) -> Geometry:
    return Geometry(K, None)  # which refuses anything but an ActionSet


def _axis_of(geometry: Geometry) -> tuple[Array, Array]:
    """A direction in which K is wide, and a point well inside K."""
    size = geometry.K.layout.size
    costs = np.random.default_rng(0).normal(size=(8, size)) / geometry.units
    if is_bounded(geometry):
        ends = np.array([[geometry.lowest(c).point, geometry.lowest(-c).point] for c in costs])
    else:
        nearby = Geometry(geometry.K, euclidean)
        ends = np.array([[nearby.step(c).point, nearby.step(-c).point] for c in costs])
    chords = ends[:, 1] - ends[:, 0]
    widest = chords[np.argmax(np.sum(chords**2, axis=1))]
    peak = widest[np.argmax(np.abs(widest))]
    direction = widest / peak + 0.0 if abs(peak) > 1e-12 * geometry.units.min() else np.ones(size)
    return direction, ends.mean(axis=(0, 1))
