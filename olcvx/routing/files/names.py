"""From the text in a file or on a command line to nodes, edges and columns."""

import difflib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

import networkx as nx

from olcvx.errors import InputError, warn
from olcvx.routing.files.text import clean, listing, quote
from olcvx.routing.files.units import LENGTHS, TIMES
from olcvx.routing.paths.streets import Edge

FROM = (
    *("from", "source", "u", "tail", "from_node", "from_node_id", "init_node", "origin", "start"),
    *("src", "from_id", "start_node", "start_node_id", "osm_start_node_id", "a_node", "sourceid"),
)
TO = (
    *("to", "target", "v", "head", "to_node", "to_node_id", "term_node", "destination", "end"),
    *("dst", "to_id", "end_node", "end_node_id", "osm_end_node_id", "b_node", "dstid"),
)
ID = ("link_id", "edge_id", "segment_id", "id", "tmc", "tmc_code", "linkid", "segmentid", "gid")
DAY = ("day", "date", "round")
MOMENT = (*DAY, "timestamp", "datetime", "date_time", "measurement_tstamp", "data_as_of")
TIME = ("travel_time", "traveltime", *(f"travel_time_{unit}" for unit in TIMES), "travel_tim")
COST = (
    *("cost", "travel_time", "time", "minutes", "seconds", "duration", "latency", *TIME[1:]),
    *(f"{name}_{unit}" for name in ("time", "duration", "cost") for unit in TIMES),
)
# pgRouting's tables have a length in degrees beside the one in metres.
LENGTH = (
    *("length_m", "length", "distance", "miles", "km", "metres", "meters"),
    *(f"{name}_{unit}" for name in ("length", "distance") for unit in LENGTHS),
)
INDEX = "__index_level_0__"  # Arrow's name for a DataFrame's index that has none
# The roles of a link's or a trip's two ends, where they are given as coordinates.
ENDS = {
    f"{role}_{axis}": (*(f"{end}_{a}" for end in names for a in spellings), f"{spellings[-1]}{n}")
    for role, names, n in (("from", FROM, 1), ("to", TO, 2))
    for axis, spellings in (
        ("lat", ("lat", "latitude", "y")),
        ("lon", ("lon", "lng", "longitude", "x")),
    )
}

# A column of integers that has passed through floats is saved as 12.0.
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,99})(?:\.0+)?")


def as_integer(text: str) -> int | None:
    match = _INTEGER.fullmatch(text)
    return int(match[1]) if match else None


def as_key(text: str) -> Hashable:
    """The key of a parallel edge: an integer if it is written as one."""
    number = as_integer(text)
    return text if number is None else number


def node_labels(path: object, texts: Iterable[str]) -> dict[str, Hashable]:
    """Each text's node: integers if all are plain integers, else the texts themselves."""
    numbers = {text: as_integer(text) for text in texts}
    if None not in numbers.values():
        return dict(numbers)
    seen: dict[str, str] = {}
    for text in numbers:
        other = seen.setdefault(text.casefold(), text)
        if other != text:
            warn(
                f"{path}: {quote(other)} and {quote(text)} differ only in letter case, and are "
                "read as two nodes. If they are one place, spell them alike."
            )
            break
    return {text: text for text in numbers}


def column_name(text: str) -> str:
    """A header without its case, spacing or unit: `Travel Time (min)` is `travel_time`."""
    name = re.sub(r"[(\[][^(\[]*[)\]]$", "", clean(text).casefold())
    return re.sub(r"[ _-]+", "_", name.strip("# "))


def edge_name(edge: Edge) -> str:
    """An edge as a wide log's header spells it."""
    if len(edge) == 1:  # a link's id
        return quote(edge[0])
    key = f"#{edge[2]}" if len(edge) > 2 and edge[2] not in (0, "") else ""
    return quote(f"{edge[0]}->{edge[1]}{key}")


class NodeFinder:
    """Looks up a graph's nodes by how they are written."""

    def __init__(self, G: Iterable[Hashable]) -> None:
        self._nodes: dict[str, list[Hashable]] = defaultdict(list)
        for node in G:
            self._nodes[clean(str(node))].append(node)

    @cached_property
    def _caseless(self) -> dict[str, list[Hashable]]:
        nodes: dict[str, list[Hashable]] = defaultdict(list)
        for text, matches in self._nodes.items():
            nodes[text.casefold()] += matches
        return nodes

    def matches(self, text: str) -> list[Hashable]:
        if found := self._nodes.get(text) or self._nodes.get(text := clean(text)):
            return found
        number = as_integer(text)
        found = None if number is None else self._nodes.get(str(number))
        return found or self._caseless.get(text.casefold(), [])

    def find(self, text: str) -> Hashable:
        matches = self.matches(text)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{quote(text)} could be {listing(matches)}. Give the exact name.")
        raise InputError(f"The network has no node {quote(text)}. {self._hint(text)}")

    def _hint(self, text: str) -> str:
        nodes = [node for matches in self._nodes.values() for node in matches]
        numbers = [node for node in nodes if isinstance(node, int)]
        if not nodes:
            return "It has no nodes at all."
        if len(numbers) == len(nodes):
            return f"Its {len(nodes):,} nodes are numbers from {min(numbers)} to {max(numbers)}."
        typed = clean(text).casefold()
        near = difflib.get_close_matches(typed, self._caseless)
        near = near or [name for name in self._caseless if typed and typed in name][:3]
        if near:
            return f"Did you mean {' or '.join(quote(self._caseless[n][0]) for n in near)}?"
        return f"Its nodes are {listing(nodes)}."


def find_node(G: nx.Graph, text: str) -> Hashable:
    """The node that someone means by `text`. Letter case counts only where it tells two apart.

    >>> find_node(nx.path_graph(20), "12")
    12
    >>> find_node(nx.Graph([("Home", "Work")]), "Wrok")
    Traceback (most recent call last):
    olcvx.errors.InputError: The network has no node 'Wrok'. Did you mean 'Work'?
    """
    return text if text in G else NodeFinder(G).find(str(text))
