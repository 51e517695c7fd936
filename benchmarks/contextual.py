"""Decisions from features, beside "ridge regression, then optimize" and other plain rules.

    python -m benchmarks.contextual [PART ...]

The parts are problems, pyepo, harder, untidy, forecasters, speed and carry_over. The knapsack and
the bakery are read from $OLCVX_DATA/features. LightGBM is a peer, and is used if it is installed.
"""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path
from statistics import fmean
from time import process_time
from typing import Any

import cvxpy as cp
import networkx as nx
import numpy as np
import pandas as pd

import olcvx as ol
from benchmarks.feedback import at_most
from benchmarks.report import Row, report
from olcvx._util.arrays import Array

DATA = Path(os.environ.get("OLCVX_DATA", "data"), "features")


@dataclass
class Problem:
    """Costs `Y`, or with a `quantile` demands, which follow the features `Z`."""

    K: ol.ActionSet
    R: Any
    Z: Array
    Y: Array
    quantile: float | None = None
    capacity: float = np.inf

    def losses(self) -> Any:
        if self.quantile is None:
            return self.Y
        return [ol.Pinball(np.eye(demand.size), demand, self.quantile) for demand in self.Y]

    def paid(self, actions: Array) -> Array:
        if self.quantile is None:
            return (self.Y * actions).sum(axis=1)
        short = self.Y - actions
        return np.maximum(self.quantile * short, (self.quantile - 1) * short).sum(axis=1)

    @cached_property
    def least(self) -> Array:
        if self.quantile is None:
            return self.paid(np.array([self.K.argmin(cost) for cost in self.Y]))
        return self.quantile * np.maximum(self.Y.sum(axis=1) - self.capacity, 0)

    def excess(self, actions: Array, rounds: slice = slice(None)) -> float:
        """The cost above each round's best, in per cent of it, or of the best fixed order's."""
        unit = np.abs(self.least)
        if self.quantile is not None:
            orders = (np.quantile(self.Y, q, axis=0) for q in np.linspace(self.quantile, 0, 801))
            unit = self.paid(next(x for x in orders if x.sum() <= self.capacity)) - self.least
        return float(100 * (self.paid(actions) - self.least)[rounds].sum() / unit[rounds].sum())


def grid(degree: int, seed: int = 0, rounds: int = 2_000) -> Problem:
    """The 5 × 5 shortest path of Elmachtoub and Grigas (2022), with noise 0.5 as in PyEPO."""
    K = ol.PathPolytope(nx.DiGraph(list(nx.grid_2d_graph(5, 5).edges)), (0, 0), (4, 4))
    rng = np.random.default_rng(seed)
    links, Z = rng.integers(0, 2, (40, 5)), rng.normal(size=(rounds, 5))
    means = ((Z @ links.T / np.sqrt(5) + 3) ** degree + 1) / 3.5**degree
    return Problem(K, K.path_entropy(), Z, means * rng.uniform(0.5, 1.5, means.shape))


def knapsack() -> Problem:
    data, x = np.load(DATA / "icon_knapsack.npz"), cp.Variable(48, bounds=[0, 1])
    K = ol.ActionSet(x, [data["weights"] @ x <= 120])
    return Problem(K, ol.euclidean, data["features"].astype(float), -data["values"].astype(float))


def newsvendor(Z: Array, demand: Array, quantile: float, spare: float) -> Problem:
    x, capacity = cp.Variable(demand.shape[1]), spare * demand.sum(axis=1).mean()
    K = ol.ActionSet(x, [x >= 0, cp.sum(x) <= capacity])
    return Problem(K, ol.euclidean, Z, demand, quantile, capacity)


def bakery(quantile: float = 0.8, spare: float = 1.4) -> Problem:
    data = np.load(DATA / "bakery.npz")
    demand, calendar = pd.DataFrame(data["demand"], dtype=float), data["features"].astype(float)
    usual = sum(demand.shift(days) for days in (7, 14, 21, 28)) / 4
    recent, holiday = demand.ewm(alpha=1 / 7).mean().shift(1), calendar[..., 1]
    past = [demand.shift(1), demand.shift(7), usual, recent, usual * holiday, recent * holiday]
    Z = np.concatenate([np.stack(past, axis=-1), calendar], axis=-1)
    return newsvendor(Z[28:], demand.to_numpy()[28:], quantile, spare)


