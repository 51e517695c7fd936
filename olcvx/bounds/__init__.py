"""The theorems of online convex optimization, on any K and R. docs/theory.md states them."""

from olcvx.bounds.audit import audit
from olcvx.bounds.bregman import dual_norm, hessian, norm, pythagoras, three_points
from olcvx.bounds.constant import Constant
from olcvx.bounds.constants import Constants, constants
from olcvx.bounds.proof import Audit
from olcvx.bounds.theorems import (
    Guarantee,
    grid,
    guessing_numbers,
    guessing_vectors,
    primal_dual,
    rftl,
    weighted_majority,
)

__all__ = [
    "Audit",
    "Constant",
    "Constants",
    "Guarantee",
    "audit",
    "constants",
    "dual_norm",
    "grid",
    "guessing_numbers",
    "guessing_vectors",
    "hessian",
    "norm",
    "primal_dual",
    "pythagoras",
    "rftl",
    "three_points",
    "weighted_majority",
]
