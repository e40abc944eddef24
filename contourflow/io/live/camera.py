"""Cameras and network feeds, reconnected for ever."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import av
from av.container import InputContainer

from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS
from contourflow.io.live.base import LiveFrame, LiveSource
from contourflow.io.live.connection import CameraError, Stalled, connect, decode_frames
from contourflow.io.live.credentials import redact, reveal
from contourflow.io.live.frame_numbering import FrameNumbering
from contourflow.io.recording.camera_packets import CameraPackets
from contourflow.io.recording.packets import CODECS
from contourflow.io.sources.base import Selection, Source, Warn
from contourflow.io.sources.frame_converter import FrameConverter
from contourflow.io.sources.network import Trust
from contourflow.io.sources.video import VideoFile
from contourflow.limits import check_frame_size


@dataclass(frozen=True, slots=True)
class ReconnectParams:
    stall_s: float = 2.0  # Silence for this long, and for `stall_periods` frames, is a stall.
    stall_periods: int = 3
    max_stall_s: float = 64.0
    first_retry_s: float = 0.1
    max_retry_s: float = 1.0
    refused_retry_s: float = 30.0  # Cameras lock an account after a few quick failures.
    open_timeout_s: float = 2.0
    repeat_warning_s: float = 300.0


PARAMS = ReconnectParams()
# FFmpeg invents times at 25 frames a second for these.
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "image2", "h264", "hevc")


def open_camera(address: str, *, every: int, warn: Warn, wait: bool, trust: Trust) -> Source:
    """A URL that holds a finished video is read as a file is: every frame, once."""
    camera = CameraSource(address, every, warn, trust)
    deadline = time.monotonic() + PARAMS.open_timeout_s
    while True:
        try:
            # This connection is not kept: by the first pull, its first frame would be old.
            with connect(address, PARAMS.stall_s, trust) as container:
                camera.read_fps(container)
                finite = _is_finished_video(container)
            if finite:
                return VideoFile(reveal(address), camera.name, Selection(every=every), warn, trust)
            return camera
        except CameraError as error:
            if wait:
                return camera
            if error.refused or time.monotonic() > deadline:
                raise InputError(f"{camera.name}: cannot read it: {error}") from None
        time.sleep(PARAMS.max_retry_s / 4)


def _is_finished_video(container: InputContainer) -> bool:
    # A duration alone proves nothing: live MP4 states that of its first fragment.
    timed = container.format.name not in _UNTIMED_FORMATS
    return timed and bool(container.duration) and (container.size or 0) > 0


class CameraSource(LiveSource):
    def __init__(self, address: str, every: int, warn: Warn, trust: Trust) -> None:
        super().__init__(redact(address), DEFAULT_FPS, every)
        self._address, self._warn, self._trust = address, warn, trust
        self._stall_s = PARAMS.stall_s
        self._last_frame_at = time.monotonic()
        self._reported: dict[str, float] = {}

    def read_fps(self, container: InputContainer) -> None:
        stream = container.streams.video[0]
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        self.fps = rate if 0 < rate <= 1000 else DEFAULT_FPS

    def _receive(self) -> Iterator[LiveFrame]:
        numbering = FrameNumbering(self.fps)
        retry_s = PARAMS.first_retry_s
        while not self._closed.is_set():
            count = 0
            try:
                for received in self._connection(numbering):
                    count += 1
                    self._report_return()
                    yield received
            except CameraError as error:
                if self._closed.is_set():
                    return
                retry_s = PARAMS.first_retry_s if count else min(2 * retry_s, PARAMS.max_retry_s)
                stalled = isinstance(error, Stalled)
                if count > 1:
                    self._stall_s = max(PARAMS.stall_s, PARAMS.stall_periods * numbering.period_s)
                elif stalled:  # Perhaps a camera so slow that its pauses look like stalls.
                    self._stall_s = min(2 * self._stall_s, PARAMS.max_stall_s)
                if stalled or count != 1:  # One image and the end is a snapshot's address.
                    self._report_outage(str(error))
                self._closed.wait(PARAMS.refused_retry_s if error.refused else retry_s)

    def _connection(self, numbering: FrameNumbering) -> Iterator[LiveFrame]:
        container = connect(self._address, self._stall_s, self._trust)
        video, own = container.streams.video[0], None
        try:
            self.read_fps(container)
            if self._packets and video.codec_context and video.codec_context.name in CODECS:
                own = CameraPackets(video, self._packets.add)
            convert = FrameConverter(self.name, video.sample_aspect_ratio)
            timed = container.format.name not in _UNTIMED_FORMATS
            for picture, skipped in decode_frames(
                container, self._stall_s, own.add if own else None
            ):
                if self._closed.is_set():
                    return
                check_frame_size(picture.width, picture.height, self.name)
                stamp = own.stamp_of(picture) if own else picture.time
                stamp = stamp if timed and stamp is not None else time.monotonic()
                number, seconds = numbering.assign(stamp, skipped)
                if own:
                    own.note_frame(picture, number, seconds)
                yield LiveFrame(number, seconds, partial(convert, picture), skipped, bool(own))
        finally:
            if own:
                own.close()
            numbering.interrupt(own.last_time if own else None)
            with suppress(av.FFmpegError):
                container.close()

    def _report_outage(self, cause: str) -> None:
        now, self.problem = time.monotonic(), cause
        if cause not in self._reported or now >= self._reported[cause] + PARAMS.repeat_warning_s:
            self._reported[cause] = now
            self._warn(f"{self.name}: {cause}; reconnecting")

    def _report_return(self) -> None:
        now = time.monotonic()
        if self._reported:
            self._warn(f"{self.name}: back after {now - self._last_frame_at:.1f} s")
            self._reported.clear()
        self._last_frame_at = now
