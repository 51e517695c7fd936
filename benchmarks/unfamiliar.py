"""Declarations that no method was tuned on, to show what a new one can expect.

Once one of these has guided a change, move it to applications.py and write another.
"""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

import olcvx as ol
from benchmarks.declarations import Case


def media_mix() -> Case:
    spend, rng = cp.Variable((5, 26), nonneg=True), np.random.default_rng(21)
    reach = cp.sum(cp.multiply(rng.uniform(0.5, 1.5, (5, 26)), cp.log1p(spend)), axis=1)
    limits = [cp.sum(spend) <= 60, cp.sum(spend, axis=0) <= 4, reach >= 6]
    return Case(spend, limits, ol.euclidean(spend))


def index_tracking() -> Case:
    w, rng = cp.Variable(120, nonneg=True), np.random.default_rng(22)
    index, factors = rng.dirichlet(np.full(120, 3.0)), rng.normal(size=(8, 120))
    limits = [cp.sum(w) == 1, cp.norm(factors @ (w - index)) <= 0.1, cp.norm1(w - index) <= 0.6]
    return Case(w, limits, cp.sum(cp.rel_entr(w, index)))


def staffing() -> Case:
    starts = cp.Variable(96, nonneg=True)
    on_duty = sum(np.roll(np.eye(96), shift, axis=0) for shift in range(8)) @ starts
    short = cp.pos(4 + 2 * np.sin(np.arange(96) / 4) - on_duty)
    return Case(starts, [cp.sum(starts) <= 55, cp.sum(short) <= 12], ol.euclidean(starts))


def dose_plan() -> Case:
    beams, rng = cp.Variable(45, nonneg=True), np.random.default_rng(24)
    tumour, organ = rng.random((30, 45)) / 20, rng.random((70, 45)) ** 3 / 12
    limits = [tumour @ beams >= 0.9, tumour @ beams <= 1.3, cp.norm(organ @ beams, 4) <= 2.7]
    return Case(beams, limits, ol.euclidean(beams))


def load_balancing() -> Case:
    share, rng = cp.Variable((12, 10), nonneg=True), np.random.default_rng(25)
    load = rng.uniform(0.3, 0.9, 12) @ share
    limits = [cp.sum(share, axis=1) == 1, cp.sum(cp.inv_pos(1 - load)) <= 45]
    return Case(share, limits, ol.entropy(share))


def thrusters() -> Case:
    push = cp.Variable((30, 3))
    place = cp.cumsum(cp.cumsum(push, axis=0), axis=0) / 30
    limits = [cp.norm(push, 2, axis=1) <= 1, place[-1] == [2, 1, 0], cp.abs(place) <= 3]
    return Case(push, limits, ol.euclidean(push))


def prices() -> Case:
    price, rng = cp.Variable(70), np.random.default_rng(27)
    elasticity = -1.5 * np.eye(70) + 0.1 * (rng.random((70, 70)) < 0.06)
    limits = [cp.sum(cp.exp(elasticity @ price)) <= 78, cp.abs(price) <= 0.5, cp.mean(price) <= 0]
    return Case(price, limits, ol.euclidean(price))


def survey_weights() -> Case:
    w, rng = cp.Variable(250), np.random.default_rng(28)
    traits = rng.random((10, 250)) < 0.4
    limits = [cp.sum(w) == 1, cp.abs(traits @ w - 0.4) <= 0.02, cp.sum_squares(w) <= 1.4 / 250]
    return Case(w, limits, ol.entropy(w))


def tanks() -> Case:
    pumped, level = cp.Variable((2, 48), nonneg=True), cp.Variable((2, 49))
    drawn = 0.5 + 0.3 * np.sin(np.arange(48) / 4 + np.arange(2)[:, None])
    limits = [level[:, 0] == 2, cp.diff(level, axis=1) == pumped - drawn, level >= 1, level <= 4]
    limits += [cp.sum(pumped, axis=0) <= 1.6, cp.sum(pumped**3) <= 40]
    return Case(pumped, limits, ol.euclidean(pumped))


