"""Tables with a row a trip: those to be routed, and the door-to-door totals of those driven."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import networkx as nx

from olcvx.errors import InputError
from olcvx.routing.files.columns import Columns
from olcvx.routing.files.days import Day, When, parse_days, times_of
from olcvx.routing.files.edges import ARROW, EdgeFinder, edges_of
from olcvx.routing.files.limits import check_limit
from olcvx.routing.files.names import COST, DAY, FROM, TO, NodeFinder
from olcvx.routing.files.text import checked_path, clean, quote
from olcvx.routing.paths.flows import Route

if TYPE_CHECKING:
    from olcvx.routing.files.tables import Table

_CONTEXT = ("context",)


class Wish(NamedTuple):
    """A trip to be routed. Its ends are nodes or lat,lon, as they were typed."""

    source: str
    target: str
    context: str | None
    cells: list[str]
    place: str
    at: When | None = None
    fault: str | None = None


class Total(NamedTuple):
    day: Day
    context: str | None
    route: Route
    total: float
    place: str
    at: When | None = None


def read_wishes(path: Path) -> tuple[list[str], list[Wish]]:
    """The header and the rows of a table with from and to, or from_lat, from_lon and the like."""
    usual = {"from": FROM, "to": TO, "context": _CONTEXT}
    for role, names in ("from", FROM), ("to", TO):
        usual[f"{role}_lat"] = tuple(f"{n}_{axis}" for n in names for axis in ("lat", "latitude"))
        usual[f"{role}_lon"] = tuple(f"{n}_{a}" for n in names for a in ("lon", "lng", "longitude"))
    places = [f"{end}_{axis}" for end in ("from", "to") for axis in ("lat", "lon")]
    columns = Columns(usual, None, "", ())
    expected = f"A table of trips needs the columns from and to, or {', '.join(places)}."
    table = _open(path, columns, [["from", "to"], places], expected)
    at = {role: columns.find(table, role) for role in usual}

    def end(cells: list[str], role: str) -> str:
        if (column := at[role]) is not None and cells[column]:
            return cells[column]
        axes = [at[f"{role}_{axis}"] for axis in ("lat", "lon")]
        return ",".join(cells[axis].replace(",", ".") for axis in axes if axis is not None)

    wishes = []
    for line, cells in _rows(table, range(len(table.header))):
        context = None if at["context"] is None else cells[at["context"]] or None
        wishes.append(Wish(end(cells, "from"), end(cells, "to"), context, cells, table.place(line)))
    if not wishes:
        raise InputError(f"{path} has a header but no trips. Add at least one.")
    return table.header, wishes


def read_totals(path: Path, G: nx.Graph, decimal: str | None, dayfirst: bool | None) -> list[Total]:
    """A table with day, route and cost, where a route is written `a -> b#1 -> c`."""
    from olcvx.routing.files.numerals import Numbers  # This loads pyarrow.

    usual = {"day": DAY, "route": ("route", "path", "nodes"), "cost": (*COST, "total")}
    columns = Columns(usual | {"context": _CONTEXT}, None, "", ())
    expected = "A log of door-to-door totals needs the columns day, route and cost."
    table = _open(path, columns, [list(usual)], expected)
    day, route, cost = (columns.require(table, role) for role in usual)
    labels = [day, route, *columns.find_all(table, "context")]
    numbers, rows = Numbers(table, decimal), list[Any]()
    for block in table.blocks(labels, [cost]):
        texts = [map(clean, column.to_pylist()) for column in block.labels]
        rows += zip(block.lines.tolist(), numbers.parse(block)[0].tolist(), *texts, strict=True)
        check_limit(path, len(rows), "trips")
    if not rows:
        raise InputError(f"{path} has a header but no trips. Add at least one.")
    days = parse_days({row[2]: row[0] for row in rows[::-1]}, dayfirst, table.error)
    times = times_of(days, dayfirst)
    finder, totals = _RouteFinder(G), []
    for line, total, when, text, *context in rows:
        try:
            if not isfinite(total):
                raise InputError("the trip has no finite cost. Add it, or remove the row.")
            label = next(filter(None, context), None)
            driven = finder.find(text)
            totals.append(Total(days[when], label, driven, total, table.place(line), times[when]))
        except InputError as error:
            raise table.error(line, str(error)) from None
    return totals


class _RouteFinder:
    def __init__(self, G: nx.Graph) -> None:
        self._nodes, self._positions, self._edges = NodeFinder(G), EdgeFinder(G), edges_of(G)

    def find(self, text: str) -> Route:
        steps = [self._step(step) for step in ARROW.split(text)]
        if not self._nodes.matches(steps[0][0]):  # a spreadsheet's mark for text
            steps[0] = steps[0][0].removeprefix("'"), ""
        if len(steps) < 2:
            raise InputError(f"{quote(text)} is not a route. Write one as a -> b -> c.")
        indices = [self._positions.find((u, v, key)) for (u, _), (v, key) in pairwise(steps)]
        if min(indices) < 0:
            raise InputError("the route takes a link that the network's file has as closed.")
        edges = [self._edges[i] for i in indices]
        return Route([self._nodes.find(node) for node, _ in steps], edges, indices)

    def _step(self, text: str) -> tuple[str, str]:
        node, _, key = text.rpartition("#")
        return (node, key) if node and not self._nodes.matches(text) else (text, "")


def _open(path: Path, columns: Columns, needs: Sequence[Sequence[str]], expected: str) -> "Table":
    from olcvx.routing.files.tables import Fit, open_table  # This loads pyarrow.

    def fit(cells: list[str]) -> Fit:
        return Fit.WHOLE if any(map(columns.present(cells).issuperset, needs)) else Fit.NONE

    return open_table(checked_path(path, "bytes in a network file"), fit, expected)


def _rows(table: "Table", columns: Sequence[int]) -> Iterator[tuple[int, list[str]]]:
    count = 0
    for block in table.blocks(columns):
        check_limit(table.path, count := count + len(block.lines), "trips")
        cells = zip(*(column.to_pylist() for column in block.labels), strict=True)
        for line, row in zip(block.lines.tolist(), cells, strict=True):
            yield line, [clean(cell or "") for cell in row]
