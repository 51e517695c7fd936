"""Save what a learner has learned, and put it into another that is declared the same way."""

import copy
import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from typing import Any

import cvxpy as cp
import networkx as nx
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError, OlcvxError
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
from olcvx.storage.entries import EntryMap
from olcvx.storage.fingerprint import Fingerprint
from olcvx.storage.stateful import (
    Book,
    State,
    Stateful,
    family,
    optional,
    parameters_of,
    rewind,
    saved_attributes,
    state_of,
    told_with,
    version_of,
)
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


def save(learner: Stateful, path: file.Source, notes: Any) -> None:
    try:
        content = {
            "learner": _StateWriter().encode(learner, type(learner).__name__),
            "notes": Writer().encode(notes, "notes"),
        }
    except (Unstorable, RecursionError) as error:
        cause = error if isinstance(error, Unstorable) else "a value contains itself"
        raise InputError(
            f"Cannot save to {file.name_of(path)}: {cause}. A state file holds numbers, text, "
            "arrays and containers of them, and losses made of common atoms. Convert it, or use "
            "pickle."
        ) from None
    file.write(path, content)


def load(learner: Stateful, path: file.Source, *, adapt: bool = False, labels: Any = None) -> Any:
    if labels is not None and not adapt:
        raise InputError("labels says how to match the entries of a new K, so it needs adapt=True.")
    content, version = file.read_with_version(path)
    before, node = state_of(learner), content.get("learner")
    with _naming_faults(path):
        entries = _entries_for(learner, node, labels) if adapt else None
        reader = _StateReader(version, entries, _on_entries_of(learner) if adapt else set())
        reader.decode(node, learner, type(learner).__name__)
        notes = Reader().decode(content["notes"], None, "notes")
    try:
        for change in reader.changes:  # members come first
            change.apply()
    except BaseException:
        rewind(learner, before)
        raise
    for parameter, value in reader.parameters:
        parameter.save_value(value)
    return notes


def _entries_for(learner: Stateful, node: Any, labels: Any) -> EntryMap:
    known = None
    for each in _nodes_in(node):
        if known is None and each.get("class") == "Labels" and "fields" in each:
            fields = {key: Reader().decode(item, None, key) for key, item in each["fields"].items()}
            known = Labels.from_data(fields, learner.K)
    # A wrapper may leave K to the learner inside it.
    saved = next(
        each["declaration"]["K"] for each in _nodes_in(node) if "K" in each.get("declaration", ())
    )
    return EntryMap(learner.K.layout, saved, known, labels)


