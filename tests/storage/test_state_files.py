"""The file itself: what it can hold, how it is written, and what is refused."""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter, deque
from datetime import date, datetime

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import olcvx as ol


def trained(rounds=3):
    learner = ol.MultiplicativeUpdates(3, eta=0.5)
    for t in range(rounds):
        learner.update([t, 1, 0])
    return learner


def rewrite(path, change):
    """Edit a file's content and give it a valid checksum, by the documented recipe."""
    envelope = json.loads(path.read_text())
    change(envelope["content"])
    text = json.dumps(envelope["content"], separators=(",", ":"))
    path.write_text(json.dumps(envelope | {"sha256": hashlib.sha256(text.encode()).hexdigest()}))


def assert_refused(path, message):
    learner = trained(1)
    action = learner.predict()
    with pytest.raises(ol.InputError, match=message) as caught:
        learner.load(path)
    assert str(path) in str(caught.value)
    assert learner.rounds == 1 and (learner.predict() == action).all()


def test_one_file_of_strict_json_is_written_at_the_path(path):
    trained().save(str(path), notes=[np.nan, np.inf])
    trained().save(path, notes=[np.nan, np.inf])
    assert list(path.parent.iterdir()) == [path]
    envelope = json.loads(path.read_text("ascii"), parse_constant=pytest.fail)
    assert (envelope["format"], envelope["version"]) == ("olcvx-state", 3)


def test_notes_come_back_as_they_were(path):
    notes = {
        "text": "Zürich \n\U0001f697",
        ("a", 1): [None, True, 2**80, 0.1, -np.inf, b"\x00\xff"],
        3: {"type": "array", "value": (frozenset({1}), {2, 3}, deque([1], 4))},
        "when": [date(2024, 2, 29), datetime(2024, 2, 29, 8, 30), np.datetime64("2024-02-29")],
    }
    trained().save(path, notes=notes)
    assert repr(trained(0).load(path)) == repr(notes)


@pytest.mark.parametrize(
    "array",
    [
        np.array([[np.nan, np.inf], [-0.0, 1e-320]]).T,
        np.arange(6, dtype=">i2")[::2],
        np.zeros((0, 3)),
        np.array(2.5),
        np.array([True, False]),
        np.array(["a", "Zürich"]),
    ],
)
def test_arrays_come_back_exactly_and_writable(path, array):
    trained().save(path, notes=array)
    back = trained(0).load(path)
    assert_array_equal(back, array)
    assert (back.shape, back.dtype.name) == (array.shape, array.dtype.name) and back.flags.writeable


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.lil_array])
def test_sparse_matrices_keep_their_kind(path, kind):
    trained().save(path, notes=kind([[0, 1.5], [2, 0]]))
    back = trained(0).load(path)
    assert type(back) is kind and back.toarray().tolist() == [[0, 1.5], [2, 0]]


def test_generators_go_on_and_stay_shared(path):
    shared = np.random.default_rng(1)
    generators = [shared, np.random.Generator(np.random.Philox(2)), np.random.RandomState(3)]
    generators += [random.Random(4), shared]
    trained().save(path, notes=generators)
    assert [g.random() for g in trained(0).load(path)] == [g.random() for g in generators]


@pytest.mark.parametrize("value", [print, object(), np.array([{}]), Counter, cp.Variable()])
def test_notes_that_are_not_data_are_refused_before_the_file_is_touched(path, value):
    trained().save(path)
    before = path.read_bytes()
    with pytest.raises(ol.InputError, match=r"notes\['a'\]\[1\] is .* not plain data"):
        trained(1).save(path, notes={"a": [0, value]})
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    trained().save(path)
    whole, expected, refused, learner = path.read_bytes(), trained().predict(), 0, trained(0)
    for position in range(0, len(whole), 3):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            learner.load(path)
        except ol.InputError as error:
            refused += 1
            assert "damaged" in str(error) and learner.rounds == 0
        else:  # the last digit of a number may not matter
            assert (learner.predict() == expected).all()
            learner = trained(0)
    assert refused > 0.98 * len(whole) / 3


