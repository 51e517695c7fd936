"""A loss's CVXPY expression as plain data, for a learner that has to keep its losses.

A formula is a list of steps [operation, the earlier steps it takes, its options]. Operations come
from the table below and are rebuilt through CVXPY's public functions, so that the names in a file
are olcvx's own, and outlast CVXPY's classes.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from operator import add, matmul, neg, truediv
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from olcvx.expressions import calculus, trees
from olcvx.expressions.atoms import record_of
from olcvx.expressions.layout import Layout


class _Operation(NamedTuple):
    build: Callable[..., cp.Expression]
    options: Callable[[Any], dict[str, Any]] = lambda node: {}


def _along(node: Any) -> dict[str, Any]:
    return {"axis": node.axis, "keepdims": node.keepdims}


def _places(node: Any) -> dict[str, Any]:
    (source,) = node.args
    numbers = np.arange(source.size).reshape(source.shape)
    return {"places": np.array(node.numeric([numbers]), dtype=np.int64).reshape(node.shape)}


def _pick(source: cp.Expression, places: Any) -> cp.Expression:
    return cp.reshape(cp.vec(source, order="C")[places.ravel()], places.shape, order="C")


def _quad_form(x: cp.Expression, P: cp.Expression, convex: bool) -> cp.Expression:
    return cp.quad_form(x, P, assume_PSD=True) if convex else -cp.quad_form(x, -P, assume_PSD=True)


def _exponent(node: Any) -> dict[str, Any]:
    is_power = record_of(node).name == "power"
    options = {"p": float(node.p.value)} if is_power else {"p": float(node.p), **_along(node)}
    return options | {"max_denom": node.max_denom, "approx": type(node).__name__.endswith("Approx")}


def _with_exponent(atom: Callable[..., cp.Expression]) -> Callable[..., cp.Expression]:
    def build(x: cp.Expression, p: float, **options: Any) -> cp.Expression:
        # The first state files do not say, so take the form that keeps p as it is.
        options.setdefault("approx", float(Fraction(p).limit_denominator(1024)) == p)
        return atom(x, p, **options)

    return build


def _named(names: str, options: Callable[[Any], dict[str, Any]]) -> dict[str, _Operation]:
    return {n: _Operation(getattr(cp, n), options) for n in names.split()}


# By the names of the atoms' records.
_OPERATIONS = {
    "add": _Operation(lambda *terms: reduce(add, terms)),
    "negate": _Operation(neg),
    "matmul": _Operation(matmul),
    "divide": _Operation(truediv),
    "pick": _Operation(_pick, _places),
    "hstack": _Operation(lambda *parts: cp.hstack(parts)),
    "vstack": _Operation(lambda *parts: cp.vstack(parts)),
    "trace": _Operation(cp.trace),
    "sum": _Operation(cp.sum, _along),
    "power": _Operation(_with_exponent(cp.power), _exponent),
    "pnorm": _Operation(_with_exponent(cp.pnorm), _exponent),
    "quad_form": _Operation(_quad_form, lambda node: {"convex": node.is_atom_convex()}),
    **_named("huber", lambda node: {"M": float(node.M.value)}),
    **_named("cumsum", lambda node: {"axis": node.axis}),
    **_named("lambda_sum_largest", lambda node: {"k": node.k}),
    **_named("sum_largest", lambda node: {"k": node.k, **_along(node)}),
    **_named("max min norm1 norm_inf log_sum_exp quad_over_lin", _along),
    **_named("multiply abs exp log1p log logistic entr rel_entr kl_div", lambda node: {}),
    **_named("maximum minimum log_det lambda_max normNuc sigma_max", lambda node: {}),
}


class UnknownAtom(Exception):
    """An atom that has no place in the table. The message is its name."""


def to_steps(expression: cp.Expression, layout: Layout) -> list[list[Any]]:
    """The formula of an expression in the layout's variables, with Parameters at their values."""
    steps: list[list[Any]] = []
    position: dict[int, int] = {}
    varying: set[int] = set()

    def step_of(node: Any) -> int:
        if id(node) not in position:  # it has no variables
            value = node.value if isinstance(node, cp.Constant) else calculus.evaluate(node, {})
            position[id(node)] = len(steps)
            steps.append(["constant", [], {"value": value}])
        return position[id(node)]

    variables = {variable.id: i for i, variable in enumerate(layout.variables)}
    for node in trees.walk([expression]):
        if isinstance(node, cp.Variable) and node.id in variables:
            step: list[Any] = ["variable", [], {"position": variables[node.id]}]
        elif isinstance(node, cp.Variable) or any(id(part) in varying for part in node.args):
            if (name := record_of(node).name) not in _OPERATIONS:
                raise UnknownAtom(type(node).__name__)
            step = [name, list(map(step_of, node.args)), _OPERATIONS[name].options(node)]
        else:
            continue
        varying.add(id(node))
        position[id(node)] = len(steps)
        steps.append(step)
    step_of(expression)
    return steps


def from_steps(steps: list[list[Any]], layout: Layout) -> cp.Expression:
    built: list[cp.Expression] = []
    for name, inputs, options in steps:
        if name == "variable":
            built.append(layout.variables[options["position"]])
        elif name == "constant":
            built.append(cp.Constant(options["value"]))
        else:
            built.append(_OPERATIONS[name].build(*(built[i] for i in inputs), **options))
    return built[-1]
