"""Decisions from features, against batch least squares and the best policy."""

import copy
import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from river import linear_model, neighbors, preprocessing
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import olcvx as ol
from olcvx.learners.contextual import forecasters
from olcvx.learners.contextual.ridge import Ridge
from olcvx.learners.contextual.targets import Decisions
from olcvx.losses import as_loss

SIMPLEX, BOX = ol.simplex(3), ol.box(0, [30] * 3)


def stream(rounds=150, seed=0):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rounds, 2))
    return Z, 10 + Z @ [[2, -2, 0], [0, 1, -2]] + 0.5 * rng.normal(size=(rounds, 3))


def learner(forecaster=None):
    return ol.Contextual(SIMPLEX, ol.entropy, forecaster)


def actions(one, Z, losses, **options):
    return ol.play(one, losses, features=Z, **options).actions


def late_excess(X, costs):
    """The cost above each round's best in the second half, as a share of a uniform mix's."""
    half = len(X) // 2
    excess = (costs - costs.min(axis=1, keepdims=True))[half:]
    return (X[half:] * excess).sum() / excess.mean(axis=1).sum()


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("keep", [1, 0.9])
def test_the_running_ridge_is_batch_least_squares_with_gaps_and_fading(rows, keep):
    rng, rounds = np.random.default_rng(0), 25
    Z, Y = 5 + rng.normal(size=(rounds + 1, rows, 3)) * [1, 100, 0.01], rng.normal(size=(rounds, 4))
    seen, ridge = rng.random(Y.shape) < 0.7, Ridge()
    for z, y, marks in zip(Z, Y, seen, strict=False):
        ridge = ridge.after(z, y, np.asarray, marks, keep)
    fading = keep ** np.arange(rounds)[::-1]
    weights = np.vstack([seen * fading[:, None], np.ones(4)])
    Y, Z = np.vstack([Y, np.average(Y, 0, weights[:-1])]), np.broadcast_to(Z, (rounds + 1, 4, 3))
    dZ = Z - np.einsum("tn,tnp->np", weights, Z) / weights.sum(axis=0)[:, None]
    expected = Y[-1].copy()
    for group in [[0], [1], [2], [3]] if rows == 1 else [[0, 1, 2, 3]]:
        root = np.sqrt(weights[:, group]).ravel()
        A, b = dZ[:, group].reshape(-1, 3) * root[:, None], (Y - Y[-1])[:, group].ravel() * root
        penalty = np.diag(np.linalg.norm(A, axis=0)) * np.sqrt(3 / weights[:, group].sum())
        slopes = np.linalg.lstsq(np.vstack([A, penalty]), np.append(b, np.zeros(3)))[0]
        expected[group] += dZ[-1, group] @ slopes
    assert_allclose(ridge.forecast(Z[-1, :rows], np.asarray, forward=True), expected, rtol=1e-8)


@pytest.mark.parametrize("delay", [0, 5])
def test_it_follows_the_features_and_keeps_its_bound(delay):
    Z, costs = stream()
    one = learner()
    run = ol.play(one, costs, features=Z, delay=delay)
    assert late_excess(run.actions, costs) < 0.05 and run.regret < 0 < run.bound
    assert_allclose(one.forecast([1, -1]), [12, 7, 12], atol=0.3)
    assert one.trust["no features"] < 0.01 and sum(one.trust.values()) == pytest.approx(1)


def test_features_that_always_mislead_leave_the_regret_within_a_bound_like_root_t():
    one, rounds = learner(), 300
    Z = stream(rounds)[0]
    run = ol.play(one, lambda t, x: np.eye(3)[x.argmax()], rounds, features=Z)
    assert run.regret <= run.bound < 5 * np.sqrt(rounds)


