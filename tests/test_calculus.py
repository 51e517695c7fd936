"""Values against CVXPY's own, and gradients against finite differences and their definition."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

from olcvx.calculus import evaluate, value_and_gradient

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

rng = np.random.default_rng(0)
s, x, y = cp.Variable(nonneg=True), cp.Variable(4), cp.Variable(4)
M, T = cp.Variable((3, 4)), cp.Variable((2, 3, 4))
F, G = cp.Variable((3, 3)), cp.Variable((3, 3))
VARIABLES = [s, x, y, M, T, F, G]
S, U = (cp.symmetric_wrap((X + X.T) / 2 + 3 * np.eye(3)) for X in (F, G))
a, A, B = rng.normal(size=4), rng.normal(size=(3, 4)), rng.normal(size=(2, 4, 3))
SPARSE = sp.csr_array(A * (A > 0))
P = A.T @ A + np.eye(4)

SPELLINGS = """
x + y + 1 | -x | x - s | M + x | T + M[:, :1] | M + SPARSE | 2 * x | s * a | x / 3 | M / A | a / x
cp.multiply(a, x) | cp.multiply(M, a) | cp.multiply(SPARSE, M) | cp.multiply(x, y) | x @ y
a @ x | A @ x | x @ A.T | M @ a | a[:3] @ M | M @ A.T | A.T @ M | M @ x | F @ G | T @ B | B @ T
T @ a | a[:3] @ T | B @ x[:3] | x @ B | T @ A.T | A.T @ T | B @ F | SPARSE @ x | x @ SPARSE.T
SPARSE.T @ M | M @ SPARSE.T | (2 * cp.Constant(SPARSE)).T @ M | (cp.Constant(SPARSE) / 2) @ x
(cp.Constant(SPARSE) + SPARSE) @ x | cp.Constant(SPARSE)[1] @ x | sp.csr_matrix(A) @ x
cp.sum(SPARSE) * s | cp.vdot(A, M) | cp.outer(a, x) | cp.einsum("ij,j->i", A, x)
x[1] | x[-1] | x[::-2] | M[1] | M[:, 2] | M[1:, ::2] | M[1, 2] | T[..., 1] | x[:, None] | x[1:2]
x[[0, 0, 3]] | x[a > 0] | M[[0, 2], [1, 1]] | M[A > 0] | M[:, [3, 0]] | T[[1, 0], :, [2, 2]]
cp.sum(s) | cp.mean(M, axis=0) | cp.cumsum(x) | cp.cumsum(M, 1) | cp.cumsum(T, -2)
cp.cumsum(M, None) | cp.diff(M, axis=1) | cp.diff(x, 2) | cp.vec(M, "F") | cp.squeeze(M[:1])
cp.reshape(M, (2, 6), order="C") | cp.reshape(T, (4, 6), order="F") | cp.reshape(s, (1, 1), "C")
M.T | x.T | T.T | cp.transpose(T, (1, 2, 0)) | cp.swapaxes(T, 0, 1) | cp.moveaxis(T, [0], [2])
cp.hstack([x, s, a]) | cp.hstack([M, F]) | cp.vstack([x, M, A]) | cp.vstack([s, 1])
cp.concatenate([M, F], axis=1) | cp.concatenate([T, T], axis=2) | cp.concatenate([M, x], axis=None)
cp.stack([x, y], axis=1) | cp.bmat([[F, M], [M.T, P]]) | cp.promote(s, (2, 3))
cp.broadcast_to(x, (2, 3, 4)) | cp.broadcast_to(M[:, :1], (3, 5)) | cp.diag(x) | cp.diag(x, -1)
cp.diag(F) | cp.diag(F, 1) | cp.trace(F) | cp.trace(A.T @ M) | cp.upper_tri(F)
cp.trace(T[:, :, :3]) | cp.vec_to_upper_tri(x[:3]) | cp.kron(A, F) | cp.kron(M, P)
cp.convolve(a[:2], x) | cp.convolve(np.arange(7.0), x) | cp.conv(a, x) | cp.psd_wrap(S)
cp.symmetric_wrap(S) | cp.real(x) | cp.imag(x) | cp.conj(x)
cp.partial_trace(cp.kron(P, F), (4, 3), 0) | cp.partial_transpose(cp.kron(P, F), (4, 3), 1)
cp.abs(M - 1) | cp.entr(M) | cp.entr(s) | cp.exp(M) | cp.log(M) | cp.log1p(M) | cp.logistic(M - 1)
cp.xexp(M) | cp.square(M - 1) | cp.sqrt(M) | cp.inv_pos(M) | M**3 | (M - 1) ** 4 | M**-1.5 | M**0
M**1 | M**0.3 | cp.power(M, np.pi) | cp.power(M, 1.7, approx=False) | cp.huber(M - 1, 0.2)
cp.pos(M - 1) | cp.neg(M - 1) | cp.maximum(M, x, 1) | cp.minimum(s, x, y) | cp.scalene(x - 1, 2, 3)
cp.rel_entr(x, y) | cp.rel_entr(M, x) | cp.rel_entr(2, x) | cp.kl_div(x, y) | cp.kl_div(M, s)
cp.log_normcdf(x) | cp.loggamma(x) | cp.norm(s) | cp.norm(x - 1) | cp.norm(M, "fro")
cp.norm(M, 1) | cp.norm(M, "inf") | cp.pnorm(M - 1, 3) | cp.pnorm(x, 0.4) | cp.pnorm(x, -2)
cp.pnorm(x, np.e) | cp.pnorm(x, np.e, approx=False) | cp.harmonic_mean(x) | cp.inv_prod(x)
cp.geo_mean(x) | cp.geo_mean(x, [1, 0, 2, 3]) | cp.geo_mean(x, np.exp(a), approx=False)
cp.geo_mean(M, np.arange(12)) | cp.geo_mean(T, np.arange(8), axis=(0, 2)) | cp.mixed_norm(M, 2, 1)
cp.sum_largest(x, 9) | cp.sum_smallest(M, 3) | cp.dotsort(x, a) | cp.dotsort(M, [2, -1])
cp.cummax(x) | cp.cummax(M, 0) | cp.cummax(M, 1) | cp.cummax(T, 1) | cp.cvar(x, 0.6) | cp.tv(x)
cp.tv(M) | cp.std(x) | cp.var(M) | cp.ptp(M, axis=0) | cp.sum_squares(A @ x - 1) | cp.sum_squares(s)
cp.quad_over_lin(M, s) | cp.quad_over_lin(x, y[:1]) | cp.quad_form(x, P) | cp.quad_form(a[:3], S)
cp.quad_form(x[:, None], -P) | cp.quad_form(x, sp.csc_array(P)) | cp.matrix_frac(x, P)
cp.quad_form(x, P, assume_PSD=True) | cp.matrix_frac(x[:3], S) | cp.matrix_frac(M, S)
cp.lambda_max(S) | cp.lambda_min(S) | cp.lambda_sum_largest(S, 2) | cp.lambda_sum_largest(S, 1.5)
cp.lambda_sum_smallest(S, 2) | cp.lambda_max(cp.stack([S, U])) | cp.sigma_max(M) | cp.normNuc(M)
cp.normNuc(M.T) | cp.log_det(S) | cp.tr_inv(S) | cp.von_neumann_entr(S) | cp.quantum_rel_entr(S, U)
cp.quantum_rel_entr(S, np.eye(3)) | cp.perspective(cp.sum_squares(x) + cp.max(y), s)
cp.prod(x) | cp.nlp.sin(M) | cp.log_sum_exp(cp.hstack([cp.norm(x), cp.square(s), a @ y]))
"""
REDUCTIONS = [
    "cp.sum({}, ",
    "cp.max({}, ",
    "cp.min({}, ",
    "cp.log_sum_exp({}, ",
    "cp.sum_largest({}, 1.5, ",
    "cp.geo_mean({}, ",
    "cp.quad_over_lin({}, s, ",
]
NORMS = ["cp.norm1({} - 1, ", "cp.norm_inf({} - 1, ", "cp.pnorm({} - 1, 2, "]
AXES = [("x", 0), ("M", None), ("M", 0), ("M", 1), ("M", -1)]
CASES = [case.strip() for line in SPELLINGS.strip().splitlines() for case in line.split("|")] + [
    f"{start.format(name)}axis={axis}, keepdims={keepdims})"
    for start in REDUCTIONS + NORMS
    for name, axis in AXES + ([("T", 1), ("T", (0, 2))] if start in REDUCTIONS else [])
    for keepdims in (False, True)
]


def build(spelling):
    with warnings.catch_warnings(action="ignore"):
        return eval(spelling)


def random_point(rng):
    return {v.id: rng.uniform(0.5, 1.5, v.shape) for v in VARIABLES}


def cvxpy_value(expression, point):
    for variable in VARIABLES:
        variable.value = point[variable.id]
    value = expression.value
    for variable in VARIABLES:
        variable.value = None
    return value.toarray() if sp.issparse(value) else value


@pytest.mark.parametrize("spelling", CASES)
def test_value_matches_cvxpy(spelling):
    expression, point = build(spelling), random_point(np.random.default_rng(1))
    value = evaluate(expression, point)
    assert (type(value), value.dtype, value.shape) == (np.ndarray, float, expression.shape)
    assert all(variable.value is None for variable in VARIABLES)
    expected = np.reshape(cvxpy_value(expression, point), expression.shape)
    np.testing.assert_allclose(value, expected, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("spelling", CASES)
def test_gradient_matches_central_differences(spelling):
    rng = np.random.default_rng(2)
    expression, point = build(spelling), random_point(rng)
    total = cp.sum(cp.multiply(rng.normal(size=expression.shape), expression))
    value, gradients = value_and_gradient(total, point)
    assert value == evaluate(total, point)
    for variable in total.variables():
        assert gradients[variable.id].shape == variable.shape
        for _ in range(3):
            step = 1e-6 * rng.normal(size=variable.shape)
            up, down = (
                evaluate(total, point | {variable.id: point[variable.id] + move})
                for move in (step, -step)
            )
            slope = np.vdot(gradients[variable.id], step)
            assert slope == pytest.approx((up - down) / 2, rel=1e-6, abs=1e-13)
