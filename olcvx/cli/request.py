"""The arguments of `olcvx route`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from olcvx.errors import InputError
from olcvx.routing.files.limits import LIMITS

DAYS = 250


def _text(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help)


def _file(help: str, *names: str) -> Any:
    return _text("FILE", help, *names)


def _edges(help: str) -> Any:
    return _text("'A->B'", f"{help} May be repeated.")


_NETWORK = (
    "TNTP, GraphML, GMNS, an edge list or a file of lines. Left out: the state's network, the one "
    "that the log defines, or a built-in town."
)
_COSTS = (
    "A log to learn from, as CSV or Parquet: day or time, from, to, cost; or with a link's id in "
    "place of from and to; or with a column a->b for each edge. inf is a closed road."
)
_DAYS = f"Learn from simulated days instead. The built-in town has {DAYS} by default."


@dataclass
class Request:
    """Learn what a network's roads cost, and print the route to take.

    \b
      olcvx route
      olcvx route town.graphml --from 5 --to 600
      olcvx route town.graphml --from 5 --to 600 --costs week.csv --state town.json
      olcvx route --state town.json --costs today.csv --at 08:00 --map tomorrow.png
      olcvx route --state town.json --close '5->7' --trips deliveries.csv --out routes.csv
    """

    network: Annotated[
        Path | None, Argument(metavar="NETWORK", help=_NETWORK, show_default=False)
    ] = None
    source: Annotated[str | None, _text("NODE", "The start: a node, or lat,lon.", "--from")] = None
    target: Annotated[str | None, _text("NODE", "The end.", "--to")] = None
    at: Annotated[
        str | None, _text("TIME", "When the trip starts: 08:00, or '2024-03-08 08:00'.")
    ] = None
    context: Annotated[str | None, _text("LABEL", "A label in the log's context column.")] = None
    trips: Annotated[
        Path | None, _file("Route each row of a table with from and to, and give CSV.")
    ] = None
    costs: Annotated[Path | None, _file(_COSTS)] = None
    totals: Annotated[
        Path | None, _file("Door-to-door costs to learn from: day, route (a -> b -> c), cost.")
    ] = None
    days: Annotated[int | None, Option(metavar="N", min=1, max=LIMITS["days"], help=_DAYS)] = None
    seed: Annotated[
        int | None, Option(metavar="K", min=0, help="Fixes simulated traffic and the draws.")
    ] = None
    state: Annotated[
        Path | None,
        _file("Go on from this file, and save to it. It remembers the network, trip and mode."),
    ] = None
    feedback: Annotated[
        Literal["full", "route"] | None,
        Option(help="See every edge's cost each day (the default), or only the route driven."),
    ] = None
    drift: Annotated[
        bool | None,
        Option("--drift/--no-drift", help="Forget, or never. By default the record decides."),
    ] = None
    close: Annotated[list[str] | None, _edges("Close an edge until it has a cost again.")] = None
    reopen: Annotated[list[str] | None, _edges("End an edge's closure.")] = None
    closed: Annotated[list[str] | None, _edges("An edge to avoid in this run alone.")] = None
    weight: Annotated[str | None, _text("NAME", "The network's column to start from.")] = None
    columns: Annotated[
        list[str] | None,
        _text("ROLE=HEADER,...", "The network's own headers, as in from=Start,to=End,id=Link."),
    ] = None
    nodes: Annotated[Path | None, _file("A table of the nodes' coordinates.")] = None
    crs: Annotated[str | None, _text("EPSG:N", "Their system, if they are not degrees.")] = None
    snap: Annotated[
        float | None, Option(metavar="METRES", min=0, help="Line ends this near are one node.")
    ] = None
    uses: Annotated[str | None, _text("USE", "The GMNS use that a link must allow.")] = None
    turns: Annotated[Path | None, _file("A table of banned turns and turn penalties.")] = None
    cost_columns: Annotated[
        list[str] | None,
        _text("ROLE=HEADER,...", "The log's own headers, as in day=Date,speed=MPH."),
    ] = None
    speeds: Annotated[
        bool | None, Option("--speeds/--no-speeds", help="Whether the log's readings are speeds.")
    ] = None
    missing: Annotated[
        Literal["error", "last", "skip"],
        Option(help="What a gap in the log means: an error, the edge's last cost, or no reading."),
    ] = "error"
    missing_values: Annotated[list[str] | None, _text("0,-1", "Values that mean a gap.")] = None
    unknown: Annotated[
        Literal["error", "skip"], Option(help="What to do with a log's links that the map lacks.")
    ] = "error"
    every: Annotated[
        Literal["day", "hour"] | None, Option(help="Average the log's readings over each.")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="The decimal mark, if 1,234 is ambiguous.")
    ] = None
    dayfirst: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None
    plot: Annotated[Path | None, _file("Draw the regret, as PNG, SVG or PDF.")] = None
    picture: Annotated[Path | None, _file("Draw the network, flow and routes.", "--map")] = None
    geojson: Annotated[Path | None, _file("Write the route in longitude and latitude.")] = None
    out: Annotated[Path | None, _file("Write each day's route and cost as CSV.")] = None
    json: Annotated[
        bool, Option("--json", help="Print only the totals and the route, as JSON.")
    ] = False

    def __post_init__(self) -> None:
        if (self.costs or self.totals) and self.days:
            real = "--costs" if self.costs else "--totals"
            raise InputError(
                f"{real} gives real days and --days simulates them. Give one of the two."
            )
        if self.trips and self.json and not self.out:
            raise InputError("--trips and --json would both print. Give --out for the routes.")
        if self.trips and self.picture:
            raise InputError("--map draws one trip. For those of --trips, use --geojson.")
        is_town = not (self.network or self.costs or self.totals or self.state or self.trips)
        self.is_demo = is_town and not (self.source or self.target or self.days)
        self.days = self.days or (DAYS if is_town else None)
        changes = self.costs or self.totals or self.days or self.close or self.reopen
        self.saved_to = self.state if changes else None
        self.outputs = {"--plot": self.plot, "--map": self.picture}
        self.outputs |= {"--out": self.out, "--geojson": self.geojson}
