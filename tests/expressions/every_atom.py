"""Every atom of CVXPY, in every place, against plain CVXPY: python -m tests.expressions.every_atom.

Arguments name the atoms to try; with none it tries them all.
"""

import re
import sys
import warnings
from itertools import product
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import olcvx as ol
from olcvx.expressions.layout import Layout
from olcvx.expressions.sizes import Sizes
from olcvx.geometry.membership import members

# v is ±x or an affine image of it, with halves u and w. M is v as a 2 × 2 matrix, and S and T are
# symmetric. p and q are Parameters. The first function in a spelling is the atom that it tries.
SPELLINGS = """
abs(v) | entr(v) | exp(v) | huber(v, 0.5) | huber(v, 2) | inv_pos(v) | log(v) | log1p(v)
logistic(v) | xexp(v) | neg(v - 1) | pos(v) | scalene(v, 2, 0.5) | sqrt(v) | square(v)
power(v, 2.0) | power(v, 3) | power(v, 4.0) | power(v, 6) | power(v, 1.5) | power(v, 0.3)
power(v, -2) | power(v, 1) | power(v, 0) | power(v, 6, approx=False) | power(v, 3, approx=False)
power(v, 0.3, approx=False) | power(abs(v), 3) | power(norm(v), 3) | power(pnorm(v, 3), 3)
power(pos(v), 1.5) | power(norm(v), 2) | power(exp(v), 2) | power(sqrt(v), -1) | power(abs(v), 1)
kl_div(u, w) | kl_div(v, a) | kl_div(a, v) | kl_div(v, 1) | kl_div(v, v[0])
rel_entr(u, w) | rel_entr(v, a) | rel_entr(a, v) | rel_entr(v[0], a)
maximum(u, w) | maximum(v, v[0], 0.5) | minimum(u, w) | minimum(v, 2) | log_normcdf(v)
loggamma(v) | max(v) | max(M, axis=0) | min(v) | min(M, axis=1) | cummax(v) | cummax(M, 1)
norm(v) | norm(M, "fro") | norm(M, 1) | norm(M, "inf") | norm(M, 2, axis=0) | norm1(v)
norm1(M, axis=1) | norm2(v) | norm_inf(v) | norm_inf(M, axis=0) | mixed_norm(M, 2, 1)
pnorm(v, 3) | pnorm(v, 1.5) | pnorm(v, 0.5) | pnorm(v, -1) | pnorm(v, 3, approx=False)
geo_mean(v) | geo_mean(v, [1, 0, 2, 3]) | geo_mean(v, approx=False) | geo_mean(M, axis=0)
harmonic_mean(v) | inv_prod(u) | log_sum_exp(v) | log_sum_exp(M, axis=0) | log_sum_exp(M, axis=1)
sum_largest(v, 2) | sum_largest(v, 0.5) | sum_largest(M, 1.5, axis=0) | sum_smallest(v, 2)
dotsort(v, [2, -1]) | dotsort(v, a) | cvar(v, 0.6) | ptp(v) | std(v) | var(v) | tv(v) | tv(M)
sum_squares(v) | sum_squares(M, axis=0) | quad_over_lin(v, 3) | quad_over_lin(u, w[0])
quad_over_lin(M, 2, axis=1, keepdims=True) | quad_form(u, P) | quad_form(u, -P)
quad_form(a[:2], S) | matrix_frac(u, P) | matrix_frac(u, S) | matrix_frac(P, S)
lambda_max(S) | lambda_max(M) | lambda_min(S) | lambda_sum_largest(S, 2)
lambda_sum_largest(diag(v), 1.5) | lambda_sum_smallest(diag(v), 2) | sigma_max(M) | normNuc(M)
log_det(S) | log_det(M) | tr_inv(S) | von_neumann_entr(S)
quantum_rel_entr(S, T) | quantum_cond_entr(S, (2, 1))
perspective(sum_squares(v), scale) | perspective(log_sum_exp(v), scale) | suppfunc(v)
bmat([[M, M.T]]) | broadcast_to(u, (3, 2)) | concatenate([M, P], axis=1) | conj(v) | conv(a, u)
convolve(a, u) | cumsum(v) | cumsum(M, 1) | deep_flatten([u, [M]]) | diag(v) | diag(M) | diff(v)
einsum("ij,j->i", P, u) | hermitian_wrap(S) | hstack([u, 1, v]) | imag(v) | kron(P, M)
kron(M, P) | matmul(P, M) | matmul(u, P) | mean(M, axis=0) | moveaxis(M, [0], [1])
multiply(a, v) | outer(a, u) | partial_trace(kron(P, M), (2, 2)) | permute_dims(M, [1, 0])
partial_transpose(kron(P, M), (2, 2)) | promote(v[0], (2,)) | psd_wrap(S) | real(v)
reshape(M, (4, 1), "F") | scalar_product(a, v) | skew_symmetric_wrap(M - M.T) | squeeze(M[:1])
stack([u, w], axis=1) | sum(M, axis=1) | swapaxes(M, 0, 1) | symmetric_wrap(S) | trace(M)
transpose(M) | upper_tri(M) | vdot(P, M) | vec(M, "F") | vec_to_upper_tri(v[:3]) | vstack([u, w])
sum(v[[0, 0, 3]] / 2) | sum(nonneg_wrap(v)) | sum(nonpos_wrap(-v)) | sum(nsd_wrap(-S))
power(v, p) | huber(v, p) | quad_over_lin(v, p) | kl_div(v, q) | rel_entr(q, v) | kl_div(q, v)
rel_entr(v, [1, 0.5, 2, 1e-3]) | power(abs(v) - 0.3, 3) | huber(v, 0)
ceil(v) | floor(v) | sign(v) | length(v) | prod(v) | cumprod(v) | condition_number(S)
diff_pos(u + 9, w) | dist_ratio(u, a[:2], 9 * a[2:]) | eye_minus_inv(M / 9) | resolvent(M, 9)
gen_lambda_max(S, T) | gmatmul(P, positive) | one_minus_pos(v / 9) | pf_eigenvalue(M)
nlp.sin(v) | nlp.cos(v) | nlp.tan(v) | nlp.sinh(v) | nlp.tanh(v) | nlp.asinh(v)
nlp.atanh(v / 9) | nlp.normcdf(v)
"""
CASES = [case.strip() for line in SPELLINGS.strip().splitlines() for case in line.split("|")]
PLACES = ["alone", "in a box", "beside an auxiliary", "under an auxiliary", "in R", "as R"]
# At this point the argument of every atom lies inside its domain.
INSIDE = np.array([0.9, 0.3, 0.3, 0.7])
OUTSIDE, WORSE, APART = 2e-5, 2e-5, 5e-3


