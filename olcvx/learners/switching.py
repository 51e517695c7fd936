"""A price or a limit on moving from one action to the next, for any learner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import hypot, inf, sqrt
from typing import Any, Self

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx._util.checks import positive_number
from olcvx.errors import DeclarationError, EmptySetError
from olcvx.expressions import trees
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.draws import require_continuous
from olcvx.learners.parts.inputs import finite_value, flat_in_order, starting_point
from olcvx.learners.parts.lengths import ROUNDING
from olcvx.learners.parts.protocol import before_acting, stays_in_K
from olcvx.learners.parts.records import Objective
from olcvx.learners.parts.regularized import played_objective
from olcvx.learners.parts.wrapper import Wrapper
from olcvx.losses import ExpressionLoss, Loss, in_action
from olcvx.regularizers import euclidean
from olcvx.sets.action_set import ActionSet
from olcvx.storage import State
from olcvx.storage.stateful import optional

# A shortfall within this many standard errors of 0 is taken for noise.
_STANDARD_ERRORS = 2.4
# One round's lag counts for at most this many times the root of the earlier ones' squares.
_LARGEST_LAG = 3.0


@dataclass(frozen=True, kw_only=True)
class SwitchingState(State):
    """`stability` is what this learner has paid beyond what the one that it follows would have."""

    held: Array | None
    """Where the next move starts."""
    shortfall: float = 0.0
    """What lagging has cost since this learner last caught up, less the fees paid since then."""
    scatter: float = 0.0
    """The root of the squares of each round's part in that."""
    catch_up_fees: float = 0.0

    def after_lagging(self, loss: float, gap_fee: float) -> Self:
        """Count a round that lost this much to an action that it would cost `gap_fee` to reach."""
        most = max(gap_fee, _LARGEST_LAG * self.scatter)
        loss = min(max(loss, -most), most)
        return self.replace(shortfall=self.shortfall + loss, scatter=hypot(self.scatter, loss))

    def should_catch_up(self, fee: float) -> bool:
        """Whether lagging has cost more than this move would, and more than noise explains.

        It is the break-even rule of ski rental (Karlin, Manasse, Rudolph and Sleator, 1988). The
        threshold rises with each use, or a learner that never settles would be chased for ever.
        """
        threshold = sqrt(fee * (fee + self.catch_up_fees))
        return self.shortfall > max(threshold, _STANDARD_ERRORS * self.scatter)

    def after_moving(self, action: Array, fee: float, has_caught_up: bool) -> Self:
        if has_caught_up and self.shortfall > 0:
            fees = self.catch_up_fees + fee
            return self.replace(held=action, shortfall=0.0, scatter=0.0, catch_up_fees=fees)
        return self.replace(held=action, shortfall=self.shortfall - fee)


