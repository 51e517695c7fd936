"""How each method has done. Everything is counted, never timed, so a run repeats on any machine."""

from collections import Counter
from typing import NamedTuple

from olcvx.solvers.base import Extra

CONIC = "conic"

# A method is skipped for a while once its misses outnumber twice its answers by this many.
_PATIENCE = 4
# The shortest and the longest back-off of a slow method, as powers of two.
_SHORTEST_DEFERRAL, _LONGEST_BACKOFF = 4, 8
# In units of `Method.work`: a typical step of the general method, and a slow step.
_TYPICAL_WORK, SLOW_WORK = 5, 40
# A miss after a slow step counts as this many, and the mean work is over about this many steps.
_SLOW_MISS, _MEMORY = 3, 8


class Kind(NamedTuple):
    """Which terms a step has. A method may be good at one kind and not at another."""

    has_R: bool
    has_penalty: bool = False
    has_metric: bool = False


LINEAR, PLAIN = Kind(False), Kind(True)


def kind_of(weight: float, extra: Extra | None) -> Kind:
    if extra is None:
        return PLAIN if weight else LINEAR
    return Kind(weight > 0, extra.penalty_weight > 0, extra.metric is not None)


class Standing:
    """One method's record at one kind of step, and its exponential back-off."""

    def __init__(self, name: str, kind: Kind) -> None:
        self.name, self.kind, self.is_conic = name, kind, name.startswith(CONIC)
        self.answers = self.checked = 0
        self.next_check = self.next_full_check = 0
        """The certificate sees the first answer after this many."""
        self.misses = self.skips = 0
        """Recent misses, less two for each answer, and the steps for which it is not tried."""
        self.mean_work, self.slowdowns, self.deferrals = 0.0, 0, 0
        """The mean work of late, how often that was too much, and the steps left to come last."""

    def is_skipped(self) -> bool:
        """Whether the method is backing off, which this call shortens by a step."""
        self.skips -= 1
        return self.skips >= 0

    def worked(self, work: float, general: "Standing") -> None:
        """A method that keeps taking twice the work of the general one comes last for a while."""
        self.mean_work += (min(work, SLOW_WORK) - self.mean_work) / _MEMORY
        if self.mean_work > 2 * max(_TYPICAL_WORK, general.mean_work) and not general.misses:
            self.deferrals = 2 ** min(_SHORTEST_DEFERRAL + self.slowdowns, _LONGEST_BACKOFF)
            self.mean_work, self.slowdowns = self.mean_work / 2, self.slowdowns + 1

    def missed(self, work: float = 0.0) -> None:
        count = _SLOW_MISS if work > SLOW_WORK else 1
        self.misses = min(self.misses + count, _PATIENCE + _LONGEST_BACKOFF)
        self.skips = 2 ** (self.misses - _PATIENCE) if self.misses > _PATIENCE else 0

    def answered(self, count: int = 1) -> None:
        self.answers += count
        self.misses = self.misses - 2 * count if self.misses > 2 * count else 0


class _Standings(dict[tuple[str, Kind], Standing]):
    def __missing__(self, key: tuple[str, Kind]) -> Standing:
        return self.setdefault(key, Standing(*key))


class Tally:
    """The standings in one geometry. `dropped` has the methods that failed the certificate."""

    def __init__(self, dropped: dict[str, str]) -> None:
        self.standings, self.dropped = _Standings(), dropped
        self.restarts = _Standings()
        """The same for finishing a step that a conic solver began."""
        self.fallbacks = self.moves = 0
        self.whys: dict[str, str] = {}

    def solved(self, *, linear: bool = True) -> Counter[str]:
        counts = Counter[str]()
        for (name, kind), standing in self.standings.items():
            if standing.answers and (linear or kind != LINEAR):
                counts[name] += standing.answers
        return counts

    def demoted(self) -> list[str]:
        standings = self.standings.values()
        return list({own.name: 0 for own in standings if own.misses > _PATIENCE or own.deferrals})
