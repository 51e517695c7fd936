"""Comparisons are the same wherever they run, and leave their inputs alone."""

import cvxpy as cp
import joblib
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import olcvx as ol

COSTS = np.random.default_rng(0).random((15, 3))


def noise(seed):
    return np.random.default_rng(seed).random((15, 3))


def experiment():
    """Learners and streams with every kind of state that could leak between games."""
    x, cap, calls = cp.Variable(3), cp.Parameter(value=1.0), []
    K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x <= cap])
    y = cp.Variable(3)

    def declared_in_the_worker(seed):
        spare = [cp.Variable(3) for _ in range(3)]
        return ol.FTL(ol.ActionSet(y, [y >= 0, cp.sum(y) == 1, *(z == y + 1 for z in spare)]))

    def remembering(t, action):
        calls.append(t)
        cap.value = 1 - 0.02 * len(calls)
        return action

    learners = {
        "given": ol.RFTL(K, ol.entropy),
        "seeded": lambda seed: ol.Discretized(K, 0.25, eta=1, seed=seed),
        "declared": declared_in_the_worker,
    }
    streams = {"fixed": COSTS, "noise": noise, "remembering": remembering}
    return learners, streams, cap, calls


def compared(**options):
    return ol.compare(*experiment()[:2], seeds=[3, 7], rounds=8, **options)


@pytest.fixture(scope="module")
def serial():
    return compared()


def test_each_row_is_the_game_that_play_gives(serial):
    table = serial.table.set_index(["learner", "stream", "seed"])
    assert table.index.is_unique and len(table) == 18
    run = ol.play(experiment()[0]["seeded"](7), noise(7), rounds=8)
    expected = [8, run.total_loss, run.best_loss, run.regret, run.bound]
    assert_allclose(table.loc["seeded", "noise", 7], expected)
    regrets = table["regret"].xs(("seeded", "noise"), level=[0, 1]).to_numpy()
    spread = serial.summary.loc["noise", "seeded"][["seeds", "regret", "regret_std", "regret_max"]]
    assert_allclose(spread, [2, regrets.mean(), regrets.std(ddof=1), regrets.max()])
    assert np.isnan(table.loc["given", "remembering", 3]["bound"])


def test_inputs_are_left_as_they_were():
    learners, streams, cap, calls = experiment()
    ol.compare([learners["given"]], streams, rounds=3)
    assert (learners["given"].rounds, cap.value, calls) == (0, 1, [])


def test_processes_give_the_same_table(serial):
    pd.testing.assert_frame_equal(compared(n_jobs=2).table, serial.table, check_exact=True)


def test_a_dask_cluster_gives_the_same_table(serial):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(dashboard_address="127.0.0.1:0", **options) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        table = compared().table
    assert any("run_trial" in str(task["key"]) for task in tasks.data)
    pd.testing.assert_frame_equal(table, serial.table, check_exact=True)


def test_losses_may_be_expressions_in_the_learners_variable():
    K = ol.box(0, 1)
    result = ol.compare(ol.FTL(K), [cp.square(K.x - y) for y in (1, 0)])
    assert result.table.loc[0, "regret"] == pytest.approx(1.5, abs=1e-4)


def test_a_default_argument_is_not_taken_for_the_seed():
    learners = {eta: lambda eta=eta: ol.MultiplicativeUpdates(3, eta) for eta in (0.1, 2)}
    expected = [ol.play(make(), COSTS).regret for make in learners.values()]
    assert_allclose(ol.compare(learners, pd.DataFrame(COSTS), seeds=[5]).table["regret"], expected)


def test_an_unbounded_regret_does_not_end_the_comparison():
    learner = ol.RFTL(ol.ActionSet(cp.Variable(3)), ol.euclidean)
    assert ol.compare([learner, learner], COSTS).table["regret"].tolist() == [np.inf] * 2


def test_an_error_names_its_game():
    with pytest.raises(ol.InputError, match="Learner 'FTL' on stream 'bad' with seed 0: Round 2"):
        ol.compare(ol.FTL(ol.simplex(3)), {"good": COSTS, "bad": [[1, 2, 3], [1]]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learners": {}}, "no learners"),
        ({"learners": {"a": ol.FTL}}, "'a' must be a learner"),
        ({"learners": lambda seed: None}, "play takes a learner"),
        ({"streams": iter(COSTS)}, "only once"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "none twice"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_what_cannot_be_compared_is_refused(change, message):
    with pytest.raises(ol.DeclarationError, match=message):
        ol.compare(**{"learners": ol.FTL(ol.simplex(3)), "streams": COSTS} | change)


def test_the_plot_shows_the_mean_in_its_range(serial):
    ax = serial.plot(stream="noise", ax=Figure().subplots())
    curves = [ol.play(experiment()[0]["given"], noise(s), 8).regret_curve for s in (3, 7)]
    assert_allclose(ax.lines[0].get_ydata(), np.mean(curves, axis=0), atol=1e-9)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((np.min(curves), np.max(curves)))
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert texts == ["given", "seeded", "declared", "range of 2 seeds"]
    with pytest.raises(ol.InputError, match="3 streams to draw, but ax has 1"):
        serial.plot(ax=ax)


def test_names_stay_text():
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    result = ol.compare({"_<b>": ol.FTL(ol.simplex(3))}, {r"$\oops$": COSTS, 2: COSTS})
    first, second = result.plot()
    first.figure.canvas.draw()
    plt.close(first.figure)
    assert (first.get_title(), second.get_title()) == (r"$\oops$", "2")
    assert "_&lt;b&gt;" in result._repr_html_() and "_<b>" in repr(result)
