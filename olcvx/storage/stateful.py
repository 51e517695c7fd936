"""All that a learner knows, as one immutable value. Undo, copies and saving go through it."""

import copy
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.geometry.geometry import Geometry
from olcvx.losses.labels import Labels
from olcvx.sets.action_set import ActionSet

# A container with no learner among this many items is taken for data, which may be very long.
_ITEMS_INSPECTED = 16
_DEEPEST_CONTAINER = 4
_CONTAINERS = (list, tuple, dict, deque)
# The one attribute that olcvx adds to a learner. No assignment in Python can spell its name.
_PROTOCOL = "_olcvx.protocol"
_blank, _assign = object.__new__, object.__setattr__
_Learner = TypeVar("_Learner", bound="Stateful")


class Value:
    """The base of a frozen dataclass that a round replaces."""

    __slots__ = ("__dict__", "beyond_fields")
    beyond_fields: tuple["MemberState", ...]

    def replace(self, **changes: Any) -> Self:
        """A copy with new values in some fields, as `dataclasses.replace` gives, but faster.

        Raises:
            TypeError: There is no such field.
        """
        twin, fields = _blank(type(self)), self.__dict__ | changes
        if len(fields) > len(self.__dict__):
            raise TypeError(f"{type(self).__name__} has no field {[*fields][-1]!r}.")
        _assign(twin, "__dict__", fields)
        return twin

    def __setstate__(self, saved: Any) -> None:
        fields, slots = saved if isinstance(saved, tuple) else (saved, {})
        for name, value in (fields | slots).items():
            _assign(self, name, value)


@dataclass(frozen=True, kw_only=True)
class State(Value):
    """What a learner has learned. It never changes: a round replaces `learner.state`.

    Subclass it as a frozen dataclass. The names of its fields go into state files, and a field
    that is added later needs a default.

    The value that `learner.state` returns also holds the count of rounds, the open tickets, the
    learner's attributes and the states of its members. So assigning it rewinds them all.
    `replace` gives the fields alone.

    >>> import olcvx as ol
    >>> learner = ol.Tracking(ol.simplex(2), ol.entropy)
    >>> before = learner.state
    >>> learner.update([1, 0])
    >>> learner.state = before
    >>> print(learner.rounds, learner.predict().round(6))
    0 [0.5 0.5]
    """

    stability: float | None = None
    """The part of the bound that no comparator changes, or None if nothing is proved."""
    weight: float = 0.0
    """The weight on the regularizer, which is 1/η."""


@dataclass(frozen=True, kw_only=True)
class Book(Value):
    """Where the game stands, whatever the algorithm."""

    rounds: int = 0
    played: Array | None = None
    """The last action returned, until its round ends."""
    is_stale: bool = False
    """Whether the next `predict` chooses afresh. Until then, `played` is the action charged."""
    labels: Labels | None = None
    """Those of the first labelled loss. Later ones are put in their order."""
    tickets: Mapping[int, Any] = field(default_factory=dict)
    version: int | None = 0
    """`version_of` the learner when it last looked; None if its Parameters are known to differ."""
    last_round: Any = None
    tally: Any = None
    """The running totals behind `summary`."""
    start: Any = None
    """A copy of the learner from before the first round of `tally`."""
    has_warned: bool = False
    """Whether the user has been told of an outlier."""
    draws: Any = None
    """The `Draws` of allowed points, if K is discrete."""


class Holder:
    """The one place where a learner's values are replaced.

    Attributes:
        stretch: What holds `own` and `book` in their place, while the kernel plays the rounds.
        compiled: The kernel's structures for this learner, which no copy shares.
    """

    own: Any
    stretch: Any = None
    compiled: Any = None

    def __init__(self, learner: Any) -> None:
        self.learner, self.own, self.book = learner, State(), Book()
        self.is_busy = False

    def put(self, own: Any, book: Book) -> None:
        vars(self).update(own=own, book=book, stretch=None)

    def __getattr__(self, name: str) -> Any:
        if name not in ("own", "book") or self.stretch is None:
            raise AttributeError(name)
        self.stretch.end()
        return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        book = self.book.replace(last_round=None)  # its loss may be a function that does not pickle
        return vars(self) | {"book": book, "is_busy": False, "compiled": None}


