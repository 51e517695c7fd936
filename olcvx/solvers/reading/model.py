"""A declaration, and what it amounts to at one setting of its Parameters."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.expressions import calculus, trees
from olcvx.expressions.compiler import Compiler
from olcvx.expressions.layout import Layout
from olcvx.expressions.notation import as_typed
from olcvx.expressions.program import CONE_NAMES, Program, intersect, side_by_side
from olcvx.sets.action_set import ActionSet
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.reader import read_terms
from olcvx.solvers.reading.reduction import Reduction
from olcvx.solvers.reading.terms import Terms

Rewrite = Callable[[cp.Constraint], list[cp.Constraint]]
_LINEAR = (cp.constraints.Inequality, cp.constraints.Equality, cp.NonNeg, cp.Zero)


class Term:
    """R or a penalty. It is read and compiled when first needed, and again if its data change."""

    def __init__(self, layout: Layout, expression: cp.Expression) -> None:
        self.layout = layout
        self.expression = expression
        self.parameters = trees.parameters_in([expression])
        self._read: tuple[list[Array], Terms] | None = None

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.layout, self.expression)

    @cached_property
    def domain(self) -> list[cp.Constraint]:
        """The constraints that hold wherever the term is finite."""
        return trees.domain_of([self.expression])

    def terms(self, values: dict[int, Array]) -> Terms:
        own = [values[id(parameter)] for parameter in self.parameters]
        if self._read is None or not all(map(np.array_equal, own, self._read[0])):
            (frozen,) = trees.freeze([self.expression], values)
            self._read = own, read_terms(self.layout, frozen)
        return self._read[1]


class Declaration:
    """K, R and a penalty, with everything about them that outlasts a change of Parameters."""

    def __init__(
        self, K: ActionSet, R: cp.Expression | None, penalty: cp.Expression | None
    ) -> None:
        self.K = K
        self.layout = Layout(K.variables)
        self.R = Term(self.layout, cp.Constant(0.0) if R is None else R)
        self.penalty = None if penalty is None else Term(self.layout, penalty)
        self.terms = [self.R] if self.penalty is None else [self.R, self.penalty]
        roots = [*K.parameters, *(term.expression for term in self.terms)]
        self.parameters = trees.parameters_in(roots)
        self.in_K = list(map(id, K.parameters))
        auxiliary = {id(v) for v in K.variables[len(K.layout.variables) :]}
        self._without: dict[int, Compiler] = {}
        self.reductions: dict[int | None, Reduction] = {}
        self.derived: dict[object, Any] = {}
        """What methods have worked out from the trees alone, under keys of their own."""
        self.R_is_in_x = not any(id(v) in auxiliary for v in self.R.expression.variables())

    @cached_property
    def set_compiler(self) -> Compiler:
        return Compiler(self.layout, constraints=self.K.constraints, attributes=True)

    def compiler_without(self, position: int | None) -> Compiler:
        """A compiler of K without one of its constraints."""
        if position is None:
            return self.set_compiler
        if position not in self._without:
            others = self.K.constraints
            del others[position]
            self._without[position] = Compiler(self.layout, constraints=others, attributes=True)
        return self._without[position]

    @cached_property
    def domain_compiler(self) -> Compiler:
        return Compiler(self.layout, constraints=[c for term in self.terms for c in term.domain])

    def current_values(self) -> dict[int, Array]:
        return {id(parameter): trees.value_of(parameter) for parameter in self.parameters}


class Model:
    """A declaration at fixed Parameter values. Each part is worked out when first asked for.

    Columns run: the action's `size` entries, the rest of the `declared` variables, and then
    those that compiling K added.
    """

    def __init__(
        self, declaration: Declaration, values: dict[int, Array], without: int | None = None
    ) -> None:
        """`without` is the position of a constraint of K to leave out."""
        self.declaration, self._without = declaration, without
        self.values = values
        self.size = declaration.K.layout.size
        self.declared = declaration.layout.size
        self.oracle = declaration.K.oracle
        self.hull = declaration.K.hull
        self.is_whole = True
        self.obstacles: dict[str, str] = {}
        """The methods that were found not to suit, and why."""

    @cached_property
    def R(self) -> Terms:
        return self.declaration.R.terms(self.values)

    @cached_property
    def penalty(self) -> Terms | None:
        term = self.declaration.penalty
        return None if term is None else term.terms(self.values)

    @property
    def all_terms(self) -> list[Terms]:
        return [self.R] if self.penalty is None else [self.R, self.penalty]

    @cached_property
    def _set_program(self) -> Program:
        return self.declaration.compiler_without(self._without).program(self.values)

    @cached_property
    def _reduction(self) -> Reduction:
        known, program = self.declaration.reductions, self._set_program
        if self._without not in known or known[self._without].program.A is not program.A:
            known[self._without] = Reduction(program, self.declared)
        return known[self._without]

    @cached_property
    def curved(self) -> Program:
        """The constraints of K that are not linear."""
        return self._reduction.curved(self._set_program)

    @cached_property
    def polyhedron(self) -> Polyhedron:
        """The linear constraints of K, and the bounds that keep z in the terms' domains."""
        return self._reduction.polyhedron(self._set_program, [t.domain for t in self.all_terms])

    @cached_property
    def unread_domain(self) -> Program | None:
        """The terms' domain, where bounds do not say it all."""
        if all(terms.is_explicit for terms in self.all_terms):
            return None
        program = self.declaration.domain_compiler.program(self.values)
        return program if program.b.size else None

    @cached_property
    def feasible(self) -> Polyhedron | None:
        """K within the terms' domain, if that is a polyhedron."""
        domain = self.unread_domain
        if self.hull or self.curved.b.size or (domain is not None and domain.curved_kinds):
            return None
        if domain is None:
            return self.polyhedron
        own = self.polyhedron
        linear = own.as_program(np.isfinite(own.lower), np.isfinite(own.upper))
        return Polyhedron.of(
            intersect(side_by_side([linear, domain], self.declared))[0]
        ).simplified()

    def has_set_of(self, other: "Model") -> bool:
        """Whether neither K nor a term's domain differs between the two."""
        keys, pairs = self.declaration.in_K, zip(self.all_terms, other.all_terms, strict=True)
        return all(
            self.values[key].tobytes() == other.values[key].tobytes() for key in keys
        ) and all(new is old or np.array_equal(new.domain, old.domain) for new, old in pairs)

    def restricted(self, polyhedron: Polyhedron) -> Self:
        """This model with its linear constraints replaced, as by those of one face."""
        smaller = copy.copy(self)
        smaller.oracle, smaller.is_whole, smaller.obstacles = None, False, {}
        smaller.__dict__.pop("feasible", None)
        smaller.polyhedron = polyhedron.simplified()
        smaller.curved = self.curved.placed(np.arange(self.curved.width), polyhedron.width)
        return smaller

    def padded(self, cost: Array, width: int) -> Array:
        """A vector over the first columns, with zeros for the rest."""
        return cost if cost.size == width else np.concatenate([cost, np.zeros(width - cost.size)])

    def R_value(self, z: Array) -> float:
        if self.R.is_explicit:
            return self.R.value(z[: self.declared])
        value = float(calculus.evaluate(self.declaration.R.expression, self._by_id(z)))
        return np.inf if np.isnan(value) else value

    def R_gradient(self, z: Array) -> Array:
        if self.R.is_explicit:
            return self.R.gradient(z[: self.declared])
        _, slopes = calculus.value_and_gradient(self.declaration.R.expression, self._by_id(z))
        return self.declaration.layout.gather(slopes)

    def _by_id(self, z: Array) -> dict[int, Array]:
        parameters = {p.id: self.values[id(p)] for p in self.declaration.parameters}
        return self.declaration.layout.values(z) | parameters

    def blame(
        self, kinds: list[str], term: cp.Expression | None = None, rewrite: Rewrite | None = None
    ) -> str:
        """Say that `term` needs these kinds of cone, or else the first constraint that does."""
        cones = " and ".join(CONE_NAMES[kind] for kind in kinds)
        if (key := (cones, id(term), rewrite)) not in (known := self.declaration.derived):
            known[key] = self._culprit(kinds, rewrite) if term is None else as_typed(term)
        return f"{known[key]} needs the {cones} cone"

    def _culprit(self, kinds: list[str], rewrite: Rewrite | None) -> str:
        for position, rule in enumerate(self.declaration.K.constraints):
            is_linear = isinstance(rule, _LINEAR) and all(side.is_affine() for side in rule.args)
            if is_linear or not rule.variables():
                continue
            rules = [rule] if rewrite is None else rewrite(rule)
            layout = Layout(cp.Problem(cp.Minimize(0), rules).variables())
            program = Compiler(layout, constraints=rules).program(self.values)
            if set(program.curved_kinds) & set(kinds):
                return f"constraints[{position}] ({as_typed(rule)})"
        return "a PSD or NSD variable" if "psd" in kinds else "the domain of R"
