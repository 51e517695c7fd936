"""The method for every declaration: assemble the compiled data once, and call a conic solver."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import DeclarationError, EmptySetError, SolveError, UnboundedError
from olcvx.expressions.program import Program, intersect, side_by_side
from olcvx.solvers.base import Extra, Step
from olcvx.solvers.conic.attempts import UNBOUNDED as UNBOUNDED
from olcvx.solvers.conic.attempts import WANTED, Attempts, Solution, hessian_times
from olcvx.solvers.conic.backends import Backend
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import Polyhedron

INFINITE = (
    "The regularizer is infinite on all of K, which holds an entry at the edge of its barrier. "
    "Leave that entry out of R, or use ol.entropy."
)
# Beyond this ratio of cost to weight, R drowns in the solver's relative tolerance.
_LARGE = 1e3
# A multiplier this large holds its constraint, and e to minus this is zero to any solver.
_DECISIVE = 50.0


class Assembly:
    """K, then R or only its domain, then the penalty, as one program on common columns."""

    def __init__(
        self, model: Model, backend: type[Backend], *, with_R: bool, with_penalty: bool
    ) -> None:
        self.model = model
        declaration, own = model.declaration, model.polyhedron
        has_lower, has_upper = np.isfinite(own.lower), np.isfinite(own.upper)
        if with_R:
            has_lower, has_upper = _bounds_that_bind(model)
        self.has_lower, self.has_upper = has_lower, has_upper
        self.linear = own.as_program(has_lower, has_upper)
        programs = [
            intersect([self.linear, model.curved])[0],
            _nothing(model.declared),
            _nothing(model.declared),
        ]
        self.is_shifted = False
        if with_R:
            programs[1] = R = declaration.R.compiler.program(model.values)
            shift = _off_the_edge(model)
            if shift.any():
                programs[1] = replace(R, b=R.b - R.A @ model.padded(shift, R.width))
                self.is_shifted = True
        elif model.unread_domain is not None:
            programs[1] = model.unread_domain
        if with_penalty and declaration.penalty is not None:
            programs[2] = declaration.penalty.compiler.program(model.values)
        self._check_cones(programs, backend)
        _, self.R, self.penalty = placed = side_by_side(programs, model.declared)
        # Some solvers refuse a program with no inequality, so 0 ≤ 1 is always one.
        width = self.R.width
        idle = Program(sp.csr_array((1, width)), np.ones(1), {"nonneg": [1]}, np.zeros(width))
        self.program, self.owners = intersect([*placed, idle])
        self._attempts = Attempts(backend(self.program), _loose_columns(model, with_R))
        self.linear_rows = np.flatnonzero(self.owners == 0)[: self.linear.b.size]
        self._transposed = self._attempts.transposed
        self._plain_P = _upper(self.R.P, width)

    def _check_cones(self, programs: list[Program], backend: type[Backend]) -> None:
        for position, program in enumerate(programs):
            if missing := [kind for kind in program.curved_kinds if kind not in backend.cones]:
                term = self.model.declaration.terms[position - 1].expression if position else None
                cause = self.model.blame(missing, term)
                raise DeclarationError(
                    f"{cause}, which {backend.name} lacks. Leave solver= out, or use CLARABEL."
                )

    def objective(
        self, cost: Array, extra: Extra | None, unit: float
    ) -> tuple[sp.csc_array, Array]:
        """P and q of R + (cost + extra terms) / unit."""
        width = self.program.width
        q = self.R.q + self.model.padded(cost / unit, width)
        if extra is None:
            return self._plain_P, q
        P = self._plain_P + _upper(self.penalty.P, width) * (extra.penalty_weight / unit)
        if extra.metric is not None:
            metric = sp.diags_array(extra.metric) if extra.metric.ndim == 1 else extra.metric
            block = sp.coo_array(metric / unit)
            block.resize((width, width))
            P = P + _upper(block, width)
        return sp.csc_array(P), q + self.penalty.q * (extra.penalty_weight / unit)

    def solve(self, P: sp.csc_array, q: Array) -> Solution:
        size = max(np.abs(q).max(), np.abs(P.data).max(initial=0))
        if size <= _LARGE:
            return self._attempts.best(P, q, size if 0 < size < 1 else 1.0)
        try:
            rough = self._attempts.best(P, q, size, rough=True)
        except (EmptySetError, UnboundedError):
            raise
        except SolveError:
            return self._attempts.best(P, q, 1.0)  # as on an open K, where z grows with the cost
        found = self._refined(P, q, rough)
        if found is rough and rough.error > WANTED:
            return self._refined(P, q, self._attempts.best(P, q, size))
        return found

    def _refined(self, P: sp.csc_array, q: Array, rough: Solution) -> Solution:
        """Solve again without the large part of the cost, which only picks a face of K.

        Taking multipliers of tight linear constraints out of the cost leaves the minimizer alone.
        """
        rows = self.linear_rows
        is_equality = np.arange(rows.size) < self.linear.rows["zero"].stop
        decisive = _DECISIVE * max(1.0, np.abs(P.data).max(initial=0))
        ceiling = self.model.padded(self._entropy_weights, q.size) * _DECISIVE
        size = np.abs(q).max()
        for _ in range(5):
            noise = max(1e-6, 100 * rough.error)
            dual, taken = rough.dual[rows], np.zeros(rough.dual.size)
            excess = np.maximum(dual - decisive - noise * size, 0) * (rough.slack[rows] < noise)
            taken[rows] = np.where(is_equality, dual, excess)
            reduced = q + self._transposed @ taken
            # An entry that entropy has already sent to zero needs no larger cost to stay there.
            vanished = (ceiling > 0) & (np.abs(rough.z) < noise)
            reduced[vanished] = np.minimum(reduced, ceiling + noise * size)[vanished]
            if np.abs(reduced).max() > size / 2:
                break
            size = np.abs(reduced).max()
            try:
                finer = self._attempts.best(P, reduced, size if size > _LARGE else 1.0)
            except SolveError:
                break
            capped = reduced < q + self._transposed @ taken
            if (finer.slack[rows][excess > 0] > 1e-6).any() or (finer.z[capped] > 1e-6).any():
                break
            rounding = np.abs(q) @ np.abs(finer.z) * 1e-15
            rough = finer._replace(dual=finer.dual + taken, gap=finer.gap + rounding)
            if size <= _LARGE:
                break
        return rough

    @cached_property
    def _entropy_weights(self) -> Array:
        weights = np.zeros(self.model.declared)
        for curve in self.model.R.curves if self.R.b.size else []:
            if curve.kind == "entropy":
                weights[curve.columns] += curve.weight * ((curve.sign > 0) & (curve.origin == 0))
        return weights

    def pull_of_R(self, P: sp.csc_array, q: Array, found: Solution) -> Array:
        """∇R, as whatever balances the cost, the other terms and the multipliers of K."""
        quadratic_slope = 0 if P is self._plain_P else hessian_times(P - self._plain_P, found.z)
        return -(
            q
            - self.R.q
            + quadratic_slope
            + self._transposed @ np.where(self.owners == 1, 0, found.dual)
        )

    def face(self, found: Solution) -> Polyhedron:
        """The polyhedron, with the constraints that hold the solution made equalities."""
        own = self.model.polyhedron
        rows = self.linear_rows[self.linear.rows["nonneg"]]
        holds = found.dual[rows] > np.maximum(1e3 * found.slack[rows], 1e-9)
        free = own.lower < own.upper
        masks = [~own.equal, self.has_lower & free, self.has_upper & free]
        ends = np.cumsum([mask.sum() for mask in masks])
        for mask, part in zip(masks, np.split(holds, ends[:-1]), strict=True):
            mask[mask] = part
        return own.face(masks[1], masks[2], masks[0])


class Conic:
    """Solves any step with one conic solver, to about 1e-9 in the objective."""

    def __init__(self, model: Model, backend: type[Backend]) -> None:
        self.name = f"conic ({backend.name})"
        self.model = model
        self._backend = backend
        self._assemblies: dict[tuple[bool, bool], Assembly] = {}
        self.last: tuple[Assembly, Solution]

    def assembly(self, with_R: bool, with_penalty: bool) -> Assembly:
        key = with_R, with_penalty
        if key not in self._assemblies:
            self._assemblies[key] = Assembly(
                self.model, self._backend, with_R=with_R, with_penalty=with_penalty
            )
        return self._assemblies[key]

    def solve(self, cost: Array, weight: float, extra: Extra | None) -> Step:
        model, own = self.model, self.model.polyhedron
        assembly = self.assembly(weight > 0, extra is not None and extra.penalty_weight > 0)
        unit = _size_of(cost, extra)
        unit = max(weight, 1e-100 * unit) if weight else unit  # or cost / weight could overflow
        P, q = assembly.objective(cost, extra, unit)
        found = assembly.solve(P, q)
        self.last = assembly, found
        z = np.clip(found.z[: own.width], own.lower, own.upper)
        value = model.R_value(z)
        gap = unit * (found.gap + np.abs(q[: own.width]) @ np.abs(z - found.z[: own.width]))
        if weight == 0:
            return Step(z[: model.declared], value, None, gap)
        claimed = value if assembly.is_shifted else assembly.R.objective(found.z)
        if not np.isfinite(value):
            value = claimed  # rounding has put z on the wrong side of a barrier
        gradient = self._gradient(cost / unit, z, assembly.pull_of_R(P, q, found))
        return Step(z[: model.declared], value, gradient, gap + weight * max(value - claimed, 0))

    def _gradient(self, cost: Array, z: Array, pull: Array) -> Array:
        model = self.model
        if not model.declaration.R_is_in_x:
            return -cost  # a subgradient of R minimized over K's auxiliary variables
        if not model.R.is_explicit:
            return pull[: model.size]
        lower, upper = model.R.steep_bounds
        is_steep = np.isfinite(lower) | np.isfinite(upper)
        is_pulled = is_steep.copy()
        for kink in model.R.kinks:  # only the multipliers tell which of its slopes holds the point
            is_pulled[kink.columns] = True
        gradient = np.where(is_pulled, pull[: model.declared], model.R_gradient(z))[: model.size]
        # The multiplier of an entry that K fixes at a steep edge means nothing.
        own = model.polyhedron
        return np.where(
            (own.lower == own.upper)[: model.size] & is_steep[: model.size], -cost, gradient
        )


def _bounds_that_bind(model: Model) -> tuple[Mask, Mask]:
    """Leave out bounds that a steep R or the rows already imply.

    Their multipliers would soak up the part of ∇R that tells e⁻²⁰ from e⁻⁵⁰.
    """
    own = model.polyhedron
    steep = replace(own, lower=np.full(own.width, -np.inf), upper=np.full(own.width, np.inf))
    steep = steep.within(*model.R.steep_bounds)
    implied_lower, implied_upper = steep.implied_bounds
    return (
        own.lower > np.maximum(steep.lower, implied_lower),
        own.upper < np.minimum(steep.upper, implied_upper),
    )


def _off_the_edge(model: Model) -> Array:
    """How far to move, for R alone, each entry that K fixes at a steep edge.

    No multiplier exists there, and solvers stall. Where R is separable the move adds a constant.
    """
    R, own = model.R, model.polyhedron
    shift = np.zeros(model.declared)
    if not R.is_explicit or R.coupling is not None:
        return shift
    is_fixed = (own.lower == own.upper)[: model.declared]
    room = np.minimum((R.domain[1] - R.domain[0]) / 2, 1)
    for curve in R.curves:
        at_edge = is_fixed[curve.columns] & (own.lower[curve.columns] == curve.origin)
        if curve.is_barrier and at_edge.any():
            raise EmptySetError(INFINITE)
        if curve.is_steep:
            shift[curve.columns[at_edge]] = (curve.sign * room[curve.columns])[at_edge]
    return shift


def _loose_columns(model: Model, with_R: bool) -> Indices:
    """The declared columns that neither bounds nor a term that outgrows any cost hold back."""
    held = np.isfinite(model.polyhedron.upper - model.polyhedron.lower)[: model.declared]
    for curve in model.R.curves if with_R else []:
        held[curve.columns] |= curve.kind == "entropy" or curve.power > 1
    return np.flatnonzero(~held)


def _size_of(cost: Array, extra: Extra | None) -> float:
    sizes = [np.abs(cost).max()]
    if extra is not None:
        sizes += [extra.penalty_weight, 0 if extra.metric is None else np.abs(extra.metric).max()]
    return float(max(sizes)) or 1.0


def _nothing(width: int) -> Program:
    return Program(sp.csr_array((0, width)), np.zeros(0), {}, np.zeros(width))


def _upper(P: sp.sparray | None, width: int) -> sp.csc_array:
    return sp.csc_array((width, width)) if P is None else sp.csc_array(sp.triu(P))
