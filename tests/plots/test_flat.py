"""Pictures of two-dimensional sets, measured against areas and closed forms."""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import ConvexHull
from scipy.special import kl_div, softmax

import olcvx as ol

x, u, v = cp.Variable(2), cp.Variable(2), cp.Variable(3)
a, b = cp.Variable(), cp.Variable(nonneg=True)
X = cp.Variable((2, 2), PSD=True)
COSTS = np.random.default_rng(0).normal(size=(6, 2)) + [0.6, -0.4]

AREAS = {
    "disc": (ol.ball(2, radius=2), 4 * np.pi),
    "diamond": (ol.ball(2, norm=1), 2),
    "half disc": (ol.ActionSet(x, [cp.norm(x) <= 1, x[0] + x[1] <= 0]), np.pi / 2),
    "auxiliary": (ol.ActionSet(x, [cp.norm(x - u) <= 1, cp.abs(u) <= 1]), 12 + np.pi),
    "dict": (ol.ActionSet({"a": a, "b": b}, [a >= 0, a + b <= 2]), 2),
    "simplex": (ol.simplex(3), np.sqrt(3) / 2),
    "tilted disc": (ol.ActionSet(v, [cp.norm(v) <= 1, cp.sum(v) == 1]), 2 * np.pi / 3),
    "flat box": (ol.box([0, 5, 0], [2, 5, 3]), 6),
    "hidden equality": (ol.ActionSet(v, [cp.abs(v) <= 1, v[0] <= v[1], v[1] <= v[0]]), 32**0.5),
    "density matrices": (ol.ActionSet(X, [cp.trace(X) == 1]), np.pi / 2),
    "sliver": (ol.box(0, [1e4, 1e-2]), 100),
    "tiny": (ol.ball(2, radius=1e-3), np.pi * 1e-6),
    "far away": (ol.box(1e5, [1e5 + 1, 1e5 + 2]), 2),
}


def corners(ax):
    return ax.patches[0].get_xy()[:-1]


def area(points):
    across, up = (points - points[0]).T
    return (across @ np.roll(up, -1) - up @ np.roll(across, -1)) / 2


def mark(ax, name):
    """The points that were drawn with this name."""
    points = np.vstack(
        [np.zeros((0, 2)), *(m.get_xydata() for m in ax.lines if m.get_gid() == name)]
    )
    return points[np.isfinite(points).all(axis=1)]


def assert_level_curves(ax, objective, *, within=4e-3):
    """Each curve keeps to one level, to this share of the range over all curves."""
    (line,) = [m for m in ax.lines if m.get_gid() == "levels"]
    values = np.array([objective(point) for point in line.get_xydata()])
    pieces = [values[part] for part in np.ma.clump_unmasked(np.ma.masked_invalid(values))]
    assert len(pieces) >= 6
    spread = np.nanmax(values) - np.nanmin(values)
    assert max(np.ptp(piece) for piece in pieces) < within * spread


@pytest.mark.parametrize("name", AREAS)
def test_the_drawn_set_has_the_true_area(name):
    K, expected = AREAS[name]
    ax = ol.plot_set(K)
    ax.figure.canvas.draw()
    assert area(corners(ax)) == pytest.approx(expected, rel=1e-3)
    assert all(ax.viewLim.contains(*corner) for corner in corners(ax))


@pytest.mark.parametrize("seed", range(5))
def test_a_random_polygon_is_drawn_with_just_its_corners(seed):
    hull = ConvexHull(np.random.default_rng(seed).normal(size=(12, 2)))
    drawn = corners(ol.plot_set(ol.polytope(hull.equations[:, :2], -hull.equations[:, 2])))
    assert_allclose(sorted(drawn.tolist()), sorted(hull.points[hull.vertices].tolist()), atol=1e-5)


@pytest.mark.parametrize(
    ("K", "ends"),
    [
        (ol.simplex(2), [[0, 1], [1, 0]]),
        (ol.box([3, 0], [3, 2]), [[3, 0], [3, 2]]),
        (ol.box([3, 4], [3, 4]), [[3, 4]]),
    ],
)
def test_segments_and_points_in_the_plane(K, ends):
    drawn = np.unique(ol.plot_set(K).patches[0].get_xy().round(5), axis=0)
    assert_allclose(drawn, ends, atol=1e-5)


