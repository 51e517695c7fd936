"""Try a conic solver's settings in turn, and believe nothing that it says unchecked."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices
from olcvx.errors import EmptySetError, SolveError, UnboundedError
from olcvx.expressions.scaling import without_far_limits
from olcvx.solvers.conic.backends import Answer, Backend, Verdict
from olcvx.solvers.reading.polyhedron import EMPTY

UNBOUNDED = (
    "The step is unbounded: the objective falls without limit over K. "
    "Bound K, or use a regularizer that grows faster than any linear cost, such as ol.euclidean."
)
# Relative errors in the optimality conditions: good enough to stop trying, and to return at all.
WANTED, _ACCEPTED = 1e-9, 1e-6
# Good enough for a first answer, which only has to show which constraints hold.
_ROUGH = 1e-4


class Solution(NamedTuple):
    """A solver's answer, checked."""

    z: Array
    slack: Array
    dual: Array
    error: float
    gap: float
    is_sharp: bool
    """The gap has closed, and only residuals that Clarabel's last steps stir up are left."""


class Attempts:
    """Solves a backend's program for any objective. Only `loose` columns can run off forever."""

    def __init__(self, backend: Backend, loose: Indices) -> None:
        self.backend = backend
        self._loose = loose
        self.transposed = sp.csr_array(backend.program.A.T)
        self._sizes, self._transposed_sizes = abs(backend.program.A), abs(self.transposed)
        self._trials = [(backend.solve, options) for options in backend.attempts]
        near, self._far = without_far_limits(backend.program)
        if self._far.any():
            self._near = type(backend)(near)
            first, *others = ((self._solve_near, options) for options in backend.attempts)
            self._trials = [first, *self._trials, *others]

    def _solve_near(self, P: sp.csc_array, q: Array, options: dict[str, Any]) -> Answer:
        """The answer without the far limits, which stands if it obeys them."""
        answer, program = self._near.solve(P, q, options), self.backend.program
        if answer.verdict != "point":
            return answer._replace(verdict="failed")
        slack = np.where(self._far, program.b - program.A @ answer.z, answer.slack)
        verdict: Verdict = "point" if (slack[self._far] >= 0).all() else "failed"
        return answer._replace(verdict=verdict, slack=slack, dual=answer.dual * ~self._far)

    def best(self, P: sp.csc_array, q: Array, unit: float, *, rough: bool = False) -> Solution:
        """Minimize ½ zᵀPz + q·z, which the solver sees divided by `unit`."""
        wanted, accepted = (_ROUGH, _ROUGH) if rough else (WANTED, _ACCEPTED)
        best: Solution | None = None
        answers: list[Answer] = []
        if unit != 1:
            P, q = P / unit if P.nnz else P, q / unit
        for solve, options in self._trials:
            answers.append(solve(P, q, options))
            if answers[-1].verdict == "point":
                found = self._checked(P, q, answers[-1])
                if self._runs_away(P, q, found):
                    answers[-1] = answers[-1]._replace(verdict="unbounded")
                elif found.error <= (accepted if best is None else best.error):
                    best = found
            if best and (best.is_sharp or best.error <= wanted * 10 ** (len(answers) - 1)):
                break
        if best is None:
            raise self._failure(P, q, answers)
        return best._replace(dual=best.dual * unit, gap=best.gap * unit)

    def _checked(self, P: sp.csc_array, q: Array, answer: Answer) -> Solution:
        _, _, z, slack, dual, epigraph = answer
        A, b = self.backend.program.A, self.backend.program.b
        with np.errstate(all="ignore"):
            quadratic_slope, cone_gap = epigraph or (hessian_times(P, z), 0.0)
            cone_gap += abs(float(slack @ dual))
            primal = np.abs(A @ z + slack - b)
            stationary = np.abs(quadratic_slope + q + self.transposed @ dual)
            sizes = np.abs(z)
            errors = [
                # Entry by entry, or one huge slack or multiplier would excuse the rest.
                (primal / (1 + np.abs(b) + self._sizes @ sizes)).max(),
                (stationary / (1 + np.abs(q) + self._transposed_sizes @ np.abs(dual))).max(),
                cone_gap / (1 + abs(q @ z) + abs(quadratic_slope @ z)),
            ]
            gap = cone_gap + primal @ np.abs(dual) + stationary @ sizes
        error = float(np.max(errors))
        is_sharp = error <= 5e-8 and float(errors[2]) <= 1e-11
        return Solution(z, slack, dual, error, float(gap), is_sharp)

    def _runs_away(self, P: sp.csc_array, q: Array, found: Solution) -> bool:
        """Along −ln x the objective falls too slowly for a solver to call it unbounded."""
        if not found.gap > 1e-3:
            return False
        scale = 1 + np.abs(self.backend.program.b).max() + np.abs(q).max()
        return np.abs(found.z[self._loose]).max(initial=0) > 1e7 * scale and _is_flat(P, found.z)

    def _failure(self, P: sp.csc_array, q: Array, answers: list[Answer]) -> SolveError:
        """Solvers also say "infeasible" or "unbounded" of a step that is only badly scaled."""
        # Whether K is empty does not depend on the objective, so ask again without one.
        bare = self.backend.solve(sp.csc_array(P.shape), 0 * q, self.backend.attempts[-1])
        if bare.verdict == "empty":
            return EmptySetError(EMPTY)
        rays = [answer.z for answer in answers if answer.verdict == "unbounded"]
        if self._loose.size and any(_is_flat(P, ray) for ray in rays):
            return UnboundedError(UNBOUNDED)
        return SolveError(
            f"{self.backend.name} could not solve the step (status: {answers[0].status}). "
            "Check that the step has a minimum, scale the constraints to be near 1, "
            "or try another solver=."
        )


def _is_flat(P: sp.csc_array, ray: Array) -> bool:
    """Whether the quadratic stays level along `ray`, as it must if the objective falls forever."""
    ray = ray / (np.abs(ray).max(initial=0) or 1.0)  # its square may overflow
    return not ray @ hessian_times(P, ray) > 1e-6 * np.abs(P.data).max(initial=0) * (ray @ ray)


def hessian_times(upper: sp.csc_array, z: Array) -> Array:
    """Pz, given the upper triangle of P. Transposing a sparse matrix would take longer."""
    if not upper.nnz:
        return np.zeros(z.size)
    columns = np.repeat(np.arange(z.size), np.diff(upper.indptr))
    mirrored = upper.data * z[upper.indices] * (upper.indices != columns)
    return upper @ z + np.bincount(columns, mirrored, z.size)
