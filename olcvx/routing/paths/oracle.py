"""Dijkstra's algorithm as the linear oracle of a path polytope."""

from collections.abc import Sequence
from functools import cached_property

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.routing.paths.arc_set import ArcSet
from olcvx.routing.paths.flows import RouteMix
from olcvx.routing.paths.pushing import WeightPushing, multiple_of_path_entropy
from olcvx.routing.paths.restrictions import is_linear_in
from olcvx.routing.paths.roads import Roads
from olcvx.routing.paths.search import Links, Search
from olcvx.sets.oracle import Oracle
from olcvx.solvers.reading.model import Model


class ShortestPaths(Oracle):
    """The oracle over some of a network's arcs. It never changes, so learners may share it.

    `caps` are linear constraints on x that the set also obeys, and its searches ignore.
    """

    is_bounded = True

    def __init__(self, roads: Roads, arcs: Mask, caps: tuple[cp.Constraint, ...] = ()) -> None:
        self.roads = roads
        self.arcs = arcs
        self.caps = caps
        self.tail, self.head, self.entries = roads.tail[arcs], roads.head[arcs], roads.edge[arcs]

    def lowest(self, cost: Array) -> Array | None:
        search = self.search()
        if self.caps or not search.start(cost):
            return None
        return np.bincount(self.entries[search.best], minlength=cost.size).astype(float)

    def search(self) -> Search:
        return Search(self)

    def where(self, x: cp.Variable, rules: Sequence[cp.Constraint]) -> Oracle | None:
        if not all(is_linear_in(x, rule) for rule in rules):
            return None
        return ShortestPaths(self.roads, self.arcs, (*self.caps, *rules))

    def working_set(self, model: Model) -> ArcSet:
        return ArcSet(model, self)

    def own_method(self, model: Model) -> WeightPushing:
        return WeightPushing(self, model)

    def entropy_weight(self, model: Model) -> float | None:
        return multiple_of_path_entropy(self.roads, model)

    def cost_against(self, point: Array) -> Array:
        (route, _), *_ = RouteMix(self.roads, point).routes()
        return self.roads.point(route)

    @cached_property
    def forward(self) -> Links:
        return Links(self.tail, self.head, self.roads.node_of.size)

    @cached_property
    def backward(self) -> Links:
        return Links(self.head, self.tail, self.roads.node_of.size)
