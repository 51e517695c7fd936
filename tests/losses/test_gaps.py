import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import olcvx as ol
from olcvx.losses import Sleepers, aligned
from olcvx.losses.handover import Handover

NAN = np.nan
ASLEEP, PLAYED, U = np.array([False, True, False]), np.array([0.25, 0, 0.75]), np.array([1.0, 2, 3])


def read(given, labels=None, K=None):
    return aligned(K or ol.simplex(3), given, labels, sleepers=Sleepers(ASLEEP))[0]


@pytest.mark.parametrize(
    "given, with_zero, with_stand_in",
    [
        (np.array([4, NAN, 8]), 28, 42),
        ([4, None, 8], 28, 42),
        ([4, 1, 8], 30, 42),
        (ol.Squared([4, NAN, 8], 30), 4, 144),
        (ol.LogWealth([4, NAN, 8]), -np.log(28), -np.log(42)),
        (ol.Absolute([[4, NAN, 8], [4, NAN, 0]], [30, 0]), 6, 18),
        (2 * ol.Squared([4, NAN, 8], 30) + np.array([4, NAN, 8]), 36, 330),
    ],
)
def test_a_sleeper_counts_as_nothing_or_as_the_mix_played(given, with_zero, with_stand_in):
    assert read(given).value(U) == pytest.approx(with_zero)
    handover = Handover(ol.simplex(3).layout, ASLEEP, PLAYED[:, None], 1.0 * ASLEEP[None])
    assert read(given)._handed_over_(handover).value(U) == pytest.approx(with_stand_in)


def test_sleepers_are_found_after_labels_and_keys_are_put_in_order():
    _, labels = aligned(ol.simplex(3), pd.Series(0.0, list("abc")), None)
    row = pd.Series({"b": NAN, "c": 8, "a": 4})
    assert read(row, labels=labels).value(U) == 28
    assert read(ol.Squared(row, 30), labels=labels).value(U) == 4
    K = ol.ActionSet({"p": cp.Variable(2), "q": cp.Variable()})
    assert read({"q": 8, "p": [4, NAN]}, K=K).value(U) == 28
    assert read(ol.Squared({"q": 8, "p": [4, NAN]}, 30), K=K).value(U) == 4


@pytest.mark.parametrize("given", [[4, 1, NAN], ol.Hinge([4, 1, NAN], 1)])
def test_a_nan_is_refused_for_someone_awake(given):
    with pytest.raises(ol.InputError, match="NaN for entry 2, which is awake"):
        read(given)
    learner = ol.RFTL(ol.simplex(3), ol.entropy)
    with pytest.raises(ol.InputError, match="NaN at index 2"):
        learner.update(given)
    assert learner.rounds == 0


def test_infinity_and_a_missing_target_are_refused_at_once():
    with pytest.raises(ol.InputError, match="inf at index 1"):
        ol.Squared([NAN, np.inf], 0)
    with pytest.raises(ol.InputError, match="y of Squared has NaN"):
        ol.Squared([1, 2], NAN)
