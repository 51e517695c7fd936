"""A declaration as smooth atoms, tied together by linear rows and self-dual cones."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.errors import DeclarationError
from olcvx.expressions.atoms import Function
from olcvx.expressions.compiler import Compiler
from olcvx.expressions.layout import Layout
from olcvx.expressions.lifting import Lifting
from olcvx.expressions.program import Program, intersect, side_by_side
from olcvx.solvers.base import Unsuitable
from olcvx.solvers.newton.batches import FUNCTIONS, is_barrier, is_positive
from olcvx.solvers.reading.model import Declaration, Model, Term
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms


class Part:
    """K, R or the penalty, with its smooth atoms taken out and the rest compiled."""

    def __init__(self, declaration: Declaration, term: Term | None, rules: list) -> None:
        lifting = Lifting(cp.Constant(0.0) if term is None else term.expression, rules, FUNCTIONS)
        self._term = term
        self._squares: tuple[Terms, Program] | None = None
        added = [variable for use in lifting.uses for variable in use[1:]]
        layout = Layout([*declaration.layout.variables, *added])
        self.compiler = Compiler(
            layout, lifting.objective, lifting.constraints, attributes=term is None
        )
        columns = list(layout.values(np.arange(layout.size + 0.0)).values())[-len(added) :]
        self.uses = [
            (use.function, columns[2 * i].astype(int), columns[2 * i + 1].astype(int))
            for i, use in enumerate(lifting.uses)
        ]
        """Each function, with the columns of its arguments and of its values."""

    def program(self, model: Model) -> Program:
        # CVXPY would give each shifted square a variable and a row of its own.
        terms = None if self._term is None or self.uses else self._term.terms(model.values)
        if terms is not None and terms.is_quadratic and terms.coupling is None:
            if self._squares is None or self._squares[0] is not terms:
                A, P = sp.csr_array((0, terms.linear.size)), terms.hessian()
                self._squares = terms, Program(A, np.zeros(0), {}, terms.linear, P, terms.constant)
            return self._squares[1]
        try:
            program = self.compiler.program(model.values)
        except DeclarationError as error:
            raise Unsuitable(str(error)) from error
        if others := [kind for kind in program.curved_kinds if kind not in ("soc", "psd")]:
            term = self._term and self._term.expression
            raise Unsuitable(model.blame(others, term, _without_smooth_atoms))
        return program


def _without_smooth_atoms(rule: cp.Constraint) -> list[cp.Constraint]:
    return Lifting(cp.Constant(0.0), [rule], FUNCTIONS).constraints


def form_of(model: Model, used: tuple[bool, ...]) -> "Form":
    """With the terms in use. The others leave their domains to K."""
    declaration = model.declaration
    if (key := (Part, used)) not in declaration.derived:
        pairs = list(zip(declaration.terms, used, strict=False))
        domains = [rule for term, is_used in pairs if not is_used for rule in term.domain]
        declaration.derived[key] = [
            Part(declaration, None, [*declaration.K.constraints, *domains]),
            *(Part(declaration, term, []) for term, is_used in pairs if is_used),
        ]
    if declaration.parameters:  # the form will change with them, so it is not shared
        return Form(model, declaration.derived[key])
    if (Form, used) not in declaration.derived:
        declaration.derived[Form, used] = Form(model, declaration.derived[key])
    return declaration.derived[Form, used]


class Batch(NamedTuple):
    """z[values] is the function of each row of z[arguments], which has this shape."""

    function: Function
    arguments: slice
    values: slice
    shape: tuple[int, int]


class Quadratic(NamedTuple):
    """constant + linear·z + ½ zᵀPz, where P lacks the empty rows at its end."""

    constant: float
    linear: Array
    P: sp.csr_array
    size: float
    """That of its coefficients, without the slope in the declared entries."""


class Ties(NamedTuple):
    """Declared entries that equal edge + scale·argument, which keeps a tiny one's digits."""

    columns: Indices
    arguments: Indices
    edges: Array
    scales: Array
    ranks: Array


