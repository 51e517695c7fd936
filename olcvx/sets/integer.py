"""The linear oracle of a set with whole-number variables: an integer solve, checked as declared."""

import threading
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx.errors import EmptySetError, SolveError, UnboundedError
from olcvx.expressions import trees
from olcvx.expressions.compiler import Compiler
from olcvx.expressions.layout import Layout
from olcvx.expressions.notation import as_typed
from olcvx.expressions.program import Program
from olcvx.expressions.rescale import Rescaled
from olcvx.expressions.sizes import Sizes
from olcvx.expressions.violations import violation
from olcvx.sets.integer_solvers import Highs, Limits, Scip
from olcvx.sets.oracle import Found, Oracle, Pool

if TYPE_CHECKING:
    from olcvx.sets.action_set import ActionSet

# The solvers' tolerances are absolute, so the largest cost is scaled to this.
_COST_SIZE = 1e3
# How far a point may break a constraint, as a share of its size. `K.contains` allows as much.
_OUTSIDE = 1e-6
# The same for a point that the solver has not vouched for.
_EXACT = 1e-12
# A row's entries below this share of its largest do not count towards its scale.
_NEGLIGIBLE = 1e-8
ONE_OFF = 100.0
"""A solve that is needed only once may take this many times K's limit on the work."""


