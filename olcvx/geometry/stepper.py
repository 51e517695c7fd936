"""Take each step in the units that suit it, at the Parameters' present values, and certify it."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple, Self, cast

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import SolveError
from olcvx.geometry.certificate import UNDECIDED, Claim, Objection, Objective
from olcvx.geometry.dispatch import Dispatcher
from olcvx.geometry.frames import Frame, is_same
from olcvx.geometry.shared import Shared
from olcvx.geometry.shortcut import Shortcut
from olcvx.geometry.tally import CONIC, LINEAR, PLAIN, Kind, Standing, Tally, kind_of
from olcvx.geometry.ties import least_R_beside_penalty
from olcvx.kernel.step import CompiledStep
from olcvx.sets.oracle import Pool
from olcvx.solvers.base import Extra, Step
from olcvx.solvers.oracle.lazy import FIRST_POOL, LazyStep

LAST_RESORT = "CVXPY, on the declaration as written"

# After these many changes of the Parameters, the next step gets a full check.
_CHECKED_MOVES = {1, 2, *(32**power for power in range(1, 6))}
# CVXPY is asked to confirm this many claims that K is empty or a step unbounded.
_CONFIRMED_REFUSALS = 2
# The most frames that one step is tried in.
_MOST_ZOOMS = 4
# A larger frame is given up if its gap is this many times a smaller one's, and more than rounding.
_COARSER, _ROUNDING = 100, 1e-9


class Answer(NamedTuple):
    """A method's step as the user would receive it, and as it was found in its frame."""

    step: Step
    found: Step
    frame: Frame
    source: Standing


