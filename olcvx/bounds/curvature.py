"""λ and σ, from a lower bound on R's Hessian that holds all over K.

R is a sum of convex terms, so leaving out any of them only lowers the Hessian.
"""

from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.bounds.composites import least_hessian
from olcvx.bounds.constant import Constant, Status, at_most, unknown
from olcvx.bounds.enclosure import DENSE_LIMIT, Enclosure, chord, is_diagonal
from olcvx.bounds.routes import PathEntropy
from olcvx.solvers.reading.terms import Curve

_SUPPLY_LAMBDA = "Supply lam, an upper bound on gᵀ[∇²R(x)]⁻¹g over x in K and the gradients g."
_SUPPLY_SIGMA = "Supply sigma and its norm, such that B(x‖y) ≥ σ‖x − y‖²/2 on K."
_FLAT = "R is not proved to curve in every direction of K."
# An eigenvalue under this share of the largest is 0.
_SINGULAR = 1e-12
# K extends along an axis if it holds a step of this length, to this tolerance.
_STEP, _TOLERANCE = 1e-3, 1e-8


class Curvature:
    def __init__(self, known: Enclosure) -> None:
        self.known = known
        R = known.R
        self._is_in_x = known.model.declaration.R_is_in_x
        self._is_separable = R.is_explicit and R.coupling is None and not R.kinks

    def _at(self, curve: Curve, point: Array) -> Array:
        with np.errstate(all="ignore"):
            return curve.curvature(curve.distance(point))

    @cached_property
    def _composites(self) -> sp.csr_array:
        return least_hessian(self.known)

    @cached_property
    def _least(self) -> Array:
        """For each entry, the least curvature on K that R has beyond its quadratic part."""
        known, least = self.known, np.zeros(self.known.size)
        for curve in known.R.curves:
            # A curve's curvature is monotone in the distance from its origin.
            lower, upper = known.box
            nearest = lower.copy()
            nearest[curve.columns] = curve.origin
            places = lower, upper, np.clip(nearest, lower, upper)
            least[curve.columns] += np.min([self._at(curve, z) for z in places], axis=0)
        for term in known.R.spectral:
            if trace := known.trace_range(term):  # no eigenvalue exceeds the trace
                least[term.columns] += term.weight / trace[1] ** (1 + (term.kind == "log"))
        return least + self._composites.diagonal() * is_diagonal(self._composites)

    @cached_property
    def _diagonal(self) -> Array | None:
        """A positive diagonal matrix below the Hessian, if R has no terms that couple entries."""
        diagonal = self.known.diagonal + self._least
        if self.known.R.coupling is not None:
            return None
        if not diagonal.all():
            diagonal = np.where(self.known.hull.fixed, np.inf, diagonal)
        return diagonal if diagonal.all() else None

    @cached_property
    def _spectrum(self) -> tuple[Array, Array] | None:
        """The eigenvalues and axes of a matrix below the Hessian; along K, if it is singular."""
        known = self.known
        if known.size > DENSE_LIMIT:
            return None
        # Infinite curvature belongs to an entry that cannot move, for which any amount will do.
        matrix = known.quadratic.toarray() + np.diag(np.nan_to_num(self._least, posinf=1))
        if not is_diagonal(self._composites):
            matrix += self._composites.toarray()
        values, axes = scipy.linalg.eigh(matrix)
        if values[0] <= _SINGULAR * values[-1]:
            basis, largest = known.hull.directions(), values[-1]
            values, axes = scipy.linalg.eigh(basis.T @ matrix @ basis)
            if not values.size or values[0] <= _SINGULAR * largest:
                return None
            axes = basis @ axes
        return values, axes

    @cached_property
    def _lines(self) -> tuple[Array, Array] | None:
        """In each entry, a line above 1/curvature on K: its chord, where it is convex."""
        known, diagonal = self.known, self._diagonal
        if diagonal is None or not known.R.curves or not known.is_bounded:
            return None
        slope, intercept = np.zeros(known.size), 1 / diagonal
        for curve in known.R.curves:
            if curve.is_steep and np.isfinite(known.box).all():
                lower, upper = (end[curve.columns] for end in known.box)
                first, last = (1 / self._at(curve, end) for end in known.box)
                line = chord((lower, upper), (first, last))
                slope[curve.columns], intercept[curve.columns] = line
        return slope, intercept

    def lam(self, gradients: Array) -> Constant:
        known = self.known
        if not self._is_in_x:
            return unknown("λ", f"R uses auxiliary variables. {_SUPPLY_LAMBDA}")
        if known.routes is not None:
            return self._lam_of_routes(gradients, known.routes)
        if self._diagonal is not None:
            found = self._lam_of_diagonal(gradients**2, self._diagonal)
            return min(found, self._lam_of_matrix_entropy(gradients) or found, key=float)
        if self._spectrum is None:
            return unknown("λ", f"{_FLAT} {_SUPPLY_LAMBDA}")
        values, axes = self._spectrum
        bound = float(((gradients @ axes) ** 2 / values).sum(axis=1).max())
        why = "the Hessian is constant" if known.R.is_quadratic else "the least Hessian on K"
        why += ", along K's affine hull" if values.size < known.size else ""
        return at_most("λ", bound, bound if known.R.is_quadratic else 0, why)

    def _lam_of_diagonal(self, squares: Array, diagonal: Array) -> Constant:
        known, limits = self.known, squares @ (1 / diagonal)
        if known.R.is_quadratic:
            return at_most("λ", limits.max(), limits.max(), "the Hessian is constant")
        if self._lines is None:
            return at_most("λ", limits.max(), 0, "the least curvature of each entry on K")
        slope, intercept = self._lines
        bound = attained = 0.0
        seen = set()
        # Each distinct gradient takes a linear program, unless it cannot beat the worst so far.
        for row in np.argsort(-limits):
            if limits[row] > bound and (key := squares[row].tobytes()) not in seen:
                seen.add(key)
                height, point = known.highest(squares[row] * slope)
                bound = max(bound, min(limits[row], height + squares[row] @ intercept))
                if self._is_separable:
                    attained = max(attained, squares[row] @ self._inverse_at(point))
        return at_most("λ", bound, attained, "chords of 1/curvature over the box around K")

    def _inverse_at(self, point: Array) -> Array:
        curvature = self.known.diagonal.copy()
        for curve in self.known.R.curves:
            curvature[curve.columns] += self._at(curve, point)
        return np.divide(1, curvature, out=np.zeros(point.size), where=curvature > 0)

    def _lam_of_matrix_entropy(self, gradients: Array) -> Constant | None:
        for term in self.known.R.spectral:
            is_whole = term.kind == "entropy" and term.columns.size == self.known.size
            if is_whole and (trace := self.known.trace_range(term)):
                matrices = gradients[:, term.columns]
                largest = np.abs(np.linalg.eigvalsh(matrices + matrices.mT)).max() / 2
                why = "the trace times the largest squared eigenvalue of a gradient"
                return at_most("λ", trace[1] * largest**2 / term.weight, 0, why)
        return None

    def _lam_of_routes(self, gradients: Array, routes: PathEntropy) -> Constant:
        """Along K, gᵀ[∇²R]⁻¹g is the variance of a route's cost: at most its range² over 4."""
        widest = max(routes.most(g) + routes.most(-g) for g in np.unique(gradients, axis=0))
        why = "the largest variance of a route's cost, along K's affine hull"
        return at_most("λ", widest**2 / 4 / routes.weight, 0, why)

    def sigma(self, norm: int) -> Constant:
        if not self._is_in_x:
            return unknown("σ", f"R uses auxiliary variables. {_SUPPLY_SIGMA}")
        found = self._sigma_in_one_norm() if norm == 1 else self._sigma_in_two_norm()
        if found is None or not 0 < found[0] < np.inf:
            return unknown("σ", f"{_FLAT} {_SUPPLY_SIGMA}")
        value, is_exact, why = found
        status: Status = "exact" if is_exact else "lower bound"
        return Constant("σ", float(value), status, f"in the {norm}-norm; {why}")

    def _sigma_in_two_norm(self) -> tuple[float, bool, str] | None:
        known, why = self.known, "the least eigenvalue of the Hessian"
        if known.routes is not None:
            found = self._sigma_in_one_norm()
            return found and (found[0], False, "that of the 1-norm, which is the longer")
        if (diagonal := self._diagonal) is not None:
            axis, least = np.eye(1, known.size, int(diagonal.argmin()))[0], diagonal.min()
            if known.R.is_quadratic and least == diagonal.max():
                return least, True, why
        elif self._spectrum is not None:
            axis, least = self._spectrum[1][:, 0], self._spectrum[0][0]
        else:
            return None
        return least, known.R.is_quadratic and self._has_room(axis), why

    def _has_room(self, axis: Array) -> bool:
        K, inside = self.known.geometry.K, self.known.inside
        return K.contains(K.layout.unflatten(inside + _STEP * axis), tolerance=_TOLERANCE)

    def _sigma_in_one_norm(self) -> tuple[float, bool, str] | None:
        known, ones = self.known, np.ones((1, self.known.size))
        if (routes := known.routes) is not None:
            why = "Pinsker's inequality, over the square of the most edges on a route"
            return routes.weight / routes.most(ones[0]) ** 2, False, why
        if self._diagonal is None:
            found = self._sigma_in_two_norm()
            return found and (found[0] / known.size, False, "that of the 2-norm, over n")
        # By Cauchy and Schwarz, ‖v‖₁² ≤ Σ h·v² · Σ 1/h.
        total = float(self._lam_of_diagonal(ones, self._diagonal))
        if self._is_entropy_on_a_simplex():
            return 1 / total, True, "Pinsker's inequality"
        return (1 / total, False, "one over the supremum of Σ 1/curvature on K") if total else None

    def _is_entropy_on_a_simplex(self) -> bool:
        known = self.known
        polyhedron = known.model.feasible
        if len(known.R.curves) != 1 or polyhedron is None or not self._is_separable:
            return False
        (curve,) = known.R.curves
        is_even = curve.kind == "entropy" and not np.ptp(curve.weight) and not known.diagonal.any()
        if not is_even or polyhedron.b.size != 1 or polyhedron.width != curve.columns.size:
            return False
        row = polyhedron.A.toarray()[0]
        starts_at_zero = not (polyhedron.lower.any() or curve.origin.any() or np.ptp(row))
        return starts_at_zero and bool((polyhedron.upper >= polyhedron.b[0] / row[0]).all())
