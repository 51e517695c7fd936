"""Gives each example a page, with its output if it is quick, and a card in docs/gallery.md."""

import ast
import re
import textwrap

from navigation import toctree
from sphinx.application import Sphinx

# Each would add several seconds to the build.
SLOW = {"clicks.py", "pacing.py", "routing.py"}


def is_example(page: str) -> bool:
    return page.startswith("examples/") and "lesson_" not in page


def title_of(page: str) -> str:
    return page.rpartition("/")[2] + ".py"


def parts_of(script: str) -> tuple[str, str]:
    """A script's docstring, and its code."""
    module = ast.parse(script)
    code = script.splitlines()[module.body[0].end_lineno :]
    return ast.get_docstring(module), "\n".join(code).strip()


def needs_data(script: str) -> bool:
    return "OLCVX_DATA" in script


def as_notebook(page: str, script: str) -> str:
    about, code = parts_of(script)
    text = f"# {title_of(page)}\n\n" + about.replace("$OLCVX_DATA", r"\$OLCVX_DATA")
    if needs_data(script):
        text += "\n\nIt needs the [public data](/docs/data.md), so it is not run here."
    tags = ' tags=["skip-execution"]' if needs_data(script) or title_of(page) in SLOW else ""
    return f"# %% [markdown]\n{textwrap.indent(text, '# ', lambda _: True)}\n\n# %%{tags}\n{code}\n"


def card(page: str, script: str) -> str:
    summary = parts_of(script)[0].partition("\n")[0]
    names = dict.fromkeys(re.findall(r"\bol\.([A-Z]\w+|wardrop|compare)\b", script))
    lines = [f"**[{title_of(page)}](../{page}.py)**", summary, " ".join(f"`{n}`" for n in names)]
    return "- " + "\n\n  ".join(lines)


def fill_pages(app: Sphinx, page: str, source: list[str]) -> None:
    if is_example(page):
        source[0] = as_notebook(page, source[0])
    elif page == "docs/gallery":
        pages = sorted(filter(is_example, app.env.found_docs), key=title_of)
        scripts = {each: app.env.doc2path(each).read_text(encoding="utf-8") for each in pages}
        for title, is_real in [("On real data", True), ("On generated data", False)]:
            cards = [card(*each) for each in scripts.items() if needs_data(each[1]) == is_real]
            source[0] += "\n".join([f"\n## {title}\n", "```{container} gallery", *cards, "```\n"])
        source[0] += toctree([f"../{each}" for each in pages])


def setup(app: Sphinx) -> None:
    app.connect("source-read", fill_pages, priority=400)  # before the footer is added
