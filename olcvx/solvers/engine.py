"""The fast methods minimize read `Terms` plus a cost. This turns their answers into steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from olcvx._util.arrays import Array
from olcvx.kernel.step import CompiledStep
from olcvx.solvers.base import Extra, Method, Step
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms

# Costs tie if they differ by less than this share of the largest.
TIE = 1e-12


class Found(NamedTuple):
    """A checked minimizer of terms(z) + cost·z."""

    z: Array
    slopes: Array
    """The subgradient of the terms at z that meets the optimality conditions."""
    gap: float
    value: float | None = None
    """The terms at z, where the method has that at hand."""
    work: float = 0.0


class Engine:
    """One algorithm on one set. It may keep a warm start, and what it derived from the terms."""

    why: str
    takes_limits = False

    def minimize(self, terms: Terms, cost: Array) -> Found | None:
        """The minimizer, or None if the terms are outside its class or the check fails."""
        raise NotImplementedError

    def lowest(self, cost: Array) -> Array | None:
        """The minimizer of the cost alone, where that is plain to see and has no tie."""
        return None

    def take(self, lower: Array, upper: Array, b: Array) -> bool:
        """Go on with these limits on the same polyhedron's entries and rows, if that is simple."""
        return False

    def compiled(self, terms: Terms) -> CompiledStep | None:
        """The step for these terms, if the kernel takes all of it."""
        return None


class Compiled(Engine):
    """An engine that is one step of the kernel."""

    step: CompiledStep
    loaded: Terms | None = None

    def load(self, terms: Terms) -> bool:
        """Give the terms to the step, if they are of its class."""
        raise NotImplementedError

    def compiled(self, terms: Terms) -> CompiledStep | None:
        if terms is not self.loaded:
            self.loaded = terms if self.load(terms) else None
        return self.step if self.loaded else None

    def minimize(self, terms: Terms, cost: Array) -> Found | None:
        if (step := self.compiled(terms)) is None:
            return None
        step.cost[:], step.weight = cost, 1.0
        step.solve()
        return self.found() if step.is_solved else None

    def found(self) -> Found:
        step = self.step
        return Found(step.point.copy(), step.gradient.copy(), step.gap, step.value, step.work)


class Fast(Method):
    """An engine as a `Method` for one model."""

    def __init__(self, name: str, build: Callable[[Model], Engine], model: Model) -> None:
        with np.errstate(all="ignore"):
            engine = build(model)
        self.name, self.why, self._build = name, engine.why, build
        self._model, self.engine = model, engine
        self._rows = model.polyhedron.A if engine.takes_limits else None
        self._summed: tuple[tuple[bool, float], Terms, Terms] | None = None

    def moved(self, model: Model) -> Method:
        if model.has_set_of(self._model) or self._takes(model):
            self._model, self._summed = model, None
            return self
        return Fast(self.name, self._build, model)

    def compiled(self) -> CompiledStep | None:
        return self.engine.compiled(self._model.R) if self._model.declaration.R_is_in_x else None

    def _takes(self, model: Model) -> bool:
        if self._rows is None or (now := model.polyhedron).A is not self._rows:
            return False
        return self.engine.take(now.lower, now.needed_upper, now.b)

    def solve(self, cost: Array, weight: float, extra: Extra | None) -> Step | None:
        model = self._model
        terms, rest, unit = model.R, None, weight
        if extra is not None:
            unit = weight or _size_of(extra)
            terms, rest = self._with_extra(weight > 0, extra, unit)
        with np.errstate(all="ignore"):
            cost = model.padded(cost / unit, model.declared)
            if (found := self.engine.minimize(terms, cost)) is None:
                self.work = 0.0
                return None
            z, slopes, gap, value, self.work = found
            if rest is not None or value is None:
                value = model.R_value(z)
            if rest is not None and weight:
                slopes = _slopes_without(rest, model.R, z, slopes)
        if model.declared > model.size:
            # With auxiliary variables in R, −cost is a subgradient of R minimized over them.
            slopes = slopes if model.declaration.R_is_in_x else -cost
        return Step(z, value, slopes if weight else None, gap * unit)

    def lowest(self, cost: Array) -> Step | None:
        model = self._model
        with np.errstate(all="ignore"):
            z = self.engine.lowest(model.padded(cost, model.declared))
        return None if z is None else Step(z, model.R_value(z), None, 0.0)

    def _with_extra(self, with_R: bool, extra: Extra, unit: float) -> tuple[Terms, Terms]:
        """All the terms, and those besides R, in units of `unit`."""
        key = with_R, extra.penalty_weight / unit
        if extra.metric is None and self._summed is not None and self._summed[0] == key:
            return self._summed[1:]
        rest = Terms.zero(self._model.declared)
        if extra.metric is not None:
            rest = _quadratic(extra.metric / unit, self._model.declared)
        if self._model.penalty is not None and extra.penalty_weight > 0:
            rest = rest.plus(self._model.penalty, extra.penalty_weight / unit)
        terms = self._model.R.plus(rest, 1.0) if with_R else rest
        self._summed = (key, terms, rest) if extra.metric is None else None
        return terms, rest


