"""Minimize cost·z + ½ Σ d z² by an active-set method, with arcs found by column generation.

Each pass minimizes exactly on the arcs in hand, and asks the oracle for the cheapest route
under the gradient. That route certifies the point, or the same search shows which arcs are
missing. Arcs come and go in blocks, so the work does not grow with the number of routes
that the answer mixes.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from olcvx._util.arrays import Array, Indices
from olcvx.routing.paths.caps import Caps
from olcvx.routing.paths.search import Search
from olcvx.solvers.oracle.working_set import Stalled

# Gaps relative to the point's marginal cost: small enough to stop, and to accept when stuck.
_WANTED, _ACCEPTED = 1e-13, 1e-9
_WANTED_NEARBY, _ROUNDING = 1e-10, 1e-15
_NEGLIGIBLE = 1e-13
_SLACK = 1 + 1e-6  # on the limit of a search, against rounding
# Block exchanges settle a near answer in a pass or two. If so many do not, the answer is far off.
_EXCHANGES = 8
_NEARBY = 3
_ATTEMPTS = 4
_SINGLE_DROPS = 30
# How closely a face's flow must balance, and how near 0 a falling amount counts as 0.
_BALANCED, _REACHED = 1e-14, 1e-10
# The interior-point method: its start, least centring, and share of the way to the boundary.
_BARRIER_STEPS, _START, _CENTRING, _TO_BOUNDARY = 60, 0.1, 0.03, 0.99
# It stops at this complementarity and infeasibility, and fails above _INFEASIBLE.
_COMPLEMENTARY, _FEASIBLE, _INFEASIBLE = 1e-13, 1e-9, 1e-6


class Flow(NamedTuple):
    """A point, as positive amounts of some arcs."""

    arcs: Indices
    amounts: Array
    prices: Array | None = None
    """The multipliers of the caps."""

    @property
    def key(self) -> bytes:
        return self.arcs.tobytes() + (b"" if self.prices is None else self.prices.tobytes())


class _Pass(NamedTuple):
    flow: Flow
    gap: float
    marginal: float
    """The point's cost under the gradient."""


