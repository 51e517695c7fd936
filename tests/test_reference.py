"""The docstrings are the reference, so each public name needs a whole one."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import olcvx as ol

pytest.importorskip("sphinx")
ROOT = Path(__file__).parents[1]
reference = runpy.run_path(str(ROOT / "docs" / "site" / "reference.py"))
PUBLIC = reference["PUBLIC"]

# Users receive these or derive from them, and do not call them.
NOT_CALLED = {"Comparison", "Loss", "Route", "Run", "State", "games.Average", "games.Game"}
NOT_CALLED |= {"bounds.Audit", "bounds.Constant", "bounds.Constants", "bounds.Guarantee"}
NOT_CALLED |= {name for name, thing in PUBLIC.items() if thing.__module__ == "olcvx.errors"}
NEVER_RAISE = {"Objective", "before_acting"}


def section(doc, title):
    found = re.search(rf"(?m)^{title}:\n((?:    .*\n?)+)", doc)
    return found[1] if found else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_its_parameters_result_errors_and_an_example(name):
    thing = PUBLIC[name]
    doc = inspect.cleandoc(thing.__doc__ or "")
    assert ">>> " in doc
    if name in NOT_CALLED:
        return
    described = re.findall(r"(?m)^    \**(\w+):", section(doc, "Args"))
    assert sorted(described) == sorted(inspect.signature(thing).parameters)
    assert inspect.isclass(thing) or section(doc, "Returns")
    assert name in NEVER_RAISE or section(doc, "Raises")


@pytest.mark.parametrize("name", [n for n, t in PUBLIC.items() if hasattr(t, "next_action")])
def test_a_learner_has_predict_and_update_at_the_head_of_its_page(name):
    assert reference["members_of"](PUBLIC[name])[:2] == ["predict", "update"]


def test_a_hook_is_listed_only_where_it_is_introduced():
    members_of = reference["members_of"]
    assert {"next_action", "save"} <= set(members_of(ol.Learner))
    assert "advance" in members_of(ol.Regularized)
    assert not {"advance", "next_action", "save"} & set(members_of(ol.RFTL))


def test_each_name_that_a_guide_gives_as_olcvx_s_has_a_page_to_link_to():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    targets = {reference["target_of"](code) for code in re.findall(r"`(ol\.[\w.]+)[`(]", text)}
    modules = {f"olcvx.{name}" for name in ol.__all__ if name not in PUBLIC}
    assert len(targets) > 10
    assert not targets - modules - {f"olcvx.{name}" for name in PUBLIC} - {"olcvx.__version__"}
    assert reference["target_of"]("run.bound") == "olcvx.Run.bound"
