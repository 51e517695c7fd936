"""A proof of a regret bound as a chain of inequalities, with a run's numbers put in."""

import html
import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

from olcvx._util.arrays import Array
from olcvx.bounds.constant import Constant
from olcvx.bounds.constants import Constants, table_of
from olcvx.bounds.table import Table


class Line(NamedTuple):
    """One step of a proof: the line before it is at most `value`, by `slack`."""

    name: str
    formula: str
    stability: float | None
    """The part that grows with η."""
    diameter: float | None
    """The rest, which is mostly the comparator's distance over η."""
    value: float | None
    slack: float | None


@dataclass(eq=False, repr=False)
class Audit:
    """What `run.audit()` returns. It prints as a table.

    Attributes:
        steps: The proof, from the regret down to the theorem's bound. A step whose constants
            are unknown has the value None.
        stability, diameter: The two terms of the lemma at the heart of the proof.
        constants: The `Constants` of the run, or None if the learner has no regularizer.
        by_round: Arrays with one entry a round: the "regret" against the comparator and, where
            the proof has them, its "linear" bound, "delta", the lemma's "stability" term, the
            "limit" that the theorem puts on that term, and the "slack" between the two.
        notes: What else went into the figures, or why a step is missing.
        used: The constants that appear in the steps.
        tolerance: How much negative slack the solver's accuracy accounts for.

    >>> import olcvx as ol
    >>> audit = ol.play(ol.RFTL(ol.box(-1, 2), ol.euclidean, eta=0.5), [1, 1, 1, 1]).audit()
    >>> audit.holds, round(audit.regret, 6), round(audit.bound, 6)
    (True, 1.5, 8.0)
    """

    title: str
    steps: list[Line] = field(default_factory=list)
    stability: float | None = None
    diameter: float | None = None
    constants: Constants | None = None
    by_round: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    used: list[Constant] = field(default_factory=list)
    tolerance: float = 0.0

    @property
    def regret(self) -> float:
        return self.steps[0].value or 0.0

    @property
    def bound(self) -> float | None:
        """The theorem's bound, which is the last step, or None if that is not proved."""
        return self.steps[-1].value if len(self.steps) > 1 else None

    @property
    def holds(self) -> bool:
        """Whether no step has negative slack, to the solver's accuracy."""
        return all(line.slack is None or line.slack >= -self.tolerance for line in self.steps)

    def _tables(self) -> list[Table]:
        rows = [
            (
                f"{'≤ ' if position else ''}{line.name}",
                line.formula,
                *line[2:5],
                0.0 if line.slack and abs(line.slack) < 1e-2 * self.tolerance else line.slack,
            )
            for position, line in enumerate(self.steps)
        ]
        proof = Table(["step", "formula", "stability", "diameter", "total", "slack"], rows)
        return [proof, table_of(self.used)] if self.used else [proof]

    def _remarks(self) -> list[str]:
        warning = "A step has negative slack, so a constant or a loss breaks the assumptions."
        return self.notes if self.holds else [*self.notes, warning]

    def __repr__(self) -> str:
        parts = [self.title, *(table.text() for table in self._tables())]
        notes = "\n".join(textwrap.fill(note, 100) for note in self._remarks())
        return "\n\n".join([*parts, notes]).rstrip()

    def _repr_html_(self) -> str:
        tables = "".join(table.html() for table in self._tables())
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._remarks())
        return f'<div class="tex2jax_ignore"><b>{html.escape(self.title)}</b>{tables}{notes}</div>'
