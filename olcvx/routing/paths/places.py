"""Where a network's nodes and roads lie on a page, whether or not it has coordinates."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import shortest_path

Places = dict[Hashable, np.ndarray]

PIVOTS = 30
MOST_NODES_TO_RELAX = 200


def coordinates(G: nx.Graph) -> Places:
    """The nodes' own `x` and `y`, where they are numbers."""
    places = {}
    for node, data in G.nodes(data=True):
        with suppress(KeyError, TypeError, ValueError):
            place = np.array([float(data["x"]), float(data["y"])])
            if np.isfinite(place).all():
                places[node] = place
    return places


def aspect(places: Places) -> float:
    """How much longer a unit of y is than a unit of x: more than 1 for a city in degrees."""
    points = np.array(list(places.values()))
    in_range = (np.abs(points) <= (180, 85)).all()
    is_city = np.ptp(points, axis=0).max() < 2 and not (points == points.round(2)).all()
    return 1 / np.cos(np.radians(points[:, 1].mean())) if in_range and is_city else 1.0


def schematic(G: nx.Graph, around: Hashable) -> Places:
    """Places for the nodes joined to `around`, about as far apart as the hops between them.

    This is Brandes and Pich's pivot MDS, which takes a few searches however large G is.
    """
    roads = nx.Graph(G.edges())
    roads.add_node(around)
    joined = nx.node_connected_component(roads, around)
    roads.remove_nodes_from([node for node in G if node not in joined])
    if len(roads) < 3:
        return {node: np.array([i, 0.0]) for i, node in enumerate(roads)}
    matrix = nx.to_scipy_sparse_array(roads)
    hops = [shortest_path(matrix, "D", indices=0)]
    while len(hops) < min(PIVOTS, len(roads)):
        hops.append(shortest_path(matrix, "D", indices=np.min(hops, axis=0).argmax()))
    squares = np.square(hops).T
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    directions, sizes, _ = np.linalg.svd(squares, full_matrices=False)
    points = directions[:, :2] * np.sqrt(sizes[:2] / sizes[0])
    if len(roads) > MOST_NODES_TO_RELAX:
        return dict(zip(roads, points, strict=True))
    # Nodes with the same neighbours start at one spot, and have to be nudged apart.
    points += np.random.default_rng(0).normal(0, 0.01, points.shape)
    return nx.kamada_kawai_layout(roads, pos=dict(zip(roads, points, strict=True)))


def in_range(points: Any) -> bool:
    """Whether these points could be longitudes and latitudes."""
    return bool((np.abs(points) <= (180, 90)).all())


def lines_in(text: str) -> list[np.ndarray]:
    """The x and y along each line of a LINESTRING or a MULTILINESTRING, as WKT writes them."""
    if re.match(r"(?i)(SRID=\d+;)?(MULTI)?LINESTRING", text):
        with suppress(ValueError):
            parts = re.findall(r"\(([^()]+,[^()]+)\)", text)
            lines = [np.array([p.split()[:2] for p in part.split(",")], float) for part in parts]
            return [line for line in lines if line.shape[1] == 2 and np.isfinite(line).all()]
    return []


def as_wkt(line: np.ndarray) -> str:
    return f"LINESTRING ({', '.join(f'{x} {y}' for x, y in line.tolist())})"


def street_line(data: Mapping[str, Any], ends: np.ndarray) -> np.ndarray:
    """A street along the bends of its `geometry`, as text or from Shapely, or else its two ends.

    Where one is in degrees and the other projected, the bends are turned and scaled onto the ends.
    That is close, since a map's projection keeps the shape of anything as small as a street.
    """
    if not (lines := lines_in(str(data.get("geometry")))):
        return ends
    line = np.vstack(lines)
    if in_range(line) == in_range(ends) or np.abs(line[[0, -1], None] - ends).sum(-1).min() < 1:
        return line
    scale, to = ([np.cos(np.radians(p[0, 1])) if in_range(p) else 1, 1j] for p in (line, ends))
    bends, (start, end) = line @ scale, ends @ to
    if bends[0] == bends[-1]:
        return ends
    turn = (end - start) / (bends[-1] - bends[0])
    # North is about the same way in both, so a half turn shows a line that is listed backwards.
    fitted = start + turn * (bends - bends[0]) if turn.real > 0 else end - turn * (bends - bends[0])
    return np.column_stack([fitted.real / to[0], fitted.imag])


def joined(lines: Sequence[np.ndarray], start: np.ndarray) -> np.ndarray:
    """One line, so that its dashes run on. A two-way street's bends may be listed backwards."""
    points = [start]
    for line in lines:
        first, last = np.linalg.norm(line[[0, -1]] - points[-1], axis=1)
        points.extend(line if first <= last else line[::-1])
    return np.array(points)
