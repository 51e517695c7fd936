"""A finished game: what was played and paid, its regret, and the proved bound."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from math import fsum, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx._util.checks import whole_number
from olcvx.errors import InputError, OlcvxError, UnboundedError
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry, cuts_K
from olcvx.learners.parts.inputs import flat_in_order
from olcvx.losses.hindsight import Hindsight
from olcvx.losses.labels import as_pandas, is_pandas, rows_of
from olcvx.running import run_views
from olcvx.running.record import Record
from olcvx.running.streams import rows_of_dict
from olcvx.storage.stateful import family, optional, parameters_of

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """The result of `play`. Row i of `actions` and `losses` is round i + 1.

    A run never changes, whatever happens later to the learner or to K's Parameters.

    Attributes:
        learner: A copy of the learner as it stood after the last round.
        K: Its action set.
        rounds: How many rounds were played.
        set_moved: Whether a Parameter of K changed during the run. See `comparator`.
        record: The rounds as flat vectors, which the pictures and proofs read.

    >>> import olcvx as ol
    >>> ol.play(ol.FTL(ol.box(-1, 1)), [0.5, -1, 1, -1, 1])
    FTL over 5 rounds
      total loss   4
      best loss    -0.5
      regret       4.5, against the best fixed action
      bound        8.5
      best action  -1
    """

    def __init__(self, record: Record, whole: "Run | None" = None) -> None:
        if whole is None:
            record.close()
        self.record, self._whole = record, whole
        # The record's own copy settles the bound, since this one may be played further.
        self.learner = copy.copy(record.end)
        self.K = self.learner.K
        self.rounds = record.rounds
        if whole is None:
            self._values = self._parameter_values()
        if whole is None and self._values:
            self._settle()
        self.set_moved = record.set_moved

    def _parameter_values(self) -> list[Any]:
        learners = family(self.record.end)
        return [np.array(each.value) for learner in learners for each in parameters_of(learner)]

    def _settle(self) -> None:
        """Work out what needs the learner's own geometry, before the Parameters change."""
        with suppress(OlcvxError):
            self.record.watch_set()
            self.record.start.protocol.follow_parameters()
            self.record.end.protocol.follow_parameters()
            self._bound_curve, self._hindsight  # noqa: B018
        vars(self).setdefault("_bound_curve", None)

    @property
    def actions(self) -> Action:
        """What was played in each round, before that round's loss was seen."""
        return self.K.layout.unflatten(np.array(self.record.actions))

    @property
    def losses(self) -> Array:
        """What was paid in each round."""
        len(self.record.functions)  # which refuses if they were not kept
        return np.array(self.record.paid)

    @property
    def total_loss(self) -> float:
        """What was paid in all."""
        return self.record.totals.paid + self.record.totals.rounding

    @property
    def comparator(self) -> str:
        """What `regret` compares with, in words."""
        name = optional(self.record.end, "comparator_name", "the best fixed action")
        if self._within_budget:
            name += ", within budget"
        elif self.record.totals.ledger:
            name += ", though no action keeps the budget"
        if cuts_K(self.record.geometry):
            name += " within the regularizer's domain, which is only part of K"
        if self.set_moved:
            name += " in K as it stood at the end (K moved during the run)"
        return name

    @cached_property
    def _within_budget(self) -> Geometry | None:
        return self.record.within_budget() if self.record.totals.ledger else None

    @cached_property
    def _hindsight(self) -> tuple[Array, float]:
        record = self.record
        if self._whole and (among := optional(record.end, "comparator_losses")):
            best, least = among(record.functions)
            return best, float(least[-1])
        if best_since := optional(record.end, "best_since"):
            return best_since(record.start)
        near = None if record.set_moved or self._within_budget else record.last_action
        best = Hindsight(self._within_budget or record.geometry).best(record.total, near=near).point
        return best, record.total.value(best)

    @property
    def _best(self) -> Array:
        return self._hindsight[0]

    @property
    def best_action(self) -> Action:
        """The best fixed action in hindsight, over K within the regularizer's domain."""
        return self.K.layout.unflatten(self._best)

    @property
    def best_loss(self) -> float:
        """The total loss of `best_action`."""
        return self._hindsight[1]

    @property
    def regret(self) -> float:
        """The total loss, less that of the best fixed action."""
        return self.total_loss - self.best_loss

    def regret_against(self, u: Any) -> float:
        """The total loss, less that of a comparator, which need not lie in K.

        `u` is one action, played in every round. Or it moves: it has one action for each round,
        as `actions` has, or is a function of the round t = 1, 2, ….

        >>> import olcvx as ol
        >>> run = ol.play(ol.RFTL(ol.box(-1, 1), ol.euclidean, eta=1), [1, 1, -1])
        >>> round(run.regret_against(0), 4) + 0, round(run.regret_against([-1, -1, 1]), 4)
        (0.0, 3.0)
        """
        points = self._points(u)
        if points.ndim == 1:
            return self.total_loss - self.record.total.value(points)
        pairs = zip(self.record.functions, points, strict=True)
        return self.total_loss - fsum(loss.value(point) for loss, point in pairs)

    def bound_against(self, u: Any) -> float | None:
        """A proved upper bound on `regret_against(u)`, or None if nothing is proved.

        `u` must lie in K. Against one that moves, the greedy `PrimalDual` has a bound, and so has
        a learner that holds one.

        >>> import olcvx as ol
        >>> run = ol.play(ol.GradientDescent(ol.box(-1, 1), eta=1), [1, 1, -1])
        >>> round(run.regret_against([-1, -1, 1]), 4), round(run.bound_against([-1, -1, 1]), 4)
        (3.0, 3.5)
        """
        points = self._points(u)
        K, (distinct, rows) = self.record.geometry.K, _distinct(points)
        for point, row in zip(distinct, rows, strict=True):
            if not K.contains(K.layout.unflatten(point)):
                where = f" for round {row + 1}" if points.ndim == 2 else ""
                raise InputError(f"u{where} lies outside K, and a bound compares with points of K.")
        curve = self._bound_against(distinct[0] if len(distinct) == 1 else points)
        return None if curve is None else float(curve[-1])

    def between(self, first: int, last: int) -> "Run":
        """The rounds from `first` to `last`, both included, as a run with its own best action.

        Its `learner` is still the one from the end of the whole game.

        >>> import olcvx as ol
        >>> run = ol.play(ol.FTL(ol.box(-1, 1)), [1, 1, 1, -1, -1])
        >>> round(run.regret, 6), round(run.between(4, 5).regret, 6)
        (1.0, 4.0)
        """
        first, last = whole_number(first, "first"), whole_number(last, "last")
        if not first <= last <= self.rounds:
            raise InputError(
                f"between needs 1 <= first <= last <= {self.rounds:,}; got {first} and {last}."
            )
        return Run(self.record.part(first - 1, last), self._whole or self)

    def _points(self, u: Any) -> Array:
        """A comparator as one flat action, or a row for each round."""
        u = as_pandas(u)
        return np.array(list(self._path(u))) if self._is_moving(u) else self._flat(u, "u")

    def _is_moving(self, u: Any) -> bool:
        layout = self.K.layout
        if callable(u) or isinstance(u, Iterator):
            return True
        if layout.names is None:
            return _has_rounds(u, layout.shapes[0])
        if isinstance(u, Mapping):
            parts = zip(layout.names, layout.shapes, strict=True)
            return any(_has_rounds(u.get(name), shape) for name, shape in parts)
        return isinstance(u, list | tuple) or (is_pandas(u) and u.ndim == 2)

    def _path(self, u: Any) -> Iterator[Array]:
        if callable(u):
            return (self._flat(u(t), f"u({t})") for t in range(1, self.rounds + 1))
        if isinstance(u, Mapping):
            u = rows_of_dict(u, self.K.layout, "u")
        rows = list(rows_of(u))
        if len(rows) != self.rounds:
            raise InputError(
                f"u has {len(rows):,} actions, but the run has {self.rounds:,} rounds. "
                "Give one action, or one for each round."
            )
        return (self._flat(row, f"u for round {t}") for t, row in enumerate(rows, 1))

    def _flat(self, action: Action, what: str) -> Array:
        return flat_in_order(self.K, action, self.record.end.protocol.labels, what)

    @property
    def curve_rounds(self) -> Indices:
        """The round of each entry of the curves: every round, or a few if the run streamed."""
        return self.record.curves().rounds

    @property
    def regret_curve(self) -> Array:
        """The regret against `best_action` after each round."""
        return self._regret_curve.copy()

    @cached_property
    def _regret_curve(self) -> Array:
        return self.record.regret_curve(self._best)

    @property
    def prefix_regret_curve(self) -> Array:
        """The regret after each round against the best action for the rounds up to it.

        It is what `regret` would have been had the run stopped there, in K as it stood at the
        end, and infinite while no action is best. It costs a hindsight problem for each round.
        """
        return self.record.curves().paid - self._least_losses

    @cached_property
    def _least_losses(self) -> Array:
        record = self.record
        if among := optional(record.end, "comparator_losses"):
            return among(record.functions)[1]
        hindsight, near, least = Hindsight(self._within_budget or record.geometry), None, []
        for total in record.sums():
            try:
                near = hindsight.best(total, near=near).point
                least.append(total.value(near))
            except UnboundedError:
                least.append(-np.inf)
        return np.array(least)

    def _bound_against(self, points: Array) -> Array | None:
        record = self.record
        if self._whole is not None:
            return Run._bound_on_part(self._whole, record.skipped, self.rounds, points)
        if not all(map(np.array_equal, self._parameter_values(), self._values)):
            return None  # the learner's steps are no longer those of the run
        if (curve := record.bound_curve(points)) is None:
            return None
        # Regret is a difference of long sums, and a tight bound has to allow for their rounding.
        volume = record.curves().volume
        compared = record.total.value(points) if points.ndim == 1 else volume[-1] + curve[-1]
        curve = curve + 1e-14 * (volume + abs(compared))
        return curve if np.isfinite(curve).all() else None

    def _bound_on_part(self, skipped: int, rounds: int, points: Array) -> Array | None:
        """The bound up to a round, less the regret before the part, bounds the regret in it."""
        path = np.empty((self.rounds, self.K.layout.size))
        path[skipped : skipped + rounds] = points
        path[:skipped], path[skipped + rounds :] = path[skipped], path[skipped + rounds - 1]
        if skipped:  # the less this comparator loses early, the less there is to take away
            with suppress(UnboundedError):
                path[:skipped] = self.K.layout.flatten(self.between(1, skipped).best_action)
        curves = []
        for u in [path] if points.ndim == 2 else [path, points]:
            if (curve := self._bound_against(u)) is not None:
                earlier = self.record.regret_curve(u)[skipped - 1] if skipped else 0.0
                curves.append(curve[skipped : skipped + rounds] - earlier)
        found = np.min(curves, axis=0) if curves else None
        return found if found is not None and np.isfinite(found).all() else None

    @cached_property
    def _bound_curve(self) -> Array | None:
        if np.isnan(self.record.end.bound_entry().stability):
            return None
        try:
            return self._bound_against(self._best)
        except UnboundedError:
            return None

    @property
    def bound_curve(self) -> Array | None:
        """A proved upper bound on each entry of `regret_curve`, or None if nothing is proved."""
        return None if self._bound_curve is None else self._bound_curve.copy()

    @cached_property
    def bound(self) -> float | None:
        """A proved upper bound on `regret`, or None if nothing is proved."""
        curve = self.bound_curve
        return None if curve is None else float(curve[-1])

    def to_frame(self) -> "pd.DataFrame":
        """A row for each round: the action's entries, then `loss`, `regret` and `bound`.

        Rows and columns keep the index and labels of losses that were pandas objects. A run that
        streamed has only `regret` and `bound`, at `curve_rounds`.
        """
        return run_views.frame(self)

    def plot(self, **options: Any) -> Any:
        """Draw the regret under its bound. The options are those of `plot_regret`."""
        from olcvx.plots import plot_regret

        return plot_regret(self, **options)

    def audit(self, **options: Any) -> Any:
        """The proof of the bound beside this run. The options are those of `bounds.audit`."""
        from olcvx.bounds import audit

        return audit(self, **options)

    def animate(self, *arguments: Any, **options: Any) -> Any:
        """Step through the rounds with a slider, in a notebook or as one HTML file.

        Args:
            *arguments: The path of an .html file to save the page to, if any.
            **options: `frames`, the most rounds to show, which is 120 by default.
        """
        from olcvx.plots import animate

        return animate(self, *arguments, **options)

    def __repr__(self) -> str:
        return run_views.text(self)

    def _repr_html_(self) -> str:
        return run_views.html(self)


def _distinct(points: Array) -> tuple[Array, Indices]:
    """The rows that differ from the one before, and where they are."""
    points = np.atleast_2d(points)
    rows = np.flatnonzero(np.append(True, np.diff(points, axis=0).any(axis=1)))
    return points[rows], rows


def _has_rounds(value: Any, shape: tuple[int, ...]) -> bool:
    """Whether `value` holds a row for each round, and not one array of this shape."""
    try:
        found = np.shape(value)
    except ValueError:  # rows of different lengths, which `flatten` will name
        return False
    return prod(found) > 1 if prod(shape) == 1 else len(found) > len(shape)