class MemberState(NamedTuple):
    """What one learner of a stack knows at one moment."""

    learner: "Stateful"
    own: State
    book: Book
    attributes: dict[str, Any]


class Stateful:
    """The side of a learner that undoing, copying and saving use.

    All three cover `state`, the learners among `children()`, and any other attribute that is not
    listed in `not_saved` by the class or one of its bases.
    """

    K: ActionSet
    geometry: Geometry | None = None
    __holder: ClassVar[type[Holder]] = Holder

    def __init_subclass__(cls, holder: type[Holder] | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__holder = holder or cls.__holder

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        learner = super().__new__(cls)
        vars(learner)[_PROTOCOL] = cls.__holder(learner)
        return learner

    @property
    def protocol(self) -> Any:
        """The game on flat vectors, for code that runs this learner inside another."""
        return self.__dict__[_PROTOCOL]

    @property
    def state(self) -> Any:
        """All that the learner knows, as a `State`. Assign an earlier one to rewind it."""
        attributes = self.__dict__
        if "state" in attributes:  # a subclass keeps something else under this name
            return attributes["state"]
        holder = attributes[_PROTOCOL]
        return holder.own if holder.is_busy else state_of(self)

    @state.setter
    def state(self, state: Any) -> None:
        if not isinstance(state, State):
            if type(self.protocol.own) is not State:
                raise InputError(f"state must be an ol.State; got {type(state).__name__}.")
            vars(self)["state"] = state
        elif hasattr(state, "beyond_fields"):
            rewind(self, state)
        else:
            holder = self.__dict__[_PROTOCOL]
            holder.put(state, holder.book)

    def declared_parts(self) -> dict[str, Any]:
        """What a saved state is only valid for, under the names by which a refusal calls them.

        Returns:
            Sets, CVXPY expressions, arrays or plain data. None is the same as no entry, so a new
            option keeps old files valid if its default is given as None.
        """
        parts: dict[str, Any] = {"K": self.K}
        if isinstance(self.geometry, Geometry):
            parts |= {"R": self.geometry.R, "the penalty": self.geometry.penalty}
        return parts

    def children(self) -> list[Any]:
        """The learners that this one holds in attributes, or in lists, tuples and dicts there."""
        if _unlisted(self).issuperset(self.__dict__):
            return []
        return [child for value in saved_attributes(self).values() for child in _held_in(value)]

    def __copy__(self) -> Self:
        """The learner as it is now, which no later round changes. It shares the declaration."""
        return _copied(self, {})


def _unlisted(learner: Any) -> frozenset[str]:
    return _unlisted_by(learner.__class__)


@cache
def _unlisted_by(kind: Any) -> frozenset[str]:
    lists = (vars(base).get("not_saved", ()) for base in kind.__mro__)
    return frozenset({"K", "geometry", _PROTOCOL}).union(*lists)


def optional(learner: Stateful, hook: str, default: Any = None) -> Any:
    """A hook that only some classes define. An instance's attribute of that name is not one."""
    return getattr(learner, hook) if hasattr(type(learner), hook) else default


def saved_attributes(learner: Stateful) -> dict[str, Any]:
    """The attributes that may hold something learned."""
    unlisted = _unlisted(learner)
    return {name: value for name, value in vars(learner).items() if name not in unlisted}


def family(learner: Stateful) -> list[Any]:
    """A learner and all those inside it, each once."""
    # Through the class, since a learner may have an attribute of this name.
    if not (waiting := type(learner).children(learner)):
        return [learner]
    found, waiting = {id(learner): learner}, list(waiting)
    for member in waiting:
        if id(member) not in found:
            found[id(member)] = member
            waiting += type(member).children(member)
    return list(found.values())


def told_with(learner: Stateful) -> list[Any]:
    """The members that act on the learner's own entries, and so share what it is told."""
    if (listed := optional(learner, "told_with")) is not None:
        return listed()
    return [child for child in type(learner).children(learner) if child.K is learner.K]


def parameters_of(learner: Stateful) -> list[cp.Parameter]:
    """The Parameters that a learner follows itself."""
    return (learner.geometry or learner.K).parameters


def version_of(learners: list[Any]) -> int:
    """A count that rises whenever a Parameter of one of these learners takes a new value."""
    version = 0
    for learner in learners:
        if learner.geometry is not None:
            version += learner.geometry.version
        elif learner.K.parameters:
            version += learner.K.geometry.version
    return version


def state_of(learner: Stateful, learners: list[Any] | None = None) -> State:
    """The learner's whole state. `learners` is its family, where the caller has that at hand."""
    known = [
        MemberState(each, each.protocol.own, each.protocol.book, each.__dict__.copy())
        for each in learners or family(learner)
    ]
    state = _blank(type(known[0].own))
    _assign(state, "__dict__", known[0].own.__dict__)
    _assign(state, "beyond_fields", tuple(known))
    return state


def rewind(learner: Stateful, state: State) -> None:
    """Put back a whole state, which may be that of another learner that is declared alike."""
    known = state.beyond_fields
    if known[0].learner is not learner:
        known = _transferred(known, family(learner))
    for each, own, book, attributes in known:
        each.__dict__ = attributes.copy()
        each.protocol.put(own, book)


def _transferred(known: tuple[MemberState, ...], learners: list[Any]) -> tuple[MemberState, ...]:
    def outline(each: Stateful) -> tuple[type, list[tuple[int, ...]]]:
        return type(each), each.K.layout.shapes

    if [outline(each.learner) for each in known] != list(map(outline, learners)):
        raise InputError(
            f"This is the state of a {type(known[0].learner).__name__} with other members or "
            "another shape. To carry it into a new declaration, use save and load(adapt=True)."
        )
    twins = {id(each.learner): twin for each, twin in zip(known, learners, strict=True)}
    has_parameters = any(map(parameters_of, learners))
    moved = []
    for (source, own, book, attributes), twin in zip(known, learners, strict=True):
        names = (saved_attributes(source).keys() | saved_attributes(twin).keys()) & {*attributes}
        learned = {name: _detached(attributes[name], twins) for name in names}
        book = book.replace(version=None) if has_parameters else book
        moved.append(MemberState(twin, own, book, vars(twin) | learned))
    return tuple(moved)


def _copied(learner: _Learner, twins: dict[int, Any]) -> _Learner:
    if id(learner) not in twins:
        twin = twins[id(learner)] = _blank(type(learner))
        vars(twin).update(learner.__getstate__())  # type: ignore[call-overload]
        vars(twin)[_PROTOCOL] = holder = copy.copy(learner.protocol)
        holder.learner = twin
        for name in saved_attributes(twin):
            vars(twin)[name] = _detached(vars(twin)[name], twins)
    return twins[id(learner)]


def _held_in(value: Any, depth: int = _DEEPEST_CONTAINER) -> Iterator[Stateful]:
    if isinstance(value, Stateful):
        yield value
    elif depth and isinstance(value, _CONTAINERS):
        items = value.values() if isinstance(value, dict) else value
        if any(next(_held_in(item, depth - 1), None) for item in islice(items, _ITEMS_INSPECTED)):
            for item in items:
                yield from _held_in(item, depth - 1)


def _detached(value: Any, twins: dict[int, Any]) -> Any:
    """A value that a change in place to the original leaves alone."""
    if isinstance(value, Stateful):
        return _copied(value, twins)
    holds_learners = next(_held_in(value), None) is not None
    if isinstance(value, tuple) and holds_learners:
        return getattr(value, "_make", tuple)(_detached(item, twins) for item in value)
    if not isinstance(value, np.ndarray | list | dict | set | deque):
        return value
    twin: Any = copy.copy(value)
    if holds_learners:
        for key in value if isinstance(value, dict) else range(len(value)):
            twin[key] = _detached(twin[key], twins)
    return twin