def ridge_forecasts(Z: Array, Y: Array) -> Iterator[Array]:
    """Ridge regression on standardized features from running sums, with a level for each entry."""
    rows = Z.reshape(len(Z), -1, Z.shape[-1])
    n, (m, p) = Y.shape[1], rows.shape[1:]
    z_sum, y_sum, zz, zy = np.zeros((m, p)), np.zeros(n), np.zeros((p, p)), np.zeros((p, n // m))
    for t, (z, y) in enumerate(zip(rows - rows[0].mean(axis=0), Y, strict=True)):
        z_mean, y_mean = z_sum / max(t, 1), y_sum / max(t, 1)
        scatter, cross = zz - z_sum.T @ z_mean, zy - z_sum.T @ y_mean.reshape(m, -1)
        penalty = p * scatter.diagonal() / (max(t, 1) * m) + 1e-9
        forecast = (
            y_mean + ((z - z_mean) @ np.linalg.solve(scatter + np.diag(penalty), cross)).ravel()
        )
        yield forecast
        y = np.where(np.isnan(y), forecast, y)
        z_sum, y_sum, zz, zy = z_sum + z, y_sum + y, zz + z.T @ z, zy + z.T @ y.reshape(m, -1)


def refitted_forecasts(model: Any, Z: Array, Y: Array) -> Array:
    """A regressor on the entries' rows, refitted whenever the rounds grow by half."""
    forecasts, count = np.array(list(ridge_forecasts(Z, Y))), 8
    while count < len(Z):
        model.fit(np.vstack(Z[:count]), Y[:count].ravel())
        later = slice(count, count := count + count // 2)
        forecasts[later] = model.predict(np.vstack(Z[later])).reshape(-1, Y.shape[1])
    return forecasts


def plain_actions(problem: Problem, forecasts: Iterable[Array]) -> Iterator[Array]:
    """The cheapest action under the forecast; or the forecast plus its errors' quantile, in K."""
    geometry, errors = ol.Geometry(problem.K, ol.euclidean), np.zeros(problem.Y.shape)
    for t, forecast in enumerate(forecasts):
        if problem.quantile is None:
            yield problem.K.argmin(forecast)
        else:
            margin = np.quantile(errors[t // 10 : max(t, 1)], problem.quantile, axis=0)
            errors[t] = problem.Y[t] - forecast
            yield geometry.argmin(-forecast - margin)


def ridge_then_optimize(problem: Problem) -> Array:
    return np.array(list(plain_actions(problem, ridge_forecasts(problem.Z, problem.Y))))


def played(learner: ol.Contextual, Z: Any, losses: Any) -> Array:
    actions = []
    for z, loss in zip(Z, losses, strict=True):
        actions.append(learner.predict(z))
        learner.update(loss)
    return np.array(actions)


def contextual(problem: Problem, forecaster: Any = None) -> Array:
    return played(ol.Contextual(problem.K, problem.R, forecaster), problem.Z, problem.losses())


def rftl(problem: Problem) -> Array:
    return ol.play(ol.RFTL(problem.K, problem.R), problem.losses(), progress=False).actions


def problems() -> Iterator[Row]:
    """Each target is 5% above what the design's prototype reached."""
    cases = {f"Grid, degree {d}": (grid(d), goal) for d, goal in [(1, 16.7), (4, 8.8), (6, 10.4)]}
    if DATA.is_dir():
        cases |= {"ICON's knapsack": (knapsack(), 4.91), "Bakery": (bakery(), 58.7)}
    for name, (problem, goal) in cases.items():
        own, ridge, plain = (
            problem.excess(rule(problem)) for rule in (contextual, ridge_then_optimize, rftl)
        )
        detail = f"Ridge, then optimize: {ridge:.2f}. RFTL: {plain:.2f}"
        yield at_most(f"{name}: excess cost, %", 1.05 * goal, own, ".2f", detail)


def pyepo() -> Iterator[Row]:
    """Learn from 1,000 rows in one pass, and then act on 1,000 new ones without learning."""
    for degree, goal, published in [(4, 8.8, 8.8), (6, 9.5, 12.6)]:
        scores = []
        for seed in range(10):
            problem = grid(degree, seed)
            learner = ol.Contextual(problem.K, problem.R)
            played(learner, problem.Z[:1_000], problem.Y[:1_000])
            test = replace(problem, Z=problem.Z[1_000:], Y=problem.Y[1_000:])
            scores.append(test.excess(np.array([learner.predict(z) for z in test.Z])))
        detail = f"Ten seeds. Least squares, as PyEPO publishes it: {published}"
        yield at_most(f"PyEPO, degree {degree}: regret, %", goal, fmean(scores), ".2f", detail)


def harder() -> Iterator[Row]:
    problem, rng = grid(4), np.random.default_rng(1)
    noise = replace(problem, Z=rng.normal(size=(len(problem.Z), 20)))
    ratio = noise.paid(contextual(noise)).sum() / noise.paid(rftl(noise)).sum()
    yield at_most("20 features of noise: cost over RFTL's", 1.02, ratio, ".3f")
    flipped = replace(problem, Z=problem.Z * np.repeat([1, -1], len(problem.Z) // 2)[:, None])
    own, ridge = (problem.excess(rule(flipped)) for rule in (contextual, ridge_then_optimize))
    detail = f"Ridge, then optimize: {ridge:.1f}"
    yield at_most("Features that flip halfway: excess cost, %", 14, own, ".1f", detail)
    moved = replace(problem, Z=problem.Z * [1e-6, 1, -3, 1e3, 1e9] + [0, 273, 5, -1e6, 0])
    change = np.abs(contextual(moved) - contextual(problem)).max()
    yield at_most("Other units and offsets: largest change of an action", 1e-6, change, ".0e")


def spoiled(values: Array, place: Any, factor: float) -> Array:
    values = values.copy()
    values[place] *= factor
    return values


def untidy() -> Iterator[Row]:
    rng, rounds = np.random.default_rng(7), 600
    Z = rng.normal(size=(rounds, 4)) + [0, 3, 10, -5]
    Y = 60 + 4 * (Z - Z.mean(axis=0)) @ rng.normal(size=(4, 8)) + 5 * rng.normal(size=(rounds, 8))
    x = cp.Variable(8, bounds=[0, 1])
    clean = {
        "3 of 8": Problem(ol.ActionSet(x, [cp.sum(x) == 3]), ol.euclidean, Z, Y),
        "Orders": newsvendor(Z, Y, 0.8, 1.3),
    }
    faults: dict[str, dict[str, Any]] = {
        "clean": {},
        "10 constant features": {"Z": np.c_[Z, np.full((rounds, 10), 0.1)]},
        "each feature three times": {"Z": np.c_[Z, Z, Z]},
        "collinear features": {"Z": np.c_[Z, Z @ rng.normal(size=(4, 3))]},
        "a feature that starts late": {"Z": spoiled(Z, np.s_[:200, 0], 0)},
        "a huge feature in round 1": {"Z": spoiled(Z, (0, 2), 1e6)},
        "a huge feature in round 100": {"Z": spoiled(Z, (99, 2), 1e6)},
        "a huge loss in round 2": {"Y": spoiled(Y, 1, 1e4)},
        "a huge loss in round 100": {"Y": spoiled(Y, 99, 1e4)},
        "30% of costs missing": {"Y": spoiled(Y, rng.random(Y.shape) < 0.3, np.nan)},
        "80% of costs missing": {"Y": spoiled(Y, rng.random(Y.shape) < 0.8, np.nan)},
    }
    for name, problem in clean.items():
        for fault, changes in faults.items():
            if problem.quantile is None or "missing" not in fault:
                with warnings.catch_warnings(action="ignore", category=ol.OlcvxWarning):
                    own, ridge = (
                        problem.excess(rule(replace(problem, **changes)))
                        for rule in (contextual, ridge_then_optimize)
                    )
                work = f"{name}, {fault}: excess over ridge's"
                yield at_most(work, 1.05, own / ridge, ".2f", f"{own:.2f}% and {ridge:.2f}%")


def forecasters() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for name, problem in {
        "Grid": grid(4),
        **({"Bakery": bakery()} if DATA.is_dir() else {}),
    }.items():
        size = problem.Y.shape[1], problem.Y.mean()
        useless = contextual(problem, lambda _, size=size: rng.exponential(size[1], size[0]))
        ratio = problem.paid(useless).sum() / problem.paid(contextual(problem)).sum()
        yield at_most(f"{name}: cost with a useless forecaster, over none", 1.02, ratio, ".3f")
    if DATA.is_dir() and find_spec("lightgbm"):
        from lightgbm import LGBMRegressor

        model = LGBMRegressor(verbose=-1, n_jobs=1)
        own = problem.excess(contextual(problem, model))
        forecasts = refitted_forecasts(model, problem.Z, problem.Y)
        peer = problem.excess(np.array(list(plain_actions(problem, forecasts))))
        detail = f"The same LightGBM, refitted, then optimize: {peer:.1f}"
        work = "Bakery with LightGBM as forecaster: excess cost, %"
        yield at_most(work, 54.5, own, ".2f", detail)


def speed() -> Iterator[Row]:
    cases = {"Grid": grid(4)}
    if DATA.is_dir():
        cases |= {"Knapsack": knapsack(), "Bakery": bakery()}
    for name, problem in cases.items():
        learner, rival = (
            ol.Contextual(problem.K, problem.R),
            plain_actions(problem, ridge_forecasts(problem.Z, problem.Y)),
        )
        losses, block, times = problem.losses(), 50, []
        for first in range(0, 750, block):  # in turns, so that both meet the same machine
            start = process_time()
            played(learner, problem.Z[first : first + block], losses[first : first + block])
            middle = process_time()
            list(islice(rival, block))
            times.append([middle - start, process_time() - middle])
        own, ridge = np.mean(times[1:], axis=0) / block  # the first block compiles
        work, detail = (
            f"{name}: a round's time over ridge's",
            f"{own * 1e3:.2f} and {ridge * 1e3:.2f} ms",
        )
        yield at_most(work, 6, own / ridge, ".1f", detail)
    problem, sizes = cases["Grid"], []
    learner = ol.Contextual(problem.K, problem.R)
    for part in (slice(100), slice(100, 500)):
        played(learner, problem.Z[part], problem.Y[part])
        sizes.append(len(pickle.dumps(learner)))
    yield at_most("Size after 500 rounds over that after 100", 1.01, sizes[1] / sizes[0], ".3f")


def stock_cost(demand: Array, order: Callable[[int, float], float]) -> float:
    """A unit short costs 4, and a unit left over costs 1 and is kept. `order` sees the stock."""
    stock = cost = 0.0
    for t, wanted in enumerate(demand):
        left = stock + order(t, stock) - wanted
        stock, cost = max(left, 0), cost + max(left, -4 * left)
    return cost


def up_to(levels: Array, t: int, stock: float) -> float:
    return max(levels[t, 0] - stock, 0)


def carry_over() -> Iterator[Row]:
    rng, days = np.random.default_rng(0), 500
    Z = rng.normal(size=(days, 3))
    demand = np.maximum(50 + Z @ [10, -6, 3] + 12 * rng.normal(size=days), 0)
    shop = newsvendor(Z, demand[:, None], 0.8, 4)
    by_quantity = ol.Contextual(shop.K, shop.R)

    def quantity(t: int, stock: float) -> float:
        ordered = by_quantity.predict(Z[t])[0]
        by_quantity.update(ol.Pinball([1], demand[t] - stock, 0.8))
        return ordered

    own, plain = (
        stock_cost(demand, partial(up_to, levels))
        for levels in (contextual(shop), ridge_then_optimize(shop))
    )
    detail = f"With the quantity as x: {stock_cost(demand, quantity) / plain:.2f}"
    yield at_most("An order-up-to level: cost over ridge's", 1.07, own / plain, ".2f", detail)

    hours = np.arange(24) * np.pi / 12
    shapes = np.array([np.sin(hours), np.cos(hours), np.sin(2 * hours)])
    prices = 60 - 15 * np.cos(2 * hours) + 8 * Z @ shapes + 6 * rng.normal(size=(days, 24))
    x, start = cp.Variable(24, bounds=[-1, 1]), 2
    level = start + cp.cumsum(x)
    K = ol.ActionSet(x, [level >= 0, level <= 4, cp.sum(x) == 0])
    battery = Problem(K, ol.euclidean, Z, prices)
    own, plain = (-battery.paid(rule(battery)).sum() for rule in (contextual, ridge_then_optimize))
    trade, charge, earned = cp.Variable(bounds=[-1, 1]), cp.Parameter(value=start), 0.0
    K = ol.ActionSet(trade, [charge + trade >= 0, charge + trade <= 4])
    hourly, trial = ol.Contextual(K, ol.euclidean), 20
    for day, hour in product(range(trial), range(24)):
        bought = float(hourly.predict([*Z[day], *shapes[:, hour], np.cos(2 * hours[hour])]))
        hourly.update(prices[day, hour])
        earned -= bought * prices[day, hour]
        charge.value = np.clip(charge.value + bought, 0, 4)
    detail = f"A day earns {own / days:.0f}, and with an hour as the round {earned / trial:.0f}"
    yield at_most(
        "A battery's daily plan: ridge's profit over its own", 1.07, plain / own, ".2f", detail
    )


PARTS = {
    part.__name__: part
    for part in (problems, pyepo, harder, untidy, forecasters, speed, carry_over)
}


def main(names: list[str] | None = None) -> bool:
    if not DATA.is_dir():
        print(f"The knapsack and the bakery are skipped: there is no folder {DATA}.")
    return report(
        "Decisions from features", (row for name in names or PARTS for row in PARTS[name]())
    )


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