def _slopes_without(rest: Terms, kept: Terms, z: Array, slopes: Array) -> Array:
    """The slopes of `kept`, given those of kept + rest."""
    if kept.is_quadratic:
        return kept.gradient(z)
    difference = slopes - rest.gradient(z)
    unknown = ~np.isfinite(difference)
    for kink in rest.kinks:
        unknown[kink.columns] |= z[kink.columns] == kink.origin
    if not unknown.any():
        return difference
    direct = kept.gradient(z)
    return np.where(unknown, np.where(np.isfinite(direct), direct, slopes), difference)


def _quadratic(metric: Array, size: int) -> Terms:
    if len(metric) < size:
        metric = np.pad(metric, (0, size - len(metric)))
    if metric.ndim == 1:
        return Terms(np.zeros(size), metric)
    diagonal = metric.diagonal().copy()
    return Terms(np.zeros(size), diagonal, coupling=metric - np.diag(diagonal))


def _size_of(extra: Extra) -> float:
    return max(extra.penalty_weight, 0 if extra.metric is None else extra.metric.max()) or 1.0


class Reduced(Engine):
    """An engine that sees only the columns that the polyhedron leaves free to move."""

    def __init__(self, inner: Engine, columns: np.ndarray, fixed: Array) -> None:
        self.why, self.takes_limits = inner.why, inner.takes_limits
        self.inner, self._columns, self._fixed = inner, columns, fixed
        self._leading = np.count_nonzero(columns == np.arange(columns.size))
        self._seen: tuple[Terms, Terms] | None = None

    def minimize(self, terms: Terms, cost: Array) -> Found | None:
        if (found := self.inner.minimize(self._on(terms), self._cut(cost))) is None:
            return None
        if self._leading >= cost.size:  # only columns that compiling added are fixed
            return found._replace(z=found.z[: cost.size], slopes=found.slopes[: cost.size])
        z = self._placed(found.z)[: cost.size]
        slopes = terms.gradient(z)
        # An entry that is fixed at a steep edge has no slope, and any number serves.
        slopes = np.where(np.isfinite(slopes), slopes, -cost)
        own = self._columns[self._columns < cost.size]
        slopes[own] = found.slopes[: own.size]
        return Found(z, slopes, found.gap, None, found.work)

    def lowest(self, cost: Array) -> Array | None:
        z = self.inner.lowest(self._cut(cost))
        return None if z is None else self._placed(z)[: cost.size]

    def take(self, lower: Array, upper: Array, b: Array) -> bool:
        return self.inner.take(lower[self._columns], upper[self._columns], b)

    def compiled(self, terms: Terms) -> CompiledStep | None:
        is_whole = self._leading == self._columns.size == terms.linear.size
        return self.inner.compiled(self._on(terms)) if is_whole else None

    def _on(self, terms: Terms) -> Terms:
        if self._seen is None or self._seen[0] is not terms:
            self._seen = (
                terms,
                replace(terms.on(self._columns, self._fixed), constant=terms.constant),
            )
        return self._seen[1]

    def _cut(self, vector: Array) -> Array:
        whole = np.zeros(self._fixed.size)
        whole[: vector.size] = vector
        return whole[self._columns]

    def _placed(self, vector: Array) -> Array:
        whole = self._fixed.copy()
        whole[self._columns] = vector
        return whole


def on_free_columns(
    build: Callable[[Polyhedron, Terms], Engine], polyhedron: Polyhedron, terms: Terms
) -> Engine:
    """Build an engine without the fixed columns, or the upper bounds that a row implies."""
    is_free = polyhedron.lower < polyhedron.upper
    upper = polyhedron.needed_upper
    if is_free.all() and polyhedron.width == terms.linear.size:
        return build(replace(polyhedron, upper=upper), terms)
    columns, fixed = np.flatnonzero(is_free), np.where(is_free, 0, polyhedron.lower)
    A, b = polyhedron.A[:, columns], polyhedron.b - polyhedron.A @ fixed
    smaller = Polyhedron(polyhedron.lower[columns], upper[columns], A, b, polyhedron.equal)
    return Reduced(build(smaller, terms.on(columns, fixed)), columns, fixed)
