"""Lend a regularized learner's state to the kernel, for a stretch of common rounds.

Meanwhile the protocol has no `own` and no `book`. Whatever asks for either ends the stretch, and
gets the immutable values that the driver would have made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import inf, isnan, nan
from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import OlcvxError
from olcvx.kernel import rounds
from olcvx.learners.parts.driver import OUTGROWN, VALUE_ROUNDING
from olcvx.learners.parts.guarantee import DRAWN_ENTRIES, entry_of
from olcvx.learners.parts.minimizer import DROWNING_RATIO, PROJECTION_ROUNDING
from olcvx.learners.parts.outliers import OUTLIER_RATIO, Guard
from olcvx.learners.parts.rates import Given, Tuned
from olcvx.learners.parts.records import Entry, Objective, Round
from olcvx.losses import Linear
from olcvx.solvers.base import Step
from olcvx.storage.stateful import saved_attributes

_HOOKS = (
    *("next_action", "read_loss", "observe", "learn", "objective", "advance"),
    *("fee_for", "bound_entry", "update", "children", "parameters_moved"),
)
_FLOAT = np.dtype(float)
# Past this many entries K's equations may be too many for its hull to show them.
_KNOWN_HULL = 2_000
# After a stretch of no rounds, the wait for the next doubles up to this many rounds.
_LONGEST_WAIT = 64


def compiled_rule(advance: Any) -> Any:
    """Mark an `advance` that the kernel repeats: RFTL's, or mirror descent's."""
    advance.is_compiled = True
    return advance


@cache
def _is_plain(kind: Any) -> bool:
    """Whether a class defines no hook but those of the class whose `advance` is compiled."""
    owner = next((base for base in kind.__mro__ if "advance" in vars(base)), None)
    is_compiled = owner is not None and hasattr(owner.advance, "is_compiled")
    return is_compiled and all(getattr(kind, hook) is getattr(owner, hook) for hook in _HOOKS)


def stretch_of(protocol: Any) -> "CommonRounds | None":
    """The stretch in hand, or a new one if the learner's next round can be a common one."""
    if protocol.stretch is None and protocol.compiled is not False:
        if protocol.compiled is None and protocol.book.rounds:
            if not _has_common_rounds(protocol):
                protocol.compiled = False
            elif protocol.driver.minimizer.geometry.compiled():
                protocol.compiled = CommonRounds(protocol)
        if protocol.compiled:
            protocol.compiled.begin()
    return protocol.stretch


def _has_common_rounds(protocol: Any) -> bool:
    driver, learner = protocol.driver, protocol.learner
    kind: Any = type(learner)
    if driver is None or not _is_plain(kind) or saved_attributes(learner):
        return False
    rate, K = protocol.own.rate, learner.K
    is_steady = isinstance(rate, Tuned) or (isinstance(rate, Given) and not callable(rate.eta))
    has_options = driver.hints is not None or driver.forgetting < 1 or driver.minimizer.penalty
    return (
        is_steady
        and K.layout.names is None
        and K.oracle is None
        and not K.is_discrete
        and not has_options
    )


@dataclass
class _Entries(Sequence[Entry]):
    """The entries of some rounds, each made when it is read, which takes as long as its round."""

    like: Entry
    stabilities: Array
    weights: Array
    totals: Array | None
    steps: tuple[Array, Array, Array, Array] | None

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, row: Any) -> Any:
        weight = self.weights.item(row)
        objective = None if self.totals is None else Objective(self.totals[row], weight)
        step = self.steps and Step(*(column[row] for column in self.steps))
        return Entry(self.stabilities.item(row), weight, objective, step, *self.like[4:])


