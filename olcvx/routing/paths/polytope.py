"""The routes between two nodes, as a convex set with one variable an edge."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import cvxpy as cp
import networkx as nx
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from olcvx._util.arrays import Array, Mask, as_array
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions import trees
from olcvx.routing.paths.costs import read_day, require_costs
from olcvx.routing.paths.flows import RouteMix
from olcvx.routing.paths.oracle import ShortestPaths
from olcvx.routing.paths.restrictions import is_cap
from olcvx.routing.paths.roads import Roads
from olcvx.routing.paths.streets import Edge, Route
from olcvx.sets.action_set import ActionSet
from olcvx.sets.sampling import as_generator

# How far a flow to be decomposed may be out of balance at a node, as a loose solver leaves it.
_IMBALANCE = 1e-3
_SHORTFALL = 0.01  # by which its routes may use an edge more than it does


class PathPolytope(ActionSet):
    """The unit flows from `source` to `target`: every mix of routes, and on top of it any cycles.

    G is any networkx graph. `x[i]` is the use of `edges[i]`, both directions together if G is
    undirected. A route may start or end at a node marked `through=False`, but not pass through it.
    Steps keep the speed of shortest paths under caps from `where`: a·x ≤ b with a ≥ 0.

    `G.graph["turns"]` maps (edge in, edge out), or three nodes in a row, to a penalty, with inf for
    a banned turn. x then has an entry for each of `.turns` too, after those of the edges.

    Args:
        G: The network.
        source: The node where every route starts.
        target: The node where every route ends.

    Attributes:
        edges: Every edge of G, in the order of `G.edges`, with keys on a multigraph.

    Raises:
        DeclarationError: An end is not a node, the ends are the same, or no route joins them.

    >>> G = nx.DiGraph([("s", "a"), ("s", "b"), ("a", "t"), ("b", "t")])
    >>> K = PathPolytope(G, "s", "t")
    >>> K.argmin([1, 2, 1, 2])
    array([1., 0., 1., 0.])
    >>> flow = K.where(K.edge("s", "a") <= 0.75).argmin([1, 2, 1, 2])
    >>> [(route.nodes, round(weight, 6)) for route, weight in K.decompose(flow)]
    [(['s', 'a', 't'], 0.75), (['s', 'b', 't'], 0.25)]
    """

    x: cp.Variable
    oracle: ShortestPaths | None
    outer_oracle: ShortestPaths

    def __init__(self, G: nx.Graph, source: Hashable, target: Hashable) -> None:
        self.roads = roads = Roads(G, source, target)
        self.graph = G
        self.source, self.target = source, target
        x = cp.Variable(roads.size, name="x")
        if roads.is_directed:
            self._arcs, self._columns = x, roads.edge
            constraints = [x >= 0, x <= 1]
            if (barred := np.setdiff1d(np.arange(x.size), roads.edge)).size:
                constraints.append(x[barred] == 0)
        else:
            self._arcs = cp.Variable(roads.edge.size, name="arcs")
            self._columns = np.arange(roads.edge.size)
            constraints = [
                self._arcs >= 0,
                x <= 1,
                x == self._sums(roads.edge, x.size) @ self._arcs,
            ]
        size = roads.node_of.size
        demand = np.zeros(size)
        demand[[roads.source, roads.target]] = -1, 1
        balance = self._sums(roads.head, size) - self._sums(roads.tail, size)
        touched = np.flatnonzero(np.diff(balance.indptr))
        constraints.append(balance[touched] @ self._arcs == demand[touched])
        super().__init__(x, constraints, oracle=ShortestPaths(roads, roads.useful))
        self._own = len(constraints)
        self.entry_names = [*roads.edges, *self.turns]

    def _sums(self, groups: Any, size: int, arcs: Any = slice(None)) -> sp.csr_array:
        """The matrix that adds up the flows of the arcs in each group."""
        places = groups[arcs], self._columns[arcs]
        return sp.csr_array((np.ones(places[0].size), places), shape=(size, self._arcs.size))

    @property
    def edges(self) -> list[Edge]:
        """The edges, in the order of the entries of x."""
        return self.roads.edges

    @property
    def turns(self) -> list[tuple[Edge, Edge]]:
        """The allowed turns at the junctions that have rules, whose entries follow the edges'."""
        return [(self.edges[into], self.edges[out]) for into, out in self.roads.turns]

    def with_turns(self, costs: ArrayLike) -> Array:
        """Costs over `.edges` as a cost on x, which adds the penalty of each of `.turns`."""
        return self.roads.with_turns(as_array(costs, "The costs"))

    def argmin(self, cost: Any) -> Any:
        """A flow with the least cost. Costs over `.edges` are charged the penalties too."""
        return super().argmin(self.roads.with_turns(cost))

    def edge(self, u: Hashable, v: Hashable, key: Hashable = None) -> cp.Expression:
        """The entry of x for one edge. `key` is needed only to tell parallel edges apart."""
        return self.x[self.roads.position((u, v) if key is None else (u, v, key))]

    def without(self, closed: Mask) -> Self:
        """The flows that avoid these edges."""
        roads = self.roads
        arcs = roads.on_the_way(
            self.outer_oracle.arcs & ~roads.with_turns(closed, False)[roads.edge]
        )
        if not arcs.any():
            raise roads.cut_off(closed, roads.source, roads.target)
        smaller = self.where(self.x[np.flatnonzero(closed)] == 0)
        smaller.outer_oracle = ShortestPaths(roads, arcs)
        if self.oracle is not None:
            smaller.oracle = ShortestPaths(roads, arcs, self.oracle.caps)
        return smaller

    def shortest(self, costs: Any) -> Route:
        """The cheapest single route, whatever `where` has added. An infinite cost closes an edge.

        Args:
            costs: An array over `.edges`, or a mapping from edge to cost.

        Returns:
            A route that takes no banned turn, and costs least with its penalties.

        Raises:
            InputError: A cost is missing, or every route is closed.

        >>> G = nx.DiGraph(["sa", "st", "at"], turns={("s", "a", "t"): 5})
        >>> PathPolytope(G, "s", "t").shortest([1, 4, 1]).nodes
        ['s', 't']
        """
        flat = read_day(self.roads, costs)
        require_costs(self.roads, flat, True, "Give every edge's, with inf for a closed one.")
        search = self.outer_oracle.search()
        if not search.start(self.roads.with_turns(flat)):
            raise self.roads.cut_off(flat == np.inf, self.roads.source, self.roads.target)
        return self.roads.along(np.flatnonzero(self.outer_oracle.arcs)[search.best])

    @property
    def added_constraints(self) -> Sequence[cp.Constraint]:
        """The constraints that came from `where`."""
        return self._constraints[self._own :]

    def require_caps(self) -> None:
        """Refuse a constraint that a flow could meet by going round in circles."""
        if self.added_constraints and self.roads.levels is None:
            for constraint in self.added_constraints:
                if not is_cap(self.x, constraint):
                    raise DeclarationError(
                        "On a graph with cycles a router takes only caps, such as a·x ≤ b with "
                        f"a ≥ 0, and this is not one: {trees.describe(constraint)}. A flow can "
                        "meet it by a cycle that no route drives. Cap the other edges instead, "
                        "or use a directed graph with no cycles."
                    )

    def decompose(self, flow: ArrayLike) -> list[tuple[Route, float]]:
        """The flow as a mix of routes. Cycles are dropped, so with costs ≥ 0 it costs no more.

        Args:
            flow: A point of the polytope.

        Returns:
            Pairs of a route and its weight, heaviest first. The weights add up to 1.

        Raises:
            InputError: The flow is not a unit flow from the source to the target.
        """
        return self._mix(flow).routes()

    def sample(self, flow: ArrayLike, rng: np.random.Generator | int | None = None) -> Route:
        """A random route, which uses each edge as often as the flow, less cycles."""
        return self.roads.along(self._mix(flow).draw(as_generator(rng)))

    def _mix(self, flow: ArrayLike) -> RouteMix:
        flat, roads = self.layout.flatten(flow, "The flow"), self.roads
        if flat.min() < -_IMBALANCE:
            fault = f"it is {flat.min():g} on {[*self.edges, *self.turns][flat.argmin()]!r}"
        elif (node := self._unbalanced(flat)) is not None:
            fault = f"it does not balance at {roads.nodes[node]!r}"
        elif (
            not (mix := RouteMix(roads, flat)).reaches_target or (mix.use > flat + _SHORTFALL).any()
        ):
            fault = "less than one unit gets through"
        else:
            return mix
        raise InputError(
            f"The flow is not a unit flow from {self.source!r} to {self.target!r}: {fault}. "
            "Give a point of the polytope, with an entry for each of .edges and .turns."
        )

    def _unbalanced(self, flow: Array) -> int | None:
        roads = self.roads
        if not roads.is_directed:
            return None  # the flow does not say which way it runs
        on_edges = flow[: len(roads.edges)]
        leaving, arriving = (np.bincount(end, on_edges, len(roads.nodes)) for end in roads.ends)
        leaving[[roads.source, roads.target]] += -1, 1
        error = np.abs(arriving - leaving)
        return int(error.argmax()) if error.max() > _IMBALANCE else None

    def path_entropy(self) -> cp.Expression:
        """The negative entropy of the route that a flow draws: Σ x ln(x / outflow of the tail).

        On a graph with no cycle, RFTL with it is weighted majority over all the routes.
        """
        roads = self.roads
        size = roads.node_of.size
        arcs = roads.useful if roads.levels is not None else np.ones(roads.edge.size, dtype=bool)
        choices = np.flatnonzero(arcs & (np.bincount(roads.tail[arcs], None, size) > 1)[roads.tail])
        if not choices.size:
            return 0 * cp.sum(self.x)
        outflow = self._sums(roads.tail, size, arcs)[roads.tail[choices]] @ self._arcs
        return cp.sum(cp.rel_entr(self._arcs[self._columns[choices]], outflow))

    def _summary(self) -> tuple[str, list[str]]:
        title = f"PathPolytope from {self.source!r} to {self.target!r}"
        lines = [f"unit flows over {len(self.edges):,} edges and {len(self.roads.nodes):,} nodes"]
        return title, lines + [trees.describe(c, 96) for c in self.added_constraints[:10]]
