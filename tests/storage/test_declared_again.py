"""Which declarations a state fits, and what becomes of Parameters and of users' own classes."""

from collections import defaultdict
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import olcvx as ol
from olcvx.expressions import calculus
from olcvx.expressions.layout import Layout
from olcvx.storage import formulas
from olcvx.storage.fingerprint import Fingerprint
from tests.running.catalogue import capped, numbers, town


def declared(n=3, cap=0.5, R=ol.entropy, extra=None, kind=ol.RFTL, attributes=None, **options):
    x = cp.Variable(n, **attributes or {})
    constraints = [x >= 0, cp.sum(x) == 1, *([x[0] <= cap] if cap else [])]
    return kind(ol.ActionSet(x, [*constraints, *(extra(x) if extra else [])]), R, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 4}, r"K differs: x has shape \(4,\) here, and had \(3,\)"),
        ({"cap": 0.5000001}, r"K differs: constraints\[2\] \(.*0\.5"),
        ({"cap": None}, r"the saved constraints\[2\] is missing"),
        ({"extra": lambda x: [x[1] <= 0.5]}, r"constraints\[3\]"),
        ({"extra": lambda x: [x[1] <= cp.Variable()]}, "1 auxiliary variables"),
        ({"attributes": {"bounds": [0, 0.9]}}, "bounds or attributes of x"),
        ({"R": ol.euclidean}, "R differs"),
        ({"R": lambda x: 2 * ol.entropy(x)}, "R differs"),
        ({"kind": ol.PrimalDual}, "the learner is PrimalDual here, and was RFTL"),
        ({"eta": 0.1}, "eta is 0.1 here, and was not given"),
        ({"eta": lambda t: 1 / t}, "eta is a function here"),
        ({"forgetting": 0.9}, "forgetting is 0.9 here"),
    ],
)
def test_another_declaration_is_refused_by_name(path, change, message):
    saved, other = declared(), declared(**change)
    saved.update([1, 2, 3])
    saved.save(path)
    action = other.predict()
    with pytest.raises(ol.InputError, match=f"another declaration: .*{message}"):
        other.load(path)
    assert other.rounds == 0 and (other.predict() == action).all()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            lambda: declared(kind=ol.PrimalDual),
            lambda: declared(kind=ol.PrimalDual, lazy=True),
            "lazy",
        ),
        (
            lambda: ol.Switching(declared(eta=1), limit=0.1),
            lambda: ol.Switching(declared(eta=2), limit=0.1),
            "in Switching.inner, eta is 2",
        ),
        (
            lambda: ol.Router(town(), "h", "w"),
            lambda: ol.Router(town(), "a", "w"),
            "differs|source",
        ),
        (lambda: ol.Discretized(capped(), 0.5), lambda: ol.Discretized(capped(), 0.2), "grid"),
    ],
)
def test_options_that_change_the_meaning_of_a_state_are_refused(path, first, second, message):
    first().save(path)
    with pytest.raises(ol.InputError, match=message):
        second().load(path)


def rules(write, shape=3):
    x = cp.Variable(shape)
    written = write(x)
    return Fingerprint({"K": ol.ActionSet(x, written)})


BIG = np.array([1e12, 1.0, np.inf])
A = numbers(1, 6).reshape(2, 3)


