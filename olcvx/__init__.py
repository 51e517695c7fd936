"""Online convex optimization on any set that you can write in CVXPY."""

from olcvx.errors import (
    DeclarationError,
    EmptySetError,
    InputError,
    OlcvxError,
    OlcvxWarning,
    SolveError,
    UnboundedError,
)
from olcvx.geometry import Geometry
from olcvx.learners.base import Learner
from olcvx.learners.ftl import FTL
from olcvx.learners.primal_dual import PrimalDual
from olcvx.learners.rftl import RFTL
from olcvx.losses import Logistic, LogWealth, Loss, Squared, SquaredDistance
from olcvx.plots import plot_regret
from olcvx.protocol import play
from olcvx.regularizers import entropy, euclidean, log_barrier, tsallis
from olcvx.run import Run
from olcvx.sets import ActionSet, ball, box, polytope, simplex

__all__ = [
    "ActionSet",
    "DeclarationError",
    "EmptySetError",
    "FTL",
    "Geometry",
    "InputError",
    "Learner",
    "LogWealth",
    "Logistic",
    "Loss",
    "OlcvxError",
    "OlcvxWarning",
    "PrimalDual",
    "RFTL",
    "Run",
    "SolveError",
    "Squared",
    "SquaredDistance",
    "UnboundedError",
    "ball",
    "box",
    "entropy",
    "euclidean",
    "log_barrier",
    "play",
    "plot_regret",
    "polytope",
    "simplex",
    "tsallis",
]
