"""The curvature of terms that no fast method reads, such as exp(x), −ln(b − Ax) or ‖x‖_p²."""

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.bounds.enclosure import DENSE_LIMIT, Enclosure
from olcvx.expressions.atoms import composition_of
from olcvx.expressions.skeleton import affine_map

# On any interval, the curvature of each of these is least at an end.
_QUASICONCAVE = ("exp", "logistic", "huber", "entropy", "log")


def least_hessian(known: Enclosure) -> sp.csr_array:
    """A matrix below the Hessian of those terms all over K.

    If f'' ≥ h on the range of a·x + b, then f(a·x + b) has a Hessian of at least h·aaᵀ.
    """
    layout, total = known.geometry.K.layout, sp.csr_array((known.size, known.size))
    if known.size > DENSE_LIMIT:
        return total
    for (function, argument, _, shift, *_), weight in known.R.composites:
        inner = composition_of(argument) if function[:2] == ("even", 2) else None
        if inner and inner.function.name == "norm" and inner.function.p <= 2 and weight.size == 1:
            # ½‖x‖_p² is (p − 1)-strongly convex in the p-norm (Ball, Carlen and Lieb, 1994), which
            # is no shorter than the 2-norm.
            argument, weight = inner.argument, weight * (inner.function.p - 1)
        elif function.name not in _QUASICONCAVE:
            continue
        if linear := affine_map(layout, argument):
            F = linear.matrix
            ends = np.array([_end(F, known.box[::way]) + linear.shift + shift for way in (1, -1)])
            ends = np.abs(np.maximum(ends, 0)) if function.name in ("entropy", "log") else ends
            with np.errstate(all="ignore"):
                least = np.nan_to_num(function.curvature(ends).min(axis=0), posinf=0)
            total = total + F.T @ sp.diags_array(weight * least) @ F
    return sp.csr_array(total)


def _end(F: sp.csr_array, corners: tuple[Array, ...]) -> Array:
    """Each row at the box's corner that takes `corners[0]` where the row is positive."""
    rising, falling = F.maximum(0).copy(), F.minimum(0).copy()  # SciPy 1.15 shares F's indices
    rising.eliminate_zeros()  # since 0 times an open end is NaN
    falling.eliminate_zeros()
    return rising @ corners[0] + falling @ corners[1]
