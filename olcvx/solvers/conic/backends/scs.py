"""SCS, a first-order solver."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array
from olcvx._util.quiet import quiet
from olcvx.expressions.program import KINDS
from olcvx.solvers.conic.backends.base import Answer, Backend, Verdict, by_column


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
        data = {"A": by_column(self.program.A[order]), "b": self.program.b[order]}
        return (
            np.argsort(order),
            data,
            sizes | {"q": cones["soc"], "s": cones["psd"], "p": cones["p3d"]},
        )

    def solve(self, P: sp.csc_array, q: Array, options: dict[str, Any]) -> Answer:
        import scs

        back, data, cones = self._data
        options = options | {"linear_solver": "qdldl"}  # the default, MKL, is slow to set up
        with quiet():
            found = scs.solve(
                data | {"P": P, "c": q}, cones, verbose=False, eps_infeas=1e-10, **options
            )
        if found["info"]["status_val"] == scs.SIGINT:
            raise KeyboardInterrupt  # SCS catches Ctrl-C itself
        verdicts: dict[int, Verdict] = {1: "point", 2: "point", -1: "unbounded", -2: "empty"}
        verdict = verdicts.get(found["info"]["status_val"], "failed")
        return Answer(
            verdict, found["info"]["status"], found["x"], found["s"][back], found["y"][back]
        )
