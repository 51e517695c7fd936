"""Branch and bound on one program, for one cost after another: HiGHS, or SCIP if it is curved."""

from typing import Any, Literal, NamedTuple

import highspy
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Mask
from olcvx.errors import DeclarationError
from olcvx.expressions.program import CONE_NAMES, Program

_Status = highspy.HighsModelStatus
_HIGHS_OPTIONS = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    "mip_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    # This heuristic takes 10 ms however small the problem is.
    "mip_heuristic_run_feasibility_jump": False,
    # A step's gradient leaves many near ties, where cuts below the root cost more than they prune.
    "mip_allow_cut_separation_at_nodes": False,
}
# These find good points early by solving smaller programs, which pays if a solve may be cut short.
_SUB_MIPS = (
    "mip_heuristic_run_rins",
    "mip_heuristic_run_rens",
    "mip_heuristic_run_root_reduced_cost",
)
_NO_NODE_LIMIT = 2**31 - 1


class Limits(NamedTuple):
    """The most work for one solve."""

    seconds: float = np.inf
    nodes: float = np.inf


class Outcome(NamedTuple):
    """The best point found, if any, and a lower bound on the least cost."""

    status: Literal["ended", "empty", "empty or unbounded"]
    point: Array | None
    floor: float


class Highs:
    """Solves a mixed-integer linear program. Of a curved one it sees the linear rows alone."""

    tolerance = 1e-9

    def __init__(self, program: Program, whole: Mask) -> None:
        count, free = program.rows["nonneg"].stop, np.full(program.width, np.inf)
        A, b = sp.csc_array(program.A[:count]), program.b[:count]
        lp = highspy.HighsLp()
        lp.num_row_, lp.num_col_ = A.shape
        lp.col_cost_, lp.col_lower_, lp.col_upper_ = np.zeros(free.size), -free, free
        lp.row_lower_ = np.where(np.arange(count) < program.rows["zero"].stop, b, -np.inf)
        lp.row_upper_ = b
        lp.a_matrix_.start_, lp.a_matrix_.index_, lp.a_matrix_.value_ = A.indptr, A.indices, A.data
        lp.integrality_ = [highspy.HighsVarType(int(is_whole)) for is_whole in whole]
        self._highs, self._columns = highspy.Highs(), np.arange(free.size, dtype=np.int32)
        for name, value in _HIGHS_OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.passModel(lp)
        self._is_mixed = bool(whole.any())

    def solve(self, cost: Array, limits: Limits) -> Outcome:
        highs = self._highs
        highs.setOptionValue("time_limit", float(limits.seconds))
        highs.setOptionValue("mip_max_nodes", int(min(limits.nodes, _NO_NODE_LIMIT)))
        for name in _SUB_MIPS:
            highs.setOptionValue(name, limits != Limits())
        highs.changeColsCost(cost.size, self._columns, cost)
        highs.clearSolver()  # or the last answer would break this solve's ties
        highs.run()
        status, info = highs.getModelStatus(), highs.getInfo()
        if status == _Status.kInfeasible:
            return Outcome("empty", None, np.inf)
        if status in (_Status.kUnbounded, _Status.kUnboundedOrInfeasible):
            return Outcome("empty or unbounded", None, -np.inf)
        has_point = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        floor = info.objective_function_value if status == _Status.kOptimal else -np.inf
        if self._is_mixed and info.valid and info.mip_node_count >= 0:
            floor = info.mip_dual_bound
        point = np.array(highs.getSolution().col_value) if has_point else None
        return Outcome("ended", point, floor)


class Scip:
    """Solves a mixed-integer program with second-order and exponential cones."""

    # At a tighter one, its LP solver prints that it cannot comply.
    tolerance = 1e-7

    def __init__(self, program: Program, whole: Mask) -> None:
        if others := [kind for kind in program.curved_kinds if kind not in ("soc", "exp")]:
            raise DeclarationError(
                f"No integer solver takes the {CONE_NAMES[others[0]]} cone. Write that part with "
                "linear, quadratic or exponential terms, or make the variables continuous."
            )
        try:
            import pyscipopt as scip
        except ImportError:
            raise DeclarationError(
                "Whole numbers together with a curved constraint or loss need the solver SCIP. "
                "Run: pip install pyscipopt"
            ) from None
        self._model = model = scip.Model()
        model.hideOutput()
        model.setParams(
            {"numerics/feastol": self.tolerance, "constraints/nonlinear/tightenlpfeastol": False}
        )
        self._z = [model.addVar(vtype="I" if is_whole else "C", lb=None) for is_whole in whole]
        A, b, rows = program.A, program.b, program.rows

        def slack(row: int) -> Any:
            entries = range(A.indptr[row], A.indptr[row + 1])
            return b[row] - scip.quicksum(A.data[k] * self._z[A.indices[k]] for k in entries)

        def named(row: int, lowest: float | None = None) -> Any:
            """SCIP recognizes a cone only in plain variables."""
            variable = model.addVar(lb=lowest)
            model.addCons(variable == slack(row))
            return variable

        for row in np.flatnonzero(b[: rows["nonneg"].stop] < np.inf).tolist():
            model.addCons(slack(row) == 0 if row < rows["zero"].stop else slack(row) >= 0)
        row = rows["soc"].start
        for size in program.cones["soc"]:
            squares = scip.quicksum(named(row + k) ** 2 for k in range(1, size))
            model.addCons(scip.sqrt(squares) <= named(row, 0.0))
            row += size
        for row in range(rows["exp"].start, rows["exp"].stop, 3):
            # The cone is y·exp(x / y) ≤ z.
            x, z = named(row), named(row + 2, 0.0)
            y = named(row + 1, 0.0) if A.indptr[row + 2] > A.indptr[row + 1] else b[row + 1]
            model.addCons(x <= y * scip.log(z) - y * scip.log(y))
        self._sum = scip.quicksum

    def solve(self, cost: Array, limits: Limits) -> Outcome:
        model = self._model
        model.freeTransform()
        model.setParams(
            {
                "limits/time": min(limits.seconds, model.infinity()),
                "limits/nodes": int(min(limits.nodes, _NO_NODE_LIMIT)),
                "limits/maxorigsol": 0,  # or earlier answers would break this solve's ties
            }
        )
        model.setObjective(self._sum(cost[j] * self._z[j] for j in np.flatnonzero(cost)))
        model.optimize()
        if (status := model.getStatus()) == "userinterrupt":
            raise KeyboardInterrupt
        if status == "infeasible":
            return Outcome("empty", None, np.inf)
        if status in ("unbounded", "inforunbd"):
            return Outcome("empty or unbounded", None, -np.inf)
        point = np.array([model.getVal(z) for z in self._z]) if model.getNSols() else None
        floor = model.getDualbound()
        return Outcome("ended", point, -np.inf if model.isInfinity(-floor) else floor)
