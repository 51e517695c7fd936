"""Squares over nuclear-norm and spectral-norm balls: a step on the singular values alone."""

from collections.abc import Callable
from math import isfinite

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.expressions import calculus
from olcvx.expressions.atoms import record_of
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.engine import Engine, Found
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms


class Singular(Engine):
    why = "K limits a matrix's singular values alone, and R is a sum of squares"

    def __init__(self, model: Model, build: Callable[[Polyhedron, Terms], Engine]) -> None:
        self._total, self._largest = _radii(model)
        if not all(map(_is_round, model.all_terms)):
            raise Unsuitable
        self._shape = model.declaration.layout.shapes[0]
        ones = np.ones(min(self._shape))
        row = sp.csr_array(ones[None]), np.array([self._total]), np.array([False])
        self._terms = Terms(0 * ones, ones)
        allowed = Polyhedron(0 * ones, self._largest * ones, *row).simplified()
        self._inner = build(allowed, self._terms)

    def minimize(self, terms: Terms, cost: Array) -> Found | None:
        if not (_is_round(terms) and isfinite(cost.dot(cost))):
            return None
        weight = terms.diagonal[0]
        left, values, right = self._decomposed((cost + terms.linear) / weight)
        if (found := self._inner.minimize(self._terms, -values)) is None:
            return None
        z = (left * found.z).dot(right).ravel()
        return Found(z, terms.gradient(z), weight * found.gap, terms.value(z))

    def lowest(self, cost: Array) -> Array | None:
        left, values, right = self._decomposed(cost)
        most = min(self._largest, self._total)
        z = np.clip(self._total - most * np.arange(values.size), 0, most)
        # Equal singular values of the cost tie, unless they get equal shares.
        is_tie = np.diff(values, append=0) >= -1e-9 * values[0]
        if (is_tie & (np.diff(z, append=0) < 0)).any():
            return None
        return (left * z).dot(right).ravel()

    def _decomposed(self, cost: Array) -> tuple[Array, Array, Array]:
        return np.linalg.svd(-cost.reshape(self._shape), full_matrices=False)


def _is_round(terms: Terms) -> bool:
    is_squares = terms.is_quadratic and terms.coupling is None
    return is_squares and terms.diagonal.min() == terms.diagonal.max() > 0


def _radii(model: Model) -> tuple[float, float]:
    """The limits on the nuclear and the spectral norm, if K has no other constraint."""
    K, variables = model.declaration.K, model.declaration.layout.variables
    radii = {"normNuc": np.inf, "sigma_max": np.inf}
    has_attributes = any(
        value is not None and value is not False for value in variables[0].attributes.values()
    )
    if len(variables) > 1 or has_attributes or not model.is_whole:
        raise Unsuitable
    parameters = {p.id: model.values[id(p)] for p in K.parameters}
    for constraint in K.constraints:
        norm, radius = constraint.args[0], constraint.args[-1]
        is_limit = isinstance(constraint, cp.constraints.Inequality) and radius.is_constant()
        name = record_of(norm).name
        if not (is_limit and name in radii and norm.args[0] is variables[0]):
            raise Unsuitable
        radii[name] = min(radii[name], calculus.evaluate(radius, parameters).min())
    if not 0 < min(radii.values()) < np.inf:
        raise Unsuitable
    return radii["normNuc"], radii["sigma_max"]
