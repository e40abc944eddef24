"""A file's results are replaced in one step, and nothing that is stored gets lost."""

import itertools
import json
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from contourflow import InputError
from contourflow.cli.main import main
from contourflow.io.output import swap
from contourflow.io.output.reader import ResultFolder
from tests.pipeline.conftest import Toys
from tests.pipeline.test_editing import assert_whole, box_at, disc, labels, track
from tests.support.footage import GATE, PARKED_BOX, YARD, walker_at, write_frames
from tests.support.processes import differences, records_in, summary_of
from tests.support.results import moving, write
from tests.support.sessions import opened, saved

FRAMES = 40
FIX = disc(walker_at(36), 10)


def files_of(out):
    """What a user's program reads."""
    names = ("tracks.jsonl", "events.jsonl", "overlay.mp4", "masks/*", "snapshots/*")
    return {p.relative_to(out): p.read_bytes() for name in names for p in out.glob(name)}


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("footage"), range(FRAMES))


@pytest.fixture(scope="module")
def tracked(tmp_path_factory, footage):
    box = ",".join(map(str, box_at(0)))
    out = tmp_path_factory.mktemp("tracked") / "out"
    return track(footage, out, "--box", box, "--box", PARKED_BOX, "--label", "ball")


@pytest.fixture(scope="module")
def edited(tmp_path_factory, tracked):
    out = shutil.copytree(tracked, tmp_path_factory.mktemp("edited") / "out")
    with opened(out) as client:
        client.set_zones([YARD], [GATE], [{"polygon": [0, 60, 30, 60, 30, 90]}])
        client.edit(36, 1, mask=FIX)
        saved(client)
    return out


def test_after_100_kills_every_export_is_the_old_result_or_the_new(tmp_path):
    toys = Toys(tmp_path, write_frames(tmp_path / "frames", range(12)))
    assert main(["run", str(toys.write()), "--in-process"]) == 0
    out = tmp_path / "out"

    command = [sys.executable, "-m", "tests.pipeline.kill_edits", out, tmp_path, "100"]
    rounds = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))

    for each in rounds:
        assert each["after"] in (each["old"], each["new"])
        for exports in each["during"]:
            for found, *whole in zip(exports, each["old"], each["new"], strict=True):
                assert found in whole
    changed = [each for each in rounds if each["old"] != each["new"]]
    assert len(rounds) == 100
    assert min(sum(e["after"] == e[which] for e in changed) for which in ("old", "new")) >= 10
    assert_whole(out, range(12))
    fresh = toys.write("fresh", point=[], prompts="out/prompts.json")
    assert main(["run", str(fresh), "--in-process"]) == 0
    assert differences(out, tmp_path / "fresh") == []


def masks_of(results):
    return [patch.tobytes() for each in results.records() for _, patch in results.patches(each)]


