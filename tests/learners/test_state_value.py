"""All that a learner knows is one value, and its surface is small."""

import copy
import io
import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol
from tests.running.catalogue import CASES, advance, capped, l1, numbers


@pytest.mark.parametrize("name", CASES)
def test_an_earlier_state_rewinds_any_learner_or_moves_to_its_twin(name):
    case = CASES[name]
    learner, twin = case.declare(), case.declare()
    advance(case, learner, 2)
    case.look(learner)
    ticket, before = learner.defer(), learner.state

    def go_on(learner):
        assert (learner.rounds, learner.open_tickets) == (3, [ticket])
        case.update(learner, ticket, ticket=ticket)
        return advance(case, learner, 5), learner.summary().total_loss

    shown, paid = go_on(learner)
    for each in (learner, twin):
        each.state = before
        again, total = go_on(each)
        assert_allclose(again, shown, atol=1e-8)
        assert total == pytest.approx(paid, abs=1e-7)


def test_a_state_survives_copying_and_refuses_another_kind_of_learner():
    learner = ol.Switching(ol.RFTL(capped(), ol.entropy), limit=0.3)
    learner.update([1, 0, 2, 0])
    action, before = learner.predict(), learner.state
    for state in (copy.deepcopy(before), pickle.loads(pickle.dumps(before))):
        learner.update([0, 5, 0, 0])
        learner.state = state
        assert learner.inner.rounds == 1
        assert_allclose(learner.predict(), action)
    with pytest.raises(ol.InputError, match="other members"):
        ol.FTL(capped()).state = before
    with pytest.raises(AttributeError):
        before.stability = 0


def test_rftl_is_small():
    learner = ol.RFTL(capped(), ol.entropy)
    assert len([name for name in dir(learner) if not name.startswith("_")]) <= 30
    assert len([kind for kind in ol.RFTL.__mro__[1:] if kind.__module__.startswith("olcvx")]) <= 3


def test_a_subclass_may_use_any_name_that_it_cannot_see():
    names = "height excess leader solve forgetting driver book own step hints comparator_name"
    names += " best_since after_load sees_values_only _penalty _hints _played _version _labels"

    class Cluttered(ol.RFTL):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            vars(self).update(dict.fromkeys(names.split(), 7))

    costs, options = np.random.default_rng(0).random((12, 4)), {"hints": "last", "penalty": l1}
    mine, theirs = (
        ol.play(kind(capped(), ol.entropy, **options), costs) for kind in (Cluttered, ol.RFTL)
    )
    assert (mine.bound, mine.comparator) == (theirs.bound, theirs.comparator)
    hidden = [name for name in dir(theirs.learner) if name.isidentifier() and name[0] == "_"]
    assert all("__" in name or name == "_abc_impl" for name in hidden)


def test_a_learner_may_keep_an_array_called_state():
    class Descent(ol.Learner):
        def __init__(self, K):
            super().__init__(K)
            self.state = np.zeros(1)

        def next_action(self):
            return np.clip(self.state, -1, 1)

        def learn(self, gradient):
            self.state = self.state - gradient / 4

    learner, successor, stored = Descent(ol.box(-1, 1)), Descent(ol.box(-1, 1)), io.BytesIO()
    ol.play(learner, [1, 1])
    learner.save(stored)
    successor.load(io.BytesIO(stored.getvalue()))
    assert successor.predict() == -0.5


def test_context_reaches_its_learner_through_a_stack_and_a_stranger_is_refused():
    K = ol.simplex(2)
    learner = ol.Ensemble([ol.RFTL(K, ol.entropy, np.log(3)) for _ in range(2)])
    assert_allclose(learner.predict(hint=[1, 0]), [0.25, 0.75])
    with pytest.raises(ol.DeclarationError, match="takes no awake.*ol.Sleeping"):
        learner.predict(hint=[0, 9], awake=[True, False])
    assert_allclose(learner.predict(), [0.25, 0.75])
    with pytest.raises(ol.InputError, match="labels must be True or False"):
        learner.predict(labels=list("ab"))


