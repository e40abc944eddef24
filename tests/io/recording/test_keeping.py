"""Which of a feed's video is kept, and for how long."""

import shutil
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.output import layout, rotation
from contourflow.io.output.growth import days_that_fit
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.reader import ResultFolder
from contourflow.io.output.writer import ResultWriter
from contourflow.io.recording import packets, thread
from contourflow.io.recording.clip import Clip, recorded_image
from contourflow.io.recording.encoder import Encoder
from contourflow.io.recording.packets import PacketBuffer
from contourflow.io.recording.segments import DAY_S, recorded, segments_in
from contourflow.pipeline.launch import make_launch
from contourflow.results import render
from tests.support.recordings import decoded, red_in
from tests.support.results import SIZE, disc, track

NOON, FPS = 1_800_014_400.0, 2
GROUND = np.full((*SIZE[::-1], 3), 90, np.uint8)


class Camera:
    """Stands for capture, which outlives the writers."""

    def __init__(self):
        self.buffer, self.encoder, self.index = PacketBuffer(), Encoder(FPS), -1

    def shoot(self, seconds, image=GROUND):
        self.index += 1
        self.buffer.add(self.encoder.encode(image, self.index, NOON + seconds))
        return Frame(self.index, NOON + seconds, image)


@pytest.fixture(autouse=True)
def steps_on_demand(monkeypatch):
    monkeypatch.setattr(thread, "_POLL_S", 1000)


@contextmanager
def recording(folder, camera, record="objects", **spec):
    """Gives a function that tracks a frame: `state` is None, "parked" or "moving"."""
    cursor = None

    def fetch():
        nonlocal cursor
        found, cursor, _ = camera.buffer.read(cursor)
        return found

    def see(seconds, state=None, image=GROUND, x=80):
        tracks = [track(1, disc(x, 60, 10))] if state else []
        result = render(camera.shoot(seconds, image), tracks, SIZE, whole=False)
        record = result.record()
        for each in record["objects"]:
            each["stationary"] = state == "parked"
        writer.write(result, record)
        writer.recording.step()
        return writer.recording.status()

    spec = OutputSpec(folder=folder, endless=True, overlay=False, record=record, **spec)
    with ResultWriter(spec) as writer, writer.recording_from(fetch):
        yield see


def times(first, last):
    return np.arange(first, last, 1 / FPS).tolist()


def spans(folder):
    return [(first - NOON, last - NOON) for first, last in recorded(folder, 0, 1e10)]


def noise(seed):
    pixels = np.random.default_rng(round(FPS * seed)).integers(0, 256, (12, 16, 3), np.uint8)
    return cv2.resize(pixels, SIZE)


def test_only_the_seconds_around_a_moving_object_are_kept(tmp_path):
    with recording(tmp_path, Camera()) as see:
        assert {see(at)["state"] for at in times(0, 20)} == {"idle"}
        for at in times(20, 40):
            see(at, "parked")
        assert not (tmp_path / "recordings").exists()
        assert {see(at, "moving")["state"] for at in times(40, 43)} == {"recording"}
        for at in times(43, 100):
            # It is found to move only after 3 s.
            see(at, "parked" if 81 <= at < 84 else "moving" if 84 <= at < 86 else None)

    # Key frames are 2 s apart.
    assert spans(tmp_path) == [(34, 47.5), (76, 90.5)]
    assert all(each.seconds <= 10 for each in segments_in(tmp_path))


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_new_process_records_what_the_last_one_held_or_missed(tmp_path, is_killed):
    camera, first = Camera(), tmp_path / "first"
    with recording(first, camera) as see:
        for at in times(0, 15):
            see(at, "moving" if at >= 13 else None)
        shutil.copytree(first, tmp_path / "killed")
    for at in times(15, 18):
        camera.shoot(at)

    with recording(folder := tmp_path / "killed" if is_killed else first, camera) as see:
        for at in times(18, 30):
            see(at)

    (clip := Clip(folder, 0, 1e10)).write(tmp_path / "clip.mp4")
    assert [each - NOON for each in clip.times] == times(6, 20)
    assert len(decoded(tmp_path / "clip.mp4")) == len(clip.times)


def test_a_reader_that_falls_too_far_behind_goes_on_from_a_key_frame(monkeypatch):
    camera = Camera()
    camera.shoot(0)
    (first,), cursor, _ = camera.buffer.read(None)
    monkeypatch.setattr(packets, "MAX_BUFFER_BYTES", 3 * len(first.data))
    for at in times(0.5, 60):
        camera.shoot(at)

    found, cursor, _ = camera.buffer.read(cursor)

    assert found[0].is_key and found[0].is_first and found[0].time > NOON + 2
    assert found[-1].time == NOON + 59.5 and camera.buffer.read(cursor)[0] == []


