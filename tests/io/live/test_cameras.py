import errno
import threading
import time
import traceback
from itertools import cycle, islice, pairwise
from types import SimpleNamespace
from urllib.parse import quote

import av
import pytest

from contourflow.errors import InputError
from contourflow.io.live import connection, is_live_address, open_live, paced
from contourflow.io.live.camera import ReconnectParams
from contourflow.io.live.frame_numbering import FrameNumbering
from contourflow.io.sources import open_source
from tests.support.cameras import (
    FPS,
    LOOP_FRAMES,
    SIZE,
    MjpegFeed,
    RtspFeed,
    free_port,
    number_of,
    write_clip,
)
from tests.support.processes import until

PASSWORD = "p@ss w+ör%d#1?/"


@pytest.fixture(params=["rtsp", "mjpeg"])
def feed(request, tmp_path, clip):
    with (
        RtspFeed(tmp_path, clip, PASSWORD) if request.param == "rtsp" else MjpegFeed(PASSWORD) as f
    ):
        yield f


def with_password(address, password):
    return address.replace("://", f"://user:{quote(password, safe='')}@")


def test_addresses_are_told_from_paths():
    live = ["0", "/dev/video2", "/dev/v4l/by-id/usb-cam", "RTSP://cam/1", "zmq+ipc:///tmp/a"]
    paths = ["./0", "20240131", "0.mp4", "a:b.mp4", "C://clips/a.mp4"]
    assert [text for text in live + paths if is_live_address(text)] == live


def test_frames_return_after_a_kill_and_after_a_freeze(feed):
    warnings, frames = [], []
    source = open_live(with_password(feed.address, PASSWORD), warn=warnings.append)
    reader = threading.Thread(target=lambda: frames.extend(source.frames()))
    with source:
        reader.start()
        for fail, mend in [(feed.kill, feed.start), (feed.freeze, feed.thaw)]:
            before = len(frames)
            until(lambda before=before: len(frames) > before + 8, 60)
            warnings.clear()
            fail()
            until(lambda: any("reconnecting" in warning for warning in warnings), 60)
            time.sleep(0.6)
            mend()
            until(lambda: any("back after" in warning for warning in warnings), 60)
            assert all(
                line.startswith(feed.address.replace("://", "://user:***@")) for line in warnings
            )
        before = len(frames)
        until(lambda: len(frames) > before, 60)
    reader.join()

    assert (frames[0].index, frames[0].size) == (0, SIZE)
    steps = [(b.index - a.index, b.time - a.time) for a, b in pairwise(frames)]
    assert all(count > 0 and seconds > 0 for count, seconds in steps)
    outages = [(count, seconds) for count, seconds in steps if seconds > 0.6]
    assert len(outages) >= 2
    assert all(count == pytest.approx(seconds * FPS, rel=0.4) for count, seconds in outages)


def test_a_wrong_password_is_refused_without_being_shown(feed):
    address = with_password(feed.address, "hunter2")
    with pytest.raises(InputError, match="password was refused") as refusal:
        open_live(address, warn=print)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("lengths", [True, False])
def test_a_slow_reader_gets_the_first_frame_and_then_the_newest(lengths):
    with MjpegFeed(lengths=lengths) as feed, open_live(feed.address, warn=print) as source:
        time.sleep(0.2)
        assert source.size == SIZE
        until(lambda: source.dropped >= 5, 60)
        first, second = islice(source.frames(), 2)

    assert (first.index, number_of(first.image)) == (0, 0)
    assert second.index >= number_of(second.image) > 5


def test_a_decoder_that_is_too_slow_skips_to_the_present(monkeypatch):
    decode = connection._decode_packet
    monkeypatch.setattr(connection, "_decode_packet", lambda p: time.sleep(0.2) or decode(p))
    with MjpegFeed() as feed, open_live(feed.address, warn=print) as source:
        frames = list(islice(source.frames(), 8))

    assert number_of(frames[-1].image) > 14
    assert source.dropped > 7


def test_indices_go_on_after_a_restart_and_every_skips():
    with MjpegFeed(fps=50) as feed, open_live(feed.address, every=3, warn=print) as source:
        frames = list(islice(source.frames(after=500), 4))
        frames += islice(source.frames(after=frames[-1].index), 1)

    assert frames[0].index > 500
    assert all(later.index - earlier.index >= 3 for earlier, later in pairwise(frames))


