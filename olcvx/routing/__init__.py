"""Online routing over networkx graphs."""

from olcvx.routing.learning.navigator import Navigator
from olcvx.routing.learning.router import Router
from olcvx.routing.paths.polytope import PathPolytope
from olcvx.routing.paths.streets import Route

__all__ = ["Navigator", "PathPolytope", "Route", "Router"]
