"""A learner over the routes of one trip."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import nan
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from olcvx._util import draws
from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, EmptySetError, InputError
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.protocol import stays_in_K
from olcvx.learners.parts.rates import Eta
from olcvx.learners.parts.records import Comparator, Entry, stability_since
from olcvx.losses import Linear, Loss
from olcvx.routing.learning import migration
from olcvx.routing.learning.following import FlowChoice, Follower
from olcvx.routing.learning.knowledge import Knowledge, Trip
from olcvx.routing.learning.prior import read_prior
from olcvx.routing.paths.costs import DayCosts, closed_after, read_closed, read_day, require_costs
from olcvx.routing.paths.polytope import PathPolytope
from olcvx.routing.paths.streets import Edge, NoRouteError, Route
from olcvx.storage import State, storable

Feedback = Literal["full", "route"]
# How nearly a step lies in K, which shows where the bound against one is an identity.
_STEP_TOLERANCE = 1e-10


@storable
class Advice(NamedTuple):
    """A day's flow, the edges of the route drawn from it, and the closures that it knew of."""

    choice: FlowChoice
    drawn: list[int]
    closed: Mask


@dataclass(frozen=True, kw_only=True)
class RouterState(State):
    knowledge: Knowledge
    avoided: Mask | None = None
    """What today's flow was asked to avoid, beside the closures that last."""
    today: Advice | None = None
    deferred: dict[int, Advice]

    def adapted(self, router: "Router", fresh: Self, is_new: Mask) -> Self:
        """This loaded state in a new declaration. The readings are kept, and the trip restarts."""
        old, known = self.knowledge, fresh.knowledge
        if old.closed.size != known.closed.size:
            raise InputError("On a map with turns, only a Navigator can move to other edges.")
        rows = min(len(old.overall.seen), len(known.overall.seen))
        paid, seen = np.zeros((2, *known.overall.seen.shape))
        paid[:rows], seen[:rows] = old.overall.paid[:rows], old.overall.seen[:rows]
        overall = known.overall._replace(paid=paid, seen=seen)
        known = known._replace(overall=overall, level=overall.level(known.guess), closed=old.closed)
        for trip, first in fresh.knowledge.followed.items():
            known = known.following(trip, first.weight, first.prior)
        if self.deferred:
            raise InputError("The saved router has open tickets. Settle them before it adapts.")
        return fresh.replace(knowledge=known)


class Report(DayCosts):
    """A day's costs, with what was given for each edge."""

    def __init__(self, day: DayCosts, given: Array) -> None:
        super().__init__(day.cost, day.seen)
        self.given = given


