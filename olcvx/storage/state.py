"""Save what a learner has learned, and put it into another that is declared the same way."""

import copy
import io
import logging
import zlib
from collections.abc import Iterable, Sequence
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from typing import Any

import cvxpy as cp
import networkx as nx
import numpy as np

from olcvx import trees
from olcvx.errors import DeclarationError, InputError
from olcvx.geometry import Geometry
from olcvx.hindsight import Hindsight, Leader
from olcvx.labels import Labels
from olcvx.layout import Layout
from olcvx.loss_sum import LossSum
from olcvx.losses import Linear, Logistic, LogWealth, Loss, Squared, SquaredDistance
from olcvx.sets import ActionSet
from olcvx.solvers.base import Step
from olcvx.storage import file
from olcvx.storage.fingerprint import Fingerprint
from olcvx.storage.values import (
    _STORABLE,
    ABSENT,
    Mismatch,
    Reader,
    Unstorable,
    Writer,
    storable,
)

for _class in (
    Step,
    Leader,
    Labels,
    LossSum,
    Linear,
    Logistic,
    LogWealth,
    Squared,
    SquaredDistance,
):
    storable(_class)

# What the user's code makes again in each process, and the file leaves out.
_DECLARED = (
    *(ActionSet, Geometry, Hindsight, Layout, cp.Expression, cp.Constraint, cp.Problem),
    *(ModuleType, Enum, PurePath, logging.Logger, io.IOBase),
)
_EVERY_LEARNER = ("rounds", "_played", "_stability", "_weight", "_labels")
_NOT_STATE = ("K", "geometry", "_version", "_charged")


class Stateful:
    """The side of a learner that `save` and `load` use."""

    K: ActionSet
    geometry: Geometry | None = None
    # The geometry's version when the learner last looked at its Parameters.
    _version = 0
    # The attributes that hold what was learned. The file names them without the underscore.
    # A class outside olcvx that does not set this has all its attributes saved.
    _saved: tuple[str, ...] | None = None

    def _declared(self) -> dict[str, Any]:
        """What a state is only valid for, under the names by which a refusal calls them.

        Values are sets, CVXPY expressions, arrays or plain data. None is the same as no entry,
        so a new option keeps old files valid if its default is given as None.
        """
        if self.geometry is None:
            return {"K": self.K}
        return {"K": self.K, "R": self.geometry.R, "the penalty": self.geometry.penalty}


def save(learner: Stateful, path: file.PathLike, notes: Any) -> None:
    try:
        content = {
            "learner": _StateWriter().encode(learner, type(learner).__name__),
            "notes": Writer().encode(notes, "notes"),
        }
    except (Unstorable, RecursionError) as error:
        cause = error if isinstance(error, Unstorable) else "a value contains itself"
        raise InputError(
            f"Cannot save to {path}: {cause}. A state file holds numbers, text, arrays and "
            "containers of them. Convert the value, or use pickle."
        ) from None
    file.write(path, content)


def load(learner: Stateful, path: file.PathLike) -> Any:
    content = file.read(path)
    reader = _StateReader(learner)
    try:
        reader.decode(content["learner"], learner, type(learner).__name__)
        notes = Reader().decode(content["notes"], None, "notes")
    except Mismatch as error:
        raise InputError(
            f"{path} was saved from another declaration: {error}. "
            "Declare the learner as it was then, or start afresh."
        ) from None
    except DeclarationError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        raise file.damaged(path, f"it does not hold a valid state ({error!r})") from error
    # Nothing has changed so far, and nothing from here on can fail.
    for target, attributes in reader.changes:
        target.__dict__.update(attributes)
    return notes


def _stored_names(owner: Any, attributes: Iterable[str]) -> dict[str, str]:
    """Each attribute by its name in the file. Those of olcvx's own classes drop the underscore."""
    return {name.lstrip("_") if is_ours(owner) else name: name for name in attributes}


def is_ours(owner: Any) -> bool:
    return type(owner).__module__.startswith("olcvx.")


def _learned(learner: Stateful) -> dict[str, str]:
    listed = [*_EVERY_LEARNER, *(learner._saved or ())]
    is_complete = is_ours(learner) or "_saved" in vars(type(learner))
    if learner._saved is None or not is_complete:
        listed += [name for name in vars(learner) if name not in _NOT_STATE]
    return _stored_names(learner, listed)


