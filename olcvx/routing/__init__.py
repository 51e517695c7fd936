"""Online routing over networkx graphs."""

from olcvx.routing.flows import Route
from olcvx.routing.polytope import PathPolytope
from olcvx.routing.router import Router

__all__ = ["PathPolytope", "Route", "Router"]
