"""Rounds on many kinds of declaration, and what else a declaration can ask for.

Words on the command line pick a subset: parts ("applications", "unfamiliar", "moving", "second",
"growth"), or words from the titles of declarations, as in `python -m benchmarks.general CVaR ball`.
"""

import sys
import warnings
from collections.abc import Callable
from statistics import geometric_mean
from time import process_time
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import olcvx as ol
from benchmarks import declarations as declare
from benchmarks.applications import APPLICATIONS, tail_limit
from benchmarks.declarations import Case
from benchmarks.report import Row, heading, line, report, times
from benchmarks.steps import (
    AGREEMENT,
    ETA,
    costs_for,
    fastest_loop,
    learner_for,
    load_the_kernel,
    method_of,
    played,
    timed,
    with_cvxpy,
    with_olcvx,
)
from benchmarks.unfamiliar import UNFAMILIAR
from olcvx.expressions.trees import freeze

ROUNDS = 100
MOVING = {
    "Group caps, entropy, n = 100": lambda: declare.moving_caps(100),
    "One cap on all entries, entropy, n = 100": lambda: declare.moving_cap(100),
    "A budget, ½‖x‖², n = 200": lambda: declare.moving_budget(200),
    "A ball's radius, n = 20": lambda: declare.moving_ball(20),
    "One of two balls, n = 20": lambda: declare.moving_balls(20),
    "Caps on entries, ½‖x‖², n = 50": lambda: declare.moving_box(50),
    "A store's level, 48 periods": lambda: declare.moving_store(48),
}
GROWING = {
    "sum_largest, n from 300 to 3,000": (declare.top_holdings, 300),
    "CVaR, from 250 to 2,500 scenarios": (tail_limit, 250),
}


class Race(NamedTuple):
    title: str
    fixed: float
    """How many times faster olcvx is at a fixed rate."""
    tuned: float
    error: float
    apart: float
    """The largest difference between the two sides' actions."""


def self_tuned(case: Case, costs: np.ndarray, solver: str) -> float:
    """How many times faster a self-tuned round is than two CVXPY steps at the same rates."""
    watched, rates = learner_for(case, None), []
    for cost in costs:  # apart, since reading the rate is no part of a round
        watched.update(cost)
        rates.append(watched.eta)
    loop = played(learner_for(case, None), case, costs)
    next(loop), next(loop)  # the first rounds, at an infinite rate, belong to setting up
    ours = timed(loop)[0]
    scaled = np.array([rate * total for rate, total in zip(rates, costs.cumsum(0), strict=True)])
    changes = np.diff(scaled[np.isfinite(rates)], axis=0, prepend=0)
    return 2 * timed(with_cvxpy(case, changes, solver, 1.0))[0] / ours


def error_in_x(case: Case, costs: np.ndarray, actions: np.ndarray) -> float:
    """The last action against SCS at 1e-12, as a share of the span of all the actions.

    It is NaN where SCS does not get that far.
    """
    case.x.value = None
    cost = cp.sum(cp.multiply(ETA * costs[:-1].sum(axis=0), case.x))
    problem = cp.Problem(cp.Minimize(cost + case.R), case.constraints)
    problem.solve(solver="SCS", eps_abs=1e-12, eps_rel=1e-12, max_iters=20_000)
    if problem.status != cp.OPTIMAL:
        return np.nan
    return np.abs(actions[-1] - case.x.value).max() / np.ptp(actions)


def race(title: str, case: Case) -> Race:
    costs, learner = costs_for(case.x.shape, ROUNDS), learner_for(case)
    ours, actions = timed(played(learner, case, costs))
    theirs, expected, solver = fastest_loop(case, costs, ETA)
    tuned, error = self_tuned(case, costs, solver), error_in_x(case, costs, actions)
    line(
        title,
        method_of(learner),
        f"{ours * 1e6:,.0f}",
        f"{theirs * 1e6:,.0f}, {solver}",
        times(theirs / ours),
        times(tuned),
        "" if np.isnan(error) else f"{error:.0e}",
    )
    return Race(title, theirs / ours, tuned, error, np.abs(actions - expected).max())


