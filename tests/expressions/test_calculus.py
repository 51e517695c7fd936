"""Values against CVXPY's own, and gradients against finite differences and their definition."""

import warnings
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

from olcvx.errors import InputError
from olcvx.expressions import trees
from olcvx.expressions.calculus import evaluate, value_and_gradient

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


def listed(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split("|")]


CASES = listed(SPELLINGS) + [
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
    if "quantum_rel_entr" in spelling and cp.__version__ == "1.9.3":
        pytest.skip("CVXPY 1.9.3 evaluates this atom as if its first matrix had trace 1")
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


def test_every_nonlinear_dcp_atom_of_cvxpy_is_among_the_cases():
    tried = {type(node) for spelling in CASES for node in trees.walk([build(spelling)])}
    real = {atom for atom in CANON_METHODS if not atom.__module__.endswith("logic")}
    assert real - tried == {SuppFuncAtom, cp.transforms.indicator}


@pytest.mark.parametrize("spelling", CASES)
def test_an_expression_moves_to_other_variables_unchanged(spelling):
    expression, point = build(spelling), random_point(np.random.default_rng(3))
    pairs = [(v, cp.Variable(v.shape)) for v in VARIABLES]
    with warnings.catch_warnings(action="ignore"):
        (moved,) = trees.substitute([expression], pairs)
    value = evaluate(moved, {new.id: point[old.id] for old, new in pairs})
    np.testing.assert_array_equal(value, evaluate(expression, point), strict=True)


SQUARE = cp.reshape(x, (2, 2), order="C")
SYMMETRIC = (SQUARE + SQUARE.T) / 2
KINKED = """
cp.sum(cp.abs(x)) | cp.norm1(x) | cp.norm(x) | cp.pnorm(x, 3) | cp.norm_inf(x) | cp.max(x)
-cp.min(x) | cp.sum(cp.pos(x)) | cp.sum(cp.maximum(x, x[::-1], 0)) | -cp.sum(cp.minimum(x, x, 1))
cp.sum_largest(x, 2.5) | cp.dotsort(x, a) | cp.sum(cp.cummax(x)) | cp.tv(x) | cp.tv(SQUARE)
cp.sum(cp.norm(SQUARE, axis=0)) | cp.sum(cp.max(SQUARE, axis=1)) | cp.sum(cp.huber(x, 1))
cp.lambda_max(SYMMETRIC) | cp.lambda_sum_largest(SYMMETRIC, 1.5) | cp.sigma_max(SQUARE)
cp.normNuc(SQUARE) | cp.norm(x) ** 2 | cp.norm1(x) ** 1.5
"""
EDGED = """
-cp.geo_mean(x) | -cp.harmonic_mean(x) | -cp.pnorm(x, 0.5) | cp.sum(cp.kl_div(x[:2], x[2:]))
cp.sum(cp.rel_entr(x[:2], x[2:])) | cp.quad_over_lin(x[1:], x[0]) | cp.sum(x**1.5)
"""


@pytest.mark.parametrize(
    "spelling, lowest", [(c, -1) for c in listed(KINKED)] + [(c, 0) for c in listed(EDGED)]
)
def test_a_kink_gets_a_subgradient(spelling, lowest):
    expression = build(spelling)
    others = np.random.default_rng(4).uniform(2 * lowest, 2, (40, 4))
    heights = np.array([evaluate(expression, {x.id: other}) for other in others])
    for kink in np.array(list(product(range(lowest, 2), repeat=4)), dtype=float):
        value, gradients = value_and_gradient(expression, {x.id: kink})
        if np.isfinite(value):
            assert lowest == 0 or np.isfinite(gradients[x.id]).all()
            assert (heights >= value + (others - kink) @ gradients[x.id] - 1e-12).all()


@pytest.mark.parametrize(
    "function, slope",
    [
        (cp.entr, -1),
        (cp.log, 1),
        (cp.sqrt, 0.5),
        (lambda v: -cp.inv_pos(v), 1),
        (lambda v: -cp.rel_entr(v, 1), -1),
        (lambda v: -cp.kl_div(v, 1), 0),
        (lambda v: -cp.rel_entr(1, v), 1),
    ],
)
@pytest.mark.parametrize(
    "spelling",
    listed("""
    x | x[::-1] | x[[3, 2, 1, 0]] | np.eye(4) @ x | x @ np.eye(4) | sp.eye_array(4).tocsr() @ x
    cp.multiply(np.ones(4), x) | -(-x) / 1 | cp.hstack([x[:2], x[2:]]) | SQUARE.T
    np.eye(2) @ SQUARE | cp.convolve([0, 1], x)[1:] | cp.kron(np.eye(2), SQUARE)[:2, :2]
    """),
)
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_steep_edge_spoils_only_its_own_entry(function, slope, spelling, zero):
    total = cp.sum(function(build(spelling)))
    _, gradients = value_and_gradient(total, {x.id: np.array([1, zero, 1, 1])})
    np.testing.assert_array_equal(gradients[x.id], [slope, np.inf, slope, slope])


@pytest.mark.parametrize(
    "spelling",
    ["cp.entr(x)[0]", "np.eye(4)[0] @ cp.entr(x)", "cp.entr(x[0]) + 0 * cp.sum(cp.sqrt(x))"],
)
def test_a_steep_entry_with_no_weight_adds_nothing(spelling):
    value, gradients = value_and_gradient(build(spelling), {x.id: np.array([1.0, 0, 0, 0])})
    assert (value, gradients[x.id].tolist()) == (0, [-1, 0, 0, 0])


@pytest.mark.parametrize(
    "spelling",
    listed("""
    cp.entr(s) | cp.log(s) | cp.log1p(s) | cp.sqrt(s) | s**3 | cp.inv_pos(s) | cp.xexp(s)
    cp.rel_entr(s, 1) | cp.kl_div(1, s) | cp.quad_over_lin(x, s) | cp.geo_mean(x) | cp.pnorm(x, -1)
    cp.harmonic_mean(x) | cp.log_det(S) | cp.tr_inv(S) | cp.von_neumann_entr(S) | cp.exp(-1e3 * s)
    cp.matrix_frac(M, S) | cp.quantum_rel_entr(S, U) | cp.perspective(cp.norm(x), s)
    cp.lambda_max(cp.log(F)) | cp.normNuc(cp.log(M)) | cp.max(cp.log(x)) | a @ cp.entr(x)
    """),
)
def test_a_value_outside_the_domain_is_not_finite(spelling):
    expression, point = build(spelling), {v.id: np.full(v.shape, -2.0) for v in VARIABLES}
    assert not np.isfinite(evaluate(expression, point))
    assert not np.isfinite(value_and_gradient(expression, point)[0])


@pytest.mark.parametrize("power", [x**2.0, x**4.0, x**1.0, cp.power(x, 6, approx=False)])
def test_an_even_power_takes_negative_numbers_however_it_is_typed(power):
    assert evaluate(power, {x.id: -np.ones(4)}).tolist() == [(-1) ** power.p.value] * 4
    assert trees.domain_of([power]) == []


@pytest.mark.parametrize("smallest", [0, -1e-12])
def test_matrix_entropy_allows_a_singular_matrix(smallest):
    X = cp.Variable((3, 3), PSD=True)
    value, gradients = value_and_gradient(
        cp.von_neumann_entr(X), {X.id: np.diag([0.5, 1, smallest])}
    )
    assert value == pytest.approx(np.log(2) / 2)
    np.testing.assert_allclose(gradients[X.id], np.diag([np.log(2) - 1, -1, np.inf]))


@pytest.mark.parametrize("atom", [cp.log_det, cp.lambda_max, cp.tr_inv, cp.von_neumann_entr])
def test_a_matrix_function_has_a_symmetric_gradient(atom):
    X = cp.Variable((4, 4), symmetric=True)
    _, gradients = value_and_gradient(atom(X), {X.id: P})
    np.testing.assert_allclose(gradients[X.id], gradients[X.id].T, atol=1e-15)


def test_a_support_function_is_the_dual_norm():
    inside = cp.Variable(4)
    support = cp.suppfunc(inside, [cp.norm1(inside) <= 2])(x)
    value, gradients = value_and_gradient(support, {x.id: np.array([1.0, -3, 0, 2])})
    assert value == pytest.approx(6)
    np.testing.assert_allclose(gradients[x.id], [0, -2, 0, 0], atol=1e-7)
    assert inside.value is None


def test_parameters_take_the_given_value_or_else_their_own():
    p = cp.Parameter(nonneg=True, value=2.0)
    total = p * s + s**p + cp.huber(s, p) + cp.perspective(p * cp.square(y[0]), s)
    point = {s.id: 4.0, y.id: np.full(4, 2.0)}
    assert evaluate(total, point) == 8 + 16 + 12 + 2
    value, gradients = value_and_gradient(total, point | {p.id: 3.0})
    assert (value, gradients[s.id]) == (12 + 64 + 15 + 3, 3 + 48 + 6 - 0.75)
    assert set(gradients) == {s.id, y.id}


def test_deep_wide_and_shared_trees():
    point = {x.id: np.arange(4.0)}
    deep = shared = x[1]
    for _ in range(3000):
        deep = -deep
    for _ in range(12):
        shared = cp.maximum(shared, 0) + shared / 1
    wide = sum(x[i % 4] for i in range(600))
    for total, gradient in [(deep, [0, 1, 0, 0]), (shared, [0, 4096, 0, 0]), (wide, [150] * 4)]:
        value, gradients = value_and_gradient(total, point)
        assert (value, gradients[x.id].tolist()) == (gradient @ point[x.id], gradient)


def test_a_large_sparse_matrix_stays_sparse():
    v, identity = cp.Variable(200_000), cp.Constant(sp.eye_array(200_000, format="csc"))
    total = cp.sum((-identity * 2).T @ v) + cp.quad_form(v, identity, assume_PSD=True)
    _, gradients = value_and_gradient(total, {v.id: np.full(v.shape, 3.0)})
    assert (gradients[v.id] == 4).all()


def test_results_share_no_memory_with_the_inputs_or_each_other():
    point = random_point(rng)
    _, gradients = value_and_gradient(cp.sum(x + y), point)
    assert not np.shares_memory(gradients[x.id], gradients[y.id])
    assert not np.shares_memory(evaluate(x, point), point[x.id])


@pytest.mark.parametrize(
    "expression, message",
    [
        (cp.length(x), "length has no gradient"),
        (x, r"shape \(4,\)"),
        (cp.abs(1j * s), "complex"),
        (cp.Variable(name="stranger"), "stranger"),
    ],
)
def test_a_refusal_names_its_cause(expression, message):
    with pytest.raises(InputError, match=message):
        value_and_gradient(expression, random_point(rng))
