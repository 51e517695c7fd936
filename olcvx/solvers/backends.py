"""Call conic solvers on a `Program`, each in its own conventions.

Every call builds a new workspace. A reused one keeps its old scaling, which makes Clarabel call
bounded problems unbounded as costs grow, and makes an answer depend on the steps before it.
"""

import warnings
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx.errors import DeclarationError
from olcvx.layout import Array, Indices
from olcvx.solvers.program import KINDS, Program, cone_size, intersect

Verdict = Literal["point", "empty", "unbounded", "failed"]


class Answer(NamedTuple):
    """What a solver claims: Az + slack = b, and Pz + q + Aᵀ·dual = 0."""

    verdict: Verdict
    status: str
    z: Array
    slack: Array
    dual: Array
    epigraph: tuple[Array, float] | None = None
    """Where a cone stood in for the quadratic: what its multiplier gives for Pz, and its gap."""


class Backend:
    """One solver and one set of constraints. `attempts` are its settings, in the order to try."""

    name: str
    cones: tuple[str, ...] = KINDS
    attempts: tuple[dict[str, Any], ...]

    def __init__(self, program: Program) -> None:
        self.program = program

    def solve(self, P: sp.csc_array, q: Array, options: dict[str, Any]) -> Answer:
        """Minimize ½ zᵀPz + q·z, given the upper triangle of P."""
        raise NotImplementedError


def _clarabel_tolerances(tolerance: float) -> dict[str, Any]:
    return dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tolerance)


class Clarabel(Backend):
    name = "CLARABEL"

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        cones = program.cones
        # On a curved cone the error in z is the root of the gap. Few rows make more digits cheap.
        is_small = bool(program.curved_kinds) and program.b.size <= 64
        quick = {
            # Refining each linear solve takes a third of the time. Only a long cone needs it.
            "iterative_refinement_enable": max(cones["soc"], default=0) > 4,
            "iterative_refinement_max_iter": 1,
            # Shorter steps stay nearer the central path, where a curved cone's errors are smaller.
            "max_step_fraction": 0.9 if is_small or cones["exp"] or cones["p3d"] else 0.99,
            "tol_ktratio": 1e-10,
        }
        # With both these cones, as in log_det, the last digit takes a third of the iterations.
        tolerance = 1e-14 if is_small else 1e-11 if cones["psd"] and cones["exp"] else 1e-12
        # A split semidefinite cone is faster, but its multipliers are less exact.
        whole = {"chordal_decomposition_enable": False}
        careful = whole | {"max_step_fraction": 0.9, "min_switch_step_length": 1e-3}
        unscaled = whole | {"max_step_fraction": 0.7, "equilibrate_enable": False}
        self.attempts = (
            _clarabel_tolerances(tolerance) | quick,
            _clarabel_tolerances(1e-11) | careful,
            _clarabel_tolerances(1e-12) | whole | {"tol_infeas_rel": 1e-14},
            _clarabel_tolerances(1e-10) | unscaled,
            _clarabel_tolerances(1e-8) | whole,
        )

    @cached_property
    def _data(self) -> tuple[sp.csc_array, Array, list[Any]]:
        make: dict[str, Callable[[Any], Any]] = {
            "zero": clarabel.ZeroConeT,
            "nonneg": clarabel.NonnegativeConeT,
            "soc": clarabel.SecondOrderConeT,
            "psd": clarabel.PSDTriangleConeT,
            "exp": lambda _: clarabel.ExponentialConeT(),
            "p3d": clarabel.PowerConeT,
            "pnd": lambda exponents: clarabel.GenPowerConeT(exponents, 1),
        }
        cones = [make[kind](cone) for kind in KINDS for cone in self.program.cones[kind] if cone]
        return _by_column(self.program.A), self.program.b, cones

    def solve(self, P: sp.csc_array, q: Array, options: dict[str, Any]) -> Answer:
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        for name, value in options.items():
            setattr(settings, name, value)
        try:
            found = clarabel.DefaultSolver(P, q, *self._data, settings).solve()
        except BaseException as error:
            # A failed eigendecomposition is a Rust panic, whose class cannot be imported.
            if type(error).__name__ != "PanicException":
                raise
            return Answer("failed", str(error), q, q, q)
        status = str(found.status)
        verdict: Verdict = "point"
        if "Infeasible" in status:
            verdict = "empty" if "Primal" in status else "unbounded"
        return Answer(verdict, status, np.array(found.x), np.array(found.s), np.array(found.z))


