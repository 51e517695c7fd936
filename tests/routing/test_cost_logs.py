from datetime import date

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import olcvx as ol
from olcvx.errors import InputError, OlcvxWarning
from olcvx.routing.files import csv_tables, read_costs, typed_tables
from olcvx.routing.files.limits import LIMITS

LONG = """day,from,to,cost
2024-03-01,Café,Work,4.5
2024-03-01,Home,Café,1207.25
2024-03-15,Café,Work,6
2024-03-15,Home,Café,0.5
"""
WIDE = """day,Café->Work,Home->Café
2024-03-01,4.5,1207.25
2024-03-15,6,0.5
"""
EDGES = [("Café", "Work", 0), ("Home", "Café", 0)]
DAYS = [date(2024, 3, 1), date(2024, 3, 15)]
COSTS = [[4.5, 1207.25], [6, 0.5]]


@pytest.fixture
def read(tmp_path):
    def read(text, *args, **options):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return read_costs(tmp_path / "log.csv", *args, **options)

    return read


def rows(log):
    return [costs.tolist() for costs in log]


def backwards(text):
    header, *lines = text.splitlines(keepends=True)
    return header + "".join(reversed(lines))


SAVINGS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "thousands": lambda text: text.replace(",", ";").replace(".", ",").replace("1207", "1.207"),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "header case": lambda text: text.replace("day", "DAY").replace("from,to", "From,To"),
    "spaces": lambda text: text.replace(",", " , ").replace("->", " -> "),
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n  \n"),
    "title": lambda text: "Home->Work, March\nsep=,\n\n" + text,
    "period": lambda text: "From,2024-03-01,To,2024-03-15,in,minutes\n" + text,
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "quotes": lambda text: '"' + text.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "decomposed accents": lambda text: text.replace("é", "e\u0301", 1),
    "any order": backwards,
    "day first": lambda text: text.replace("2024-03-01", "01/03/2024").replace(
        "2024-03-15", "15/03/2024"
    ),
    "month first": lambda text: text.replace("2024-03-01", "3/1/24").replace(
        "2024-03-15", "3/15/24"
    ),
    "midnight": lambda text: text.replace("-01,", "-01 00:00:00,"),
}


