"""Nonlinear atoms of a matrix. One that needs a symmetric argument reads its symmetric part."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import entr, xlogy

from olcvx.expressions.atoms.functions import Function
from olcvx.expressions.atoms.record import (
    Atom,
    Call,
    Composition,
    Record,
    Value,
    degrees,
    is_known,
    matrix_times,
    times,
    within_value,
)
from olcvx.expressions.atoms.reductions import largest_shares

# A solver's semidefinite answer has eigenvalues this far below zero, relative to the largest.
_EIGENVALUE_NOISE = 1e-8


def _symmetric(x: Value) -> Value:
    return (x + x.swapaxes(-1, -2)) / 2


def _compose(vectors: Value, eigenvalues: Value) -> Value:
    """V·diag(eigenvalues)·Vᵀ, in which an infinite eigenvalue spoils only its own entries."""
    return matrix_times(times(vectors, eigenvalues[..., None, :]), vectors.swapaxes(-1, -2))


def _denoised(eigenvalues: Value) -> Value:
    floor = -_EIGENVALUE_NOISE * max(1.0, eigenvalues.max())
    return np.where((floor <= eigenvalues) & (eigenvalues <= 0), 0.0, eigenvalues)


def _spectral(function: Callable[..., Value], slope: Callable[..., Value], **more: Any) -> Record:
    """A function of the ascending eigenvalues. Its gradient has the argument's eigenvectors."""

    def value(atom: Atom, x: Value) -> Value:
        if not np.isfinite(x).all():
            return np.full(atom.shape, np.nan)
        return function(atom, np.linalg.eigvalsh(_symmetric(x)))

    def adjoint(call: Call, weight: Value) -> list[Value]:
        eigenvalues, vectors = np.linalg.eigh(_symmetric(call.args[0]))
        return [_compose(vectors, times(weight[..., None], slope(call.atom, eigenvalues)))]

    return Record(value, adjoint, **more)


def _minus_trace_of(name: str, **more: Any) -> Record:
    """Minus the sum of a named function of the eigenvalues."""
    function = Function(name)
    return _spectral(
        lambda atom, w: -function.value(_denoised(w)).sum(-1),
        lambda atom, w: -function.slope(_denoised(w)),
        composition=lambda atom, x: (
            Composition(Function(f"matrix_{name}"), x, -1) if x.ndim == 2 else None
        ),
        **more,
    )


def _top_shares(atom: Atom, eigenvalues: Value) -> Value:
    return largest_shares(eigenvalues.shape[-1], getattr(atom, "k", 1))


def _singular(shares: Callable[[Value], Value]) -> Record:
    """A weighted sum of the descending singular values."""

    def value(atom: Atom, x: Value) -> Value:
        values = np.linalg.svd(np.atleast_2d(x), compute_uv=False)
        return shares(values) @ values

    def adjoint(call: Call, weight: Value) -> list[Value]:
        (x,) = call.args
        left, values, right = np.linalg.svd(np.atleast_2d(x), full_matrices=False)
        return [times(weight, (left * shares(values)) @ right).reshape(x.shape)]

    return Record(value, adjoint, inverse=within_value, degrees=degrees(1))


def _quad_form(atom: Atom, x: Value, P: Value) -> Value:
    return np.vdot(x, P @ x)


def _quad_form_composition(atom: Atom, x: Any, P: Any) -> Composition | None:
    sign = 1 if atom.is_atom_convex() else -1
    return Composition(Function("quadratic", data=sign * P), x, sign) if is_known(P) else None


def _quad_form_knee(atom: Atom) -> Value:
    weights = np.abs(atom.args[1].value.diagonal()) if atom.args[1].is_constant() else np.ones(1)
    return np.where(weights > 0, weights**-0.5, 0.0)


def _quad_form_adjoint(call: Call, weight: Value) -> list[Value]:
    x, P = call.args
    scale = weight.reshape(())
    to_x = times(scale, P @ x + P.T @ x) if call.varies[0] else None
    return [to_x, times(scale, np.outer(x, x)) if call.varies[1] else None]


