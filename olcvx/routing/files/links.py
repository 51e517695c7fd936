"""What the network formats share: the choice of weight, and the graph that results."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from itertools import count
from statistics import median
from typing import Any

import networkx as nx

from olcvx.errors import InputError, warn
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import COST, LENGTH, TIME, column_name, edge_name
from olcvx.routing.files.text import as_float, listing, quote
from olcvx.routing.files.units import Measure, in_seconds

WEIGHTS = (*TIME, *LENGTH[:2], "weight", "free_flow_time", *COST, *LENGTH[2:])
Nodes = dict[Hashable, dict[str, Any]]


@dataclass
class Link:
    """An edge as a file gives it.

    Attributes:
        back: The attributes of its other direction, if it has one.
        is_open: False for a link that the file closes, whatever its weight.
        is_allowed: False for one that is not for this kind of traveller.
    """

    tail: Hashable
    head: Hashable
    key: Hashable | None
    data: dict[str, Any]
    back: dict[str, Any] | None = None
    is_open: bool = True
    is_allowed: bool = True


def weight_choices(path: object, columns: Collection[str], weight: str | None) -> list[str]:
    """The columns that may serve as the weight, the preferred one first."""
    if weight in columns:
        return [str(weight)]
    names = dict.fromkeys(WEIGHTS if weight is None else [column_name(str(weight))])
    choices = [column for name in names for column in columns if column_name(column) == name]
    if weight is not None and not choices:
        others = f"Choose one of {listing(columns, 20)}" if columns else "They have no values"
        raise InputError(f"{path}: the edges have no {quote(weight)} to use as weight. {others}.")
    return choices


def speeds_of(links: Collection[Link], name: str) -> list[float]:
    """The speeds of the links that may be driven, with NaN for one that has none."""
    return [as_float(link.data.get(name)) for link in links if link.is_open and link.is_allowed]


def build_network(
    path: object,
    nodes: Mapping[Hashable, dict[str, Any]],
    links: Collection[Link],
    weight: Measure | None,
    length: Measure | None,
) -> nx.MultiDiGraph:
    """The graph, less the links that are closed or have no finite weight."""
    if not links:
        raise InputError(f"{path} has no edges. Check that the whole file was saved.")
    check_limit(path, len(nodes), "nodes")
    check_limit(path, len(links), "edges")
    G = nx.MultiDiGraph(weight=weight and weight.name, closed=[])
    G.add_nodes_from(nodes.items())
    seconds, usual = weight and weight.unit, math.nan
    if weight and weight.is_speed:
        usual = _usual_speed(path, links, weight, length)
        factor = in_seconds(length, weight) if length else None
        seconds = factor and 1.0
    shut, ids = [], []
    # A key that is made up for one link must not take the place of a later link's own.
    for link in sorted(links, key=lambda link: link.key is None):
        ways = {(link.head, link.tail): link.back} if link.back is not None else {}
        ways = {(link.tail, link.head): link.data} | ways
        # Closed links take a key too, so that closing one does not renumber its parallels.
        key = link.key
        if key is None and link.back is not None:
            key = next(k for k in count() if not any(G.has_edge(*ends, k) for ends in ways))
        before = len(G.graph["closed"])
        for (tail, head), attributes in ways.items():
            key = G.add_edge(tail, head, key)
            (data := G[tail][head][key]).update(attributes)
            value = as_float(data.get(weight.name)) if weight else 1.0
            if weight and weight.is_speed and length:
                speed = value if value >= 0 else usual
                value = (
                    as_float(data.get(length.name)) * (factor or 1) / speed
                    if 0 < speed < math.inf
                    else math.inf
                )
            if "weight" in data and G.graph["weight"] != "weight":
                data["original_weight"] = data["weight"]
            data["weight"] = value
            if not (link.is_open and link.is_allowed and value < math.inf):
                G.graph["closed"].append((tail, head, key))
        if len(G.graph["closed"]) > before:
            shut += G.graph["closed"][before : before + link.is_allowed]
            ids += [link.data["id"]] if "id" in link.data else []
    G.remove_edges_from(G.graph["closed"])
    known = {"closed_ids": ids, "seconds": seconds, "length": length and length[:2]}
    G.graph.update({name: value for name, value in known.items() if value})
    if shut:
        warn(
            f"{path}: {len(shut):,} of {len(links):,} links left out as closed, having an "
            f"infinite or empty time. The first is {edge_name(shut[0])}."
        )
    return G


def _usual_speed(
    path: object, links: Collection[Link], speed: Measure, length: Measure | None
) -> float:
    """What a link with no speed is given."""
    if length is None:
        raise InputError(
            f"{path}: {quote(speed.name)} is a speed, but the links have no length, and a time is "
            "a length over a speed. Add one, or name its column (--columns length=HEADER)."
        )
    speeds = speeds_of(links, speed.name)
    usual = median([value for value in speeds if value > 0] or [math.nan])
    if lacking := sum(not value >= 0 for value in speeds):
        warn(f"{path}: {lacking:,} links have no speed, and take the median, {usual:g}.")
    return usual
