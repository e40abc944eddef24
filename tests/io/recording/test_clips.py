"""A clip's frames are the camera's, and its outlines lie on the right ones."""

import json
import math
import subprocess
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest

from contourflow.algorithms.outline import Outline
from contourflow.cli.export import export
from contourflow.errors import InputError
from contourflow.io.live import connection
from contourflow.io.live.base import LiveSource
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.writer import ResultWriter
from contourflow.io.recording.clip import Clip
from contourflow.io.recording.segments import recorded, segments_in
from contourflow.io.sources import open_source
from contourflow.results import render
from contourflow.tracking.types import Track
from tests.support.cameras import RtspFeed
from tests.support.processes import until
from tests.support.recordings import decoded, record_clip, red_in, write_camera_video
from tests.support.requirements import require_program
from tests.support.results import call, write

SIZES = [(192, 108), (256, 144)]
NOON = 1_800_014_400.0


def centre_of(mask):
    return np.argwhere(mask).mean(axis=0)[::-1] + 0.5


def record_camera(folder, feed):
    """With the disc as the object, until both sizes were seen before and after a reconnection."""
    spec = OutputSpec(folder=folder, endless=True, overlay=False, record="always")
    warnings, cursor = [], None

    def fetch():
        nonlocal cursor
        packets, cursor, _ = source.packets(cursor)
        return packets

    with (
        open_source(feed.address, warn=warnings.append, wait=True) as source,
        ResultWriter(spec, source.name) as writer,
    ):
        assert isinstance(source, LiveSource)
        source.keep_packets()
        with writer.recording_from(fetch):
            seen, has_restarted = set(), False
            for frame in source.frames():
                track = Track(1, "tracked", 0.9, Outline.of_mask(red_in(frame.image)), 0, 0)
                result = render(frame, [track], frame.size, whole=False)
                writer.write(result, result.record())
                seen.add((frame.size, has_restarted and "back after" in warnings[-1]))
                if len(seen) == 2 and not has_restarted:
                    warnings[:], has_restarted = [""], True
                    feed.kill()
                    feed.start()
                elif len(seen) == 4:
                    break
            source.close()
            until(lambda: source._ended)  # It has then handed on the packets that were waiting.


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_clip_of_a_camera_that_reconnects_and_changes_size(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(connection, "PARAMS", connection.ReadParams(max_backlog_s=math.inf))
    video, out = write_camera_video(tmp_path / "camera.mp4", codec, SIZES), tmp_path / "out"
    number_of = {digest: number for number, (_, digest, _) in enumerate(decoded(video))}
    with RtspFeed(tmp_path, video) as feed:
        record_camera(out, feed)

    clip = Clip(out, 0, 1e10)
    frames = decoded(call(export, out, "--format", "clip", "--id", 1).strip())

    assert [seconds for seconds, *_ in frames] == pytest.approx(clip.offsets, abs=1e-4)
    numbers = [number_of[digest] for _, digest, _ in frames]
    steps = [(later - earlier) % len(number_of) for earlier, later in pairwise(numbers)]
    # The last frames of a connection may lack the B-frames before them.
    assert sum(step != 1 for step in steps) <= 2 * len(segments_in(out)) + 1
    assert {image.shape[1::-1] for *_, image in frames} == set(SIZES)
    assert (clip.codec, clip.is_plain_h264) == (codec, False)
    records = dict(clip.records())
    assert len(records) == (out / "tracks.jsonl").read_bytes().count(b"\n")
    for number, record in records.items():
        centre = centre_of(red_in(frames[number][2]))
        assert record["objects"][0]["centroid"] == pytest.approx(centre, abs=0.3)

    options = ["--from", 0, "--to", 1e10, "--overlay", "--out", tmp_path / "outlined.mp4"]
    outlined = decoded(call(export, out, "--format", "clip", *options).strip())
    assert [each[0] for each in outlined] == pytest.approx(clip.offsets, abs=1e-4)
    for number in records:
        drawn = outlined[number][2]
        clean = cv2.resize(frames[number][2], drawn.shape[1::-1])
        below = slice(len(drawn) // 2, None)  # The label is above the disc.
        changed = cv2.absdiff(drawn, clean).max(axis=2)[below] > 40
        assert centre_of(changed)[0] == pytest.approx(centre_of(red_in(clean))[0], abs=1.4)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_clip_begins_at_the_key_frame_before_and_crosses_segments(tmp_path, codec):
    video = write_camera_video(tmp_path / "camera.mp4", codec, SIZES[:1], frames=40, fps=2)
    digests = [digest for _, digest, _ in decoded(video)]
    write(tmp_path, [0], endless=True, overlay=False)
    record_clip(tmp_path, video, NOON)

    options = ["--from", "2027-01-15T12:00:05Z", "--to", "2027-01-15T13:00:14+01:00"]
    path = call(export, tmp_path, "--format", "clip", *options).strip()

    assert recorded(tmp_path, NOON + 3, NOON + 13) == [(NOON, NOON + 19.5)]
    assert [digest for _, digest, _ in decoded(path)] == digests[8:29]
    assert Clip(tmp_path, NOON, NOON + 1).is_plain_h264 == (codec == "h264")
    probe = [require_program("ffprobe"), "-v", "warning", "-count_frames", "-show_streams"]
    for each, tag in (
        (path, {"h264": "avc1", "hevc": "hvc1"}[codec]),
        (segments_in(tmp_path)[0].path, None),
    ):
        done = subprocess.run([*probe, "-of", "json", each], capture_output=True, check=True)
        (stream,) = json.loads(done.stdout)["streams"]
        assert (done.stderr, stream["codec_name"], stream["width"]) == (b"", codec, SIZES[0][0])
        assert tag in (None, stream["codec_tag_string"])
    for options, cause in [
        (["--from", NOON + 60, "--to", NOON + 70], "the nearest is from 2027-01-1"),
        (["--id", 7], "has no object 7"),
        (["--from", NOON], "either --id, or both"),
        (["--from", "noon", "--to", NOON], "--from must be as in"),
        (["--from", NOON + 1, "--to", NOON], "must be later"),
    ]:
        with pytest.raises(InputError, match=cause):
            call(export, tmp_path, "--format", "clip", *options)


def test_packets_that_the_decoder_had_no_time_for_are_recorded_too(tmp_path):
    video = write_camera_video(tmp_path / "camera.mp4", "h264", SIZES[:1])

    tracked = record_clip(tmp_path, video, NOON, skipped=range(3, 16))

    (clip := Clip(tmp_path, NOON, NOON + 1)).write(tmp_path / "clip.mp4")
    assert len(tracked) == 11
    assert [each - NOON for each in clip.times] == pytest.approx(np.arange(24) / 50, abs=1e-4)
    assert [e[1] for e in decoded(tmp_path / "clip.mp4")] == [e[1] for e in decoded(video)]


def test_a_clip_across_a_change_of_codec_is_encoded(tmp_path):
    for at, codec in enumerate(["hevc", "h264"]):
        video = write_camera_video(tmp_path / f"{codec}.mp4", codec, SIZES[at:][:1], frames=8)
        record_clip(tmp_path, video, NOON + 3600 * at)

    (clip := Clip(tmp_path, NOON, NOON + 4000)).write(tmp_path / "clip.mp4")

    with av.open(str(tmp_path / "clip.mp4")) as container:
        frames = list(container.decode(video=0))
    assert [(each.width, each.height) for each in frames] == [SIZES[0]] * 16
    assert frames[8].time - frames[7].time == pytest.approx(10) and clip.times[8] == NOON + 3600
