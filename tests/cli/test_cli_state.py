"""`olcvx route --state`, from one day to the next."""

import json
import os
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import olcvx as ol
from olcvx.cli import main, state, terminal

FIXTURES = Path(__file__).parent / "cli_data"
GRID = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3)).to_directed()
HEADER = "day," + ",".join(f"{u}->{v}" for u, v in GRID.edges) + "\n"
TRIP = "roads.csv --from 0 --to 8"


def rows(count, *, gaps=False):
    """Whole numbers, so that routes tie, with a closure now and then."""
    rng = np.random.default_rng(0)
    costs = rng.integers(1, 5, (count, GRID.number_of_edges())).astype(float)
    costs[2::3, 0] = np.inf
    if gaps:
        costs[1:][rng.random(costs[1:].shape) < 0.4] = np.nan
    days = [date(2024, 3, 1) + timedelta(day) for day in range(count)]
    return [f"{day},{','.join(map(str, row))}\n" for day, row in zip(days, costs, strict=True)]


def log(*lines, name="log.csv"):
    Path(name).write_text(HEADER + "".join(lines))
    return f"--costs {name}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", np.inf)
    roads = "".join(f"{u},{v},{1 + (u * v) % 3},1\n" for u, v in GRID.edges)
    Path("roads.csv").write_text("from,to,travel_time,length\n" + roads)


@pytest.fixture
def route(capsys):
    def route(line, *, fails=False):
        status = main(["route", *line.split()])
        out, route.err = capsys.readouterr()
        assert bool(status) == fails, route.err
        return route.err if fails else json.loads(out) if "--json" in line else out

    return route


def to_rounding(result):
    floats = {key: value for key, value in result.items() if isinstance(value, float)}
    return result | {key: pytest.approx(value, rel=1e-9) for key, value in floats.items()}


