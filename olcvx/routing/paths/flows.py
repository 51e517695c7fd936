"""From a flow over the edges to real, loop-free routes."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import maximum_flow

from olcvx._util.arrays import Array, Indices
from olcvx.routing.paths.roads import Roads
from olcvx.routing.paths.streets import Route

# Flow below this is a solver's rounding, and no route is sent along it.
_NOISE = 1e-11
# SciPy's maximum flow takes 32-bit integers, and adds the capacities of an edge's two directions.
_UNIT = 2**29
_FULL = 1e-6  # An edge with less room than this is full, but for that rounding.


class RouteMix:
    """The distribution over routes that a unit flow stands for, once its cycles are dropped.

    A driver leaves each node along an arc with probability in proportion to its flow. That depends
    on the flow alone, and rounding in the flow changes it by no more than rounding.
    """

    def __init__(self, roads: Roads, flow: Array) -> None:
        self._roads = roads
        # Arcs that no route drives count too, or a cycle through the source would not be seen.
        arcs = np.flatnonzero((flow > _NOISE)[roads.edge])
        amounts = flow[roads.edge[arcs]]
        if not roads.is_directed:
            amounts = _oriented(roads, arcs, amounts)
        self._exits = _without_cycles(roads, arcs, amounts)

    @property
    def reaches_target(self) -> bool:
        return self._roads.source in self._exits

    @cached_property
    def _arc_use(self) -> dict[int, float]:
        visits = defaultdict(float, {self._roads.source: 1.0})
        use = {}
        for node, exits in reversed(self._exits.items()):
            for arc, head, share in exits:
                use[arc] = visits[node] * share
                visits[head] += use[arc]
        return use

    @cached_property
    def use(self) -> Array:
        """The probability that a drawn route drives each edge, and takes each turn."""
        roads, use = self._roads, self._arc_use
        total = np.bincount(roads.edge[list(use)], list(use.values()), roads.size)
        return np.minimum(total, 1.0, out=total)

    def draw(self, rng: np.random.Generator) -> list[int]:
        """The arcs of a random route."""
        # One number for each node, so that an exit with next to no flow shifts no later choice.
        node, arcs = self._roads.source, []
        while node != self._roads.target:
            rest = rng.random()
            for arc, node, share in self._exits[node]:  # noqa: B020, B007
                if (rest := rest - share) < 0:
                    break
            arcs.append(arc)
        return arcs

    def routes(self) -> list[tuple[Route, float]]:
        """Routes whose weighted sum is `use`, heaviest first. Each empties at least one arc."""
        left, found = dict(self._arc_use), []
        while True:
            node, arcs = self._roads.source, []
            while node != self._roads.target:
                arc, node, _ = max(self._exits[node], key=lambda way: round(left[way[0]], 12))
                arcs.append(arc)
            if left[arcs[0]] <= _NOISE:
                break
            weight = min(left[arc] for arc in arcs)
            if weight <= _NOISE / 100:
                break
            for arc in arcs:
                left[arc] -= weight
            found.append((self._roads.along(arcs), weight))
        total = sum(weight for _, weight in found)
        found.sort(key=lambda pair: -round(pair[1], 9))
        return [(route, weight / total) for route, weight in found]


def _without_cycles(
    roads: Roads, arcs: Indices, amounts: Array
) -> dict[int, list[tuple[int, int, float]]]:
    """Each node's exits as (arc, head, share), with every node after those that it leads to.

    A depth-first search subtracts each cycle that it closes, and leaves out dead ends.
    """
    heads, left, numbers = roads.head[arcs].tolist(), amounts.tolist(), arcs.tolist()
    leaving = defaultdict(list)
    for i, tail in enumerate(roads.tail[arcs].tolist()):
        leaving[tail].append(i)
    exits: dict[int, list[tuple[int, int, float]]] = {roads.target: []}
    finished = {roads.target}
    depth = {roads.source: 0}
    trail: list[int] = []
    node = roads.source
    while depth:
        for i in leaving[node]:
            if left[i] > _NOISE and heads[i] not in finished:
                break
        else:
            live = [i for i in leaving[node] if left[i] > _NOISE and heads[i] in exits]
            if live:
                total = sum([left[i] for i in live])
                exits[node] = [(numbers[i], heads[i], left[i] / total) for i in live]
            finished.add(node)
            depth.popitem()
            del trail[-1:]
            node = heads[trail[-1]] if trail else roads.source
            continue
        node = heads[i]
        trail.append(i)
        if node in depth:
            cycle = trail[depth[node] :]
            least = min(left[i] for i in cycle)
            for i in cycle:
                left[i] -= least
            del trail[depth[node] :]
            for _ in cycle[1:]:
                depth.popitem()
        else:
            depth[node] = len(trail)
    return exits


def _oriented(roads: Roads, arcs: Indices, amounts: Array) -> Array:
    """The flow along each arc of undirected edges, given only each edge's total.

    It is a unit flow within those totals, and if they hold no cycle, the only one.
    """
    if not arcs.size:
        return amounts
    ends = np.concatenate([roads.tail[arcs], roads.head[arcs], [roads.source, roads.target]])
    nodes, ends = np.unique(ends, return_inverse=True)
    tail, head, (source, target) = ends[: arcs.size], ends[arcs.size : -2], ends[-2:]
    inlet = nodes.size  # one more node, which lets in a single unit
    places = np.append(tail, inlet), np.append(head, source)
    totals = sp.csr_array((np.append(amounts, 1), places), shape=(inlet + 1,) * 2)
    capacity = totals.copy()
    capacity.data = np.ceil(np.minimum(totals.data, 1) * _UNIT).astype(np.int32)
    sent = np.maximum(maximum_flow(capacity, inlet, target).flow[tail, head], 0) / _UNIT
    room = totals[tail, head]
    is_full = (sent > 0) & (room - sent < _FULL)
    return amounts * np.where(is_full, 1, sent / room)