@pytest.mark.parametrize("has_rows", [False, True])
def test_units_offsets_and_constants_change_no_action(has_rows):
    Z, costs = stream(60)
    if has_rows:
        Z = np.stack([costs + Z[:, :1], np.sin(costs), Z[:, [1, 1, 1]]], axis=-1)
    changed = np.concatenate([Z[..., :1] * -1e-7, 1e3 * Z[..., 1:] + 1e6, 0 * Z + 0.1], axis=-1)
    shifted = 50 * (costs + np.cos(np.arange(60))[:, None])
    assert_allclose(actions(learner(), changed, shifted), actions(learner(), Z, costs), atol=1e-6)


@pytest.mark.parametrize("spoiled", ["feature", "cost", "demand"])
@pytest.mark.parametrize("when", [0, 7, 40])
def test_one_huge_number_does_not_stall_it(spoiled, when):
    Z, Y = stream()
    given = {"feature": Z.copy(), "cost": Y.copy(), "demand": Y.copy()}
    given[spoiled][when, 0] *= 1e8
    with warnings.catch_warnings(action="ignore", category=ol.OlcvxWarning):
        if spoiled == "demand":
            X = actions(
                ol.Contextual(BOX, ol.euclidean), Z, map(ol.SquaredDistance, given[spoiled])
            )
            assert np.std((X - Y)[75:]) < 0.6
        else:
            assert late_excess(actions(learner(), given["feature"], given["cost"]), Y) < 0.05


def test_a_feature_that_starts_late_and_a_lasting_change_of_scale_are_followed():
    Z, costs = stream(240)
    Z[:40, 0], Z[:40, 1] = 0, 1e-3 * Z[:40, 1]
    assert late_excess(actions(learner(), Z, costs), costs) < 0.08


@pytest.mark.filterwarnings("ignore:.*times as steep")
def test_a_rare_large_feature_is_believed_once_the_costs_bear_it_out():
    one, rain = learner(), np.tile([0, 0.1, 0, 0.2], 5)
    rain[-1] = 8
    actions(one, rain, 10 + np.outer(rain, [3, 0, -1]) + 0.1 * stream(20)[0][:, [0, 1, 0]])
    assert_allclose(one.forecast(8), [34, 10, 2], atol=2)


def test_missing_costs_are_skipped_and_end_the_bound():
    Z, costs = stream(200)
    gaps = np.random.default_rng(1).random(costs.shape) < 0.6
    gaps[0], gaps[:20, 0] = True, True
    run = ol.play(learner(), np.where(gaps, np.nan, costs), features=Z)
    assert late_excess(run.actions, costs) < 0.08 and run.bound is None


@pytest.mark.parametrize(
    "make",
    [
        lambda x, y: ol.SquaredDistance(y) + np.array([1, -2, 0]),
        lambda x, y: ol.Pinball(np.eye(3), y, 0.8),
        lambda x, y: ol.Absolute(np.tril(np.ones((3, 3))), np.cumsum(y)),
        lambda x, y: cp.sum(x - 3 * cp.minimum(x, y)),
        lambda x, y: cp.sum(4 * x - 3 * cp.minimum(x, y)),
        lambda x, y: cp.sum(cp.exp(x / 10) - cp.multiply(x, y) / 20),
        lambda x, y: ol.Squared([1, 2, 0], y[0] + 30),
    ],
)
def test_the_target_of_a_curved_loss_is_where_cvxpy_finds_it_least(make):
    loss = as_loss(BOX, make(BOX.x, np.array([8.0, 11, 14])))
    target, is_cost = Decisions(BOX).target(loss, np.full(3, 5.0), True)
    least = cp.Problem(cp.Minimize(loss.expression(BOX.x)), BOX.constraints).solve()
    assert not is_cost and loss.value(target) == pytest.approx(least, abs=1e-5)


def test_the_correction_finds_the_quantile_within_a_shared_limit():
    Z, demand = stream(400)
    K = BOX.where(cp.sum(BOX.x) <= 35)
    X = actions(ol.Contextual(K, ol.euclidean), Z, [ol.Pinball(np.eye(3), y, 0.9) for y in demand])
    assert (demand < X)[200:].mean() == pytest.approx(0.9, abs=0.05) and all(map(K.contains, X))


