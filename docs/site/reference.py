"""Gives each public class and function a page, and links every mention of one to that page."""

import inspect
import re
from functools import cache
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.inspect import stringify_signature
from sphinx.util.nodes import make_refnode

import olcvx

ROOT = Path(__file__).resolve().parents[2]
SECTIONS = {
    "Sets": ["sets"],
    "Regularizers and geometry": ["regularizers", "geometry"],
    "Losses": ["losses"],
    "Learners": ["learners", "storage"],
    "Playing": ["running", "adversaries"],
    "Theory and games": ["bounds", "games"],
    "Routing": ["routing"],
    "Pictures": ["plots"],
    "Errors": ["errors"],
}
SECTION_OF_ROOM = {room: section for section, rooms in SECTIONS.items() for room in rooms}
# Every learner's page has these, whether or not it inherits them.
ROUND = ["predict", "update"]
# It has these where it says something new of them.
OTHER_CALLS = ["defer", "cancel", "save", "load", "summary"]
# What the guides call an instance of each class.
INSTANCES = {"run": "Run", "learner": "Learner", "K": "ActionSet", "geometry": "Geometry"}
INSTANCES |= {"navigator": "Navigator", "router": "Router"}
_MARKUP = re.compile(r"(?P<code>`.*?`)|[|*]|(?<=\b\w)_(?:\{(?P<long>.+?)\}|(?P<short>\w)\b(?!:))")


def public_names() -> dict[str, Any]:
    """Each public class and function, by its name after `olcvx.`."""
    found = {name: getattr(olcvx, name) for name in olcvx.__all__}
    for name, module in list(found.items()):
        if inspect.ismodule(module):
            own = (each for each in module.__all__ if each not in olcvx.__all__)
            found |= {f"{name}.{each}": getattr(module, each) for each in own}
    return {name: thing for name, thing in found.items() if callable(thing)}


PUBLIC = public_names()


def section_of(thing: Any) -> str:
    return SECTION_OF_ROOM[thing.__module__.split(".")[1]]


def public_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__[1:] if base in PUBLIC.values()]


@cache
def names_in_guides() -> set[str]:
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.py")]
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    return set(re.findall(r"(?:[.`]|def )(\w+)", text))


def members_of(kind: type) -> list[str]:
    """The methods and properties that a guide shows, but for those on the base's page."""
    base, listed = next(iter(public_bases(kind)), None), []
    for name in sorted(names_in_guides().intersection(dir(kind))):
        if name.startswith("_") or not (doc := _doc(kind, name)):
            continue
        is_changed = name in OTHER_CALLS and doc != _doc(base, name)
        if name in ROUND or is_changed or not hasattr(base, name):
            listed.append(name)
    return sorted(listed, key=lambda name: name not in ROUND)


def _doc(kind: type | None, name: str) -> str | None:
    """A member's docstring, if it is a method or a property that olcvx defines."""
    member = getattr(kind, name, None)
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    is_ours = inspect.isroutine(function) and "olcvx" in str(getattr(function, "__module__", ""))
    return inspect.getdoc(member) if is_ours else None


def page_of(name: str) -> str:
    # Some systems ignore the case of a file's name, and there is both an Audit and an audit.
    return f"{'classes' if inspect.isclass(PUBLIC[name]) else 'functions'}/{name}"


def text_of(name: str) -> str:
    thing, (*modules, last) = PUBLIC[name], name.split(".")
    lines = [name, "=" * len(name), "", f".. currentmodule:: {'.'.join(['olcvx', *modules])}", ""]
    if not inspect.isclass(thing):
        return "\n".join([*lines, f".. autofunction:: {last}", ""])
    lines += [f".. autoclass:: {last}", ""]
    if bases := [f":class:`~olcvx.{base.__name__}`" for base in public_bases(thing)]:
        kind = "is a kind of" if issubclass(thing, Exception) else "also has the members of"
        lines += [f"   It {kind} {' and '.join(bases)}.", ""]
    for member in members_of(thing):
        kind = "method" if callable(getattr(thing, member)) else "property"
        lines += [f"   .. auto{kind}:: {member}", ""]
    return "\n".join(lines)


