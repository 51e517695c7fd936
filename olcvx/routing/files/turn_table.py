"""Banned turns and turn penalties, from GMNS's movements or a plain table."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import product
from math import inf, isnan, nan
from typing import Any

import networkx as nx

from olcvx.errors import warn
from olcvx.routing.files.access import FALSE, TRUE, Uses
from olcvx.routing.files.columns import Columns
from olcvx.routing.files.edges import CLOSED, edges_by_id, edges_of
from olcvx.routing.files.names import FROM, TO, NodeFinder, as_key
from olcvx.routing.files.sheets import Sheet
from olcvx.routing.files.units import SPEEDS, TIMES, unit_of
from olcvx.routing.paths.streets import Edge

Turn = tuple[Edge, Edge]
_LINKS = ("link", "edge", "link_id", "edge_id", "id")
_ROLES = {
    "from": FROM,
    "via": ("via", "via_node", "via_node_id", "node_id", "node", "at"),
    "to": TO,
    "from_link": ("ib_link_id", *(f"{end}_{link}" for end in ("from", "in") for link in _LINKS)),
    "to_link": ("ob_link_id", *(f"{end}_{link}" for end in ("to", "out") for link in _LINKS)),
    "path": ("path",),
    "penalty": tuple(
        f"{name}_{unit}".strip("_")
        for name in ("penalty", "turn_penalty", "cost", "delay")
        for unit in ("", *TIMES)
    ),
    "banned": ("banned", "prohibited", "forbidden"),
    "allowed": ("allowed",),
    "restriction": ("restriction", "type"),
    "uses": ("allowed_uses",),
}
_NEEDS = [["from", "via", "to"], ["from_link", "to_link"], ["path"]]
# What turns a map's lengths into times, where it has penalties in seconds and no speeds.
_USUAL_KPH = 50


class TurnTable(Sheet):
    """GMNS lists the turns that are allowed at a junction, and a plain table those with a rule.

    Attributes:
        seconds: How many seconds the penalties' unit is, if it is known and there are any.
    """

    def __init__(self, source: Any, decimal: str | None) -> None:
        super().__init__(source, Columns(_ROLES), _NEEDS, "A table of turns", "edges")
        self._is_gmns = "ib_link_id" in self.table.names
        self._penalties = [nan] * len(self.lines)
        if self.has("penalty"):
            [self._penalties] = self.numbers(["penalty"], decimal)
        self.seconds = None
        if any(0 < penalty < inf for penalty in self._penalties):
            header = self.table.header[self.table.require("penalty")]
            self.seconds = unit_of(header, TIMES) or (1.0 if self._is_gmns else None)

    def add_to(self, G: nx.MultiDiGraph, uses: Uses) -> None:
        """Set `G.graph["turns"]`, with the penalties in the unit of the weights."""
        scale, rules, only = self._scale(G), dict[Turn, float](), set[Edge]()
        allowed, unknown = uses.allow(self.texts("uses")), []
        columns = zip(*map(self.texts, ("banned", "allowed", "restriction")), strict=True)
        for row, (turns, marks) in enumerate(zip(self._turns(G), columns, strict=True)):
            banned, permitted, kind = map(str.lower, marks)
            is_only, penalty = kind.startswith("only"), self._penalties[row]
            if isnan(penalty):
                is_free = self._is_gmns or is_only or banned in FALSE or permitted in TRUE
                penalty = 0.0 if is_free else inf
            is_banned = banned in TRUE or permitted in FALSE or kind.startswith("no_")
            penalty = inf if is_banned or penalty < 0 or not allowed[row] else penalty * scale
            unknown += [row] * (turns is None)
            for turn in turns or []:  # GMNS has a row for each lane, of which the best counts.
                rules[turn] = (min if self._is_gmns else max)(rules.get(turn, penalty), penalty)
                only.update(turn[:is_only])
        if self._is_gmns:
            finder = NodeFinder(G)
            listed = [node for text in {*self.texts("via")} for node in finder.matches(text)]
            only.update(G.in_edges(listed + [into[1] for into, _ in rules], keys=True))
        for into in only:
            for out in G.out_edges([into[1]], keys=True):
                rules.setdefault((into, out), inf)
        if unknown:
            fault = f"{len(unknown):,} of {len(self.lines):,} turns are not on the network"
            if len(unknown) == len(self.lines):
                raise self.error(0, f"{fault}. Name its nodes, or the ids of links that meet.")
            warn(f"{self.error(unknown[0], fault)}, and were left out. This is the first.")
        G.graph["turns"] = {turn: penalty for turn, penalty in rules.items() if penalty}

    def _turns(self, G: nx.MultiDiGraph) -> Iterator[list[Turn] | None]:
        """Each row's turns: none if a link of it is closed, and None if the network has no such."""
        finder, edges, closed = NodeFinder(G), edges_of(G), G.graph.get("closed", [])
        links: dict[Hashable, list[Any]] = defaultdict(list)
        vias = [next(iter(finder.matches(text)), text or None) for text in self.texts("via")]
        if self.has("from", "via", "to") and self.table.find("from") != self.table.find(
            "from_link"
        ):
            for edge in [*edges, *closed]:
                links[edge[:2]].append(edge if G.has_edge(*edge) else None)
            ends = (
                [next(iter(finder.matches(t)), t) for t in self.texts(r)] for r in ("from", "to")
            )
            pairs: Any = [((u, via), (via, w)) for via, u, w in zip(vias, *ends, strict=True)]
        else:
            for name, places in edges_by_id(G).items():
                links[name] = [None if i == CLOSED else edges[i] for i in places]
            pairs = zip(self.texts("from_link"), self.texts("to_link"), strict=True)
            if not self.has("from_link", "to_link"):  # pgRouting's, as {4,7}
                pairs = [re.findall(r"[^][{},\s]+", text) for text in self.texts("path")]
            pairs = [list(map(as_key, pair)) for pair in pairs]
        for row, (via, pair) in enumerate(zip(vias, pairs, strict=True)):
            if len(pair) != 2:
                raise self.error(row, f"a turn is between two links, and this has {len(pair)}.")
            both = list(product(links[pair[0]], links[pair[1]]))
            found = [(a, b) for a, b in both if a and b and a[1] == b[0] and via in (None, a[1])]
            yield found or ([] if any(None in turn for turn in both) else None)

    def _scale(self, G: nx.MultiDiGraph) -> float:
        """What the penalties are multiplied by. A map with only lengths is first given times."""
        name, unit = G.graph.get("length", ("", None))
        if self.seconds and unit and G.graph["weight"] == name:
            for *_, data in G.edges(data=True):
                data["weight"] *= unit / (_USUAL_KPH * SPEEDS["kph"])
            G.graph["seconds"] = 1.0
            warn(
                f"{self.table.path} has penalties, so the weights are seconds at {_USUAL_KPH} km/h."
            )
        elif self.seconds and "seconds" not in G.graph:
            warn(
                f"{self.table.path}: the penalties were added to the weights as they stand. "
                "To have them converted, put the weights' unit in their header, as in 'time (min)'."
            )
        return self.seconds / G.graph.get("seconds", self.seconds) if self.seconds else 1.0
