"""Nonlinear atoms that act on each entry."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from math import log2
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from olcvx.expressions.atoms.affine import entrywise
from olcvx.expressions.atoms.functions import Function
from olcvx.expressions.atoms.record import (
    Atom,
    Call,
    Composition,
    Record,
    Value,
    at_least_value,
    at_most_value,
    degrees,
    dense,
    is_known,
    times,
    within_value,
)


def _curve(value: Callable[[Value], Value], slope: Callable[[Value], Value], **more: Any) -> Record:
    """An atom of one argument, from its value and its slope."""
    return Record(
        lambda atom, x: value(x),
        lambda call, weight: [times(weight, slope(call.args[0]))],
        is_entrywise=True,
        **more,
    )


def _named(name: str, sign: int = 1, **more: Any) -> Record:
    """An atom that is a named function or, with `sign` = −1, minus one."""
    function = Function(name)
    more["composition"] = lambda atom, x: Composition(function, x, sign)
    if sign > 0:
        return _curve(function.value, function.slope, **more)
    return _curve(lambda x: -function.value(x), lambda x: -function.slope(x), **more)


def _is_even(atom: Atom, p: float) -> bool:
    """Whether x**p, as CVXPY compiles it, allows a negative x. Its `domain` says no for 2.0."""
    return p >= 2 and (log2(p).is_integer() if type(atom) is cp.PowerApprox else p % 2 == 0)


def _is_clipped(atom: Atom, p: float) -> bool:
    """Whether it is max(x, 0)**p. CVXPY cannot hold a convex base above 0, and does not."""
    return p > 1 and not (_is_even(atom, p) or atom.args[0].is_affine())


def _power(atom: Atom, x: Value, exponent: Value) -> Value:
    if (p := float(exponent)) == 2:
        return x * x
    if p in (0, 1) or _is_even(atom, p) or atom.is_constant():
        return x**p
    return np.where(x < 0, 0.0 if _is_clipped(atom, p) else np.nan, np.abs(x) ** p)


def _power_adjoint(call: Call, weight: Value) -> list[Value]:
    x, p = call.args[0], float(call.args[1])
    x = np.maximum(x, 0) if p != 2 and _is_clipped(call.atom, p) else x
    slope = 2 * x if p == 2 else p * (x + 0.0) ** (p - 1) if p else np.zeros(x.shape)
    return [times(weight, slope), None]


def _power_composition(atom: Atom, base: Any, exponent: Any) -> Composition | None:
    if not is_known(exponent) or (p := float(atom.p_used or exponent)) in (0, 1):
        return None
    # |e|^p and ‖e‖_p^p are smooth functions of e itself.
    is_norm = type(base) in (cp.Pnorm, cp.PnormApprox) and base.size == 1 and float(base.p) == p
    if p > 1 and (is_norm or type(base) is cp.abs):
        return Composition(Function("even", p), base.args[0])
    function = Function("even" if _is_even(atom, p) else "power", p)
    return Composition(function, base, -1 if 0 < p < 1 else 1)


def _power_domain(atom: Atom) -> list[cp.Constraint]:
    p = float(atom.p.value)
    return [] if p in (0, 1) or _is_even(atom, p) else [atom.args[0] >= 0]


def _power_inverse(atom: Atom, lower: Any, upper: Any, low: Any) -> tuple[Any, Any]:
    p = float(atom.p_used)
    reach = upper ** (1 / p) if p > 1 else np.inf
    return -np.inf if _is_clipped(atom, p) else -reach, reach


def _power_rebuilt(atom: Atom, base: Any, p: Any) -> Atom:
    if p is atom.p and not p.parameters():
        return atom.copy([base])
    return type(atom)(base, p if p.parameters() else p.value.item(), atom.max_denom)


def _threshold(atom: Atom) -> np.float64:
    return np.float64(np.max(atom.M.value))


def _huber_inverse(atom: Atom, lower: Any, upper: Any, low: Any) -> tuple[Any, Any]:
    M = _threshold(atom)
    reach = np.where(upper <= M**2, np.sqrt(upper), (upper / M + M) / 2) if M else np.inf
    return -reach, reach


def _extreme(pick: np.ufunc, inverse: Callable[..., Any]) -> Record:
    def adjoint(call: Call, weight: Value) -> Iterator[Value]:
        """Each entry's weight goes to the first argument that attains it."""
        for argument in call.args[:-1]:
            attains = argument == call.value
            yield times(weight, attains)
            weight = times(weight, ~attains)
        yield weight

    def value(atom: Atom, *args: Value) -> Value:
        return reduce(pick, args)

    return Record(value, adjoint, is_entrywise=True, inverse=inverse, degrees=degrees(1))