def races(kind: str, builders: dict[str, Callable[[], Case]]) -> list[Row]:
    heading("Declaration", "Method", "olcvx", "CVXPY", "Faster by", "Self-tuned", "Error")
    found = [race(title, build()) for title, build in builders.items()]
    fixed, tuned = min(found, key=lambda r: r.fixed), min(found, key=lambda r: r.tuned)
    judged = [r for r in found if not np.isnan(r.error)]
    rows = [
        at_least(f"{kind}: geometric mean", 30, geometric_mean(r.fixed for r in found)),
        at_least(f"{kind}: the same self-tuned", 30, geometric_mean(r.tuned for r in found)),
        at_least(f"{kind}: the slowest", 2, fixed.fixed, fixed.title),
        at_least(f"{kind}: the slowest self-tuned", 2, tuned.tuned, tuned.title),
    ]
    for work, most, sizes in [
        (f"error in x, of {len(judged)}", 1e-9, [(r.error, r.title) for r in judged]),
        ("difference from CVXPY's loop", AGREEMENT, [(r.apart, r.title) for r in found]),
    ]:
        size, title = max(sizes, default=(0.0, ""))
        work = f"{kind}: the largest {work}"
        rows.append(Row(work, f"{most:.0e}", f"{size:.0e}", size <= most, title))
    return rows


def at_least(work: str, target: float, ratio: float, detail: str = "") -> Row:
    return Row(work, f"{target:g} ×", times(ratio), ratio >= target, detail)


def at_most(work: str, target: float, top: float, bottom: float) -> Row:
    detail = f"{top * 1e3:,.2f} ms against {bottom * 1e3:,.2f} ms"
    return Row(work, f"≤ {target:g} ×", times(top / bottom), top <= target * bottom, detail)


def applications() -> list[Row]:
    return races("Applications", APPLICATIONS)


def unfamiliar() -> list[Row]:
    return races("Unfamiliar", UNFAMILIAR)


def moving() -> list[Row]:
    """Both sides set the Parameters in each round, since CVXPY's check of a value takes time."""
    rows = []
    for title, build in MOVING.items():
        case = build()
        costs = costs_for(case.x.shape, 1000)
        moves = timed(with_olcvx(case, costs))[0]
        case.move(0)
        still = timed(with_olcvx(case._replace(constraints=freeze(case.constraints)), costs))[0]
        rows.append(at_most(f"Moving against constant: {title}", 3, moves, still))
    return rows


def seconds(work: Callable[[], object]) -> float:
    start = process_time()
    work()
    return process_time() - start


def second() -> list[Row]:
    first = later = 0.0
    for build in list(APPLICATIONS.values())[::4]:
        case = build()
        K = ol.ActionSet(case.x, case.constraints)
        kept: list[ol.RFTL] = []

        def make(K: ol.ActionSet = K, R: cp.Expression = case.R, kept: list = kept) -> None:
            kept.append(ol.RFTL(K, R, ETA))

        first, later = first + seconds(make), later + seconds(make)
    return [at_most("A second learner against the first, on every fourth set", 0.1, later, first)]


def set_up_and_round(case: Case) -> tuple[float, float]:
    start, loop = process_time(), with_olcvx(case, costs_for(case.x.shape, 50))
    next(loop), next(loop)
    return process_time() - start, timed(loop)[0]


def growth() -> list[Row]:
    rows = []
    for title, (build, size) in GROWING.items():
        small, large = set_up_and_round(build(size)), set_up_and_round(build(10 * size))
        rows.append(at_most(f"Setting up: {title}", 20, large[0], small[0]))
        rows.append(at_most(f"A round: {title}", 20, large[1], small[1]))
    return rows


def main(*words: str) -> bool:
    load_the_kernel()
    with warnings.catch_warnings(action="ignore"):
        return report(f"Rounds at η = {ETA:g}, as ratios of times", measured(words))


def measured(words: tuple[str, ...]) -> list[Row]:
    parts = {part.__name__: part for part in (applications, unfamiliar, moving, second, growth)}
    rows = [row for name in words or parts if name in parts for row in parts[name]()]
    if others := [word for word in words if word not in parts]:
        every = (APPLICATIONS | UNFAMILIAR).items()
        chosen = {title: build for title, build in every if any(w in title for w in others)}
        if not chosen:
            sys.exit(f"No part or declaration matches {' '.join(others)}.")
        rows += races("Chosen", chosen)
    return rows


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
