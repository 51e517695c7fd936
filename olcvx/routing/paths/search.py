"""Dijkstra's searches over a network's arcs, kept short by what the last one found."""

import copy
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from olcvx._util.arrays import Array, Indices
from olcvx.routing.paths.circuit import Circuit

if TYPE_CHECKING:
    from olcvx.routing.paths.oracle import ShortestPaths

# On fewer arcs than this, a search within a corridor takes nearly as long as a full one.
_SMALL = 10_000
_SLACK = 1 + 1e-9  # on the limit of a search, against rounding


class Links:
    """Arcs as SciPy's searches want them, with the cheapest standing for its parallel twins."""

    def __init__(self, start: Indices, end: Indices, size: int) -> None:
        pairs = start * size + end
        self._pairs, self._first, slot = np.unique(pairs, return_index=True, return_inverse=True)
        self._twins = np.flatnonzero(self._first[slot] != np.arange(slot.size))
        self._twin_slots = slot[self._twins]
        indices = (self._pairs % size).astype(np.int32)
        indptr = np.searchsorted(self._pairs, np.arange(size + 1) * size).astype(np.int32)
        self._pattern = sp.csr_array((np.ones(indices.size), indices, indptr), shape=(size, size))

    def search(self, cost: Array, root: int, limit: float) -> "Tree":
        data, chosen = cost[self._first], self._first
        if self._twins.size:
            np.minimum.at(data, self._twin_slots, cost[self._twins])
            wins = cost[self._twins] == data[self._twin_slots]
            wins &= cost[self._twins] < cost[self._first[self._twin_slots]]
            chosen = chosen.copy()
            chosen[self._twin_slots[wins]] = self._twins[wins]
        graph = copy.copy(self._pattern)  # a new matrix would take as long as a short search
        graph.data = data
        distance, parent = dijkstra(graph, indices=root, return_predecessors=True, limit=limit)
        return Tree(distance, parent, self._pairs, chosen)


class Tree:
    """The shortest paths from one node."""

    def __init__(self, distance: Array, parent: Indices, pairs: Indices, arcs: Indices) -> None:
        self.distance = distance
        self._parent, self._pairs, self._arcs = parent, pairs, arcs

    def arcs_to(self, nodes: list[int]) -> Indices:
        """The arcs of the paths to these nodes, each once."""
        parent_of, parents = self._parent.item, {}
        for node in nodes:
            while node not in parents and (parent := parent_of(node)) >= 0:
                parents[node] = parent
                node = parent
        ends = np.fromiter(parents, np.intp, len(parents))
        pairs = self._parent[ends].astype(np.intp) * self._parent.size + ends
        return self._arcs[np.searchsorted(self._pairs, pairs)]


class Search:
    """One full search back from the target for each cost, and short ones from the source after.

    The first gives each node's distance to go. Less those, arcs on a best route cost nothing, so
    later searches stay within a corridor around it. These are reduced costs, as in A*.
    """

    def __init__(self, oracle: "ShortestPaths") -> None:
        self._oracle = oracle
        self._source, self._target = oracle.roads.source, oracle.roads.target
        self._cost: Array | None = None
        self._reduced: Array | None = None
        self._circuit: tuple[bytes, Circuit] | None = None
        self.best: Indices = np.zeros(0, dtype=np.intp)

    def unreduced(self, cost: Array) -> Array | None:
        """The arcs' own costs, if they are ≥ 0 and `cheapest` is quicker without `start`."""
        entries = self._oracle.entries
        return cost[entries] if entries.size < _SMALL and cost.min() >= 0 else None

    def start(self, cost: Array) -> bool:
        """Take a cost over the edges, and set `best` to a cheapest route. False declines it."""
        if self._cost is not None and np.array_equal(cost, self._cost):
            return True
        oracle = self._oracle
        lengths = cost[oracle.entries]
        if (lowest := cost.min()) < 0:
            if (levels := oracle.roads.levels) is None:
                return False
            # Every route climbs the same number of levels.
            lengths -= lowest * (levels[oracle.head] - levels[oracle.tail])
        limit = lengths[self.best].sum() * _SLACK if self.best.size else np.inf
        tree = oracle.backward.search(lengths, self._target, limit)
        if not np.isfinite(tree.distance[self._source]):
            return False
        self.best = tree.arcs_to([self._source])
        self._cost, self._lengths, self._to_go = cost.copy(), lengths, tree.distance
        self._reduced = None
        return True

    @property
    def reduced(self) -> Array:
        """The arcs' costs less a part that is the same on every route: ≥ 0, and 0 on `best`."""
        if self._reduced is None:
            to_go = np.minimum(self._to_go, self._to_go[self._source])
            # Summed in the search's own order, so that the arcs of its tree come to exactly 0.
            self._reduced = (self._lengths + to_go[self._oracle.head]) - to_go[self._oracle.tail]
        return self._reduced

    def cheapest(self, cost: Array, limit: float) -> Indices:
        """A cheapest route under arc costs ≥ 0, given that one costs at most `limit`."""
        self._tree = self._oracle.forward.search(cost, self._source, limit)
        self._gradient = cost
        return self._tree.arcs_to([self._target])

    def shortcuts(self, support: Indices) -> Indices:
        """The arcs with which the last `cheapest` could improve on any part of `support`."""
        return self._tree.arcs_to(self._oracle.head[support].tolist())

    def within(self, limit: float) -> Indices:
        """The arcs of all routes that cost at most `limit` in the last `cheapest`."""
        oracle = self._oracle
        so_far = self._tree.distance[oracle.tail] + self._gradient
        reached = so_far <= limit
        back = oracle.backward.search(
            np.where(reached, self._gradient, np.inf), self._target, limit
        )
        arcs = np.flatnonzero(reached)
        return arcs[so_far[arcs] + back.distance[oracle.head[arcs]] <= limit]

    def face(self, arcs: Indices, curvature: Array, tolerance: float) -> Circuit:
        """The unit flows on these sorted arcs, balanced to this tolerance. Signs are free."""
        key = arcs.tobytes() + curvature.tobytes()
        if self._circuit is None or self._circuit[0] != key:
            tail, head = self._oracle.tail[arcs], self._oracle.head[arcs]
            self._circuit = (
                key,
                Circuit(tail, head, curvature, (self._source, self._target), tolerance),
            )
        return self._circuit[1]
