"""The part of a network that one trip may use."""

from collections.abc import Hashable

import networkx as nx
import numpy as np
from scipy.sparse import csgraph

from olcvx._util.arrays import Mask
from olcvx.errors import DeclarationError
from olcvx.routing.paths.streets import Streets


class Roads(Streets):
    """A network between a source and a target. No arc passes through a `through=False` node."""

    def __init__(self, G: nx.Graph, source: Hashable, target: Hashable) -> None:
        super().__init__(G)
        self.source, self.target = self.number(source, "source"), self.number(target, "target")
        require_two_ends(source, target)
        tail, head, through = self.tail, self.head, self._is_passable
        allowed = (through[tail] | (tail == self.source)) & (through[head] | (head == self.target))
        # A route has no turn to make at its own ends. Each entry is then on one arc at most.
        is_idle = np.isin(self.node_of, [self.source, self.target])
        is_idle[: len(self.nodes)] = False
        allowed &= ~is_idle[tail] & ~is_idle[head]
        self.tail, self.head, self.edge = tail[allowed], head[allowed], self.edge[allowed]
        self.useful = self.on_the_way(np.ones(self.edge.size, dtype=bool))
        if not self.useful.any():
            remedy = self._why_apart(self.source, self.target)
            raise DeclarationError(f"There is no route from {source!r} to {target!r}. {remedy}")

    def on_the_way(self, usable: Mask) -> Mask:
        """The usable arcs that the source reaches and that reach the target, less plain loops."""
        usable = usable & (self.tail != self.head)
        usable &= (self.head != self.source) & (self.tail != self.target)
        graph = self.adjacency(usable)
        reached = np.zeros((2, self.node_of.size), dtype=bool)
        for row, way, start in [(0, graph, self.source), (1, graph.T, self.target)]:
            reached[row, csgraph.breadth_first_order(way, start, return_predecessors=False)] = True
        return usable & reached[0, self.tail] & reached[1, self.head]


def require_two_ends(source: Hashable, target: Hashable) -> None:
    if source == target:
        raise DeclarationError(
            f"The source and the target are both {source!r}, so there is no route to choose. "
            "Give two different nodes."
        )