def filter_taps() -> Case:
    taps, angles = cp.Variable(32), np.linspace(0, np.pi, 80)
    response = np.cos(np.outer(angles, np.arange(32))) @ taps
    limits = [cp.abs(response[:20] - 1) <= 0.1, cp.norm(response[35:]) <= 0.5, cp.norm1(taps) <= 3]
    return Case(taps, limits, ol.euclidean(taps))


def robust_ranker() -> Case:
    w, rng = cp.Variable(50), np.random.default_rng(31)
    pairs = rng.normal(0.1, 1, (80, 50))
    limits = [cp.sum(cp.square(cp.pos(1 - pairs @ w))) <= 50, cp.norm(w, "inf") <= 0.6]
    return Case(w, limits, ol.euclidean(w) + 0.1 * cp.norm1(w))


def crop_areas() -> Case:
    area, rng = cp.Variable((8, 12), nonneg=True), np.random.default_rng(32)
    harvest = cp.sum(cp.multiply(rng.uniform(0.5, 2, (8, 12)), area), axis=1)
    limits = [cp.sum(area, axis=0) == 1, cp.harmonic_mean(harvest) >= 1.7, area <= 0.5]
    return Case(area, limits, ol.tsallis(area))


def supply_routes() -> Case:
    """Degenerate: the balances are dependent, and most links sit at a bound with no price."""
    links = [(u, v) for u in range(36) for v in (u + 1, u + 6) if v < 36 and (v - u == 6 or v % 6)]
    flow, balance = cp.Variable((3, len(links)), nonneg=True), np.zeros((36, len(links)))
    for link, ends in enumerate(links):
        balance[ends, link] = -1, 1
    demand = np.eye(36)[[35, 29, 34]] - np.eye(36)[[0, 1, 6]]
    limits = [flow @ balance.T == demand, cp.sum(flow, axis=0) <= 1]
    return Case(flow, limits, ol.euclidean(flow))


def sensor_choice() -> Case:
    use, ways = cp.Variable(40), np.random.default_rng(34).normal(size=(5, 40))
    information = ways @ cp.diag(use) @ ways.T
    limits = [use >= 0, use <= 1, cp.sum(use) == 10, cp.log_det(information) >= 11]
    return Case(use, limits, ol.euclidean(use))


def connected_network() -> Case:
    weight, rng = cp.Variable(36, nonneg=True), np.random.default_rng(35)
    pairs = np.transpose(np.triu_indices(12, 1))[rng.choice(66, 36, replace=False)]
    ends = np.eye(12)[pairs[:, 0]] - np.eye(12)[pairs[:, 1]]
    laplacian = ends.T @ cp.diag(weight) @ ends
    limits = [cp.sum(weight) == 12, laplacian + np.ones((12, 12)) >> 0.6 * np.eye(12)]
    return Case(weight, limits, ol.euclidean(weight))


def stable_dynamics() -> Case:
    A = cp.Variable((6, 6))
    return Case(A, [cp.sigma_max(A) <= 0.95, cp.sum(cp.abs(A), axis=1) <= 1.5], ol.euclidean(A))


UNFAMILIAR: dict[str, Callable[[], Case]] = {
    "Media spend with floors on reach, 5 × 26": media_mix,
    "Index tracking in a KL geometry, n = 120": index_tracking,
    "Shifts with a limit on shortage, n = 96": staffing,
    "Beams with a 4-norm limit on dose, n = 45": dose_plan,
    "Jobs under a limit on delay, entropy, 12 × 10": load_balancing,
    "Thrusts that reach a target, 30 × 3": thrusters,
    "Log prices with a cap on demand, n = 70": prices,
    "Survey weights, entropy, n = 250": survey_weights,
    "Two tanks with a cubic energy limit, 2 × 48": tanks,
    "A filter's taps over 65 frequencies, n = 32": filter_taps,
    "A limit on squared hinge loss, ℓ1 in R, n = 50": robust_ranker,
    "Crops with a harmonic floor, Tsallis, 8 × 12": crop_areas,
    "Three flows on a grid, degenerate, 3 × 60": supply_routes,
    "Sensors with a floor on log_det, n = 40": sensor_choice,
    "Links with a floor on connectivity, 12 nodes": connected_network,
    "A spectral norm and row sums, 6 × 6": stable_dynamics,
}
