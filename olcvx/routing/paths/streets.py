"""A networkx graph as numbered edges, and the arcs along which they may be driven."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from math import fsum, isfinite
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import DeclarationError, InputError
from olcvx.routing.paths.search import Links
from olcvx.routing.paths.turns import allowed_turns, read_rules, split_junctions

Edge: TypeAlias = tuple[Any, ...]


class NoRouteError(InputError):
    """Two nodes that no open route joins."""


@dataclass(frozen=True)
class Route:
    """A route from the source to the target. It passes a node twice only for the sake of a turn.

    Attributes:
        nodes: The nodes in the order driven.
        edges: The edges in the order driven, each written as in the router's `.edges`.
        indices: Where those edges are in `.edges`, so that `costs[route.indices]` are its costs.
        penalty: The total penalty of its turns.

    >>> Route(["a", "b", "c"], [("a", "b"), ("b", "c")], [0, 2], 0.5).cost([1, 9, 4])
    5.5
    """

    nodes: list[Any]
    edges: list[Edge] = field(repr=False)
    indices: list[int] = field(repr=False)
    penalty: float = field(default=0.0, repr=False)

    def cost(self, costs: Any) -> float:
        """What the route costs, turns included, under an array of costs over `.edges`."""
        return fsum(np.asarray(costs)[self.indices]) + self.penalty

    def __hash__(self) -> int:
        return hash(tuple(self.indices))


class Streets:
    """A whole network, which never changes once it is read.

    Attributes:
        turns: The allowed turns at the junctions that have rules, as pairs of positions in `edges`.
        penalties: What each of `turns` costs.
        size: How many entries a flow has: one for each edge, and then one for each turn.
        tail, head, edge: Each arc's two vertices and its entry, sorted by tail and then head. An
            arc is one direction of an edge, or a turn.
        node_of: Each vertex's node. The nodes come first, and then the parts of split junctions.
    """

    def __init__(self, G: nx.Graph) -> None:
        if not isinstance(G, nx.Graph):
            raise DeclarationError(
                f"G must be a networkx graph; got {type(G).__name__}. "
                "To read one from a file, use ol.read_network."
            )
        self.nodes = list(G)
        self.edges: list[Edge] = list(G.edges(keys=True) if G.is_multigraph() else G.edges)
        self.is_directed, self.is_multigraph = G.is_directed(), G.is_multigraph()
        self._numbers = number = {node: i for i, node in enumerate(self.nodes)}
        tail, head = (np.array([number[e[end]] for e in self.edges], np.intp) for end in (0, 1))
        self.ends = tail, head
        edge = np.arange(tail.size)
        if not self.is_directed:
            back = tail != head
            tail, head = np.append(tail, head[back]), np.append(head, tail[back])
            edge = np.append(edge, edge[back])
        marks = G.nodes(data="through", default=True)
        self.through = np.array([is_true(mark) for _, mark in marks], dtype=bool)
        self._left_out = list(G.graph.get("closed", ()))
        self._rules = read_rules(self, G.graph.get("turns", {}))
        junctions = np.unique(self.ends[1][[into for into, _ in self._rules]])
        junctions = junctions[self.through[junctions]]
        self.turns = allowed_turns(self, self._rules, junctions)
        self.penalties = np.array([self._rules.get(turn, 0.0) for turn in self.turns])
        self.size, self.node_of = len(self.edges) + len(self.turns), np.arange(len(self.nodes))
        if junctions.size:
            tail, head, edge, self.node_of = split_junctions(self, junctions, self.turns)
        self._is_passable = self.through[self.node_of]
        self._is_passable[junctions] = False
        order = np.lexsort((head, tail))
        self.tail, self.head, self.edge = tail[order], head[order], edge[order]

    def number(self, node: Any, role: str = "node") -> int:
        if isinstance(node, Hashable) and node in self._numbers:
            return self._numbers[node]
        alike = [other for other in self.nodes if str(other) == str(node)]
        examples = ", ".join(map(repr, self.nodes[:3]))
        remedy = f"Did you mean {alike[0]!r}?" if alike else f"Use one such as {examples}."
        raise DeclarationError(
            f"The {role} {node!r} is not a node of the graph. "
            + (remedy if self.nodes else "The graph is empty.")
        )

    def with_turns(self, values: Any, fill: Any = None) -> Any:
        """Values over the edges, followed by one for each turn: `fill`, or else its penalty."""
        if not self.turns or np.shape(values)[-1:] != (len(self.edges),):
            return values
        shape = (*np.shape(values)[:-1], len(self.turns))
        return np.append(
            values, np.broadcast_to(self.penalties if fill is None else fill, shape), -1
        )

    def shortest(self, costs: Array, source: int, target: int) -> Route | None:
        """A cheapest route under these edge costs and the turns, or None if none is finite."""
        lengths = self.with_turns(costs)[self.edge]
        if (lowest := lengths.min(initial=0)) < 0 and (levels := self.levels) is not None:
            lengths -= lowest * (levels[self.head] - levels[self.tail])  # the same on every route
        lengths[self._zone_exits[self.tail[self._zone_exits] != source]] = np.inf
        tree = self._links.search(lengths, source, np.inf)
        return self.along(tree.arcs_to([target])[::-1]) if tree.distance[target] < np.inf else None

    def along(self, arcs: list[int] | Indices) -> Route:
        """The route that these arcs make."""
        entries = self.edge[arcs]
        return self.route(entries[entries < len(self.edges)].tolist(), self.tail[arcs[0]])

    def route(self, indices: Sequence[int] | Indices, source: int | None = None) -> Route:
        """The route along these edges. A banned turn that was taken all the same costs nothing."""
        indices = [int(index) for index in indices]
        edges = [self.edges[index] for index in indices]
        if source is not None:
            nodes = [self.nodes[source]]
        else:
            is_backwards = not self.is_directed and len(edges) > 1 and edges[0][0] in edges[1][:2]
            nodes = [edges[0][is_backwards]]
        for u, v, *_ in edges:
            nodes.append(v if self.is_directed or u == nodes[-1] else u)
        penalties = (self._rules.get(turn, 0.0) for turn in pairwise(indices) if self._rules)
        return Route(nodes, edges, indices, fsum(filter(isfinite, penalties)))

    def point(self, route: Route) -> Array:
        """The route as a flow, with 1 for each edge that it drives and each turn that it takes."""
        taken = [self._entries[turn] for turn in pairwise(route.indices) if turn in self._entries]
        return np.bincount([*route.indices, *taken], minlength=self.size).astype(float)

    @cached_property
    def _entries(self) -> dict[tuple[int, int], int]:
        return {turn: entry for entry, turn in enumerate(self.turns, len(self.edges))}

    @cached_property
    def _links(self) -> Links:
        return Links(self.tail, self.head, self.node_of.size)

    @cached_property
    def _zone_exits(self) -> Indices:
        return np.flatnonzero(~self._is_passable[self.tail])

    def cut_off(self, closed: Mask, source: int, target: int) -> NoRouteError:
        """The error for a trip with no route, which names the closures that are in its way."""
        trip = f"There is no route from {self.nodes[source]!r} to {self.nodes[target]!r}"
        way = self.shortest(self.with_turns(closed, False).astype(float), source, target)
        if way is None or not closed[way.indices].any():
            return NoRouteError(f"{trip}. {self._why_apart(source, target)}")
        first = [edge for edge in way.indices if closed[edge]]
        named = list(dict.fromkeys(first + np.flatnonzero(closed)[:3].tolist()))[:3]
        more = f" and {closed.sum() - 3:,} more" if closed.sum() > 3 else ""
        shown = ", ".join(repr(self.edges[i]) for i in named)
        return NoRouteError(f"{trip} with {shown}{more} closed. Reopen a road.")

    def _why_apart(self, source: int, target: int) -> str:
        """What keeps two nodes apart when no road is closed."""
        G, ends = self.graph("weight", None), (self.nodes[source], self.nodes[target])
        if not nx.has_path(G, *ends):
            G.add_edges_from(edge[:2] for edge in self._left_out)
            if nx.has_path(G, *ends):
                return "Every way takes a link that the map has as closed, or as not for this use."
            return "Choose another source or target, or add the missing edges."
        zones = {node for node, through in G.nodes(data="through") if not through}
        if nx.has_path(nx.restricted_view(G, zones.difference(ends), []), *ends):
            return "Every way takes a banned turn."
        return "Every way passes through a node marked through=False."

    def is_a_route(self, edges: Indices) -> bool:
        """Whether these edges look like one trip's: they have one node more than their number."""
        if edges.size >= len(self.nodes):
            return False
        return np.union1d(self.ends[0][edges], self.ends[1][edges]).size == edges.size + 1

    def graph(self, attribute: str, values: Array | None) -> nx.Graph:
        """The network as it was when it was read, with these values on its edges."""
        kinds = [[nx.Graph, nx.DiGraph], [nx.MultiGraph, nx.MultiDiGraph]]
        G = kinds[self.is_multigraph][self.is_directed]()
        marks = zip(self.nodes, self.through.tolist(), strict=True)
        G.add_nodes_from((node, {"through": mark}) for node, mark in marks)
        for i, edge in enumerate(self.edges):
            G.add_edge(*edge, **{} if values is None else {attribute: values[i]})
        G.graph["turns"] = {(self.edges[a], self.edges[b]): p for (a, b), p in self._rules.items()}
        return G

    def adjacency(self, arcs: Mask | slice = slice(None)) -> sp.csr_array:
        tail, head = self.tail[arcs], self.head[arcs]
        return sp.csr_array((np.ones(tail.size), (tail, head)), shape=(self.node_of.size,) * 2)

    @cached_property
    def levels(self) -> Indices | None:
        """A number for each vertex that rises along every arc, or None if there is a cycle."""
        pieces, _ = csgraph.connected_components(self.adjacency(), connection="strong")
        if pieces < self.node_of.size or (self.tail == self.head).any():
            return None
        levels = np.zeros(self.node_of.size, dtype=np.intp)
        graph = nx.DiGraph(zip(self.tail.tolist(), self.head.tolist(), strict=True))
        for level, nodes in enumerate(nx.topological_generations(graph)):
            levels[nodes] = level
        return levels

    @cached_property
    def _positions(self) -> dict[Edge, list[int]]:
        """Every way to name edges: with or without the key, and either way round if undirected."""
        positions: dict[Edge, list[int]] = {}
        for position, (u, v, *key) in enumerate(self.edges):
            for ends in {(u, v)} if self.is_directed else {(u, v), (v, u)}:
                positions.setdefault(ends, []).append(position)
                if key:
                    positions[(*ends, *key)] = [position]
        return positions

    @cached_property
    def _by_text(self) -> dict[str, list[int]]:
        """The edges under names such as "a->b", which head the columns of a table."""
        positions: dict[str, list[int]] = {}
        for name, found in self._positions.items():
            if len(name) == 2:
                positions.setdefault(f"{name[0]}->{name[1]}", []).extend(found)
        return positions

    def names(self, name: Any) -> bool:
        try:
            return tuple(name) in self._positions
        except TypeError:
            return False

    def matching(self, name: Any) -> list[int]:
        """The positions of the edges that (u, v), (u, v, key) or "u->v" names."""
        if isinstance(name, str):
            if found := self._by_text.get("->".join(end.strip() for end in name.split("->"))):
                return found
        elif self.names(name):
            return self._positions[tuple(name)]
        form = "(u, v) or (u, v, key)" if self.is_multigraph else "(u, v)"
        remedy = f"Name an edge as {form}, as in .edges."
        if isinstance(name, tuple) and self.names(name[:2]):
            keys = [self.edges[i][2:] for i in self._positions[name[:2]]]
            if self.is_multigraph:
                remedy = f"The keys between these nodes are {[key for (key,) in keys]}."
        elif isinstance(name, tuple) and self.names(name[1::-1]):
            remedy = "These nodes are joined only the other way."
        raise InputError(f"{name!r} is not an edge of the graph. {remedy}")

    def position(self, name: Any) -> int:
        """The position of the one edge that `name` names."""
        found = self._positions.get(name) if type(name) is tuple else None
        first, *others = found or self.matching(name)
        if others:
            raise InputError(
                f"{name!r} is {1 + len(others)} parallel edges. "
                f"Say which with its key, as in {self.edges[first]!r}."
            )
        return first


def is_true(mark: Any) -> bool:
    # GraphML, as OSMnx writes it, holds every attribute as text.
    return (
        mark.strip().lower() not in ("false", "no", "0", "0.0")
        if isinstance(mark, str)
        else bool(mark)
    )