@pytest.mark.parametrize(
    "rules",
    [[], [x >= 0, x[0] + x[1] >= 10], [x[1] >= x[0] ** 2], [cp.abs(x[0] - 50) <= 3], [x[0] >= 7]],
    ids=["plane", "corner cut off", "parabola", "strip", "half plane"],
)
def test_an_unbounded_set_fills_just_its_part_of_the_window(rules):
    K = ol.ActionSet(x, rules)
    ax = ol.plot_set(K)
    points = ax.viewLim.p0 + np.random.default_rng(0).random((40, 2)) * ax.viewLim.size
    inside = [K.contains(point) for point in points]
    assert ax.patches[0].get_path().contains_points(points).tolist() == inside
    assert any(inside) and all(inside) == (not rules)


def test_an_unbounded_plane_in_space_and_a_simplex_with_named_corners():
    assert len(corners(ol.plot_set(ol.ActionSet(v, [cp.sum(v) == 1])))) == 4
    labels = {text.get_text(): text.xy for text in ol.plot_set(ol.simplex(3)).texts}
    assert set(labels) == {"(1, 0, 0)", "(0, 1, 0)", "(0, 0, 1)"}
    assert labels["(0, 1, 0)"][0] < labels["(1, 0, 0)"][0] < labels["(0, 0, 1)"][0]


@pytest.mark.parametrize(
    ("K", "cause"),
    [
        (ol.box(-1, 1), "one-dimensional"),
        (ol.box(0, [1, 0, 0]), "one-dimensional"),
        (ol.box(0, [0, 0, 0]), "single point"),
        (ol.simplex(4), "three or more"),
        (ol.ball(3), "three or more"),
        (ol.box(0, [1, 1, 1e-3]), "three or more"),
        (ol.ActionSet(v), "three or more"),
    ],
)
def test_other_dimensions_are_refused(K, cause):
    run = ol.play(ol.RFTL(K, ol.euclidean, eta=1), [ol.SquaredDistance(np.ones(K.x.shape))])
    with pytest.raises(ol.InputError, match=f"two-dimensional.*{cause}"):
        ol.plot_set(K)
    with pytest.raises(ol.InputError, match=f"two-dimensional.*{cause}"):
        ol.plot_path(run)
    assert not plt.get_fignums()


def test_an_empty_set_is_refused():
    with pytest.raises(ol.EmptySetError):
        ol.plot_set(ol.ActionSet(x, [x >= 1, x <= 0]))


@pytest.mark.parametrize("t", [0, 7, -1, 1.5, "2", True])
def test_a_round_outside_the_run_is_refused(t):
    with pytest.raises(ol.InputError, match="from 1 to 6"):
        ol.plot_path(ol.play(ol.FTL(ol.ball(2)), COSTS), round=t)


@pytest.mark.parametrize("t", [1, 4, 6])
@pytest.mark.parametrize("lazy", [False, True])
def test_the_euclidean_dual_step_and_projection(lazy, t):
    run = ol.play(ol.PrimalDual(ol.ball(2), ol.euclidean, eta=0.8, lazy=lazy), COSTS)
    _, ax = plt.subplots()
    assert ol.plot_path(run, round=t, ax=ax) is ax
    tail = -0.8 * COSTS[: t - 1].sum(axis=0) if lazy else run.actions[t - 1]
    y = tail - 0.8 * COSTS[t - 1]
    assert_allclose(mark(ax, "y"), [y], atol=1e-4)
    assert_allclose(mark(ax, "step")[0], tail, atol=1e-4)
    assert_allclose(mark(ax, "next"), [y / max(1, np.linalg.norm(y))], atol=1e-4)
    assert (len(mark(ax, "projection")) == 2) == (np.linalg.norm(y) > 1)
    assert_allclose(mark(ax, "path"), run.actions[:t])
    assert_allclose(mark(ax, "best"), [run.best_action])
    assert_level_curves(ax, lambda point: np.sum((point - y) ** 2))


def test_the_entropic_dual_step_multiplies():
    run = ol.play(ol.PrimalDual(ol.box([0.2, 0.2], 1), ol.entropy, eta=0.7), COSTS)
    y = run.actions[3] * np.exp(-0.7 * COSTS[3])
    assert_allclose(mark(ol.plot_path(run, round=4), "y"), [y], atol=1e-4)


