"""Values and gradients of CVXPY expressions, by reverse-mode differentiation in NumPy.

CVXPY's own `.value` and `.grad` need the point written into the user's variables, take
milliseconds, and give None at the edge of a domain. Nothing here changes a CVXPY object.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import InputError
from olcvx.expressions import trees
from olcvx.expressions.atoms import parts_of, record_of
from olcvx.expressions.atoms.record import Call, Record, Value, dense, is_sparse


@dataclass(slots=True)
class Node:
    """An atom on a tape, with the places of its value and of its operands."""

    place: int
    atom: Any
    shape: tuple[int, ...]
    record: Record
    inputs: list[int]
    varies: list[bool]


class Tape:
    """Trees laid out once, to be evaluated at many points. Each node has a place, after its parts.

    Callers silence NumPy's warnings, since a value outside an atom's domain is NaN. With `copy`,
    the tape shares no memory with the trees' constants.

    >>> x, a = cp.Variable(2), cp.Parameter(2, value=[1, 2])
    >>> tape = Tape([cp.square(a @ x)])
    >>> values = tape.forward({x.id: np.ones(2)})
    >>> float(values[-1]), tape.backward(values, {len(values) - 1: np.ones(())})[x.id]
    (9.0, array([ 6., 12.]))
    """

    def __init__(self, roots: Sequence[cp.Expression], *, copy: bool = False) -> None:
        self.nodes = list(trees.walk(roots, _operands))
        self.places = {id(node): place for place, node in enumerate(self.nodes)}
        self.variables: dict[int, cp.Variable] = {}
        self.parameters: dict[int, cp.Parameter] = {}
        self.constants: list[Value] = [None] * len(self.nodes)
        self.atoms: dict[int, Node] = {}
        """Those that depend on a variable or a Parameter. The rest are among the constants."""
        for place, node in enumerate(self.nodes):
            if (kind := _leaf_kind(node.__class__)) is cp.Constant:
                self.constants[place] = _real(node, node.value, copy=copy)
            elif kind is not None:
                (self.variables if kind is cp.Variable else self.parameters)[place] = node
        self._has_sparse = any(c is not None and is_sparse(c) for c in self.constants)
        self.varying = set(self.variables)
        for place, atom in enumerate(self.nodes):
            if atom.args:
                inputs = [self.places[id(part)] for part in _operands(atom)]
                varies = [each in self.varying for each in inputs]
                node = Node(place, atom, atom.shape, record_of(atom), inputs, varies)
                if all(self.constants[each] is not None for each in inputs):
                    self.constants[place] = self.value_of(node, self.constants)
                else:
                    self.atoms[place] = node
                    self.varying.update([place] * any(varies))
        self._downward = [node for node in reversed(self.atoms.values()) if any(node.varies)]

    @cached_property
    def curved(self) -> set[int]:
        """The places of the atoms that are not affine in the arguments that vary."""
        return {
            n.place for n in self._downward if not (n.record.matrix and n.atom.is_atom_affine())
        }

    def value_of(self, node: Node, values: list[Value]) -> Value:
        """One atom's value, from those of its operands."""
        atom, shape, record = node.atom, node.shape, node.record
        try:
            if self._has_sparse:
                value = (record.sparse_value or record.value)(atom, *self.arguments(node, values))
                value = dense(value) if True in node.varies else value
            else:
                value = record.value(atom, *map(values.__getitem__, node.inputs))
        except np.linalg.LinAlgError:
            return np.full(shape, np.nan)
        return value if getattr(value, "shape", None) == shape else np.reshape(dense(value), shape)

    def arguments(self, node: Node, values: list[Value]) -> list[Value]:
        args = list(map(values.__getitem__, node.inputs))
        return list(map(dense, args)) if self._has_sparse and not node.record.sparse_value else args

    def leaves(self, point: Mapping[int, Value]) -> list[Value]:
        """The constants and the leaves. A Parameter that `point` lacks keeps its own value."""
        values = self.constants.copy()
        for place, leaf in self.variables.items():
            if leaf.id not in point:
                raise InputError(f"No value was given for the variable {leaf.name()}.")
            values[place] = point[leaf.id]
        for place, leaf in self.parameters.items():
            values[place] = point[leaf.id] if leaf.id in point else trees.value_of(leaf)
        return values

    def forward(self, point: Mapping[int, Value], zeros: Container[int] = ()) -> list[Value]:
        """Every node's value, from an array for each leaf's id. The atoms at `zeros` count as 0."""
        values = self.leaves(point)
        for place, node in self.atoms.items():
            values[place] = np.zeros(node.shape) if place in zeros else self.value_of(node, values)
        return values

    def backward(
        self, values: list[Value], weights: dict[int, Value], stops: Container[int] = ()
    ) -> dict[int, Array]:
        """The gradient of Σ weight·node, by variable id. Those on the `stops` stay in `weights`."""
        for node in self._downward:
            if (place := node.place) not in weights or place in stops:
                continue
            call = Call(node.atom, self.arguments(node, values), values[place], node.varies)
            try:
                shares = node.record.adjoint(call, weights.pop(place))
            except np.linalg.LinAlgError:
                shares = [np.full(value.shape, np.nan) for value in call.args]
            for each, counts, share in zip(node.inputs, node.varies, shares):  # noqa: B905
                if counts:
                    if share.shape != (shape := values[each].shape):
                        share = unbroadcast(share, shape)
                    weights[each] = weights[each] + share if each in weights else share
        gradients: dict[int, Array] = {}
        for place, variable in self.variables.items():
            if place in weights:
                share = weights.pop(place)
                gradients[variable.id] = (
                    share + gradients[variable.id] if variable.id in gradients else share
                )
        return gradients

    def outermost(
        self, origin: Mapping[int, Value]
    ) -> tuple[list[Value], dict[int, Array], dict[int, Array]]:
        """A scalar root is affine in the variables and in its outermost curved atoms.

        Returns:
            Every node's value where all of those are 0, the root's slope by variable id, and its
            slope in each of those atoms, by place.
        """
        values = self.forward(origin, self.curved)
        weights = {len(values) - 1: np.ones(values[-1].shape)} if self.varying else {}
        slopes = self.backward(values, weights, self.curved)
        return values, slopes, dict(sorted(weights.items()))


