"""`olcvx route`, one run at a time."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest

import olcvx as ol
from olcvx.cli import main, terminal
from olcvx.routing.traffic.town import home_to_work

KEYS = ["rounds", "expected_cost", "driven_cost", "best_route", "best_cost", "regret", "bound"]
NEWER_KEYS = ["tomorrow", "tomorrow_cost", "closed"]
ROADS = "from,to,minutes,toll\ns,a,1,9\na,t,1,9\ns,b,2,0\nb,t,2,0\nt,s,5,0\n"
LOG = "day,s->a,a->t,s->b,b->t,t->s\n1,1,1,2,2,5\n2,9,1,2,2,5\n3,1,2,2,2,5\n"
TRIP = "roads.csv --from s --to t"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", np.inf)
    (tmp_path / "roads.csv").write_text(ROADS)
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path


@pytest.fixture
def route(capsys):
    def route(line, *more):
        status = main(["route", *line.split(), *more])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out) if "--json" in line else out

    return route


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_no_arguments_runs_the_town_and_says_that_it_is_simulated(route):
    out = route("")
    assert "simulated" in out and "proved bound" in out
    assert out.splitlines()[-1].startswith("Tomorrow: Home -> ")


def test_the_demo_sets_steady_traffic_beside_a_crowd_that_traps_ftl(route):
    lines = route("--seed 2").replace(",", "").splitlines()
    top = next(i for i, line in enumerate(lines) if line.startswith("Regret in minutes"))
    ftl, learner, bound = (list(map(float, line.split()[-2:])) for line in lines[top + 2 : top + 5])
    G = home_to_work()
    place = {edge: i for i, edge in enumerate(G.edges)}
    paths = nx.all_simple_edge_paths(G, "Home", "Work", cutoff=7)
    routes = np.array([np.bincount([place[e] for e in path], minlength=50) for path in paths])
    for column, slowdown in enumerate([1, 1.5]):
        past, paid = np.zeros(len(routes)), 0.0
        leader = np.argmin(routes @ [weight for *_, weight in G.edges(data="weight")])
        for costs in ol.simulate_traffic(G, 250, seed=2):
            day = routes @ np.where(routes[leader], slowdown * costs, costs)
            past, paid = past + day, paid + day[leader]
            leader = past.argmin()
        assert ftl[column] == round(paid - past.min())
        assert learner[column] <= bound[column]
    assert ftl[0] < bound[0] and ftl[1] > 3 * bound[1]


@pytest.mark.parametrize(
    "flags, mode",
    [
        ("", {}),
        ("--drift", {"drift": True}),
        ("--feedback route", {"feedback": "route"}),
        ("--drift --feedback route", {"drift": True, "feedback": "route"}),
    ],
)
def test_totals_agree_with_a_plain_loop_and_enumerated_routes(route, folder, flags, mode):
    result = route(f"--days 30 --seed 3 --json --out days.csv {flags}")
    G = home_to_work()
    costs = np.array(list(ol.simulate_traffic(G, 30, seed=3)))
    router = ol.Router(G, "Home", "Work", seed=3, **mode)
    navigator = ol.Navigator(G, drift=mode.get("drift"))
    expected, driven, routes = 0, [], []
    for day in costs:
        if "feedback" in mode:
            drawn = navigator.route("Home", "Work")
            expected += day[drawn.indices].sum()
            navigator.observe(dict(zip(drawn.edges, day[drawn.indices], strict=True)))
        else:
            drawn = router.route()
            expected += day @ router.predict()
            router.update(day)
        driven.append(day[drawn.indices].sum())
        routes.append(" -> ".join(drawn.nodes))
    total = dict(zip(G.edges(), costs.sum(axis=0), strict=True))
    best_cost, best = min(
        (sum(total[edge] for edge in nx.utils.pairwise(path)), path)
        for path in nx.all_simple_paths(G, "Home", "Work")
    )
    assert list(result) == KEYS + NEWER_KEYS
    assert (result["rounds"], result["best_route"]) == (30, best)
    figures = [result[key] for key in ("expected_cost", "driven_cost", "best_cost", "regret")]
    assert figures == pytest.approx([expected, sum(driven), best_cost, expected - best_cost])
    assert result["bound"] is None if mode else result["regret"] <= result["bound"]
    days = table(folder / "days.csv")
    assert [day["route"] for day in days] == routes
    assert [float(day["cost"]) for day in days] == pytest.approx(driven)
    assert {day["simulated"] for day in days} == {"True"}


def test_the_table_by_hand(route):
    lines = route(f"{TRIP} --costs log.csv").splitlines()
    rows = {line[:24].strip(): line[24:].split() for line in lines}
    # The leader drives s-a-t, s-a-t and s-b-t. The cheapest routes cost 2, 4 and 3.
    assert rows["Follow the leader (FTL)"] == ["16.000", "5.333", "4.000"]
    # The last readings say s-a-t, s-a-t and s-b-t too.
    assert rows["Trust the last reading"] == ["16.000", "5.333", "4.000"]
    assert rows["Best fixed route"] == ["12.000", "4.000", "0.000"]
    assert rows["Best route of each day"] == ["9.000", "3.000", "-3.000"]
    assert "weight minutes" in lines[0] and "simulated" not in "".join(lines)


def test_the_last_reading_rule_where_it_parts_from_the_leader(route, folder):
    (folder / "log.csv").write_text(LOG + "4,1,1,2,2,5\n")
    rows = {
        line[:24].strip(): line[24:].split()
        for line in route(f"{TRIP} --costs log.csv").splitlines()
    }
    assert [rows[name][0] for name in ("Follow the leader (FTL)", "Trust the last reading")] == [
        "20.000",
        "18.000",
    ]


def test_a_log_alone_defines_its_network(route):
    result = route("--costs log.csv --from S --to t --json")
    assert (result["best_route"], result["best_cost"]) == (["s", "b", "t"], 12)


def test_weight_chooses_where_to_start(route, folder):
    for weight, first in [("minutes", "s -> a -> t"), ("toll", "s -> b -> t")]:
        assert f"weight {weight}" in route(f"{TRIP} --costs log.csv --out o.csv --weight {weight}")
        assert table(folder / "o.csv")[0]["route"] == first


@pytest.mark.parametrize("flags", ["", "--feedback route", "--drift"])
def test_an_infinite_cost_closes_a_road_for_its_day(route, folder, flags):
    (folder / "log.csv").write_text(LOG.replace("2,9,1", "2,inf,1"))
    result = route(f"{TRIP} --costs log.csv --json --out o.csv {flags}")
    days = table(folder / "o.csv")
    assert [day["route"] for day in days] == ["s -> a -> t", "s -> b -> t", "s -> a -> t"]
    assert result["driven_cost"] == 2 + 4 + 3
    assert flags or result["regret"] <= result["bound"]


def test_closed_changes_tomorrows_route_alone(route):
    line = f"{TRIP} --costs log.csv"
    assert route(line, "--closed", "s->a").endswith("Tomorrow: s -> b -> t\n")
    assert route(line, "--closed", "b -> t#0").endswith("Tomorrow: s -> a -> t\n")
    avoiding, usual = route(f"{line} --json", "--closed", "s->a"), route(f"{line} --json")
    assert all(avoiding[key] == usual[key] for key in KEYS)
    assert (avoiding["closed"], usual["closed"]) == ([["s", "a", 0]], [])


def test_a_log_of_the_trips_driven(route, folder):
    trips = "1,s,a,30\n1,a,t,30\n2,s,b,2\n2,b,t,3\n3,s,a,40\n3,a,t,30\n"
    (folder / "log.csv").write_text("day,from,to,cost\n" + trips)
    line = f"{TRIP} --costs log.csv --feedback route"
    result = route(f"{line} --json --out o.csv --plot p.png --map m.png")
    assert [result[key] for key in KEYS] == [3, None, 135, None, None, None, None]
    assert result["tomorrow"] == ["s", "b", "t"]
    assert [day["route"][5] for day in table(folder / "o.csv")] == ["a", "b", "a"]
    assert "Regret is unknown" in route(line)


def test_parallel_edges_show_their_key(route, folder):
    (folder / "log.csv").write_text("day,s->t#0,s->t#1\n1,5,1\n2,5,1\n3,5,1\n")
    assert route("--costs log.csv --from s --to t").endswith("Tomorrow: s -> t#1\n")


def test_names_stay_text(route, folder):
    names = ["=A1", "$x$", "[red]x[/red]", r"$\oops$", "<b>&", "@end"]
    edges = [f"1,{u},{v},1\n" for u, v in nx.utils.pairwise(names)]
    (folder / "log.csv").write_text("day,from,to,cost\n" + "".join(edges))
    out = route("--costs log.csv --from =A1 --to @end --out o.csv --map m.svg --plot p.svg")
    assert " -> ".join(names) in out
    assert table(folder / "o.csv")[0]["route"] == "'" + " -> ".join(names)
    assert set(names) <= set(ElementTree.parse(folder / "m.svg").getroot().itertext())


def test_no_regret_is_drawn_on_the_scale_of_a_day(route, folder):
    (folder / "log.csv").write_text("day,s->t\n1,50\n2,50\n")
    route("--costs log.csv --from s --to t --plot p.svg")
    assert "5" in set(ElementTree.parse(folder / "p.svg").getroot().itertext())


def test_names_cannot_command_the_terminal(route, folder):
    (folder / "log.csv").write_text("day,s->\x1b[2J,\x1b[2J->t\n1,1,1\n")
    assert route("--costs log.csv --from s --to t").endswith("s -> \\x1b[2J -> t\n")


def test_warnings_and_progress_stay_off_stdout(capsys, folder, monkeypatch):
    monkeypatch.setattr(terminal, "SECONDS_BETWEEN_LINES", 0)
    (folder / "roads.csv").write_text(ROADS + "a,b,inf,0\n")
    assert main(["route", *TRIP.split(), "--days", "2", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["rounds"] == 2
    assert "Warning: roads.csv: 1 of 6 links" in err and "day 2 of 2" in err and "simulated" in err


@pytest.mark.parametrize(
    "line, log, message",
    [
        ("roads.csv --from x --to t", LOG, "--from: The network has no node 'x'"),
        ("roads.csv --from s", LOG, "--from 's' --to"),
        ("roads.csv --from s --to s", LOG, "both 's'"),
        ("absent.tntp --from 1 --to 2", LOG, "Cannot read absent.tntp"),
        ("--costs log.csv --from b --to a", "day,a->b\n1,1\n", "no route from 'b' to 'a'"),
        (f"{TRIP} --costs log.csv", LOG.replace(",9,", ",-9,"), "log.csv, day 2: The edge"),
        (f"{TRIP} --costs log.csv", LOG.replace(",9,", ",x,"), "log.csv, line 3"),
        (f"{TRIP} --costs log.csv", LOG.replace(",9,", ",nan,"), "day 2 has no cost for 's->a'"),
        (f"{TRIP} --costs log.csv", LOG + "4,inf,1,inf,1,1\n", "There is no route from"),
        (f"{TRIP} --costs log.csv --feedback route", "day,s->a\n1,1\n", "day 1: The edges given"),
        (f"{TRIP} --costs log.csv --feedback route", "day,s->b,b->t\n1,-1,1\n", "costs -1"),
        (f"{TRIP} --costs log.csv --days 3", LOG, "one of the two"),
        (f"{TRIP} --weight speed", LOG, "no 'speed'"),
        ("--weight minutes", LOG, "--weight is for a network file"),
        (f"{TRIP} --closed s", LOG, "'s' is not an edge"),
        (
            f"{TRIP} --closed s->t",
            LOG,
            "--closed: 's->t' is not an edge. Those from there are 's->a'",
        ),
        (f"{TRIP} --closed s->a#1", LOG, "'s->a#1' is not an edge"),
        ("--decimal x", LOG, "--decimal"),
        (f"{TRIP} --closed s->a --closed s->b", LOG, "no route"),
        ("--days 0", LOG, "--days"),
        ("--days 100001", LOG, "--days"),
        ("--days many", LOG, "--days"),
        ("--seed -1", LOG, "--seed"),
        ("--feedback some", LOG, "--feedback"),
        ("--dayz 3", LOG, "--dayz"),
        ("--from", LOG, "--from"),
        ("--days 100000 --plot absent/p.png", LOG, "there is no folder absent"),
        ("--days 100000 --map m.doc", LOG, ".png"),
        ("--days 100000 --out .", LOG, "it is a folder"),
        ("--days 100000 --state absent/s.json", LOG, "there is no folder absent"),
        ("--days 100000 --plot p.png --map ./p.png", LOG, "also --plot"),
        (f"{TRIP} --costs log.csv --out log.csv", LOG, "also --costs"),
        ("--state absent.json", LOG, "There is no state absent.json"),
        ("--state log.csv --days 3", LOG, "not an olcvx state file"),
    ],
)
def test_an_error_is_one_line(capsys, folder, line, log, message):
    (folder / "log.csv").write_text(log)
    assert main(["route", *line.split()]) != 0
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and message in err
    assert (folder / "log.csv").read_text() == log


def test_help_and_version(capsys):
    assert [main(line) for line in ([], ["route", "-h"], ["--version"])] == [0, 0, 0]
    out = capsys.readouterr().out
    assert "Commands" in out and "--state FILE" in out and "olcvx 0." in out


def test_the_module_runs_and_fails_without_a_traceback():
    command = [sys.executable, "-m", "olcvx", "route", "--from", "Hom"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == "Error: --from: The network has no node 'Hom'. Did you mean 'Home'?\n"


def test_streets_are_named_once_each(route, folder):
    merged = repr(["High St", "King's Rd"]).replace('"', '""')
    rows = f'a,b,1,High St\nb,c,1,"{merged}"\nc,d,1,\nd,e,1,[old] Mill Ln\n'
    (folder / "roads.csv").write_text("from,to,length,name\n" + rows)
    out = route("roads.csv --from a --to e --days 1")
    assert out.endswith("Via: High St, King's Rd, [old] Mill Ln\n")


def test_a_street_map(route, folder, shared_data):
    path = shared_data / "streets" / "town.graphml"
    out = route("--from 5 --to 600 --days 7 --map m.svg", str(path))
    assert "weight travel_time" in out and "\nVia: " in out
    assert "OpenStreetMap contributors" in (folder / "m.svg").read_text(encoding="utf-8")
