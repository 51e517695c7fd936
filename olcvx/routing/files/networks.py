"""Reading a road network from any of its formats."""

import os
import re
import zipfile
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import networkx as nx

from olcvx.errors import DeclarationError, InputError, warn
from olcvx.routing.files.columns import Headers
from olcvx.routing.files.graphml import read_graphml
from olcvx.routing.files.text import checked_path, unpacked_name
from olcvx.routing.files.tntp import read_tntp

_GIS = r"\.(geojson[ls]?|json|shp|gpkg|fgb)$"


def check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise DeclarationError(f"decimal must be '.' or ',', not {decimal!r}.")


def read_network(
    path: Any,
    *,
    weight: str | int | None = None,
    decimal: str | None = None,
    columns: Headers | None = None,
    nodes: Any = None,
    turns: Any = None,
    uses: str | None = "auto",
    snap: float | None = None,
    crs: str | None = None,
) -> nx.MultiDiGraph:
    """Read a road network: TNTP, GraphML, a GMNS folder, an edge list, or lines with no nodes.

    Args:
        path: A file, a GMNS folder, or an edge list as a DataFrame.
        weight: The column to use. By default TNTP's free-flow time, or the first of
            `travel_time`, `length` over a speed, `length` and `weight`. A speed is always
            turned into a time.
        decimal: An edge list's decimal mark, "." or ",", if its numbers leave that open.
        columns: An edge list's own headers, or positions from 0, for roles such as `from`, `to`,
            `id`, `length` and `speed`; and those of the table of nodes for `node`, `x` and `y`.
        nodes: A table of node coordinates. By default the one beside an edge list, with "node"
            in its name for "edge" or "link".
        turns: A table of banned turns and penalties. By default the one so named with "movement"
            or "turn".
        uses: The GMNS use that a link must allow, such as "bike", or None for every link.
        snap: Line ends within this many metres are one node. By default it is 1.
        crs: The coordinates' system, such as "EPSG:32619", if the file does not say.

    Returns:
        A graph whose edges have a float `weight`. `G.graph["weight"]` names the column that it came
        from, or is None if the file has no weights, which are then 1. Nodes have `x` and `y` where
        these are known, and `through=False` if a route may only start or end there. Links that are
        closed, or not for `uses`, are left out and listed in `G.graph["closed"]`.
        `G.graph["turns"]` has the turns' rules, as `PathPolytope` takes them.

    Raises:
        InputError: The file is malformed, ambiguous or past a limit.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "roads.csv")
    ...     _ = path.write_text("from,to,travel_time\\nHome,Mill,4.5\\nMill,Work,7\\n")
    ...     G = read_network(path)
    >>> G.graph["weight"], list(G.edges(data="weight"))
    ('travel_time', [('Home', 'Mill', 4.5), ('Mill', 'Work', 7.0)])
    """
    # These load pyarrow.
    from olcvx.routing.files.access import Uses
    from olcvx.routing.files.companions import NODE_ROLES, beside, place_nodes
    from olcvx.routing.files.edge_list import EdgeList
    from olcvx.routing.files.lines import read_layer
    from olcvx.routing.files.link_table import LinkTable
    from olcvx.routing.files.turn_table import TurnTable

    check_decimal(decimal)
    if snap is not None and not (isinstance(snap, Real) and 0 <= snap < float("inf")):
        raise DeclarationError(f"snap must be a distance in metres, 0 or more; got {snap!r}.")
    name, of_nodes = "", {}
    if isinstance(path, str | os.PathLike):
        path = _gmns_links(Path(path)) if Path(path).is_dir() else path
        name = unpacked_name(path := checked_path(path, "bytes in a network file"))
    if isinstance(columns, Mapping):
        of_nodes = {role: header for role, header in columns.items() if role in NODE_ROLES}
        columns = {role: header for role, header in columns.items() if role not in of_nodes}
    is_tntp = name.endswith((".tntp", ".tntp.txt", "_net.txt"))
    if is_tntp or name.endswith((".graphml", ".xml")):
        G = _with_ids(
            (read_tntp if is_tntp else read_graphml)(path, None if weight is None else str(weight)),
            path,
            columns,
        )
        crs = (None if nodes is None else place_nodes(G.nodes, nodes, of_nodes, decimal)) or crs
        rules, users = None if turns is None else TurnTable(turns, decimal), Uses(uses, None)
    else:
        source = read_layer(path) if re.search(_GIS, name) or _is_shapefile(path) else path
        sheet = LinkTable(source, columns, decimal, snaps=snap is not None)
        links, users = EdgeList(sheet, snap, crs), Uses(uses, sheet.gmns)
        try:
            places = beside(path, "node") if nodes is None else nodes
            if places is not None and not sheet.is_snapped:
                links.crs = place_nodes(links.nodes, places, of_nodes, decimal) or links.crs
        except InputError as error:
            if nodes is not None:
                raise
            warn(f"{error} The network was read without it.")  # Routing needs no coordinates.
        turns = beside(path, "movement") or beside(path, "turn") if turns is None else turns
        rules = None if turns is None else TurnTable(turns, decimal)
        G = links.network(weight, users, is_timed=bool(rules and rules.seconds))
        crs = links.crs
    if crs:
        G.graph["crs"] = f"EPSG:{crs}" if str(crs).isdigit() else crs
    if rules:
        rules.add_to(G, users)
    return G


def _is_shapefile(path: Any) -> bool:
    if not (isinstance(path, Path) and path.suffix.lower() == ".zip" and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.lower().endswith(".shp") for name in archive.namelist())


def _gmns_links(folder: Path) -> Path:
    for path in sorted(folder.iterdir()):
        if unpacked_name(path) in ("link.csv", "link.parquet"):
            return path
    raise InputError(f"{folder} is a folder with no GMNS link.csv. Give the path of a file.")


def _with_ids(G: nx.MultiDiGraph, path: Path, columns: Headers | None) -> nx.MultiDiGraph:
    """These formats fix every role but the id, which may be any attribute of the edges."""
    if not columns:
        return G
    if not isinstance(columns, Mapping) or set(columns) != {"id"}:
        raise DeclarationError(f"{path} is not an edge list, so columns can name only its id.")
    if not (ids := nx.get_edge_attributes(G, columns["id"])):
        raise InputError(f"{path}: the edges have no {columns['id']!r} to serve as their id.")
    nx.set_edge_attributes(G, ids, "id")
    return G