def _has_moved(learner: Stateful) -> bool:
    return learner.geometry is not None and learner.geometry.version != learner._version


class _StateWriter(Writer):
    def _other(self, value: Any, place: str) -> dict[str, Any]:
        name = type(value).__name__
        if isinstance(value, Stateful):
            return self._learner(value, place)
        if _STORABLE.get(name) is not type(value):
            if isinstance(value, Loss):
                raise Unstorable(f"{place} is a loss of the kind {name}, which is code")
            if isinstance(value, (*_DECLARED, nx.Graph)) or callable(value):
                return {"type": "declared"}
        elif hasattr(value, "to_data"):
            return {"type": "object", "class": name, "fields": self.fields(value.to_data(), place)}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            attributes = value._asdict()  # type: ignore[attr-defined]
        elif hasattr(value, "__dict__") and not hasattr(value, "__array__"):
            attributes = vars(value)
        else:
            return super()._other(value, place)
        values = {key: attributes[n] for key, n in _stored_names(value, attributes).items()}
        hidden = [n for n in attributes if n.startswith("_") and is_ours(value)]
        node = {"type": "object", "class": name, "fields": self.fields(values, place)}
        return node | {"private": hidden} if hidden else node

    def _learner(self, learner: Stateful, place: str) -> dict[str, Any]:
        fingerprint = Fingerprint(learner._declared())
        values = {key: getattr(learner, name) for key, name in _learned(learner).items()}
        return {
            "type": "learner",
            "class": type(learner).__name__,
            "declaration": fingerprint.data,
            "parameters": self.encode([trees.value_of(p) for p in fingerprint.parameters], place),
            "moved": _has_moved(learner),
            "fields": self.fields(values, place),
        }


class _StateReader(Reader):
    def __init__(self, root: Stateful) -> None:
        super().__init__()
        self.root = root
        self.changes: list[tuple[Stateful, dict[str, Any]]] = []

    def _other(self, node: dict[str, Any], mould: Any, place: str) -> Any:
        if node["type"] == "declared":
            return mould
        if node["type"] not in ("learner", "object"):
            return super()._other(node, mould, place)
        saved, found = node["class"], type(mould).__name__
        known = _STORABLE.get(saved) if node["type"] == "object" else None
        if saved != found and known is None:
            what = "the learner" if mould is self.root else place
            raise Mismatch(f"{what} is {_a(mould)} here, and was a {saved}")
        if node["type"] == "learner":
            return self._learner(node, mould, place)
        private = {name.lstrip("_"): name for name in node.get("private", ())}
        values = self._attributes(node, private, mould, place)
        kind: Any = type(mould) if saved == found else known
        if kind is known and hasattr(kind, "from_data"):
            return kind.from_data(values, self.root.K)
        if issubclass(kind, tuple):
            return kind._make(values[name] for name in kind._fields)
        rebuilt = copy.copy(mould) if saved == found else object.__new__(kind)
        rebuilt.__dict__.update(values)
        return rebuilt

    def _attributes(
        self, node: dict[str, Any], names: dict[str, str], mould: Any, place: str
    ) -> dict[str, Any]:
        values = {}
        for key, item in node["fields"].items():
            name = names.get(key, key)
            values[name] = self.decode(item, getattr(mould, name, ABSENT), f"{place}.{key}")
        return {name: value for name, value in values.items() if value is not ABSENT}

    def _learner(self, node: dict[str, Any], learner: Stateful, place: str) -> Stateful:
        self._remember(node, learner)
        fingerprint = Fingerprint(learner._declared())
        # The rate of an inner learner is its owner's to set, as the doubling trick does.
        inner = learner is not self.root
        if difference := fingerprint.difference(node["declaration"], ["eta"] if inner else []):
            raise Mismatch(f"in {place}, {difference}" if inner else difference)
        then = self.decode(node["parameters"], None, place)
        attributes = self._attributes(node, _learned(learner), learner, place)
        if learner.geometry is not None:
            now = [trees.value_of(parameter) for parameter in fingerprint.parameters]
            moved = node["moved"] or not _same_arrays(then, now)
            # A version that no geometry has makes the learner follow the Parameters.
            attributes["_version"] = -1 if moved else learner.geometry.version
        self.changes.append((learner, attributes))
        return learner


def _same_arrays(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _a(mould: Any) -> str:
    return "not set" if mould is None or mould is ABSENT else f"a {type(mould).__name__}"
