"""Estimates of every edge's cost from the few that were driven."""

from math import log, sqrt
from typing import NamedTuple, Self

import numpy as np

from olcvx.layout import Array

OPT, Q = 0.7, 0.25


class Trips(NamedTuple):
    """For each edge, the sum and the number of the costs seen on it, over so many days."""

    paid: Array
    visits: Array
    days: float

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size), np.zeros(size), 0.0)

    def after(self, seen: Array, forgetting: float) -> "Trips":
        driven = ~np.isnan(seen)
        return Trips(
            forgetting * self.paid + np.where(driven, seen, 0),
            forgetting * self.visits + driven,
            forgetting * self.days + 1,
        )

    def estimate(self, prior: Array, seen: Array, chance: Array) -> tuple[Array, Array]:
        """Today's costs as measured + unit·assumed, from those `seen` with this `chance`.

        The baseline b is an edge's mean cost so far, drawn towards the prior. A driven edge adds
        (cost − b) / chance, which makes up for the days on which it is not seen. Bounding that
        factor by 2√t trades a little bias for much less noise.
        """
        t = self.days + 1
        trust = log(t + 1)
        share = 1 / (self.visits + trust)
        measured, assumed = share * self.paid, share * trust * prior
        driven = np.flatnonzero(~np.isnan(seen))
        boost = 1 / (chance[driven] + 1 / (2 * sqrt(t)))
        measured[driven] += boost * (seen[driven] - measured[driven])
        assumed[driven] *= 1 - boost
        return measured, assumed

    def hopeful_unit(self, prior: Array) -> float:
        """A unit for the prior that makes unknown edges look cheap, so that they get tried."""
        known = np.flatnonzero((self.paid != 0) & (prior != 0))
        if not known.size:
            return 0.0
        ratios = np.abs(self.paid[known] / self.visits[known] / prior[known])
        return OPT * float(np.quantile(ratios, Q))
