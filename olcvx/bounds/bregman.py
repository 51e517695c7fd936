"""The norms that a Hessian defines, and the two facts about Bregman divergences."""

from typing import Any

import numpy as np

from olcvx._util.arrays import Array, as_array, require_finite
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions.layout import Action
from olcvx.geometry import span
from olcvx.geometry.geometry import Geometry, reading_of
from olcvx.sets.action_set import ActionSet


def norm(v: Any, A: Any) -> float:
    """The A-norm √(vᵀAv).

    Args:
        v: A vector.
        A: A symmetric positive semidefinite matrix, such as a Hessian.

    Returns:
        The norm.

    Raises:
        InputError: The shapes differ, or A is not symmetric and positive semidefinite.

    >>> norm([1, 2], [[1, 0], [0, 2]])
    3.0
    """
    vector, matrix = _checked(v, A)
    return float(np.sqrt(max(float(vector @ matrix @ vector), 0.0)))


def dual_norm(v: Any, A: Any, *, along: ActionSet | None = None) -> float:
    """√(vᵀA⁻¹v), the supremum of v·w where `norm(w, A)` is 1.

    Args:
        v: A vector.
        A: A symmetric positive semidefinite matrix, such as a Hessian.
        along: A set K, to let w range only over the directions that its equations allow. A singular
            Hessian needs that.

    Returns:
        The dual norm, which is infinite if v has a part on which A is 0.

    Raises:
        InputError: The shapes differ, or A is not symmetric and positive semidefinite.

    >>> dual_norm([1, 4], [[1, 0], [0, 2]])
    3.0
    """
    vector, matrix = _checked(v, A)
    length = np.linalg.norm(vector)
    if along is not None:
        if not isinstance(along, ActionSet):
            raise DeclarationError(f"along must be an ActionSet; got {type(along).__name__}.")
        if along.layout.size != vector.size:
            raise InputError(f"v has {vector.size} entries, but K's x has {along.layout.size}.")
        basis = span.hull_of(along.geometry).directions()
        vector, matrix = vector @ basis, basis.T @ matrix @ basis
    values, axes = np.linalg.eigh(matrix)
    parts = vector @ axes
    is_flat = values <= 1e-15 * values.size * values.max(initial=0)
    if (np.abs(parts[is_flat]) > 1e-9 * length).any():
        return np.inf
    return float(np.sqrt(np.sum(parts[~is_flat] ** 2 / values[~is_flat])))


def _checked(v: Any, A: Any) -> tuple[Array, Array]:
    vector, matrix = as_array(v, "v").ravel(), np.atleast_2d(as_array(A, "A"))
    require_finite(vector, "v")
    require_finite(matrix, "A")
    if matrix.shape != (vector.size, vector.size):
        raise InputError(
            f"A has shape {matrix.shape}, but v has {vector.size} entries. "
            "Give A a row and a column for each."
        )
    slack = 1e-7 * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack:
        raise InputError("A must be symmetric and positive semidefinite, or it defines no norm.")
    return vector, matrix


def hessian(geometry: Geometry, x: Action) -> Array:
    """∇²R at x, over the flat entries of x.

    It is exact for quadratics and for entrywise entropies, logarithms and powers. For any other R
    it comes from differences of the exact gradient, to about seven digits.

    Args:
        geometry: An `ol.Geometry(K, R)`.
        x: A point.

    Returns:
        A dense symmetric matrix.

    Raises:
        InputError: x is not strictly inside R's domain.

    >>> import olcvx as ol
    >>> hessian(ol.Geometry(ol.simplex(2), ol.entropy), [0.25, 0.5])
    array([[4., 0.],
           [0., 2.]])
    """
    _require_geometry(geometry)
    point = geometry.K.layout.flatten(x, "x")
    geometry.value_at(point, "x")
    model = reading_of(geometry)
    R, z = model.R, model.padded(point, model.declared)
    with np.errstate(all="ignore"):
        if R.is_explicit:
            matrix = R.hessian().toarray()
            for curve in R.curves:
                matrix[curve.columns, curve.columns] += curve.curvature(curve.distance(z))
        else:
            lengths = 1e-5 * np.minimum(np.abs(z - np.array(R.steep_bounds)).min(axis=0), 1)
            moves = np.diag(lengths)
            matrix = np.array([model.R_gradient(z + h) - model.R_gradient(z - h) for h in moves])
            matrix /= 2 * lengths[:, None]
    matrix = matrix[: model.size, : model.size]
    if not np.isfinite(matrix).all():
        raise InputError("R has no Hessian at x. Give a point strictly inside its domain.")
    return (matrix + matrix.T) / 2


def three_points(geometry: Geometry, x: Action, y: Action, z: Action) -> tuple[float, float]:
    """Both sides of the identity B(x‖y) − B(x‖z) + B(y‖z) = (x − y)·(∇R(z) − ∇R(y)).

    Args:
        geometry: An `ol.Geometry(K, R)`.
        x: A point of R's domain.
        y: A point strictly inside it.
        z: Another such point.

    Returns:
        The left side, and the right.

    Raises:
        InputError: R has no gradient at y or at z.

    >>> import olcvx as ol
    >>> three_points(ol.Geometry(ol.box(0, 9), ol.euclidean), 1, 2, 4)
    (-2.0, -2.0)
    """
    _require_geometry(geometry)
    B = geometry.divergence
    first, second, third = map(geometry.K.layout.flatten, (x, y, z), "xyz")
    at_y, at_z = geometry.gradient_at(second), geometry.gradient_at(third)
    if not np.isfinite([at_y, at_z]).all():
        raise InputError("R has no gradient at y or at z. Give points strictly inside its domain.")
    return B(x, y) - B(x, z) + B(y, z), float((first - second) @ (at_z - at_y))


def pythagoras(geometry: Geometry, u: Action, y: Action) -> tuple[float, float]:
    """Both sides of B(u‖y) ≥ B(u‖p) + B(p‖y), where u is in K and p is the projection of y.

    Args:
        geometry: An `ol.Geometry(K, R)`.
        u: A point of K.
        y: The point to project.

    Returns:
        The left side, and the right.

    Raises:
        InputError: u lies outside K.

    >>> import olcvx as ol
    >>> [round(side, 4) for side in pythagoras(ol.Geometry(ol.box(0, 1), ol.euclidean), 0, 3)]
    [4.5, 2.5]
    """
    _require_geometry(geometry)
    if not geometry.K.contains(u):
        raise InputError("u lies outside K, and the inequality is about points of K.")
    B, p = geometry.divergence, geometry.project(y)
    return B(u, y), B(u, p) + B(p, y)


def _require_geometry(geometry: Any) -> None:
    if not isinstance(geometry, Geometry):
        raise DeclarationError(
            f"geometry must be an ol.Geometry(K, R); got {type(geometry).__name__}."
        )
