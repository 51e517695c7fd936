"""Which steps the certificate sees.

A full check costs as much as many steps. A misreading belongs to the declaration, so each method's
first answers are checked in full, and then a thinning sample. Methods guard against their own
rounding at every step.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from olcvx._util.arrays import Mask
from olcvx.errors import DeclarationError
from olcvx.expressions.program import Program
from olcvx.geometry.certificate import Claim
from olcvx.geometry.frames import Frame
from olcvx.geometry.tally import Kind, Standing
from olcvx.solvers.reading.model import Model

PROBES = 3
# Up to these many entries a conic solver gives a second opinion, without and with matrix cones.
_SMALL, _SMALL_MATRIX = 2_000, 150


def is_small(frame: Frame) -> bool:
    """Whether full checks are cheap beside setting up."""
    K = frame.given.K
    return frame.given.layout.size <= _SMALL and K.oracle is None and K.hull is None


class Trust:
    """What the geometries of one declaration have found out about the methods."""

    def __init__(self) -> None:
        self.passed = Counter[tuple[str, Kind]]()
        self.probed = set[Kind]()
        self.is_probing = False


class Sampler(NamedTuple):
    """Checks the answers for one model. `probe` tries a kind of step on telling costs."""

    frame: Frame
    model: Model
    trust: Trust
    probe: Callable[[Claim], None]
    held: Mask | None = None

    def objection(self, name: str, kind: Kind, standing: Standing, claim: Claim) -> str | None:
        """What is wrong with this answer, if anything. It also sets the next check."""
        trust, answers, claim = self.trust, standing.answers, claim._replace(held=self.held)
        if answers and kind not in trust.probed:
            self.probe(claim)
        is_new = trust.passed[name, kind] < (PROBES if is_small(self.frame) else 1)
        is_full = is_new or trust.is_probing or 0 < standing.next_full_check <= answers + 1
        if is_full or answers:
            standing.checked += 1
            if wrong := self.frame.certificate.check_point(claim):
                return wrong
        if is_full:
            check = self.frame.certificate.check_optimum
            if wrong := check(claim, self.model.R_value, lambda: self._programs(kind)):
                return wrong
            trust.passed[name, kind] += 1
        if is_full or not answers:
            standing.next_full_check = max(16 * answers, 256)
        standing.next_check = answers + 1 if is_new or trust.is_probing else max(4 * answers, 16)
        return None

    def _programs(self, kind: Kind) -> list[Program] | None:
        declaration, size = self.model.declaration, self.model.declared
        if size > _SMALL:
            return None
        R, penalty = declaration.R, declaration.penalty
        compilers = [
            declaration.set_compiler,
            R.compiler if kind.has_R else declaration.domain_compiler,
        ]
        if penalty is not None:
            compilers.append(penalty.compiler if kind.has_penalty else declaration.domain_compiler)
        try:
            programs = [compiler.program(self.model.values) for compiler in compilers]
        except DeclarationError:
            return None
        is_slow = size > _SMALL_MATRIX and any(program.cones["psd"] for program in programs)
        return None if is_slow else programs
