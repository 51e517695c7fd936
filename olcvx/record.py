"""What `play` writes down in each round."""

from math import nan

from olcvx.layout import Array
from olcvx.learners.base import Learner
from olcvx.loss_sum import LossSum
from olcvx.losses import Loss


class Record:
    """The rounds of one game, as flat vectors and plain numbers."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.start = learner._snapshot()
        self.rounds = 0
        self.total = LossSum(learner.K.layout.size)
        self.actions: list[Array] = []
        self.functions: list[Loss] = []
        self.paid: list[float] = []
        # The learner's proved bound after each round, as stability + weight·size(u).
        self.stability: list[float] = []
        self.weights: list[float] = []
        self._first_version = 0

    def add(self, action: Array, loss: Loss) -> None:
        learner = self.learner
        if not self.rounds:
            self._first_version = learner.K._geometry.version
        self.rounds += 1
        self.total = self.total.plus(loss)
        self.actions.append(action)
        self.functions.append(loss)
        self.paid.append(loss.value(action) + learner._fee)
        self.stability.append(nan if learner._stability is None else learner._stability)
        self.weights.append(learner._weight)

    @property
    def set_moved(self) -> bool:
        return self.learner.K._geometry.version != self._first_version
