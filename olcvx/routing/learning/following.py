"""One trip through full days, with a proved bound: RFTL, left for a forecast while that pays.

docs/proofs.md proves the bound. The accounting is that of AdaFTRL (Orabona and Pál, 2018).
"""

from collections.abc import Sequence
from functools import cached_property
from math import hypot, isfinite, log
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from olcvx._util import draws
from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import EmptySetError
from olcvx.geometry.geometry import Geometry, reading_of
from olcvx.learners.parts.driver import VALUE_ROUNDING
from olcvx.learners.parts.minimizer import Minimizer
from olcvx.learners.parts.rates import Eta, choose_rate
from olcvx.learners.parts.records import ComparatorTerm
from olcvx.regularizers import euclidean
from olcvx.routing.learning.estimates import FORGETTING
from olcvx.routing.learning.prior import filled_in, typical_ratio
from olcvx.routing.paths.costs import DayCosts, charged_for
from olcvx.routing.paths.flows import RouteMix
from olcvx.routing.paths.polytope import PathPolytope
from olcvx.routing.paths.roads import Roads
from olcvx.routing.paths.streets import Route
from olcvx.solvers.base import Step
from olcvx.storage import storable

# The forecast is followed while it has lost to RFTL at most this many times the root of the
# summed squares of their daily differences. Chance alone seldom goes so far.
_ALLOWANCE = 3
# The vote on the memories forgets too, or a long calm spell would settle it for good.
_VOTE_FORGETTING = 1 - 1 / 100
# The relative rounding in a flow, and in one that a cap holds at a high price.
_ROUNDING, _CAPPED_ROUNDING = 1e-12, 1e-9
# Steps are kept for each memory, which count from 0, and for these two.
_FORECAST, _BEGINNING = -1, -2


@storable
class Standing(NamedTuple):
    """What a followed trip has learned. Arrays have an entry for each edge."""

    totals: Array
    """The prior plus the summed costs. With `drift=True`, a row for each shorter memory follows."""
    prior: Array
    weight: float
    """Δ = 1/η."""
    stability: float | None
    """The part of the bound that no comparator changes, or None if nothing is proved."""
    rounds: int = 0
    unit: float = 0.0
    """What the map's weights were multiplied by to match the costs, or 0 if not yet known."""
    prior_days: float = 1.0
    votes: Array | None = None
    """How far each memory is behind, for AdaHedge (de Rooij et al., 2014)."""
    vote_weight: float = 0.0
    overpaid: float = 0.0
    """What following the forecast has cost beyond RFTL. It is negative if it has gained."""
    spread: float = 0.0
    """The root of the summed squares of the daily differences between the two."""
    potential: float | None = None
    """In a file, how far the least objective had risen on the map where this was learned."""

    def in_unit(self, unit: float) -> "Standing":
        """Until the unit is known every day has cost nothing, so the totals are the prior's."""
        if self.unit or not unit:
            return self
        return self._replace(totals=unit * self.totals, prior=unit * self.prior, unit=unit)

    def moved(self, places: Indices, guess: Array) -> "Standing":
        """On a map whose edges were at these places. A new one, at -1, has cost what is usual."""
        kept, rows = places >= 0, np.vstack([self.prior, self.totals])
        levels = np.abs(rows[:, places[kept]].sum(axis=1) / (guess[kept].sum() or 1.0))
        rows = np.where(kept, rows[:, places], levels[:, None] * guess)
        return self._replace(prior=rows[0], totals=rows[1:])


@storable
class FlowChoice(NamedTuple):
    """What a day's flow was made of, which the day's costs will judge."""

    flows: Array
    """Each memory's own flow, with no regard to closures. The first is RFTL's."""
    shares: Array
    difference: Array | None = None
    """The forecast's flow less the memories', if there was a forecast."""
    is_forecast: bool = False


