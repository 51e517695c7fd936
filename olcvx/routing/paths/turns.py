"""Banned turns and turn penalties, as a larger graph in which every path obeys them.

A junction with rules is split into a vertex for each edge that meets it, and each allowed turn is
an arc between two of those (Caldwell, "On finding minimum routes in a network with turn
penalties", 1961). The junction itself remains, as a place where a route may only start or end.
"""

from collections.abc import Mapping
from itertools import pairwise, product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from olcvx._util.arrays import Indices
from olcvx.errors import DeclarationError, warn

if TYPE_CHECKING:
    from olcvx.routing.paths.streets import Streets

Turn = tuple[int, int]
_FORM = (
    'G.graph["turns"] must map (edge in, edge out), or three nodes in a row, to a penalty of 0 or '
    "more, with inf for a banned turn"
)


def read_rules(streets: "Streets", given: Any) -> dict[Turn, float]:
    """The penalty of each turn that has one, by the positions of its two edges."""
    if not isinstance(given, Mapping):
        raise DeclarationError(f"{_FORM}; got a {type(given).__name__}.")
    if given and not streets.is_directed:
        raise DeclarationError("Turns need a directed graph. Make one with G.to_directed().")
    rules, unknown = {}, []
    for name, penalty in given.items():
        is_turn = isinstance(name, tuple) and len(name) in (2, 3)
        if not (is_turn and isinstance(penalty, Real) and float(penalty) >= 0):
            raise DeclarationError(f"{_FORM}; got {name!r}: {penalty!r}.")
        edges = name if len(name) == 2 else tuple(pairwise(name))
        if not all(map(streets.names, edges)):
            unknown.append(name)
        elif edges[0][1] != edges[1][0]:
            raise DeclarationError(f"The turn {name!r} is between edges that do not meet.")
        elif penalty:
            first, second = map(streets.matching, edges)
            rules.update(dict.fromkeys(product(first, second), float(penalty)))
    if unknown:
        warn(f"{len(unknown):,} turns are between edges that G lacks, such as {unknown[0]!r}.")
    return rules


def allowed_turns(streets: "Streets", rules: Mapping[Turn, float], at: Indices) -> list[Turn]:
    """The turns that are not banned at these junctions."""
    ways: dict[int, tuple[list[int], list[int]]] = {node: ([], []) for node in at.tolist()}
    for side, ends in enumerate(streets.ends[::-1]):
        for edge in np.flatnonzero(np.isin(ends, at)).tolist():
            ways[ends[edge]][side].append(edge)
    every = (turn for sides in ways.values() for turn in product(*sides))
    return [turn for turn in every if rules.get(turn) != np.inf]


def split_junctions(
    streets: "Streets", at: Indices, turns: list[Turn]
) -> tuple[Indices, Indices, Indices, Indices]:
    """Each arc's tail, head and entry in the larger graph, and each vertex's node."""
    tail, head = streets.ends
    node_of, own_ends = np.arange(len(streets.nodes)), []
    for ends in tail, head:
        is_split = np.isin(ends, at)
        own_ends.append(np.where(is_split, node_of.size + is_split.cumsum() - 1, ends))
        node_of = np.append(node_of, ends[is_split])
    start, finish = own_ends
    # An edge runs from its junction or its own vertex there, and likewise at its other end.
    edges = np.arange(tail.size)
    arcs = [np.stack([*ends, edges]) for ends in product((tail, start), (head, finish))]
    into, out = np.array(turns, dtype=np.intp).reshape(-1, 2).T
    arcs.append(np.stack([finish[into], start[out], tail.size + np.arange(into.size)]))
    tails, heads, entries = np.unique(np.hstack(arcs), axis=1)
    return tails, heads, entries, node_of