def _matrix_frac(atom: Atom, x: Value, P: Value) -> Value:
    return np.square(np.linalg.solve(np.linalg.cholesky(_symmetric(P)), x)).sum()


def _matrix_frac_adjoint(call: Call, weight: Value) -> list[Value]:
    x, P = call.args
    solved = np.linalg.solve(_symmetric(P), x)
    columns = solved.reshape(len(P), -1)
    return [times(weight, 2 * solved), times(weight, -columns @ columns.T)]


def _quantum_rel_entr(atom: Atom, X: Value, Y: Value) -> Value:
    own = _denoised(np.linalg.eigvalsh(_symmetric(X)))
    other, vectors = np.linalg.eigh(_symmetric(Y))
    other = _denoised(other)
    if min(own[0], other[0]) < 0:
        return np.inf
    masses = np.einsum("ij,ij->j", vectors, X @ vectors)
    masses[(other == 0) & (masses <= _EIGENVALUE_NOISE * own[-1])] = 0
    return -entr(own).sum() - xlogy(masses, other).sum()


def _quantum_rel_entr_adjoint(call: Call, weight: Value) -> list[Value]:
    X, Y = map(_symmetric, call.args)
    (own, own_vectors), (other, vectors) = np.linalg.eigh(X), np.linalg.eigh(Y)
    own, other = _denoised(own), _denoised(other)
    to_X = _compose(own_vectors, np.log(own) + 1) - _compose(vectors, np.log(other))
    # By the Daleckii–Krein formula, the derivative of the matrix logarithm multiplies by its
    # divided differences.
    low, high = np.minimum.outer(other, other), np.maximum.outer(other, other)
    divided = np.where(low == high, 1 / low, np.log1p((high - low) / low) / (high - low))
    inner = times(divided, vectors.T @ X @ vectors)
    to_Y = -matrix_times(matrix_times(vectors, inner), vectors.T)
    return [times(weight, to_X), times(weight, to_Y)]


_TOP = _spectral(lambda atom, w: w @ _top_shares(atom, w), _top_shares, degrees=degrees(1))

RECORDS = {
    cp.QuadForm: Record(
        _quad_form,
        _quad_form_adjoint,
        "quad_form",
        of_rows=lambda atom, x, P: np.einsum(
            "...i,...ij,...j", x, P.reshape(len(P), x.shape[1], -1), x
        ),
        sparse_value=_quad_form,
        composition=_quad_form_composition,
        degrees=degrees(2, 1),
        knee=_quad_form_knee,
        size=lambda atom, x, P: (np.max(P.peak.diagonal() * np.ravel(own) ** 2) for own in x),
    ),
    cp.MatrixFrac: Record(_matrix_frac, _matrix_frac_adjoint, degrees=degrees(2, -1)),
    **dict.fromkeys([cp.lambda_max, cp.lambda_sum_largest], _TOP),
    cp.log_det: _minus_trace_of(
        "log",
        degrees=degrees(0),
        offset=lambda m, u: np.log(np.broadcast_to(m, u.shape).diagonal()).sum(),
    ),
    cp.von_neumann_entr: _minus_trace_of(
        "entropy", degrees=degrees(1), offset=lambda m, u: -np.log(m) * cp.trace(u)
    ),
    cp.tr_inv: _spectral(
        lambda atom, w: (1 / np.where(w > 0, w, 0.0)).sum(-1),
        lambda atom, w: -(_denoised(w) ** -2),
        degrees=degrees(-1),
    ),
    cp.quantum_rel_entr: Record(_quantum_rel_entr, _quantum_rel_entr_adjoint, degrees=degrees(1)),
    cp.sigma_max: _singular(lambda values: np.arange(values.size) == 0),
    cp.normNuc: _singular(np.sign),
}
