"""Compiling and its cache, as new processes meet them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import olcvx

# The kernel alone, without the time that importing CVXPY takes.
SUM = """
import numpy as np
from olcvx.kernel.compiling import entry
from olcvx.kernel.vectors import dot

@entry
def square(x):
    return dot(x, x)

print(square(np.arange(3.0)))
"""
EVERY_METHOD = """
import cvxpy as cp, numpy as np, olcvx as ol
x, X = cp.Variable(3), cp.Variable((2, 2), PSD=True)
for K, R in [
    (ol.simplex(3), ol.entropy),
    (ol.ActionSet(x, [cp.sum(x) == 1, x[0] + x[1] <= 0.5]), ol.entropy),
    (ol.ActionSet(x, [cp.norm(x, 3) <= 1, cp.norm(x[1:]) <= x[0]]), ol.euclidean),
    (ol.ActionSet(X, [cp.trace(X) <= 1, X[0, 1] >= 0.1]), -cp.log_det(X)),
]:
    geometry, cost = ol.Geometry(K, R), np.arange(K.x.size).reshape(K.x.shape)
    exact = ol.Geometry(K, R, "SCS").argmin(cost)
    print(np.abs(geometry.argmin(cost) - exact).max() < 1e-6, "conic" in geometry.explain())
"""


@pytest.fixture
def installed(tmp_path):
    """A folder with a copy of the kernel, and a script that uses it."""
    kernel, no_bytecode = (
        Path(olcvx.__file__).parent / "kernel",
        shutil.ignore_patterns("__pycache__"),
    )
    shutil.copytree(kernel, tmp_path / "olcvx" / "kernel", ignore=no_bytecode)
    (tmp_path / "olcvx" / "__init__.py").touch()
    (tmp_path / "script.py").write_text(SUM)
    return tmp_path


def start(folder, cache="cache", **variables):
    variables = {"NUMBA_CACHE_DIR": str(folder / cache), "NUMBA_DISABLE_JIT": "0"} | variables
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "script.py"], cwd=folder, env=environment, **pipes)


def test_of_two_processes_one_compiles_and_an_edit_is_never_missed(installed):
    before = set((installed / "olcvx").rglob("*"))
    results = [process.communicate() for process in [start(installed), start(installed)]]
    assert [out for out, _ in results] == ["5.0\n"] * 2
    (line,) = "".join(said for _, said in results).splitlines()
    assert "compiling" in line and set((installed / "olcvx").rglob("*")) == before

    vectors = installed / "olcvx" / "kernel" / "vectors.py"
    times = vectors.stat().st_atime_ns, vectors.stat().st_mtime_ns
    vectors.write_text(vectors.read_text().replace("left[i] * right[i]", "left[i] + right[i]"))
    os.utime(vectors, ns=times)
    assert start(installed).communicate()[0] == "6.0\n"

    for file in (installed / "cache").rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert start(installed).communicate()[0] == "6.0\n"


def test_it_runs_where_no_cache_can_be_written(installed):
    out, said = start(installed, cache="script.py/cache").communicate()
    assert out == "5.0\n" and "NUMBA_CACHE_DIR" in said


@pytest.mark.parametrize(
    ("script", "variables", "expected"),
    [("import olcvx", {}, ""), (EVERY_METHOD, {"NUMBA_DISABLE_JIT": "1"}, "True False\n" * 4)],
    ids=["import", "plain Python"],
)
def test_nothing_is_compiled(tmp_path, script, variables, expected):
    (tmp_path / "script.py").write_text(script)
    path = str(Path(olcvx.__file__).parents[1])
    assert start(tmp_path, PYTHONPATH=path, **variables).communicate() == (expected, "")
    assert not (tmp_path / "cache").exists()
