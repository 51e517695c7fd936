"""Random stacks of learners on random sets, and the changes that must leave their actions alone.

python -m tests.feedback.stacks [COUNT [FIRST]]
"""

import io
import re
import sys
import time
import warnings
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import olcvx as ol
from olcvx.losses import Linear

N, ROUNDS, SETS, TOLERANCE = 4, 11, 8, 1e-5


class Change(NamedTuple):
    offset: float = 0.0
    """A cost that is constant on K, in the losses' own unit."""
    factor: float = 1.0
    unit: float = 1.0
    saved_in: int | None = None


def changes(seed):
    rng = np.random.default_rng([seed, 1])
    return {
        "offset": Change(offset=rng.choice([-1, 1]) * 10 ** rng.uniform(0, 3)),
        "factor": Change(factor=10 ** rng.uniform(-6, 6)),
        "unit": Change(unit=10 ** rng.uniform(-4, 4)),
        "saving": Change(saved_in=int(rng.integers(ROUNDS))),
    }


def random_set(number, rng, unit):
    """K, its point as x / unit, a cost that is constant on it, and whether it is nonnegative."""
    x, cap, weights = cp.Variable(N), rng.uniform(0.55, 0.9), rng.uniform(0.5, 2, N)
    y, none, ones = x / unit, np.zeros(N), np.ones(N)
    rules, constant, is_nonnegative = [
        ([y >= 0, cp.sum(y) == 1], ones, True),
        ([y >= 0, weights @ y == 1], weights, True),
        ([y >= 0, y <= cap, cp.sum(y) == 1], ones, True),
        ([y >= 0, weights @ y <= 1], none, True),
        ([y >= 0, y <= weights], none, True),
        ([y >= -cap, y <= weights], none, False),
        ([cp.norm(y) <= cap], none, False),
        ([cp.norm1(y) <= 2, cp.sum(y) == 1], ones, False),
    ][number]
    return ol.ActionSet(x, rules), y, constant, is_nonnegative


def random_stack(rng, K, regularizers, change):
    """A learner, and its description."""

    def pick(options):
        return options[rng.integers(len(options))]

    def single():
        R = pick(regularizers)
        kind = pick([ol.RFTL, ol.PrimalDual, ol.Tracking, ol.GradientDescent, ol.AdaGrad, ol.FTL,
                     ol.OnlineNewtonStep, ol.ParameterFree, ol.ParameterFree])  # fmt: skip
        takes_R = kind in (ol.RFTL, ol.PrimalDual, ol.Tracking)
        return kind(K, R) if takes_R else kind(K), kind.__name__

    if rng.random() < 0.08:
        return ol.Bandit(K, seed=0), "Bandit"
    learner, name = single()
    if rng.random() < 0.4:
        other, other_name = single()
        learner, name = ol.Ensemble([learner, other]), f"Ensemble({name}, {other_name})"
    if (draw := rng.random()) < 0.25:
        cost, limit = 0.2 * change.factor / change.unit, 0.4 * change.unit
        options = pick([{"cost": cost}, {"limit": limit}, {"cost": cost, "limit": limit}])
        learner, name = ol.Switching(learner, **options), f"Switching({name}, {[*options]})"
    elif draw < 0.55:
        learner, name = ol.Sleeping(learner), f"Sleeping({name})"
    if rng.random() < 0.25:
        learner, name = ol.Budgeted(learner, budget=0.4), f"Budgeted({name})"
    return learner, name


def declared(seed, change):
    rng = np.random.default_rng([seed, 0])
    K, y, constant, is_nonnegative = random_set(number := rng.integers(SETS), rng, change.unit)
    regularizers = [ol.euclidean, ol.entropy(y)][: 1 + is_nonnegative]
    learner, name = random_stack(rng, K, regularizers, change)
    return learner, f"{name} on set {number}", constant


def actions_of(seed, change):
    """What the seed's stack plays on the seed's stream, in the plain unit; and its description."""
    learner, name, constant = declared(seed, change)
    rng, unit, actions, waiting = np.random.default_rng([seed, 2]), change.unit, [], []
    mean, is_curved, delay = rng.normal(size=N), rng.random() < 0.4, rng.choice([0, 0, 2])
    is_curved &= not re.search(r"\bFTL", name)  # its first few squared losses have many minimizers
    for t in range(ROUNDS):
        row, target, prices = (mean + rng.normal(size=N)) / unit, rng.normal(), rng.random(N) / unit
        awake = {"awake": np.arange(N) != rng.integers(N + 1)} if "Sleeping" in name else {}
        actions.append(learner.predict(**awake) / unit)
        if t == change.saved_in:
            learner.save(stored := io.BytesIO())
            learner = declared(seed, change)[0]
            learner.load(io.BytesIO(stored.getvalue()))
        loss = change.factor * ol.Squared(row, target) if is_curved else Linear(change.factor * row)
        if change.offset:
            loss = loss + Linear(change.offset * constant, change.offset)
        given = {"loss": loss.value(actions[-1] * unit) if "Bandit" in name else loss}
        given |= {"spend": prices} if "Budgeted" in name else {}
        waiting.append(given | ({"ticket": learner.defer()} if delay else {}))
        if len(waiting) > delay:
            learner.update(**waiting.pop(0))
    return np.array(actions), f"{name}, curved={is_curved}, delay={delay}"


def failures(seed):
    """A line for each change that moves an action."""
    with warnings.catch_warnings(action="ignore", category=ol.OlcvxWarning):
        plain, name = actions_of(seed, Change())
        for kind, change in changes(seed).items():
            gaps = np.abs(actions_of(seed, change)[0] - plain).max(axis=1)
            if gaps.max() > TOLERANCE:
                t = np.argmax(gaps > TOLERANCE)
                yield f"Seed {seed}, {kind}: {gaps[t]:.0e} in round {t + 1}. {name}"


def main(count=1000, first=None):
    first, found = int(time.time()) if first is None else first, 0
    for seed in range(first, first + count):
        try:
            lines = list(failures(seed))
        except ol.OlcvxError as error:
            lines = [f"Seed {seed}: {error}"]
        found += bool(lines)
        for line in lines:
            print(line, flush=True)
    print(f"{found} of {count} stacks failed, from seed {first}.")
    return found


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
