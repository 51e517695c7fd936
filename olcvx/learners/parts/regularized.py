"""A learner that holds the driver, with a user's options: a rate, a prior, hints and a penalty."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from math import inf, sqrt
from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx._util.checks import positive_number
from olcvx.errors import DeclarationError
from olcvx.expressions.layout import Action
from olcvx.geometry.geometry import Geometry
from olcvx.learners.parts import guarantee
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.common_round import stretch_of
from olcvx.learners.parts.driver import Driver, DriverState, Feedback
from olcvx.learners.parts.minimizer import Minimizer
from olcvx.learners.parts.protocol import before_acting, stays_in_K
from olcvx.learners.parts.rates import Eta, Given, Unbounded, choose_rate
from olcvx.learners.parts.records import Comparator, Entry, Objective
from olcvx.losses import Loss, gradient_of
from olcvx.losses.labels import rows_of
from olcvx.sets.action_set import ActionSet
from olcvx.solvers.base import Step

Hints: TypeAlias = str | Iterable[Any] | Callable[[int], Any] | None


class Regularized(Learner):
    """The base of a learner like `RFTL`.

    Define `objective(state)` and `advance(state, gradient)`. The state has `total`, which starts
    as the prior, `weight`, which is 1/η, and `count`, the number of penalties paid. The rate,
    the bound, hints, late losses, Parameters and saving come with the base. The bound is proved
    for the rule below. Any other rule runs as well, and its bound is None.

    Args:
        K: The action set.
        R: The regularizer. It and all the options are as for `RFTL`.
        eta: The learning rate, or None to let it tune itself.
        hints: A guess at each round's loss.
        penalty: A convex term that is paid in each round.
        solver: A CVXPY solver to use for every step.
        scale: What the self-tuned rate takes for max R − min R.
        prior: A linear cost that counts as seen before the first round.
        forgetting: A factor in (0, 1] on the past in each round.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: R or the penalty is not convex, or an option cannot be used.

    >>> import olcvx as ol
    >>> class Lazy(ol.Regularized):
    ...     def objective(self, state):
    ...         return ol.Objective(state.total, state.weight, state.count)
    ...     def advance(self, state, gradient):
    ...         return state.replace(total=state.total + gradient)
    >>> round(ol.play(Lazy(ol.box(-1, 1), ol.euclidean, eta=1), [1, 1]).bound, 6)
    1.0
    """

    geometry: Geometry

    def __init__(
        self,
        K: ActionSet,
        R: Any,
        eta: Eta = None,
        *,
        hints: Hints = None,
        penalty: Any = None,
        solver: str | None = None,
        scale: float | None = None,
        prior: Action | None = None,
        forgetting: float = 1.0,
        seed: int | None = None,
    ) -> None:
        if R is None:
            raise DeclarationError(
                "R is None. Give a regularizer such as ol.euclidean, or use FTL."
            )
        super().__init__(K, seed=seed)
        self.geometry = R if isinstance(R, Geometry) else Geometry(K, R, solver, penalty=penalty)
        rate = choose_rate(self.geometry, eta, scale)
        driver = Driver(
            Minimizer(self.geometry),
            is_guarded=eta is None,
            has_reach=isinstance(rate, Unbounded),
            options={
                "eta": rate.eta if isinstance(rate, Given) else None,
                "scale": None if scale is None else float(scale),
            },
        )
        state = DriverState(total=np.zeros(K.layout.size), rate=rate, weight=rate.first())
        begin(self, driver, state, hints=hints, prior=prior, forgetting=forgetting)

    @abstractmethod
    def objective(self, state: Any) -> Objective:
        """What the action minimizes in this state."""

    @abstractmethod
    def advance(self, state: Any, gradient: Array) -> Any:
        """The state with one more gradient in it."""

    @property
    def eta(self) -> float:
        """The learning rate of the next step. A self-tuned one is infinite at first."""
        weight = self.protocol.own.weight
        return 1 / weight if weight else self.protocol.driver.options.get("eta") or inf

    def predict(self, hint: Any = None, **options: Any) -> Action:
        """This round's action, shaped like x.

        Args:
            hint: A guess at this round's loss, which stands until the round ends.
            **options: As for `Learner.predict`.

        Returns:
            A point of K.
        """
        stretch = self.protocol.stretch
        action = stretch.action() if stretch and hint is None and not options else None
        return super().predict(hint=hint, **options) if action is None else action

    def update(self, loss: Any, *, ticket: int | None = None) -> None:
        protocol, is_common = self.protocol, type(loss) is np.ndarray and ticket is None
        stretch = is_common and (protocol.stretch or stretch_of(protocol))
        if not (stretch and stretch.update(loss)):
            protocol.update(loss, ticket)

    @before_acting("hint")
    def __take_hint(self, hint: Any) -> None:
        self.state = self.state.replace(hint=_linearized(self, hint))

    @stays_in_K
    def next_action(self) -> Array:
        """The minimizer of the objective, with the hint counted as already seen."""
        driver, state = self.protocol.driver, self.protocol.own
        if state.hint is None and driver.hints not in (None, "last"):
            hints, t = driver.hints, self.protocol.book.rounds + 1
            hint = hints(t) if callable(hints) else hints[t - 1] if t <= len(hints) else None
            state = state.replace(hint=_linearized(self, hint))
        self.state = state = driver.act(self, state, _hinted(self, state))
        return state.step.point

    def read_loss(self, loss: Any) -> Loss:
        """The loss that was given, plus the penalty if there is one."""
        read, penalty = super().read_loss(loss), self.protocol.driver.minimizer.penalty
        return read if penalty is None else penalty.added_to(read)

    def observe(self, loss: Loss, action: Array) -> None:
        """Learn from the gradient of the loss without the penalty."""
        self.learn(gradient_of(_smooth_part(self, loss), action))

    def learn(self, gradient: Array) -> None:
        """Advance by the gradient, tune the rate, and drop the hint."""
        protocol, kind = self.protocol, type(self)
        driver, played, number = protocol.driver, protocol.settling, protocol.book.rounds + 1
        if played is None:
            feedback = Feedback(gradient, number=number, hint=_usable_hint(driver, protocol.own))
        else:
            loss, is_late = _smooth_part(self, played.loss), played.is_late
            is_filtered = kind.learn is not Regularized.learn or kind.observe is not _OBSERVE
            if is_filtered and not np.array_equal(gradient, gradient_of(loss, played.action)):
                protocol.give_up_bound()  # it would bound the regret for other losses than these
            hint = played.note if is_late else _usable_hint(driver, protocol.own)
            feedback = Feedback(gradient, played.action, loss, number - is_late, is_late, hint)
        state = driver.learn(self, protocol.own, feedback)
        self.state = state if feedback.is_late or state.hint is None else state.replace(hint=None)

    def postpone(self) -> Any:
        """The hint that the round's action allowed for."""
        hint = _usable_hint(self.protocol.driver, self.state)
        self.state = self.state.replace(hint=None)
        return hint

    def parameters_moved(self) -> None:
        """Forget the leader. Before the first round, also choose the rate as if made just now."""
        super().parameters_moved()
        driver, state = self.protocol.driver, self.state
        is_new = not self.protocol.book.rounds
        if is_new and driver.form != "proximal" and not isinstance(state.rate, Given):
            state = state.replace(rate=choose_rate(self.geometry, None, driver.options["scale"]))
        self.state = driver.moved(state)

    def bound_entry(self) -> Entry:
        """The bound's running sums."""
        return guarantee.entry_of(self.protocol.driver, self, self.protocol.own)

    def proved_bound(self, start: Self, entries: Sequence[Entry], u: Comparator) -> Array | None:
        """The run's own bound. Only the greedy form has one on dynamic regret."""
        driver, states = self.protocol.driver, (start.protocol.own, self.protocol.own)
        return guarantee.proved_bound(driver, self, *states, entries, u)

    def declared_parts(self) -> dict[str, Any]:
        """K, R, the penalty and the options."""
        return super().declared_parts() | self.protocol.driver.options


