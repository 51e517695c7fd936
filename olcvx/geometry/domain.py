"""Whether a regularizer is infinite on part of its set, which no step can then reach."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import SolveError, UnboundedError
from olcvx.expressions import calculus
from olcvx.expressions.sizes import Sizes
from olcvx.expressions.violations import violation
from olcvx.sets.action_set import ActionSet

# How many directions are tried for each rule, and for one that takes a semidefinite program each.
_TRIES, _MATRIX_TRIES = 24, 3
# A point breaks a rule if it lies outside by this share of the rule's size.
_OUTSIDE = 1e-6


def broken_on(K: ActionSet, sizes: Sizes) -> cp.Constraint | None:
    """A rule of the terms' domain that some point of K was found to break."""
    layout, rng = K.layout, np.random.default_rng(0)
    action = set(map(id, layout.variables))
    for rule in sizes.doubtful:
        if not isinstance(rule, cp.constraints.Inequality | cp.PSD):
            continue
        if not action.issuperset(map(id, rule.variables())):
            continue
        for weights in _weights(rule, sizes, rng):
            around = rng.normal(size=layout.size) * sizes.entries[: layout.size]
            _, pull_back = calculus.linearize(rule.expr, layout.values(around))
            rise = layout.gather(pull_back(weights))
            try:
                point = K.geometry.lowest(-np.nan_to_num(rise, posinf=0, neginf=0)).point
            except UnboundedError:
                return rule  # a convex function is above its tangent
            except SolveError:
                break
            if violation(rule, layout.values(point), sizes.of_rule(rule)) > _OUTSIDE:
                return rule
    return None


def _weights(rule: cp.Constraint, sizes: Sizes, rng: np.random.Generator) -> Iterator[Array]:
    """Weights on a rule's entries, whose weighted sum is at most 0 wherever the rule holds."""
    if isinstance(rule, cp.PSD):
        for vector in rng.normal(size=(_MATRIX_TRIES, *rule.expr.shape[:-1], 1)):
            yield -vector * vector.mT
        return
    excess = sizes.possible_excess(rule)
    order = np.lexsort((rng.random(excess.size), -excess))
    chosen = order[excess[order] > 0][:_TRIES]
    for entry in np.tile(chosen, 1 if rule.expr.is_affine() else 2):
        yield (np.arange(excess.size) == entry).reshape(rule.shape).astype(float)
