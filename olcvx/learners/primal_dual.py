"""Online mirror descent, and dual averaging."""

from typing import Any

from olcvx._util.arrays import Array
from olcvx.learners.parts.common_round import compiled_rule
from olcvx.learners.parts.driver import DriverState
from olcvx.learners.parts.rates import Eta
from olcvx.learners.parts.regularized import Hints, configure
from olcvx.learners.rftl import RFTL
from olcvx.sets.action_set import ActionSet


class PrimalDual(RFTL):
    """Online mirror descent: step against the gradient in the dual space, and project onto K.

        greedy:  ∇R(y_{t+1}) = ∇R(x_t) − η g_t        lazy:  ∇R(y_{t+1}) = ∇R(y_t) − η g_t

    x_{t+1} is the Bregman projection of y_{t+1}. When η falls, the greedy form also leans towards
    x_1, which keeps its regret bound for any R (dual stabilization; Fang and others, 2020).

    Args:
        K: The action set.
        R: The regularizer, which is the mirror map.
        eta: The learning rate. It and the options below `lazy` are as for `RFTL`.
        lazy: Whether to run dual averaging, which is RFTL, in place of the greedy form.
        solver: A CVXPY solver to use for every step.
        scale: What the self-tuned rate takes for max R − min R.
        forgetting: A factor in (0, 1] on the past in each round.
        hints: A guess at each round's loss.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: R is not convex, or an option cannot be used.

    >>> import olcvx as ol
    >>> greedy = ol.PrimalDual(ol.box(-1, 1), ol.euclidean, eta=1)
    >>> lazy = ol.PrimalDual(ol.box(-1, 1), ol.euclidean, eta=1, lazy=True)
    >>> for cost in (2, -1):
    ...     greedy.update(cost)
    ...     lazy.update(cost)
    >>> print(greedy.predict().round(4) + 0, lazy.predict().round(4))
    0.0 -1.0
    """

    def __init__(
        self,
        K: ActionSet,
        R: Any,
        eta: Eta = None,
        lazy: bool = False,
        *,
        solver: str | None = None,
        scale: float | None = None,
        forgetting: float = 1.0,
        hints: Hints = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(
            K, R, eta, solver=solver, scale=scale, forgetting=forgetting, hints=hints, seed=seed
        )
        configure(self, {"lazy": bool(lazy) or None}, form="lazy" if lazy else "greedy")

    @property
    def lazy(self) -> bool:
        """Whether this is dual averaging, and not mirror descent."""
        return self.protocol.driver.form == "lazy"

    @compiled_rule
    def advance(self, state: Any, gradient: Array) -> DriverState:
        """Step from y_t if lazy, and else from x_t. The total is −∇R(y) / η."""
        if self.lazy:
            return super().advance(state, gradient)
        dual_point = state.weight * state.step.gradient if state.weight else 0
        return state.replace(total=gradient - dual_point, level=0.0)
