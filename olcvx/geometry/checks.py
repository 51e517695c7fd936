"""Which steps the certificate sees, and what follows from its objections.

A full check costs as much as many steps. A misreading belongs to the declaration, so each method's
first answers are checked in full, and then a thinning sample. Methods guard against their own
rounding at every step.
"""

from collections import Counter
from collections.abc import Callable

from olcvx.errors import warn
from olcvx.geometry.certificate import UNDECIDED, Certificate, Claim, Objection
from olcvx.geometry.tally import Kind, Standing
from olcvx.solvers.reading.model import Declaration

# The sizes of the probing costs, beside R's. The larger ones reach kinks and bounds.
_PROBES = (0.5, 2.5, 12.0)
# Past this many entries the mildest probe is left out.
_LARGE = 2_000
# A point is checked after 16 answers, and in full after 4,096; then after so many times as many.
_FIRST_CHECK, _THINNING = 16, 8
_FIRST_FULL_CHECK, _FULL_THINNING = 4096, 16
# With no probes to stand on, the first full check comes sooner.
_FIRST_UNPROBED_CHECK = 256


class Checks:
    """The certificate of one declaration, and what it has found out about the methods."""

    def __init__(self, given: Declaration) -> None:
        self.certificate = Certificate(given.K, [term.expression for term in given.terms])
        self.probes = _PROBES[given.layout.size > _LARGE :]
        if given.K.oracle is not None:
            self.probes = ()  # an oracle may take only some costs, and each call may be slow
        self.passed = Counter[tuple[str, Kind]]()
        self.probed = set[Kind]()
        self.is_probing = False
        self.dropped: dict[str, str] = {}
        """The methods that failed, and how."""
        self.misreading: str | None = None
        """The fault of every method's answer, if olcvx has misread the declaration itself."""
        self.refusals_upheld = 0
        """How often CVXPY agreed that K is empty or a step unbounded."""

    def objection(
        self, standing: Standing, claim: Claim, probe: Callable[[Kind], None], *, in_full: bool
    ) -> Objection | None:
        """What is wrong with a method's answer, if anything. It also sets the next check."""
        name, kind, earlier = standing.name, standing.kind, standing.answers - 1
        if earlier:
            probe(kind)
        in_full |= self._is_new(standing) or self.is_probing
        in_full |= 0 < standing.next_full_check <= standing.answers
        objection = None
        if in_full or earlier or standing.is_conic:
            standing.checked += 1
            objection = self.certificate.check(claim, in_full=in_full)
        if objection is UNDECIDED:
            probe(kind)
        elif objection and not standing.is_conic:
            self.dropped[name] = objection.reason
        if name in self.dropped or self.misreading:  # a probe may have found that
            objection = Objection(self.dropped.get(name) or self.misreading or "")
            if earlier > max(standing.checked, 1):
                warn(
                    f"The method {name!r} is no longer used, since {objection.reason}. Some of "
                    f"its {earlier} earlier steps may be as wrong."
                )
        elif objection is UNDECIDED and (self.is_probing or not self._is_new(standing)):
            # It counts for nothing. Like the unsampled steps, this one rests on earlier passes.
            standing.next_check = standing.next_full_check = 2 * standing.answers
            return None
        elif not objection:
            self.passed[name, kind] += in_full
            if in_full or not earlier:
                first = _FIRST_FULL_CHECK if self.probes else _FIRST_UNPROBED_CHECK
                standing.next_full_check = max(_FULL_THINNING * earlier, first)
            sample = min(max(_THINNING * earlier, _FIRST_CHECK), standing.next_full_check)
            # A conic solver's errors vary from step to step, and a check is cheap beside it.
            is_watched = standing.is_conic or self.is_probing or self._is_new(standing)
            standing.next_check = 0 if is_watched else sample
        return objection

    def _is_new(self, standing: Standing) -> bool:
        return self.passed[standing.name, standing.kind] < (len(self.probes) or 1)