@pytest.mark.parametrize("length", [0, 10, 100, -2])
def test_a_file_cut_short_is_refused(path, length):
    trained().save(path)
    path.write_bytes(path.read_bytes()[:length])
    assert_refused(path, "damaged")


@pytest.mark.parametrize("content", [b"\x80\x04N.", b"day,cost\n1,2\n", b'["olcvx-state"]'])
def test_another_kind_of_file_is_refused(path, content):
    path.write_bytes(content)
    assert_refused(path, "damaged")


def test_a_newer_version_is_refused(path):
    path.write_text('{"format": "olcvx-state", "version": 4, "anything": "else"}')
    assert_refused(path, "version 4, which is newer")


def test_a_missing_file_or_folder_is_named(path):
    assert_refused(path, "There is no file")
    assert_refused(path.parent, "Cannot read")
    with pytest.raises(FileNotFoundError):
        trained().load(path)
    with pytest.raises(ol.InputError, match="Cannot save .* folder exists"):
        trained().save(path / "deeper")
    with pytest.raises(ol.InputError, match="not a file"):
        trained().save(path.parent)


def test_reformatting_the_json_does_no_harm(path):
    trained().save(path)
    text = json.dumps(json.loads(path.read_text()), indent=2)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    learner = trained(0)
    learner.load(path)
    assert (learner.predict() == trained().predict()).all()


def test_a_class_that_the_file_names_is_not_made(path):
    trained().save(path)
    stranger = {"type": "object", "class": "Fraction", "fields": {}}
    rewrite(path, lambda content: content["learner"]["fields"].update(total=stranger))
    assert_refused(path, "total is ndarray here, and was Fraction")


def test_an_array_of_objects_is_not_read(path):
    trained().save(path)
    rewrite(path, lambda content: content["learner"]["fields"]["total"].update(dtype="|O"))
    assert_refused(path, "damaged")


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_a_mode_outlast_a_save(path):
    trained(1).save(path)
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    trained(2).save(link)
    learner = trained(0)
    learner.load(path)
    assert learner.rounds == 2 and link.is_symlink() and path.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_state(path, monkeypatch):
    def refuse(descriptor):
        raise OSError(28, "No space left on device")

    trained(1).save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(ol.InputError, match="No space left"):
        trained(2).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


SAVE_FOREVER = """
import sys
import numpy as np
import olcvx as ol

learner, ballast = ol.MultiplicativeUpdates(3, eta=0.5), "x" * 3_000_000
while True:
    learner.update([1, 0, 0])
    learner.save(sys.argv[1], notes=[learner.rounds, ballast])
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGSTOP")
def test_a_kill_in_the_middle_of_a_save_leaves_a_whole_state(path):
    writer = subprocess.Popen([sys.executable, "-c", SAVE_FOREVER, str(path)])
    try:
        deadline = time.monotonic() + 120
        while True:
            assert time.monotonic() < deadline and writer.poll() is None
            if path.exists() and any(path.parent.glob(".*.tmp")):
                # Freeze it, to be sure that the kill falls while the next state is being written.
                writer.send_signal(signal.SIGSTOP)
                os.waitpid(writer.pid, os.WUNTRACED)
                if any(path.parent.glob(".*.tmp")):
                    break
                writer.send_signal(signal.SIGCONT)
            time.sleep(0.001)
    finally:
        writer.kill()
        writer.wait()
    learner = trained(0)
    rounds, ballast = learner.load(path)
    weights = np.exp([-0.5 * rounds, 0, 0])
    assert learner.rounds == rounds >= 1 and len(ballast) == 3_000_000
    assert_allclose(learner.predict(), weights / weights.sum(), atol=1e-6)