class Switching(Wrapper):
    """Follows another learner, but pays for each move, or may move only so far.

        x_t minimizes  F_t(x) + cost·‖x − x_{t−1}‖  over K,  subject to ‖x − x_{t−1}‖ ≤ limit

    F_t is what `learner` itself minimizes in round t, in the unit of the losses. That learner
    sees every loss and goes on as it would alone; do not update it yourself. Once lagging behind
    it has cost more than catching up would, this learner catches up, as far as the limit allows.
    Under a price, a learner with no such F_t, as `FTL` or an `Ensemble`, is followed by that rule
    alone, so give one that settles. `Run.losses`, the regret and the bound include what moving
    cost. A fixed comparator never moves, and pays nothing for it.

    Args:
        learner: The learner to follow.
        cost: The price of a move of length 1; or an array shaped like x, with a price for each
            entry; or a function that makes a convex CVXPY expression from the move, a flat vector.
        limit: The longest move allowed in one round.
        norm: The p of the norm that measures moves. With 1, a move's length is its turnover.
        start: The action held before the first round. Left out, the first action is free.
        drift: A function `(action, loss) -> holdings`, for where an action has drifted to by the
            end of its round, as a portfolio does: for `LogWealth` it is
            `lambda x, loss: x * loss.vector / (x @ loss.vector)`. `predict(holdings)` says the
            same for one round, and is the only way after `defer`, which has no loss to go by.

    Raises:
        DeclarationError: There is neither a cost nor a limit, or one of the options is not valid.

    >>> import olcvx as ol
    >>> learner = ol.Switching(ol.RFTL(ol.simplex(2), ol.entropy, eta=10), limit=0.2)
    >>> learner.update([1, 0])
    >>> learner.predict().round(4)
    array([0.4, 0.6])
    """

    state: SwitchingState
    not_saved = ("_norm", "_limit", "_moves", "_price", "_drift", "_stepper")

    def __init__(
        self,
        learner: Learner,
        *,
        cost: Any = None,
        limit: float | None = None,
        norm: float = 1,
        start: Action | None = None,
        drift: Callable[[Action, Loss], Action] | None = None,
    ) -> None:
        super().__init__(learner)
        require_continuous(
            self.K,
            "Switching",
            "a draw moves by more than its mean. Leave Switching out, since a draw is kept "
            "while it can be, or limit cp.norm1(x - last) in K, with a Parameter.",
        )
        if cost is None and limit is None:
            raise DeclarationError("Switching needs a cost, a limit, or both.")
        if norm not in ("inf", inf) and positive_number(norm, "norm") < 1:
            raise DeclarationError(f"norm must be at least 1; got {norm}.")
        if drift is not None and not callable(drift):
            raise DeclarationError("drift must be a function (action, loss) -> holdings.")
        self._norm, self._drift = float(norm), drift
        self._limit = None if limit is None else positive_number(limit, "limit")
        self._moves = ActionSet(cp.Variable(self.K.layout.size, name="move"))
        self._price = None if cost is None else self._read_cost(cost)
        held = None if start is None else starting_point(self.K, start)
        self.state = SwitchingState(held=held, stability=0.0)
        self._stepper  # noqa: B018  (so that a missing cone fails now)

    def _read_cost(self, cost: Any) -> ExpressionLoss:
        move = self._moves.x
        if callable(cost):
            term = cost(move)
        elif np.ndim(cost) == 0 and not isinstance(cost, dict):
            term = positive_number(cost, "cost", or_zero=True) * cp.norm(move, self._norm)
        else:
            prices = self.K.layout.flatten(cost, "cost")
            if (prices < 0).any():
                raise DeclarationError(f"cost must not be negative; it has {prices.min():g}.")
            term = cp.norm(cp.multiply(prices, move), self._norm)
        price = in_action(self._moves, term, "The switching cost")
        if isinstance(term, cp.Expression) and (parameters := term.parameters()):
            raise DeclarationError(
                f"The switching cost is fixed when the learner is made, so it cannot follow the "
                f"parameter {parameters[0].name()}. Use its .value."
            )
        if price.value(np.zeros(self.K.layout.size)) != 0:
            raise DeclarationError(
                f"The switching cost must be 0 for no move: {trees.describe(price.term)}."
            )
        return price

    def declared_parts(self) -> dict[str, Any]:
        cost = None if self._price is None else self._price.term
        return {"the moves": self._moves, "cost": cost, "limit": self._limit, "norm": self._norm}

    @cached_property
    def _stepper(self) -> "_StepFromHoldings":
        own = None if played_objective(self.inner) is None else self.geometry
        solver = None if self.geometry is None else self.geometry.solver
        is_weighed = own is not None or optional(self.inner, "expected_loss")
        price = (self._price.term, self._moves.x) if self._price and is_weighed else None
        return _StepFromHoldings(self.K, own, solver, price, self._limit, self._norm)

    def __getstate__(self) -> dict[str, Any]:
        # Copies must not share the Parameter that holds the last action.
        return {name: value for name, value in vars(self).items() if name != "_stepper"}

    def predict(
        self, holdings: Action | None = None, *, labels: bool = False, **context: Any
    ) -> Action:
        """This round's action. `holdings` is where the last one has drifted to, in K or not."""
        return super().predict(labels=labels, holdings=holdings, **context)

    @before_acting("holdings")
    def _hold(self, holdings: Action) -> None:
        held = flat_in_order(self.K, holdings, self.protocol.labels, "The holdings")
        self.state = self.state.replace(held=held)

    @stays_in_K
    def next_action(self) -> Array:
        """The followed learner's step with the price and the limit on it, or a move to catch up."""
        wanted, held, limit = self.inner.protocol.flat_action(), self.state.held, self._limit or inf
        if held is None:
            return wanted
        distance = self._length(wanted - held)
        if distance == 0 or (self._price is None and distance <= limit):
            return wanted
        point = self._step(held, wanted)
        if (room := limit - self._length(point - held)) <= 0:  # a solver may overstep a little
            return held + (point - held) * (limit / (limit - room))
        if self.state.should_catch_up(self._fee(gap := wanted - point)):
            return wanted if self._length(gap) <= room else point + gap * (room / self._length(gap))
        return point

    def _step(self, held: Array, wanted: Array) -> Array:
        objective = played_objective(self.inner)
        if self._price is not None and (expected := optional(self.inner, "expected_loss")):
            objective = expected()  # a learner that forecasts weighs the fee against that
        if objective is None and self._price is not None:
            if self.K.contains(self.K.layout.unflatten(held)):
                return held
            wanted = held  # the nearest point of K, since what is held may have left it
        return self._stepper.step(held, objective or Objective(-wanted, 1.0))

    def _length(self, move: Array) -> float:
        return float(np.linalg.norm(move, self._norm))

    def _fee(self, move: Array) -> float:
        return 0.0 if self._price is None else self._price.value(move)

    def fee_for(self, action: Array) -> float:
        return 0.0 if self.state.held is None else self._fee(action - self.state.held)

    def postpone(self) -> int:
        self._end_round()
        return super().postpone()

    def observe(self, loss: Loss, action: Array) -> None:
        """Pass the loss on, and count what was paid beyond the learner followed."""
        settling, paid = self.round_in_hand, finite_value(loss, action)
        if not settling.is_late:
            self._end_round()
        alone = self.pass_on(loss)
        lag = paid - alone.loss.value(alone.action)
        self.add_to_bound(lag + settling.fee - alone.fee)
        if self._price is not None and abs(lag) > ROUNDING * abs(paid):
            self.state = self.state.after_lagging(lag, self._fee(alone.action - action))
        if self._drift is not None and not settling.is_late:
            self._hold(self._drift(self.K.layout.unflatten(action), loss._without_penalty_()))

    def _end_round(self) -> None:
        _, action, _, fee, *_ = self.round_in_hand
        has_caught_up = np.array_equal(action, self.inner.protocol.played)  # type: ignore[arg-type]
        self.state = self.state.after_moving(action, fee, has_caught_up)


