"""Routes for a given time, and after one absurd reading, beside the plain rules.

Run it as `python -m benchmarks.forecasting [TABLE ...]`, where the tables are `speeds` and
`absurd`. The first has a week of measured speeds in Los Angeles, and the second simulated times.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import olcvx as ol
from benchmarks import roads
from benchmarks.report import Row, report
from benchmarks.road_rivals import Average, Leader, Map, Navigating
from benchmarks.routing_quality import Line, long_trips, show

TRIPS = [(118, 21), (14, 23), (95, 189), (103, 35), (94, 125), (185, 177), (19, 66), (181, 139)]
TRIPS += [(16, 68), (204, 106), (66, 81), (124, 194)]
DAY = 96  # quarter-hours


def los_angeles(data: Path) -> tuple[nx.DiGraph, np.ndarray, pd.DatetimeIndex]:
    """The network, each edge's minutes in each quarter-hour, and the times."""
    links = pd.read_csv(data / "speeds" / "links.csv").rename(columns={"length": "weight"})
    G = nx.from_pandas_edgelist(links, "from", "to", ["weight", "id"], nx.DiGraph)
    mph = pd.read_csv(data / "speeds" / "mph.csv.gz", index_col=0, parse_dates=True)
    speeds = mph[[str(link) for *_, link in G.edges(data="id")]].to_numpy()
    return G, 60 * roads.free_flow(G) / speeds, mph.index


def plain_forecasts(seen: np.ndarray, ahead: int, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each plain rule's forecast after each row. An edge with no reading costs the mean ratio."""
    table = pd.DataFrame(seen)
    mean = table.expanding().mean()
    profile = table.groupby(table.index % DAY).expanding().mean().droplevel(0).sort_index()
    rules = {
        "Mean": mean,
        "Profile": profile.shift(DAY - ahead).fillna(mean),
        "Average": table.ewm(alpha=0.25, adjust=False, ignore_na=True).mean(),
        "Last reading": table.ffill(),
    }
    return {
        name: np.where(rule.isna(), np.outer((rule / weights).mean(axis=1), weights), rule)
        for name, rule in rules.items()
    }


def excess(
    G: nx.DiGraph,
    minutes: np.ndarray,
    times: pd.DatetimeIndex,
    seen: np.ndarray,
    aheads: Sequence[int],
    follows: bool = False,
) -> list[dict[str, float]]:
    """For each look-ahead, the cost above each quarter-hour's best route, by day on days 3 to 7."""
    atlas, navigator, paid = Map(G), ol.Navigator(G, seed=0), defaultdict(float)
    plain = {ahead: plain_forecasts(seen, ahead, atlas.weights) for ahead in aheads}
    for trip in TRIPS * follows:
        navigator.follow(*trip)
    for now, readings in enumerate(seen):
        navigator.observe(readings, at=times[now])
        for ahead in aheads:
            if not (2 * DAY <= (then := now + ahead) < len(times) and 6 <= times[then].hour < 20):
                continue
            costs = {"Best": minutes[then]} | {n: rule[now] for n, rule in plain[ahead].items()}
            for trip in TRIPS:
                for name, forecast in costs.items():
                    paid[ahead, name] += minutes[then, atlas.best(forecast, trip)].sum()
                paid[ahead, "Navigator"] += navigator.route(*trip, at=times[then]).cost(
                    minutes[then]
                )
    names = [*plain[aheads[0]], "Navigator"]
    return [
        {name: paid[ahead, name] / paid[ahead, "Best"] - 1 for name in names} for ahead in aheads
    ]


def speeds(data: Path, rng: np.random.Generator) -> Iterator[Line]:
    """Where a row has no limit of its own, it is the best plain rule."""
    G, minutes, times = los_angeles(data)
    soon, later, tonight = excess(G, minutes, times, minutes, [1, 4, 48])
    yield Line("15 minutes ahead", soon, 0.019)
    yield Line("An hour ahead", later, 0.06)
    yield Line("12 hours ahead", tonight)
    yield Line(
        "15 minutes ahead, followed", excess(G, minutes, times, minutes, [1], True)[0], 0.019
    )
    for work, is_read in [
        ("half of the readings lost", rng.random(minutes.shape) < 0.5),
        ("a third of the times, unevenly", rng.random((len(minutes), 1)) < 1 / 3),
        ("sensors on a fifth of the edges", rng.random(minutes.shape[1]) < 0.2),
    ]:
        seen = np.where(is_read, minutes, np.nan)
        yield Line(f"An hour ahead, {work}", excess(G, minutes, times, seen, [4])[0])


def absurd(data: Path, rng: np.random.Generator) -> Iterator[Line]:
    """On day 30 an edge of the best route is misread or jams. The cost is from day 33 on."""
    G = ol.read_network(data / "streets" / "town.graphml")
    rules = {"FTL": Leader, "Exp. average": Average, "Navigator": Navigating}
    trips, atlas = [(one, roads.mean_times(G, rng)) for one in long_trips(G, 8, rng)], Map(G)
    for work, factor, days in [
        ("No fault", 1, 0),
        ("One reading 1,000 times too large", 1000, 1),
        ("A jam of 1,000 times that lasts", 1000, 30),
        ("A jam of 5 times that lasts", 5, 30),
    ]:
        paid: dict[str, float] = defaultdict(float)
        for seed, (trip, means) in enumerate(trips):
            best, jammed = atlas.best(means, trip), means.copy()
            jammed[
                edge := best[
                    len(best) // 4 + means[best[len(best) // 4 : -len(best) // 4]].argmax()
                ]
            ] *= factor
            log = np.array(list(roads.noisy_days(means, 60, np.random.default_rng(seed))))
            log[30 : 30 + days, edge] *= factor
            true = jammed if days > 1 else means
            paid["Best"] += 27 * true[atlas.best(true, trip)].sum()
            for name, make in rules.items():
                rule = make(G)
                for day, costs in enumerate(log):
                    paid[name] += (day >= 33) * true[rule.route(trip, None)].sum()
                    rule.see(np.arange(costs.size), costs, None)
        yield Line(work, {name: paid[name] / paid["Best"] - 1 for name in rules}, 0.005)


TABLES = {"speeds": speeds, "absurd": absurd}


def main(tables: Sequence[str] = (), data: Path = roads.DATA) -> bool:
    if not roads.has_data(data):
        return True
    rows = []
    with threadpool_limits(1):
        for name in tables or TABLES:
            show(name, lines := list(TABLES[name](data, np.random.default_rng(0))))
            for work, shares, limit in lines:
                own = shares.pop("Navigator")
                limit = limit or min(shares.values())
                rows.append(Row(work, f"≤ {limit:.2%}", f"{own:.2%}", own <= limit))
    return report("Targets, with default settings", rows)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