def table_of(names: list[str]) -> list[str]:
    return [".. currentmodule:: olcvx", "", ".. autosummary::", "   :nosignatures:", ""] + [
        f"   {name}" for name in names
    ]


def names_in(section: str) -> list[str]:
    names = [name for name, thing in PUBLIC.items() if section_of(thing) == section]
    return sorted(names, key=lambda name: ("." in name, name[0].islower(), name.lower()))


def write_pages(app: Sphinx) -> None:
    """Write docs/reference, which Git ignores."""
    pages = {page_of(name): text_of(name) for name in PUBLIC}
    for number, section in enumerate(SECTIONS):
        contents = [f"   {page_of(name)}" for name in names_in(section)]
        lines = [section, "=" * len(section), "", *table_of(names_in(section)), ""]
        pages[f"section_{number}"] = "\n".join(
            [*lines, ".. toctree::", "   :hidden:", "", *contents]
        )
    folder = app.srcdir / "docs" / "reference"
    files = {Path(folder, f"{page}.rst"): text for page, text in pages.items()}
    for stale in set(folder.rglob("*.rst")) - set(files):
        stale.unlink()
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")


def fill_index(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "docs/api":
        for section in SECTIONS:
            table = "\n".join(table_of(names_in(section)))
            source[0] += f"\n## {section}\n\n```{{eval-rst}}\n{table}\n```\n"


def target_of(code: str) -> str:
    """The object that code such as `ol.RFTL(K, R)` or `run.bound` is about."""
    found = re.fullmatch(r"(?:ol\.|olcvx\.)?([\w.]+)(?:\(.*\))?", code, re.DOTALL)
    first, *rest = found[1].split(".") if found else [""]
    if not rest and first in ROUND + OTHER_CALLS:
        return f"olcvx.Learner.{first}"
    return ".".join(["olcvx", INSTANCES.get(first, first) if rest else first, *rest])


def link_mentions(app: Sphinx, tree: nodes.document, page: str) -> None:
    objects = app.env.domains["py"].objects
    for code in list(tree.findall(nodes.literal)):
        target = objects.get(target_of(code.astext()))
        is_free = not isinstance(code.parent, nodes.reference | nodes.title | addnodes.desc_name)
        if target and is_free and target.docname != page:
            code.replace_self(
                make_refnode(app.builder, page, target.docname, target.node_id, code.deepcopy())
            )


def true_signature(
    app: Sphinx, kind: str, name: str, thing: Any, *_: Any
) -> tuple[str, str] | None:
    """Sphinx would show the arguments of `__new__`, which for a learner are anything at all."""
    if kind != "class" or not hasattr(thing, "next_action"):
        return None
    return stringify_signature(inspect.signature(thing), show_annotation=False), ""


def keep_formulas(app: Sphinx, kind: str, name: str, thing: Any, _: Any, lines: list[str]) -> None:
    """In a docstring's prose, | and * are mathematics and not markup, and x_t has a subscript."""

    def written(found: re.Match[str]) -> str:
        subscript = found["long"] or found["short"]
        return found["code"] or (rf"\ :sub:`{subscript}`\ " if subscript else f"\\{found[0]}")

    is_example = False
    for position, line in enumerate(lines):
        is_example = bool(line.strip()) and (is_example or line.lstrip().startswith(">>>"))
        if not is_example and not re.match(r"\s*\*+\w+:", line):
            lines[position] = _MARKUP.sub(written, line).removesuffix("\\ ")
    if kind == "property" and lines:  # Napoleon takes what stands before a colon for the type
        lines[0] = f": {lines[0]}"


def title_the_example(
    app: Sphinx, kind: str, name: str, thing: Any, _: Any, lines: list[str]
) -> None:
    starts = [position for position, line in enumerate(lines) if line.startswith(">>>")]
    if starts:
        lines[starts[0] : starts[0]] = ["", ".. rubric:: Example", ""]


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", fill_index)
    app.connect("autodoc-process-docstring", keep_formulas, priority=400)  # before Napoleon
    app.connect("autodoc-process-docstring", title_the_example, priority=600)
    app.connect("autodoc-process-signature", true_signature)
    app.connect("doctree-resolved", link_mentions)
