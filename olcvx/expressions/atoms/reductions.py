"""Nonlinear atoms that reduce an array, or each line of it along some axes.

A function here takes `rows`, with one line of entries in each row, and gives a number for each
row. Its slope takes those numbers as a column too, and is shaped like `rows`.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import cvxpy as cp
import numpy as np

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
    is_known,
    times,
    within_value,
)


def _reduction(function: Callable[..., Value], slope: Callable[..., Value], **more: Any) -> Record:
    """Unless `more` says otherwise, the atom grows in step with its argument."""

    def adjoint(call: Call, weight: Value) -> list[Value]:
        atom, (x,) = call.atom, call.args
        slopes = slope(atom, _rows(atom, x), call.value.reshape(-1, 1))
        return [_from_rows(atom, times(weight.reshape(-1, 1), slopes), x.shape)]

    more = {"degrees": degrees(1), "of_rows": function} | more
    return Record(lambda atom, x: function(atom, _rows(atom, x)), adjoint, **more)


def _axis_order(atom: Atom, rank: int) -> tuple[list[int], list[int]]:
    """The kept axes, and the reduced ones backwards: CVXPY reads a line in column-major order."""
    reduced = [int(axis) % rank for axis in np.atleast_1d(atom.axis)]
    return [axis for axis in range(rank) if axis not in reduced], reduced[::-1]


def _rows(atom: Atom, x: Value) -> Value:
    if atom.axis is None or x.ndim < 2:
        return x.T.reshape(1, -1)
    kept, reduced = _axis_order(atom, x.ndim)
    return x.transpose(kept + reduced).reshape(prod(x.shape[axis] for axis in kept), -1)


def _from_rows(atom: Atom, rows: Value, shape: tuple[int, ...]) -> Value:
    if atom.axis is None or len(shape) < 2:
        return rows.reshape(shape[::-1]).T
    kept, reduced = _axis_order(atom, len(shape))
    order = kept + reduced
    return rows.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def _first_largest(rows: Value) -> Value:
    return np.arange(rows.shape[1]) == rows.argmax(1)[:, None]


def _pnorm(atom: Atom, rows: Value) -> Value:
    p, sizes = float(atom.p), np.abs(rows)
    # Divide by the entry that dominates, or the powers would overflow.
    scale = sizes.max(1) if p > 0 else sizes.min(1)
    norms = scale * ((sizes / scale[:, None]) ** p).sum(1) ** (1 / p)
    norms = np.where(scale == 0, 0.0, norms)
    return norms if p > 1 else np.where(rows.min(1) < 0, -np.inf, norms)


def _pnorm_slope(atom: Atom, rows: Value, norms: Value) -> Value:
    p = float(atom.p)
    if p > 1:
        return np.sign(rows) * (np.abs(rows) / np.where(norms == 0, 1, norms)) ** (p - 1)
    # Where the value is zero, take the limit as the zero entries rise together.
    zeros = rows == 0
    limit = zeros * zeros.sum(1, keepdims=True) ** (1 / p - 1)
    return np.where(norms == 0, np.where(zeros, limit, 0.0), np.abs(rows / norms) ** (p - 1))


def _pnorm_composition(atom: Atom, x: Any) -> Composition:
    if (p := float(atom.p)) > 1:
        return Composition(Function("norm", p), x)
    return Composition(Function("mean", p, (1.0,) * (x.size // atom.size)), x, -1)


def _log_sum_exp(atom: Atom, rows: Value) -> Value:
    largest = rows.max(1)
    return largest + np.log(np.exp(rows - largest[:, None]).sum(1))


def _softmax(atom: Atom, rows: Value, values: Value) -> Value:
    shares = np.exp(rows - rows.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


def _exponents(atom: Atom, count: int) -> Value:
    exponents = np.zeros(count)
    exponents[atom._keep] = np.array(atom.w, dtype=float)
    return exponents


def _geo_mean(atom: Atom, rows: Value) -> Value:
    exponents = _exponents(atom, rows.shape[1])
    return np.where(times(exponents, rows).min(1) < 0, -np.inf, (rows**exponents).prod(1))


def _geo_mean_slope(atom: Atom, rows: Value, means: Value) -> Value:
    exponents = _exponents(atom, rows.shape[1])
    # At the origin the exponents are a supergradient. Elsewhere a zero entry is steep.
    is_origin = ~times(exponents, rows).any(1, keepdims=True)
    return times(exponents, np.where(is_origin, 1.0, np.where(rows == 0, np.inf, means / rows)))


def _geo_mean_composition(atom: Atom, x: Any) -> Composition | None:
    weights = tuple(_exponents(atom, x.size // atom.size).tolist())
    return Composition(Function("mean", 0, weights), x, -1) if all(weights) else None


def largest_shares(count: int, k: float) -> Value:
    """The weights that add up the `k` largest of `count` ascending numbers."""
    return np.clip(k - np.arange(count)[::-1], 0, 1)


def _sum_largest(atom: Atom, rows: Value) -> Value:
    return times(np.sort(rows), largest_shares(rows.shape[1], atom.k)).sum(1)


def _sum_largest_slope(atom: Atom, rows: Value, sums: Value) -> Value:
    return largest_shares(rows.shape[1], atom.k)[rows.argsort().argsort()]


def _sorted_weights(x: Value, weights: Value) -> Value:
    return np.sort(np.append(weights, np.zeros(x.size - weights.size)))


def _dotsort_adjoint(call: Call, weight: Value) -> list[Value]:
    x = call.args[0]
    slope = _sorted_weights(*call.args)[x.ravel().argsort().argsort()]
    return [times(weight, slope.reshape(x.shape)), None]


def _cummax(atom: Atom, x: Value) -> Value:
    return _from_rows(atom, np.maximum.accumulate(_rows(atom, x), 1), x.shape)


def _cummax_adjoint(call: Call, weight: Value) -> list[Value]:
    atom, (x,) = call.atom, call.args
    rows = _rows(atom, x)
    is_record = rows == np.maximum.accumulate(rows, 1)
    holders = np.maximum.accumulate(np.where(is_record.ravel(), np.arange(rows.size), 0))
    totals = np.bincount(holders, _rows(atom, weight).ravel(), rows.size)
    return [_from_rows(atom, totals, x.shape)]


def _quad_over_lin(atom: Atom, x: Value, y: Value) -> Value:
    squares = np.vdot(x, x) if atom.axis is None else (x * x).sum(atom.axis)
    divisor = y.item()
    if divisor > 0:
        return squares / divisor
    return np.where((squares == 0) & (divisor == 0), 0.0, np.inf)


def _quad_over_lin_adjoint(call: Call, weight: Value) -> list[Value]:
    atom, (x, y) = call.atom, call.args
    inverse = 1 / np.float64(abs(y.item()))
    to_y = (
        np.full(y.shape, -times(times(weight, call.value).sum(), inverse))
        if call.varies[1]
        else None
    )
    if atom.axis is not None and not atom.keepdims:
        weight = np.expand_dims(weight, atom.axis)
    return [times(2 * inverse * weight, x), to_y]


def _quad_over_lin_inverse(atom: Atom, lower: Any, upper: Any, low: Any) -> tuple[Any, Any]:
    divisor = atom.args[1]
    reach = np.inf if divisor.variables() else np.sqrt(upper * np.max(divisor.value))
    return -reach, reach


def _with_axis(atom: Atom, x: Any) -> Atom:
    """CVXPY's own copy of these norms forgets their axis."""
    return type(atom)(x, axis=atom.axis, keepdims=atom.keepdims)