@pytest.mark.parametrize("make", [lambda y: y - 10, lambda y: ol.Logistic(y - 10, 1)])
def test_a_loss_that_no_point_minimizes_is_played(make):
    Z, Y = stream(15)
    run = ol.play(
        ol.Contextual(ol.ActionSet(cp.Variable(3)), ol.euclidean), map(make, Y), features=Z
    )
    assert np.isfinite(run.actions).all() and run.actions.any()


def test_every_form_of_features_gives_the_same_actions():
    Z, costs = stream(20)
    table, expected = pd.DataFrame(Z, columns=["a", "b"]), actions(learner(), Z, costs)
    turned = [dict(sorted(row.items(), reverse=t % 2)) for t, row in table.iterrows()]
    polars = pl.from_pandas(table)
    for form in (table, polars, table.to_dict("list"), turned, list(polars.iter_slices(1))):
        assert_allclose(actions(learner(), form, costs), expected)


def test_rows_of_features_are_matched_to_the_labels_of_the_losses():
    Z, costs = stream(20)
    rows, names = np.stack([costs + Z[:, :1], np.sin(costs)], axis=-1), ["bus", "tram", "bike"]
    tables = [pd.DataFrame(z, names, ["a", "b"]) for z in rows]
    tables[1:] = [table.sample(frac=1, random_state=t) for t, table in enumerate(tables[1:])]
    losses = pd.DataFrame(costs, columns=names)[names[::-1]]
    assert_allclose(actions(learner(), tables, losses), actions(learner(), rows, costs))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"a": 1, "b": np.nan}, "feature 'b' is nan. Give a finite number"),
        ({"a": 1, "b": None}, "feature 'b' is nan"),
        ([np.inf, 1], "feature 0 is inf"),
        ({"a": 1, "c": 2}, "feature 'c' is new"),
        ({"a": 1}, "feature 'b' is missing"),
        ({"a": 1, "b": "wet"}, "feature 'b' is 'wet'.*get_dummies"),
        (pl.DataFrame({"a": [1], "b": [2], "c": ["wet"]}), "feature 'c' is 'wet'"),
        ({"a": 1, "b": pd.Timestamp(0)}, "feature 'b' is Timestamp"),
        ([1, "2"], "feature 1 is '2'"),
        ([1, 2, 3], r"shape \(3,\), and had shape \(2,\)"),
        (np.ones((3, 2)), r"shape \(3, 2\), and had shape \(2,\)"),
        (np.ones((2, 2)), "a row for each of the 3 entries"),
        ({"a": [1, 2, 3], "b": [1, 2]}, "have the shapes"),
        ([], "Give a vector"),
        (np.ones(501), "the limit is 500"),
        (None, "features are missing"),
    ],
)
def test_bad_features_are_named_and_change_nothing(features, message):
    one = learner()
    ol.play(one, stream(3)[1], features=[{"a": t, "b": -t} for t in range(3)])
    twin = copy.deepcopy(one)
    with pytest.raises(ol.InputError, match=f"Round 4: .*{message}"):
        one.predict(features)
    with pytest.raises(ol.InputError, match="features are missing"):
        one.update([1, 2, 3])
    assert_allclose(one.predict([1, 2]), twin.predict([1, 2]))


def bent(z):
    return np.array([abs(z[0]), 0.7, 5])


FORECASTERS = {
    "none": None,
    "function": bent,
    "scikit-learn": DecisionTreeRegressor(random_state=0),
    "river": preprocessing.StandardScaler() | linear_model.LinearRegression(),
}


