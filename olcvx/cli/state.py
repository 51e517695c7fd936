"""The command's state file: a navigator's, whose log also says where the network is from.

docs/files.md lists the fields, which every later release has to read.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import networkx as nx
from filelock import FileLock, Timeout

from olcvx.errors import InputError, warn
from olcvx.routing.files.edges import edges_by_id
from olcvx.routing.learning import migration, navigator_file
from olcvx.routing.learning.commute import Commute, Settings
from olcvx.routing.learning.knowledge import Trip

VERSION = 3
# The origins of a network that has no file of its own. A file's is its absolute path.
TOWN, LOG = "the built-in town", "the cost log"


class StateFile:
    """A state that has been read, and what it takes to declare its commute again."""

    def __init__(self, path: Path) -> None:
        kind, self._fields, notes = found = navigator_file.contents(path)
        self._saved = navigator_file.read(path, found) if kind == "Navigator" else None
        log = self._saved.log if self._saved else notes
        if not isinstance(log, dict) or not isinstance(log.get("commute"), int):
            raise InputError(
                f"{path} holds a learner that olcvx route did not save. Give another state file."
            )
        if log["commute"] > VERSION:
            raise InputError(f"{path} was saved by a newer olcvx. Upgrade olcvx.")
        self.path, self.log, self.settings = path, log, Settings(**log["trip"])
        self.origin, self.weight, self.edges = map(
            log["network"].get, ("origin", "weight", "edges")
        )
        self.reading: dict[str, Any] = log["network"].get("reading") or {}

    def is_of(self, network: nx.MultiDiGraph) -> bool:
        """Whether the network has the same edges and weights, in the same order."""
        return _digest(network) == self.log["network"]["digest"]

    def refusal(self, difference: str) -> InputError:
        return InputError(
            f"{self.path} was learned with {difference}. Use the same, or another state file."
        )

    def resume(self, commute: Commute, first_map: Callable[[], nx.MultiDiGraph]) -> None:
        """Go on from here. Version 1 names no edges, so it needs the map that it was learned on."""
        saved, log = self._saved, self.log
        if saved is None:
            first = Commute(first_map(), self.settings)
            trip = Trip(*map(first.streets.number, self.settings.ends or ()))
            known = migration.router(self._fields, first.state, trip)
            first.state, log = migration.commute(log, first.edges, known)
            saved = first.snapshot(self.path)
        commute.resume(saved, log)
        now = navigator_file.Names.of(commute.streets)
        if not self.is_of(commute.network) and set(now.edges()) == set(saved.names.edges()):
            warn(
                f"The map has changed since {self.path} was saved: it has the same edges, in "
                "another order or with other weights. What was learned is kept."
            )


def save(commute: Commute, path: Path, origin: str, reading: dict[str, Any], unit: Any) -> None:
    G = commute.network
    network = {"origin": origin, "weight": G.graph["weight"], "digest": _digest(G)}
    network |= {"edges": commute.edges if origin == LOG else None, "reading": reading}
    about = {"commute": VERSION, "network": network, "ids": list(edges_by_id(G)), "unit": unit}
    commute.save_with(path, about)


def _digest(network: nx.MultiDiGraph) -> str:
    zones = [node for node, through in network.nodes(data="through") if through is False]
    text = json.dumps([list(network.edges(keys=True, data="weight")), zones])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@contextmanager
def locked(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Keep other runs from this state. The system frees the lock if its holder dies."""
    lock = FileLock(f"{path.resolve()}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
