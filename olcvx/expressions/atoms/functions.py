"""The named convex functions that atoms are made of. The solvers' compiled code has their names."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special


def _power_curvature(u: Any, p: float) -> Any:
    return abs(p * (p - 1)) * np.abs(u) ** (p - 2)


# The value, the slope and the curvature of each function of one number, at (u, p).
# Adding zero turns -0.0 into 0.0, so that an infinite slope has the sign it has inside the domain.
_CALCULUS: dict[str, tuple[Any, Any, Any]] = {
    "entropy": (lambda u, p: -special.entr(u), lambda u, p: np.log(u) + 1, lambda u, p: 1 / u),
    "log": (lambda u, p: -np.log(u), lambda u, p: -1 / (u + 0.0), lambda u, p: 1 / u**2),
    "power": (
        lambda u, p: np.abs(u) ** p * (-1 if 0 < p < 1 else 1),
        lambda u, p: (-p if 0 < p < 1 else p) * np.abs(u) ** (p - 1),
        _power_curvature,
    ),
    "even": (
        lambda u, p: np.abs(u) ** p,
        lambda u, p: p * np.abs(u) ** (p - 1) * np.sign(u),
        _power_curvature,
    ),
    "huber": (
        lambda u, p: 2 * special.huber(p, u),
        lambda u, p: 2 * np.minimum(np.maximum(u, -p), p),
        lambda u, p: 2.0 * (np.abs(u) <= p),
    ),
    "exp": (lambda u, p: np.exp(u),) * 3,
    "logistic": (
        lambda u, p: np.logaddexp(0, u),
        lambda u, p: special.expit(u),
        lambda u, p: special.expit(u) * special.expit(-u),
    ),
}


class Function(NamedTuple):
    """A convex function by its name, with a number `p` and other `data` where it needs them.

    Of one number: "entropy" is u ln u, "log" is −ln u, "power" is ±u^p for u ≥ 0, "even" is |u|^p,
    "huber" has the threshold p, and "exp" and "logistic" are CVXPY's. Only these have the methods
    below. "divergence" is a ln(a/b). Of a line of numbers: "log_sum_exp", "norm", and "mean",
    which is −(Σ data·u^p)^(1/p). Of a whole array: "quadratic" is uᵀ·data·u, and "matrix_entropy"
    and "matrix_log" are sums over the eigenvalues.
    """

    name: str
    p: float = 0.0
    data: Any = None

    @property
    def is_entrywise(self) -> bool:
        return self.name in _CALCULUS

    def value(self, u: Any) -> Any:
        return _CALCULUS[self.name][0](u, self.p)

    def slope(self, u: Any) -> Any:
        return _CALCULUS[self.name][1](u, self.p)

    def curvature(self, u: Any) -> Any:
        return _CALCULUS[self.name][2](u, self.p)
