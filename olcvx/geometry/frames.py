"""A declaration in the units that it is solved in, and the way between those and the user's."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError
from olcvx.expressions.rescale import Rescaled
from olcvx.expressions.sizes import Sizes
from olcvx.geometry.certificate import Scales
from olcvx.sets.action_set import ActionSet
from olcvx.sets.oracle import Oracle
from olcvx.solvers.base import Extra, Step
from olcvx.solvers.reading.model import Declaration, Model

# An answer 2 to this power from its units, either way, is solved again in units that fit it.
_MISFIT = 10
_ZOOM_STEP, _FARTHEST = 8, 96
# An oracle's set keeps the user's units unless they are this far from 1, as a power of two.
_ORACLE_MISFIT = 4
# As shares of an entry's size: the most that a clip may remove, and the rounding of a closed form.
_CLIPPED, _ROUNDING = 1e-8, 1e-13
# Units above this, with an answer below its inverse, come from a limit that stands for none.
_NO_LIMIT = 1e8
# Units are chosen again once a Parameter's largest entry has changed by this factor.
_OUTGROWN = 16


class Frame:
    """`given`, said again in z = x / `units`, with R and the penalty each over a unit too.

    With `zoom`, the units are 2 to that power of those that the data suggest. That serves a set
    that is unbounded, or far larger than the steps.
    """

    def __init__(self, given: Declaration, sizes: Sizes, zoom: int, *, exact_powers: bool) -> None:
        self.given, self.zoom, self.declaration = given, zoom, given
        self.units, self.R_unit, self.penalty_unit = np.ones(given.layout.size), 1.0, 1.0
        if zoom:
            most = np.maximum(sizes.limits, sizes.entries)
            sizes = sizes.with_entries(np.minimum(sizes.entries * 2.0**zoom, most))
        rescaled = Rescaled(sizes, exact_powers=exact_powers)
        self.sizes = sizes
        # An oracle's methods measure by its answers, and are lost with a change of variable.
        is_far = given.K.oracle is None or abs(np.log2(rescaled.units.max())) > _ORACLE_MISFIT
        if is_far and not given.K.is_discrete:
            self._adopt(rescaled)
        self.size = given.K.layout.size
        self.is_plain = self.declaration is given
        self.loose = np.flatnonzero(self.sizes.limits > 2**_MISFIT * self.sizes.entries)
        """The entries that may outgrow their units."""
        self.is_fixed = given.K.oracle is not None or (self.is_plain and not self.loose.size)
        self.is_direct = self.is_plain and self.is_fixed and self.size == given.layout.size
        """Whether a step needs nothing done to it on the way in or out."""
        self._action_units = self.units[: self.size]
        self._models: dict[int, Model] = {}

    def _adopt(self, rescaled: Rescaled) -> None:
        K, terms = self.given.K, [term.expression for term in self.given.terms]
        constraints = list(map(rescaled.constraint, [*K.constraints, *rescaled.bounds]))
        scaled, term_units = zip(*map(rescaled.term, terms, range(2)), strict=True)
        before, after = [*K.constraints, *terms], [*constraints, *scaled]
        if list(map(id, before)) == list(map(id, after)) and (rescaled.units == 1).all():
            return
        variables = rescaled.variables[: len(K.layout.variables)]
        x = dict(zip(K.x, variables, strict=True)) if isinstance(K.x, dict) else variables[0]
        try:
            own = ActionSet(x, constraints)
        except DeclarationError:
            return  # convexity rested on a sign that a change of unit hides
        units = rescaled.units[: K.layout.size]
        own.oracle, own.outer_oracle = (o and o.in_units(units) for o in (K.oracle, K.hull))
        is_alike = list(map(id, own.variables)) == list(map(id, rescaled.variables))
        if is_alike and all(term.is_convex() for term in scaled):
            self.declaration = Declaration(own, scaled[0], scaled[1] if terms[1:] else None)
            self.units, self.R_unit, self.penalty_unit = (
                rescaled.units,
                term_units[0],
                term_units[-1],
            )

    def model(self, values: dict[int, Array]) -> Model:
        return self._model(self.declaration, values)

    def model_as_given(self, values: dict[int, Array]) -> Model:
        return self._model(self.given, values)

    def _model(self, declaration: Declaration, values: dict[int, Array]) -> Model:
        known = self._models.get(id(declaration))
        if known is None or not is_same(known.values, values):
            known = self._models[id(declaration)] = Model(declaration, values)
        return known

    def scales_at(self, z: Array) -> Scales:
        """The sizes that set the certificate's tolerances, for an answer in this frame."""
        entries, loose = self.sizes.entries.copy(), self.loose[self.loose < z.size]
        entries[loose] *= np.abs(z[loose] * self.units[loose] / entries[loose]).max(initial=1)
        return Scales(entries, list(map(self.sizes.of_term, range(len(self.given.terms)))))

    def inward(
        self, cost: Array, weight: float, extra: Extra | None
    ) -> tuple[Array, float, Extra | None]:
        """The same objective, as a function of z."""
        if self.is_plain:
            return cost, weight, extra
        units = self._action_units
        if extra is not None:
            metric = extra.metric
            if metric is not None:
                metric = metric * (units * units if metric.ndim == 1 else np.outer(units, units))
            extra = Extra(extra.penalty_weight * self.penalty_unit, metric)
        return cost * units, weight * self.R_unit, extra

    def outward(self, step: Step) -> Step:
        """A step over z and the auxiliary variables, as one over x."""
        point, gradient = step.point, step.gradient
        if point.size > self.size:
            # An entry that is a sum of auxiliary weights must not round below zero.
            point = point[: self.size]
            point = np.where((point < 0) & (point > self._clipped), 0.0, point)
            gradient = None if gradient is None else gradient[: self.size]
        elif self.is_plain:
            return step
        if gradient is not None:
            gradient = gradient * (self.R_unit / self._action_units)
        point, value = point * self._action_units, step.value * self.R_unit
        return Step(point, value, gradient, step.gap)

    @cached_property
    def _clipped(self) -> Array:
        """How far below 0 an entry is only rounding, for those that K keeps at 0 or above."""
        is_nonneg = (self.sizes.lower == 0) & (not self.given.K.parameters)
        return (-_CLIPPED * is_nonneg * self.sizes.entries / self.units)[: self.size]

    def limits(self) -> dict[str, Any]:
        """What the kernel needs to do the work of `outward`, and to see when to ask `zoom_for`."""
        return {
            "clipped": self._clipped * (self.units.size > self.size),
            "least_size": 0.0 if self.is_fixed else 2.0**-_MISFIT,
            "most_size": 2.0**_MISFIT if self.loose.size else np.inf,
            "exact": _ROUNDING * self.is_plain,
        }

    def zoom_for(self, step: Step, cost: Array, *, is_linear: bool) -> int:
        """The zoom that fits this answer. A linear cost sends it to K's edge, so never inward."""
        sizes = np.abs(step.point)
        largest = float(sizes.max())
        if 2.0**-_MISFIT <= largest <= 2.0**_MISFIT or not largest < np.inf:
            return self.zoom
        if self.is_plain and step.gap <= _ROUNDING * abs(cost @ step.point[: self.size]):
            return self.zoom  # it is exact in any unit
        if largest > 1:
            largest = sizes[self.loose[self.loose < sizes.size]].max(initial=0)
            if largest <= 2.0**_MISFIT:
                return self.zoom
        elif is_linear:
            return 0
        elif largest < 10 / _NO_LIMIT and self.units.max() > _NO_LIMIT:
            largest = 1 / self.units.max()  # a limit such as 1e20 may stand for none
        elif largest < _ROUNDING or not cost.any():
            return self.zoom  # it is 0 but for rounding
        zoom = self.zoom + _ZOOM_STEP * round(np.log2(largest) / _ZOOM_STEP)
        return min(max(zoom, -_FARTHEST), _FARTHEST)