@pytest.mark.parametrize(
    ("first", "second", "shape"),
    [
        (lambda x: x[0] <= 1, lambda x: x[1] <= 1, 3),
        (lambda x: x <= 1, lambda x: x >= 1, 3),
        (lambda x: x <= 1, lambda x: x == 1, 3),
        (lambda x: x <= [1, 2, 3], lambda x: x <= [2, 1, 3], 3),
        (lambda x: x <= BIG, lambda x: x <= BIG + [0, 1e-6, 0], 3),
        (lambda x: x - BIG <= 0, lambda x: x - BIG * [1, 2, 1] <= 0, 3),
        (lambda x: x <= 1e-10, lambda x: x <= 2e-10, 3),
        (lambda x: x <= 1, lambda x: x <= 1 + 1e-5 * (np.arange(10**5) == 777), 10**5),
        (lambda x: x <= 1, lambda x: x <= cp.Parameter(value=1.0), 3),
        (lambda x: cp.norm(x, 2) <= 1, lambda x: cp.norm(x, 3) <= 1, 3),
        (lambda x: cp.norm1(x) <= 1, lambda x: cp.sum(x) <= 1, 3),
        (lambda x: cp.huber(x, 50) <= 1, lambda x: cp.huber(x, 60) <= 1, 3),
        (lambda x: cp.pos(x - 50) <= 1, lambda x: cp.pos(x - 60) <= 1, 3),
        (
            lambda x: cp.log(x - 30) + cp.log(40 - x) >= 1,
            lambda x: cp.log(x - 31) + cp.log(40 - x) >= 1,
            3,
        ),
        (lambda X: cp.sum(X, axis=0) == 1, lambda X: cp.sum(X, axis=1) == 1, (3, 3)),
        (lambda X: cp.log_det(X) >= 0, lambda X: cp.log_det(2 * X) >= 0, (3, 3)),
        (lambda X: X >> 0, lambda X: X << 0, (3, 3)),
    ],
)
def test_the_fingerprint_tells_near_misses_apart(first, second, shape):
    saved = rules(first, shape).data
    assert rules(first, shape).difference(saved) is None
    assert "constraints[0]" in rules(second, shape).difference(saved)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: [x >= 0, x[0] <= 1], lambda x: [x[0] <= 1, x >= 0]),
        (lambda x: x >= 0, lambda x: np.zeros(3) <= x),
        (lambda x: A @ x <= 1, lambda x: sp.csr_array(A) @ x <= 1),
        (lambda x: A @ x <= 1, lambda x: np.nextafter(A, 2) @ x <= 1),
        (lambda x: cp.sum_squares(x) <= 1, lambda x: cp.sum(cp.square(x)) <= 1),
        (lambda x: x <= cp.Parameter(value=1.0), lambda x: x <= cp.Parameter(name="p", value=9.0)),
    ],
)
def test_the_fingerprint_ignores_how_a_set_was_written(first, second):
    assert rules(second).difference(rules(first).data) is None


def with_budget(value):
    x, budget = cp.Variable(2), cp.Parameter(value=value)
    return ol.RFTL(ol.ActionSet(x, [x >= 0, cp.sum(x) <= budget]), ol.euclidean, eta=1), budget


@pytest.mark.parametrize("wrap", [lambda learner: learner, lambda it: ol.Switching(it, limit=9)])
@pytest.mark.parametrize("when", ["before saving", "before loading", "never"])
def test_a_parameter_with_another_value_counts_as_moved(path, when, wrap):
    saved, budget = with_budget(1.0)
    saved = wrap(saved)
    saved.update([-3, -3])
    assert_allclose(saved.predict(), [0.5, 0.5], atol=1e-6)
    budget.value = 2.0 if when == "before saving" else 1.0
    saved.save(path)
    loaded = wrap(with_budget(1.0 if when == "never" else 2.0)[0])
    loaded.load(path)
    run = ol.play(loaded, lambda t, action: np.ones(2), rounds=1)
    assert_allclose(run.actions[0], [0.5, 0.5] if when == "never" else [1, 1], atol=1e-6)
    assert (run.bound is None) == (when != "never")


def test_loading_into_a_used_learner_goes_back_in_time(path):
    learner = declared()
    learner.update([1, 2, 3])
    learner.save(path)
    action = learner.predict()
    learner.update([9, 0, 0])
    learner.predict()
    learner.load(path)
    assert learner.rounds == 1
    assert_allclose(learner.predict(), action, atol=1e-9)


@dataclass
class Tally:
    seen: int = 0


