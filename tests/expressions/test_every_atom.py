"""The quick form of `every_atom`: each atom once, and the declarations that once went wrong."""

from zlib import crc32

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.atom import Atom

import olcvx as ol
from olcvx.expressions import trees
from tests.expressions.every_atom import CASES, Case, built, name_of, variants

# Only CVXPY's own reductions make the first, and the others have a test of their own below.
NOT_FOR_REAL_VARIABLES = {"SymbolicQuadForm", "Not", "And", "Or", "Xor"}
FIRST_SPELLINGS = {name_of(spelling): spelling for spelling in reversed(CASES)}


def classes_under(kind):
    return {kind}.union(*map(classes_under, kind.__subclasses__()))


def test_every_function_of_cvxpy_has_a_case():
    functions = {name for name, f in vars(cp.atoms).items() if callable(f) and name[0].islower()}
    functions |= {f"nlp.{name}" for name in cp.nlp.__all__}
    assert functions - set(FIRST_SPELLINGS) == set()


def test_every_atom_class_of_cvxpy_is_in_a_case():
    tried = {type(node) for case in CASES for node in trees.walk([built(case, cp.Variable(4))])}
    kinds = {kind for kind in classes_under(Atom) if kind.__module__.startswith("cvxpy.")}
    # A class that has subclasses may be abstract; the functions above make those that are not.
    missing = {kind.__name__ for kind in kinds - tried if not kind.__subclasses__()}
    assert missing == NOT_FOR_REAL_VARIABLES


@pytest.mark.parametrize("name", sorted(FIRST_SPELLINGS))
def test_an_atom_agrees_with_plain_cvxpy(name):
    cases = variants(FIRST_SPELLINGS[name])
    assert list(cases[crc32(name.encode()) % len(cases)].faults(is_quick=True)) == []


@pytest.mark.parametrize(
    "rule",
    [
        "(a & b) >= c",
        "(a | ~b) == c",
        "(a ^ b) + (b & c) == 1",
        "cp.logic.Xor(a, b, ~(a & c)) == 1",
    ],
)
def test_logic_on_boolean_variables_agrees_with_plain_cvxpy(rule):
    x = {name: cp.Variable(2, boolean=True) for name in "abc"}
    rules = [eval(rule, {"cp": cp}, x)]
    K = ol.ActionSet(x, rules)
    for costs in np.random.default_rng(0).normal(size=(2, 3, 2)):
        action = K.argmin(dict(zip(x, costs, strict=True)))
        objective = cp.Minimize(costs.ravel() @ cp.hstack(list(x.values())))
        cp.Problem(objective, rules).solve(cp.HIGHS)
        assert all(np.allclose(action[name], x[name].value) for name in x)
    with pytest.raises(ol.InputError, match="only in K's constraints"):
        ol.RFTL(K, ol.euclidean).update(cp.sum(x["a"] & x["b"]))


def test_a_negation_is_one_minus_its_argument():
    a = cp.Variable(2, boolean=True)
    learner = ol.RFTL(ol.ActionSet(a, [cp.sum(~a) >= 1]), ol.euclidean, eta=9)
    learner.update([1, 2] @ ~a)
    assert learner.predict().tolist() == [0, 1]


def test_logistic_is_not_inverted_as_exp():
    assert list(Case("logistic(v)", "beside an auxiliary", -1, 1, False).faults()) == []
    x, s, edge = cp.Variable(2), cp.Variable(2), -np.log(np.e - 1)
    K = ol.ActionSet(x, [cp.logistic(-x) <= 1, cp.abs(x) <= s, cp.sum(s) <= 4])
    learner = ol.RFTL(K, ol.euclidean, eta=1)
    learner.update([5, 5])
    np.testing.assert_allclose(learner.predict(), edge, atol=1e-6)
    K = ol.ActionSet(x, [cp.logistic(-x) <= 1 + 1e-8, x <= 0])
    np.testing.assert_allclose(K.argmin([5, 5]), edge, atol=1e-6)


@pytest.mark.parametrize("exponent", [2, 2.0])
def test_a_grid_has_its_negative_points_however_a_square_is_typed(exponent):
    x = cp.Variable(2)
    learner = ol.Discretized(ol.ActionSet(x, [cp.sum(x**exponent) <= 1]), spacing=0.25)
    assert len(learner.points) == 52