def name_of(spelling):
    return spelling.split("(")[0]


def _support_function():
    dual = cp.Variable(4)
    return cp.suppfunc(dual, [cp.norm1(dual - 0.1) <= 1])


def built(spelling, v, scale=None):
    M = cp.reshape(v, (2, 2), order="C")
    makers = {
        "u": lambda: v[:2],
        "w": lambda: v[2:],
        "a": lambda: np.array([0.5, 1, 2, 1.5]),
        "P": lambda: np.array([[2, 0.5], [0.5, 1]]),
        "S": lambda: cp.symmetric_wrap((M + M.T) / 2),
        "T": lambda: cp.symmetric_wrap(cp.diag(v[1:3]) + np.eye(2)),
        "p": lambda: cp.Parameter(pos=True, value=1.5),
        "q": lambda: cp.Parameter(4, pos=True, value=[0.5, 1, 2, 1.5]),
        "positive": lambda: cp.Variable(2, pos=True, value=[1, 2]),
        "scale": lambda: cp.Variable(nonneg=True) if scale is None else scale,
        "suppfunc": _support_function,
    }
    own = {name: makers[name]() for name in re.findall(r"\w+", spelling) if name in makers}
    with warnings.catch_warnings(action="ignore"):
        return eval(spelling, vars(cp) | vars(cp.atoms.affine.wraps) | own | {"v": v, "M": M})


