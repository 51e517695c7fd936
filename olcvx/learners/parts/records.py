"""What a learner tells of a round, and of its bound."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array
from olcvx.solvers.base import Step
from olcvx.storage import storable


@storable
class Round(NamedTuple):
    """One round, as `Learner.play_round` returns it."""

    number: int
    """1 for the learner's first round. A deferred round's ticket is its number."""
    action: Array
    """What was played, as a flat vector."""
    loss: Any
    """The `Loss` as the learner read it, or None while it is awaited."""
    fee: float = 0.0
    """What the action cost beyond its loss, such as for switching. No comparator pays it."""
    is_late: bool = False
    note: Any = None
    """What `postpone` returned, if the round was deferred."""
    spends: Any = None
    """The round's `Spends`, if the learner has budgets."""
    spend: Any = None
    """What was given as the spend, to `update` or to `defer`."""
    choice: Any = None
    """On a discrete K, the outermost learner's `Choice`. Its hooks have the mean as `action`."""


class Objective(NamedTuple):
    """cost·x + weight·R(x) + penalties·penalty(x) + ½ xᵀ·metric·x, to be minimized over K.

    Args:
        cost: A flat vector.
        weight: The weight on R, which is 1/η.
        penalties: How many times the penalty counts.
        metric: A positive semidefinite matrix, or the diagonal of one.

    >>> Objective(cost=np.ones(2), weight=10.0).penalties
    0.0
    """

    cost: Array
    weight: float
    penalties: float = 0.0
    metric: Array | None = None


class Entry(NamedTuple):
    """What a `Run` keeps of a learner after each loss. The bound is stability + weight·size(u)."""

    stability: float
    """NaN if nothing is proved."""
    weight: float = 0.0
    objective: Objective | None = None
    """What the next action minimizes, where x is small enough to be drawn."""
    step: Step | None = None
    """The step that the loss was learned from, if a moving comparator needs it."""
    members: tuple["Entry", ...] = ()
    slope: Array | None = None
    """The bound also has slope·u, as for the parts of outliers that were not learned."""
    restarts: int = 0
    """How many times the learner has dropped what it had learned."""
    surplus: float = 0.0
    """What the draws on a discrete K have cost beyond their means."""


class ComparatorTerm(NamedTuple):
    """What a comparator adds to a learner's bound: weight·size + offset.

    Where R has no finite value at the comparator, the term is that of a point `instead`, and
    the bound grows by what that point loses to the comparator.
    """

    size: float
    offset: float = 0.0
    instead: Array | None = None


class Comparator(NamedTuple):
    """A fixed action, or a row for each loss in the order of their arrival."""

    points: Array
    regret_to: Callable[[Array], Array] | None = None
    """The regret against any fixed action, after each of the losses."""

    @property
    def moves(self) -> bool:
        return self.points.ndim == 2


def stability_since(entries: Sequence[Entry]) -> Array:
    """How far the stability has risen from the first entry to each of the others."""
    return np.array([entry.stability for entry in entries[1:]]) - entries[0].stability
