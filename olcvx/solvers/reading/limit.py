"""Find the constraint of K that is an ellipsoid or an ℓ1 ball, however it was spelled."""

import cvxpy as cp
import numpy as np

from olcvx.expressions import calculus, trees
from olcvx.expressions.atoms import composition_of
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.reader import read_terms
from olcvx.solvers.reading.terms import Terms


def read_limit(model: Model) -> tuple[int, Terms, float]:
    """The position of the first constraint that says squares or kinks ≤ level, and those two."""
    declaration = model.declaration
    for position, constraint in enumerate(declaration.K.constraints):
        is_scalar = isinstance(constraint, cp.constraints.Inequality) and constraint.size == 1
        is_cone = isinstance(constraint, cp.SOC) and constraint.args[0].size == 1
        if is_cone or (is_scalar and not constraint.expr.is_affine()):
            left, right = constraint.args
            if is_cone:
                left, right = cp.pnorm(cp.vec(right, "C"), 2), left
            if not right.is_constant():
                left, right = left - right, cp.Constant(0.0)
            if (key := (read_limit, position)) not in declaration.derived or left.parameters():
                term, line = _squared(cp.sum(trees.freeze([left], model.values)[0]))
                declaration.derived[key] = read_terms(declaration.layout, term), line
            terms, line = declaration.derived[key]
            values = {p.id: model.values[id(p)] for p in declaration.parameters}
            level = calculus.evaluate(right, values).item()
            if terms.is_explicit and not terms.curves and (line is None or level > line[0]):
                return (
                    position,
                    terms,
                    level if line is None else ((level - line[0]) / line[1]) ** 2,
                )
    raise Unsuitable


def _squared(left: cp.Expression) -> tuple[cp.Expression, tuple[float, float] | None]:
    """For constant + weight·‖v‖, that is ‖v‖² and those two numbers. Anything else stays."""
    tape = calculus.Tape([left])
    with np.errstate(all="ignore"):
        values, slopes, weights = tape.outermost(
            {v.id: np.zeros(v.shape) for v in left.variables()}
        )
    if len(weights) == 1 and not slopes:
        ((place, weight),) = weights.items()
        found = composition_of(tape.nodes[place])
        if found and found.function[:2] == ("norm", 2) and weight.size == 1 and weight > 0:
            return cp.sum_squares(found.argument), (values[-1].item(), weight.item())
    return left, None
