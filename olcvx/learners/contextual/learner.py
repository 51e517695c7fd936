"""The learner that decides from features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import InputError
from olcvx.expressions.layout import Action
from olcvx.learners.contextual.features import Features, read_features
from olcvx.learners.contextual.forecasters import Forecaster
from olcvx.learners.contextual.model import KEEP, Model
from olcvx.learners.contextual.ridge import Along, moved_rows
from olcvx.learners.contextual.targets import Decisions, reduced_gradient
from olcvx.learners.ensemble import Ensemble, EnsembleState, is_in_domain
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.inputs import flat_in_order, labelled
from olcvx.learners.parts.protocol import before_acting, stays_in_K
from olcvx.learners.parts.records import Objective
from olcvx.learners.rftl import RFTL
from olcvx.losses import Linear, Loss, Sleepers, gradient_of
from olcvx.sets.action_set import ActionSet
from olcvx.storage import State, storable

_MEMBERS = ("no features", "all rounds", "recent rounds", "forecaster")


@storable
class Plan(NamedTuple):
    """A round's features, and each forecasting member's forecast, shift, their sum and action."""

    z: Array
    asleep: Mask | None
    is_cost: bool
    steps: tuple[tuple[Array, Any, Array, Array], ...]

    def moved(self, source: Indices) -> "Plan":
        asleep = None if self.asleep is None else np.append(self.asleep, True)[source]
        return Plan(moved_rows(self.z, source), asleep, self.is_cost, ())


@dataclass(frozen=True, kw_only=True)
class ContextualState(EnsembleState):
    model: Model = Model()
    features: Features | None = None
    """The last features given."""
    features_round: int = -1
    """How many rounds were over then."""
    asleep: Mask | None = None
    plans: Mapping[int, Plan] = field(default_factory=dict)
    """By round, for this one and for those whose loss is awaited."""

    def adapted(self, learner: Any, fresh: Self, is_new: Mask) -> Self:
        fresh = super().adapted(learner, fresh, is_new)
        return fresh.replace(model=self.model, features=self.features, plans=self.plans)


@dataclass(frozen=True, kw_only=True)
class ProposalState(State):
    action: Any = None


class Proposal(Learner):
    """A member that plays what it is handed, since the members share what they learn."""

    def __init__(self, K: ActionSet) -> None:
        super().__init__(K)
        self.state = ProposalState()

    @stays_in_K
    def next_action(self) -> Array:
        return self.state.action

    def read_loss(self, loss: Any) -> Loss:
        return loss

    def observe(self, loss: Loss, action: Array) -> None:
        pass


class _Unseen(Sleepers):
    def completed(self, table: Array, what: str) -> Array:
        return table


class _Completed(Linear):
    """Costs with forecasts in place of the NaN in `given`."""

    given: Array


class Contextual(Ensemble):
    """Decides from features, such as tomorrow's weather, with nothing to tune.

    It forecasts the round's costs, or for any other loss the point where that is least, by running
    ridge regression. It corrects the forecast by how its decisions fared, and acts on it. Such
    members are mixed, as in `Ensemble`, with an `RFTL` that ignores the features. So the bound
    on the regret to a fixed action holds whatever the features are.

    A cost may be NaN if it was not seen. Its forecast is then charged, and there is no bound.

    Args:
        K: The action set.
        R: The regularizer of the member that ignores the features.
        forecaster: One more member: a scikit-learn or river regressor, which is copied and fitted
            to the past rounds, or a function from the features to a forecast shaped like x.
        seed: For the draws, if K has boolean or integer variables.

    Raises:
        DeclarationError: K or R is not valid, or `forecaster` is none of those.

    >>> import olcvx as ol
    >>> learner = ol.Contextual(ol.simplex(2), ol.entropy)
    >>> for rain in [0, 1] * 20:
    ...     shares = learner.predict({"rain": rain})
    ...     learner.update([20 + 30 * rain, 30])  # minutes by bike and by bus
    >>> learner.predict({"rain": 0}).round(2), learner.predict({"rain": 1}).round(2)
    (array([1., 0.]), array([0., 1.]))
    """

    state: ContextualState
    not_saved = ("state", "_decisions", "_forecaster")

    def __init__(
        self, K: ActionSet, R: Any, forecaster: Any = None, *, seed: int | None = None
    ) -> None:
        self._forecaster = None if forecaster is None else Forecaster(forecaster)
        # With no forecaster, its member doubles the steady one, so that one can be added later.
        super().__init__([RFTL(K, R), *(Proposal(K) for _ in _MEMBERS[1:])], seed=seed)
        self._decisions = Decisions(K)
        self.state = ContextualState(**vars(self.state))

    def predict(self, features: Any = None, **options: Any) -> Action:
        """This round's action, shaped like x.

        Args:
            features: A vector, or a matrix with a row for each entry of x. A dict, Series or
                table is matched by name. They stand until the round ends.
            **options: As for `Learner.predict`, such as `labels`.

        Returns:
            A point of K.

        Raises:
            InputError: The features are missing, are not finite numbers, differ in name or shape
                from the earlier ones, or number over 500. The learner is as it was.
        """
        return super().predict(features=features, **options)

    def forecast(self, features: Any, *, labels: bool = False) -> Action:
        """The costs, or else the loss's least point, that these features forecast.

        It is the members' forecasts before their corrections, mixed by their `trust`.

        Args:
            features: As for `predict`. The round's own features stay as they are.
            labels: Whether to return a pandas object.

        Returns:
            An array shaped like x.

        Raises:
            InputError: The features are not valid, or no loss has been learned yet.
        """
        before = self.state
        try:
            forecasts = self._forecasts(self._read(features))[1]
        finally:
            self.state = before
        if not forecasts:
            raise InputError("There is no forecast until a loss has been learned. Call update.")
        unused, steady, *others = self.trust.values()
        flat = np.average(forecasts, 0, [unused + steady, *others])
        action = self.K.layout.unflatten(flat)
        return labelled(action, self.protocol.labels, self.K) if labels else action

    @property
    def trust(self) -> dict[str, float]:
        """Each member's share in the next action, by its name in docs/features.md."""
        trust = dict(zip(_MEMBERS, self.shares.tolist(), strict=True))
        if self._forecaster is None:
            trust["all rounds"] += trust.pop("forecaster")
        return trust

    @before_acting("features")
    def _take(self, features: Any) -> None:
        self.state = self.state.replace(features=self._read(features), features_round=self.rounds)

    @before_acting("as_before")
    def _take_again(self, _: bool) -> None:
        self.state = self.state.replace(features_round=self.rounds)

    @before_acting("sleepers")
    def _rest(self, asleep: Mask | None) -> None:
        self.state = self.state.replace(asleep=asleep)

    def _read(self, features: Any) -> Features:
        return read_features(features, self.state.features, self.K.layout, self._order_of)

    def _order_of(self, index: Any) -> Indices:
        """The rows of a table of features, in the order of the losses' labels."""
        places, known = np.arange(len(index)), self.protocol.labels
        if index.dtype.kind in "iu":  # mere row numbers, unless the losses have the same ones
            axes = known.axes.get(None, [()]) if known else [()]
            if set(index) != set(axes[0]):
                return places
        if not index.is_unique or self.K.layout.shapes != [places.shape]:
            return places
        import pandas as pd

        numbered: Any = self.protocol.read_aligned(pd.Series(places, index), "features")
        return numbered.cost.astype(np.intp)

    def _along(self, is_cost: bool) -> Along:
        return self._decisions.along if is_cost else np.asarray

    def _forecasts(self, features: Features) -> tuple[Array, list[Array]]:
        """The features without outliers, and each member's forecast."""
        model, own = self.state.model, self._forecaster
        z = model.clipped(features.values)
        if not model.ridges[0].rounds:
            return z, []
        forecasts = model.forecasts(z, self._along(model.is_cost))
        if own is not None and own.learns:
            found = own.forecast(model.examples, features._replace(values=z))
            found = forecasts[0] if found is None else found
            forecasts.append(np.where(np.isnan(found), forecasts[0], found))
        elif own is not None:
            what = "The forecaster's forecast"
            forecasts.append(flat_in_order(self.K, own.call(features), self.protocol.labels, what))
        return z, forecasts

    @stays_in_K
    def next_action(self) -> Array:
        """The members' actions for this round's features, mixed."""
        state, decide, steps = self.state, self._decisions.action, []
        (z, forecasts), is_cost = self._forecasts(self._features()), state.model.is_cost
        given = is_cost, state.asleep, self.members[0].protocol.flat_action()
        for forecast, correction in zip(forecasts, state.model.corrections, strict=False):
            shift = correction.shift(z, self._along(is_cost), is_cost)
            aim = forecast + correction.unit * shift
            steps.append((forecast, shift, aim, decide(aim, *given)))
        for i, member in enumerate(self.members[1:]):
            member.state = ProposalState(action=steps[i % len(steps)][-1] if steps else given[-1])
            member.protocol.reconsider()
        plans = {ticket: state.plans[ticket] for ticket in self.open_tickets}
        plans[self.rounds + 1] = Plan(self._features().values, state.asleep, is_cost, tuple(steps))
        self.state = state.replace(plans=plans)
        return super().next_action()

    def expected_loss(self) -> Objective | None:
        """The members' forecasts of this round's loss, by trust, with ½‖x‖² as the regularizer."""
        plan, shares = self.state.plans[self.rounds + 1], np.array([*self.trust.values()][1:])
        if not plan.steps:
            return None
        aims = np.array([step[2] for step in plan.steps])
        if plan.is_cost:
            return Objective(shares @ aims, 0.0)
        weights = shares * self.state.model.corrections[0].curvature
        return Objective(-weights @ aims, float(weights.sum())) if weights.any() else None

    def _features(self) -> Features:
        if self.state.features is None or self.state.features_round != self.rounds:
            raise InputError(
                "The features are missing. Call predict(features) in each round, before update, "
                "or give play(..., features=...)."
            )
        return self.state.features

    def read_loss(self, loss: Any) -> Loss:
        """The loss, with a forecast in place of each cost that is NaN."""
        is_whole = type(loss) is np.ndarray and loss.dtype == float and not np.isnan(loss).any()
        if is_whole or isinstance(loss, Loss | cp.Expression):
            return super().read_loss(loss)
        read: Any = self.protocol.read_aligned(loss, sleepers=_Unseen(np.empty(0, dtype=bool)))
        if not (gaps := np.isnan(read.cost)).any():
            return read
        if self.settling is None:
            self.protocol.flat_action()
        plan = self.state.plans[self.settling.number if self.settling else self.rounds + 1]
        mean = 0.0 if gaps.all() else read.cost[~gaps].mean()
        guess = plan.steps[0][0] if plan.steps and plan.is_cost else mean
        completed = _Completed(np.where(gaps, guess, read.cost))
        completed.given = read.cost
        self.protocol.give_up_bound()
        return completed

    def results(self, loss: Loss, actions: Array, mix: Array, gradient: Array) -> Array:
        """The tangent at the mix, which blends forecasts; but RFTL's own loss, which is higher.

        A tangent would reward RFTL, however poor, for offsetting the others. The bound holds for
        any charge between the two.
        """
        tangents = super().results(loss, actions, mix, gradient)
        if not isinstance(loss, Linear) and (own := loss.value(actions[0])) < np.inf:
            tangents[0] = own - loss.value(mix)
        return tangents

    def postpone(self) -> Any:
        self.state = self.state.replace(asleep=None)
        return super().postpone()

    def observe(self, loss: Loss, action: Array) -> None:
        """Judge the members, and teach the forecasts and their corrections."""
        assert self.settling is not None
        super().observe(loss, action)
        lag = len(self.open_tickets) - self.settling.is_late
        model = self._learned(self.state.plans[self.settling.number], loss, action, lag)
        examples = self._forecaster.kept(model.examples) if self._forecaster else ()
        asleep = self.state.asleep if self.settling.is_late else None
        self.state = self.state.replace(model=model._replace(examples=examples), asleep=asleep)

    def _learned(self, plan: Plan, loss: Loss, action: Array, lag: int) -> Model:
        before, decisions, asleep = self.state.model, self._decisions, plan.asleep
        y, is_cost = decisions.target(loss, action, before.is_cost)
        if is_cost != before.is_cost:  # the first loss that is not linear
            before = Model(is_cost)
        if is_partial := isinstance(loss, _Completed):
            y = np.where(np.isnan(loss.given), np.nan, y)
        along, y = self._along(is_cost), y if asleep is None else np.where(asleep, np.nan, y)
        if np.isnan(y).all():
            return before
        length = 0.0 if is_cost else float(np.linalg.norm(gradient_of(loss, action)))
        model, z, y, share = before.after(plan.z, y, length, along)
        if before.largest is None or plan.is_cost != is_cost or is_partial or not plan.steps:
            return model
        # For costs each gradient takes a solve, which the fading forecast does not repay.
        taught = [i for i in range(len(plan.steps)) if KEEP[i] == 1 or not is_cost]
        forecasts, shifts, aims, played = zip(*(plan.steps[i] for i in taught), strict=True)
        if is_cost:
            gradients = decisions.spo_gradients(aims, np.nan_to_num(y), asleep)
        else:
            played = [each if is_in_domain(loss, each) else action for each in played]
            gradients = [share * each for each in map(reduced_gradient, repeat(loss), aims, played)]
        if asleep is not None:
            gradients = [np.where(asleep, 0.0, gradient) for gradient in gradients]
        return model.corrected(
            z, y, zip(taught, forecasts, shifts, gradients, strict=True), along, lag
        )

    def declared_parts(self) -> dict[str, Any]:
        kind = self._forecaster and type(self._forecaster.model).__name__
        return super().declared_parts() | {"the forecaster": kind}
