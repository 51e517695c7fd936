"""A learner outlives its declaration."""

import errno
import io
import os
import stat

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.running.catalogue import CASES, END, STOP, advance, halfway

COSTS = pd.DataFrame(np.random.default_rng(0).random((40, 3)) + [5, 5.1, 5.3], columns=list("abc"))
LEARNERS = {
    "entropy": lambda K: ol.RFTL(K, ol.entropy),
    "given": lambda K: ol.RFTL(K, ol.euclidean, 0.05),
    "greedy": lambda K: ol.PrimalDual(K, ol.entropy),
    "adagrad": ol.AdaGrad,
    "newton": ol.OnlineNewtonStep,
}


def capped(n, cap=1.0):
    x = cp.Variable(n)
    return ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x <= cap])


def stored(learner):
    learner.save(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def trained(make, K):
    ol.play(learner := make(K), COSTS)
    return learner


@pytest.mark.parametrize("name", LEARNERS)
def test_a_fourth_asset_starts_at_its_even_share_and_the_others_keep_their_order(name):
    old, new = trained(LEARNERS[name], capped(3)), LEARNERS[name](capped(4))
    with pytest.raises(ol.InputError, match=r"shape \(4,\) here.*adapt=True"):
        new.load(stored(old))
    new.load(stored(old), adapt=True, labels=list("cdab"))
    before, after = old.predict(labels=True), new.predict(labels=True)
    assert new.rounds == 40 and after["d"] == pytest.approx(0.25, abs=1e-6)
    assert after["a"] > after["b"] > after["c"] - 1e-12 and after["a"] > 0.4 and before["a"] > 0.5

    later = COSTS.assign(d=4.0)
    for day in range(2):  # it is saved and loaded again, as in production
        run = ol.play(new, later[20 * day :][:20])
        assert run.regret <= run.bound
        file, new = stored(new), LEARNERS[name](capped(4))
        new.load(file)
    summary = new.summary()
    assert new.predict(labels=True)["d"] > 0.6
    assert summary.rounds == 40 and summary.regret <= summary.bound


def test_entries_that_remain_keep_exactly_what_was_learned():
    def make(K):
        return ol.RFTL(K, ol.entropy, 0.2)

    old, weights = trained(make, capped(3)), np.exp(-0.2 * COSTS.sum())
    for labels in ("ca", "cab", "bcxa"):
        new = make(capped(len(labels)))
        new.load(stored(old), adapt=True, labels=list(labels))
        kept = new.predict(labels=True).drop("x", errors="ignore")
        assert_allclose(kept / kept.sum(), weights[kept.index] / weights[kept.index].sum(), 1e-6)


@pytest.mark.parametrize("make", [*LEARNERS.values(), ol.FTL])
def test_a_cap_may_move(make):
    old, new = trained(make, capped(3, 0.4)), make(capped(3, 0.45))
    new.load(stored(old), adapt=True)
    assert new.predict()[0] >= old.predict()[0] - 1e-9 > 0.39
    run = ol.play(new, COSTS.iloc[:, ::-1])
    assert run.actions[-1, 0] == pytest.approx(0.45, abs=1e-3) and run.regret <= run.bound


def test_the_regularizer_the_rate_and_the_options_may_change():
    old = trained(lambda K: ol.RFTL(K, ol.entropy, forgetting=0.99), capped(3))
    new = ol.RFTL(K := capped(3), ol.euclidean, eta=0.05, hints="last")
    new.load(stored(old), adapt=True)
    total = 0.99 ** np.arange(40)[::-1] @ COSTS.to_numpy()
    assert_allclose(new.predict(), ol.Geometry(K, ol.euclidean).argmin(0.05 * total), atol=1e-7)
    run = ol.play(new, COSTS)
    assert run.regret <= run.bound


@pytest.mark.parametrize("make", [ol.FTL, ol.OnlineNewtonStep, ol.AdaGrad, ol.GradientDescent])
def test_a_regression_gains_a_feature_and_keeps_its_open_ticket(make):
    rows = np.random.default_rng(1).normal(size=(60, 2))
    old, new = make(ol.box([-9] * 2, 9)), make(ol.box([-9] * 3, 9))
    ol.play(old, map(ol.Squared, rows, rows @ [3, -2]))
    ticket = old.defer()
    new.load(stored(old), adapt=True)
    assert_allclose(new.predict(), [*old.predict(), 0], atol=1e-6)
    new.update(ol.Squared([1, 1, 1], 1), ticket=ticket)
    assert new.open_tickets == []


def test_a_matrix_and_a_dict_go_by_the_labels_of_each_axis():
    def declare(rows, has_cash):
        x = {"plan": cp.Variable((rows, 2), bounds=[-9, 9])}
        x |= {"cash": cp.Variable(bounds=[-9, 9])} if has_cash else {}
        return ol.RFTL(ol.ActionSet(x, []), ol.euclidean, 1)

    old, new = declare(2, False), declare(3, True)
    old.update({"plan": pd.DataFrame([[1, 2], [3, 4]], ["north", "south"], ["am", "pm"])})
    new.load(stored(old), adapt=True, labels={"plan": [["south", "east", "north"], ["pm", "am"]]})
    action = new.predict()
    assert_allclose(action["plan"], [[-4, -3], [0, 0], [-2, -1]], atol=1e-7)
    assert action["cash"] == pytest.approx(0, abs=1e-7)


def test_a_finer_grid_takes_the_losses_of_the_nearest_points():
    old, new = (ol.Discretized(ol.box(0, 1), spacing, seed=0) for spacing in (0.25, 0.125))
    ol.play(old, [lambda x: abs(x - 0.6)] * 20)
    new.load(stored(old), adapt=True)
    assert_allclose(new.weights, np.repeat(old.weights, 2) / 2, atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_every_learner_adapts_to_its_own_declaration_and_plays_on(name):
    case = CASES[name]
    old, new = halfway(case), case.declare()
    new.load(stored(old), adapt=True)
    assert new.rounds == STOP and new.summary().rounds == 0
    # These draw again, and a router starts its trip afresh from the readings.
    if not name.startswith(("grid", "majority", "hypotheses", "router")):
        assert_allclose(case.look(new), case.look(old), atol=1e-6)
    assert np.isfinite(advance(case, new, END - 3)).all()


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"labels": list("abcd")}, "needs adapt=True"),
        ({"adapt": True, "labels": list("abc")}, "name each entry"),
        ({"adapt": True, "labels": "abcd"}, "name each entry"),
        ({"adapt": True, "labels": list("abca")}, "'a' twice"),
        ({"adapt": True, "labels": list("wxyz")}, "nothing to carry"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(options, cause):
    new = ol.FTL(capped(4))
    with pytest.raises(ol.InputError, match=cause):
        new.load(stored(trained(ol.FTL, capped(3))), **options)
    assert new.rounds == 0


def test_another_prior_is_refused_by_name():
    file = stored(ol.RFTL(capped(3), ol.entropy, prior=[1, 0, 0]))
    with pytest.raises(ol.InputError, match="the prior differs"):
        ol.RFTL(capped(3), ol.entropy, prior=[2, 0, 0]).load(file)


def test_a_file_object_must_be_binary_and_rewound():
    learner, file = ol.FTL(capped(3)), io.BytesIO()
    with pytest.raises(ol.InputError, match="binary mode"):
        learner.save(io.StringIO())
    learner.save(file)
    with pytest.raises(ol.InputError, match=r"seek\(0\)"):
        learner.load(file)


@pytest.mark.skipif(os.name != "posix", reason="needs a lock on the folder")
def test_a_save_clears_dead_drafts_and_needs_no_sync_of_its_folder(path, monkeypatch):
    def sync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", sync)
    other = path.with_name(f".{path.name}.notes.tmp")
    for each in (other, path.with_name(f".{path.name}.0123456789ab.tmp")):
        each.write_text("{")
    ol.FTL(capped(3)).save(path)
    assert set(path.parent.iterdir()) == {path, other}


def test_another_number_of_members_is_refused():
    old, new = (ol.Ensemble([ol.FTL(capped(3)) for _ in range(count)]) for count in (2, 3))
    with pytest.raises(ol.InputError, match="number of members is 3 here and was 2"):
        new.load(stored(old), adapt=True)
