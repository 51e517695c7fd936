"""A step as a plain CVXPY problem: the user's own atoms, on private variables of size near 1."""

import warnings
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nsd_wrap, symmetric_wrap
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.quad_form import QuadForm

from olcvx._util.arrays import Array, Indices, Mask
from olcvx._util.quiet import quiet
from olcvx.expressions import trees
from olcvx.expressions.compiler import COMPILING
from olcvx.expressions.verbatim.graph import (
    Evaluation,
    Node,
    largest_terms,
    matrix_units,
    needed_by,
)
from olcvx.expressions.verbatim.values import dense, value_of

# Units are powers of this, so that most are 1.
_BASE = 16.0
# A limit this many times farther than the point can reach is left out, as it would stall a solver.
_FAR = 1e7
# An interior-point method takes time in the sixth power of a matrix's side, so SCS takes over.
_LARGE_MATRIX = 1_000
# Fill-in can make a solve take hours. One that is stopped decides nothing, unless it refutes.
_SECONDS = 30.0
# A problem with more variables gets one attempt.
_LARGE = 10_000
_LOGARITHMS = (cp.log, cp.log_det)
_CLARABEL = {"solver": cp.CLARABEL, "time_limit": _SECONDS}
_CLARABEL |= dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
_ATTEMPTS = [_CLARABEL, _CLARABEL | {"max_step_fraction": 0.8, "equilibrate_enable": False}]
_SCS = {"solver": cp.SCS, "eps": 1e-9, "max_iters": 20_000, "time_limit_secs": _SECONDS}


class Rival(NamedTuple):
    """The solver's point, and how far its objective lies below that at the start."""

    point: Array
    gain: float
    doubt: float
    """How much of the gain may come from breaking the constraints a little."""
    is_accurate: bool