class IntegerOracle(Oracle):
    """Minimizes a linear cost, plus `objective` if there is one, over the allowed points of K.

    Its points hold x and then K's auxiliary variables. It follows the Parameters' values.
    """

    confines = True
    calls_per_round, most_credit = 1.0, 10.0

    def __init__(self, K: "ActionSet", objective: cp.Expression | None = None) -> None:
        self._K, self._lock = K, threading.RLock()
        self._rules, variables = K.constraints, list(K.variables)
        if objective is not None:
            variables.append(level := cp.Variable())
            self._rules.append(objective <= level)
        self._has_objective, self._layout = objective is not None, Layout(variables)
        self._parameters = trees.parameters_in([*variables, *self._rules])
        self.whole = np.concatenate([trees.whole_entries(v).ravel() for v in K.variables])
        """Which entries of a point are whole numbers."""
        self._stamp: list[bytes] | None = None
        self._rescaled: Rescaled | None = None
        self._known: Array | None = None

    def lowest(self, cost: Array) -> Array:
        return self.ask(cost).point[: cost.size]

    def ask(self, cost: Array, effort: float = 1.0) -> Found:
        """The best point found with `effort` times K's limits on the solver's work.

        Raises:
            EmptySetError: K allows no point.
            UnboundedError: The cost falls without limit.
            SolveError: The solver has found no allowed point, for this cost or an earlier one.
        """
        with self._lock:
            self._follow_parameters()
            scaled = np.zeros(self._program.width)
            scaled[: cost.size], scaled[self.whole.size : self._layout.size] = cost, 1.0
            scaled *= self._units
            unit = (np.abs(scaled).max() or 1.0) / _COST_SIZE
            limits = Limits(*(effort * limit for limit in self._K.limits))
            status, z, floor = self._solver.solve(scaled / unit, limits)
            if status != "ended":
                self._refuse(
                    status == "empty" or self._solver.solve(0 * scaled, limits)[0] == "empty"
                )
            if floor == -np.inf:  # it stopped before it had a bound of its own
                relaxed = Highs(self._program, np.zeros(scaled.size, dtype=bool))
                floor = relaxed.solve(scaled / unit, Limits()).floor
            if z is None and self._known is None:  # any point will do, and it serves from now on
                z = self._solver.solve(
                    0 * scaled, Limits(*(ONE_OFF * each for each in limits))
                ).point
            if z is not None:
                self._known = self._checked(z, scaled / unit)
            if self._known is None:
                raise SolveError(
                    "The integer solver stopped before it found any allowed point. "
                    "Raise K's time_limit or node_limit, or loosen a constraint."
                )
            return Found(self._known, floor * unit)

    def nearest(self, point: Array) -> Array:
        """The allowed point nearest this x, by the sum of the distances in each entry's unit."""
        if point.size == self.whole.size:
            rounded = np.where(self.whole, point.round() + 0.0, point)
            if self.broken_by(rounded, _EXACT) is None:
                return rounded
        with self._lock:
            target, oracle = self._projector
            target.value = point.copy()
            return oracle.ask(0 * point).point

    @cached_property
    def _projector(self) -> tuple[cp.Parameter, "IntegerOracle"]:
        K, target = self._K, cp.Parameter(self._K.layout.size)
        return target, IntegerOracle(K, cp.norm1((K.layout.vector() - target) / K.units))

    def values(self) -> Array:
        """The present values of K's Parameters, end to end."""
        return np.concatenate([[], *(trees.value_of(p).ravel() for p in self._K.parameters)])

    def still_allowed(self, pool: Pool) -> Pool:
        """The pool without the points that a moved Parameter has ruled out."""
        if np.array_equal(pool.values, values := self.values()):
            return pool
        kept = np.array([self.broken_by(p, _EXACT) is None for p in pool.points], dtype=bool)
        return Pool(pool.points[kept], pool.shares[kept], pool.credit, values)

    def broken_by(self, point: Array, tolerance: float = _OUTSIDE) -> cp.Constraint | None:
        """A constraint that the point breaks as the user wrote it, at the present Parameters."""
        with self._lock:
            self._follow_parameters()
            values = self._layout.values(np.pad(point, (0, self._layout.size - point.size)))
            for rule, levels in self._checks:
                if violation(rule, values, levels) > tolerance:
                    return rule
            return None

    def _follow_parameters(self) -> None:
        values = {id(parameter): trees.value_of(parameter) for parameter in self._parameters}
        if (stamp := [value.tobytes() for value in values.values()]) == self._stamp:
            return
        sizes = Sizes(self._layout, self._rules, [])
        if self._rescaled is None or not self._rescaled.sizes.is_near(sizes):
            rescaled = Rescaled(sizes, exact_powers=False)
            rules = [rescaled.constraint(rule) for rule in sizes.rules]
            self._compiler = Compiler(Layout(rescaled.variables), constraints=rules)
            self._rescaled = rescaled
        self._stamp = None
        program = self._compiler.program(values)
        self._whole = np.pad(self.whole, (0, program.width - self.whole.size))
        units = np.pad(
            self._rescaled.units, (0, program.width - self._layout.size), constant_values=1
        )
        # A whole number keeps its own unit.
        self._units = np.where(self._whole, 1.0, units)
        self._program = _balanced(
            replace(program, A=program.A @ sp.diags_array(self._units / units))
        )
        self._solver = (Scip if program.curved_kinds else Highs)(self._program, self._whole)
        declared = {id(variable) for variable in self._K.variables}
        own = [rule for rule in sizes.rules if declared.issuperset(map(id, rule.variables()))]
        self._checks = [(rule, sizes.of_rule(rule)) for rule in own]
        self._known, self._stamp = None, stamp

    def _checked(self, z: Array, cost: Array) -> Array:
        """The solver's point with its whole numbers exactly so, if K allows that."""
        point = self._rounded(z)
        if self.broken_by(point) is not None and (fit := self._refitted(z, cost)) is not None:
            point = self._rounded(fit)
        if (rule := self.broken_by(point)) is not None:
            raise SolveError(
                f"The integer solver's point breaks {as_typed(rule)} once its whole numbers are "
                "rounded. If that constraint has a very large constant, use the least that serves."
            )
        return point

    def _rounded(self, z: Array) -> Array:
        z = np.where(self._whole | (np.abs(z) <= self._solver.tolerance), z.round(), z)
        return (z * self._units)[: self.whole.size] + 0.0

    def _refitted(self, z: Array, cost: Array) -> Array | None:
        """Solve for the continuous entries alone. A large constant magnifies a rounding."""
        program, fixed = self._program, np.where(self._whole, z.round(), 0)
        rest = sp.csr_array(program.A @ sp.diags_array(1.0 * ~self._whole))
        program = _balanced(replace(program, A=rest, b=program.b - program.A @ fixed))
        solver = type(self._solver)(program, np.zeros(z.size, dtype=bool))
        found = solver.solve(cost * ~self._whole, Limits()).point
        return None if found is None else np.where(self._whole, fixed, found)

    @staticmethod
    def _refuse(is_empty: bool) -> None:
        if is_empty:
            raise EmptySetError(
                "K is empty: no point satisfies all of its constraints with whole numbers where "
                "they are declared. Loosen or remove a constraint."
            )
        raise UnboundedError(
            "K is unbounded: a linear cost falls without limit over its allowed points. "
            "With whole numbers, give each variable a lower and an upper bound."
        )


def _balanced(program: Program) -> Program:
    """Each linear row over a power of two near the geometric mean of its extreme entries."""
    sizes = sp.csr_array(abs(program.A))
    sizes.eliminate_zeros()
    most = sizes.max(axis=1).toarray().ravel()
    least = np.maximum(sizes.min(axis=1, explicit=True).toarray().ravel(), _NEGLIGIBLE * most)
    is_scaled = (most > 0) & (np.arange(most.size) < program.rows["nonneg"].stop)
    factors = 2.0 ** -np.round(np.log2(np.where(is_scaled, most * least, 1)) / 2)
    return replace(
        program, A=sp.csr_array(sp.diags_array(factors) @ program.A), b=factors * program.b
    )
