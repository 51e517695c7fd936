"""A day's costs and closures, from the forms in which users give them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from olcvx._util.arrays import Array, Mask, as_array
from olcvx.errors import InputError
from olcvx.losses import Linear
from olcvx.losses.labels import as_pandas
from olcvx.routing.paths.streets import Route, Streets

_LARGEST = 1e150


class DayCosts(Linear):
    """A day as a router reads it.

    Attributes:
        cost: What a fixed route is charged on each edge, which is always finite.
        seen: What the router learns from, with NaN on the edges that it did not see.
    """

    def __init__(self, cost: Array, seen: Array | None = None) -> None:
        super().__init__(cost)
        self.seen = cost if seen is None else seen


def read_day(roads: Streets, given: Any) -> Array:
    """The cost of each edge: infinite if it is closed, and NaN if none was given."""
    given = as_pandas(given)
    if hasattr(given, "items") and not _is_indexed_by_position(given):
        costs = _from_mapping(roads, given)
    else:
        costs = as_array(given, "The costs")
        if costs.shape != (len(roads.edges),):
            raise InputError(
                f"The costs have shape {costs.shape}, but there are {len(roads.edges):,} edges. "
                "Give one number for each of .edges, or a mapping from edge to cost."
            )
    if np.fmin.reduce(costs, initial=0) >= 0 and np.fmax.reduce(costs, initial=0) < _LARGEST:
        return costs
    if (wrong := (np.abs(costs) >= _LARGEST) & (costs != np.inf)).any():
        raise InputError(
            f"{_first(roads, costs, wrong)}. A cost must be below 1e150 in size, "
            "or infinite for a closed road."
        )
    if (costs < 0).any() and roads.levels is None:
        raise InputError(
            f"{_first(roads, costs, costs < 0)}, but a negative cost is sound only on a directed "
            "graph with no cycles. Give costs of 0 or more."
        )
    return costs


def require_costs(roads: Streets, costs: Array, needed: Mask | bool, remedy: str) -> None:
    if (absent := np.isnan(costs) & needed).any():
        others = f", as for {absent.sum() - 1:,} more" if absent.sum() > 1 else ""
        edge = roads.edges[absent.argmax()]
        raise InputError(f"The cost of the edge {edge!r} is missing or NaN{others}. {remedy}")


def read_closed(roads: Streets, closed: Any) -> Mask | None:
    """The edges named by one edge, several, or a mask over the edges; None if there are none."""
    if closed is None:
        return None
    mask = np.zeros(len(roads.edges), dtype=bool)
    if isinstance(closed, np.ndarray) and closed.dtype == bool and closed.shape == mask.shape:
        mask |= closed
    else:
        is_one = isinstance(closed, str) or not isinstance(closed, Iterable)
        if isinstance(closed, tuple) and closed:
            is_one = roads.names(closed) or not isinstance(closed[0], tuple | list)
        for name in [closed] if is_one else closed:
            mask[roads.matching(name)] = True
    return mask if mask.any() else None


def closed_after(closed: Mask, costs: Array) -> Mask:
    """A road is closed if its latest report is inf. NaN is no report."""
    return (costs == np.inf) | (closed & np.isnan(costs))


def charged_for(usual: Array, closed: Mask, around: Route) -> Array:
    """A fixed route that meets a closed road has to take the day's best open one as well."""
    return usual + closed * np.abs(usual[around.indices]).sum()


def _first(roads: Streets, costs: Array, wrong: Mask) -> str:
    return f"The edge {roads.edges[wrong.argmax()]!r} costs {costs[wrong.argmax()]:g}"


def _is_indexed_by_position(given: Any) -> bool:
    """Whether this is a pandas Series, such as a table's row, whose labels are not edges."""
    return hasattr(given, "iloc") and not any(
        isinstance(label, tuple) or "->" in str(label) for label in given.index
    )


def _from_mapping(roads: Streets, given: Any) -> Array:
    if hasattr(given, "iloc") and given.ndim == 1:  # in a table's row, NaN is a gap
        given = given.dropna()
    names = list(given.keys())
    positions = np.arange(len(names))
    if names != roads.edges:  # looking up a city's edges would take longer than the step
        positions = np.array([roads.position(name) for name in names], dtype=np.intp)
    values = as_array([value for _, value in given.items()], "The costs")
    if values.ndim != 1:
        raise InputError("The costs must give one number for each edge, not several.")
    costs = np.full(len(roads.edges), np.nan)
    costs[positions] = values
    if np.isnan(values).any():
        edge = roads.edges[positions[np.isnan(values).argmax()]]
        raise InputError(f"The cost of the edge {edge!r} is NaN. Give a number, or inf if closed.")
    if (clash := costs[positions] != values).any():
        first = positions[clash.argmax()]
        raise InputError(
            f"The edge {roads.edges[first]!r} is given twice, as {values[clash][0]:g} and "
            f"{costs[first]:g}. An edge has one cost, in both directions if it is undirected."
        )
    return costs
