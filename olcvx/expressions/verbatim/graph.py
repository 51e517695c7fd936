"""A declaration as affine maps between its variables and its curved atoms: its epigraph form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.expressions.verbatim.values import (
    Triplets,
    affine_jacobian,
    dense,
    domain_of,
    value_at_edge,
    value_of,
)

# An atom's slope is taken over these shares of its arguments' sizes, to find its own size.
_CHORDS = (1e-3, 0.1)
# An entry is rounding if it is this small beside the terms that it sums.
_ROUNDING = 1e-14
KEPT = 20_000
"""A graph with more entries keeps nothing between checks, to spare memory."""
# A longer running sum is kept as an atom, since its matrix is dense.
_LONG_SUM = 200
# Entries of a matrix whose sizes differ by less than this factor share a unit.
_SAME_UNIT = 1024.0


@dataclass(frozen=True)
class Node:
    """An expression. `index` numbers its entries among all the graph's, in its own shape."""

    number: int
    atom: Any
    role: Literal["constant", "variable", "affine", "curved"]
    inputs: list["Node"]
    index: Any

    @property
    def sense(self) -> int:
        """1 for a convex atom, −1 for a concave one, and 0 for one that is both."""
        return int(self.atom.is_atom_convex()) - int(self.atom.is_atom_concave())

    @property
    def varying(self) -> list[int]:
        """The positions of the arguments that are not constant."""
        return [i for i, node in enumerate(self.inputs) if node.role != "constant"]


class Rule(NamedTuple):
    """A constraint: its one side is at most 0, or is 0, or its sides lie in its cone."""

    constraint: Any
    kind: Literal["<=", "==", "cone"]
    sides: list[Node]


class Graph:
    """The constraints, the variables' attributes and the atoms' domains, and the `terms`.

    A point is flat: the variables end to end, each row by row. Parameters are read as they are now.
    """

    def __init__(
        self,
        variables: Sequence[cp.Variable],
        constraints: Sequence[cp.Constraint],
        terms: Sequence[cp.Expression],
    ) -> None:
        self.nodes: list[Node] = []
        self.size = 0
        self._placed: dict[int, tuple[Any, Node]] = {}
        self._open = list(constraints)
        self.variables = list(map(self._place, variables))
        self.point_index = np.concatenate([node.index.ravel() for node in self.variables])
        self.terms = list(map(self._root, terms))
        self.rules: list[Rule] = []
        stated = set[object]()
        for rule in self._open:  # domains join the list, and often repeat a constraint
            sides = (
                float(s.value) if type(s) is cp.Constant and not s.ndim else id(s)
                for s in rule.args
            )
            key = tuple(map(repr, sides)) if type(rule) is cp.constraints.Inequality else id(rule)
            if key not in stated:
                stated.add(key)
                self.rules.append(self._rule(rule))
        self.sides = [side for rule in self.rules for side in rule.sides]
        self.curved = [node for node in self.nodes if node.role == "curved"]
        self._maps: tuple[list[bytes], sp.csr_array, sp.coo_array] | None = None

    def _rule(self, rule: Any) -> Rule:
        if isinstance(rule, cp.constraints.Equality | cp.Zero):
            return Rule(rule, "==", [self._root(rule.expr)])
        if isinstance(rule, cp.constraints.Inequality | cp.NonPos):
            excess = rule.expr
        elif isinstance(rule, cp.NonNeg):
            excess = -rule.expr
        elif isinstance(rule, cp.SOC):
            t, X = rule.args
            excess = cp.pnorm(X, 2, axis=rule.axis if X.ndim > 1 else None) - t
        elif isinstance(rule, cp.ExpCone):
            excess = rule.args[0] + cp.rel_entr(*rule.args[1:])
        else:
            return Rule(rule, "cone", list(map(self._root, rule.args)))
        return Rule(rule, "<=", [self._root(excess)])

    def _root(self, expression: Any) -> Node:
        if expression.is_constant():
            return self._add(expression, "constant", [], expression.shape)
        return self._place(expression)

    def _place(self, atom: Any) -> Node:
        if id(atom) not in self._placed:
            if atom.is_constant():
                node = self._add(atom, "constant", [], (0,))
            elif isinstance(atom, cp.norm1):
                node = self._place(cp.sum(cp.abs(atom.args[0]), atom.axis, atom.keepdims))
            else:
                self._open += domain_of(atom)
                is_long = isinstance(atom, cp.cumsum) and atom.ndim == 1 and atom.size > _LONG_SUM
                role: Any = "affine" if isinstance(atom, AffAtom) and not is_long else "curved"
                inputs = list(map(self._place, atom.args))
                node = self._add(atom, role if inputs else "variable", inputs, atom.shape)
            self._placed[id(atom)] = atom, node
        return self._placed[id(atom)][1]

    def _add(self, atom: Any, role: Any, inputs: list[Node], shape: tuple[int, ...]) -> Node:
        start, self.size = self.size, self.size + int(np.prod(shape))
        index = np.arange(start, self.size, dtype=np.int32).reshape(shape, order="F")
        self.nodes.append(Node(len(self.nodes), atom, role, inputs, index))
        return self.nodes[-1]

    @cached_property
    def _moving(self) -> list[Node]:
        return [node for node in self.nodes if node.role == "constant" and node.atom.parameters()]

    def maps(self, values: list[Any]) -> tuple[sp.csr_array, sp.csr_array]:
        """Each entry's slopes in the variables and curved atoms, and their sizes in its inputs."""
        key = [dense(values[node.number]).tobytes() for node in self._moving]
        if self._maps is None or self._maps[0] != key:
            local: list[Triplets] = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))]
            is_free, depths = np.zeros(self.size), [0] * len(self.nodes)
            for node in self.nodes:
                is_free[node.index] = node.role in ("variable", "curved")
                for position in node.varying if node.role == "affine" else []:
                    arguments, below = (
                        [values[n.number] for n in node.inputs],
                        node.inputs[position],
                    )
                    rows, columns, slopes = affine_jacobian(node.atom, arguments, position)
                    local.append((_flat(node)[rows], _flat(below)[columns], slopes))
                    depths[node.number] = max(depths[node.number], depths[below.number] + 1)
            free = np.flatnonzero(is_free).astype(np.int32)
            local.append(cast(Triplets, (free, free, is_free[free])))
            rows, columns, slopes = map(np.concatenate, zip(*local, strict=True))
            local.clear()  # on a large graph, each copy of these is tens of megabytes
            step = sp.csr_array((slopes, (rows, columns)), (self.size, self.size))
            del rows, columns, slopes
            # The chain rule, one level of the trees at a time.
            self.depth, whole = max(depths), step
            for _ in range(self.depth - 1):
                whole = step @ whole
            local_sizes = step.copy() if whole is step else step
            np.abs(local_sizes.data, out=local_sizes.data)
            local_sizes.data[step.indptr[free]] = 0
            if self.size > KEPT:
                return whole, local_sizes
            self._maps = key, whole, local_sizes
        return self._maps[1:]


