"""Logs of speeds, ways of several edges, profiles, frames, and files with no header."""

from datetime import UTC, date, datetime, time

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.errors import InputError, OlcvxWarning
from olcvx.routing.files.days import parse_time
from olcvx.routing.files.trip_tables import read_trip_rows

ROADS = "id,from,to,length\nL1,a,b,2\nL2,b,c,13\n"


def rows(log):
    return [costs.tolist() for costs in log]


def weights(G):
    return [weight for *_, weight in G.edges(data="weight")]


@pytest.fixture
def G(saved):
    return ol.read_network(saved(ROADS, "roads.csv"))


@pytest.mark.parametrize(
    "text, options",
    [
        ("day,id,speed_mph\n1,L1,8\n1,L2,65\n", {}),
        ("day,id,speed_mph\n1,L1,8\n1,L2,65\n", {"columns": {"cost": "speed_mph"}}),
        ("day,id,Cost (km/h)\n1,L1,8\n1,L2,65\n", {}),
        ("day,id,speed_stddev,avgSpeed\n1,L1,1,8\n1,L2,1,65\n", {}),
        ("day,from,to,V\n1,a,b,8\n1,b,c,65\n", {"columns": {"speed": "V"}}),
        ("day,id,cost\n1,L1,8\n1,L2,65\n", {"speeds": True}),
        ("day,a->b,b->c\n1,8,65\n", {"speeds": True}),
        ("1,L1,8\n1,L2,65\n", {"columns": {"day": 0, "id": 1, "speed": 2}}),
    ],
)
def test_a_cost_is_a_length_over_a_speed(saved, G, text, options):
    assert_allclose(rows(ol.read_costs(saved(text), G, **options)), [[2 / 8, 13 / 65]])


def test_speeds_in_known_units_give_seconds_and_are_averaged_as_times(saved):
    G = ol.read_network(saved("from,to,Length (ft)\na,b,5280\n", "roads.csv"))
    path = saved("timestamp,from,to,mph\n2024-03-01 08:00,a,b,60\n2024-03-01 09:00,a,b,20\n")
    log = ol.read_costs(path, G, every="day")
    assert (rows(log), log.unit) == ([[pytest.approx(120)]], "seconds")
    own = ol.read_costs(saved("day,from,to,km,speed_kph\n1,a,b,2,60\n"))
    assert_allclose(rows(own), [[120]])


def test_a_speed_of_zero_is_no_reading_and_inf_is_closed(saved, G):
    path = saved("day,L1,L2\n1,8,65\n2,0,inf\n3,-1,13\n")
    with pytest.warns(OlcvxWarning, match="2 speeds of 0 or less"):
        log = ol.read_costs(path, G, speeds=True, missing="last")
    assert_allclose(rows(log), [[0.25, 0.2], [0.25, np.inf], [0.25, 1]])


def test_speeds_need_a_length(saved):
    with pytest.raises(InputError, match="the network has no length"):
        ol.read_costs(saved("day,from,to,speed\n1,a,b,8\n"))
    with pytest.raises(InputError, match="'speed_kph' is a speed, but the links have no length"):
        ol.read_network(saved("from,to,speed_kph\na,b,8\n"))


@pytest.mark.parametrize(
    "text, options, expected",
    [
        ("from,to,length,speed_kph\na,b,2,8\nb,c,13,65\n", {}, [0.25, 0.2]),
        ("from,to,length,speed_kph\na,b,2,8\nb,c,13,65\n", {"weight": "length"}, [2, 13]),
        ("from,to,length,maxspeed\na,b,2,8\nb,c,13,\n", {}, [2, 13]),
        ("from,to,travel_time,length,mph\na,b,7,2,8\n", {"weight": "mph"}, [0.25]),
        ("from,to,length_m,Speed (km/h)\na,b,500,36\n", {}, [50]),
        ("from,to,D,V\na,b,2,8\n", {"columns": {"length": "D", "speed": "V"}}, [0.25]),
    ],
)
def test_speeds_on_an_edge_list(saved, text, options, expected):
    G = ol.read_network(path := saved(text), **options)
    assert_allclose(weights(G), expected)
    assert weights(ol.read_network(path, **options | {"weight": G.graph["weight"]})) == weights(G)


