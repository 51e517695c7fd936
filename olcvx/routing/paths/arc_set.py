"""The working set of a path polytope, which holds arcs, since a flow mixes too many routes."""

from contextlib import suppress
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.expressions.compiler import Compiler
from olcvx.routing.paths.caps import Caps
from olcvx.routing.paths.exchanges import Exchanges, Flow
from olcvx.solvers.base import Step, Unsuitable
from olcvx.solvers.oracle.working_set import TIE, Stalled, WorkingSet
from olcvx.solvers.reading.model import Model

if TYPE_CHECKING:
    from olcvx.routing.paths.oracle import ShortestPaths

# The method of multipliers tightens its penalty until the caps hold to within _EXACT of their
# largest coefficient, which may be in cents or metres. If it cannot, _FEASIBLE will do.
_SOFTNESS = [1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12, 1e-12]
_EXACT, _FEASIBLE = 1e-12, 1e-10
# A linear step under caps starts from this weight on R, relative to the costs, and divides it by
# _SHRINK up to _SHRINKINGS times, until the duality gap is within _GAP of the cost.
_FIRST_WEIGHT, _SHRINK, _SHRINKINGS, _GAP = 1e-2, 10, 6, 1e-10


class ArcSet(WorkingSet):
    """Solves on the arcs in use, and has a shortest path certify that or name others."""

    def __init__(self, model: Model, oracle: "ShortestPaths") -> None:
        super().__init__(model, oracle)
        self._entries = oracle.entries
        self._search = oracle.search()
        self._warm: Flow | None = None
        self._prices: Array | float = 0.0
        self._curvature = model.R.diagonal[oracle.entries]
        self._caps = self._read_caps(oracle.caps) if oracle.caps else None

    def _read_caps(self, caps: tuple[cp.Constraint, ...]) -> Caps:
        model = self.model
        compiler = Compiler(model.declaration.K.layout, constraints=caps)
        program = compiler.program(model.values)
        matrix, equal = (
            program.A[:, : model.size],
            np.arange(program.b.size) < sum(program.cones["zero"]),
        )
        if (matrix.data < 0).any() or program.b[equal].any():
            raise Unsuitable("a constraint added to K is not a cap, a·x ≤ b with a ≥ 0")
        return Caps(matrix, program.b, self._entries)

    def _start(self, cost: Array) -> None:
        if not self._search.start(cost):
            raise Stalled

    def _step(self, flow: Flow, gap: float) -> Step:
        point, entries = np.zeros(self.model.size), self._entries[flow.arcs]
        np.add.at(point, entries, flow.amounts)
        point[entries] = np.minimum(point[entries], 1.0)
        return self.step_to(point, gap)

    def quadratic(self, cost: Array, weight: float, curvature: Array | None = None) -> Step:
        curvature = self._curvature if curvature is None else curvature
        self._warm, gap = self._nearby(cost, weight) or self._afresh(cost, weight, curvature)
        return self._step(self._warm, weight * gap)

    def _nearby(self, cost: Array, weight: float) -> tuple[Flow, float] | None:
        """Most steps use the last one's arcs, and a single search shows it."""
        if self._warm is None or self._caps is not None:
            return None
        if (plain := self._search.unreduced(cost)) is None:
            return None
        with np.errstate(over="ignore"):
            scaled = plain / weight
        return Exchanges(self._search, scaled, self._curvature, None).nearby(self._warm)

    def _afresh(self, cost: Array, weight: float, curvature: Array) -> tuple[Flow, float]:
        self._start(cost)
        with np.errstate(over="ignore"):
            scaled = self._search.reduced / weight
        best = self._search.best
        warm = self._warm or Flow(np.sort(best), np.ones(best.size))
        if self._caps is not None:
            return self._capped(self._caps, scaled, curvature, weight, warm)
        # No arc in use can cost more than the best route does when fully loaded.
        arcs = warm.arcs[scaled[warm.arcs] <= curvature[best].sum()]
        return Exchanges(self._search, scaled, curvature, None).run(np.union1d(arcs, best))

    def _capped(
        self, caps: Caps, cost: Array, curvature: Array, weight: float, flow: Flow
    ) -> tuple[Flow, float]:
        caps.anchor = np.zeros(caps.limits.size) + self._prices / weight
        closest, least = None, _FEASIBLE
        with suppress(Stalled):
            for softness in _SOFTNESS:
                caps.softness = softness / curvature.max()
                flow, gap = Exchanges(self._search, cost, curvature, caps).run(flow.arcs, flow)
                assert flow.prices is not None
                caps.anchor = flow.prices
                excess = caps.excess(flow.arcs, flow.amounts)
                error = np.where(flow.prices > 0, np.abs(excess), excess).max(initial=0)
                if error <= least:
                    closest, least = (flow, gap + float(flow.prices @ np.abs(excess))), error
                    self._prices = weight * flow.prices
                if error <= _EXACT:
                    break
        if closest is None:
            raise Stalled
        return closest

    def linear(self, cost: Array, break_ties: bool) -> Step:
        self._start(cost)
        search = self._search
        if self._caps is not None:
            return self._lowest_capped(cost, self._caps)
        route = Flow(search.best, np.ones(search.best.size))
        if not break_ties:
            return self._step(route, 0.0)
        tie = TIE * np.abs(cost[self._entries[search.best]]).sum()
        search.cheapest(search.reduced, tie)
        tied = np.union1d(search.best, search.within(tie))
        # Free cycles tie too, and a sum of squares is the only R known to leave them empty.
        is_centred = self.is_euclidean and self.slope is None
        if tied.size == search.best.size and (is_centred or cost.min() > 0):
            return self._step(route, 0.0)
        if not is_centred:
            raise Stalled
        allowed = np.full(self._curvature.size, np.inf)
        allowed[tied] = 0
        flow, _ = Exchanges(search, allowed, self._curvature, None).run(tied)
        self._warm = flow
        return self._step(flow, float(search.reduced[flow.arcs] @ flow.amounts))

    def _lowest_capped(self, cost: Array, caps: Caps) -> Step:
        """Below some weight, the regularized step is the linear one with the least R.

        That is exact regularization (Mangasarian and Meyer, 1979).
        From there the caps' prices are affine in the weight, so two steps give those at weight 0,
        and with them a lower bound that certifies the point.
        """
        if not self.takes_weight or (self.is_euclidean and self.slope is not None):
            raise Stalled
        curvature = self._curvature if self.is_euclidean else np.ones(self._curvature.size)
        size = float(np.abs(cost[self._entries[self._search.best]]).mean())
        weight = _FIRST_WEIGHT * (size or float(np.abs(cost).max()) or 1.0) / curvature.max()
        self._prices = 0.0
        for _ in range(_SHRINKINGS):
            before = self._prices
            step = self.quadratic(cost, weight, curvature)
            prices = np.maximum(
                self._prices + (self._prices - before) / (_SHRINK - 1), np.zeros_like(caps.limits)
            )
            tolled = cost + prices @ caps.on_entries
            self._start(tolled)
            least = tolled[self._entries[self._search.best]].sum() - prices @ caps.limits
            gap = float(cost @ step.point - least)
            if gap <= _GAP * np.abs(tolled) @ step.point:
                return step._replace(gap=max(gap, 0.0))
            weight /= _SHRINK
        raise Stalled
