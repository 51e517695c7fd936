import networkx as nx
import pandas as pd
import pytest

from olcvx.errors import InputError, OlcvxWarning
from olcvx.routing.files import find_node, read_network, read_trips
from olcvx.routing.files.limits import LIMITS

TNTP = """<NUMBER OF ZONES> 1
<NUMBER OF NODES> 4
<FIRST THRU NODE> 2
<NUMBER OF LINKS> 3
<END OF METADATA>

~\tinit_node\tterm_node\tcapacity\tlength\tfree_flow_time\tb\tpower\tspeed\ttoll\tlink_type\t;
\t1\t2\t900\t5\t1.5\t0.15\t4\t30\t0\t1\t;
\t2\t3\t1.49999e+006\t7\t2.5\t0.15\t4\t30\t25\t1\t;
\t2\t3\t800\t6\t4\t0.5\t2\t30\t0\t1\t;
"""
TNTP_EDGES = [(1, 2, 0, 1.5), (2, 3, 0, 2.5), (2, 3, 1, 4.0)]


def written(folder, name, text):
    path = folder / name
    path.write_bytes(text.encode())
    return path


def weights(G):
    return sorted(G.edges(keys=True, data="weight"))


@pytest.mark.parametrize(
    "name, nodes, links, zones",
    [
        ("Braess", 4, 5, 0),
        ("SiouxFalls", 24, 76, 0),
        ("Anaheim", 416, 914, 38),
        ("ChicagoSketch", 933, 2_950, 0),
        ("Austin", 7_388, 18_961, 0),
        ("ChicagoRegional", 12_982, 39_018, 1_790),
        ("Sydney", 33_113, 75_379, 3_264),
    ],
)
def test_published_networks(shared_data, name, nodes, links, zones):
    path = shared_data / "roads" / f"{name}_net.tntp"
    G = read_network(path)
    assert (len(G), G.number_of_edges()) == (nodes, links)
    assert sum(through is False for _, through in G.nodes(data="through")) == zones
    rows = [line.split() for line in path.read_text().splitlines()]
    rows = [row for row in rows if row and row[0].isdigit()]
    expected = sorted((int(row[0]), int(row[1]), float(row[4])) for row in rows)
    assert sorted(G.edges(data="weight")) == expected
    assert all(("toll" in data) == (name != "Sydney") for *_, data in G.edges(data=True))


def test_closed_links_are_counted_in_one_warning(shared_data):
    with pytest.warns(OlcvxWarning, match="98 of 1,872 links") as caught:
        G = read_network(shared_data / "roads" / "munich_net.tntp")
    assert len(caught) == 1
    assert G.number_of_edges() == 1_774
    assert (1000036, 113707, 0) in G.graph["closed"]


def test_published_trips_and_coordinates(shared_data):
    trips = read_trips(shared_data / "roads" / "SiouxFalls_trips.tntp")
    assert (sum(trips.values()), trips[1, 10]) == (360_600, 1_300)
    G = read_network(shared_data / "roads" / "SiouxFalls_net.tntp")
    assert G.nodes[1] == {"x": -96.77041974, "y": 43.61282792}


def test_published_street_map(shared_data):
    path = shared_data / "streets" / "town.graphml"
    G, plain = read_network(path), nx.read_graphml(path)
    assert G.graph["weight"] == "travel_time"
    assert weights(G) == sorted(
        (int(u), int(v), key, float(time))
        for u, v, key, time in plain.edges(keys=True, data="travel_time")
    )
    assert G.nodes[0]["x"] == float(plain.nodes["0"]["x"])


@pytest.mark.parametrize(
    "text",
    [
        TNTP,
        "\ufeff" + TNTP.replace("\n", "\r\n"),
        TNTP.replace("\t", "  "),
        TNTP.replace("\t;", ""),
        TNTP.replace("\t;", ";"),
        TNTP.replace("METADATA>", "METADATA> edited by hand"),
        TNTP.replace("\tspeed\ttoll\tlink_type", ""),
        TNTP + "\n~ the end\n\n",
    ],
)
def test_tntp_dialects(tmp_path, text):
    G = read_network(written(tmp_path, "a_net.tntp", text))
    assert weights(G) == TNTP_EDGES
    assert dict(G.nodes(data="through")) == {1: False, 2: None, 3: None, 4: None}
    assert [G[2][3][1][name] for name in ("capacity", "b", "power")] == [800, 0.5, 2]


