"""A set and a regularizer as one cached problem, which serves every step and projection."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx._util.checks import positive_number
from olcvx.errors import DeclarationError, InputError, warn
from olcvx.expressions import trees
from olcvx.expressions.layout import Action
from olcvx.expressions.notation import as_typed
from olcvx.expressions.sizes import Sizes
from olcvx.geometry import explanation
from olcvx.geometry.domain import broken_on
from olcvx.geometry.frames import Frame
from olcvx.geometry.shared import Shared, shared_by
from olcvx.geometry.stepper import Stepper
from olcvx.geometry.tally import Kind
from olcvx.kernel.step import CompiledStep
from olcvx.regularizers import convex_term
from olcvx.sets.action_set import ActionSet
from olcvx.sets.oracle import Pool
from olcvx.solvers.base import Extra, Step
from olcvx.solvers.reading.model import Declaration, Model

Measured = TypeVar("Measured")

# A point may lie outside R's domain by this share of an entry's size.
_ROUNDING = 1e-9


class Geometry:
    """The problem  argmin over x in K of  c·x + R(x),  read once and solved for any cost c.

    Args:
        K: The action set.
        R: A convex CVXPY expression in `K.x`, a function of x that makes one, or None for 0.
        solver: A CVXPY solver to force. Left out, the fastest sound method is used.
        penalty: A second convex term, which the weight on R does not scale.
        method: A method to force, by the name that `explain` prints.

    Raises:
        DeclarationError: R or the penalty is not convex, or what is forced cannot apply.

    >>> import olcvx as ol
    >>> geometry = ol.Geometry(ol.simplex(3), ol.entropy)
    >>> geometry.project([1, 1, 2]).round(4)
    array([0.25, 0.25, 0.5 ])
    >>> geometry.argmin(np.log([1, 2, 2])).round(4)
    array([0.5 , 0.25, 0.25])
    """

    def __init__(
        self,
        K: ActionSet,
        R: Any,
        solver: str | None = None,
        *,
        penalty: Any = None,
        method: str | None = None,
    ) -> None:
        if not isinstance(K, ActionSet):
            raise DeclarationError(
                "K must be an ActionSet, such as ol.ActionSet(x, constraints); "
                f"got {type(K).__name__}."
            )
        forced = explanation.forced_by(solver, method)
        self.K = K
        self.R = None if R is None else convex_term(K, R, "The regularizer")
        self.penalty = None if penalty is None else convex_term(K, penalty, "The penalty")
        self.solver, self.method = forced.solver, method
        self._begin(shared_by(K, self.R, self.penalty, forced))
        with self._lock:
            if forced.solver:  # so that a missing cone fails now
                self._stepper.dispatcher()[1].conic.assembly(True, True)
            elif method:
                explanation.require_forced_method(*self._stepper.dispatcher(), has_R=R is not None)

    def _begin(self, shared: Shared, values: list[Array] | None = None, version: int = 0) -> None:
        self._shared, self._lock, self._declaration = shared, shared.lock, shared.given
        self._stepper = Stepper(shared, values, version)

    def _current(self) -> Stepper:
        return self._stepper.refreshed()

    @property
    def parameters(self) -> list[cp.Parameter]:
        """The Parameters in K, R and the penalty."""
        return self._declaration.parameters

    @property
    def domain(self) -> list[cp.Constraint]:
        """The constraints that hold wherever R and the penalty are finite."""
        return [rule for term in self._declaration.terms for rule in term.domain]

    @property
    def version(self) -> int:
        """A count that rises whenever a Parameter in K, R or the penalty takes a new value."""
        if self._stepper.values:
            with self._lock:
                self._current()
        return self._stepper.version

    @property
    def units(self) -> Array:
        """Each entry's natural size, as a flat vector, at the Parameters' present values."""
        return exact_sizes_of(self).entries[: self.K.layout.size].copy()

    def measured(self, measure: Callable[["Geometry"], Measured]) -> Measured:
        """`measure(geometry)`, taken once for this K and R, and again if a Parameter moves."""
        with self._lock:
            other, known = self._stepper.auxiliary(), self._shared.measured
            if measure not in known or known[measure][0] != other.version:
                twin = object.__new__(type(self))
                twin.__dict__.update(self.__dict__, _stepper=other)
                known[measure] = other.version, measure(twin)
            return known[measure][1]

    def prepare(self) -> None:
        """Make ready for many steps: certify the method on probing costs, and warn if R cuts K."""
        if (rule := self.measured(_broken_rule)) is not None:
            warn(
                f"The regularizer's domain cuts K: it needs {as_typed(rule)}, which K does not "
                "promise. Actions and the comparator keep to that part of K. Add that constraint "
                "to K, or use a regularizer that is finite on all of K, such as ol.euclidean."
            )
        if self.R is not None:
            with self._lock:
                self._current().probe(Kind(True, self.penalty is not None))

    def step(
        self,
        cost: Array,
        *,
        weight: float = 1.0,
        penalty_weight: float = 1.0,
        metric: Array | None = None,
        break_ties: bool = True,
        start: Pool | None = None,
    ) -> Step:
        """Minimize cost·x + weight·R(x) + penalty_weight·penalty(x) + ½ xᵀ·metric·x over K.

        This is what learners call. It takes and returns flat vectors (see `K.layout`), and trusts
        them to be finite. `metric` is a positive semidefinite matrix, or the diagonal of one.
        Weight 0 keeps x in R's domain. With a linear objective it breaks ties by R, unless
        `break_ties` is off. Where K is the hull of an oracle's answers, the `pool` of an earlier
        step as `start` makes this one lazy: it calls the oracle about once, and has a gap.
        """
        extra = None
        if metric is not None or (self.penalty is not None and penalty_weight > 0):
            extra = Extra(0.0 if self.penalty is None else penalty_weight, metric)
        with self._lock:
            weight = 0.0 if self.R is None else weight
            return self._current().step(cost, weight, extra, break_ties, start)

    def compiled(self, *, is_current: bool = False) -> CompiledStep | None:
        """`step` with a positive weight on R and no other term, for compiled code to call.

        It is None until `step` has taken such a step by a compiled method. It declines a step that
        it misses or that the certificate should see: then call `step`. Ask for it again after any
        call of `step`, and whenever a Parameter may have moved. `is_current` says that `version`
        has just looked at them.
        """
        with self._lock:
            stepper = self._stepper if is_current else self._current()
            return stepper.compiled() if self.penalty is None else None

    @property
    def centre(self) -> Step:
        """The step that minimizes R alone."""
        with self._lock:
            return self._current().centre()

    def argmin(self, cost: Action, *, weight: float = 1.0) -> Action:
        """The point of K that minimizes cost·x + weight·R(x), and the penalty if there is one.

        Args:
            cost: Shaped like x.
            weight: At least 0. At 0, R only breaks ties.

        Returns:
            The point, shaped like x.

        Raises:
            SolveError: K is empty, the step is unbounded, or no answer could be certified.
        """
        flat = self.K.layout.flatten(cost, "The cost")
        weight = positive_number(weight, "weight", or_zero=True)
        return self.K.layout.unflatten(self.step(flat, weight=weight).point)

    def project(self, y: Action) -> Action:
        """The Bregman projection: the point x of K with the least `divergence(x, y)`.

        Args:
            y: A point shaped like x.

        Returns:
            The projection, shaped like x.

        Raises:
            InputError: R has no gradient at y.
        """
        flat = self.K.layout.flatten(y, "y")
        gradient = self.gradient_at(flat)
        # An infinite slope at y makes the divergence infinite unless x agrees with y there.
        held = np.isinf(gradient)
        if held.any() and self.K.hull:
            face = self.K.where(self.K.layout.vector()[held] == flat[held])
            cost = self.K.layout.unflatten(np.where(held, 0, -gradient))
            return Geometry(face, self.R, self.solver).argmin(cost)
        with self._lock:
            if held.any():
                cost = np.where(held, 0, -gradient)
                step = self._current().step(cost, 1.0, None, True, held=(held, flat))
            else:
                step = self._current().step(-gradient, 1.0, None, True)
        return self.K.layout.unflatten(step.point)

    def divergence(self, x: Action, y: Action) -> float:
        """The Bregman divergence B(x‖y) = R(x) − R(y) − ∇R(y)·(x − y).

        Args:
            x: A point in R's domain.
            y: A point at which R has a gradient.

        Returns:
            A number ≥ 0, which is infinite if x leaves an edge at which R is steep.

        Raises:
            InputError: A point lies outside R's domain.
        """
        point, base = self.K.layout.flatten(x, "x"), self.K.layout.flatten(y, "y")
        moved = point != base
        rise = self.gradient_at(base)[moved] @ (point - base)[moved]
        return max(float(self.value_at(point, "x") - self.value_at(base, "y") - rise), 0.0)

    def value_at(self, point: Array, what: str = "x") -> float:
        """R at a flat point, which may be infinite on the edge of R's domain."""
        if not self._declaration.R_is_in_x:
            raise DeclarationError(
                f"R uses auxiliary variables, so it has no value at {what} alone. "
                "Make them part of the action, with a dict as x."
            )
        model = reading_of(self)
        z = model.padded(point, model.declared)
        lower, upper = model.R.domain
        value, rounding = model.R_value(z), _ROUNDING * sizes_of(self).entries
        if self._shared.checks.misreading:
            scales = frame_of(self)[0].scales_at(np.zeros(0))
            return self._shared.checks.certificate.value_of_R(z, scales)
        if (
            (z < lower - rounding).any()
            or (z > upper + rounding).any()
            or (value == np.inf and not model.R.has_barrier)
        ):
            raise InputError(
                f"{what} lies outside the domain of the regularizer {trees.describe(self.R)}. "
                "Give a point at which R is finite."
            )
        return value

    def gradient_at(self, point: Array) -> Array:
        """∇R at a flat point, with infinite entries where R is steep."""
        is_finite = np.isfinite(self.value_at(point, "y"))
        model = reading_of(self)
        gradient = model.R_gradient(model.padded(point, model.declared))[: model.size]
        is_steep = np.isinf(gradient).any() and not model.R.is_explicit
        if not is_finite or is_steep or np.isnan(gradient).any():
            raise InputError(
                f"The regularizer {trees.describe(self.R)} has no gradient at y. "
                "Give a point strictly inside its domain."
            )
        return gradient

    def centred(self, cost: Array) -> Array:
        """The cost without a large part that is the same at every point of K."""
        with self._lock:
            frame, dispatcher = self._current().dispatcher()
            if self._shared.checks.misreading:
                return cost
            if frame.is_plain:
                return dispatcher.centred(cost)
            units = frame.units[: cost.size]
            return dispatcher.centred(cost * units) / units

    def lowest(self, cost: Array) -> Step:
        """Any minimizer of a linear cost over K within R's domain."""
        return self.step(cost, weight=0, penalty_weight=0, break_ties=False)

    @cached_property
    def cost(self) -> Any:
        """The Parameter of `problem`: shaped like x, or a dict of them."""
        if isinstance(self.K.x, dict):
            return {
                name: cp.Parameter(x.shape, name=f"cost_{name}") for name, x in self.K.x.items()
            }
        return cp.Parameter(self.K.x.shape, name="cost")

    @cached_property
    def problem(self) -> cp.Problem:
        """The declaration as a CVXPY problem in the user's own variables, to read or to solve."""
        costs = self.cost.values() if isinstance(self.cost, dict) else [self.cost]
        pairs = zip(costs, self.K.layout.variables, strict=True)
        terms = [cp.sum(cp.multiply(cost, x)) for cost, x in pairs]
        terms += [term for term in (self.R, self.penalty) if term is not None]
        problem = cp.Problem(cp.Minimize(sum(terms[1:], terms[0])), self.K.constraints)
        problem.cost = self.cost
        return problem

    def explain(self) -> str:
        """Which method solves the steps and why, and how the others have fared."""
        if self.K.hull:
            return explanation.of_hull(self.K)
        with self._lock:
            return explanation.explain(*self._current().dispatcher(), has_R=self.R is not None)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("K", "R", "penalty", "solver", "method")}
        return {"kept": kept, "values": last_values_of(self), "version": self._stepper.version}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state["kept"])
        if (shared := state.get("shared")) is None:
            trees.renumber(term for term in (self.R, self.penalty) if term is not None)
            forced = explanation.forced_by(None if self.method else self.solver, self.method)
            shared = Shared(Declaration(self.K, self.R, self.penalty), forced)
        self._begin(shared, state["values"], state["version"])

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "Geometry":
        # The copy shares the declaration, which never changes, and none of the warm starts.
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__() | {"shared": self._shared})
        return twin

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"Geometry(R = {as_typed(self.R)}) on {self.K!r}"