_OBSERVE = Regularized.observe


def begin(
    learner: Regularized,
    driver: Driver,
    state: DriverState,
    *,
    hints: Hints,
    prior: Action | None,
    forgetting: float,
) -> None:
    """Give a new learner its driver and its first state, with the options that all of them take."""
    if positive_number(forgetting, "forgetting") > 1:
        raise DeclarationError(f"forgetting must lie in (0, 1]; got {forgetting}.")
    whole = None if prior is None else learner.K.layout.flatten(prior, "The prior")
    options = driver.options | {
        "forgetting": float(forgetting) if forgetting < 1 else None,
        "hints": hints is not None or None,
        "the prior": whole,
    }
    hints = _read_hints(learner, hints)
    driver = replace(driver, forgetting=float(forgetting), hints=hints, options=options)
    learner.protocol.driver = driver
    state = state.replace(stability=0.0 if forgetting == 1 else None)
    if whole is not None:
        state = _with_prior(learner, state, whole)
    first = driver.leader(learner, state)
    learner.state = state.replace(leader=first, step=first)


def _with_prior(learner: Regularized, state: DriverState, prior: Array) -> DriverState:
    """The prior is a round 0, which is played at x_1."""
    driver = learner.protocol.driver
    minimizer = driver.minimizer
    if driver.has_reach:
        scale = driver.options.get("scale")
        state = state.replace(reach=sqrt(scale) if scale else float(learner.geometry.units.max()))
    if driver.form == "proximal":
        varying = minimizer.along(prior) if driver.is_projected else prior
        return learner.advance(state.replace(step=minimizer.centre), varying)
    if isinstance(state.rate, Unbounded):
        length = float(np.linalg.norm(minimizer.along(prior)))
        state = state.replace(weight=state.rate.before(0.0, length, state.reach))
    total = minimizer.centred(prior)
    return state.replace(total=total, level=prior - total)


