"""Compile CVXPY expressions to a `Program`, on private copies of their variables.

Three things read here are private to CVXPY: the column of each variable, the objective's constant,
and the map from Parameters to constraints. Tests hold each to its meaning.
"""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.wraps import nonneg_wrap, nonpos_wrap
from cvxpy.atoms.elementwise.elementwise import Elementwise

from olcvx._util.arrays import Array, Indices
from olcvx.errors import DeclarationError
from olcvx.expressions import calculus, trees
from olcvx.expressions.layout import Layout
from olcvx.expressions.program import Program
from olcvx.expressions.scaling import without_rounding

# CVXPY's memory for a parametrized problem grows as (parameter entries × variable entries),
# by some 35 bytes each. Past this product, values are substituted and a change recompiles.
PARAMETRIC_LIMIT = 2_000_000

# CVXPY's NotImplementedError has no text.
_UNSAID = (
    "it has no rule for an atom where it stands, as for cumsum inside lambda_sum_largest. "
    "Give that argument a variable of its own, tied to it by an equation."
)
# CVXPY keeps global state while it compiles.
COMPILING = threading.RLock()
_ONE = np.ones(1)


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
        with COMPILING:
            self._copies = [cp.Variable(variable.shape) for variable in layout.variables]
            pairs = list(zip(layout.variables, self._copies, strict=True))
            roots = [cp.Constant(0.0) if objective is None else objective, *constraints]
            shaped = [(v, trees.with_symmetry(v, copy)) for v, copy in pairs]
            self._roots = trees.substitute(roots, shaped)
            if not (self._roots[0].is_convex() and all(c.is_dcp() for c in self._roots[1:])):
                # Only when needed: a wrapped variable compiles to more rows than a plain one.
                self._roots = trees.substitute(roots, [(v, _with_sign(v, c)) for v, c in shaped])
            if attributes:
                self._roots += [r for pair in pairs for r in trees.implied_constraints(*pair)]
            self.parameters = trees.parameters_in(self._roots)
            self._inputs = _inputs_of(self._roots) if self.parameters else []
            self._twins = [_twin(node) for node in self._inputs]
            self._parametric = self._parametrize()
        self._program: Program | None = None
        self._patch: _Patch | None = None
        self._values: list[bytes] = []

    def _parametrize(self) -> cp.Problem | None:
        entries = sum(node.size for node in self._inputs)
        if not 0 < entries * self._layout.size <= PARAMETRIC_LIMIT:
            return None
        powers = (node for node in trees.walk(self._roots) if isinstance(node, cp.Power))
        if any(node.p.parameters() and not node.is_constant() for node in powers):
            return None  # CVXPY cannot compile a Parameter in an exponent
        pairs = zip(self._inputs, self._twins, strict=True)
        problem = self._problem([t if n.args else trees.with_symmetry(n, t) for n, t in pairs])
        return problem if problem.is_dpp() else None

    @property
    def recompiles(self) -> bool:
        """Whether a change of a Parameter's value compiles again."""
        return bool(self.parameters) and self._parametric is None

    def program(self, values: dict[int, Array]) -> Program:
        """The program at these values, given by `id(parameter)`."""
        own = [values[id(parameter)] for parameter in self.parameters]
        if (key := [value.tobytes() for value in own]) != self._values or self._program is None:
            by_id = {p.id: value for p, value in zip(self.parameters, own, strict=True)}
            inputs = [calculus.evaluate(n, by_id) if n.args else by_id[n.id] for n in self._inputs]
            inputs = list(map(np.asarray, inputs))
            program = self._at(inputs) if self._patch is None else self._patch.at(inputs)
            if self._program is None or program.A is not self._program.A:
                program.A.eliminate_zeros()
                _require_finite(program)
            elif np.count_nonzero(np.isnan(program.b)):
                _require_finite(program)
            self._program, self._values = program, key
        return self._program

    def _at(self, values: list[Array]) -> Program:
        with COMPILING:
            problem = self._parametric
            if problem is None:
                pairs = zip(self._inputs, values, strict=True)
                problem = self._problem(
                    [cp.Constant(v) if n.args else trees.constant_like(n, v) for n, v in pairs]
                )
            else:
                for twin, value in zip(self._twins, values, strict=True):
                    twin.save_value(value)
            return self._compile(problem)

    def _problem(self, stand_ins: list[Any]) -> cp.Problem:
        roots = trees.substitute(self._roots, zip(self._inputs, stand_ins, strict=True))
        objective, *constraints = trees.rewrite(roots, _with_scalars_kept, {})
        # The zero terms keep every variable in the problem, even one that nothing mentions.
        anchors = [0 * cp.sum(copy) for copy in self._copies]
        with warnings.catch_warnings(action="ignore"):
            return cp.Problem(cp.Minimize(sum(anchors, objective)), constraints)

    def _compile(self, problem: cp.Problem) -> Program:
        try:
            with warnings.catch_warnings(action="ignore"):
                options = {"use_quad_obj": _compiles_as_quadratic(problem.objective.expr)}
                data, _, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts=options)
        except (ValueError, NotImplementedError, cp.DCPError, cp.SolverError) as error:
            cause = " ".join(str(error).split()) or _UNSAID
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
        program, stuffed = without_rounding(program.placed(columns, width)), data["param_prob"]
        is_plain = {p.id for p in stuffed.parameters} == {twin.id for twin in self._twins}
        is_plain = is_plain and program.b.size > 0 and not self._roots[0].parameters()
        if problem is self._parametric and is_plain:
            self._patch = _Patch(program, stuffed, columns, self._twins)
        return program