class Scs(Backend):
    name = "SCS"
    cones = KINDS[:-1]
    attempts = (
        {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 5_000, "scale": 1.0},
        {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 10_000},
        {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 50_000, "acceleration_lookback": 0},
        {"eps_abs": 1e-8, "eps_rel": 1e-8, "max_iters": 50_000, "normalize": False, "scale": 1.0},
    )

    @cached_property
    def _data(self) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        cones = self.program.cones
        order = np.arange(self.program.b.size)
        start = self.program.rows["psd"].start
        for side in cones["psd"]:
            # SCS lists a triangle by rows where Clarabel lists it by columns.
            i, j = np.triu_indices(side)
            order[start : start + i.size] = start + j * (j + 1) // 2 + i
            start += i.size
        sizes = {"z": sum(cones["zero"]), "l": sum(cones["nonneg"]), "ep": len(cones["exp"])}
        data = {"A": _by_column(self.program.A[order]), "b": self.program.b[order]}
        return (
            np.argsort(order),
            data,
            sizes | {"q": cones["soc"], "s": cones["psd"], "p": cones["p3d"]},
        )

    def solve(self, P: sp.csc_array, q: Array, options: dict[str, Any]) -> Answer:
        import scs

        back, data, cones = self._data
        if hasattr(scs, "LinearSolver"):  # from 3.3 on the default is MKL, which is slow to set up
            options = options | {"linear_solver": "qdldl"}
        found = scs.solve(
            data | {"P": P, "c": q}, cones, verbose=False, eps_infeas=1e-10, **options
        )
        verdicts: dict[int, Verdict] = {1: "point", 2: "point", -1: "unbounded", -2: "empty"}
        verdict = verdicts.get(found["info"]["status_val"], "failed")
        return Answer(
            verdict, found["info"]["status"], found["x"], found["s"][back], found["y"][back]
        )


class _Lifted(NamedTuple):
    """ECOS takes no quadratic, so a last column t with size·t ≥ ‖Uz‖² = zᵀPz stands in for it."""

    P: sp.csc_array
    U: sp.csr_array
    data: dict[str, Any]
    offset: Array
    """What each unit of size adds to ECOS's h."""
    place: Indices
    """ECOS's row for each of the program's, and then for each of the added cone's."""


class Ecos(Backend):
    name = "ECOS"
    cones = ("zero", "nonneg", "soc", "exp")
    attempts = tuple(
        dict.fromkeys(["abstol", "reltol", "feastol"], tolerance) | {"max_iters": 300}
        for tolerance in (1e-12, 1e-10, 1e-8)
    )
    _lifted: _Lifted | None = None

    def solve(self, P: sp.csc_array, q: Array, options: dict[str, Any]) -> Answer:
        if self._lifted is None or self._lifted.P is not P:
            self._lifted = self._lift(P)
        U, size = self._lifted.U, 1.0
        answer = self._solve_at(self._lifted, size, q, options)
        if not U.nnz:
            return answer
        # The cone that stands in for a large ‖Uz‖² is accurate only if it is told how large.
        for guess in (np.abs(q).max() / abs(U).max(), np.abs(self.program.b).max()):
            is_solved = "optimal" in answer.status.lower()
            wanted = max(np.linalg.norm(U @ answer.z) if is_solved else guess, 1)
            if not size / 10 < wanted < 10 * size:
                size = wanted
                answer = self._solve_at(self._lifted, size, q, options)
        return answer

    def _solve_at(self, lifted: _Lifted, size: float, q: Array, options: dict[str, Any]) -> Answer:
        import ecos

        h = lifted.data["h"] + size * lifted.offset
        found = ecos.solve(np.r_[q, size / 2], **lifted.data | {"h": h}, verbose=False, **options)
        verdicts: dict[int, Verdict] = {1: "empty", 11: "empty", 2: "unbounded", 12: "unbounded"}
        verdict = verdicts.get(found["info"]["exitFlag"], "point")
        ends = [self.program.b.size]
        slack, own_slack = np.split(np.r_[0 * found["y"], found["s"]][lifted.place], ends)
        dual, own_dual = np.split(np.r_[found["y"], found["z"]][lifted.place], ends)
        claims = -2 * own_dual[2:] @ lifted.U, abs(own_slack @ own_dual)
        return Answer(verdict, found["info"]["infostring"], found["x"][:-1], slack, dual, claims)

    def _lift(self, P: sp.csc_array) -> _Lifted:
        width, U = self.program.width, _square_root(P)
        t = sp.csr_array([[-1.0]])
        rows = sp.block_array([[None, t], [None, t], [-2 * U, None]], format="csr")
        count = rows.shape[0]
        cone = Program(
            rows, np.zeros(count), {"soc" if U.nnz else "nonneg": [count]}, np.zeros(width + 1)
        )
        whole, owners = intersect([self.program.placed(np.arange(width), width + 1), cone])
        offset = np.zeros(whole.b.size)
        offset[np.flatnonzero(owners)[:2]] = (1, -1) if U.nnz else 0
        # ECOS swaps the last two entries of each exponential cone.
        order = np.arange(whole.b.size)
        order[whole.rows["exp"]] = order[whole.rows["exp"]].reshape(-1, 3)[:, [0, 2, 1]].ravel()
        equal, conic = np.split(order, [whole.rows["zero"].stop])
        cones = whole.cones
        data = {
            "G": sp.csc_matrix(_by_column(whole.A[conic])),
            "h": whole.b[conic],
            "dims": {"l": sum(cones["nonneg"]), "q": cones["soc"], "e": len(cones["exp"])},
        }
        if equal.size:
            data |= {"A": sp.csc_matrix(_by_column(whole.A[equal])), "b": whole.b[equal]}
        return _Lifted(P, U, data, offset[conic], order[np.argsort(owners, kind="stable")])


