"""The one driver of all regularized learners: a round as two functions of an immutable state.

docs/proofs.md has the identity behind it. For any actions played, any gradients ĝ that are learned
and any weights, the regret is at most Σ δ + Δ·(R(u) − min R) + Σ (g − ĝ)·(x − u).
"""

from dataclasses import dataclass, field, replace
from math import hypot, isfinite, sqrt
from statistics import median
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import InputError
from olcvx.geometry import extent
from olcvx.learners.parts import adaptation
from olcvx.learners.parts.curvature import distance_to_half_slope
from olcvx.learners.parts.minimizer import Minimizer
from olcvx.learners.parts.outliers import OPENING_ROUNDS, Guard, judged_length
from olcvx.learners.parts.rates import Rate, Tuned, Unbounded
from olcvx.learners.parts.records import Objective
from olcvx.losses import Linear, Loss, gradient_of
from olcvx.solvers.base import Step
from olcvx.storage import State

# δ is a difference of values of R, and a tight bound has to allow for their rounding.
VALUE_ROUNDING = 1e-14
# Forgetting takes Δ no lower than this share of a gradient, or dividing by Δ would overflow.
_LEAST_WEIGHT = 1e-60
# While Δ is 0, a δ below this share of the costs is rounding, and must not set the scale.
_COST_ROUNDING = 1e-12
# The reach is this share of the greatest distance from x_1.
REACH_SHARE = 0.5
# Where losses fall without limit, the reach stops at this many of x's units.
LONGEST_REACH = 1e12
# The first reach is given up if it is this many times what the opening losses suggest.
_OVERREACH = 30.0
# R this many times `scale` above its least shows that K has grown.
OUTGROWN = 2.0


@dataclass(frozen=True, kw_only=True)
class DriverState(State):
    """`weight` is Δ = 1/η, and `stability` is Σ δ."""

    total: Array
    """The past gradients, as the algorithm adds them up."""
    level: Any = 0.0
    """A large part of the past gradients that is constant on K, and is kept out of `total`."""
    count: float = 0.0
    """How many times the penalty has been paid, faded as the past is."""
    rate: Rate
    reach: float = 0.0
    """How far from x_1 a good action may lie, where K does not say; 0 until a loss has."""
    winnings: float = 0.0
    """What leaving x_1 has gained, on the gradients whose root of squares is `volatility`."""
    volatility: float = 0.0
    leader: Step | None = None
    """The minimizer of the objective, once it has been solved for."""
    step: Step | None = None
    """The step last played, or last learned from."""
    is_overtaken: bool = False
    """Whether `step` is the leader in place of the step played, as after a late loss."""
    hint: Array | None = None
    """This round's guess at its gradient, once it has been given or looked up."""
    last_gradient: Array | None = None
    slope: Array | None = None
    """The bound's term slope·u."""
    guard: Guard = Guard()
    opening: dict[str, Any] | None = None
    """The `learned` fields before the guard's opening rounds, while those last."""
    distances: tuple[float, ...] = ()
    """The reach that each opening loss suggests."""
    restart: tuple[dict[str, Any], dict[str, Any]] | None = None
    """The `learned` fields that were dropped after the opening rounds, and those put back."""

    learned: ClassVar[tuple[str, ...]] = (
        *("total", "level", "count", "weight"),
        *("reach", "winnings", "volatility"),
    )

    def faded(self, factor: float) -> Self:
        """The state after a round's forgetting."""
        past = ("total", "level", "weight", "count", "winnings", "volatility")
        return self.replace(**{name: factor * getattr(self, name) for name in past})

    def growth_since(self, start: Self, u: Array) -> float:
        """An upper bound on what the metric's growth since `start` comes to at u."""
        return 0.0

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        """This loaded state in a new declaration, whose own first state is `fresh`."""
        return adaptation.adapted(learner, self, fresh, is_new)

    def what_is_learned(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).learned}


class Rule(Protocol):
    """An algorithm, which says two things."""

    def objective(self, state: Any) -> Objective: ...

    def advance(self, state: Any, gradient: Array) -> Any: ...


class Feedback(NamedTuple):
    """What a round brings after acting."""

    gradient: Array
    action: Array | None = None
    """What was played, if that may differ from the state's step."""
    loss: Loss | None = None
    number: int = 1
    """How many rounds are over, with this one."""
    is_late: bool = False
    hint: Array | None = None
    """The hint that the action allowed for."""


