"""The compiled common round gives the general round's actions and bound."""

import copy
import io

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.learners.parts.common_round import CommonRounds
from tests.learners.games import N, random_set

pytestmark = pytest.mark.filterwarnings("ignore::olcvx.OlcvxWarning")
ROUNDS = 90


def as_lists(costs):
    """A list is no array, so its round is a general one."""
    return [row.tolist() for row in costs]


def declared(seed):
    rng = np.random.default_rng(seed)
    K = ol.simplex(N) if seed % 4 == 3 else random_set(rng)[0]
    kind, R = [ol.RFTL, ol.PrimalDual][seed % 2], [ol.entropy, ol.euclidean][seed // 2 % 2]
    costs = rng.normal(size=(ROUNDS, N)) + [0, 1e5][seed % 3 == 0]
    costs[50] += 1e3 * rng.normal(size=N) * (seed % 5 < 2)
    return lambda: kind(K, R, [None, 0.2][seed // 4 % 2]), costs


@pytest.fixture
def compiled(monkeypatch):
    """How many rounds the kernel has played."""
    counts, end = [], CommonRounds.end

    def counted(self):
        counts.append(self._game.rounds)
        end(self)

    monkeypatch.setattr(CommonRounds, "end", counted)
    return counts


@pytest.mark.parametrize("seed", range(16))
def test_an_array_is_played_as_its_rows_are(seed, compiled):
    make, costs = declared(seed)
    general = ol.play(make(), as_lists(costs))
    assert not compiled
    run = ol.play(make(), costs)
    assert sum(compiled) > ROUNDS / 2
    assert_allclose(run.actions, general.actions, atol=1e-7)
    assert_allclose(run.losses, general.losses, rtol=1e-9, atol=1e-4)
    assert_allclose(run.bound_curve, general.bound_curve, rtol=1e-6, atol=1e-5)
    assert (run.regret_curve <= run.bound_curve).all()
    path = np.roll(general.actions, 30, axis=0)
    if isinstance(run.learner, ol.PrimalDual):
        assert run.bound_against(path) == pytest.approx(general.bound_against(path), rel=1e-5)
    objectives = (each.record.entries[-5].objective for each in (run, general))
    assert_allclose(*(each.cost - each.cost.mean() for each in objectives), atol=1e-5)

    streamed = ol.play(make(), costs, keep=False)
    assert_allclose(streamed.bound_curve, run.bound_curve, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_a_live_loop_may_be_read_saved_and_rewound_in_any_round(seed, compiled):
    make, costs = declared(seed)
    learner, general, rng = make(), make(), np.random.default_rng(seed)
    for cost in costs:
        if rng.random() < 0.8:
            assert_allclose(learner.predict(), general.predict(), atol=1e-7)
        match rng.integers(25):
            case 0:
                before = learner.state
                learner.update(-cost)
                learner.state = before
            case 1:
                learner.save(file := io.BytesIO())
                (learner := make()).load(io.BytesIO(file.getvalue()))
            case 2:
                copy.copy(learner).update(-cost)
            case 3:
                with pytest.raises(ol.InputError, match="NaN"):
                    learner.update(np.nan * cost)
            case 4:
                tickets = learner.defer(), general.defer()
                learner.update(cost, ticket=tickets[0])
                general.update(cost.tolist(), ticket=tickets[1])
        learner.update(cost)
        general.update(cost.tolist())
    assert learner.summary() == pytest.approx(general.summary(), rel=1e-6, abs=1e-4)
    assert sum(compiled) > ROUNDS / 3


def test_a_parameter_that_moves_ends_the_stretch():
    x, cap = cp.Variable(2), cp.Parameter(value=0.9)
    learner = ol.RFTL(ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x <= cap]), ol.entropy, 1)
    for _ in range(30):
        learner.update(np.array([0, 1]))
    assert learner.protocol.stretch and learner.predict()[0] == pytest.approx(0.9)
    cap.value = 0.6
    assert learner.predict()[0] == pytest.approx(0.6)
    assert learner.summary().bound is None


def test_a_long_stream_a_frame_and_a_matrix_keep_their_rounds(compiled):
    costs = np.random.default_rng(0).random((3000, 4))
    frame = pd.DataFrame(costs, columns=list("abcd"))
    whole = ol.play(ol.MultiplicativeUpdates(4), frame)
    thinned = ol.play(ol.MultiplicativeUpdates(4), costs, 2500, keep=False)
    assert_allclose(
        thinned.bound_curve,
        ol.play(ol.MultiplicativeUpdates(4), costs[:2500]).bound_curve[thinned.curve_rounds - 1],
    )
    assert thinned.total_loss == pytest.approx(whole.losses[:2500].sum())
    # A learner that knows the columns in another order has to go row by row.
    run = ol.play(whole.learner, frame.iloc[:20, ::-1])
    assert_allclose(run.losses, (run.actions * costs[:20]).sum(axis=1))

    K = ol.ActionSet(cp.Variable((2, 2), bounds=[-9, 9]))
    run = ol.play(ol.RFTL(K, ol.euclidean, 0.1), costs[:40].reshape(40, 2, 2))
    assert_allclose(run.actions[-1].ravel(), -0.1 * costs[:39].sum(axis=0), atol=1e-9)
    assert sum(compiled) > 7500


def test_a_bad_row_or_an_interrupt_keeps_the_finished_rounds(monkeypatch):
    costs = np.random.default_rng(0).random((400, 3))
    costs[300, 1] = np.nan
    with pytest.raises(ol.InputError, match="Round 301") as caught:
        ol.play(learner := ol.MultiplicativeUpdates(3), costs)
    assert caught.value.run.rounds == learner.rounds == 300

    def interrupted(self, rows, play=CommonRounds.play, **options):
        found = play(self, rows, **options)
        if len(rows) > 16:
            raise KeyboardInterrupt
        return found

    monkeypatch.setattr(CommonRounds, "play", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        ol.play(learner := ol.MultiplicativeUpdates(3), costs)
    assert 16 < caught.value.run.rounds == learner.rounds < 300
    general = ol.play(ol.MultiplicativeUpdates(3), as_lists(costs[: learner.rounds + 1]))
    assert_allclose(learner.predict(), general.actions[-1], atol=1e-9)