class Perturbed(ol.Learner):
    """Changes its attributes in place, and holds all sorts of things."""

    def __init__(self, K):
        super().__init__(K)
        self.total, self._total = np.zeros(4), []
        self.rng, self.tally, self.worst = np.random.default_rng(), Tally(), defaultdict(int)
        self.projection, self.shrink = ol.Geometry(K, ol.euclidean), lambda t: 1 / (1 + t)

    def next_action(self):
        noise = self.rng.normal(size=4) * self.shrink(self.tally.seen + sum(self._total))
        return self.projection.project(noise - self.total * (1 + len(self.worst)) / 9)

    def learn(self, gradient):
        self.total += gradient
        self._total.append(gradient[0] ** 2)
        self.tally.seen += 1
        self.worst[gradient.argmax()] += 1


class Doubling(ol.Learner):
    def __init__(self, K):
        super().__init__(K)
        self.epochs = [ol.RFTL(K, ol.entropy, eta=1)]

    def next_action(self):
        return self.epochs[-1].predict()

    def learn(self, gradient):
        self.epochs[-1].update(gradient)
        if self.epochs[-1].rounds == 2 ** len(self.epochs):
            self.epochs = [*self.epochs, ol.RFTL(self.K, ol.entropy, eta=self.epochs[-1].eta / 2)]


class Momentum(ol.RFTL):
    def __init__(self, K):
        super().__init__(K, ol.entropy, penalty=cp.sum_squares)
        self.average = 0

    def learn(self, gradient):
        self.average = (self.average + gradient) / 2
        super().learn(self.average)


class ByHand(ol.Learner):
    """Keeps what it learns in a Parameter of its own problem."""

    def __init__(self, K):
        super().__init__(K)
        self.total = cp.Parameter(4, value=np.zeros(4))
        self.problem = cp.Problem(cp.Minimize(cp.sum_squares(K.x + self.total)), K.constraints)

    def next_action(self):
        self.problem.solve(cp.CLARABEL, warm_start=False)
        return self.K.x.value

    def learn(self, gradient):
        self.total.value = self.total.value + gradient / 9


def assert_goes_on_alike(kind, path, saved_at, until):
    saved, loaded = kind(capped()), kind(capped())
    ol.play(saved, [numbers(t, 4) for t in range(saved_at)])
    saved.save(path)
    loaded.load(path)
    later = [numbers(t, 4) for t in range(saved_at, until)]
    assert_allclose(ol.play(loaded, later).actions, ol.play(saved, later).actions, 0, 1e-9)


@pytest.mark.parametrize("kind", [Perturbed, Doubling, Momentum, ByHand])
def test_a_learner_of_ones_own_is_saved_with_no_extra_code(path, kind):
    assert_goes_on_alike(kind, path, saved_at=4, until=9)


def test_a_refusal_by_an_inner_learner_changes_none_of_them(path):
    saved, other = Doubling(capped()), Doubling(capped())
    ol.play(saved, [numbers(t, 4) for t in range(3)])
    saved.save(path)
    other.epochs.append(ol.RFTL(other.K, ol.euclidean, eta=1))
    with pytest.raises(ol.InputError, match=r"in Doubling.epochs\[1\], R differs"):
        other.load(path)
    assert other.rounds == other.epochs[0].rounds == 0


class Quartic(ol.Loss):
    def __init__(self, y):
        self.y = y

    def value(self, x):
        return float(np.sum((x - self.y) ** 4))

    def gradient(self, x):
        return 4 * (x - self.y) ** 3

    def expression(self, x):
        return cp.sum(cp.power(x - self.y, 4))


def test_ftl_saves_a_loss_of_ones_own_as_its_expression(path):
    saved, loaded = ol.FTL(ol.box(0, 1)), ol.FTL(ol.box(0, 1))
    saved.update(Quartic(0.2))
    saved.save(path)
    loaded.load(path)
    loaded.update(Quartic(0.8))
    assert loaded.predict() == pytest.approx(0.5, abs=1e-4)


