"""Each field of each record, against the atom's own values; and who may know CVXPY's classes."""

import ast
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.atom import Atom
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS
from numpy.testing import assert_allclose

import olcvx
from olcvx.expressions import trees
from olcvx.expressions.atoms import TABLE, record_of
from olcvx.expressions.atoms.nested import CONNECTIVES
from olcvx.expressions.calculus import evaluate
from olcvx.expressions.layout import Layout
from olcvx.expressions.rescale import Rescaled
from olcvx.expressions.sizes import Sizes
from olcvx.expressions.skeleton import Skeleton
from olcvx.solvers.reading.reader import read_terms
from tests.expressions.every_atom import CASES, INSIDE, built

x = cp.Variable(4)
# A support function takes a solve for each value.
CONVEX = [case for case in CASES if "suppfunc" not in case and built(case, x).is_dcp()]
POINTS = INSIDE + np.random.default_rng(0).uniform(-0.1, 0.1, (3, 4))


def frozen(spelling, argument):
    with warnings.catch_warnings(action="ignore"):
        return trees.freeze([built(spelling, argument, scale)])[0]


scale = cp.Variable(nonneg=True)
LAYOUT = Layout([x, scale])


def at(expression, point):
    return evaluate(expression, {x.id: point, scale.id: 1.0})


def test_every_atom_that_cvxpy_compiles_has_a_record():
    assert set(CANON_METHODS) - set(TABLE) == {*CONNECTIVES, cp.transforms.indicator}


def test_a_subclass_is_not_taken_for_its_base_class():
    class Doubled(cp.exp):
        def numeric(self, values):
            return 2 * np.exp(values[0])

    assert record_of(Doubled(x)).composition(Doubled(x), x) is None
    assert at(Doubled(x), np.zeros(4)).tolist() == [2] * 4


@pytest.mark.parametrize("spelling", CONVEX)
def test_a_record_agrees_with_the_values_of_its_atom(spelling):
    f = frozen(spelling, x)
    values = np.array([at(f, point).ravel() for point in POINTS])
    flat = np.column_stack([POINTS, np.ones(len(POINTS))])
    assert_allclose(Skeleton(LAYOUT, [f]).at(flat)[0], values, rtol=1e-12, atol=1e-14)
    if (terms := read_terms(LAYOUT, cp.sum(f if f.is_convex() else -f))).is_explicit:
        expected = values.sum(axis=1) * (1 if f.is_convex() else -1)
        assert_allclose(list(map(terms.value, flat)), expected, rtol=1e-12, atol=1e-14)
    atoms = [node for node in trees.walk([f]) if node.args and node.variables()]
    for point in [*POINTS, *np.random.default_rng(1).normal(size=(5, 4)) * 2]:
        for atom in atoms:
            if np.isfinite(value := at(atom, point)).all():
                require_within_range_and_inverse(atom, value, point)


def require_within_range_and_inverse(atom, value, point):
    record, margin = record_of(atom), 1e-9
    if record.matrix and atom.is_atom_affine():
        return  # a wrap may vouch for a sign that this point lacks
    lower, upper = record.range(atom)
    assert lower - margin <= value.min() and value.max() <= upper + margin
    for argument in (at(part, point) for part in atom.args if part.variables()):
        is_alike = record.is_entrywise and argument.shape == value.shape
        ends = (value, value) if is_alike else (value.min(), value.max())
        with np.errstate(all="ignore"):
            floor, ceiling = record.inverse(atom, *ends, argument)
        assert not ((argument < floor - margin) | (argument > ceiling + margin)).any()


@pytest.mark.parametrize("unit", [2.0**-20, 2.0**20])
def test_a_change_of_unit_keeps_the_value(unit):
    for spelling in CONVEX[unit > 1 :: 2]:
        f = cp.sum(frozen(spelling, x))
        if not np.isfinite(expected := at(f, unit * POINTS[0])):
            continue
        rescaled = Rescaled(Sizes(LAYOUT, [x >= 0, x <= unit, scale <= 1], [f]))
        term, term_unit = rescaled.term(f, 0)
        assert (rescaled.units[:4] == unit).all()
        assert at(term, POINTS[0]) * term_unit == pytest.approx(expected, rel=1e-7), spelling


def uses_of_internals(source):
    """Imports from inside CVXPY, and its atom classes where they are not simply called."""
    nodes = list(ast.walk(ast.parse(source)))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "cvxpy":
            yield node.module
        elif isinstance(node, ast.Import):
            names = (each for each in node.names if each.name.split(".")[0] == "cvxpy")
            yield from (each.name for each in names if (each.name, each.asname) != ("cvxpy", "cp"))
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "cp":
            member = getattr(cp, node.attr)
            is_atom = isinstance(member, type) and issubclass(member, Atom)
            is_module = type(member) is type(cp) and node.attr not in ("constraints", "error")
            if is_module or (is_atom and id(node) not in called):
                yield f"cp.{node.attr}"


def test_only_expressions_knows_the_atom_classes_and_internals_of_cvxpy():
    planted = "from cvxpy.atoms import exp\nisinstance(a, cp.exp), cp.atoms.log, cp.exp(a)"
    assert sorted(uses_of_internals(planted)) == ["cp.atoms", "cp.exp", "cvxpy.atoms"]
    root = Path(olcvx.__file__).parent
    paths = [
        path for path in root.rglob("*.py") if path.relative_to(root).parts[0] != "expressions"
    ]
    sources = {path: text for path in paths if "cvxpy" in (text := path.read_text("utf-8"))}
    assert {
        (path.name, use) for path in sources for use in uses_of_internals(sources[path])
    } == set()
