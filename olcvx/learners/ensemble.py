"""A learned mix of several learners' actions."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import log
from typing import Any, Self

import numpy as np

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError, InputError
from olcvx.geometry.geometry import Geometry
from olcvx.geometry.span import Hull, hull_of
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.inputs import finite_value
from olcvx.learners.parts.lengths import ROUNDING, along, length_at, without_offset
from olcvx.learners.parts.outliers import judged_by
from olcvx.learners.parts.protocol import stays_in_K
from olcvx.learners.parts.records import Comparator, Entry, stability_since
from olcvx.learners.parts.regularized import leader_of
from olcvx.learners.rftl import RFTL
from olcvx.losses import Linear, Loss, gradient_of
from olcvx.regularizers import entropy
from olcvx.sets.action_set import simplex
from olcvx.storage import State
from olcvx.storage.fingerprint import Fingerprint
from olcvx.storage.stateful import family, optional

# Members whose actions differ by less than this share of their size are tied.
_TIE = 1e-9


@dataclass(frozen=True, kw_only=True)
class EnsembleState(State):
    actions: Any = None
    """What each member played in the mix last returned."""
    lends_bound: Mask
    """The members that have paid the ensemble's own losses, with no penalty added."""
    origin: Array | None = None
    """The first mix, at which the guard compares the opening losses."""

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        """This loaded state in a new declaration."""
        return fresh


class Ensemble(Learner):
    """Plays Σ p_i x^i, where x^i is the action of member i and p is learned by AdaHedge.

    AdaHedge is from de Rooij, van Erven, Grünwald and Koolen (2014).
    Each member learns from the loss at its own action, as it would alone; do not update it
    yourself. The regret is at most AdaHedge's bound plus the least of the members' bounds, so one
    member with a bound is enough. The ensemble pays no member's penalty or switching cost.

    Args:
        learners: One or more learners on the same set.
        forgetting: A factor in (0, 1] on the members' past results. Below 1 the mix follows
            whichever has done well lately, and there is no bound.
        seed: For the draws, if K has boolean or integer variables.

    Attributes:
        members: The learners, in the order given.
        top: The learner of p.

    Raises:
        DeclarationError: The members are on different sets, or one of them cannot be held.

    >>> import olcvx as ol
    >>> K = ol.box(-1, 1)
    >>> learner = ol.Ensemble([ol.RFTL(K, ol.euclidean, eta) for eta in (0.001, 1)])
    >>> run = ol.play(learner, [1] * 20)
    >>> learner.shares.round(2), run.regret <= run.bound < 5
    (array([0., 1.]), True)
    """

    def __init__(
        self, learners: Iterable[Learner], *, forgetting: float = 1.0, seed: int | None = None
    ) -> None:
        self.members = _checked(learners)
        super().__init__(self.members[0].K, seed=seed)
        count = len(self.members)
        self.top = RFTL(simplex(count), entropy, scale=log(count) or 1.0, forgetting=forgetting)
        self.state = EnsembleState(lends_bound=np.ones(count, dtype=bool), stability=0.0)

    @property
    def shares(self) -> Array:
        """Each member's share p_i in the next mix."""
        return leader_of(self.top).point.copy()

    @stays_in_K
    def next_action(self) -> Array:
        """The members' actions, mixed."""
        actions = np.array([member.protocol.flat_action() for member in self.members])
        self.state = self.state.replace(actions=actions)
        return self.top.protocol.flat_action() @ actions

    def observe(self, loss: Loss, action: Array) -> None:
        """Judge the members by the gradient at the mix, and give each of them the loss."""
        state, settling = self.state, self.settling
        is_late = settling is not None and settling.is_late
        on_time = state.actions, None, [None] * len(self.members)
        actions, top_ticket, tickets = settling.note if settling and is_late else on_time
        origin = action if state.origin is None else state.origin
        whole = gradient_of(loss, action)
        units, hull = self.K.geometry.measured(_units_and_hull)
        gradient = without_offset(hull, whole * units) / units
        offsets = (actions - action) @ (whole - gradient)
        behind = self.results(loss, actions, action, whole) - offsets
        behind -= behind.min()
        # Rounding must not break a tie between members that play alike.
        sizes = np.abs(actions).max(axis=0)
        errors = _TIE * sizes + ROUNDING * units
        is_tie = behind <= errors @ np.abs(gradient) + ROUNDING * sizes @ np.abs(whole)
        is_opening = self.top.state.guard.opening is not None
        at_start = length_at(self.K, loss, origin) if is_opening else None
        with judged_by(float(np.linalg.norm(along(self.K, whole))), at_start):
            self.top.play_round(Linear(np.where(is_tie, 0.0, behind)), ticket=top_ticket)

        lends = state.lends_bound.copy()
        for i, (member, ticket) in enumerate(zip(self.members, tickets, strict=True)):
            given = loss
            try:
                played = member.play_round(loss, ticket=ticket)
            except InputError:
                if is_in_domain(loss, actions[i]):
                    raise
                # The tangent at the mix lies below the loss, so the member's bound still serves.
                played = member.play_round(given := Linear(whole), ticket=ticket)
            lends[i] &= _is_same(played.loss, given, action)
        ignored = float(behind[is_tie].max())
        stability = None if state.stability is None else state.stability + ignored
        self.state = self.state.replace(lends_bound=lends, stability=stability, origin=origin)

    def results(self, loss: Loss, actions: Array, mix: Array, gradient: Array) -> Array:
        """What `top` is charged for each member's action: the loss, as linear about the mix."""
        return (actions - mix) @ gradient

    def postpone(self) -> tuple[Any, ...]:
        tickets = [member.protocol.defer() for member in self.members]
        return self.state.actions, self.top.protocol.defer(), tickets

    def abandon(self, note: tuple[Any, ...]) -> None:
        for learner, ticket in zip([self.top, *self.members], [note[1], *note[2]], strict=True):
            learner.cancel(ticket)

    def told_with(self) -> list[Learner]:
        return self.members

    def declared_parts(self) -> dict[str, Any]:
        return super().declared_parts() | {"the number of members": len(self.members)}

    def bound_entry(self) -> Entry:
        members = tuple(learner.bound_entry() for learner in (self.top, *self.members))
        return super().bound_entry()._replace(members=members)

    def proved_bound(self, start: Self, entries: Sequence[Entry], u: Comparator) -> Array | None:
        """For the best member, the top learner's bound against it plus its own against u."""
        tops, *members = zip(*(entry.members for entry in entries), strict=True)
        corners, curves = np.eye(len(members)), []
        for i in np.flatnonzero(self.state.lends_bound):
            with suppress(InputError):  # as where a member compares with a grid alone
                own = self.members[i].proved_bound(start.members[i], members[i], u)
                top = self.top.proved_bound(start.top, tops, Comparator(corners[i]))
                if own is not None and top is not None and np.isfinite(own).all():
                    curves.append(own + top)
        return stability_since(entries) + np.min(curves, axis=0) if curves else None