def _nodes_in(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _nodes_in(item)


def _on_entries_of(learner: Stateful) -> set[int]:
    return {id(learner)}.union(*map(_on_entries_of, told_with(learner)))


def read_notes(path: file.Source) -> Any:
    """The notes alone, for a caller that needs them to declare the learner."""
    content = file.read(path)
    with _naming_faults(path):
        return Reader().decode(content["notes"], None, "notes")


@contextmanager
def _naming_faults(path: file.Source) -> Iterator[None]:
    try:
        yield
    except Mismatch as error:
        raise InputError(
            f"{file.name_of(path)} was saved from another declaration: {error}. Declare the "
            "learner as it was then, or carry what it learned into a new K, R or option with "
            "load(path, adapt=True)."
        ) from None
    except OlcvxError:  # the loading learner's own, such as a Parameter with no value
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        raise file.damaged(path, f"it does not hold a valid state ({error!r})") from error


@dataclass
class _Change:
    """What a file holds for one learner, read but not yet put in place."""

    learner: Stateful
    own: State
    book: Book
    attributes: dict[str, Any]
    entries: EntryMap | None
    """How to adapt it, if at all."""
    is_on_entries: bool

    def apply(self) -> None:
        learner, protocol, book = self.learner, self.learner.protocol, self.book
        fresh, draws = protocol.own, protocol.book.draws
        vars(learner).update(self.attributes)
        if book.version is not None:  # None makes the learner follow the Parameters
            book = book.replace(version=version_of(family(learner)))
        protocol.own, protocol.book = self.own, book
        if self.entries is not None:
            own, is_new = self.own.replace(stability=fresh.stability), self.entries.is_new
            if self.is_on_entries:
                book = book.replace(labels=self.entries.labels)
            else:
                is_new = np.zeros(learner.K.layout.size, dtype=bool)
            protocol.book = book.replace(played=None, tally=None, start=None, draws=draws)
            protocol.own = own.adapted(learner, fresh, is_new) if hasattr(own, "adapted") else own
        if after_load := optional(learner, "after_load"):
            after_load()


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
        book, state = learner.protocol.book, learner.protocol.own
        fields = {key: getattr(book, name) for key, name in names.BOOKKEEPING.items()}
        stored = {new: old for old, new in names.rows_for(type(learner), names.FIELDS).items()}
        fields |= {stored.get(name, name): value for name, value in vars(state).items()}
        # A learner that has played no round is the one that will load the file.
        start = book.start if book.start is not None and book.start.rounds else None
        summary = {"tally": book.tally, "start": start, "has_warned": book.has_warned}
        self._owners.append(learner)
        node = {
            "type": "learner",
            "class": names.stored_class(type(learner)),
            "declaration": Fingerprint(learner.declared_parts()).data,
            "parameters": self.encode(_parameter_values(learner), place),
            "moved": version_of(family(learner)) != book.version,
            "fields": self.fields(fields, place),
            "attributes": self.fields(saved_attributes(learner), place),
            "summary": self.fields(summary, place),
        }
        self._owners.pop()
        # The learner that loads this may not have made the member yet.
        if self._owners and (terms := members.terms_of(learner)):
            node["terms"] = Writer().encode(terms, place)
        return node


class _StateReader(Reader):
    def __init__(self, version: int, entries: EntryMap | None, on_entries: set[int]) -> None:
        super().__init__()
        self._version, self._entries, self._on_entries = version, entries, on_entries
        self._is_plain = False
        self.changes: list[_Change] = []
        self.parameters: list[tuple[cp.Parameter, Any]] = []
        self._owners: list[Stateful] = []

    def _moving_entries(self) -> EntryMap | None:
        """The new order of the entries, if the learner in hand is on those and they have moved."""
        entries = self._entries
        is_moved = entries is not None and not entries.is_same
        return entries if is_moved and id(self._owners[-1]) in self._on_entries else None

    def _untagged(self, node: dict[str, Any], template: Any, place: str) -> Any:
        value = super()._untagged(node, template, place)
        is_array = node["type"] in ("array", "sparse")
        entries = self._moving_entries() if is_array else None
        return value if entries is None else entries.carried(value, template)

    def _other(self, node: dict[str, Any], template: Any, place: str) -> Any:
        kind = node["type"]
        if kind == "declared":
            return template
        if self._is_plain:
            return self._attributes(node["fields"] | node.get("attributes", {}), None, place)
        if kind == "parameter":
            value = self.decode(node["value"], None, place)
            if not isinstance(template, cp.Parameter) or (
                value is not None and np.shape(value) != template.shape
            ):
                raise Mismatch(f"{place} was a Parameter of shape {np.shape(value)}")
            self.parameters.append((template, value))
            return template
        if kind == "formula":
            if self._moving_entries():
                raise InputError(
                    f"{place} is a loss written in the saved x, which cannot be carried to other "
                    "entries. Give that loss again to a new learner."
                )
            layout = self._owners[-1].K.layout
            steps = self.decode(node["steps"], None, place)
            return ExpressionLoss(formulas.from_steps(steps, layout), layout)
        if kind not in ("learner", "object"):
            return super()._other(node, template, place)
        if kind == "learner" and node["class"] in names.MERGED:
            merged, options = names.MERGED[node["class"]]
            node = node | {"class": merged, "declaration": node["declaration"] | options}
        saved = node["class"]
        if kind == "learner" and self._owners and (template is None or template is ABSENT):
            template = self._new_member(node, place)
            if id(self._owners[-1]) in self._on_entries:
                self._on_entries.add(id(template))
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
        # A value whose arrays are not simply over x says how to move it, with `moved(source)`.
        entries = self._moving_entries() if kind is LossSum or hasattr(kind, "moved") else None
        if entries is None:
            return self._built(kind, self._attributes(node["fields"], template, place), template)
        self._on_entries.remove(owner := id(self._owners[-1]))
        values = self._attributes(node["fields"], template, place)
        self._on_entries.add(owner)
        if kind is LossSum:
            return self._built(kind, _carried_sum(values, entries, place), template)
        return self._built(kind, values, template).moved(entries.source)

    def _built(self, kind: Any, values: dict[str, Any], template: Any) -> Any:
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
        if self._entries is None:
            self._require_same_declaration(node["declaration"], learner, place)
        else:
            _require_same_counts(node["declaration"], learner)
        self._owners.append(learner)
        inner = len(self.changes)
        then, now = self.decode(node["parameters"], None, place), _parameter_values(learner)
        attributes: dict[str, Any]
        if self._version < 3 and (migrate := optional(learner, "from_earlier_format")):
            book, stored = self._plain_fields(node, place)
            own, attributes, others = migrate(stored), {}, {}
        else:
            book, own, attributes = self._fields(node["fields"], learner, place)
            others = self._attributes(node["attributes"], learner, place)
        # An earlier release also saved options here, and those are this learner's own.
        options = vars(learner).keys() - saved_attributes(learner).keys()
        if self._version < 3:
            options |= names.rows_for(type(learner), names.OPTIONS_BEFORE_3).keys()
        attributes |= {name: value for name, value in others.items() if name not in options}
        stands = not node["moved"] and all(map(np.array_equal, then, now))
        stands &= all(change.book.version is not None for change in self.changes[inner:])
        if self._entries is None:
            book = book.replace(
                version=0 if stands else None, **self._summary(node, learner, place)
            )
        is_on_entries = id(self._owners.pop()) in self._on_entries
        self.changes.append(_Change(learner, own, book, attributes, self._entries, is_on_entries))
        return learner

    def _plain_fields(self, node: dict[str, Any], place: str) -> tuple[Book, dict[str, Any]]:
        """A learner's bookkeeping, and all its stored fields, with each other object as a dict."""
        stored = {}
        for key, item in (node["fields"] | node["attributes"]).items():
            self._is_plain = key not in names.BOOKKEEPING
            stored[key] = self.decode(item, None, f"{place}.{key}")
        self._is_plain = False
        book = {name: stored[key] for key, name in names.BOOKKEEPING.items() if key in stored}
        return Book(**book), stored

    def _require_same_declaration(
        self, saved: dict[str, Any], learner: Stateful, place: str
    ) -> None:
        # A learner that declares nothing of those inside it may give them new rates, as the
        # doubling trick does.
        is_fixed = all("declared_parts" in vars(type(owner)) for owner in self._owners)
        ignored = [*optional(learner, "adopted_parts", ()), *([] if is_fixed else ["eta"])]
        if self._version < 3:
            ignored += [name for name in names.UNDECLARED_BEFORE_3 if name not in saved]
        if found := Fingerprint(learner.declared_parts()).difference(saved, ignored):
            raise Mismatch(f"in {place}, {found}" if self._owners else found)

    def _summary(self, node: dict[str, Any], learner: Any, place: str) -> dict[str, Any]:
        """The totals behind `summary`, and the learner as it was before their first round."""
        stored = node.get("summary", {})
        tally = self.decode(stored.get("tally"), None, f"{place}.tally")
        start = learner.protocol.book.start or copy.copy(learner)
        if stored.get("start") is not None:
            start = self.decode(stored["start"], copy.copy(learner), f"{place}.start")
        return {"tally": tally, "start": start, "has_warned": stored.get("has_warned", False)}

    def _fields(
        self, fields: dict[str, Any], learner: Stateful, place: str
    ) -> tuple[Book, State, dict[str, Any]]:
        """The bookkeeping, the state and the attributes that the stored fields stand for."""
        state, kind = learner.protocol.own, type(learner)
        renamed, moved = names.rows_for(kind, names.FIELDS), names.rows_for(kind, names.ATTRIBUTES)
        book, learned, attributes = {}, {}, {}
        for key, item in fields.items():
            name, here = renamed.get(key, key), f"{place}.{key}"
            if key in names.BOOKKEEPING:
                book[names.BOOKKEEPING[key]] = self.decode(item, None, here)
            elif key in moved:
                attributes[moved[key]] = self.decode(item, getattr(learner, moved[key]), here)
            elif name in vars(state):
                learned[name] = self.decode(item, getattr(state, name), here)
            elif name is None:
                self.decode(item, ABSENT, here)  # a later value may be the same as part of it
            else:
                raise Mismatch(f"it holds the field {key!r}, which {place} does not have")
        # A field that is newer than the file takes its default, or else is part of the declaration.
        kept = {
            name: value for name, value in vars(state).items() if not hasattr(type(state), name)
        }
        return Book(**book), type(state)(**kept | learned), attributes


def _require_same_counts(saved: dict[str, Any], learner: Stateful) -> None:
    """Entries are matched by label or by position, but nothing says which member is which."""
    for name, count in learner.declared_parts().items():
        if name.startswith("the number of") and saved.get(name, count) != count:
            raise InputError(
                f"In {type(learner).__name__}, {name} is {count} here and was {saved[name]}, which "
                "cannot be adapted. Save the learners inside it, and adapt each of those."
            )


def _carried_sum(data: dict[str, Any], entries: EntryMap, place: str) -> dict[str, Any]:
    """A stored `LossSum` on the new entries, of which no past loss has anything to say."""
    stacks, factor = data.get("stacks", []), data["factor"]
    is_rows = all(name != "softmax" for name, *_ in stacks) and "stacks" in data
    if data["others"] or data["penalties"] or not is_rows:
        raise InputError(
            f"{place} holds losses that are written in the saved x, and cannot be carried to other "
            "entries. Give those losses again to a new learner."
        )
    return data | {
        "cost": entries.along(data["cost"], 0),
        "mean": entries.along(data["mean"], 0),
        "factor": np.column_stack([entries.along(factor[:, :-1], 1), factor[:, -1]]),
        "stacks": [[name, entries.along(rows, 1), *rest] for name, rows, *rest in stacks],
    }
