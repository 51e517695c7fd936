"""Online Newton Step."""

from dataclasses import dataclass
from math import hypot, inf, sqrt
from typing import Any, ClassVar, Self

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx._util.checks import positive_number
from olcvx.errors import DeclarationError
from olcvx.expressions.layout import Action
from olcvx.geometry import extent
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.curvature import Curvature, curvature
from olcvx.learners.parts.driver import REACH_SHARE, Driver, DriverState, entered
from olcvx.learners.parts.metric import QuadraticSum
from olcvx.learners.parts.minimizer import Minimizer
from olcvx.learners.parts.rates import Rate
from olcvx.learners.parts.records import Objective
from olcvx.learners.parts.regularized import Hints, Regularized, begin
from olcvx.losses import gradient_of
from olcvx.regularizers import euclidean
from olcvx.sets.action_set import ActionSet

# Each round solves a problem with a dense matrix over the entries of x.
SIZE_LIMIT = 2_000


@dataclass(frozen=True, kw_only=True)
class NewtonState(DriverState):
    radius: float
    """How far K reaches from x_1; infinite if it has no limit."""
    last_reach: float = 0.0
    """The radius, or the reach in its place, that ε was last set by."""
    seen: int = 0
    length: float = 0.0
    """The root of the gradients' squared lengths."""
    ridge: QuadraticSum
    """The rises of ε, each around its step."""
    released: QuadraticSum | None = None
    """The falls of ε, each around the centre that the ridge then had."""
    hessian: QuadraticSum
    """The losses' quadratics, each around its action."""
    is_below: bool = True
    """Whether every round's quadratic is proved to lie below its loss."""

    learned: ClassVar = (
        *DriverState.learned,
        "last_reach",
        "seen",
        "length",
        "released",
        "ridge",
        "hessian",
        "is_below",
    )

    @property
    def present_ridge(self) -> tuple[float, Array]:
        """ε, and ε times the ridge's centre."""
        metric, moment, _ = self.ridge
        if self.released is not None:
            metric, moment = metric - self.released.metric, moment - self.released.moment
        return max(float(metric.max()), 0.0), moment

    def faded(self, factor: float) -> Self:
        sums = {name: getattr(self, name) for name in ("ridge", "released", "hessian")}
        past = {name: each and each.scaled(factor) for name, each in sums.items()}
        return super().faded(factor).replace(length=factor * self.length, **past)

    def growth_since(self, start: Self, u: Array) -> float:
        # Where the quadratics lie below the losses, the comparator has paid for them already.
        unpaid = 0.0 if self.is_below else self.hessian.rise_since(start.hessian, u)
        return self.ridge.rise_since(start.ridge, u) + unpaid

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        epsilon, moment = self.present_ridge
        ridge = QuadraticSum(np.full(moment.size, epsilon), moment, 0.0)
        state = self.replace(radius=fresh.radius, ridge=ridge, released=None, last_reach=0.0)
        return DriverState.adapted(state, learner, fresh, is_new)


