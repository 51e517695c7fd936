"""Estimates of every edge's cost from the few that were driven."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from olcvx.layout import Array
from olcvx.routing.costs import DayCosts


class Trips(NamedTuple):
    """For each edge, the sum and the number of the costs seen on it, over so many days."""

    paid: Array
    visits: Array
    days: float

    def after(self, day: DayCosts, forgetting: float) -> "Trips":
        driven = ~np.isnan(day.seen)
        return Trips(
            forgetting * self.paid + np.where(driven, day.seen, 0),
            forgetting * self.visits + driven,
            forgetting * self.days + 1,
        )

    def estimate(self, day: DayCosts, prior: Array) -> tuple[Array, Array]:
        """The day's costs on every edge, as a measured part and a part in the prior's unit.

        The baseline b is an edge's mean cost so far, drawn towards the prior. A driven edge adds
        (cost − b) / chance, which makes up for the days on which it is not seen. Bounding that
        factor by 2√t trades a little bias for much less noise.
        """
        assert day.chance is not None
        t = self.days + 1
        trust = log(t + 1)
        share = 1 / (self.visits + trust)
        measured, assumed = share * self.paid, share * trust * prior
        driven = np.flatnonzero(~np.isnan(day.seen))
        boost = 1 / (day.chance[driven] + 1 / (2 * sqrt(t)))
        measured[driven] += boost * (day.seen[driven] - measured[driven])
        assumed[driven] *= 1 - boost
        return measured, assumed

    def hopeful_unit(self, prior: Array) -> float:
        """A unit for the prior that makes unknown edges look cheap, so that they get tried.

        It starts at the typical ratio of cost to prior on the edges seen. The longer a router
        keeps to a few edges, the less they say about the rest, and the lower it goes.
        """
        seen = np.flatnonzero((self.paid != 0) & (prior != 0))
        if not seen.size:
            return 0.0
        ratio = float(np.median(np.abs(self.paid[seen] / self.visits[seen] / prior[seen])))
        return ratio / (1 + 0.4 * self.days / seen.size) ** (1 / 3)
