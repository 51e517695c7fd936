"""Fill the kernel's structures from a `Form`."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from olcvx._util.arrays import Array, Indices
from olcvx.expressions.program import packing
from olcvx.kernel import conditions as kkt
from olcvx.kernel import cones, interior, newton, semismooth, spectral
from olcvx.kernel.atoms import FLOOR
from olcvx.kernel.structs import Struct
from olcvx.kernel.vectors import sparse
from olcvx.solvers.newton.batches import batch_of, inside, is_positive
from olcvx.solvers.newton.form import Form, Quadratic
from olcvx.solvers.systems import system_of

# A column whose coefficients are smaller than this is shifted as if they were this.
_LEAST_SCALE = 1e-6


def assembled(form: Form, terms: list[Quadratic], size: int) -> newton.Newton:
    """The step that minimizes a cost on the first `size` entries, and these terms."""
    n, m = form.unknowns, form.b.size
    step = newton.Newton(**_zeros(cost=size, point=form.declared, gradient=form.declared))
    conditions = _Assembly(form, terms, step).conditions
    pairs = conditions.prices.size
    good = kkt.Point(**_zeros(z=form.width, y=m))
    method = semismooth.Semismooth(run=semismooth.run, conditions=conditions, good=good)
    path = interior.Path(
        follow=interior.follow,
        conditions=conditions,
        finish=method,
        direction=interior.Direction(**_zeros(solution=n + m, prices=pairs, slacks=pairs)),
        trial=interior.Direction(**_zeros(solution=n + m, prices=pairs, slacks=pairs)),
        last=kkt.Point(**_zeros(z=form.width, y=m)),
        **_zeros(products=pairs, last_residual=m),
    )
    step.update(
        solve=newton.solve,
        conditions=conditions,
        semismooth=method,
        path=path,
        in_R=form.is_in_R,
        lower=form.lower,
        upper=form.upper,
        ties=newton.Ties(**form.ties._asdict()),
        cold=start_near(form, None),
        start=kkt.Point(**_zeros(z=form.width, y=m)),
        scales=_column_scales(form),
        has_new_matrices=True,
        unit=1.0,
        slope=1.0,
        scratch=np.zeros(form.width + m),
    )
    conditions.z[:] = step.cold
    return step


def start_near(form: Form, declared: Array | None) -> Array:
    """A z in the atoms' domains with these entries, or with none known."""
    z = np.zeros(form.width)
    if declared is not None:
        A, b = form.A[: form.equalities], form.b[: form.equalities]
        z[: declared.size] = declared
        z[declared.size :] = lsqr(A[:, declared.size :], b - A @ z)[0]
    for batch in form.batches:
        z[batch.arguments] = inside(batch.function, z[batch.arguments])
    z[form.held] = FLOOR
    return z


def _column_scales(form: Form) -> Array:
    """Bounds are left out, since they have been divided by their coefficients."""
    lengths, sizes = np.diff(form.A.indptr), np.zeros(form.width)
    np.maximum.at(sizes, form.A.indices, np.abs(form.A.data) * (lengths > 1).repeat(lengths))
    return np.clip(np.where(sizes > 0, sizes, 1.0), _LEAST_SCALE, 1.0) ** 2


def _zeros(**sizes: int) -> dict[str, Array]:
    return {name: np.zeros(size) for name, size in sizes.items()}