def test_a_sender_that_starts_over_gets_the_clip_of_the_right_frames(tmp_path):
    with recording(tmp_path, Camera(), "always") as see:
        for at in 2 * times(0, 6):
            see(at, "moving")

    for frame, first in ((3, 0), (15, 12), (np.inf, 12)):
        records = Clip(tmp_path, NOON, NOON + 6, frame).records()
        assert [(n, each["frame"]) for n, each in records] == list(
            enumerate(range(first, first + 12))
        )


def test_outlines_go_along_on_frames_that_were_not_tracked(tmp_path):
    camera, columns = Camera(), range(30, 130, 20)
    with recording(tmp_path, camera, "always") as see:
        for number, x in enumerate(columns):
            image = np.where(disc(x, 60, 10)[..., None], np.uint8([30, 30, 230]), GROUND)
            camera.shoot(number / 4, image) if number % 4 else see(number / 4, "moving", image, x)

    Clip(tmp_path, 0, 1e10).write(tmp_path / "clip.mp4", overlay=True)

    assert red_in(recorded_image(tmp_path, NOON + 1, 4))[60, columns[4]]
    for x, (*_, image) in zip(columns, decoded(tmp_path / "clip.mp4"), strict=True):
        below = image[62:]  # The label is above the disc.
        drawn = np.argwhere((cv2.absdiff(below, GROUND[62:]).max(axis=2) > 40) & ~red_in(below))
        assert len(drawn) > 20 and drawn[:, 1].mean() == pytest.approx(x, abs=1.5)


def test_the_cap_deletes_the_oldest_video_and_the_days_that_fit_are_those_kept(tmp_path):
    with recording(tmp_path, Camera(), "always", max_mb=1) as see:
        for at in times(0, 200):
            see(at, image=noise(at))
            assert at % 10 or rotation.bytes_in(tmp_path) < 2**20

    ((first, last),) = spans(tmp_path)
    assert first > 50 and last == 199.5
    assert days_that_fit(tmp_path) * DAY_S == pytest.approx(last - first, rel=0.2)
    assert next(ResultFolder(tmp_path).records()).frame == 0
    layout.clear_output(OutputSpec(folder=tmp_path))
    assert not (tmp_path / "recordings").exists()


def test_records_do_not_crowd_out_the_video(tmp_path):
    with recording(tmp_path, Camera(), "always", max_mb=0.25, snapshots=False) as see:
        for at in times(0, 90):
            see(at, "moving")

    ((first, _),) = spans(tmp_path)
    assert 0 < next(ResultFolder(tmp_path).records()).time - NOON <= first < 75


def test_video_goes_after_its_days_and_records_stay(tmp_path):
    with recording(tmp_path, Camera(), "always", keep_days=1.5) as see:
        for day in range(3):
            for at in times(day * DAY_S, day * DAY_S + 3):
                see(at)

    assert [first / DAY_S for first, _ in spans(tmp_path)] == [1, 2]
    assert len(list((tmp_path / "recordings").iterdir())) == 2
    assert len(list(ResultFolder(tmp_path).records())) == 18


def test_video_leaves_the_end_of_the_disk_to_the_records(tmp_path, monkeypatch, caplog):
    disk = shutil.disk_usage(tmp_path)
    with recording(tmp_path, Camera(), "always") as see:
        for at in times(0, 12):
            free = 2**20 if 3 <= at < 7 else disk.total
            monkeypatch.setattr(shutil, "disk_usage", lambda _, n=free: disk._replace(free=n))
            assert (see(at)["state"] == "stopped") == (3 <= at < 7)

    assert spans(tmp_path) == [(0, 2.5), (8, 11.5)]
    assert caplog.messages == [
        "the recording has stopped: the disk is full (1 MB left); tracking goes on",
        "the recording goes on",
    ]


@pytest.mark.parametrize(
    ("keys", "record", "overlay"),
    [
        ({}, "objects", False),
        ({"overlay": True}, "objects", True),
        ({"snapshots": False}, "objects", False),
        ({"overlay": False, "snapshots": False}, "off", False),
        ({"overlay": False, "snapshots": False, "record": "always"}, "always", False),
        ({"source": "a.mp4"}, "off", True),
        ({"source": "a.mp4", "live": True, "record": "always"}, "always", True),
        ({"source": "a.mp4", "record": "always"}, None, None),
    ],
)
def test_what_a_stream_records_by_default(tmp_path, keys, record, overlay):
    table = {"version": 1, "out": "out", "streams": {"a": {"source": "rtsp://camera"} | keys}}
    if record is None:
        with pytest.raises(InputError, match="are for feeds"):
            make_launch(table, tmp_path)
    else:
        spec = make_launch(make_launch(table, tmp_path).as_table(), tmp_path).output_of("a")
        assert (spec.record, spec.writes_overlay) == (record, overlay)
