"""One declaration of every public learner, with a stream for it. The stored states depend on it."""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import networkx as nx
import numpy as np
import pandas as pd

import olcvx as ol


def numbers(t, size):
    """Scattered numbers in (0, 1) that no library's random generator can change."""
    return 0.5 + 0.45 * np.sin(1.7 * t * t + 2.3 * (t + 1) * np.arange(1, size + 1) ** 2)


def capped():
    x = cp.Variable(4)
    return ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x[0] + x[1] <= 0.6])


def square():
    return ol.box([-1] * 4, 1)


def budgeted():
    x, spare = cp.Variable(4, bounds=[0, 1]), cp.Variable(nonneg=True)
    return ol.ActionSet(x, [np.arange(1, 5) @ x + spare == cp.Parameter(value=2.0)])


def two_parts():
    x = {"shares": cp.Variable(3, nonneg=True), "cash": cp.Variable(nonneg=True)}
    return ol.ActionSet(x, [cp.sum(x["shares"]) + x["cash"] == 1])


def density():
    X = cp.Variable((2, 2), PSD=True)
    return ol.ActionSet(X, [cp.trace(X) == 1])


def town():
    G = nx.DiGraph()
    roads = [("h", "a", 2), ("h", "b", 2), ("a", "b", 1), ("b", "a", 1), ("a", "w", 2)]
    G.add_weighted_edges_from([*roads, ("b", "w", 2), ("h", "w", 4)])
    return G


def l1(x):
    return 0.05 * cp.norm1(x)


def schedule(t):
    return 1 / np.sqrt(t)


def is_large(value):
    return value > 0.7


def is_small(value):
    return value < 0.4


def linear(learner, t):
    layout = learner.K.layout
    return layout.unflatten(numbers(t, layout.size) - 0.4)


def mixed(learner, t):
    a = numbers(t, 4)
    kinds = [ol.Squared(a, 0.3), ol.SquaredDistance(a), ol.Logistic(a, -1), a - 0.5]
    return kinds[t % 4]


def expression(learner, t):
    return cp.sum_squares(learner.K.x - numbers(t, 4)) + cp.huber(learner.K.x[0] - 0.1 * t, 0.5)


def wealth(learner, t):
    return ol.LogWealth(0.5 + numbers(t, 4))


