"""Read whatever a user gives as a loss."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Indices
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions import trees
from olcvx.losses.base import Linear, Loss
from olcvx.losses.expression import from_expression
from olcvx.losses.gaps import Sleepers, flat_with_gaps
from olcvx.losses.labels import Labels, by_key
from olcvx.losses.sparse_vector import SparseVector
from olcvx.losses.vectors import fitted_sparse
from olcvx.sets.action_set import ActionSet


class Reading:
    """Checks losses against K, and puts their entries in the order of the first labels seen."""

    def __init__(
        self, K: ActionSet, labels: Labels | None, what: str, sleepers: Sleepers | None = None
    ) -> None:
        self.K, self.layout, self.labels, self._what = K, K.layout, labels, what
        self.sleepers = sleepers

    def read(self, given: Any) -> Loss:
        layout, what = self.layout, self._what
        if isinstance(given, Loss):
            return given._fitted_to_(self)
        if isinstance(given, cp.Expression):
            try:
                if not isinstance(given, cp.Parameter):
                    return from_expression(self.K, given, what)
                given = trees.value_of(given)
            except DeclarationError as error:
                raise InputError(str(error)) from None
        elif sp.issparse(given):
            row = fitted_sparse(SparseVector(given, what), layout, what)
            if self.sleepers is None:
                return Linear(row)
            return Linear(self.sleepers.completed(row.dense(), what))
        elif callable(given):
            raise InputError(
                f"{what} is a function, which cannot be checked for convexity. "
                "Call it on K.x to make a CVXPY expression, or subclass ol.Loss."
            )
        given = by_key(layout, given)
        cost = flat_with_gaps(layout, given, what) if self.sleepers else layout.flatten(given, what)
        if (order := self.order_for(Labels.of(given))) is not None:
            cost = cost[order]
        return Linear(self.sleepers.completed(cost, what) if self.sleepers else cost)

    def order_for(self, labels: Labels | None) -> Indices | None:
        """The indices that put a flat vector with these labels in order; None if it is."""
        if labels is None:
            return None
        known = self.labels or labels
        order = known.order_of(labels, self.layout)
        # A part's axes and their names come from the same loss.
        dims = {key: each for key, each in labels.dims.items() if key not in known.axes}
        dims |= known.dims
        self.labels = known if order is None else Labels(labels.axes | known.axes, dims)
        return order


def aligned(
    K: ActionSet,
    given: Any,
    labels: Labels | None,
    what: str = "The loss",
    sleepers: Sleepers | None = None,
) -> tuple[Loss, Labels | None]:
    """A loss with its entries in the order of `labels`, and the labels known after it."""
    if type(given) is np.ndarray and sleepers is None:
        return Linear(K.layout.flatten(given, what)), labels
    reading = Reading(K, labels, what, sleepers)
    return reading.read(given), reading.labels


def as_loss(K: ActionSet, given: Any, what: str = "The loss") -> Loss:
    """Read anything that may be given as a loss, and check it against K."""
    return aligned(K, given, None, what)[0]
