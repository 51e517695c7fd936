"""What a convex expression adds up to, in the forms that the fast methods know."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices
from olcvx.expressions.atoms import Composition, Function

# The kinds of curve, which are names of a `Function`.
CURVES = ("entropy", "log", "power", "even")


@dataclass(frozen=True)
class Curve:
    """Σ weight·f(sign·(z − origin)) over distinct columns of z, with positive weights."""

    kind: str
    power: float
    columns: Indices
    weight: Array
    sign: Array
    origin: Array

    @cached_property
    def function(self) -> Function:
        return Function(self.kind, self.power)

    @property
    def is_steep(self) -> bool:
        """Whether the slope is infinite at the origin, so that no minimizer chooses to be there."""
        return self.kind in ("entropy", "log") or (self.kind == "power" and self.power < 1)

    @property
    def is_barrier(self) -> bool:
        """Whether the value is infinite at the origin."""
        return self.kind == "log" or (self.kind == "power" and self.power < 0)

    def on(self, place: Indices) -> "Curve":
        """This curve with column j moved to `place[j]`; -1 drops a column."""
        kept = place[self.columns] >= 0
        parts = (self.weight[kept], self.sign[kept], self.origin[kept])
        return Curve(self.kind, self.power, place[self.columns[kept]], *parts)

    def scaled(self, factor: float) -> "Curve":
        weight = factor * self.weight
        return Curve(self.kind, self.power, self.columns, weight, self.sign, self.origin)

    def distance(self, z: Array) -> Array:
        distance = self.sign * (z[self.columns] - self.origin)
        return distance if self.kind == "even" else np.maximum(distance, 0)

    def values(self, z: Array) -> Array:
        return self.weight * self.function.value(self.distance(z))

    def slope(self, d: Array) -> Array:
        """The derivative in z at these distances."""
        return self.weight * self.sign * self.function.slope(d)

    def curvature(self, d: Array) -> Array:
        return self.weight * self.function.curvature(d)


@dataclass(frozen=True)
class Spectral:
    """weight·Σ f(eigenvalue) of a square matrix, whose entries lie in these columns of z."""

    kind: str
    weight: float
    columns: Indices


@dataclass
class Terms:
    """constant + linear·z + ½ zᵀ(diag(diagonal) + coupling)z + curves + kinks + what is unread."""

    linear: Array
    diagonal: Array
    constant: float = 0.0
    coupling: Any = None
    """The Hessian's entries off the diagonal: sparse, or dense where a metric is part of it."""
    curves: list[Curve] = field(default_factory=list)
    kinks: list[Curve] = field(default_factory=list)
    """Absolute values: even curves of power 1."""
    spectral: list[Spectral] = field(default_factory=list)
    edges: list[Curve] = field(default_factory=list)
    """Steep edges of the domain that belong to unread terms."""
    zeros: list[Curve] = field(default_factory=list)
    """Entries held at their origin, as a prior of 0 holds them."""
    unread: list[str] = field(default_factory=list)
    composites: list[tuple[Composition, Array]] = field(default_factory=list)
    """The unread terms that act on each entry of an argument, with the weights on those."""

    @classmethod
    def zero(cls, size: int) -> Self:
        return cls(np.zeros(size), np.zeros(size))

    @property
    def is_explicit(self) -> bool:
        """Whether `value` and `gradient` cover the whole expression."""
        return not (self.unread or self.spectral)

    @cached_property
    def is_quadratic(self) -> bool:
        return self.is_explicit and not (self.curves or self.kinks)

    @property
    def has_barrier(self) -> bool:
        return any(c.is_barrier for c in self.curves) or any(s.kind == "log" for s in self.spectral)

    def hessian(self) -> sp.csr_array:
        """The Hessian of the quadratic part."""
        diagonal = sp.diags_array(self.diagonal, format="csr")
        return diagonal if self.coupling is None else diagonal + self.coupling

    def value(self, z: Array) -> float:
        total = self.constant + z @ (self.linear + 0.5 * self.diagonal * z)
        if self.coupling is not None:
            total += z @ (self.coupling @ z) / 2
        if self.curves or self.kinks:
            with np.errstate(divide="ignore", over="ignore"):
                total += sum(curve.values(z).sum() for curve in (*self.curves, *self.kinks))
        return float(total)

    def gradient(self, z: Array) -> Array:
        gradient = self.linear + self.diagonal * z
        if self.coupling is not None:
            gradient += self.coupling @ z
        for curve in (*self.curves, *self.kinks):
            with np.errstate(divide="ignore", over="ignore"):
                gradient[curve.columns] += curve.slope(curve.distance(z))
        return gradient

    @cached_property
    def domain(self) -> tuple[Array, Array]:
        """The bounds on z that the curves imply."""
        lower, upper = self._bounds([c for c in (*self.curves, *self.edges) if c.kind != "even"])
        for held in self.zeros:
            lower[held.columns] = np.maximum(lower[held.columns], held.origin)
            upper[held.columns] = np.minimum(upper[held.columns], held.origin)
        return lower, upper

    @cached_property
    def steep_bounds(self) -> tuple[Array, Array]:
        """The bounds at which the slope is infinite."""
        return self._bounds([curve for curve in (*self.curves, *self.edges) if curve.is_steep])

    def _bounds(self, curves: list[Curve]) -> tuple[Array, Array]:
        lower, upper = np.full(self.linear.size, -np.inf), np.full(self.linear.size, np.inf)
        for curve in curves:
            rises = curve.sign > 0
            np.maximum.at(lower, curve.columns[rises], curve.origin[rises])
            np.minimum.at(upper, curve.columns[~rises], curve.origin[~rises])
        return lower, upper

    def plus(self, other: "Terms", factor: float) -> "Terms":
        """These terms, and `factor` > 0 times the others."""
        coupling = self.coupling
        if other.coupling is not None:
            scaled = factor * other.coupling
            coupling = scaled if coupling is None else coupling + scaled
        return Terms(
            linear=self.linear + factor * other.linear,
            diagonal=self.diagonal + factor * other.diagonal,
            constant=self.constant + factor * other.constant,
            coupling=coupling,
            curves=_joined(self.curves, [curve.scaled(factor) for curve in other.curves]),
            kinks=_stacked(self.kinks, [kink.scaled(factor) for kink in other.kinks]),
            spectral=self.spectral + [replace(s, weight=factor * s.weight) for s in other.spectral],
            edges=self.edges + other.edges,
            zeros=self.zeros + other.zeros,
            unread=self.unread + other.unread,
        )

    def on(self, columns: Indices, z: Array) -> "Terms":
        """The terms as a function of these columns of z, up to a constant; the rest stay fixed.

        z may have more columns than the terms do, and has zeros in `columns`.
        """
        own = columns[columns < self.linear.size]
        spare = np.zeros(columns.size - own.size)
        place = np.full(self.linear.size, -1)
        place[own] = np.arange(own.size)
        linear, coupling = self.linear, self.coupling
        if coupling is not None:
            linear = linear + coupling @ z[: linear.size]
            coupling = coupling[own][:, own]
            if spare.size:
                coupling = sp.csr_array(coupling)
                coupling.resize((columns.size, columns.size))
        curves, kinks = (
            [moved for curve in group if (moved := curve.on(place)).columns.size]
            for group in (self.curves, self.kinks)
        )
        linear, diagonal = (np.concatenate([v[own], spare]) for v in (linear, self.diagonal))
        return Terms(linear, diagonal, 0.0, coupling, curves, kinks)


