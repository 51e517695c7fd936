"""Every example and solution runs. tests/test_lessons.py has the lessons."""

import os
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
SCRIPTS = sorted(set(EXAMPLES.rglob("*.py")) - set(EXAMPLES.glob("lesson_*.py")))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a script in an empty folder, and returns what it printed."""
    if data := os.environ.get("OLCVX_DATA"):
        monkeypatch.setenv("OLCVX_DATA", str(Path(data).resolve()))
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(script):
        monkeypatch.setattr("sys.argv", [str(script)])
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as stop:
            assert not stop.code
        return capsys.readouterr().out

    yield run
    plt.close("all")


@pytest.mark.parametrize(
    "script",
    SCRIPTS,
    ids=lambda script: script.relative_to(EXAMPLES).as_posix(),
)
def test_the_example_or_solution_runs(script, run):
    if (printed := run(script)).startswith("Skipped") and not os.environ.get("OLCVX_DATA"):
        pytest.skip("the public data sets are absent: set OLCVX_DATA to their folder")
    assert printed.strip() and not printed.startswith("Skipped")


@pytest.mark.parametrize(
    "script",
    [script for script in SCRIPTS if b"OLCVX_DATA" in script.read_bytes()],
    ids=lambda script: script.stem,
)
def test_an_example_says_how_to_get_its_data(script, run, monkeypatch):
    monkeypatch.delenv("OLCVX_DATA", raising=False)
    printed = run(script)
    assert printed.startswith("Skipped") and "OLCVX_DATA" in printed