@dataclass(frozen=True)
class Driver:
    """Plays the minimizer of a rule's objective, and keeps its rate and its bound.

    A round's δ has two parts: how far the step s falls short under the new objective, and what the
    action really played paid beyond s. A late loss is learned from the present leader as s.

    Attributes:
        form: "lazy" adds the gradients up. "greedy" starts afresh from ∇R at the last step, as
            mirror descent does. "proximal" adds a quadratic around each step to a metric.
        is_anchored: Whether the greedy form's added weight pulls towards x_1, and not towards s.
        is_guarded: Whether outliers are clipped. A rate that the user gave has no guard.
        is_projected: Whether the rule is given only the part of each gradient along K.
        has_reach: Whether the state keeps a reach, as a self-tuned one does on an unbounded K.
        hints: None, "last", a function of the round, or a list of losses.
        options: What a saved state must have been declared with.
    """

    minimizer: Minimizer
    form: Literal["lazy", "greedy", "proximal"] = "lazy"
    forgetting: float = 1.0
    is_anchored: bool = True
    is_guarded: bool = True
    is_projected: bool = False
    has_reach: bool = False
    hints: Any = None
    options: dict[str, Any] = field(default_factory=dict)

    def leader(self, rule: Rule, state: Any) -> Step:
        """The minimizer of the state's objective."""
        return state.leader or self.minimizer.solve(rule.objective(state), state.step)

    def act(self, rule: Rule, state: Any, hinted: Objective | None = None) -> Any:
        """The state with this round's `step`: the leader, or the minimizer with a hint in it."""
        if hinted is not None:
            return state.replace(
                step=self.minimizer.solve(hinted, state.leader or state.step), is_overtaken=False
            )
        step = self.leader(rule, state)
        return state.replace(leader=step, step=step, is_overtaken=False)

    def hinted(self, rule: Rule, state: Any, hint: Array | None) -> Objective:
        """The objective with a hint counted as the next loss, which comes after the past fades."""
        if self.forgetting < 1:
            weight = state.rate.faded(state.weight, self.forgetting)
            state = state.faded(self.forgetting).replace(weight=weight)
        if hint is not None and self.form == "proximal":  # the metric has to grow with it
            state = state.replace(step=self.leader(rule, state))
            state = rule.advance(state, self.minimizer.along(hint) if self.is_projected else hint)
            return rule.objective(state.replace(count=state.count + bool(self.minimizer.penalty)))
        objective = rule.objective(state)
        return objective if hint is None else objective._replace(cost=objective.cost + hint)

    def learn(self, rule: Rule, state: Any, feedback: Feedback) -> Any:
        """The state after a loss: advanced, with the round's δ in the rate and in the bound."""
        minimizer, state = self.minimizer, self.learned_from(rule, state, feedback)
        gradient, reach = feedback.gradient, state.reach
        action = state.step.point if feedback.action is None else feedback.action
        if self.is_projected:
            varying = minimizer.along(gradient)
        else:
            varying = minimizer.centred(gradient, state.step, state.weight)
        level = None if varying is gradient else gradient - varying
        if self.has_reach:
            state = self._with_reach(state, feedback)
        if self.is_guarded:
            state, share = self._guarded(rule, state, varying, feedback.loss)
            if share < 1:
                state, varying = _with_term(state, (1 - share) * varying, action), share * varying

        played, weight = state.step, state.weight
        if self.has_reach:
            along = minimizer.along(varying)
            state = state.replace(
                winnings=state.winnings + float(along @ (minimizer.centre.point - played.point)),
                volatility=hypot(state.volatility, float(np.linalg.norm(along))),
            )
        if self.forgetting < 1:
            state, weight = state.faded(self.forgetting), state.rate.faded(weight, self.forgetting)
            if weight:
                weight = max(weight, _LEAST_WEIGHT * sqrt(varying.dot(varying)))
        past, state = state, rule.advance(state, varying)
        changes: dict[str, Any] = {"last_gradient": varying} if self.hints == "last" else {}
        if level is not None and self.form == "lazy":
            changes["level"] = state.level + level
        if minimizer.penalty is not None:
            changes["count"] = state.count + 1
        state = state.replace(**changes)
        before = objective = rule.objective(state)
        if state.stability is not None and not self._is_proved(past, varying, before):
            state = state.replace(stability=None)

        if isinstance(state.rate, Unbounded):
            surprise = varying if feedback.hint is None else varying - feedback.hint
            length = float(np.linalg.norm(minimizer.along(surprise)))
            weight *= min(reach / state.reach, 1.0) if reach else 1.0
            weight = state.rate.before(weight, length, state.reach)
        elif not self.is_anchored:
            weight = state.rate.after(weight, 0.0, feedback.number)
        if weight != state.weight:
            objective = rule.objective(state := self._reweighted(state, weight))
        ahead = minimizer.solve(objective, played, break_ties=self.form == "proximal")
        excess = minimizer.excess(before, played, ahead)
        if weight != before.weight:
            base = None if self.is_anchored else played
            excess -= (weight - before.weight) * self.height(ahead.point, ahead.value, base)
        extra = minimizer.extra_paid(varying, action, played)
        return self._settled(rule, state, excess, extra, ahead, feedback.number)

    def learned_from(self, rule: Rule, state: Any, feedback: Feedback) -> Any:
        """The state with the step that this loss is learned from."""
        is_aside = self.form != "lazy" and feedback.hint is not None
        if feedback.is_late or is_aside or state.is_overtaken or state.step is None:
            return state.replace(step=self.leader(rule, state), is_overtaken=True)
        return state

    def height(self, point: Array, value: float, base: Step | None = None) -> float:
        """An upper bound on how far R, which has this value at the point, is above its least.

        In the greedy form R is measured by its divergence from `base`, which by default is x_1.
        """
        if base is not None:
            return divergence(point, value, base)
        centre = self.minimizer.centre
        rise = divergence(point, value, centre) if self.form == "greedy" else value - centre.value
        return rise + centre.gap

    def moved(self, state: Any) -> Any:
        """The state once a Parameter has moved."""
        if np.any(state.level):  # it need not be constant on the new K
            whole = state.total + state.level
            varying = self.minimizer.centred(whole)
            state = state.replace(total=varying, level=whole - varying)
        return state.replace(leader=None)

    def _is_proved(self, past: Any, gradient: Array, objective: Objective) -> bool:
        """Whether the rule did what its form says, whatever a subclass has defined."""
        if self.form == "proximal":
            return True
        if self.form == "lazy":
            cost = past.total + gradient
        else:
            cost = gradient - past.weight * past.step.gradient if past.weight else gradient
        count = past.count + (self.minimizer.penalty is not None)
        return (
            objective.metric is None
            and objective[1:3] == (past.weight, count)
            and (cost.tobytes() == objective.cost.tobytes() or np.array_equal(cost, objective.cost))
        )

    def _settled(
        self, rule: Rule, state: Any, excess: float, extra: float, ahead: Step, t: int
    ) -> Any:
        """Enter the round's δ, found by the step `ahead`, in the rate and the bound."""
        weight, delta, doubt = state.weight, excess + extra, ahead.gap
        if self.form == "proximal":
            return entered(state.replace(leader=ahead), delta + doubt)
        # The rate answers for delay, but not for an action that a subclass chose to play.
        gain, rounding = delta if state.is_overtaken else excess, 0.0
        if weight:
            doubt += VALUE_ROUNDING * weight * abs(ahead.value)
            doubt += state.step.gap if self.form == "greedy" else 0.0
        else:
            sizes = np.abs(state.step.point) + np.abs(ahead.point)
            rounding = _COST_ROUNDING * (np.abs(rule.objective(state).cost) @ sizes)
            if ahead.pool is None:  # a pool's points are exact, however large their gap
                rounding += 2 * (ahead.gap + state.step.gap)
        after = state.rate.after(weight, gain if gain > rounding else 0.0, t)
        state = entered(state, delta + doubt if after >= weight else np.nan)
        if state.stability is None and isinstance(state.rate, Tuned) and weight:
            state, factor = self._followed(state, ahead)
            after *= factor
        if after == weight > 0:
            return state.replace(leader=ahead)
        leader = None
        if after == 0 and state.count and excess <= rounding:
            # The step played still leads, and it has the exact zeros.
            leader = state.step._replace(gap=ahead.gap + max(excess, 0.0))
        state = self._reweighted(state.replace(leader=leader), after)
        if leader is None and ahead.pool is not None:
            state = state.replace(leader=self._from_pool(rule, state, ahead, weight))
        return state

    def _from_pool(self, rule: Rule, state: Any, ahead: Step, weight: float) -> Step:
        """The lazy step once the weight has changed, which the lazy form takes with no new call."""
        step = self.minimizer.solve(rule.objective(state), ahead, is_free=self.form == "lazy")
        if isfinite(step.gap) or (state.weight and state.stability is None):
            return step
        # The minimum rises by at least the added weight times min R, and the pool holds `ahead`.
        rise = state.weight and (state.weight - weight) * self.height(ahead.point, ahead.value)
        return step._replace(gap=ahead.gap + rise)

    def _reweighted(self, state: Any, weight: float) -> Any:
        if self.form != "greedy":
            return state.replace(weight=weight)
        # What is added is a divergence from x_1, which is also where to stay while Δ is 0.
        rise, centre, step = weight - state.weight, self.minimizer.centre, state.step
        if not self.is_anchored and rise:
            # The divergence from the step differs from that by an affine function of u.
            state = _with_term(state, rise * (step.gradient - centre.gradient), centre.point)
            state = entered(state, rise * divergence(centre.point, centre.value, step))
            state = state if rise > 0 else state.replace(stability=None)
        total = state.total - rise * (centre if self.is_anchored else step).gradient
        return state.replace(weight=weight, total=total if weight else 0 * total)

    def _followed(self, state: Any, step: Step) -> tuple[Any, float]:
        """The state with the scale of a K that has grown, and the factor on the weight."""
        rate, geometry = state.rate, self.minimizer.geometry
        if not geometry.parameters:
            return state, 1.0
        if rate.least is not None and abs(step.value - rate.least) <= OUTGROWN * rate.scale:
            return state, 1.0
        least, scale = self.minimizer.centre.value, rate.scale
        if step.value - least > OUTGROWN * scale:
            scale = max(extent.range_of_R(geometry), step.value - least)
        return state.replace(rate=replace(rate, scale=scale, least=least)), sqrt(rate.scale / scale)

    def _with_reach(self, state: Any, feedback: Feedback) -> Any:
        """The state with a reach that starts from the losses' curvature, and follows the step."""
        minimizer, distances = self.minimizer, state.distances
        start, scale = minimizer.centre.point, getattr(state.rate, "scale", None)
        reach = state.reach or sqrt(scale or 0.0)
        is_opening = not scale and state.opening is not None and len(distances) < OPENING_ROUNDS
        if (is_opening or not reach) and minimizer.along(feedback.gradient).any():
            found = feedback.loss and distance_to_half_slope(feedback.loss, start, minimizer.along)
            distances = (*distances, found or float(minimizer.geometry.units.max()))
            reach = reach or distances[0]
        if state.volatility:
            # Distance alone would compound for as long as noise leans one way. As in coin betting,
            # only what has been won is staked.
            distance = REACH_SHARE * float(np.linalg.norm(state.step.point - start))
            if (wanted := min(distance, state.winnings / state.volatility)) > reach:
                reach = max(reach, min(wanted, LONGEST_REACH * minimizer.geometry.units.max()))
        return state.replace(reach=reach, distances=distances)

    def _guarded(
        self, rule: Rule, state: Any, gradient: Array, loss: Loss | None
    ) -> tuple[Any, float]:
        """The state once the guard has judged a gradient, and the share of that to learn."""
        guard, length = state.guard, judged_length(self.minimizer.length(gradient))
        if guard.opening is None or not length:
            verdict = guard.judge(length)
            is_same = verdict.guard is guard
            return state if is_same else state.replace(guard=verdict.guard), verdict.share
        verdict = guard.judge(length, self._length_at_start(loss))
        opening, distances = state.opening or state.what_is_learned(), state.distances
        if verdict.guard.opening is not None:
            return state.replace(guard=verdict.guard, opening=opening), 1.0

        typical = median(distances) if distances else 0.0
        state = state.replace(guard=verdict.guard, opening=None, distances=())
        if not verdict.must_restart:
            if not distances or distances[0] <= _OVERREACH * typical:
                return state.replace(reach=max(state.reach, typical)), 1.0
            state = state.replace(guard=Guard(max(guard.opening), None))
        opening = opening | {"reach": typical or opening["reach"]}
        state = state.replace(restart=(state.what_is_learned(), opening), leader=None, **opening)
        return state.replace(step=self.leader(rule, state), is_overtaken=True), 0.0

    def _length_at_start(self, loss: Loss | None) -> float | None:
        if loss is None or type(loss) is Linear:
            return None
        try:
            with np.errstate(all="ignore"):
                return self.minimizer.length(gradient_of(loss, self.minimizer.centre.point))
        except InputError:  # x_1 is outside this loss's domain
            return None


def entered(state: Any, amount: float) -> Any:
    """The state with an amount added to its bound, which is lost unless that is finite."""
    is_proved = state.stability is not None and isfinite(amount)
    return state.replace(stability=state.stability + amount if is_proved else None)


def _with_term(state: Any, cost: Array, point: Array) -> Any:
    """The state with cost·(point − u) added to its bound against each u."""
    slope = -cost if state.slope is None else state.slope - cost
    rounding = VALUE_ROUNDING * float(np.abs(cost) @ np.abs(point))
    return entered(state.replace(slope=slope), float(cost @ point) + rounding)


def divergence(point: Array, value: float, base: Step) -> float:
    """The Bregman divergence from a step to a point at which R has this value."""
    assert base.gradient is not None, "a step at a positive weight has a gradient"
    return value - base.value - float(base.gradient @ (point - base.point))
