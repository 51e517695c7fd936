"""Matching the edges that a log names to those of a network."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any

import networkx as nx
import numpy as np

from olcvx.errors import InputError
from olcvx.routing.files.names import (
    LENGTH,
    NodeFinder,
    as_key,
    column_name,
    edge_name,
    find_node,
    node_labels,
)
from olcvx.routing.files.text import as_float, clean, listing, quote
from olcvx.routing.files.units import LENGTHS, Measure, unit_of
from olcvx.routing.paths.streets import Edge

EdgeText = tuple[str, str, str]  # from, to, and the key or ""
CLOSED = -1
ARROW = re.compile(r"\s*(?:-+>|→)\s*")


class UnknownEdgeError(InputError):
    """A log names an edge that the network does not have."""


def edges_of(G: nx.Graph) -> list[Edge]:
    # Without iter, list would first ask for the length, which is one more pass over the graph.
    return list(iter(G.edges(keys=True) if G.is_multigraph() else G.edges))


def split_headers(headers: Collection[str], G: nx.Graph | None) -> list[EdgeText]:
    """The edges of a wide log's columns, `a->b` or `a->b#key`."""
    pairs = [ARROW.split(header, maxsplit=1) for header in headers]
    tails = {tail for tail, _ in pairs}
    is_node = tails.__contains__ if G is None else NodeFinder(G).matches
    edges = []
    for tail, head in pairs:
        # "Gate #2" is a place, and so is "Gate#2" if the network says so.
        keyed = re.fullmatch(r"(.*\S)#([^#\s]+)" if G is None else r"(.*\S) ?#([^#]+)", head)
        edges.append(
            (tail, keyed[1], keyed[2]) if keyed and not is_node(head) else (tail, head, "")
        )
    # Beside a->b#1, a plain a->b is the first of the parallel edges.
    parallel = {edge[:2] for edge in edges if edge[2]}
    return [(u, v, key or ("0" if (u, v) in parallel else "")) for u, v, key in edges]


def find_edge(G: nx.MultiDiGraph, text: str) -> Edge:
    """The edge that someone means by `a->b` or `a->b#key`, as (u, v) or (u, v, key)."""
    if not ARROW.search(text):
        raise InputError(f"{quote(text)} is not an edge. Write one as 'a->b', in quotes.")
    [(tail, head, key)] = split_headers([clean(text)], G)
    ends = find_node(G, tail), find_node(G, head)
    edge = (*ends, as_key(key)) if key else ends
    if not G.has_edge(*edge):
        leaving = G.edges([ends[0]], keys=True)
        ways = listing(f"{u}->{v}" + (f"#{k}" if k else "") for u, v, k in leaving)
        raise InputError(f"{quote(text)} is not an edge. Those from there are {ways or 'none'}.")
    return edge


def network_of(path: object, texts: Collection[tuple[str, ...]]) -> nx.MultiDiGraph:
    """The network that a log defines."""
    label = node_labels(path, (end for text in texts for end in text[:2]))
    return network_from_edges({(label[u], label[v], as_key(key or "0")) for u, v, key in texts})


def network_from_edges(edges: Collection[tuple[Any, ...]]) -> nx.MultiDiGraph:
    """A network with no weights, in an order that does not depend on the order given."""
    G = nx.MultiDiGraph(weight=None, closed=[])
    G.add_nodes_from(sorted({end for edge in edges for end in edge[:2]}))
    for edge in sorted(edges, key=lambda edge: (*edge[:2], isinstance(edge[2], str), edge[2])):
        G.add_edge(*edge, weight=1.0)
    return G


def opposites(G: nx.Graph, edges: list[Edge]) -> np.ndarray | None:
    """Where each edge's other direction is, for the roads that their file gave as undirected."""
    usual = not G.graph.get("two_way")
    two_way = [directed is False for *_, directed in G.edges(data="directed", default=usual)]
    if not (G.is_directed() and any(two_way)):
        return None
    position = {edge: i for i, edge in enumerate(edges) if two_way[i]}
    twins = [position.get((v, u, *key), i) for i, (u, v, *key) in enumerate(edges)]
    return np.where(two_way, twins, np.arange(len(edges)))


def lengths_of(G: nx.Graph) -> tuple[np.ndarray, Measure | None]:
    """Each edge's length, or NaN, and the attribute that holds it."""
    rows = [data for *_, data in G.edges(data=True)]
    length = Measure(*G.graph["length"]) if "length" in G.graph else length_among(rows)
    return np.array([as_float(length and data.get(length.name)) for data in rows]), length


def length_among(rows: Collection[dict[str, Any]]) -> Measure | None:
    """The attribute of these edges that is a length. OpenStreetMap's tools give it in metres."""
    names = {name for data in rows for name in data}
    name = next((name for name in LENGTH if name in names), None)
    return name and Measure(name, unit_of(name, LENGTHS) or (1.0 if "osmid" in names else None))  # type: ignore[return-value]


