"""The files that `olcvx route` writes."""

import csv
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from olcvx.cli.commute import Result
from olcvx.cli.report import spell
from olcvx.cli.terminal import printable
from olcvx.errors import InputError
from olcvx.plots import maps, plot_regret, style
from olcvx.routing.files.days import day_key
from olcvx.routing.files.text import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")


def check_paths(written: Mapping[str, Path | None], read: Mapping[str, Path | None]) -> None:
    """Refuse now what would fail after a long run, or would overwrite one of its other files."""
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


def write_days(result: Result, path: Path) -> None:
    commute = result.commute
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["day", "route", "cost", "expected_cost", "simulated"])
        for entry in commute.entries:
            route = _as_text(spell(commute.network, commute.route_along(entry.route)))
            row = day_key(entry.day), route, entry.driven, entry.expected, commute.trip.simulated
            writer.writerow(row)


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def draw_regret(result: Result, path: Path) -> None:
    commute, summary = result.commute, result.summary
    with _picture(path, (6.8, 4.2)) as ax:
        if summary.regret is None:
            warn(f"Regret needs every edge's cost, so {path} shows the cost of each day instead.")
            ax.plot(range(1, len(commute.entries) + 1), commute.curve("driven"), ".-")
            style.round_axis(style.axes(ax))
            ax.set_ylabel("cost of the route driven")
        else:
            bound = None if summary.bound is None else commute.curve("bound")
            curves = {"learner": ("expected", bound), "follow the leader": ("leader", None)}
            runs = {
                label: SimpleNamespace(regret_curve=commute.regret_curve(name), bound_curve=limit)
                for label, (name, limit) in curves.items()
            }
            plot_regret(runs, ax=ax)  # type: ignore[arg-type]
            day = abs(summary.driven) / max(len(commute.entries), 1)
            if max(map(abs, ax.get_ylim())) < 1e-6 * day:  # With no regret, only rounding shows.
                ax.set_ylim(-0.01 * day, 0.1 * day)
            ax.set_ylabel("regret against the best fixed route so far")
        ax.set_xlabel("day")
        ax.set_title(_title(result), **style.AS_TYPED)


def draw_map(result: Result, path: Path) -> None:
    with _picture(path, maps.SIZE) as ax:
        maps.plot_map(
            result.commute.network,
            result.tomorrow,
            flow=result.flow,
            best=result.summary.best_route,
            title=_title(result),
            ax=ax,
        )


def _title(result: Result) -> str:
    trip, days = result.commute.trip, len(result.commute.entries)
    kind = "simulated " * trip.simulated + ("day" if days == 1 else "days")
    return printable(f"From {trip.source} to {trip.target}, after {days:,} {kind}")


@contextmanager
def _picture(path: Path, size: tuple[float, float]) -> Iterator["Axes"]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    yield figure.add_subplot()
    with warnings.catch_warnings(record=True) as caught, rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("always", UserWarning)
        figure.savefig(path, dpi=130)
    if caught:  # A font that lacks a script warns once for each letter.
        warn(f"{path}: {caught[0].message}")
