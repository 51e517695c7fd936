"""Learn from what each action cost, and nothing more."""

from dataclasses import dataclass
from math import exp, hypot, sqrt
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, Mask, as_array, require_finite
from olcvx._util.draws import generator, settled_seed
from olcvx.errors import InputError
from olcvx.expressions.layout import Action
from olcvx.geometry.barrier import Barrier, Ellipsoid, barrier_of
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.draws import require_continuous
from olcvx.learners.parts.lengths import ROUNDING, resumed
from olcvx.learners.parts.outliers import Guard
from olcvx.learners.parts.protocol import stays_in_K
from olcvx.losses import Linear, Loss
from olcvx.sets.action_set import ActionSet
from olcvx.storage import State, storable

# In rounds, of the baseline and of the spread around it.
_BASELINE_MEMORY, _MEMORY = 8, 20
# The leader's longest move in a round, as a share of the reach. If its own moves changed the cost
# more than the probes do, each surprise would cause a larger one, as happens around a kink.
_STRIDE = 0.15
# The least and the greatest reach, as shares of the ellipsoid; and a short probe's share of it.
_LEAST, _MOST, _SHORT = 1e-3, 0.95, 0.7
# The rate at which the logarithm of the reach is tuned.
_REACH_RATE = 0.4
# η is this times the fourth root of the barrier's degree, and at most √t over the second number.
_RATE, _WARM_UP = 1.3, 4


@storable
class Probe(NamedTuple):
    """What an action's cost will say of the gradient: surprise·gain·direction."""

    direction: Array
    gain: float
    is_long: bool


@dataclass(frozen=True, kw_only=True)
class BanditState(State):
    """`weight` is the root of the summed squares of the estimates' sizes."""

    seed: int
    total: Array
    """The estimated gradients, added up."""
    seen: int = 0
    baseline: float = 0.0
    spread: float = 0.0
    reach: float = 0.5
    probe: Probe | None = None
    near: Array | None = None
    guard: Guard | None = None
    last_cost: float | None = None

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        """This loaded state in a new declaration."""
        return self.replace(probe=None, near=None)