def test_y_may_break_a_variables_attribute():
    K = ol.ActionSet(cp.Variable(2, nonneg=True))
    run = ol.play(ol.PrimalDual(K, ol.euclidean, eta=1), [ol.SquaredDistance([-1, 1])])
    assert_allclose(mark(ol.plot_path(run), "y"), [[-2, 2]], atol=1e-3)


def test_under_a_schedule_the_greedy_step_leans_towards_the_start():
    run = ol.play(ol.PrimalDual(ol.ball(2), ol.euclidean, eta=lambda t: 1 / t), COSTS)
    y = 4 / 5 * run.actions[4] - COSTS[4] / 5
    assert_allclose(mark(ol.plot_path(run, round=5), "y"), [y], atol=1e-4)


def test_on_a_simplex_y_is_the_normalized_step():
    S = ol.simplex(3)
    costs = np.array([[-2.0, 0.5, 0]])
    ax = ol.plot_path(ol.play(ol.PrimalDual(S.where(S.x <= 0.5), ol.entropy, eta=1), costs))
    distance = np.linalg.norm(mark(ax, "y") - mark(ax, "played"))
    assert distance == pytest.approx(np.linalg.norm(softmax(-costs[0]) - 1 / 3), abs=1e-4)


def test_y_is_left_out_where_the_gradient_does_not_invert():
    # This R has slopes in (−1, 1) alone.
    R = cp.sum(cp.logistic(x) + cp.logistic(-x))
    run = ol.play(ol.PrimalDual(ol.ActionSet(x, [cp.abs(x) <= 1]), R, eta=1), [[3, 0]])
    ax = ol.plot_path(run)
    assert not len(mark(ax, "y"))
    assert_allclose(mark(ax, "next"), [[-1, 0]], atol=1e-4)
    assert len(mark(ax, "levels"))