def test_a_swap_that_is_cut_short_at_any_rename_leaves_one_version(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def until_killed(move):
        def moved(*arguments):
            if next(moves) >= allowed:
                raise Killed
            return move(*arguments)

        return moved

    write(tmp_path / "old", range(3))
    write(tmp_path / "new", range(5, 9))
    versions = [masks_of(ResultFolder(tmp_path / name)) for name in ("old", "new")]
    found, is_complete = [], False
    while not is_complete:
        allowed = len(found)
        folder, moves = (
            shutil.copytree(tmp_path / "old", tmp_path / str(allowed)),
            itertools.count(),
        )
        reader = ResultFolder(folder)
        with swap.new_draft(folder) as draft, monkeypatch.context() as patched:
            shutil.copytree(tmp_path / "new", draft, dirs_exist_ok=True)
            for name in ("rename", "replace"):
                patched.setattr(Path, name, until_killed(getattr(Path, name)))
            with suppress(Killed):
                swap.swap_in(folder)
                is_complete = True
        found.append(versions.index(masks_of(ResultFolder(folder))))
        assert files_of(folder) == files_of(tmp_path / ("old", "new")[found[-1]])
        swap.delete_retired(folder)
        assert masks_of(reader) == versions[0]
        assert [name for name, _ in reader.mask_files()] == [f"0000{n}.png" for n in range(3)]
        del reader
        swap.delete_retired(folder)
        assert not list(folder.glob(".state/retired*"))
    assert found[0] == 0 and set(found[1:]) == {1} and len(found) > 6
    assert versions[1][0] == moving(5).objects[0].patch.tobytes()


def test_a_late_correction_tracks_and_writes_only_the_frames_near_it(tracked, tmp_path):
    out = shutil.copytree(tracked, tmp_path / "out")
    (out / "masks/notes.txt").write_text("mine")
    inodes = {path.name: path.stat().st_ino for path in out.glob("masks/*")}
    with opened(out) as client:
        client.edit(36, 1, mask=FIX)
        saved(client)

    rewritten = [
        name for name, was in inodes.items() if (out / "masks" / name).stat().st_ino != was
    ]
    assert 25 <= int(min(rewritten)[:5]) < 36 and (out / "masks/notes.txt").read_text() == "mine"
    (out / "masks/notes.txt").unlink()
    assert_whole(out, range(FRAMES))
    assert np.array_equal(labels(out, 36) == 1, FIX)
    assert {each["label"] for record in records_in(out) for each in record["objects"]} == {"ball"}
    calls = [summary_of(each)["stages"]["levelset"]["calls"] for each in (tracked, out)]
    assert calls[1] - calls[0] <= 16

    def overlay(folder):
        with av.open(str(folder / "overlay.mp4")) as video:
            return [(each.pts, each.to_ndarray(format="gray")) for each in video.decode(video=0)]

    old, new = overlay(tracked), overlay(out)
    assert [pts for pts, _ in old] == [pts for pts, _ in new]
    differs = [np.abs(a.astype(int) - b).max() for (_, a), (_, b) in zip(old, new, strict=True)]
    assert differs[0] == 0 and differs[36] > 40


@pytest.mark.parametrize("lost", [".state", "prompts.json", ".state/layers.db"])
def test_a_folder_that_lacks_a_part_opens_unchanged(edited, tmp_path, lost):
    out = shutil.copytree(edited, tmp_path / "out")
    shutil.rmtree(out / lost) if lost == ".state" else (out / lost).unlink()
    with opened(out) as client:
        saved(client)
        assert files_of(out) == files_of(edited) and list(out.glob("snapshots/*"))
        assert [len(each) for each in client.zones().values()] == [1, 1, 1]
        assert client.status()["history"]["undo"] == 2
        client.erase(2, 30)
        saved(client)
    assert_whole(out, range(FRAMES))
    assert np.array_equal(labels(out, 36), FIX) and labels(out, 29).max() == 2


def test_the_prompts_of_a_folder_bring_its_drawn_zones(footage, edited, tmp_path):
    again = track(footage, tmp_path / "again", "--prompts", edited / "prompts.json")
    assert differences(again, edited) == []
    assert summary_of(again)["totals"]["zones"]["yard"]["enter"] == 1


def test_an_edit_without_its_source_is_refused_and_deletes_nothing(footage, tracked, tmp_path):
    out, frames = shutil.copytree(tracked, tmp_path / "out"), tmp_path / "frames"
    with opened(out, source=str(shutil.copytree(footage, frames))) as client:
        saved(client)
        frames.rename(tmp_path / "moved")
        for change in (lambda: client.erase(1, 5), lambda: client.set_zones([YARD])):
            with pytest.raises(InputError, match="moved or replaced"):
                change()
    assert files_of(out) == files_of(tracked)

    # Without its checkpoint, only the first image tells the source.
    shutil.rmtree(out / ".state")
    other = write_frames(tmp_path / "other", range(FRAMES), ground=1)
    with pytest.raises(InputError, match="another source"), opened(out, source=str(other)):
        pass
    shorter = opened(out, source=str(write_frames(frames, range(20))))
    with pytest.raises(InputError, match="has no frame 39"), shorter as client:
        client.edit(10, 1, box=box_at(10))
        client.timeout = 1
        saved(client)
    assert files_of(out) == files_of(tracked)


def test_a_lower_limit_on_frames_takes_none_away(footage, tracked, tmp_path):
    out, box = shutil.copytree(tracked, tmp_path / "out"), ",".join(map(str, box_at(0)))
    track(
        footage,
        out,
        "--box",
        box,
        "--box",
        PARKED_BOX,
        "--label",
        "ball",
        "--resume",
        "--frames",
        9,
    )
    with opened(out) as client:
        client.edit(36, 1, mask=FIX)
        saved(client)
    assert_whole(out, range(FRAMES))
    assert np.array_equal(labels(out, 36) == 1, FIX)


def test_a_removal_before_the_marked_frame_keeps_the_earlier_frames(footage, tmp_path):
    out = track(footage, tmp_path / "out", "--frames", 16, "--at", 8, "--point", "36,24")
    whole = records_in(out)

    def kept():
        saved(client)
        found = [record for record in records_in(out) if record["objects"]]
        return [record["frame"] for record in found], all(each in whole for each in found)

    with opened(out) as client:
        for frame in (4, 8):
            client.erase(1, frame)
            assert kept() == (list(range(frame)), True)
            client.undo()
        client.edit(12, 1, box=box_at(12))
        client.erase(1, 10)
        assert kept()[0] == [*range(10), *range(12, 16)]
        client.erase(1, 6, onward=True)
        assert kept() == (list(range(6)), True)


GROUND = {"pixels": [0, 0, 128, 0, 128, 96, 0, 96], "metres": [0, 0, 4, 0, 4, 3, 0, 3]}


@pytest.mark.parametrize("first_frames", [{}, {"frames": 7}])
@pytest.mark.parametrize(
    "change",
    [
        {"zones": [YARD | {"labels": ["car"]}]},
        {"zones": [YARD | {"min_seconds": 0.2}]},
        {"ground": GROUND},
    ],
)
def test_a_resumed_file_takes_changed_zones_and_ground_as_a_fresh_run_does(
    tmp_path, first_frames, change
):
    toys = Toys(tmp_path, write_frames(tmp_path / "frames", range(14)))
    stream = {"point": [100, 72], "zones": [YARD]}
    for launch in (stream | first_frames, stream | change):
        before = files_of(tmp_path / "out")
        assert main(["run", str(toys.write(**launch)), "--in-process", "--resume"]) == 0
    assert main(["run", str(toys.write("fresh", **stream | change)), "--in-process"]) == 0

    found, fresh = (files_of(tmp_path / name) for name in ("out", "fresh"))
    assert found != before and found.keys() == fresh.keys()
    for name in found:
        if name.suffix == ".jpg":  # Drawn from the records, whose contours are rounded.
            images = (cv2.imread(str(tmp_path / each / name)) for each in ("out", "fresh"))
            assert cv2.absdiff(*images).mean() < 0.2
        elif name.suffix != ".mp4":
            assert found[name] == fresh[name]


def test_edit_is_told_where_a_detections_file_has_moved(footage, tmp_path):
    boxes = tmp_path / "boxes.txt"
    boxes.write_text("".join(f"{n},-1,86,58,28,28,0.9\n" for n in range(1, 9)))
    out = track(footage, tmp_path / "out", "--detections", boxes, "--frames", 8)
    moved = boxes.rename(tmp_path / "moved.txt")
    with pytest.raises(InputError, match="say where it is with --detections"), opened(out):
        pass
    with opened(out, detections=moved) as client:
        client.edit(6, 1, mask=disc((100, 72), 9))
        saved(client)
        assert client.prompts()[-1]["automatic"]
    assert np.array_equal(labels(out, 6) == 1, disc((100, 72), 9))
