"""Networks and logs as agencies and other programs publish them."""

import bz2
import gzip
import lzma
import warnings
import zipfile
from datetime import date, datetime

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.errors import InputError, OlcvxWarning

LINKS = "Ref,Von,Nach,length\nL1,a,b,5\nL2,b,c,7\n"
NAMED = {"from": "Von", "to": "Nach", "id": "Ref"}


def rows(log):
    return [costs.tolist() for costs in log]


def test_the_motorways_agree_with_pandas(shared_data):
    folder = shared_data / "motorways"
    columns = {"from": "SourceNode", "to": "TargetNode", "id": "EdgeIndex"}
    G = ol.read_network(folder / "E2_edge_table.csv", columns=columns, weight="FreeFlowTime")
    assert (len(G), G.number_of_edges()) == (73, 156)
    assert G.nodes[1] == {"x": -1.94663136977757, "y": 52.5509534112562}
    times, ids = pd.read_csv(folder / "times.csv.gz"), [i for *_, i in G.edges(data="id")]
    log = ol.read_costs(folder / "times.csv.gz", G, columns={"day": "DataDay", "context": "Period"})
    table = times.pivot_table("Minutes", ["DataDay", "Period"], "EdgeIndex")
    assert_allclose(rows(log), table.loc[list(zip(log.days, log.contexts, strict=True)), ids])
    daily = ol.read_costs(folder / "times.csv.gz", G, columns={"day": "DataDay"}, every="day")
    assert_allclose(rows(daily), times.pivot_table("Minutes", "DataDay", "EdgeIndex")[ids])


@pytest.mark.parametrize("name", ["", "link.csv"])
def test_gmns(shared_data, name):
    G = ol.read_network(shared_data / "gmns" / name, uses=None)
    assert (G.number_of_edges(), G.graph["crs"]) == (27 + 13, "EPSG:32619")
    assert G.nodes[1] == {"x": 322754, "y": 4698346}
    assert nx.shortest_path(ol.read_network(shared_data / "gmns", uses="bike"), 2, 8) == [
        2,
        6,
        7,
        8,
    ]
    assert not nx.has_path(ol.read_network(shared_data / "gmns" / name), 2, 8)


def test_gmns_with_text_ids_and_an_empty_directed(saved, tmp_path):
    links = "link_id,from_node_id,to_node_id,directed,length\nx1,n1,n2,,3\nx2,n2,n3,FALSE,4\n"
    saved(links, "link.csv")
    G = ol.read_network(tmp_path)
    assert list(G.edges(data="id")) == [("n1", "n2", "x1"), ("n2", "n3", "x2"), ("n3", "n2", "x2")]
    assert rows(ol.read_costs(saved("day,link_id,cost\n1,x2,8\n1,x1,6\n"), G)) == [[6, 8, 8]]


def test_a_strange_header_is_told_how_to_name_its_columns(saved):
    with pytest.raises(InputError, match="--columns from=HEADER,to=HEADER"):
        ol.read_network(saved(LINKS))
    with pytest.raises(InputError, match="no column 'Nah'.*'Nach'"):
        ol.read_network(saved(LINKS), columns={"from": "Von", "to": "Nah"})
    with pytest.raises(InputError, match="columns={'day': 'HEADER'"):
        ol.read_costs(saved("Tag,Von,Nach,Zeit\n1,a,b,2\n"))
    with pytest.raises(ol.DeclarationError, match="no role 'form'"):
        ol.read_network(saved(LINKS), columns={"form": "Von"})


@pytest.mark.parametrize(
    "text, columns",
    [
        ("Tag,Link,Zeit\n1,L2,9\n1,L1,4\n", {"day": "Tag", "id": "Link", "cost": "Zeit"}),
        ("day,Ref,cost\n1,L2,9\n1,L1,4\n", None),
        ("day,Von,Nach,cost\n1,b,c,9\n1,a,b,4\n", None),
        ("day,L2,L1\n1,9,4\n", None),
    ],
)
def test_a_log_joins_on_the_networks_names(saved, text, columns):
    G = ol.read_network(saved(LINKS, "roads.csv"), columns=NAMED)
    assert rows(ol.read_costs(saved(text), G, columns=columns)) == [[4, 9]]