@pytest.mark.parametrize(
    "options", [{"eta": 0.3}, {}, {"prior": [1, 2]}, {"eta": 0.3, "forgetting": 0.5}], ids=str
)
def test_the_levels_are_those_of_the_regularized_leader(options):
    learner = ol.RFTL(ol.ball(2, norm=1), ol.euclidean, **options)
    run = ol.play(learner, COSTS)
    total = options.get("forgetting", 1) ** np.arange(5, -1, -1) @ COSTS + options.get("prior", 0)
    ax = ol.plot_path(run)
    assert_level_curves(ax, lambda point: learner.eta * total @ point + point @ point / 2)
    assert_allclose(mark(ax, "next"), [learner.predict()], atol=1e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_second_run_carries_on_from_the_first(lazy):
    whole, halves = (ol.PrimalDual(ol.ball(2), ol.euclidean, lazy=lazy) for _ in range(2))
    ol.play(halves, COSTS[:3])
    y, expected = (
        mark(ol.plot_path(ol.play(*p)), "y") for p in [(halves, COSTS[3:]), (whole, COSTS)]
    )
    assert len(y) == 1
    assert_allclose(y, expected, atol=1e-4)


LOSSES = {
    "linear": (lambda c: c, lambda c, p: c @ p),
    "distance": (ol.SquaredDistance, lambda c, p: np.sum((p - c) ** 2)),
    "squared": (lambda c: ol.Squared(c, 1), lambda c, p: (c @ p - 1) ** 2),
    "logistic": (lambda c: ol.Logistic(c, -1), lambda c, p: np.log1p(np.exp(c @ p))),
    "wealth": (lambda c: ol.LogWealth(np.exp(c)), lambda c, p: -np.log(np.exp(c) @ p)),
    "expression": (lambda c: cp.sum(cp.exp(x - c)), lambda c, p: np.exp(p - c).sum()),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_the_levels_of_ftl_are_those_of_the_losses_so_far(kind):
    make, value = LOSSES[kind]
    run = ol.play(ol.FTL(ol.ActionSet(x, [x >= 1, x <= 2])), map(make, COSTS))
    assert_level_curves(ol.plot_path(run, round=2), lambda p: sum(value(c, p) for c in COSTS[:2]))


def test_an_objective_that_the_learner_did_not_minimize_is_not_drawn():
    class Stubborn(ol.RFTL):
        def next_action(self):
            super().next_action()
            return np.array([0.5, 0.5])

    ax = ol.plot_path(ol.play(Stubborn(ol.ball(2), ol.euclidean, eta=1), COSTS))
    assert ax.get_legend().get_texts()[0].get_text() == "levels of the loss $f_t$"
    assert_level_curves(ax, lambda point: COSTS[-1] @ point)


def test_drawing_leaves_the_learner_and_the_variable_alone():
    learner, twin = (ol.PrimalDual(ol.ball(2), ol.euclidean) for _ in range(2))
    ol.plot_path(ol.play(learner, COSTS))
    ol.play(twin, COSTS)
    assert learner.K.x.value is None
    assert_allclose(ol.play(learner, COSTS).actions, ol.play(twin, COSTS).actions, atol=1e-7)


def test_the_least_level_of_a_divergence_touches_at_the_projection():
    y = np.array([1.5, 0.5])
    ax = ol.plot_projection(ol.polytope([[1, 1], [-1, 0], [0, -1]], [1, 0, 0]), ol.entropy, y)
    assert_allclose(mark(ax, "next"), [y / 2], atol=1e-5)
    heights = kl_div(mark(ax, "touching"), y).sum(axis=1)
    assert len(heights) > 10
    assert_allclose(heights, kl_div(y / 2, y).sum(), atol=3e-3)
    with pytest.raises(ol.InputError, match="domain"):
        ol.plot_projection(ol.simplex(2), ol.entropy, [0, 1])


def test_a_run_is_drawn_as_it_ended_whatever_changes_later():
    radius = cp.Parameter(nonneg=True, value=1)
    run = ol.play(ol.PrimalDual(ol.ball(2, radius), ol.euclidean, eta=0.8), COSTS)
    radius.value = 3
    ax = ol.plot_path(run, round=4)
    assert area(corners(ax)) == pytest.approx(np.pi, rel=1e-3)
    assert_allclose(mark(ax, "y"), [run.actions[3] - 0.8 * COSTS[3]], atol=1e-4)


def test_a_run_with_no_best_action_is_drawn_without_one():
    run = ol.play(ol.PrimalDual(ol.ActionSet(x, [x[0] >= 0]), ol.euclidean, eta=1), [[1, 1]] * 3)
    ax = ol.plot_path(run)
    assert not len(mark(ax, "best"))
    assert_allclose(mark(ax, "y"), [[-1, -3]], atol=1e-4)
    assert "regret" not in run.animate().html


SQUARE = ol.box([-1, -1], 1)
LEARNERS = {
    "optimistic": lambda: ol.RFTL(SQUARE, ol.euclidean, hints="last"),
    "penalized": lambda: ol.RFTL(SQUARE, ol.euclidean, penalty=cp.norm1),
    "adagrad": lambda: ol.AdaGrad(SQUARE),
    "newton": lambda: ol.OnlineNewtonStep(SQUARE),
    "switching": lambda: ol.Switching(ol.RFTL(SQUARE, ol.euclidean), limit=0.2),
    "grid": lambda: ol.Discretized(SQUARE, 0.5, seed=0),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_has_its_path_drawn(name):
    run = ol.play(LEARNERS[name](), map(ol.SquaredDistance, COSTS))
    ax = ol.plot_path(run, round=3)
    assert area(corners(ax)) == pytest.approx(4)
    assert_allclose(np.vstack([mark(ax, "path"), mark(ax, "next")]), run.actions[:4])
    assert len(mark(ax, "levels"))


def test_a_marked_point_is_drawn_where_it_lies_and_named():
    run = ol.play(ol.RFTL(ol.ball(2), ol.euclidean, eta=1), [[0.5, 0]])
    ax = ol.plot_path(run, mark={"target": [0.2, -0.7]})
    assert ax.get_legend().get_texts()[-1].get_text() == "target"
    assert any(line.get_xydata().tolist() == [[0.2, -0.7]] for line in ax.lines)
    with pytest.raises(ol.InputError, match="target"):
        ol.plot_path(run, mark={"target": [1, 2, 3]})
