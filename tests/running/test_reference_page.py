"""docs/api.md lists the public names, as the code has them."""

import inspect
import re
from pathlib import Path

import pytest

import olcvx as ol

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
ROWS = {
    name: (arguments, meaning)
    for name, arguments, meaning in re.findall(r"^\| `(\w+)(\(.*?\))?` \| (.*) \|$", PAGE, re.M)
}


def test_the_page_has_the_public_names_and_no_others():
    assert set(ROWS) == set(ol.__all__)


@pytest.mark.parametrize("name", [name for name, (arguments, _) in ROWS.items() if arguments])
def test_a_signature_is_the_real_one(name):
    parameters = inspect.signature(getattr(ol, name)).parameters.values()
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert ROWS[name][0] == str(plain).replace("'", '"')


@pytest.mark.parametrize("name", [n for n in ol.__all__ if inspect.ismodule(getattr(ol, n))])
def test_a_module_has_its_public_names(name):
    assert set(re.findall(r"`(\w+)`", ROWS[name][1])) == set(getattr(ol, name).__all__)