class ThroughCvxpy(Backend):
    """Any other solver that CVXPY has, at the price of CVXPY's overhead in each step."""

    attempts = ({},)

    def solve(self, P: sp.csc_array, q: Array, options: dict[str, Any]) -> Answer:
        z = cp.Variable(q.size)
        slack = cp.Variable(self.program.b.size)
        # The multiplier of this link is the dual of every cone, in the program's own row order.
        link = self.program.A @ z + slack == self.program.b
        rules, start = [link], 0
        for kind in KINDS:
            for cone in filter(None, self.program.cones[kind]):
                rows = slack[start : start + cone_size(kind, cone)]
                rules.append(_cone_constraint(kind, cone, rows))
                start += rows.size
        full = P + sp.triu(P, 1).T
        objective = q @ z + (cp.quad_form(z, cp.psd_wrap(full)) / 2 if P.nnz else 0)
        problem = cp.Problem(cp.Minimize(objective), rules)
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(solver=self.name, **_TIGHT_OPTIONS.get(self.name, {}))
        except cp.SolverError as error:
            return Answer("failed", str(error), q, q, q)
        if z.value is not None and link.dual_value is not None:
            return Answer("point", problem.status, z.value, slack.value, link.dual_value)
        verdicts: dict[str, Verdict] = {cp.INFEASIBLE: "empty", cp.UNBOUNDED: "unbounded"}
        return Answer(verdicts.get(problem.status, "failed"), problem.status, 0 * q, q, q)


_TIGHT_OPTIONS = {"OSQP": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 200_000}}


def _cone_constraint(kind: str, cone: Any, s: cp.Expression) -> cp.Constraint:
    if kind == "psd":
        j, i = np.tril_indices(cone)
        place = np.zeros((cone, cone), dtype=int)
        place[i, j] = place[j, i] = np.arange(i.size)
        return cp.multiply(np.where(np.eye(cone), 1, 0.5**0.5), s[place]) >> 0
    make: dict[str, Callable[[], cp.Constraint]] = {
        "zero": lambda: s == 0,
        "nonneg": lambda: s >= 0,
        "soc": lambda: cp.SOC(s[0], s[1:]),
        "exp": lambda: cp.ExpCone(s[0], s[1], s[2]),
        "p3d": lambda: cp.PowCone3D(s[0], s[1], s[2], cone),
        "pnd": lambda: cp.PowConeND(s[:-1], s[-1], np.array(cone)),
    }
    return make[kind]()


def _by_column(A: sp.csr_array) -> sp.csc_array:
    matrix = sp.csc_array(A)
    matrix.sort_indices()
    return matrix


def _square_root(P: sp.csc_array) -> sp.csr_array:
    """A matrix U with zᵀPz = ‖Uz‖², given the upper triangle of P."""
    identity = sp.eye_array(P.shape[0], format="csr")
    off = sp.coo_array(sp.triu(P, 1))
    coupled = np.union1d(off.row, off.col)
    alone = np.setdiff1d(np.flatnonzero(P.diagonal()), coupled)
    values, vectors = np.linalg.eigh(P[coupled][:, coupled].toarray(), UPLO="U")
    used = values > 1e-14 * values.max(initial=0)
    U = sp.vstack([identity[alone], sp.csr_array(vectors[:, used].T) @ identity[coupled]])
    return sp.csr_array(sp.diags_array(np.sqrt(np.r_[P.diagonal()[alone], values[used]])) @ U)


@cache
def backend_named(solver: str) -> type[Backend]:
    name = solver.upper()
    # CVXPY's own search imports every solver that it knows, so the usual two skip it.
    if name not in ("CLARABEL", "SCS") and name not in cp.installed_solvers():
        raise DeclarationError(
            f"The solver {solver!r} is not installed. Choose from {cp.installed_solvers()}, "
            "or leave solver= out."
        )
    for backend in (Clarabel, Scs, Ecos):
        if backend.name == name:
            return backend
    return type(name, (ThroughCvxpy,), {"name": name, "cones": _cones_of(name)})


def _cones_of(name: str) -> tuple[str, ...]:
    """Ask CVXPY which cones it can hand to this solver."""
    s, cones = cp.Variable(3), []
    for kind, cone in [("soc", 3), ("psd", 2), ("exp", 3), ("p3d", 0.5), ("pnd", [0.5, 0.5])]:
        try:
            cp.Problem(cp.Minimize(0), [_cone_constraint(kind, cone, s)]).get_problem_data(name)
        except cp.SolverError:
            continue
        cones.append(kind)
    return ("zero", "nonneg", *cones)