@pytest.mark.parametrize("clean", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("saving", SAVINGS)
def test_logs_as_people_save_them(read, clean, saving):
    log = read(SAVINGS[saving](clean))
    assert (log.edges, log.days, rows(log)) == (EDGES, DAYS, COSTS)


@pytest.mark.parametrize("layout", ["long", "wide"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_pandas_round_trip_over_many_blocks(tmp_path, monkeypatch, layout, suffix):
    monkeypatch.setattr(typed_tables, "BLOCK_CELLS", 1_000)
    monkeypatch.setattr(csv_tables, "BLOCK_CHARACTERS", 10_000)
    G = nx.gnm_random_graph(40, 300, seed=0, directed=True)
    costs = np.random.default_rng(0).lognormal(size=(12, 300))
    if layout == "wide":
        table = pd.DataFrame(costs, columns=[f"{u}->{v}" for u, v in G.edges]).rename_axis("day")
    else:
        entries = [(t, *edge, costs[t, i]) for t in range(12) for i, edge in enumerate(G.edges)]
        table = pd.DataFrame(entries, columns=["day", "from", "to", "cost"])
        table = table.sample(frac=1, random_state=0)
    getattr(table, f"to_{suffix}")(tmp_path / f"log.{suffix}")
    log = read_costs(tmp_path / f"log.{suffix}", G)
    assert (log.days, rows(log)) == (list(range(12)), costs.tolist())


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_log_in_any_order_is_read_whole_and_a_repeat_is_found(read, monkeypatch, seed):
    monkeypatch.setattr(csv_tables, "BLOCK_CHARACTERS", 200)
    rng, G = np.random.default_rng(seed), nx.path_graph(101, nx.DiGraph)
    cells = [divmod(cell, 100) for cell in rng.choice(1000, 80, replace=False).tolist()]
    lines = ["day,from,to,cost", *(f"{d},{u},{u + 1},{i + 1}" for i, (d, u) in enumerate(cells))]
    log = read("\n".join(lines), G, partial=True)
    found = {(d, u): c for d, day in zip(log.days, log, strict=True) for (u, _), c in day.items()}
    assert found == {cell: i + 1 for i, cell in enumerate(cells)}
    for line in 2, 81:
        with pytest.raises(InputError, match=f"line 82: .* duplicate of line {line}\\."):
            read("\n".join([*lines, lines[line - 1]]), G, partial=True)


def test_parquet_dates_and_nan(tmp_path):
    table = pa.table({"date": DAYS, "a->b": [1.0, np.nan], "b->c": [2, None]})
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    log = read_costs(tmp_path / "log.parquet", missing="last")
    assert (log.days, rows(log)) == (DAYS, [[1, 2], [1, 2]])
    (tmp_path / "log.parquet").write_text(WIDE)
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read_costs(tmp_path / "log.parquet")


def test_hours_in_a_time_zone_keep_their_order_over_midnight(read):
    hours = ["2024-03-01 23:00-08:00,1", "2024-03-02 00:00-08:00,2", "2024-03-02 09:00Z,3"]
    assert rows(read("day,a->b\n" + "\n".join(reversed(hours)))) == [[1], [2], [3]]
    assert read("day,a->b\n2024-03-01T00:00+01:00,1\n").days == [date(2024, 3, 1)]


def test_a_log_can_be_played(read):
    log = read(WIDE)
    assert ol.play(ol.Router(log.network, "Home", "Work"), log).losses.tolist() == [1211.75, 6.5]


def test_numbered_days_sort_as_numbers(read):
    log = read("day,1->2\n10,1\n9.0,2\n-1,3\n")
    assert (log.edges, log.days, rows(log)) == ([(1, 2, 0)], [-1, 9, 10], [[3], [2], [1]])


@pytest.mark.parametrize("gap", ["", "NaN", "NA", "#N/A", "null"])
def test_a_gap_is_named_or_filled(read, gap):
    text = WIDE.replace(",6,", f",{gap},")
    with pytest.raises(InputError, match="day 2024-03-15 has no cost for 'Café->Work'"):
        read(text)
    assert rows(read(text, missing="last")) == [[4.5, 1207.25], [4.5, 0.5]]
    with pytest.warns(OlcvxWarning, match="day 2024-03-01 .* The first reading was used"):
        assert rows(read(WIDE.replace("4.5", gap), missing="last")) == [[6, 1207.25], [6, 0.5]]
    with pytest.raises(InputError, match="No day has one"):
        read(text.replace("4.5", gap), missing="last")


def test_parallel_edges_need_their_keys(read):
    G = nx.MultiDiGraph([("a", "b"), ("a", "b")])
    assert rows(read("day,from,to,key,cost\n1,a,b,1,5\n1,a,b,0,inf\n", G)) == [[np.inf, 5]]
    assert rows(read("day,a->b#1,a->b#0\n1,5,7\n", G)) == [[7, 5]]
    assert read("day,a->b#1,a->b\n1,5,7\n").edges == [("a", "b", 0), ("a", "b", 1)]
    with pytest.raises(InputError, match="line 2: 'a->b' is 2 parallel edges"):
        read("day,from,to,cost\n1,a,b,5\n", G)


def test_an_undirected_edge_may_be_named_either_way(read):
    assert rows(read("day,b->a,b->c\n1,5,7\n", nx.path_graph("abc"))) == [[5, 7]]


def test_a_log_of_trips_gives_mappings(read):
    G = nx.path_graph(100, nx.DiGraph)
    log = read("day,from,to,cost\n2,7,8,1.5\n1,0,1,2\n1,1,2,3\n", G, partial=True)
    assert list(log) == [{(0, 1): 2, (1, 2): 3}, {(7, 8): 1.5}]
    with pytest.raises(InputError, match="line 3: .* duplicate of line 2"):
        read("day,from,to,cost\n1,0,1,2\n1,0,1,3\n", G, partial=True)


def test_other_columns_of_a_wide_log_are_reported(read):
    with pytest.warns(OlcvxWarning, match="ignored 'weather'"):
        assert rows(read("day,a->b,weather\n1,5,rain\n")) == [[5]]


@pytest.mark.parametrize(
    "text, message",
    [
        (LONG + "2024-03-01,Café,Work,9\n", "line 6: .* duplicate of line 2"),
        (WIDE + "\n1 March 2024,1,2\n", "line 5: day '1 March 2024' is a duplicate of line 2"),
        ("day,Café->Work,café -> work\n1,1,2\n", "line 1: column 3, .* duplicate of column 2"),
        (LONG + "2024-03-01,Work,Café,9\n", "line 6: unknown edge .* only the other way"),
        (LONG + "2024-03-01,Café,Wrok,9\n", "line 6: unknown edge .* Did you mean 'Work'"),
        (LONG.replace(",6\n", ",six\n"), "line 4: 'cost' is 'six'"),
        (LONG.replace(",6\n", ",-inf\n"), "line 4: 'cost' is '-inf'"),
        (LONG.replace(",6\n", "\n"), "line 4: '2024-03-15,Café,Work' has 3 of the 4 fields"),
        (LONG.replace(",6\n", ",6,5\n"), "line 4: 5 fields"),
        (LONG.replace(",6\n", ',"6,5"\n'), "line 4: .* decimal mark is '.'"),
        (LONG.replace(",6\n", ',"6\n').strip(), "line 4: .* open quote"),
        (WIDE + "Total,10.5,1207.75\n", "line 4: 'Total' is not a day"),
        (WIDE + "7,1,2\n", "line 4: .* mix numbers and dates"),
        ("day,from,to\n1,Café,Work\n", "line 1: there is no column 'cost'"),
        ("day,from,to,cost\n", "no costs"),
    ],
)
def test_faults_name_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, nx.MultiDiGraph(EDGES))


def test_ambiguous_files_ask_and_then_obey(read):
    with pytest.raises(InputError, match="line 2: the date '01/02/2024' is ambiguous"):
        read("day,a->b\n01/02/2024,1\n")
    assert read("day,a->b\n01/02/2024,1\n", dayfirst=True).days == [date(2024, 2, 1)]
    assert read("day,a->b\n01/02/2024,1\n", dayfirst=False).days == [date(2024, 1, 2)]
    with pytest.raises(InputError, match="line 2: .* may mean 1.234 or 1234"):
        read("day;a->b\n1;1,234\n")
    assert rows(read("day;a->b\n1;1,234\n", decimal=",")) == [[1.234]]
    assert rows(read("day;a->b\n1;1,234\n", decimal=".")) == [[1234]]


@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("what", ["edges", "days", "costs", "columns", "bytes in a cost log"])
def test_limits(read, monkeypatch, text, what):
    monkeypatch.setitem(LIMITS, what, 1)
    with pytest.raises(InputError, match=f"{what} is past the limit of 1"):
        read(text)


def test_times_stay_on_the_files_own_clock(read):
    log = read("day,a->b\n2024-03-02 00:00-08:00,2\n2024-03-01 23:45-08:00,1\n")
    assert [f"{when:%d %H:%M%z}" for when in log.times] == ["01 23:45-0800", "02 00:00-0800"]
    assert (read(WIDE).times, read("day,a->b\n1,5\n").times) == (DAYS, [None])
