"""The standard self-concordant barrier of each kind of cone, in Clarabel's conventions."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array
from olcvx.expressions.program import KINDS, cone_size
from olcvx.kernel import barrier as kernel
from olcvx.kernel.spectral import spectrum_of
from olcvx.solvers.systems import dense_system


class Cone(NamedTuple):
    differentiate: Callable[..., None]
    inward: Array
    """A direction strictly inside the cone."""
    degree: float
    """The barrier's parameter ν."""
    mixes: int
    """How many terms of rank one its Hessian has, beside a diagonal."""
    powers: Any = ()


def cones_of(listed: dict[str, list[Any]]) -> Iterator[Cone]:
    """The cones of a program that has no equations, in the order of its rows."""
    for kind in KINDS[1:]:
        for cone in listed.get(kind, []):
            if size := cone_size(kind, cone):
                yield _described(kind, cone, size)


def _described(kind: str, cone: Any, size: int) -> Cone:
    if kind == "nonneg":
        return Cone(kernel.orthant, np.ones(size), size, 0)
    if kind == "soc":
        return Cone(kernel.second_order, np.eye(1, size)[0], 2, 1)
    if kind == "psd":
        return Cone(kernel.semidefinite, np.eye(cone)[np.tril_indices(cone)], cone, size)
    if kind == "exp":
        return Cone(kernel.exponential, np.array([-1.0, 1.0, 1.0]), 3, 2)
    powers = [cone, 1 - cone] if kind == "p3d" else cone
    return Cone(kernel.power, np.append(np.ones(size - 1), 0), size, 2, powers)


class Centring:
    """Minimizes pull·w plus the barrier of the cones that hold b + Aw."""

    def __init__(self, cones: list[Cone], A: Array, b: Array) -> None:
        size, count = A.shape[1], b.size + sum(cone.mixes for cone in cones)
        system, panel, self._tail = dense_system(count, size)
        row, term, own = 0, 0, []
        for cone in cones:
            length = cone.inward.size
            terms = slice(term, term := term + length + cone.mixes)
            panel[terms][:length, :size] = A[row : (row := row + length)]
            vectors = {name: np.zeros(length) for name in ("slack", "slopes", "mix")}
            own.append(kernel.Cone(differentiate=cone.differentiate, powers=cone.powers, **vectors))
            own[-1].update(pivots=system.values[terms], panel=panel[terms])
            if cone.differentiate is kernel.semidefinite:
                own[-1].spectrum = spectrum_of(int(cone.degree), is_differentiated=False)
        vectors = {name: np.zeros(size) for name in ("pull", "w", "gradient")}
        self._own = kernel.Centring(solve=kernel.solve, cones=own, b=b, system=system, **vectors)
        self._lock = threading.Lock()

    def least(self, pull: Array, start: Array, most_steps: int) -> tuple[Array, Array] | None:
        """The least point, and the Hessian's Cholesky factor there, in its upper triangle."""
        with self._lock:
            own, size = self._own, start.size
            own.pull[:], own.w[:], own.most_steps = pull, start, most_steps
            own.solve()
            if not own.is_solved:
                return None
            roots = np.sqrt(own.system.inverses[own.system.first_of_tail :][:size, None])
            return own.w.copy(), self._tail[:size, :size] * roots

    def holds(self, w: Array) -> bool:
        """Whether w is strictly inside every cone."""
        self.least(0 * w, w, 1)
        return all(cone.is_inside for cone in self._own.cones)
