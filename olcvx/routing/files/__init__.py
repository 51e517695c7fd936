"""Readers for road networks, cost logs and trip tables."""

from olcvx.routing.files.cost_log import CostLog
from olcvx.routing.files.logs import read_costs
from olcvx.routing.files.names import find_node
from olcvx.routing.files.networks import read_network
from olcvx.routing.files.tntp import read_trips

__all__ = ["CostLog", "find_node", "read_costs", "read_network", "read_trips"]
