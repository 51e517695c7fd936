"""State files written by earlier releases still load, and go on as they did then.

A release wrote the files in each states_v* folder, and they must never be rewritten. Those in
states_v2_late have two open tickets. Each file's notes hold what the learner did next.
"""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from olcvx.routing.learning import navigator_file
from olcvx.storage.values import Reader
from tests.running.catalogue import CASES, END, STOP, advance

SAMPLES = sorted(Path(__file__).parent.glob("states_v*/*.json"))

# Their rules have been mended since, so they go on otherwise.
MENDED = {"budgeted", "stack", "sleeping", "tracking", "ensemble-nested", "parameter-free"}


def numbers_in(node):
    """Every float and array that a stored learner holds, apart from its declaration."""
    if isinstance(node, dict) and node.get("type") == "array":
        return set(Reader().decode(node, None, "an array").ravel().tolist())
    if isinstance(node, dict):
        node = [value for key, value in node.items() if key != "declaration"]
    if isinstance(node, list):
        return set().union(*map(numbers_in, node))
    return {node} if isinstance(node, float) else set()


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_goes_on_as_it_did(path, tmp_path):
    name, case = path.stem, CASES[path.stem]
    version = json.loads(path.read_bytes())["version"]
    assert path.parent.name.startswith(f"states_v{version}")
    learner = case.declare()
    expected = learner.load(path)
    assert learner.rounds == STOP
    assert learner.open_tickets == ([5, 6] if path.parent.name.endswith("late") else [])
    if name in MENDED:
        learner.save(tmp_path / "state")
        old, new = (json.loads(each.read_bytes())["content"] for each in (path, tmp_path / "state"))
        assert set() < numbers_in(old["learner"]) <= numbers_in(new["learner"])
    for ticket in learner.open_tickets[::-1]:
        case.update(learner, ticket, ticket=ticket)
    if version == 1 and name.startswith("router-trips"):  # it goes on by today's estimates
        stored = navigator_file.contents(path)[1]["experience"]["memories"][0]["trips"]
        assert_allclose(learner.state.knowledge.overall.paid[0], stored["paid"])
        assert_allclose(learner.state.knowledge.overall.seen[0], stored["visits"])
        assert len(advance(case, learner, END)) == len(expected)
        return
    if name in MENDED:
        is_late, shown = path.parent.name.endswith("late"), advance(case, learner, END)
        assert all(map(learner.K.contains, shown))
        assert is_late or shown[0] == pytest.approx(expected[0], abs=1e-6)
        return
    if name.startswith("router-trips") and path.parent.name.endswith("late"):
        # After a late loss, that release summed the estimates over one day too many.
        expected[0, -len(learner.edges) :] *= (STOP + 1) / (STOP + 2)
    # Another release may solve the steps by another method.
    assert_allclose(advance(case, learner, END), expected, rtol=0, atol=1e-6)
