"""Budgets as they are declared, and each round's spends as they are given."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions import trees
from olcvx.learners.parts.protocol import Protocol
from olcvx.losses import Linear, Loss
from olcvx.losses.labels import as_pandas, is_pandas, rows_of


class Budgets(NamedTuple):
    """One budget, or a list or dict of several. Each is a number or a Parameter."""

    given: list[Any]
    names: list[Any] | None
    is_list: bool

    @classmethod
    def declared(cls, budget: Any) -> Self:
        names, budget = None, as_pandas(budget)
        if isinstance(budget, Mapping) or (is_pandas(budget) and budget.ndim == 1):
            names, budget = list(budget.keys()), [each for _, each in budget.items()]
        if isinstance(budget, cp.Expression):
            return cls([budget], names, budget.ndim > 0)
        is_list = np.iterable(budget) and not isinstance(budget, str) and not is_pandas(budget)
        return cls(list(budget) if is_list else [budget], names, is_list)

    def values(self) -> Array:
        """The budgets, at their Parameters' present values."""
        values = np.array([number for each in self.given for number in _numbers_in(each)])
        is_misnamed = self.names is not None and len(self.names) != values.size
        if not values.size or not np.isfinite(values).all() or is_misnamed:
            given = self.given if self.is_list else self.given[0]
            raise DeclarationError(
                f"budget must be a finite number, a Parameter, or several; got {given!r:.60}."
            )
        return values

    def described(self) -> str:
        """What a saved state must match. A Parameter may have any value."""
        is_fixed = [not isinstance(each, cp.Expression) for each in self.given]
        pairs = zip(self.given, is_fixed, strict=True)
        return ", ".join(f"{float(each):.12g}" if fixed else "a Parameter" for each, fixed in pairs)

    def shaped(self, numbers: Array) -> Any:
        """A number for each budget, in the form in which the budgets were given."""
        if self.names is not None:
            return dict(zip(self.names, numbers.tolist(), strict=True))
        return numbers.copy() if self.is_list else float(numbers[0])

    def excesses(
        self, spend: Any, values: Array, reader: Protocol, ticket: int | None
    ) -> list[Loss]:
        """Each of a round's spends, read as a loss, less its budget."""
        excesses: list[Loss] = []
        for i, given in enumerate(self._listed(spend, values.size)):
            try:
                read = reader.read_for(given, ticket)._without_penalty_()
            except InputError as error:
                key = i if self.names is None else self.names[i]
                what = f"spend[{key!r}]" if self.is_list else "The spend"
                cause = str(error).removeprefix(f"Round {reader.book.rounds + 1}: ")
                cause = (
                    cause.replace("The loss", what) if "The loss" in cause else f"{what}: {cause}"
                )
                if isinstance(given, Real):
                    cause += " A spend is a function of x, such as prices, and not the sum paid."
                raise InputError(cause) from None
            if linear := read._dense_linear_():
                excesses.append(Linear(linear.cost, linear.constant - values[i]))
            else:
                excesses.append(read + Linear(np.zeros(reader.learner.K.layout.size), -values[i]))
        return excesses

    def _listed(self, spend: Any, count: int) -> list[Any]:
        if spend is None:
            raise InputError(
                "The spend is missing. Give update(loss, spend=...), or play(..., spends=...)."
            )
        if self.names is not None and is_pandas(spend := as_pandas(spend)):
            spend = dict(zip(spend.index, rows_of(spend), strict=True))
        if self.names is not None and isinstance(spend, Mapping):
            if set(spend) != set(self.names):
                raise InputError(f"spend names {list(spend)}, but the budgets are {self.names}.")
            spend = [spend[name] for name in self.names]
        is_one = isinstance(spend, Loss | cp.Expression | Mapping) or not np.iterable(spend)
        listed = list(rows_of(spend)) if self.is_list and not is_one else [spend]
        if (found := sum(each is not None for each in listed)) != count or len(listed) != count:
            raise InputError(f"spend must list one spend for each of {count} budgets; got {found}.")
        return listed


def _numbers_in(budget: Any) -> list[float]:
    """A budget's present values; NaN for what is no budget."""
    if isinstance(budget, cp.Expression) and not budget.variables():
        return np.ravel(trees.snapshot(budget).value).tolist()
    number = budget.item() if isinstance(budget, np.ndarray) and budget.ndim == 0 else budget
    return [float(number) if isinstance(number, Real) else np.nan]
