import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linprog

import olcvx as ol
from olcvx.adversaries import adaptive, ftl_trap, iid, random_signs


def some_sets():
    X, a, b = cp.Variable((2, 2), PSD=True), cp.Variable(), cp.Variable(2)
    return [
        ol.simplex(3),
        ol.ball(3),
        ol.box([1, -1], [2, 3]),
        ol.ActionSet(X, [cp.trace(X) == 1]),
        ol.ActionSet({"a": a, "b": b}, [cp.norm1(b) <= a, a <= 2]),
    ]


def test_the_default_trap_is_the_textbook_one():
    assert [float(ftl_trap()(t, None)) for t in range(1, 6)] == [0.5, -1, 1, -1, 1]


@pytest.mark.parametrize("K", some_sets())
@pytest.mark.parametrize("adversary", [ftl_trap, adaptive])
def test_ftl_has_linear_regret_on_any_set_and_a_regularizer_cures_it(K, adversary):
    ftl = ol.play(ol.FTL(K), adversary(K), rounds=40)
    cured = ol.play(ol.RFTL(K, ol.euclidean), adversary(K), rounds=40)
    assert 0 <= cured.regret < ftl.regret / 2
    assert ftl.regret_curve[-1] > 1.6 * ftl.regret_curve[19] > 5


def test_the_adaptive_adversary_plays_on_an_unbounded_set():
    K = ol.ActionSet(cp.Variable(2))
    run = ol.play(ol.GradientDescent(K), adaptive(K), rounds=10)
    assert run.regret_against([0, 0]) > 1


def test_random_adversaries_show_every_learner_the_same_losses():
    signs = random_signs(ol.ball(400))
    assert (signs(3, None) == signs(3, None)).all() and (signs(3, None) != signs(4, None)).any()
    assert set(signs(1, None)) == {-1, 1}
    numbers = [iid(lambda rng: rng.random(), seed=1)(t, None) for t in range(1, 501)]
    assert np.mean(numbers) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("seed", range(2))
def test_a_matrix_game_comes_to_its_value(seed):
    A = np.random.default_rng(seed).normal(size=(4, 3))
    game = ol.zero_sum(A, ol.MultiplicativeUpdates(4), ol.GradientDescent(ol.simplex(3)), 150)
    free, rows = [(0, None)] * 4 + [(None, None)], np.c_[A.T, -np.ones(3)]
    value = linprog([0, 0, 0, 0, 1], rows, np.zeros(3), [[1, 1, 1, 1, 0]], [1], free).fun
    assert game.gap == pytest.approx((game.x @ A).max() - (A @ game.y).min())
    assert game.gap == pytest.approx(sum(run.regret for run in game.runs) / 150)
    assert abs(game.value - value) <= game.gap <= game.bound + 1e-9 < 0.15
    assert game.gap_curve[-1] == pytest.approx(game.gap) and game.gap < game.gap_curve[0]


def test_a_game_on_curved_and_matrix_sets():
    K = some_sets()[3]
    A = np.random.default_rng(0).normal(size=(3, 4))
    game = ol.zero_sum(A, ol.GradientDescent(ol.ball(3)), ol.GradientDescent(K), 40)
    reply = (game.x @ A).reshape(2, 2)
    gap = np.linalg.eigvalsh(reply + reply.T).max() / 2 + np.linalg.norm(A @ game.y.ravel())
    assert game.gap == pytest.approx(gap, abs=1e-6)
    assert game.gap <= game.bound + 1e-6


@pytest.mark.parametrize(
    "make",
    [
        lambda K: ol.Discretized(K, 0.5, seed=0),
        lambda K: ol.RFTL(K, ol.entropy),
        lambda K: ol.RFTL(K, ol.euclidean, penalty=9 * cp.abs(K.x)),
        lambda K: ol.GradientDescent(ol.ActionSet(K.x)),
    ],
    ids=["grid", "domain", "penalty", "unbounded"],
)
@pytest.mark.filterwarnings("ignore:The regularizer's domain cuts K")
def test_a_regret_that_leaves_out_the_best_reply_bounds_no_gap(make):
    game = ol.zero_sum([1, 1], make(ol.box(-1, 1)), ol.GradientDescent(ol.box([1, 1], 2)), 20)
    assert game.gap > 0.4 and game.bound is None


def test_the_adaptive_adversary_jams_the_likeliest_route():
    K = ol.PathPolytope(nx.cycle_graph(4), 0, 2)
    ftl, router = (ol.play(each, adaptive(K), 40) for each in (ol.FTL(K), ol.Router.over(K)))
    assert ftl.regret == pytest.approx(20) and 0 <= router.regret < ftl.regret / 2


def test_the_average_action_minimizes_the_expected_loss():
    mean = np.array([0.3, 2.0])

    def draw(rng):
        return ol.SquaredDistance(rng.normal(mean))

    def excess(x):
        return np.sum((x - mean) ** 2) - 1

    K = ol.box([0, 0], 1)
    found = [ol.minimize_stochastic(ol.GradientDescent(K), draw, 80, seed=s) for s in range(5)]
    np.testing.assert_allclose(found[0].action, found[0].run.actions.mean(axis=0))
    error = np.mean([excess(each.action) for each in found])
    assert error <= np.mean([each.run.regret / 80 for each in found])
    assert error <= np.mean([each.bound for each in found]) < 0.5


def test_nonsense_is_refused():
    first, second = ol.MultiplicativeUpdates(2), ol.MultiplicativeUpdates(3)
    for call, cause in [
        (lambda: ol.zero_sum(np.ones((3, 2)), first, second, 5), r"need \(2, 3\)"),
        (lambda: ol.zero_sum(np.ones((2, 2)), first, first, 5), "both sides"),
        (lambda: ol.zero_sum(np.ones((2, 3)), first, second, 0), "rounds must"),
        (lambda: ol.zero_sum(np.full((2, 3), np.nan), first, second, 5), "NaN"),
        (lambda: ol.zero_sum(np.ones((2, 3)), first, second.K, 5), "maximizer must"),
        (lambda: ol.minimize_stochastic(first, [1, 2], 5), "draw must"),
        (lambda: adaptive(3), "ActionSet"),
    ]:
        with pytest.raises(ol.OlcvxError, match=cause):
            call()
