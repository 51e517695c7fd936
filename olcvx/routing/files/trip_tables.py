"""Tables with a row a trip: those to be routed, and the door-to-door totals of those driven."""

from collections.abc import Sequence
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import networkx as nx

from olcvx.errors import InputError
from olcvx.routing.files.columns import Columns
from olcvx.routing.files.days import Day, When, parse_days
from olcvx.routing.files.edges import ARROW, EdgeFinder, edges_of
from olcvx.routing.files.names import COST, ENDS, FROM, MOMENT, TO, NodeFinder
from olcvx.routing.files.text import quote
from olcvx.routing.paths.streets import Route

if TYPE_CHECKING:
    from olcvx.routing.files.sheets import Sheet

_ROLES = {"from": FROM, "to": TO, **ENDS, "context": ("context",), "day": (*MOMENT, "at")}
_ROLES |= {"at": ("at", "depart", "departure", "departure_time")}
_ROLES |= {"route": ("route", "path", "nodes"), "cost": (*COST, "total")}


class TripRow(NamedTuple):
    """A trip to be routed. Its ends are nodes or lat,lon, as they were typed."""

    source: str
    target: str
    context: str | None
    cells: list[str]
    place: str
    at: When | None = None
    fault: str | None = None
    """Why the trip cannot be routed, if its row already shows that."""


class Total(NamedTuple):
    day: Day
    context: str | None
    route: Route
    total: float
    place: str
    at: When | None = None


def read_trip_rows(path: Path, dayfirst: bool | None = None) -> tuple[list[str], list[TripRow]]:
    """The header and the rows of a table with from and to, or from_lat, from_lon and the like."""
    sheet = _open(path, [["from", "to"], list(ENDS)], "A table of trips")
    table, columns = sheet.table, {role: sheet.texts(role) for role in ("from", "to", *ENDS)}
    times = {text: line for text, line in zip(sheet.texts("at"), sheet.lines, strict=True) if text}
    moments = parse_days(times, dayfirst, table.error)
    rows = zip(*map(sheet.texts, range(len(table.header))), strict=True)
    trips = []
    for row, (cells, context, at) in enumerate(
        zip(rows, sheet.texts("context"), sheet.texts("at"), strict=True)
    ):
        ends, when = [], moments[at].when if at else None
        fault = f"{quote(at)} is not a time. Write it as 08:00." if at and when is None else None
        for end in "from", "to":
            roles = (
                [end]
                if columns[end][row] or not sheet.has(f"{end}_lat")
                else [f"{end}_lat", f"{end}_lon"]
            )
            texts = [columns[role][row] for role in roles]
            ends.append(
                texts[0] if len(texts) == 1 else ",".join(t.replace(",", ".") for t in texts)
            )
            if not all(texts):
                empty = (
                    roles[texts.index("")]
                    .replace("_lat", " latitude")
                    .replace("_lon", " longitude")
                )
                fault = f"The trip's {empty} is empty. Fill it in."
        place = table.place(sheet.lines[row])
        trips.append(TripRow(ends[0], ends[1], context or None, list(cells), place, when, fault))
    return table.header, trips


def read_totals(path: Path, G: nx.Graph, decimal: str | None, dayfirst: bool | None) -> list[Total]:
    """A table with day, route and cost, where a route is written `a -> b#1 -> c`."""
    sheet = _open(path, [["day", "route", "cost"]], "A log of door-to-door totals")
    days, [costs] = sheet.texts("day"), sheet.numbers(["cost"], decimal)
    lines = dict(zip(days[::-1], sheet.lines[::-1], strict=True))
    moments, finder, totals = parse_days(lines, dayfirst, sheet.table.error), _RouteFinder(G), []
    rows = zip(sheet.lines, days, sheet.texts("route"), costs, sheet.texts("context"), strict=True)
    for line, text, route, cost, context in rows:
        try:
            if not isfinite(cost):
                raise InputError("the trip has no finite cost. Add it, or remove the row.")
            (day, at), place = moments[text], sheet.table.place(line)
            totals.append(Total(day, context or None, finder.find(route), cost, place, at))
        except InputError as error:
            raise sheet.table.error(line, str(error)) from None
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


def _open(path: Path, needs: Sequence[Sequence[str]], what: str) -> "Sheet":
    from olcvx.routing.files.sheets import Sheet  # This loads pyarrow.

    sheet = Sheet(path, Columns(_ROLES), needs, what, "trips")
    if not sheet.lines:
        raise InputError(f"{path} has a header but no trips. Add at least one.")
    return sheet