def evaluate(expression: cp.Expression, values: Mapping[int, Value]) -> Array:
    """The expression's value, which is NaN or infinite outside its domain.

    `values` holds an array for each variable's id. A Parameter that it lacks keeps its own value.

    >>> x = cp.Variable(2)
    >>> evaluate(cp.sqrt(x), {x.id: np.array([4.0, -1.0])})
    array([ 2., nan])
    """
    return np.array(linearize(expression, values)[0], dtype=float)


def value_and_gradient(
    expression: cp.Expression, values: Mapping[int, Value]
) -> tuple[float, dict[int, Array]]:
    """A scalar expression's value, and its gradient by the id of each variable in it.

    At a kink it is a subgradient. At a steep edge of the domain the steep entries are infinite.

    >>> x = cp.Variable(2)
    >>> value, gradients = value_and_gradient(cp.sum(cp.sqrt(x)), {x.id: np.array([4.0, 0.0])})
    >>> value, gradients[x.id]
    (2.0, array([0.25,  inf]))
    """
    value, pull_back = linearize(expression, values)
    if value.size != 1:
        raise InputError(
            f"Only a scalar has a gradient, but {trees.describe(expression)} has shape "
            f"{expression.shape}. Add up its entries with cp.sum."
        )
    return float(value.item()), pull_back(np.ones(value.shape))


@np.errstate(all="ignore")
def linearize(
    expression: cp.Expression, values: Mapping[int, Value]
) -> tuple[Array, Callable[[Array], dict[int, Array]]]:
    """The value, and a function from weights on its entries to the gradient of their sum."""
    tape = Tape([expression])
    leaves = (v for v in (*tape.variables.values(), *tape.parameters.values()) if v.id in values)
    found = tape.forward({v.id: dense(_real(v, values[v.id])).reshape(v.shape) for v in leaves})

    @np.errstate(all="ignore")
    def pull_back(weight: Array) -> dict[int, Array]:
        gradients = tape.backward(found, {len(found) - 1: weight})
        return {key: np.array(gradient, dtype=float) for key, gradient in gradients.items()}

    return dense(found[-1]), pull_back


def unbroadcast(weight: Value, shape: tuple[int, ...]) -> Value:
    """Add up the weights on the copies that broadcasting made of each entry."""
    padded = (1,) * (weight.ndim - len(shape)) + shape
    axes = tuple(axis for axis in range(weight.ndim) if padded[axis] == 1)
    return weight.sum(axes).reshape(shape)


def _operands(node: Any) -> list[Any]:
    return (record_of(node).operands or parts_of)(node) if node.args else parts_of(node)


@cache
def _leaf_kind(kind: type) -> type | None:
    """Cached, since `isinstance` is slow on CVXPY's classes."""
    return next((k for k in (cp.Variable, cp.Parameter, cp.Constant) if issubclass(kind, k)), None)


def _real(leaf: Any, value: Value, *, copy: bool = False) -> Value:
    value = value if is_sparse(value) else np.asarray(value)
    if value.dtype.kind == "c":
        raise InputError(
            f"{trees.describe(leaf)} is complex. Write its real and imaginary parts separately."
        )
    return value.astype(float, copy=copy)
