"""The network and the log that the arguments of `olcvx route` name."""

import re
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any

import networkx as nx

from olcvx.cli.request import Request
from olcvx.cli.state import LOG, TOWN, StateFile
from olcvx.errors import InputError
from olcvx.routing.files import CostLog, read_network
from olcvx.routing.files.edges import network_from_edges
from olcvx.routing.files.logs import open_log
from olcvx.routing.files.names import NodeFinder
from olcvx.routing.paths.globe import Globe
from olcvx.routing.traffic.town import home_to_work

_DEGREES = r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)°?\s*"
_POINT = re.compile(rf"\(?{_DEGREES},{_DEGREES}\)?")


class Inputs:
    """The network and the log. An option that was left out is as the state has it.

    Attributes:
        origin: Where the network is from: its file's absolute path, `TOWN` or `LOG`.
        reading: The options that the network's file was read with.
        unit: That of the costs, where a log has said.
    """

    def __init__(self, request: Request, saved: StateFile | None) -> None:
        self._request, self._saved = request, saved
        self.origin = self._origin()
        has_file = self.origin not in (TOWN, LOG)
        roles = _headers("--columns", request.columns)
        own = _headers("--cost-columns", request.cost_columns)
        # A log takes the name of its costs from --columns, unless it has one of its own.
        lent = ["day", "context"] + ["cost"] * bool(
            request.costs and not {"cost", "speed"} & {*own}
        )
        of_log = {role: name for role, name in roles.items() if role in lent or not has_file}
        self._log_columns = of_log | own
        given = {
            "columns": {role: name for role, name in roles.items() if role not in of_log},
            "nodes": request.nodes and str(request.nodes.absolute()),
            "turns": request.turns and str(request.turns.absolute()),
            **{option: getattr(request, option) for option in ("crs", "snap", "uses")},
        }
        self.reading = dict(saved.reading) if saved else {}
        self.reading |= {option: value for option, value in given.items() if value or value == 0}
        network: Any = self._from_file() if has_file else self._without_file()
        self.log = self._log(network) if request.costs else None
        self.network: nx.MultiDiGraph = self.log.network if self.log else network
        self.unit = self.log.unit if self.log else saved and saved.log.get("unit")

    def node(self, text: str, *, is_start: bool) -> tuple[Hashable, float | None]:
        """The node that a name means; or the one nearest to lat,lon, and its distance in metres."""
        point = _POINT.fullmatch(text.strip().replace("\u2212", "-"))
        if not point or self._nodes.matches(text):
            return self._nodes.find(text), None
        return self.globe.nearest(float(point[1]), float(point[2]), is_start=is_start)

    @cached_property
    def globe(self) -> Globe:
        return Globe(self.network)

    @cached_property
    def _nodes(self) -> NodeFinder:
        return NodeFinder(self.network)

    def first_map(self) -> nx.MultiDiGraph:
        """The map that a version 1 state was learned on."""
        saved = self._saved
        assert saved is not None
        if saved.is_of(self.network):
            return self.network
        if saved.origin in (TOWN, LOG):
            return network_from_edges(saved.edges) if saved.edges else home_to_work()
        if saved.origin != self.origin and Path(saved.origin).exists():
            first = read_network(saved.origin, weight=saved.weight, decimal=self._request.decimal)
            if saved.is_of(first):
                return first
        raise InputError(
            f"{saved.path} was saved by the first release, which kept no names of edges, and on "
            f"another network: the one that {saved.origin} had then. Put that map back there and "
            "give the new one as NETWORK, in a run that learns. After it, the map may change."
        )

    def _origin(self) -> str:
        request = self._request
        if request.network:
            return str(request.network.absolute())
        if self._saved:
            return self._saved.origin
        if request.state and not (request.costs or request.totals or request.days):
            raise InputError(
                f"There is no state {request.state}. Check the path, or start one with --costs."
            )
        if request.totals and not request.costs:
            raise InputError("--totals needs a map. Give it as NETWORK.")
        return LOG if request.costs else TOWN

    def _from_file(self) -> nx.MultiDiGraph:
        request, saved = self._request, self._saved
        if not request.network and not Path(self.origin).exists():
            raise InputError(
                f"The state's network, {self.origin}, is gone. Give its path as NETWORK."
            )
        network = read_network(
            request.network or self.origin,
            weight=request.weight or (saved.weight if saved else None),
            decimal=request.decimal,
            **self.reading,
        )
        if saved and network.graph["weight"] != saved.weight and saved.origin not in (TOWN, LOG):
            then = f"{saved.origin} with the weight {saved.weight}"
            raise saved.refusal(f"another network or weight: {then}")
        return network

    def _without_file(self) -> nx.MultiDiGraph | None:
        """The network, or None if the log has yet to define it."""
        for option in "weight", "nodes", "turns", "snap", "uses":
            if getattr(self._request, option):
                raise InputError(f"--{option} is for a network file, not {self.origin}. Omit it.")
        if self.origin == TOWN:
            return home_to_work()
        return network_from_edges(self._saved.edges) if self._saved and self._saved.edges else None

    def _log(self, network: nx.MultiDiGraph | None) -> CostLog:
        if network is not None and self._saved and self.origin not in (TOWN, LOG):
            # A growing log still names the edges that have left the map.
            own, ever = dict(network.graph), zip(*self._saved.log.get("edges", []), strict=True)
            gone = [edge for edge in ever if not network.has_edge(*edge)]
            ids = [*own.get("closed_ids", []), *self._saved.log.get("ids", [])]
            network.graph.update(closed=own["closed"] + gone, closed_ids=ids)
            log, network.graph["closed"] = self._open_log(network), own["closed"]
            return log
        try:
            return self._open_log(network)
        except InputError as error:
            if self.origin != LOG or network is None or "unknown edge" not in str(error):
                raise
        # The logs define this network, so a later one may add to it.
        nodes, known = NodeFinder(network), list(network.edges(keys=True))
        is_text = isinstance(known[0][0], str)

        def named(node: Any) -> Any:
            return next(iter(nodes.matches(str(node))), str(node) if is_text else node)

        edges = {*known, *((named(u), named(v), key) for u, v, key in self._open_log(None).edges)}
        if len({type(node) for edge in edges for node in edge[:2]}) > 1:
            return self._open_log(network)
        return self._open_log(network_from_edges(edges))

    def _open_log(self, network: nx.MultiDiGraph | None) -> CostLog:
        request = self._request
        assert request.costs is not None
        return open_log(
            request.costs,
            network,
            missing="last" if request.missing == "last" else "error",
            decimal=request.decimal,
            dayfirst=request.dayfirst,
            columns=self._log_columns,
            missing_values=[
                part for text in request.missing_values or [] for part in text.split(",")
            ],
            every=request.every,
            speeds=request.speeds,
            # Logs that define the network add to it.
            unknown="error" if self.origin == LOG else request.unknown,
        )


def naming(option: str, find: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """What `find` returns, with the option named in its error."""
    try:
        return find(*arguments, **options)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def _headers(option: str, texts: list[str] | None) -> dict[str, Any]:
    """From `from=Start,to=End`. A role that comes again is a day split over columns."""
    headers: dict[str, list[str]] = {}
    for pair in (pair for text in texts or [] for pair in re.split(r",(?=\s*\w+\s*=)", text)):
        role, sign, header = pair.partition("=")
        if not sign:
            raise InputError(f"{option} takes ROLE=HEADER, as in from=Start,to=End; got {pair!r}.")
        headers.setdefault(role.strip().lower(), []).append(header.strip())
    return {role: some if len(some) > 1 else some[0] or None for role, some in headers.items()}