class _StepFromHoldings:
    """The followed learner's geometry, with what is held in it as a Parameter."""

    def __init__(
        self,
        K: ActionSet,
        own: Geometry | None,
        solver: str | None,
        price: tuple[cp.Expression, cp.Variable] | None,
        limit: float | None,
        norm: float,
    ) -> None:
        self._limit = limit
        self._held = cp.Parameter(K.layout.size, name="last_action", value=np.zeros(K.layout.size))
        self._count = cp.Parameter(nonneg=True, name="count", value=1.0)
        move = K.layout.vector() - self._held
        terms = [] if price is None else trees.substitute([price[0]], [(price[1], move)])
        if own is not None and own.penalty is not None:
            terms.append(self._count * own.penalty)
        if limit is not None:
            K = K.where(cp.norm(move, norm) <= limit)
        penalty = sum(terms[1:], terms[0]) if terms else None
        self._geometry = Geometry(K, euclidean if own is None else own.R, solver, penalty=penalty)

    def step(self, held: Array, objective: Objective) -> Array:
        cost, weight, self._count.value, metric = objective
        self._held.value = held
        try:
            return self._geometry.step(cost, weight=weight, metric=metric).point
        except EmptySetError:
            raise EmptySetError(
                f"No point of K lies within limit={self._limit} of what is held. Change K's "
                "Parameters in smaller steps, or raise the limit."
            ) from None
