"""Cone programs as plain matrices, in Clarabel's conventions."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices

# Rows come in this order. A cone is given by its size, its side (psd) or its exponents (p3d, pnd).
KINDS = ("zero", "nonneg", "soc", "psd", "exp", "p3d", "pnd")
CONE_NAMES = {
    "soc": "second-order",
    "psd": "semidefinite",
    "exp": "exponential",
    "p3d": "power",
    "pnd": "generalized power",
}


def cone_size(kind: str, cone: Any) -> int:
    if kind == "psd":
        return cone * (cone + 1) // 2
    if kind == "pnd":
        return len(cone) + 1
    return 3 if kind == "p3d" else cone


@cache
def packing(side: int) -> tuple[Indices, Indices, Array]:
    """A symmetric matrix is packed as its upper triangle by columns, times √2 off the diagonal."""
    j, i = np.tril_indices(side)
    return i, j, np.where(i == j, 1, np.sqrt(2))


@dataclass(frozen=True)
class Program:
    """Minimize ½ zᵀPz + q·z + constant, where b − Az lies in a product of cones.

    The declared variables come first in z, and then those that compiling added.
    """

    A: sp.csr_array
    b: Array
    cones: dict[str, list[Any]]
    q: Array
    P: sp.csr_array | None = None
    constant: float = 0.0
    rows: dict[str, slice] = field(init=False)

    def __post_init__(self) -> None:
        rows, start = {}, 0
        for kind in KINDS:
            size = sum(cone_size(kind, cone) for cone in self.cones.get(kind, []))
            rows[kind] = slice(start, start + size)
            start += size
        object.__setattr__(self, "rows", rows)

    @property
    def width(self) -> int:
        return self.A.shape[1]

    @property
    def curved_kinds(self) -> list[str]:
        """The kinds of cone that keep this from being a polyhedron."""
        return [kind for kind in KINDS[2:] if self.cones.get(kind)]

    def with_limits(self, b: Array) -> Self:
        """This program with another b, and the same matrix object."""
        moved = object.__new__(type(self))
        vars(moved).update(vars(self), b=b)
        return moved

    def curved_part(self) -> Self:
        rows = slice(self.rows["nonneg"].stop, self.b.size)
        cones = {kind: self.cones[kind] for kind in self.curved_kinds}
        return replace(self, A=_stacked([(self.A, rows)]), b=self.b[rows], cones=cones)

    def placed(self, columns: Indices, width: int) -> Self:
        """The same program with its column j moved to `columns[j]`."""
        if width == self.width and (columns == np.arange(width)).all():
            return self
        q, P = np.zeros(width), self.P
        q[columns] = self.q
        A = sp.csr_array(
            (self.A.data, columns[self.A.indices], self.A.indptr), (self.b.size, width)
        )
        if P is not None:
            P = P.tocoo()
            P = sp.csr_array((P.data, (columns[P.row], columns[P.col])), (width, width))
        return replace(self, A=A.sorted_indices(), q=q, P=P)

    def objective(self, z: Array) -> float:
        quadratic = 0.0 if self.P is None else z @ (self.P @ z) / 2
        return float(quadratic + self.q @ z + self.constant)


def side_by_side(programs: list[Program], declared: int) -> list[Program]:
    """Put programs on common columns: the declared ones shared, the added ones apart."""
    width = declared + sum(program.width - declared for program in programs)
    placed, start = [], declared
    for program in programs:
        added = program.width - declared
        placed.append(program.placed(np.r_[0:declared, start : start + added], width))
        start += added
    return placed


def intersect(programs: list[Program]) -> tuple[Program, Indices]:
    """The constraints of programs on common columns, and which program each row came from."""
    parts = [(owner, p, p.rows[kind]) for kind in KINDS for owner, p in enumerate(programs)]
    joined = Program(
        A=_stacked([(p.A, rows) for _, p, rows in parts]),
        b=np.concatenate([p.b[rows] for _, p, rows in parts]),
        cones={kind: [cone for p in programs for cone in p.cones.get(kind, [])] for kind in KINDS},
        q=np.zeros(programs[0].width),
    )
    owners = np.repeat([part[0] for part in parts], [r.stop - r.start for _, _, r in parts])
    return joined, owners


def _stacked(parts: list[tuple[sp.csr_array, slice]]) -> sp.csr_array:
    """Runs of rows as one matrix. Slicing each in SciPy would take longer than a small solve."""
    runs = [(A, slice(A.indptr[rows.start], A.indptr[rows.stop])) for A, rows in parts]
    lengths = [np.diff(A.indptr[rows.start : rows.stop + 1]) for A, rows in parts]
    starts = np.concatenate([[0], *lengths]).cumsum()
    data = np.concatenate([A.data[run] for A, run in runs])
    indices = np.concatenate([A.indices[run] for A, run in runs])
    return sp.csr_array((data, indices, starts), (starts.size - 1, parts[0][0].shape[1]))