def configure(learner: Learner, options: dict[str, Any] | None = None, **changes: Any) -> None:
    """Change the driver of a learner that has just been made, and add to its declared options."""
    driver = learner.protocol.driver
    learner.protocol.driver = replace(driver, options=driver.options | (options or {}), **changes)


def leader_of(learner: Learner) -> Step:
    """The minimizer of a regularized learner's present objective."""
    protocol = learner.protocol
    if protocol.own.leader is None:
        protocol.own = protocol.own.replace(leader=protocol.driver.leader(learner, protocol.own))
    return protocol.own.leader


def played_objective(learner: Learner) -> Objective | None:
    """What this round's action minimizes, if the learner is a regularized one."""
    if not isinstance(learner, Regularized):
        return None
    state = learner.protocol.own
    return _hinted(learner, state) or learner.objective(state)


def _hinted(learner: Regularized, state: DriverState) -> Objective | None:
    driver = learner.protocol.driver
    if driver.hints is None and state.hint is None:
        return None
    return driver.hinted(learner, state, _usable_hint(driver, state))


def _usable_hint(driver: Driver, state: Any) -> Array | None:
    """The hint, unless there is as yet no rate to keep a step towards it finite."""
    if driver.has_reach and not (state.reach if driver.form == "proximal" else state.weight):
        return None
    return state.last_gradient if state.hint is None and driver.hints == "last" else state.hint


def _smooth_part(learner: Regularized, loss: Loss) -> Loss:
    return loss if learner.protocol.driver.minimizer.penalty is None else loss._without_penalty_()


def _linearized(learner: Regularized, hint: Any) -> Array:
    if hint is None:
        return np.zeros(learner.K.layout.size)
    last = learner.protocol.own.step or leader_of(learner)
    return gradient_of(learner.protocol.read_aligned(hint, "The hint"), last.point)


def _read_hints(learner: Regularized, hints: Any) -> Any:
    if hints is None or callable(hints) or (isinstance(hints, str) and hints == "last"):
        return hints
    if isinstance(hints, dict | str) or not (isinstance(hints, Sized) or sp.issparse(hints)):
        found = repr(hints) if isinstance(hints, str) else type(hints).__name__
        raise DeclarationError(
            "hints must be a sequence with one hint a round, a function of the round, "
            f'or "last"; got {found}.'
        )
    return [
        None if hint is None else learner.protocol.read_aligned(hint, f"The hint for round {t}")
        for t, hint in enumerate(rows_of(hints), 1)
    ]