class _Patch:
    """The constraints as a linear map of the Parameters. It takes a tenth of CVXPY's time."""

    def __init__(
        self, program: Program, stuffed: Any, columns: Indices, twins: list[cp.Parameter]
    ) -> None:
        self._program = program
        # The map has a row for each entry of [−A | b], by columns, and a last column for constants.
        tensor = sp.coo_array(stuffed.A)
        column, row = np.divmod(tensor.row.astype(np.int64), program.b.size)
        self._order = np.argsort([stuffed.param_id_to_col[twin.id] for twin in twins]).tolist()
        in_b, count = column == program.width, tensor.shape[1]
        self._b = row[in_b], tensor.col[in_b], tensor.data[in_b]
        self._moves_A = bool((tensor.col[~in_b] < count - 1).any())
        places = row[~in_b] * program.width + columns[column[~in_b]]
        places, slot = np.unique(places, return_inverse=True)
        self._A = sp.csr_array(
            (-tensor.data[~in_b], (slot, tensor.col[~in_b])), (places.size, count)
        )
        rows, self._indices = np.divmod(places, program.width)
        self._starts = np.searchsorted(rows, np.arange(program.b.size + 1))

    def at(self, values: list[Array]) -> Program:
        flat = np.concatenate([values[i].ravel("F") for i in self._order] + [_ONE])
        rows, columns, factors = self._b  # SciPy's product would take longer than a small step
        b = np.bincount(rows, factors * flat[columns], self._program.b.size).astype(
            float, copy=False
        )
        if not self._moves_A:
            return self._program.with_limits(b)
        entries = self._A @ flat, self._indices, self._starts
        A = sp.csr_array(entries, self._program.A.shape, copy=True)
        return without_rounding(replace(self._program, A=A, b=b))


def _require_finite(program: Program) -> None:
    coefficients = [program.A.data, program.q, program.q if program.P is None else program.P.data]
    if np.isnan(program.b).any() or not np.isfinite(np.concatenate(coefficients)).all():
        raise DeclarationError(
            "The declaration has a coefficient that is NaN or infinite. "
            "Check its data and Parameters. Only a limit, as in x <= inf, may be infinite."
        )


def _with_scalars_kept(node: Any, parts: list[Any]) -> Any:
    """CVXPY compiles a sum of squares to shape (1,), which a logarithm around it then refuses."""
    if isinstance(node, Elementwise) and not node.shape:
        parts = [part if part.is_affine() else cp.sum(part) for part in parts]
    return trees.rebuilt(node, parts)


def _compiles_as_quadratic(objective: cp.Expression) -> bool:
    """CVXPY takes a square for a quadratic even under a logarithm.

    And it then forgets to compile the argument of a quadratic form, which a running sum needs.
    """
    atoms = trees.outermost_atoms(objective)
    inside = trees.walk(part for atom in atoms for part in atom.args)
    in_forms = trees.walk(atom.args[0] for atom in atoms if isinstance(atom, cp.QuadForm))
    return not (
        any(isinstance(node, cp.quad_over_lin | cp.QuadForm) for node in inside)
        or any(isinstance(node, cp.cumsum) or not node.is_affine() for node in in_forms)
    )


def _inputs_of(roots: list[Any]) -> list[Any]:
    """The Parameters, and each nonlinear function of them alone.

    CVXPY would compile t**3 as a convex function, with its domain t >= 0, and not as a number.
    """

    def is_input(node: Any) -> bool:
        is_number = isinstance(node, cp.Expression) and node.is_constant()
        return is_number and not isinstance(node, AffAtom) and bool(node.parameters())

    nodes = trees.walk(roots, lambda node: [] if is_input(node) else trees.parts_of(node))
    return list(filter(is_input, nodes))


def _twin(parameter: cp.Expression) -> cp.Parameter:
    """A private Parameter with the attributes that decide convexity."""
    signs = {"nonneg": parameter.is_nonneg(), "nonpos": parameter.is_nonpos()}
    return cp.Parameter(parameter.shape, **{name: True for name, has in signs.items() if has})


def _with_sign(variable: cp.Variable, copy: cp.Expression) -> cp.Expression:
    if variable.is_nonneg():
        return nonneg_wrap(copy)
    return nonpos_wrap(copy) if variable.is_nonpos() else copy
