"""A method's step in the user's units, for so long as it needs nothing from Python."""

from olcvx.kernel.compiling import entry
from olcvx.kernel.step import CompiledStep
from olcvx.kernel.structs import Floats
from olcvx.kernel.vectors import dot, largest


class InUnits(CompiledStep):
    """`inner` sees x / `units` and R / `R_unit`, and may have auxiliary entries after x's."""

    inner: CompiledStep
    units: Floats
    R_unit: float
    clipped: Floats
    """An entry between this and 0 is rounding, and becomes 0."""
    least_size: float
    most_size: float
    """An answer outside these sizes needs other units, unless its gap is a share `exact`."""
    exact: float
    most_work: float
    allowance: int
    """How many more steps may go unchecked."""
    answers: int


@entry
def solve(step: InUnits) -> None:
    inner, units, step.is_solved = step.inner, step.units, False
    if step.allowance <= 0:
        return
    for i in range(len(units)):
        inner.cost[i] = step.cost[i] * units[i]
    inner.weight = step.weight * step.R_unit
    inner.solve()
    if not inner.is_solved:
        return
    fits = not step.least_size or step.least_size <= largest(inner.point) <= step.most_size
    if not (fits or inner.gap < step.exact * abs(dot(inner.point, inner.cost))):
        return
    for i in range(len(units)):
        z = inner.point[i]
        step.point[i] = 0.0 if step.clipped[i] < z < 0 else z * units[i]
        step.gradient[i] = inner.gradient[i] * (step.R_unit / units[i])
    step.value, step.gap, step.is_solved = inner.value * step.R_unit, inner.gap, True
    step.answers += 1
    step.allowance = step.allowance - 1 if inner.work <= step.most_work else 0
