"""A step restricted to the hull of a few points: the master problem of column generation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls

from olcvx._util.arrays import Array
from olcvx.errors import EmptySetError
from olcvx.expressions.compiler import Compiler
from olcvx.expressions.layout import Layout
from olcvx.expressions.program import Program, intersect, side_by_side
from olcvx.expressions.rescale import Rescaled
from olcvx.expressions.sizes import Sizes
from olcvx.sets.hull import VertexMix
from olcvx.solvers.base import Extra
from olcvx.solvers.conic.attempts import Attempts
from olcvx.solvers.conic.backends import Backend
from olcvx.solvers.linear import LinearProgram
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import Polyhedron


class Restricted(NamedTuple):
    """The minimizer of cost·z + f(z) on the points' hull."""

    shares: Array
    z: Array
    value: float
    """f at z, up to a constant."""
    slope: Array
    """A subgradient of f at z, over the entries that the points have."""
    gap: float
    """How far the slope's tangent may lie above f."""


class Disjoint(Exception):
    """The points' hull misses f's domain. Only a point with a lower `cost` can mend that."""

    def __init__(self, cost: Array) -> None:
        self.cost = cost


class Quadratic:
    """For f = ½ xᵀHx + linear·x with H positive definite, the step is a projection.

    Wolfe's algorithm (1976) finds it exactly. `hessian` is H or its diagonal.
    """

    def __init__(self, cost: Array, hessian: Array, linear: Array) -> None:
        self._hessian, self._linear = hessian, linear
        if hessian.ndim == 1:
            self._root = np.sqrt(hessian)
            self._target = -(cost + linear) / self._root
        else:
            self._root = np.linalg.cholesky(hessian)
            self._target = -np.linalg.solve(self._root, cost + linear)
        self._mix: VertexMix | None = None

    def solve(self, points: Array, shares: Array) -> Restricted:
        size, is_diagonal = self._target.size, self._root.ndim == 1
        images = points[:, :size] * self._root if is_diagonal else points[:, :size] @ self._root
        self._mix = self._mix or VertexMix.of(images, shares)
        self._mix.approach(
            self._target, lambda cost: images[(images @ cost).argmin()], slack=np.inf
        )
        shares = self._mix.shares_among(images)
        z = shares @ points
        quadratic_slope = self._hessian * z[:size] if is_diagonal else self._hessian @ z[:size]
        value = float(z[:size] @ (quadratic_slope / 2 + self._linear))
        return Restricted(
            shares, z, value, np.pad(quadratic_slope + self._linear, (0, z.size - size)), 0.0
        )


class Conic:
    """For any f, by a conic solver. The multipliers of z = Σ shareᵢ·pointᵢ give the slope.

    With `is_cut`, K's constraints are part of f, since some points may break them.
    """

    def __init__(
        self,
        model: Model,
        backend: type[Backend],
        objective: tuple[Array, float, Extra | None],
        *,
        is_cut: bool,
    ) -> None:
        self._cost, weight, extra = objective
        self._backend, (self._units, compiled, domain, own) = backend, _in_units(model)
        weights = zip(compiled, [weight, extra.penalty_weight if extra else 0.0], strict=False)
        terms = [(compiler, unit * each) for (compiler, unit), each in weights if each]
        terms += [(domain, 0.0)] * (len(terms) < len(compiled)) + [(own, 0.0)] * is_cut
        parts = side_by_side([each.program(model.values) for each, _ in terms], model.declared)
        width = parts[0].width
        P, q = sp.csr_array((width, width)), np.zeros(width)
        if extra and (metric := extra.metric) is not None:
            units = sp.diags_array(self._units[: len(metric)])
            P = sp.csr_array(
                units @ (sp.diags_array(metric) if metric.ndim == 1 else metric) @ units
            )
            P.resize((width, width))
        for part, (_, factor) in zip(parts, terms, strict=True):
            P, q = P if part.P is None else P + factor * part.P, q + factor * part.q
        self._program = replace(intersect(parts)[0], P=P, q=q)

    def solve(self, points: Array, shares: Array) -> Restricted:
        own, (count, linked) = self._program, points.shape
        scale = self._units[:linked]
        rows = np.vstack([(points / scale).T, np.ones(count)])
        links = sp.csr_array(
            (-np.ones(linked), np.diag_indices(linked)), (linked + 1 + count, own.width)
        )
        A = sp.hstack([links, sp.csr_array(np.vstack([rows, -np.eye(count)]))], format="csr")
        cones = {"zero": [linked + 1], "nonneg": [count]}
        mixing = Program(A, 1.0 * (np.arange(A.shape[0]) == linked), cones, np.zeros(A.shape[1]))
        wide = own.placed(np.arange(own.width), mixing.width)
        costs = points[:, : self._cost.size] @ self._cost
        P, q = sp.csc_array(sp.triu(wide.P)), np.append(own.q, costs - costs.min())
        found, dual, gap = self._solved(intersect([mixing, wide])[0], P, q)
        slope = dual[:linked] / scale
        if found is None:
            raise Disjoint(slope)
        shares = np.maximum(found[own.width :], 0)
        # An interior-point method spreads the shares over ties. This keeps independent points.
        shares = nnls(rows, rows @ shares)[0]
        shares /= shares.sum()
        z = np.append(shares @ points, found[linked : self._units.size] * self._units[linked:])
        return Restricted(shares, z, own.objective(found[: own.width]), slope, gap)

    def _solved(
        self, program: Program, P: sp.csc_array, q: Array
    ) -> tuple[Array | None, Array, float]:
        """The minimizer, its multipliers and its gap; or None, and Farkas's certificate of that."""
        is_linear = not (P.nnz or program.curved_kinds)
        if is_linear and (vertex := LinearProgram(Polyhedron.of(program)).lowest(q)):
            return vertex.z, vertex.multipliers, vertex.gap
        backend = self._backend(program)
        unit = max(np.abs(q).max(), np.abs(P.data).max(initial=0)) or 1.0
        try:
            found = Attempts(backend, np.zeros(0, dtype=int)).best(P, q, unit)
        except EmptySetError:
            return None, backend.solve(0 * P, 0 * q, backend.attempts[-1]).dual, 0.0
        return found.z, found.dual, found.gap


def _in_units(model: Model) -> tuple[Array, list[tuple[Compiler, float]], Compiler, Compiler]:
    """The entries' units, and compilers in them of each term with its unit, the domain and K."""
    declaration, entries = model.declaration, model.declaration.K.units
    if (key := (__name__, np.frexp(entries.max())[1])) not in declaration.derived:
        terms = [term.expression for term in declaration.terms]
        sizes = Sizes(declaration.layout, declaration.K.constraints, terms)
        rescaled = Rescaled(sizes.with_entries(np.append(entries, sizes.entries[entries.size :])))
        layout, scaled = Layout(rescaled.variables), map(rescaled.term, terms, range(2))
        declaration.derived[key] = (
            rescaled.units,
            [(Compiler(layout, term), unit) for term, unit in scaled],
            Compiler(layout, constraints=list(map(rescaled.constraint, sizes.domain))),
            Compiler(layout, constraints=list(map(rescaled.constraint, sizes.rules))),
        )
    return declaration.derived[key]
