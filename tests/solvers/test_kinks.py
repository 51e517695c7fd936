"""Kinks that a limit and a penalty put at the same point."""

import cvxpy as cp
import numpy as np

import olcvx as ol


def test_a_penalty_inside_an_l1_ball_thresholds_by_both():
    K, costs = ol.ball(5, 1, 1), np.random.default_rng(0).normal(size=(200, 5))
    learner = ol.RFTL(K, ol.euclidean, eta=0.1, penalty=0.1 * cp.norm1(K.x))
    action = ol.play(learner, costs).actions[29]
    np.testing.assert_allclose(action, [0, -0.3333, -0.4555, 0.1689, -0.0423], atol=1e-4)


def test_a_price_and_a_limit_on_switching_add_up():
    learner = ol.Switching(ol.RFTL(ol.simplex(3), ol.entropy, eta=1), cost=0.3, limit=0.2)
    learner.predict()
    learner.update([0, 1.5, 2])
    np.testing.assert_allclose(learner.predict(), [1.3 / 3, 1 / 3, 0.7 / 3], atol=1e-8)
