"""What each learner for real feedback achieves, measured from its actions and the data alone.

    python -m benchmarks.feedback [PART ...]

The parts are tracking, delay, sleeping, budgeted, short_budgets, bandit, parameter_free and harder.
The electricity forecasts are read from $OLCVX_DATA/experts. Every other stream comes from a seed.
"""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.optimize import linprog

import olcvx as ol
from benchmarks.report import Row, heading, line, report
from olcvx._util.arrays import Array

DATA = Path(os.environ.get("OLCVX_DATA", "data"), "experts")
KINDS = ol.RFTL, ol.Tracking
# The most of RFTL's regret that Tracking may have. On squared losses, RFTL itself follows a drift.
DRIFTING = {"10 experts": 0.5, "3 of 10 items": 0.5, "Regression in a box": 1.0}


def at_most(work: str, limit: float, measured: float, form: str, detail: str = "") -> Row:
    return Row(work, f"≤ {limit:{form}}", f"{measured:{form}}", measured <= limit, detail)


def rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def forecast_errors(learner: ol.Learner, features: Array, targets: Array) -> Array:
    run = ol.play(learner, map(ol.Squared, features, targets), progress=False)
    return (run.actions * features).sum(axis=1) - targets


def tracking() -> Iterator[Row]:
    if (DATA / "experts.csv").is_file():
        forecasts = pd.read_csv(DATA / "experts.csv").to_numpy()
        load = pd.read_csv(DATA / "targets.csv")["x"].to_numpy()
        mix = cp.Variable(3, nonneg=True)
        cp.Problem(cp.Minimize(cp.norm(forecasts @ mix - load)), [cp.sum(mix) == 1]).solve()
        plain, own = (
            rms(forecast_errors(kind(ol.simplex(3), ol.entropy), forecasts, load))
            / rms(forecasts @ mix.value - load)
            for kind in KINDS
        )
        work = "Electricity: RMSE over the best fixed mix's"
        yield at_most(work, 1.005, own, ".3f", f"RFTL: {plain:.3f}")
    else:
        print(f"Skipped the electricity forecasts, which are not in {DATA}. Set OLCVX_DATA.")
    excesses, seconds = [], np.zeros(2)
    for name, pieces in product(DRIFTING, (1, 8)):
        K, R, losses, path = drifting_game(name, pieces)
        (plain_run, run), times = zip(*(timed(k(K, R), losses) for k in KINDS), strict=True)
        own, plain = run.regret_against(path), plain_run.regret_against(path)
        detail = f"Regret to the true actions: {own:.0f}, and RFTL's {plain:.0f}"
        if pieces == 1:
            ratio = run.total_loss / plain_run.total_loss
            yield at_most(f"{name}, still: loss over RFTL's", 1.01, ratio, ".3f", detail)
        else:
            work = f"{name}, {pieces - 1} changes: regret over RFTL's"
            yield at_most(work, DRIFTING[name], own / plain, ".2f", detail)
        # A difference, since the regret to a fixed action and its bound may both be negative.
        excesses += [run.regret - run.bound, own - run.bound_against(path)]
        seconds += times
    detail = f"A round costs {seconds[1] / seconds[0]:.0f} of RFTL's"
    yield at_most("Regret less its bound, to an action or a path", 0, max(excesses), ".1f", detail)


def timed(learner: ol.Learner, losses: list[Any]) -> tuple[Any, float]:
    start = process_time()
    return ol.play(learner, losses, progress=False), process_time() - start


def drifting_game(name: str, pieces: int, rounds: int = 2000) -> tuple[Any, Any, list[Any], Array]:
    """K, R, the losses, and the action that is best in expectation in each round."""
    rng, piece = np.random.default_rng(pieces), np.arange(rounds) * pieces // rounds
    if name == "Regression in a box":
        path, features = rng.uniform(-1, 1, (pieces, 5))[piece], rng.normal(size=(rounds, 5))
        targets = (path * features).sum(axis=1) + 0.5 * rng.normal(size=rounds)
        return ol.box(-np.ones(5), 1), ol.euclidean, list(map(ol.Squared, features, targets)), path
    x, count = cp.Variable(10), 1 if name == "10 experts" else 3
    K = ol.ActionSet(x, [x >= 0, x <= 1, cp.sum(x) == count])
    path = 1.0 * (rng.random((pieces, 10)).argsort() < count)[piece]
    costs = 1.0 * (rng.random((rounds, 10)) < 0.5 - 0.3 * path)
    return K, ol.entropy if count == 1 else ol.euclidean, list(costs), path


