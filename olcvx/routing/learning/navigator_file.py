"""A navigator's file, which names its edges so that it loads onto a newer map.

docs/files.md lists the fields, which every later release has to read.
"""

import zlib
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from olcvx._util.arrays import Indices
from olcvx.errors import InputError, warn
from olcvx.routing.learning import migration
from olcvx.routing.learning.estimates import Estimates
from olcvx.routing.learning.following import Standing
from olcvx.routing.learning.forecast import TimedReadings, TrafficForecaster
from olcvx.routing.learning.knowledge import Knowledge, Trip
from olcvx.routing.learning.outliers import Outliers, Runs
from olcvx.routing.paths.streets import Edge, Streets
from olcvx.storage import file
from olcvx.storage.values import Reader, Unstorable, Writer

VERSION = 2
Name = tuple[str, str, str]
_PARTS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Knowledge,
        Trip,
        Standing,
        Estimates,
        Outliers,
        Runs,
        TrafficForecaster,
        TimedReadings,
    )
}


class Names(NamedTuple):
    """A network as text, so that the node 5 of one reader is the "5" of another."""

    nodes: list[str]
    tails: Indices
    heads: Indices
    keys: list[str]

    @classmethod
    def of(cls, streets: Streets) -> "Names":
        counts = Counter(texts := [_text(node) for node in streets.nodes])
        pairs = zip(streets.nodes, texts, strict=True)
        nodes = [text if counts[text] == 1 else repr(node) for node, text in pairs]
        keys = [_text(edge[2]) if len(edge) > 2 else "0" for edge in streets.edges]
        return cls(nodes, *streets.ends, keys)

    def edges(self) -> list[Name]:
        ends = zip(self.tails.tolist(), self.heads.tolist(), self.keys, strict=True)
        return [(self.nodes[tail], self.nodes[head], key) for tail, head, key in ends]


class Saved(NamedTuple):
    """What was learned, over the edges of the map that it was learned on."""

    path: file.PathLike
    names: Names
    knowledge: Knowledge
    log: dict[str, Any] | None
    """The days that `olcvx route` has recorded."""
    notes: Any = None

    def on(self, streets: Streets, blank: Knowledge, left_out: Sequence[Edge]) -> Knowledge:
        """The same on another map, which has left out some edges as closed or barred."""
        known, now = self.knowledge, Names.of(streets)
        if blank.drift not in (None, known.drift):
            raise InputError(
                f"{self.path} was saved with drift={known.drift}. Declare the navigator as it was "
                "then, or start afresh."
            )
        barred = {(_text(tail), _text(head)) for tail, head, *_ in left_out}
        places = self._places(now.edges(), streets.is_directed, barred)
        if not np.array_equal(places, np.arange(known.closed.size)):
            known = known.moved(places)
        numbers, trips = {name: i for i, name in enumerate(now.nodes)}, {}
        for trip in [*known.asked, *known.followed]:
            source, target = (numbers.get(self.names.nodes[end]) for end in trip[:2])
            if source is not None and target is not None:
                trips[trip] = Trip(source, target, trip.context)
        followed = [(trips[trip], one) for trip, one in known.followed.items() if trip in trips]
        return known._replace(
            guess=blank.guess,
            level=known.overall.level(blank.guess),
            overall=known.overall._replace(trust=blank.overall.trust),
            closed=known.closed | blank.closed,
            followed={trip: one.moved(places, blank.guess) for trip, one in followed},
            asked=tuple(trips[trip] for trip in known.asked if trip in trips),
        )

    def _places(self, now: list[Name], is_directed: bool, left_out: set[Any]) -> Indices:
        """Where each of a map's edges is among the saved ones, or -1."""
        then = self.names.edges()
        position = {name: i for i, name in enumerate(then)}
        if not is_directed:
            position = {(v, u, key): i for (u, v, key), i in position.items()} | position
        places = np.array([position.get(name, -1) for name in now], dtype=np.intp)
        shared = set(places.tolist()) - {-1}
        if not is_directed:  # it stands for both directions of a directed map
            roads = {(v, u, key) for u, v, key in now}
            shared |= {i for i, name in enumerate(then) if name in roads}
        if 2 * (len(shared) + sum(name[:2] in left_out for name in set(then) - set(now))) < len(
            then
        ):
            raise InputError(
                f"{self.path} was learned on another network: this one has only {len(shared):,} "
                f"of its {len(then):,} edges. Use that map or a newer one, or another state file."
            )
        added = [now[i] for i in np.flatnonzero(places < 0)]
        dropped = [name for i, name in enumerate(then) if i not in shared]
        if added or dropped:
            warn(
                f"The map has changed since {self.path} was saved: {_some(added, 'added')}, and "
                f"{_some(dropped, 'dropped')}. What was learned of the others is kept."
            )
        return places