class Case(NamedTuple):
    """`inner` is the sign of x in the argument. With `outer` = −1, f ≤ t is written −f ≥ −t."""

    spelling: str
    place: str
    inner: int
    outer: int
    is_shifted: bool

    def declared(self):
        """The action, the constraints and R."""
        x, scale = cp.Variable(4), cp.Variable(nonneg=True, value=1.0)
        factors, shift = (np.array([1, 2, 2, 0.5]), 0.5) if self.is_shifted else (1, 0)
        x.value = self.inner * (INSIDE - shift) / factors
        v = x if self.inner > 0 else -x
        v = cp.multiply(factors, v) + shift if self.is_shifted else v
        R, box = cp.sum_squares(x) / 2, [x >= -3, x <= 3]
        if self.place == "as data":
            data = cp.Parameter(4, pos=True, value=INSIDE)
            return x, [*box, cp.sum(x) <= cp.sum(built(self.spelling, data)) / 4], R
        f = built(self.spelling, v, scale)
        rules = [scale >= 0.5, scale <= 2] if "scale" in self.spelling else []
        sign = 1 if f.is_convex() else -1
        if self.place in ("in R", "as R"):
            term = sign * cp.sum(f) if self.outer > 0 else cp.sum(-sign * f) / -2
            return x, [*rules, *box], term + R if self.place == "in R" else term
        # Whole numbers, where logarithms and powers of the level are 0 or 1.
        level = np.ceil(sign * value_of(f) + 0.05)
        limit = cp.Variable(f.shape) if self.place == "under an auxiliary" else level
        rules.append(f <= limit if sign > 0 else f >= -limit)
        if self.outer < 0:
            rules[-1] = -2 * sign * f >= -2 * limit
        if self.place == "under an auxiliary":
            rules += [cp.sum(limit) <= level.sum(), *box]
        elif self.place == "beside an auxiliary":
            sizes = cp.Variable(4)
            rules += [cp.abs(x) <= sizes, cp.sum(sizes) <= 8]
        elif self.place == "in a box":
            rules += box
        return x, rules, R

    def faults(self, *, is_quick=False):
        """What olcvx says that plain CVXPY does not. The quick form takes one step."""
        if self.place == "as data" and name_of(self.spelling) in ("perspective", "suppfunc"):
            return  # CVXPY cannot build these without a variable
        if self.place == "as data" and self.spelling == "huber(v, p)":
            return  # CVXPY overlooks this Parameter, and then bounds the number on one side only
        x, rules, R = self.declared()
        if not cp.Problem(cp.Minimize(R), rules).is_dcp():
            try:
                ol.RFTL(ol.ActionSet(x, rules), R)
            except ol.DeclarationError:
                return
            yield "accepted, though it is not convex"
            return
        K, rng = ol.ActionSet(x, rules), np.random.default_rng(0)
        x.value, sizes = None, Sizes(Layout(K.variables), rules, [R])
        pushes = np.array([[-4, -3, -5, -2], [5, 5, 5, 5], 2 * rng.normal(size=4)])
        # The first cost drives a convex atom up, or a concave one down, if it is increasing.
        is_concave = not built(self.spelling, cp.Variable(4)).is_convex()
        for cost in self.inner * (-1 if is_concave else 1) * pushes[: 1 if is_quick else 3]:
            with warnings.catch_warnings(action="ignore", category=ol.OlcvxWarning):
                learner = ol.RFTL(K, R, eta=1)
                learner.update(cost)
            yield from compared(x, rules, cost @ x + R, learner.predict(), self.place != "as R")
            if x.value is not None and (x.value < sizes.lower[:4] - APART).any():
                yield f"{x.value} lies in K, under the derived bounds {sizes.lower[:4]}"
        if is_quick:
            return
        if self.place in ("in a box", "beside an auxiliary", "under an auxiliary"):
            yield from compared(x, rules, cost @ x, K.argmin(cost), False)
        if self.place == "in a box" and len(K.variables) == 1:
            yield from _membership(x, rules, K, x.value + rng.normal(size=(3, 4)) / 2)


def value_of(expression):
    with warnings.catch_warnings(action="ignore"):
        return np.reshape(expression.value, expression.shape)


def least(objective, rules):
    """Plain CVXPY's optimum, which is NaN if its solver fails."""
    problem = cp.Problem(cp.Minimize(objective), rules)
    if {cp.real, cp.imag} & set(problem.atoms()):  # CVXPY wants a complex number beside them
        problem = cp.Problem(problem.objective, [*rules, cp.Variable(complex=True) == 0])
    for variable in problem.variables():
        variable.value = None  # CVXPY cannot compile sum_largest(x, 0.5) once x has a value
    try:
        with warnings.catch_warnings(action="ignore"):
            problem.solve(cp.CLARABEL, ignore_dpp=True)
    except cp.SolverError:
        return np.nan
    # `problem.value` is infinite where an entry of an entropy is −1e-9.
    return problem.solution.opt_val


def compared(x, rules, objective, action, is_unique):
    """Some point very near the action must be feasible and optimal for plain CVXPY."""
    near = least(objective, [*rules, cp.abs(x - action) <= OUTSIDE])
    best = least(objective, rules)
    if np.isnan(best):
        yield "plain CVXPY has no answer"
    elif near > best + WORSE * max(1, abs(best)):
        yield f"{action} has the value {near}, and {x.value} has {best}"
    elif (is_unique or np.isnan(near)) and np.abs(action - x.value).max() > APART:
        yield f"{action}, where CVXPY has {x.value}"


def _membership(x, rules, K, points):
    for point, is_member in zip(points, members(K, points, np.arange(4), 1e-7), strict=True):
        distance = least(cp.norm_inf(x - point), rules)
        is_inside = distance < 1e-7
        if (is_inside or distance > 1e-4) and not is_inside == is_member == K.contains(point):
            yield f"{point} is {distance} from K: {is_member} in a grid, {K.contains(point)} alone"


def variants(spelling):
    signs = (1, -1)
    cases = [Case(spelling, *rest) for rest in product(PLACES, signs, signs, (False, True))]
    return [*cases, Case(spelling, "as data", 1, 1, False)]


def outcome(case):
    try:
        return case, list(case.faults())
    except Exception as error:
        return case, [f"{type(error).__name__}: {error}"]


def main(*names):
    from joblib import Parallel, delayed

    spellings = [case for case in CASES if not names or name_of(case) in names]
    cases, wrong = [case for spelling in spellings for case in variants(spelling)], 0
    for case, found in Parallel(-1, return_as="generator")(map(delayed(outcome), cases)):
        if found:
            wrong += 1
            print(case, *found, sep="\n    ", flush=True)
    print(f"{len(cases)} declarations of {len(spellings)} spellings: {wrong} wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
