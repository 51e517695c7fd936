"""Save what a learner has learned, and put it into another that is declared the same way."""

import copy
import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from typing import Any

import cvxpy as cp
import networkx as nx
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions import trees
from olcvx.expressions.layout import Layout
from olcvx.geometry.geometry import Geometry
from olcvx.losses import ExpressionLoss, Loss
from olcvx.losses.hindsight import Hindsight, Leader
from olcvx.losses.labels import Labels
from olcvx.losses.loss_sum import LossSum
from olcvx.sets.action_set import ActionSet
from olcvx.sets.oracle import Pool
from olcvx.solvers.base import Step
from olcvx.storage import file, formulas, members, names
from olcvx.storage.fingerprint import Fingerprint
from olcvx.storage.stateful import State, Stateful, family, parameters_of, version_of
from olcvx.storage.values import (
    _STORABLE,
    ABSENT,
    Mismatch,
    Reader,
    Unstorable,
    Writer,
    storable,
)

for _class in (Step, Pool, Leader, Labels, LossSum):
    storable(_class)

# What the user's code makes again in each process, and the file leaves out.
_DECLARED = (
    *(ActionSet, Geometry, Hindsight, Layout, cp.Expression, cp.Constraint, cp.Problem),
    *(ModuleType, Enum, PurePath, logging.Logger, io.IOBase, nx.Graph),
)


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
            "containers of them, and losses made of common atoms. Convert it, or use pickle."
        ) from None
    file.write(path, content)


def load(learner: Stateful, path: file.PathLike) -> Any:
    content, reader = file.read(path), _StateReader()
    with _naming_faults(path):
        reader.decode(content["learner"], learner, type(learner).__name__)
        notes = Reader().decode(content["notes"], None, "notes")
    # Nothing has changed so far, and nothing from here on can fail.
    for parameter, value in reader.parameters:
        parameter.save_value(value)
    for target, attributes in reader.changes:
        target.__dict__.update(attributes)
        if attributes["_version"] is not None:  # None makes the learner follow the Parameters
            vars(target)["_version"] = version_of(family(target))
    for target, _ in reader.changes:
        type(target).after_load(target)
    return notes


def read_notes(path: file.PathLike) -> Any:
    """The notes alone, for a caller that needs them to declare the learner."""
    content = file.read(path)
    with _naming_faults(path):
        return Reader().decode(content["notes"], None, "notes")


@contextmanager
def _naming_faults(path: file.PathLike) -> Iterator[None]:
    try:
        yield
    except Mismatch as error:
        raise InputError(
            f"{path} was saved from another declaration: {error}. "
            "Declare the learner as it was then, or start afresh."
        ) from None
    except DeclarationError:  # the loading learner's own, such as a Parameter with no value
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        raise file.damaged(path, f"it does not hold a valid state ({error!r})") from error


def _state_of(learner: Stateful) -> State | None:
    state = vars(learner).get("state")
    return state if isinstance(state, State) else None


def _parameter_values(learner: Stateful) -> list[Array]:
    return [trees.value_of(parameter) for parameter in parameters_of(learner)]


def _is_declared(parameter: cp.Parameter, learners: list[Stateful]) -> bool:
    """Whether the user sets this Parameter, and not a learner that keeps what it learns there."""
    return any(parameter is each for learner in learners for each in parameters_of(learner))


class _StateWriter(Writer):
    def __init__(self) -> None:
        super().__init__()
        self._owners: list[Stateful] = []

    def _other(self, value: Any, place: str) -> dict[str, Any]:
        name = names.stored_class(type(value))
        if isinstance(value, Stateful):
            return self._learner(value, place)
        if isinstance(value, Loss):
            return {"type": "formula", "steps": self.encode(self._formula(value), place)}
        if isinstance(value, cp.Parameter) and not _is_declared(value, self._owners):
            return {"type": "parameter", "value": self.encode(value.value, place)}
        if _STORABLE.get(name) is type(value) and hasattr(value, "to_data"):
            fields = value.to_data()
        elif isinstance(value, _DECLARED) or callable(value):
            return {"type": "declared"}
        elif isinstance(value, tuple) and hasattr(value, "_asdict"):
            fields = value._asdict()
        elif hasattr(value, "__dict__") and not hasattr(value, "__array__"):
            fields = vars(value)
        else:
            return super()._other(value, place)
        return {"type": "object", "class": name, "fields": self.fields(fields, place)}

    def _formula(self, loss: Loss) -> list[list[Any]]:
        layout = self._owners[-1].K.layout
        expression = loss.expression(layout.vector())
        try:
            steps = formulas.to_steps(expression, layout)
            if not formulas.from_steps(steps, layout).is_convex():
                raise formulas.UnknownAtom("a sign that a file would lose")
        except formulas.UnknownAtom as atom:
            raise Unstorable(
                f"the learner keeps the loss {trees.describe(expression, 96)}, which uses {atom}"
            ) from None
        return steps

    def _learner(self, learner: Stateful, place: str) -> dict[str, Any]:
        own, state = vars(learner), _state_of(learner)
        fields = {key: own[name] for key, (name, _) in names.BOOKKEEPING.items()}
        if state is not None:
            stored = {new: old for old, new in names.rows_for(type(learner), names.FIELDS).items()}
            fields |= {stored.get(name, name): value for name, value in vars(state).items()}
        self._owners.append(learner)
        node = {
            "type": "learner",
            "class": names.stored_class(type(learner)),
            "declaration": Fingerprint(learner.declared_parts()).data,
            "parameters": self.encode(_parameter_values(learner), place),
            "moved": version_of(family(learner)) != own["_version"],
            "fields": self.fields(fields, place),
            "attributes": self.fields(learner.saved_attributes(), place),
        }
        self._owners.pop()
        # The learner that loads this may not have made the member yet.
        if self._owners and (terms := members.terms_of(learner)):
            node["terms"] = Writer().encode(terms, place)
        return node


