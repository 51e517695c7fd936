"""Time and memory of a navigator on Chicago regional, and the time to read a long log.

Run it as `python -m benchmarks.navigating [DATA_FOLDER]`. The costs are simulated.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from threadpoolctl import threadpool_limits

import olcvx as ol
from benchmarks.memory import in_a_new_process, peak_megabytes
from benchmarks.report import Row, report
from benchmarks.roads import DATA, has_data, mean_times, network, search_timer

TRIPS = 1000
READINGS = 10_000_000


def trips_in_searches(data: Path, contexts: int, is_timed: bool) -> tuple[float, float]:
    """The mean `route` plus `observe` of different trips in Dijkstra searches, and the peak GB."""
    G, rng = network(data, "ChicagoRegional"), np.random.default_rng(0)
    nodes, means, search = list(G), mean_times(G, rng), search_timer(G)
    navigator, trips, searches = ol.Navigator(G), [], []
    with threadpool_limits(1):
        while len(trips) < TRIPS:
            source, target = (nodes[i] for i in rng.choice(len(nodes), 2, replace=False))
            context = len(trips) % contexts if contexts else None
            at = datetime(2024, 3, 4) + len(trips) * timedelta(days=9) / TRIPS if is_timed else None
            with suppress(ol.InputError):  # no route joins them
                start = process_time()
                route = navigator.route(source, target, context, at=at)
                costs = means[route.indices] * rng.lognormal(0, 0.3, len(route.edges))
                readings = dict(zip(route.edges, costs.tolist(), strict=True))
                navigator.observe(readings, context, at=at)
                trips.append(process_time() - start)
                searches.append(search(source))
    return float(np.mean(trips) / np.mean(searches)), peak_megabytes() / 1e3


def trip_row(work: str, data: Path, contexts: int = 0, is_timed: bool = False) -> Row:
    ratio, peak = in_a_new_process(trips_in_searches, data, contexts, is_timed)
    measured = f"{ratio:.1f} ×, {peak:.2f} GB"
    return Row(work, "≤ 4 × Dijkstra, 0.5 GB", measured, ratio <= 4 and peak <= 0.5)


def least_seconds(work: Callable[[], Any]) -> float:
    """Processor time, so that reading on several threads gains nothing."""
    times = []
    for _ in range(2):
        start = process_time()
        work()
        times.append(process_time() - start)
    return min(times)


def log_row(work: str, G: nx.Graph, columns: dict[str, Any], **options: Any) -> Row:
    with TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))
        ours = least_seconds(lambda: ol.read_costs(path, G, **options))
        theirs = least_seconds(lambda: pd.read_csv(path))
    detail = f"{ours:.1f} s against {theirs:.1f} s"
    return Row(work, "≤ 3 × pandas.read_csv", f"{ours / theirs:.1f} ×", ours <= 3 * theirs, detail)


def log_rows(G: nx.MultiDiGraph) -> list[Row]:
    edges = np.array(G.edges)
    nx.set_edge_attributes(G, {edge: i for i, edge in enumerate(G.edges)}, "id")
    rank = np.arange(-(-READINGS // len(edges)) * len(edges))
    moment, edge = np.divmod(rank, len(edges))
    cost = np.random.default_rng(0).uniform(1, 9, edge.size).round(2)
    by_ends = {"from": edges[edge, 0], "to": edges[edge, 1], "cost": cost}
    days = np.datetime64("2024-01-01") + moment
    stamps = np.datetime64("2024-01-01T00:00:00") + 900 * moment
    return [
        log_row("10 million readings, by day and nodes", G, {"day": days} | by_ends),
        log_row(
            "The same by link id, averaged from quarter-hours",
            G,
            {"timestamp": stamps, "id": edge, "cost": cost},
            every="hour",
        ),
        log_row(
            "The same with 1,500 edges a day", G, {"day": rank // 1500} | by_ends, partial=True
        ),
        log_row(
            "The same with two readings a second, averaged by day",
            G,
            {"timestamp": stamps[0] + rank // 2, "id": edge, "cost": cost},
            every="day",
            partial=True,
        ),
    ]


def main(data: Path = DATA) -> bool:
    if not has_data(data):
        return True
    rows = [
        trip_row("Route and observe, 1,000 different trips", data),
        trip_row("The same in 24 contexts", data, contexts=24),
        trip_row("The same with times, over nine days", data, is_timed=True),
        *log_rows(network(data, "ChicagoRegional")),
    ]
    return report("A navigator on Chicago regional", rows)


if __name__ == "__main__":
    sys.exit(not main(*map(Path, sys.argv[1:])))
