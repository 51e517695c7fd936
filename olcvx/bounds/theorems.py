"""Each theorem's bound on the regret after T rounds, and its learning rate for that horizon."""

from math import ceil, log, sqrt
from typing import NamedTuple

from olcvx._util.checks import positive_number, whole_number
from olcvx.bounds.constant import Constant

Number = float | Constant


class Guarantee(NamedTuple):
    """What a theorem promises.

    Attributes:
        bound: The regret is at most this.
        eta: The learning rate for which that holds, or None if none is best.

    >>> bound, eta = rftl(100, D=0.5, lam=1)
    >>> eta
    0.05
    """

    bound: float
    eta: float | None


def guessing_numbers(T: int) -> Guarantee:
    """4 + 4 ln T, for FTL on [0, 1] with losses (x − y)² and each y in [0, 1].

    Args:
        T: The number of rounds.

    Returns:
        A `bounds.Guarantee`.

    Raises:
        DeclarationError: T is not a whole number above 0.

    >>> guessing_numbers(1).bound
    4.0
    """
    return Guarantee(4 + 4 * log(_horizon(T)), None)


def guessing_vectors(T: int) -> Guarantee:
    """8 + 8 ln T, for FTL on the unit ball or all of space with losses ‖x − y‖² and ‖y‖ ≤ 1.

    Args:
        T: The number of rounds.

    Returns:
        A `bounds.Guarantee`.

    Raises:
        DeclarationError: T is not a whole number above 0.

    >>> guessing_vectors(1).bound
    8.0
    """
    return Guarantee(8 + 8 * log(_horizon(T)), None)


def weighted_majority(
    T: int, *, n: int, loss_range: float = 1.0, eta: float | None = None
) -> Guarantee:
    """ln n / η + ηTW²/8, where each round's n losses lie within W = `loss_range` of each other.

    It bounds the expected regret. The best η is √(8 ln n / T) / W, which gives W√(T ln n / 2).

    Args:
        T: The number of rounds.
        n: The number of experts.
        loss_range: W, the widest range of one round's losses.
        eta: The learning rate. Left out, it is the best for T.

    Returns:
        A `bounds.Guarantee`.

    Raises:
        DeclarationError: A number is out of range, or a `bounds.Constant` is unknown.

    >>> [round(part, 3) for part in weighted_majority(1000, n=10)]
    [33.931, 0.136]
    """
    spread = _constant(loss_range, "loss_range")
    return _balanced(log(whole_number(n, "n")), _horizon(T) * spread**2 / 8, eta)


def grid(
    T: int,
    *,
    d: int,
    G: Number,
    epsilon: float,
    loss_range: float = 1.0,
    eta: float | None = None,
    whole_cube: bool = False,
) -> Guarantee:
    """Weighted majority on the centres of ⌈G/ε⌉^d cells of [0, 1]^d, that is, at spacing ε/G.

    G bounds the losses' partial derivatives. The bound is against the best grid point, and at the
    best η is below W√(T d ln⌈G/ε⌉). Against the `whole_cube` it is greater by Tdε/2.

    Args:
        T: The number of rounds.
        d: The dimension.
        G: A limit on the losses' partial derivatives.
        epsilon: ε.
        loss_range: W, the widest range of one round's losses.
        eta: The learning rate. Left out, it is the best for T.
        whole_cube: Whether to compare with every point of the cube.

    Returns:
        A `bounds.Guarantee`.

    Raises:
        DeclarationError: A number is out of range, or a `bounds.Constant` is unknown.

    >>> round(grid(1000, d=2, G=1, epsilon=0.1).bound, 1)
    48.0
    >>> round(grid(1000, d=2, G=1, epsilon=0.1, whole_cube=True).bound, 1)
    148.0
    """
    T, d, epsilon = _horizon(T), whole_number(d, "d"), positive_number(epsilon, "epsilon")
    cells = max(1, ceil(_constant(G, "G") / epsilon * (1 - 1e-12)))
    spread = _constant(loss_range, "loss_range")
    bound, eta = _balanced(d * log(cells), T * spread**2 / 8, eta)
    return Guarantee(bound + (T * d * epsilon / 2 if whole_cube else 0), eta)


def rftl(T: int, *, D: Number, lam: Number, eta: float | None = None) -> Guarantee:
    """2ηλT + D/η, for RFTL, which is also the lazy `PrimalDual`.

    The best η is √(D / (2λT)), which gives 2√(2λDT). `constants` finds D and λ.

    Args:
        T: The number of rounds.
        D: max R − min R over K.
        lam: λ, the supremum of gᵀ[∇²R]⁻¹g.
        eta: The learning rate. Left out, it is the best for T.

    Returns:
        A `bounds.Guarantee`.

    Raises:
        DeclarationError: A number is out of range, or a `bounds.Constant` is unknown.

    >>> rftl(100, D=0.5, lam=1)
    Guarantee(bound=20.0, eta=0.05)
    """
    return _balanced(_constant(D, "D"), 2 * _constant(lam, "lam") * _horizon(T), eta)


def primal_dual(
    T: int, *, D: Number, G: Number, sigma: Number, eta: float | None = None
) -> Guarantee:
    """D/η + ηTG²/(2σ), for online mirror descent.

    Some textbooks write D² for D, and take σ = 2 to get DG√T.

    Args:
        T: The number of rounds.
        D: max R − min R over K.
        G: The losses' Lipschitz constant.
        sigma: R's strong convexity.
        eta: The learning rate. Left out, it is the best for T.

    Returns:
        A `bounds.Guarantee`.

    Raises:
        DeclarationError: A number is out of range, or a `bounds.Constant` is unknown.

    >>> primal_dual(10_000, D=1, G=1, sigma=2)
    Guarantee(bound=100.0, eta=0.02)
    """
    sigma = positive_number(float(sigma) if isinstance(sigma, Constant) else sigma, "sigma")
    return _balanced(_constant(D, "D"), _horizon(T) * _constant(G, "G") ** 2 / (2 * sigma), eta)


def _balanced(size: float, rate: float, eta: float | None) -> Guarantee:
    """size/η + rate·η at the given η, or at the best. If either is 0, so is every run's regret."""
    if eta is None:
        return Guarantee(2 * sqrt(size * rate), sqrt(size / rate) if size and rate else None)
    eta = positive_number(eta, "eta")
    return Guarantee(size / eta + rate * eta, eta)


def _horizon(T: float) -> int:
    is_whole = isinstance(T, float) and T.is_integer()  # such as 1e6
    return whole_number(int(T) if is_whole else T, "The horizon T")


def _constant(value: Number, name: str) -> float:
    number = float(value) if isinstance(value, Constant) else value
    return positive_number(number, name, or_zero=True)
