"""Steps over a set that offers a linear oracle, with no compiled constraints."""

from olcvx.layout import Array
from olcvx.solvers.base import Extra, Step, Unsuitable
from olcvx.solvers.model import Model


class WorkingSet:
    """Answers linear costs through the set's oracle."""

    name = "working set"
    why = "K offers a linear oracle"

    def __init__(self, model: Model) -> None:
        if model.oracle is None:
            raise Unsuitable
        self._oracle = model.oracle
        self._model = model

    def solve(self, cost: Array, weight: float, extra: Extra | None) -> Step | None:
        point = None if weight > 0 or extra is not None else self._oracle.lowest(cost)
        return None if point is None else Step(point, self._model.R_value(point), None, 0.0)
