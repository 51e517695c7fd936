"""What every compiled method has in common, so that compiled code can call any of them."""

from olcvx.kernel.structs import Floats, Routine, Struct


class CompiledStep(Struct):
    """Fill `cost` and `weight`, and call `solve`, which minimizes cost·x + weight·R(x) over K.

    The answer counts only if `is_solved`, and the next call overwrites it. Each method extends
    this with its data and its warm start.
    """

    solve: Routine
    cost: Floats
    weight: float
    is_solved: bool
    point: Floats
    gradient: Floats
    """∇R at the point, from the multipliers."""
    value: float
    """R at the point."""
    gap: float
    """How far the point's objective may lie above the minimum."""
    work: float
    """What the step took, counted in iterations of the general Newton method."""
