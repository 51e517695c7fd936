"""Every public learner goes on as if never stopped: from a file, a pickle or a copy."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.running.catalogue import CASES, END, STOP, advance, halfway

RESUME = """
import pickle, sys
from pathlib import Path
import cvxpy as cp
from tests.running.catalogue import CASES, END, advance

folder, found = Path(sys.argv[1]), {}
for name, case in CASES.items():
    # Start CVXPY's ids where the other process had them, so that new and unpickled ones collide.
    cp.lin_ops.lin_utils.ID_COUNTER.count = int((folder / f"{name}.id").read_text())
    unpickled, run = pickle.loads((folder / f"{name}.pickle").read_bytes())
    loaded = case.declare()
    loaded.load(folder / f"{name}.state")
    found[name] = {
        "loaded": advance(case, loaded, END),
        "unpickled": advance(case, unpickled, END),
        "run": (run.regret, run.bound, run.regret_curve),
    }
    found[name]["bounds"] = loaded.bound_entry().stability, unpickled.bound_entry().stability
(folder / "found").write_bytes(pickle.dumps(found))
"""


def losses_to_play(case, learner):
    return ((case.whole or case.loss)(learner, t) for t in range(1, STOP + 1))


def short_run(case):
    learner = case.declare()
    return ol.play(
        learner, losses_to_play(case, learner), spends=case.spend, features=case.features
    )


@pytest.fixture(scope="module")
def resumed(tmp_path_factory, new_process):
    """For each case: what the learner did unstopped, and what its successors did elsewhere."""
    folder, expected = tmp_path_factory.mktemp("states"), {}
    for name, case in CASES.items():
        learner, run = halfway(case), short_run(case)
        learner.save(folder / f"{name}.state")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((learner, run)))
        (folder / f"{name}.id").write_text(str(learner.K.layout.variables[0].id))
        twin = copy.deepcopy(learner)
        copied = advance(case, twin, END)
        expected[name] = learner, advance(case, learner, END), run, copied
    new_process(RESUME, folder)
    found = pickle.loads((folder / "found").read_bytes())
    return {name: (*expected[name], found[name]) for name in CASES}


def test_the_catalogue_has_every_public_learner():
    public = {getattr(ol, name) for name in ol.__all__} - {ol.Learner, ol.Regularized}
    learners = {each for each in public if isinstance(each, type) and issubclass(each, ol.Learner)}
    assert learners <= {type(case.declare()) for case in CASES.values()}


@pytest.mark.parametrize("name", CASES)
def test_a_learner_goes_on_in_a_new_process(resumed, name):
    learner, shown, _, _, found = resumed[name]
    assert len(shown) == END - STOP and np.ptp(shown, axis=0).max() > 1e-3
    assert_allclose(found["loaded"], shown, rtol=0, atol=1e-9)
    assert_allclose(found["unpickled"], shown, rtol=0, atol=1e-9)
    assert found["bounds"] == pytest.approx(
        (learner.bound_entry().stability,) * 2, abs=1e-8, nan_ok=True
    )


@pytest.mark.parametrize("name", CASES)
def test_a_deep_copy_goes_on_by_itself(resumed, name):
    _, shown, _, copied, _ = resumed[name]
    assert_allclose(copied, shown, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_a_run_survives_pickling_and_copying(resumed, name):
    _, _, run, _, found = resumed[name]
    twin = copy.deepcopy(run)
    for regret, bound, curve in [found["run"], (twin.regret, twin.bound, twin.regret_curve)]:
        assert (regret, bound) == pytest.approx((run.regret, run.bound), abs=1e-8)
        assert_allclose(curve, run.regret_curve, atol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_a_run_ignores_what_is_played_after_it(name):
    case = CASES[name]
    learner = case.declare()
    untouched = copy.deepcopy(learner)
    losses = list(losses_to_play(case, learner))
    run = ol.play(learner, losses, spends=case.spend, features=case.features)
    alone = ol.play(untouched, losses, spends=case.spend, features=case.features, keep=False)
    assert_allclose(advance(case, run.learner, STOP + 2), advance(case, learner, STOP + 2), 0, 1e-9)
    assert (run.regret, run.bound) == pytest.approx((alone.regret, alone.bound), abs=1e-8)
    assert run.prefix_regret_curve[-1] == pytest.approx(run.regret, abs=1e-7)
    assert len(run.to_frame()) == STOP and type(learner).__name__ in repr(run)


def test_a_set_survives_pickling_in_a_new_process(tmp_path, new_process):
    script = """
import pickle, sys
import cvxpy as cp
import olcvx as ol

if sys.argv[1] == "write":
    x = cp.Variable(2)
    K = ol.ActionSet(x, [x >= 0, x <= [1, 2]])
    K.argmin([1, 1])
    pickle.dump(K, open(sys.argv[2], "wb"))
else:
    y = cp.Variable(2)  # which has the id that x had
    K = pickle.load(open(sys.argv[2], "rb"))
    print(K.where(y >= 5, K.x[0] <= y[0]).argmin([-1, -1]).round(6))
"""
    new_process(script, "write", tmp_path / "K")
    assert new_process(script, "read", tmp_path / "K").strip() == "[1. 2.]"
