"""Random learners on random discrete sets, with a solver that often stops short of the best point.

Run it as `python -m tests.learners.stress_whole_numbers [SEEDS] [FIRST]`. Each action must be
allowed, and the bound must cover the regret to the best point and to a few others.
"""

import sys
import warnings
from unittest.mock import patch

import numpy as np

import olcvx as ol
from olcvx.losses import Linear
from olcvx.sets.integer import IntegerOracle
from olcvx.sets.oracle import Found
from tests.learners.test_whole_numbers import LEARNERS, E
from tests.sets.discrete import depots, is_among, knapsack, quantities

MORE = {
    "greedy entropy": lambda K: ol.PrimalDual(K, ol.entropy),
    "greedy with hints": lambda K: ol.PrimalDual(K, E, eta=0.5, hints="last"),
    "a falling rate": lambda K: ol.GradientDescent(K, eta=lambda t: t**-0.5),
    "a prior": lambda K: ol.RFTL(K, E, prior=K.layout.unflatten(np.cos(range(K.layout.size)))),
    "OnlineNewtonStep": ol.OnlineNewtonStep,
    "ParameterFree": ol.ParameterFree,
}


def check(seed):
    rng, learners = np.random.default_rng(seed), LEARNERS | MORE
    name = list(learners)[seed % len(learners)]
    kinds = [knapsack, depots] if "entropy" in name else [knapsack, depots, quantities]
    K, listed = kinds[rng.integers(len(kinds))](rng)
    ask, sloppiness = IntegerOracle.ask, rng.choice([0, 0.5])

    def sloppy(oracle, cost, effort=1.0):
        if oracle is not K.integers:
            return ask(oracle, cost, effort)
        costs = listed @ cost
        noise = sloppiness * (effort == 1) * costs.std() * rng.normal(size=costs.size)
        return Found(listed[(costs + noise).argmin()], costs.min())

    rows = 10.0 ** rng.integers(-3, 4) * (rng.normal(size=(24, K.layout.size)) - 0.3)
    losses = [Linear(row) for row in rows]
    if rng.random() < 0.3:
        losses = [ol.Absolute(K.layout.unflatten(row), row.sum() / 3) for row in rows]
    with patch.object(IntegerOracle, "ask", sloppy):
        learner = learners[name](K)
        for part in (losses[:16], losses[16:]):
            run = ol.play(learner, part, delay=int(rng.choice([0, 0, 3])), progress=False)
            assert all(is_among(action, listed) for action in run.actions), name
            totals = np.array([sum(loss.value(u) for loss in run.record.functions) for u in listed])
            for u in (totals.argmin(), *rng.integers(len(listed), size=4)):
                bound = run.bound_against(K.layout.unflatten(listed[u]))
                regret, rounding = run.total_loss - totals[u], 1e-9 * np.abs(rows).sum()
                assert bound is None or regret <= bound + rounding, (name, regret, bound)
            assert bound is not None or name in ("OnlineNewtonStep", "ParameterFree"), name


if __name__ == "__main__":
    count, first = (int(each) for each in [*sys.argv[1:], *(200, 0)[len(sys.argv) - 1 :]])
    warnings.simplefilter("error", RuntimeWarning)
    failures = 0
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(f"Seed {seed}: {error!r:.300}")
    print(f"{count} runs on discrete sets, {failures} failed.")
    sys.exit(failures > 0)
