"""Turn a fractional action into a random discrete one that equals it on average."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from olcvx._util.arrays import Array, Indices, as_array, require_finite
from olcvx.errors import InputError

# How far a solver's answer may miss a bound or a sum.
TOLERANCE = 1e-5
# Subsets are drawn in whole multiples of 1 / _GRAIN, so that rounding cannot change their size.
_GRAIN = 2**36
_ROUNDING = 1e-14


def sample_subset(x: ArrayLike, rng: Any = None) -> Indices:
    """Draw a subset that holds item i with probability x[i].

    If x adds up to a whole number k, every draw has k items; otherwise its size is one of the two
    nearest. This is systematic sampling (Madow, 1949) in a random order.

    It keeps each item's chance and the size, and no other constraint: for caps on groups, or any
    further rule of the set that x came from, draw with `K.sample`.

    Args:
        x: Each item's probability.
        rng: A NumPy generator or a seed.

    Returns:
        The items' indices, sorted.

    Raises:
        InputError: x is not a vector of probabilities.

    >>> sample_subset([1, 0, 0.5, 0.5], rng=0)
    array([0, ...])
    """
    chances = _probabilities(x, "x", ndim=1)
    rng = as_generator(rng)
    order = rng.permutation(chances.size)
    shares = np.rint(chances[order] * _GRAIN).astype(np.int64)
    total = int(shares.sum())
    missing = round(total / _GRAIN) * _GRAIN - total
    if abs(missing) <= TOLERANCE * max(_GRAIN, total) and missing:
        room = np.where(shares % _GRAIN, _GRAIN - shares if missing > 0 else shares, 0)
        taken = np.diff(np.minimum(np.cumsum(room), abs(missing)), prepend=0)
        shares += np.sign(missing) * taken
    ends = np.cumsum(shares)
    marks = np.arange(rng.integers(_GRAIN), ends[-1], _GRAIN)
    return np.sort(order[np.searchsorted(ends, marks, side="right")])


def sample_permutation(P: ArrayLike, rng: Any = None) -> Indices:
    """Draw a permutation that sends row i to column j with probability P[i, j].

    Args:
        P: A doubly stochastic matrix. It may have fewer rows than columns, as for the top places
            of a ranking; its columns then add up to at most 1.
        rng: A NumPy generator or a seed.

    Returns:
        Each row's column.

    Raises:
        InputError: An entry of P is no probability, or a row or column has the wrong sum.

    >>> sample_permutation([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    array([1, 2, 0])
    """
    matrix = _probabilities(P, "P", ndim=2)
    rows, columns = matrix.shape
    spare = 1 - matrix.sum(axis=0)
    for name, miss, total in [
        ("Row", np.abs(matrix.sum(axis=1) - 1), matrix.sum(axis=1)),
        ("Column", -spare, 1 - spare),
    ]:
        if miss.max() > TOLERANCE:
            raise InputError(
                f"{name} {miss.argmax()} of P adds up to {total[miss.argmax()]:.6g}. "
                "Each row must add up to 1, and each column to at most 1."
            )
    if columns > rows:
        filler = np.maximum(spare, 0) / (columns - rows)
        matrix = np.vstack([matrix, np.tile(filler, (columns - rows, 1))])
    left = as_generator(rng).random()
    for weight, permutation in decompose(matrix):  # noqa: B007  (the last one takes any rounding)
        if (left := left - weight) < 0:
            break
    return permutation[:rows]


def decompose(matrix: Array) -> Iterator[tuple[float, Indices]]:
    """Permutations and weights whose mixture is this doubly stochastic matrix (Birkhoff, 1946)."""
    rest = matrix.copy()
    while True:
        # The likeliest permutation tends to have a large least entry, so few are needed.
        with np.errstate(divide="ignore"):
            lengths = -np.log(rest * (rest > _ROUNDING))
        try:
            rows, permutation = linear_sum_assignment(lengths)
        except ValueError:  # what is left holds no permutation, and is rounding
            return
        weight = float(rest[rows, permutation].min())
        rest[rows, permutation] -= weight
        yield weight, permutation


def as_generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a numpy Generator or a seed; got {rng!r}.") from None


def _probabilities(given: ArrayLike, name: str, *, ndim: int) -> Array:
    array = as_array(given, name)
    if array.ndim != ndim or not array.size:
        wanted = "a vector" if ndim == 1 else "a matrix"
        raise InputError(f"{name} must be {wanted} of probabilities; got shape {array.shape}.")
    require_finite(array, name)
    if (outside := np.abs(array - 0.5) > 0.5 + TOLERANCE).any():
        raise InputError(
            f"{name} has the entry {array[outside][0]:.6g}. Each must lie between 0 and 1."
        )
    return np.clip(array, 0, 1)
