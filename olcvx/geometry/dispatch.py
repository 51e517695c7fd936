"""Hand each step to the fastest method that answers it."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import chain
from math import inf
from typing import NamedTuple, TypeVar

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, EmptySetError, SolveError
from olcvx.geometry.tally import LINEAR, Standing, Tally, kind_of
from olcvx.geometry.ties import ByVertices, by_cones
from olcvx.kernel.step import CompiledStep
from olcvx.solvers.base import Extra, Method, Step, Unsuitable
from olcvx.solvers.choice import GENERAL, METHODS, for_linear_costs
from olcvx.solvers.conic.backends import backend_named
from olcvx.solvers.conic.method import INFINITE, Conic
from olcvx.solvers.oracle.working_set import WorkingSet, working_set
from olcvx.solvers.reading.centring import Centring
from olcvx.solvers.reading.model import Model

Built = TypeVar("Built")

# What numerical code raises at a step that it cannot take.
_BREAKDOWNS = (ArithmeticError, np.linalg.LinAlgError)
_FOR_LINEAR = "for linear costs"
# An unsuited method is tried again after this many changes of the Parameters, and at the first few.
_RETRY = 16


class Forced(NamedTuple):
    """The conic solver, or else the method, that the user asks for."""

    solver: str | None = None
    method: str | None = None


class Handover(NamedTuple):
    """What served the Parameters' last values."""

    methods: dict[str, Method]
    suited: list[str]
    obstacle: str


