"""The method that took a geometry's last step, for compiled code to call between checks."""

import numpy as np

from olcvx.geometry.frames import Frame
from olcvx.geometry.tally import SLOW_WORK, Standing
from olcvx.kernel import units
from olcvx.kernel.step import CompiledStep

# A method that is not the first choice leaves every so many steps to the dispatcher.
_SECOND_CHOICE = 32


class Shortcut:
    def __init__(self, size: int) -> None:
        vectors = {name: np.zeros(size) for name in ("cost", "point", "gradient")}
        self.step = units.InUnits(solve=units.solve, most_work=SLOW_WORK / 4, **vectors)
        self._source: Standing | None = None
        self._frame: Frame | None = None

    def open(self, inner: CompiledStep, frame: Frame, source: Standing, is_first: bool) -> None:
        """Let this method take the steps up to its next check."""
        step, allowance = self.step, source.next_check - source.answers
        step.inner, self._source = inner, source
        step.allowance = allowance if is_first else min(allowance, _SECOND_CHOICE)
        if frame is not self._frame:
            self._frame = frame
            step.update(units=frame.units[: frame.size], R_unit=frame.R_unit, **frame.limits())

    def count(self) -> None:
        """Credit the method with the steps that it has taken."""
        if self._source is not None and (answers := self.step.answers):
            self._source.answered(answers)
            self.step.answers = 0

    def close(self) -> None:
        self.count()
        self.step.allowance = 0