class _Writer(Writer):
    def _other(self, value: Any, place: str) -> dict[str, Any]:
        fields = self.fields(value._asdict(), place)
        return {"type": "object", "class": type(value).__name__, "fields": fields}


class _Reader(Reader):
    """Reads a learner, or an object that is no part of `Knowledge`, as a dict."""

    def _other(self, node: dict[str, Any], template: Any, place: str) -> Any:
        items = (node["fields"] | node.get("attributes", {})).items()
        fields = {key: self.decode(item, None, key) for key, item in items}
        return _PARTS.get(node["class"], dict)(**fields)


def write(saved: Saved) -> None:
    fields = {"version": VERSION, "network": saved.names._asdict()}
    fields |= {"knowledge": saved.knowledge, "log": saved.log}
    try:
        notes = Writer().encode(saved.notes, "notes")
    except (Unstorable, RecursionError) as error:
        cause = error if isinstance(error, Unstorable) else "a note contains itself"
        raise InputError(f"Cannot save to {saved.path}: {cause}. Convert it.") from None
    node = {
        "type": "learner",
        "class": "Navigator",
        "fields": _Writer().fields(fields, "Navigator"),
    }
    file.write(saved.path, {"learner": node, "notes": notes})


def contents(path: file.PathLike) -> tuple[str, dict[str, Any], Any]:
    """The class, the fields and the notes in any state file."""
    content = file.read(path)
    try:
        node, notes = content["learner"], Reader().decode(content["notes"], None, "notes")
        if node["class"] == "Navigator" and node["fields"]["version"] > VERSION:
            raise InputError(f"{path} was saved by a newer olcvx. Upgrade olcvx.")
        is_ours = node["class"] in ("Navigator", "Router")
        return node["class"], _Reader().decode(node, None, "") if is_ours else {}, notes
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise file.damaged(path, f"it does not hold a valid state ({error!r})") from error


def read(path: file.PathLike, found: tuple[str, dict[str, Any], Any] | None = None) -> Saved:
    """A navigator's file of any version. `found` is its `contents`, if they have been read."""
    kind, fields, notes = found or contents(path)
    if kind != "Navigator":
        raise InputError(
            f"{path} holds a {kind}, not a Navigator. Load it into one of those; or "
            "if olcvx route saved it, run that once with new costs to bring it up to date."
        )
    names = Names(**fields["network"])
    if fields["version"] == 1:
        return Saved(path, names, *migration.navigator(fields, notes, names.edges()))
    return Saved(path, names, fields["knowledge"], fields["log"], notes)


def _text(label: Hashable) -> str:
    """A name that is the same in every process."""
    if isinstance(label, tuple):
        return f"({', '.join(map(_text, label))})"
    if isinstance(label, frozenset):
        return f"{{{', '.join(sorted(map(_text, label)))}}}"
    return str(label)


def _some(edges: Sequence[Name], what: str) -> str:
    if not edges:
        return f"none {what}"
    shown = [f"{u}->{v}" + (f"#{key}" if key != "0" else "") for u, v, key in edges[:3]]
    listed = ", ".join(shown + ["..."] * (len(edges) > 3))
    return f"{len(edges):,} edge{'s' * (len(edges) > 1)} {what} ({listed})"
