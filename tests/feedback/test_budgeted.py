"""Budgeted keeps its budgets over a run, and compares with the best action within them."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import olcvx as ol
from benchmarks.feedback import short_run
from tests.learners.games import LEARNERS, random_losses, random_points, random_set


def bidder(budget, n=6):
    return ol.Budgeted(ol.RFTL(ol.box(np.zeros(n), 1), ol.euclidean), budget=budget)


def auctions(rng, rounds, tables=2):
    return rng.uniform(0.2, 1, (tables, 1, 6)) * rng.uniform(0.5, 1.5, (tables, rounds, 6))


@pytest.mark.parametrize("budgets, delay", [([1.0], 0), ([1.2, 0.9], 0), ([1.0], 5)])
def test_it_earns_what_the_best_fixed_bid_does_within_budget(budgets, delay):
    values, *prices = auctions(np.random.default_rng(delay), 1000, 1 + len(budgets))
    run = ol.play(bidder(budgets), -values, spends=np.stack(prices, axis=1), delay=delay)
    best = linprog(-values.sum(axis=0), np.mean(prices, axis=1), budgets, bounds=(0, 1)).fun
    spent = (prices * run.actions).sum(axis=(1, 2))
    assert run.best_loss == pytest.approx(best) and "within budget" in run.comparator
    assert run.total_loss <= 0.97 * best and (spent <= 1.02 * 1000 * np.array(budgets)).all()
    assert_allclose(run.learner.overspend, spent - 1000 * np.array(budgets), atol=1e-9)


def test_the_units_of_money_and_of_value_change_nothing():
    values, prices = auctions(np.random.default_rng(0), 40)
    plain, scaled = (
        ol.play(bidder(money), -value * values, spends=money * prices)
        for money, value in [(1, 1), (1e8, 1e-6)]
    )
    assert_allclose(plain.actions, scaled.actions, atol=1e-7)
    assert scaled.regret == pytest.approx(1e-6 * plain.regret)


def test_a_budget_that_never_binds_changes_no_action():
    values, prices = auctions(np.random.default_rng(1), 30)
    run = ol.play(bidder(99), -values, spends=prices)
    assert_allclose(run.actions, ol.play(bidder(99).inner, -values).actions)
    assert run.learner.price == 0 > run.learner.overspend


VARIANTS = ("schedule", "greedy-entropy", "adagrad-lazy")
INNER = {name: make for name, make in LEARNERS.items() if name not in VARIANTS} | {
    "tracking": lambda K: ol.Tracking(K, ol.euclidean),
    "barrier": lambda K: ol.RFTL(K, ol.log_barrier, eta=1),
}


@pytest.mark.parametrize("name", INNER)
def test_the_bound_holds_on_random_sets_and_streams(name):
    rng = np.random.default_rng(list(INNER).index(name))
    K, losses, delays = random_set(rng)[0], random_losses(rng, 14), rng.integers(0, 3, 15)
    spends = [[rng.random(3), ol.SquaredDistance(rng.random(3))] for _ in losses]
    runs = [
        ol.play(
            ol.Budgeted(INNER[name](K), budget=[0.5, 0.5]),
            losses,
            spends=spends,
            delay=lambda t: int(delays[t]),
            keep=keep,
        )
        for keep in (True, False)
    ]
    assert (runs[0].regret_curve <= runs[0].bound_curve).all()
    assert (runs[0].regret, runs[0].bound) == pytest.approx((runs[1].regret, runs[1].bound))
    path = random_points(rng, K, 14)
    assert runs[0].regret_against(path[0]) <= runs[0].bound_against(path[0])
    if name in ("greedy", "tracking"):
        assert runs[0].regret_against(path) <= runs[0].bound_against(path)
        assert (part := runs[0].between(4, 11)).regret <= part.bound


def test_the_bound_charges_a_comparator_for_breaking_the_budget():
    run = ol.play(bidder(0.2, 1), [[-1]] * 200, spends=[[1]] * 200)
    assert run.bound < 15 < 150 < run.regret_against([1]) <= run.bound_against([1])
    assert run.audit(against=[1]).steps[-1].value == run.bound_against([1])


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_named_budgets_take_their_spends_by_name(kind, tmp_path):
    values, cash, carbon = auctions(np.random.default_rng(2), 20, 3)
    listed = ol.play(bidder([1, 0.4]), -values, spends=zip(cash, carbon, strict=True))
    tables = [pd.DataFrame(pair, ["carbon", "cash"]) for pair in zip(carbon, cash, strict=True)]
    for spends in ({"carbon": carbon, "cash": cash}, map(pd.DataFrame.copy, tables)):
        learner = bidder(kind({"cash": 1, "carbon": 0.4}))
        assert_allclose(ol.play(learner, -values, spends=spends).actions, listed.actions)
        assert learner.overspend["carbon"] == listed.learner.overspend[1]
    learner.save(tmp_path / "state")
    with pytest.raises(ol.InputError, match="the budgets' names"):
        bidder({"carbon": 0.4, "cash": 1}).load(tmp_path / "state")


def test_a_curved_spend_given_as_an_expression():
    K = ol.box([0, 0], 2)
    learner = ol.Budgeted(ol.RFTL(K, ol.euclidean), budget=1)
    run = ol.play(learner, [[-3, -4]] * 300, spends=[cp.sum_squares(K.x)] * 300)
    assert_allclose(run.best_action, [0.6, 0.8], atol=1e-4)
    assert_allclose(run.actions[-50:].mean(axis=0), [0.6, 0.8], atol=0.03)


def test_a_floor_is_met_from_a_start_where_the_loss_is_flat():
    learner = ol.Budgeted(ol.RFTL(ol.ball(2, 5), ol.euclidean), budget=-2)
    run = ol.play(learner, [ol.SquaredDistance([0, 0])] * 300, spends=[[-1, -1]] * 300)
    assert_allclose(run.actions[-50:].mean(axis=0), [1, 1], atol=0.05)


@pytest.mark.parametrize(
    "budget, spend", [(0.9, [1, 2]), ([0.3, 0.3], np.eye(2)), (0.1, ol.SquaredDistance([1, 1]))]
)
def test_a_budget_that_no_action_can_keep_gets_one_warning(budget, spend):
    learner = ol.Budgeted(ol.RFTL(ol.simplex(2), ol.entropy), budget=budget)
    with pytest.warns(ol.OlcvxWarning, match="No action in K would have kept") as caught:
        run = ol.play(learner, [[1, 0]] * 70, spends=[spend] * 70)
    assert len(caught) == 1 and "no action keeps the budget" in run.comparator
    assert run.regret <= run.bound


def test_a_spend_given_to_defer_counts_at_once_and_survives_save(tmp_path):
    saved, loaded = bidder(0.5, 2), bidder(0.5, 2)
    saved.update([-1, -1], spend=[1, 1])
    x = saved.predict()
    overspend = 0 + x @ [1, 2] + x.sum() ** 2 - 3 * 0.5
    ticket, lost = saved.defer(spend=[1, 2]), saved.defer(ol.Squared([1, 1], 0))
    assert x.all() and saved.overspend == pytest.approx(overspend)
    saved.save(tmp_path / "state")
    loaded.load(tmp_path / "state")
    for learner in (saved, loaded):
        with pytest.raises(ol.InputError, match="given to defer already"):
            learner.update([-1, 0], spend=[1, 2], ticket=ticket)
        learner.update([-1, 0], ticket=ticket)
        learner.cancel(lost)
        assert learner.overspend == pytest.approx(overspend)
    assert_allclose(saved.predict(), loaded.predict(), atol=1e-9)


def test_the_budget_may_be_a_parameter_and_the_spends_have_labels():
    budget = cp.Parameter(value=0.5)
    learner = ol.Budgeted(ol.GradientDescent(ol.box([0, 0], 1)), budget=budget)
    values = pd.DataFrame({"a": [-2] * 200, "b": -1})
    prices = pd.DataFrame({"b": [4] * 200, "a": 1})
    for budget.value, best in [(0.5, [0.5, 0]), (3.0, [1, 0.5])]:
        run = ol.play(learner, values, spends=prices)
        assert_allclose(run.to_frame()[["a", "b"]].mean(), best, atol=0.05)
        assert_allclose(run.best_action, best, atol=1e-6)


@pytest.mark.parametrize(
    "budget, spend, cause",
    [
        (1, None, "spend is missing"),
        (1, 3.5, "The spend has shape.*not the sum paid"),
        (1, [1, np.nan], "The spend has NaN"),
        ([1, 2], [[1, 1]], "each of 2 budgets; got 1"),
        ([1, 2], [[1, 1], None], "each of 2 budgets; got 1"),
        ([1, 2], [[1, 1], [1]], r"spend\[1\] has shape"),
        ({"a": 1, "b": 2}, {"a": [1, 1]}, r"names \['a'\], but the budgets are \['a', 'b'\]"),
        ({"a": 1, "b": 2}, {"a": [1, 1], "b": [1]}, r"spend\['b'\] has shape"),
    ],
)
def test_a_bad_spend_is_named_and_changes_nothing(budget, spend, cause):
    learner = bidder(budget, 2)
    with pytest.raises(ol.InputError, match=f"Round 1: .*{cause}"):
        learner.update([-1, -1], spend=spend)
    assert learner.rounds == learner.inner.rounds == 0 and not pd.Series(learner.overspend).any()


@pytest.mark.parametrize(
    "budget", [np.nan, np.inf, [], "9", None, [[1, 2]], {}, {"a": [1, 2]}, cp.Variable()]
)
def test_a_budget_that_is_no_number_is_refused(budget):
    with pytest.raises(ol.DeclarationError, match="budget must be a finite number"):
        bidder(budget)


@pytest.mark.parametrize("rounds, share, delay", [(30, 0.05, 0), (30, 0.25, 7), (60, 0.05, 7)])
def test_a_short_run_keeps_its_budget_and_earns_what_the_plain_rule_does(rounds, share, delay):
    own, plain, overspend = np.mean([short_run(s, rounds, share, delay) for s in range(5)], axis=0)
    assert overspend <= 0.05 and own >= 0.9 * plain


def test_a_hint_is_never_asked_for_early_or_replaced():
    values, prices = auctions(np.random.default_rng(3), 12)
    asked = []
    inner = ol.RFTL(ol.box(np.zeros(6), 1), ol.euclidean, hints=lambda t: asked.append(t))
    ol.play(ol.Budgeted(inner, budget=0.3), -values, spends=prices, delay=2)
    assert asked == list(range(1, 13))


def test_a_state_goes_on_alike_after_a_cap_has_moved(tmp_path):
    x, cap = cp.Variable(6, nonneg=True), cp.Parameter(value=1.0)

    def declared():
        K = ol.ActionSet(x, [x[:3] <= cap, x[3:] <= 1])
        return ol.Budgeted(ol.RFTL(K, ol.euclidean), budget=1)

    (values, prices), saved = auctions(np.random.default_rng(4), 20), declared()
    for cap.value in (1.0, 8.0):
        ol.play(saved, -values[:5], spends=prices[:5])
    saved.save(tmp_path / "state")
    (loaded := declared()).load(tmp_path / "state")
    runs = [ol.play(learner, -values, spends=prices) for learner in (saved, loaded)]
    assert_allclose(runs[0].actions, runs[1].actions, atol=1e-7)


def test_a_state_is_refused_under_another_budget(tmp_path):
    bidder(1).save(tmp_path / "state")
    with pytest.raises(ol.InputError, match="the budget"):
        bidder(2).load(tmp_path / "state")
