"""Links as lines on the ground: where they run, how long they are, and where they meet."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.routing.files.companions import gmns_table
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.link_table import LinkTable
from olcvx.routing.files.links import Nodes
from olcvx.routing.files.names import ENDS, as_key
from olcvx.routing.files.text import clean, listing, open_bytes, unpacked_name
from olcvx.routing.files.typed_tables import TypedTable, from_frame
from olcvx.routing.paths.globe import coordinate_system
from olcvx.routing.paths.places import in_range, lines_in

SNAP_METRES = 1.0
_STREETS = "(?i)edge|link|road|street"
_LATITUDE_FIRST = re.compile(r"(-?\d+\.\d+), ?(-?\d+\.\d+)")


def _extra(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"This network's geometry needs {name}. Install it with: pip install 'olcvx[geo]'"
        ) from None


def read_layer(path: Path) -> TypedTable:
    """The lines of a GeoJSON file, a shapefile or a GeoPackage, as a table."""
    pyogrio, source = _extra("pyogrio"), path
    if unpacked_name(path) != path.name.lower() and path.suffix.lower() != ".zip":
        with open_bytes(path) as file:
            source = file.read()  # type: ignore[assignment]
    try:
        names, kinds = pyogrio.list_layers(source).T
        layers = [i for i, kind in enumerate(kinds) if re.search("Line|Unknown", kind or "")]
        layers = [i for i in layers if len(layers) < 2 or re.search(_STREETS, names[i])]
        if len(layers) != 1:
            raise InputError(
                f"{path} needs one layer of lines, such as 'roads', among {listing(names)}. "
                "Export that layer alone."
            )
        check_limit(path, pyogrio.read_info(source, layer=layers[0])["features"], "edges")
        about, data = pyogrio.read_arrow(source, layer=layers[0], return_fids=True)
    except RuntimeError as error:  # pyogrio's errors are all of this kind.
        raise InputError(f"{path} cannot be read: {clean(str(error))} Export it again.") from None
    # GDAL keeps a GeoJSON feature's own id apart, and numbers from 0 those that have none.
    names, fids = data.column_names, data.column(0).to_numpy()
    has_ids = names[0] == "OGC_FID" and (fids != np.arange(fids.size)).any()
    names[0] = "id" if has_ids and "id" not in names else names[0]
    names[names.index(about["geometry_name"] or "wkb_geometry")] = "geometry"
    is_kept = names[0] not in (*names[1:], "OGC_FID")
    table = from_frame(data.rename_columns(names).select(range(not is_kept, len(names))), str(path))
    table.crs, table.is_layer = about["crs"], True
    return table


def lines_of(sheet: LinkTable) -> list[list[Array]]:
    """Each row's lines, from its geometry, GMNS's table of them, or else its two ends.

    WKB and GeoJSON need shapely, so they are passed over in an edge list that names its nodes.
    """
    shared = {
        as_key(row[0]): row[1]
        for row in gmns_table(sheet.gmns, "geometry", "geometry_id", "geometry")
    }
    pairs = zip(
        sheet.texts("geometry"), sheet.texts(sheet.table.column(["geometry_id"])), strict=True
    )
    texts = [text or shared.get(as_key(name), "") for text, name in pairs]
    any_form = sheet.is_snapped or sheet.table.is_layer
    found = [lines_in(text) for text in texts]
    for row, text in enumerate(texts):
        if _LATITUDE_FIRST.match(text):  # as New York's feed lists a link's points
            points = np.array(_LATITUDE_FIRST.findall(text), dtype=float)[:, ::-1]
            found[row] = [points] * (len(points) > 1)
        elif any_form and re.match(r"0[01][0-9A-Fa-f]+$|\{", text):
            shapely = _extra("shapely")
            parse = shapely.from_geojson if text[0] == "{" else shapely.from_wkb
            parts = shapely.get_parts(parse(text, on_invalid="ignore"))
            found[row] = [
                shapely.get_coordinates(part)
                for part in parts
                if part.geom_type == "LineString" and not part.is_empty
            ]
    if sheet.has(*ENDS):
        ends = np.array(sheet.numbers(list(ENDS), sheet.decimal))
        for row, points in enumerate(ends.T.reshape(-1, 2, 2)[:, :, ::-1]):
            found[row] = found[row] or [points] * bool(np.isfinite(points).all())
    return found


def split_at_junctions(rows: list[list[Array]]) -> list[list[Array]]:
    """OpenStreetMap's ways run on through junctions, where they share a point."""
    visits = Counter(point.tobytes() for lines in rows for line in lines for point in line)

    def pieces(line: Array) -> list[Array]:
        cuts = [i for i in range(1, len(line) - 1) if visits[line[i].tobytes()] > 1]
        return [line[a : b + 1] for a, b in zip([0, *cuts], [*cuts, len(line) - 1], strict=True)]

    return [[piece for line in lines for piece in pieces(line)] for lines in rows]


class Ground:
    """Measures some lines in metres, or in their own unit if their system is unknown.

    Attributes:
        crs: Their system. With none given, they are in degrees if they can be.
        lengths: Each line's length.
    """

    def __init__(self, lines: Sequence[Array], crs: str | None) -> None:
        points = np.vstack(lines)
        system = coordinate_system(crs or "EPSG:4326")
        self._is_degrees = system.is_geographic and in_range(points)
        self.crs = (crs or "EPSG:4326") if self._is_degrees or not system.is_geographic else None
        # Mercator's scale is far from 1, unlike that of the projections that are made for surveys.
        if self._is_degrees or self.crs and re.search("(?<!Transverse )Mercator", system.name):
            to_space = pyproj.Transformer.from_crs(system, "EPSG:4978", always_xy=True)
            x, y = points.T
            metres = np.column_stack(to_space.transform(x, y, 0 * x))
        else:
            metres = points * (system.axis_info[0].unit_conversion_factor if self.crs else 1)
        last = np.cumsum(list(map(len, lines))) - 1
        ends = np.column_stack([np.append(0, last[:-1] + 1), last]).ravel()
        steps = np.append(np.linalg.norm(np.diff(metres, axis=0), axis=1), 0)
        steps[last] = 0
        self.lengths: list[float] = np.add.reduceat(steps, ends[::2]).tolist()
        self._ends, self._metres = points[ends], metres[ends]

    def snapped(self, snap: float) -> tuple[list[Hashable], Nodes]:
        """The node at each line's start and end in turn, and the nodes' places.

        A node is named by its place, so that it keeps its name on a newer map.
        """
        places, first, which = np.unique(self._ends, axis=0, return_index=True, return_inverse=True)
        pairs = KDTree(self._metres[first]).query_pairs(snap * (1 - 1e-9), output_type="ndarray")
        near = sp.coo_array((np.ones(len(pairs)), pairs.T), shape=(len(places),) * 2)
        groups = connected_components(near, directed=False)[1]
        chosen = places[np.unique(groups, return_index=True)[1]].tolist()
        names: list[Hashable] = [
            f"{y:.6f},{x:.6f}" if self._is_degrees else f"{x:.2f},{y:.2f}" for x, y in chosen
        ]
        nodes = {name: {"x": x, "y": y} for name, (x, y) in zip(names, chosen, strict=True)}
        return [names[group] for group in groups[which.ravel()]], nodes
