"""Two classic algorithms, each of which is one choice of K and R."""

from math import log

from olcvx.learners.parts.rates import Eta
from olcvx.learners.parts.regularized import configure
from olcvx.learners.primal_dual import PrimalDual
from olcvx.learners.rftl import RFTL
from olcvx.regularizers import entropy, euclidean
from olcvx.sets.action_set import ActionSet, simplex


class MultiplicativeUpdates(RFTL):
    """RFTL with entropy on the simplex: x is proportional to exp(−η·past losses).

    Args:
        n: The number of experts.
        eta: The learning rate, as for `RFTL`. Without it this is AdaHedge (de Rooij, van Erven,
            Grünwald and Koolen, 2014).
        solver: A CVXPY solver to use for every step.

    Raises:
        DeclarationError: n is not a whole number above 0, or `eta` is not a positive rate.

    >>> learner = MultiplicativeUpdates(2, eta=log(3))
    >>> learner.update([1, 0])
    >>> learner.predict().round(6)
    array([0.25, 0.75])
    """

    def __init__(self, n: int, eta: Eta = None, *, solver: str | None = None) -> None:
        K = simplex(n)
        scale = (log(n) or 1.0) if eta is None else None
        super().__init__(K, entropy, eta, solver=solver, scale=scale)


class GradientDescent(PrimalDual):
    """Online gradient descent (Zinkevich, 2003): x_{t+1} is the point of K nearest x_t − η_t g_t.

    Args:
        K: The action set.
        eta: A number, or a function of the round: 1/(αt) has logarithmic regret on α-strongly
            convex losses. Left out, it tunes itself as that of `PrimalDual` with ½‖x‖² does.
        lazy: Whether to play the point nearest −η_t·(g_1 + … + g_t) instead.
        solver: A CVXPY solver to use for every step.
        scale: As for `RFTL`.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: An option cannot be used.
        EmptySetError: K has no point.

    >>> import olcvx as ol
    >>> learner = GradientDescent(ol.ball(2), eta=1)
    >>> learner.update([3, 4])
    >>> learner.predict().round(4)
    array([-0.6, -0.8])
    """

    def __init__(
        self,
        K: ActionSet,
        eta: Eta = None,
        *,
        lazy: bool = False,
        solver: str | None = None,
        scale: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(K, euclidean, eta, lazy, solver=solver, scale=scale, seed=seed)
        configure(self, is_anchored=eta is None or bool(lazy))
