"""The interface between a geometry and the methods that solve its steps."""

from typing import TYPE_CHECKING, NamedTuple

from olcvx._util.arrays import Array
from olcvx.kernel.step import CompiledStep

if TYPE_CHECKING:
    from olcvx.sets.oracle import Pool
    from olcvx.solvers.reading.model import Model


class Step(NamedTuple):
    """The minimizer over K of cost·x + weight·R(x), with flat arrays that must not be changed."""

    point: Array
    value: float
    """R at the point."""
    gradient: Array | None
    """∇R at the point, from the multipliers, so that it stays right where an entry underflows.

    It is None at weight 0.
    """
    gap: float
    """How far the point's objective may lie above the minimum."""
    pool: "Pool | None" = None
    """Where K is the hull of an oracle's answers, the answers that the point mixes."""


class Extra(NamedTuple):
    """Terms outside the weight on R: penalty_weight·penalty(x) + ½ xᵀ·metric·x."""

    penalty_weight: float
    metric: Array | None
    """A vector for a diagonal matrix, or a positive semidefinite matrix."""


class Unsuitable(Exception):
    """Raised when a method is built for a declaration outside its class. It says why."""


class Method:
    """One way to solve steps. It is built from a `Model`, and may keep a warm start."""

    name: str
    why: str
    """What in the declaration suits this method, for `Geometry.explain`."""
    work: float = 0.0
    """What the last step took, counted in iterations of the general Newton's method."""

    def solve(self, cost: Array, weight: float, extra: Extra | None) -> Step | None:
        """The step, checked by its optimality conditions; None hands it to the next method."""
        raise NotImplementedError

    def compiled(self) -> CompiledStep | None:
        """The step with R alone over the declared columns, if compiled code can take it whole."""
        return None

    def lowest(self, cost: Array) -> Step | None:
        """The minimizer of the cost alone, if this method can show that it has no tie."""
        return None

    def restart(self, cost: Array, weight: float, extra: Extra | None, near: Array) -> Step | None:
        """Try a step again from `near`, another method's answer over the declared columns."""
        return None

    def moved(self, model: "Model") -> "Method | None":
        """This method for new values of the Parameters, with its warm start; None to build afresh.

        It may return itself, changed. It raises `Unsuitable` if the new values do not suit it.
        """
        return None
