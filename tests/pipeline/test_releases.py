"""Folders that earlier releases wrote from 24 frames of `footage`, in `results-0.2.1.tar.xz`.

`first` is of release 0.1.0, with a correction, and `first-edited` is that after an edit by 0.2.1.
The rest are of 0.2.1. `edited` has drawn zones, three edits and one that was undone. `killed` is
that, redone and killed while it was being saved. `feed` has drawn zones and a picked object.
"""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from contourflow.client import Client
from tests.pipeline.test_editing import PARKED, assert_whole, disc, labels
from tests.pipeline.test_replacing import files_of
from tests.support.footage import PARKED_BOX, fed, scene, walker_at, write_frames
from tests.support.processes import records_in, summary_of
from tests.support.sessions import opened, saved

FRAMES = range(24)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("formats") / "results-0.2.1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    write_frames(folder / "frames", FRAMES)
    return folder


@pytest.fixture
def reopened(released, tmp_path):
    def reopen(name, *lost):
        out = shutil.copytree(released / name, tmp_path / name, ignore=lambda *_: lost)
        return out, opened(out, source=str(released / "frames"))

    return reopen


def frames_with(out, object_id):
    return [n for n in FRAMES if (labels(out, n) == object_id).any()]


def test_an_edited_folder_opens_unchanged_with_its_undo_and_redo(released, reopened):
    out, session = reopened("edited")
    with session as client:
        saved(client)
        assert files_of(out) == files_of(released / "edited")
        assert [client.status()["file"][way] for way in ("undo", "redo")] == [3, 1]
        assert [each["name"] for kind in client.zones().values() for each in kind] == [
            "yard",
            "gate",
        ]

        assert client.redo() == 22
        saved(client)
        assert frames_with(out, 1) == list(range(22))
        for frame in range(22):
            assert np.array_equal(labels(out, frame), labels(released / "edited", frame))

        assert [client.undo() for _ in range(4)] == [22, 20, 8, 12]
        saved(client)
    assert_whole(out, FRAMES)
    assert (frames_with(out, 1), frames_with(out, 2)) == (list(FRAMES), [])
    assert np.count_nonzero(labels(out, 8)) > 1.5 * np.count_nonzero(disc(PARKED, 8))
    assert summary_of(out)["totals"]["zones"]["yard"]["enter"] == 1


def test_a_folder_that_a_kill_left_half_emptied_is_made_whole(released, reopened):
    out, session = reopened("killed")
    assert len(records_in(out)) == 3
    with session as client:
        saved(client)
    assert_whole(out, FRAMES)
    assert frames_with(out, 1) == list(range(22))
    for frame in range(22):
        assert np.array_equal(labels(out, frame), labels(released / "edited", frame))


@pytest.mark.parametrize("lost", [".state", "prompts.json"])
def test_an_edited_folder_that_lacks_a_part_loses_nothing(released, reopened, lost):
    out, session = reopened("edited", lost)
    with session as client:
        saved(client)
        assert files_of(out) == files_of(released / "edited")
        client.erase(1, 23)
        saved(client)
    assert_whole(out, FRAMES)
    assert np.array_equal(labels(out, 8) == 1, disc(PARKED, 8))
    assert frames_with(out, 2) == list(range(20))
    assert summary_of(out)["totals"]["zones"]["yard"]["enter"] == 1


def test_an_edit_of_a_folder_of_the_first_release_is_undone(released, reopened):
    out, session = reopened("first-edited")
    with session as client:
        saved(client)
        assert files_of(out) == files_of(released / "first-edited")
        assert frames_with(out, 2) == list(FRAMES) and client.undo() == 12
        saved(client)
    assert_whole(out, FRAMES)
    assert all(np.array_equal(labels(out, n), labels(released / "first", n)) for n in FRAMES)


def test_a_feed_goes_on_with_its_objects_zones_and_totals(released, tmp_path):
    out = shutil.copytree(released / "feed", tmp_path / "feed")
    with fed(out, "--box", PARKED_BOX, "--resume", "--in-process") as (_, push):
        push(scene(walker_at(number)) for number in range(12, 34))
        client = Client(out)
        assert [len(each) for each in client.zones().values()] == [1, 1, 1]
        totals = client.status()["totals"]
    assert [each["id"] for each in records_in(out)[-1]["objects"]] == [1, 2]
    assert totals["zones"]["yard"]["enter"] == 1
    assert totals["lines"]["gate"]["left"] + totals["lines"]["gate"]["right"] == 1
