"""Any step over the hull of an oracle's answers, by simplicial decomposition.

The step is taken exactly on the hull of a pool of points. The oracle is asked at that step's
gradient, its answer joins the pool, and the step is taken again (von Hohenbalken, 1977). The
oracle's lower bound gives the Frank–Wolfe gap (Jaggi, 2013), so an early stop is still certified.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, EmptySetError
from olcvx.expressions.violations import violation
from olcvx.sets.hull import most_passes
from olcvx.sets.oracle import NOT_LEAST, Found, Oracle, Pool
from olcvx.solvers.base import Extra, Step
from olcvx.solvers.conic.backends import backend_named
from olcvx.solvers.oracle.restricted import Conic, Disjoint, Quadratic, Restricted
from olcvx.solvers.oracle.working_set import LINEAR
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import EMPTY

NAME = "simplicial decomposition"
# A pool keeps this many of the latest points that have no share.
_SPARE = 50
# As shares of a cost's size: what rounding can change it by, and what an oracle may miss it by.
_ROUNDING, _SLACK = 1e-14, 1e-6

FIRST_POOL = Pool(np.zeros(0), np.zeros(0), 12.0, np.zeros(0))
"""Starts the search for the centre of a discrete set, where exactness takes hundreds of solves."""


class LazyStep:
    """The steps of one model. It keeps nothing between them: the pool is the caller's."""

    def __init__(self, model: Model, hull: Oracle, solver: str | None) -> None:
        self._model, self._hull, self._K = model, hull, model.declaration.K
        self._backend = backend_named(solver or "CLARABEL")
        self._is_cut = not self._K.is_discrete and (
            self._K.oracle is None or model.declared > model.size
        )

    def solve(
        self, cost: Array, weight: float, extra: Extra | None, break_ties: bool, start: Pool | None
    ) -> Step:
        """The step: exact without a `start`, and else as far as the pool's credit goes."""
        model, size = self._model, cost.size
        pool = self._usable(start)
        if extra is None and np.abs(cost).max() > LINEAR * weight:
            weight = 0.0
        if not (weight or extra or self._is_cut):
            pool, gap = self._linear(cost, pool)
            if self._in_domain(z := pool.shares @ pool.points):
                if break_ties and not model.declaration.R.expression.is_affine():
                    pool, z, gap = self._least_R(cost, pool, gap, is_exact=start is None)
                return Step(z[:size], model.R_value(z), None, gap, self._kept(pool, start))
        master = self._master(cost, weight, extra)
        if not pool.shares.size:
            pool = self._first_points(cost, pool, is_steep=isinstance(master, Conic))
            pool = pool._replace(credit=max(pool.credit, 1.0))
        pool, z, slope, gap = self._generate(master, cost, pool, self._hull.ask)
        z = np.clip(model.padded(z, model.declared), *model.R.domain)
        gradient = None
        if weight:
            # The slope at which the oracle was asked is the one that the gap vouches for.
            is_all_R = extra is None and model.declaration.R_is_in_x
            gradient = slope[:size] / weight if is_all_R else model.R_gradient(z)[:size]
            gradient = gradient if model.declaration.R_is_in_x else -cost / weight
        return Step(z[:size], model.R_value(z), gradient, gap, self._kept(pool, start))

    def _usable(self, start: Pool | None) -> Pool:
        """The pool to begin with, without the points that a moved Parameter has ruled out."""
        width = self._model.declared if self._K.is_discrete else self._model.size
        if start is None or not start.shares.size:
            calls = most_passes(width) if start is None else start.credit
            start = Pool(np.zeros((0, width)), np.zeros(0), calls, np.zeros(0))
        return self._K.integers.still_allowed(start) if self._K.integers else start

    def _kept(self, pool: Pool, start: Pool | None) -> Pool:
        """The pool for the next step. A new one has full credit, as first steps need it most."""
        spare, used = np.flatnonzero(pool.shares == 0)[-_SPARE:], np.flatnonzero(pool.shares)
        kept, most = np.append(spare, used), self._hull.most_credit
        credit = min(max(pool.credit, 0.0), most) if start and start.shares.size else most
        return Pool(pool.points[kept], pool.shares[kept], credit, pool.values)

    def _linear(self, cost: Array, pool: Pool) -> tuple[Pool, float]:
        floor = -np.inf
        if pool.credit >= 1 or not pool.shares.size:
            point, floor = self._hull.ask(cost)
            pool = pool.after(point)
        costs = pool.points[:, : cost.size] @ cost
        shares = 1.0 * (np.arange(costs.size) == costs.argmin())
        return pool._replace(shares=shares), max(float(costs.min()) - floor, 0.0)

    def _in_domain(self, z: Array) -> bool:
        declaration = self._model.declaration
        rules = (rule for term in declaration.terms for rule in term.domain)
        return not any(violation(r, declaration.layout.values(z), None) > _SLACK for r in rules)

    def _least_R(
        self, cost: Array, pool: Pool, gap: float, *, is_exact: bool
    ) -> tuple[Pool, Array, float]:
        """Among the points that tie with the best, the mix with the least R."""
        best, cost = pool.shares @ pool.points, self._model.padded(cost, pool.points.shape[1])

        def is_tied(points: Array) -> Mask:
            return (points - best) @ cost <= _ROUNDING * (np.abs(points - best) @ np.abs(cost))

        def on_face(second: Array) -> Found:
            point = best
            if is_exact and second.any():
                ratio = (np.abs(cost).max() or 1.0) / np.abs(second).max()
                point = self._hull.ask(cost + _SLACK * ratio * second).point
            return Found(point if is_tied(point) else best, -np.inf)

        tied, nothing = is_tied(pool.points), np.zeros(self._model.size)
        if not is_exact and tied.sum() == 1:
            return pool, best, gap
        face = pool._replace(points=pool.points[tied], shares=pool.shares[tied])
        face, z, *_ = self._generate(self._master(nothing, 1.0, None), nothing, face, on_face)
        points = np.vstack([pool.points[~tied], face.points])
        shares = np.append(pool.shares[~tied], face.shares)
        return (
            pool._replace(points=points, shares=shares),
            z,
            gap + max(float(cost @ (z - best)), 0.0),
        )

    def _master(self, cost: Array, weight: float, extra: Extra | None) -> Quadratic | Conic:
        model, R, size = self._model, self._model.R, cost.size
        is_plain = not (self._is_cut or model.declaration.penalty)
        if is_plain and R.is_quadratic and model.declaration.R_is_in_x:
            own = R.diagonal[:size] if R.coupling is None else R.hessian()[:size, :size].toarray()
            parts = [weight * own, *([extra.metric] if extra and extra.metric is not None else [])]
            if any(part.ndim == 2 for part in parts):
                parts = [part if part.ndim == 2 else np.diag(part) for part in parts]
            hessian = np.sum(parts, axis=0)
            with suppress(np.linalg.LinAlgError):
                if hessian.ndim == 2 or hessian.all():
                    return Quadratic(cost, hessian, weight * R.linear[:size])
        return Conic(model, self._backend, (cost, weight, extra), is_cut=self._is_cut)

    def _first_points(self, cost: Array, pool: Pool, *, is_steep: bool) -> Pool:
        """A pool to start from. If K is unbounded, a generic cost or its negative shows it."""
        generic = np.random.default_rng(0).normal(size=cost.size)
        for each in [cost] if cost.any() else [generic, -generic]:
            pool = pool.after(self._hull.ask(each).point)
        # R may be infinitely steep where an entry stays at its bound, so each must vary if it can.
        count = cost.size + 1
        while (
            is_steep
            and 0
            < (is_still := ~np.ptp(pool.points, axis=0)[: cost.size].astype(bool)).sum()
            < count
        ):
            count = is_still.sum()
            for sign in (1.0, -1.0):
                pool = pool.after(self._hull.ask(sign * is_still).point)
        return pool

    def _generate(
        self, master: Quadratic | Conic, cost: Array, pool: Pool, ask: Callable[[Array], Found]
    ) -> tuple[Pool, Array, Array, float]:
        """The pool, the step's point, the slope at which the oracle was last asked, and the gap."""
        cost = self._model.padded(cost, width := pool.points.shape[1])
        pool, step = self._restricted(master, pool)
        if pool.credit < 1:
            return pool, step.z, step.slope, np.inf
        while True:
            asked, gradient = step, cost + step.slope
            point, floor = ask(gradient)
            least, size = (pool.points @ gradient).min(), np.abs(cost) + np.abs(step.slope)
            size = size @ (np.abs(point) + np.abs(step.z[:width]))
            if floor > least + _SLACK * size and not self._K.is_discrete:
                raise DeclarationError(NOT_LEAST)
            gap = step.gap + max(float(gradient @ step.z[:width]) - min(floor, least), 0.0)
            if least - gradient @ point <= max(step.gap, _ROUNDING * size):
                return pool._replace(credit=pool.credit - 1), step.z, asked.slope, float(gap)
            pool, step = self._restricted(master, pool.after(point))
            if pool.credit < 1:
                gain = float(cost @ (asked.z - step.z)[:width]) + asked.value - step.value
                return pool, step.z, asked.slope, max(gap - gain, 0.0) + step.gap

    def _restricted(self, master: Quadratic | Conic, pool: Pool) -> tuple[Pool, Restricted]:
        """The step on the pool, which grows until its hull meets the constraints and R's domain."""
        while True:
            try:
                step = master.solve(pool.points, pool.shares)
                return pool._replace(shares=step.shares), step
            except Disjoint as disjoint:
                point, costs = self._hull.ask(disjoint.cost).point, pool.points @ disjoint.cost
                if disjoint.cost @ point >= costs.min() - _ROUNDING * np.abs(costs).max():
                    raise EmptySetError(EMPTY) from None
                pool = pool.after(point)
