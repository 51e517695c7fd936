"""Simulated daily travel times, for networks that come with free-flow times alone."""

from collections.abc import Iterator
from numbers import Integral

import networkx as nx
import numpy as np

from olcvx.errors import DeclarationError, InputError

CONGESTION_SIGMA = 1.0
MEAN_CONGESTION = 0.5
NOISE_SIGMA = 0.2
INCIDENT_CHANCE = 0.005
MEAN_INCIDENT_DAYS = 4
INCIDENT_SLOWDOWN = (2.0, 5.0)


def simulate_traffic(
    G: nx.Graph,
    days: int,
    *,
    seed: int | np.random.Generator | None = None,
    weight: str | None = "weight",
) -> Iterator[np.ndarray]:
    """Simulated costs: one array over `G.edges` for each day, made as it is asked for.

        cost = free-flow time × (1 + congestion) × incident × noise

    An edge's congestion is drawn once, lognormal with mean 0.5 and σ = 1. Noise is drawn daily,
    lognormal with mean 1 and σ = 0.2. An incident starts on one edge in 200 each day, slows it
    2 to 5 times, and lasts 4 days on average.

    Args:
        G: The network.
        days: How many days to simulate.
        seed: One seed always gives the same days, so a longer run extends a shorter one.
        weight: The attribute that holds the free-flow times, or None to make them all 1.

    Returns:
        An iterator over the days' costs.

    Raises:
        DeclarationError: `days` or `seed` is not a whole number, 0 or more.
        InputError: An edge has no usable free-flow time.

    >>> G = nx.DiGraph([("a", "b", {"weight": 10.0}), ("b", "c", {"weight": 0.0})])
    >>> week = np.array(list(simulate_traffic(G, 7, seed=0)))
    >>> week.shape, week[:, 1].max().item()
    ((7, 2), 0.0)
    """
    if not isinstance(days, Integral) or days < 0:
        raise DeclarationError(f"days must be a whole number, 0 or more, not {days!r}.")
    try:
        rng = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise DeclarationError(f"seed must be a whole number, 0 or more, not {seed!r}.") from None
    return _days(_free_flow_times(G, weight), days, rng)


def _free_flow_times(G: nx.Graph, weight: str | None) -> np.ndarray:
    if weight is None:
        return np.ones(G.number_of_edges())
    times = []
    for tail, head, value in G.edges(data=weight):
        try:
            times.append(float(value))
        except (TypeError, ValueError):
            times.append(np.nan)
        if not times[-1] >= 0:
            raise InputError(
                f"Simulated traffic needs a time of 0 or more on every edge, but {weight!r} is "
                f"{value!r} on {tail!r} -> {head!r}. Correct it, or choose another weight."
            )
    return np.array(times)


def _days(free_flow: np.ndarray, days: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    n = len(free_flow)
    usual = free_flow * (1 + MEAN_CONGESTION * _lognormal(rng, CONGESTION_SIGMA, n))
    slowdown = np.ones(n)
    clear_on = np.zeros(n, dtype=np.int64)
    for day in range(days):
        slowdown[clear_on == day] = 1
        struck = rng.choice(n, rng.binomial(n, INCIDENT_CHANCE), replace=False)
        slowdown[struck] = rng.uniform(*INCIDENT_SLOWDOWN, len(struck))
        clear_on[struck] = day + rng.geometric(1 / MEAN_INCIDENT_DAYS, len(struck))
        yield usual * slowdown * _lognormal(rng, NOISE_SIGMA, n)


def _lognormal(rng: np.random.Generator, sigma: float, n: int) -> np.ndarray:
    """Draws with mean 1."""
    return np.exp(sigma * rng.standard_normal(n) - sigma**2 / 2)