class PlainProblem:
    """Moves from an evaluated point, with a variable for each curved atom in these terms or K."""

    def __init__(self, at: Evaluation, terms: list[Node], held: Mask | None) -> None:
        self._at, graph = at, at.graph
        self._entries = Evaluation(graph, at.point, at.reach, is_straight=True).entries
        curved = needed_by([*graph.sides, *terms])
        twins = [_AtUnitScale(at, node) for node in curved]
        self._columns = np.concatenate([graph.point_index, *(n.index.ravel("F") for n in curved)])
        self._units = np.concatenate([at.reach, *(twin.unit.ravel("F") for twin in twins)])
        self._moves = cp.Variable(self._columns.size)
        self._slopes = sp.csr_array(at.slopes[:, self._columns] * self._units)
        self._rules: list[Any] = []
        if held is not None:
            self._rules.append(self._moves[np.flatnonzero(held)] == 0)
        for node, twin in zip(curved, twins, strict=True):
            parts = [self._affine(node.inputs[i].index, twin.scales[i]) for i in node.varying]
            if isinstance(node.atom, cp.perspective):  # CVXPY takes its arguments for variables
                given, parts = parts, [cp.Variable(part.shape) for part in parts]
                self._rules += [new == old for new, old in zip(parts, given, strict=True)]
            excess = twin.on(parts) - self._affine(node.index, twin.unit)
            self._rules.append(node.sense * excess <= 0 if node.sense else excess == 0)
        self._add_comparisons()
        matrices = [n.inputs[0].index for n in curved if not isinstance(n.atom, Elementwise)]
        for cone, kind, sides in graph.rules:
            if kind == "cone":
                sizes = [at.sizes[s.index] + np.abs(self._entries[s.index]) for s in sides]
                unit = max(size.max() for size in sizes) or 1.0
                if isinstance(cone, cp.PSD):
                    unit, matrices = matrix_units(sizes[0]), [*matrices, sides[0].index]
                self._rules.append(cone.copy([self._affine(s.index, unit) for s in sides]))
        is_large = any(index.ndim > 1 and index.size > _LARGE_MATRIX for index in matrices)
        self.attempts = [_SCS] if is_large else [*_ATTEMPTS, _SCS]
        if self._columns.size > _LARGE:
            del self.attempts[1:]

    def _affine(self, index: Indices, unit: Any) -> cp.Expression:
        rows, scale = index.ravel("F"), np.broadcast_to(1 / unit, index.shape).ravel("F")
        slopes = sp.csr_array(self._slopes[rows] * scale[:, None])
        flat = slopes @ self._moves + self._entries[rows] * scale
        return flat if index.ndim == 1 else cp.reshape(flat, index.shape, order="F")

    def _add_comparisons(self) -> None:
        at = self._at
        levels = largest_terms(self._slopes, np.ones(self._units.size), 0, at.graph.size)
        for kind in ("<=", "=="):
            sides = [rule.sides[0].index.ravel() for rule in at.graph.rules if rule.kind == kind]
            rows = np.concatenate([np.zeros(0, np.intp), *sides])
            rows = rows[
                at.is_live[rows] & ~((kind == "<=") & (at.entries[rows] < -_FAR * levels[rows]))
            ]
            if rows.size:
                excess = self._affine(rows, levels[rows])
                self._rules.append(excess <= 0 if kind == "<=" else excess == 0)

    def solve(self, gradient: Array, metric: Array | None, options: dict[str, Any]) -> Rival | None:
        """The least of gradient·move + ½ moveᵀ·metric·move. The gradient is in all the entries."""
        at, cost = self._at, gradient[self._columns] * self._units
        curvature = sp.csr_array((0, 0))
        if metric is not None:
            reach = sp.diags_array(at.reach[: len(metric)])
            matrix = sp.diags_array(metric) if metric.ndim == 1 else metric
            curvature = sp.csr_array(reach @ matrix @ reach)
        size = max(np.abs(cost).max(), 0 if metric is None else abs(curvature).max()) or 1.0
        objective = cost / size @ self._moves
        if metric is not None:
            own = self._moves[: len(metric)]
            objective = objective + cp.quad_form(own, cp.psd_wrap(curvature / size)) / 2
        with (
            COMPILING,
            quiet(),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            problem = cp.Problem(cp.Minimize(objective), self._rules)
            try:
                problem.solve(**options)
            except (cp.SolverError, cp.DCPError, ValueError, NotImplementedError):
                return None
            if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
                return None
            doubt = sum(map(_bought, self._rules))
        point = at.point + at.reach * self._moves.value[: at.point.size]
        used = self._columns[point.size :][cost[point.size :] != 0]
        gain = float(gradient[used] @ at.entries[used] - size * objective.value)
        return Rival(point, gain, size * doubt, problem.status == cp.OPTIMAL)


def _bought(rule: Any) -> float:
    """What the objective gains by the solver's small breach of a constraint, to first order."""
    if not isinstance(rule, cp.constraints.Inequality | cp.constraints.Equality | cp.PSD):
        return 0.0
    return float(np.sum(np.abs(rule.dual_value) * np.nan_to_num(rule.violation(), posinf=0)))


class _AtUnitScale:
    """An atom f, as f(u) / `unit` in terms of u / `scales`. Solvers are accurate only near 1.

    An atom is rescaled only if its own values, at random arguments, show it to be homogeneous.
    """

    def __init__(self, at: Evaluation, node: Node) -> None:
        self._node, self._arguments, atom = node, at.arguments(node), node.atom
        sizes = [
            np.abs(np.nan_to_num(dense(u), posinf=0, neginf=0))
            + (at.sizes[below.index] if i in node.varying else 0)
            for i, (below, u) in enumerate(zip(node.inputs, self._arguments, strict=True))
            if not (i and isinstance(atom, QuadForm))
        ]
        self.scales: list[Any] = [_unit(size.max()) for size in sizes]
        self.unit = np.ones(atom.shape)
        if isinstance(atom, QuadForm):
            self.scales = [_unit(sizes[0])]
            column = sp.diags_array(self.scales[0].ravel())
            self._matrix = column @ self._arguments[1] @ column
            self.unit = self.unit * _unit(abs(self._matrix).max())
            return
        if isinstance(atom, Elementwise):
            common = np.max([np.broadcast_to(sizes[i], atom.shape) for i in node.varying], axis=0)
            is_whole = isinstance(atom, cp.huber) or any(s.shape != atom.shape for s in sizes)
            self.scales = [_unit(common.max() if is_whole else common)] * len(sizes)
        if isinstance(atom, cp.entr | cp.von_neumann_entr):
            self.unit = self.unit * self.scales[0]
        elif type(atom) not in _LOGARITHMS and not self._is_homogeneous():
            self.scales = [np.ones(())] * len(sizes)

    def _is_homogeneous(self) -> bool:
        if all((scale == 1).all() for scale in self.scales):
            return False
        node, rng, ratios = self._node, np.random.default_rng(0), []
        for _ in range(2):
            samples = {i: _sample(node.inputs[i].index.shape, rng) for i in node.varying}
            twin = self._twin([cp.Variable(sample.shape) for sample in samples.values()])
            own = [samples.get(i, part.value) for i, part in enumerate(twin.args)]
            given = [dense(u) * scale for u, scale in zip(own, self.scales, strict=True)]
            with np.errstate(all="ignore"):
                ratios.append(value_of(node.atom, given) / value_of(twin, own))
        if not ((ratios[0] > 0) & (np.abs(ratios[1] / ratios[0] - 1) < 1e-10)).all():
            return False
        self.unit = ratios[0]
        return True

    def _twin(self, parts: list[Any]) -> Any:
        atom, given = self._node.atom, dict(zip(self._node.varying, parts, strict=True))
        pairs = []
        for i, (old, u, scale) in enumerate(
            zip(atom.args, self._arguments, self.scales, strict=True)
        ):
            new = given[i] if i in given else cp.Constant(dense(u) / scale)
            is_symmetric = old.ndim == 2 and old.shape[0] == old.shape[1] and old.is_hermitian()
            keeps = is_symmetric and not isinstance(atom, Elementwise)
            pairs.append((old, symmetric_wrap(new) if keeps else new))
        if isinstance(atom, cp.huber):
            return cp.huber(pairs[0][1], atom.M.value / self.scales[0])
        if isinstance(atom, cp.perspective):
            return trees.freeze(trees.substitute([atom], pairs))[0]
        held = trees.freeze(trees.parts_of(atom)[len(pairs) :])
        return trees.rebuilt(atom, [*(new for _, new in pairs), *held])

    def on(self, parts: list[Any]) -> Any:
        """f / `unit`, given the varying arguments over their scales."""
        atom, logarithm = self._node.atom, np.log(self.scales[0])
        if isinstance(atom, QuadForm):
            wrap = nsd_wrap if self._node.sense < 0 else cp.psd_wrap
            return QuadForm(parts[0], wrap(cp.Constant(self._matrix / self.unit.item())))
        twin = self._twin(parts)
        if type(atom) in _LOGARITHMS:
            return twin + logarithm * (1 if isinstance(atom, cp.log) else parts[0].shape[0])
        if isinstance(atom, cp.entr):
            return twin - cp.multiply(logarithm, parts[0])
        if isinstance(atom, cp.von_neumann_entr):
            return twin - logarithm * cp.trace(parts[0])
        return twin


def _unit(sizes: Any) -> Array:
    sizes = np.where(sizes > 0, sizes, np.max(sizes) or 1.0)
    return np.asarray(_BASE ** np.rint(np.log(sizes) / np.log(_BASE)))


def _sample(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """An argument in any atom's domain: positive, and definite if it is a square matrix."""
    sample = rng.uniform(0.5, 1.5, shape)
    is_square = len(shape) == 2 and shape[0] == shape[1]
    return (sample + sample.T) / shape[0] + 2 * np.eye(shape[0]) if is_square else sample
