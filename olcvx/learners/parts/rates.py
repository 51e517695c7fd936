"""Rules for the weight Δ = 1/η on the regularizer."""

from collections.abc import Callable
from dataclasses import dataclass
from math import hypot

from olcvx._util.checks import positive_number
from olcvx.errors import DeclarationError
from olcvx.expressions import trees
from olcvx.geometry import extent
from olcvx.geometry.geometry import Geometry
from olcvx.storage import storable

Eta = float | Callable[[int], float] | None


@storable
@dataclass(frozen=True)
class Rate:
    """Says what Δ is at first, once the past has faded, and after a round with a given δ.

    This one leaves Δ at 0, for a learner that is regularized by a metric alone.
    """

    def first(self) -> float:
        return 0.0

    def faded(self, weight: float, forgetting: float) -> float:
        return weight * forgetting

    def after(self, weight: float, delta: float, t: int) -> float:
        return weight


@storable
@dataclass(frozen=True)
class Given(Rate):
    """Δ_t = 1/eta(t), and Δ_0 = Δ_1."""

    eta: float | Callable[[int], float]

    def first(self) -> float:
        return self.after(0.0, 0.0, 1)

    def faded(self, weight: float, forgetting: float) -> float:
        return weight

    def after(self, weight: float, delta: float, t: int) -> float:
        return 1 / (positive_number(self.eta(t), f"eta({t})") if callable(self.eta) else self.eta)


@storable
@dataclass(frozen=True)
class Tuned(Rate):
    """Δ_t = Δ_{t−1} + δ_t / S: AdaFTRL (Orabona and Pál, 2018), or AdaHedge on the simplex."""

    scale: float
    least: float | None = None
    """min R when `scale` was last checked against a K that moves."""

    def after(self, weight: float, delta: float, t: int) -> float:
        return weight + delta / self.scale


@storable
@dataclass(frozen=True)
class Unbounded(Rate):
    """Δ_t = √(Σ‖g‖²) / (σ·r), for sets on which a step at Δ = 0 has no answer.

    The reach r follows the distance from x_1, as in distance over gradients (Ivgi, Hinder and
    Carmon, 2023).
    """

    scale: float | None
    """The square of the first reach, or None to take that from the first losses."""
    curvature: float = 1.0
    """σ, the curvature of R."""

    def before(self, weight: float, length: float, reach: float) -> float:
        """The weight for the round's look-ahead step, which needs one above 0."""
        return hypot(weight, length / (self.curvature * reach)) if length else weight


def given_rate(eta: float | Callable[[int], float]) -> Given:
    return Given(eta if callable(eta) else positive_number(eta, "eta"))


def choose_rate(geometry: Geometry, eta: Eta, scale: float | None) -> Rate:
    """The rule that `eta` asks for or, without it, the one that suits K and R."""
    geometry.prepare()
    if eta is not None:
        if scale is not None:
            raise DeclarationError("scale only steers the self-tuned rate. Give eta or scale.")
        rate = given_rate(eta)
        extent.require_bounded_steps(geometry)
        return rate
    scale = None if scale is None else positive_number(scale, "scale")
    if extent.is_bounded(geometry):
        return Tuned(scale or extent.range_of_R(geometry))
    extent.require_bounded_steps(geometry)
    if not extent.is_strongly_convex(geometry):
        raise DeclarationError(
            f"K is unbounded and the regularizer {trees.describe(geometry.R)} is not strongly "
            "convex on it, so no rate tunes itself. Give eta, bound K, or add ol.euclidean(x)."
        )
    return Unbounded(scale, 1.0 if scale else _curvature_of_R(geometry))


def _curvature_of_R(geometry: Geometry) -> float:
    """R's curvature along one move from its minimizer; 1 if the constraints allow none there."""
    centre = geometry.centre
    for cost in (geometry.units, -geometry.units):
        step = geometry.step(cost / (cost @ cost))
        if (move := step.point - centre.point).any() and step.gradient is not None:
            assert centre.gradient is not None
            found = float((step.gradient - centre.gradient) @ move / (move @ move))
            if found > 0:
                return found
    return 1.0
