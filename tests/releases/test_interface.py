"""A program written against an earlier release finds every name, and every call still fits."""

import json
import re
from pathlib import Path

import pytest

from tests.releases.interface import interface

RELEASES = sorted(Path(__file__).parent.glob("*.json"))
# What has changed on purpose, as patterns. The changelog has the upgrade step for each.
CHANGED = {
    "0.1.0": [
        r"(Optimistic|Penalized)RFTL\b.*",
        r"Navigator|Router|Router\.over",  # drift now defaults to None
        # The guides use these words for an option or for another object, and not for this member.
        r"\w+\.(leader|solve|forgetting|not_saved)|AdaGrad\.lazy|FTL\.(advance|objective)",
        r"Budgeted\.play_round|Navigator\.(contexts|drift|streets)",
    ]
}


def misfit(old, new):
    """Why a call that fitted the old parameters might not fit the new ones, or None."""
    if old is None:
        return None
    if new is None:
        return "it cannot be called"
    old_order, new_order = _positional(old), _positional(new)
    if new_order[: len(old_order)] != old_order:
        return f"it takes {new_order} by position, and took {old_order}"
    before, now = _defaults(old), _defaults(new)
    for name, default in before.items():
        if name not in now:
            if new[-1].startswith("**") and name not in old_order:  # it is handed on
                continue
            return f"{name} is gone"
        if default and now[name] != default:
            return f"{name} had the default {default}"
    needed = [name for name in now.keys() - before.keys() if not now[name] and name[0] != "*"]
    return f"it now needs {needed}" if needed else None


def _positional(words):
    ends = [i for i, word in enumerate(words) if word[0] == "*"]
    return [word.partition("=")[0] for word in words[: min(ends, default=None)]]


def _defaults(words):
    return dict(word.partition("=")[::2] for word in words if word != "*")


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_what_was_released_is_still_there(release):
    now = interface()
    faults = {
        name: misfit(old, now[name]) if name in now else "it is gone"
        for name, old in json.loads(release.read_text()).items()
    }
    changed = re.compile("|".join(CHANGED.get(release.stem, [])))
    assert not {
        name: fault for name, fault in faults.items() if fault and not changed.fullmatch(name)
    }


@pytest.mark.parametrize(
    "new, fits",
    [
        ("K eta=None lazy=False * scale=1 prior=None", True),
        ("K eta=None scale=1", True),
        ("eta=None K=None * scale=1", False),
        ("K * eta=None scale=1", False),
        ("K eta * scale=1", False),
        ("K eta=None * scale=2", False),
        ("K eta=None **options", True),
        ("K **options", False),
        ("K eta=None", False),
        ("K eta=None * scale=1 prior", False),
    ],
)
def test_a_signature_may_grow_and_nothing_else(new, fits):
    assert (misfit(["K", "eta=None", "*", "scale=1"], new.split()) is None) == fits