def delay() -> Iterator[Row]:
    K, grid = ol.simplex(5), list(product((1000, 4000, 16000), (0, 3, 15, 63)))
    runs = [
        ol.play(ol.RFTL(K, ol.entropy), ol.adversaries.adaptive(K), T, delay=d, keep=False)
        for T, d in grid
    ]
    sizes = np.array(grid) + [0, 1]
    for name in ("regret", "bound"):
        figures = np.array([getattr(run, name) for run in runs])
        powers = np.linalg.lstsq(np.c_[np.log(sizes), np.ones(len(grid))], np.log(figures))[0]
        ratios = figures / np.sqrt(sizes.prod(axis=1))
        detail = f"{ratios.min():.2f} to {ratios.max():.2f} times √(T(1 + d))"
        for power, of in zip(powers, ("T", "1 + d"), strict=False):
            yield at_most(f"The power of {of} in the {name}", 0.6, power, ".2f", detail)

    rng = np.random.default_rng(0)
    late = ol.play(
        ol.RFTL(K, ol.entropy), ol.adversaries.adaptive(K), 2000, delay=lambda t: rng.integers(100)
    )
    share = (late.regret_curve / late.bound_curve).max()
    yield at_most("Regret over its bound, in a shuffled order", 1, share, ".2f", "At any round")

    def size(rounds: int, still_open: int) -> int:
        learner = ol.RFTL(K, ol.entropy)
        for _ in range(rounds):
            if (ticket := learner.defer()) > still_open:
                learner.update(rng.random(5), ticket=ticket - still_open)
        return len(pickle.dumps(learner))

    short, long, wide = size(1000, 100), size(10_000, 100), size(1000, 400)
    detail = f"Pickled, with 100 tickets open; {(wide - short) / 300:.0f} bytes a ticket"
    yield at_most(
        "Size after 10,000 rounds over that after 1,000", 1.01, long / short, ".2f", detail
    )


def sleeping() -> Iterator[Row]:
    rng, x = np.random.default_rng(0), cp.Variable(20, nonneg=True)
    games = {
        "simplex, n = 10": (ol.simplex(10), ol.entropy),
        "simplex, n = 1,000": (ol.simplex(1000), ol.entropy),
        "simplex with ½‖x‖², n = 20": (ol.simplex(20), ol.euclidean),
        "capped simplex, n = 20": (ol.ActionSet(x, [cp.sum(x) == 1, x <= 0.3]), ol.entropy),
        "packing polytope, n = 20": (ol.ActionSet(x, [rng.random((5, 20)) @ x <= 1]), ol.euclidean),
        "ball, n = 20": (ol.ball(20), ol.euclidean),
    }
    for name, (K, R) in games.items():
        costs = rng.normal(size=(600, K.x.size)) - rng.random(K.x.size)
        awake = rng.random(costs.shape).argsort() < 0.7 * K.x.size
        gappy, seconds = np.where(awake, costs, np.nan), []
        plain, learner = ol.RFTL(K, R), ol.Sleeping(ol.RFTL(K, R))
        for rows in np.split(np.arange(600), 12):
            start = process_time()
            for t in rows:
                plain.predict()
                plain.play_round(costs[t])  # the general round, as a wrapper's member takes it
            middle = process_time()
            for t in rows:
                learner.predict(awake[t])
                learner.update(gappy[t])
            seconds.append((middle - start, process_time() - middle))
        alone, own = np.median(seconds, axis=0) / 50
        yield at_most(
            f"A round in general ones: {name}", 3, own / alone, ".1f", f"{own * 1e6:.0f} µs"
        )

    awake = rng.random((2000, 10)).argsort() < 6
    costs = np.where(awake, rng.random(awake.shape) + np.linspace(0, 0.3, 10), np.nan)
    run = ol.play(ol.Sleeping(ol.RFTL(ol.simplex(10), ol.entropy)), costs, awake=awake)
    regrets = np.nansum(np.nansum(run.actions * costs, axis=1)[:, None] - costs, axis=0)
    share = max(regrets / [run.bound_against(expert) for expert in np.eye(10)])
    yield at_most("Regret to an expert while awake, over its bound", 1, share, ".2f")
    yield at_most("The most that a sleeper got", 0, np.abs(run.actions[~awake]).max(), "g")


def bidding(
    seed: int,
    share: float = 0.25,
    *,
    money: float = 1,
    budgets: int = 1,
    scatter: float = 0.5,
    kind: Any = ol.RFTL,
    delay: int = 0,
) -> Array:
    """Value over the best fixed bid's, and the overspend, for a `share` of what all would cost."""
    rng, K = np.random.default_rng(seed), ol.box(np.zeros(10), 1)
    means = rng.uniform(0.2, 1, (1 + budgets, 1, 10))
    tables = means * rng.lognormal(0, scatter, (1 + budgets, 2000, 10))
    values, prices = tables[0], tables[1:]
    budget = share * prices.mean(axis=1).sum(axis=1)
    best = -linprog(-values.sum(axis=0), prices.mean(axis=1), budget, bounds=(0, 1)).fun
    learner = ol.Budgeted(kind(K, ol.euclidean), budget=money * budget)
    spends = money * prices.swapaxes(0, 1)
    bids = ol.play(learner, -values, spends=spends, delay=delay, progress=False).actions
    spent = (prices * bids).sum(axis=2).mean(axis=1)
    return np.array([(values * bids).sum() / best, (spent / budget).max() - 1])


