"""State files written by earlier releases still load, and go on as they did then.

A release wrote the files in each states_v* folder, and they must never be rewritten. Those in
states_v2_late have two open tickets. Each file's notes hold what the learner did next.
"""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from olcvx.routing.learning.version1 import experience_in
from olcvx.storage import file
from tests.running.catalogue import CASES, END, STOP, advance

SAMPLES = sorted(Path(__file__).parent.glob("states_v*/*.json"))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_goes_on_as_it_did(path):
    name, case = path.stem, CASES[path.stem]
    version = json.loads(path.read_bytes())["version"]
    assert path.parent.name.startswith(f"states_v{version}")
    learner = case.declare()
    expected = learner.load(path)
    assert learner.rounds == STOP
    assert learner.open_tickets == ([5, 6] if path.parent.name.endswith("late") else [])
    for ticket in learner.open_tickets[::-1]:
        case.update(learner, ticket, ticket=ticket)
    if version == 1 and name.startswith("router-trips"):  # it goes on by today's estimates
        stored = experience_in(file.read(path)).memories[0].trips
        assert_allclose(learner.inner.state.estimates.paid[0], stored.paid)
        assert_allclose(learner.inner.state.estimates.seen[0], stored.visits)
        assert len(advance(case, learner, END)) == len(expected)
        return
    # Another release may solve the steps by another method.
    assert_allclose(advance(case, learner, END), expected, rtol=0, atol=1e-6)
