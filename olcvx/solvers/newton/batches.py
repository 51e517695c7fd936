"""The kernel's code for each smooth function, and where its Hessian has entries."""

from collections.abc import Callable
from math import isqrt
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices
from olcvx.expressions.atoms import Function
from olcvx.expressions.program import packing
from olcvx.kernel import atoms, spectral
from olcvx.kernel.vectors import sparse

# A start keeps a positive argument above this share of the largest, and a zero one at the second.
_INSIDE, _OFF_ZERO = 1e-6, 1e-2


class Code(NamedTuple):
    differentiate: Callable[..., None]
    advance: Callable[..., None]
    hessian: Literal["diagonal", "bordered", "dense", "given"] = "diagonal"
    p: float | None = None
    """The exponent that the function's slope behaves like, if that is not its own p."""


FUNCTIONS = {
    "entropy": Code(atoms.entropy, atoms.advance_positive, p=1),
    "log": Code(atoms.positive_power, atoms.advance_positive, p=0),
    "power": Code(atoms.positive_power, atoms.advance_positive),
    "even": Code(atoms.even_power, atoms.advance_even),
    "huber": Code(atoms.huber, atoms.advance_straight),
    "exp": Code(atoms.exponential, atoms.advance_exponential),
    "logistic": Code(atoms.logistic, atoms.advance_straight),
    "divergence": Code(atoms.divergence, atoms.advance_divergence, "dense"),
    "log_sum_exp": Code(atoms.log_sum_exp, atoms.advance_straight, "bordered"),
    "norm": Code(atoms.norm, atoms.advance_even, "bordered"),
    "mean": Code(atoms.mean, atoms.advance_positive, "bordered"),
    "quadratic": Code(atoms.quadratic_form, atoms.advance_straight, "given"),
    "matrix_entropy": Code(spectral.of_eigenvalues, spectral.advance_eigenvalues, "dense", 1),
    "matrix_log": Code(spectral.of_eigenvalues, spectral.advance_eigenvalues, "dense", 0),
}


def is_positive(function: Function) -> bool:
    """Whether the domain is u ≥ 0, with an infinite slope on its edge."""
    return FUNCTIONS[function.name].advance in (atoms.advance_positive, atoms.advance_divergence)


def is_barrier(function: Function) -> bool:
    """Whether the value is infinite there too."""
    return function.name == "log" or (function.name == "power" and function.p < 0)


def batch_of(function: Function, count: int, length: int) -> tuple[atoms.Batch, Indices, Indices]:
    """A batch, and the rows and columns of one Hessian's upper triangle. `length` is a border."""
    code, own = FUNCTIONS[function.name], np.arange(length)
    batch, rows, columns = atoms.Batch(), own, own
    if code.hessian == "bordered":
        rows, columns = np.r_[own, own, length], np.r_[own, np.full(length + 1, length)]
    elif code.hessian == "dense":
        rows, columns, _ = packing(length)
    curvatures = np.zeros(count * rows.size)
    if code.hessian == "given":
        hessian = sp.csr_array(function.data + function.data.T, dtype=float)
        upper = sp.triu(hessian, format="coo")
        batch.matrix, rows, columns, curvatures = sparse(hessian), upper.row, upper.col, upper.data
    elif code.differentiate is spectral.of_eigenvalues:
        side = isqrt(2 * length)
        spectrum, relative = (
            spectral.spectrum_of(side, is_differentiated=d) for d in (True, False)
        )
        batch = spectral.OfEigenvalues(
            spectrum=spectrum, relative=relative, frame=np.zeros(side**2)
        )
        curvatures = spectrum.derivative
    p = function.p if code.p is None else code.p
    batch.update(
        differentiate=code.differentiate,
        advance=code.advance,
        p=p,
        length=length,
        slopes=np.zeros(count * length),
        curvatures=curvatures,
        hessian=0 * curvatures,
        is_flat=code.advance is atoms.advance_even and p > 2,
        shares=function.data if function.name == "mean" else [],
    )
    return batch, rows, columns


def inside(function: Function, u: Array) -> Any:
    """Arguments near u at which the function has two derivatives."""
    advance = FUNCTIONS[function.name].advance
    if advance is spectral.advance_eigenvalues:
        i, j, factor = packing(isqrt(2 * u.size))
        matrix = np.zeros((j[-1] + 1,) * 2)
        matrix[j, i] = u / factor
        values, vectors = np.linalg.eigh(matrix)
        return ((vectors * inside(Function("log"), values)) @ vectors.T)[i, j] * factor
    if advance is atoms.advance_even:
        return np.where(u == 0, _OFF_ZERO * (np.abs(u).max() or 1.0), u)
    return np.maximum(u, _INSIDE * np.abs(u).max() or 1.0) if is_positive(function) else u
