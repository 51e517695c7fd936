"""Switching follows any learner, and its regret with fees grows more slowly than the rounds."""

import numpy as np
import pytest

import olcvx as ol

K = ol.box(0, 1)
INNER = {
    "rftl": lambda: ol.RFTL(K, ol.euclidean),
    "descent": lambda: ol.GradientDescent(K),
    "adagrad": lambda: ol.AdaGrad(K),
    "newton": lambda: ol.OnlineNewtonStep(K),
    "ftl": lambda: ol.FTL(K),
    "parameter-free": lambda: ol.ParameterFree(K),
    "tracking": lambda: ol.Tracking(K, ol.euclidean),
}


@pytest.mark.parametrize("name", INNER)
@pytest.mark.parametrize("loss", [-1, ol.SquaredDistance(0.7)], ids=["linear", "squared"])
def test_a_steady_loss_is_worth_a_dear_move(name, loss):
    run = ol.play(ol.Switching(INNER[name](), cost=5), [loss] * 70)
    assert run.regret <= 15 and run.regret - run.regret_curve[49] <= 0.5
    assert run.bound is None or run.regret <= run.bound


def test_catching_up_keeps_to_the_limit():
    run = ol.play(ol.Switching(ol.GradientDescent(K), cost=5, limit=0.3), [-1] * 30)
    assert np.diff(run.actions).max() <= 0.3 + 1e-12 and run.actions[-1] == pytest.approx(1)


def test_a_learner_that_never_settles_is_chased_less_and_less():
    costs = np.where(np.arange(600) // 8 % 2, 1, -1)
    ensemble = ol.Switching(ol.Ensemble([ol.RFTL(K, ol.euclidean, forgetting=0.5)]), cost=2)
    moves = np.abs(np.diff(ol.play(ensemble, costs).actions))
    assert moves[300:].sum() <= 0.6 * moves[:300].sum()