@pytest.mark.parametrize(
    "text, message",
    [
        (TNTP.replace("2.5", "soon"), r"a_net.tntp, line 9: free_flow_time is 'soon'"),
        (TNTP.replace("2.5", "nan"), "line 9"),
        (TNTP.replace("\t1\t2\t", "\t1.5\t2\t"), "line 8: the first node"),
        (TNTP[:-20], "line 10: a link needs 10 fields"),
        (TNTP.replace("LINKS> 3", "LINKS> 5"), "declares 5 links but holds 3"),
        (TNTP.replace("LINKS> 3", "LINKS> 3000000000"), "past the limit"),
        (TNTP.replace("NODES> 4", "NODES> 3000000000"), "past the limit"),
        ("node x y\n1 0 0\n", "not a table of TNTP links"),
        ("", "is empty"),
    ],
)
def test_malformed_tntp(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_network(written(tmp_path, "a_net.tntp", text))


@pytest.mark.parametrize("header", ["", "Node\tX\tY\t;\n"])
def test_node_file_beside_the_network(tmp_path, header):
    written(tmp_path, "Town_node.tntp", header + "1\t0.5\t2\t;\n2\t-3\t4\t;\n")
    G = read_network(written(tmp_path, "Town_net.tntp", TNTP), weight="Length")
    assert G.nodes[2] == {"x": -3, "y": 4}
    assert (G.graph["weight"], G[1][2][0]["weight"]) == ("length", 5)


@pytest.mark.parametrize(
    "network, nodes",
    [
        ("Coast_network_2016_01.tntp", "Coast_nodes_2016_01.tntp"),
        ("Town_Net.tntp", "town_Nodes.tntp"),
        ("Barnet_net.tntp", "Barnet_node.tntp"),
        ("Town.tntp", "Town_node.tntp"),
        ("Barnet.tntp", "Barnet_node.tntp"),
    ],
)
def test_names_of_the_node_file(tmp_path, network, nodes):
    written(tmp_path, "Another_node.tntp", "2 9 9\n")
    written(tmp_path, nodes, "2 -3 4\n")
    assert read_network(written(tmp_path, network, TNTP)).nodes[2] == {"x": -3, "y": 4}


def test_a_broken_node_file_costs_only_the_coordinates(tmp_path):
    written(tmp_path, "Town_node.tntp", "1 0 0\n2 east 4\n")
    with pytest.warns(OlcvxWarning, match="line 2.*without coordinates"):
        assert weights(read_network(written(tmp_path, "Town_net.tntp", TNTP))) == TNTP_EDGES


def street_map(folder, edges, kind=nx.MultiDiGraph):
    G = kind()
    G.add_nodes_from([(10, {"x": "1.5", "y": "2"}), (11, {"x": "3", "y": "4"})])
    G.add_edges_from(edges)
    nx.write_graphml(G, folder / "map.graphml")
    return folder / "map.graphml"


def test_graphml_prefers_travel_time_then_length_then_weight(tmp_path):
    data = {"travel_time": "3.5", "length": "40", "weight": "7"}
    for name in list(data):
        G = read_network(street_map(tmp_path, [(10, 11, data)]))
        assert (G.graph["weight"], weights(G)) == (name, [(10, 11, 0, float(data.pop(name)))])
    assert G.nodes[10] == {"x": 1.5, "y": 2.0}


def test_graphml_never_mixes_units(tmp_path):
    edges = [(10, 11, {"travel_time": "3", "length": "40"}), (11, 10, {"length": "50"})]
    path = street_map(tmp_path, edges)
    with pytest.warns(OlcvxWarning, match="not a number on 1 of 2 edges"):
        assert weights(read_network(path)) == [(10, 11, 0, 40), (11, 10, 0, 50)]
    with pytest.raises(InputError, match="'11->10' it is missing"):
        read_network(path, weight="travel_time")
    with pytest.raises(InputError, match="no 'toll'.*'travel_time', 'length'"):
        read_network(path, weight="toll")


def test_graphml_of_early_osmnx_keeps_parallel_edges(tmp_path):
    path = street_map(tmp_path, [(10, 11, {"length": "40"}), (10, 11, {"length": "50"})])
    text = path.read_text().replace(
        "<graph ", '<key id="k" for="edge" attr.name="key" attr.type="string"/><graph '
    )
    for key in "01":
        text = text.replace(f' id="{key}">', f'><data key="k">{key}</data>')
    G = read_network(written(tmp_path, "old.graphml", text))
    assert weights(G) == [(10, 11, 0, 40), (10, 11, 1, 50)]


def test_graphml_loses_no_parallel_edge_to_a_repeated_id(tmp_path):
    path = street_map(tmp_path, [(10, 11, {"length": "40"}), (10, 11, {"length": "50"})])
    with pytest.raises(InputError, match=r"a second edge '10->11' has the id '0'"):
        read_network(written(tmp_path, "a.graphml", path.read_text().replace('id="1"', 'id="0"')))


def test_undirected_graphml_can_be_driven_both_ways(tmp_path):
    G = read_network(street_map(tmp_path, [(10, 11, {"length": 40})], nx.Graph))
    assert weights(G) == [(10, 11, 0, 40), (11, 10, 0, 40)]


def test_graphml_cut_short(tmp_path):
    text = street_map(tmp_path, [(10, 11, {"length": "40"})]).read_text()
    with pytest.raises(InputError, match=r"line \d+: the XML is broken"):
        read_network(written(tmp_path, "cut.graphml", text[:-40]))


@pytest.mark.parametrize(
    "text",
    [
        "from,to,travel_time\nZürich,NA,4.5\nNA,007,1207.25\n",
        "\ufeffRoads\r\n\r\nFROM;TO;Travel Time (min)\r\nZürich;NA;4,5\r\n;;\r\nNA;007;1.207,25",
        "length\tsource\ttarget\ttravel_time\n9\tZu\u0308rich \tNA\t4.5\n9\tNA\t007\t1207.25\n",
        'u, v, minutes,\n"Zürich", "NA", 4.5,\nNA, 007, "1,207.25",\n',
    ],
)
def test_edge_lists_as_people_save_them(tmp_path, text):
    G = read_network(written(tmp_path, "roads.csv", text))
    assert weights(G) == [("NA", "007", 0, 1207.25), ("Zürich", "NA", 0, 4.5)]


def test_edge_list_keeps_keys_and_other_columns(tmp_path):
    table = pd.DataFrame(
        {"from": 1, "to": 2, "key": [5, 0], "length": [3.0, 4.0], "toll": [2, 0], "name": "High St"}
    )
    table.to_csv(tmp_path / "roads.csv", index=False)
    table.to_parquet(tmp_path / "roads.parquet")
    for name in ("roads.csv", "roads.parquet"):
        G = read_network(tmp_path / name)
        assert weights(G) == [(1, 2, 0, 4), (1, 2, 5, 3)]
        assert G[1][2][5] == {"length": 3, "toll": 2, "name": "High St", "weight": 3}


@pytest.mark.parametrize(
    "text, message",
    [
        ("from,to,length\na,b,1\nb,4\n", "line 3: 'b,4' has 2 of the 3 fields"),
        ("from,to,length\na,b,4,5\n", "line 2: 4 fields"),
        ("from,to,length\na,b,1\nTotal,,1\n", "line 3: from or to is empty"),
        ("from,to,key,length\na,b,0,1\na,b,0,2\n", "line 3: .* duplicate of line 2"),
        ("id,from,to,length\n1,1,2,4\nTotal,1,2,4\n", "line 3: this is a row of totals"),
        ("from,to,am,pm\na,b,1,2\n", "Choose the weight"),
        ("day,from,to,cost\n1,a,b,1\n2,a,b,2\n", "a cost log and not a network"),
        ("a,b,1\nb,c,2\n", "no usable header"),
    ],
)
def test_malformed_edge_lists(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_network(written(tmp_path, "roads.csv", text))


@pytest.mark.parametrize("time", ["", "NaN", "inf"])
def test_an_edge_list_closes_a_road_with_no_time(tmp_path, time):
    path = written(tmp_path, "roads.csv", f"from,to,travel_time\na,b,1\nb,c,{time}\n")
    with pytest.warns(OlcvxWarning, match="1 of 2 links .* 'b->c'"):
        assert weights(read_network(path)) == [("a", "b", 0, 1)]


@pytest.mark.parametrize(
    "text, name, value",
    [
        ("from,to,travel_time,length\na,b,,40\n", "length", 40),
        ("Link ID,from,to\n7,a,b\n", None, 1),
        ("osmid,from,to,paid\n7,a,b,3\n", "paid", 3),
        ("From,2024-01-01,To,2024-02-01\nfrom,to,km\na,b,3\n", "km", 3),
        ("from,to,2024\na,b,3\n", "2024", 3),
    ],
)
def test_which_column_of_an_edge_list_is_the_weight(tmp_path, text, name, value):
    G = read_network(written(tmp_path, "roads.csv", text))
    assert (G.graph["weight"], weights(G)) == (name, [("a", "b", 0, value)])


def test_unreadable_paths(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Cannot read .*absent.csv"):
        read_network(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read_network(tmp_path)
    (tmp_path / "latin.csv").write_bytes("from,to\nZürich,Bern\n".encode("latin-1"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_network(tmp_path / "latin.csv")
    monkeypatch.setitem(LIMITS, "bytes in a network file", 10)
    with pytest.raises(InputError, match="past the limit of 10"):
        read_network(tmp_path / "latin.csv")


@pytest.mark.parametrize(
    "text, message",
    [
        ("Origin 1\n2 : 5; 2 : 6;\n", "line 2: the trip .* twice"),
        ("Origin 1\n2 : -5;\n", "line 2: the demand"),
        ("1 2 5\n", "line 1: expected 'Origin N'"),
    ],
)
def test_malformed_trips(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_trips(written(tmp_path, "a_trips.tntp", text))


def test_finding_nodes_as_they_are_typed():
    G = nx.path_graph(["Zürich", "Mill", "MILL", 7])
    assert [find_node(G, text) for text in (" zu\u0308rich", "Mill", "7")] == ["Zürich", "Mill", 7]
    with pytest.raises(InputError, match="could be 'Mill', 'MILL'"):
        find_node(G, "mill")
