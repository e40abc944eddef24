"""Runs each program in examples/ as a user would."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from contourflow.io.live.sender import FrameSender
from tests.support.discs import LEFT, RADIUS, box_around, picture, pushing
from tests.support.footage import walker_at, write_frames
from tests.support.launch import start, write_video
from tests.support.processes import Running, records_in

EXAMPLES = Path(__file__).parents[2] / "examples"


def drifting(x, y):
    """At one pixel a frame."""
    return [picture((x + number, y), None) for number in range(12)]


def lines_from(example, *arguments):
    printed = subprocess.check_output([sys.executable, EXAMPLES / example, *arguments], text=True)
    return [line.translate(str.maketrans("", "", "(),")).split() for line in printed.splitlines()]


def test_the_webcam_loop_follows_the_middle_object_in_ten_lines(tmp_path):
    lines = lines_from("webcam.py", write_video(tmp_path / "clip.mp4", drifting(240, 135)))

    assert [line[:2] for line in lines] == [["1", "tracked"]] * 11
    assert list(map(int, lines[-1][3:])) == pytest.approx([215, 99, 72, 72], abs=3)
    assert len([line for line in (EXAMPLES / "webcam.py").read_text().splitlines() if line]) <= 10


def test_a_detector_starts_each_object_once(tmp_path):
    frames = [picture((120 + number, 110), None) for number in range(22)]
    for frame in frames[5:]:
        frame[200:240, 400:440] = (20, 20, 220)

    lines = lines_from("own_detector.py", write_video(tmp_path / "clip.mp4", frames))

    assert {(line[1], line[4]) for line in lines} == {("1", "red"), ("2", "red")}
    assert [int(line[0]) for line in lines if line[1] == "1"] == list(range(22))
    assert [int(line[0]) for line in lines if line[1] == "2"] == list(range(5, 22))
    assert [int(line[3]) for line in lines[-2:]] == pytest.approx(
        [np.pi * RADIUS**2, 1600], rel=0.15
    )


def test_supervision_draws_what_moves(tmp_path):
    pytest.importorskip("supervision")
    frames = write_frames(tmp_path / "frames", range(0, 40, 2))

    lines = lines_from("annotate.py", frames, tmp_path / "drawn")

    assert [line[1:] for line in lines] == [["1", "crossed", "to", "the", "right"]]
    drawn, given = (cv2.imread(str(sorted(f.iterdir())[-1])) for f in (tmp_path / "drawn", frames))
    changed = cv2.absdiff(drawn, given).max(axis=2) > 30
    assert changed[walker_at(38)[::-1]] and not changed[60:].any()


def test_the_custom_node_widens_the_outline_in_a_process_of_its_own(tmp_path):
    for path in EXAMPLES.glob("custom_node.*"):
        shutil.copy(path, tmp_path)
    write_video(tmp_path / "video.mp4", drifting(160, 120))

    with Running(tmp_path / "results", "run", tmp_path / "custom_node.toml") as run:
        run.finish()

    radius = np.sqrt(records_in(run.out)[-1]["objects"][0]["area"] / np.pi)
    assert radius == pytest.approx(RADIUS + 6 + 2 * 1, abs=2)


def test_a_subscriber_prints_records_until_the_run_ends(tmp_path):
    source = f"zmq+ipc://{tmp_path}/f"
    streams = {"main": {"source": source, "box": box_around(LEFT), "overlay": False}}
    command = [sys.executable, EXAMPLES / "subscribe.py", tmp_path / "out"]
    with start(tmp_path, streams, "--in-process") as run:
        with pushing(source, picture()):
            run.wait_for_records()
            subscriber = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            lines = [subscriber.stdout.readline()]
        assert FrameSender(source).close(end=True, timeout_s=30)
        lines += subscriber.stdout.readlines()
        run.finish()

    assert subscriber.wait() == 0
    written = [
        f"{r['frame']} 1 tracked {r['objects'][0]['centroid']}\n" for r in records_in(run.out)
    ]
    assert lines == written[-len(lines) :]