class Evaluation:
    """A graph at one point. `reach` is the size of each entry of the point, to set tolerances.

    With `is_straight`, each curved atom is taken as 0, which leaves the affine maps' constants.
    """

    def __init__(self, graph: Graph, point: Array, reach: Array, is_straight: bool = False) -> None:
        self.graph, self.point, self.reach, self._is_straight = graph, point, reach, is_straight
        self.entries = np.zeros(graph.size)
        self.entries[graph.point_index] = point
        self.values: list[Any] = []
        self.is_at_edge = False
        """Whether some atom's arguments lie outside its domain, if only by rounding."""
        with np.errstate(all="ignore"):
            for node in graph.nodes:
                self.values.append(value := self._value(node))
                if node.index.size:
                    self.entries[node.index] = dense(value)

    def _value(self, node: Node) -> Any:
        if node.role == "constant":
            value = node.atom._value_impl()
            return value if sp.issparse(value) else dense(value)
        if node.role == "variable":
            return np.asarray(self.entries[node.index])
        if node.role == "curved" and self._is_straight:
            return np.zeros(node.index.shape)
        value = value_of(node.atom, self.arguments(node))
        if node.role == "affine" or (is_finite := np.isfinite(value)).all():
            return value
        self.is_at_edge = True
        return np.where(is_finite, value, value_at_edge(node.atom, self.arguments(node)))

    def arguments(self, node: Node) -> list[Any]:
        return [self.values[below.number] for below in node.inputs]

    @cached_property
    def _maps(self) -> tuple[sp.csr_array, Any]:
        with np.errstate(all="ignore"):
            return self.graph.maps(self.values)

    @property
    def slopes(self) -> sp.csr_array:
        """Each entry as a linear function of the variables' and the curved atoms' entries."""
        return self._maps[0]

    @cached_property
    def sizes(self) -> Array:
        """For each entry, the most that one variable's or atom's entry moves it over its reach."""
        sizes = np.zeros(self.graph.size)
        sizes[self.graph.point_index] = self.reach
        with np.errstate(all="ignore"):
            for node in self.graph.curved:
                for index in (_flat(node.inputs[position]) for position in node.varying):
                    sizes[index] = largest_terms(self.slopes, sizes, index[0], index[-1] + 1)
                sizes[node.index] = self._size_of(node, sizes)
            starts = range(0, sizes.size, KEPT)  # in parts, to save memory
            return np.concatenate([largest_terms(self.slopes, sizes, i, i + KEPT) for i in starts])

    def _size_of(self, node: Node, sizes: Array) -> Array:
        value, rng = self.values[node.number], np.random.default_rng(0)
        moves = {i: sizes[node.inputs[i].index] * (-1) ** i for i in node.varying}
        fallback = max(np.abs(move).max() for move in moves.values())
        if not isinstance(node.atom, Elementwise):
            moves = {i: m * rng.normal(size=m.shape) / m.size**0.5 for i, m in moves.items()}
        size = np.where(np.isfinite(value), np.abs(value), 0)
        for length in _CHORDS:
            rises = []
            for step in (length, -length):
                given = enumerate(self.arguments(node))
                moved = [u + step * moves[i] if i in moves else u for i, u in given]
                rises.append(np.abs(value_of(node.atom, moved) - value))
            slope = np.fmin(*rises) / length  # the steeper side of exp, say, has no limit
            size = np.maximum(size, np.where(np.isfinite(slope), slope, 0))
        return np.where(size > 0, size, fallback)

    @cached_property
    def rounding(self) -> Array:
        """How much of each entry may be the rounding of the terms that it sums."""
        own = np.nan_to_num(np.abs(self.entries), copy=False, posinf=0)
        own += self.sizes
        gross, (slopes, local) = own, self._maps
        self._maps = slopes, None  # nothing else needs the second, which may be large
        for _ in range(self.graph.depth):
            gross = local @ gross
            gross += own
        return _ROUNDING * gross

    @property
    def is_live(self) -> Mask:
        """The entries that vary. In M − Mᵀ, say, all but rounding may cancel."""
        return self.sizes > self.rounding

    def fractional(self) -> Iterator[cp.Variable]:
        """The integer and boolean variables that are not exactly whole."""
        for node in self.graph.variables:
            value = self.values[node.number]
            for where in map(node.atom.attributes.get, ("integer", "boolean")):
                if (
                    where
                    and (np.asarray(value if where is True else value[tuple(where)]) % 1).any()
                ):
                    yield node.atom

    def tolerances(self, share: float) -> Array:
        """This share of each entry's size, and room for its rounding."""
        return share * self.sizes + 100 * self.rounding

    def broken(self, allowed: Array, known: int) -> cp.Constraint | None:
        """A constraint on the first `known` entries that they break by more than is allowed."""
        unknown = {id(n.atom) for n in self.graph.variables if n.index.min() >= known}
        for rule in self.graph.rules:
            if unknown and not unknown.isdisjoint(map(id, rule.constraint.variables())):
                continue
            if rule.kind == "cone":
                holds = self._in_cone(rule, allowed)
            else:
                excess, limit = self.entries[rule.sides[0].index], allowed[rule.sides[0].index]
                holds = bool(((abs(excess) if rule.kind == "==" else excess) <= limit).all())
            if not holds:
                return rule.constraint
        return None

    def _in_cone(self, rule: Rule, allowed: Array) -> bool:
        """Whether the sides lie in the cone once each has moved inwards as far as is allowed."""
        cone, sides = rule.constraint, [self.entries[side.index] for side in rule.sides]
        if not all(np.isfinite(side).all() for side in sides):
            return False
        if isinstance(cone, cp.PSD):
            matrix = sides[0] / matrix_units(allowed[rule.sides[0].index])
            return bool(np.linalg.eigvalsh(matrix + matrix.mT).min() >= -2)
        most = max(allowed[side.index].max() for side in rule.sides)
        if isinstance(cone, cp.PowCone3D):
            alpha = cone.alpha.value
            factors, powers, axis = np.array(sides[:2]), np.array([alpha, 1 - alpha]), 0
            factors, powers = factors.reshape(2, -1), powers.reshape(2, -1)
        elif isinstance(cone, cp.PowConeND):
            factors, powers, axis = sides[0], cone.alpha.value, cone.axis * (sides[0].ndim > 1)
        else:
            return bool(np.max(cone.copy(list(map(cp.Constant, sides))).violation()) <= most)
        means = np.prod(np.maximum(factors + most, 0) ** powers, axis=axis)
        return bool((factors >= -most).all() and (means >= np.abs(sides[-1]) - most).all())