class Plan:
    """Flows with a share each. `use` is the exact probability that `draw` drives each edge."""

    def __init__(
        self, roads: Roads, flows: Sequence[Array], shares: Array, choice: FlowChoice
    ) -> None:
        self.choice, self._roads, self._ends = choice, roads, np.cumsum(shares)
        self._mixes = [RouteMix(roads, flow) for flow in flows]
        self.use: Array = self._mixes[0].use
        if len(flows) > 1:
            self.use = np.minimum(shares @ np.array([mix.use for mix in self._mixes]), 1)

    def draw(self, seed: int, day: int) -> Route:
        rng = draws.generator(seed, day)
        chosen = np.searchsorted(self._ends, (1 - rng.random()) * self._ends[-1])
        return self._roads.along(self._mixes[chosen].draw(rng))


class Follower:
    """The rules for one trip, as functions of a `Standing`. It keeps only steps, to reuse them."""

    def __init__(
        self, K: PathPolytope, guess: Array, R: Any = None, eta: Eta = None, solver: Any = None
    ) -> None:
        self.K, self.guess, self._eta = K, guess, eta
        self.geometry = Geometry(K, euclidean if R is None else R, solver)
        self.geometry.prepare()
        # Each memory has a geometry of its own, since a method starts from its last answer.
        self._geometries: dict[int, Geometry] = {0: self.geometry}
        self._steps: dict[int, tuple[Any, Array, Step]] = {}
        self._around: tuple[bytes, Geometry] | None = None

    @cached_property
    def rate(self) -> Any:
        scale = None
        if self._eta is None and (curvature := self._curvature()) is not None:
            # R at a route as long as the prior's best. R's whole range, cycles and all, is far
            # too large a scale.
            best = self.geometry.step(self.K.roads.with_turns(self.guess), weight=0)
            scale = float(curvature @ best.point) / 2
        return choose_rate(self.geometry, self._eta, scale)

    def _curvature(self) -> Array | None:
        """R's diagonal, if it is a weighted sum of squares."""
        R, size = reading_of(self.geometry).R, self.K.layout.size
        is_plain = R.is_quadratic and R.coupling is None and not R.linear.any()
        return R.diagonal[:size] if is_plain and R.diagonal[:size].all() else None

    def _objectives(self, standing: Standing) -> list[tuple[Array, float]]:
        """Each memory's cost and weight. The shorter ones are not regularized."""
        roads, rounds, objectives = self.K.roads, standing.rounds, []
        for total, kept in zip(standing.totals, FORGETTING, strict=False):
            days = rounds if kept == 1 else (1 - kept**rounds) / (1 - kept)
            penalties = (days + kept**rounds * standing.prior_days) * roads.penalties
            objectives.append((roads.with_turns(total, penalties), standing.weight * (kept == 1)))
        return objectives

    def _step(self, cost: Array, weight: float, memory: int = 0, break_ties: bool = True) -> Step:
        if not (weight or cost.any()):
            return self.geometry.centre._replace(gap=0.0)
        key, last = (
            (weight, break_ties or weight > 0, self.geometry.version),
            self._steps.get(memory),
        )
        if last is None or last[0] != key or not np.array_equal(last[1], cost):
            if memory not in self._geometries:
                self._geometries[memory] = Geometry(self.K, self.geometry.R, self.geometry.solver)
            step = self._geometries[memory].step(cost, weight=weight, break_ties=break_ties)
            last = self._steps[memory] = key, cost, step
        return last[2]

    def _open_flow(self, cost: Array, weight: float, flow: Array, closed: Mask) -> Array:
        """The flow, solved again without the closed edges if it uses one."""
        if not flow[: closed.size][closed].any():
            return flow
        if self._around is None or self._around[0] != closed.tobytes():
            K = self.K.without(closed)
            self._around = closed.tobytes(), Geometry(K, self.geometry.R, self.geometry.solver)
        try:
            step = self._around[1].step(cost, weight=weight if weight or cost.any() else 1.0)
        except EmptySetError:
            raise EmptySetError(
                "No mix of the open routes obeys the constraints. Open a road, or loosen them."
            ) from None
        return np.where(self.K.roads.with_turns(closed, False), 0, step.point)

    def best(self, cost: Array, weight: float, closed: Mask) -> Plan:
        """The open flow that minimizes cost·x + weight·R(x)."""
        flow = self._open_flow(cost, weight, self._step(cost, weight).point, closed)
        return Plan(self.K.roads, [flow], np.ones(1), FlowChoice(flow[None], np.ones(1)))

    def plan(
        self, standing: Standing, closed: Mask, forecast: Array | None, withheld: Array | None
    ) -> Plan:
        """The day's flow. Readings that were `withheld` are its hint, as in optimistic RFTL."""
        roads, own, flows = self.K.roads, [], []
        for memory, (cost, weight) in enumerate(self._objectives(standing)):
            if withheld is not None:
                cost = cost + roads.with_turns(np.fmax(withheld, 0), 0.0)
            own.append(flow := self._step(cost, weight, memory).point)
            flows.append(self._open_flow(cost, weight, flow, closed))
        choice = FlowChoice(np.array(own), shares := _shares(standing))
        if forecast is not None:
            cost = roads.with_turns(forecast)
            step = self._step(cost, 0.0, _FORECAST, break_ties=bool(self.K.added_constraints))
            flow = self._open_flow(cost, 0.0, step.point, closed)
            is_forecast = standing.overpaid <= _ALLOWANCE * standing.spread
            choice = FlowChoice(choice.flows, shares, flow - shares @ np.array(flows), is_forecast)
            if is_forecast:
                flows, shares = [flow], np.ones(1)
        return Plan(roads, flows, shares, choice)

    def charges(self, past: Array, costs: Array, closed: Mask) -> DayCosts:
        """What a fixed route is charged for a day, with the gaps filled in as in `past`."""
        usual = filled_in(np.where(closed, np.nan, costs), past, self.guess)
        seen = self.K.roads.with_turns(usual)
        if not closed.any():
            return DayCosts(seen)
        around = self.K.shortest(np.where(closed, np.inf, usual))
        return DayCosts(self.K.roads.with_turns(charged_for(usual, closed, around)), seen)

    def after(
        self,
        standing: Standing,
        choice: FlowChoice,
        action: Array,
        day: DayCosts,
        withheld: Array | None,
        t: int,
    ) -> Standing:
        """The standing after a day on which `action` was played. `t` is the time for the rate."""
        seen = day.seen[: self.guess.size]
        if withheld is not None:
            believed = np.where(np.isnan(withheld), seen, np.nan)
            seen = np.minimum(filled_in(believed, standing.totals[0], self.guess), seen)
        played = self._step(*self._objectives(standing)[0])
        if not standing.unit:
            standing = standing.in_unit(typical_ratio(seen, self.guess))
        totals = FORGETTING[: len(standing.totals), None] * standing.totals + seen
        standing = standing._replace(totals=totals, rounds=standing.rounds + 1)
        seen, (cost, weight) = self.K.roads.with_turns(seen), self._objectives(standing)[0]
        # δ is what seeing the day's costs early would have gained.
        ahead = self._step(cost, weight, break_ties=False)
        delta = float(cost @ (played.point - ahead.point) + seen @ (choice.flows[0] - played.point))
        doubt, rounding = ahead.gap, 0.0
        if weight:
            delta += weight * (played.value - ahead.value)
            doubt += VALUE_ROUNDING * weight * abs(ahead.value)
        else:  # rounding must not pass for the scale of the costs
            rounding = _ROUNDING * (np.abs(cost) @ (np.abs(played.point) + np.abs(ahead.point)))
            rounding += 2 * (ahead.gap + played.gap)
        after = self.rate.after(weight, delta if delta > rounding else 0.0, t)
        stability = None
        if standing.stability is not None and after >= weight and isfinite(delta):
            extra_paid = float(day.cost @ action - seen @ choice.flows[0])
            stability = standing.stability + delta + doubt + extra_paid
        if choice.difference is not None:
            loss = float(seen @ choice.difference)
            overpaid = standing.overpaid + loss * choice.is_forecast
            standing = standing._replace(overpaid=overpaid, spread=hypot(standing.spread, loss))
        return _voted(standing, choice, seen)._replace(weight=after, stability=stability)

    def _height(self, value: float) -> float:
        """An upper bound on how far this value of R is above R's least on K."""
        if self._curvature() is not None:  # any lower bound on R will do, and the centre is costly
            return value - reading_of(self.geometry).R.constant
        return value - self.geometry.centre.value + self.geometry.centre.gap

    def _least(self, standing: Standing) -> tuple[float, float]:
        """Φ, the least value of RFTL's objective, and how far below that it may truly be."""
        cost, weight = self._objectives(standing)[0]
        step = self._step(cost, weight, 0 if standing.rounds else _BEGINNING)
        return float(cost @ step.point) + (weight and weight * self._height(step.value)), step.gap

    def _beginning(self, standing: Standing) -> Standing:
        return standing._replace(totals=standing.prior[None], rounds=0, weight=self.rate.first())

    def _potential(self, standing: Standing) -> tuple[float, float]:
        """How far Φ has risen since the first day, and the doubt in that.

        With the stability it bounds all that was paid, whatever map the days were driven on.
        """
        now, then = self._least(standing), self._least(self._beginning(standing))
        return now[0] - then[0], now[1] + then[1]

    def portable(self, standing: Standing) -> Standing:
        """A standing for a file, which may be loaded onto another map."""
        is_proved = standing.stability is not None
        return standing._replace(potential=self._potential(standing)[0]) if is_proved else standing

    def resumed(self, standing: Standing) -> Standing:
        """A standing from a file, with its bound carried over to this map."""
        stability = standing.stability
        if stability is not None and standing.potential is not None:
            potential, doubt = self._potential(standing)
            stability += standing.potential - potential + doubt
        return standing._replace(stability=stability, potential=None)

    def comparator_term(self, standing: Standing, start: Standing, u: Array) -> ComparatorTerm:
        """What comparing with u adds to the bound for the days since `start`."""
        value, instead = Minimizer(self.geometry).value_at(u), None
        cost, weight = self._objectives(standing)[0]
        if not isfinite(value):
            u, value, *_ = self._step(cost, weight)
            instead = u
        start = start.in_unit(standing.unit)
        least, doubt = self._least(start)
        rounding = _CAPPED_ROUNDING if self.K.added_constraints else _ROUNDING
        offset = self._objectives(start)[0][0] @ u - least + doubt + rounding * (abs(cost) @ abs(u))
        return ComparatorTerm(self._height(value), float(offset), instead)

    def bound(self, standing: Standing, flow: Any) -> float | None:
        """A bound on the regret against a route or a flow, over all the days learned."""
        flow = self.K.roads.point(flow) if isinstance(flow, Route) else flow
        u = self.K.layout.flatten(flow, "The flow")
        if standing.stability is None:
            return None
        size, offset, instead = self.comparator_term(standing, self._beginning(standing), u)
        return standing.stability + standing.weight * size + offset if instead is None else None


def _shares(standing: Standing) -> Array:
    if (votes := standing.votes) is None:
        return np.ones(1)
    if standing.vote_weight:
        return softmax(-votes / standing.vote_weight)
    return (votes == votes.min()) / np.count_nonzero(votes == votes.min())


def _voted(standing: Standing, choice: FlowChoice, costs: Array) -> Standing:
    """With one more round of AdaHedge over the memories, in which the past is discounted."""
    if standing.votes is None:
        return standing
    losses = choice.flows @ costs
    losses -= losses.min()
    # Rounding must not break a tie between memories that play alike.
    losses[losses <= _CAPPED_ROUNDING * (choice.flows @ np.abs(costs)).max()] = 0
    past, weight = _VOTE_FORGETTING * standing.votes, _VOTE_FORGETTING * standing.vote_weight
    before, after = (
        -weight * logsumexp(-votes / weight) if weight else votes.min()
        for votes in (past, past + losses)
    )
    gap = max(float(choice.shares @ losses + before - after), 0.0)
    return standing._replace(votes=past + losses, vote_weight=weight + gap / log(losses.size))
