"""Tables and labelled arrays of other libraries give what the same data gives in pandas."""

import datetime
import itertools
import warnings

import cvxpy as cp
import narwhals as nw
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import olcvx as ol

NAMES = ["bus", "tram", "bike"]
COSTS = pd.DataFrame(np.random.default_rng(0).uniform(size=(3, 3)), columns=NAMES)
KINDS = {
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "narwhals": lambda table: nw.from_native(pl.from_pandas(table)),
    "xarray": xr.DataArray,
}
every_kind = pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)


def learner():
    return ol.RFTL(ol.simplex(3), ol.entropy, eta=1)


def after(*losses):
    one = learner()
    for loss in losses:
        one.update(loss)
    return one.predict()


@every_kind
def test_a_table_is_played_by_rows_and_matched_by_its_columns(convert):
    one = learner()
    run = ol.play(one, convert(COSTS))
    assert run.best_loss == pytest.approx(COSTS.sum().min())
    assert run.regret_against(convert(COSTS[NAMES[::-1]] * 0 + [1, 0, 0])) == pytest.approx(
        run.losses.sum() - COSTS["bike"].sum()
    )
    ol.play(one, convert(COSTS[NAMES[::-1]]))
    weights = np.exp(-2 * COSTS.sum())
    pd.testing.assert_series_equal(one.predict(labels=True), weights / weights.sum())


@every_kind
def test_a_batch_and_a_single_row_are_matched_by_their_columns(convert):
    turned, y = COSTS[NAMES[::-1]], [1.0, 0.0, 2.0]
    given = after(convert(COSTS[:1]), ol.Squared(convert(turned), y), convert(turned[:1]))
    plain = COSTS.to_numpy()
    assert given == pytest.approx(after(plain[0], ol.Squared(plain, y), plain[0]))


@every_kind
def test_a_table_says_who_is_awake(convert):
    awake = pd.DataFrame({"bike": [True, False, True], "bus": [True] * 3, "tram": [False] * 3})
    runs = [ol.play(ol.Sleeping(learner()), COSTS, awake=each) for each in (awake, convert(awake))]
    assert runs[1].actions == pytest.approx(runs[0].actions)


def test_the_rows_that_polars_yields_as_dicts_are_matched_by_name():
    first, second = pl.from_pandas(COSTS).row(0, named=True), COSTS.iloc[1][::-1].to_dict()
    plain = COSTS.to_numpy()
    given = after(first, second, ol.Squared(second, 1))
    assert given == pytest.approx(after(plain[0], plain[1], ol.Squared(plain[1], 1)))


def test_a_column_of_dates_names_the_rounds_of_a_table_without_an_index():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    run = ol.play(learner(), pl.from_pandas(COSTS).with_columns(day=pl.Series(days)))
    assert [day.day for day in run.to_frame().index] == [1, 2, 3]
    assert run.best_loss == pytest.approx(COSTS.sum().min())


@pytest.mark.parametrize("column", [pl.Series, pa.array, lambda c: pa.chunked_array([c])])
def test_a_column_is_a_plain_vector(column):
    costs = [1.0, -2.0, 0.5]
    assert after(COSTS.iloc[0], column(costs)) == pytest.approx(after(COSTS.iloc[0], costs))
    assert ol.play(ol.FTL(ol.box(0, 1)), column(costs)).best_loss == pytest.approx(-0.5)


def test_xarray_vectors_are_matched_by_label():
    first, second = xr.DataArray(COSTS.iloc[0]), xr.DataArray(COSTS.iloc[1][::-1])
    assert after(first, second) == pytest.approx(after(*COSTS.to_numpy()[:2]))
    with pytest.raises(ol.InputError, match="'bus' is missing"):
        after(first, second.assign_coords(dim_0=["bike", "tram", "car"]))


@pytest.mark.parametrize("dims", [("start", "end"), ("start", "end", "via")])
def test_xarray_axes_are_matched_by_name_also_after_loading(dims, tmp_path):
    shape = (3,) * len(dims)
    cost = np.random.default_rng(0).uniform(size=shape)
    labelled = xr.DataArray(cost, dict.fromkeys(dims, NAMES), dims)
    x = cp.Variable(shape)
    K = ol.ActionSet(x, [x >= -9, x <= 9])
    first, second = (ol.RFTL(K, ol.euclidean, eta=1) for _ in range(2))
    first.update(labelled)
    first.save(tmp_path / "state")
    second.load(tmp_path / "state")
    ol.play(second, labelled.T.sel(start=NAMES[::-1]).expand_dims(day=2))
    assert second.predict() == pytest.approx(-3 * cost)


@pytest.mark.parametrize(
    "build",
    [
        lambda x, p, one: one,
        lambda x, p, one: cp.sum_squares(x - 2 * p),
        lambda x, p, one: ol.SquaredDistance([0, 0, 1]) + one,
        lambda x, p, one: p,
    ],
)
def test_a_list_that_repeats_an_expression_with_a_parameter_is_warned_of(build):
    played, p = learner(), cp.Parameter(3, name="price", value=np.ones(3))
    one = cp.sum_squares(played.K.x - p)
    with pytest.warns(ol.OlcvxWarning, match="Rounds 1 and 2 .* Parameter price") as caught:
        ol.play(played, [build(played.K.x, p, one) for _ in range(3)])
    assert len(caught) == 1


def test_streams_that_are_not_ambiguous_are_played_in_silence():
    played, weight = learner(), cp.Parameter(nonneg=True, value=2.0)
    x = played.K.x
    with warnings.catch_warnings(action="error"):
        ol.play(played, [weight * cp.sum_squares(x - row) for row in COSTS.to_numpy()])
        ol.play(played, [cp.sum_squares(x)] * 2)
        ol.play(played, itertools.repeat(weight * cp.sum_squares(x), 2))
    assert played.rounds == 7


def test_a_router_matches_an_xarray_of_costs_to_its_edges():
    G = nx.DiGraph([("a", "b"), ("a", "c"), ("b", "c")])
    costs = pd.Series({"b->c": 1.0, "a->b": 1.0, "a->c": 9.0})
    routers = [ol.Router(G, "a", "c") for _ in range(2)]
    for router, given in zip(routers, [xr.DataArray(costs), [1.0, 9.0, 1.0]], strict=True):
        router.update(given)
    assert routers[0].predict() == pytest.approx(routers[1].predict())
