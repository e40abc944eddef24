"""Cameras and network feeds, reconnected for ever."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import av
from av.container import InputContainer

from contourflow.errors import InputError
from contourflow.io.live.base import LiveFrame, LiveSource
from contourflow.io.live.connection import CameraError, Stalled, connect, pictures
from contourflow.io.live.credentials import redact, reveal
from contourflow.io.live.frame_numbering import FrameNumbering
from contourflow.io.sources.base import DEFAULT_FPS, Selection, Source, Warn
from contourflow.io.sources.frame_converter import FrameConverter
from contourflow.io.sources.trust import Trust
from contourflow.io.sources.video import VideoFile
from contourflow.limits import check_frame_size

_STALL_S, _MAX_STALL_S = 2.0, 64.0
_STALL_PERIODS = 3
_FIRST_RETRY_S, _MAX_RETRY_S = 0.1, 1.0
# Cameras lock an account after a few quick failures.
_REFUSED_RETRY_S = 30.0
_PATIENCE_AT_START_S = 2.0
_REMIND_S = 300.0
# FFmpeg invents times at 25 frames a second for these.
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "image2", "h264", "hevc")


def open_camera(address: str, *, every: int, warn: Warn, wait: bool, trust: Trust) -> Source:
    """A URL that holds a finished video is read as a file is: every frame, once."""
    camera = CameraSource(address, every, warn, trust)
    give_up = time.monotonic() + _PATIENCE_AT_START_S
    while True:
        try:
            # This connection is not kept: by the first pull, its first frame would be old.
            with connect(address, _STALL_S, trust) as container:
                camera.measure(container)
                finite = _is_finished_video(container)
            if finite:
                return VideoFile(reveal(address), camera.name, Selection(every=every), warn, trust)
            return camera
        except CameraError as error:
            if wait:
                return camera
            if error.refused or time.monotonic() > give_up:
                raise InputError(f"{camera.name}: cannot read it: {error}") from None
        time.sleep(_MAX_RETRY_S / 4)


def _is_finished_video(container: InputContainer) -> bool:
    # A duration alone proves nothing: live MP4 states that of its first fragment.
    timed = container.format.name not in _UNTIMED_FORMATS
    return timed and bool(container.duration) and (container.size or 0) > 0


class CameraSource(LiveSource):
    def __init__(self, address: str, every: int, warn: Warn, trust: Trust) -> None:
        super().__init__(redact(address), DEFAULT_FPS, every)
        self._address, self._warn, self._trust = address, warn, trust
        self._stall_s = _STALL_S
        self._heard = time.monotonic()
        self._reported: dict[str, float] = {}

    def measure(self, container: InputContainer) -> None:
        stream = container.streams.video[0]
        rate = float(stream.average_rate or stream.guessed_rate or 0)
        self.fps = rate if 0 < rate <= 1000 else DEFAULT_FPS

    def _shots(self) -> Iterator[LiveFrame]:
        timeline = FrameNumbering(self.fps)
        retry_s = _FIRST_RETRY_S
        while not self._closed.is_set():
            count = 0
            try:
                for shot in self._connection(timeline):
                    count += 1
                    self._report_return()
                    yield shot
            except CameraError as error:
                if self._closed.is_set():
                    return
                retry_s = _FIRST_RETRY_S if count else min(2 * retry_s, _MAX_RETRY_S)
                stalled = isinstance(error, Stalled)
                if count > 1:
                    self._stall_s = max(_STALL_S, _STALL_PERIODS * timeline.period_s)
                elif stalled:  # Perhaps a camera so slow that its pauses look like stalls.
                    self._stall_s = min(2 * self._stall_s, _MAX_STALL_S)
                if stalled or count != 1:  # One picture and the end is a snapshot's address.
                    self._report_outage(str(error))
                self._closed.wait(_REFUSED_RETRY_S if error.refused else retry_s)

    def _connection(self, timeline: FrameNumbering) -> Iterator[LiveFrame]:
        container = connect(self._address, self._stall_s, self._trust)
        try:
            self.measure(container)
            timeline.interrupt()
            upright = FrameConverter(self.name, container.streams.video[0].sample_aspect_ratio)
            timed = container.format.name not in _UNTIMED_FORMATS
            for picture, skipped in pictures(container, self._stall_s):
                if self._closed.is_set():
                    return
                check_frame_size(picture.width, picture.height, self.name)
                stamp = picture.time if timed and picture.pts is not None else time.monotonic()
                yield LiveFrame(*timeline.place(stamp, skipped), partial(upright, picture), skipped)
        finally:
            with suppress(av.FFmpegError):
                container.close()

    def _report_outage(self, cause: str) -> None:
        now = time.monotonic()
        if now >= self._reported.get(cause, now - _REMIND_S - 1) + _REMIND_S:
            self._reported[cause] = now
            self._warn(f"{self.name}: {cause}; reconnecting")

    def _report_return(self) -> None:
        now = time.monotonic()
        if self._reported:
            self._warn(f"{self.name}: back after {now - self._heard:.1f} s")
            self._reported.clear()
        self._heard = now
