"""How time and memory grow with the size of a declaration and the length of a run."""

import sys
from time import process_time

import cvxpy as cp
import numpy as np

import olcvx as ol
from benchmarks import declarations as declare
from benchmarks.memory import in_a_new_process, peak_megabytes
from benchmarks.report import Row, report
from benchmarks.steps import ETA


def seconds_per_round(n: int, rounds: int) -> tuple[float, float]:
    """On the capped simplex, with the process's peak memory."""
    case, rng = declare.capped_simplex(n), np.random.default_rng(1)
    learner = ol.RFTL(ol.ActionSet(case.x, case.constraints), case.R, ETA)
    spent = 0.0
    for _ in range(rounds):
        cost, start = rng.normal(size=n), process_time()
        learner.predict()
        learner.update(cost)
        spent += process_time() - start
    return spent / rounds, peak_megabytes()


def compiling(n: int) -> tuple[float, float]:
    """Seconds and memory to compile for a conic solver."""
    case, start = declare.capped_simplex(n), process_time()
    ol.Geometry(ol.ActionSet(case.x, case.constraints), case.R, cp.CLARABEL)
    return process_time() - start, peak_megabytes()


def long_run() -> float:
    """Megabytes gained between round 1,000 and round 100,000."""
    case, rng = declare.capped_simplex(100), np.random.default_rng(1)
    learner = ol.RFTL(ol.ActionSet(case.x, case.constraints), case.R, ETA)
    peaks = []
    for rounds in (1000, 99_000):
        for _ in range(rounds):
            learner.predict()
            learner.update(rng.normal(size=100))
        peaks.append(peak_megabytes())
    return peaks[1] - peaks[0]


def main() -> bool:
    small, _ = in_a_new_process(seconds_per_round, 10_000, 1000)
    large, memory = in_a_new_process(seconds_per_round, 100_000, 1000)
    seconds, compiled = in_a_new_process(compiling, 100_000)
    gained = in_a_new_process(long_run)
    times = f"{small * 1e3:.2f} ms, then {large * 1e3:.2f} ms"
    rows = [
        Row(
            "From n = 10,000 to 100,000",
            "15 ×",
            f"{large / small:.1f} ×",
            large <= 15 * small,
            times,
        ),
        Row("Memory at n = 100,000", "450 MB", f"{memory:.0f} MB", memory < 450),
        Row(
            "Compiling it for Clarabel",
            "1,000 MB",
            f"{compiled:.0f} MB",
            compiled < 1000,
            f"{seconds:.1f} s",
        ),
        Row("Memory gained over 100,000 rounds", "flat", f"{gained:.1f} MB", gained < 5, "n = 100"),
    ]
    return report("Growth on the simplex with 10 group caps", rows)


if __name__ == "__main__":
    sys.exit(not main())