class Router(Learner):
    """Gives today's route for one trip, and takes today's costs.

    With full feedback it is self-tuned RFTL over a `PathPolytope`, and has a proved bound. For
    many trips on one map, or for trips at a given time, see `Navigator`.

    Args:
        G: Any networkx graph, as `PathPolytope` takes it.
        source: The node where the trip starts.
        target: The node where it ends.
        weight: The edge attribute to start from, in any unit, or None for no prior. On a graph
            with no "weight", the default takes "travel_time" or "length", or else no prior.
        seed: Fixes the draws of `route`, which depend on it and on the day alone.
        feedback: "full" if every edge's cost is seen each day, or "route" if only those driven.
        drift: None lets the record decide how much to forget. False weighs all days alike. True
            always mixes in short memories, and has no bound.
        solver: A CVXPY solver to use for every step.

    Raises:
        DeclarationError: No route joins the two nodes, or an option is not valid.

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
    state: RouterState
    comparator_name = "the best fixed route"
    not_saved = ("feedback", "drift", "_eta", "_prior", "_follower", "_trip")

    def __init__(
        self,
        G: nx.Graph,
        source: Hashable,
        target: Hashable,
        weight: Hashable | None = "weight",
        seed: Any = None,
        feedback: Feedback = "full",
        drift: bool | None = None,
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
        drift: bool | None = None,
        eta: Eta = None,
        solver: str | None = None,
    ) -> Self:
        """A router over your own polytope. The options that are not listed are those of `Router`.

        Args:
            K: The routes. Constraints added by `K.where` hold in expectation, not for each route
                drawn. On a graph with cycles they must be caps, which less flow can never break.
            R: The regularizer, by default ½‖x‖².
            eta: A rate or a schedule. With one, it is the textbook's RFTL unless `drift` is True.

        Raises:
            DeclarationError: K is not a `PathPolytope`, or has a constraint that is not allowed.

        >>> G = nx.MultiDiGraph([("s", "t", {"weight": 1}), ("s", "t", {"weight": 2})])
        >>> K = PathPolytope(G, "s", "t")
        >>> Router.over(K.where(K.edge("s", "t", 0) <= 0.7)).predict().round(6)
        array([0.7, 0.3])
        """
        if not isinstance(K, PathPolytope):
            raise DeclarationError(
                f"K must be an ol.PathPolytope(G, source, target); got {type(K).__name__}."
            )
        router = cls.__new__(cls)
        cls._declare(router, K, R, weight, seed, feedback, drift, eta, solver)
        return router

    def _declare(
        self,
        K: PathPolytope,
        R: Any,
        weight: Hashable | None,
        seed: Any,
        feedback: Feedback,
        drift: bool | None,
        eta: Eta,
        solver: str | None,
    ) -> None:
        if feedback not in ("full", "route"):
            raise DeclarationError(f"feedback must be 'full' or 'route'; got {feedback!r}.")
        K.require_caps()
        prior = read_prior(K.graph, K.roads, weight)
        if prior is not None and np.isinf(prior).any():
            K, prior = K.without(np.isinf(prior)), np.where(np.isinf(prior), 0, prior)
        super().__init__(K)
        self.feedback, self.drift, self._eta, self._prior = feedback, drift, eta, prior
        mode = False if drift is None and eta is not None else drift
        known = Knowledge.blank(prior, np.zeros(len(K.edges), bool), draws.settled_seed(seed), mode)
        self._follower = Follower(K, known.guess, R, eta, solver)
        self.geometry, self._trip = self._follower.geometry, Trip(K.roads.source, K.roads.target)
        if feedback == "full":
            known = known.following(self._trip, self._follower.rate.first(), prior)
        self.state = RouterState(knowledge=known, deferred={}, stability=0.0)

    @property
    def edges(self) -> list[Edge]:
        """Every edge of the graph, in the order that flows and arrays of costs follow."""
        return self.K.edges

    def predict(self, *, closed: Any = None, **options: Any) -> Any:
        """Today's flow: the probability that `route(closed)` drives each of `.edges`."""
        self._avoid(read_closed(self.K.roads, closed))
        return super().predict(**options)

    def route(self, closed: Any = None) -> Route:
        """Today's route, drawn from `predict`. Asking again gives the same one.

        Args:
            closed: Edges to avoid, where `(u, v)` stands for all its parallel edges. It applies to
                this call, and to `update` if this is the last call before it.

        Raises:
            InputError: No open route is left.
        """
        self._avoid(read_closed(self.K.roads, closed))
        self.protocol.flat_action()
        return self.K.roads.route(self._advice().drawn, self._trip.source)

    def update(self, costs: Any, *, ticket: int | None = None) -> None:
        """Take today's costs. If this raises an error, the router is as it was.

        Args:
            costs: An array over `.edges`, or a mapping from edge to cost. With route-only feedback,
                give the edges driven. An infinite cost closes a road until it has a cost again.
            ticket: From `defer`, if these are the costs of an earlier day.

        Raises:
            InputError: A cost is missing or not valid, or every route is closed.
        """
        super().update(costs, ticket=ticket)

    @property
    def closed(self) -> list[Edge]:
        """The edges that are avoided until they have a cost again, or are reopened."""
        return [self.edges[i] for i in np.flatnonzero(self.state.knowledge.closed)]

    def close(self, edge: Any) -> None:
        """Avoid an edge, or several, until it has a cost again or is reopened."""
        self._announce(edge, True)

    def reopen(self, edge: Any) -> None:
        """End the closure of an edge, or of several."""
        self._announce(edge, False)

    def bound(self, flow: Route | ArrayLike) -> float | None:
        """A proved bound on the regret so far against this route or flow of K, or None."""
        self.protocol.follow_parameters()
        standing = self.state.knowledge.followed.get(self._trip)
        if standing is None or self.state.stability is None:
            return None
        return self._follower.bound(standing, flow)

    @stays_in_K
    def next_action(self) -> Array:
        """The flow for today, around the closed roads and less any cycles."""
        state, follower = self.state, self._follower
        known, standing = state.knowledge, state.knowledge.followed.get(self._trip)
        closed = known.closed if state.avoided is None else known.closed | state.avoided
        if standing is not None:
            plan = follower.plan(
                standing, closed, known.forecast(None, None), known.outliers.withheld
            )
        else:  # a sum over the days, so that a given eta means what it does under full feedback
            weight = 0.0 if self._eta is None else follower.rate.after(0, 0, max(self.rounds, 1))
            plan = follower.best((self.rounds + 1) * known.optimistic(self.K.roads), weight, closed)
        drawn = plan.draw(known.seed, self.rounds).indices
        self.state = state.replace(today=Advice(plan.choice, drawn, closed))
        return plan.use

    def read_loss(self, loss: Any) -> DayCosts:
        """Check the day's costs, and steer today's flow around the roads that they close."""
        if isinstance(loss, Report):  # a wrapper has had it read already
            return loss
        roads, state, known = self.K.roads, self.state, self.state.knowledge
        if type(loss) is Linear and not loss.constant:
            loss = loss.cost[: len(self.edges)]
        costs = read_day(roads, loss)
        if self.settling is not None:
            closed = closed_after(state.deferred[self.settling.number].closed, costs)
        else:
            avoided = np.zeros_like(known.closed) if state.avoided is None else state.avoided
            closed = closed_after(known.closed | avoided, costs)
            if not self._stands(closed):
                self.state = state.replace(knowledge=known.with_reports(costs, None))
                self._avoid(closed | avoided)
        standing = known.followed.get(self._trip)
        past = known.guess if standing is None else standing.totals[0]
        if standing is not None:
            require_costs(roads, costs, ~closed, "Give every edge's, or use feedback='route'.")
        return Report(self._follower.charges(past, costs, closed), costs)

    def observe(self, loss: Loss, action: Array) -> None:
        """Learn the readings, and charge the day to the trip."""
        assert isinstance(loss, Report) and self.settling is not None
        number, is_late, advice = self.settling.number, self.settling.is_late, self._advice()
        state, is_guarded = self.state, self._eta is None
        known = state.knowledge.with_reports(loss.given, number)
        if (standing := known.followed.get(self._trip)) is None:
            driven = self._driven(loss.given, advice.drawn)
            as_advised = int(action[: driven.size][np.isfinite(driven)].all())
            known = known.with_readings(driven, trips=as_advised, is_guarded=is_guarded)
        else:
            known, t = (
                known.with_readings(loss.given, is_guarded=is_guarded),
                self.rounds + (not is_late),
            )
            standing = self._follower.after(
                standing, advice.choice, action, loss, known.outliers.withheld, t
            )
            known = known._replace(followed={self._trip: standing})
        if is_late:
            self.state = state.replace(knowledge=known)
            self.abandon((number,))
        else:
            self.state = state.replace(knowledge=known, avoided=None, today=None)

    def postpone(self) -> tuple[int]:
        """Keep today's advice until its costs come."""
        deferred = self.state.deferred | {self.rounds + 1: self._advice()}
        self.state = self.state.replace(deferred=deferred, avoided=None, today=None)
        return (self.rounds + 1,)

    def abandon(self, note: Sequence[int]) -> None:
        """Drop the advice of a deferred day."""
        deferred = {day: one for day, one in self.state.deferred.items() if day != note[0]}
        self.state = self.state.replace(deferred=deferred)

    def parameters_moved(self) -> None:
        self.K.require_caps()
        super().parameters_moved()

    def bound_entry(self) -> Entry:
        standing = self.state.knowledge.followed.get(self._trip)
        if standing is None or standing.stability is None or self.state.stability is None:
            return Entry(nan)
        return Entry(standing.stability, standing.weight)

    def proved_bound(self, start: Self, entries: Sequence[Entry], u: Comparator) -> Array | None:
        if u.moves or not np.isfinite(curve := stability_since(entries)).all():
            return None
        now, then = (one.state.knowledge.followed[self._trip] for one in (self, start))
        size, offset, instead = self._follower.comparator_term(now, then, u.points)
        curve += [offset + (entry.weight and entry.weight * size) for entry in entries[1:]]
        if instead is not None:  # the bound grows by what that point loses to the comparator
            assert u.regret_to is not None
            curve += u.regret_to(u.points) - u.regret_to(instead)
            curve += _STEP_TOLERANCE * np.abs(curve)
        return curve

    @property
    def adopted_parts(self) -> tuple[str, ...]:
        """With `drift=None`, a saved state keeps the `drift` that it was learned with."""
        return ("drift",) if self.drift is None else ()

    def from_earlier_format(self, stored: dict[str, Any]) -> RouterState:
        """The state that a file of format 1 or 2 stands for."""
        known, deferred = migration.router(stored, self.state.knowledge, self._trip), {}
        for ticket, (_, arcs, closed) in (
            (t, one.note) for t, one in stored.get("tickets", {}).items()
        ):
            choice = migration.deferred_choice(stored, ticket)
            deferred[ticket] = Advice(choice, self.K.roads.along(arcs).indices, closed)
        avoided, stability = stored["closed"], stored["stability"] and 0.0
        return RouterState(knowledge=known, avoided=avoided, deferred=deferred, stability=stability)

    def after_load(self) -> None:
        """An earlier format kept today's flow without its parts, so it is chosen again."""
        if self.state.today is None:
            self.protocol.book = self.protocol.book.replace(played=None)

    def declared_parts(self) -> dict[str, Any]:
        ends = {"the source": self.K.source, "the target": self.K.target}
        # Other kinds of label may print differently in each process. K itself covers those.
        named = {role: str(end) for role, end in ends.items() if isinstance(end, str | Integral)}
        options = {"feedback": self.feedback, "drift": self.state.knowledge.drift, "eta": self._eta}
        return named | super().declared_parts() | {"the prior": self._prior} | options

    def _advice(self) -> Advice:
        """That of the day in hand."""
        if self.settling is not None and self.settling.is_late:
            return self.state.deferred[self.settling.number]
        assert self.state.today is not None
        return self.state.today

    def _announce(self, edge: Any, is_closed: bool) -> None:
        known = self.state.knowledge.with_closures(read_closed(self.K.roads, edge), is_closed)
        self.state = self.state.replace(knowledge=known)
        self.protocol.reconsider()

    def _avoid(self, closed: Mask | None) -> None:
        """Choose today's flow again if these closures are new. If none is left, change nothing."""
        before = self.state
        if not np.array_equal(closed, before.avoided):  # type: ignore[arg-type]
            self.state = before.replace(avoided=closed)
            self.protocol.reconsider()
            try:
                self.protocol.flat_action()
            except BaseException:
                self.state = before
                raise

    def _stands(self, closed: Mask) -> bool:
        """Whether today has a flow, and it uses none of these edges."""
        with suppress(NoRouteError, EmptySetError):
            flow = self.protocol.played
            flow = self.protocol.flat_action() if flow is None else flow
            return not flow[: closed.size][closed].any()
        return False

    def _driven(self, costs: Array, drawn: list[int]) -> Array:
        """The costs of the edges driven, and NaN on the others."""
        roads, is_drawn = self.K.roads, np.bincount(drawn, minlength=costs.size) > 0
        if np.isfinite(costs[drawn]).all():
            return np.where(is_drawn, costs, np.nan)
        if not roads.on_the_way(roads.with_turns(~np.isnan(costs), True)[roads.edge]).any():
            require_costs(
                roads, costs, is_drawn, "Give the cost of every edge of the route driven."
            )
        return costs  # the driver chose another way