class Frames:
    """The frames of one declaration. They are chosen again when a Parameter changes its size."""

    def __init__(self, given: Declaration, *, exact_powers: bool) -> None:
        self._given, self._exact_powers = given, exact_powers
        self._frames: dict[int, Frame] = {}
        self._served: dict[int, tuple[float, float]] = {}
        self._latest: tuple[dict[int, Array], Sizes] | None = None

    def exact_sizes(self, values: dict[int, Array]) -> Sizes:
        """The sizes at these values, which the Parameters have now, whatever they had before."""
        if self._latest is None or not is_same(self._latest[0], values):
            given = self._given
            terms: list[cp.Expression] = [term.expression for term in given.terms]
            sizes = Sizes(given.layout, given.K.constraints, terms)
            if (hull := given.K.hull) and not given.K.is_discrete:
                sizes = sizes.with_entries(_sizes_of_hull(hull, given.K.layout.size, sizes.entries))
            self._latest = values, sizes
        return self._latest[1]

    def at(self, values: dict[int, Array], zoom: int) -> Frame:
        """`values` must be those that the Parameters have now."""
        peaks = {key: peak_of(value) for key, value in values.items()}
        served = self._served
        if not self._frames or any(not served[k][0] <= peaks[k] <= served[k][1] for k in peaks):
            self._choose(self.exact_sizes(values), peaks)
        if zoom not in self._frames:
            self._frames[zoom] = Frame(
                self._given, self.sizes, zoom, exact_powers=self._exact_powers
            )
        return self._frames[zoom]

    def _choose(self, sizes: Sizes, peaks: dict[int, float]) -> None:
        frame = Frame(self._given, sizes, 0, exact_powers=self._exact_powers)
        reach = {key: (peak / _OUTGROWN, peak * _OUTGROWN) for key, peak in peaks.items()}
        if self._frames and self._frames[0].sizes.is_near(frame.sizes):
            for key, (low, high) in self._served.items():
                reach[key] = min(low, reach[key][0]), max(high, reach[key][1])
        else:
            self.sizes, self._frames = sizes, {0: frame}
        self._served = reach


def _sizes_of_hull(hull: Oracle, size: int, declared: Array) -> Array:
    """The constraints say little of such a set, so its oracle's answers give the sizes."""
    costs = np.random.default_rng(0).normal(size=(6, size))
    answers = [point for point in map(hull.lowest, costs) if point is not None]
    peaks = np.abs(np.reshape(answers, (-1, size))).max(axis=0, initial=0)
    return np.append(np.where(peaks > 0, peaks, peaks.max() or 1.0), declared[size:])


def is_same(values: dict[int, Array], others: dict[int, Array]) -> bool:
    if values is not others:
        for key, value in values.items():
            if value.tobytes() != others[key].tobytes():  # a fifth of the time of array_equal
                return False
    return True


def peak_of(value: Array) -> float:
    peak = float(np.abs(value).max(initial=0)) if value.ndim else abs(float(value))
    return peak if peak < np.inf else float(np.abs(value[np.isfinite(value)]).max(initial=0))
