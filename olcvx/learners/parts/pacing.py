"""The price of each budget, from what has been spent. It has no unit and no rate to set.

The price comes from a virtual queue (Neely, 2010). docs/theory.md has the formulas. The
constants were set by experiment, and the regret bound does not depend on them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import hypot, sqrt
from statistics import median_low
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq

from olcvx._util.arrays import Array, Mask
from olcvx.learners.parts.lengths import resumed
from olcvx.learners.parts.outliers import OPENING_ROUNDS, Guard
from olcvx.losses import LossSum
from olcvx.storage import State

# In rounds: the memories of the trend, the delay and the mean cost.
_TREND_MEMORY, _LAG_MEMORY, _COST_MEMORY = 5, 20, 50
# In round t the queue takes in this many times the overspend, over t plus this many rounds.
_REPAYMENT, _REPAYMENT_ROUNDS = 2.0, 20
# The queue's gain, and how far ahead it is extrapolated: in √rounds, and in delays.
_GAIN, _LEAD, _LEAD_PER_LAG = 0.7, 1.5, 2.0
# While no loss has had a slope, any small price moves a learner towards its budget.
_NO_SLOPE = 1e-20
# Until the guard has judged the opening rounds, their slopes count as at most this many medians.
_OPENING_SLOPE = 3.0
_STANDARD_ERRORS = 2.0

# The rounds within which an overspend, or a saving, is to be made good.
_HORIZON = 6
# The round in which the tolerance on the overspend reaches √(Σ c²).
_SETTLING_ROUNDS = 90
# The most that a correction adds to a price, in exchange rates; and the share that the queue keeps.
_LARGEST_CORRECTION, _KEPT_CORRECTION = 4.0, 0.1
# The accuracy of a corrected price, in exchange rates, and of its spend, in typical spends.
_PRICE_ACCURACY, _ACCURACY = 1e-3, 0.01


@dataclass(frozen=True, kw_only=True)
class Pacing(State):
    """Each array has a number for each budget. c is a spend less its budget, and h its gradient."""

    overspend: Array
    """Σ c, over `spends` rounds."""
    queue: Array
    trend: Array
    """The mean of the last few c."""
    swing: Array
    """√(Σ c²), as `slope` is √(Σ ‖h‖²), and `loss_slope` is that for the losses."""
    slope: Array
    loss_slope: float = 0.0
    lag: float = 0.0
    """How many rounds late the last few losses came."""
    spends: int = 0
    floors: list[LossSum] | None
    """Functions of x that Σ c is nowhere below; None once they have led to a warning."""
    units: Array | None = None
    """The unit of each entry of x in those norms, as K had it at the first spend."""
    guard: Guard | None = None
    origin: Array | None = None
    """The first action, at which the guard compares the opening losses."""
    mean_cost: Array | None = None
    """The mean of the last few priced losses, over `costs` rounds, if they are linear and late."""
    costs: int = 0
    is_hinted: bool = False
    """Whether the user has given this round a hint."""

    @classmethod
    def blank(cls, budgets: int, size: int) -> Self:
        names = "overspend", "queue", "trend", "swing", "slope"
        sums: dict[str, Any] = dict.fromkeys(names, np.zeros(budgets))
        return cls(stability=0.0, floors=[LossSum(size)] * budgets, **sums)

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        """This loaded state in a new declaration."""
        if fresh.overspend.size != self.overspend.size:
            return fresh
        units = None if self.units is None else np.where(is_new, learner.K.units, self.units)
        return self.replace(units=units, mean_cost=None, is_hinted=False)

    def after_spends(self, excess: Array, slopes: Array) -> Self:
        """Count a round's spends."""
        # The queue settles where the price is right. This also pays that off, or uses savings.
        repayment = _REPAYMENT * self.overspend / (self.spends + _REPAYMENT_ROUNDS)
        return self.replace(
            overspend=self.overspend + excess,
            queue=np.maximum(self.queue + excess + repayment, 0),
            trend=self.trend + (excess - self.trend) / min(self.spends + 1, _TREND_MEMORY),
            swing=np.hypot(self.swing, excess),
            slope=np.hypot(self.slope, slopes),
            spends=self.spends + 1,
        )

    def after_loss(self, slope: float, at_start: float, lag: int) -> Self:
        """Count the length of a loss's gradient, and how many rounds late the loss came."""
        guard, share, must_restart = resumed(self.guard, self.loss_slope).judge(slope, at_start)
        loss_slope = hypot(self.loss_slope, share * slope)
        return self.replace(
            loss_slope=guard.largest * sqrt(OPENING_ROUNDS) if must_restart else loss_slope,
            lag=self.lag + (lag - self.lag) / min(self.spends, _LAG_MEMORY),
            mean_cost=None if share < 1 else self.mean_cost,
            guard=guard,
        )

    def after_cost(self, cost: Array | None) -> Self:
        """Count the cost that the inner learner was charged, or None if it is of no use."""
        if cost is None or self.mean_cost is None:
            return self.replace(mean_cost=cost, costs=0 if cost is None else 1)
        mean = self.mean_cost + (cost - self.mean_cost) / min(self.costs + 1, _COST_MEMORY)
        return self.replace(mean_cost=mean, costs=self.costs + 1)

    def awaited_cost(self, tickets: int) -> Array | None:
        """A guess at the sum of the awaited losses (Flaspohler and others, 2021)."""
        if self.mean_cost is None or not (count := min(tickets, self.lag)):
            return None
        return count * self.mean_cost

    @property
    def is_opening(self) -> bool:
        return self.guard is None or self.guard.opening is not None

    @property
    def exchange_rates(self) -> Array:
        """What a unit of each spend is worth in loss, by the lengths of their gradients."""
        loss_slope = self.loss_slope or _NO_SLOPE
        if opening := self.guard and self.guard.opening:
            loss_slope = min(loss_slope, _OPENING_SLOPE * sqrt(self.spends) * median_low(opening))
        return loss_slope / np.where(self.slope > 0, self.slope, np.inf)

    @property
    def gains(self) -> Array:
        """The price for each unit in the queue."""
        damping = 1 + self.lag / sqrt(self.spends or 1)
        return _GAIN / damping * self.exchange_rates / np.where(self.swing > 0, self.swing, np.inf)

    @property
    def prices(self) -> Array:
        # A learner adds prices up, so it would oscillate unless the queue were extrapolated.
        lead = _LEAD * sqrt(self.spends) + _LEAD_PER_LAG * self.lag
        return self.gains * np.maximum(self.queue + lead * self.trend, 0)

    @property
    def noise(self) -> Array:
        """How much of the overspend the spends' own variance could explain."""
        variation = np.maximum(self.swing**2 - self.overspend**2 / self.spends, 0)
        return _STANDARD_ERRORS * np.sqrt(variation)

    def expected(self, action: Array) -> Array:
        """The action's c in a round with the mean spends so far."""
        assert self.floors is not None
        return np.array([floor.value(action) for floor in self.floors]) / self.spends

    def allowance(self, awaited: list[Array]) -> tuple[Array, Array]:
        """The c that would soon make good the overspend, and the tolerance around that.

        `awaited` are the actions whose spends have not come. The tolerance grows until the queue
        has taken over.
        """
        owed = len(awaited) * self.expected(np.mean(awaited, axis=0)) if awaited else 0.0
        tolerance = self.swing * (self.spends / _SETTLING_ROUNDS) ** 2
        return -(self.overspend + owed) / _HORIZON, tolerance / _HORIZON

    def corrected(
        self, awaited: list[Array], played: Array, response: Callable[[tuple[float, ...]], Array]
    ) -> Array:
        """The prices nearest the queue's at which the next action keeps to the allowance.

        `response(prices)` is the action to which these prices lead.
        """
        prices, response = self.prices, cache(response)
        if self.floors is None:
            return prices
        allowance, tolerance = self.allowance(awaited)
        if (np.abs(self.expected(played) - allowance) < tolerance / 2).all():
            return prices  # the next action will be near this one
        for i in np.flatnonzero(self.slope).tolist():

            def excess(price: float, i: int = i) -> float:
                return self.expected(response((*prices[:i], price, *prices[i + 1 :])))[i]

            start = excess(prices[i])
            target = np.clip(start, allowance[i] - tolerance[i], allowance[i] + tolerance[i])
            if target != start:
                prices[i] = self._price_for(target, i, prices[i], excess)
        return prices

    def _price_for(
        self, target: float, i: int, price: float, excess: Callable[[float], float]
    ) -> float:
        rate, is_over = self.exchange_rates[i], excess(price) > target
        end = price + _LARGEST_CORRECTION * rate if is_over else 0.0
        accuracy = _ACCURACY * self.swing[i] / sqrt(self.spends)
        if is_over and target < excess(end) < 0:  # it saves all that it can, so do not wind up
            target = min(excess(end) + 2 * accuracy, excess(price))
        elif (excess(end) > target) == is_over:
            return end

        def miss(price: float) -> float:
            return 0.0 if abs(gap := excess(price) - target) <= accuracy else gap

        return brentq(miss, price, end, xtol=_PRICE_ACCURACY * rate)

    def after_charging(self, prices: Array) -> Self:
        """Move the queue part of the way to corrected prices, as in back-calculation."""
        correction = (prices - self.prices) / np.where(self.gains > 0, self.gains, np.inf)
        return self.replace(queue=np.maximum(self.queue + _KEPT_CORRECTION * correction, 0))