def test_a_link_with_no_speed_takes_the_median_and_a_standstill_is_closed(saved):
    path = saved("from,to,length,speed\na,b,2,8\nb,c,6,\nc,d,4,16\nd,e,1,0\n")
    with pytest.warns(OlcvxWarning, match="median, 12"), pytest.warns(OlcvxWarning, match="closed"):
        assert_allclose(weights(ol.read_network(path)), [0.25, 0.5, 0.25])


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_log_of_speeds_asks_and_one_of_times_does_not(seed):
    rng, G = np.random.default_rng(seed), nx.path_graph(31, nx.DiGraph)
    lengths, speeds = rng.lognormal(6, 0.5, 30), rng.uniform(20, 65, (5, 30))
    nx.set_edge_attributes(G, dict(zip(G.edges, lengths, strict=True)), "length")
    frame = pd.DataFrame(speeds, columns=list(G.edges))
    with pytest.raises(InputError, match="do not look like times on this map.*--speeds"):
        ol.read_costs(frame, G)
    assert_allclose(rows(ol.read_costs(frame, G, speeds=False)), speeds)
    assert_allclose(rows(ol.read_costs(lengths / frame, G)), lengths / speeds)


def test_los_angeles(shared_data):
    G, path = ol.read_network(shared_data / "speeds/links.csv"), shared_data / "speeds/mph.csv.gz"
    frame = pd.read_csv(path, index_col=0, parse_dates=True, nrows=8)
    with pytest.raises(InputError, match="do not look like times"):
        ol.read_costs(frame, G)
    log, ids = ol.read_costs(frame, G, speeds=True), [str(i) for *_, i in G.edges(data="id")]
    assert_allclose(rows(log), weights(G) / frame[ids])
    assert log.times[:2] == [datetime(2012, 3, 1), datetime(2012, 3, 1, 0, 15)]


def test_a_ways_time_is_shared_by_length_and_its_speed_serves_each(saved, tmp_path):
    streets = [(1, 2, 7, 100), (2, 1, 7, 100), (2, 3, 7, 300), (3, 2, 7, 300), (3, 4, [8, 9], 60)]
    G = nx.MultiDiGraph([(u, v, {"osmid": str(i), "length": m}) for u, v, i, m in streets])
    nx.write_graphml(G, tmp_path / "map.graphml")
    G = ol.read_network(tmp_path / "map.graphml", columns={"id": "osmid"})
    times = ol.read_costs(saved("day,id,cost\n1,7,40\n1,8,2\n1,9,5\n"), G)
    assert_allclose(rows(times), [[10, 10, 30, 30, 7]])
    speeds = ol.read_costs(saved("day,id,speed_kph\n1,7,72\n1,8,36\n"), G)
    assert_allclose(rows(speeds), [[5, 5, 15, 15, 6]])
    with pytest.raises(InputError, match="no cost for '3->4'"):
        ol.read_costs(saved("day,id,cost\n1,7,40\n"), G)


@pytest.mark.parametrize(
    "text",
    [
        "hour,id,cost\n17,L1,3\n17,L2,4\n8,L1,1\n8,L2,2\n",
        "id,hour_of_day,cost\nL1,17.0,3\nL2,17.0,4\nL1,08,1\nL2,08,2\n",
        "time,id,minutes\n17:00,L1,3\n17:00,L2,4\n8:00,L1,1\n8:00,L2,2\n",
        "Hour,L1,L2\n17,3,4\n8,1,2\n",
        "time,a->b,b->c\n5:00 PM,3,4\n8:00 AM,1,2\n",
    ],
)
def test_a_profile_by_hour(saved, G, text):
    log = ol.read_costs(saved(text), G)
    assert (log.days, log.times, rows(log)) == ([8, 17], [time(8), time(17)], [[1, 2], [3, 4]])


@pytest.mark.parametrize("header, columns", [("day", None), ("weekday", {"day": "hour"})])
def test_a_profile_for_each_day_of_the_week(saved, header, columns):
    log = ol.read_costs(saved(f"{header},hour,a->b\nMon,8,1\nSun,8,2\n"), columns=columns)
    assert (log.times, log.contexts, rows(log)) == ([time(8)] * 2, ["Mon", "Sun"], [[1], [2]])


@pytest.mark.parametrize(
    "header, early, late",
    [
        ("timestamp", "2024-03-15T08:15:00", "2024-03-15T17:00:00"),
        ("date,time", "15.03.2024,8:15", "15.03.2024,17:00"),
        ("date,hour,minute", "2024-03-15,8,15", "2024-03-15,17,0"),
        ("year,month,day,hour", "2024,Mar,15,8:15", "2024,Mar,15,17"),
        ("time", "03/15/2024 08:15:00 AM", "03/15/2024 05:00:00 PM"),
        ("date", "Fri 15 Mar 2024 8:15", "Fri 15 March 2024 17:00"),
        ("date", "45366.34375", "45366.7083333333"),
        ("date", "202403150815", "202403151700"),
    ],
)
def test_timestamps_need_no_option(saved, header, early, late):
    log = ol.read_costs(saved(f"{header},from,to,minutes\n{late},a,b,2\n{early},a,b,1\n"))
    times = [datetime(2024, 3, 15, 8, 15), datetime(2024, 3, 15, 17)]
    assert (log.times, rows(log)) == (times, [[1], [2]])


