"""Redraw the images of lessons.md and pictures.md: python docs/make_images.py"""

import doctest
import runpy
import sys
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).resolve().parent
EXAMPLES = DOCS.parent / "examples"


def draw_all() -> None:
    """Save every figure in the current folder."""
    for script in [*sorted(EXAMPLES.glob("lesson_*.py")), EXAMPLES / "sioux_falls.py"]:
        with suppress(SystemExit):  # Sioux Falls stops early without its data
            runpy.run_path(str(script))
        plt.close("all")
    page = (DOCS / "pictures.md").read_text(encoding="utf-8")
    names: dict = {}
    for example in doctest.DocTestParser().get_examples(page):
        exec(example.source, names)
    for name in ("curves", "sets", "steps"):
        names[name].savefig(f"{name}.png")


if __name__ == "__main__":
    plt.switch_backend("agg")
    del sys.argv[1:]
    with TemporaryDirectory() as folder, chdir(folder):
        draw_all()
        for drawn in Path().glob("*.png"):
            with Image.open(drawn) as image:
                # A palette makes the file a third of the size.
                small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            small.save(DOCS / "images" / drawn.name, optimize=True)