class OnlineNewtonStep(Regularized):
    """For exp-concave losses, such as `LogWealth`, `Squared` and `Logistic`: regret O(n log T).

        x_{t+1} minimizes  Σ_s [g_s·x + β/2·(g_s·(x − x_s))²] + ε/2·‖x − x_1‖²  over K

    That is the Newton point A⁻¹b, projected onto K in the norm of A = εI + β Σ g gᵀ (Agarwal,
    Hazan, Kale and Schapire, 2006). The bound holds for any convex losses, and is tightest for
    those three kinds with `beta` left out. x may have up to 2,000 entries.

    Args:
        K: The action set.
        beta: β. Left out, it is found in each round from the loss's curvature over K.
        epsilon: ε. Left out, it rises to 1 / (β·radius²), but never past the weight of adaptive
            gradient descent, which the learner becomes on losses that do not curve.
        shrink: A factor on the Newton point, the δ of that paper. Unless it is 1 there is no bound.
        solver: A CVXPY solver to use for every step.
        hints: As for `RFTL`.
        prior: As for `RFTL`.
        forgetting: As for `RFTL`.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: x has too many entries, or an option cannot be used.

    >>> import olcvx as ol
    >>> learner = ol.OnlineNewtonStep(ol.box(-9, 9), epsilon=2)
    >>> for y in (1, 2, 5):
    ...     learner.update(ol.Squared(1, y))
    >>> print(learner.predict().round(4))  # ridge regression: (1 + 2 + 5) / (3 + 1)
    2.0
    """

    def __init__(
        self,
        K: ActionSet,
        *,
        beta: float | None = None,
        epsilon: float | None = None,
        shrink: float = 1.0,
        solver: str | None = None,
        hints: Hints = None,
        prior: Action | None = None,
        forgetting: float = 1.0,
        seed: int | None = None,
    ) -> None:
        Learner.__init__(self, K, seed=seed)
        if (size := K.layout.size) > SIZE_LIMIT:
            raise DeclarationError(
                f"Online Newton Step keeps a dense matrix, so x may have {SIZE_LIMIT:,} entries; "
                f"it has {size:,}. Use AdaGrad."
            )
        self.geometry = Geometry(K, euclidean, solver)
        self.geometry.prepare()
        options = {
            "beta": None if beta is None else positive_number(beta, "beta"),
            "epsilon": None if epsilon is None else positive_number(epsilon, "epsilon"),
            "shrink": None if positive_number(shrink, "shrink") == 1 else float(shrink),
        }
        radius = extent.radius(self.geometry)
        driver = Driver(
            Minimizer(self.geometry),
            "proximal",
            is_guarded=beta is None or epsilon is None,
            is_projected=shrink == 1,
            has_reach=epsilon is None and radius == inf,
            options=options,
        )
        ridge, hessian = QuadraticSum.zero(size), QuadraticSum.zero(size, size)
        state = NewtonState(
            rate=Rate(), total=np.zeros(size), radius=radius, ridge=ridge, hessian=hessian
        )
        begin(self, driver, state, hints=hints, prior=prior, forgetting=forgetting)
        if shrink != 1:
            self.protocol.give_up_bound()

    def objective(self, state: NewtonState) -> Objective:
        """The past gradients, their quadratics and the ridge."""
        shrink = self.protocol.driver.options["shrink"] or 1.0
        epsilon, moment = state.present_ridge
        cost = shrink * (state.total - state.hessian.moment - moment)
        return Objective(cost, 0.0, 0.0, state.hessian.metric + epsilon * np.eye(cost.size))

    def advance(self, state: Any, gradient: Array) -> NewtonState:
        """Add a quadratic that touches the loss at the action played."""
        if not gradient.any():
            return state
        options, played, x = self.protocol.driver.options, self.settling, state.step.point
        beta, is_proved = Curvature(options["beta"] or 0.0, False)
        if not options["beta"] and played and played.loss:
            slope = gradient_of(played.loss, played.action)
            beta, is_proved = curvature(self.geometry, played.loss, played.action, slope)
        length, root = hypot(state.length, float(np.linalg.norm(gradient))), sqrt(beta) * gradient
        reach, distance = state.reach, float(np.linalg.norm(x - self.geometry.centre.point))
        if state.radius < inf:  # K may have grown since it was measured
            reach = max(state.radius, state.last_reach, REACH_SHARE * distance)
        elif beta:  # steep features make the reach too short for the rest, which curvature protects
            reach *= sqrt(state.seen + 1)
        before, moment = state.present_ridge
        epsilon = options["epsilon"] or max(
            min(1 / (beta * reach**2) if beta else inf, length / reach),
            before * min((state.last_reach or reach) / reach, 1.0) ** 2,
        )
        if epsilon < before:
            # Taking a quadratic away lowers the objective at the step, and the bound pays for that.
            fall, centre = before - epsilon, moment / before
            released = (state.released or QuadraticSum.zero(x.size)).plus(
                np.full(x.size, fall), centre
            )
            state = entered(state.replace(released=released), fall * np.sum((x - centre) ** 2) / 2)
        return state.replace(
            total=state.total + gradient,
            length=length,
            last_reach=reach,
            seen=state.seen + 1,
            is_below=state.is_below and is_proved,
            hessian=state.hessian.plus(np.outer(root, root), played.action if played else x),
            ridge=state.ridge.plus(np.full(x.size, max(epsilon - before, 0.0)), x),
        )

    def parameters_moved(self) -> None:
        """Forget the leader. Before the first round, also measure K again."""
        super().parameters_moved()
        if not self.rounds:
            self.state = self.state.replace(radius=extent.radius(self.geometry))