def plain_bids(values: Array, prices: Array, budget: float, delay: int) -> Array:
    """Bid by the mean values and prices so far, and make good an overspend within five rounds."""
    bids = np.zeros_like(values)
    for t in range(delay + 1, len(values)):
        seen = t - delay
        value, price = values[:seen].mean(axis=0), prices[:seen].mean(axis=0)
        spent = (prices * bids)[:seen].sum() + bids[seen:t].sum(axis=0) @ price
        order = np.argsort(-value / price)
        left = budget + (budget * t - spent) / 5 - (price[order].cumsum() - price[order])
        bids[t, order] = (left / price[order]).clip(0, 1)
    return bids


def short_run(seed: int, rounds: int, share: float, delay: int, kind: Any = ol.RFTL) -> Array:
    """The learner's value, the plain rule's, and the learner's overspend as a share."""
    rng = np.random.default_rng(seed)
    values, prices = rng.uniform(0.2, 1, (2, 1, 10)) * rng.lognormal(0, 0.5, (2, rounds, 10))
    budget = share * prices.mean(axis=0).sum()
    learner = ol.Budgeted(kind(ol.box(np.zeros(10), 1), ol.euclidean), budget=budget)
    bids = ol.play(learner, -values, spends=prices, delay=delay, progress=False).actions
    plain, spent = plain_bids(values, prices, budget, delay), (prices * bids).sum()
    return np.array([(values * bids).sum(), (values * plain).sum(), spent / rounds / budget - 1])


def short_budgets() -> Iterator[Row]:
    for rounds, share, delay in product((30, 90, 365), (0.05, 0.25), (0, 7)):
        games = np.array([short_run(seed, rounds, share, delay) for seed in range(10)])
        own, plain, over = games.mean(axis=0)
        work = f"{rounds} rounds, {share:.0%}, {delay} late: value over the plain rule's, overspend"
        measured, is_met = f"{own / plain:.1%}, {over:+.1%}", own >= 0.9 * plain and over <= 0.05
        detail = f"The mean of 10; the worst overspent {games[:, 2].max():.1%}"
        yield Row(work, "≥ 90%, ≤ +5%", measured, is_met, detail)


def worst_bidding(games: list[Array]) -> tuple[str, bool]:
    value, over = min(game[0] for game in games), max(game[1] for game in games)
    return f"{value:.1%}, {over:+.1%}", value >= 0.97 and over <= 0.02


def budgeted() -> Iterator[Row]:
    games = {
        "Budgets of 5%, 25% and 70%": [bidding(0, 0.05), bidding(1), bidding(2, 0.7)],
        "Money in units of 1e-6 and 1e9": [bidding(3, money=money) for money in (1e-6, 1e9)],
        "Three budgets at once": [bidding(seed, budgets=3) for seed in (4, 5, 6)],
        "Tracking inside, 5 rounds late": [bidding(10, kind=ol.Tracking, delay=5)],
    }
    for name, results in games.items():
        work = f"{name}: value, overspend"
        yield Row(work, "≥ 97%, ≤ +2%", *worst_bidding(results), "The worst game")
    with warnings.catch_warnings(record=True, action="always") as caught:
        learner = ol.Budgeted(ol.RFTL(ol.simplex(2), ol.entropy), budget=0.9)
        ol.play(learner, [[1, 0]] * 200, spends=[[1, 2]] * 200)
    yield Row("Warnings for a budget that nothing keeps", "1", str(len(caught)), len(caught) == 1)


SHAPES: dict[str, Callable[[Any, Array], cp.Expression]] = {
    "linear": lambda x, y: y @ x,
    "squared distance": lambda x, y: cp.sum_squares(x - y),
    "distance": lambda x, y: cp.norm(x - y),
}