class Exchanges:
    """One minimization. `cost` and `curvature` cover every arc, and `cost` is not negative."""

    def __init__(self, search: Search, cost: Array, curvature: Array, caps: Caps | None) -> None:
        self._search = search
        self._cost = cost
        self._curvature = curvature
        self._caps = caps

    def run(self, arcs: Indices, start: Flow | None = None) -> tuple[Flow, float]:
        """The minimizer and its gap, from arcs that hold a route and maybe a point on them."""
        best = self._search.best
        flow, tried = self._settle(arcs, start, best), arcs
        for attempt in range(_ATTEMPTS):
            if attempt:
                flow = self._settle(self._by_barrier(tried), None)
            passes = []
            for found in islice(self._exchanges(flow), _EXCHANGES):
                if found.gap <= _WANTED * found.marginal:
                    return found.flow, found.gap
                passes.append(found)
            closest = min(passes, key=lambda each: each.gap)
            if closest.gap <= _ACCEPTED * closest.marginal:
                return closest.flow, closest.gap
            if attempt:
                # No route in use can cost more than the marginal cost, even when it is empty.
                self._search.cheapest(self._tolled(found.flow), found.marginal * _SLACK)
            corridor = self._search.within(found.marginal)
            tried = np.unique(np.concatenate([tried, corridor, *(p.flow.arcs for p in passes)]))
        raise Stalled

    def nearby(self, flow: Flow) -> tuple[Flow, float] | None:
        """The minimizer and its gap, if a few exchanges reach it from this point.

        It needs no cheapest route, so the costs may have a large part that is the same on
        every route. The gap is therefore held to the size of the curved part.
        """
        curved = float(self._curvature[flow.arcs] @ flow.amounts**2)
        if self._cost[flow.arcs] @ flow.amounts <= _WANTED_NEARBY / _ROUNDING * curved:
            with suppress(Stalled):
                for found in islice(self._exchanges(self._settle(flow.arcs, None)), _NEARBY):
                    if found.gap <= _WANTED_NEARBY * curved:
                        return found.flow, found.gap
        return None

    def _exchanges(self, flow: Flow) -> Iterator[_Pass]:
        """This point, and others that each come from the shortcuts of the one before."""
        visited = set()
        while flow.key not in visited:
            visited.add(flow.key)
            gradient = self._tolled(flow)
            gradient[flow.arcs] += self._curvature[flow.arcs] * flow.amounts
            marginal = float(gradient[flow.arcs] @ flow.amounts)
            route = self._search.cheapest(gradient, marginal * _SLACK)
            yield _Pass(flow, max(marginal - float(gradient[route].sum()), 0.0), marginal)
            arcs = np.union1d(flow.arcs, self._search.shortcuts(flow.arcs))
            flow = self._settle(arcs, flow, np.union1d(flow.arcs, route), route)

    def _tolled(self, flow: Flow) -> Array:
        if self._caps is None or flow.prices is None:
            return self._cost.copy()
        return self._cost + self._caps.tolls(flow.prices)

    def _on_face(self, arcs: Indices, cost: Array, curvature: Array, tolerance: float) -> Flow:
        """The minimizer on these arcs if amounts could be negative."""
        face = self._search.face(arcs, curvature, tolerance)
        if self._caps is None:
            return Flow(arcs, face.minimize(cost))
        return Flow(arcs, *self._caps.minimize(face, arcs, cost, curvature))

    def _settle(self, arcs: Indices, start: Flow | None, *favoured: Indices) -> Flow:
        """Drop arcs that are not positive, until none is left.

        Each group in `favoured` is spared while an arc outside it can go, since an arc is
        often negative only because another is. Caps hold arcs far from where their costs
        would put them, so under caps those of `start` go one by one, as they reach 0.
        """
        z, patience = np.zeros(arcs.size), 0
        if start is not None and self._caps is not None:
            z[np.searchsorted(arcs, start.arcs)], patience = start.amounts, _SINGLE_DROPS
        while True:
            flow = self._on_face(arcs, self._cost[arcs], self._curvature[arcs], _BALANCED)
            positive = flow.amounts > _NEGLIGIBLE
            if positive.all():
                return flow
            if self._caps is not None and flow.amounts.min() >= -_NEGLIGIBLE:
                # These arcs carry next to nothing, but they pin down the caps' prices.
                return Flow(arcs[positive], flow.amounts[positive], flow.prices)
            if patience:
                patience -= 1
                if (z[~positive] > 0).all():
                    fall = np.maximum(z - flow.amounts, z)[~positive]
                    z += np.min(z[~positive] / fall) * (flow.amounts - z)
                positive |= z > _REACHED * np.abs(flow.amounts) + _NEGLIGIBLE
            choices = (positive | np.isin(arcs, group) for group in favoured)
            kept = next((choice for choice in choices if not choice.all()), positive)
            arcs, z = arcs[kept], z[kept]

    def _by_barrier(self, arcs: Indices) -> Indices:
        """Which of these arcs their minimizer uses, by a primal-dual interior-point method.

        It takes a few dozen faces, however many arcs there are to tell apart.
        """
        cost, curvature = self._cost[arcs], self._curvature[arcs]
        z, slack = np.full(arcs.size, _START), _START * curvature + cost
        length, unbalanced = 0.0, 1.0
        for _ in range(_BARRIER_STEPS):
            mean = z @ slack / z.size
            if mean <= _COMPLEMENTARY * curvature.mean() and unbalanced <= _FEASIBLE:
                break
            pull = max((1 - length) ** 2 / 2, _CENTRING) * mean / z
            goal = self._on_face(
                arcs, cost - pull - slack, curvature + slack / z, _FEASIBLE
            ).amounts
            move, slack_move = goal - z, pull - slack * goal / z
            length = 1 / max(1, -min((move / z).min(), (slack_move / slack).min()) / _TO_BOUNDARY)
            z, slack = z + length * move, slack + length * slack_move
            unbalanced *= 1 - length
        if unbalanced > _INFEASIBLE:
            raise Stalled
        return arcs[curvature * z > slack]
