"""`track` with the real stages."""

import random
import signal

import cv2
import numpy as np
import PIL.Image
import pytest

from contourflow import Tracker
from contourflow.cli.main import main
from contourflow.io.sources import open_source
from tests.support.faults import run_with_faults
from tests.support.processes import (
    Running,
    differences,
    overlay_frames,
    records_in,
    summary_of,
    write_scene,
)
from tests.support.scenes import noisy, shot, sprite


def track_here(out, *arguments):
    assert main(["track", *map(str, arguments), "--out", str(out), "--in-process"]) == 0
    return out


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("long"), 300, (320, 180))


@pytest.fixture(scope="module")
def baseline(tmp_path_factory, long_clip):
    out = tmp_path_factory.mktemp("baseline")
    return track_here(out, *long_clip.arguments())


def test_the_python_tracker_gives_the_command_lines_masks(long_clip, baseline):
    tracker, mask = Tracker(), cv2.imread(str(long_clip.mask), cv2.IMREAD_GRAYSCALE)
    with open_source(str(long_clip.video)) as source:
        frames = source.frames()
        tracker.add(next(frames).image, mask=mask)
        for _ in range(50):
            [found] = tracker.update(next(frames).image)
    assert found.area > 1000
    assert np.array_equal(found.mask, np.asarray(PIL.Image.open(baseline / "masks/00050.png")) == 1)


def test_automatic_starts_on_a_fixed_camera_are_the_same_in_one_process_and_in_many(tmp_path):
    for index in range(40):
        walkers = [(sprite(1), (8 * index - 150, 120))]
        cv2.imwrite(str(tmp_path / f"{index:02}.png"), noisy(shot(*walkers)[0], index))

    with Running(tmp_path / "many", "track", tmp_path, "--auto", "--out", tmp_path / "many") as run:
        run.finish()
    out = track_here(tmp_path / "one", tmp_path, "--auto")

    assert [each["status"] for each in records_in(out)[-1]["objects"]] == ["tracked"]
    assert differences(tmp_path / "many", out) == []


def test_kills_and_a_freeze_leave_no_trace_in_the_results(long_clip, baseline, tmp_path):
    signals = [signal.SIGKILL] * 4 + [signal.SIGSTOP] + [signal.SIGKILL] * 3
    command = ["track", *long_clip.arguments(), "--out", tmp_path]
    sent = run_with_faults(tmp_path, command, signals, random.Random(1))
    assert sent.total() == 8
    assert differences(tmp_path, baseline) == []
    assert [record["frame"] for record in records_in(tmp_path)] == list(range(300))
    assert overlay_frames(tmp_path) == 300

    summary, stages = summary_of(tmp_path), summary_of(tmp_path)["stages"]
    assert (summary["format"], summary["frames"], summary["dropped"]) == (1, 300, 0)
    assert summary["restarts"] > 0 == summary_of(baseline)["restarts"]
    assert summary["fps"] == pytest.approx(300 / summary["seconds"], rel=0.01)
    calls = {name: stage["calls"] for name, stage in stages.items()}
    assert calls == {name: stage["calls"] for name, stage in summary_of(baseline)["stages"].items()}
    assert calls["capture"] == calls["levelset"] == 300 > calls["pso"] > 0
    computing_ms = sum(stages[name]["ms"] for name in ("abrupt", "pso", "levelset", "shape"))
    assert summary["tracking_ms"] == pytest.approx(computing_ms / 300, rel=0.01)
    assert not (tmp_path / "nodes.json").exists()


def test_auto_finds_the_same_objects_either_way_and_options_select_frames(clip, tmp_path):
    options = ["--auto", "--start", 4, "--every", 2, "--frames", 12, "--seed", 3, "--no-overlay"]
    out = tmp_path / "apart"
    with Running(out, "track", clip.video, "--out", out, *options) as run:
        run.finish()
        assert "12 frames in" in run.stdout
    assert [record["frame"] for record in records_in(out)] == list(range(4, 28, 2))
    assert records_in(out)[-1]["objects"]
    assert summary_of(out)["settings"]["seed"] == 3
    assert not (out / "overlay.mp4").exists()
    assert differences(out, track_here(tmp_path / "within", clip.video, *options)) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no object to track"),
        (["--box", "1,2,x,4"], "not numbers"),
        (["--bx", "1,2,3,4"], "--bx"),
        (["--auto", "--every", "0"], "--every"),
        (["--auto", "--set", "motion.serch=none"], "did you mean 'motion.search'"),
        (["--auto", "--set", "seed"], "KEY=VALUE"),
        (["--auto", "--preset", "fast"], "unknown preset"),
        (["--auto", "--overwrite", "--resume"], "--resume"),
        (["--box", "900,900,20,20"], "outside the 320x180 frame"),
        (["--mask", "nowhere.png"], "nowhere.png"),
    ],
)
def test_bad_usage_gets_one_line_and_leaves_nothing(refusal, clip, tmp_path, arguments, cause):
    assert cause in refusal("track", clip.video, "--out", tmp_path / "a/b", *arguments)
    assert not (tmp_path / "a").exists()


def test_results_are_refused_or_survive_a_bad_overwrite(refusal, clip, baseline):
    before = records_in(baseline)
    assert "--overwrite" in refusal("track", clip.video, "--auto", "--out", baseline)
    assert "nowhere.mp4" in refusal(
        "track", "nowhere.mp4", "--auto", "--out", baseline, "--overwrite"
    )
    assert "made with another" in refusal(
        "track", clip.video, "--auto", "--out", baseline, "--resume"
    )
    assert records_in(baseline) == before


def test_a_password_stays_out_of_usage_errors(refusal, tmp_path):
    camera = "rtsp://me:hunter2@127.0.0.1/cam"
    line = refusal("run", "launch.toml", camera)
    assert "127.0.0.1" in line and "hunter2" not in line
    assert "hunter2" not in refusal("track", "a.mp4", camera, "--auto", "--out", tmp_path)


def test_an_unknown_command_is_met_with_the_nearest(refusal):
    assert "did you mean 'track'" in refusal("trak")
