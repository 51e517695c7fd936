"""Path entropy's step on a graph with no cycles, which is a softmin over all the routes."""

from typing import TYPE_CHECKING

import numpy as np

from olcvx._util.arrays import Array
from olcvx.routing.paths.roads import Roads
from olcvx.solvers.base import Extra, Method, Step, Unsuitable
from olcvx.solvers.reading.model import Model

if TYPE_CHECKING:
    from olcvx.routing.paths.oracle import ShortestPaths


# The rounding in a level's sums, and in R, relative to their size.
_ROUNDING, _SAME = 1e-15, 1e-12


class WeightPushing(Method):
    """Sums exp(−cost) over the routes from each node, then sends the flow forward in proportion.

    It is exact (Takimoto and Warmuth, 2003), and works in logarithms so that nothing underflows.
    """

    name = "weight pushing"
    why = "R is the path entropy of a graph with no cycles, and no constraint is added"

    def __init__(self, oracle: "ShortestPaths", model: Model) -> None:
        levels = oracle.roads.levels
        multiple = multiple_of_path_entropy(oracle.roads, model)
        if levels is None or multiple is None or oracle.caps or model.penalty is not None:
            raise Unsuitable
        self._multiple = multiple
        self._roads = oracle.roads
        order = np.lexsort((oracle.tail, levels[oracle.tail]))
        self._tail, self._head = oracle.tail[order], oracle.head[order]
        self._entries = oracle.entries[order]
        # The arcs that leave each level, and where each node's run of them starts.
        self._stages = [
            (arcs, np.flatnonzero(np.diff(self._tail[arcs], prepend=-1)))
            for arcs in np.split(
                np.arange(order.size), 1 + np.flatnonzero(np.diff(levels[self._tail]))
            )
        ]

    def solve(self, cost: Array, weight: float, extra: Extra | None) -> Step | None:
        if extra is not None or weight <= 0:
            return None
        tail, head, size = self._tail, self._head, self._roads.node_of.size
        lengths = cost[self._entries] / (weight * self._multiple)
        log_mass, log_share = np.zeros(size), np.zeros(tail.size)
        for arcs, starts in reversed(self._stages):
            onward = log_mass[head[arcs]] - lengths[arcs]
            counts = np.diff(starts, append=arcs.size)
            # Measured from each node's best exit, the shares add up to 1 whatever the costs' size.
            best = np.maximum.reduceat(onward, starts)
            behind = onward - np.repeat(best, counts)
            spread = np.log(np.add.reduceat(np.exp(behind), starts))
            log_mass[tail[arcs[starts]]] = best + spread
            log_share[arcs] = behind - np.repeat(spread, counts)
        if not np.isfinite(log_share).all():
            return None
        visits, flow = np.zeros(size), np.exp(log_share)
        visits[self._roads.source] = 1
        for arcs, _ in self._stages:
            flow[arcs] *= visits[tail[arcs]]
            np.add.at(visits, head[arcs], flow[arcs])
        point, gradient = np.zeros((2, cost.size))
        point[self._entries], gradient[self._entries] = flow, self._multiple * log_share
        value = float(point @ gradient)
        rounding = _ROUNDING * len(self._stages) * (np.abs(cost) @ point - weight * value)
        return Step(point, value, gradient, float(rounding))


def multiple_of_path_entropy(roads: Roads, model: Model) -> float | None:
    """R over the path entropy, which must be the same at generic points of three sizes."""
    if model.R.is_explicit or roads.levels is None:
        return None
    tail, entries = roads.tail[roads.useful], roads.edge[roads.useful]
    points = np.random.default_rng(0).uniform(0.1, 1, (3, model.declared)) ** [[0.01], [1], [9]]
    plain = np.array([x @ np.log(x / np.bincount(tail, x)[tail]) for x in points[:, entries]])
    if plain.all():
        ratios = [model.R_value(z) for z in points] / plain
        if 0 < ratios[0] < np.inf and np.ptp(ratios) <= _SAME * ratios[0]:
            return float(ratios[0])
    return None
