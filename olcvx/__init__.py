"""Online convex optimization on any set that you can write in CVXPY."""

from olcvx import adversaries, bounds, games
from olcvx.errors import (
    DeclarationError,
    EmptySetError,
    InputError,
    OlcvxError,
    OlcvxWarning,
    SolveError,
    UnboundedError,
)
from olcvx.games import minimize_stochastic, zero_sum
from olcvx.geometry.geometry import Geometry
from olcvx.learners.adagrad import AdaGrad
from olcvx.learners.bandit import Bandit
from olcvx.learners.budgeted import Budgeted
from olcvx.learners.classics import GradientDescent, MultiplicativeUpdates
from olcvx.learners.contextual.learner import Contextual
from olcvx.learners.discretized import Discretized
from olcvx.learners.ensemble import Ensemble
from olcvx.learners.ftl import FTL
from olcvx.learners.newton_step import OnlineNewtonStep
from olcvx.learners.parameter_free import ParameterFree
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.protocol import before_acting
from olcvx.learners.parts.records import Objective
from olcvx.learners.parts.regularized import Regularized
from olcvx.learners.primal_dual import PrimalDual
from olcvx.learners.rftl import RFTL
from olcvx.learners.sleeping import Sleeping
from olcvx.learners.switching import Switching
from olcvx.learners.tracking import Tracking
from olcvx.learners.weighted_majority import RandomizedWeightedMajority
from olcvx.losses import (
    Absolute,
    Hinge,
    Logistic,
    LogWealth,
    Loss,
    Pinball,
    Softmax,
    Squared,
    SquaredDistance,
)
from olcvx.plots import plot_path, plot_projection, plot_regret, plot_set, plot_weights
from olcvx.plots.maps import plot_map
from olcvx.regularizers import entropy, euclidean, log_barrier, tsallis
from olcvx.routing import Navigator, PathPolytope, Route, Router
from olcvx.routing.files import read_costs, read_network, read_trips
from olcvx.routing.traffic.equilibrium import wardrop
from olcvx.routing.traffic.simulation import simulate_traffic
from olcvx.running.comparison import Comparison, compare
from olcvx.running.play import play
from olcvx.running.run import Run
from olcvx.sets.action_set import ActionSet, ball, box, polytope, simplex
from olcvx.sets.sampling import sample_permutation, sample_subset
from olcvx.storage import State

__version__ = "0.2.0"

__all__ = [
    "Absolute",
    "ActionSet",
    "AdaGrad",
    "Bandit",
    "Budgeted",
    "Comparison",
    "Contextual",
    "DeclarationError",
    "Discretized",
    "EmptySetError",
    "Ensemble",
    "FTL",
    "Geometry",
    "GradientDescent",
    "Hinge",
    "InputError",
    "Learner",
    "LogWealth",
    "Logistic",
    "Loss",
    "MultiplicativeUpdates",
    "Navigator",
    "Objective",
    "OlcvxError",
    "OlcvxWarning",
    "OnlineNewtonStep",
    "ParameterFree",
    "PathPolytope",
    "Pinball",
    "PrimalDual",
    "RFTL",
    "RandomizedWeightedMajority",
    "Regularized",
    "Route",
    "Router",
    "Run",
    "Sleeping",
    "Softmax",
    "SolveError",
    "Squared",
    "SquaredDistance",
    "State",
    "Switching",
    "Tracking",
    "UnboundedError",
    "adversaries",
    "ball",
    "before_acting",
    "bounds",
    "box",
    "compare",
    "entropy",
    "euclidean",
    "games",
    "log_barrier",
    "minimize_stochastic",
    "play",
    "plot_map",
    "plot_path",
    "plot_projection",
    "plot_regret",
    "plot_set",
    "plot_weights",
    "polytope",
    "read_costs",
    "read_network",
    "read_trips",
    "sample_permutation",
    "sample_subset",
    "simplex",
    "simulate_traffic",
    "tsallis",
    "wardrop",
    "zero_sum",
]
