"""The learners for real feedback combine, say why where they do not, and fit the other tools."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.learners.games import random_costs

K = ol.simplex(3)
RNG = np.random.default_rng(0)
COSTS = pd.DataFrame(RNG.random((12, 3)) - [0.3, 0, 0], columns=list("abc"))
SPENDS = pd.DataFrame(RNG.random((12, 3)) + [1, 0, 0], columns=list("abc"))
AWAKE = pd.DataFrame(RNG.random((12, 3)) < [0.7, 0.7, 1], columns=list("abc"))


def plain():
    return ol.RFTL(K, ol.entropy)


def everything():
    return ol.Budgeted(ol.Sleeping(ol.Tracking(K, ol.entropy)), budget=0.7)


LEARNERS = {
    "tracking": (lambda: ol.Tracking(K, ol.entropy), {}),
    "sleeping": (lambda: ol.Sleeping(plain()), {"awake": AWAKE}),
    "budgeted": (lambda: ol.Budgeted(plain(), budget=0.7), {"spends": SPENDS}),
    "bandit": (lambda: ol.Bandit(K, 0), {}),
    "parameter-free": (lambda: ol.ParameterFree(K), {}),
    "everything": (everything, {"awake": AWAKE, "spends": SPENDS}),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_compare_labels_and_plots(name):
    make, options = LEARNERS[name]
    run = ol.play(make(), COSTS, delay=1, **options)
    table = ol.compare({"it": make()}, COSTS, delay=1, awake=AWAKE, spends=SPENDS).table
    assert table.regret[0] == pytest.approx(run.regret)
    assert list(run.learner.predict(labels=True).index) == list(run.to_frame())[:3] == list("abc")
    for draw in (ol.plot_regret, ol.plot_weights, ol.plot_path):
        assert draw(run).has_data()
    plt.close("all")


def test_tracking_under_a_budget_with_sleepers_and_late_losses(tmp_path):
    costs, spends = COSTS.where(AWAKE), SPENDS.where(AWAKE)[["c", "a", "b"]]
    run = ol.play(everything(), costs, awake=AWAKE, spends=spends, delay=2)
    assert not run.actions[~AWAKE].any() and run.regret <= run.bound
    assert run.learner.overspend == pytest.approx((SPENDS * run.actions).sum().sum() - 12 * 0.7)

    learner = everything()
    for t in range(12):
        assert_allclose(learner.predict(AWAKE.iloc[t]), run.actions[t], atol=1e-9)
        learner.defer()
        if t == 5:
            learner.save(tmp_path / "state")
            (learner := everything()).load(tmp_path / "state")
        if t >= 2:
            learner.update(costs.iloc[t - 2], spend=spends.iloc[t - 2], ticket=t - 1)


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_holds_under_a_budget_with_sleepers_and_late_losses(seed):
    rng = np.random.default_rng(seed)
    awake, delays = rng.random((20, 3)).argsort() < 2, rng.integers(0, 4, 21)
    costs, spends = random_costs(rng, 20), rng.random((20, 3))
    learner = ol.Budgeted(ol.Sleeping([plain(), ol.GradientDescent(K)][seed % 2]), budget=0.5)
    run = ol.play(learner, costs, awake=awake, spends=spends, delay=lambda t: int(delays[t]))
    gaps = (run.actions * costs).sum(axis=1)[:, None] - costs
    assert ((gaps * awake).sum(axis=0) <= [run.bound_against(u) for u in np.eye(3)]).all()
    assert (run.regret_curve <= run.bound_curve).all()


def test_a_budget_leaves_switching_its_limit_and_its_cost():
    learner = ol.Budgeted(ol.Switching(plain(), cost=0.01, limit=0.2), budget=0.7)
    run = ol.play(learner, COSTS, spends=SPENDS)
    moves = np.abs(np.diff(run.actions, axis=0)).sum(axis=1)
    assert moves.max() <= 0.2 + 1e-9
    assert run.total_loss == pytest.approx((COSTS * run.actions).sum().sum() + moves.sum() / 100)


OUTER = {
    "Ensemble": lambda inner: ol.Ensemble([inner]),
    "Switching": lambda inner: ol.Switching(inner, limit=0.1),
    "Sleeping": ol.Sleeping,
    "Budgeted": lambda inner: ol.Budgeted(inner, budget=1),
}


@pytest.mark.parametrize("outer", OUTER)
@pytest.mark.parametrize(
    "inner, reason",
    [("bandit", "its own action cost"), ("budgeted", "each round's spend"), ("sleeping", "awake")],
)
def test_what_does_not_combine_says_why(outer, inner, reason):
    if (outer, inner) == ("Budgeted", "sleeping"):
        with pytest.raises(ol.DeclarationError, match=r"Use ol.Sleeping\(learner"):
            ol.play(OUTER[outer](plain()), COSTS, awake=AWAKE, spends=SPENDS)
        with pytest.raises(ol.DeclarationError, match="drops to 0 at once"):
            ol.Sleeping(OUTER["Switching"](plain()))
        return
    with pytest.raises(ol.DeclarationError, match=reason):
        OUTER[outer](LEARNERS[inner][0]())


def test_tables_with_nullable_columns_read_as_plain_ones():
    tables = COSTS.where(AWAKE), AWAKE, SPENDS.where(AWAKE)
    runs = [
        ol.play(ol.Budgeted(ol.Sleeping(plain()), budget=0.7), costs, awake=awake, spends=spends)
        for costs, awake, spends in (tables, map(pd.DataFrame.convert_dtypes, tables))
    ]
    assert_allclose(runs[0].actions, runs[1].actions)


@pytest.mark.parametrize("costs", [COSTS[::-1], COSTS[4:]])
@pytest.mark.parametrize("name", ["sleeping", "budgeted"])
def test_rows_that_are_out_of_step_with_the_losses_are_refused(name, costs):
    make, options = LEARNERS[name]
    with pytest.raises(ol.InputError, match="has the losses' rounds in other rows"):
        ol.play(make(), costs, **options)


ADAPTED = {
    "tracking": lambda K: ol.Tracking(K, ol.entropy),
    "sleeping": lambda K: ol.Sleeping(ol.RFTL(K, ol.entropy)),
    "switching": lambda K: ol.Switching(ol.RFTL(K, ol.entropy), cost=0.1),
    "budgeted": lambda K: ol.Budgeted(ol.RFTL(K, ol.entropy), budget=0.7),
    "parameter-free": ol.ParameterFree,
    "bandit": lambda K: ol.Bandit(K, 0),
}


@pytest.mark.parametrize("name", ADAPTED)
def test_what_was_learned_carries_over_to_a_larger_set(name, tmp_path):
    def play(learner, costs, rounds):
        spends = {"spends": [0.5 + 0 * costs] * rounds} if name == "budgeted" else {}
        return ol.play(learner, [costs] * rounds, **spends)

    saved, loaded = ADAPTED[name](K), ADAPTED[name](ol.simplex(4))
    play(saved, pd.Series({"a": 0, "b": 1, "c": 1}), 150 if name == "bandit" else 12)
    saved.save(tmp_path / "state")
    loaded.load(tmp_path / "state", adapt=True, labels=list("cdab"))
    run = play(loaded, pd.Series({"a": 0, "b": 1, "c": 1, "d": 2}), 10)
    assert run.actions[0, 2] > 2 * run.actions[0, [0, 3]].max() and run.actions[-1, 2] > 0.6
    assert run.bound is None or run.regret <= run.bound