def _joined(curves: list[Curve], others: list[Curve]) -> list[Curve]:
    """Both lists. Two curves that differ only in their weights become one."""
    if len(curves) == len(others) == 1:
        (one,), (other,) = curves, others
        fields = ["kind", "power", "columns", "sign", "origin"]
        if all(np.array_equal(getattr(one, name), getattr(other, name)) for name in fields):
            return [replace(one, weight=one.weight + other.weight)]
    return curves + others


def _stacked(kinks: list[Curve], others: list[Curve]) -> list[Curve]:
    """Both lists. Two kinks at one point become one, since an entry can rest at only one."""
    kinks = list(kinks)
    for other in others:
        for position, kink in enumerate(kinks):
            _, own, theirs = np.intersect1d(kink.columns, other.columns, True, True)
            shared = kink.origin[own] == other.origin[theirs]
            weight, left = kink.weight.copy(), np.ones(other.columns.size, dtype=bool)
            weight[own[shared]] += other.weight[theirs[shared]]
            left[theirs[shared]] = False
            kinks[position] = replace(kink, weight=weight)
            parts = other.weight[left], other.sign[left], other.origin[left]
            other = Curve(other.kind, other.power, other.columns[left], *parts)
        if other.columns.size:
            kinks.append(other)
    return kinks
