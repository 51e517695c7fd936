"""`olcvx route` for any trip: closures, changing maps, other logs, and answers for programs."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import olcvx as ol
from olcvx.cli import main, outputs, result
from tests.cli import test_cli_state
from tests.cli.test_cli_state import TRIP, log, rows, to_rounding

ABC = "day,A->B,B->C,A->C\n"
STATE = "--state s.json"
folder, route = test_cli_state.folder, test_cli_state.route


def written(text, name="log.csv"):
    """A file, in which a | ends a line too."""
    Path(name).write_text(text.replace("|", "\n"), encoding="utf-8")
    return name


def test_a_road_that_the_log_leaves_closed_is_avoided_and_named(route):
    name = written(ABC + "1,1,1,9\n2,1,inf,9\n3,1,inf,9\n")
    line = f"--costs {name} --from A --to C"
    out = route(f"{line} {STATE}")
    assert out.endswith("Tomorrow: A -> C\n") and "\nClosed: B->C\n" in out
    result = route(f"{STATE} --json")
    assert (result["tomorrow"], result["closed"]) == (["A", "C"], [["B", "C", 0]])
    assert result["tomorrow_cost"] == pytest.approx(9, rel=0.01)
    for day, closed in [("4,1,,9", True), ("0,1,1,9", True), ("5,1,1,9", False)]:
        result = route(f"--costs {written(ABC + day)} {STATE} --json")
        assert bool(result["closed"]) == closed and len(result["tomorrow"]) == 3 - closed
        assert result["regret"] <= result["bound"]


def test_close_and_reopen_are_saved_and_a_filled_gap_is_no_report(route):
    route(f"--costs {written(ABC + '1,1,1,9')} --from A --to C {STATE} --close A->B")
    route(f"--costs {written(ABC + '2,,1,9')} {STATE} --missing last")
    before = route(f"{STATE} --json")
    assert before["tomorrow"] == ["A", "C"]
    route(f"{STATE} --reopen A->B")
    result = route(f"--costs {written(ABC + '3,,1,9')} {STATE} --missing last --json")
    assert result["tomorrow"] == ["A", "B", "C"]
    assert result["driven_cost"] == before["driven_cost"] + 2


@pytest.mark.parametrize("flags", ["", "--feedback route", "--drift"])
def test_where_no_route_is_left_what_was_learned_is_kept(route, flags):
    name = written(ABC + "1,1,1,9\n2,1,inf,inf\n")
    error = route(f"--costs {name} --from A --to C {STATE} {flags}", fails=True)
    assert "There is no route from 'A' to 'C'" in error and "kept in s.json" in error
    assert route(f"{STATE} --from A --to B --json")["rounds"] == 2
    assert "Left out: 1 day with no route" in route(f"--costs {written(ABC + '3,1,1,9')} {STATE}")


def test_one_state_answers_any_trip_and_says_which_has_a_bound(route):
    own = route(f"{TRIP} {log(*rows(4))} {STATE} --json")
    other = route(f"{STATE} --from 6 --to 2 --json")
    assert (other["tomorrow"][0], other["tomorrow"][-1], other["bound"]) == (6, 2, None)
    assert "No bound is proved" in route.err
    assert route(f"{STATE} --json") == to_rounding(own)
    route(f"{log(*rows(6))} {STATE} --to 7")
    assert route(f"{STATE} --json") == to_rounding(route(f"{TRIP} {log(*rows(6))} --json"))


def test_drivers_share_a_state_each_with_a_log_of_their_own_trip(route):
    head = "day,from,to,cost\n"
    first = f"--costs {written(head + '1,0,1,50|1,1,2,1', 'a.csv')} --from 0 --to 2"
    second = f"--costs {written(head + '1,0,1,60|1,1,4,1', 'b.csv')} --from 0 --to 4"
    for line in first, second, first, second:
        route(f"roads.csv {line} --feedback route {STATE}")
    assert "0 new; 1 already learned" in route(f"{second} {STATE}")
    result = route(f"{STATE} --json")
    assert (result["rounds"], result["driven_cost"]) == (1, 51)
    assert route(f"{STATE} --from 0 --to 7 --json")["tomorrow"][:2] == [0, 3]


def test_some_edges_and_late_readings_count_once_with_no_trip_given(route):
    early, late = "day,from,to,cost\n1,0,1,4\n2,0,1,6\n", "1,1,2,3\n"
    line = f"roads.csv --missing skip {STATE} --costs"
    assert "give --from and --to" in route(f"{line} {written(early)}")
    assert "1 new; 1 already" in route(f"{line} {written(early + late)}")
    whole = route("roads.csv --missing skip --costs log.csv --from 0 --to 2 --json")
    assert route(f"{STATE} --from 0 --to 2 --json")["tomorrow_cost"] == pytest.approx(
        whole["tomorrow_cost"]
    )
    assert "other costs" in route(f"{line} {written(early.replace('4', '5'))}", fails=True)


def test_door_to_door_totals(route):
    trips = "day,route,cost\n" + "1,0 -> 1 -> 2,0:10:00\n" * 2 + "2,0->3->4,0:01:00\n"
    line = f"roads.csv --from 0 --to 2 {STATE} --totals {written(trips)}"
    assert route(f"{line} --json")["driven_cost"] == 600
    assert "0 new; 3 already" in route(line)
    written(trips + "3,0 -> 8,0:00:05\n")
    assert "log.csv, line 5: unknown edge" in route(line, fails=True)


def test_each_context_has_its_route_and_the_bound_covers_all(route):
    days = "".join(f"{day},AM,5,5,4\n{day},PM,1,1,9\n" for day in range(6))
    name = written(ABC.replace("day", "day,period") + days)
    route(f"--costs {name} --cost-columns context=period --from A --to C {STATE}")
    morning, evening = (route(f"{STATE} --context {c} --json") for c in ("AM", "PM"))
    assert (morning["tomorrow"], evening["tomorrow"]) == (["A", "C"], ["A", "B", "C"])
    assert (morning["rounds"], morning["best_cost"]) == (12, 72)
    assert morning["regret"] < 0 < morning["bound"]
    route(f"{STATE} --context noon")
    assert "No reading has the context 'noon'" in route.err


@pytest.mark.parametrize("flags", ["", "--drift", "--feedback route"])
def test_a_map_in_another_order_goes_on_the_same(route, flags):
    days = [row.replace(".0,", f".{i}1,", 7 + i) for i, row in enumerate(rows(8))]
    route(f"{TRIP} {log(*days[:5])} {STATE} {flags}")
    whole = route(f"{TRIP} {log(*days)} {flags} --json")
    header, *roads = Path("roads.csv").read_text().splitlines()
    written("\n".join([header, *roads[::-1]]), "roads.csv")
    found = route(f"{log(*days)} {STATE} --json")
    assert "the same edges, in another order" in route.err
    for key in ["rounds", "best_cost"] + ["expected_cost", "bound"] * (not flags):
        assert found[key] == pytest.approx(whole[key])


def test_a_street_comes_and_another_goes(route):
    route(f"{TRIP} {log(*rows(3))} {STATE} --out before.csv")
    roads = Path("roads.csv").read_text()
    written(roads.replace("\n0,1,1,1", "") + "0,8,0.01,1\n", "roads.csv")
    result = route(f"{log(*rows(5))} {STATE} --json --out after.csv")
    assert "1 edge added (0->8), and 1 edge dropped (0->1)" in route.err
    assert (result["rounds"], result["tomorrow"]) == (5, [0, 8])
    assert result["regret"] <= result["bound"]
    assert Path("after.csv").read_text().startswith(Path("before.csv").read_text())


@pytest.mark.parametrize("header", ["day,A->B,B->C,A->C,C->A,C->D", "day,7,8,9,10,11"])
def test_a_growing_log_may_still_name_the_links_of_a_node_that_is_gone(route, header):
    links = "id,from,to,minutes|9,A,C,9|10,C,A,1|11,C,D,1|"
    written(links + "7,A,B,1|8,B,C,1", "roads.csv")
    route(f"roads.csv --from A --to C {STATE} --costs {written(header + '|1,1,1,9,1,1')}")
    written(links, "roads.csv")
    for days in "|1,1,1,9,1,1|2,,,8,1,1", "|1,1,1,9,1,1|2,,,8,1,1|3,5,5,7,1,1":
        result = route(f"{STATE} --costs {written(header + days)} --json")
    assert (result["rounds"], result["best_cost"], result["tomorrow"]) == (3, 24, ["A", "C"])


def test_a_network_that_logs_define_grows_with_them(route):
    route(f"--costs {written(ABC + '1,1,1,9')} --from A --to C {STATE}")
    result = route(f"--costs {written('day,A->B,B->C,A->C,C->D|2,1,1,9,1')} {STATE} --json")
    assert "1 edge added (C->D)" in route.err and result["best_cost"] == 4
    assert route(f"{STATE} --to D --json")["tomorrow"] == ["A", "B", "C", "D"]


@pytest.fixture
def placed():
    places = "".join(f"{n},{-54.7 + 0.01 * (n % 3)},{-2.4 - 0.01 * (n // 3)}\n" for n in range(9))
    return f"roads.csv --nodes {written('node,lon,lat|' + places, 'nodes.csv')}"


def test_places_in_and_geojson_out(route, placed):
    out = route(f"{placed} --from -2.401,-54.7 --to -2.42,-54.679 --days 2 {STATE}")
    assert "--from -2.401,-54.7 is the node 0, 111 m away" in out and "from 0 to 8" in out
    result = route(f"{STATE} --json --geojson r.geojson")
    [feature] = json.loads(Path("r.geojson").read_text())["features"]
    line = [[-54.7 + 0.01 * (n % 3), -2.4 - 0.01 * (n // 3)] for n in result["tomorrow"]]
    assert np.allclose(feature["geometry"]["coordinates"], line, rtol=0, atol=1e-7)
    assert "Write the latitude first" in route(f"{STATE} --to -54.7,-2.4", fails=True)
    assert "no coordinates" in route(f"{TRIP} --geojson r.geojson", fails=True)


def test_projected_coordinates_come_out_as_degrees(route, shared_data):
    route(f"{shared_data / 'gmns'} --from 2 --to 3 --days 1 --geojson r.geojson")
    [feature] = json.loads(Path("r.geojson").read_text())["features"]
    assert np.allclose(feature["geometry"]["coordinates"], [-71.153, 42.415], rtol=0, atol=0.01)


def test_many_trips_at_once(route, placed):
    route(f"{placed} --from 0 --to 8 {log(*rows(2))} {STATE}")
    trips = written('order,From,To\n=1,6,2\n2,"\u22122.4°, -5.47E+01",4\n3,0,99\n', "trips.csv")
    table = pd.read_csv(io.StringIO(route(f"{STATE} --trips {trips} --geojson r.geojson")))
    assert "1 of 3 trips have no route" in route.err and "no node '99'" in table["note"][2]
    assert table["order"][0] == "'=1" and table["route"][1].startswith("0 -> ")
    alone = route(f"{STATE} --from 6 --to 2 --json")
    assert table["route"][0] == " -> ".join(map(str, alone["tomorrow"]))
    assert table["estimated_cost"][0] == pytest.approx(alone["tomorrow_cost"])
    assert len(json.loads(Path("r.geojson").read_text())["features"]) == 2
    assert "Trips routed: 2" in route(f"{STATE} --trips {trips} --out routes.csv")
    assert pd.read_csv("routes.csv").equals(table)


def test_the_flags_for_a_log_as_published(route):
    readings = "2024-03-01 08:00,7,0:04:00\n2024-03-01 09:00,7,0:05:00\n2024-03-01 10:00,7,-1\n"
    readings += "2024-03-01 10:00,8,0:09:00\n"
    written("Seg;A;B;Miles\n7;x;y;2\n", "links.csv")
    line = f"links.csv --columns id=Seg,from=A,to=B --from x --to y {STATE}"
    options = "--cost-columns day=At,id=Link,cost=TT --missing-values -1 --every day"
    options += " --unknown skip"
    out = route(f"{line} --costs {written('At,Link,TT|' + readings)} {options}")
    assert all("Estimated cost: 270.0 seconds" in one for one in (out, route(STATE)))
    assert route(f"{STATE} --json")["driven_cost"] == 270
    assert "ROLE=HEADER" in route("links.csv --columns A,B", fails=True)


def hourly(days, offset=""):
    """A->B is slow at 08:00 alone."""
    hours = [(day, hour) for day in days for hour in range(0, 24, 2)]
    lines = (f"2024-03-0{d} {h:02}:00{offset},{9 if h == 8 else 1},1,3|" for d, h in hours)
    return written(ABC.replace("day", "timestamp") + "".join(lines))


@pytest.mark.parametrize("offset", ["", "+09:00"])
def test_a_logs_times_give_the_route_for_an_hour(route, offset):
    for day in 4, 5:
        route(f"--costs {hourly([day], offset)} --from A --to C {STATE}")
    assert route(f"{STATE} --at 08:00").endswith("At 08:00 on Wed 2024-03-06: A -> C\n")
    found = route(f"{STATE} --at 2024-03-06T14:00 --json")
    assert found["tomorrow"] == ["A", "B", "C"] and found["regret"] <= found["bound"]
    whole = f"--costs {hourly([4, 5], offset)} --from A --to C --at 2024-03-06T14:00 --json"
    assert found == to_rounding(route(whole))
    trips = written("from,to,at|A,C,08:00|A,C,14:00|A,C,", "trips.csv")
    table = pd.read_csv(io.StringIO(route(f"{STATE} --trips {trips} --at 08:00")))
    assert table["route"].tolist() == ["A -> C", "A -> B -> C", "A -> C"]


def test_a_time_that_is_none_or_means_nothing_to_the_log(route):
    line = f"--costs {written(ABC + '1,1,1,9')} --from A --to C --at"
    assert "--at: 'soon' is not" in route(f"{line} soon", fails=True)
    route(f"{line} 08:00")
    assert "the trip's time changes nothing" in route.err


@pytest.mark.parametrize("seed", range(4))
def test_a_map_with_no_log_routes_on_its_own_times(route, seed):
    written("from,to,travel_time|A,B,10|B,D,10|A,C,10|C,D,11", "roads.csv")
    found = route(f"roads.csv --from A --to D --seed {seed} --json")
    assert (found["tomorrow"], found["tomorrow_cost"], found["rounds"]) == (["A", "B", "D"], 20, 0)


def test_a_state_that_python_has_changed_keeps_its_log(route):
    before = route(f"{TRIP} {log(*rows(2))} {STATE} --json")
    navigator = ol.Navigator(ol.read_network("roads.csv"))
    navigator.load("s.json")
    navigator.close((4, 1))
    navigator.save("s.json")
    assert route(f"{STATE} --json") == to_rounding(before) | {"closed": [[4, 1, 0]]}
    navigator.observe(np.ones(24))  # the bound now covers a day that the log does not
    navigator.save("s.json")
    assert route(f"{STATE} --json")["bound"] is None


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/{}", "link.csv"])
def test_output_to_a_descriptor_is_appended_to_its_file(name, capfd):
    Path("link.csv").symlink_to("/dev/stdout")
    with Path(written("earlier|", "all.csv")).open("a") as file:
        kept, name = os.dup(1), name.format(file.fileno())
        os.dup2(file.fileno(), 1)
        try:
            assert not main(["route", "--days", "2", "--out", name])
        finally:
            os.dup2(kept, 1), os.close(kept)
    assert Path("all.csv").read_text().startswith("earlier\nday,route,cost")


def test_a_run_that_fails_keeps_the_old_files(route, monkeypatch):
    def full_disk(result, path):
        path.write_text("half")
        raise OSError("No space left on device")

    written("old", "o.csv"), written("old", "p.png")
    route(f"{TRIP} --out o.csv {log(rows(1)[0].replace('1.0', 'x'))}", fails=True)
    monkeypatch.setitem(outputs._WRITERS, "--out", full_disk)
    route(f"{TRIP} --days 2 --out o.csv --plot p.png", fails=True)
    assert Path("o.csv").read_text() == Path("p.png").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == [
        "log.csv",
        "o.csv",
        "p.png",
        "roads.csv",
    ]


def test_ctrl_c_is_one_line(capsys, monkeypatch):
    def interrupted(days):
        yield days[0]
        raise KeyboardInterrupt

    monkeypatch.setattr(result, "with_progress", interrupted)
    assert main(["route"]) == 130
    assert capsys.readouterr() == ("", "Interrupted.\n")