def test_ftl_refuses_a_loss_that_it_could_not_load_again(path):
    learner = ol.FTL(capped())
    learner.update(-cp.geo_mean(learner.K.x + 1))
    with pytest.raises(ol.InputError, match="keeps the loss .* uses GeoMean"):
        learner.save(path)
    assert not list(path.parent.iterdir())


x, X = cp.Variable(3), cp.Variable((3, 3))
FORMULAS = [
    cp.sum(cp.abs(A @ x - 1)) / 2 + cp.norm1(x[1:]) + cp.norm_inf(x[[2, 0]]) + cp.norm(x, 3),
    cp.sum(cp.pos(1 - sp.csr_array(A) @ x)) + cp.max(cp.hstack([x, -x])) - cp.min(x),
    cp.sum(cp.logistic(x) + cp.exp(x) - cp.log(x) - cp.log1p(x) - cp.entr(x) - cp.sqrt(x)),
    cp.sum(cp.rel_entr(x, 2) + cp.kl_div(x, [1, 2, 3]) + cp.huber(x, 0.3) - cp.minimum(x, 0.5)),
    cp.quad_form(x, A.T @ A + np.eye(3)) - cp.quad_form(x, -np.eye(3)) + cp.sum_squares(x[0] - x),
    cp.sum(cp.log_sum_exp(cp.vstack([X.T, cp.multiply(x, [1, 2, 3])]), axis=0)),
    cp.sum(cp.norm(X[:, ::-1] + x, axis=1)) + cp.trace(X) + cp.vec(X, order="F") @ np.arange(9),
    cp.normNuc(X) + cp.sigma_max(X) + cp.lambda_max(X + X.T) - cp.log_det(X + X.T + 5 * np.eye(3)),
]


@pytest.mark.parametrize("expression", FORMULAS)
def test_a_formula_computes_what_its_expression_does(expression):
    layout, other = Layout([x, X]), Layout([cp.Variable(3), cp.Variable((3, 3))])
    rebuilt = formulas.from_steps(formulas.to_steps(expression, layout), other)
    point = numbers(3, 12)
    x.value, X.value = point[:3], point[3:].reshape(3, 3)
    assert rebuilt.is_convex()
    assert calculus.evaluate(rebuilt, other.values(point)) == pytest.approx(expression.value, 1e-12)


class Recruits(ol.Learner):
    """Starts with no members, and takes on one of another kind in each round."""

    def __init__(self, K):
        super().__init__(K)
        self.members, self.named, self.latest = [], {}, None

    def next_action(self):
        return np.mean([m.predict() for m in self.children()] or [np.full(4, 0.25)], axis=0)

    def learn(self, gradient):
        for member in self.children():
            member.update(gradient)
        K, eta = self.K, 1 / (1 + self.rounds)
        makers = [
            lambda: ol.RFTL(K, ol.entropy, eta),
            lambda: ol.RFTL(K, cp.sum_squares(K.x - 0.1), penalty=cp.norm1, scale=2),
            lambda: ol.GradientDescent(K, eta, lazy=True),
            lambda: Doubling(K),
        ]
        self.members = [*self.members, makers[self.rounds % 4]()]
        self.named = self.named | {self.rounds: ol.FTL(K)}
        self.latest = ol.AdaGrad(K, eta)


def test_members_that_were_made_along_the_way_are_made_again(path):
    assert_goes_on_alike(Recruits, path, saved_at=5, until=8)


def test_a_member_that_the_file_cannot_declare_has_to_be_there(path):
    saved, loaded = Recruits(capped()), Recruits(capped())
    saved.members.append(ol.RFTL(saved.K, ol.entropy, lambda t: 1 / t))
    saved.save(path)
    with pytest.raises(ol.InputError, match=r"members\[0\] was a RFTL.*put one there"):
        loaded.load(path)
    assert loaded.members == []
