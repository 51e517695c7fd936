"""How well a navigator learns, beside four simple rules.

Run it as `python -m benchmarks.routing_quality [TABLE ...] [--seed N]`, where the tables are
`town`, `jams`, `motorways` and `latency`. The first two have simulated times, the others real ones.
"""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import olcvx as ol
from benchmarks import roads
from benchmarks.report import Row, report
from benchmarks.road_rivals import Average, Leader, Map, Navigating, Optimist, Routing
from benchmarks.roads import Pair

Rule = Callable[[nx.Graph], Map]
RULES: dict[str, Rule] = {
    "Map": Map,
    "FTL": Leader,
    "Exp. average": Average,
    "Optimist": Optimist,
    "drift=False": partial(Navigating, drift=False),
    "Navigator": Navigating,
}
WITH_ROUTER = RULES | {"Router": Routing}


class Line(NamedTuple):
    """Each rule's excess, and any `limit` beside that of being level with drift=False."""

    work: str
    shares: dict[str, float]
    limit: float | None = None


class Spell(NamedTuple):
    """Trips that are driven under the same costs, and are each judged by `true` ones."""

    pairs: Sequence[Pair]
    costs: np.ndarray
    true: np.ndarray
    context: Any = None


def paid(rule: Map, spells: Iterable[Spell], sees: str = "route") -> np.ndarray:
    """What each spell's trips truly cost. The rule sees the "route", its "total", or "all"."""
    bills = []
    for pairs, costs, true, context in spells:
        bill = 0.0
        for pair in pairs:
            edges = rule.route(pair, context)
            bill += true[edges].sum()
            if sees == "route":
                rule.see(edges, costs[edges], context)
            elif sees == "total":
                rule.see_total(edges, costs[edges].sum(), context)
        if sees == "all":
            rule.see(np.arange(costs.size), costs, context)
        bills.append(bill)
    return np.array(bills)


def least(G: nx.Graph, spells: Sequence[Spell]) -> np.ndarray:
    atlas, known = Map(G), {}
    for pairs, _, true, _ in spells:
        for pair in set(pairs):
            if (pair, id(true)) not in known:
                known[pair, id(true)] = true[atlas.best(true, pair)].sum()
    return np.array([sum(known[pair, id(one.true)] for pair in one.pairs) for one in spells])


def excess(
    G: nx.Graph, spells: Sequence[Spell], rules: dict[str, Rule], sees: str, *parts: Any
) -> list[dict[str, float]]:
    """For each part of the spells, the share by which each rule paid more than the best routes."""
    bills, best = {n: paid(rule(G), spells, sees) for n, rule in rules.items()}, least(G, spells)
    return [
        {n: bill[part].sum() / best[part].sum() - 1 for n, bill in bills.items()} for part in parts
    ]


def over(runs: Iterable[dict[str, float]], combine: Callable = np.mean) -> dict[str, float]:
    runs = list(runs)
    return {name: float(combine([run[name] for run in runs])) for name in runs[0]}


def long_trips(G: nx.Graph, count: int, rng: np.random.Generator, edges: int = 15) -> list[Pair]:
    atlas, pairs = Map(G), []
    nodes = sorted(max(nx.strongly_connected_components(G), key=len))
    while len(pairs) < count:
        pair = tuple(nodes[i] for i in rng.choice(len(nodes), 2, replace=False))
        if atlas.route(pair, None).size >= edges:
            pairs.append(pair)
    return pairs


def spells_of(
    pairs: Sequence[Pair], means: np.ndarray, rng: np.random.Generator, context: Any = None
) -> list[Spell]:
    """One trip after another, each under noise of its own."""
    noise = roads.noisy_days(means, len(pairs), rng)
    return [Spell([pair], day, means, context) for pair, day in zip(pairs, noise, strict=True)]


def town(data: Path, rng: np.random.Generator) -> Iterator[Line]:
    G = ol.read_network(data / "streets" / "town.graphml")
    commutes = [
        excess(
            G,
            spells_of([pair] * 250, roads.mean_times(G, rng), rng),
            WITH_ROUTER,
            "route",
            slice(30),
            slice(None),
        )
        for pair in long_trips(G, 12, rng)
    ]
    yield Line("One commute, first 30 days", over(first for first, _ in commutes))
    yield Line("One commute, 250 days", over(whole for _, whole in commutes))
    for title, days, sees in (
        ("40 trips a day, 30 days", 30, "route"),
        ("The same, door-to-door totals, 60 days", 60, "total"),
    ):
        spells = spells_of(long_trips(G, 40 * days, rng), roads.mean_times(G, rng), rng)
        yield Line(title, excess(G, spells, RULES, sees, slice(None))[0])
    runs = []
    for _ in range(3):
        pairs, spells = long_trips(G, 10, rng), []
        means = {context: roads.mean_times(G, rng) for context in ("morning", "evening")}
        for _ in range(70):
            spells += [one for c in means for one in spells_of(pairs, means[c], rng, c)]
        late = np.arange(len(spells))[-200:].reshape(10, 2, 10)  # by day, context and trip
        runs += excess(G, spells, RULES, "route", late[:, 0], late[:, 1])
    yield Line("Two contexts, 10 trips in each, days 61 to 70", over(runs), 0.015)
    yield Line("The worst context of 3 runs", over(runs, max), 0.015)


