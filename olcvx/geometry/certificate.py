"""Check the point that the user receives against the user's own expressions, in the user's units.

A method's reading, the rescaling and the compiler have no part in it. Estimated sizes set the
tolerances, and nothing else.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.expressions.notation import as_typed
from olcvx.expressions.verbatim.graph import KEPT, Evaluation, Graph, Node, needed_by
from olcvx.expressions.verbatim.normals import is_smooth
from olcvx.expressions.verbatim.problem import PlainProblem, Rival
from olcvx.geometry import multipliers
from olcvx.sets.action_set import ActionSet
from olcvx.solvers.base import Extra, Step

# Tolerances. As shares of a constraint's size: for the point, and for a rival that is to refute it.
_OUTSIDE, _RIVAL_OUTSIDE = 1e-6, 1e-8
# As shares of R's size: its claimed value. Of the objective's: a residual, and a rival's gain.
_MISVALUED, _UNBALANCED, _SUBOPTIMAL = 1e-6, 1e-6, 1e-7
# A solver's optimum this near the point's objective agrees with it, if its point is no better.
_AGREEMENT = 1e-5
# How far a rival lies on the way to an oracle's answer.
_LENGTHS = (1, 0.1, 1e-2, 1e-3, 1e-4, -1e-3)
# Past this many entries, an oracle's answers stand in for CVXPY's, which may take minutes.
_LARGE_ORACLE_SET = 2_000
# A fault of this share is no solver's inaccuracy.
_GROSS = 1e-4
# The shares of a number that may be rounding: after a solve, and after a few operations.
_SOLVE_ROUNDING, _ROUNDING = 1e-9, 1e-14


class Objective(NamedTuple):
    """cost·x + weight·R(x) + the extra terms, over the points of K that keep the `held` entries."""

    cost: Array
    weight: float
    extra: Extra | None
    held: tuple[Mask, Array] | None = None
    """Which entries are held, and a point that has their values."""

    @property
    def weights(self) -> list[float]:
        return [self.weight, 0.0 if self.extra is None else self.extra.penalty_weight]

    @property
    def metric(self) -> Array | None:
        return None if self.extra is None else self.extra.metric

    def metric_times(self, x: Array) -> Array:
        if (metric := self.metric) is None:
            return np.zeros(x.size)
        return metric * x if metric.ndim == 1 else metric @ x


class Scales(NamedTuple):
    """The size of each entry of K's variables, and of R and the penalty."""

    entries: Array
    terms: list[float]

    def of_objective(self, objective: Objective, x: Array) -> float:
        reach = np.maximum(self.entries[: x.size], np.abs(x))
        linear = (np.abs(objective.cost) + np.abs(objective.metric_times(reach))) * reach
        return float(linear.max() + np.dot(objective.weights[: len(self.terms)], self.terms)) or 1.0


class Claim(NamedTuple):
    """That `step` minimizes the objective. An oracle gives no values for `auxiliary` variables."""

    objective: Objective
    step: Step
    auxiliary: Array
    scales: Scales


class Objection(NamedTuple):
    """Why a step has not passed."""

    reason: str
    is_gross: bool = False


UNDECIDED = Objection("its point could be neither confirmed nor refuted")


