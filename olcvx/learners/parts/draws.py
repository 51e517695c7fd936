"""The allowed point that is played for a point of a discrete set's hull.

The hull point is written as a mix of allowed points that the learners have already found, and one
is drawn. Successive draws are maximally coupled, as in the shrinking dartboard (Geulen, Vöcking and
Winzen, 2010), so the choice changes with the least probability that the two mixes permit.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Array
from olcvx._util.draws import generator
from olcvx.errors import DeclarationError, SolveError
from olcvx.geometry.certificate import Certificate, Scales
from olcvx.geometry.geometry import Geometry, sizes_of
from olcvx.losses import Linear, Loss, gradient_of
from olcvx.sets.action_set import ActionSet
from olcvx.sets.hull import Lowest, VertexMix
from olcvx.sets.integer import IntegerOracle
from olcvx.sets.oracle import Pool
from olcvx.storage import storable
from olcvx.storage.stateful import family

# The random stream of these draws, apart from a learner's other draws and an adversary's.
_ROLE = 21
# A mix has reached the hull point within this share of each entry's size.
_REACHED = 1e-9
# A loss is curved once it leaves its tangent by this share of its size.
_CURVED = 1e-9


@storable
class Choice(NamedTuple):
    """One round's draw."""

    number: int
    mean: Array
    """The point of the hull that the learner chose, and is charged for."""
    sample: Array
    """A random allowed point that equals `mean` on average."""
    point: Array
    """What is played: the sample, or the allowed point nearest the mean."""
    is_nearest: bool = False
    mix: Pool | None = None


@storable
class Draws(NamedTuple):
    """All that the outermost learner knows of its draws.

    A curved loss costs more at a sample than at the mean, by `curvature` so far. The nearest
    allowed point is played in its place for as long as that has cost less, by `rounding`.
    """

    seed: int | None = None
    surplus: float = 0.0
    """What the points played have cost beyond the means. It is part of every bound."""
    curvature: float = 0.0
    rounding: float = 0.0
    last: Choice | None = None
    earlier: Choice | None = None
    """The choice of the round before `last`'s, for when that round chooses again."""

    def after_choosing(
        self, learner: Any, number: int, mean: Array, follows_parameters: bool
    ) -> "Draws":
        """With a choice for this round, if the last one does not stand."""
        K, before = learner.K, self.last
        if before and before.mix and before.number == number:
            is_stale = follows_parameters and not np.array_equal(
                before.mix.values, K.integers.values()
            )
            if np.array_equal(before.mean, mean) and not is_stale:
                return self
            before = self.earlier
        members = [each.protocol for each in _on_same_set(learner)]
        seeds = (each.book.draws.seed for each in members if each.book.draws.seed is not None)
        mix = _mix(K.integers, K.units, mean, before and before.mix, *_sources(members))
        sample = _coupled(mix, before, mean.size, generator(next(seeds, 0), number, _ROLE))
        point, is_nearest = sample, False
        if self.rounding < self.curvature:
            with suppress(SolveError):  # a limited solve may find no point
                point, is_nearest = K.integers.nearest(mean), True
        certificate, scales = K.geometry.measured(_certificate)
        if objection := certificate.check_allowed(point, scales):
            raise SolveError(f"The draw was refused, since {objection.reason}. Rescale K's data.")
        last = Choice(number, mean, sample[: mean.size], point[: mean.size], is_nearest, mix)
        return self._replace(last=last, earlier=before)

    def after_paying(self, choice: Choice, loss: Loss) -> "Draws":
        """With the loss of that choice's round."""
        mean, sample, curvature = choice.mean, choice.sample, 0.0
        expected = loss.value(mean)
        surplus = float(loss.value(choice.point) - expected)
        if type(loss) is not Linear:
            rise = gradient_of(loss, mean) * (sample - mean)
            curvature = float(loss.value(sample) - expected - rise.sum())
            curvature *= curvature > _CURVED * (abs(expected) + np.abs(rise).sum())
        return self._replace(
            surplus=self.surplus + surplus,
            curvature=self.curvature + float(curvature),
            rounding=self.rounding + (surplus if choice.is_nearest else 0.0),
        )


def require_continuous(K: ActionSet, learner: str, remedy: str) -> None:
    """Refuse a discrete K for a learner whose promise a draw would break."""
    if K.is_discrete:
        raise DeclarationError(f"{learner} takes no boolean or integer variables, since {remedy}")


def _certificate(geometry: Geometry) -> tuple[Certificate, Scales]:
    return Certificate(geometry.K, []), Scales(sizes_of(geometry).entries, [])


def _on_same_set(learner: Any) -> list[Any]:
    """The learner and those inside it whose actions it may mix."""
    variables = [v.shape for v in learner.K.variables]
    inside = (each for each in family(learner) if each.protocol.book.draws is not None)
    return [each for each in inside if [v.shape for v in each.K.variables] == variables]


def _sources(members: list[Any]) -> tuple[list[Pool], list[Array]]:
    """The pools that the members' actions mix, and the actions of those that keep none."""
    pools, others = [], []
    for member in members:
        if len(_on_same_set(member.learner)) > 1:
            continue
        if member.driver is not None:
            pools.append(member.own.step.pool)
        elif member.played is not None:
            others.append(member.played)
    return pools, others


def _mix(
    oracle: IntegerOracle,
    units: Array,
    mean: Array,
    before: Pool | None,
    pools: list[Pool],
    others: Iterable[Array],
) -> Pool:
    """Allowed points that average to `mean`, found from the last mix so as to change it little."""
    padding = (0, oracle.whole.size - mean.size)
    target, stretch = np.pad(mean, padding), np.pad(1 / units, padding)
    known = [oracle.still_allowed(pool) for pool in ([before] if before else []) + pools]
    points = np.vstack([np.zeros((0, target.size)), *(p.points[p.shares > 0] for p in known)])
    others = iter(others)
    if not len(points):
        points = oracle.nearest(next(others, mean))[None]
    shares = known[0].shares[known[0].shares > 0] if known else np.zeros(0)
    mix = VertexMix.of(points, np.pad(shares, (0, len(points) - shares.size)), stretch)

    def has_reached() -> bool:
        return np.abs((mix.point - target) * stretch).max() <= _REACHED

    def approach(lowest: Lowest) -> bool:
        mix.approach(target, lambda cost: None if has_reached() else lowest(cost), slack=np.inf)
        return has_reached()

    def cheapest_known(cost: Array) -> Array:
        return points[(points @ cost).argmin()]

    while not approach(cheapest_known):
        if (other := next(others, None)) is None:
            approach(lambda cost: oracle.ask(cost).point)
            break
        points = np.vstack([points, oracle.nearest(other)])
    return Pool(mix.vertices, mix.shares, 0.0, oracle.values())


def _coupled(mix: Pool, before: Choice | None, size: int, rng: np.random.Generator) -> Array:
    """A draw that keeps the last one with probability min(1, its new share / its old share)."""
    points, old = mix.points[:, :size], np.zeros(mix.shares.size)
    if before and before.mix:
        earlier, shares = before.mix.points[:, :size], before.mix.shares
        known = {point.tobytes(): share for point, share in zip(earlier, shares, strict=True)}
        old = np.array([known.get(point.tobytes(), 0.0) for point in points])
        is_last = (points == before.sample).all(axis=1)
        if rng.random() * old[is_last].sum() < mix.shares[is_last].sum():
            return mix.points[is_last][0]
    gains = np.maximum(mix.shares - old, 0)
    return mix.points[rng.choice(gains.size, p=gains / gains.sum())]
