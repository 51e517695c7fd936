"""Learners on sets with whole-number variables, against a list of every allowed point."""

import io
from itertools import pairwise

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import olcvx as ol
from olcvx.sets.integer import IntegerOracle
from olcvx.sets.integer_solvers import Highs
from tests.sets.discrete import depots, ellipsoid, is_among, knapsack, quantities, two_held

E = ol.euclidean
LEARNERS = {
    "RFTL": lambda K: ol.RFTL(K, E),
    "a given rate": lambda K: ol.RFTL(K, E, eta=0.3),
    "entropy": lambda K: ol.RFTL(K, ol.entropy),
    "hints": lambda K: ol.RFTL(K, E, hints="last"),
    "a penalty": lambda K: ol.RFTL(K, E, penalty=0.2 * cp.norm1(K.x)),
    "PrimalDual": lambda K: ol.PrimalDual(K, E),
    "AdaGrad": ol.AdaGrad,
    "FTL": ol.FTL,
    "Ensemble": lambda K: ol.Ensemble([ol.RFTL(K, E), ol.FTL(K)]),
    "Tracking": lambda K: ol.Tracking(K, E),
}


def costs_for(K, rng, rounds):
    return K.layout.unflatten(rng.normal(size=(rounds, K.layout.size)) - 0.3)


def choice(n, **limits):
    x = cp.Variable(n, boolean=True)
    return ol.ActionSet(x, [cp.sum(x) == 1], **limits)


def check(run, listed):
    """Every action is allowed, and the bound covers the true regret of each prefix."""
    assert all(is_among(action, listed) for action in (*run.actions, run.best_action))
    totals = np.cumsum([[loss.value(u) for u in listed] for loss in run.record.functions], axis=0)
    assert run.best_loss == pytest.approx(totals[-1].min())
    for best in np.unique(totals.argmin(axis=1)):
        bound = run.bound_against(run.record.end.K.layout.unflatten(listed[best]))
        assert run.total_loss - totals[-1, best] <= bound + 1e-9
    assert (run.regret_curve <= run.bound_curve + 1e-9).all()


@pytest.mark.parametrize(
    ("name", "kind", "delay"),
    [(name, knapsack, None) for name in LEARNERS]
    + [("RFTL", kind, 2) for kind in (quantities, ellipsoid, two_held)]
    + [("Ensemble", two_held, None), ("Ensemble", depots, 1)],
)
def test_every_action_is_allowed_and_the_bound_covers_the_draws(name, kind, delay, capfd):
    rng = np.random.default_rng(0)
    K, listed = kind(rng)
    check(ol.play(LEARNERS[name](K), costs_for(K, rng, 7), delay=delay), listed)
    assert capfd.readouterr() == ("", "")


def test_the_bound_covers_an_adversary_who_sees_each_draw():
    run = ol.play(ol.RFTL(choice(3), E), lambda t, action: action, 60)
    assert run.total_loss == 60 and 40 <= run.regret <= run.bound


def test_regret_grows_slowly_on_a_trap_for_the_plain_rule():
    trap = np.array([[0.5, 0]] + [[0, 1], [1, 0]] * 72)
    assert ol.play(ol.FTL(choice(2)), trap).regret >= 72
    curve = ol.play(ol.RFTL(choice(2), E), trap).regret_curve
    assert curve[36] <= 2 * 36**0.5 and curve[144] <= 2 * 144**0.5


def test_a_round_takes_one_solve(monkeypatch):
    rng, calls, solve = np.random.default_rng(1), [], Highs.solve
    K, _ = knapsack(rng)
    learner = ol.RFTL(K, E)
    monkeypatch.setattr(Highs, "solve", lambda *given: calls.append(1) or solve(*given))
    ol.play(learner, costs_for(K, rng, 20))
    assert 20 <= len(calls) <= 20 + K.hull.most_credit


def test_draws_average_to_the_mean_and_change_no_more_than_it_does():
    K, rounds, seeds = choice(3), 6, range(150)
    costs = np.random.default_rng(2).uniform(size=(rounds, 3))
    learner, means = ol.RFTL(K, E, eta=0.3), []
    for cost in costs:
        means.append(learner.predict(mean=True))
        learner.update(cost)
    runs = np.array([ol.play(ol.RFTL(K, E, eta=0.3, seed=s), costs).actions for s in seeds])
    assert runs.mean(axis=0) == pytest.approx(np.array(means), abs=0.12)
    needed = sum(np.abs(a - b).sum() / 2 for a, b in pairwise(means))
    assert np.diff(runs, axis=1).any(axis=2).sum(axis=1).mean() == pytest.approx(needed, abs=0.15)


def test_a_curved_loss_is_met_with_a_point_near_the_mean():
    order = cp.Variable(1, integer=True, bounds=[0, 100])
    demand = np.random.default_rng(3).normal(37, 3, 60)
    losses = [ol.Pinball([1], each, 0.5) for each in demand]
    run, free = (ol.play(ol.RFTL(K, E), losses) for K in (ol.ActionSet(order), ol.box([0], 100)))
    assert run.actions[5:].tolist() == free.actions[5:].round().tolist()
    assert run.regret <= run.bound


