"""A sum of losses with its rows stacked into matrices, for the methods that minimize it."""

import copy
from typing import Any

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.losses.base import balanced_sum
from olcvx.losses.loss_sum import DENSE_LIMIT, LossSum
from olcvx.losses.sparse_vector import gram


class RoundedKinks:
    """A kink is the largest slope·score over its slopes. Here each slope also pays for leaving
    its anchor, (slope − anchor)² / (2·sharpness), which makes the sum smooth."""

    def __init__(self, kinks: Any, anchors: Array, sharpness: float) -> None:
        self._kinks, self._anchors, self._sharpness = kinks, anchors, sharpness
        self._diagonal = sharpness * kinks.weights @ kinks.row**2

    def scores_and_slopes(self, x: Array) -> tuple[Array, Array]:
        scores, q = self._kinks.row @ x + self._kinks.shift, self._kinks.quantiles
        return scores, np.clip(self._anchors + self._sharpness * scores, -q, 1 - q)

    def value(self, x: Array) -> float:
        scores, slopes = self.scores_and_slopes(x)
        paid = (slopes - self._anchors) ** 2 / (2 * self._sharpness)
        return float(self._kinks.weights @ (slopes * scores - paid))

    def gradient(self, x: Array) -> Array:
        return self._kinks.row.T @ (self._kinks.weights * self.scores_and_slopes(x)[1])

    def hessian(self, x: Array) -> Array:
        slopes, kinks = self.scores_and_slopes(x)[1], self._kinks
        curved = np.flatnonzero((slopes > -kinks.quantiles) & (slopes < 1 - kinks.quantiles))
        return gram(kinks.row[curved], self._sharpness * kinks.weights[curved])

    def diagonal(self, x: Array) -> Array:
        """The most that the Hessian's diagonal can be."""
        return self._diagonal


class SmoothSum:
    """The part of a sum that has two derivatives. Beside it are its `kinks` and the `rest`.

    Penalties and the constant are left out.
    """

    def __init__(self, total: LossSum) -> None:
        self.total = total
        stacks, self.rest = total.stacks()
        by_key = {stack._stack_key_(): stack for stack in stacks}
        self.kinks: Any = by_key.pop("kink", None)
        self.stacks = list(by_key.values())

    def value(self, x: Array) -> float:
        total = self.total
        value = total.cost @ x + sum(stack.value(x) for stack in self.stacks)
        return float(value + total.count * np.sum((x - total.mean) ** 2) if total.count else value)

    def gradient(self, x: Array) -> Array:
        total = self.total
        gradient = total.cost + 2 * total.count * (x - total.mean) if total.count else total.cost
        return sum((stack.gradient(x) for stack in self.stacks), gradient)

    def hessian(self, x: Array) -> Array:
        return sum((s.hessian(x) for s in self.stacks), 2.0 * self.total.count * np.eye(x.size))

    def diagonal(self, x: Array) -> Array:
        """The Hessian's diagonal."""
        return sum((s.diagonal(x) for s in self.stacks), np.full(x.size, 2.0 * self.total.count))

    def rounded(self, kinks: "RoundedKinks") -> "SmoothSum":
        """This sum, with these in place of its kinks."""
        twin = copy.copy(self)
        twin.stacks, twin.kinks = [*self.stacks, kinks], None
        return twin

    def natural_units(self, x: Array, given: Array) -> Array:
        """Sizes in which the entries weigh about alike; `given` where the losses say nothing."""
        weights = self.diagonal(x) ** 0.5
        if self.kinks and not weights.all():
            weights = (self.kinks.weights**2 @ self.kinks.row**2) ** 0.5
        if not weights.any() or self.total.size > DENSE_LIMIT:
            return given
        relative = weights * given
        return given * np.divide(relative.max(), relative, np.ones(x.size), where=relative > 0)

    def expression(self, x: cp.Expression) -> cp.Expression:
        """The sum with its kinks and the rest, in CVXPY."""
        total = self.total
        terms = [total.cost @ x, *(s.expression(x) for s in (*self.stacks, self.kinks) if s)]
        for weight, loss in self.rest:
            terms.append(loss.expression(x) if weight == 1 else weight * loss.expression(x))
        if total.count:
            terms.append(total.count * cp.sum_squares(x - total.mean))
        return balanced_sum(terms)
