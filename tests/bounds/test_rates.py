"""The rates of docs/proofs.md, each worked out here from its statement, on hard streams."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp, xlogy

import olcvx as ol

T, N = 120, 3
SEEDS = range(3)


def signs(seed, repeats=1):
    drawn = np.random.default_rng(seed).choice([-1.0, 1.0], size=(T // repeats, N))
    return np.repeat(drawn, repeats, axis=0)


def cube():
    return ol.box(-np.ones(N), 1)


@pytest.mark.parametrize("hints", [None, "last"])
@pytest.mark.parametrize("eta", [0.3, lambda t: t**-0.5, None])
def test_the_stability_term_is_the_one_that_the_page_defines(eta, hints):
    costs = np.random.default_rng(0).random((30, N))
    run = ol.play(ol.RFTL(ol.simplex(N), ol.entropy, eta, hints=hints), costs)
    weights = [entry.weight for entry in run.record.entries]
    deltas = [
        L @ x + w * xlogy(x, x).sum() + (w * logsumexp(-L / w) if w else -L.min())
        for L, x, w in zip(np.cumsum(costs, axis=0), run.actions, weights, strict=False)
    ]
    np.testing.assert_allclose(run.audit().stability if hints else run.audit().by_round["delta"],
                               sum(deltas) if hints else deltas, atol=1e-7)  # fmt: skip


def test_a_schedule_plays_round_t_at_the_rate_before_it():
    audit = ol.play(ol.RFTL(ol.box(-1, 1), ol.euclidean, lambda t: 1 / t), [1, -1, 1]).audit()
    assert audit.by_round["limit"] == pytest.approx([2, 2, 1])
    assert "η_{t−1}" in audit.steps[-1].formula


@pytest.mark.parametrize("seed", SEEDS)
def test_the_audit_follows_the_proof_past_a_clipped_loss(seed):
    costs = np.random.default_rng(seed).random((40, N))
    costs[20] *= 1000
    with pytest.warns(ol.OlcvxWarning):
        run = ol.play(ol.RFTL(ol.simplex(N), ol.entropy), costs)
    audit = run.audit()
    assert audit.holds and audit.steps[-1].name == "theorem" and "clipped" in repr(audit)
    assert audit.steps[2].value == pytest.approx(run.bound)
    assert 0 <= audit.by_round["delta"][20] < 1


@pytest.mark.parametrize("seed", SEEDS)
def test_gradient_descent_under_a_schedule(seed):
    targets, t = 2 * signs(seed), np.arange(1, T + 1)
    learner = ol.GradientDescent(ol.box(np.full(N, 0.2), 1), lambda t: 1 / (2 * t))
    run = ol.play(learner, map(ol.SquaredDistance, targets))
    audit, gradients = run.audit(), 2 * (run.actions - targets)
    moves = run.actions - np.vstack([run.actions[1:], learner.predict()])
    deltas = np.sum(gradients * moves, axis=1) - t * np.sum(moves**2, axis=1)
    np.testing.assert_allclose(audit.by_round["delta"], deltas, atol=1e-7)
    assert audit.diameter == pytest.approx(np.sum((run.actions - run.best_action) ** 2))
    assert audit.holds and audit.steps[2].value == pytest.approx(run.bound)
    assert run.regret <= np.sum(gradients**2, axis=1).max() * (1 + np.log(T)) / 4


@pytest.mark.parametrize("seed", SEEDS)
def test_an_unbounded_set(seed):
    costs, u = signs(seed) + 0.2, np.full(N, -2.0)
    learner = ol.RFTL(ol.ActionSet(cp.Variable(N)), ol.euclidean, scale=1)
    run = ol.play(learner, costs)
    V, path = np.sqrt(np.cumsum(np.sum(costs**2, axis=1))), [*run.actions, learner.predict()]
    weights = np.array([entry.weight for entry in run.record.entries])
    r, rho = V / weights[1:], np.linalg.norm(path, axis=1).max()
    assert (np.diff(r) >= -1e-9).all()
    least = weights * np.sum(np.square(path), axis=1) / -2
    deltas = np.sum(costs * run.actions, axis=1) - np.diff(least)
    np.testing.assert_allclose(run.audit(against=u).by_round["delta"], deltas, atol=1e-6)
    assert run.bound_against(u) <= V[-1] * (r[-1] + rho + rho**2 / (2 * r[0]) + u @ u / (2 * r[-1]))


@pytest.mark.parametrize("d", [0, 3, 11])
def test_a_delay(d):
    run = ol.play(ol.RFTL(cube(), ol.euclidean, scale=N / 2), signs(d, d + 1), delay=d)
    G, D = np.sqrt(N), N / 2
    assert run.bound <= 2 * (G * np.sqrt(D * T) * (np.sqrt(1 + 4 * d) + np.sqrt(8 * d)) + 2 * N)
    fixed = ol.play(ol.RFTL(cube(), ol.euclidean, 0.05), signs(d, d + 1), delay=d)
    assert fixed.bound <= (1 + 4 * d) * 0.05 * T * G**2 / 2 + D / 0.05 + 1e-6


def test_hints():
    costs = signs(0, 20)
    run = ol.play(ol.RFTL(cube(), ol.euclidean, scale=N / 2, hints="last"), costs)
    errors = np.sum(np.diff(costs, axis=0, prepend=0) ** 2)
    assert run.bound <= 2 * (np.sqrt(N / 2 * errors) + 2 * N)


@pytest.mark.parametrize("lazy", [False, True])
def test_adagrad(lazy):
    costs, widths = signs(0) * [1, 0.1, 3], np.array([2, 5, 0.1])
    run = ol.play(ol.AdaGrad(ol.box(0, widths), lazy=lazy), costs)
    assert run.bound <= np.sqrt(2) * widths @ np.linalg.norm(costs, axis=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_newton_step(seed):
    rows, targets = signs(seed) / N, signs(seed + 9)[:, 0]
    run = ol.play(ol.OnlineNewtonStep(cube(), epsilon=1), map(ol.Squared, rows, targets))
    beta, G_squared = 1 / (2 * run.losses.max()), 4 * run.losses.max() / N
    assert run.bound <= 2 * N + N / (2 * beta) * np.log(1 + beta * T * G_squared / N)


def test_fixed_share():
    costs = np.repeat([[0, 1], [1, 0]], 200, axis=0)
    run = ol.play(ol.Tracking(ol.simplex(2), ol.entropy, scale=np.log(2)), costs)
    A = np.sqrt(np.log(2) * 400) + 1
    assert run.bound_against(1 - costs) <= A * (1 + 2 * np.log2(2 * 401)) and (
        run.bound_against(1 - costs) < 100  # what it would be if it grew like T/2
    )
