"""Sphinx's settings for `make docs`. The source is the repository, so links work there too."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "olcvx"
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",
    "sphinx_copybutton",
    "gallery",
    "navigation",
    "reference",
]

root_doc = "README"
include_patterns = ["*.md", "docs", "docs/*.md", "docs/reference**", "examples", "examples/**"]

myst_enable_extensions = ["dollarmath", "html_image"]
myst_heading_anchors = 4
nb_custom_formats = {".py": "notebooks.read"}
nb_execution_mode = "off"  # they are run as they are read
nb_code_prompt_show, nb_code_prompt_hide = "Show the plotting code", "Hide the plotting code"

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autosummary_generate = False
napoleon_use_ivar = True
napoleon_use_rtype = False
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["olcvx.css"]
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"