class _StateReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self.changes: list[tuple[Stateful, dict[str, Any]]] = []
        self.parameters: list[tuple[cp.Parameter, Any]] = []
        self._owners: list[Stateful] = []

    def _other(self, node: dict[str, Any], template: Any, place: str) -> Any:
        kind = node["type"]
        if kind == "declared":
            return template
        if kind == "parameter":
            value = self.decode(node["value"], None, place)
            if not isinstance(template, cp.Parameter) or (
                value is not None and np.shape(value) != template.shape
            ):
                raise Mismatch(f"{place} was a Parameter of shape {np.shape(value)}")
            self.parameters.append((template, value))
            return template
        if kind == "formula":
            layout = self._owners[-1].K.layout
            steps = self.decode(node["steps"], None, place)
            return ExpressionLoss(formulas.from_steps(steps, layout), layout)
        if kind not in ("learner", "object"):
            return super()._other(node, template, place)
        saved = node["class"]
        if kind == "learner" and self._owners and (template is None or template is ABSENT):
            template = self._new_member(node, place)
        fits = names.stored_class(type(template)) == saved
        fits &= isinstance(template, Stateful) == (kind == "learner")
        if kind == "object" and (fits or saved in _STORABLE):
            return self._object(node, type(template) if fits else _STORABLE[saved], template, place)
        if not fits:
            found = "not set" if template is None or template is ABSENT else type(template).__name__
            what = place if self._owners else "the learner"
            raise Mismatch(f"{what} is {found} here, and was {saved}")
        return self._learner(node, template, place)

    def _another(self, templates: list[Any], node: Any) -> Any:
        is_learner = isinstance(node, dict) and node["type"] == "learner"
        if is_learner and not (templates and members.is_declared_as(templates[-1], node)):
            return ABSENT
        return super()._another(templates, node)

    def _new_member(self, node: dict[str, Any], place: str) -> Stateful:
        terms = Reader().decode(node.get("terms"), None, place) or {}
        if (member := members.declared_again(node, terms, self._owners[-1].K)) is None:
            raise Mismatch(
                f"{place} was a {node['class']}, which is not there yet and cannot be made from "
                "the file alone, so put one there before loading"
            )
        return member

    def _object(self, node: dict[str, Any], kind: Any, template: Any, place: str) -> Any:
        values = self._attributes(node["fields"], template, place)
        if kind in _STORABLE.values() and hasattr(kind, "from_data"):
            return kind.from_data(values, self._owners[-1].K)
        if issubclass(kind, tuple):
            return kind(**values)
        rebuilt = copy.copy(template) if type(template) is kind else object.__new__(kind)
        vars(rebuilt).update(values)
        return rebuilt

    def _attributes(self, fields: dict[str, Any], template: Any, place: str) -> dict[str, Any]:
        values = {
            name: self.decode(item, getattr(template, name, ABSENT), f"{place}.{name}")
            for name, item in fields.items()
        }
        return {name: value for name, value in values.items() if value is not ABSENT}

    def _learner(self, node: dict[str, Any], learner: Stateful, place: str) -> Stateful:
        self._remember(node, learner)
        # A learner that declares nothing of those inside it may give them new rates, as the
        # doubling trick does.
        is_fixed = all("declared_parts" in vars(type(owner)) for owner in self._owners)
        fingerprint = Fingerprint(learner.declared_parts())
        if found := fingerprint.difference(node["declaration"], [] if is_fixed else ["eta"]):
            raise Mismatch(f"in {place}, {found}" if self._owners else found)
        self._owners.append(learner)
        inner = len(self.changes)
        then, now = self.decode(node["parameters"], None, place), _parameter_values(learner)
        attributes = self._fields(node["fields"], learner, place)
        others = self._attributes(node["attributes"], learner, place)
        # An earlier release also saved options here, and those are this learner's own.
        options = vars(learner).keys() - learner.saved_attributes().keys()
        attributes |= {name: value for name, value in others.items() if name not in options}
        stands = not node["moved"] and all(map(np.array_equal, then, now))
        stands &= all(changed["_version"] is not None for _, changed in self.changes[inner:])
        attributes["_version"] = 0 if stands else None
        self.changes.append((self._owners.pop(), attributes))
        return learner

    def _fields(self, fields: dict[str, Any], learner: Stateful, place: str) -> dict[str, Any]:
        """The attributes that a learner's stored fields stand for, `state` among them."""
        attributes, learned, state = dict(names.BOOKKEEPING.values()), {}, _state_of(learner)
        renamed = names.rows_for(type(learner), names.FIELDS)
        elsewhere = {key: name for key, (name, _) in names.BOOKKEEPING.items()}
        elsewhere |= names.rows_for(type(learner), names.ATTRIBUTES)
        for key, item in fields.items():
            name = elsewhere.get(key) or renamed.get(key, key)
            holder = learner if key in elsewhere else state
            value = self.decode(item, getattr(holder, name or "", ABSENT), f"{place}.{key}")
            if key in elsewhere:
                attributes[name] = value
            elif state is not None and name in vars(state):
                learned[name] = value
            elif name is not None and name not in vars(State()):
                raise Mismatch(f"it holds the field {key!r}, which {place} does not have")
        if state is None:
            return attributes
        # A field that is newer than the file takes its default, or else is part of the declaration.
        kept = {
            name: value for name, value in vars(state).items() if not hasattr(type(state), name)
        }
        return attributes | {"state": type(state)(**kept | learned)}