def test_an_absent_camera_is_an_error_unless_it_is_waited_for():
    feed, warnings = MjpegFeed(), []
    with pytest.raises(InputError, match="cannot read it: connection refused"):
        open_live(feed.address, warn=print)

    def plug_in(warning):
        warnings.append(warning)
        if len(warnings) == 1:
            feed.start()

    with open_live(feed.address, warn=plug_in, wait=True) as source:
        assert next(source.frames()).index == 0
    feed.kill()
    assert warnings[0] == f"{feed.address}: connection refused; reconnecting"


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("{server}/page", "not video"),
        ("{server}/nothing", "no such stream"),
        ("63", "no such file"),
    ],
)
def test_what_is_no_camera_is_named(address, cause, monkeypatch):
    monkeypatch.setattr("contourflow.io.live.camera.PARAMS", ReconnectParams(open_timeout_s=0))
    with MjpegFeed() as feed, pytest.raises(InputError, match=cause):
        open_live(address.format(server=feed.address.removesuffix("/cam")), warn=print)


def test_a_password_that_ffmpeg_would_cut_short_is_refused():
    with pytest.raises(InputError, match="127 characters"):
        open_live(with_password(f"rtsp://127.0.0.1:{free_port()}/cam", "#" * 50), warn=print)


def test_a_mistyped_scheme_gets_a_hint():
    with pytest.raises(InputError, match="did you mean 'rtsp'"):
        open_live(f"rstp://127.0.0.1:{free_port()}/cam", warn=print)


def test_a_snapshot_address_is_polled_quietly():
    warnings = []
    with MjpegFeed() as feed:
        with open_live(feed.address.replace("cam", "still.jpg"), warn=warnings.append) as source:
            assert [frame.size for frame in islice(source.frames(), 3)] == [SIZE] * 3
        assert warnings == []


def test_a_finished_video_at_a_url_loses_no_frame_and_ends(tmp_path):
    with MjpegFeed() as feed:
        feed.files["/clip.mkv"] = write_clip(tmp_path / "clip.mkv").read_bytes()
        with open_source(feed.address.replace("cam", "clip.mkv")) as source:
            assert not source.live
            assert [frame.index for frame in source.frames()] == list(range(LOOP_FRAMES))

        feed.lengths = False  # As a camera sends a container that has no end.
        assert open_source(feed.address.replace("cam", "clip.mkv")).live


def polled(container, ready):
    """As AVFoundation, which exists only on macOS: a read fails unless a frame is `ready`."""

    def demux():
        while next(ready):
            yield next(packets)
        raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    packets = container.demux()
    return SimpleNamespace(streams=container.streams, demux=demux)


def test_a_device_with_no_frame_yet_is_waited_for_until_it_stalls(clip, monkeypatch):
    monkeypatch.setattr(connection, "PARAMS", connection.ReadParams(max_backlog_s=60))
    with av.open(clip) as container:
        pictures = connection.decode_frames(polled(container, cycle([False, False, True])), 60)
        assert [round(picture.time * FPS) for picture, _ in islice(pictures, 5)] == [0, 1, 2, 3, 4]

    with av.open(clip) as container, pytest.raises(connection.Stalled):
        next(connection.decode_frames(polled(container, cycle([False])), 0.02))


def test_srt_is_refused_at_once_with_a_remedy():
    with pytest.raises(InputError, match="lacks this protocol; relay the feed as RTSP"):
        open_source(f"srt://127.0.0.1:{free_port()}", wait=True)


def test_a_paced_file_starts_at_the_first_pull_and_counts_its_drops(clip):
    with paced(open_source(str(clip), start=72)) as source:
        time.sleep(0.2)
        frames, began = [], time.monotonic()
        for frame in source.frames():
            frames.append(frame)
            time.sleep(0.15)

    assert time.monotonic() - began > 23 / FPS
    assert (frames[0].index, frames[-1].index) == (72, 95)
    assert source.dropped == 24 - len(frames) > 10
    assert all(frame.time == pytest.approx(frame.index / FPS) for frame in frames)
    assert all(abs(number_of(frame.image) - frame.index) <= 2 for frame in frames)


def test_gaps_count_as_frames_but_jitter_and_clock_jumps_do_not():
    numbering = FrameNumbering(fps=25)
    stamps = [0.0, 0.1, 0.2, 0.3, 0.47, 0.5, 2.5, 2.6, 90_000.0, 1.0, 1.1]
    numbers, times = zip(*(numbering.assign(stamp) for stamp in stamps), strict=True)

    assert numbers == (0, 1, 2, 3, 4, 5, 25, 26, 27, 28, 29)
    assert list(times) == sorted(set(times))
    assert times[-1] - times[0] == pytest.approx(2.7, abs=0.01)