def is_in_domain(loss: Loss, action: Array) -> bool:
    """Whether the loss has a finite value and gradient at an action."""
    try:
        finite_value(loss, action), gradient_of(loss, action)
    except InputError:
        return False
    return True


def _units_and_hull(geometry: Geometry) -> tuple[Array, Hull | None]:
    units = geometry.units
    return units, None if geometry.K.oracle else geometry.measured(hull_of).in_units(units)


def _is_same(read: Loss, given: Loss, action: Array) -> bool:
    """Whether a member took a loss as it was given, though perhaps as a kind of its own."""
    if read is given:
        return True
    return isinstance(read, type(given)) and read.value(action) == given.value(action)


def _checked(learners: Any) -> list[Learner]:
    members = list(learners) if isinstance(learners, Iterable) else []
    if not members or not all(isinstance(member, Learner) for member in members):
        raise DeclarationError(
            "Ensemble takes a list of one or more learners, such as [ol.RFTL(K, R), ol.FTL(K)]."
        )
    inside = [id(learner) for member in members for learner in family(member)]
    if len(set(inside)) < len(inside):
        raise DeclarationError("One learner is in the ensemble twice. Make a second one.")
    K = members[0].K
    for i, member in enumerate(members):
        if optional(member, "sees_values_only"):
            raise DeclarationError(
                f"learners[{i}] learns only from what its own action cost, so it cannot be mixed."
            )
        if reason := optional(member, "why_not_inside"):
            raise DeclarationError(
                f"Ensemble cannot hold {type(member).__name__}, which is learners[{i}]: {reason}"
            )
        if member.K is K:
            continue
        difference = Fingerprint({"K": member.K}).difference(Fingerprint({"K": K}).data)
        shared = list(map(id, member.K.parameters)) == list(map(id, K.parameters))
        if difference or not shared or not (K.is_discrete or member.K.hull is K.hull):
            raise DeclarationError(
                f"The members are on different sets: learners[{i}] is on {member.K!r}, and "
                f"learners[0] on {K!r}. Declare K once, and give it to each."
            )
    return members
