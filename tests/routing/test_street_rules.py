"""Direction, access, turns and geometry, as pgRouting, GMNS, NPMRDS and GIS files give them."""

import gzip
import json
import sys
import zipfile
from itertools import pairwise

import networkx as nx
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.errors import InputError, OlcvxWarning
from olcvx.routing.paths.globe import Globe
from olcvx.routing.paths.places import street_line

EARTH = pyproj.Geod(ellps="WGS84")
TO_UTM = pyproj.Transformer.from_crs(4326, 32619, always_xy=True).transform


def best(G, source, target):
    return ol.PathPolytope(G, source, target).shortest([w for *_, w in G.edges(data="weight")])


def pairs(G):
    return sorted(f"{u}{v}" for u, v in G.edges())


def test_pgrouting(saved):
    rows = "1,1,2,1,1,9\n2,3,2,1,2,9\n3,1,4,5,-1,1\n4,3,4,-1,6,1\n"
    path = saved("id,source,target,cost,reverse_cost,length\n" + rows)
    for weight in None, "reverse_cost":
        found = {(u, v): w for u, v, w in ol.read_network(path, weight=weight).edges(data="weight")}
        assert found == {(1, 2): 1, (2, 1): 1, (3, 2): 1, (2, 3): 2, (1, 4): 5, (4, 3): 6}
    G = ol.read_network(path, weight="length")
    assert (best(G, 1, 3).nodes, best(G, 3, 1).nodes) == ([1, 4, 3], [3, 2, 1])


@pytest.mark.parametrize(
    "codes",
    [("yes", "no", "-1"), ("True", "", "reverse"), ("1", "2", "-1"), ("FT", "B", "TF"), "FBT"],
)
def test_oneway(saved, codes):
    text = "from,to,oneway,paid\na,b,{},1\nb,c,{},1\nc,d,{},1\n".format(*codes)
    assert pairs(ol.read_network(saved(text))) == ["ab", "bc", "cb", "dc"]
    with pytest.raises(InputError, match="line 5: oneway is 'maybe'"):
        ol.read_network(saved(text + "d,e,maybe,1\n"))


def test_a_street_that_is_listed_both_ways_is_not_doubled(saved):
    text = "u,v,key,oneway,length\na,b,0,False,5\nb,a,0,False,5\nb,c,0,False,5\nc,b,0,False,9\n"
    assert pairs(ol.read_network(saved(text))) == ["ab", "ba", "bc", "cb"]
    text += "c,d,0,False,5\n"  # Not every street is listed twice, so b and c have two streets.
    assert pairs(ol.read_network(saved(text))) == ["ab", "ba", "bc", "bc", "cb", "cb", "cd", "dc"]


def test_one_way_streets_of_an_undirected_graphml(tmp_path):
    G = nx.MultiGraph([("a", "b", {"oneway": "yes"}), ("b", "c", {"oneway": "no"})])
    G.add_edge("c", "d", **{"oneway": "True", "from": "d", "to": "c"})
    nx.write_graphml(G, tmp_path / "map.graphml")
    assert pairs(ol.read_network(tmp_path / "map.graphml")) == ["ab", "bc", "cb", "dc"]


def test_uses_and_their_groups(saved, tmp_path):
    uses = ["", "ALL", '"WALK, BIKE"', "sov;hov2", "hov2", "motors", "autobus"]
    rows = "".join(f"{i},{i},{i + 1},1,{use}\n" for i, use in enumerate(uses))
    saved("link_id,from_node_id,to_node_id,length,allowed_uses\n" + rows, "link.csv")
    saved('use_group,uses\nmotors,"private, bus"\nprivate,"SOV, HOV2"\n', "use_group.csv")
    G = ol.read_network(tmp_path)
    assert pairs(G) == ["01", "12", "34", "56"]
    assert pairs(ol.read_network(tmp_path, uses="Bike")) == ["01", "12", "23"]
    log = ol.read_costs(saved("day,0,1,2,3,4,5,6\n1,1,2,3,4,5,6,7\n"), G)
    assert next(iter(log)).tolist() == [1, 2, 4, 6]


# From 1 to 3 there is a turn at 2, or a way round by 4 that is a minute longer at 60 mph.
LINKS = "link_id,from_node_id,to_node_id,length,free_speed\n12,1,2,1,60\n23,2,3,1,60\n"
LINKS += "24,2,4,1,60\n43,4,3,1,60\n"