_PNORM = _reduction(
    _pnorm,
    _pnorm_slope,
    name="pnorm",
    composition=_pnorm_composition,
    inverse=lambda atom, lower, upper, low: (-upper, upper) if atom.p > 1 else (-np.inf, np.inf),
)
_GEO_MEAN = _reduction(_geo_mean, _geo_mean_slope, composition=_geo_mean_composition)

RECORDS = {
    cp.max: _reduction(
        lambda atom, rows: rows.max(1),
        lambda atom, rows, _: _first_largest(rows),
        inverse=at_most_value,
    ),
    cp.min: _reduction(
        lambda atom, rows: rows.min(1),
        lambda atom, rows, _: _first_largest(-rows),
        inverse=at_least_value,
    ),
    cp.norm1: _reduction(
        lambda atom, rows: np.abs(rows).sum(1),
        lambda atom, rows, _: np.sign(rows),
        composition=lambda atom, x: Composition(Function("even", 1), x),
        inverse=within_value,
        rebuilt=_with_axis,
    ),
    cp.norm_inf: _reduction(
        lambda atom, rows: np.abs(rows).max(1),
        lambda atom, rows, _: np.sign(rows) * _first_largest(np.abs(rows)),
        composition=lambda atom, x: Composition(Function("norm", np.inf), x),
        inverse=within_value,
        rebuilt=_with_axis,
    ),
    **dict.fromkeys([cp.Pnorm, cp.PnormApprox], _PNORM),
    **dict.fromkeys([cp.GeoMean, cp.GeoMeanApprox], _GEO_MEAN),
    cp.log_sum_exp: _reduction(
        _log_sum_exp,
        _softmax,
        composition=lambda atom, x: Composition(Function("log_sum_exp"), x),
        inverse=at_most_value,
        degrees=degrees(),
    ),
    cp.sum_largest: _reduction(
        _sum_largest,
        _sum_largest_slope,
        inverse=lambda atom, lower, upper, low: (
            -np.inf,
            upper if atom.k >= 1 and (low >= 0).all() else np.inf,
        ),
    ),
    cp.dotsort: Record(
        lambda atom, x, weights: np.sort(x, None) @ _sorted_weights(x, weights),
        _dotsort_adjoint,
        degrees=degrees(1, 1),
    ),
    cp.cummax: Record(_cummax, _cummax_adjoint, inverse=at_most_value, degrees=degrees(1)),
    cp.quad_over_lin: Record(
        _quad_over_lin,
        _quad_over_lin_adjoint,
        of_rows=lambda atom, rows, y: (rows**2).sum(1) / y[:, 0],
        composition=lambda atom, x, y: (
            Composition(Function("even", 2), x, 1 / y) if is_known(y) or y.is_constant() else None
        ),
        inverse=_quad_over_lin_inverse,
        degrees=degrees(2, -1),
    ),
}