class CommonRounds:
    """One learner's structures in the kernel."""

    def __init__(self, protocol: Any) -> None:
        self._protocol, driver, K = protocol, protocol.driver, protocol.learner.K
        self._geometry, size = driver.minimizer.geometry, K.layout.size
        self._shape, self._has_parameters = K.layout.shapes[0], bool(self._geometry.parameters)
        self._wait = self._patience = 0
        vectors = "total", "level", "last_cost", "summed_costs", "varying", "costs"
        leader, played = (
            rounds.Answer(point=np.zeros(size), gradient=np.zeros(size)) for _ in range(2)
        )
        self._game = rounds.Rounds(
            play=rounds.play,
            count=1,
            journal=rounds.Journal(),
            is_greedy=driver.form == "greedy",
            needs_hull=driver.is_guarded,
            may_centre=not self._has_parameters,
            drowning_ratio=DROWNING_RATIO,
            outlier_ratio=OUTLIER_RATIO,
            value_rounding=VALUE_ROUNDING,
            projection_rounding=PROJECTION_ROUNDING,
            leader=leader,
            played=played,
            **{name: np.zeros(size) for name in vectors},
        )
        self._cost, self._action = (
            v.reshape(self._shape) for v in (self._game.costs, leader.point)
        )

    def begin(self) -> bool:
        """Take the learner's state, if its next round can be a common one."""
        protocol, game = self._protocol, self._game
        if self._wait:
            self._wait -= 1
            return False
        state, book = protocol.own, protocol.book
        is_opening = protocol.driver.is_guarded and state.guard.opening is not None
        if not (state.weight and book.tally and book.tally.losses) or is_opening or book.is_stale:
            return False
        if state.hint is not None or self._geometry.version != book.version:
            return False
        try:
            leader = state.leader or protocol.driver.leader(protocol.learner, state)
        except OlcvxError:  # the general round will raise it, with the round's number
            return False
        protocol.own = state = state.replace(leader=leader)
        if book.played is not None and book.played is not leader.point:
            return False
        if game.needs_hull:
            hull, units = protocol.driver.minimizer.norm
            game.update(
                normals=(hull.normals * ~hull.fixed).ravel(),
                units=units,
                free_units=units * ~hull.fixed,
                must_ask_to_centre=units.size > _KNOWN_HULL and not len(hull.normals),
                needs_hull=False,
            )
        if game.is_greedy and isinstance(state.rate, Tuned):
            game.centre_gradient = self._geometry.centre.gradient.copy()
        if (step := self._geometry.compiled()) is None:
            return self._back_off()
        rate, least, room = state.rate, 0.0, inf
        if isinstance(rate, Tuned) and self._has_parameters and state.stability is None:
            least, room = (0.0, -inf) if rate.least is None else (rate.least, OUTGROWN * rate.scale)
        game.total[:], game.level[:], game.summed_costs[:] = state.total, state.level, 0.0
        game.leader.point[:], game.leader.gradient[:] = leader.point, leader.gradient
        game.leader.update(value=leader.value, gap=leader.gap)
        game.update(
            step=step,
            scale=rate.scale if isinstance(rate, Tuned) else 0.0,
            lowest_value=least - room,
            highest_value=least + room,
            weight=state.weight,
            stability=nan if state.stability is None else state.stability,
            longest=state.guard.largest if protocol.driver.is_guarded else inf,
            has_leader=True,
            rounds=0,
            paid=0.0,
        )
        self._before, self._has_acted = (state, book), False
        self._version, self._has_level = book.version, game.level.any()
        kept = {k: v for k, v in vars(protocol).items() if k not in ("own", "book")}
        protocol.__dict__ = kept | {"stretch": self}
        return True

    def action(self) -> Array | None:
        """This round's action, shaped like x, unless the driver has to find it."""
        if not self._game.has_leader or (self._has_parameters and not self._keeps_up()):
            return None
        self._has_acted = True
        return self._action.copy()

    def update(self, cost: Array) -> bool:
        """Play a round, or else leave it to the driver and return False."""
        if cost.shape != self._shape or cost.dtype is not _FLOAT and cost.dtype.kind not in "biuf":
            return False
        if self._has_parameters and not self._keeps_up():
            return False
        game, self._cost[...] = self._game, cost
        game.play()
        if not game.done:
            return False
        self._has_acted = False
        return True

    def play(self, costs: Array, *, keep: bool) -> tuple[Array, Array, Sequence[Entry]]:
        """Play the first rows of a table, and return their actions, payments and entries.

        Without `keep` there are no actions, and the entries hold no vectors.
        """
        game, (count, size), state = self._game, costs.shape, self._before[0]
        rows = {"actions": keep, "totals": keep and size <= DRAWN_ENTRIES}
        rows["gradients"] = keep and game.is_greedy
        numbers = "payments", "stabilities", "weights", "values", "gaps"
        journal = rounds.Journal(
            **{name: np.empty(count * size * is_kept) for name, is_kept in rows.items()},
            **{name: np.empty(count) for name in numbers},
        )
        single = {"costs": game.costs, "count": 1, "journal": game.journal}
        try:
            game.update(costs=costs.ravel(), count=count, journal=journal)
            game.play()
        finally:
            game.update(**single)
        done = game.done
        actions, totals, gradients = (
            getattr(journal, name).reshape(-1, size)[:done] for name in rows
        )
        if done < count:  # so that the rows that were not played take no memory
            actions, totals, gradients = actions.copy(), totals.copy(), gradients.copy()
        payments, stabilities, weights, values, gaps = (
            getattr(journal, name)[:done] for name in numbers
        )
        like = entry_of(self._protocol.driver, self._protocol.learner, state)
        steps = (actions, values, gradients, gaps) if rows["gradients"] else None
        totals = totals if rows["totals"] else None
        return actions, payments, _Entries(like, stabilities, weights, totals, steps)

    def end(self) -> None:
        """Give the protocol back its state, with the rounds played since `begin`."""
        protocol, game, (state, book) = self._protocol, self._game, self._before
        leader = state.leader
        if game.rounds:
            played, self._patience = _step_of(game.played), 0
            leader = _step_of(game.leader) if game.has_leader else None
            state = state.replace(
                total=game.total.copy(),
                level=game.level.copy() if game.level.any() else 0.0,
                weight=game.weight,
                stability=None if isnan(game.stability) else game.stability,
                guard=Guard(game.longest, None) if game.longest < inf else state.guard,
                leader=leader,
                step=played,
                is_overtaken=False,
            )
            tally, number = book.tally, book.rounds + game.rounds
            losses = tally.losses.plus_linear(game.summed_costs, 0.0)
            book = book.replace(
                rounds=number,
                version=self._version,
                played=None,
                last_round=Round(number, played.point, Linear(game.last_cost.copy())),
                tally=tally._replace(
                    rounds=tally.rounds + game.rounds, paid=tally.paid + game.paid, losses=losses
                ),
            )
        else:
            self._back_off()
        if self._has_acted:
            state = state.replace(step=leader, is_overtaken=False)
            book = book.replace(played=leader.point)
        protocol.put(state, book)

    def _keeps_up(self) -> bool:
        """Follow the Parameters, where a move changes nothing but the leader."""
        game = self._game
        if (version := self._geometry.version) == self._version:
            return True
        needs_centre = game.is_greedy and game.scale > 0
        if self._has_acted or not (game.rounds and isnan(game.stability)) or needs_centre:
            return False
        try:
            if self._has_level or (step := self._geometry.compiled(is_current=True)) is None:
                return False
        except OlcvxError:  # the general round will raise it, with the round's number
            return False
        step.cost[:], step.weight = game.total, game.weight
        step.solve()
        if step.is_solved:
            game.leader.point[:], game.leader.gradient[:] = step.point, step.gradient
            game.leader.value, game.leader.gap = step.value, step.gap
            self._version = version
        return step.is_solved

    def _back_off(self) -> bool:
        self._wait, self._patience = self._patience, min(2 * self._patience + 1, _LONGEST_WAIT)
        return False


def _step_of(answer: rounds.Answer) -> Step:
    return Step(answer.point.copy(), answer.value, answer.gradient.copy(), answer.gap)
