"""Compile CVXPY expressions to a `Program`, on private copies of their variables.

Two things read here are private to CVXPY: the column of each variable, and the objective's
constant. tests/test_compiler.py holds both to their meaning.
"""

import threading
import warnings
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap

from olcvx import trees
from olcvx.errors import DeclarationError
from olcvx.layout import Array, Layout
from olcvx.sets import implied_constraints
from olcvx.solvers.program import Program
from olcvx.solvers.scaling import with_unit_squares

# CVXPY's memory for a parametrized problem grows as (parameter entries × variable entries),
# by some 35 bytes each. Past this product, values are substituted and a change recompiles.
PARAMETRIC_LIMIT = 2_000_000

# CVXPY keeps global state while it compiles.
_COMPILING = threading.RLock()


class Compiler:
    """Compiles one objective and its constraints, for any values of their Parameters."""

    def __init__(
        self,
        layout: Layout,
        objective: cp.Expression | None = None,
        constraints: Sequence[cp.Constraint] = (),
        *,
        attributes: bool = False,
    ) -> None:
        """With `attributes`, those of the variables (`nonneg`, `PSD`, ...) become constraints."""
        self._layout = layout
        with _COMPILING:
            self._copies = [cp.Variable(variable.shape) for variable in layout.variables]
            pairs = list(zip(layout.variables, self._copies, strict=True))
            roots = [cp.Constant(0.0) if objective is None else objective]
            roots += map(with_unit_squares, constraints)
            shaped = [(v, trees.with_symmetry(v, copy)) for v, copy in pairs]
            self._roots = trees.substitute(roots, shaped)
            if not (self._roots[0].is_convex() and all(c.is_dcp() for c in self._roots[1:])):
                # Only when needed: a wrapped variable compiles to more rows than a plain one.
                self._roots = trees.substitute(roots, [(v, _with_sign(v, c)) for v, c in shaped])
            if attributes:
                self._roots += [rule for pair in pairs for rule in implied_constraints(*pair)]
            self.parameters = trees.parameters_in(self._roots)
            self._twins = [_twin(parameter) for parameter in self.parameters]
            self._parametric = self._parametrize()
        self._program: Program | None = None
        self._values: list[Array] = []

    def _parametrize(self) -> cp.Problem | None:
        entries = sum(parameter.size for parameter in self.parameters)
        if not 0 < entries * self._layout.size <= PARAMETRIC_LIMIT:
            return None
        if any(isinstance(n, cp.Power) and n.p.parameters() for n in trees.walk(self._roots)):
            return None  # CVXPY cannot compile a Parameter in an exponent
        problem = self._problem(list(map(trees.with_symmetry, self.parameters, self._twins)))
        return problem if problem.is_dpp() else None

    @property
    def recompiles(self) -> bool:
        """Whether a change of a Parameter's value compiles again."""
        return bool(self.parameters) and self._parametric is None

    def program(self, values: dict[int, Array]) -> Program:
        """The program at these values, given by `id(parameter)`."""
        own = [values[id(parameter)] for parameter in self.parameters]
        if self._program is None or not all(map(np.array_equal, own, self._values)):
            with _COMPILING:
                if self._parametric is None:
                    problem = self._problem(list(map(trees.constant_like, self.parameters, own)))
                else:
                    problem = self._parametric
                    for twin, value in zip(self._twins, own, strict=True):
                        twin.save_value(value)
                self._program = self._compile(problem)
            self._values = own
        return self._program

    def _problem(self, stand_ins: list[Any]) -> cp.Problem:
        objective, *constraints = trees.substitute(
            self._roots, zip(self.parameters, stand_ins, strict=True)
        )
        # The zero terms keep every variable in the problem, even one that nothing mentions.
        anchors = [0 * cp.sum(copy) for copy in self._copies]
        with warnings.catch_warnings(action="ignore"):
            return cp.Problem(cp.Minimize(sum(anchors, objective)), constraints)

    def _compile(self, problem: cp.Problem) -> Program:
        try:
            with warnings.catch_warnings(action="ignore"):
                data, _, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
        except (ValueError, NotImplementedError, cp.DCPError, cp.SolverError) as error:
            cause = " ".join(str(error).split())
            raise DeclarationError(f"CVXPY cannot compile the declaration: {cause}") from error
        dims, width = data["dims"], data["c"].size
        columns = np.full(width, -1)
        for copy, part in zip(self._copies, self._layout.slices, strict=True):
            by_column = np.arange(part.start, part.stop).reshape(copy.shape).ravel(order="F")
            start = data["param_prob"].var_id_to_col[copy.id]
            columns[start : start + copy.size] = by_column
        columns[columns < 0] = np.arange(self._layout.size, width)
        cones = {
            "zero": [dims.zero],
            "nonneg": [dims.nonneg],
            "soc": list(dims.soc),
            "psd": list(dims.psd),
            "exp": [3] * dims.exp,
            "p3d": list(dims.p3d),
            "pnd": list(dims.pnd),
        }
        P = sp.csr_array(data["P"]) if "P" in data else None
        constant = float(inverse[-1]["offset"])
        program = Program(sp.csr_array(data["A"]), data["b"], cones, data["c"], P, constant)
        coefficients = np.r_[program.A.data, program.q, [] if P is None else P.data]
        if np.isnan(program.b).any() or not np.isfinite(coefficients).all():
            raise DeclarationError(
                "The declaration has a coefficient that is NaN or infinite. "
                "Check its data and Parameters. Only a limit, as in x <= inf, may be infinite."
            )
        return program.placed(columns, width)


def _twin(parameter: cp.Parameter) -> cp.Parameter:
    """A private Parameter with the attributes that decide convexity."""
    signs = {"nonneg": parameter.is_nonneg(), "nonpos": parameter.is_nonpos()}
    return cp.Parameter(parameter.shape, **{name: True for name, has in signs.items() if has})


def _with_sign(variable: cp.Variable, copy: cp.Expression) -> cp.Expression:
    if variable.is_nonneg():
        return nonneg_wrap(copy)
    return nonpos_wrap(copy) if variable.is_nonpos() else copy


def affine_map(layout: Layout, expression: cp.Expression) -> tuple[sp.csr_array, Array]:
    """F and f with `expression` = Fz + f, row by row. It must hold no Parameter."""
    rows = cp.vec(expression, order="C")
    program = Compiler(layout, constraints=[rows >= 0]).program({})
    return -program.A[:, : layout.size], program.b