@pytest.mark.parametrize("name", ["RFTL", "Ensemble"])
def test_a_saved_or_rewound_learner_goes_on_alike_whatever_another_does(name):
    rng = np.random.default_rng(4)
    K, _ = knapsack(rng)
    costs, learner, file = costs_for(K, rng, 11), LEARNERS[name](K), io.BytesIO()
    ol.play(learner, costs[:5])
    ticket = learner.defer()
    learner.save(file)
    before = learner.state

    def rest(each):
        each.update(costs[5], ticket=ticket)
        run = ol.play(each, costs[6:])
        return run.actions.tolist(), pytest.approx((run.bound, each.summary().bound))

    first = rest(learner)
    ol.play(LEARNERS[name](K), -costs[:4])
    learner.state = before
    loaded = LEARNERS[name](knapsack(np.random.default_rng(4))[0])
    loaded.load(io.BytesIO(file.getvalue()))
    for actions, bounds in (rest(learner), rest(loaded)):
        assert (actions, bounds.expected) == first


def test_a_wrapper_draws_with_its_members_seed():
    def actions(seed):
        learner = ol.Ensemble([ol.RFTL(choice(4), E, eta=1, seed=seed)])
        return ol.play(learner, np.tile(np.eye(4), (4, 1))).actions.tolist()

    assert actions(1) == actions(1) != actions(2)


def test_a_parameter_moves_the_set_and_an_empty_one_leaves_the_learner_as_it_was():
    x, room, weights = cp.Variable(5, boolean=True), cp.Parameter(value=9.0), np.arange(1, 6)
    learner = ol.RFTL(ol.ActionSet(x, [weights @ x <= room]), E)
    values = pd.DataFrame(np.random.default_rng(5).uniform(1, 2, (12, 5)), columns=list("abcde"))
    for room.value, (_, row) in zip([9, 9, 9, 3, 12, 1] * 2, values.iterrows(), strict=True):
        assert weights @ learner.predict() <= room.value
        learner.update(-row)
    action, room.value = learner.predict(labels=True), -1
    with pytest.raises(ol.EmptySetError, match="Round 13"):
        learner.predict()
    room.value = 1
    assert learner.predict(labels=True).to_dict() == action.to_dict()
    assert action[action > 0].to_dict() == {"a": 1}


def test_a_budget_counts_what_the_draws_spend():
    rng = np.random.default_rng(6)
    K, listed = knapsack(rng)
    spends = np.tile(rng.uniform(0.5, 1.5, 8), (40, 1))  # so that only the draws stray
    learner = ol.Budgeted(ol.RFTL(K, E), budget=2.5)
    run = ol.play(learner, -rng.uniform(1, 2, (40, 8)), spends=spends)
    assert all(is_among(action, listed) for action in (*run.actions, run.best_action))
    assert learner.overspend == pytest.approx(np.sum(run.actions * spends) - 2.5 * 40)
    assert abs(learner.overspend) < 0.05 * 2.5 * 40 and run.regret <= run.bound


@pytest.mark.parametrize("limit", [{"node_limit": 1}, {"time_limit": 1e-6}])
def test_a_limit_on_the_solver_costs_neither_feasibility_nor_truth(limit):
    rng = np.random.default_rng(7)
    K, listed = knapsack(rng, n=12)
    learner = ol.RFTL(K, E)
    K.limits = knapsack(rng, **limit)[0].limits  # now, so that a slow machine finds a first point
    costs = costs_for(K, rng, 8)
    run = ol.play(learner, costs)
    assert all(is_among(action, listed) for action in run.actions)
    best = listed[(listed @ costs.sum(axis=0)).argmin()]
    assert run.regret_against(best) <= run.bound_against(best) < np.inf


@pytest.mark.parametrize(
    "make",
    [
        lambda K: ol.Bandit(K),
        lambda K: ol.Sleeping(ol.RFTL(K, E)),
        lambda K: ol.Switching(ol.RFTL(K, E), cost=1),
        lambda K: ol.Discretized(K, spacing=0.5),
    ],
)
def test_a_learner_that_cannot_keep_to_whole_numbers_is_refused(make):
    with pytest.raises(ol.DeclarationError, match="boolean or integer variables"):
        make(choice(3))


@pytest.mark.parametrize("R", [E, ol.entropy])
def test_a_knapsacks_oracle_is_called_a_few_times_a_round(R):
    rng, calls = np.random.default_rng(8), []
    _, listed = knapsack(rng, n=12)

    def oracle(cost):
        calls.append(cost)
        return listed[(listed @ cost).argmin()]

    learner = ol.RFTL(ol.ActionSet(cp.Variable(12), oracle=oracle), R)
    calls.clear()
    costs = rng.normal(-rng.uniform(1, 2, 12), 1, (40, 12))
    run = ol.play(learner, costs)
    assert len(calls) <= 100 + 2.5 * 40
    assert run.best_loss == pytest.approx((listed @ costs.sum(axis=0)).min())
    assert run.regret <= run.bound


def test_features_choose_among_allowed_points():
    rng = np.random.default_rng(9)
    K, listed = knapsack(rng)
    features = rng.normal(size=(25, 8, 1))
    run = ol.play(ol.Contextual(K, E, seed=1), features[..., 0], features=features)
    check(run, listed)
    assert np.sum(run.losses[15:]) <= 0.9 * (features[15:, :, 0] @ listed.T).min(axis=1).sum()


def test_the_certificate_refuses_a_draw_that_is_not_allowed(monkeypatch):
    monkeypatch.setattr(IntegerOracle, "_checked", lambda self, z, cost: z * (1 - 1e-12))
    with pytest.raises(ol.SolveError, match="not a whole number"):
        ol.RFTL(choice(3), E).predict()
