"""Files that `Navigator.save` wrote in an earlier release open whole, and go on.

The files in states_v1 must never be rewritten. Each one's notes hold what the release showed on
opening it, and after each of the days that followed.
"""

import warnings
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol

FOLDER = Path(__file__).parent / "states_v1"
TRIPS = [(0, 8), (6, 2)]
SAVED_AFTER, END = 8, 14


def town(newer=False):
    G = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3)).to_directed()
    nx.set_edge_attributes(G, {(u, v): 2 + (u * v) % 3 + u / 10 for u, v in G.edges}, "weight")
    if newer:
        G.add_edge(0, 4, weight=5.0)
    return G


def traffic(navigator, day, context=None):
    """Noise, and a jam that moves on day 5."""
    rng = np.random.default_rng([day, context == "PM"])
    costs = rng.uniform(2, 6, len(navigator.edges))
    costs[[navigator.edges.index(edge) for edge in [(0, 1) if day < 5 else (0, 3), (4, 5)]]] *= 2
    return costs


def full(navigator, day):
    navigator.observe(traffic(navigator, day))


def followed(navigator, day):
    navigator.follow(*TRIPS[0])
    full(navigator, day)


def asked(navigator, day):
    """The second trip is first asked for on the eve of saving, and is followed a day later."""
    for trip in TRIPS[: 1 + (day >= SAVED_AFTER - 1)]:
        navigator.route(*trip)
    full(navigator, day)


def contexts(navigator, day):
    for context in "AM", "PM":
        navigator.follow(*TRIPS[0], context)
        navigator.observe(traffic(navigator, day, context), context)


def closures(navigator, day):
    navigator.follow(*TRIPS[0])
    costs = traffic(navigator, day)
    costs[navigator.edges.index((3, 6))] = np.inf if 6 <= day < 10 else 3.0
    navigator.observe(costs)
    if day == SAVED_AFTER - 1:
        navigator.close((1, 2))


def own_trips(navigator, day):
    for trip, context in zip(TRIPS, [None, "PM"], strict=True):
        route, costs = navigator.route(*trip, context), traffic(navigator, day, context)
        navigator.observe(dict(zip(route.edges, costs[route.indices], strict=True)), context)


def totals(navigator, day):
    route = navigator.route(*TRIPS[0])
    navigator.observe_trip(route, traffic(navigator, day)[route.indices].sum())


DAYS = {
    "full": full,
    "followed": followed,
    "asked": asked,
    "contexts": contexts,
    "closures": closures,
    "own-trips": own_trips,
    "totals": totals,
    "new-street": followed,  # saved just after a load onto a newer map
}


def shown(navigator):
    """All that a user can see, by calls that change nothing."""
    tables = [navigator.costs(context) for context in (None, "AM", "PM")]
    routers = dict(sorted(navigator.followed.items(), key=str))
    rivals = [router.K.shortest(np.arange(len(router.edges))) for router in routers.values()]
    return {
        "estimates": np.array([table["estimate"] for table in tables]),
        "seen": [table["seen"].tolist() for table in tables],
        "closed": navigator.closed,
        "followed": [(*trip, router.rounds) for trip, router in routers.items()],
        "flows": np.array([one.predict(closed=navigator.closed) for one in routers.values()]),
        "routes": [navigator.route(*trip).nodes for trip in routers],
        "bounds": [one.bound(u) for one, u in zip(routers.values(), rivals, strict=True)],
    }


def assert_same(found, expected):
    for key, value in expected.items():
        if isinstance(value, np.ndarray):
            assert_allclose(found[key], value, rtol=0, atol=1e-6, err_msg=key)
        else:
            assert found[key] == (pytest.approx(value) if key == "bounds" else value), key


@pytest.mark.parametrize(("name", "drift"), list(product(DAYS, [False, True])))
def test_a_navigator_of_fields_1_goes_on_as_it_did(name, drift):
    navigator = ol.Navigator(town(newer=name == "new-street"), drift=drift)
    with warnings.catch_warnings(action="error"):
        opened, *later = navigator.load(FOLDER / f"{name}{'-drift' * drift}.json")
    assert_same(shown(navigator), opened)
    for day, expected in zip(range(SAVED_AFTER, END), later, strict=True):
        DAYS[name](navigator, day)
        assert_same(shown(navigator), expected)
