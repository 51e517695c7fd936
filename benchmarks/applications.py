"""Declarations as people in five fields write them, with no thought for how they are solved."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

import olcvx as ol
from benchmarks.declarations import Case

APPLICATIONS: dict[str, Callable[[], Case]] = {}


def application(title: str) -> Callable[[Callable[..., Case]], Callable[..., Case]]:
    def register(declare: Callable[..., Case]) -> Callable[..., Case]:
        APPLICATIONS[title] = declare
        return declare

    return register


def _entropy(x: cp.Expression) -> cp.Expression:
    return -cp.sum(cp.entr(x))


def _squares(x: cp.Expression) -> cp.Expression:
    return cp.sum_squares(x) / 2


def _weights(n: int) -> tuple[cp.Variable, list[cp.Constraint], np.random.Generator]:
    w = cp.Variable(n)
    return w, [w >= 0, cp.sum(w) == 1], np.random.default_rng(n)


def _covariance(n: int, rng: np.random.Generator) -> np.ndarray:
    loadings = rng.normal(0.5, 0.5, (n, 4))
    return loadings @ loadings.T / 4 + np.diag(rng.uniform(0.2, 1, n))


def _incidence(nodes: int, edges: int, rng: np.random.Generator) -> np.ndarray:
    """A directed ring, so that every node reaches every other, and random chords."""
    tails = np.r_[np.arange(nodes), rng.integers(nodes, size=edges - nodes)]
    hops = np.r_[np.ones(nodes, int), rng.integers(2, nodes, size=edges - nodes)]
    return np.eye(nodes)[:, tails] - np.eye(nodes)[:, (tails + hops) % nodes]


# Finance


@application("A variance limit, entropy, n = 100")
def variance_limit() -> Case:
    w, simplex, rng = _weights(100)
    sigma = _covariance(100, rng)
    return Case(w, [*simplex, cp.quad_form(w, sigma) <= sigma.mean()], _entropy(w))


@application("Factor risk and leverage, long and short, n = 200")
def factor_risk() -> Case:
    w, rng = cp.Variable(200), np.random.default_rng(0)
    loadings, specific = rng.normal(size=(200, 10)), rng.uniform(0.5, 1.5, 200)
    risk = cp.sum_squares(loadings.T @ w) + cp.sum_squares(cp.multiply(specific, w))
    return Case(w, [cp.sum(w) == 1, cp.norm1(w) <= 1.6, risk <= 0.1], _squares(w))


@application("A CVaR limit over 250 scenarios, n = 50")
def tail_limit(scenarios: int = 250) -> Case:
    w, simplex, rng = _weights(50)
    returns = rng.multivariate_normal(np.zeros(50), _covariance(50, rng), scenarios)
    level = cp.Variable()
    cvar = level + cp.sum(cp.pos(-returns @ w - level)) / (0.05 * scenarios)
    return Case(w, [*simplex, cvar <= 1.3], _squares(w))


@application("cp.cvar over 120 scenarios, entropy, n = 30")
def tail_limit_with_entropy() -> Case:
    w, simplex, rng = _weights(30)
    returns = rng.multivariate_normal(np.zeros(30), _covariance(30, rng), 120)
    return Case(w, [*simplex, cp.cvar(-returns @ w, 0.9) <= 1.1], _entropy(w))


@application("An entropic risk limit over 200 scenarios, n = 40")
def entropic_risk() -> Case:
    w, simplex, rng = _weights(40)
    returns = rng.multivariate_normal(np.zeros(40), _covariance(40, rng), 200)
    risk = cp.log_sum_exp(-2 * returns @ w) - np.log(200)
    return Case(w, [*simplex, risk <= 0.8], _entropy(w))


@application("Tracking error, turnover and sector caps, n = 120")
def index_tracking() -> Case:
    w, simplex, rng = _weights(120)
    index, root = rng.dirichlet(5 * np.ones(120)), np.linalg.cholesky(_covariance(120, rng))
    sectors = np.eye(8)[:, rng.integers(8, size=120)]
    limits = [
        cp.norm(root.T @ (w - index)) <= 0.06,
        cp.norm1(w - index) <= 0.5,
        cp.abs(sectors @ (w - index)) <= 0.03,
    ]
    return Case(w, [*simplex, *limits], _squares(w - index))


@application("Market impact to the power 1.5 in R, n = 80")
def market_impact() -> Case:
    w, simplex, rng = _weights(80)
    held = rng.dirichlet(np.ones(80))
    impact = cp.sum(cp.power(cp.abs(w - held), 1.5))
    return Case(w, [*simplex, w <= 0.1], cp.quad_form(w, _covariance(80, rng)) + impact)


@application("An entropy floor, ½‖x‖², n = 50")
def entropy_floor() -> Case:
    w, simplex, _ = _weights(50)
    return Case(w, [*simplex, cp.sum(cp.entr(w)) >= np.log(20)], _squares(w))


@application("A drawdown limit over 60 days, n = 25")
def drawdown() -> Case:
    w, simplex, rng = _weights(25)
    wealth = rng.normal(0.05, 1, (60, 25)).cumsum(axis=0) @ w
    return Case(w, [*simplex, cp.max(cp.cummax(wealth) - wealth) <= 2], _squares(w))


@application("A floor on log growth over 100 outcomes, n = 20")
def kelly_floor() -> Case:
    w, simplex, rng = _weights(20)
    payoffs = np.exp(rng.normal(0, 0.5, (100, 20)))
    floor = np.log(payoffs.mean(axis=1)).mean() - 0.01
    return Case(w, [*simplex, cp.sum(cp.log(payoffs @ w)) / 100 >= floor], _entropy(w))


@application("The worst 4 of 40 stress tests, trading costs in R, n = 70")
def stress_tests() -> Case:
    w, rng = cp.Variable(70), np.random.default_rng(3)
    worst = cp.sum_largest(rng.normal(size=(40, 70)) @ w, 4) / 4
    R = cp.sum_squares(w) + 0.05 * cp.norm1(w - 1 / 70)
    return Case(w, [w >= 0, w <= 0.08, cp.sum(w) == 1, worst <= 0.2], R)


@application("Floors on eight square-root reaches, n = 120")
def advertising() -> Case:
    spend, rng = cp.Variable(120, nonneg=True), np.random.default_rng(6)
    reach = (rng.random((8, 120)) < 0.3) @ cp.sqrt(spend)
    return Case(spend, [cp.sum(spend) <= 60, reach >= 15], _squares(spend))


# Energy


@application("A battery with losses, 96 periods")
def battery() -> Case:
    power = cp.Variable(96)
    charge, discharge = cp.Variable(96, nonneg=True), cp.Variable(96, nonneg=True)
    stored = 2 + cp.cumsum(0.95 * charge - discharge / 0.95)
    limits = [charge <= 1, discharge <= 1, stored >= 0, stored <= 4, stored[-1] == 2]
    return Case(power, [power == charge - discharge, *limits], _squares(power))


@application("Storage with a limit on throughput, 48 periods")
def throughput() -> Case:
    power = cp.Variable(48)
    limits = [cp.abs(power) <= 1, cp.abs(cp.cumsum(power)) <= 2, cp.norm1(power) <= 12]
    return Case(power, limits, _squares(power))


@application("Six generators with ramping limits, 24 periods")
def ramping() -> Case:
    output, rng = cp.Variable((6, 24)), np.random.default_rng(0)
    demand = 3 + np.sin(np.arange(24) / 4)
    limits = [output >= 0.1, output <= 1, cp.abs(cp.diff(output, axis=1)) <= 0.15]
    fuel = cp.sum(rng.uniform(0.3, 1, 6) @ cp.square(output))
    return Case(output, [*limits, cp.sum(output, axis=0) == demand], fuel)


@application("Charging with a demand charge, 10 cars × 24 hours")
def charging() -> Case:
    rate, needs = cp.Variable((10, 24), nonneg=True), np.linspace(3, 9, 10)
    R = _squares(rate) + 2 * cp.max(cp.sum(rate, axis=0))
    return Case(rate, [rate <= 1, cp.sum(rate, axis=1) == needs], R)


@application("Inverters within their apparent power, 2 × 40")
def inverters() -> Case:
    power, rng = cp.Variable((2, 40)), np.random.default_rng(0)
    voltage = rng.random((12, 40)) / 10 @ (power[0] + 0.5 * power[1])
    limits = [cp.norm(power, 2, axis=0) <= 1, power[0] >= 0, cp.abs(voltage) <= 0.6]
    return Case(power, limits, _squares(power))


@application("A building's comfort band, Huber terms, 72 periods")
def comfort() -> Case:
    heat, temperature = cp.Variable(72), cp.Variable(73)
    outside = np.sin(np.arange(72) / 6) - 1
    physics = [temperature[0] == 0, temperature[1:] == 0.9 * temperature[:-1] + heat + outside / 5]
    R = _squares(heat) + cp.sum(cp.huber(cp.diff(heat), 0.1))
    return Case(heat, [*physics, heat >= 0, heat <= 1, cp.abs(temperature) <= 1], R)


@application("Twenty robust rows, n = 40")
def robust_rows() -> Case:
    x, rng = cp.Variable(40), np.random.default_rng(0)
    rows = [
        rng.normal(size=40) @ x + cp.norm(rng.normal(size=(5, 40)) / 4 @ x) <= 1 for _ in range(20)
    ]
    return Case(x, [*rows, cp.abs(x) <= 1], _squares(x))


@application("Three reservoirs in a chain, 36 periods")
def reservoirs() -> Case:
    release, inflow = cp.Variable((3, 36)), 0.5 + 0.3 * np.cos(np.arange(36) / 5)
    net = cp.vstack([inflow, release[0], release[1]]) - release
    level = 2 + cp.cumsum(net, axis=1)
    R = _squares(release) + cp.sum_squares(cp.diff(release, axis=1))
    return Case(release, [release >= 0, release <= 1.2, level >= 0.5, level <= 3.5], R)


@application("A path with a speed limit, 40 × 2")
def trajectory() -> Case:
    path = cp.Variable((40, 2))
    speeds = cp.norm(cp.diff(path, axis=0), 2, axis=1)
    limits = [path[0] == 0, path[-1] == np.array([3, 1]), speeds <= 0.25]
    return Case(path, limits, _squares(path) + cp.sum_squares(cp.diff(path, 2, axis=0)))


# Networks


@application("Link loads of 6 commodities on 60 links")
def commodities() -> Case:
    rng = np.random.default_rng(0)
    load, flows = cp.Variable(60), cp.Variable((60, 6), nonneg=True)
    supply = np.eye(20)[:, :6] - np.eye(20)[:, 10:16]
    balance = [_incidence(20, 60, rng) @ flows == supply, load == cp.sum(flows, axis=1)]
    return Case(load, [*balance, load <= 4], _squares(load))


@application("Fair rates under 40 link capacities, n = 100")
def fair_rates() -> Case:
    rate, rng = cp.Variable(100), np.random.default_rng(0)
    routes = rng.random((40, 100)) < 0.1
    return Case(rate, [routes @ rate <= 5, rate <= 2], -cp.sum(cp.log(rate)))


@application("A limit on queueing delay, 80 links")
def queueing() -> Case:
    flow, rng = cp.Variable(80, nonneg=True), np.random.default_rng(0)
    balance = _incidence(25, 80, rng) @ flow == np.eye(25)[0] - np.eye(25)[12]
    return Case(flow, [balance, cp.sum(cp.inv_pos(1.5 - flow)) <= 60], _squares(flow))


@application("Power with a floor on total rate, n = 64")
def water_filling() -> Case:
    power, gain = cp.Variable(64, nonneg=True), np.random.default_rng(0).exponential(2, 64)
    rate = cp.sum(cp.log1p(cp.multiply(gain, power)))
    return Case(power, [cp.sum(power) <= 32, rate >= 34], _squares(power))


@application("A soft maximum of link loads in R, n = 150")
def soft_congestion() -> Case:
    share, rng = cp.Variable((30, 5), nonneg=True), np.random.default_rng(0)
    load = (rng.random((50, 150)) < 0.08) @ cp.vec(share, order="C")
    return Case(share, [cp.sum(share, axis=1) == 1], cp.log_sum_exp(2 * load) + _squares(share))


@application("A polytope's log barrier, 90 rows, n = 30")
def polytope_barrier() -> Case:
    x, A = cp.Variable(30), np.random.default_rng(0).normal(size=(90, 30))
    return Case(x, [A @ x <= 1], -cp.sum(cp.log(1 - A @ x)))


# Ranking


@application("Exposures that rankings of 20 items can give")
def exposures() -> Case:
    exposure, P = cp.Variable(20), cp.Variable((20, 20), nonneg=True)
    ranking = [cp.sum(P, axis=0) == 1, cp.sum(P, axis=1) == 1]
    attention = 1 / np.log2(np.arange(2, 22))
    return Case(exposure, [*ranking, exposure == P @ attention], _squares(exposure))


@application("Rankings with fair exposure, entropy, 15 × 15")
def fair_ranking() -> Case:
    P = cp.Variable((15, 15), nonneg=True)
    exposure = P @ (1 / np.log2(np.arange(2, 17)))
    fair = cp.norm(exposure - cp.sum(exposure) / 15) <= 0.2
    return Case(P, [cp.sum(P, axis=0) == 1, cp.sum(P, axis=1) == 1, fair], _entropy(P))


@application("Limits on the largest 5 and 20, entropy, n = 150")
def concentration() -> Case:
    w, simplex, _ = _weights(150)
    limits = [cp.sum_largest(w, 5) <= 0.15, cp.sum_largest(w, 20) <= 0.4]
    return Case(w, [*simplex, *limits], _entropy(w))


@application("Ordered scores with bounded curvature, n = 100")
def ordered_scores() -> Case:
    score = cp.Variable(100)
    shape = [cp.diff(score) >= 0, cp.abs(cp.diff(score, 2)) <= 0.02]
    return Case(score, [*shape, score >= 0, score <= 1], _squares(score))


@application("A floor on the geometric mean, n = 30")
def nash_floor() -> Case:
    w, simplex, _ = _weights(30)
    return Case(w, [*simplex, cp.geo_mean(w) >= 0.7 / 30], _squares(w))


# Machine learning


@application("A KL ball, ½‖x‖², n = 100")
def kl_ball() -> Case:
    p, simplex, rng = _weights(100)
    prior = rng.dirichlet(3 * np.ones(100))
    return Case(p, [*simplex, cp.sum(cp.kl_div(p, prior)) <= 0.5], _squares(p))


@application("A reverse KL ball and a box, entropy, n = 80")
def reverse_divergence() -> Case:
    p, seen = cp.Variable(80), np.random.default_rng(8).dirichlet(4 * np.ones(80))
    near = [cp.sum(cp.rel_entr(seen, p)) <= 0.2, cp.norm(p - seen, "inf") <= 0.03]
    return Case(p, [p >= 0, cp.sum(p) == 1, *near], _entropy(p))


@application("A χ² ball and a Hellinger ball, entropy, n = 200")
def divergence_balls() -> Case:
    p, simplex, _ = _weights(200)
    near = [200 * cp.sum_squares(p - 1 / 200) <= 1, cp.sum(cp.sqrt(p / 200)) >= 0.9]
    return Case(p, [*simplex, *near], _entropy(p))


@application("A Wasserstein ball, entropy, n = 20")
def wasserstein_ball() -> Case:
    p, plan = cp.Variable(20), cp.Variable((20, 20), nonneg=True)
    distance = np.abs(np.subtract.outer(np.arange(20), np.arange(20))) / 20
    moved = cp.sum(cp.multiply(distance, plan)) <= 0.05
    return Case(p, [cp.sum(plan, axis=0) == 1 / 20, cp.sum(plan, axis=1) == p, moved], _entropy(p))


@application("A 3-norm ball, a squared 1.5-norm, n = 100")
def p_norms() -> Case:
    x = cp.Variable(100)
    return Case(x, [cp.norm(x, 3) <= 1], cp.norm(x, 1.5) ** 2)


@application("A group lasso ball, 20 groups of 5")
def group_ball() -> Case:
    x = cp.Variable(100)
    groups = sum(cp.norm(x[start : start + 5]) for start in range(0, 100, 5))
    return Case(x, [groups <= 3], _squares(x))


@application("Row norms in R, within a ball, 30 × 6")
def multitask() -> Case:
    W = cp.Variable((30, 6))
    return Case(W, [cp.norm(W, "fro") <= 3], _squares(W) + 2 * cp.sum(cp.norm(W, 2, axis=1)))


@application("A total variation ball, n = 300")
def variation_ball() -> Case:
    x = cp.Variable(300)
    return Case(x, [cp.tv(x) <= 5, cp.abs(x) <= 1], _squares(x))


@application("Total variation of an image in R, 12 × 12")
def image() -> Case:
    X = cp.Variable((12, 12))
    return Case(X, [X >= 0, X <= 1], _squares(X) + 0.3 * cp.tv(X))


@application("A limit on logistic loss over 150 examples, n = 30")
def safe_classifier() -> Case:
    x, rng = cp.Variable(30), np.random.default_rng(0)
    margins = rng.normal(0.3, 1, (150, 30))
    loss = cp.sum(cp.logistic(-margins @ x)) / 150
    return Case(x, [loss <= 0.4, cp.norm(x) <= 2], _squares(x))


@application("An elastic net ball with a hinge limit, n = 40")
def hinge_limit() -> Case:
    x, margins = cp.Variable(40), np.random.default_rng(0).normal(0.3, 1, (80, 40))
    limits = [cp.norm1(x) + cp.sum_squares(x) <= 6, cp.sum(cp.pos(1 - margins @ x)) <= 40]
    return Case(x, limits, _squares(x))


@application("Row maxima and fused rows, 20 × 5")
def fused_groups() -> Case:
    W = cp.Variable((20, 5))
    limits = [cp.sum(cp.max(cp.abs(W), axis=1)) <= 5, cp.sum(cp.abs(W[1:] - W[:-1])) <= 15]
    return Case(W, limits, _squares(W))


@application("A limit on Huber misfit in an ℓ1 ball, n = 45")
def robust_fit() -> Case:
    x, rng = cp.Variable(45), np.random.default_rng(9)
    misfit = rng.normal(size=(100, 45)) @ x - rng.standard_t(3, 100)
    return Case(x, [cp.sum(cp.huber(misfit)) <= 200, cp.norm1(x) <= 6], _squares(x))


@application("Metrics with a trace and an ℓ1 limit, 8 × 8")
def sparse_metric() -> Case:
    M = cp.Variable((8, 8), PSD=True)
    return Case(M, [cp.trace(M) == 2, cp.sum(cp.abs(M)) <= 4], _squares(M))


@application("Correlations near a target, 10 × 10")
def near_correlations() -> Case:
    C, target = cp.Variable((10, 10), PSD=True), 0.7 * np.eye(10) + 0.3
    return Case(C, [cp.diag(C) == 1, cp.norm(C - target, "fro") <= 2.5], _squares(C))


@application("Covariances with bounded entries, log_det, 6 × 6")
def covariances() -> Case:
    S = cp.Variable((6, 6), symmetric=True)
    return Case(S, [cp.diag(S) <= 1, cp.abs(cp.upper_tri(S)) <= 0.3], -cp.log_det(S))


@application("Ratings in a nuclear-norm ball and a box, 10 × 8")
def ratings() -> Case:
    X = cp.Variable((10, 8))
    return Case(X, [cp.normNuc(X) <= 5, cp.abs(X) <= 0.5], _squares(X))


@application("Risk budgets for four desks, entropy, n = 80")
def risk_budgets() -> Case:
    w, rng = cp.Variable(80, nonneg=True), np.random.default_rng(1)
    desks = [cp.norm(rng.normal(size=(6, 20)) @ w[i : i + 20]) <= 0.12 for i in range(0, 80, 20)]
    return Case(w, [cp.sum(w) == 1, *desks], ol.entropy(w))


@application("Bonds with a duration band, Huber terms, n = 150")
def bond_ladder() -> Case:
    w, rng = cp.Variable(150, nonneg=True), np.random.default_rng(2)
    years = rng.uniform(1, 20, 150)
    stressed = np.exp(-np.outer([0.01, 0.03, -0.02], years)) @ w
    limits = [cp.sum(w) == 1, cp.abs(years @ w - 8) <= 0.5, cp.min(stressed) >= 0.79, w <= 0.04]
    return Case(w, limits, ol.euclidean(w) + 0.2 * cp.sum(cp.huber(w - 1 / 150, 0.005)))


@application("A shortfall limit over 160 scenarios, n = 40")
def shortfall() -> Case:
    w, returns = cp.Variable(40), np.random.default_rng(3).normal(0.1, 1, (160, 40))
    below = cp.sum(cp.pos(-0.1 - returns @ w)) / 160
    return Case(w, [cp.sum(w) == 1, cp.norm1(w) <= 1.4, below <= 0.04], ol.euclidean(w))


@application("A floor on exponential utility, Tsallis, n = 35")
def exponential_utility() -> Case:
    w, returns = cp.Variable(35, nonneg=True), np.random.default_rng(4).normal(0.1, 1, (90, 35))
    return Case(w, [cp.sum(w) == 1, cp.sum(cp.exp(-returns @ w)) / 90 <= 0.92], ol.tsallis(w))


@application("A microgrid with a fuel budget, 3 × 48")
def microgrid() -> Case:
    power, hours = cp.Variable((3, 48)), np.arange(48)
    diesel, battery, grid = power
    limits = [diesel >= 0, cp.sum(cp.power(diesel, 1.5)) <= 20, cp.abs(cp.diff(diesel)) <= 0.2]
    limits += [cp.abs(cp.cumsum(battery)) <= 3, cp.abs(grid) <= 1]
    demand = cp.sum(power, axis=0) == 1 + 0.6 * np.sin(hours / 4)
    return Case(power, [*limits, demand], ol.euclidean(power))


@application("Limits on 90 lines and their losses, n = 60")
def line_losses() -> Case:
    injection, rng = cp.Variable(60), np.random.default_rng(5)
    flow = rng.normal(size=(90, 60)) / 6 @ injection
    limits = [cp.sum(injection) == 0, cp.abs(flow) <= 1, cp.sum_squares(flow) <= 15]
    return Case(injection, [*limits, cp.abs(injection) <= 1], ol.euclidean(injection))


@application("A limit on the ten peak hours of a week")
def peak_shaving() -> Case:
    shifted, usual = cp.Variable(168), 2 + np.sin(np.arange(168) / 4)
    days = cp.sum(cp.reshape(shifted, (7, 24), order="C"), axis=1)
    limits = [days == 0, cp.abs(shifted) <= 1, cp.sum_largest(usual + shifted, 10) <= 28]
    return Case(shifted, limits, ol.euclidean(shifted))


@application("Caches with a floor on hits, entropy, 6 × 40")
def caching() -> Case:
    stored, rng = cp.Variable((6, 40), nonneg=True), np.random.default_rng(6)
    hits = cp.minimum(cp.sum(stored, axis=0), 1) @ rng.dirichlet(np.ones(40))
    return Case(
        stored, [stored <= 1, cp.sum(stored, axis=1) == 5, hits >= 0.85], ol.entropy(stored)
    )


@application("Powers under 25 limits on interference")
def interference() -> Case:
    level, rng = cp.Variable(25), np.random.default_rng(7)  # the logarithms of powers
    gains = rng.normal(-4, 1, (25, 25))
    heard = [cp.log_sum_exp(gains[i] + level) - level[i] <= 0.3 for i in range(25)]
    return Case(level, [*heard, cp.abs(level) <= 2], ol.euclidean(level))


@application("Shares with a floor on log rates, 8 × 20")
def slicing() -> Case:
    share, rng = cp.Variable((8, 20), nonneg=True), np.random.default_rng(8)
    rates = cp.sum(cp.multiply(rng.uniform(0.5, 2, (8, 20)), share), axis=1)
    limits = [cp.sum(share, axis=0) <= 1, cp.sum(cp.log(rates)) >= 9]
    return Case(share, limits, ol.euclidean(share))


@application("A floor on the entropy of topics, entropy, n = 200")
def diverse_feed() -> Case:
    chance, rng = cp.Variable(200, nonneg=True), np.random.default_rng(9)
    topics = rng.dirichlet(np.full(12, 0.3), 200).T @ chance
    limits = [cp.sum(chance) == 1, chance <= 0.05, cp.sum(cp.entr(topics)) >= 2.45]
    return Case(chance, limits, ol.entropy(chance))


@application("Scores of 200 close pairs in a 3-norm ball, n = 120")
def stable_scores() -> Case:
    score, rng = cp.Variable(120), np.random.default_rng(10)
    one, other = rng.integers(120, size=(2, 200))
    limits = [
        cp.abs(score[one] - score[other]) <= 0.4,
        cp.sum(score) == 0,
        cp.norm(score, 3) <= 1.5,
    ]
    return Case(score, limits, ol.euclidean(score))


@application("A sparse group lasso ball, n = 120")
def sparse_groups() -> Case:
    x = cp.Variable(120)
    groups = cp.sum(cp.norm(cp.reshape(x, (15, 8), order="C"), 2, axis=1))
    return Case(x, [groups + 0.3 * cp.norm1(x) <= 6], ol.euclidean(x))


@application("A limit on softmax loss, 12 × 4")
def calibrated_classes() -> Case:
    W, rng = cp.Variable((12, 4)), np.random.default_rng(11)
    features, truth = rng.normal(size=(50, 12)), rng.normal(size=(12, 4))
    scores, labels = features @ W, np.eye(4)[(features @ truth).argmax(axis=1)]
    loss = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(cp.multiply(labels, scores))
    return Case(W, [loss <= 45, cp.norm(W, "fro") <= 4], ol.euclidean(W))


@application("Markov chains with a spectral gap, 9 × 9")
def mixing_chain() -> Case:
    P = cp.Variable((9, 9), symmetric=True)
    return Case(
        P, [P >= 0, cp.sum(P, axis=1) == 1, cp.lambda_max(P - 1 / 9) <= 0.5], ol.euclidean(P)
    )


@application("Weights under a matrix inequality, entropy, n = 30")
def kernel_weights() -> Case:
    w, rng = cp.Variable(30, nonneg=True), np.random.default_rng(12)
    ways = rng.normal(size=(6, 30))
    return Case(w, [cp.sum(w) == 1, ways @ cp.diag(w) @ ways.T << 1.5 * np.eye(6)], ol.entropy(w))


@application("A nuclear-norm ball of nonnegative matrices, 10 × 12")
def nonnegative_low_rank() -> Case:
    X = cp.Variable((10, 12))
    return Case(X, [cp.normNuc(X) <= 3, X >= 0], _squares(X))