class Bandit(Learner):
    """Learns from one number a round: what its own action cost.

    It is RFTL with a self-concordant barrier of K, which it reads from the constraints. Each
    action is a random probe around the leader, on an ellipsoid that lies inside K (Abernethy,
    Hazan and Rakhlin, 2008). Adding a constant to every loss, or multiplying each by the same
    positive number, changes no action.

    No bound is proved for this variant, so `Run.bound` is None.

    Args:
        K: A bounded action set, with at most 1,000 unknowns in its constraints.
        seed: Fixes the probes.

    Raises:
        DeclarationError: K is unbounded, too large, flat where it curves, or only an oracle.

    >>> import olcvx as ol
    >>> learner = ol.Bandit(ol.box(0, 10), seed=0)
    >>> for _ in range(500):
    ...     learner.update((learner.predict() - 8) ** 2)
    >>> print(learner.estimate.round())
    8.0
    """

    state: BanditState
    sees_values_only = True
    why_not_inside = (
        "it learns only from what its own action cost, so it must play that action as drawn and "
        "sees no gradient. Put limits in K, with Parameters for those that change."
    )

    def __init__(self, K: ActionSet, seed: Any = None) -> None:
        super().__init__(K)
        require_continuous(
            K,
            "Bandit",
            "it must probe around its action. Give whole losses to ol.RFTL, or use continuous "
            "variables.",
        )
        self.state = BanditState(seed=settled_seed(seed), total=np.zeros(K.layout.size))
        barrier_of(K.geometry)  # so that a set with none fails now

    @property
    def estimate(self) -> Action:
        """The leader, shaped like x: the best action found so far, without a probe's noise."""
        # A Parameter may have moved since the warm start was found.
        state = self.state.replace(near=None)
        return self.K.layout.unflatten(_around_leader(state, barrier_of(self.K.geometry)).centre)

    @stays_in_K
    def next_action(self) -> Array:
        """The leader, plus a random step within Dikin's ellipsoid."""
        state, barrier = self.state, barrier_of(self.K.geometry)
        centre, axes, radii, near = _around_leader(state, barrier)
        rng = generator(state.seed, self.rounds, role=3)
        # Drawn among x's entries, so that it does not depend on which axes rounding picks.
        u = rng.normal(size=centre.size) @ axes
        u /= np.linalg.norm(u)
        length = state.reach * (1.0 if (is_long := bool(rng.random() < 0.5)) else _SHORT)
        probe = Probe(axes @ (u / radii) / barrier.units, length / state.reach**2, is_long)
        self.state = state.replace(probe=probe, near=near)
        return centre + length * barrier.units * (axes @ (u * radii))

    def read_loss(self, loss: Any) -> Loss:
        """The number that was given, as a constant loss."""
        what = "The cost given to Bandit"
        is_function = isinstance(loss, Loss | cp.Expression | dict) or callable(loss)
        if is_function or (paid := as_array(loss, what)).size != 1:
            raise InputError(
                f"Bandit takes one number, which is what its action cost; got {loss!r:.60}. "
                "If the whole loss is known, ol.RFTL learns far faster."
            )
        require_finite(paid.reshape(()), what)
        return Linear(np.zeros(self.K.layout.size), paid.item())

    def postpone(self) -> Probe | None:
        return self.state.probe

    def observe(self, loss: Loss, action: Array) -> None:
        """Move against the probe if it cost more than the last few did, and with it if less."""
        state, settling, paid = self.state, self.settling, loss.value(action)
        probe = settling.note if settling and settling.is_late else state.probe
        assert probe is not None
        surprise, seen = paid - state.baseline, state.seen + 1
        if seen > 1:
            surprise = surprise if abs(surprise) > ROUNDING * abs(paid) else 0.0
            # An outlier stays in the baseline, so the opening compares each cost with the last.
            change = None if state.last_cost is None else abs(paid - state.last_cost)
            verdict = resumed(state.guard, state.weight).judge(abs(surprise), change)
            state, surprise = state.replace(guard=verdict.guard), verdict.share * surprise
            if verdict.must_restart:
                blank = BanditState(seed=state.seed, total=0 * state.total, guard=state.guard)
                self.state = blank.replace(probe=state.probe)
                return
        baseline = state.baseline + surprise / min(seen, _BASELINE_MEMORY)
        state = state.replace(baseline=baseline, seen=seen, last_cost=paid)
        if seen > 1 and surprise:
            share, slope = 1 / min(seen, _MEMORY), surprise * probe.gain
            spread = hypot(sqrt(1 - share) * state.spread, sqrt(share) * surprise)
            weight = hypot(state.weight, slope)
            limit = _STRIDE * state.reach * weight / _rate(barrier_of(self.K.geometry), seen)
            state = state.replace(
                total=state.total + min(max(slope, -limit), limit) * probe.direction,
                weight=weight,
                spread=spread,
                reach=self._next_reach(surprise / spread * (1 if probe.is_long else -1)),
            )
        self.state = state

    def _next_reach(self, cost_of_length: float) -> float:
        """Probe less far while long probes cost more than short ones, as where losses curve."""
        reach, t = self.state.reach, self.state.seen + 1
        worth = min(barrier_of(self.K.geometry).dimension / (2 * reach * sqrt(t)), 1.0)
        reach *= exp(_REACH_RATE * (worth - cost_of_length) / sqrt(t + _MEMORY))
        return min(max(reach, _LEAST), _MOST)

    def parameters_moved(self) -> None:
        self.state = self.state.replace(near=None)


def _around_leader(state: BanditState, barrier: Barrier) -> Ellipsoid:
    eta = _rate(barrier, state.seen)
    return barrier.around_least(eta * state.total / (state.weight or 1.0), state.near)


def _rate(barrier: Barrier, seen: int) -> float:
    # A leader that leapt in the first rounds would drown the probes in its own changes.
    return min(_RATE * max(barrier.degree, 1) ** 0.25, sqrt(seen + 1) / _WARM_UP)
