"""Hindsight on a generated crowd, with the real stages."""

import json
import shutil

import cv2
import numpy as np
import pytest

from contourflow import InputError
from contourflow.cli.main import main
from contourflow.hindsight.scan import Scan
from tests.support.crowds import FPS, SIZE, crowd, detections
from tests.support.processes import differences, overlay_frames, records_in, summary_of
from tests.support.sessions import opened, saved
from tests.tracking.test_identity import hota

FRAMES, LATE = 50, 12


def track(folder, out, *options):
    boxes = ["--detections", folder / "boxes.txt", "--in-process"]
    return main(
        [str(each) for each in ("track", folder / "clip.avi", "--out", out, *boxes, *options)]
    )


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Its folder, with the results in `out`, and the true boxes. The detector starts late."""
    folder, rng, rows = tmp_path_factory.mktemp("crowd"), np.random.default_rng(1), []
    video = cv2.VideoWriter(str(folder / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), FPS, SIZE)
    shots = list(crowd(7, count=4, frames=FRAMES))
    for n, (image, boxes, shown) in enumerate(shots):
        video.write(image)
        for x, y, right, bottom, *_ in detections(boxes, shown, rng) if n >= LATE else ():
            rows.append(f"{n + 1},-1,{x + 1},{y + 1},{right - x},{bottom - y},0.9\n")
    video.release()
    (folder / "boxes.txt").write_text("".join(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("contourflow.pipeline.coordinator.editing.session._PREVIEW_FRAMES", 10)
        assert track(folder, folder / "out") == 0
    return folder, [boxes for _, boxes, _ in shots]


def test_a_crowd_is_tracked_from_before_its_first_detection(scene):
    folder, truth = scene
    records = records_in(folder / "out")
    found = [{e["id"]: e["full_bbox"] for e in each["objects"] if e["bbox"]} for each in records]

    assert hota(truth, found) > 0.9  # Without hindsight it is under 0.8.
    # The outlines of the two far ones get poor on the way back.
    assert len(found[LATE - 3]) == 4 and len(found[0]) >= 2
    assert overlay_frames(folder / "out") == FRAMES


def test_it_gives_the_same_after_a_shorter_run_and_a_failure(scene, tmp_path, monkeypatch):
    folder, add, out = scene[0], Scan.add, tmp_path / "out"

    def failing(scan, record, image):
        if record["frame"] == 30:
            raise InputError("cut short")
        add(scan, record, image)

    assert track(folder, out, "--frames", 25) == 0
    with monkeypatch.context() as patch:
        patch.setattr(Scan, "add", failing)
        assert track(folder, out, "--resume") == 2
    assert not summary_of(out)["finished"]
    assert track(folder, out, "--resume") == 0
    assert not differences(out, folder / "out")


def test_the_users_edits_lie_above_it(scene, tmp_path):
    out = shutil.copytree(scene[0] / "out", tmp_path / "out")
    before = records_in(out)
    with opened(out) as client:
        with pytest.raises(InputError, match="nothing to undo"):
            client.undo()
        new = client.split(1, 10)
        fix = client.doubts()[0]["fix"]
        assert fix == {"kind": "merge", "object": 1, "other": new}
        client.fix(fix)
        saved(client)
        assert all(new not in each["ids"] for each in client.doubts())
        client.undo()
        client.undo()
        saved(client)
    assert records_in(out) == before
    assert json.loads((out / "prompts.json").read_text())["hindsight"]["last"] == FRAMES - 1