class Certificate:
    """Each check returns an objection, or None. `terms` are R and, if there is one, the penalty."""

    def __init__(self, K: ActionSet, terms: list[cp.Expression]) -> None:
        self._K, self._terms = K, terms
        self._last_point: Array | None = None
        self._measured: tuple[Array, Array] | None = None
        """An earlier reach and its tolerances, which take most of a point's check to find."""

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._K.variables, self._K.constraints, self._terms)

    def _at(self, point: Array, scales: Scales) -> Evaluation:
        whole = np.append(point, np.zeros(scales.entries.size - point.size))
        # Far from 0 an entry's own rounding counts, however little it can move.
        return Evaluation(self._graph, whole, np.maximum(scales.entries, _GROSS * np.abs(whole)))

    def value(self, objective: Objective, point: Array, scales: Scales) -> float:
        return self._value(self._at(point, scales), objective)

    def value_of_R(self, point: Array, scales: Scales) -> float:
        return float(self._at(point, scales).entries[self._graph.terms[0].index].item())

    def check_allowed(self, point: Array, scales: Scales) -> Objection | None:
        """That a point of all K's variables obeys the constraints, whole numbers exactly."""
        at = self._at(point, scales)
        for variable in at.fractional():
            return Objection(f"its {variable.name()} is not a whole number", is_gross=True)
        return self._outside(at, point.size)

    def check(self, claim: Claim, *, in_full: bool) -> Objection | None:
        """That the point is in K, with R as claimed there, and `in_full` that it is optimal."""
        point = np.append(claim.step.point, claim.auxiliary)
        if not np.isfinite(point).all() or np.isnan(claim.step.value):
            return Objection("its point is not finite")
        at = self._at(point, claim.scales)
        with np.errstate(all="ignore"):
            objection = self._outside(at, point.size) or self._misvalued(at, claim)
            if objection or not in_full:
                return objection
            return self._suboptimal(at, claim) or self._no_subgradient(at, claim)

    def _outside(self, at: Evaluation, known: int) -> Objection | None:
        if self._measured is not None:
            reach, allowed = self._measured
            if (reach <= 2 * at.reach).all() and at.broken(allowed, known) is None:
                return None
        allowed = at.tolerances(_OUTSIDE)
        self._measured = (at.reach, allowed) if allowed.size <= KEPT else None
        if (broken := at.broken(allowed, known)) is None:
            return None
        is_gross = at.broken(at.tolerances(10 * _GROSS), known) is not None
        return Objection(f"its point breaks {as_typed(broken)}", is_gross)

    def _misvalued(self, at: Evaluation, claim: Claim) -> Objection | None:
        claimed, true = claim.step.value, at.entries[self._graph.terms[0].index].item()
        error, size = abs(claimed - true), claim.scales.terms[0] + abs(true)
        # At the edge of R's domain, rounding decides whether R is finite.
        if error <= _MISVALUED * size or not np.isfinite(true) or at.is_at_edge:
            return None
        # A step at weight 0 goes to that edge, and an infinite R there claims nothing.
        if claimed == np.inf and not claim.objective.weight:
            return None
        # Multiplied out, a square around a distant point carries the rounding of its value at 0.
        if error <= _ROUNDING * abs(self.value_of_R(0 * at.point, claim.scales)) < np.inf:
            return None
        reason = f"it takes R for {claimed:.6g} at a point where R is {true:.6g}"
        return Objection(reason, _GROSS * size < error < np.inf)

    def _no_subgradient(self, at: Evaluation, claim: Claim) -> Objection | None:
        """Try R's claimed tangent at points of K on the line to the last point that was checked."""
        objective, (x, value, gradient, gap, _), auxiliary, scales = claim
        if gradient is None or objective.extra or objective.held or auxiliary.size:
            return None
        last = x if self._last_point is None else self._last_point
        for length in (1, 0.1, -0.1):
            other = self._at(x + length * (last - x), scales)
            rise = float(gradient @ (other.point[: x.size] - x))
            excess = value + rise - other.entries[self._graph.terms[0].index].item()
            doubt = _GROSS * (scales.terms[0] + abs(rise)) + gap / objective.weight
            is_above = excess > 10 * doubt + _SOLVE_ROUNDING * abs(value)
            if is_above and other.broken(at.tolerances(_RIVAL_OUTSIDE), x.size) is None:
                return Objection("its gradient of R is wrong", is_gross=True)
        self._last_point = x
        return None

    def _weighted(self, objective: Objective) -> list[tuple[float, Node]]:
        pairs = zip(objective.weights, self._graph.terms, strict=False)
        return [(weight, term) for weight, term in pairs if weight > 0]

    def _value(self, at: Evaluation, objective: Objective) -> float:
        x = at.point[: objective.cost.size]
        terms = sum(w * at.entries[term.index].item() for w, term in self._weighted(objective))
        return float(x @ (objective.cost + objective.metric_times(x) / 2) + terms)

    def _gradient(self, at: Evaluation, objective: Objective) -> Array:
        """The objective's slopes in the entries of the variables and of the curved atoms."""
        slopes, x = np.zeros(self._graph.size), at.point[: objective.cost.size]
        slopes[self._graph.point_index[: x.size]] = objective.cost + objective.metric_times(x)
        for weight, term in self._weighted(objective):
            slopes[term.index] += weight
        return at.slopes.T @ slopes

    def _suboptimal(self, at: Evaluation, claim: Claim) -> Objection | None:
        """Ask K's oracle, then look for multipliers, and last have CVXPY solve the step."""
        objective, step, _, scales = claim
        size, own = scales.of_objective(objective, step.point), self._value(at, objective)
        gradient, terms = self._gradient(at, objective), [t for _, t in self._weighted(objective)]
        held = None if objective.held is None else objective.held[0]
        slack = _SOLVE_ROUNDING * abs(own) + 2 * step.gap
        if not np.isfinite(own):
            return UNDECIDED

        def refuted_by(point: Array, doubt: float = 0.0) -> Objection | None:
            rival = self._at(point, scales)
            gain = (own - self._value(rival, objective) - slack - 10 * doubt) / size
            if not gain > _SUBOPTIMAL:
                return None
            if rival.broken(rival.tolerances(_RIVAL_OUTSIDE), point.size) is not None:
                return None
            reason = f"another point of K is better, by {gain:.0e} of the objective's size"
            return Objection(reason, gain > _GROSS)

        oracle, x = self._K.oracle if held is None else None, step.point
        slope = multipliers.chain_rule(at, terms, gradient) if oracle else gradient[:0]
        # Short of a kink, a point is optimal if the steepest way down gains nothing.
        is_smooth_in_x = not slope[x.size :].any() and all(map(is_smooth, needed_by(terms)))

        def towards(vertex: Array) -> Objection | None:
            points = (x + length * (vertex - x) for length in _LENGTHS)
            return next(filter(None, map(refuted_by, points)), None)

        if oracle and (vertex := oracle.lowest(slope[: x.size])) is not None:
            gap = np.inf if slope[x.size :].any() else slope[: x.size] @ (x - vertex)
            if gap <= _SUBOPTIMAL * size + slack:
                return None  # the gap of Frank and Wolfe bounds what any point gains
            if (objection := towards(vertex)) or is_smooth_in_x:
                return objection
        is_whole = step.point.size + claim.auxiliary.size == at.point.size
        if is_whole and multipliers.balance(at, terms, gradient, held, _UNBALANCED, size):
            return None
        if oracle and terms and is_smooth_in_x and x.size > _LARGE_ORACLE_SET:
            # It declined the slope, as Dijkstra's does a negative one, so ask it about others.
            costs = np.maximum(slope, 0), slope - slope.min(), np.maximum(objective.cost, 0)
            answers = [v for v in (oracle.lowest(c[: x.size]) for c in costs) if v is not None]
            if answers:
                return next(filter(None, map(towards, answers)), None)
        for rival in self._rivals(at, objective):
            if objection := refuted_by(rival.point, rival.doubt):
                return objection
            near = _AGREEMENT * size + slack + min(10 * rival.doubt, 10 * _GROSS * size)
            if rival.gain <= near and (rival.is_accurate or rival.gain >= -near):
                return None
        return UNDECIDED

    def _rivals(self, at: Evaluation, objective: Objective, most: int = 3) -> Iterator[Rival]:
        """CVXPY's answers to the step, under one solver's settings after another."""
        terms = [term for _, term in self._weighted(objective)]
        problem = PlainProblem(at, terms, None if objective.held is None else objective.held[0])
        for options in problem.attempts[:most]:
            if rival := problem.solve(self._gradient(at, objective), objective.metric, options):
                yield rival

    def solve(self, objective: Objective, scales: Scales, *, is_doubtful: bool) -> Step | None:
        """The step by CVXPY alone, if it passes. `is_doubtful` says that it may have no answer."""
        size, start = objective.cost.size, scales.entries / 2
        if objective.held is not None:
            start[:size] = np.where(*objective.held, start[:size])
        with np.errstate(all="ignore"):
            for rival in self._rivals(self._at(start, scales), objective, 1 if is_doubtful else 3):
                at = self._at(rival.point, scales)
                # Along −ln x, say, a solver takes a very distant point for the optimum.
                is_near = (np.abs(rival.point) < scales.entries / _GROSS).all()
                if is_doubtful and not (rival.is_accurate and is_near and not at.is_at_edge):
                    break
                gap = 10 * rival.doubt + _SOLVE_ROUNDING * scales.of_objective(
                    objective, start[:size]
                )
                value, gradient = self.value_of_R(rival.point, scales), None
                if objective.weight:
                    slopes = self._gradient(at, Objective(np.zeros(size), 1.0, None))
                    gradient = multipliers.chain_rule(at, self._graph.terms[:1], slopes)
                    is_in_x = not gradient[size:].any()
                    gradient = gradient[:size] if is_in_x else -objective.cost / objective.weight
                step = Step(rival.point[:size], value, gradient, gap)
                if not self.check(Claim(objective, step, rival.point[size:], scales), in_full=True):
                    return step
        return None