@pytest.mark.parametrize("name", ["function", "scikit-learn"])
def test_a_forecaster_learns_what_ridge_cannot_and_is_left_as_it_was(name):
    Z, one = stream()[0], learner(FORECASTERS[name])
    costs = np.array(list(map(bent, Z)))
    assert late_excess(actions(one, Z, costs), costs) < 0.01 and one.trust["forecaster"] > 0.9
    assert not hasattr(FORECASTERS[name], "tree_")


def test_a_river_regressor_learns_in_each_round():
    Z = stream(80)[0][:, :1]
    one, costs = learner(neighbors.KNNRegressor(2)), np.array(list(map(bent, Z)))
    assert late_excess(actions(one, Z, costs), costs) < 0.02 and one.trust["forecaster"] > 0.9


def test_a_forecaster_that_fails_or_is_none_at_all_is_reported():
    with pytest.raises(ol.DeclarationError, match="forecaster must be"):
        learner(DecisionTreeRegressor)
    with pytest.raises(ol.InputError, match="forecaster's forecast has shape"):
        actions(learner(lambda z: z), *stream(3))
    with pytest.warns(ol.OlcvxWarning, match="n_neighbors.*ridge regression stands in"):
        assert len(actions(learner(KNeighborsRegressor(10)), *stream(14))) == 14


@pytest.mark.parametrize("name", FORECASTERS)
@pytest.mark.parametrize("when", [3, 25])
def test_a_saved_pickled_or_rewound_learner_goes_on_alike(name, when, tmp_path, monkeypatch):
    monkeypatch.setattr(forecasters, "_MOST_ONLINE", 20)
    (Z, costs), first, second = stream(35), learner(FORECASTERS[name]), learner(FORECASTERS[name])
    actions(first, Z[:when], costs[:when])
    first.predict(Z[0])
    ticket, state = first.defer(), first.state
    first.save(tmp_path / "state")
    second.load(tmp_path / "state")

    def rest(one):
        one.update(costs[0], ticket=ticket)
        return actions(one, Z[when:], costs[when:])

    third, expected = pickle.loads(pickle.dumps(first)), rest(first)
    first.state = state
    for one in (first, second, third):
        assert_allclose(rest(one), expected, atol=1e-9)


def test_sleeping_plays_the_best_entry_that_is_awake():
    Z, costs = stream(200)
    awake = np.arange(3) != np.random.default_rng(1).integers(3, size=(200, 1))
    X = actions(ol.Sleeping(learner()), Z, np.where(awake, costs, np.nan), awake=awake)
    assert not X[~awake].any()
    assert late_excess(X, np.where(awake, costs, costs.max(axis=1, keepdims=True))) < 0.05


def test_budgeted_and_switching_pass_the_features_on():
    Z, costs = stream(200)
    assert late_excess(actions(ol.Switching(learner(), cost=0.01), Z, costs), costs) < 0.1
    X = actions(
        ol.Switching(ol.Contextual(BOX, ol.euclidean), cost=0.01), Z, map(ol.SquaredDistance, costs)
    )
    assert np.std((X - costs)[100:]) < 0.6
    dear = actions(ol.Switching(learner(), cost=50), Z[:60], costs[:60])
    assert np.abs(np.diff(dear, axis=0)).sum() < 5
    spends = np.tile([1.0, 0, 0], (200, 1))
    X = actions(ol.Budgeted(learner(), budget=0.15), Z, costs, spends=spends)
    assert X[:, 0].mean() < 0.17 and late_excess(X, costs) < 0.4


def test_compare_gives_the_features_to_those_that_take_them():
    Z, costs = stream(60)
    table = ol.compare([learner(), ol.RFTL(SIMPLEX, ol.entropy)], costs, features=Z).table
    assert table.regret[0] < -30 < table.regret[1]


def test_a_parameter_moves_the_set_at_once():
    cap, (Z, costs) = cp.Parameter(value=1.0), stream(40)
    one = ol.Contextual(SIMPLEX.where(SIMPLEX.x <= cap), ol.entropy)
    actions(one, Z, costs)
    cap.value = 0.6
    assert_allclose(one.predict([-2, 0]), [0.6, 0, 0.4], atol=0.02)


