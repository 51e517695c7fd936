"""Published results, through the public names alone. docs/choosing.md gives the sources."""

import runpy
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit

import olcvx as ol
from tests.learners.reference import assert_bound_holds, minimize

# Final wealth of the best constant portfolio, EG and ONS.
WEALTH = {"nyse-o": (250.5971, 27.0949, 109.1892), "djia": (1.239928, 0.810030, 1.532990)}


def price_ratios(shared_data, name):
    return scipy.io.loadmat(shared_data / "portfolio" / f"{name}.mat")["data"]


def published_learners(K):
    return [
        ol.PrimalDual(K, ol.entropy, eta=0.05),
        ol.OnlineNewtonStep(K, beta=1, epsilon=1, shrink=1 / 8),
    ]


@pytest.mark.parametrize("name", WEALTH)
def test_portfolios(shared_data, name):
    ratios = price_ratios(shared_data, name)
    learners = published_learners(ol.simplex(ratios.shape[1]))
    eg, ons = (ol.play(learner, map(ol.LogWealth, ratios)) for learner in learners)
    losses = [eg.best_loss, eg.total_loss, ons.total_loss]
    assert_allclose(np.exp(np.negative(losses)), WEALTH[name], rtol=2e-6)


def test_portfolios_with_sector_caps_and_a_turnover_limit(shared_data):
    ratios = price_ratios(shared_data, "djia")[:40]
    sectors = np.repeat(np.eye(5), 6, axis=1)
    K = ol.simplex(30)
    K = K.where(sectors @ K.x <= 0.22)
    _, least = minimize(-cp.sum(cp.log(ratios @ K.x)), K.constraints, K.x)
    for learner, limit in zip(published_learners(K), [5e-4, 0.05], strict=True):
        run = ol.play(ol.Switching(learner, limit=limit), map(ol.LogWealth, ratios))
        assert np.abs(np.diff(run.actions, axis=0)).sum(axis=1).max() == pytest.approx(limit)
        assert (run.actions @ sectors.T).max() <= 0.22 + 1e-8
        assert run.best_loss == pytest.approx(least, abs=1e-7)


def test_electricity(shared_data):
    forecasts = pd.read_csv(shared_data / "experts" / "experts.csv")
    loads = pd.read_csv(shared_data / "experts" / "targets.csv")["x"]
    losses = [ol.Squared(row, loads[week]) for week, row in forecasts.iterrows()]
    run = ol.play(ol.RFTL(ol.simplex(3), ol.entropy), losses)
    assert np.sqrt(run.best_loss / len(losses)) == pytest.approx(1442.4, abs=0.05)
    assert_allclose(run.best_action, [0.719, 0.201, 0.080], atol=5e-4)
    best_expert = np.sqrt((forecasts.sub(loads, axis=0) ** 2).mean().min())
    assert np.sqrt(run.losses.mean()) == pytest.approx(1460.5, abs=0.05)
    assert best_expert == pytest.approx(1479.8, abs=0.05)
    uniform = run.total_loss - run.regret_against(np.ones(3) / 3)
    assert np.sqrt(uniform / len(losses)) == pytest.approx(1560.2, abs=0.05)
    assert_bound_holds(run)


def test_clicks_on_generated_data():
    rng, size, rounds, price = np.random.default_rng(0), 200, 600, 0.01
    features = np.hstack([rng.random((rounds, 4)) < 0.5, rng.random((rounds, size - 4)) < 0.02])
    features = sp.csr_array(features, dtype=float)
    # The data pulls the last two against their signs.
    truth = np.r_[2, -2, -1, 1, np.zeros(size - 4)]
    clicked = np.where(rng.random(rounds) < expit(features @ truth), 1, -1)
    w = cp.Variable(size)
    K, penalty = ol.ActionSet(w, [w[[0, 2]] >= 0, w[[1, 3]] <= 0]), price * cp.norm1(w)
    fit = cp.sum(cp.logistic(-cp.multiply(clicked, features @ w)))
    _, least = minimize(fit + rounds * penalty, K.constraints, w)
    for learner in (
        ol.AdaGrad(K, eta=0.3, penalty=penalty, lazy=True),
        ol.RFTL(K, ol.euclidean, penalty=penalty, scale=4),
    ):
        run = ol.play(learner, map(ol.Logistic, features, clicked))
        assert run.best_loss == pytest.approx(least, rel=1e-7)
        assert run.total_loss < 0.9 * rounds * np.log(2)
        assert np.sign(learner.predict()).tolist() == [1, -1] + [0] * (size - 2)
        assert_bound_holds(run)


@pytest.mark.parametrize("name", ["portfolios", "electricity"])
def test_an_example_says_so_when_its_data_is_absent(name, tmp_path, monkeypatch, capsys):
    script = Path(__file__).resolve().parents[2] / "examples" / f"{name}.py"
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path)])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(script))
    assert not stop.value.code and capsys.readouterr().out.startswith("Skipped")
