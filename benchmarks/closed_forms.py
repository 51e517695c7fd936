"""Time per round against PyNOL, a library of closed forms: pip install pynol-xzp multiprocess."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

import olcvx as ol
from benchmarks import declarations as declare
from benchmarks.report import Row, report
from benchmarks.steps import AGREEMENT, ETA, costs_for, timed, with_olcvx


def hedge(costs: np.ndarray) -> Iterator[np.ndarray]:
    from pynol.learner.meta import Hedge

    learner = Hedge(np.full(costs.shape[1], 1 / costs.shape[1]), ETA)
    for cost in costs:
        learner.opt(cost)  # sets the round's action, and then learns from its cost
        yield learner.prob


def projections(costs: np.ndarray) -> Iterator[np.ndarray]:
    from pynol.environment.domain import Simplex

    simplex, total = Simplex(costs.shape[1]), np.zeros(costs.shape[1])
    for cost in costs:
        yield simplex.project(-ETA * total, dist="norm", norm=2)
        total += cost


def main() -> bool:
    if find_spec("pynol") is None:
        print("PyNOL is not installed, so its rows are skipped. `make bench` installs it.")
        return True
    rows = []
    for name, case, peer, target, agreement in [
        ("Entropy, n = 1,000, against Hedge", declare.simplex(1000, ol.entropy), hedge, 0.5, 1e-12),
        ("½‖x‖², n = 100", declare.simplex(100, ol.euclidean), projections, 100, AGREEMENT),
    ]:
        costs = costs_for(case.x.shape, 1000)
        (theirs, expected), (ours, actions) = timed(peer(costs)), timed(with_olcvx(case, costs))
        apart = np.abs(actions - expected).max()
        detail = f"{ours * 1e6:,.0f} µs against {theirs * 1e6:,.0f} µs; {apart:.0e} apart"
        is_met = theirs >= target * ours and apart <= agreement
        rows.append(Row(name, f"{target} ×", f"{theirs / ours:.2f} ×", is_met, detail))
    return report("RFTL rounds on the simplex: times faster than PyNOL", rows)


if __name__ == "__main__":
    sys.exit(not main())
