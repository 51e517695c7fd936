"""Makes a site of pages that are written to be read in the repository."""

import shutil
import textwrap
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

GROUPS = {
    "Getting started": ["install", "quickstart", "gallery"],
    "Guides": [
        *("modeling", "choosing", "running", "features", "feedback"),
        *("pictures", "routing", "files", "data"),
    ],
    "The course": ["lessons", "theory", "proofs"],
    "Reference": ["api", "reference/section_*"],
    "Internals": ["methods", "certificate", "performance", "architecture", "../CHANGELOG"],
}


def toctree(entries: list[str], caption: str = "") -> str:
    options = [":hidden:", ":glob:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["", "```{toctree}", *options, *entries, "```", ""])


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Fill the sidebar, and let each script offer its file. A page in no group fails the build."""
    if page == app.config.root_doc:
        for caption, names in GROUPS.items():
            source[0] += toctree([f"docs/{name}" for name in names], caption)
    elif page == "docs/lessons":
        source[0] += toctree(["../examples/lesson_*"])
    elif page.startswith("examples/"):
        script = f"{Path(page).name}.py"
        footer = f"Download {{download}}`{script}` to run and change it."
        if page.startswith("examples/lesson_"):
            footer += f" The exercises have [solutions](solutions/{script})."
            footer += toctree([f"solutions/{Path(page).name}"])
        source[0] += "\n# %% [markdown]\n" + textwrap.indent(footer, "# ")


def offer_scripts(app: Sphinx, tree: nodes.document) -> None:
    """A link to a script that has no page downloads it, where MyST would look for a page."""
    for link in list(tree.findall(addnodes.pending_xref)):
        target = link["reftarget"]
        if target not in app.env.found_docs and (app.srcdir / f"{target}.py").is_file():
            link.replace_self(
                addnodes.download_reference("", "", *link.children, reftarget=f"/{target}.py")
            )


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("doctree-read", offer_scripts, priority=400)  # before downloads are collected
    app.connect("build-finished", add_index)