def traffic(learner, t):
    costs = np.array([2, 2, 4, 1, 2, 1, 2]) * (0.2 + numbers(t, 7))
    costs[t // 2 % 3] *= 4  # a jam that moves, so that no route stays best
    return costs


def own_cost(learner, t):
    return numbers(t, 1)[0]


def action(learner):
    return learner.K.layout.flatten(learner.predict())


def with_a_sleeper(learner):
    return learner.predict(np.arange(4) != learner.rounds % 5)


def with_features(learner):
    return learner.predict(hint(learner.rounds + 1))


def with_sample(learner):
    return np.append(action(learner), learner.sample())


def with_route(learner):
    return np.append(action(learner), np.bincount(learner.route().indices, minlength=7))


def with_hopes(learner):
    """With route-only feedback the route may stand still while the estimates move."""
    costs = learner.state.knowledge.optimistic(learner.K.roads)
    return np.append(with_route(learner), (learner.rounds + 1) * costs)


def hint(t):
    return numbers(t + 1, 4) - 0.45


def prices(t):
    return numbers(t + 7, 4)


def capped_router():
    K = ol.PathPolytope(town(), "h", "w")
    return ol.Router.over(K.where(K.x[0] <= 0.6))


def ensemble(K):
    return ol.Ensemble([ol.RFTL(K, ol.entropy), ol.GradientDescent(K, 0.2), ol.FTL(K)])


class Averager(ol.Learner):
    """A user's learner that holds others."""

    def __init__(self, K):
        super().__init__(K)
        self.members = [ol.RFTL(K, ol.entropy), ol.PrimalDual(K, ol.euclidean, 0.2)]
        self.seen = np.zeros(K.layout.size)

    def next_action(self):
        return np.mean([member.predict() for member in self.members], axis=0)

    def learn(self, gradient):
        self.seen = self.seen + gradient
        for member in self.members:
            member.update(gradient + 0.01 * self.seen)


class Clipped(ol.RFTL):
    """A user's subclass with an attribute of its own."""

    largest = 0.3

    def learn(self, gradient):
        super().learn(np.clip(gradient, -self.largest, self.largest))
        self.largest = max(self.largest, 0.9 * float(np.abs(gradient).max()))


def labelled(learner, t):
    return pd.Series(numbers(t, 4), list("abcd")).iloc[:: (-1) ** (t + 1)]


class Case(NamedTuple):
    declare: Callable
    loss: Callable = linear
    look: Callable = action
    """Everything that the learner shows in a round, draws included."""
    whole: Callable | None = None
    """What `play` takes, where `update` takes only a part of it."""
    spend: Callable | None = None
    features: Callable | None = None

    def update(self, learner, t, **options):
        options |= {"spend": self.spend(t)} if self.spend else {}
        learner.update(self.loss(learner, t), **options)


CASES = {
    "ftl": Case(lambda: ol.FTL(capped()), mixed),
    "ftl-expressions": Case(lambda: ol.FTL(capped()), expression),
    "rftl": Case(lambda: ol.RFTL(capped(), ol.entropy)),
    "rftl-schedule": Case(lambda: ol.RFTL(ol.ball(4), ol.euclidean, schedule)),
    "rftl-forgetting": Case(lambda: ol.RFTL(capped(), ol.log_barrier, forgetting=0.9)),
    "rftl-parameter": Case(lambda: ol.RFTL(budgeted(), ol.euclidean, eta=0.5)),
    "rftl-dict": Case(lambda: ol.RFTL(two_parts(), ol.entropy)),
    "rftl-matrix": Case(lambda: ol.RFTL(density(), lambda X: -cp.log_det(X), eta=1)),
    "rftl-unbounded": Case(lambda: ol.RFTL(ol.ActionSet(cp.Variable(4)), ol.euclidean), mixed),
    "greedy": Case(lambda: ol.PrimalDual(capped(), ol.entropy)),
    "lazy": Case(lambda: ol.PrimalDual(square(), ol.euclidean, 0.3, lazy=True)),
    "multiplicative": Case(lambda: ol.MultiplicativeUpdates(4), wealth),
    "descent": Case(lambda: ol.GradientDescent(square()), mixed),
    "optimistic": Case(lambda: ol.RFTL(capped(), ol.entropy, hints="last")),
    "penalized": Case(lambda: ol.RFTL(square(), ol.euclidean, penalty=l1)),
    "adagrad": Case(lambda: ol.AdaGrad(square(), penalty=l1), mixed),
    "newton": Case(lambda: ol.OnlineNewtonStep(capped()), wealth),
    "switching": Case(lambda: ol.Switching(ol.RFTL(capped(), ol.entropy), cost=0.02, limit=0.3)),
    "majority": Case(lambda: ol.RandomizedWeightedMajority(4, eta=0.3), look=with_sample),
    "hypotheses": Case(
        lambda: ol.RandomizedWeightedMajority.over([is_large, is_small], eta=0.3),
        lambda learner, t: (numbers(t, 1)[0], t % 3 == 0),
        with_sample,
    ),
    "grid": Case(lambda: ol.Discretized(square(), 0.7, eta=0.3), mixed),
    "router": Case(lambda: ol.Router(town(), "h", "w"), traffic, with_route),
    "router-drift": Case(lambda: ol.Router(town(), "h", "w", drift=True), traffic, with_route),
    "router-trips": Case(
        lambda: ol.Router(town(), "h", "w", feedback="route"), traffic, with_hopes
    ),
    "router-trips-drift": Case(
        lambda: ol.Router(town(), "h", "w", feedback="route", drift=True), traffic, with_hopes
    ),
    "router-capped": Case(capped_router, traffic, with_route),
    "rftl-prior": Case(lambda: ol.RFTL(capped(), ol.entropy, prior=[1, 0, 0.5, 0.2], scale=2)),
    "rftl-offset": Case(lambda: ol.RFTL(capped(), ol.entropy), lambda _, t: 1e3 + numbers(t, 4)),
    "rftl-labels": Case(lambda: ol.RFTL(capped(), ol.entropy), labelled),
    "greedy-schedule": Case(lambda: ol.PrimalDual(ol.ball(4), ol.euclidean, schedule)),
    "greedy-forgetting": Case(lambda: ol.PrimalDual(capped(), ol.entropy, forgetting=0.9)),
    "optimistic-hints": Case(lambda: ol.RFTL(capped(), ol.entropy, hints=hint)),
    "penalized-forgetting": Case(
        lambda: ol.RFTL(square(), ol.euclidean, 0.5, penalty=l1, forgetting=0.9)
    ),
    "adagrad-lazy": Case(lambda: ol.AdaGrad(square(), 0.5, lazy=True), mixed),
    "switching-ftl": Case(lambda: ol.Switching(ol.FTL(capped()), limit=0.2), mixed),
    "grid-tuned": Case(lambda: ol.Discretized(square(), 0.7), mixed),
    "ensemble": Case(lambda: ensemble(capped()), mixed),
    "rftl-combined": Case(
        lambda: ol.RFTL(square(), ol.euclidean, hints="last", penalty=l1, prior=[1, 0, 0.5, 0])
    ),
    "tracking": Case(lambda: ol.Tracking(capped(), ol.entropy), mixed),
    "bandit": Case(lambda: ol.Bandit(capped(), seed=0), own_cost, whole=linear),
    "parameter-free": Case(lambda: ol.ParameterFree(capped()), mixed),
    "sleeping": Case(lambda: ol.Sleeping(ol.RFTL(capped(), ol.entropy)), mixed, with_a_sleeper),
    "budgeted": Case(lambda: ol.Budgeted(ol.RFTL(capped(), ol.entropy), budget=0.4), spend=prices),
    "switching-descent": Case(lambda: ol.Switching(ol.GradientDescent(square()), cost=0.05)),
    "ensemble-nested": Case(
        lambda: ol.Ensemble([ol.Tracking(capped(), ol.entropy), ol.AdaGrad(capped())]), mixed
    ),
    "stack": Case(
        lambda: ol.Budgeted(ol.Switching(ol.RFTL(capped(), ol.entropy), cost=0.02), budget=0.4),
        spend=prices,
    ),
    "contextual": Case(
        lambda: ol.Contextual(capped(), ol.entropy), look=with_features, features=hint
    ),
    "own-members": Case(lambda: Averager(capped())),
    "own-subclass": Case(lambda: Clipped(capped(), ol.entropy)),
}
STOP, END = 6, 12


def advance(case, learner, last):
    """Play up to round `last`, and return all that the learner showed."""
    shown = []
    for t in range(learner.rounds + 1, last + 1):
        shown.append(case.look(learner))
        case.update(learner, t)
    return np.array(shown)


def halfway(case):
    """A learner that has been asked for its next action, but has not yet been charged for it."""
    learner = case.declare()
    advance(case, learner, STOP)
    case.look(learner)
    return learner