def bandit_game(
    name: str,
    shape: str,
    seed: int,
    offset: float = 0,
    scale: float = 1,
    *,
    radius: float | None = None,
    noise: float = 0,
) -> Array:
    """Regret over that of standing still, and the most by which an action broke a constraint.

    `radius` is the length of the loss's vector, and `noise` a share of standing still's regret.
    """
    rng, x = np.random.default_rng(seed), cp.Variable(5)
    rules = {
        "Simplex": [x >= 0, cp.sum(x) == 1],
        "Ball": [cp.norm(x) <= 1],
        "Polytope": [rng.normal(size=(10, 5)) @ x <= 1, x >= -1, x <= 1],
    }[name]
    y = 0.5 * rng.normal(size=5)
    loss = SHAPES[shape](x, y if radius is None else radius * y / np.linalg.norm(y))
    least = cp.Problem(cp.Minimize(loss), rules).solve()
    learner, excess, outside = ol.Bandit(ol.ActionSet(x, rules), seed), 0.0, 0.0
    x.value = learner.estimate
    still = loss.value - least
    for _ in range(3000):
        x.value = learner.predict()
        learner.update(offset + scale * ((paid := loss.value) + noise * still * rng.normal()))
        excess += paid - least
        outside = max(outside, *(np.max(rule.residual) for rule in rules))
    return np.array([excess / 3000 / still, outside])


def bandit() -> Iterator[Row]:
    units, outside = [(1e6, 1), (-5, 1e-4), (1e9, 1e8)], 0.0
    for name, shape in product(("Simplex", "Ball", "Polytope"), ("linear", "squared distance")):
        games = [bandit_game(name, shape, seed, *unit) for seed, unit in enumerate(units)]
        shares, breaches = np.transpose(games)
        work = f"{name}, {shape}: over standing still"
        yield at_most(work, 0.15, shares.max(), ".1%", f"The worst of 3; mean {shares.mean():.1%}")
        outside = max(outside, breaches.max())
    yield at_most("The furthest outside K", 1e-12, outside, ".0e")


def late_error(make: Callable[[Any], Any], rules: Callable[..., list[Any]], n: int = 10) -> float:
    """The worst over the sizes of the weights, in the last fifth of a regression."""
    x, errors = cp.Variable(n), []
    for power in range(-2, 7, 2):
        rng, size = np.random.default_rng(power + 2), 10.0**power
        weights, features = size * rng.normal(size=n), rng.normal(size=(1000, n))
        targets = features @ weights + 0.1 * size * rng.normal(size=1000)
        learner = make(ol.ActionSet(x, rules(x, weights)))
        errors.append(rms(forecast_errors(learner, features, targets)[-200:]) / rms(targets))
    return max(errors)


def parameter_free() -> Iterator[Row]:
    sets: dict[str, Callable[..., list[Any]]] = {
        "No constraints": lambda x, weights: [],
        "Known signs": lambda x, weights: [cp.multiply(np.sign(weights), x) >= 0],
        "A known sum": lambda x, weights: [cp.sum(x) == weights.sum()],
        "A ball of radius 1e9": lambda x, weights: [cp.norm(x) <= 1e9],
    }
    for name, rules in sets.items():
        own = late_error(ol.ParameterFree, rules)
        plain = late_error(lambda K: ol.RFTL(K, ol.euclidean), rules)
        detail = f"The worst of 1e-2 to 1e6. RFTL: {plain:.1%}"
        yield at_most(f"{name}: late error over the targets' size", 0.15, own, ".1%", detail)


def harder() -> None:
    """Streams on which the figures above are not reached, or only just."""
    heading("Stream", "The worst game")
    auctions: dict[str, dict[str, Any]] = {
        "everything 20 rounds late": {"delay": 20},
        "a budget of 0.5%": {"share": 0.005},
        "values and prices with σ = 1.5": {"scatter": 1.5},
    }
    for name, options in auctions.items():
        line(f"`Budgeted`, {name}", worst_bidding([bidding(s, **options) for s in (7, 8, 9)])[0])
    probes: dict[str, tuple[str, dict[str, Any]]] = {
        "distance to a point at 0.6": ("distance", {"radius": 0.6}),
        "squared distance to a point at 0.2": ("squared distance", {"radius": 0.2}),
        "linear, with noise of half the gap": ("linear", {"noise": 0.5}),
    }
    for name, (shape, options) in probes.items():
        share = max(bandit_game("Ball", shape, seed, **options)[0] for seed in range(3))
        line(f"`Bandit` in the ball, {name}", f"{share:.0%}")
    line("`ParameterFree`, 50 features", f"{late_error(ol.ParameterFree, lambda *_: [], 50):.0%}")


PARTS = {
    part.__name__: part
    for part in (tracking, delay, sleeping, budgeted, short_budgets, bandit, parameter_free)
}


def main(*names: str) -> bool:
    if unknown := set(names) - set(known := (*PARTS, "harder")):
        sys.exit(f"There is no part {unknown.pop()!r}. The parts are {', '.join(known)}.")
    verdicts = [report(name, PARTS[name]()) for name in names or PARTS if name in PARTS]
    if "harder" in (names or known):
        harder()
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
