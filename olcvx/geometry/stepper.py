"""Take each step in the units that suit it, at the Parameters' present values."""

from contextlib import suppress
from typing import Self, cast

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import SolveError
from olcvx.geometry.certificate import Claim
from olcvx.geometry.checks import PROBES, Sampler, is_small
from olcvx.geometry.dispatch import Dispatcher
from olcvx.geometry.frames import Frame, is_same
from olcvx.geometry.shared import Shared
from olcvx.geometry.tally import Tally, kind_of
from olcvx.geometry.ties import MARGIN
from olcvx.sets.oracle import Pool
from olcvx.solvers.base import Extra, Step
from olcvx.solvers.oracle.lazy import FIRST_POOL, LazyStep

# The weight on R that picks among a penalty's ties, as a share of the objective's size.
_NUDGE = 1e-5
# After these many changes of the Parameters, the next step gets a full check.
_CHECKED_MOVES = {1, 2, *(32**power for power in range(1, 6))}


class Stepper:
    """One geometry's methods and warm starts. Its caller holds the shared lock."""

    def __init__(self, shared: Shared, values: list[Array] | None = None, version: int = 0) -> None:
        self._shared, self.version, given = shared, version, shared.given
        keys = map(id, given.parameters)
        self.values = (
            given.current_values() if values is None else dict(zip(keys, values, strict=True))
        )
        self._centre: Step | None = None
        self.tally = Tally()
        self.tally.dropped = shared.dropped
        self._zooms = {False: 0, True: 0}
        """Those that fitted the last curved step and the last linear one."""
        self._seats: dict[int, tuple[Frame, Dispatcher]] = {}
        self._stale: dict[int, tuple[Frame, Dispatcher]] = {}

    def refreshed(self) -> Self:
        """This stepper, having taken up the Parameters' values."""
        if not self.values or is_same(values := self._shared.given.current_values(), self.values):
            return self
        self.values, self._stale, self._seats = values, self._stale | self._seats, {}
        self.version, self._centre = self.version + 1, None
        self.tally.moves += 1
        if self.tally.moves in _CHECKED_MOVES:
            for standing in self.tally.standings.values():
                standing.next_check, standing.next_full_check = 0, 1
        return self

    def scout(self) -> "Stepper":
        self._shared.scout = self._shared.scout or Stepper(self._shared)
        return self._shared.scout.refreshed()

    def centre(self) -> Step:
        if self._centre is None:
            # Once Parameters move, this stepper's own warm start is the nearer one.
            if self.tally.moves or self is (scout := self.scout()):
                K = self._shared.given.K
                start = FIRST_POOL if K.is_discrete else None
                self._centre = self.step(np.zeros(K.layout.size), 1.0, None, True, start)
            else:
                self._centre = scout.centre()
        return self._centre

    def frame(self) -> Frame:
        return self._seats[0][0] if 0 in self._seats else self._shared.frames.at(self.values, 0)

    def seat(self, zoom: int = 0) -> tuple[Frame, Dispatcher]:
        if zoom not in self._seats:
            frame = self._shared.frames.at(self.values, zoom)
            model = frame.model(self.values)
            sampler = Sampler(frame, model, self._shared.trust, self._probe_like)
            dispatcher = Dispatcher(model, self._shared.forced, self.tally, sampler)
            if (stale := self._stale.pop(zoom, None)) and stale[0] is frame:
                dispatcher.follow(stale[1].handover())
            self._seats[zoom] = frame, dispatcher
        return self._seats[zoom]

    def step(
        self,
        cost: Array,
        weight: float,
        extra: Extra | None,
        break_ties: bool,
        start: Pool | None = None,
    ) -> Step:
        if hull := self._shared.given.K.hull:
            model, solver = self.frame().model_as_given(self.values), self._shared.forced.solver
            return LazyStep(model, hull, solver).solve(cost, weight, extra, break_ties, start)
        is_linear = weight == 0 and extra is None
        zoom = self._zooms[is_linear]
        frame, dispatcher = self._seats.get(zoom) or self.seat(zoom)
        if frame.is_direct and (weight or is_linear):
            return dispatcher.solve(cost, weight, extra, break_ties)
        tried: dict[int, Step | SolveError] = {}
        while zoom not in tried:
            frame, dispatcher = self.seat(zoom)
            objective = frame.inward(cost, weight, extra)
            try:
                step = dispatcher.solve(*objective, break_ties)
            except SolveError as error:
                tried[zoom], zoom = error, 0
                continue
            if break_ties and not (weight or is_linear):
                step = self._least_R(frame, dispatcher, Claim(*objective, step, self.values))
            tried[zoom] = frame.outward(step)
            if not frame.is_fixed and len(tried) < 4:
                zoom = frame.zoom_for(step, objective[0], is_linear=is_linear)
        steps = [(zoom, found) for zoom, found in tried.items() if isinstance(found, Step)]
        if not steps:
            raise cast(SolveError, tried[0])
        (first, rough), (zoom, step) = steps[0], steps[-1]
        # Units that fit the largest entry may serve the others far worse.
        rounding = 1e-9 * abs(float(cost @ step.point))
        if zoom > first >= 0 and step.gap > max(100 * rough.gap, rounding):
            zoom, step = first, rough
        self._zooms[is_linear] = zoom
        return step

    def _least_R(self, frame: Frame, dispatcher: Dispatcher, claim: Claim) -> Step:
        """Among the minimizers of a cost and a penalty, the one that a small weight on R picks."""
        cost, _, extra, optimum, *_ = claim
        R, penalty = (term.expression for term in frame.given.terms[:1] + frame.given.terms[-1:])
        if extra is None or extra.metric is not None or R.is_affine():
            return optimum
        if cost.any() and not penalty.is_pwl():
            return optimum  # only by chance does a curved penalty have ties
        certificate = frame.certificate
        size, R_size = certificate.objective_size(claim), certificate.term_sizes[0] or 1.0
        try:
            least = dispatcher.solve(cost, _NUDGE * size / R_size, extra, True)
        except SolveError:
            return optimum
        loss = certificate.objective(least.point, claim) - certificate.objective(
            optimum.point, claim
        )
        if loss <= 1e-9 * size + least.gap and least.value < optimum.value - MARGIN * R_size:
            return Step(least.point, least.value, None, optimum.gap + max(loss, 0))
        return optimum

    def step_holding(self, cost: Array, held: Mask, point: Array) -> Step:
        """The step at weight 1 among the points that agree with `point` where it is `held`."""
        frame, dispatcher = self.seat()
        model, z = dispatcher.model, point / frame.units[: frame.size]
        face = model.polyhedron.within(np.where(held, z, -np.inf), np.where(held, z, np.inf))
        sampler = Sampler(frame, model, self._shared.trust, self._probe_like, held)
        on_face = Dispatcher(model.restricted(face), self._shared.forced, self.tally, sampler)
        return frame.outward(on_face.solve(*frame.inward(cost, 1.0, None), True))

    def _probe_like(self, claim: Claim) -> None:
        extra = claim.extra
        if claim.weight or extra is not None:
            has_metric = extra is not None and extra.metric is not None
            self.probe(claim.weight > 0, extra is not None and extra.penalty_weight > 0, has_metric)

    def probe(self, has_R: bool, has_penalty: bool, has_metric: bool = False) -> None:
        """Have the certificate see such steps for costs that reach kinks and bounds."""
        trust, (frame, _) = self._shared.trust, self.seat()
        kind = kind_of(has_R, Extra(has_penalty, np.ones(0) if has_metric else None))
        if kind in trust.probed or trust.is_probing or not is_small(frame):
            return
        trust.probed.add(kind)
        scout, certificate = self.scout(), frame.certificate
        _, dispatcher = scout.seat()
        reach = certificate.reach[: frame.size]
        weights = [1 / (size or 1.0) for size in certificate.term_sizes]
        extra = None
        if has_penalty or has_metric:
            extra = Extra(weights[-1] / 2 * has_penalty, reach**-2.0 if has_metric else None)
        costs = np.random.default_rng(0).normal(size=(PROBES, frame.size)) / reach
        trust.is_probing = True
        try:
            for cost, size in zip(costs, np.geomspace(0.5, 12, PROBES), strict=True):
                for standing in scout.tally.standings.values():
                    standing.next_check = 0
                with suppress(SolveError):  # a hard probe says nothing about the declaration
                    dispatcher.solve(size * cost, weights[0] * has_R, extra, False)
        finally:
            trust.is_probing = False