def _parts_of(geometry: Geometry) -> tuple[Shared, Stepper]:
    """The door by which this module's functions reach a geometry's parts."""
    return geometry._shared, geometry._stepper  # noqa: SLF001


def frame_of(geometry: Geometry) -> tuple[Frame, dict[int, Array]]:
    """The declaration in the units that it is solved in, and the Parameters' present values."""
    shared, stepper = _parts_of(geometry)
    with shared.lock:
        return stepper.refreshed().frame(), stepper.values


def reading_of(geometry: Geometry) -> Model:
    """What the declaration amounts to, in the user's units and at the Parameters' values."""
    frame, values = frame_of(geometry)
    return frame.model_as_given(values)


def sizes_of(geometry: Geometry) -> Sizes:
    """The natural size of each entry, constraint and term, to within a factor of about 16.

    It is quick, and serves for tolerances. What sets an action needs `exact_sizes_of`.
    """
    return frame_of(geometry)[0].sizes


def exact_sizes_of(geometry: Geometry) -> Sizes:
    """The sizes from the Parameters' present values alone. After a move they take a millisecond."""
    shared, stepper = _parts_of(geometry)
    with shared.lock:
        return shared.frames.exact_sizes(stepper.refreshed().values)


def last_values_of(geometry: Geometry) -> list[Array]:
    """The Parameters' values when they were last looked at."""
    return list(_parts_of(geometry)[1].values.values())


def is_R_in_x(geometry: Geometry) -> bool:
    """Whether R depends on the action alone, and on no auxiliary variable."""
    return _parts_of(geometry)[0].given.R_is_in_x


def is_misread(geometry: Geometry) -> bool:
    """Whether the certificate has shown that `reading_of` is wrong."""
    return _parts_of(geometry)[0].checks.misreading is not None


def cuts_K(geometry: Geometry) -> bool:
    """Whether R or the penalty was found infinite on part of K, which is then left out."""
    return geometry.measured(_broken_rule) is not None


def _broken_rule(geometry: Geometry) -> cp.Constraint | None:
    return broken_on(geometry.K, sizes_of(geometry))