def days_driven(path):
    return [line.split(",")[:3] for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("network", ["roads.csv", ""])
@pytest.mark.parametrize(
    "flags", ["", "--drift", "--feedback route", "--drift --feedback route", "--missing last"]
)
def test_day_by_day_is_all_at_once(route, network, flags):
    days = rows(8, gaps="missing" in flags)
    line = f"{network} --from 0 --to 8 --seed 5 {flags}"
    for day in days:
        route(f"{line} {log(day)} --state s.json --closed 0->3")
    whole = f"{line} {log(*days)}"
    assert route("--state s.json --json --out a.csv") == to_rounding(
        route(f"{whole} --json --out b.csv")
    )
    assert days_driven("a.csv") == days_driven("b.csv")
    assert route("--state s.json").splitlines()[3:] == route(whole).splitlines()[3:]


def test_simulated_days_go_on_where_they_stopped(route):
    route("--days 5 --seed 2 --state s.json")
    whole = route("--days 12 --seed 2 --json")
    assert route("--days 12 --state s.json --json") == to_rounding(whole)


def test_a_growing_log_counts_each_day_once(route):
    days = rows(5)
    route(f"{TRIP} {log(*days[:3])} --state s.json")
    assert "2 new; 3 already learned" in route(f"{log(*days)} --state s.json")
    before = Path("s.json").read_bytes()
    respelled = days[0].replace("2024-03-01", "1 Mar 2024").replace(".0", ".000000000000001")
    assert route(f"{log(respelled)} --state s.json --json")["rounds"] == 5
    assert Path("s.json").read_bytes() == before


def test_a_late_day_is_learned_with_a_warning(route):
    first, second = rows(2)
    route(f"{TRIP} {log(second)} --state s.json")
    late = route(f"{log(first)} --state s.json --json")
    assert "day 2024-03-01 is older than days already learned" in route.err
    assert late["best_cost"] == route(f"{TRIP} {log(first, second)} --json")["best_cost"]


def test_no_costs_prints_the_route_and_writes_nothing(route):
    assert "none yet" in route(f"{TRIP} --state s.json --map m.png --plot p.png --out o.csv")
    assert not Path("s.json").exists()
    learned = route(f"{TRIP} {log(*rows(3))} --state s.json")
    before = Path("s.json").read_bytes()
    assert route(f"{TRIP} --state s.json").splitlines()[-1] == learned.splitlines()[-1]
    assert Path("s.json").read_bytes() == before


@pytest.mark.parametrize(
    "line, days, message",
    [
        ("--feedback route", rows(3), "--feedback full, not --feedback route"),
        ("--drift", rows(3), "the default drift, not --drift"),
        ("--seed 1", rows(3), "--seed 0, not --seed 1"),
        ("--weight length", rows(3), "with the weight travel_time"),
        ("other.csv", None, "only 1 of its 24 edges"),
        ("--out roads.csv", None, "also the state's network"),
        ("--days 4", None, "days from a log, not simulated days"),
        ("", [rows(2)[1].replace("1.0", "7.0"), rows(3)[2]], "2024-03-02 was already learned"),
        ("", [rows(3)[2].replace("2024-03-03", "45354")], "Use numbers throughout"),
        ("", [*rows(3), rows(4)[3].replace("1.0", "-1")], "day 2024-03-04"),
    ],
)
def test_a_refused_run_leaves_the_state_as_it_was(route, line, days, message):
    route(f"{TRIP} {log(*rows(2))} --state s.json")
    Path("other.csv").write_text("from,to,travel_time\n0,1,1\n1,8,1\n")
    before = Path("s.json").read_bytes()
    assert message in route(f"{line} {log(*days) if days else ''} --state s.json", fails=True)
    assert Path("s.json").read_bytes() == before


def test_a_network_that_has_moved(route):
    route(f"{TRIP} {log(*rows(2))} --state s.json")
    Path("roads.csv").rename("moved.csv")
    assert "roads.csv, is gone" in route("--state s.json", fails=True)
    route(f"moved.csv {log(*rows(3))} --state s.json")
    assert route("--state s.json --json")["rounds"] == 3


def test_files_that_are_not_this_commands(route, monkeypatch):
    ol.Router(GRID, 0, 8).save("router.json")
    assert "did not save" in route("--state router.json", fails=True)
    with monkeypatch.context() as patch:
        patch.setattr(state, "VERSION", state.VERSION + 1)
        route("--days 2 --state s.json")
    assert "newer olcvx" in route("--state s.json", fails=True)


def test_a_crash_while_saving_loses_nothing(route, monkeypatch):
    route(f"{TRIP} {log(*rows(2))} --state s.json")

    def interrupt(descriptor):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", interrupt)
        route(f"{log(*rows(4))} --state s.json", fails=True)
    assert route("--state s.json --json")["rounds"] == 2
    assert route(f"{log(*rows(4))} --state s.json --json")["rounds"] == 4


def test_runs_at_once_wait_their_turn(route):
    days = rows(2)
    whole = route(f"{TRIP} {log(*days)} --json")
    with state.locked(Path("s.json"), pytest.fail):
        runs = []
        for i, day in enumerate(days):
            line = f"-m olcvx route {TRIP} {log(day, name=f'{i}.csv')} --state s.json"
            pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
            runs.append(subprocess.Popen([sys.executable, *line.split()], **pipes))
        assert all(b"Waiting" in run.stderr.readline() for run in runs)
    for run in runs:
        _, err = run.communicate()
        assert run.returncode == 0, err
    both = route("--state s.json --json")
    assert (both["rounds"], both["best_cost"]) == (2, whole["best_cost"])


@pytest.mark.parametrize("name", ["state-v1.json", "state-v1-drift-route.json"])
def test_version_1_still_loads(route, name):
    """Each fixture has learned the first three days of week.csv. Never write them again."""
    shutil.copy(FIXTURES / name, "s.json")
    shutil.copy(FIXTURES / "week.csv", "week.csv")
    before = route("--state s.json --json --out before.csv")
    assert (before["rounds"], before["best_cost"]) == (3, 12 + 11.5 + 13)
    after = route("--state s.json --costs week.csv --missing last --json --out after.csv")
    assert (after["rounds"], after["best_cost"]) == (5, 36.5 + 15 + 12)
    assert after["best_route"] == ["Home", "Park", "Work"]
    assert days_driven("after.csv")[:4] == days_driven("before.csv")
    assert days_driven("after.csv")[3] == ["2024-03-06", "Home -> Park -> Work", "13.0"]
