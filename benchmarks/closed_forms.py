"""Rounds on the simplex, against a bare NumPy formula and against PyNOL, a library of such.

PyNOL's rows need: pip install pynol-xzp multiprocess
"""

import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from time import process_time

import numpy as np

import olcvx as ol
from benchmarks import declarations as declare
from benchmarks.report import Row, report, times
from benchmarks.steps import (
    AGREEMENT,
    ETA,
    costs_for,
    learner_for,
    load_the_kernel,
    timed,
    with_olcvx,
)

ROUNDS = 20_000
Loop = Callable[[np.ndarray], Iterator[np.ndarray]]


def bare(costs: np.ndarray) -> Iterator[np.ndarray]:
    total = np.zeros(costs.shape[1])
    for cost in costs:
        weights = np.exp(ETA * (total.min() - total))
        yield weights / weights.sum()
        total += cost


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


def live(case: declare.Case, costs: np.ndarray) -> tuple[float, np.ndarray]:
    return timed(with_olcvx(case, costs))


def whole(case: declare.Case, costs: np.ndarray) -> tuple[float, np.ndarray]:
    learner, start = learner_for(case), process_time()
    run = ol.play(learner, costs)
    return (process_time() - start) / len(costs), np.asarray(run.actions)


def row(name: str, way: Callable, R: Callable, n: int, peer: Loop, most: float) -> Row:
    is_exact = peer is not projections  # that one calls a solver, so it plays fewer rounds
    costs = costs_for((n,), ROUNDS if is_exact else 500)
    (theirs, expected), (ours, actions) = timed(peer(costs)), way(declare.simplex(n, R), costs)
    apart = np.abs(actions - expected).max()
    detail = f"{ours * 1e6:,.1f} µs against {theirs * 1e6:,.1f} µs; {apart:.0e} apart"
    is_met = ours <= most * theirs and apart <= (1e-12 if is_exact else AGREEMENT)
    return Row(name, f"≤ {most:g} ×", times(ours / theirs), is_met, detail)


def main() -> bool:
    load_the_kernel()
    rows = [
        ("predict and update, entropy, n = 100: bare NumPy", live, ol.entropy, 100, bare, 2),
        ("play on an array, entropy, n = 100: bare NumPy", whole, ol.entropy, 100, bare, 1),
    ]
    if find_spec("pynol") is None:
        print("PyNOL is not installed, so its rows are skipped. `make bench` installs it.")
    else:
        rows += [
            ("Entropy, n = 100: PyNOL's Hedge", live, ol.entropy, 100, hedge, 1),
            ("Entropy, n = 1,000: PyNOL's Hedge", live, ol.entropy, 1000, hedge, 1),
            ("½‖x‖², n = 100: PyNOL's projection", live, ol.euclidean, 100, projections, 0.01),
        ]
    return report("RFTL rounds on the simplex, over a peer's time", [row(*own) for own in rows])


if __name__ == "__main__":
    sys.exit(not main())
