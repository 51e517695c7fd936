"""Steps over a set that has a linear oracle, with no compiled constraints."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError
from olcvx.sets.hull import Lowest, VertexMix
from olcvx.sets.oracle import OUTSIDE, Oracle
from olcvx.solvers.base import Extra, Method, Step, Unsuitable
from olcvx.solvers.reading.model import Model

# A point ties with the best if it costs less than this share more.
TIE = 1e-12
# How far an oracle's answer may miss the least cost or a constraint, as a share of its size.
_SLACK = 1e-6
# The shares of a second cost that are tried, to choose among the first one's ties.
_NUDGES = (1e-3, 1e-6, 1e-9)
LINEAR = 1e100
"""A step on which the cost outweighs the curvature this much is linear."""


class Stalled(Exception):
    """The working set cannot certify this step."""


def working_set(model: Model) -> "WorkingSet":
    if model.oracle is None:
        raise Unsuitable
    return model.oracle.working_set(model) or WorkingSet(model, model.oracle)


class WorkingSet(Method):
    """Solves on the few parts of K in use, and has the oracle certify that or name another part.

    It takes every linear step, and with R a weighted sum of squares, every other step too. Here
    the parts are vertices. An oracle that knows smaller ones overrides `linear` and `quadratic`.
    """

    name = "working set"

    def __init__(self, model: Model, oracle: Oracle) -> None:
        self.model = model
        self.oracle = oracle
        R = model.R
        self.is_linear = model.declaration.R.expression.is_affine()
        self.is_euclidean = bool(
            R.is_quadratic
            and R.coupling is None
            and model.declaration.R_is_in_x
            and (R.diagonal[: model.size] > 0).all()
        )
        self.takes_weight = self.is_linear or self.is_euclidean
        self.why = "K offers a linear oracle" + self.is_euclidean * ", and R is a sum of squares"
        self.slope = R.linear[: model.size] if R.linear.any() else None
        self._mix: VertexMix | None = None

    def solve(
        self, cost: Array, weight: float, extra: Extra | None, *, break_ties: bool = True
    ) -> Step | None:
        model = self.model
        if extra is not None or not model.declaration.R_is_in_x:
            return None
        with suppress(Stalled):
            if weight == 0:
                step = self.linear(cost, break_ties and not self.is_linear)
                return step if np.isfinite(step.value) else None  # it may be outside R's domain
            if self.takes_weight:
                cost = cost if self.slope is None else cost + weight * self.slope
                step = self.linear(cost, False) if self.is_linear else self.quadratic(cost, weight)
                gradient = model.R_gradient(model.padded(step.point, model.declared))
                return step._replace(gradient=gradient[: model.size])
        return None

    def step_to(self, point: Array, gap: float) -> Step:
        value = self.model.R_value(self.model.padded(point, self.model.declared))
        return Step(point, value, None, gap)

    def linear(self, cost: Array, break_ties: bool) -> Step:
        """The least linear cost, and if asked, the least R among the points that have it."""
        vertex = self._ask(cost)
        if not break_ties:
            return self._checked(vertex, 0.0)
        on_face = self._among_ties(cost, vertex)
        if self.is_euclidean:
            slope = 0 * cost if self.slope is None else self.slope
            point, _ = self._nearest(VertexMix(vertex, self._stretch), slope, on_face)
            return self._checked(point, max(float(cost @ (point - vertex)), 0.0))
        generic = np.random.default_rng(0).normal(size=cost.size)
        if not np.array_equal(on_face(generic), on_face(-generic)):
            raise Stalled
        return self._checked(vertex, 0.0)

    def quadratic(self, cost: Array, weight: float) -> Step:
        """The least cost·x plus `weight` times the squares in R."""
        if self.model.curved.b.size:
            raise Stalled  # vertices only close in on a curved set
        self._mix = self._mix or VertexMix(self._ask(cost), self._stretch)
        if np.abs(cost).max() > LINEAR * weight:
            return self.linear(cost, True)
        point, gap = self._nearest(self._mix, cost / weight, self.oracle.lowest)
        return self._checked(point, weight * gap)

    @property
    def _stretch(self) -> Array:
        return np.sqrt(self.model.R.diagonal[: self.model.size])

    def _nearest(self, mix: VertexMix, cost: Array, lowest: Lowest) -> tuple[Array, float]:
        if (gap := mix.approach(-cost / self._stretch**2, lowest, slack=_SLACK)) is None:
            raise Stalled
        return mix.point, gap

    def _ask(self, cost: Array) -> Array:
        if (vertex := self.oracle.lowest(cost)) is None:
            raise Stalled
        return vertex

    def _among_ties(self, cost: Array, best: Array) -> Callable[[Array], Array]:
        """The oracle of the face on which `cost` is least, by adding a little of a second cost."""

        def lowest(second: Array) -> Array:
            ratio = (np.abs(cost).max() or 1.0) / np.abs(second).max()
            for share in _NUDGES:
                vertex = self._ask(cost + share * ratio * second)
                if cost @ (vertex - best) <= TIE * (np.abs(cost) @ np.abs(vertex - best)):
                    return vertex
            raise Stalled

        return lowest

    def _checked(self, point: Array, gap: float) -> Step:
        """Hold the oracle to K's linear constraints, where no other variable is in the way."""
        own, allowed = self.model.polyhedron, _SLACK * np.abs(point).max()
        if own.width == point.size:
            excess = own.A @ point - own.b
            excess = np.where(own.equal, np.abs(excess), excess)
            outside = np.maximum(own.lower - point, point - own.upper)
            if max(excess.max(initial=0), outside.max()) > allowed:
                raise DeclarationError(OUTSIDE)
        return self.step_to(point, gap)
