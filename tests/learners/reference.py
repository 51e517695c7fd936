"""Answers worked out without olcvx: closed forms, and CVXPY used plainly."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

SOLVERS = [
    None,
    "CLARABEL",
    "SCS",
    pytest.param(
        "ECOS",
        marks=pytest.mark.skipif("ECOS" not in cp.installed_solvers(), reason="ECOS is absent"),
    ),
]


def onto_simplex(y):
    ordered = np.sort(y)[::-1]
    return np.maximum(y - np.max((np.cumsum(ordered) - 1) / np.arange(1, y.size + 1)), 0)


def onto_ball(y):
    return y / max(1, np.linalg.norm(y))


def soft_threshold(y, level):
    return np.sign(y) * np.maximum(np.abs(y) - level, 0)


def before_each_round(costs):
    """The sum of the costs before round t, for each t."""
    return np.cumsum(costs, axis=0) - costs


def adahedge(costs):
    """The weights of AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014)."""

    def mix(total, gap):
        if gap == 0:
            leaders = total == total.min()
            return leaders / leaders.sum(), total.min()
        return softmax(-total / gap), -gap * (logsumexp(-total / gap) - np.log(total.size))

    total, gap, played = np.zeros(costs.shape[1]), 0.0, []
    for cost in costs:
        weights, earlier = mix(total, gap)
        total = total + cost
        gap += max(weights @ cost - (mix(total, gap)[1] - earlier), 0) / np.log(cost.size)
        played.append(weights)
    return np.array(played)


def minimize(objective, constraints, x):
    """The minimizer, shaped like x or a dict of variables, and the least value."""
    problem = cp.Problem(cp.Minimize(objective), constraints)
    with warnings.catch_warnings(action="ignore"):
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    assert problem.status in ("optimal", "optimal_inaccurate")
    point = {k: v.value.copy() for k, v in x.items()} if isinstance(x, dict) else np.array(x.value)
    return point, problem.solution.opt_val


def flat(action):
    parts = action.values() if isinstance(action, dict) else [action]
    return np.concatenate([np.ravel(part) for part in parts])


def inner(cost, x):
    """cost·x in CVXPY, for a variable or a dict of them."""
    if isinstance(x, dict):
        return sum(inner(cost[name], x[name]) for name in x)
    return cp.sum(cp.multiply(cost, x))


def shaped_like(x, draw):
    if isinstance(x, dict):
        return {name: draw(size=part.shape) for name, part in x.items()}
    return draw(size=x.shape)


def assert_bound_holds(run):
    assert run.bound is not None
    assert (run.regret_curve <= run.bound_curve + 1e-7 * (1 + np.abs(run.losses).sum())).all()
