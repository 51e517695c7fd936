"""Randomized weighted majority, over numbered actions or a finite class of hypotheses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from olcvx._util.draws import draw_index, settled_seed
from olcvx.errors import DeclarationError, InputError
from olcvx.learners.classics import MultiplicativeUpdates
from olcvx.learners.parts.driver import DriverState
from olcvx.learners.parts.rates import Eta
from olcvx.losses import Linear, Loss

Hypothesis = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class MajorityState(DriverState):
    seed: int
    draws: int = 0


class RandomizedWeightedMajority(MultiplicativeUpdates):
    """Draw action i of n with probability proportional to exp(−η·its past losses).

    `predict` gives the distribution, so the losses and regret of a `Run` are expected ones.

    Args:
        n: The number of actions.
        eta: The learning rate, as for `RFTL`.
        seed: Fixes the draws of `sample`.
        solver: A CVXPY solver to use for every step.

    Raises:
        DeclarationError: n is not a whole number above 0, or `eta` is not a positive rate.

    >>> learner = RandomizedWeightedMajority(3, eta=50, seed=0)
    >>> learner.update([1, 0, 1])
    >>> learner.predict().round(6), learner.sample()
    (array([0., 1., 0.]), 1)
    """

    def __init__(
        self, n: int, eta: Eta = None, seed: Any = None, *, solver: str | None = None
    ) -> None:
        super().__init__(n, eta, solver=solver)
        self.state = MajorityState(**vars(self.state), seed=settled_seed(seed))

    def sample(self) -> int:
        """An action from 0 to n − 1. Each call is a new draw from this round's distribution."""
        shares, state = self.protocol.flat_action(), self.state
        self.state = state.replace(draws=state.draws + 1)
        return draw_index(shares, state.seed, state.draws)

    @staticmethod
    def over(
        hypotheses: Iterable[Hypothesis],
        loss: Callable[[Any, Any], float] | None = None,
        *,
        eta: Eta = None,
        seed: Any = None,
    ) -> "HypothesisMajority":
        """Weighted majority over functions of an input. A round's loss is a pair (input, label).

        Hypothesis h pays `loss(h(input), label)`, which by default is 1 for a mistake.

        >>> thresholds = [lambda x, c=c: x > c for c in (1, 2, 3)]
        >>> learner = RandomizedWeightedMajority.over(thresholds, eta=50, seed=0)
        >>> learner.update((1.5, False))
        >>> learner.update((2.5, True))
        >>> learner.predict().round(6), learner.guess(2.2)
        (array([0., 1., 0.]), True)
        """
        return HypothesisMajority(hypotheses, loss, eta=eta, seed=seed)


class HypothesisMajority(RandomizedWeightedMajority):
    """What `RandomizedWeightedMajority.over` returns. Action i is `hypotheses[i]`."""

    not_saved = ("hypotheses", "_loss")

    def __init__(
        self,
        hypotheses: Iterable[Hypothesis],
        loss: Callable[[Any, Any], float] | None = None,
        *,
        eta: Eta = None,
        seed: Any = None,
    ) -> None:
        self.hypotheses = tuple(hypotheses) if isinstance(hypotheses, Iterable) else ()
        if not self.hypotheses or not all(map(callable, self.hypotheses)):
            raise DeclarationError(
                "hypotheses must be a list of one or more functions, each from an input to a "
                "prediction. For a fitted model, give its predict method."
            )
        if loss is not None and not callable(loss):
            raise DeclarationError(f"loss must be a function (prediction, label); got {loss!r}.")
        self._loss = loss or _mistake
        super().__init__(len(self.hypotheses), eta, seed)

    def guess(self, input: Any) -> Any:
        """What a newly drawn hypothesis predicts for this input."""
        return self.hypotheses[self.sample()](input)

    def read_loss(self, loss: Any) -> Loss:
        """Charge each hypothesis for its prediction on the example (input, label)."""
        try:
            input, label = loss
        except (TypeError, ValueError):
            raise InputError(
                f"Each round takes one example, as a pair (input, label); got {loss!r:.80}. "
                "To play many, give zip(inputs, labels)."
            ) from None
        # A model's predict method returns an array, even for one input.
        costs = [np.squeeze(self._loss(guess(input), label)) for guess in self.hypotheses]
        return Linear(self.K.layout.flatten(costs, "The list of the hypotheses' losses"))


def _mistake(prediction: Any, label: Any) -> float:
    return float(np.any(prediction != label))