def test_an_unknown_id_names_its_line(saved):
    G = ol.read_network(saved(LINKS, "roads.csv"), columns=NAMED)
    with pytest.raises(InputError, match="line 3: .* no link with the id 'L3'"):
        ol.read_costs(saved("day,id,cost\n1,L1,9\n1,L3,4\n"), G)


@pytest.mark.parametrize(
    "text",
    [
        "day,id,cost\n1,L1,9\n1,L3,4\n1,L2,8\n",
        "day,from,to,cost\n1,a,b,9\n1,b,a,4\n1,b,c,8\n",
        "day,a->b,c->d,b->c\n1,9,4,8\n",
    ],
)
def test_links_that_the_map_lacks_may_be_skipped(saved, text):
    G = ol.read_network(saved(LINKS, "roads.csv"), columns=NAMED)
    with pytest.raises(InputError, match="unknown='skip'"):
        ol.read_costs(saved(text), G)
    with pytest.warns(OlcvxWarning, match="1 of 3 links left out"):
        assert rows(ol.read_costs(saved(text), G, unknown="skip")) == [[9, 8]]
    with pytest.raises(InputError, match="None of the log's links"):
        ol.read_costs(saved("day,id,cost\n1,L3,4\n"), G, unknown="skip")


@pytest.mark.parametrize(
    "form",
    ["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y %b %d %I:%M:%S %p", "%m/%d/%Y %I:%M:%S.000 %p -0500"],
)
def test_moments_as_portals_export_them_are_averaged(saved, form):
    moments = {(24, 0, 5): 1, (24, 13, 5): 2, (24, 13, 50): 6, (25, 12, 5): 7}
    lines = [f"{datetime(2023, 3, *when):{form}},{cost}\n" for when, cost in moments.items()]
    path = saved("date,a->b\n" + "".join(lines))
    log = ol.read_costs(path, every="day")
    assert (log.days, rows(log)) == ([date(2023, 3, 24), date(2023, 3, 25)], [[3], [7]])
    assert rows(ol.read_costs(path, every="hour")) == [[1], [4], [7]]


def test_a_spreadsheets_serial_moments_are_averaged_over_their_day(saved):
    log = ol.read_costs(saved("day,a->b\n45321.25,1\n45321.75,3\n45322.5,7\n"), every="day")
    assert (log.days, rows(log)) == ([45321, 45322], [[2], [7]])


def test_a_typeset_minus_sign_is_a_minus(saved):
    places = saved("node,lon,lat\na,\u22121.5,52\nb,\u22122,53\nc,-3,54\n", "places.csv")
    G = ol.read_network(saved(LINKS, "roads.csv"), columns=NAMED, nodes=places)
    assert [x for _, x in G.nodes(data="x")] == [-1.5, -2, -3]


def test_a_table_of_nodes(saved):
    places = saved("Name;Lat;Lon\na;52,5;13,25\nb;52,75;13,5\nc;53;13\n", "places.csv")
    G = ol.read_network(saved(LINKS, "roads.csv"), columns=NAMED, nodes=places)
    assert G.nodes["b"] == {"x": 13.5, "y": 52.75}


def test_a_date_split_over_columns(saved):
    text = "year,month,day,from,to,cost\n2024,2,1,a,b,2\n2024,1,31,a,b,1\n"
    days = [date(2024, 1, 31), date(2024, 2, 1)]
    log = ol.read_costs(saved(text))
    assert (log.days, rows(log)) == (days, [[1], [2]])
    renamed = saved(text.replace("year,month,day", "J,M,T"))
    assert ol.read_costs(renamed, columns={"day": ["J", "M", "T"]}).days == days


@pytest.mark.parametrize("text", ["0:04:30", "00:04:30.0", "0 days 00:04:30", "PT4M30S"])
def test_a_duration_is_in_seconds(saved, text):
    log = ol.read_costs(saved(f"day,a->b\n1,{text}\n2,inf\n"))
    assert (rows(log), log.unit) == ([[270], [np.inf]], "seconds")


