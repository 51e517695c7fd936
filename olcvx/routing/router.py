"""A learner over routes."""

import copy
from collections.abc import Hashable
from math import isfinite
from typing import Any, Literal, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from olcvx import draws
from olcvx.errors import DeclarationError, EmptySetError
from olcvx.geometry import Geometry
from olcvx.layout import Array, Mask
from olcvx.learners.base import Learner, Price
from olcvx.learners.rates import Eta, choose_rate
from olcvx.losses import Loss
from olcvx.regularizers import euclidean
from olcvx.routing.costs import DayCosts, read_closed, read_day, require_costs
from olcvx.routing.drift import FORGETTING, Vote
from olcvx.routing.feedback import Trips
from olcvx.routing.flows import Route
from olcvx.routing.memory import Memory, foresight, leader
from olcvx.routing.plan import Plan
from olcvx.routing.polytope import PathPolytope
from olcvx.routing.prior import read_prior, typical_ratio
from olcvx.routing.roads import Edge
from olcvx.solvers.base import Step

Feedback = Literal["full", "route"]


class Router(Learner):
    """Gives today's route and takes today's costs: self-tuned RFTL over a `PathPolytope`.

    Args:
        G: Any networkx graph, as `PathPolytope` takes it.
        weight: The edge attribute to start from, in any unit, or None for no prior. On a graph
            with no "weight", the default takes "travel_time" or "length", or else no prior.
        seed: Fixes the draws of `route`, which depend on it and on the day alone.
        feedback: "full" if every edge's cost is seen each day, or "route" if only those driven.
        drift: Track costs that change, by forgetting at whatever pace has paid off lately.

    Only full feedback without drift has a proved bound.

    >>> G = nx.Graph()
    >>> G.add_weighted_edges_from([("home", "work", 10), ("home", "park", 6), ("park", "work", 6)])
    >>> router = Router(G, "home", "work", seed=0)
    >>> router.route().nodes
    ['home', 'work']
    >>> for day in range(5):
    ...     router.update({("home", "work"): 25, ("home", "park"): 6, ("park", "work"): 6})
    >>> router.route().nodes
    ['home', 'park', 'work']
    >>> router.route(closed=[("park", "work")]).nodes
    ['home', 'work']
    """

    K: PathPolytope
    geometry: Geometry
    _comparator = "the best fixed route"
    _saved = ("_seed", "_unit", "_memories", "_trips", "_vote", "_closed")

    def __init__(
        self,
        G: nx.Graph,
        source: Hashable,
        target: Hashable,
        weight: Hashable | None = "weight",
        seed: Any = None,
        feedback: Feedback = "full",
        drift: bool = False,
        *,
        solver: str | None = None,
    ) -> None:
        self._declare(
            PathPolytope(G, source, target), None, weight, seed, feedback, drift, None, solver
        )

    @classmethod
    def over(
        cls,
        K: PathPolytope,
        R: Any = None,
        *,
        weight: Hashable | None = "weight",
        seed: Any = None,
        feedback: Feedback = "full",
        drift: bool = False,
        eta: Eta = None,
        solver: str | None = None,
    ) -> Self:
        """A router over your own polytope, with your own regularizer (½‖x‖² if None) and rate.

        Constraints added by `K.where` hold in expectation, not for each route drawn. On a graph
        with cycles they must be caps, which less flow can never break.

        >>> G = nx.MultiDiGraph([("s", "t", {"weight": 1}), ("s", "t", {"weight": 2})])
        >>> K = PathPolytope(G, "s", "t")
        >>> Router.over(K.where(K.edge("s", "t", 0) <= 0.7)).predict().round(6)
        array([0.7, 0.3])
        """
        if not isinstance(K, PathPolytope):
            raise DeclarationError(
                f"K must be an ol.PathPolytope(G, source, target); got {type(K).__name__}."
            )
        router = object.__new__(cls)
        router._declare(K, R, weight, seed, feedback, drift, eta, solver)
        return router

    def _declare(
        self,
        K: PathPolytope,
        R: Any,
        weight: Hashable | None,
        seed: Any,
        feedback: Feedback,
        drift: bool,
        eta: Eta,
        solver: str | None,
    ) -> None:
        if feedback not in ("full", "route"):
            raise DeclarationError(f"feedback must be 'full' or 'route'; got {feedback!r}.")
        if drift not in (True, False):
            raise DeclarationError(f"drift must be True or False; got {drift!r}.")
        K._require_caps()
        prior = read_prior(K._graph, K._roads, weight)
        if prior is not None and np.isinf(prior).any():
            K, prior = K._without(np.isinf(prior)), np.where(np.isinf(prior), 0, prior)
        super().__init__(K)
        self.feedback, self.drift = feedback, bool(drift)
        self._seed = draws.settled_seed(seed)
        self._eta, self._prior = eta, prior
        self.geometry = Geometry(K, euclidean if R is None else R, solver)
        self._forgetting = FORGETTING if drift else (1.0,)
        # One each, since a geometry starts from its last answer.
        self._geometries = [
            self.geometry,
            *(copy.deepcopy(self.geometry) for _ in self._forgetting[1:]),
        ]
        nothing, ones = np.zeros(len(K.edges)), np.ones(len(K.edges))
        self._guess = prior if prior is not None and prior.any() else ones
        scale = None
        if eta is None and self._is_sum_of_squares:
            first = self.geometry.step(self._guess, weight=0).point
            scale = float(self.geometry._model.R.diagonal[: first.size] @ first) / 2
        self._rate = choose_rate(self.geometry, eta, scale)
        self._weight = self._rate.first()
        self._stability = None if drift or feedback == "route" else 0.0
        self._first = Memory(nothing, nothing if prior is None else prior, self._weight)
        # What one unit of the prior is worth in the unit of the costs; 0 until a cost is seen.
        self._unit = 0.0
        self._memories = (self._first,) * len(self._forgetting)
        self._trips = (
            (Trips.none(ones.size),) * len(self._forgetting) if feedback == "route" else ()
        )
        self._vote = Vote.among(len(FORGETTING)) if drift else None
        self._closed: Mask | None = None
        self._forget_answers()

    def _forget_answers(self) -> None:
        self._solved_for = self._memories
        self._steps: tuple[Step | None, ...] = (None,) * len(self._memories)
        self._plan: tuple[Mask | None, Plan] | None = None

    @property
    def _is_sum_of_squares(self) -> bool:
        R = self.geometry._model.R
        is_plain = R.is_quadratic and R.coupling is None and not R.linear.any()
        return bool(is_plain and R.diagonal[: len(self.edges)].all())

    @property
    def edges(self) -> list[Edge]:
        """Every edge of the graph, in the order that flows and arrays of costs follow."""
        return self.K.edges

    def predict(self, *, closed: Any = None) -> Array:
        """Today's flow: the probability that `route` drives each of `.edges`."""
        self._close(None if closed is None else read_closed(self.K._roads, closed))
        return self._action().copy()

    def route(self, closed: Any = None) -> Route:
        """Today's route, drawn from `predict`. Asking again gives the same one.

        `closed` lists edges to avoid, and `(u, v)` stands for all its parallel edges. It applies
        to this call, and to `update` if this is the last call before it.
        """
        self._close(None if closed is None else read_closed(self.K._roads, closed))
        self._action()
        return self._todays_plan().draw(self._seed, self.rounds)

    def update(self, costs: Any) -> None:
        """Take today's costs, as an array over `.edges` or a mapping from edge to cost.

        An infinite cost is a closed road: the day is charged to a flow that avoids it, and the
        road keeps its standing. With route-only feedback, give the edges driven. If this raises
        an error, the router is as it was.
        """
        self._end_round(costs)

    def bound(self, flow: Route | ArrayLike) -> float | None:
        """A proved bound on the regret so far against this route or flow of K, or None."""
        if isinstance(flow, Route):
            flow = np.bincount(flow.indices, minlength=len(self.edges))
        u = self.K.layout.flatten(flow, "The flow")
        self._follow_parameters()
        if (
            self._stability is None
            or (price := self._price_since(self._first, u)).instead is not None
        ):
            return None
        return self._stability + self._weight * price.size + price.offset + self._rounding(u)

    def _rounding(self, u: Array) -> float:
        return 1e-13 * float(np.abs(self._memories[0].measured) @ u)

    def _close(self, closed: Mask | None) -> None:
        closed = closed if closed is not None and closed.any() else None
        if not _same(closed, self._closed):
            self._follow_parameters()
            self._played, self._closed = self._plan_without(closed).use, closed

    def next_action(self) -> Array:
        return self._todays_plan().use

    def _todays_plan(self) -> Plan:
        return self._plan_without(self._closed)

    def _plan_without(self, closed: Mask | None) -> Plan:
        steps = self._leaders()
        if self._plan is None or not _same(self._plan[0], closed):
            flows = [step.point for step in steps]
            if closed is not None and (
                blocked := [i for i, x in enumerate(flows) if x[closed].any()]
            ):
                detours = Geometry(self.K._without(closed), self.geometry.R, self.geometry.solver)
                for i in blocked:
                    flows[i] = np.where(closed, 0, self._detour(detours, self._memories[i]))
            shares = np.ones(1) if self._vote is None else self._vote.shares
            self._plan = closed, Plan(self.K._roads, flows, shares)
        return self._plan[1]

    def _detour(self, detours: Geometry, memory: Memory) -> Array:
        try:
            return leader(detours, self._total(memory), memory.weight).point
        except EmptySetError:
            raise EmptySetError(
                "No mix of the open routes obeys the constraints. Open a road, or loosen them."
            ) from None

    def _leaders(self) -> list[Step]:
        if self._solved_for is not self._memories:  # as after a load
            self._forget_answers()
        steps = [
            step or leader(geometry, self._total(memory), memory.weight)
            for step, geometry, memory in zip(
                self._steps, self._geometries, self._memories, strict=True
            )
        ]
        self._steps = tuple(steps)
        return steps

    def _total(self, memory: Memory) -> Array:
        total = memory.total(self._unit or 1.0)
        # Estimates can sum to less than 0, which only a graph with no cycles can make sense of.
        return np.maximum(total, 0) if self._trips and self.K._roads.levels is None else total

    def read_loss(self, loss: Any) -> DayCosts:
        """Check the day's costs, and steer today's flow around the roads that they close."""
        roads = self.K._roads
        costs = read_day(roads, loss)
        if np.isfinite(costs.sum()) and not self._trips:
            return DayCosts(costs)
        closed = costs == np.inf
        if self._closed is not None:
            closed |= self._closed & np.isnan(costs)
        self._close(closed if self._closed is None else closed | self._closed)
        seen, chance = np.where(closed, np.nan, costs), None
        if self._trips:
            seen, chance = self._trip(costs, seen)
        else:
            require_costs(roads, costs, ~closed, "Give every edge's, or use feedback='route'.")
        usual = self._usual(np.where(closed, np.nan, costs))
        charged = usual
        if closed.any():
            # A fixed route that meets a closed road has to take the day's best open one as well.
            around = self.K._cheapest_avoiding(closed, usual)
            charged = np.where(closed, usual + abs(around), usual)
        return DayCosts(charged, seen if self._trips else usual, chance)

    def _trip(self, costs: Array, open_costs: Array) -> tuple[Array, Array]:
        """The costs of the edges driven, and the chance that each edge had of being driven."""
        roads = self.K._roads
        if self._played is None:
            self._action()
        plan = self._todays_plan()
        drawn = np.zeros(costs.size, dtype=bool)
        drawn[plan.draw(self._seed, self.rounds).indices] = True
        if not np.isnan(costs[drawn]).any():
            return np.where(drawn, costs, np.nan), plan.use
        if not roads.on_the_way(~np.isnan(costs)[roads.edge]).any():
            require_costs(roads, costs, drawn, "Give the cost of every edge of the route driven.")
        return open_costs, np.ones(costs.size)  # the driver's own choice, left to no chance

    def _usual(self, costs: Array) -> Array:
        """The costs, with each unknown one in its usual proportion to the known."""
        known = ~np.isnan(costs)
        if known.all():
            return costs
        past = self._total(self._memories[0])
        past = past if past.any() else self._guess
        return np.where(known, costs, typical_ratio(costs[known], past[known]) * past)

    def observe(self, loss: Loss, action: Array) -> None:
        """Add the day to each memory, and see what knowing it early would have gained."""
        assert isinstance(loss, DayCosts)
        played = self._leaders()
        memories = [m.faded(f) for m, f in zip(self._memories, self._forgetting, strict=True)]
        memories = [
            m._replace(weight=self._rate.faded(old.weight, f))
            for m, old, f in zip(memories, self._memories, self._forgetting, strict=True)
        ]
        today = loss.seen
        if self._trips:
            assert loss.chance is not None
            parts = [trips.estimate(self._guess, loss.seen, loss.chance) for trips in self._trips]
            self._trips = tuple(
                t.after(loss.seen, f) for t, f in zip(self._trips, self._forgetting, strict=True)
            )
            self._unit = self._trips[0].hopeful_unit(self._guess) or self._unit
            memories = [
                Memory(m.measured + a, m.assumed + b, m.weight)
                for m, (a, b) in zip(memories, parts, strict=True)
            ]
            today = parts[0][0] + self._unit * parts[0][1]
        else:
            self._unit = self._unit or typical_ratio(today, self._guess)
            memories = [m._replace(measured=m.measured + today) for m in memories]
        if self._vote is not None:
            self._vote = self._vote.after(np.array([today @ step.point for step in played]))
        steps = []
        for i, (memory, geometry) in enumerate(zip(memories, self._geometries, strict=True)):
            total = self._total(memory)
            ahead = leader(geometry, total, memory.weight)
            delta, counts = foresight(total, memory.weight, played[i], ahead)
            weight = self._rate.after(memory.weight, delta if counts else 0.0, self.rounds + 1)
            memories[i] = memory._replace(weight=weight)
            steps.append(ahead if weight == memory.weight else None)
        if self._stability is not None:
            detour = float(today @ (action - played[0].point))
            proved = weight >= self._weight and isfinite(delta)
            self._stability = self._stability + delta + ahead.gap + detour if proved else None
        self._weight, self._memories, self._closed = memories[0].weight, tuple(memories), None
        self._forget_answers()
        self._steps = tuple(steps)

    def _moved(self) -> None:
        self.K._require_caps()
        super()._moved()
        self._forget_answers()

    def _price(self, start: Self, u: Array) -> Price:
        return self._price_since(start._memories[0], u)

    def _price_since(self, start: Memory, u: Array) -> Price:
        model, point = self.geometry._model, u
        value = np.inf
        if model.declaration.R_is_in_x and not model.R.has_barrier:
            value = model.R_value(model.padded(u, model.declared))
        if not isfinite(value):
            point, value = self._leaders()[0][:2]
        least = model.R.constant
        if not self._is_sum_of_squares:
            least = self.geometry.centre.value - self.geometry.centre.gap
        offset = 0.0
        if (total := self._total(start)).any() and self._unit:
            first = leader(self.geometry, total, start.weight)
            offset = float(total @ (point - first.point)) + first.gap
            offset -= start.weight * (first.value - least) if start.weight else 0
        return Price(value - least, offset, None if point is u else point)

    def _declared(self) -> dict[str, Any]:
        return super()._declared() | {
            "the edges": repr(self.edges),
            "the prior": self._prior,
            "feedback": self.feedback,
            "drift": self.drift,
            "eta": self._eta,
        }


def _same(first: Mask | None, second: Mask | None) -> bool:
    return first is second or np.array_equal(first, second)  # type: ignore[arg-type]
