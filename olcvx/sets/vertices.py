"""A point of a polytope as a mix of its vertices, found by linear minimization alone."""

from functools import lru_cache
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, InputError, SolveError, UnboundedError
from olcvx.expressions.notation import as_typed
from olcvx.sets.hull import VertexMix
from olcvx.sets.sampling import TOLERANCE

if TYPE_CHECKING:
    from olcvx.sets.action_set import ActionSet

_LINEAR = (cp.constraints.Inequality, cp.constraints.Equality, cp.Zero, cp.NonNeg, cp.NonPos)
_NO_VERTICES = "Only a bounded polytope has vertices to mix, but "
# As shares of an entry's or a cost's size: what is negligible, and what a solver may be off by.
_NEGLIGIBLE, _INACCURACY = 1e-9, 1e-6
# A share of the mix below this is rounding. A vertex is no nearer another than the second.
_LEAST_SHARE, _LEAST_JUMP = 1e-13, 1e-4


def decomposed(K: "ActionSet", point: Array) -> tuple[Array, Array]:
    """Vertices as rows and their shares, heaviest first. Many draws may ask for one point."""
    return _decomposed(K, K.geometry.version, point.tobytes())


@lru_cache(maxsize=4)
def _decomposed(K: "ActionSet", version: int, key: bytes) -> tuple[Array, Array]:
    point, units = np.frombuffer(key), _widths(K)
    if K.integers and K.contains(K.layout.unflatten(point)):
        return np.where(K.integers.whole[: point.size], point.round(), point)[None], np.ones(1)
    generic = np.random.default_rng(0).uniform(-_NEGLIGIBLE, _NEGLIGIBLE, point.size) / units

    def vertex(cost: Array) -> Array:
        # With no tie, the least point is a vertex, whichever method finds it.
        return K.geometry.lowest(cost + np.abs(cost * units).max() * generic).point

    mix = VertexMix(vertex(-(point - vertex(generic)) / units**2 - generic), 1 / units)
    if mix.approach(point, vertex, slack=np.inf if K.is_discrete else _INACCURACY) is None:
        raise SolveError("The search for vertices did not end. Check that K is a polytope.")
    if (misses := np.abs(mix.point - point) / units).max() > TOLERANCE:
        worst = misses.argmax()
        raise InputError(
            f"The point lies outside K: its entry {worst} is {point[worst]:.6g}, and that of the "
            f"nearest point of K is {mix.point[worst]:.6g}."
        )
    order = np.argsort(-mix.shares, kind="stable")[: np.count_nonzero(mix.shares > _LEAST_SHARE)]
    vertices, whole = mix.vertices[order], mix.vertices[order].round() + 0.0
    is_whole = np.abs(vertices - whole) <= _NEGLIGIBLE * units  # so that a subset is exactly 0 or 1
    return np.where(is_whole, whole, vertices), mix.shares[order] / mix.shares[order].sum()


def _widths(K: "ActionSet") -> Array:
    """Each entry's natural size, once K has been found to be a bounded polytope."""
    if K.is_discrete:
        return K.units
    for rule in K.constraints:
        if not (isinstance(rule, _LINEAR) and all(side.is_pwl() for side in rule.args)):
            raise DeclarationError(f"{_NO_VERTICES}{as_typed(rule)} is not piecewise linear.")
    for variable in K.variables:
        if (variable.attributes["PSD"] or variable.attributes["NSD"]) and variable.size > 1:
            raise DeclarationError(f"{_NO_VERTICES}{variable.name()} is semidefinite.")
    units = K.units
    costs, nudges = (
        np.random.default_rng(1).normal(size=(2, 6 if K.hull else 1, units.size)) / units
    )
    try:  # whichever way K is open, a generic cost or its negative falls along it
        ends = np.array([K.geometry.lowest(cost).point for cost in (*costs, *-costs)])
    except UnboundedError:
        raise DeclarationError(f"{_NO_VERTICES}K is unbounded.") from None
    if K.hull is None:
        return units
    widths = np.ptp(ends, axis=0)
    widths[widths <= _NEGLIGIBLE * np.abs(ends).max(axis=0)] = (
        widths.max() or np.abs(ends).max() or 1
    )
    for cost, nudge, end in zip(costs, nudges, ends, strict=False):
        # A vertex stays or jumps when the cost turns a little, and a point on a curve slides.
        move = np.abs((K.geometry.lowest(cost + _INACCURACY * nudge).point - end) / widths).max()
        if _NEGLIGIBLE < move < _LEAST_JUMP:
            raise DeclarationError(f"{_NO_VERTICES}the oracle's answers lie on a curve.")
    return widths
