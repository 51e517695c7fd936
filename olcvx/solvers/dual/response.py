"""Fill the kernel's `Response` from terms that are a sum over entries."""

import numpy as np

from olcvx._util.arrays import Array
from olcvx.kernel import response as kernel
from olcvx.solvers.reading.terms import Curve, Terms


def is_separable(terms: Terms) -> bool:
    """Whether each column has one strictly convex term, whose slope a formula inverts."""
    count = (terms.diagonal > 0).astype(int)
    for curve in terms.curves:
        count[curve.columns] += 1
    return terms.coupling is None and bool((count == 1).all())


def entropy_weights(terms: Terms) -> Array | None:
    """w, if the smooth terms are Σ w·z ln z over every column and nothing else."""
    if len(terms.curves) != 1 or terms.diagonal.any():
        return None
    (curve,) = terms.curves
    is_plain = curve.kind == "entropy" and (curve.sign > 0).all() and not curve.origin.any()
    return curve.weight if is_plain and curve.columns.size == terms.linear.size else None


def empty_response(size: int) -> kernel.Response:
    names = ("s", "z", "rates", "slopes", "linear", "weights", "lower", "upper")
    vectors = {name: np.zeros(size) for name in names}
    return kernel.Response(respond=kernel.respond, finish=kernel.finish, **vectors)


def load(response: kernel.Response, terms: Terms, lower: Array, upper: Array) -> bool:
    """Take these terms and bounds, if the terms are separable."""
    if not is_separable(terms):
        return False
    weights = None if terms.kinks else entropy_weights(terms)
    response.constant, response.is_entropy = terms.constant, weights is not None
    response.linear[:], response.lower[:], response.upper[:] = terms.linear, lower, upper
    response.weights[:] = terms.diagonal if weights is None else weights
    if terms.is_quadratic and not response.least_slopes.size:
        return True
    limits = []
    with np.errstate(all="ignore"):
        for bound, endless in [(lower, -np.inf), (upper, np.inf)]:
            finite = np.isfinite(bound)
            slope = terms.gradient(np.where(finite, bound, 0)) - terms.linear
            limits.append(np.where(finite & ~np.isnan(slope), slope, endless))
        curves = [_curve(curve, terms) for curve in terms.curves if weights is None]
        response.update(curves=curves, kinks=[_curve(kink, terms) for kink in terms.kinks])
    response.least_slopes, response.most_slopes = np.zeros((2, 0)) if terms.is_quadratic else limits
    return True


def _curve(curve: Curve, terms: Terms) -> kernel.Curve:
    own = kernel.Curve(
        p={"entropy": 1, "log": 0}.get(curve.kind, curve.power),
        is_even=curve.kind == "even",
        columns=curve.columns,
        weights=curve.weight,
        signs=curve.sign,
        origins=curve.origin,
    )
    if own.is_even and own.p == 1:
        z = np.zeros(terms.linear.size)
        z[curve.columns] = curve.origin
        own.middles = (terms.gradient(z) - terms.linear)[curve.columns]
    return own
