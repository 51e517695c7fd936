"""The network's own weights as a first guess at its costs, in whatever unit they come."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, warn
from olcvx.routing.files.edges import lengths_of
from olcvx.routing.files.units import says_speed
from olcvx.routing.paths.streets import Streets

# What the default "weight" stands for on a graph that has none, as OSMnx's do not.
_USUAL = ("weight", "travel_time", "length")


def read_prior(G: nx.Graph, roads: Streets, weight: Any) -> Array | None:
    """Each edge's weight as a number, or None where there is no prior."""
    if weight is None:
        return None
    if callable(weight) or not isinstance(weight, Hashable):
        raise DeclarationError(
            f"weight must name an edge attribute, or be None; got a {type(weight).__name__}. "
            "Put the numbers on the graph with nx.set_edge_attributes."
        )
    if G.number_of_edges() != len(roads.edges):
        raise DeclarationError("G has changed since its PathPolytope was made. Make it again.")
    attributes = [data for *_, data in G.edges(data=True)]
    names = _USUAL if weight == "weight" else (weight,)
    counts = {name: sum(data.get(name) is not None for data in attributes) for name in names}
    name = max(counts, key=counts.__getitem__)
    if not counts[name]:
        if weight == "weight":
            return None
        known = sorted({str(key) for data in attributes for key in data})
        raise DeclarationError(
            f"No edge has the attribute {weight!r}. Choose from {known}, or give weight=None."
        )
    if missing := len(attributes) - counts[name]:
        warn(
            f"{missing:,} of {len(attributes):,} edges have no {name!r}, and count as 1 in the "
            "prior, as in networkx."
        )
    prior = np.array([_number(data.get(name)) for data in attributes])
    if says_speed(str(name)):
        if np.isnan(lengths := lengths_of(G)[0]).any():
            raise DeclarationError(f"{name!r} is a speed, so every edge needs a length too.")
        prior = np.divide(lengths, prior, out=np.full(prior.size, np.inf), where=prior != 0)
    wrong = ~(prior > -np.inf) | ((prior < 0) & (prior.min() < 0 and roads.levels is None))
    if wrong.any():
        first = int(wrong.argmax())
        raise DeclarationError(
            f"{name!r} is {attributes[first][name]!r} on the edge {roads.edges[first]!r}. It must "
            "be a number, and on a graph with cycles not a negative one. Correct it, or choose "
            "another weight."
        )
    return prior


def _number(value: Any) -> float:
    try:
        return 1.0 if value is None else float(value)
    except (TypeError, ValueError):
        return np.nan


def typical_ratio(costs: Array, reference: Array) -> float:
    """What turns `reference` into the unit of `costs`, unmoved by a few wild entries.

    It is 0 if either is 0 throughout.
    """
    costs, reference = np.abs(costs), np.abs(reference)
    if (both := (costs > 0) & (reference > 0)).any():
        return float(np.median(costs[both] / reference[both]))
    return float(costs.sum() / reference.sum()) if reference.any() else 0.0


def as_guess(prior: Array | None, edges: int) -> Array:
    """What the edges are taken to cost before any is seen: the prior, or else all alike."""
    return prior if prior is not None and prior.any() else np.ones(edges)


def filled_in(costs: Array, past: Array, guess: Array) -> Array:
    """The costs, with each NaN filled in at its past proportion to the others."""
    given = ~np.isnan(costs)
    if given.all():
        return costs
    past = past if past[given].any() else guess
    return np.where(given, costs, typical_ratio(costs[given], past[given]) * past)