def edges_by_id(G: nx.Graph | None, header: str = "id") -> dict[Hashable, list[int]]:
    """The positions of the edges that have each id: their `id`, or else the attribute so headed."""
    if G is None:
        return {}
    found: dict[Hashable, list[int]] = {}
    for name in dict.fromkeys(["id", header, column_name(header)]):
        for position, (*_, value) in enumerate(G.edges(data=name)):
            # OSMnx lists the ways that it has joined into one edge, as [12, 34].
            is_list = type(value) is not int and re.fullmatch(r"\[.+]", str(value))
            for one in re.findall(r"[^][,'\s]+", str(value)) if is_list else [value]:
                if one is not None:
                    found.setdefault(_as_written(one), []).append(position)
        if found:
            return {name: [CLOSED] for name in G.graph.get("closed_ids", [])} | found
    return found


def _as_written(key: Hashable) -> Hashable:
    """A key or an id as it is read from a log."""
    return key if type(key) is int else as_key(clean(str(key)))


class IdFinder:
    """Looks up an edge's position in `edges_of(G)` by its link's id.

    Attributes:
        ways: The edges of each id, if some id is on several edges or some edge has several ids.
            `find` then gives a position in this list.
    """

    def __init__(self, G: nx.Graph, header: str) -> None:
        self._ids = edges_by_id(G, header)
        ways = {name: found for name, found in self._ids.items() if found != [CLOSED]}
        twins, listed = opposites(G, edges_of(G)), [e for found in ways.values() for e in found]
        is_plain = len(set(listed)) == len(listed) and all(
            not others or twins is not None and others == [twins[first]]
            for first, *others in ways.values()
        )
        self.ways = None if is_plain else list(ways.values())
        if not is_plain:
            self._ids |= {name: [number] for number, name in enumerate(ways)}

    def find(self, text: tuple[str, ...]) -> int:
        if not self._ids:
            raise InputError(
                "links are named by id, but the network's edges have none. Name the network's "
                "column of ids (--columns id=HEADER, or read_network's columns={'id': 'HEADER'})."
            )
        if (found := self._ids.get(as_key(text[0]))) is None:
            raise UnknownEdgeError(
                f"the network has no link with the id {quote(text[0])}. Its ids are "
                f"{listing(self._ids, 3)}. Correct the log, or add the link to the network."
            )
        return found[0]


class EdgeFinder:
    """Looks up an edge's position in `edges_of(G)` by how it is written."""

    ways = None

    def __init__(self, G: nx.Graph) -> None:
        self._nodes = NodeFinder(G)
        self._keys: dict[tuple[Hashable, Hashable], dict[Hashable, int]] = defaultdict(dict)
        closed = [(CLOSED, edge) for edge in G.graph.get("closed", [])]
        self._left_out = {(clean(str(u)), clean(str(v))) for _, (u, v, *_) in closed}
        for position, (u, v, *key) in [*closed, *enumerate(edges_of(G))]:
            name = _as_written(key[0]) if key else 0
            self._keys[u, v][name] = position
            if not G.is_directed():
                self._keys[v, u][name] = position

    def find(self, text: tuple[str, ...]) -> int:
        """The edge's position, or CLOSED for a link that the network's file left out."""
        try:
            tail, head = self._nodes.find(text[0]), self._nodes.find(text[1])
        except InputError as error:
            if text[:2] in self._left_out:  # and one of its nodes with it
                return CLOSED
            is_ambiguous = all(map(self._nodes.matches, text[:2]))
            kind = InputError if is_ambiguous else UnknownEdgeError
            raise kind(f"unknown edge {edge_name(text)}. {error}") from None
        keys = self._keys.get((tail, head))
        if not keys:
            hint = "only the other way" if (head, tail) in self._keys else "by no edge"
            raise UnknownEdgeError(
                f"unknown edge {edge_name(text)}: the network joins these nodes {hint}. "
                "Correct the log, or add the edge to the network."
            )
        if text[2]:
            if as_key(text[2]) not in keys:
                raise UnknownEdgeError(
                    f"unknown edge: {edge_name(text[:2])} has no key {quote(text[2])}. "
                    f"Use one of {listing(keys)}."
                )
            return keys[as_key(text[2])]
        positions = [position for position in keys.values() if position != CLOSED]
        if len(positions) > 1:
            raise InputError(
                f"{edge_name(text[:2])} is {len(positions)} parallel edges, with the keys "
                f"{listing(keys)}. Say which in a column named key, or in a wide log's header "
                f"as {quote(f'{tail}->{head}#{list(keys)[-1]}')}."
            )
        return positions[0] if positions else CLOSED
