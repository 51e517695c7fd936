"""Declare a saved member again, for an owner that makes its members as it goes."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cvxpy as cp

from olcvx.errors import OlcvxError
from olcvx.regularizers import entropy, euclidean, log_barrier, tsallis
from olcvx.sets.action_set import ActionSet
from olcvx.storage import formulas, names
from olcvx.storage.fingerprint import Fingerprint
from olcvx.storage.stateful import Stateful

# A constructor's arguments that are expressions, and what `declared_parts` calls them.
_TERMS = {"R": "R", "penalty": "the penalty"}
_REGULARIZERS = (entropy, euclidean, log_barrier, tsallis)


def terms_of(member: Stateful) -> dict[str, Any]:
    """The formulas of a member's regularizer and penalty, where they have one."""
    parts, terms = member.declared_parts(), {}
    for argument, part in _TERMS.items():
        if isinstance(term := parts.get(part), cp.Expression) and not term.parameters():
            with suppress(formulas.UnknownAtom):
                terms[argument] = formulas.to_steps(term, member.K.layout)
    return terms


def is_declared_as(member: Any, node: dict[str, Any]) -> bool:
    """Whether a learner has the class and the declaration of a saved one, but for its rate."""
    if not isinstance(member, Stateful) or names.stored_class(type(member)) != node["class"]:
        return False
    return not Fingerprint(member.declared_parts()).difference(node["declaration"], ["eta"])


def declared_again(node: dict[str, Any], terms: dict[str, Any], K: ActionSet) -> Any:
    """A new learner on K that is declared as the saved one was, or None if the file cannot tell.

    The class is a learner that the program has already defined. Each argument of its constructor
    is the saved option or attribute of that name.
    """
    given = {"K": K, "n": K.layout.size} | {
        name: value
        for name, value in (node["attributes"] | node["declaration"]).items()
        if isinstance(value, int | float | str) and name != "K"
    }
    if given.get("hints") is True:  # the only hints that need no data
        given["hints"] = "last"
    for argument, steps in terms.items():
        given[argument] = formulas.from_steps(steps, K.layout)
    # The first state files hold no formulas.
    choices = [given] if "R" in given else [given | {"R": R} for R in _REGULARIZERS]
    for kind in _classes_named(node["class"], Stateful):
        wanted = set(arguments := inspect.signature(kind).parameters)
        if any(each.kind is each.VAR_KEYWORD for each in arguments.values()):
            wanted |= (node["declaration"].keys() | terms.keys()) - {"K", "R"}
        for options in choices:
            kept = {k: v for k, v in options.items() if k in wanted}
            with suppress(OlcvxError, TypeError):
                if is_declared_as(member := kind(**kept), node):
                    return member
    return None


def _classes_named(name: str, base: type[Stateful]) -> Iterator[type[Any]]:
    for kind in base.__subclasses__()[::-1]:  # the latest first, as when a notebook cell is rerun
        if names.stored_class(kind) == name:
            yield kind
        yield from _classes_named(name, kind)
