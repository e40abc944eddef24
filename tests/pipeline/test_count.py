import cv2
import numpy as np
import pytest

from contourflow.io.sources import open_source
from contourflow.io.sources.samples import sample_frames
from tests.support.arena import floor, path, shot
from tests.support.processes import Running, differences, records_in

PATHS = path((0, 40, 50), (28, 40, 50), (40, 200, 60)), path((0, 200, 140), (40, 30, 120))


def test_a_resting_animal_is_counted_from_the_first_frame_also_after_a_resume(tmp_path):
    ground, source = floor(), tmp_path / "frames"
    source.mkdir()
    for n, places in enumerate(zip(*PATHS, strict=True)):
        cv2.imwrite(str(source / f"{n:02}.png"), shot(ground, places))

    runs = (
        ["whole"],
        ["resumed", "--in-process", "--frames", 9],
        ["resumed", "--in-process", "--resume"],
    )
    for name, *options in runs:
        command = ["track", source, "--count", 2, "--no-overlay", "--out", tmp_path / name]
        with Running(tmp_path / name, *command, *options) as run:
            run.finish()

    records = records_in(tmp_path / "whole")
    assert {tuple(each["id"] for each in record["objects"]) for record in records} == {(1, 2)}
    found = np.array([[each["centroid"] for each in record["objects"]] for record in records])
    assert found[:, found[0, :, 0].argsort()] == pytest.approx(np.stack(PATHS, axis=1), abs=2)
    assert differences(tmp_path / "whole", tmp_path / "resumed") == []


def test_samples_are_the_videos_own_frames_from_start_to_end(clip):
    with open_source(str(clip.video)) as source:
        images = [frame.image for frame in source.frames()]

    samples = list(sample_frames(str(clip.video)))

    assert np.diff([-1, *(each.index for each in samples), len(images)]).max() <= len(images) / 12
    assert len(samples) <= 32
    assert all(np.array_equal(each.image, images[each.index]) for each in samples)


def test_a_count_of_detections_is_refused_without_a_second_look(refusal, clip, tmp_path):
    (boxes := tmp_path / "boxes.txt").write_text("1,-1,10,10,20,20,1\n")
    options = ["--count", 2, "--detections", boxes, "--live", "--in-process"]

    assert "needs a file" in refusal("track", clip.video, *options, "--out", tmp_path / "out")