@pytest.mark.parametrize("make", [lambda y: -y, lambda y: ol.SquaredDistance(y > 10)])
def test_whole_numbers_are_chosen_as_listing_them_would(make):
    x, (Z, Y) = cp.Variable(3, boolean=True), stream(60)
    K = ol.ActionSet(x, [np.array([2, 3, 4]) @ x <= 6])
    allowed = np.array([[0, 0, 0], *np.eye(3), [1, 1, 0], [1, 0, 1]])
    losses = [as_loss(K, make(y)) for y in Y]
    X = actions(ol.Contextual(K, ol.euclidean, seed=1), Z, losses)
    assert all((allowed == each).all(axis=1).any() for each in X)
    table = np.array(
        [loss._values_at_(np.vstack([each, allowed])) for loss, each in zip(losses, X, strict=True)]
    )
    paid, least, fixed = (
        table[30:, 0].sum(),
        table[30:].min(axis=1).sum(),
        table[30:, 1:].sum(axis=0).min(),
    )
    assert paid - least < 0.6 * (fixed - least)


@pytest.mark.parametrize("has_rows", [False, True])
@pytest.mark.parametrize("when", [4, 60])
def test_adapting_keeps_the_old_entries_forecasts_and_learns_the_new_one(has_rows, when, tmp_path):
    rng, names = np.random.default_rng(0), ["c", "new", "a", "b"]
    Z = rng.normal(size=(120, 4, 3) if has_rows else (120, 3))  # as many features as entries
    Y = 10 + (Z @ [2, -1, 1] + [0, 1, 0, -1] if has_rows else Z @ rng.normal(size=(3, 4)))
    table, old = pd.DataFrame(Y, columns=names), Z[:, [2, 3, 0]] if has_rows else Z
    first, second = learner(), ol.Contextual(ol.simplex(4), ol.entropy)
    actions(first, old[:when], table[["a", "b", "c"]][:when])
    first.predict(old[when])
    ticket = first.defer()
    first.save(tmp_path / "state")
    second.load(tmp_path / "state", adapt=True, labels=names)
    before, after = first.forecast(old[-1]), second.forecast(Z[-1])
    assert_allclose(after[[2, 3, 0]], before, atol=0.1 if has_rows else 1e-9)
    assert after[1] == pytest.approx(before.mean(), abs=0.1)
    second.update(table.iloc[when], ticket=ticket)
    assert late_excess(actions(second, Z[when:], table[when:]), Y[when:]) < 0.05


def test_a_forecaster_may_be_added_or_dropped_by_adapting(tmp_path):
    (Z, costs), one = stream(45), learner()
    for part, forecaster in [(np.s_[:15], FORECASTERS["scikit-learn"]), (np.s_[15:30], None)]:
        actions(one, Z[part], costs[part])
        one.save(tmp_path / "state")
        one = learner(forecaster)
        with pytest.raises(ol.InputError, match="adapt=True"):
            one.load(tmp_path / "state")
        one.load(tmp_path / "state", adapt=True)
    assert late_excess(actions(one, Z[30:], costs[30:]), costs[30:]) < 0.1


@pytest.mark.filterwarnings("error")
def test_an_entry_that_is_never_seen_leaves_the_forecaster_to_the_others():
    from sklearn.tree import DecisionTreeRegressor

    learner = ol.Contextual(ol.simplex(3), ol.entropy, DecisionTreeRegressor(random_state=0))
    for z in [-1.0, 0.0, 1.0] * 20:  # the first cost is even in z, which ridge cannot fit
        learner.predict([z])
        learner.update(np.array([4 * z * z, 2, 9 if learner.rounds < 2 else np.nan]))
    assert learner.predict([0.0])[0] > 0.9 and learner.predict([1.0])[1] > 0.9