@pytest.mark.parametrize(
    "movement, nodes, cost",
    [
        ("", [1, 2, 4, 3], 3),
        ("2,12,23,,walk\n", [1, 2, 4, 3], 3),
        ("2,12,23,,\n", [1, 2, 3], 2),
        ("2,12,23,50,\n2,12,23,90,\n", [1, 2, 3], 170),
        ("2,12,23,70,\n", [1, 2, 4, 3], 180),
    ],
)
def test_gmns_movements(saved, tmp_path, movement, nodes, cost):
    saved(LINKS, "link.csv")
    saved("long_length,speed\nmile,mph\n", "config.csv")
    header = "node_id,ib_link_id,ob_link_id,penalty,allowed_uses\n2,12,24,,\n"
    saved(header + movement, "movement.csv")
    G = ol.read_network(tmp_path)
    route = best(G, 1, 3)
    assert route.nodes == nodes
    assert route.cost([w for *_, w in G.edges(data="weight")]) == pytest.approx(cost)


@pytest.mark.filterwarnings("ignore:.*the costs are in minutes")
@pytest.mark.parametrize(
    "header, value", [("minutes", 1.5), ("cost", 1.5), ("cost", 90), ("mph", 40)]
)
def test_a_log_is_put_in_the_unit_of_the_penalties(saved, tmp_path, header, value):
    saved(LINKS, "link.csv")
    saved("long_length,speed\nmile,mph\n", "config.csv")
    saved("node_id,ib_link_id,ob_link_id,penalty\n2,12,23,50\n", "movement.csv")
    path = saved(f"day,id,{header}\n1,12,{value}\n")
    log = ol.read_costs(path, ol.read_network(tmp_path), partial=True)
    assert (list(log), log.unit) == ([{(1, 2, 0): pytest.approx(90)}], "seconds")


@pytest.mark.parametrize(
    "text, penalty",
    [
        ("from,via,to\na,b,c\n", np.inf),
        ("from,via,to,penalty\na,b,c,4\na,b,d,0\n", 4),
        ("from_edge,to_edge,penalty (s)\n1,2,30\n", 0.5),
        ("from_id,to_id,banned\n1,2,yes\n1,3,no\n", np.inf),
        ("from,via,to,restriction\na,b,d,only_left_turn\n", np.inf),
        ('path,cost\n"{1,2}",100\n', 100),
    ],
)
def test_a_plain_table_of_turns(saved, text, penalty):
    path = saved("id,from,to,minutes\n1,a,b,1\n2,b,c,1\n3,b,d,1\n", "edges.csv")
    expected = {(("a", "b", 0), ("b", "c", 0)): penalty}
    assert ol.read_network(path, turns=saved(text, "bans.csv")).graph["turns"] == expected
    saved(text, "turns.csv")
    assert ol.read_network(path).graph["turns"] == expected
    with pytest.raises(InputError, match="line 2: 1 of 1 turns are not on the network"):
        ol.read_network(path, turns=saved("from,via,to\na,c,b\n"))


def test_gmns_lengths_and_bends_come_from_its_geometry(saved, tmp_path):
    saved("long_length,crs\nkm,32619\n", "config.csv")
    saved("node_id,x_coord,y_coord\n1,3e5,4e6\n2,300300,4000400\n3,3e5,4000800\n", "node.csv")
    saved("link_id,from_node_id,to_node_id,geometry_id,length\n1,1,2,9,\n2,2,3,,\n", "link.csv")
    saved(
        'geometry_id,geometry\n9,"LINESTRING(3e5 4e6,300300 4e6,300300 4000400)"\n', "geometry.csv"
    )
    G = ol.read_network(tmp_path)
    assert_allclose([w for *_, w in G.edges(data="weight")], [0.7, 0.5])
    line = np.column_stack(TO_UTM(*np.transpose(Globe(G).line(best(G, 1, 2)))))
    assert_allclose(line, [[3e5, 4e6], [300300, 4e6], [300300, 4000400]], rtol=0, atol=0.02)


@pytest.mark.parametrize("unit", ["", "mile"])
def test_a_line_shows_the_unit_of_its_length(saved, tmp_path, unit):
    saved(f"long_length,speed,crs\n{unit},mph,32619\n", "config.csv")
    link = '1,2,5280,60,"LINESTRING(3e5 4e6,301609 4e6)"\n'
    saved("from_node_id,to_node_id,length,free_speed,geometry\n" + link, "link.csv")
    G = ol.read_network(tmp_path, weight="free_speed")
    assert G[1][2][0]["weight"] == pytest.approx(60)


