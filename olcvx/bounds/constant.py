"""A number in a theorem, with how it is known."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError

Status = Literal["exact", "upper bound", "lower bound", "supplied", "unknown"]


@dataclass(frozen=True, eq=False)
class Constant(NDArrayOperatorsMixin):
    """A constant of a theorem. In arithmetic it stands for its value, or raises if it has none.

    Attributes:
        name: Its symbol.
        value: A value for which the theorem holds, or None if none is proved.
        status: "exact" (to the solver's accuracy), "upper bound", "lower bound" (σ, for which
            that is the safe side), "supplied" or "unknown".
        why: How the value was proved or, if there is none, what to supply.

    >>> import olcvx as ol
    >>> found = ol.bounds.constants(ol.ball(2), ol.euclidean, G=3)
    >>> found.D.status, round(found.D, 6)
    ('exact', 0.5)
    """

    name: str
    value: float | None
    status: Status
    why: str

    def __float__(self) -> float:
        if self.value is None:
            raise DeclarationError(f"No value of {self.name} is proved. {self.why}")
        return self.value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        numbers = (float(each) if isinstance(each, Constant) else each for each in inputs)
        if any(out is self for out in options.get("out", ())):  # D += 1 makes a new number
            del options["out"]
        return getattr(ufunc, method)(*numbers, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(float(self), dtype)

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __format__(self, style: str) -> str:
        return format(float(self), style) if style else repr(self)

    def __repr__(self) -> str:
        if self.value is None:
            return f"{self.name} is unknown. {self.why}"
        return f"{self.name} = {self.value:.6g} ({self.status}: {self.why})"


def at_most(name: str, bound: float, attained: float, why: str) -> Constant:
    """A maximum with a proved `bound`, which is exact if some point comes close enough."""
    is_exact = bound - attained <= 1e-6 * abs(bound) + 1e-12
    return Constant(name, float(bound), "exact" if is_exact else "upper bound", why)


def unknown(name: str, why: str) -> Constant:
    return Constant(name, None, "unknown", why)