SUMMARIZED = ["rftl", "greedy", "penalized", "optimistic", "switching", "budgeted", "rftl-matrix"]


@pytest.mark.parametrize("name", SUMMARIZED)
def test_a_summary_agrees_with_a_run_across_a_save(name):
    case, stored = CASES[name], io.BytesIO()
    first, second, whole = case.declare(), case.declare(), case.declare()
    advance(case, first, 5)
    first.save(stored)
    second.load(io.BytesIO(stored.getvalue()))
    advance(case, second, 10)
    run = ol.play(whole, [case.loss(whole, t) for t in range(1, 11)], spends=case.spend)
    expected = (10, run.total_loss, run.regret, run.bound, True)
    assert second.summary() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("make", [ol.FTL, ol.OnlineNewtonStep, ol.GradientDescent])
def test_a_summary_of_losses_that_have_none_takes_constant_memory_and_errs_upward(make):
    K = ol.box([-1] * 4, 1)
    losses = [ol.Logistic(numbers(t, 4), (-1) ** (t // 3)) for t in range(12)]
    run = ol.play(learner := make(K), losses)
    summary = learner.summary()
    assert not summary.is_exact and not learner.protocol.book.tally.losses.has_others
    assert summary.total_loss == pytest.approx(run.total_loss)
    assert run.regret <= summary.regret <= summary.bound

    squares = [ol.Squared(numbers(t, 4), 0.3) for t in range(30)]
    run = ol.play(learner := make(K), squares)
    assert learner.summary() == pytest.approx((30, run.total_loss, run.regret, run.bound, True))


def test_a_summary_claims_nothing_that_it_cannot_know():
    bandit, free = ol.Bandit(capped(), seed=0), ol.RFTL(ol.ActionSet(cp.Variable()), ol.euclidean)
    assert free.summary()[:3] == (0, 0, 0)
    for learner in (bandit, free):
        learner.update(2.0)
        assert learner.summary()[2:4] == (None, None)


def test_a_learner_pickles_though_its_losses_do_not():
    class Local(ol.Loss):
        value, gradient, expression = (lambda _, x: x @ x), (lambda _, x: 2 * x), None

    learner = ol.RFTL(ol.box([1, 1], 2), ol.euclidean)
    learner.update(Local())
    assert pickle.loads(pickle.dumps(learner)).summary().total_loss == pytest.approx(2)


@dataclass(frozen=True, kw_only=True)
class TrustState(ol.State):
    trust: float = 0.5
    advice: np.ndarray | None = None


class Advised(ol.Learner):
    """Written from docs/architecture.md alone: it mixes RFTL with advice, as far as that helps."""

    def __init__(self, K):
        super().__init__(K)
        self.inner, self.state = ol.RFTL(K, ol.entropy), TrustState()

    @ol.before_acting("advice")
    def listen(self, advice):
        self.state = self.state.replace(advice=np.array(advice, dtype=float))

    def next_action(self):
        trust = self.state.trust
        return trust * self.state.advice + (1 - trust) * self.inner.protocol.flat_action()

    def observe(self, loss, action):
        own = self.inner.play_round(loss)
        helped = loss.value(self.state.advice) < loss.value(own.action)
        self.state = self.state.replace(trust=(self.state.trust + helped) / 2)


def test_a_learner_written_from_the_guide_stacks_rewinds_and_adapts():
    learner, stored = ol.Switching(Advised(ol.simplex(2)), limit=2), io.BytesIO()
    before = learner.state
    for t in range(6):
        learner.predict(advice=np.eye(2)[t % 2])
        learner.update(1 - np.eye(2)[t % 2])
    assert learner.inner.state.trust == 1 - 2**-7
    learner.save(stored)
    wider = ol.Switching(Advised(ol.simplex(3)), limit=2)
    wider.load(io.BytesIO(stored.getvalue()), adapt=True)
    assert wider.inner.state.advice.tolist() == [0, 1, 0]
    assert wider.predict(advice=[0, 0, 1])[2] > 0.99
    learner.state = before
    assert (learner.inner.state.trust, learner.inner.inner.rounds) == (0.5, 0)
