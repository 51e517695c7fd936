"""Reads a script as a notebook, with its output. A kernel for each would double the build."""

import ast
import base64
import io
from contextlib import chdir, redirect_stdout
from tempfile import TemporaryDirectory
from typing import Any

import jupytext
import matplotlib.pyplot as plt
from nbformat import NotebookNode
from nbformat.v4 import new_output


def read(source: str) -> NotebookNode:
    notebook = jupytext.reads(source, fmt="py:percent")
    notebook.metadata["language_info"] = {"name": "python"}
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    with TemporaryDirectory() as folder, chdir(folder):
        for cell in notebook.cells:
            tags = cell.metadata.get("tags", ())
            if cell.cell_type == "code" and "skip-execution" not in tags:
                cell.outputs = outputs_of(cell.source, names)
                if "hide-input" in tags:  # it prints only where its figure was saved
                    cell.outputs = [each for each in cell.outputs if each.output_type != "stream"]
    return notebook


def outputs_of(code: str, names: dict[str, Any]) -> list[NotebookNode]:
    """What a cell prints and draws, and its last expression if that has a form in HTML."""
    module = ast.parse(code)
    last = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else None
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(module, "<cell>", "exec"), names)
        value = last and eval(compile(ast.Expression(last), "<cell>", "eval"), names)
    text = printed.getvalue()
    outputs = [new_output("stream", name="stdout", text=text)] if text else []
    if hasattr(value, "_repr_html_"):
        outputs.append(new_output("display_data", {"text/html": value._repr_html_()}))
    for number in plt.get_fignums():
        image = io.BytesIO()
        plt.figure(number).savefig(image, format="png")
        outputs.append(
            new_output("display_data", {"image/png": base64.b64encode(image.getvalue()).decode()})
        )
    plt.close("all")
    return outputs