def jams(data: Path, rng: np.random.Generator) -> Iterator[Line]:
    """The map's own route takes twice as long as it otherwise would."""
    for name, G, edges in [
        ("Town", ol.read_network(data / "streets" / "town.graphml"), 15),
        ("Sioux Falls", roads.network(data, "SiouxFalls"), 3),
        ("Chicago Sketch", roads.network(data, "ChicagoSketch"), 8),
    ]:
        runs = []
        for pair in long_trips(G, 8, rng, edges):
            means = roads.mean_times(G, rng)
            means[Map(G).route(pair, None)] *= 2
            runs += excess(
                G, spells_of([pair] * 1000, means, rng), RULES, "route", slice(-200, None)
            )
        yield Line(f"{name}, days 801 to 1,000", over(runs), 0.03)
        yield Line(f"{name}, the worst of 8 trips", over(runs, max), 0.03)


def measured(
    G: nx.Graph, days: Sequence[tuple[np.ndarray, Any]], pairs: Sequence[Pair], drifts: bool = False
) -> Iterator[Line]:
    """Against each trip's best fixed route in each context, under the costs as measured."""
    atlas, best = Map(G), 0.0
    for context in {context for _, context in days}:
        total = sum(costs for costs, label in days if label == context)
        best += sum(total[atlas.best(total, pair)].sum() for pair in pairs)
    for title, sees, groups in [
        ("Full logs", "all", [pairs]),
        ("The trips' own edges, shared", "route", [pairs]),
        ("Each trip's own edges alone", "route", [[pair] for pair in pairs]),
        ("Door-to-door totals, shared", "total", [pairs]),
    ]:
        bills = dict.fromkeys(RULES, 0.0)
        for group in groups:
            spells = [Spell(group, costs, costs, context) for costs, context in days]
            for name, rule in RULES.items():
                bills[name] += paid(rule(G), spells, sees).sum()
        shares = {name: bill / best - 1 for name, bill in bills.items()}
        yield Line(title, shares, shares["Exp. average"] if drifts and sees == "all" else None)


def motorways(data: Path, rng: np.random.Generator) -> Iterator[Line]:
    folder, ends = data / "motorways", {"from": "SourceNode", "to": "TargetNode", "id": "EdgeIndex"}
    G = ol.read_network(folder / "E2_edge_table.csv", columns=ends, weight="FreeFlowTime")
    log = ol.read_costs(folder / "times.csv.gz", G, columns={"day": "DataDay", "context": "Period"})
    return measured(G, list(zip(log, log.contexts, strict=True)), long_trips(G, 10, rng, 8))


def latency(data: Path, rng: np.random.Generator) -> Iterator[Line]:
    """The map is the first measurement, and the others are the days."""
    rtt = np.load(data / "latency" / "seattle.npz")["rtt"].astype(float)
    G = nx.DiGraph(np.argwhere((rtt > 0).all(axis=0)).tolist())
    first, *days = rtt[(slice(None), *np.transpose(G.edges))]
    nx.set_edge_attributes(G, dict(zip(G.edges, first, strict=True)), "weight")
    return measured(G, [(day, None) for day in days], long_trips(G, 10, rng, 1), drifts=True)


TABLES = {"town": town, "jams": jams, "motorways": motorways, "latency": latency}


def show(title: str, lines: list[Line]) -> None:
    names = list(dict.fromkeys(name for line in lines for name in line.shares))
    table = Table("", *names, title=f"{title}: cost above the best route", title_justify="left")
    for work, shares, _ in lines:
        table.add_row(work, *(f"{shares[name]:.2%}" if name in shares else "" for name in names))
    Console(width=140, markup=False).print(table)


def verdicts(line: Line, table: str) -> Iterator[Row]:
    plain = line.shares["drift=False"]
    limits = {"drift=False and a tenth, or 0.1 points": plain + max(0.1 * plain, 0.001)}
    if line.limit is not None:
        limits["its own limit"] = line.limit
    elif table == "town":
        limits["1.1 × the optimist"] = 1.1 * line.shares["Optimist"]
    for name in sorted({"Navigator", "Router"} & set(line.shares)):
        share = line.shares[name]
        for reason, limit in limits.items():
            target = f"≤ {limit:.2%}, {reason}"
            yield Row(f"{table}: {line.work}", target, f"{share:.2%}", share <= limit, name)


def main(tables: Iterable[str] = TABLES, seed: int = 0, data: Path = roads.DATA) -> bool:
    if not roads.has_data(data):
        return True
    rows: list[Row] = []
    with threadpool_limits(1):
        for name in tables:
            show(name, lines := list(TABLES[name](data, np.random.default_rng(seed))))
            rows += [row for line in lines for row in verdicts(line, name)]
    return report("Targets, with default settings", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=[[], *TABLES])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.exit(not main(arguments.tables or TABLES, arguments.seed))
