"""Sleepers get exactly 0, may have NaN for data, and on the simplex each has its own bound."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol

NAN = np.nan
INNER = {
    "entropy": lambda K: ol.RFTL(K, ol.entropy),
    "euclidean": lambda K: ol.RFTL(K, ol.euclidean),
    "barrier": lambda K: ol.RFTL(K, ol.log_barrier, eta=1),
    "greedy": ol.GradientDescent,
    "adagrad": ol.AdaGrad,
    "ftl": ol.FTL,
    "tracking": lambda K: ol.Tracking(K, ol.entropy),
}


def wakings(rng, rounds, n, least=1):
    awake = rng.random((rounds, n)) < 0.5
    for row in awake:
        row[rng.permutation(n)[:least]] = True
    return awake


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", INNER)
def test_the_bound_to_each_expert_holds_over_its_waking_rounds(name, seed):
    rng = np.random.default_rng([seed, len(name)])
    awake = wakings(rng, 24, 4)
    table = np.where(awake, (rng.normal(size=(24, 4)) + rng.normal(size=4)) * 10.0**seed, NAN)
    losses = [ol.Squared(row, 0.5) for row in table] if seed else table
    run = ol.play(ol.Sleeping(INNER[name](ol.simplex(4))), losses, awake=awake, delay=2 * seed)
    assert not run.actions[~awake].any() and run.actions.min() >= -1e-12
    assert_allclose(run.actions.sum(axis=1), 1)
    scores = np.nansum(run.actions * table, axis=1)
    paid, own = ((scores - 0.5) ** 2, (table - 0.5) ** 2) if seed else (scores, table)
    assert_allclose(run.losses, paid)
    for i, expert in enumerate(np.eye(4)):
        regret = (paid - own[:, i])[awake[:, i]].sum()
        assert run.regret_against(expert) == pytest.approx(regret)
        assert regret <= run.bound_against(expert)
    assert run.regret <= run.bound


def test_it_is_the_textbook_rule_at_a_fixed_rate():
    rng = np.random.default_rng(0)
    awake, costs, weights, actions = wakings(rng, 30, 5), rng.random((30, 5)), np.ones(5), []
    for row, cost in zip(awake, costs, strict=True):
        actions.append(weights * row / (weights @ row))
        weights = weights * np.exp(0.7 * row * (actions[-1] @ cost - cost))
    run = ol.play(ol.Sleeping(ol.MultiplicativeUpdates(5, 0.7)), costs, awake=awake)
    assert_allclose(run.actions, actions, atol=1e-12)


def test_when_those_awake_all_have_weight_0_the_better_one_is_played():
    learner = ol.Sleeping(ol.RFTL(ol.simplex(3), ol.euclidean, eta=1))
    learner.update([0, 5, 9])
    assert learner.predict([False, True, True]).tolist() == [0, 1, 0]


SETS = {
    "capped": lambda x: [x >= 0, x <= 0.5, cp.sum(x) == 1],
    "packing": lambda x: [x >= 0, np.arange(1, 6) @ x <= 2],
    "ball": lambda x: [cp.norm(x) <= 1],
    "off centre": lambda x: [cp.norm(x - 0.2) <= 1],
    "long and short": lambda x: [cp.sum(x) == 1, cp.norm1(x) <= 2],
}


@pytest.mark.parametrize("name", SETS)
def test_on_other_sets_the_step_holds_the_sleepers_at_0(name):
    rng, x = np.random.default_rng(3), cp.Variable(5)
    K, past = ol.ActionSet(x, SETS[name](x)), rng.normal(size=5) - 0.5
    learner = ol.Sleeping(ol.RFTL(K, ol.euclidean, eta=0.5, prior=past))
    awake = wakings(rng, 4, 5, least=3)
    for row in awake:
        rules = [*K.constraints, cp.multiply(~row, x) == 0]
        least = cp.Problem(cp.Minimize(past @ x + cp.sum_squares(x)), rules).solve(cp.CLARABEL)
        action = learner.predict(row)
        assert K.contains(action) and not action[~row].any()
        assert past @ action + action @ action == pytest.approx(least, abs=1e-6)
    run = ol.play(learner, np.where(awake, rng.normal(size=(4, 5)), NAN), awake=awake)
    assert run.bound is None and np.isfinite(run.regret)


def test_a_cost_that_all_in_a_group_pay_does_not_favour_its_sleepers():
    rng, x = np.random.default_rng(4), cp.Variable(6, nonneg=True)
    K = ol.ActionSet(x, [cp.sum(x[:3]) == 1, cp.sum(x[3:]) == 2])
    awake = np.hstack([wakings(rng, 12, 3), wakings(rng, 12, 3)])
    costs = np.where(awake, rng.random((12, 6)), NAN)
    plain, shifted = (
        ol.play(ol.Sleeping(ol.RFTL(K, ol.entropy, eta=1)), costs + shift, awake=awake).actions
        for shift in (0, np.repeat([50, -20], 3))
    )
    assert_allclose(plain, shifted, atol=1e-7)


@pytest.mark.parametrize("as_expression", [False, True])
def test_any_loss_is_compared_over_the_waking_rounds(as_expression):
    rng, K = np.random.default_rng(5), ol.simplex(3)
    awake, targets = wakings(rng, 10, 3), rng.random((10, 3))
    losses = [cp.norm(K.x - y) if as_expression else ol.SquaredDistance(y) for y in targets]
    run = ol.play(ol.Sleeping(ol.RFTL(K, ol.entropy)), losses, awake=awake)
    u, power = cp.Variable(3, nonneg=True), 1 if as_expression else 2
    total = sum(
        cp.norm(cp.multiply(row, u) + (~row @ u) * x - y) ** power
        for row, x, y in zip(awake, run.actions, targets, strict=True)
    )
    best = cp.Problem(cp.Minimize(total), [cp.sum(u) == 1]).solve(cp.CLARABEL)
    assert run.best_loss == pytest.approx(best, abs=1e-6) and run.regret <= run.bound


def test_labels_put_awake_and_the_losses_in_one_order():
    costs = pd.DataFrame({"a": [0, NAN, 1], "b": [1, 1, NAN], "c": [NAN, 0, 2]})
    runs = [
        ol.play(ol.Sleeping(ol.MultiplicativeUpdates(3, 1)), table, awake=costs.notna())
        for table in (costs, costs[["c", "a", "b"]])
    ]
    pd.testing.assert_frame_equal(*(run.to_frame() for run in runs))
    assert runs[1].learner.predict(pd.Series({"b": 1, "a": 0, "c": 0}), labels=True)["b"] == 1


def test_it_follows_a_parameter_and_survives_a_sleeper_who_holds_everything():
    x, cap = cp.Variable(3, nonneg=True), cp.Parameter(value=1.0)
    inner = ol.RFTL(ol.ActionSet(x, [cp.sum(x) <= cap]), ol.euclidean, 1, prior=[-9, -1, 0])
    learner = ol.Sleeping(inner)
    assert_allclose(learner.predict([0, 1, 1]), [0, 1, 0], atol=1e-9)
    cap.value = 0.5
    assert_allclose(learner.predict(), [0, 0.5, 0], atol=1e-9)
    learner.update(ol.LogWealth([NAN, 1.1, 0.9]))
    assert_allclose(learner.predict(), [0.5, 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    "act, cause",
    [
        (lambda learner: learner.predict([False] * 3), "Nobody is awake"),
        (lambda learner: learner.predict([0, 1, 2]), "True or False"),
        (lambda learner: learner.predict({0, 2}), "True or False"),
        (lambda learner: learner.predict([True, True]), "awake has shape"),
        (lambda learner: learner.predict([True, None, True]), "awake has NaN"),
        (lambda learner: learner.predict([True, False, False]), "No point of K"),
        (lambda learner: learner.update([NAN, 1, 1]), "entry 0, which is awake"),
        (lambda learner: learner.update(ol.Squared([1, NAN, NAN], 0)), "entry 1, which is awake"),
        (lambda learner: learner.update([1, 1, np.inf]), "inf"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(act, cause):
    K = ol.simplex(3)
    learner = ol.Sleeping(ol.RFTL(K.where(K.x <= 0.6), ol.entropy))
    before = learner.predict([True, True, False])
    with pytest.raises(ol.InputError, match=f"Round 1: .*{cause}"):
        act(learner)
    assert learner.rounds == learner.inner.rounds == 0 and (learner.predict() == before).all()
    learner.update([0, 1, NAN])


# Each set has room for the last entry at first, and the costs press on its constraints.
RESTS = {
    "capped": (lambda x: [x >= 0, x <= 0.6, cp.sum(x) == 1], [1, 1.2, 1.4]),
    "two of four": (lambda x: [x >= 0, x <= 1, cp.sum(x) == 2], [1, 1.2, 3]),
    "packing": (lambda x: [x >= 0, [1, 2, 1, 2] @ x <= 1], [-1, -1.2, -0.5]),
    "two groups": (lambda x: [x >= 0, cp.sum(x) == 1, x[0] + x[1] <= 0.6], [1, 1.2, 1.4]),
    "ball": (lambda x: [cp.norm(x) <= 1], [-1, -1.2, 0.5]),
    "long and short": (lambda x: [cp.sum(x) == 1, cp.norm1(x) <= 2], [1, 1.2, 1.4]),
}


@pytest.mark.parametrize("name", RESTS)
def test_on_any_set_an_entry_wakes_with_its_old_share(name):
    x, (rules, costs) = cp.Variable(4), RESTS[name]
    K, prior = ol.ActionSet(x, rules(x)), [-1, -1, -1, -1.2]
    learner, shares = ol.Sleeping(ol.RFTL(K, ol.euclidean, eta=0.5, prior=prior)), []
    before = learner.predict()[3]
    for rounds in (20, 60):
        ol.play(learner, [[*costs, NAN]] * rounds, awake=[[1, 1, 1, 0]] * rounds)
        shares.append(learner.predict()[3])
    assert shares == pytest.approx([before] * 2, rel=0.1) and before > 0.1
    ol.play(learner, [[*costs, 3.5]] * 5)
    assert learner.predict()[3] < before - 0.05


def test_a_newcomer_that_sleeps_at_0_is_not_left_behind():
    x = cp.Variable(3, nonneg=True)
    K, shares = ol.ActionSet(x, [cp.sum(x) <= 1]), []
    for rounds in (15, 90):
        learner = ol.Sleeping(ol.RFTL(K, ol.euclidean))
        ol.play(learner, [[-1, -0.5, NAN]] * rounds, awake=[[1, 1, 0]] * rounds)
        shares.append(ol.play(learner, [[-1, -0.5, -1.5]] * 10).actions[:, 2])
    assert_allclose(shares[0], shares[1], atol=1e-6)
    assert shares[1][-1] > 0.5


def test_a_weight_that_rounding_left_is_not_rescaled():
    class Rounded(ol.Learner):
        def next_action(self):
            return [1e-17, 0, 1]

    assert_allclose(ol.Sleeping(Rounded(ol.simplex(3))).predict([1, 1, 0]), [0.5, 0.5, 0])
