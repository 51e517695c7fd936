"""The files that `olcvx route` writes."""

import csv
import json
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from olcvx.cli.inputs import naming
from olcvx.cli.request import Request
from olcvx.cli.result import Result
from olcvx.cli.spelling import spell
from olcvx.cli.terminal import printable
from olcvx.errors import InputError, warn
from olcvx.plots import maps, plot_regret, style
from olcvx.routing.files.days import day_key
from olcvx.routing.learning.commute import Commute, Ends

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
_DOTS_PER_INCH, _REGRET_INCHES, _ROUNDING = 130, (6.8, 4.2), 1e-6
_INPUTS = ("costs", "totals", "trips", "nodes", "turns")
_NUMBERS = re.compile(r"[-+]?[0-9.]+(, ?[-+]?[0-9.]+)?")


def check_paths(request: Request, origin: Path | None) -> None:
    """Refuse now what would fail after a long run, or would overwrite one of its other files."""
    read = {f"--{name}": getattr(request, name) for name in _INPUTS}
    read |= {"NETWORK": request.network, "the state's network": None if request.network else origin}
    read["--state"] = None if request.saved_to else request.state
    written = {"--state": request.saved_to} | request.outputs
    taken = {os.path.realpath(path): option for option, path in read.items() if path}
    for option, path in written.items():
        if path is None:
            continue
        other = taken.setdefault(os.path.realpath(path), option)
        if other != option:
            fault = f"it is also {other}"
        elif path.is_dir():
            fault = "it is a folder"
        elif not path.parent.is_dir():
            fault = f"there is no folder {path.parent}"
        elif not os.access(path if path.exists() else path.parent, os.W_OK):
            fault = "permission is denied"
        elif option in ("--plot", "--map") and path.suffix.lower() not in PICTURES:
            fault = f"a picture's name ends in one of {', '.join(PICTURES)}"
        else:
            continue
        raise InputError(f"{option} cannot write {path}: {fault}. Give another path.")


def check(result: Result) -> None:
    """Refuse the outputs that these inputs cannot give."""
    check_paths(result.request, Path(result.inputs.origin))
    for option in "--geojson", "--map":
        if result.request.outputs[option] and not (result.ends or result.trips):
            raise InputError(f"{option} needs a trip. Give --from and --to.")
    if result.request.geojson:
        naming("--geojson", lambda: result.inputs.globe)


def write(result: Result) -> None:
    """Write the files. One that exists is kept unless all of them are ready."""
    with ExitStack() as stack:
        for option, path in result.request.outputs.items():
            if path is not None:
                _WRITERS[option](result, stack.enter_context(_draft_of(path)))


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A new file, which then replaces this one. A stream gets its content added instead."""
    stream, target = _stream(path), path.resolve()
    with TemporaryDirectory(prefix=".olcvx-", dir=target.parent if stream is None else None) as new:
        yield (draft := Path(new, path.name))
        if stream is not None:
            with open(stream, "ab", closefd=isinstance(stream, Path)) as file:
                file.write(draft.read_bytes())
            return
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _stream(path: Path) -> int | Path | None:
    """The descriptor of a file that is open already, or the path of a pipe or a device."""
    if not path.exists():
        return None
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    for descriptor in 1, 2:
        if os.path.samestat(path.stat(), os.fstat(descriptor)):
            return descriptor
    return None if path.is_file() else path


def write_table(result: Result, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(trip_rows(result) if result.trips else _day_rows(result))


def _day_rows(result: Result) -> Iterator[list[Any]]:
    commute = result.commute
    has_contexts = bool(commute.state.contexts)
    yield ["day", "route", "cost", "expected_cost", "simulated"] + ["context"] * has_contexts
    for entry in commute.entries.values():
        route = _as_text(spell(commute.network, [commute.batches.edges[i] for i in entry.route]))
        row = [day_key(entry.day), route, entry.driven, entry.expected, commute.settings.simulated]
        yield row + [_as_text(entry.context or "")] * has_contexts


def trip_rows(result: Result) -> Iterator[list[Any]]:
    """The table of `--trips`, with each row's answer after its own cells."""
    yield [*map(_as_text, result.header), "route", "estimated_cost", "note"]
    for trip, (route, cost, _, note, _) in zip(result.trips, result.answers, strict=True):
        spelled = spell(result.commute.network, route.edges) if route else ""
        cells = [cell if _NUMBERS.fullmatch(cell) else _as_text(cell) for cell in trip.cells]
        yield [*cells, _as_text(spelled), cost, _as_text(note)]


