"""Say the same constraints in numbers that solvers can handle."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Mask
from olcvx.expressions.program import Program
from olcvx.expressions.skeleton import ROUNDING

# In natural units, a limit past this is unlikely to bind.
_FAR = 1e5


def without_rounding(program: Program) -> Program:
    """Put 0 = 0 in place of each equation whose numbers are all rounding beside the other rows'.

    CVXPY asks M = Mᵀ of the matrix in `lambda_max` and its like. For M = Aᵀ·diag(x)·A that is
    noise, which a method that scales its rows would take for a constraint.
    """
    A, b, count = program.A, program.b, program.rows["zero"].stop
    sizes, end = np.abs(A.data), A.indptr[count]
    if not end or sizes[:end].min() > ROUNDING * sizes.max():
        return program
    largest = np.zeros(program.width)
    np.maximum.at(largest, A.indices, sizes)
    rows = np.repeat(np.arange(b.size), np.diff(A.indptr))
    kept = np.bincount(rows, sizes > ROUNDING * largest[A.indices], b.size) > 0
    kept |= np.abs(b) > ROUNDING * np.abs(b[np.isfinite(b)]).max(initial=0)
    kept[count:] = True
    if kept[rows].all():
        return program
    return _blanked(program, ~kept, 0)


def without_far_limits(program: Program) -> tuple[Program, Mask]:
    """Put 0 ≤ 1 in place of each inequality with a far limit, such as x ≤ 1e12, and mark those.

    Solvers measure every error against the largest limit, even one that does not bind.
    """
    far, rows = np.zeros(program.b.size, bool), program.rows["nonneg"]
    far[rows] = program.b[rows] > _FAR
    return _blanked(program, far, 1), far


def _blanked(program: Program, rows: Mask, limit: float) -> Program:
    """The program with these rows emptied, and with `limit` as their entry of b."""
    A = sp.csr_array(sp.diags_array(1.0 - rows) @ program.A)
    A.eliminate_zeros()
    return replace(program, A=A, b=np.where(rows, limit, program.b))