class Stepper:
    """One geometry's methods and warm starts. Its caller holds the shared lock."""

    def __init__(self, shared: Shared, values: list[Array] | None = None, version: int = 0) -> None:
        self._shared, self._checks = shared, shared.checks
        self.version, given = version, shared.given
        keys = map(id, given.parameters)
        self.values = (
            given.current_values() if values is None else dict(zip(keys, values, strict=True))
        )
        self._centre: Step | None = None
        self.tally = Tally(shared.checks.dropped)
        self._zooms = {False: 0, True: 0}
        """Those that fitted the last curved step and the last linear one."""
        self._dispatchers: dict[int, tuple[Frame, Dispatcher]] = {}
        self._stale: dict[int, tuple[Frame, Dispatcher]] = {}
        self._shortcut: Shortcut | None = None
        self._last_plain: tuple[Frame, Standing] | None = None
        """Where the last step with R alone was found."""

    def refreshed(self) -> Self:
        """This stepper, having taken up the Parameters' values and counted compiled steps."""
        if self._shortcut:
            self._shortcut.count()
        if not self.values or is_same(values := self._shared.given.current_values(), self.values):
            return self
        self.values, self._stale, self._dispatchers = values, self._stale | self._dispatchers, {}
        self.version, self._centre = self.version + 1, None
        self.tally.moves += 1
        if self._shortcut:
            self._shortcut.close()
        if self.tally.moves in _CHECKED_MOVES:
            for standing in self.tally.standings.values():
                standing.next_check, standing.next_full_check = 0, 1
        return self

    def auxiliary(self) -> "Stepper":
        """The stepper for probes and measurements, which then disturb no learner's warm start."""
        self._shared.auxiliary = self._shared.auxiliary or Stepper(self._shared)
        return self._shared.auxiliary.refreshed()

    def centre(self) -> Step:
        if self._centre is None:
            # Once Parameters move, this stepper's own warm start is the nearer one.
            if self.tally.moves or self is (other := self.auxiliary()):
                K = self._shared.given.K
                start = FIRST_POOL if K.is_discrete else None
                self._centre = self.step(np.zeros(K.layout.size), 1.0, None, True, start)
            else:
                self._centre = other.centre()
        return self._centre

    def frame(self) -> Frame:
        known = self._dispatchers.get(0)
        return known[0] if known else self._shared.frames.at(self.values, 0)

    def dispatcher(self, zoom: int = 0) -> tuple[Frame, Dispatcher]:
        """The frame at this zoom, and the dispatcher of its methods."""
        if zoom not in self._dispatchers:
            frame = self._shared.frames.at(self.values, zoom)
            dispatcher = Dispatcher(frame.model(self.values), self._shared.forced, self.tally)
            if (stale := self._stale.pop(zoom, None)) and stale[0] is frame:
                dispatcher.follow(stale[1].handover())
            self._dispatchers[zoom] = frame, dispatcher
        return self._dispatchers[zoom]

    def step(
        self,
        cost: Array,
        weight: float,
        extra: Extra | None,
        break_ties: bool,
        start: Pool | None = None,
        held: tuple[Mask, Array] | None = None,
    ) -> Step:
        """The first answer that the certificate does not refuse, after all rescaling."""
        if self._shortcut:  # this step may load other terms into the method
            self._shortcut.close()
        if hull := self._shared.given.K.hull:
            model, solver = self.frame().model_as_given(self.values), self._shared.forced.solver
            return LazyStep(model, hull, solver).solve(cost, weight, extra, break_ties, start)
        checks, failure = self._checks, None
        refused: dict[str, Objection] = {}
        while not checks.misreading:
            try:
                step, found, frame, source = self._answer(
                    cost, weight, extra, break_ties, held, refused
                )
            except SolveError as error:
                failure = error
                break
            if source.kind == PLAIN and not held:
                self._last_plain = frame, source
            if source.answers <= source.next_check and not refused:
                return step
            auxiliary = (found.point * frame.units[: found.point.size])[frame.size :]
            objective = Objective(cost, weight, extra, held)
            claim = Claim(objective, step, auxiliary, frame.scales_at(found.point))
            objection = checks.objection(source, claim, self.probe, in_full=bool(refused))
            if objection is None:
                return step
            source.answers -= 1
            if objection is UNDECIDED:
                source.missed()
            refused[source.name] = objection
        return self._last_resort(Objective(cost, weight, extra, held), failure, refused)

    def compiled(self) -> CompiledStep | None:
        """The method of the last step with R alone, if it is compiled and no check is due."""
        if self._last_plain is None or self._checks.misreading:
            return None
        frame, source = self._last_plain
        if source.answers >= source.next_check or source.name in self.tally.dropped:
            return None
        present, dispatcher = self.dispatcher(frame.zoom)
        inner, is_first = dispatcher.compiled(source.name) if present is frame else (None, False)
        if inner is None:
            return None
        self._shortcut = self._shortcut or Shortcut(frame.size)
        self._shortcut.open(inner, frame, source, is_first)
        return self._shortcut.step

    def _answer(
        self,
        cost: Array,
        weight: float,
        extra: Extra | None,
        break_ties: bool,
        held: tuple[Mask, Array] | None,
        without: Collection[str],
    ) -> Answer:
        is_linear = weight == 0 and extra is None
        zoom = 0 if held else self._zooms[is_linear]
        frame, dispatcher = self._dispatchers.get(zoom) or self.dispatcher(zoom)
        if held:
            dispatcher = dispatcher.holding(held[0], held[1] / frame.units[: frame.size])
        if held or (frame.is_direct and (weight or is_linear)):
            found = dispatcher.solve(*frame.inward(cost, weight, extra), break_ties, without)
            return Answer(frame.outward(found), found, frame, dispatcher.source)
        tried: dict[int, Answer | SolveError] = {}
        while zoom not in tried:
            frame, dispatcher = self.dispatcher(zoom)
            inner = frame.inward(cost, weight, extra)
            try:
                found, source = dispatcher.solve(*inner, break_ties, without), dispatcher.source
            except SolveError as error:
                tried[zoom], zoom = error, 0
                continue
            if break_ties and not weight and inner[2] is not None:
                solve, certificate = dispatcher.solve, self._checks.certificate
                found = least_R_beside_penalty(frame, certificate, solve, inner[0], inner[2], found)
            tried[zoom] = Answer(frame.outward(found), found, frame, source)
            if not frame.is_fixed and len(tried) < _MOST_ZOOMS:
                zoom = frame.zoom_for(found, inner[0], is_linear=is_linear)
        answers = [answer for answer in tried.values() if isinstance(answer, Answer)]
        if not answers:
            raise cast(SolveError, tried[0])
        first, last = answers[0], answers[-1]
        # Units that fit the largest entry may serve the others far worse.
        most = max(_COARSER * first.step.gap, _ROUNDING * abs(float(cost @ last.step.point)))
        if last.frame.zoom > first.frame.zoom >= 0 and last.step.gap > most:
            last = first
        self._zooms[is_linear] = last.frame.zoom
        return last

    def _last_resort(
        self, objective: Objective, failure: SolveError | None, refused: dict[str, Objection]
    ) -> Step:
        """CVXPY's own answer, where no method's stands, or where they say that there is none."""
        checks, kind = self._checks, kind_of(objective.weight, objective.extra)
        is_refusal = failure is not None and type(failure) is not SolveError
        is_settled = is_refusal and checks.refusals_upheld >= _CONFIRMED_REFUSALS
        is_idle = checks.is_probing and not (refused or checks.misreading)
        is_forced = any(self._shared.forced) and (kind is not LINEAR or self._shared.forced.solver)
        if not (is_settled or is_idle or is_forced):
            scales = self.frame().scales_at(np.zeros(0))
            if step := checks.certificate.solve(objective, scales, is_doubtful=is_refusal):
                for name, objection in refused.items():
                    if name.startswith(CONIC) and objection.is_gross:
                        checks.misreading = checks.dropped[name] = objection.reason
                if is_refusal and not self.values:
                    reason = "it found no answer to a step that has one"
                    checks.misreading = checks.dropped[self.dispatcher()[1].conic.name] = reason
                self.tally.standings[LAST_RESORT, kind].answered()
                return step
            checks.refusals_upheld += is_refusal
        if failure is not None and (is_refusal or self._shared.forced.method or not refused):
            raise failure
        faults = "; ".join(f"{name} failed, as {how.reason}" for name, how in refused.items())
        raise SolveError(
            f"No method gave a step that could be certified: {faults or checks.misreading}. "
            "K may be almost empty, or hold numbers of very different sizes. Loosen its "
            "constraints a little, or write them in units in which those numbers are near 1."
        )

    def probe(self, kind: Kind) -> None:
        """Have the certificate see such steps for costs that reach kinks and bounds."""
        checks = self._checks
        if kind in checks.probed or checks.is_probing or self._shared.given.K.hull:
            return
        checks.probed.add(kind)
        other, frame = self.auxiliary(), self.frame()
        entries, terms = frame.scales_at(np.zeros(0))
        reach, weights, extra = entries[: frame.size], [1 / (size or 1.0) for size in terms], None
        if kind.has_penalty or kind.has_metric:
            extra = Extra(
                weights[-1] / 2 * kind.has_penalty, reach**-2 if kind.has_metric else None
            )
        rng = np.random.default_rng(0)
        checks.is_probing = True
        try:
            for size in checks.probes:
                for standing in other.tally.standings.values():
                    standing.next_check = 0
                cost = size * rng.normal(size=frame.size) / reach
                with suppress(SolveError):  # a hard probe says nothing about the declaration
                    other.step(cost, weights[0] * kind.has_R, extra, False)
        finally:
            checks.is_probing = False
