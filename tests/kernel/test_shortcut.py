"""A geometry's compiled step is its general step, and leaves the certificate its turns."""

from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import olcvx as ol

x, spare = cp.Variable(5), cp.Variable(5)
DECLARATIONS = {
    "one multiplier": ([x >= 0, cp.sum(x) == 1], ol.entropy(x)),
    "dual Newton": ([cp.sum(x) == 3000, x[0] + x[1] <= 500], 1e-3 * ol.entropy(x)),
    "ball": ([cp.norm(x - 1) <= 1e-4], 1e8 * cp.sum_squares(x - 1) + 3),
    "Newton": ([cp.abs(x) <= spare, cp.norm(spare, 3) <= 70], ol.euclidean(x) / 100),
}


def noting(seen, check, claim, **options):
    seen.append(claim.objective.weight)
    return check(claim, **options)


def take(step, cost, weight):
    step.cost[:], step.weight = cost, weight
    step.solve()
    return step.is_solved


@pytest.mark.parametrize("method", DECLARATIONS)
def test_compiled_steps_are_the_general_ones(method):
    constraints, R = DECLARATIONS[method]
    fast, general = (ol.Geometry(ol.ActionSet(x, constraints), R) for _ in range(2))
    rng, step, taken = np.random.default_rng(0), None, []
    checks = [[] for _ in range(2)]
    for geometry, seen in zip((fast, general), checks, strict=True):
        certificate = geometry._shared.checks.certificate
        certificate.check = partial(noting, seen, certificate.check)
    for t, cost in enumerate(rng.normal(size=(70, 5)).cumsum(axis=0) / fast.units):
        weight = rng.uniform(1, 2)
        expected = general.step(cost, weight=weight)
        if step and take(step, cost, weight):
            taken.append(t)
            assert_allclose(step.point, expected.point, atol=1e-9 * fast.units.max())
            assert_allclose(step.gradient, expected.gradient, rtol=1e-6, atol=1e-9)
            assert step.value == pytest.approx(expected.value)
        else:
            fast.step(cost, weight=weight)
            step = fast.compiled()
    assert len(taken) > 60 and len(checks[0]) > 4 and checks[0] == checks[1]
    assert f"70 by {method}." in fast.explain()


def test_the_compiled_step_declines_after_a_metric_or_a_moved_parameter():
    cap = cp.Parameter(value=1.0)
    geometry, cost = ol.Geometry(ol.ActionSet(x, cp.abs(x) <= cap), ol.euclidean), np.arange(5.0)
    geometry.prepare()
    geometry.step(cost)
    step = geometry.compiled()
    geometry.step(cost, metric=np.ones(5))
    assert not take(step, cost, 1.0)
    assert take(step := geometry.compiled(), cost, 2.0)
    assert_allclose(step.point, [0, -0.5, -1, -1, -1])
    cap.value = 2.0
    assert geometry.compiled() is None and not take(step, cost, 1.0)  # a check is due
    for cap.value in (2.0, 2.5):
        geometry.step(cost)
    cap.value = 3.0
    assert take(step := geometry.compiled(), cost, 1.0)
    assert_allclose(step.point, [0, -1, -2, -3, -3])


@pytest.mark.parametrize("eta", [0.3, None])
@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
def test_compiled_rounds_follow_a_parameter_as_general_ones_do(kind, eta):
    radius = cp.Parameter(nonneg=True, value=1.0)
    K = ol.ActionSet(x, [cp.norm(x) <= radius, cp.norm(x - 0.3, 3) <= 0.8])
    fast, general = (kind(K, ol.euclidean, eta=eta) for _ in range(2))
    for t, cost in enumerate(np.random.default_rng(0).normal(size=(50, 5))):
        radius.value = 1 + 0.3 * np.sin(t)
        if t % 7:
            assert_allclose(fast.predict(), general.predict(), atol=1e-9)
        if t % 11 == 5:
            radius.value = 0.5  # after acting
        fast.update(cost)
        general.update(list(cost))
    assert fast.summary().total_loss == pytest.approx(general.summary().total_loss)
