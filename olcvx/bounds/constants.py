"""The constants of the theorems, for a set, a regularizer and some gradients."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx._util.checks import positive_number
from olcvx.bounds import theorems
from olcvx.bounds.constant import Constant, unknown
from olcvx.bounds.curvature import Curvature
from olcvx.bounds.diameter import diameter
from olcvx.bounds.enclosure import Enclosure
from olcvx.bounds.table import Table
from olcvx.bounds.theorems import Guarantee
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry
from olcvx.learners.rftl import RFTL
from olcvx.losses import gradient_of
from olcvx.running.run import Run
from olcvx.running.streams import rows_of
from olcvx.sets.action_set import ActionSet

_NO_GRADIENTS = "It depends on the losses. Give their gradients or a Run, or supply {}."


def constants(
    K: ActionSet | Run,
    R: Any = None,
    gradients: Iterable[Action] | None = None,
    *,
    D: float | None = None,
    lam: float | None = None,
    sigma: float | None = None,
    G: float | None = None,
    norm: int | None = None,
) -> "Constants":
    """D, λ, σ and G for a `Run`, or for K, R and the gradients that the losses may have.

    Args:
        K: A `Run` of `RFTL` or `PrimalDual`, or else the set.
        R: The regularizer, unless K is a run.
        gradients: The gradients that the losses may have, unless K is a run.
        D: A value for max R − min R. Like the next three, it is taken on trust.
        lam: A value for λ.
        sigma: A value for σ.
        G: A value for G, in the dual of `norm`.
        norm: 1 or 2, the norm that σ refers to. Left out, it is whichever gives the better bound,
            or 2 if you supply σ or G.

    Returns:
        A `bounds.Constants`.

    Raises:
        DeclarationError: R is missing or is given beside a run, or the run is of another learner.
        InputError: The gradients are not shaped like x.

    >>> import olcvx as ol
    >>> found = constants(ol.simplex(4), ol.entropy, [[1, -1, 1, 0.5]])
    >>> found.D
    D = 1.38629 (exact: chords of R over the box around K)
    >>> round(found.rftl(1000).eta, 4)
    0.0263
    """
    rows: Array | None
    if isinstance(K, Run):
        if R is not None or gradients is not None:
            raise DeclarationError("A Run has its own R and gradients. Give the Run alone.")
        if not isinstance(K.learner, RFTL):
            raise DeclarationError(
                f"constants takes a Run of RFTL or PrimalDual, not of {type(K.learner).__name__}. "
                "Use run.audit(), or give K, R and the gradients."
            )
        geometry, rows = K.record.geometry, _gradients_of(K)
    elif R is None:
        raise DeclarationError("Give a Run, or a set K and a regularizer R.")
    else:
        geometry, rows = Geometry(K, R), None if gradients is None else _rows(K, gradients)
    return Constants(geometry, rows, {"D": D, "lam": lam, "sigma": sigma, "G": G}, norm)


def _gradients_of(run: Run) -> Array:
    record = run.record
    pairs = zip(record.functions, record.actions, strict=True)
    return np.array([gradient_of(loss, action) for loss, action in pairs])


def _rows(K: ActionSet, gradients: Any) -> Array:
    listed = list(rows_of(gradients)) if isinstance(gradients, Iterable) else []
    if not listed:
        raise InputError("gradients must be a list of one or more arrays, each shaped like x.")
    return np.array([K.layout.flatten(each, "Each of the gradients") for each in listed])


class Constants:
    """What `constants` returns. Each `Constant` is worked out when it is first asked for.

    Attributes:
        gradients: The gradients that λ and G are for, as flat rows, or None.

    >>> import olcvx as ol
    >>> found = ol.bounds.constants(ol.ball(2), ol.euclidean, G=3)
    >>> round(found.lam, 6), round(found.rftl(100).bound, 6)
    (9.0, 60.0)
    """

    def __init__(
        self,
        geometry: Geometry,
        gradients: Array | None,
        supplied: dict[str, float | None],
        norm: int | None,
    ) -> None:
        if norm not in (None, 1, 2):
            raise DeclarationError(f"norm must be 1 or 2; got {norm!r}.")
        self._known = Enclosure(geometry)
        self._curvature = Curvature(self._known)
        self.gradients = gradients
        self._supplied = {
            name: positive_number(value, name, or_zero=name != "sigma")
            for name, value in supplied.items()
            if value is not None
        }
        self._norm = norm or (2 if {"sigma", "G"} & set(self._supplied) else None)
        if geometry.parameters:
            self._all  # noqa: B018  (settled now, before the Parameters change)

    def _given(self, name: str, symbol: str, remark: str = "") -> Constant | None:
        if name not in self._supplied:
            return None
        return Constant(symbol, self._supplied[name], "supplied", f"{remark}taken on trust")

    @cached_property
    def D(self) -> Constant:
        """max R − min R over K, which also bounds B(u‖x_1)."""
        return self._given("D", "D") or diameter(self._known)

    @cached_property
    def lam(self) -> Constant:
        """λ, the supremum of gᵀ[∇²R(x)]⁻¹g over the gradients g and over x in K."""
        if given := self._given("lam", "λ"):
            return given
        if self.gradients is None:
            found = unknown("λ", _NO_GRADIENTS.format("G or lam"))
        else:
            found = self._curvature.lam(self.gradients)
        if found.value is not None or self.G.value is None:
            return found
        if self.sigma.value is None:
            return found if self.gradients is not None else unknown("λ", self.sigma.why)
        why = "G²/σ, along K's affine hull"
        return Constant("λ", self.G.value**2 / self.sigma.value, "upper bound", why)

    @cached_property
    def norm(self) -> int:
        """The norm that σ refers to."""

        def merit(norm: int) -> float:
            size = 1.0 if self.gradients is None else self._largest(norm)
            if self.gradients is None and norm == 2:
                size = np.sqrt(self._known.size)  # as for costs of ±1
            return (self._curvature.sigma(norm).value or 0.0) / (size or 1.0) ** 2

        return self._norm or (1 if merit(1) > 1.000001 * merit(2) else 2)

    @cached_property
    def sigma(self) -> Constant:
        """σ, such that B(x‖y) ≥ σ‖x − y‖²/2 on K."""
        given = self._given("sigma", "σ", f"in the {self.norm}-norm; ")
        return given or self._curvature.sigma(self.norm)

    @cached_property
    def G(self) -> Constant:
        """The largest dual norm of a gradient."""
        dual = "∞" if self.norm == 1 else "2"
        if given := self._given("G", "G", f"in the {dual}-norm; "):
            return given
        if self.gradients is None:
            return unknown("G", _NO_GRADIENTS.format("G"))
        why = f"the largest {dual}-norm of a gradient"
        return Constant("G", self._largest(self.norm), "exact", why)

    def rftl(self, T: int, *, eta: float | None = None) -> Guarantee:
        """The bound of RFTL after T rounds, at `eta` or else at the theory's rate for T."""
        return theorems.rftl(T, D=self.D, lam=self.lam, eta=eta)

    def primal_dual(self, T: int, *, eta: float | None = None) -> Guarantee:
        """The same for online mirror descent."""
        return theorems.primal_dual(T, D=self.D, G=self.G, sigma=self.sigma, eta=eta)

    def _largest(self, norm: int) -> float:
        assert self.gradients is not None
        return float(np.linalg.norm(self.gradients, np.inf if norm == 1 else 2, axis=1).max())

    @property
    def _all(self) -> list[Constant]:
        return [self.D, self.lam, self.sigma, self.G]

    def __repr__(self) -> str:
        return table_of(self._all).text()

    def _repr_html_(self) -> str:
        return table_of(self._all).html()


def table_of(listed: Iterable[Constant]) -> Table:
    rows = [(each.name, each.value, each.status, each.why) for each in listed]
    return Table(["constant", "value", "status", "why"], rows)
