"""Tracking follows a moving best action, costs little when none moves, and keeps its bounds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.learners.games import least_total, random_losses, random_points, random_set


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_hold_on_random_sets_and_streams(seed):
    rng = np.random.default_rng(seed)
    K, losses = random_set(rng)[0], random_losses(rng, 18)
    run = ol.play(ol.Tracking(K, [ol.euclidean, ol.entropy][seed % 2]), losses, delay=seed // 2)
    assert run.best_loss == pytest.approx(least_total(K, losses), rel=1e-5, abs=1e-6)
    assert (run.regret_curve <= run.bound_curve).all()
    path = np.repeat(random_points(rng, K, 3), 6, axis=0)
    path = path.clip(0)  # entropy has no value at a projection's -1e-12
    assert run.regret_against(path) <= run.bound_against(path)


def test_it_follows_a_leader_that_changes_and_barely_pays_when_none_does():
    rng, K = np.random.default_rng(0), ol.simplex(6)
    still = rng.random((300, 6)) + np.linspace(0, 0.3, 6)
    moving = rng.random((300, 6)) - 0.5 * np.eye(6)[np.arange(300) // 50]
    plain, tracking = (
        [ol.play(kind(K, ol.entropy), costs).total_loss for costs in (still, moving)]
        for kind in (ol.RFTL, ol.Tracking)
    )
    assert tracking[0] <= 1.01 * plain[0] and tracking[1] <= 0.4 * plain[1]


def test_the_unit_of_the_losses_changes_nothing():
    costs = np.random.default_rng(1).normal(size=(25, 3))
    runs = [ol.play(ol.Tracking(ol.simplex(3), ol.entropy), unit * costs) for unit in (1e-7, 1e9)]
    assert_allclose(runs[0].actions, runs[1].actions, atol=1e-6)


@pytest.mark.parametrize("R", [ol.entropy, ol.euclidean])
def test_it_matches_the_best_fixed_mix_of_the_electricity_forecasts(shared_data, R):
    forecasts = pd.read_csv(shared_data / "experts" / "experts.csv").to_numpy()
    load = pd.read_csv(shared_data / "experts" / "targets.csv")["x"].to_numpy()
    run = ol.play(ol.Tracking(ol.simplex(3), R), map(ol.Squared, forecasts, load))
    assert np.sqrt(np.mean(((run.actions * forecasts).sum(axis=1) - load) ** 2)) <= 1.005 * 1442.4


def test_under_entropy_the_bound_to_a_sequence_barely_grows():
    bounds = []
    for rounds in (100, 400):
        path = np.repeat(np.eye(2), rounds // 2, axis=0)
        run = ol.play(ol.Tracking(ol.simplex(2), ol.entropy), 1 - path)
        bounds.append(run.bound_against(path))
        assert run.regret_against(path) <= bounds[-1]
    assert bounds[1] <= 2 * bounds[0]