# Two streets whose ends miss by 0.3 m, of which the second is one-way, and a third far off.
STREETS = [
    [(-71.1, 42.3), (-71.098, 42.301), (-71.096, 42.3)],
    [(-71.096, 42.300003), (-71.09, 42.3)],
    [(-71.0, 42.0), (-71.001, 42.0)],
]


def write_streets(path):
    crs = {".gpkg": 3857, ".shp": 32619}.get(path.suffix, 4326)
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    shapes = [shapely.LineString([project(*point) for point in line]) for line in STREETS]
    fields = [np.array(["no", "yes", "no"], object), np.array([2, 1, 4])]
    if path.suffix == ".csv":
        rows = (f'{a},{b},"{shape}"\n' for a, b, shape in zip(*fields, shapes, strict=True))
        return path.write_text("oneway,lanes,WKT\n" + "".join(rows))
    options = {"geometry_type": "LineString", "crs": f"EPSG:{crs}"}
    return pyogrio.raw.write(path, shapely.to_wkb(shapes), fields, ["oneway", "lanes"], **options)


@pytest.mark.parametrize("suffix", ["geojson", "shp", "gpkg", "csv", "zip"])
def test_lines_with_no_nodes(tmp_path, suffix):
    write_streets(tmp_path / f"streets.{suffix.replace('zip', 'shp')}")
    if suffix == "zip":
        parts = list(tmp_path.iterdir())
        with zipfile.ZipFile(tmp_path / "streets.zip", "w") as archive:
            for part in parts:
                archive.write(part, part.name)
    with pytest.warns(OlcvxWarning, match="falls into 2 parts, and the largest has 3 of its 5"):
        G = ol.read_network(tmp_path / f"streets.{suffix}")
    globe = Globe(G)
    start, end = (globe.nearest(42.3, x, is_start=x < -71.095)[0] for x in (-71.1, -71.09))
    route = best(G, start, end)
    lengths = [EARTH.line_length(*np.transpose(line)) for line in STREETS[:2]]
    assert_allclose([G.edges[edge]["weight"] for edge in route.edges], lengths, rtol=1e-3)
    assert_allclose(globe.line(route), [*STREETS[0], STREETS[1][1]], rtol=0, atol=4e-6)
    assert G.number_of_edges() == 5 and not nx.has_path(G, end, start)
    with pytest.warns(OlcvxWarning, match="falls into 3 parts"):
        ol.read_network(tmp_path / f"streets.{suffix}", snap=0.1)


def test_a_packed_layer_and_a_lone_column_of_lines(saved, tmp_path):
    line = shapely.LineString(STREETS[0])
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(shapely.to_geojson(line).encode()))
    for path in tmp_path / "a.geojson.gz", saved(f'geometry\n"{line}"\n'):
        lengths = [w for *_, w in ol.read_network(path).edges(data="weight")]
        assert_allclose(lengths, [EARTH.geometry_length(line)] * 2)
        assert ol.read_network(path, columns={"oneway": None}).number_of_edges() == 1


def test_a_features_own_id_joins_a_log(saved, tmp_path):
    shape = {"type": "LineString", "coordinates": STREETS[0]}
    feature = {"type": "Feature", "id": 7, "properties": {}, "geometry": shape}
    layer = saved(json.dumps({"type": "FeatureCollection", "features": [feature]}), "a.geojson")
    wkb, options = (
        shapely.to_wkb([shapely.LineString(STREETS[0])]),
        {"layer_options": {"FID": "id"}},
    )
    options |= {"geometry_type": "LineString", "crs": "EPSG:4326"}
    pyogrio.raw.write(tmp_path / "a.gpkg", wkb, [np.array([7])], ["id"], **options)
    for path in layer, tmp_path / "a.gpkg":
        log = ol.read_costs(saved("day,id,cost\n1,7,30\n"), ol.read_network(path))
        assert_allclose(list(log), [[30, 30]])


def test_the_extra_is_named(tmp_path, monkeypatch):
    write_streets(tmp_path / "streets.geojson")
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    with pytest.raises(InputError, match=r"pip install 'olcvx\[geo]'"):
        ol.read_network(tmp_path / "streets.geojson")


