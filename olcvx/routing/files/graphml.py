"""GraphML street maps, as every version of OSMnx saves them."""

import math
import re
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from olcvx.errors import InputError, warn
from olcvx.routing.files.edges import length_among
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.links import WEIGHTS, Link, build_network, speeds_of, weight_choices
from olcvx.routing.files.names import as_key, edge_name, node_labels
from olcvx.routing.files.text import as_float, clean, line_error, open_bytes, quote
from olcvx.routing.files.units import measure, says_speed
from olcvx.routing.paths.streets import is_true

# OSMnx saves every attribute as text.
NUMERIC = {*WEIGHTS, "speed_kph", "toll", "capacity", "x", "y", "lon", "lat"}


def read_graphml(path: Path, weight: str | None) -> nx.MultiDiGraph:
    source, is_directed = _parse(path)
    labels, has_crs = node_labels(path, source), "crs" in source.graph
    nodes = {
        labels[name]: _node_attributes(source.graph.get("node_default", {}) | data, has_crs)
        for name, data in source.nodes(data=True)
    }
    links = []
    for tail, head, key, data in source.edges(keys=True, data=True):
        data = _with_numbers(source.graph.get("edge_default", {}) | data)
        data.pop("key", None)  # Early versions of OSMnx keep the key among the attributes.
        is_numbered = type(key) is int and source.is_directed() != is_directed
        key = None if is_numbered else as_key(str(key[0] if isinstance(key, tuple) else key))
        is_one_way = not is_directed and is_true(data.get("oneway") or False)
        # Where OSMnx has made a map undirected, `from` and `to` keep each street's direction.
        if is_one_way and (str(data.get("from")) == head or str(data["oneway"]) == "-1"):
            tail, head = head, tail
        data |= {"directed": True} if is_one_way else {}
        back = None if is_directed or is_one_way else data
        links.append(Link(labels[tail], labels[head], key, data, back))
    edges = [(link.tail, link.head, link.key) for link in links]
    edges += [
        (link.head, link.tail, link.key)
        for link in links
        if link.back is not None and link.head != link.tail
    ]
    for edge, times in Counter(edge for edge in edges if edge[2] is not None).items():
        if times > 1:
            raise InputError(
                f"{path}: a second edge {edge_name(edge[:2])} has the id {quote(str(edge[2]))}. "
                "Give it its own."
            )
    length = length_among([link.data for link in links])
    name = _choose_weight(path, links, weight, length and length.name)
    is_osmnx = name == "travel_time" and "osmid" in links[0].data
    chosen = measure(name, "seconds" if is_osmnx else name) if name else None
    G = build_network(path, nodes, links, chosen, length)
    G.graph.update({name: source.graph[name] for name in ("name", "crs") if name in source.graph})
    if not is_directed:
        G.graph["two_way"] = True
    return G


def _parse(path: Path) -> tuple[nx.MultiGraph, bool]:
    """The file's graph, and whether it is directed."""
    with open_bytes(path) as file:
        text = file.read()
    for tag in "node", "edge":  # before networkx holds them all in memory
        check_limit(path, text.count(f"<{tag} ".encode()), f"{tag}s")

    # networkx would lose which end of an undirected edge comes first.
    one_ways = b'"oneway"' in text and b'edgedefault="undirected"' in text
    text = (
        text.replace(b'edgedefault="undirected"', b'edgedefault="directed"') if one_ways else text
    )

    def node(name: str | None) -> str:
        if not name:
            raise ValueError("a node has no id, or an edge no source or target")
        return clean(name)

    serial = count()  # An edge's id is its key, so networkx would keep only the last of two alike.
    try:
        G = nx.parse_graphml(text, node, lambda id: (id, next(serial)), force_multigraph=True)
        return G, G.is_directed() and not one_ways
    except ParseError as error:
        cause = re.sub(r": line .*", "", error.msg)
        message = f"the XML is broken or cut short ({cause}). Save it again."
        raise line_error(path, error.position[0], message) from None
    except (nx.NetworkXError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} cannot be read as GraphML: {error}. Save it again.") from None


def _with_numbers(data: dict[str, Any]) -> dict[str, Any]:
    numbers = {name: as_float(data[name]) for name in NUMERIC & data.keys()}
    return data | {name: number for name, number in numbers.items() if not math.isnan(number)}


def _node_attributes(data: dict[str, Any], has_crs: bool) -> dict[str, Any]:
    data = _with_numbers(data)
    own, degrees = (data.pop("x", None), data.pop("y", None)), (data.get("lon"), data.get("lat"))
    for x, y in (degrees, own) if has_crs else (own, degrees):  # The last that is given stands.
        if math.isfinite(as_float(x) + as_float(y)):
            data.update(x=x, y=y)
    if "through" in data:
        data["through"] = is_true(data["through"])
    return data


def _choose_weight(
    path: Path, links: list[Link], weight: str | None, length: str | None
) -> str | None:
    """The preferred attribute that every edge has as a number: units must not be mixed."""
    names, fault = dict.fromkeys(name for link in links for name in link.data), None
    for name in weight_choices(path, names, weight):
        bad = [link for link in links if not as_float(link.data.get(name)) > -math.inf]
        if not bad:
            if fault:
                warn(f"{fault}, so the weights are {quote(name)}.")
            speeds = filter(says_speed, names) if name == length and not (weight or fault) else []
            return next((s for s in speeds if all(v > 0 for v in speeds_of(links, s))), name)
        value = bad[0].data.get(name)
        fault = fault or (
            f"{path}: {quote(name)} is not a number on {len(bad):,} of {len(links):,} edges "
            f"(on {edge_name((bad[0].tail, bad[0].head, bad[0].key))} it is "
            f"{'missing' if value is None else quote(value)})"
        )
    if fault:
        raise InputError(f"{fault}. Fill it in, or choose another weight.")
    return None
