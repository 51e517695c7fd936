"""A set's linear oracle: a quick way to a point with the least linear cost."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, SolveError, UnboundedError, warn
from olcvx.expressions.layout import Action

if TYPE_CHECKING:
    from olcvx.sets.action_set import ActionSet

NOT_LEAST = (
    "The oracle is wrong: for one cost it returned a point that costs more than another of its "
    "own answers. It must return a point with exactly the least cost, or None."
)
OUTSIDE = (
    "The oracle is wrong: it returned a point that breaks K's constraints. "
    "It must return a point of K, or None."
)
_PROBES = 12
# As shares of a cost's size: a solver's inaccuracy, and what an exact oracle may round by.
_INACCURACY, _ROUNDING = 1e-6, 1e-9


class Found(NamedTuple):
    """An oracle's answer, and a lower bound on the least cost."""

    point: Array
    floor: float


class Pool(NamedTuple):
    """Some answers of an oracle, as rows, with the shares in which a step mixes them."""

    points: Array
    shares: Array
    credit: float
    """How many calls of the oracle the steps have saved up."""
    values: Array
    """The values of K's Parameters at which the points were found."""

    def funded(self, oracle: "Oracle") -> "Pool":
        """The pool with one more round's calls of its oracle."""
        return self._replace(credit=self.credit + oracle.calls_per_round)

    def after(self, point: Array) -> "Pool":
        """The pool after one more call, which gave this answer."""
        if (self.points == point).all(axis=1).any():
            return self._replace(credit=self.credit - 1)
        points, shares = np.vstack([self.points, point]), np.append(self.shares, 0.0)
        return Pool(points, shares, self.credit - 1, self.values)


class Oracle(ABC):
    """Minimizes linear costs over a set, on flat vectors.

    `ActionSet` makes one from a plain function. A subclass may also bring methods that use what
    it knows of the set, as Dijkstra's does.
    """

    is_bounded = False
    """Whether the set is known to be bounded."""
    cost_against: Callable[[Array], Array] | None = None
    """Makes a cost that weighs most on a point, where the set does not take every cost."""
    calls_per_round, most_credit = 2.5, 100.0
    """How often a learner's steps may call it on average, and how many calls they may save up."""

    @abstractmethod
    def lowest(self, cost: Array) -> Array | None:
        """A point with the least cost, or None to decline."""

    def ask(self, cost: Array) -> Found:
        """What `lowest` gives, for a set that is known by nothing else."""
        if (point := self.lowest(cost)) is None:
            raise SolveError(
                "The oracle declined a cost, and K's constraints do not say what K is without it. "
                "Have it take costs of either sign, or write out the constraints."
            )
        return Found(point, float(cost @ point))

    def where(self, x: Any, rules: Sequence[cp.Constraint]) -> "Oracle | None":
        """The oracle of the part of the set that obeys these rules too, if it has one."""
        return None

    def in_units(self, units: Array) -> "Oracle":
        """The oracle of the same set in z = x / units."""
        return self if (units == 1).all() else _Rescaled(self, units)

    def working_set(self, model: Any) -> Any:
        """A working set to use in place of the one on vertices, or None."""
        return None

    def own_method(self, model: Any) -> Any:
        """A method for this very regularizer, to try before any other; or None."""
        return None

    def entropy_weight(self, model: Any) -> float | None:
        """w, if R is w times the negative entropy of the vertex that a point draws."""
        return None

    @property
    def confines(self) -> bool:
        """Whether the set is only the hull of the answers, and its constraints allow more."""
        return False


class _Rescaled(Oracle):
    def __init__(self, oracle: Oracle, units: Array) -> None:
        self._oracle, self._units, self.is_bounded = oracle, units, oracle.is_bounded

    @property
    def confines(self) -> bool:
        return self._oracle.confines

    def lowest(self, cost: Array) -> Array | None:
        point = self._oracle.lowest(cost / self._units)
        return None if point is None else point / self._units


class FunctionOracle(Oracle):
    """A user's `oracle(cost)`, which takes and returns arrays shaped like x.

    `declared` is the set without it.
    """

    def __init__(self, function: Callable[[Action], Action | None], declared: "ActionSet") -> None:
        if not callable(function):
            raise DeclarationError(
                "oracle must be a function from a cost to a point of K with the least such cost; "
                f"got {type(function).__name__}."
            )
        self._function, self._declared, self._layout = function, declared, declared.layout

    def lowest(self, cost: Array) -> Array | None:
        answer = self._function(self._layout.unflatten(cost))
        return None if answer is None else self._layout.flatten(answer, "The oracle's answer")

    def ask(self, cost: Array) -> Found:
        found, K = super().ask(cost), self._declared
        if K.constraints and not K.contains(self._layout.unflatten(found.point)):
            raise DeclarationError(OUTSIDE)
        return found

    @cached_property
    def confines(self) -> bool:
        """Try the oracle against the constraints on a few costs, and refuse one that is wrong."""
        K, layout = self._declared, self._layout
        costs = np.random.default_rng(0).normal(size=(_PROBES, layout.size))
        costs[::3] = np.abs(costs[::3])  # some oracles take no other kind
        asked = [(cost, point) for cost in costs if (point := self.lowest(cost)) is not None]
        if not asked:
            return not K.constraints
        points = [point for _, point in asked]
        if not all(K.contains(layout.unflatten(point)) for point in points):
            raise DeclarationError(OUTSIDE)
        is_narrower, middle = False, np.mean(points, axis=0)
        for cost, point in asked:
            try:
                rival = K.geometry.lowest(cost).point
            except UnboundedError:
                is_narrower = True
                continue
            if cost @ (point - rival) > _INACCURACY * (
                np.abs(cost) @ (np.abs(point) + np.abs(rival))
            ):
                is_narrower = True
                # An oracle that only missed the better point is likely to find it when led there.
                found = self.lowest(middle - rival)
                points += [] if found is None else [found]
        table = np.array(points)
        for cost, point in asked:
            if (table @ cost).min() < cost @ point - _ROUNDING * (np.abs(cost) @ np.abs(point)):
                raise DeclarationError(NOT_LEAST)
        if is_narrower and len(asked) > _PROBES / 2 and not np.ptp(table, axis=0).any():
            raise DeclarationError(
                "The oracle is wrong: it returns the same point whatever the cost. "
                "It must return a point with the least cost, or None."
            )
        if is_narrower and K.constraints:
            warn(
                "K's constraints allow points that cost less than the oracle's answers, so K is "
                "taken to be the hull of those answers. If that is meant, leave the constraints "
                "out: ActionSet(x, oracle=...). If it is not, the oracle is wrong."
            )
        return is_narrower
