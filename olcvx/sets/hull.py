"""The point of a set that is nearest a target, as a mix of the answers of a linear oracle."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.linalg import qr_delete
from scipy.linalg.blas import dtrsv

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError
from olcvx.sets.oracle import NOT_LEAST

Lowest = Callable[[Array], Array | None]

_ROUNDING = 1e-15
# A vertex lies in the span of the others if it leaves it by less than this share of its length.
_DEPENDENT = 1e-11


def most_passes(size: int) -> int:
    """How often to call an oracle in this dimension. Only a curved set takes as many calls."""
    return 200 + 100 * size


class VertexMix:
    """Wolfe's algorithm (1976) for the least Σ (stretch·(x − target))², exact on a polytope.

    Each pass adds the vertex that is cheapest under the gradient, and drops those whose share
    falls to 0. The vertices stay affinely independent, and their factors serve the next target.

    >>> mix = VertexMix(np.array([1.0, 0, 0]))
    >>> _ = mix.approach(np.array([0.5, 1, -2]), lambda cost: np.eye(3)[cost.argmin()])
    >>> mix.shares, mix.point
    (array([0.25, 0.75]), array([0.25, 0.75, 0.  ]))
    """

    def __init__(self, vertex: Array, stretch: Array | float = 1.0) -> None:
        self.vertices = vertex[None]
        self.shares = np.ones(1)
        self._stretch = stretch

    @classmethod
    def of(cls, points: Array, shares: Array, stretch: Array | float = 1.0) -> Self:
        """A start from these shares of the points, or else from the first point."""
        first, *others = np.flatnonzero(shares).tolist() or [0]
        mix = cls(points[first], stretch)
        if kept := [other for other in others if mix._add(points[other])]:
            mix.shares = shares[[first, *kept]] / shares[[first, *kept]].sum()
        return mix

    def shares_among(self, points: Array) -> Array:
        """The share of each of these points, which include the vertices."""
        places = {point.tobytes(): place for place, point in enumerate(points)}
        chosen = [places[vertex.tobytes()] for vertex in self.vertices]
        return np.bincount(chosen, self.shares, len(points)).astype(float)

    @property
    def point(self) -> Array:
        return self.shares @ self.vertices

    def approach(self, target: Array, lowest: Lowest, *, slack: float = 1e-9) -> float | None:
        """Move to the nearest point, and return its gap. None if `lowest` declines, or no end is
        in sight. An answer may cost `slack` more than the least, as a share of its size."""
        self._settle(target)
        for _ in range(most_passes(target.size)):
            point = self.point
            gradient = (point - target) * self._stretch**2
            if not gradient.any():
                return 0.0
            if (vertex := lowest(gradient)) is None:
                return None
            gap = float(gradient @ (point - vertex))
            sizes = (np.abs(point) + np.abs(target)) * self._stretch**2
            if gap <= _ROUNDING * (sizes @ np.abs(point - vertex)):
                if gap / slack < -(sizes @ (np.abs(point) + np.abs(vertex))):
                    raise DeclarationError(NOT_LEAST)
                return max(gap, 0.0)
            if not self._add(vertex):
                return gap
            self._settle(target)
            if (self.vertices[-1] != vertex).any():  # only rounding drops the newest vertex
                return gap
        return None

    def _add(self, vertex: Array) -> bool:
        """Extend QR = [the stretched vertices less an origin; a row that adds up the shares]."""
        count = self.shares.size
        if count == 1:
            self._origin = self.vertices[0]
            self._height = float(np.linalg.norm((vertex - self._origin) * self._stretch))
            self._Q = np.append(0 * vertex, 1.0)[:, None]
            self._R = np.array([[self._height]])
        column = np.append((vertex - self._origin) * self._stretch, self._height)
        rest, along = column, np.zeros(count)
        for _ in range(2):  # Gram and Schmidt's method is accurate when run twice
            part = rest @ self._Q
            rest, along = rest - self._Q @ part, along + part
        length = (rest @ rest) ** 0.5
        if length <= _DEPENDENT * (column @ column) ** 0.5:
            return False
        R = np.zeros((count + 1, count + 1), order="F")
        R[:-1, :-1], R[:-1, -1], R[-1, -1] = self._R, along, length
        self._Q, self._R = np.concatenate([self._Q.T, rest[None] / length]).T, R
        self.vertices = np.concatenate([self.vertices, vertex[None]])
        self.shares = np.append(self.shares, 0.0)
        return True

    def _settle(self, target: Array) -> None:
        """Head for the nearest point of the vertices' span, dropping each as its share runs out."""
        while (count := self.shares.size) > 1:
            along, last = ((target - self._origin) * self._stretch) @ self._Q[:-1], self._Q[-1]
            goal = dtrsv(self._R, along + last * ((self._height - last @ along) / (last @ last)))
            if goal.min() > 0:
                self.shares = goal / goal.sum()
                return
            falling = np.flatnonzero(goal <= 0)
            lengths = self.shares[falling] / (self.shares[falling] - goal[falling] + 1e-300)
            gone = falling[lengths.argmin()]
            kept = np.arange(count) != gone
            self.shares = np.maximum(self.shares + lengths.min() * (goal - self.shares), 0)[kept]
            self.vertices = self.vertices[kept]
            Q, R = qr_delete(self._Q, self._R, gone, 1, "col", True, False)
            self._Q, self._R = Q[:, : count - 1], R[: count - 1]
        self.shares = np.ones(1)
