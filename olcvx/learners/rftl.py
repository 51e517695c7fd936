"""Regularized follow the leader."""

from olcvx._util.arrays import Array
from olcvx.learners.parts.common_round import compiled_rule
from olcvx.learners.parts.driver import DriverState
from olcvx.learners.parts.records import Objective
from olcvx.learners.parts.regularized import Regularized


class RFTL(Regularized):
    """Regularized follow the leader: x_{t+1} minimizes η·(g_1 + … + g_t)·x + R(x) over K.

    Args:
        K: The action set.
        R: A convex CVXPY expression in `K.x`, or a function of x that makes one.
        eta: The learning rate: a number, a function of the round t = 1, 2, …, or None to let it
            tune itself. A self-tuned learner clips a loss that is far steeper than the rest.
        hints: A guess at each round's loss, which counts as already seen (Rakhlin and Sridharan,
            2013): "last" for the last gradient, a function of the round, or a sequence, in which
            None is no hint. One that is not linear stands for its gradient at the last action.
            The self-tuned rate falls only as far as the hints are wrong.
        penalty: A convex term in x that the learner and every comparator pay in each round. Leave
            it out of the losses. It is kept exact, so an ℓ1 penalty gives entries that are exactly
            zero (regularized dual averaging; Xiao, 2010).
        solver: A CVXPY solver to use for every step, in place of the fastest sound method.
        scale: What the self-tuned rate takes for max R − min R. Left out, it is estimated.
        prior: A linear cost that counts as seen before the first round.
        forgetting: A factor in (0, 1] on the past in each round. Below 1 there is no bound.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: R or the penalty is not convex, or an option cannot be used.
        EmptySetError: No point of K lies in R's domain.
        UnboundedError: K is unbounded, and R does not outgrow a linear cost.

    >>> import numpy as np
    >>> import olcvx as ol
    >>> learner = ol.RFTL(ol.simplex(2), ol.entropy, eta=np.log(3))
    >>> learner.update([1, 0])
    >>> learner.predict()
    array([0.25, 0.75])
    """

    def objective(self, state: DriverState) -> Objective:
        """The past losses, as linear ones, plus R / η."""
        return Objective(state.total, state.weight, state.count)

    @compiled_rule
    def advance(self, state: DriverState, gradient: Array) -> DriverState:
        """Add the gradient to the past losses."""
        return state.replace(total=state.total + gradient)
