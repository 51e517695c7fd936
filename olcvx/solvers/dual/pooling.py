"""Entropy over many entries and few rows: solve for the totals of entries in the same rows.

Within each such pool, entropy shares the total out by a softmax of the costs.
"""

from collections.abc import Callable

import numpy as np

from olcvx._util.arrays import Array
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.dual.response import entropy_weights
from olcvx.solvers.engine import Engine, Found
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Curve, Terms

# Pooling has a cost of its own, which fewer entries than this do not repay.
_LEAST_SAVED = 20_000


def _even_weight(terms: Terms) -> float | None:
    """w, if the terms are w·Σ z ln z and a linear part."""
    weights = None if terms.kinks or terms.coupling is not None else entropy_weights(terms)
    return None if weights is None or np.ptp(weights) else float(weights[0])


class Pooled(Engine):
    def __init__(
        self, build: Callable[[Polyhedron, Terms], Engine], polyhedron: Polyhedron, terms: Terms
    ) -> None:
        own, self._seen = polyhedron, (terms, _even_weight(terms))
        is_open = not own.lower.any() and np.isinf(own.upper).all()
        if own.width < _LEAST_SAVED or self._seen[1] is None or not is_open:
            raise Unsuitable
        marks = np.random.default_rng(0).normal(size=own.b.size) @ own.A
        _, first, self._pool = np.unique(marks, return_index=True, return_inverse=True)
        A, ones = own.A[:, first], np.ones(first.size)
        if 2 * first.size + _LEAST_SAVED > own.width or (A[:, self._pool] != own.A).nnz:
            raise Unsuitable
        entropy = Curve("entropy", 0, np.arange(first.size), ones, ones, 0 * ones)
        self._terms = Terms(0 * ones, 0 * ones, curves=[entropy])
        self._inner = build(Polyhedron(0 * ones, np.inf * ones, A, own.b, own.equal), self._terms)
        self.why = self._inner.why

    def minimize(self, terms: Terms, cost: Array) -> Found | None:
        if terms is not self._seen[0]:
            self._seen = terms, _even_weight(terms)
        if (weight := self._seen[1]) is None:
            return None
        cost, pool = (cost + terms.linear) / weight, self._pool
        least = np.full(self._terms.linear.size, np.inf)
        np.minimum.at(least, pool, cost)
        s = least[pool] - cost
        z = np.exp(s)
        mass = np.bincount(pool, z)
        if (totals := self._inner.minimize(self._terms, least - np.log(mass))) is None:
            return None
        z *= (totals.z / mass)[pool]
        s += (totals.slopes - np.log(mass))[pool]
        slopes = weight * s + terms.linear
        value = float(z.dot(slopes) - weight * totals.z.sum()) + terms.constant
        return Found(z, slopes, weight * totals.gap, value)