@pytest.mark.parametrize("cells, message", [("4:30,5:10", "or minutes"), ("0:04:30,5", "mixed")])
def test_an_unclear_duration_is_refused(saved, cells, message):
    with pytest.raises(InputError, match=f"line 2.*{message}"):
        ol.read_costs(saved(f"day,a->b,b->c\n1,{cells}\n"))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquet_durations(tmp_path, unit):
    costs = pd.to_timedelta(["0:04:30", "26:00:00"]).as_unit(unit)
    pd.DataFrame({"day": [1, 2], "a->b": costs}).to_parquet(tmp_path / "log.parquet")
    assert rows(ol.read_costs(tmp_path / "log.parquet")) == [[270], [26 * 3600]]


def test_parquet_indexes_and_geometry(tmp_path):
    path, days = tmp_path / "x.parquet", pd.period_range("2024-03-01", periods=2, name="day")
    pd.DataFrame({"a->b": [1, 2]}, days).to_parquet(path)
    assert ol.read_costs(path).days == [date(2024, 3, 1), date(2024, 3, 2)]
    longer = pd.DataFrame({"date": [4, 5, 6], "a->b": [1, 2, 3]}).rename_axis("day")
    pyarrow.parquet.write_table(pa.Table.from_pandas(longer)[1:], path)
    assert ol.read_costs(path).days == [5, 6]
    edges = {"u": [1], "v": [2], "length": [3.5], "geometry": [b"\x01\x02\x00\xff\xfe"]}
    pyarrow.parquet.write_table(pa.table(edges), path)
    assert list(ol.read_network(path).edges(data="weight")) == [(1, 2, 3.5)]


def test_a_number_that_means_no_reading(saved):
    path = saved("day,a->b,b->c\n1,5,0\n2,0,0\n3,-1,0\n")
    with pytest.warns(OlcvxWarning, match="line 3: the cost of 'a->b' is 0 though"):
        ol.read_costs(path)
    path = saved("day,a->b,b->c\n1,5,2\n2,0.0,-1\n3,?,3\n")
    with warnings.catch_warnings(action="error"):
        log = ol.read_costs(path, missing="last", missing_values=[0, -1, "?"])
    assert rows(log) == [[5, 2], [5, 2], [5, 3]]


@pytest.mark.parametrize("every, frequency", [("day", "D"), ("hour", "h")])
@pytest.mark.parametrize("readings", [30, 3000])
def test_every_averages_as_pandas_does(tmp_path, every, frequency, readings):
    rng = np.random.default_rng(readings)
    when = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(3e5, size=readings), "s")
    tails = rng.integers(5, size=readings)
    table = pd.DataFrame({"timestamp": when, "from": tails, "to": tails + 1})
    table["cost"] = rng.uniform(1, 9, readings)
    table.to_csv(tmp_path / "log.csv", index=False)
    log = ol.read_costs(tmp_path / "log.csv", every=every, partial=True)
    found = {
        (pd.Timestamp(day), edge[0]): cost
        for day, costs in zip(log.days, log, strict=True)
        for edge, cost in costs.items()
    }
    assert found == pytest.approx(
        table.groupby([when.floor(frequency), "from"]).cost.mean().to_dict()
    )


def test_a_period_is_closed_if_its_last_reading_is(saved):
    lines = ["08:50,2,inf", "08:10,inf,3", "08:30,4,5", "09:00,1,1"]
    text = "time,a->b,b->c\n" + "".join(f"2024-03-01 {line}\n" for line in lines)
    log = ol.read_costs(saved(text), every="hour")
    assert (log.days[0], rows(log)) == (datetime(2024, 3, 1, 8), [[3, np.inf], [1, 1]])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_files(tmp_path, suffix):
    def packed(name, data):
        path = tmp_path / f"{name}.{suffix}"
        if suffix == "zip":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr(name, data)
        else:
            path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[suffix].compress(data))
        return path

    graphml = "".join(nx.generate_graphml(nx.DiGraph([("a", "b", {"length": 2})])))
    G = ol.read_network(packed("town.graphml", graphml.encode()))
    path = packed("log.csv", b"day,a->b\n1,5\n")
    assert rows(ol.read_costs(path, G)) == [[5]]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="cannot be unpacked"):
        ol.read_costs(path, G)
