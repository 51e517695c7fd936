"""RFTL on sets with whole numbers, beside the rule that solves for the mean cost so far.

Run it as `python -m benchmarks.integers [CASE ...] [--rounds N] [--seed N]`. The costs are
generated: each entry has a fixed mean, and noise of a third of the means' range.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from unittest.mock import patch

import cvxpy as cp
import numpy as np

import olcvx as ol
from benchmarks.report import Row, report, times
from olcvx.sets.integer_solvers import Highs

Case = tuple[ol.ActionSet, np.ndarray]


def knapsack(rng: np.random.Generator) -> Case:
    take, weights = cp.Variable(40, boolean=True), rng.uniform(1, 10, 40)
    return ol.ActionSet(take, [weights @ take <= weights.sum() / 3]), -rng.uniform(1, 10, 40)


def assignment(rng: np.random.Generator) -> Case:
    """Each of 15 shops is served by one of 4 depots, which have a fifth of their room to spare."""
    serves, demand = cp.Variable((4, 15), boolean=True), rng.uniform(1, 5, 15)
    rules = [cp.sum(serves, axis=0) == 1, serves @ demand <= 1.2 * demand.sum() / 4]
    return ol.ActionSet(serves, rules), rng.uniform(1, 10, (4, 15))


def shifts(rng: np.random.Generator) -> Case:
    """8 people cover each day's need, with 3 to 5 days each and at most 3 in a row."""
    works = cp.Variable((8, 7), boolean=True)
    days = cp.sum(works, axis=1)
    rules = [cp.sum(works, axis=0) >= rng.integers(3, 6, 7), days >= 3, days <= 5]
    rules += [cp.sum(works[:, day : day + 4], axis=1) <= 3 for day in range(4)]
    return ol.ActionSet(works, rules), rng.uniform(1, 10, (8, 7))


def portfolio(rng: np.random.Generator) -> Case:
    """At most 5 of 30 assets are held, each with 10 to 30% of the wealth."""
    share, held = cp.Variable(30), cp.Variable(30, boolean=True)
    rules = [cp.sum(share) == 1, share >= 0.1 * held, share <= 0.3 * held, cp.sum(held) <= 5]
    return ol.ActionSet(share, rules), -rng.uniform(1, 10, 30)


CASES: dict[str, Callable[[np.random.Generator], Case]] = {
    case.__name__: case for case in (knapsack, assignment, shifts, portfolio)
}


def measure(name: str, rounds: int, seed: int) -> Iterator[Row]:
    rng = np.random.default_rng(seed)
    K, means = CASES[name](rng)
    costs = means + 3 * rng.normal(size=(rounds, *means.shape))
    K.argmin(means)
    start = time.process_time()
    plain = np.array([K.argmin(total) for total in np.cumsum(costs, axis=0) - costs])
    one_solve = time.process_time() - start
    with patch.object(Highs, "solve", autospec=True, side_effect=Highs.solve) as solve:
        start = time.process_time()
        run = ol.play(ol.RFTL(K, ol.euclidean), costs, progress=False)
        ratio, solves = (time.process_time() - start) / one_solve, solve.call_count / rounds
    excess = (run.total_loss - np.sum(plain * costs)) / abs(np.sum(plain * costs))
    changes = [
        (np.abs(np.diff(each, axis=0)).reshape(rounds - 1, -1).max(axis=1) > 1e-9).sum()
        for each in (run.actions, plain)
    ]
    detail = f"regret {run.regret:.0f}, bound {run.bound:.0f}; {changes[0]} changes to {changes[1]}"
    yield Row(f"{name}: solves a round", "≤ 3", f"{solves:.2f}", solves <= 3, "with setting up")
    each = f"{1e3 * one_solve / rounds:.1f} ms for the rule's solve"
    yield Row(f"{name}: a round over a solve", "≤ 5 ×", times(ratio), ratio <= 5, each)
    yield Row(f"{name}: cost over the rule's", "≤ 2%", f"{excess:.2%}", excess <= 0.02, detail)


def on_a_trap(seed: int, rounds: int = 1600) -> Row:
    """One of two items fits, and whichever has been worth more is worth nothing next."""
    take = cp.Variable(2, boolean=True)
    K = ol.ActionSet(take, [np.array([2, 3]) @ take <= 4])
    costs = -np.array([[0.5, 0]] + [[0, 1], [1, 0]] * (rounds // 2))
    ends = [rounds // 16, rounds // 4, rounds]
    own, plain = (
        ol.play(learner, costs, progress=False).regret_curve[ends]
        for learner in (ol.RFTL(K, ol.euclidean, seed=seed), ol.FTL(K))
    )
    worst, detail = (
        (own / np.sqrt(ends)).max(),
        f"{own.round()} at T = {ends}; rule {plain.round()}",
    )
    return Row("a trap: regret over √T", "≤ 2", f"{worst:.2f}", worst <= 2, detail)


def main(cases: Iterable[str] = CASES, rounds: int = 300, seed: int = 0) -> bool:
    rows = [row for name in cases for row in measure(name, rounds, seed)]
    return report(f"Whole numbers, over {rounds} steady rounds", [*rows, on_a_trap(seed)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[[], *CASES])
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.exit(not main(arguments.cases or CASES, arguments.rounds, arguments.seed))