def test_times_as_they_are_typed(saved):
    texts = "8:05", "2024-03-15", "2024-03-15 00:00", "1710490500"
    times = time(8, 5), date(2024, 3, 15), datetime(2024, 3, 15)
    assert list(map(parse_time, texts)) == [*times, datetime(2024, 3, 15, 8, 15, tzinfo=UTC)]
    for text in "today", "8", "15 March", "2024-02-30", "25:00":
        with pytest.raises(InputError):
            parse_time(text)
    with pytest.raises(InputError, match="line 3: '03/15/2024' is not a day"):
        ol.read_costs(saved("day,a->b\n14/03/2024,1\n03/15/2024,1\n"))


@pytest.mark.parametrize("header, cells", [("a->b", "5"), ("from,to,cost", "a,b,5")])
def test_an_hour_that_repeats_as_the_clocks_go_back(saved, header, cells):
    with pytest.raises(InputError, match="line 3: .* repeats line 2, .* clocks go back"):
        ol.read_costs(saved(f"date,{header}\n" + f"2024-11-03 01:15,{cells}\n" * 2))


def test_parquet_hours_of_an_earlier_pandas(tmp_path):
    hours = pd.period_range("2024-03-01 08:00", periods=2, freq="h")
    table = pa.Table.from_pandas(pd.DataFrame({"date": hours, "a->b": [1, 2]}))
    older = table.schema.metadata[b"pandas"].replace(b"period[h]", b"period[H]")
    pyarrow.parquet.write_table(table.replace_schema_metadata({"pandas": older}), tmp_path / "a.pq")
    assert ol.read_costs(tmp_path / "a.pq").days == list(hours.to_timestamp())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(frame):
    G = ol.read_network(frame({"from": [1, 2], "to": [2, 3], "paid": [4.5, 7]}))
    assert list(G.edges(data="weight")) == [(1, 2, 4.5), (2, 3, 7)]
    days = [date(2024, 3, 1)] * 2
    log = ol.read_costs(frame({"day": days, "from": [2, 1], "to": [3, 2], "cost": [9, 8]}), G)
    assert (log.days, rows(log)) == (days[:1], [[8, 9]])
    with pytest.raises(InputError, match="The DataFrame, row 2: 'cost' is 'x'"):
        ol.read_costs(frame({"day": days, "from": [2, 1], "to": [3, 2], "cost": ["9", "x"]}), G)


def test_a_frame_with_its_ends_as_the_index_is_left_as_it_was():
    table = pd.DataFrame({"u": 1, "v": 2, "key": [0, 1], "osmid": [7, [8, 9]], "length": [3, 4]})
    table = table.set_index(["u", "v", "key"])
    assert weights(ol.read_network(table)) == [3, 4]
    assert table.osmid.tolist() == [7, [8, 9]]


@pytest.mark.parametrize(
    "text",
    ["0,1,4.5\n1,2,7\n", "Von;Nach;Zeit\n0;1;4,5\n1;2;7\n", "# A map\n0 1  4.5\n1 2  7\n"],
)
@pytest.mark.parametrize("columns", [{"from": 0, "to": 1}, {"from": "0", "to": "1", "weight": "2"}])
def test_columns_by_position(saved, text, columns):
    G = ol.read_network(saved(text), columns=columns)
    assert list(G.edges(data="weight")) == [(0, 1, 4.5), (1, 2, 7)]


def test_lines_are_counted_past_a_cell_of_several(saved, monkeypatch):
    monkeypatch.setattr("olcvx.routing.files.csv_tables.BLOCK_CHARACTERS", 9)
    text = 'from,to,name,length\na,b,"High\n\nSt, ""x""",1,\nb,c,5" gauge,2\n'
    names = [name for *_, name in ol.read_network(saved(text)).edges(data="name")]
    assert names == ['High St, "x"', '5" gauge']
    with pytest.raises(InputError, match="line 6: 'length' is 'far'"):
        ol.read_network(saved(text + "c,d,,far\n"))


def test_a_trip_with_an_empty_latitude(saved):
    path = saved("from_lat,from_lon,to_lat,to_lon,at\n,10.002,50,10,\n50,10,51,11,8:30\n")
    _, (faulty, sound) = read_trip_rows(path)
    assert faulty.fault == "The trip's from latitude is empty. Fill it in."
    assert (sound.source, sound.at, sound.fault) == ("50,10", time(8, 30), None)
