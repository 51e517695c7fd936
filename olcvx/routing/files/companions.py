"""The tables that come with an edge list: its nodes, and the rest of a GMNS folder."""

import re
from collections.abc import Hashable, Mapping
from math import isfinite
from pathlib import Path
from typing import Any

from olcvx.errors import InputError, warn
from olcvx.routing.files.columns import Columns, Headers
from olcvx.routing.files.names import NodeFinder
from olcvx.routing.files.sheets import Sheet
from olcvx.routing.files.text import quote, unpacked_name
from olcvx.routing.paths.places import in_range

NODE_ROLES = {
    "node": ("node", "node_id", "nodeid", "nodeindex", "osmid", "id"),
    "x": ("longitude", "lon", "lng", "long", "x", "x_coord"),
    "y": ("latitude", "lat", "y", "y_coord"),
}


def beside(edges: Any, word: str) -> Path | None:
    """The file with this word where the edge list's name has "edge" or "link"."""
    path = Path(edges) if isinstance(edges, str | Path) else Path()
    if not (path.is_file() and re.search("edge|link", name := unpacked_name(path))):
        return None
    name = re.sub("edge|link", word, name)
    return next((p for p in sorted(path.parent.iterdir()) if unpacked_name(p) == name), None)


def place_nodes(
    nodes: Mapping[Hashable, dict[str, Any]], source: Any, headers: Headers, decimal: str | None
) -> str | None:
    """Give the nodes the `x` and `y` that this table has, and return their system if it says."""
    columns = Columns(NODE_ROLES, headers, example=("node", "x", "y"))
    sheet = Sheet(source, columns, [["x", "y"]], "A table of nodes", "nodes")
    table, finder, places = sheet.table, NodeFinder(nodes), dict[Hashable, tuple[float, float]]()
    axes = [table.require(axis) for axis in "xy"]
    name = table.require("node") if sheet.has("node") or 0 in axes else 0
    points = zip(sheet.texts(name), *sheet.numbers(axes, decimal), strict=True)
    for row, (text, x, y) in enumerate(points):
        for node in finder.matches(text)[:1] if isfinite(x + y) else []:
            if places.setdefault(node, (x, y)) != (x, y):
                raise sheet.error(row, f"the node {quote(text)} has two places. Remove one.")
    if not places:
        named = quote(table.header[name])
        raise InputError(
            f"{table.path}: {named} names none of the network's nodes. {columns.remedy}"
        )
    if lacking := len(nodes) - len(places):
        warn(f"{table.path} has no coordinates for {lacking:,} of {len(nodes):,} nodes.")
    for node, (x, y) in places.items():
        nodes[node].update(x=x, y=y)
    is_degrees = table.names[axes[0]].startswith(("lon", "lng")) and in_range([*places.values()])
    return "EPSG:4326" if is_degrees else None


def gmns_table(links: Any, name: str, *roles: str) -> list[tuple[str, ...]]:
    """Some columns of a GMNS table, with empty cells for any that it lacks."""
    if (path := beside(links, name)) is None:
        return []
    columns = Columns({role: (role,) for role in roles})
    sheet = Sheet(path, columns, [[] if name == "config" else roles], f"GMNS's {name}", "edges")
    return list(zip(*map(sheet.texts, roles), strict=True))
