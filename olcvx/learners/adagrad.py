"""Diagonal AdaGrad."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, ClassVar, Self

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx._util.checks import positive_number
from olcvx.expressions.layout import Action
from olcvx.geometry import extent
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.driver import LONGEST_REACH, REACH_SHARE, Driver, DriverState
from olcvx.learners.parts.metric import QuadraticSum
from olcvx.learners.parts.minimizer import Minimizer
from olcvx.learners.parts.rates import Rate
from olcvx.learners.parts.records import Objective
from olcvx.learners.parts.regularized import Hints, Regularized, begin
from olcvx.regularizers import euclidean
from olcvx.sets.action_set import ActionSet

# An entry that has had no gradient yet needs some curvature, or the step has no single answer.
_FLOOR = 1e-8
# An entry whose width is below this share of the greatest is one that K fixes.
_FIXED = 1e-9


@dataclass(frozen=True, kw_only=True)
class AdaGradState(DriverState):
    rates: Array
    """Each entry's η, or 0 where K has no limit."""
    reaches: Any = 0.0
    """Half of how far each entry has been from x_1, which a self-tuned η follows."""
    lengths: Array
    """The root of each entry's squared gradients."""
    metric: Array | None = None
    """H, where it has fallen behind `quadratic`."""
    quadratic: QuadraticSum
    """The rises of H, each around its step."""

    learned: ClassVar = (*DriverState.learned, "reaches", "lengths", "metric", "quadratic")

    def faded(self, factor: float) -> Self:
        metric = None if self.metric is None else factor * self.metric
        past = {"lengths": factor * self.lengths, "quadratic": self.quadratic.scaled(factor)}
        return super().faded(factor).replace(metric=metric, **past)

    def growth_since(self, start: Self, u: Array) -> float:
        return self.quadratic.rise_since(start.quadratic, u)

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        metric, lengths = learner.objective(self).metric, self.lengths
        metric, lengths = (np.where(is_new, np.median(v[~is_new]), v) for v in (metric, lengths))
        state = self.replace(rates=fresh.rates, metric=metric, lengths=lengths)
        return DriverState.adapted(state, learner, fresh, is_new)


class AdaGrad(Regularized):
    """Gradient descent with a rate for each entry (Duchi, Hazan and Singer, 2011).

        x_{t+1} minimizes  g_t·x + penalty(x) + ½ Σ_i H_i (x_i − x_{t,i})²  over K,
        where H_i = √(g_{1,i}² + … + g_{t,i}²) / η

    Entries that are rarely used keep a high rate, which suits sparse features.

    Args:
        K: The action set.
        eta: About how far an entry may move in its first step. Left out, it is K's width along
            that entry over √2, which minimizes the bound. Where K has no limit or grows, it
            follows how far the entry has moved.
        penalty: A convex term that is kept exact, and paid in each round, as for `RFTL`.
        lazy: Minimize all the past gradients and penalties, and not the last alone (FTRL-Proximal;
            McMahan, 2011). With an ℓ1 penalty, this leaves far more entries at zero.
        solver: A CVXPY solver to use for every step.
        hints: As for `RFTL`.
        prior: As for `RFTL`.
        forgetting: As for `RFTL`.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: An option or the penalty cannot be used.

    >>> import olcvx as ol
    >>> learner = ol.AdaGrad(ol.box([-1, -1], [1, 1]), eta=0.5)
    >>> learner.update([100, -0.01])
    >>> learner.predict().round(4)
    array([-0.5,  0.5])
    """

    def __init__(
        self,
        K: ActionSet,
        eta: float | None = None,
        *,
        penalty: Any = None,
        lazy: bool = False,
        solver: str | None = None,
        hints: Hints = None,
        prior: Action | None = None,
        forgetting: float = 1.0,
        seed: int | None = None,
    ) -> None:
        Learner.__init__(self, K, seed=seed)
        self.geometry = Geometry(K, euclidean, solver, penalty=penalty)
        self.geometry.prepare()
        eta, size = None if eta is None else positive_number(eta, "eta"), K.layout.size
        rates = np.full(size, eta) if eta else _rates_for(self.geometry)
        driver = Driver(
            Minimizer(self.geometry),
            "proximal",
            is_guarded=eta is None,
            is_projected=eta is None,
            has_reach=not rates.all(),
            options={"eta": eta, "lazy": bool(lazy) or None},
        )
        zeros, quadratic = np.zeros(size), QuadraticSum.zero(size)
        state = AdaGradState(
            rate=Rate(), total=zeros, rates=rates, lengths=zeros, quadratic=quadratic
        )
        begin(self, driver, state, hints=hints, prior=prior, forgetting=forgetting)

    def objective(self, state: AdaGradState) -> Objective:
        """The gradient, the penalty, and the distance from the step in the metric H."""
        metric = state.quadratic.metric if state.metric is None else state.metric
        return Objective(state.total, 0.0, state.count, metric)

    def advance(self, state: Any, gradient: Array) -> AdaGradState:
        """Raise each entry's curvature by its gradient, and step."""
        options, x, rates = self.protocol.driver.options, state.step.point, state.rates
        if not options["eta"]:
            distances = np.minimum(
                np.abs(x - self.geometry.centre.point), LONGEST_REACH * (state.reach or np.inf)
            )
            state = state.replace(reaches=np.maximum(state.reaches, REACH_SHARE * distances))
            if ((rates > 0) & (state.reaches > rates)).any():  # K has grown
                grown = np.maximum(_rates_for(self.geometry), state.reaches)
                state = state.replace(
                    rates=(rates := np.where(rates > 0, np.maximum(rates, grown), 0))
                )
            shared = (state.reach or 1.0) / sqrt(max(int((rates == 0).sum()), 1))
            rates = np.maximum(np.where(rates > 0, rates, shared), state.reaches)
        before, lengths = self.objective(state).metric, np.hypot(state.lengths, gradient)
        metric = np.maximum(lengths, _FLOOR * lengths.max()) / rates
        quadratic = state.quadratic.plus(np.maximum(metric - before, 0), x)
        state = state.replace(lengths=lengths, metric=metric, quadratic=quadratic)
        if options["lazy"]:
            return state.replace(total=state.total + gradient - (metric - before) * x)
        return state.replace(total=gradient - metric * x, count=0.0)

    def parameters_moved(self) -> None:
        """Forget the leader. Before the first round, also measure K again."""
        super().parameters_moved()
        if not (self.rounds or self.protocol.driver.options["eta"]):
            self.state = self.state.replace(rates=_rates_for(self.geometry))


def _rates_for(geometry: Geometry) -> Array:
    widths = extent.widths(geometry)
    rates = np.where(is_free := np.isinf(widths), 0.0, widths / sqrt(2))
    return np.where(is_free | (rates > _FIXED * rates.max()), rates, rates.max() or 1.0)
