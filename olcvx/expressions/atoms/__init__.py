"""The table of atoms: one record for each, from which every reader of a tree takes its facts."""

from collections.abc import Callable
from typing import Any

from olcvx.expressions.atoms import affine, elementwise, matrices, nested, reductions
from olcvx.expressions.atoms.functions import Function
from olcvx.expressions.atoms.record import Atom, Composition, Record, dense

__all__ = ["TABLE", "Composition", "Function", "composition_of", "dense", "parts_of", "record_of"]

# Keyed by the exact class: a subclass, as log1p is of log, may be another function.
TABLE: dict[type, Record] = {
    kind: record._replace(name=record.name or kind.__name__)
    for family in (affine, elementwise, reductions, matrices, nested)
    for kind, record in family.RECORDS.items()
}


def record_of(node: Any) -> Record:
    """The node's record. One that is not in the table is left to its own methods."""
    return TABLE.get(type(node), nested.OWN)


def parts_of(node: Any) -> list[Any]:
    """The node's arguments, and then any other expression that it holds."""
    if (record := TABLE.get(type(node))) is None or not record.held:
        nested.require_supported(node)
        return node.args
    held = (getattr(node, name) for name in record.held)
    return [*node.args, *(part for part in held if part is not None)]


def composition_of(atom: Atom, value_of: Callable[[Any], Any] | None = None) -> Composition | None:
    """The atom as a named function, if it is one. `value_of` gives its constant parts' values.

    By default, a part that holds a Parameter stays an expression.

    >>> import cvxpy as cp
    >>> found = composition_of(cp.log1p(cp.Variable()))
    >>> found.factor, found.function.name, found.shift
    (-1, 'log', 1)
    """
    value_of = value_of or (lambda part: part if part.parameters() else part.value)
    parts = (value_of(part) if not part.variables() else part for part in parts_of(atom))
    return record_of(atom).composition(atom, *parts)