def test_ways_of_openstreetmap_meet_where_they_share_a_point(saved):
    ways = [("primary", [0, 1], [1, 1], [3, 1]), ("primary", [1, 0], [1, 1], [1, 2])]
    ways += [("primary", [2, 0], [2, 2], [1, 2]), ("cycleway", [0, 1], [1, 2])]
    features = [
        {
            "type": "Feature",
            "properties": {"highway": kind, "minutes": 6},
            "geometry": {"type": "LineString", "coordinates": (np.array(line) / 1e3).tolist()},
        }
        for kind, *line in ways
    ]
    G = ol.read_network(
        saved(json.dumps({"type": "FeatureCollection", "features": features}), "a.geojson")
    )
    route = best(G, "0.001000,0.000000", "0.000000,0.002000")
    assert_allclose([G.edges[edge]["weight"] for edge in route.edges], [2, 3, 6])


def test_npmrds(saved):
    segments = "tmc,direction,start_latitude,start_longitude,end_latitude,end_longitude,miles\n"
    segments += (
        "110+01,NORTHBOUND,39.0,-77.0,39.01,-77.0,0.7\n110P02,NORTHBOUND,39.01,-77,39.02,-77,0.8\n"
    )
    G = ol.read_network(saved(segments, "TMC_Identification.csv"))
    assert list(G.edges(data="weight")) == [
        (*ends, miles)
        for ends, miles in zip(
            pairwise(f"39.0{i}0000,-77.000000" for i in range(3)), [0.7, 0.8], strict=True
        )
    ]
    readings = "tmc_code,measurement_tstamp,speed,reference_speed,travel_time_seconds\n"
    path = saved(
        readings + "110+01,2019-01-01 08:00:00,35,60,72\n110P02,2019-01-01 08:00:00,40,60,73\n"
    )
    assert_allclose(list(ol.read_costs(path, G)), [[72, 73]])
    assert_allclose(list(ol.read_costs(path, G, speeds=True)), [[0.02, 0.02]])


def test_a_citys_feed_is_both_the_map_and_the_log(saved):
    links = '7,"40.75,-73.99 40.76,-73.99"', '8,"40.76,-73.99 40.77,-73.99 40.7"'
    rows = [
        f"{hour + i},02/17/2020 0{hour}:08:03 PM,{link}\n"
        for hour in (4, 5)
        for i, link in enumerate(links)
    ]
    G = ol.read_network(path := saved("SPEED,DATA_AS_OF,LINK_ID,LINK_POINTS\n" + "".join(rows)))
    metres = [w for *_, w in G.edges(data="weight")]
    assert_allclose(metres, [EARTH.line_length([-73.99] * 2, [40.75, 40.76])] * 2, rtol=1e-5)
    assert_allclose(list(ol.read_costs(path, G)), np.divide(metres, [[4, 5], [5, 6]]))


@pytest.mark.parametrize("step", [1, -1])
def test_projected_bends_between_nodes_in_degrees(saved, step):
    line = np.array(STREETS[0])
    utm = np.column_stack(TO_UTM(*line.T))
    places = [
        f"{n},{utm[i, 0]},{utm[i, 1]},{line[i, 0]},{line[i, 1]}\n" for n, i in ((1, 0), (2, -1))
    ]
    saved("node,x,y,lon,lat\n" + "".join(places), "nodes.csv")
    G = ol.read_network(
        saved(f'u,v,geometry\n1,2,"{shapely.LineString(utm[::step])}"\n', "edges.csv")
    )
    assert_allclose(Globe(G).line(best(G, 1, 2)), line, rtol=0, atol=1e-5)


@pytest.mark.parametrize("kind", ["LINESTRING", "LINESTRING Z", "SRID=4326;LineString"])
def test_heights_are_left_out_of_a_line(kind):
    data, ends = {"geometry": f"{kind} (-71.1 42.3 10, -71.09 42.31 12)"}, np.zeros((2, 2))
    assert street_line(data, ends).tolist() == [[-71.1, 42.3], [-71.09, 42.31]]


def test_a_point_off_the_map_is_told_why():
    G = nx.MultiDiGraph([(1, 2)], crs="{'init': 'epsg:4326'}")
    nx.set_node_attributes(G, {1: {"x": 10, "y": 50}, 2: {"x": 10.01, "y": 50}})
    with pytest.raises(InputError, match="33 km from the map.*Use a map that covers it"):
        Globe(G).nearest(50.3, 10, is_start=True)
    with pytest.raises(InputError, match="Write the latitude first"):
        Globe(G).nearest(10, 50, is_start=True)
