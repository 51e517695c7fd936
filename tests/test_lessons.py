"""What each lesson says of its own K and R is true, and it follows a student's changes to them."""

import re
import runpy
import warnings
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

ROOT = Path(__file__).resolve().parents[1]
LESSONS = sorted((ROOT / "examples").glob("lesson_*.py"))
each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)

CAPPED = "K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x[0] <= 0.5])"
# A lesson's number, and the lines that a student puts in place of the first that start alike.
CHANGES = [
    (1, ["x = cp.Variable(3)", "K = ol.ActionSet(x, [cp.norm1(x) <= 1])"]),
    (2, ["x = cp.Variable(3)", CAPPED, "R = -cp.sum(cp.entr(x))"]),
    (3, ["x = cp.Variable(4)", CAPPED, "R = ol.entropy"]),
    (4, [CAPPED, "R = -cp.sum(cp.sqrt(K.x))"]),  # its first exercise
    (5, ["K = ol.simplex(3)", "R = ol.tsallis"]),
    (6, ["K = ol.box(0.1, np.ones(4))", "R = ol.entropy"]),
    (9, ["R = -cp.sum(cp.entr(K.x))"]),
    (10, [CAPPED, "R = ol.euclidean"]),
    (11, ["K = ol.ball(3)", "R = ol.euclidean"]),
    (12, ["K = ol.box(0, np.ones(2))"]),
    (15, ["K = ol.ball(3)", "R = ol.euclidean"]),
]


def claims_01(found):
    for run in found.runs.values():
        assert run.regret == pytest.approx(np.sum(run.losses / found.t), abs=1e-5)


def claims_02(found):
    past = np.cumsum(found.costs) - found.costs
    assert_allclose(found.rftl.actions, np.clip(-found.eta * past, -1, 1), atol=1e-6)
    assert found.rftl.bound <= np.sqrt(2 * found.T)


def claims_03(found):
    assert_allclose(found.descent.actions, found.by_hand, atol=1e-6)
    inside = np.cumprod(np.linalg.norm(found.by_hand, axis=1) < 1 - 1e-9).sum() + 1
    assert_allclose(found.leader.actions[:inside], found.by_hand[:inside], atol=1e-6)
    legend = found.right.get_legend().get_window_extent()
    for line in found.right.lines:
        assert not legend.count_contains(line.get_transform().transform(line.get_xydata()))


def claims_04(found):
    past = np.cumsum(found.costs, axis=0) - found.costs
    assert_allclose(found.run.actions, softmax(-found.eta * past, axis=1), atol=1e-6)
    assert np.isclose(found.D, np.log(3)) and found.lam <= np.max(found.costs**2) + 1e-6


def claims_05(found):
    w, y = found.w, found.y
    assert found.yours.divergence(w, y) == pytest.approx(np.sum(w * np.log(w / y) - w + y))


def claims_06(found):
    eta, push, across = found.eta, found.push, found.across
    steps = found.greedy.actions[4] - eta * across, -eta * (4 * push + across)
    for run, y in zip((found.greedy, found.lazy), steps, strict=True):
        assert np.linalg.norm(y) > 1.4
        assert_allclose(run.actions[5], y / np.linalg.norm(y), atol=1e-6)


def claims_09(found):
    assert found.difference < 1e-6 and found.run.best_loss == pytest.approx(found.shortest)
    assert found.run.audit().diameter == pytest.approx(np.log(found.N) / 0.4, rel=1e-4)


def claims_10(found):
    assert_allclose([found.game.x, found.game.y], [found.equilibrium] * 2, atol=0.03)
    assert found.late > 1.5 * found.early
    assert "equilibrium" in [text.get_text() for text in found.left.get_legend().get_texts()]


def claims_11(found):
    assert 4 < found.regrets[-1].mean() / found.regrets[0].mean() < 16  # √64 is 8
    assert found.seen["one number"].regret > 10 * found.seen["the whole loss"].regret
    assert found.behind["Tracking"] < found.behind["RFTL"] / 5


def claims_12(found):
    fast, slow = found.runs.values()
    assert fast.regret < slow.regret / 3


