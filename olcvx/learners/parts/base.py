"""What every learner shares: the calls that a user makes, and the hooks that a subclass defines."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from math import nan
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from olcvx import storage
from olcvx._util.arrays import Array
from olcvx._util.draws import settled_seed
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions.layout import Action
from olcvx.learners.parts.draws import Draws
from olcvx.learners.parts.inputs import labelled
from olcvx.learners.parts.protocol import Protocol
from olcvx.learners.parts.records import Comparator, Entry, Round
from olcvx.losses import Linear, Loss, gradient_of
from olcvx.sets.action_set import ActionSet
from olcvx.storage.file import Source

if TYPE_CHECKING:
    from olcvx.running.summary import Summary


class Learner(storage.Stateful, ABC, holder=Protocol):
    """Picks an action in K, sees a loss, and learns from it.

    To write your own, define `next_action` and `learn`, on flat vectors. Keep what it learns in
    `self.state`, a `State`, or in attributes to which you assign new values. A failed update is
    then undone for you. docs/architecture.md has the other hooks.

    Args:
        K: The action set.
        seed: For the draws on a discrete K. Left out, it is an inner learner's, or else fixed.

    Raises:
        DeclarationError: K is not an `ActionSet`.

    >>> import olcvx as ol
    >>> class Contrarian(ol.Learner):
    ...     side = 0.0
    ...     def next_action(self):
    ...         return [self.side]
    ...     def learn(self, gradient):
    ...         self.side = -np.sign(gradient[0])
    >>> ol.play(Contrarian(ol.box(-1, 1)), [2, -1, 3]).actions
    array([ 0., -1.,  1.])
    """

    if TYPE_CHECKING:

        @property
        def protocol(self) -> Protocol: ...

    def __init__(self, K: ActionSet, *, seed: int | None = None) -> None:
        if not isinstance(K, ActionSet):
            raise DeclarationError(
                "K must be an ActionSet, such as ol.ActionSet(x, constraints); "
                f"got {type(K).__name__}."
            )
        self.K = K
        if K.is_discrete:
            draws = Draws(None if seed is None else settled_seed(seed))
            self.protocol.book = self.protocol.book.replace(draws=draws)

    # What a user calls.

    def predict(self, *, labels: bool = False, mean: bool = False, **context: Any) -> Action:
        """This round's action. It stands until `update`, or until a Parameter changes.

        Args:
            labels: Whether to return a pandas object, with the labels of the losses seen so far.
            mean: On a discrete K, whether to return the point of the hull that the action is
                drawn from. The draw is still what is charged.
            **context: What is known before acting: `features`, `awake`, `hint` or `holdings`.
                Each goes to the learners in the stack that take it.

        Returns:
            A point of K, shaped like x.

        Raises:
            DeclarationError: No learner in the stack takes an item of the context.
            SolveError: The step has no answer. The learner is as it was.
        """
        if labels is not False and not isinstance(labels, bool | np.bool_):
            raise InputError(
                f"labels must be True or False; got {labels!r:.60}. The labels themselves come "
                "from the losses, so give those as a pandas Series."
            )
        given = context and {name: item for name, item in context.items() if item is not None}
        action = self.K.layout.unflatten(self.protocol.action(given, mean=mean))
        return labelled(action, self.protocol.labels, self.K) if labels else action

    def update(self, loss: Any, *, ticket: int | None = None) -> None:
        """Charge a loss to the last action returned, and end the round.

        Args:
            loss: An array of costs, a `Loss`, or a convex CVXPY expression in `K.x`.
            ticket: From `defer`. The loss is then that earlier round's, and no round ends.

        Raises:
            InputError: The loss or the ticket cannot be used. After this or any other error, the
                learner is as it was.
        """
        self.protocol.update(loss, ticket)

    def defer(self) -> int:
        """End the round without its loss.

        Returns:
            A ticket for `update` or `cancel`, which is the round's number.

        >>> import olcvx as ol
        >>> learner = ol.RFTL(ol.simplex(2), ol.entropy, eta=np.log(3))
        >>> monday, tuesday = learner.defer(), learner.defer()
        >>> learner.update([1, 0], ticket=tuesday)
        >>> learner.predict(), learner.open_tickets
        (array([0.25, 0.75]), [1])
        """
        return self.protocol.defer(is_outermost=True)

    def cancel(self, ticket: int) -> None:
        """Give up the loss of a deferred round. Nothing is learned from it.

        Raises:
            InputError: The ticket is not open.
        """
        self.protocol.cancel(ticket)

    @property
    def rounds(self) -> int:
        """How many rounds are over, deferred ones included."""
        return self.protocol.book.rounds

    @rounds.setter
    def rounds(self, count: int) -> None:
        self.protocol.book = self.protocol.book.replace(rounds=count)

    @property
    def open_tickets(self) -> list[int]:
        """The tickets of the rounds whose loss is awaited, oldest first."""
        return list(self.protocol.book.tickets)

    def summary(self) -> "Summary":
        """Where a live loop stands. The totals behind it take constant memory, and are saved.

        Returns:
            A `Summary`, with `rounds`, `total_loss`, `regret` and `bound`.

        >>> import olcvx as ol
        >>> learner = ol.FTL(ol.box(-1, 1))
        >>> for cost in (0.5, -1, 1):
        ...     learner.update(cost)
        >>> learner.summary()
        Summary(rounds=3, total_loss=2, regret=2.5, bound=4.5)
        """
        from olcvx.running.summary import summarize

        return summarize(self)

    def save(self, path: Source, *, notes: Any = None) -> None:
        """Write what has been learned.

        Args:
            path: A file, which is replaced whole or not at all, or an open binary file object.
            notes: Plain data of your own, arrays included, which `load` hands back.

        Raises:
            InputError: The file cannot be written, or the learner holds what is not data.

        >>> import io
        >>> import olcvx as ol
        >>> learner, successor, stored = ol.FTL(ol.box(0, 1)), ol.FTL(ol.box(0, 1)), io.BytesIO()
        >>> learner.update(ol.SquaredDistance(0.25))
        >>> learner.save(stored, notes={"day": "Monday"})
        >>> successor.load(io.BytesIO(stored.getvalue()))
        {'day': 'Monday'}
        >>> print(successor.rounds, successor.predict().round(6))
        1 0.25
        """
        storage.save(self, path, notes)

    def load(
        self, path: Source, *, adapt: bool = False, labels: Iterable[Any] | None = None
    ) -> Any:
        """Go on from a saved state. Declare this learner as the saved one was, or adapt.

        Args:
            path: A file that `save` wrote, or an open binary file object.
            adapt: Carry what was learned into another K, R or option. Entries that remain keep
                it, a new entry starts with neither credit nor blame, and the bound starts afresh.
            labels: With `adapt`, the names of x's entries now, in order, which are matched to the
                saved labels. Left out, entries are matched by position.

        Returns:
            The notes that were saved.

        Raises:
            InputError: The file is missing, damaged or too new, or is from another declaration
                and `adapt` is off. The learner is as it was.
        """
        return storage.load(self, path, adapt=adapt, labels=labels)

    # What a learner defines.

    @abstractmethod
    def next_action(self) -> Array:
        """This round's action, as a flat vector."""

    def learn(self, gradient: Array) -> None:
        """Take in the loss's gradient at the action played."""
        raise NotImplementedError(f"{type(self).__name__} must define learn or observe.")

    def observe(self, loss: Loss, action: Array) -> None:
        """Take in the whole loss. Override this where its gradient is not enough."""
        self.learn(gradient_of(loss, action))

    def read_loss(self, loss: Any) -> Loss:
        """Check what was given to `update`, and turn it into a `Loss`."""
        if type(loss) is np.ndarray:  # the commonest case, which has no labels
            return Linear(self.K.layout.flatten(loss, "The loss"))
        return self.protocol.read_aligned(loss)

    def postpone(self) -> Any:
        """End a round with no loss. What this returns is `settling.note` when the loss comes."""
        return None

    def abandon(self, note: Any) -> None:
        """The loss of the round for which `postpone` returned `note` will never come."""

    def fee_for(self, action: Array) -> float:
        """What playing this action now costs beyond its loss."""
        return 0.0

    def parameters_moved(self) -> None:
        """Drop what was worked out for the Parameters' former values."""
        if self.protocol.book.rounds:
            self.protocol.give_up_bound()

    def bound_entry(self) -> Entry:
        """What a `Run` keeps after each loss, to work out the bound from."""
        state = self.protocol.own
        return Entry(nan if state.stability is None else state.stability, state.weight)

    def proved_bound(self, start: Self, entries: Sequence[Entry], u: Comparator) -> Array | None:
        """A bound on the regret since the copy `start`, at each of `entries[1:]`, or None."""
        return None

    # What a learner, or one around it, calls.

    @property
    def settling(self) -> Round | None:
        """The `Round` in hand, in `observe`, `learn` and `postpone`; in `read_loss` if late."""
        return self.protocol.settling

    @settling.setter
    def settling(self, played: Round) -> None:
        self.protocol.settling = played

    def play_round(self, loss: Any, *, ticket: int | None = None, spend: Any = None) -> Round:
        """Update a learner that is inside another, and return the record of the round."""
        return self.protocol.play_round(loss, ticket, spend)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} after {self.rounds:,} rounds>"