class _Assembly:
    """The Newton system's unknowns are z's, then the rows' multipliers, and then the borders."""

    def __init__(self, form: Form, terms: list[Quadratic], step: newton.Newton) -> None:
        A, n, m = form.A, form.unknowns, form.b.size
        self._form, self._rows = form, np.arange(m).repeat(np.diff(A.indptr))
        self._diagonal = [np.zeros(n + m)]
        self._wanted: list[tuple[Struct, str, Indices, Indices]] = []
        first, count = form.equalities, sum(form.cones["nonneg"])
        spans = [batch.arguments for batch in form.batches if is_positive(batch.function)]
        edges = np.setdiff1d(np.r_[(np.arange(0), *spans)], form.held)
        holders = np.unique(self._rows[A.indices >= n])
        self.conditions = conditions = kkt.Conditions(
            evaluate=kkt.evaluate,
            factor=kkt.factor,
            advance=kkt.advance,
            A=sparse(A),
            b=form.b,
            equalities=first,
            inequalities=count,
            edges=edges,
            held=form.held,
            curved=holders[(first <= holders) & (holders < first + count)],
            **_zeros(linear=form.width, z=form.width, gradient=form.width, moves=n),
            **_zeros(y=m, unsplit=m, residual=m, lag=m, smoothing=m),
            **_zeros(prices=count + edges.size, slacks=count + edges.size),
        )
        conditions.terms = list(map(self._term, terms))
        conditions.batches = [self._batch(*batch) for batch in form.batches]
        conditions.cones = self._cones(first + count)
        # An entry on an atom's value enters through that atom's slopes, so it is put out of use.
        is_direct = A.indices < n
        columns, rows = np.where(is_direct, A.indices, 1), (self._rows + n) * is_direct
        self._wanted.append((step, "entry_slots", columns, rows))
        step.diagonal = np.concatenate(self._diagonal)
        pattern = [(i.ravel(), j.ravel()) for _, _, i, j in self._wanted]
        conditions.system, (*slots, diagonal) = system_of(step.diagonal.size, n + m, *pattern)
        for (struct, name, _, _), own in zip(self._wanted, slots, strict=True):
            setattr(struct, name, own)
        padding = np.flatnonzero(conditions.system.values)
        step.diagonal = np.append(step.diagonal, conditions.system.values[padding])
        step.diagonal_slots, conditions.pivots = np.append(diagonal, padding), diagonal[: n + m]
        conditions.constant_part = 0 * conditions.system.values

    def _borders(self, pivots: Array) -> Indices:
        self._diagonal.append(pivots)
        return np.arange(-pivots.size, 0) + sum(map(len, self._diagonal))

    def _term(self, term: Quadratic) -> kkt.Term:
        own = kkt.Term(
            constant=term.constant, linear=term.linear, hessian=sparse(term.P), size=term.size
        )
        rows = np.arange(term.P.shape[0]).repeat(np.diff(term.P.indptr))
        own.update(diagonal=np.flatnonzero(rows == term.P.indices))
        self._wanted.append((own, "slots", rows, term.P.indices))
        return own

    def _batch(self, function: Any, arguments: slice, values: slice, shape: Any) -> Any:
        conditions, A, (count, length) = self.conditions, self._form.A, shape
        batch, i, j = batch_of(function, count, length)
        own = np.arange(arguments.start, arguments.stop).reshape(shape)
        entries = np.flatnonzero((values.start <= A.indices) & (A.indices < values.stop))
        atoms, rows = A.indices[entries] - values.start, self._rows[entries] + self._form.unknowns
        self._wanted.append((batch, "holder_slots", own[atoms], rows.repeat(length)))
        if j.max(initial=0) == length:
            own = np.column_stack([own, self._borders(np.full(count, cones.PRIMAL_SHIFT))])
        self._wanted.append((batch, "hessian_slots", own[:, i], own[:, j]))
        may_idle = is_positive(function) and entries.size > 0 and batch.hessian.size == count
        batch.update(
            arguments=conditions.z[arguments],
            values=conditions.z[values],
            gradient=conditions.gradient[arguments],
            weights=conditions.gradient[values],
            moves=conditions.moves[arguments],
            is_idle=np.zeros(count * may_idle),
            holder_atoms=atoms,
            holder_entries=entries,
        )
        return batch

    def _cones(self, start: int) -> list[cones.Cones]:
        found: list[tuple[cones.Cones, int, Indices, Indices]] = []
        n, sizes = self._form.unknowns, self._form.cones["soc"]
        if sizes:
            own = np.arange(sum(sizes)) + start + n
            borders = self._borders(np.repeat([-1.0, 1.0], len(sizes))).repeat(2 * sizes)
            round_cones = cones.SecondOrder(
                split=cones.split_second_order,
                linearize=cones.linearize_second_order,
                heads=np.cumsum([0, *sizes]),
                entries=np.zeros(3 * own.size),
            )
            found.append((round_cones, own.size, np.tile(own, 3), np.r_[own, borders]))
        for side in self._form.cones["psd"]:
            spectrum, size = spectral.spectrum_of(side), side * (side + 1) // 2
            first = start + n + sum(part[1] for part in found)
            matrix_cone = spectral.Semidefinite(
                split=spectral.split_semidefinite,
                linearize=spectral.linearize_semidefinite,
                spectrum=spectrum,
                entries=spectrum.derivative,
            )
            found.append((matrix_cone, size, packing(size)[0] + first, packing(size)[1] + first))
        conditions = self.conditions
        for cone, size, i, j in found:
            rows = slice(start, start := start + size)
            cone.vector, cone.multipliers = conditions.unsplit[rows], conditions.y[rows]
            cone.smoothing = conditions.smoothing[rows]
            self._wanted.append((cone, "slots", i, j))
        return [part[0] for part in found]


def metric_term(size: int, rank: int) -> Quadratic:
    """A term for a diagonal metric or a full one, whose entries are filled in at each step."""
    P = sp.csr_array(np.ones((size, size))) if rank == 2 else sp.eye_array(size, format="csr")
    return Quadratic(0.0, np.zeros(0), P, 1.0)
