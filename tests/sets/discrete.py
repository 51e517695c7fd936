"""Small random declarations with whole numbers, each beside a list of its allowed points."""

from itertools import product

import cvxpy as cp
import numpy as np

import olcvx as ol


def _listed(values, n, is_allowed):
    return np.array([p for p in map(np.array, product(values, repeat=n)) if is_allowed(p)], float)


def knapsack(rng, n=8, unit=1.0, **limits):
    x, weights = cp.Variable(n, boolean=True), unit * rng.uniform(1, 10, n)
    room = 0.4 * weights.sum()
    K = ol.ActionSet(x, [weights @ x <= room], **limits)
    return K, _listed([0, 1], n, lambda p: weights @ p <= room)


def tiny_weights(rng):
    return knapsack(rng, unit=1e-11)


def quantities(rng):
    x, A = cp.Variable(4, integer=True, bounds=[-1, 3]), rng.normal(size=(2, 4))
    K = ol.ActionSet(x, [A @ x <= 3, cp.norm1(x) <= 6, cp.sum(x) == 2])
    return K, _listed(
        range(-1, 4), 4, lambda p: max(A @ p) <= 3 and abs(p).sum() <= 6 and sum(p) == 2
    )


def depots(rng):
    X, demand = cp.Variable((2, 4), boolean=True), rng.uniform(1, 3, 4)
    room = 0.7 * demand.sum()
    K = ol.ActionSet(X, [cp.sum(X, axis=0) == 1, X @ demand <= room])
    return K, _listed(
        [0, 1], 8, lambda p: (p[:4] + p[4:] == 1).all() and max(p.reshape(2, 4) @ demand) <= room
    )


def ellipsoid(rng):
    x, F = cp.Variable(3, integer=True), 1e-3 * (np.eye(3) + 0.15 * rng.normal(size=(3, 3)))
    K = ol.ActionSet(x, [cp.sum_squares(F @ x) <= 5e-6])
    return K, _listed(range(-6, 7), 3, lambda p: np.sum((F @ p) ** 2) <= 5e-6)


def exponential(rng):
    x, rates = cp.Variable(3, integer=True, nonneg=True), rng.uniform(0.5, 1, 3)
    K = ol.ActionSet(x, [cp.sum(cp.exp(cp.multiply(rates, x))) <= 9])
    return K, _listed(range(5), 3, lambda p: np.exp(rates * p).sum() <= 9)


def two_held(rng, big=0.6):
    """Only the auxiliary variable is boolean. The list has the ends of each allowed segment."""
    x, held = cp.Variable(5, nonneg=True), cp.Variable(5, boolean=True)
    K = ol.ActionSet(x, [cp.sum(x) == 1, x <= 0.6, x <= big * held, cp.sum(held) <= 2])
    return K, _listed([0, 0.4, 0.6], 5, lambda p: sorted(p)[2:] == [0, 0.4, 0.6])


def big_constant(rng):
    return two_held(rng, big=1e7)


def is_among(point, listed):
    """Exactly one of the listed points or, for `two_held`, on one of its segments."""
    point = np.ravel(point)
    if (listed == listed.round()).all():
        return (listed == point).all(axis=1).any()
    is_mix = abs(point.sum() - 1) < 1e-9 and point.min() >= 0 and point.max() <= 0.6 + 1e-9
    return is_mix and np.count_nonzero(point) == 2


KINDS = [knapsack, tiny_weights, quantities, depots, ellipsoid, exponential, two_held, big_constant]
