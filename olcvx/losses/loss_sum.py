"""The sum of many losses, kept as a summary where their kind allows one."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from olcvx._util.arrays import Array
from olcvx.expressions.atoms import dense
from olcvx.losses.base import Combination, Loss, Weighted
from olcvx.losses.rows import Logistic, LogWealth, RowLoss, Rows, Squared
from olcvx.losses.softmax import Softmax
from olcvx.sets.action_set import ActionSet

# Up to this many entries in x, a dense square matrix over them is cheap to keep and to factor.
DENSE_LIMIT = 500
# The first state files have a field for each of these kinds.
_FIELDS = {"squared": Squared, "logistic": Logistic, "log_wealth": LogWealth}


class LossSum:
    """cost·x + constant + count·‖x − mean‖² + ‖Ax − y‖² + the other losses + the penalties.

    A sum never changes: `plus` returns a new one. Linear and squared losses take constant memory,
    except that `Squared` rows longer than DENSE_LIMIT are kept as they are, sparse or dense.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.cost = self.mean = np.zeros(size)
        self.constant = 0.0
        self.count: float = 0
        self.penalties: dict[Any, float] = {}
        # Rows [a, y] with the same sum of squares as the squared losses that were folded in.
        self._factor = np.zeros((0, size + 1))
        self._pending: tuple[Weighted, ...] = ()
        self._pending_rows = 0
        # Sums share this list, and each owns its first `_kept` entries.
        self._others: list[Weighted] = []
        self._kept = 0
        self._stacks: tuple[list[Any], list[Weighted]] | None = None

    def plus(self, loss: Loss, *, summarize: bool = False) -> "LossSum":
        """With `summarize`, time is spent now to enter an expression as built-in losses."""
        return (Combination(loss._broken_down_()) if summarize else loss).added_to(self, 1.0)

    def plus_linear(self, cost: Array, constant: float) -> Self:
        return self._with(cost=self.cost + cost, constant=self.constant + constant)

    def plus_distance(self, centre: Array, weight: float, constant: float = 0.0) -> Self:
        """Add weight·‖x − centre‖² by Welford's update, which stays exact far from the origin."""
        away, count = centre - self.mean, self.count + weight
        constant += self.constant + float(away.dot(away)) * weight * self.count / count
        return self._with(count=count, mean=self.mean + away * (weight / count), constant=constant)

    def plus_squares(self, loss: RowLoss, weight: float) -> Self:
        if self.size > DENSE_LIMIT:
            return self.plus_kept(loss, weight)
        pending, rows = (*self._pending, (weight, loss)), self._pending_rows + loss.count(self.size)
        if rows <= self.size + 16:
            return self._with(_pending=pending, _pending_rows=rows)
        new = loss.stacked(list(pending), self.size)
        table = np.column_stack([dense(new.row), -new.shift]) * new.weights[:, None] ** 0.5
        factor = np.linalg.qr(np.vstack([self._factor, table]), "r")
        return self._with(_factor=factor, _pending=(), _pending_rows=0)

    def plus_penalty(self, penalty: Loss, weight: float) -> Self:
        count = self.penalties.get(penalty, 0) + weight
        return self._with(penalties=self.penalties | {penalty: count})

    def plus_kept(self, loss: Loss, weight: float) -> Self:
        others = self._others if len(self._others) == self._kept else self.others
        others.append((weight, loss))
        return self._with(_others=others, _kept=self._kept + 1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_others": self.others}  # the rest belong to later sums

    def summarized(self) -> "LossSum":
        """The same sum, as if each loss had been added with `summarize`."""
        rest = Combination([entry for entry in self.others if entry[1]._stack_key_() is None])
        if not rest.parts:
            return self
        rows = [entry for entry in self.others if entry[1]._stack_key_() is not None]
        return self._with(_others=rows, _kept=len(rows)).plus(rest, summarize=True)

    def _with(self, **changes: Any) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {**self.__dict__, **changes, "_stacks": None}
        return twin

    @property
    def has_rows(self) -> bool:
        return bool(self._pending) or len(self._factor) > 0

    @property
    def others(self) -> list[Weighted]:
        return self._others[: self._kept]

    @property
    def has_others(self) -> bool:
        return self._kept > 0

    @property
    def is_linear(self) -> bool:
        return not (self.count or self.has_rows or self.has_others or self.penalties)

    def stacks(self) -> tuple[list[Any], list[Weighted]]:
        """The squares and the other losses: those that stack, joined by kind, and the rest."""
        if self._stacks is None:
            A, y = self._factor[:, :-1], self._factor[:, -1]
            folded = [(1.0, Rows("square", A, -y, 0 * y, 0 * y + 1))] if y.size else []
            self._stacks = self._stacked([*folded, *self._pending, *self.others])
        return self._stacks

    def _stacked(self, losses: Iterable[Weighted]) -> tuple[list[Any], list[Weighted]]:
        groups: dict[Hashable, list[Any]] = defaultdict(list)
        for entry in losses:
            groups[entry[1]._stack_key_()].append(entry)
        rest: dict[int, Weighted] = {}
        for weight, loss in groups.pop(None, []):  # one object may be given in many rounds
            rest[id(loss)] = weight + rest.get(id(loss), (0.0,))[0], loss
        stacks = [group[0][1].stacked(group, self.size) for group in groups.values()]
        others = [(1.0, stack) for stack in stacks if not stack._has_hessian_]
        return [stack for stack in stacks if stack._has_hessian_], [*others, *rest.values()]

    def value(self, x: Array) -> float:
        stacks, rest = self.stacks()
        total = self.cost @ x + self.constant + self.count * np.sum((x - self.mean) ** 2)
        total += sum(stack.value(x) for stack in stacks) + Combination(rest).value(x)
        return float(total + sum(n * penalty.value(x) for penalty, n in self.penalties.items()))

    def to_data(self) -> dict[str, Any]:
        """The sum as arrays and numbers, but for the losses that are expressions or code."""
        stacks, rest = self._stacked([*self._pending, *self.others])
        return {name: getattr(self, name) for name in ("cost", "constant", "count", "mean")} | {
            "factor": self._factor,
            "penalties": list(self.penalties.items()),
            "stacks": [stack.to_data() for stack in stacks],
            "others": [loss for _, loss in rest],
            "weights": [weight for weight, _ in rest],
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], K: ActionSet) -> "LossSum":
        total = cls(K.layout.size)
        vars(total).update({name: data[name] for name in ("cost", "constant", "count", "mean")})
        vars(total).update(_factor=data["factor"], penalties=dict(data["penalties"]))
        losses: list[Loss] = [
            Softmax.from_data(*parts) if name == "softmax" else Rows(name, *parts)
            for name, *parts in data.get("stacks", [])
        ]
        for name, kind in _FIELDS.items():
            losses += [kind(*row) for row in zip(*data.get(name, []), strict=True)]
        weights = [1.0] * len(losses) + data.get("weights", [1.0] * len(data["others"]))
        stored = Combination(zip(weights, [*losses, *data["others"]], strict=True))
        return total.plus(stored, summarize=True)
