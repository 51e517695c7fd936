"""How well a router learns from its own trips alone, and how well it tracks drift.

Run it as `python -m benchmarks.routing_quality [DATA_FOLDER [SEED]]`. Each trip has its own
random ends and its own simulated times; the Seattle latencies are real.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
from threadpoolctl import threadpool_limits

import olcvx as ol
from benchmarks import roads
from benchmarks.report import Row, report


class Totals(NamedTuple):
    """What was paid over the days counted."""

    driven: float
    best_fixed: float
    free_flow_route: float


def simulated(
    G: nx.Graph,
    trips: int,
    seed: int,
    *,
    days: int = 1000,
    jam: bool = False,
    feedback: str = "route",
    drift: bool = False,
) -> Iterator[Totals]:
    """The last 1,000 days of each trip. `jam` doubles the times on the free-flow route."""
    for number, pair in enumerate(roads.random_pairs(G, trips, seed)):
        rng = np.random.default_rng([seed, number])
        router = ol.Router(G, *pair, seed=[seed, number], feedback=feedback, drift=drift)
        means, usual = roads.mean_times(G, rng), router.K.shortest(roads.free_flow(G)).indices
        means[usual] *= 1 + jam
        driven, totals = 0.0, np.zeros(means.size)
        for day, costs in enumerate(roads.noisy_days(means, days, rng)):
            route = roads.drive(router, costs)
            if day >= days - 1000:
                driven += costs[route.indices].sum()
                totals += costs
        if driven:  # some ends are joined by links that take no time
            yield Totals(
                driven, totals[router.K.shortest(totals).indices].sum(), totals[usual].sum()
            )


def worst(work: str, limit: float, ratios: list[float], note: str = "") -> Row:
    detail = f"worst of {len(ratios)} trips; median {np.median(ratios):.3f}{note}"
    return Row(work, f"≤ {limit}", f"{max(ratios):.3f}", max(ratios) <= limit, detail)


def own_trips(data: Path, seed: int) -> Iterator[Row]:
    G = roads.network(data, "SiouxFalls")
    ratios = [run.driven / run.best_fixed for run in simulated(G, 8, seed, days=4000, jam=True)]
    yield worst("Own trips, Sioux Falls, jammed: days 3,001–4,000 / best fixed", 1.03, ratios)
    G = roads.network(data, "ChicagoSketch")
    ratios = [run.driven / run.free_flow_route for run in simulated(G, 12, seed)]
    yield worst("Own trips, Chicago Sketch / free-flow route", 1.03, ratios)
    runs = list(simulated(G, 12, seed, jam=True))
    # Where there is no good way round the jam, no router can reach the target.
    fair = [run for run in runs if 1.03 * run.best_fixed <= 0.75 * run.free_flow_route]
    ratios = [run.driven / run.free_flow_route for run in fair]
    note = f"; {len(runs) - len(fair)} with no such route"
    yield worst("The same, jammed / free-flow route", 0.75, ratios, note)
    yield worst("The same, jammed / best fixed", 1.03, [r.driven / r.best_fixed for r in runs])


def stationary(data: Path, seed: int) -> Iterator[Row]:
    G = roads.network(data, "ChicagoSketch")
    for feedback, name in [("full", "full feedback"), ("route", "own trips")]:
        plain, drift = (simulated(G, 4, seed, feedback=feedback, drift=d) for d in (False, True))
        ratios = [ours.driven / theirs.driven for ours, theirs in zip(drift, plain, strict=True)]
        yield worst(f"Drift, steady Chicago Sketch, {name} / no drift", 1.03, ratios)


def seattle(data: Path, seed: int) -> Row:
    rtt = np.load(data / "latency" / "seattle.npz")["rtt"]
    G = nx.DiGraph(np.argwhere((rtt > 0).all(axis=0)).tolist())
    tails, heads = np.transpose(G.edges)
    ratios = []
    for pair in roads.random_pairs(G, 20, seed):
        run = ol.play(ol.Router(G, *pair, drift=True), rtt[:, tails, heads], progress=False)
        ratios.append(run.total_loss / run.best_loss)
    median, detail = (
        np.median(ratios),
        f"median of 20 pairs; {min(ratios):.2f} to {max(ratios):.2f}",
    )
    return Row("Drift, Seattle / best fixed", "≤ 0.72", f"{median:.3f}", median <= 0.72, detail)


def main(data: Path = roads.DATA, seed: int = 0) -> bool:
    if not roads.has_data(data):
        return True
    with threadpool_limits(1):
        rows = [*own_trips(data, seed), seattle(data, seed), *stationary(data, seed)]
    return report("What a router pays, as a multiple of a rival's cost", rows)


if __name__ == "__main__":
    sys.exit(not main(*map(Path, sys.argv[1:2]), *map(int, sys.argv[2:])))
