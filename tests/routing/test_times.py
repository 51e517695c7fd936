"""Trips at a given time, traffic that changes, and readings that are absurd."""

import datetime as dt
from zoneinfo import ZoneInfo

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from benchmarks.forecasting import excess, los_angeles
from tests.routing.graphs import Trip, grid, two_ways
from tests.routing.test_navigator import LOWER, UPPER, drive, renewed
from tests.routing.test_router import trap
from tests.routing.test_trips import noisy
from tests.routing.test_turns import least, paid, town

MONDAY, HOUR = dt.datetime(2024, 3, 4), dt.timedelta(hours=1)
CALM, JAM = np.array([10, 12, 10, 12.0]), np.array([30, 12, 10, 12.0])


def taught(hours, is_jammed, follows=False, loses=0.0, **options):
    navigator, rng = ol.Navigator(two_ways(10, 12)[0], seed=0, **options), np.random.default_rng(0)
    if follows:
        navigator.follow("s", "t")
    for at in (MONDAY + hour * HOUR for hour in hours):
        costs = (JAM if is_jammed(at) else CALM) * rng.lognormal(0, 0.03, 4)
        navigator.observe(np.where(rng.random(4) < loses, np.nan, costs), at=at)
    return navigator


def ways(navigator, *times):
    return [navigator.route("s", "t", at=at).nodes for at in times]


@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize(("days", "drift"), [(1, None), (3, None), (3, False), (2, True)])
def test_a_road_that_is_slow_at_eight_alone(days, drift, follows):
    navigator = taught(range(24 * days), lambda at: at.hour == 8, follows, drift=drift)
    assert ways(navigator, "03:00", "08:00", "08:10", "11:00") == [UPPER, LOWER, LOWER, UPPER]
    assert navigator.costs(at="08:00")["estimate"].iloc[0] == pytest.approx(30, rel=0.2)


def test_uneven_times_and_gaps():
    hours = np.sort(np.random.default_rng(1).uniform(0, 24 * 7, 150)).tolist()
    navigator = taught(hours, lambda at: 7 <= at.hour < 10, loses=0.4)
    assert ways(navigator, "03:00", "08:30", "14:00") == [UPPER, LOWER, UPPER]


@pytest.mark.parametrize("day", [2, 5])
def test_the_day_of_the_week_from_dates_alone(day):
    navigator, dates = ol.Navigator(two_ways(10, 12)[0]), pd.date_range(MONDAY, periods=42).date
    for date in dates[:35]:
        navigator.observe(JAM if date.weekday() == day else CALM, at=date)
    assert ways(navigator, *dates[35:]) == [LOWER if i == day else UPPER for i in range(7)]
    assert ways(navigator, dt.datetime.combine(dates[35 + day], dt.time(17))) == [LOWER]


def test_a_rush_hour_that_keeps_the_weekend_free():
    navigator = taught(range(0, 24 * 14, 2), lambda at: at.hour == 8 and at.weekday() < 5)
    assert ways(navigator, "2024-03-19 08:00", "2024-03-23 08:00") == [LOWER, UPPER]


