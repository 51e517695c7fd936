"""Ways to say the same declaration that are solved, or set up, several times faster."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from olcvx.expressions import trees
from olcvx.expressions.atoms import record_of
from olcvx.expressions.notation import as_typed
from olcvx.solvers.reading.model import Declaration

# Only a conic solver takes these cones. Newton's method takes the atoms.
_AS_ATOMS = {
    cp.ExpCone: "cp.exp, cp.log or cp.rel_entr",
    cp.PowCone3D: "cp.power or cp.geo_mean",
    cp.PowConeND: "cp.geo_mean",
}
_MANY_CONSTRAINTS = 100
# A dense matrix with this many rows takes most of a round.
_LARGE_SIDE = 150


def faster_spellings(declaration: Declaration) -> Iterator[str]:
    rules, terms = declaration.K.constraints, [term.expression for term in declaration.terms]
    for cone, atoms in _AS_ATOMS.items():
        for position in [i for i, rule in enumerate(rules) if isinstance(rule, cone)][:1]:
            yield f"write the {cone.__name__} in constraints[{position}] with {atoms}"
    if (count := sum(rule.size == 1 for rule in rules)) > _MANY_CONSTRAINTS:
        yield f"write the {count:,} scalar constraints as a few on vectors, to set up sooner"
    forms = [node for node in trees.walk([*rules, *terms]) if record_of(node).name == "quad_form"]
    for form in [form for form in forms if form.args[1].parameters()][:1]:
        yield (
            f"write {as_typed(form)} as cp.sum_squares(L.T @ x), with a Cholesky factor L for the "
            "Parameter, so that a new value needs no recompiling"
        )
    in_rules = set(map(id, trees.walk(rules)))
    for form in [form for form in forms if id(form) in in_rules and _is_large(form.args[1])][:1]:
        side = form.args[1].shape[0]
        yield (
            f"if the {side} × {side} matrix in quad_form is F @ F.T + diag(d) for a few factors, "
            "write cp.sum_squares(F.T @ x) + d @ cp.square(x)"
        )


def _is_large(matrix: cp.Expression) -> bool:
    if matrix.parameters() or matrix.shape[0] < _LARGE_SIDE:
        return False
    value = matrix.value
    return isinstance(value, np.ndarray) and bool(np.count_nonzero(value) > value.size / 2)