def _divergence_adjoint(call: Call, weight: Value, linear: int) -> list[Value]:
    x, y = call.args
    # At x = y = 0 the slopes along any ray are a subgradient.
    ratio = np.where(x == y, 1.0, np.abs(x / y))
    return [times(weight, np.log(ratio) + (1 - linear)), times(weight, linear - ratio)]


def _divergence_composition(atom: Atom, x: Any, y: Any, linear: int) -> Composition:
    if is_known(y) or y.is_constant():
        with np.errstate(divide="ignore"):  # where y is 0, an infinite slope holds x at 0
            logs = np.log(np.maximum(y := dense(y), 0)) if is_known(y) else cp.log(y)
        return Composition(Function("entropy"), x, slope=-logs - linear, constant=linear * y)
    if is_known(x := dense(x)):
        constant = special.xlogy(x, x) - linear * x
        return Composition(Function("log"), y, x, slope=linear, constant=constant)
    return Composition(Function("divergence"), x, slope=-linear, second=y)


def _divergence(function: np.ufunc, linear: int) -> Record:
    """x·log(x/y) + linear·(y − x)."""
    return Record(
        lambda atom, x, y: function(x, y),
        partial(_divergence_adjoint, linear=linear),
        is_entrywise=True,
        composition=partial(_divergence_composition, linear=linear),
        degrees=degrees(1),
    )


_POWER = entrywise(
    _power,
    _power_adjoint,
    name="power",
    composition=_power_composition,
    domain=_power_domain,
    inverse=_power_inverse,
    degrees=lambda atom: () if atom.p_used is None else (float(atom.p.value),),
    held=("p",),
    rebuilt=_power_rebuilt,
)

RECORDS = {
    cp.abs: _curve(
        np.abs,
        np.sign,
        composition=lambda atom, x: Composition(Function("even", 1), x),
        inverse=within_value,
        degrees=degrees(1),
    ),
    cp.entr: _named(
        "entropy", -1, degrees=degrees(1), offset=lambda m, u: -cp.multiply(np.log(m), u)
    ),
    cp.exp: _named(
        "exp",
        inverse=lambda atom, lower, upper, low: (-np.inf, np.log(upper)),
        size=lambda atom, x: (np.minimum(x.spread, 1), np.fmax(x.peak, 1)),
    ),
    cp.log: _named("log", -1, degrees=degrees(0), offset=lambda m, u: np.log(m)),
    cp.log1p: _curve(
        np.log1p,
        lambda x: 1 / (1 + x),
        composition=lambda atom, x: Composition(Function("log"), x, -1, shift=1),
    ),
    cp.logistic: _named(
        "logistic",
        inverse=lambda atom, lower, upper, low: (-np.inf, upper + np.log(-np.expm1(-upper))),
    ),
    cp.xexp: _curve(
        lambda x: np.where(x < 0, np.inf, x * np.exp(x)), lambda x: (1 + x) * np.exp(x)
    ),
    cp.Power: _POWER,
    cp.PowerApprox: _POWER,
    cp.huber: Record(
        lambda atom, x, M: Function("huber", M).value(x),
        lambda call, weight: [
            times(weight, Function("huber", call.args[1]).slope(call.args[0])),
            None,
        ],
        is_entrywise=True,
        composition=lambda atom, x, M: (
            Composition(Function("huber", float(M)), x) if is_known(M) else None
        ),
        inverse=_huber_inverse,
        degrees=degrees(2),
        knee=_threshold,
        size=lambda atom, x: (s.max() * min(s.max(), 2 * _threshold(atom)) for s in x),
        held=("M",),
        scales_held=True,
        rebuilt=lambda atom, x, M: cp.huber(x, M),
    ),
    cp.maximum: _extreme(np.maximum, at_most_value),
    cp.minimum: _extreme(np.minimum, at_least_value),
    cp.rel_entr: _divergence(special.rel_entr, 0),
    cp.kl_div: _divergence(special.kl_div, 1),
}
