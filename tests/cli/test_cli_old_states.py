"""States that `olcvx route` saved in an earlier release open whole, and go on.

The files in cli_data/states_v1 must never be rewritten. Beside each state stands what the release
printed and wrote on opening it, and after it had learned more days. Under full feedback the
routes go on as they did then. With only the route driven, they go on by today's estimates.
"""

import contextlib
import io
import json
import shutil
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import olcvx as ol
from olcvx.cli import main

FOLDER = Path(__file__).parent / "cli_data" / "states_v1"
# For each source of a network and of days: how the state began, and how it goes on.
SOURCES = {
    "town": ("--days 6 --seed 3", "--days 11"),
    "file-simulated": ("roads.csv --from 0 --to 8 --days 6", "roads.csv --days 11"),
    "file-log": ("roads.csv --from 0 --to 8 --costs first.csv", "roads.csv --costs second.csv"),
    "log": ("--from 0 --to 8 --costs first.csv", "--costs second.csv"),
}
MODES = list(product(SOURCES, ["full", "route"], ["drift", "no-drift"]))


def shown(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert not main(f"route {arguments} --state s.json --json --out days.csv".split())
    days = [line.split(",")[:3] for line in Path("days.csv").read_text().splitlines()]
    return {"totals": json.loads(out.getvalue()), "days": days}


def has_totals(found, expected):
    kept = {key: found["totals"][key] for key in expected["totals"]}
    return kept == {
        key: pytest.approx(value, rel=1e-6) if isinstance(value, float) else value
        for key, value in expected["totals"].items()
    }


@pytest.fixture
def state(tmp_path, monkeypatch):
    def state(name):
        shutil.copy(FOLDER / f"{name}.json", "s.json")
        return json.loads((FOLDER / f"{name}.expected.json").read_text())

    monkeypatch.chdir(tmp_path)
    for table in FOLDER.glob("*.csv"):
        shutil.copy(table, table.name)
    return state


@pytest.mark.parametrize(("source", "feedback", "drift"), MODES)
def test_a_version_1_commute_goes_on(source, feedback, drift, state):
    expected = state(f"{source}-{feedback}-{drift}")
    network = "roads.csv" if source.startswith("file") else ""
    opened = shown(network)
    assert has_totals(opened, expected["opened"]) and opened["days"] == expected["opened"]["days"]
    for later in shown(SOURCES[source][1]), shown(""):  # as it is migrated, and once it is saved
        if feedback == "full":
            assert has_totals(later, expected["later"])
            assert later["days"] == expected["later"]["days"]
        else:
            assert later["days"][:7] == opened["days"] and len(later["days"]) == 12
            assert later["totals"]["best_route"] == expected["later"]["totals"]["best_route"]
            paid = sum(float(cost) for *_, cost in later["days"][1:])
            assert later["totals"]["driven_cost"] == pytest.approx(paid)


@pytest.mark.parametrize("drift", ["drift", "no-drift"])
def test_the_readings_of_a_version_1_commute_reach_its_navigator(drift, state):
    days = state(f"file-log-route-{drift}")["opened"]["days"][1:]
    shown("roads.csv --reopen 0->3")
    G, log = ol.read_network("roads.csv"), pd.read_csv("first.csv", index_col="day")
    migrated, fresh = (ol.Navigator(G, drift=drift == "drift") for _ in "ab")
    migrated.load("s.json")
    for day, route, _ in days:
        edges = ["->".join(pair) for pair in pairwise(route.split(" -> "))]
        fresh.observe(log.loc[day, edges])
    for part in "paid", "seen":
        found, wanted = (getattr(one.state.overall, part)[0] for one in (migrated, fresh))
        assert np.allclose(found, wanted) and wanted.any()


def test_a_version_1_commute_goes_on_to_a_newer_map_and_skips_its_old_days(state, capsys):
    expected = state("file-log-full-no-drift")
    header, *roads = Path("roads.csv").read_text().splitlines()
    new_street = ",".join(["0", "8", *roads[0].split(",")[2:]])
    Path("newer.csv").write_text("\n".join([header, new_street, *roads[::-1]]))
    assert main(["route", "newer.csv", "--state", "s.json"]) == 1
    assert "Put that map back" in capsys.readouterr().err
    shown("roads.csv --reopen 0->3")
    assert shown("newer.csv --costs first.csv")["days"] == expected["opened"]["days"]
    later = shown("newer.csv --costs second.csv")["totals"]
    assert "1 edge added (0->8)" in capsys.readouterr().err
    assert later["best_cost"] == pytest.approx(expected["later"]["totals"]["best_cost"])
    assert later["regret"] <= later["bound"]
