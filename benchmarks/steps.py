"""Time per RFTL round against the loop that a CVXPY expert would write.

That loop has one DPP problem, a warm start, and the fastest of four solvers at their defaults.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import process_time

import cvxpy as cp
import numpy as np

import olcvx as ol
from benchmarks import declarations as declare
from benchmarks.declarations import Case
from benchmarks.report import Row, heading, line, report, times

ETA = 0.1
SOLVERS = ["CLARABEL", "SCS", "ECOS", "OSQP"]
# At their default tolerances the solvers' actions are only good to about this.
AGREEMENT = 5e-3

TARGETS = [
    ("Simplex with 10 group caps, entropy, n = 100", lambda: declare.capped_simplex(100), 150),
    ("The same, n = 1,000", lambda: declare.capped_simplex(1000), 400),
    ("Doubly stochastic 30 × 30, entropy", lambda: declare.doubly_stochastic(30), 50),
    ("100 random inequalities, n = 50, ½‖x‖²", lambda: declare.random_polytope(50, 100), 15),
    ("Ball ∩ box, n = 10, ½‖x‖²", lambda: declare.ball_and_box(10), 8),
    ("Two balls, one radius moving each round, n = 20", lambda: declare.moving_balls(20), 10),
]
OTHERS = [
    ("Simplex, log barrier, n = 100", lambda: declare.simplex(100, ol.log_barrier)),
    ("Simplex, Tsallis, n = 100", lambda: declare.simplex(100, ol.tsallis)),
    ("Simplex, a dense quadratic, n = 100", lambda: declare.mahalanobis(100)),
    ("Box and sum, a smoothing quadratic, n = 1,000", lambda: declare.smooth_profile(1000)),
    ("ℓ1 ball, ½‖x‖², n = 100", lambda: declare.l1_ball(100)),
    ("Simplex with a risk limit, entropy, n = 100", lambda: declare.risk_limit(100)),
    ("Simplex with sum_largest, entropy, n = 100", lambda: declare.top_holdings(100)),
    ("Two balls, ½‖x‖², n = 20", lambda: declare.two_balls(20)),
    ("Density matrices 6 × 6, von Neumann entropy", lambda: declare.density_matrices(6)),
    ("Correlation matrices 10 × 10, ½‖X‖²", lambda: declare.correlation_matrices(10)),
    ("Nuclear-norm ball 12 × 12, ½‖X‖²", lambda: declare.nuclear_ball(12)),
    ("Simplex with caps that move each round, n = 100", lambda: declare.moving_caps(100)),
    ("Two balls, ½‖x‖², n = 500", lambda: declare.two_balls(500)),
    ("A limit on log_sum_exp, ½‖x‖², n = 200", lambda: declare.soft_limit(200)),
    ("ℓ1 ball, a squared 1.5-norm, n = 200", lambda: declare.p_norm(200)),
]
DECLARATIONS = {title: (build, target, 1000) for title, build, target in TARGETS}
"""By title: how to build each, how many times faster it should be, and how many rounds it plays."""
DECLARATIONS |= {title: (build, 2, 200) for title, build in OTHERS}


def costs_for(shape: tuple[int, ...], rounds: int) -> np.ndarray:
    return np.random.default_rng(1).normal(size=(rounds, *shape))


def learner_for(case: Case, eta: float | None = ETA) -> ol.RFTL:
    return ol.RFTL(ol.ActionSet(case.x, case.constraints), case.R, eta)


def load_the_kernel() -> None:
    """A process loads the compiled round once, which is no part of any round's time."""
    timed(with_olcvx(declare.two_balls(2), costs_for((2,), 20)))


def method_of(learner: ol.RFTL) -> str:
    return learner.geometry.explain().splitlines()[0].removeprefix("Method: ").rstrip(".")


def with_olcvx(case: Case, costs: np.ndarray, eta: float = ETA) -> Iterator[np.ndarray]:
    return played(learner_for(case, eta), case, costs)


def played(learner: ol.RFTL, case: Case, costs: np.ndarray) -> Iterator[np.ndarray]:
    for t, cost in enumerate(costs):
        case.move(t)
        yield learner.predict()
        learner.update(cost)


def with_cvxpy(case: Case, costs: np.ndarray, solver: str, eta: float) -> Iterator[np.ndarray]:
    case.x.value = None  # CVXPY cannot compile cvar of an expression that has a value
    total = cp.Parameter(case.x.shape, value=np.zeros(case.x.shape))
    objective = cp.sum(cp.multiply(total, case.x)) + case.R
    problem = cp.Problem(cp.Minimize(objective), case.constraints)
    for t, cost in enumerate(costs):
        case.move(t)
        problem.solve(solver=solver, warm_start=True)
        yield case.x.value
        total.value = total.value + eta * cost


def timed(loop: Iterator[np.ndarray]) -> tuple[float, np.ndarray]:
    """Seconds per round and the actions. Setting up and the first action are not timed."""
    actions = [next(loop)]
    start = process_time()
    actions.extend(loop)
    return (process_time() - start) / (len(actions) - 1), np.array(actions)


def fastest_loop(case: Case, costs: np.ndarray, eta: float) -> tuple[float, np.ndarray, str]:
    """Try each solver on short stretches of the run, then run in full any that might be best."""
    totals, trials = costs.cumsum(axis=0), {}
    for solver in SOLVERS:
        with suppress(cp.SolverError):
            spent: list[float] = []
            for start in np.linspace(0, len(costs) - 7, 4).astype(int):
                stretch = np.concatenate([totals[start][None], costs[start + 1 : start + 7]])
                loop = with_cvxpy(case, stretch, solver, eta)
                next(loop)
                spent.append(timed(loop)[0])
                if sum(spent) > 4 * min(trials.values(), default=np.inf):
                    break  # it cannot have the best mean
            trials[solver] = np.mean(spent)
    best = np.inf, costs, "no solver"
    for solver in sorted(trials, key=trials.__getitem__):
        with suppress(cp.SolverError):
            if trials[solver] < best[0]:
                seconds, actions = timed(with_cvxpy(case, costs, solver, eta))
                best = (seconds, actions, solver) if seconds < best[0] else best
    return best


def row(name: str, build: Callable[[], Case], target: int, rounds: int, eta: float) -> Row:
    case = build()
    costs = costs_for(case.x.shape, rounds)
    with warnings.catch_warnings(action="ignore"):
        theirs, expected, solver = fastest_loop(case, costs, eta)
        learner = learner_for(case, eta)
    ours, actions = timed(played(learner, case, costs))
    apart, ratio = np.abs(actions - expected).max(), times(theirs / ours)
    line(name, method_of(learner), f"{ours * 1e6:,.0f}", f"{theirs * 1e6:,.0f}, {solver}", ratio)
    is_met = theirs >= target * ours and apart <= AGREEMENT
    return Row(name, f"{target} ×", ratio, is_met, f"{apart:.0e} apart")


def main(eta: float = ETA) -> bool:
    load_the_kernel()
    heading("Declaration", "Method", "olcvx", "CVXPY", "Faster by")
    rows = [row(name, *declared, eta) for name, declared in DECLARATIONS.items()]
    return report(f"RFTL rounds at η = {eta:g}: times faster than a cached CVXPY loop", rows)


if __name__ == "__main__":
    sys.exit(not main(*map(float, sys.argv[1:])))
