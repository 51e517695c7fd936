"""Every example runs with no display, and every lesson is also a notebook, and in the docs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = sorted((ROOT / "examples").rglob("*.py"))
LESSONS = sorted((ROOT / "examples").glob("lesson_*.py"))


def run(script, folder):
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    done = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def figure_of(lesson):
    return f"{lesson.stem[:8]}.png"


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_the_example_runs(script, tmp_path):
    done = run(script, tmp_path)
    assert done.stdout.strip()
    if script in LESSONS:
        assert "Warning" not in done.stderr
        assert (tmp_path / figure_of(script)).stat().st_size > 10_000


def test_sioux_falls_says_so_when_its_data_is_absent(tmp_path):
    (tmp_path / "olcvx" / "examples").mkdir(parents=True)
    copy = shutil.copy(ROOT / "examples" / "sioux_falls.py", tmp_path / "olcvx" / "examples")
    assert run(copy, tmp_path).stdout.startswith("Skipped")


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_the_lesson_opens_as_a_notebook_and_is_in_the_docs(lesson):
    cells = pytest.importorskip("jupytext").read(lesson).cells
    assert cells[0].cell_type == cells[-1].cell_type == "markdown"
    assert "## Exercise" in cells[-1].source
    code = [compile(cell.source, lesson.name, "exec") for cell in cells if cell.cell_type == "code"]
    assert len(code) >= 4
    assert not any("__file__" in cell.co_names for cell in code)

    page = (ROOT / "docs" / "lessons.md").read_text(encoding="utf-8")
    assert f"(../examples/{lesson.name})" in page
    assert f"(images/{figure_of(lesson)})" in page
    assert (ROOT / "docs" / "images" / figure_of(lesson)).is_file()