class Dispatcher:
    """Solves the steps of one model. `is_inner` says that they are parts of another's steps."""

    source: Standing
    """The record of the method that gave the last step."""

    def __init__(self, model: Model, forced: Forced, tally: Tally, is_inner: bool = False) -> None:
        self.model, self.forced, self.tally, self._is_inner = model, forced, tally, is_inner
        self.obstacle = ""
        """What stopped the last method that did not suit, which is the most general."""
        self._names = [name for name in METHODS if forced.method in (None, name)]
        if forced.solver or model.hull:
            self._names = []
        self._methods: dict[str, Method] = {}
        self._earlier: dict[str, Method] = {}
        """Those that served other values of the Parameters."""

    @cached_property
    def conic(self) -> Conic:
        return Conic(self.model, backend_named(self.forced.solver or "CLARABEL"))

    def handover(self) -> Handover:
        linear = vars(self).get("_within_limit")
        methods = self._earlier | self._methods | ({_FOR_LINEAR: linear} if linear else {})
        return Handover(methods, self._names, self.obstacle)

    def follow(self, before: Handover) -> None:
        self._earlier, names, moves = before.methods, before.suited, self.tally.moves
        # What did not suit those values may suit these.
        if moves <= _RETRY // 2 or moves % _RETRY == 0:
            self._names = list(dict.fromkeys([*names, *self._names]))
        else:
            self._names, self.obstacle = names, before.obstacle

    def _built(self, build: Callable[[], Built]) -> Built | None:
        try:
            return None if self.forced.solver else build()
        except Unsuitable as obstacle:
            self.obstacle = str(obstacle) or self.obstacle
        except _BREAKDOWNS:
            pass
        return None

    def _method(self, name: str) -> Method | None:
        """Each is built only once those before it have failed."""
        earlier, model = self._earlier.pop(name, None), self.model
        method = self._built(lambda: (earlier and earlier.moved(model)) or METHODS[name](model))
        if method is None:
            self._names = [other for other in self._names if other != name]
        else:
            self._methods[name], self.tally.whys[name] = method, method.why
        return method

    @cached_property
    def _working_set(self) -> WorkingSet | None:
        return self._built(lambda: working_set(self.model))

    @cached_property
    def _by_oracle(self) -> list[Method]:
        """These decline at little cost, so they never back off."""
        model, oracle, working = self.model, self.model.oracle, self._working_set
        own = None if oracle is None else self._built(lambda: oracle.own_method(model))
        methods = [own, working if working and working.takes_weight else None]
        chosen = [m for m in methods if m and self.forced.method in (None, m.name)]
        self.tally.whys |= {method.name: method.why for method in chosen}
        return chosen

    def _inner(self, model: Model) -> "Dispatcher":
        return Dispatcher(model, Forced(self.forced.solver), Tally(self.tally.dropped), True)

    def holding(self, held: Mask, z: Array) -> "Dispatcher":
        """The dispatcher for the points that agree with z where it is `held`."""
        face = self.model.polyhedron.within(np.where(held, z, -np.inf), np.where(held, z, np.inf))
        return Dispatcher(self.model.restricted(face), self.forced, self.tally)

    def methods(self) -> Iterator[Method]:
        """The fast methods that suit the model, best first."""
        yield from (method for method in self._by_oracle if method.name not in self.tally.dropped)
        names = (name for name in self._names if name not in self.tally.dropped)
        yield from filter(None, (self._methods.get(name) or self._method(name) for name in names))

    def solve(
        self,
        cost: Array,
        weight: float,
        extra: Extra | None,
        break_ties: bool,
        without: Collection[str] = (),
    ) -> Step:
        """The step, over all the declared variables unless an oracle gave it.

        The methods named in `without` are left out.
        """
        kind, tally = kind_of(weight, extra), self.tally
        out = {*tally.dropped, *without} if without else tally.dropped
        if kind is LINEAR:
            return self._lowest(cost, break_ties, out)
        has_missed = False
        for method in self._by_oracle:
            if method.name not in out and (step := method.solve(cost, weight, extra)):
                return self._from(tally.standings[method.name, kind], step)
            has_missed = True
        deferred: list[str] = []
        for name in chain(self._names, deferred):
            standing = tally.standings[name, kind]
            if standing.deferrals and name not in deferred:
                standing.deferrals -= 1
                deferred.append(name)
            elif name in out or (standing.is_skipped() and not self.forced.method):
                has_missed = True
            elif fast := self._methods.get(name) or self._method(name):
                try:
                    step = fast.solve(cost, weight, extra)
                except _BREAKDOWNS:
                    step = None
                if fast.work > 1 or standing.mean_work > 1:
                    standing.worked(fast.work, tally.standings[GENERAL, kind])
                if step is not None:
                    if step.value == inf and self.model.is_whole and not cost.any():
                        raise EmptySetError(INFINITE)
                    return self._from(standing, step)
                standing.missed(fast.work)
                has_missed = True
        tally.fallbacks += has_missed
        return self._by_cones(self._centring(cost), weight, extra, False, out)

    def compiled(self, name: str) -> tuple[CompiledStep | None, bool]:
        """A method's step in the kernel, if it has one, and whether it is the first choice."""
        names = [other for other in self._names if other not in self.tally.dropped]
        if self.model.oracle is not None or name not in names:
            return None, False
        method = self._methods.get(name) or self._method(name)
        return self._built(method.compiled) if method else None, name == names[0]

    def _from(self, source: Standing, step: Step) -> Step:
        source.answered()
        self.source = source
        return step

    def _by_cones(
        self,
        cost: Array,
        weight: float,
        extra: Extra | None,
        break_ties: bool,
        out: Collection[str],
    ) -> Step:
        """A conic solver's step, which a fast method finishes if it can."""
        kind, failure = kind_of(weight, extra), None
        for conic in (conic for conic in self._conics() if conic.name not in out):
            try:
                if kind is LINEAR:
                    step = by_cones(conic, cost, self._centre_of if break_ties else None)
                else:
                    step = conic.solve(cost, weight, extra)
                    if finished := self._finished(cost, weight, extra, conic, out):
                        return finished
            except SolveError as error:
                if type(error) is not SolveError and failure is None and self.conic.name not in out:
                    raise
                failure = failure or SolveError(*error.args)
                continue
            if (forced := self.forced.method) and kind is not LINEAR:
                how = self.tally.dropped.get(forced, "its answer does not meet its own test")
                raise SolveError(
                    f"method={forced!r} could not solve the step: {how}. Leave method= out."
                )
            return self._from(self.tally.standings[conic.name, kind], step)
        raise failure or SolveError("No method is left to solve the step.")

    def _conics(self) -> Iterator[Conic]:
        yield self.conic
        if not (self.forced.solver or self._is_inner):
            yield self._second_conic

    @cached_property
    def _second_conic(self) -> Conic:
        return Conic(self.model, backend_named("SCS"))

    def _finished(
        self, cost: Array, weight: float, extra: Extra | None, conic: Conic, out: Collection[str]
    ) -> Step | None:
        near, kind = conic.last[1].z[: self.model.polyhedron.width], kind_of(weight, extra)
        for name, fast in self._methods.items():
            standing = self.tally.restarts[name, kind]
            if name in out or (standing.is_skipped() and not self.forced.method):
                continue
            try:
                step = fast.restart(cost, weight, extra, near)
            except _BREAKDOWNS:
                step = None
            if step is not None:
                self.tally.standings[name if self.forced.method else conic.name, kind].answers += 1
                return self._from(standing, step)
            standing.missed(fast.work)
        return None

    def centred(self, cost: Array) -> Array:
        """The cost without a large part that is constant on K. An oracle may decline the rest."""
        return self._centring(cost) if self._working_set is None else cost

    @cached_property
    def _centring(self) -> Centring:
        return Centring(self.model.polyhedron, self.model.size)

    def _centre_of(self, face: Model) -> Step:
        return self._inner(face).solve(np.zeros(face.size), 1.0, None, True)

    @cached_property
    def _within_limit(self) -> Method | None:
        earlier, model = self._earlier.pop(_FOR_LINEAR, None), self.model
        return self._built(lambda: (earlier and earlier.moved(model)) or for_linear_costs(model))

    @cached_property
    def _by_vertices(self) -> ByVertices | None:
        try:
            return None if self.forced.solver else ByVertices(self.model)
        except Unsuitable as obstacle:
            if self.forced.method == ByVertices.name:
                raise DeclarationError(
                    f"method={ByVertices.name!r} cannot apply: {obstacle}."
                ) from None
            return None

    def _lowest(self, cost: Array, break_ties: bool, out: Collection[str]) -> Step:
        """The step at weight 0."""
        standings, is_free = self.tally.standings, self.forced.method != ByVertices.name
        working = self._working_set if is_free else None
        if (
            working
            and working.name not in out
            and (step := working.solve(cost, 0.0, None, break_ties=break_ties))
        ):
            return self._from(standings[working.name, LINEAR], step)
        fast = is_free and (self._within_limit or self._first_fast())
        if fast and fast.name not in out and (step := fast.lowest(cost)):
            return self._from(standings[fast.name, LINEAR], step)
        break_ties = break_ties and not self.model.declaration.R.expression.is_affine()
        cost, centre = self._centring(cost), self._centre_of if break_ties else None
        vertices = ByVertices.name not in out and self._by_vertices
        if vertices and (step := vertices.lowest(cost, centre)):
            return self._from(standings[ByVertices.name, LINEAR], step)
        return self._by_cones(cost, 0.0, None, break_ties, out)

    def _first_fast(self) -> Method | None:
        """Newton's method is left out on a polyhedron, where the simplex method is exact."""
        out = {*self.tally.dropped, *[GENERAL] * (self.model.feasible is not None)}
        names = (name for name in self._names if name not in out)
        return next(filter(None, (self._methods.get(n) or self._method(n) for n in names)), None)

    def linear_method(self) -> Method | ByVertices | None:
        """The fast method that a step with no curvature would try first."""
        if self.forced.method == ByVertices.name:
            return self._by_vertices
        return self._working_set or self._within_limit or self._by_vertices
