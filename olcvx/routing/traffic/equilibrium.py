"""The Wardrop equilibrium of a congested network, by no-regret play."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import cvxpy as cp
import networkx as nx
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx._util.checks import positive_number, whole_number
from olcvx.errors import DeclarationError, warn
from olcvx.learners.primal_dual import PrimalDual
from olcvx.regularizers import euclidean
from olcvx.routing.paths.streets import Edge
from olcvx.routing.traffic.congestion import Congestion
from olcvx.sets.action_set import ActionSet

Trips = Mapping[tuple[Hashable, Hashable], float]

# Half the squared distance that an origin's shares are expected to move in an epoch.
_SCALE = 0.1
_FIRST_EPOCH = 8


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """The result of `wardrop`. Arrays have one entry for each of `edges`.

    Attributes:
        flow, times: The load nearest to equilibrium that the play found, and its link times.
        total_time: The time of all trips together under `flow`.
        beckmann: The Beckmann objective of `flow`. The equilibrium is its minimizer.
        lower_bound: A proved lower bound on the equilibrium's objective.
        rounds: How many rounds were played.
        average: The average load over the rounds.
        beckmann_curve: The objective of the average load after each round.
        daily_curve: The objective of each round's own load.
        regret: The origins' regrets, weighted by demand. The average load's objective is within
            `regret / rounds` of the equilibrium's.
    """

    edges: list[Edge]
    flow: Array
    times: Array
    total_time: float
    beckmann: float
    lower_bound: float
    rounds: int
    average: Array
    beckmann_curve: Array
    daily_curve: Array
    regret: float

    def __repr__(self) -> str:
        return (
            f"<Equilibrium after {self.rounds:,} rounds: Beckmann objective {self.beckmann:,.7g}, "
            f"at most {self.beckmann - self.lower_bound:,.3g} above the least; "
            f"total time {self.total_time:,.7g}>"
        )


def wardrop(
    G: nx.Graph,
    trips: Trips,
    *,
    rounds: int = 2000,
    tolerance: float = 1e-3,
    weight: str = "weight",
) -> Equilibrium:
    """The load at which no driver can gain by changing route, found by one learner per origin.

    In each round every origin spreads its trips over the network, and learns the link times.

    Args:
        G: Each edge has its time when empty, in `weight`. With a `slope` its time is
            weight + slope·load; with a `capacity`, as from a TNTP file, it is
            weight·(1 + b·(load / capacity)^power), where b is 0.15 and power 4 unless given.
        trips: The demand, as `{(origin, destination): amount}`.
        rounds: The most rounds to play. There is a warning if they are not enough.
        tolerance: Play stops when the time that all drivers could save by switching to shortest
            routes is at most this share of the Beckmann objective, which is then at least as
            close to its minimum. With 0, every round is played.
        weight: The attribute that holds each edge's time when empty.

    Returns:
        The equilibrium's `flow` and link `times` over `edges`, its `beckmann` objective, and a
        proved `lower_bound` on that.

    Raises:
        DeclarationError: `trips` is empty, names a node that G lacks, or has a trip with no route.

    >>> G = nx.MultiDiGraph()
    >>> G.add_edge("home", "work", weight=10), G.add_edge("home", "work", weight=4, slope=2)
    (0, 1)
    >>> found = wardrop(G, {("home", "work"): 5}, tolerance=1e-6)
    >>> found.flow.round(3), found.times.round(3)
    (array([2., 3.]), array([10., 10.]))
    """
    rounds = whole_number(rounds, "rounds")
    tolerance = positive_number(tolerance, "tolerance", or_zero=True)
    network = Congestion(G, weight)
    origins = [_Origin(network, *pair) for pair in _demands(network, trips).items()]

    def shortest(times: Array) -> float:
        return sum(origin.shortest(times) for origin in origins)

    total_load = total_times = flow = np.zeros(len(network.edges))
    paid, lower_bound, least_gap, curves = 0.0, 0.0, np.inf, []
    for t in range(1, rounds + 1):
        load = np.sum([origin.load() for origin in origins], axis=0)
        times = network.times(load)
        for origin in origins:
            origin.learn(times)
        total_load, total_times, paid = total_load + load, total_times + times, paid + times @ load
        curves.append((network.beckmann(total_load / t), network.beckmann(load)))
        # The theorem is about the average, but the latest load usually gets there far sooner.
        for candidate in (load, total_load / t):
            # The objective is convex and the times are its gradient, so it lies above this tangent.
            times = network.times(candidate)
            gap = max(float(times @ candidate) - shortest(times), 0.0)
            lower_bound = max(lower_bound, network.beckmann(candidate) - gap)
            if gap < least_gap:
                flow, least_gap = candidate, gap
        if tolerance and least_gap <= tolerance * lower_bound:
            break
    if tolerance and least_gap > tolerance * lower_bound:
        warn(
            f"After {rounds:,} rounds the gap is {least_gap / network.beckmann(flow):.3g} of the "
            f"objective, above the tolerance {tolerance:g}. Allow more rounds."
        )
    return Equilibrium(
        edges=network.edges,
        flow=flow,
        times=network.times(flow),
        total_time=float(network.times(flow) @ flow),
        beckmann=network.beckmann(flow),
        lower_bound=min(lower_bound, network.beckmann(flow)),
        rounds=t,
        average=total_load / t,
        beckmann_curve=np.array(curves)[:, 0],
        daily_curve=np.array(curves)[:, 1],
        regret=float(paid) - shortest(total_times),
    )


def _demands(network: Congestion, trips: Trips) -> dict[int, Array]:
    """For each origin, its demand at each node."""
    if not isinstance(trips, Mapping) or not all(
        isinstance(k, tuple) and len(k) == 2 for k in trips
    ):
        raise DeclarationError("trips must be a dict {(origin, destination): amount}.")
    demands: dict[int, Array] = defaultdict(lambda: np.zeros(len(network.number)))
    for (origin, destination), given in trips.items():
        amount = positive_number(given, f"The demand {origin!r} to {destination!r}", or_zero=True)
        if not amount or origin == destination:
            continue
        for node in (origin, destination):
            if node not in network.number:
                raise DeclarationError(f"trips names {node!r}, which is not a node of G.")
        demands[network.number[origin]][network.number[destination]] = amount
    if not demands:
        raise DeclarationError("trips holds no demand between two different nodes.")
    return demands


class _Origin:
    """A player, whose action is the share of its trips that uses each arc."""

    def __init__(self, network: Congestion, node: int, demand: Array) -> None:
        self._network, self._node, self._demand = network, node, demand
        arcs = np.flatnonzero(network.arcs_from(node))
        is_reached = np.isfinite(network.distances(node, arcs, np.ones(len(network.edges))))
        if (cut_off := np.flatnonzero((demand > 0) & ~is_reached)).size:
            names = list(network.number)
            raise DeclarationError(
                f"There is no route from {names[node]!r} to {names[cut_off[0]]!r}. "
                "Remove that trip, or add the missing edges."
            )
        self._arcs = arcs = arcs[is_reached[network.tail[arcs]]]
        self._edges = network.edge[arcs]
        columns = np.tile(np.arange(arcs.size), 2)
        ends = np.r_[network.head[arcs], network.tail[arcs]]
        balance = sp.csr_array((np.repeat([1.0, -1], arcs.size), (ends, columns)))
        others = np.setdiff1d(np.flatnonzero(is_reached), node)
        x = cp.Variable(arcs.size, name="x")
        arrivals = balance[others] @ x == demand[others] / demand.sum()
        self._learner = PrimalDual(
            ActionSet(x, [x >= 0, x <= 1, arrivals]), euclidean, scale=_SCALE
        )
        self._epoch = _FIRST_EPOCH

    def learn(self, times: Array) -> None:
        learner = self._learner
        learner.update(times[self._edges])
        if learner.rounds == self._epoch:
            # The jams of the first rounds would slow a self-tuned rate for good, so start afresh
            # from here. The epochs double in length, which keeps the regret sublinear.
            here = euclidean(learner.K.x - learner.predict())
            self._learner = PrimalDual(learner.K, here, scale=_SCALE)
            self._epoch *= 2

    def load(self) -> Array:
        shares = np.maximum(self._learner.predict(), 0)
        return self._demand.sum() * np.bincount(self._edges, shares, len(self._network.edges))

    def shortest(self, times: Array) -> float:
        """The total time of this origin's trips, each on its shortest route."""
        wanted = self._demand > 0
        distances = self._network.distances(self._node, self._arcs, times)
        return float(self._demand[wanted] @ distances[wanted])