def matrix_units(sizes: Array) -> Array:
    """Units dᵢ·dⱼ for a matrix with entries of these sizes, which keep its eigenvalues' signs."""
    diagonal, top = np.diagonal(sizes, axis1=-2, axis2=-1), sizes.max() or 1.0
    roots = np.sqrt(np.where((diagonal > 0) & (diagonal < top / _SAME_UNIT), diagonal, top))
    return roots[..., :, None] * roots[..., None, :]


def largest_terms(matrix: sp.csr_array, sizes: Array, start: int, stop: int) -> Array:
    """The largest |entry|·size in each of these rows."""
    ends = matrix.indptr[start : stop + 1]
    run = slice(ends[0], ends[-1])
    terms = np.append(sizes[matrix.indices[run]], 0.0)
    terms[:-1] *= np.abs(matrix.data[run])
    return np.where(np.diff(ends) > 0, np.maximum.reduceat(terms, ends - ends[0])[:-1], 0)


def _flat(node: Node) -> Indices:
    return node.index.ravel("F")


def needed_by(roots: list[Node]) -> list[Node]:
    """The curved atoms in these trees, each after those in its arguments."""
    found, stack = {}, list(roots)
    while stack:
        if (node := stack.pop()).number not in found:
            found[node.number] = node
            stack += node.inputs
    return [found[number] for number in sorted(found) if found[number].role == "curved"]
