"""States with commute notes of version 2 open whole, and go on.

The files in cli_data/states_v2 must never be rewritten. Beside each state stands what the release
printed and wrote on opening it, and after it had learned more days.
"""

import contextlib
import csv
import io
import json
import shutil
from itertools import product
from pathlib import Path

import pytest

from olcvx.cli import main

FOLDER = Path(__file__).parent / "cli_data" / "states_v2"
TRIP = "roads.csv --from 0 --to 8"
# How each state began, how it goes on, and what every run gives. A second log repeats the first.
MODES = {
    "town": ("--days 6 --seed 3", "--days 11", ""),
    "full": (f"{TRIP} --costs full-1.csv", "--costs full-2.csv", "roads.csv"),
    "log-alone": ("--from 0 --to 8 --costs full-1.csv", "--costs full-2.csv", ""),
    "blind": (f"{TRIP} --costs full-1.csv --feedback route", "--costs full-2.csv", "roads.csv"),
    "closures": (
        f"{TRIP} --costs closures-1.csv --close 1->2",
        "--costs closures-2.csv",
        "roads.csv",
    ),
    "gaps": (
        f"{TRIP} --costs gaps-1.csv --missing last",
        "--costs gaps-2.csv --missing last",
        "roads.csv",
    ),
    "no-trip": (
        "roads.csv --costs gaps-1.csv --missing skip",
        "--costs gaps-2.csv --missing skip",
        "roads.csv --from 6 --to 2",
    ),
    "contexts": (
        f"{TRIP} --costs contexts-1.csv",
        "--costs contexts-2.csv",
        "roads.csv --context PM",
    ),
    "own-trips": (f"{TRIP} --costs own-1.csv --feedback route", "--costs own-2.csv", "roads.csv"),
    "totals": (f"{TRIP} --totals totals-1.csv", "--totals totals-2.csv", "roads.csv"),
    "clock": (f"{TRIP} --costs clock-1.csv", "--costs clock-2.csv", "roads.csv"),
    "zone": (f"{TRIP} --costs zone-1.csv", "--costs zone-2.csv", "roads.csv"),
}


def printed(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert not main(f"route {arguments} --state s.json".split())
    return out.getvalue()


def shown(arguments, always):
    """The totals, the table of days, and the routes for a table of trips."""
    totals = json.loads(printed(f"{arguments} {always} --json --out days.csv"))
    days = list(csv.reader(Path("days.csv").read_text().splitlines()))[1:]
    found = {"totals": totals, "days": [[*row[:2], row[2] and float(row[2])] for row in days]}
    if always:
        trips = csv.DictReader(printed("roads.csv --trips trips.csv").splitlines())
        found["trips"] = [[row["route"], float(row["estimated_cost"])] for row in trips]
    return found


def to_rounding(value):
    if isinstance(value, dict):
        return {key: to_rounding(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_rounding(item) for item in value]
    return pytest.approx(value, rel=1e-6) if isinstance(value, float) else value


@pytest.mark.parametrize(("mode", "drift"), list(product(MODES, ["no-drift", "drift"])))
def test_a_version_2_commute_goes_on(mode, drift, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table in FOLDER.glob("*.csv"):
        shutil.copy(table, table.name)
    shutil.copy(FOLDER / f"{mode}-{drift}.json", "s.json")
    expected = json.loads((FOLDER / f"{mode}-{drift}.expected.json").read_text())
    _, more, always = MODES[mode]
    assert shown("", always) == to_rounding(expected["opened"])
    for arguments in more, "":  # as it learns, and once it is saved again
        found, later = shown(arguments, always), expected["later"]
        if mode not in ("clock", "zone"):
            assert found == to_rounding(later)
            continue
        # The release ignored times of day, so from here on the routes are today's.
        assert found["days"][:7] == to_rounding(later["days"][:7]) and len(found["days"]) == 12
        assert found["totals"]["best_cost"] == to_rounding(later["totals"]["best_cost"])
        assert drift == "drift" or found["totals"]["regret"] <= found["totals"]["bound"]