def write_geojson(result: Result, path: Path) -> None:
    features = []
    for route, cost, context, *_ in result.answers or [result.tomorrow]:
        if route is not None:
            line = naming("--geojson", result.inputs.globe.line, route)
            ends = {"from": route.nodes[0], "to": route.nodes[-1], "nodes": route.nodes}
            features.append(
                {
                    "type": "Feature",
                    "geometry": {"type": "LineString", "coordinates": line},
                    "properties": ends | {"context": context, "estimated_cost": cost},
                }
            )
    text = json.dumps({"type": "FeatureCollection", "features": features}, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def draw_regret(result: Result, path: Path) -> None:
    commute, summary = result.commute, result.commute.summary()
    with _picture(path, _REGRET_INCHES) as ax:
        if summary.regret is None:
            warn(f"Regret needs every edge's cost, so {path.name} shows each day's cost instead.")
            ax.plot(range(1, summary.days + 1), commute.curve("driven"), ".-")
            style.round_axis(style.axes(ax))
            ax.set_ylabel("cost of the route driven")
        else:
            bound = None if summary.bound is None else commute.curve("bound")
            curves = {"learner": ("expected", bound), "follow the leader": ("leader", None)}
            best = commute.curve("best_fixed")
            runs = {
                label: SimpleNamespace(
                    regret_curve=commute.curve(name).cumsum() - best, bound_curve=limit
                )
                for label, (name, limit) in curves.items()
            }
            plot_regret(runs, ax=ax)  # type: ignore[arg-type]
            day = abs(summary.driven or 0) / max(summary.days, 1)
            if max(map(abs, ax.get_ylim())) < _ROUNDING * day:  # with no regret, only that shows
                ax.set_ylim(-0.01 * day, 0.1 * day)
            ax.set_ylabel("regret against the best fixed route so far")
        ax.set_xlabel("day")
        ax.set_title(maps.fitted(_title(commute, commute.settings.ends)), **style.AS_TYPED)


def draw_map(result: Result, path: Path) -> None:
    assert result.tomorrow.route is not None and result.ends is not None
    trip = result.commute.followed.get((*result.ends, result.tomorrow.context))
    flow = trip.predict(closed=result.closed, at=result.at) if trip else None
    with _picture(path, maps.SIZE) as ax:
        maps.plot_map(
            result.commute.network,
            result.tomorrow.route,
            flow=flow,
            best=result.summary.best_route,
            title=_title(result.commute, result.ends),
            ax=ax,
        )


def _title(commute: Commute, ends: Ends | None) -> str:
    days = len(commute.dates)
    kind = "simulated " * commute.settings.simulated + ("day" if days == 1 else "days")
    trip = f"From {ends[0]} to {ends[1]}, after" if ends else "After"
    return printable(f"{trip} {days:,} {kind}")


@contextmanager
def _picture(path: Path, size: tuple[float, float]) -> Iterator["Axes"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    yield figure.add_subplot()
    with warnings.catch_warnings(record=True) as caught, rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("always", UserWarning)
        figure.savefig(path, dpi=_DOTS_PER_INCH)
    if caught:  # A font that lacks a script warns once for each letter.
        warn(f"{path.name}: {caught[0].message}")


_WRITERS = {
    "--out": write_table,
    "--geojson": write_geojson,
    "--plot": draw_regret,
    "--map": draw_map,
}