def claims_13(found):
    assert found.runs["AdaGrad"].regret < found.runs["GradientDescent"].regret


def claims_14(found):
    assert np.log(found.returns).sum(axis=0).max() < 1e-9 < -found.newton.total_loss
    assert found.newton.regret < found.runs["RFTL"].regret


def claims_15(found):
    bounds = [run.bound for run in found.hinted]
    assert bounds == sorted(bounds) and bounds[0] < 1e-6 and bounds[2] < found.plain.bound
    plain, hinted, contextual = (run.regret_against(found.policy) for run in found.runs.values())
    assert contextual < min(plain, hinted) / 5


def claims_16(found):
    assert found.full.regret < found.behind[-1] < found.theorem
    assert found.played[-1].argmax() == found.full.best_action.argmax()


def claims_17(found):
    assert found.relaxed @ found.usual > (found.loads @ found.usual).max() + 0.1
    assert np.diff(found.drawn, axis=0).any(axis=1).mean() < 0.5


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def figure_of(lesson):
    return Path(f"{lesson.stem[:9]}.png")


@each_lesson
def test_the_lesson_is_right_and_draws_its_figure(lesson):
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.simplefilter("ignore", DeprecationWarning)  # pyparsing gives one to matplotlib 3.9
        names = runpy.run_path(str(lesson))
    assert figure_of(lesson).stat().st_size > 10_000
    if claims := globals().get(f"claims_{lesson.stem[7:9]}"):
        claims(SimpleNamespace(**names))


@pytest.mark.parametrize(("number", "lines"), CHANGES)
def test_the_lesson_follows_a_change(number, lines):
    lesson = LESSONS[number - 1]
    source = lesson.read_text(encoding="utf-8")
    for line in lines:
        start = line[: line.index("=") + 2]
        source, count = re.subn(rf"(?m)^( *){start}.*", rf"\g<1>{line}", source, count=1)
        assert count == 1
    Path("changed.py").write_text(source, encoding="utf-8")
    runpy.run_path("changed.py")
    assert figure_of(lesson).stat().st_size > 10_000


@each_lesson
def test_the_lesson_opens_as_a_notebook_and_has_solutions_and_a_section(lesson):
    cells = pytest.importorskip("jupytext").read(lesson).cells
    assert cells[0].cell_type == cells[-1].cell_type == "markdown"
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert not any("__file__" in cell.source for cell in code)
    assert all(cell.metadata["tags"] == ["hide-input"] for cell in code if "savefig" in cell.source)

    asked = re.findall(r"(?m)^(\d)\. ", cells[-1].source)
    solutions = (lesson.parent / "solutions" / lesson.name).read_text(encoding="utf-8")
    assert len(asked) >= 3 and "**Prove**" in cells[-1].source
    assert re.findall(r"## Exercise (\d)", solutions) == asked

    page = (ROOT / "docs" / "lessons.md").read_text(encoding="utf-8")
    assert f"(../examples/{lesson.name})" in page and f"solutions/{lesson.name})" in page
    assert f"(images/{figure_of(lesson)})" in page
    assert (ROOT / "docs" / "images" / figure_of(lesson)).is_file()


def test_each_link_to_a_theorem_leads_to_its_section():
    proofs = (ROOT / "docs" / "proofs.md").read_text(encoding="utf-8")
    numbers = re.findall(r"\*\*(?:Theorem|Lemma) (\d+)", proofs)
    assert numbers == [str(number + 1) for number in range(len(numbers))]
    anchors = {}
    for section in proofs.split("\n### ")[1:]:
        title = re.sub(r"[^\w -]", "", section.partition("\n")[0]).lower().replace(" ", "-")
        anchors |= dict.fromkeys(re.findall(r"\*\*(?:Theorem|Lemma) (\d+)", section), title)
    pages = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/lesson_*.py")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    links = re.findall(r"\[(?:Theorem |Lemma )?(\d+)[\d, ]*\]\(\S*proofs\.md#([\w-]+)\)", text)
    assert len(links) > 30
    assert [(number, anchors[number]) for number, _ in links] == links
