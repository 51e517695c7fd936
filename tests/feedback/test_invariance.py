"""Offsets, units, rounding and one huge loss change nothing that they should not."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.feedback.stacks import failures


@pytest.mark.parametrize("seed", range(8))
def test_offsets_units_and_saving_change_no_action_of_a_random_stack(seed):
    assert not list(failures(seed))


def polls(kind):
    def late_error(outlier):
        rng = np.random.default_rng(0)
        truth = rng.normal(size=160)
        forecasts = truth[:, None] + rng.normal(size=(160, 4)) * [0.5, 1, 4, 8]
        targets = np.where(np.arange(160) == outlier, 1e4, truth)
        run = ol.play(kind(ol.simplex(4)), map(ol.Squared, forecasts, targets))
        assert run.bound is None or run.regret <= run.bound
        return np.std(((run.actions * forecasts).sum(axis=1) - truth)[-60:])

    return late_error


def regression(outlier):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(300, 3))
    truth = features @ [30, -20, 5] + 5 * rng.normal(size=300)
    targets = np.where(np.arange(300) == outlier, 1e5, truth)
    learner = ol.ParameterFree(ol.box(np.full(3, -np.inf), np.inf))
    run = ol.play(learner, map(ol.Squared, features, targets))
    return np.std(((run.actions * features).sum(axis=1) - truth)[-100:])


def bandit(outlier):
    learner, costs = ol.Bandit(ol.simplex(3), seed=0), []
    for t in range(400):
        costs.append(learner.predict() @ [1, 2, 3])
        learner.update(1e4 if t == outlier else costs[-1])
    return np.mean(costs[-100:])


def bidding(outlier):
    """The value that is won late in the run, as a cost."""
    rng = np.random.default_rng(2)
    values, prices = rng.uniform(0.2, 1, (2, 1, 5)) * rng.uniform(0.5, 1.5, (2, 200, 5))
    learner = ol.Budgeted(ol.RFTL(ol.box(np.zeros(5), 1), ol.euclidean), budget=1)
    factors = np.where(np.arange(200) == outlier, 1e4, 1)[:, None]
    bids = ol.play(learner, -values * factors, spends=prices).actions
    assert abs(learner.overspend) <= 0.05 * 200
    return 1 / (values * bids)[-80:].sum()


STREAMS = {
    "tracking": polls(lambda K: ol.Tracking(K, ol.entropy)),
    "ensemble": polls(lambda K: ol.Ensemble([ol.RFTL(K, ol.entropy, 1e-9), ol.AdaGrad(K)])),
    "parameter-free": regression,
    "bandit": bandit,
    "budgeted": bidding,
}


@pytest.mark.parametrize("name", STREAMS)
def test_one_huge_loss_gives_one_warning_and_little_harm(name):
    with warnings.catch_warnings(action="error"):
        clean = STREAMS[name](None)
    for outlier in (0, 3, 40):
        with pytest.warns(ol.OlcvxWarning, match="steep") as caught:
            assert STREAMS[name](outlier) <= 1.15 * clean
        assert len(caught) == 1


def test_members_that_rounding_tells_apart_are_tied():
    class Still(ol.Learner):
        def next_action(self):
            return self.point

        def learn(self, gradient):
            pass

    K = ol.box(-1, 1)
    members = Still(K), Still(K)
    members[0].point, members[1].point = [0.0], [1e-21]
    learner = ol.Ensemble(members)
    learner.update(1)
    assert_allclose(learner.shares, 0.5)


@pytest.mark.parametrize("cost", [[0, 1], [0, 0]])
def test_a_short_memory_of_equal_costs_raises_no_numpy_warning(cost):
    learner = ol.RFTL(
        ol.simplex(2), ol.entropy, forgetting=0.01
    )  # as Tracking's voters, but sooner
    with warnings.catch_warnings(action="error"):
        run = ol.play(learner, [[0, 1]] + [cost] * 158 + [[1, 0]] * 2)
    assert run.actions[-1, 1] > 0.5


@pytest.mark.parametrize(
    "kind", [ol.Ensemble, lambda members: ol.Tracking(members[0].K, ol.euclidean)]
)
def test_a_member_outside_the_domain_of_a_loss_does_not_stop_the_mix(kind):
    K = ol.simplex(2)
    learner = kind([ol.GradientDescent(K, 10), ol.RFTL(K, ol.entropy, 0.1)])
    ratios = [[1.2, 1], [1, 1.3], [1.2, 1], [1.2, 1], [0, 1], [1, 1.1]]
    run = ol.play(learner, map(ol.LogWealth, ratios))
    assert learner.rounds == 6 and run.regret <= run.bound
