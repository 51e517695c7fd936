"""A network in longitude and latitude: the node nearest to a point, and a route's line."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.routing.paths.places import coordinates, in_range, joined, street_line
from olcvx.routing.paths.streets import Route

# A point is off the map if its nearest node is farther than this, and than the map is wide.
_NEAR_METRES = 2000


class Globe:
    """The nodes' `x` and `y` are in `G.graph["crs"]`, or else in degrees if they look so."""

    def __init__(self, G: nx.MultiDiGraph) -> None:
        import pyproj

        self._graph, self._places = G, coordinates(G)
        if not self._places:
            raise InputError("The network has no coordinates. Give a table of them with --nodes.")
        self._nodes, points = list(self._places), np.array(list(self._places.values()))
        if not G.graph.get("crs") and (not in_range(points) or (points == points.round(1)).all()):
            raise InputError(
                "The network's coordinates do not look like degrees. Name their system, as in "
                "--crs EPSG:32619, or --crs EPSG:4326 if they are degrees after all."
            )
        crs = G.graph.get("crs") or "EPSG:4326"
        self._transformer = pyproj.Transformer.from_crs(
            coordinate_system(crs), 4326, always_xy=True
        )
        self._earth, self._degrees = pyproj.Geod(ellps="WGS84"), self._in_degrees(points)
        if not in_range(self._degrees):
            raise InputError(f"The network's coordinates are not in {crs}. Name theirs with --crs.")
        width = self._earth.inv(*self._degrees.min(axis=0), *self._degrees.max(axis=0))[2]
        self._reach = max(width, _NEAR_METRES)

    def nearest(
        self, latitude: float, longitude: float, *, is_start: bool
    ) -> tuple[Hashable, float]:
        """The nearest node that a road leaves, or enters, and how many metres away it is."""
        if not in_range([longitude, latitude]):
            raise InputError(f"{latitude},{longitude} is not on Earth. Write latitude,longitude.")
        best, metres = self._nearest(latitude, longitude, is_start)
        if metres > self._reach:
            x, y = self._degrees[best]
            is_swapped = (
                abs(longitude) <= 90
                and self._nearest(longitude, latitude, is_start)[1] <= self._reach
            )
            raise InputError(
                f"{latitude},{longitude} is {metres / 1000:,.0f} km from the map, whose nearest "
                f"node is at {y:.5f},{x:.5f}. "
                + ("Write the latitude first." if is_swapped else "Use a map that covers it.")
            )
        return self._nodes[best], metres

    def _nearest(self, latitude: float, longitude: float, is_start: bool) -> tuple[int, float]:
        closeness = self._directions @ _direction(np.array([[longitude, latitude]]))[0]
        best = int(np.where(self._usable[is_start], closeness, -2).argmax())
        return best, self._earth.inv(longitude, latitude, *self._degrees[best])[2]

    def line(self, route: Route) -> list[Any]:
        """The route as pairs of longitude and latitude, along the streets' bends."""
        if unplaced := [node for node in route.nodes if node not in self._places]:
            raise InputError(f"The node {unplaced[0]!r} has no coordinates. Add them with --nodes.")
        ends = (np.array([self._places[node] for node in edge[:2]]) for edge in route.edges)
        lines = list(map(street_line, map(self._graph.edges.get, route.edges), ends))
        points = self._in_degrees(joined(lines, self._places[route.nodes[0]])).round(7)
        moves = np.append(True, np.diff(points, axis=0).any(axis=1))
        return (points[moves] if moves.sum() > 1 else points[[0, -1]]).tolist()

    @cached_property
    def _directions(self) -> Array:
        return _direction(self._degrees)

    @cached_property
    def _usable(self) -> dict[bool, Any]:
        ways = {True: self._graph.succ, False: self._graph.pred}
        return {start: np.array([bool(way[n]) for n in self._nodes]) for start, way in ways.items()}

    def _in_degrees(self, points: Array) -> Array:
        return np.column_stack(self._transformer.transform(*points.T))


def coordinate_system(crs: Any) -> Any:
    """pyproj's system of this name. Early versions of OSMnx write {'init': 'epsg:4326'}."""
    import pyproj

    code = re.search(r"(?i)init\W+(epsg:\d+)", str(crs))
    try:
        return pyproj.CRS(code[1] if code else int(crs) if str(crs).isdigit() else crs)
    except pyproj.exceptions.CRSError:
        raise InputError(
            f"{crs!r} is not a known coordinate system. Name one, as in --crs EPSG:32619."
        ) from None


def _direction(degrees: Array) -> Array:
    """Unit vectors from the Earth's centre."""
    longitude, latitude = np.radians(degrees).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
