"""A network as a table with a row for each link, between two nodes or along a line."""

from collections.abc import Hashable
from itertools import islice
from math import isnan
from statistics import median
from typing import Any

import networkx as nx
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError, warn
from olcvx.routing.files import access
from olcvx.routing.files.lines import SNAP_METRES, Ground, lines_of, split_at_junctions
from olcvx.routing.files.link_table import LinkTable
from olcvx.routing.files.links import Link, Nodes, build_network, speeds_of
from olcvx.routing.files.names import MOMENT, as_key, edge_name, node_labels
from olcvx.routing.files.text import as_float
from olcvx.routing.files.units import LENGTHS, SPEEDS, Measure
from olcvx.routing.paths.places import as_wkt

# A traffic feed has a line for each direction, where a street map has one for both.
_OF_A_FEED = {"tmc", "tmc_code", "direction", "link_points", *MOMENT} - {"date"}
# So has any file in which this share of the lines come in opposite pairs.
_PAIRED = 0.25
# Few links are longer than this in miles or kilometres, or shorter in metres.
_KILOMETRES_OR_METRES = 20


class EdgeList:
    """`network` makes the graph, once `nodes` have been given any places that are known.

    Attributes:
        crs: The coordinate system of the nodes, if it is known.
    """

    def __init__(self, sheet: LinkTable, snap: float | None, crs: str | None) -> None:
        self._sheet, self._path = sheet, sheet.table.path
        self._snap = SNAP_METRES if snap is None else snap
        self.crs = self._crs_of_lines = crs or sheet.crs
        self.nodes: Nodes = {}
        self._ends = [] if sheet.is_snapped else self._named_ends()

    def network(self, weight: Any, uses: access.Uses, *, is_timed: bool) -> nx.MultiDiGraph:
        """The graph. `is_timed` asks for weights in seconds, where the file allows it."""
        sheet, table = self._sheet, self._sheet.table
        column = sheet.choose_weight(weight)
        chosen, speed, self._length = map(
            sheet.measure, (column, *map(table.find, ("speed", "length")))
        )
        self._rows, lines = sheet.rows(column), lines_of(sheet)
        links = self._links(self._pieces(lines, chosen), uses)
        length = self._length
        if length and (chosen is None or chosen.name == length.name):
            has_times = speed and weight is None and (is_timed or self._tells(links, speed))
            chosen = speed if has_times else Measure(length.name)
        if is_timed and length and chosen and chosen.is_speed:
            length, chosen = self._in_known_units(links, length, chosen)
        G = build_network(self._path, self.nodes, links, chosen, length)
        own = {r: n for r, n in table.columns.given.items() if r in ("from", "to", "key", "id")}
        if own and not table.columns.positions:  # A log is likely to use the same headers.
            G.graph["columns"] = own
        if sheet.is_snapped:
            self._count_parts(G)
        return G

    def _tells(self, links: list[Link], speed: Measure) -> bool:
        """Whether a column of speeds is full enough to be used without being asked for."""
        speeds = speeds_of(links, speed.name)
        known = [value for value in speeds if value > 0]
        if self._sheet.gmns and len(set(known)) < 2:  # Its lengths choose the same routes.
            return False
        # Limits are mostly mapped on the fast roads, so their median says little of the others.
        is_limit = "max" in speed.name or "limit" in speed.name
        return len(known) == len(speeds) or not is_limit and 2 * len(known) >= len(speeds)

    def _named_ends(self) -> list[tuple[Hashable, Hashable]]:
        sheet = self._sheet
        ends = list(zip(sheet.texts("from"), sheet.texts("to"), strict=True))
        is_dated = not sheet.table.is_layer and sheet.table.column(MOMENT) is not None
        if is_dated and len(set(zip(ends, sheet.texts("key"), strict=True))) < len(ends):
            raise InputError(
                f"{self._path} lists edges day by day, so it is a cost log and not a network. "
                "Give it as the costs (--costs, or read_costs), which need no network."
            )
        for row, pair in enumerate(ends):
            if not all(pair):
                remedy = "Fill it in, or remove any row of units or totals."
                raise sheet.error(row, f"from or to is empty. {remedy}")
        label = node_labels(self._path, (end for pair in ends for end in pair))
        self.nodes = {node: {} for node in label.values()}
        return [(label[tail], label[head]) for tail, head in ends]

    def _pieces(self, lines: list[list[Array]], weight: Measure | None) -> list[tuple[int, Link]]:
        """Each row's links, with its number. A row whose lines are apart has one for each line."""
        sheet, rows = self._sheet, self._rows
        if sheet.is_snapped and {"highway", "fclass"} & {*sheet.table.names}:
            lines = split_at_junctions(lines)
        ground = self._measure(lines, self._crs_of_lines)
        if not sheet.is_snapped:
            self._place_along(lines, ground)
            return [(i, Link(*ends, None, rows[i])) for i, ends in enumerate(self._ends)]
        if lacking := [i for i, some in enumerate(lines) if not some]:
            fault = f"{len(lacking):,} of {len(rows):,} links have no line, or no place for an end"
            if ground is None:
                raise sheet.error(0, f"{fault}. Give each a LINESTRING, or its from and its to.")
            warn(f"{sheet.error(lacking[0], fault)}, and were left out.")
        assert ground is not None and self._length is not None
        (ends, self.nodes), self.crs = ground.snapped(self._snap), ground.crs
        shared = {self._length.name, *(m.name for m in [weight] if m and not m.is_speed)}
        pieces, parts = [], zip(ends[::2], ends[1::2], ground.lengths, strict=True)
        for i, row in enumerate(rows):
            own = list(islice(parts, len(lines[i])))
            total = sum(length for *_, length in own)
            for line, (tail, head, length) in zip(lines[i], own, strict=True):
                share = length / total if total else 1.0
                data = row | {
                    n: share * row[n] for n in row if n.removeprefix("reverse_") in shared
                }
                data |= {"geometry": as_wkt(line)} if len(line) > 2 else {}
                pieces.append((i, Link(tail, head, None, data)))
        return pieces

    def _measure(self, lines: list[list[Array]], crs: str | None) -> Ground | None:
        """Give the rows that have no length that of their lines, in the unit of the others."""
        if not any(lines):
            return None
        ground = Ground([line for some in lines for line in some], crs)
        pieces = iter(ground.lengths)
        measured = [sum(islice(pieces, len(some))) for some in lines]
        unit = self._sheet.usual_length_unit or (1.0 if ground.crs else None)
        name, unit, _ = self._length or Measure("length", unit)
        given = [as_float(row.get(name)) for row in self._rows]
        ratios = [a / b for a, b in zip(given, measured, strict=True) if a > 0 and b > 0]
        # The lines show the unit where none is given, or where feet are said to be miles.
        if ground.crs and ratios and not 1 / 2 < (unit or 0) * median(ratios) < 2:
            unit = next((u for u in LENGTHS.values() if 0.8 < u * median(ratios) < 1.25), unit)
        self._length = Measure(name, unit)
        scale = 1 / unit if unit and (ground.crs or not ratios) else median(ratios or [1.0])
        for row, some, length, metres in zip(self._rows, lines, given, measured, strict=True):
            row.update({name: scale * metres} if some and isnan(length) else {})
        return ground

    def _place_along(self, lines: list[list[Array]], ground: Ground | None) -> None:
        """Lines place the nodes that no table has, and nodes measure GMNS's links with no line."""
        is_placed = any(self.nodes.values())
        for row, (tail, head), some in zip(self._rows, self._ends, lines, strict=True):
            if some:
                row["geometry"] = as_wkt(line := np.vstack(some))
            if some and not is_placed:
                for node, (x, y) in zip((tail, head), line[[0, -1]].tolist(), strict=True):
                    self.nodes[node] = self.nodes[node] or {"x": x, "y": y}
        if ground and not is_placed:
            self.crs = ground.crs if self.crs else None
        if self._sheet.gmns and is_placed and not all(lines):
            places = [[list(self.nodes[node].values()) for node in ends] for ends in self._ends]
            self._measure([[np.array(pair)] if all(pair) else [] for pair in places], self.crs)

    def _links(self, pieces: list[tuple[int, Link]], uses: access.Uses) -> list[Link]:
        """The links as they may be driven."""
        sheet, links = self._sheet, [link for _, link in pieces]
        pairs = {(link.tail, link.head) for link in links if link.tail != link.head}
        is_paired = sum(pair[::-1] in pairs for pair in pairs) >= _PAIRED * len(pairs)
        is_street_map = sheet.is_snapped and sheet.has("geometry") and not is_paired
        is_street_map &= _OF_A_FEED.isdisjoint(sheet.table.names)
        ways = access.directions(sheet, is_street_map and "oneway" not in sheet.table.columns.given)
        keys, directed, allowed = sheet.texts("key"), sheet.texts("directed"), uses.of_links(sheet)
        for row, link in pieces:
            link.key = as_key(keys[row]) if keys[row] and not sheet.is_snapped else None
            link.is_open, link.is_allowed = any(ways[row]), allowed[row]
            if directed[row] or all(ways[row]):
                link.data["directed"] = not all(ways[row])
            if ways[row] == access.BACKWARD:
                link.tail, link.head, link.data = link.head, link.tail, access.turned(link.data)
            link.back = access.turned(link.data) if all(ways[row]) else None
        if not (any(directed) or sheet.has("reverse_cost")):
            access.drop_listed_backs(links, self._length and self._length.name)
        first: dict[tuple[Hashable, ...], int] = {}
        for row, link in pieces:
            edges = [(link.tail, link.head, link.key), (link.head, link.tail, link.key)]
            for edge in edges[: 1 + (link.back is not None)] if link.key is not None else []:
                if first.setdefault(edge, row) != row:
                    raise sheet.error(
                        row,
                        f"the edge {edge_name(edge)} is a duplicate of "
                        f"{sheet.table.place(sheet.lines[first[edge]])}. "
                        "Remove one, or give each its own key.",
                    )
        return links

    def _in_known_units(
        self, links: list[Link], length: Measure, speed: Measure
    ) -> tuple[Measure, Measure]:
        """The likeliest units where none is given: miles with mph, and otherwise metric ones."""
        if length.unit and speed.unit:
            return length, speed
        is_imperial = speed.unit == SPEEDS["mph"] or length.unit in (LENGTHS["mi"], LENGTHS["ft"])
        typical = np.nanmedian([as_float(link.data.get(length.name)) for link in links])
        short, long, per_hour = ("ft", "mi", "mph") if is_imperial else ("m", "km", "kph")
        unit = short if typical > _KILOMETRES_OR_METRES else long
        warn(
            f"{self._path}: turn penalties are in seconds, so where no unit is given, lengths were "
            f"taken in {unit} and speeds in {per_hour}. Name them in config.csv, or in the headers."
        )
        return (
            length._replace(unit=length.unit or LENGTHS[unit]),
            speed._replace(unit=speed.unit or SPEEDS[per_hour]),
        )

    def _count_parts(self, G: nx.MultiDiGraph) -> None:
        G.remove_nodes_from(list(nx.isolates(G)))
        sizes = list(map(len, nx.weakly_connected_components(G)))
        G.graph["parts"] = len(sizes)
        if len(sizes) > 1:
            warn(
                f"{self._path}: the network falls into {len(sizes):,} parts, and the largest has "
                f"{max(sizes):,} of its {len(G):,} nodes. Ends within {self._snap:g} m are one "
                "node; to join more, raise --snap, or snap=."
            )
