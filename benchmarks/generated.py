"""The new declarations against C code that CVXPYgen generates for each. It has no pass mark.

    python -m benchmarks.generated [WORD ...]

CVXPYgen is a peer, and needs `pip install cvxpygen` and a C++ compiler. Each build takes about half
a minute. Words choose the declarations whose titles hold them.
"""

import contextlib
import importlib
import io
import sys
import tempfile
from collections.abc import Callable, Iterator

import cvxpy as cp
import numpy as np

from benchmarks.declarations import Case
from benchmarks.general import ROUNDS
from benchmarks.report import heading, line, times
from benchmarks.steps import ETA, costs_for, load_the_kernel, timed, with_olcvx
from benchmarks.unfamiliar import UNFAMILIAR


def built(case: Case, folder: str) -> tuple[cp.Problem, cp.Parameter, Callable]:
    from cvxpygen import cpg

    total = cp.Parameter(case.x.shape, name="total", value=np.zeros(case.x.shape))
    objective = cp.sum(cp.multiply(total, case.x)) + case.R
    problem = cp.Problem(cp.Minimize(objective), case.constraints)
    with contextlib.redirect_stdout(io.StringIO()):
        cpg.generate_code(problem, folder, "OSQP" if problem.is_qp() else "ECOS", prefix=folder)
    return problem, total, importlib.import_module(f"{folder}.cpg_solver").cpg_solve


def with_cvxpygen(case: Case, costs: np.ndarray, folder: str) -> Iterator[np.ndarray]:
    problem, total, solve = built(case, folder)
    for cost in costs:
        solve(problem, updated_params=["total"])
        yield case.x.value
        total.value = total.value + ETA * cost


def main(*words: str) -> None:
    load_the_kernel()
    heading("Declaration", "olcvx", "CVXPYgen", "Faster by", "CVXPYgen's error")
    with tempfile.TemporaryDirectory() as place, contextlib.chdir(place):
        sys.path.insert(0, place)
        for number, (title, build) in enumerate(UNFAMILIAR.items()):
            if words and not any(word in title for word in words):
                continue
            costs = costs_for(build().x.shape, ROUNDS)
            ours, actions = timed(with_olcvx(build(), costs))
            try:
                theirs, found = timed(with_cvxpygen(build(), costs, f"generated{number}"))
            except Exception as error:  # it takes no exponential, power or semidefinite cone
                line(title, f"{ours * 1e6:,.0f}", f"Refused: {error!s:.60}", "", "")
                continue
            apart = np.abs(found - actions).max() / np.ptp(actions)
            figures = f"{ours * 1e6:,.0f}", f"{theirs * 1e6:,.0f}", times(theirs / ours)
            line(title, *figures, f"{apart:.0e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