class Form:
    """Minimize a weighted sum of `terms`, where b − Az lies in `cones`.

    z holds the declared entries, those that compiling added, and the atoms' arguments. Those are
    the `unknowns`, and the atoms' values come last. K's linear rows are simplified, except those
    marked `moving`, which `load` can then change.
    """

    def __init__(self, model: Model, parts: list[Part], moving: Mask | None = None) -> None:
        self.parts, self.declared = parts, model.declared
        self._given = [part.program(model) for part in parts]
        K, *terms = side_by_side(self._given, model.declared)
        self._limits = _limits(self._given)
        self.moving = np.zeros(self._limits.size, bool) if moving is None else moving
        functions, uses, must_be_positive = self._uses(K.width)
        lifted = [np.concatenate([u[k] for u in found]) for k in (0, 1) for found in uses.values()]
        is_added = np.arange(K.width) >= self.declared
        is_added[np.concatenate([np.arange(0), *lifted])] = False
        whole, curved = Polyhedron.of(K), K.curved_part()
        is_moving = self.moving[: whole.b.size]
        moved, still = whole.keeping(is_moving), whole.keeping(~is_moving)
        free = np.zeros(K.width, dtype=bool)
        others = [moved.as_program(free, free), curved, *terms]
        is_needed = ~is_added
        for program in others:
            is_needed[program.A.indices] = True
        for term in terms:
            is_needed |= term.q != 0
            is_needed[[] if term.P is None else term.P.indices] = True
        self._is_kept = self.moving | (np.arange(self.moving.size) >= whole.b.size)
        self._is_carried, self.revision = self._is_kept.copy(), 0
        ties = self._ties([K, *terms], must_be_positive)
        edges = _edges_of(ties, K.width)
        still = still.elimination(~is_needed)[0].within(*edges).simplified()
        is_needed[still.A.indices] = True
        self._bounds = still.lower[: self.declared], still.upper[: self.declared]
        # A bound on a steep edge would take a multiplier that belongs to R's slope.
        binding = still.lower > edges[0], still.needed_upper < edges[1]
        is_held = must_be_positive & (still.upper <= 0)
        is_pinned = (still.lower == still.upper)[ties.columns]
        is_held[ties.arguments] |= is_pinned & (still.lower[ties.columns] == ties.edges)
        still = replace(
            still,
            lower=np.where(is_needed, still.lower, -np.inf),
            upper=np.where(is_needed, still.upper, np.inf),
        )
        program, owners = intersect([still.as_program(*(m & is_needed for m in binding)), *others])
        first = np.flatnonzero((is_added & is_needed) | (np.arange(K.width) < self.declared))
        order = np.concatenate([first, *lifted])
        self._place = place = np.full(K.width, -1)
        place[order] = np.arange(order.size)
        ends = np.cumsum([first.size, *map(len, lifted)]).tolist()
        spans = list(map(slice, ends, ends[1:]))
        self.batches = [
            Batch(function, spans[i], spans[len(uses) + i], (lifted[len(uses) + i].size, length))
            for i, (function, (length, *_)) in enumerate(zip(functions, uses, strict=True))
        ]
        self.unknowns, self.width = ends[len(uses)], order.size
        self.held = place[is_held]
        """Arguments that K holds on the edge of a domain, where there is no slope."""
        entries = program.A.data, place[program.A.indices], program.A.indptr
        self.A, self.b = sp.csr_array(entries, (program.b.size, order.size)), program.b
        self.cones, self.equalities = program.cones, program.rows["zero"].stop
        self.is_in_R = owners == 3
        self._rows = np.argsort(owners, kind="stable")[np.count_nonzero(owners == 0) :]
        lengths = np.diff(self.A.indptr)
        self._entries = np.argsort(owners.repeat(lengths), kind="stable")[
            lengths[owners == 0].sum() :
        ]
        ranks = np.ones(self.width)
        for batch in self.batches:  # of two arguments that are as near their edges, a barrier's
            ranks[batch.arguments] /= 1 + is_barrier(batch.function)
        in_terms = np.flatnonzero(ties.arguments >= self._given[0].width)
        in_terms = in_terms[np.argsort(ties.columns[in_terms], kind="stable")]
        ties = ties._replace(arguments=place[ties.arguments], ranks=ranks[place[ties.arguments]])
        self.ties = Ties._make(part[in_terms] for part in ties)
        self.lower, self.upper = np.zeros((2, self.declared))
        self._single = np.flatnonzero((owners == 1) & (lengths == 1))
        self._single = self._single[self.A.indices[self.A.indptr[self._single]] < self.declared]
        self.terms = [self._term(position) for position in range(1, len(parts))]
        self._find_bounds()

    def _shift(self, position: int) -> int:
        return sum(program.width - self.declared for program in self._given[:position])

    def _uses(self, width: int) -> tuple[list[Function], dict[Any, list[Any]], Mask]:
        """The kinds of atom, the columns of each kind, and the arguments that must be positive."""
        functions, uses, must_be_positive = {}, defaultdict(list), np.zeros(width, dtype=bool)
        for position, part in enumerate(self.parts):
            shift = self._shift(position)
            for function, arguments, values in part.uses:
                is_alone = function.name in ("quadratic", "matrix_entropy", "matrix_log")
                key = arguments.shape[1], id(arguments) if is_alone else function
                functions[key] = function
                uses[key].append((arguments.ravel() + shift, values + shift))
                must_be_positive[arguments + shift] = is_positive(function)
        return list(functions.values()), uses, must_be_positive

    def _ties(self, programs: list[Program], must_be_positive: Mask) -> Ties:
        found, start = [], 0
        for term in programs:
            A, count = term.A, term.rows["zero"].stop
            is_pair = (np.diff(A.indptr)[:count] == 2) & ~self.moving[start : start + count]
            rows = np.flatnonzero(is_pair)
            at = A.indptr[rows]
            is_tie = (A.indices[at] < self.declared) & must_be_positive[A.indices[at + 1]]
            rows, at = rows[is_tie], at[is_tie]
            edge, scale = term.b[rows] / A.data[at] + 0.0, -A.data[at + 1] / A.data[at]
            found.append((A.indices[at], A.indices[at + 1], edge, scale, np.ones(rows.size)))
            self._is_carried[start + rows] = False
            start += term.b.size
        return Ties(*map(np.concatenate, zip(*found, strict=True)))

    def _term(self, position: int) -> "Quadratic":
        program = self._given[position]
        columns = np.arange(program.width)
        columns = self._place[columns + self._shift(position) * (columns >= self.declared)]
        linear = np.zeros(self.width)
        linear[columns[columns >= 0]] = program.q[columns >= 0]
        P = sp.coo_array((0, 0)) if program.P is None else program.P.tocoo()
        size = np.abs(np.append(P.data, linear[self.declared :])).max(initial=0)
        size = float(size or np.abs(linear).max())
        rows, columns = columns[P.row], columns[P.col]
        P = sp.csr_array((P.data, (rows, columns)), (rows.max(initial=-1) + 1, self.width))
        return Quadratic(program.constant, linear, P, size)

    def _find_bounds(self) -> None:
        self.lower[:], self.upper[:] = self._bounds
        if (rows := self._single).size:
            at = self.A.indptr[rows]
            columns, limits = self.A.indices[at], self.b[rows] / self.A.data[at] + 0.0
            is_cap, is_equal = self.A.data[at] > 0, rows < self.equalities
            np.minimum.at(self.upper, columns, np.where(is_cap | is_equal, limits, np.inf))
            np.maximum.at(self.lower, columns, np.where(is_cap & ~is_equal, -np.inf, limits))

    def moved(self, model: Model) -> "Form":
        """This form with new values of the Parameters, or a new one if they change its shape."""
        given, is_new = self._given.copy(), False
        for position, part in enumerate(self.parts):
            if part.compiler.parameters:
                before, given[position] = given[position], part.program(model)
                is_new |= given[position].A is not before.A
                if not _is_alike(given[position], before):
                    return Form(model, self.parts)
        limits, rows = _limits(given), self._is_kept
        changed = limits != self._limits
        if is_new:
            entries = np.concatenate([program.A.data for program in given])
            differs = entries != np.concatenate([program.A.data for program in self._given])
            lengths = np.concatenate([np.diff(program.A.indptr) for program in given])
            changed[np.arange(lengths.size).repeat(lengths)[differs]] = True
            if not (changed & ~self._is_carried).any():
                self.A.data[self._entries] = entries[rows.repeat(lengths)]
        if np.count_nonzero(changed > (self._is_carried & np.isfinite(limits))):
            return Form(model, self.parts, (self.moving | changed) & np.isfinite(limits))
        former, self._given, self._limits = self._given, given, limits
        self.b[self._rows] = limits[rows]
        for position, term in enumerate(given[1:]):
            if term.q is not former[position + 1].q:
                self.terms[position] = self._term(position + 1)
                self.revision += 1
        self.revision += is_new and bool(differs.any())
        if self._single.size:
            self._find_bounds()
        return self


def _edges_of(ties: Ties, width: int) -> tuple[Array, Array]:
    """The bounds that the atoms' domains put on single entries, as entropy does."""
    lower, upper, rises = np.full(width, -np.inf), np.full(width, np.inf), ties.scales > 0
    np.maximum.at(lower, ties.columns[rises], ties.edges[rises])
    np.minimum.at(upper, ties.columns[~rises], ties.edges[~rises])
    return lower, upper


def _limits(programs: list[Program]) -> Array:
    return np.concatenate([program.b for program in programs])


def _is_alike(one: Program, other: Program) -> bool:
    """Whether the two have their entries in the same places."""
    return (one.A is other.A and one.P is other.P) or all(
        A is B
        or (
            A is not None
            and B is not None
            and A.shape == B.shape
            and A.indices.tobytes() == B.indices.tobytes()
            and A.indptr.tobytes() == B.indptr.tobytes()
        )
        for A, B in [(one.A, other.A), (one.P, other.P)]
    )