def test_the_record_decides_how_far_to_trust_the_last_reading():
    rng = np.random.default_rng(0)
    for spell, way in (1, UPPER), (8, LOWER):  # jams that are gone by the next reading, or last
        jams = np.append(np.repeat(rng.random(400 // spell) < 0.1, spell), True)
        navigator = taught(
            np.arange(401) / 4, lambda at, j=jams: j[round((at - MONDAY) / HOUR * 4)]
        )
        assert ways(navigator, None) == [way]


def test_a_road_with_no_sensor_has_its_rush_hour_too():
    navigator = ol.Navigator(two_ways(10, 12)[0])
    for hour in range(72):
        readings = dict.fromkeys([("s", "a"), ("a", "t")], 30 if hour % 24 == 8 else 10)
        navigator.observe(readings, at=MONDAY + hour * HOUR)
    rush, calm = (navigator.costs(at=at)["estimate"]["s", "b"] for at in ("08:00", "14:00"))
    assert [rush, calm] == pytest.approx([36, 12], rel=0.15)


def test_a_profile_with_no_dates_and_totals_with_times():
    profile, totals = (ol.Navigator(two_ways(10, 12)[0]) for _ in "ab")
    for hour in range(48):
        costs = JAM if hour % 24 == 8 else CALM
        profile.observe(costs, at=dt.time(hour % 24))
        totals.observe_trip(UPPER, costs[::2].sum(), at=MONDAY + hour * HOUR)
        totals.observe_trip(LOWER, costs[1::2].sum(), at=MONDAY + hour * HOUR)
    for navigator in profile, totals:
        assert ways(navigator, "08:00", "2025-01-01 08:00", "13:00") == [LOWER, LOWER, UPPER]


def test_every_way_to_say_eight_in_the_morning_and_what_is_no_time():
    zone, navigator = ZoneInfo("America/Los_Angeles"), ol.Navigator(two_ways(10, 12)[0])
    for hour in range(24 * 3):
        at = (MONDAY + hour * HOUR).replace(tzinfo=zone)
        navigator.observe(JAM if at.hour == 8 else CALM, at=at)
    eight = dt.datetime(2024, 3, 7, 8)
    forms = [eight, pd.Timestamp(eight), np.datetime64(eight, "ns"), dt.time(8), "8:00 AM"]
    forms += ["2024-03-07T16:00Z", pd.Timestamp(eight, tz=zone)]
    expected = navigator.costs(at=eight)
    assert all(navigator.costs(at=form).equals(expected) for form in forms)
    assert ways(navigator, dt.datetime(2024, 3, 14, 8, tzinfo=zone)) == [LOWER]  # summer time
    before = navigator.state
    for wrong in 8, 1.7e9, pd.NaT, np.datetime64("NaT"), "soon", [eight]:
        with pytest.raises(ol.InputError, match="at must be|is not a"):
            navigator.observe(CALM, at=wrong)
    assert navigator.state is before


def test_a_late_reading_undoes_no_closure_and_is_not_the_last_reading():
    navigator = taught(range(5), lambda at: False)
    navigator.observe({("s", "b"): np.inf}, at=MONDAY + 4 * HOUR)
    navigator.observe(JAM, at=MONDAY - 12 * HOUR)
    assert navigator.closed == [("s", "b")]
    assert navigator.costs(at="04:05")["estimate"].iloc[0] < 12


@pytest.mark.parametrize("is_timed", [False, True])
def test_a_state_is_saved_whole_and_rewinds(is_timed, tmp_path):
    G, *ends = grid(3)
    days = noisy(Trip(G, *ends).weights, 40, 0)
    days[10:, 0] *= 5
    days[19, 3] = 9999
    times = [MONDAY + 5 * day * HOUR if is_timed else None for day in range(40)]

    def go(navigator, first, last):
        for costs, at in zip(days[first:last], times[first:last], strict=True):
            navigator.observe(costs, at=at)
        trip = navigator.followed[(*ends, None)]
        return [*navigator.costs()["estimate"], *trip.predict(), trip.bound(trip.route())]

    navigator, loaded, other = ol.Navigator(G), ol.Navigator(G), ol.Navigator(renewed(G))
    navigator.follow(*ends)
    go(navigator, 0, 20)
    navigator.save(tmp_path / "state")
    halfway, table, expected = navigator.state, navigator.costs(), go(navigator, 20, 40)
    navigator.state = halfway
    for twin in loaded, other:
        twin.load(tmp_path / "state")
        assert_allclose(twin.costs().loc[table.index, "estimate"], table["estimate"], rtol=1e-5)
    for twin in navigator, loaded:
        assert_allclose(go(twin, 20, 40), expected, atol=1e-6)


@pytest.mark.parametrize("ahead", [0, 3])
def test_a_followed_trip_keeps_its_bound_against_an_adversary_of_its_forecast(ahead):
    """The route given for each hour is jammed then, so every forecast is wrong."""
    navigator, flows, paid, totals = ol.Navigator(two_ways(1, 1)[0]), [], 0.0, np.zeros(4)
    trip, regrets = navigator.follow("s", "t"), []
    for hour in range(200):
        while len(flows) <= hour + ahead:
            flows.append(trip.predict(at=MONDAY + len(flows) * HOUR))
        costs = 1.0 + (np.array([1, 0, 1, 0]) == (flows[hour][0] >= 0.5))
        navigator.observe(costs, at=MONDAY + hour * HOUR)
        paid, totals = paid + costs @ flows[hour], totals + costs
        regrets.append(paid - min(totals[::2].sum(), totals[1::2].sum()))
        if hour % 50 == 49:
            assert all(paid - totals @ u <= trip.bound(u) + 1e-9 for u in trap(2) > 0)
    assert regrets[-1] < 7 * np.sqrt(200) and regrets[-1] < 2.5 * regrets[49]


def learners(G, ends):
    """Ways to be given a route and to report a day, by name."""

    def navigating(sees, follows=False, hours=0):
        navigator = ol.Navigator(G, seed=0)
        if follows:
            navigator.follow(*ends)

        def day(t, costs):
            at = MONDAY + t * hours * HOUR if hours else None
            route = navigator.route(*ends, at=at)
            if sees == "total":
                navigator.observe_trip(route, route.cost(costs), at=at)
            else:
                own = dict(zip(route.edges, costs[route.indices], strict=True))
                navigator.observe(own if sees == "route" else costs, at=at)
            return route

        return day

    def routing(**options):
        router = ol.Router(G, *ends, seed=0, **options)
        return lambda t, costs: (router.route(), router.update(costs))[0]

    return {
        "full": navigating("all"),
        "followed": navigating("all", follows=True),
        "dated": navigating("all", follows=True, hours=24),
        "own trips": navigating("route"),
        "totals": navigating("total"),
        "router": routing(),
        "router, own trips": routing(feedback="route"),
        "router, no drift": routing(drift=False),
    }


@pytest.mark.parametrize("when", [0, 2, 12])
def test_the_best_route_is_back_within_three_days_of_an_absurd_reading(when):
    G, *ends = two_ways(10, 15)
    days = np.array([10, 15, 10, 15]) * np.random.default_rng(0).lognormal(0, 0.05, (when + 8, 4))
    days[when, 0] = 9999
    for name, day in learners(G, ends).items():
        routes = [day(t, costs).nodes for t, costs in enumerate(days)]
        if when or name not in ("own trips", "totals", "router, own trips"):
            assert routes[when + 3 :] == [UPPER] * 5, name


@pytest.mark.parametrize("factor", [4, 1000])
def test_a_jam_that_lasts_is_believed_and_so_is_its_end(factor):
    G, *ends = two_ways(10, 15)
    G.add_weighted_edges_from((i, i + 1, 10) for i in range(60))  # where nothing changes
    days = noisy(np.array([weight for *_, weight in G.edges(data="weight")]), 56, 0) ** 0.3
    days[:, :4] = [10, 15, 10, 15] * np.random.default_rng(0).lognormal(0, 0.05, (56, 4))
    days[40:48, 0] *= factor
    for name, day in learners(G, ends).items():
        if name in ("full", "followed", "dated", "router"):
            routes = [day(t, costs).nodes for t, costs in enumerate(days)]
            assert (routes[43:48], routes[52:]) == ([LOWER] * 5, [UPPER] * 4), name


def test_a_road_that_keeps_giving_absurd_readings_is_avoided_and_the_bound_holds():
    days = np.tile(CALM, (60, 1))
    days[3::4, 0] = 9999
    run = ol.play(ol.Router(*two_ways(10, 12)), days)
    assert run.actions[-20:, 0].max() < 0.5 and (run.regret_curve <= run.bound_curve).all()


def test_a_long_edge_that_no_map_foretold_is_believed():
    navigator = ol.Navigator(two_ways()[0], weight=None)
    navigator.observe([200, 5, 5, 6])
    for _ in range(3):
        assert drive(navigator, "s", "t", np.array([200, 5, 5, 6.0])).nodes == LOWER


def test_with_a_given_rate_nothing_is_withheld():
    K, days = ol.PathPolytope(*two_ways()), [CALM, CALM, [9999, 12, 10, 12], CALM, CALM]
    ours = ol.play(ol.Router.over(K, weight=None, eta=0.01), days)
    assert_allclose(ours.actions, ol.play(ol.RFTL(K, ol.euclidean, 0.01), days).actions, atol=1e-7)


@pytest.mark.parametrize("seed", range(2))
def test_turns_hold_for_every_route_and_for_the_bound(seed):
    G, rng = town(seed)
    means = rng.uniform(1, 3, G.number_of_edges())
    days = means * rng.lognormal(0, 0.2, (12, means.size))
    days[5, 0] = np.inf
    run = ol.play(ol.Router(G, 0, 11), np.delete(days, 5, axis=0))
    best = least(G, np.delete(days, 5, axis=0).mean(axis=0), 0, 11)
    assert run.best_loss == pytest.approx(11 * best) and run.regret <= run.bound
    for name, day in learners(G, (0, 11)).items():
        if name in ("followed", "dated"):
            prices = [paid(G, means, day(t, costs).edges) for t, costs in enumerate(days)]
            assert max(prices) < np.inf and prices[-1] < 1.3 * least(G, means, 0, 11), name
    navigator = ol.Navigator(G)
    route = navigator.route(0, 11)
    weights = navigator.costs()["estimate"].to_numpy()
    assert route.cost(weights) == pytest.approx(least(G, weights, 0, 11))
    navigator.observe_trip(route, 2 * route.cost(weights) - route.penalty)
    assert_allclose(navigator.costs()["estimate"], 2 * weights)


def test_measured_speeds_an_hour_ahead(shared_data):
    G, minutes, times = los_angeles(shared_data)
    [shares] = excess(G, minutes[:240], times[:240], minutes[:240], [4])
    assert shares.pop("Navigator") < min(shares.values())


def test_a_mistyped_year_does_not_make_all_later_readings_late():
    G = nx.DiGraph()
    G.add_weighted_edges_from([("a", "b", 10), ("a", "c", 6), ("c", "b", 6)])
    navigator, start = ol.Navigator(G), dt.datetime(2024, 3, 4)
    for quarter in range(200):
        at = start + dt.timedelta(minutes=15 * quarter)
        direct = 10 + 20 * (quarter // 13 % 2)  # jams that last three hours, at no fixed time
        costs = {("a", "b"): direct, ("a", "c"): 12, ("c", "b"): 12}
        navigator.observe(costs, at=at.replace(year=2042) if quarter == 20 else at)
        if quarter > 150 and quarter % 13 == 6:
            assert navigator.route("a", "b").nodes == (["a", "b"] if direct == 10 else list("acb"))
