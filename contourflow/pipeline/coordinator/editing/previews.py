"""Any frame of a file on request, apart from the frames that are being tracked."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import av

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.output.layout import OutputError
from contourflow.io.sources import open_source
from contourflow.io.sources.base import Source
from contourflow.pipeline.context import Stopped
from contourflow.pipeline.coordinator.editing.file_frames import FileFrames
from contourflow.pipeline.coordinator.editing.proxy import MAX_SIDE_PX, Proxy, Size
from contourflow.pipeline.launch.model import StreamConfig

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PreviewParams:
    read_on_frames: int = 8  # A frame this near is reached by reading on, and not by seeking.
    max_seek_pixels: int = 32 * 1920 * 1080  # If a seek may decode more, a proxy is made.
    quiet_s: float = 0.5  # Making it waits so long after each request.
    decoder_threads: int = 4


PARAMS = PreviewParams()


class Previews:
    """For one thread. `is_idle` says whether the run has CPU time to spare."""

    def __init__(
        self, stream: StreamConfig, folder: Path, frames: FileFrames, is_idle: Callable[[], bool]
    ) -> None:
        self._stream, self._frames, self._is_idle = stream, frames, is_idle
        self._proxy = Proxy(folder, frames.first, frames.every)
        self._reading: Iterator[Frame] = iter(())
        self._latest: Frame | None = None
        self._reading_proxy: Iterator[tuple[Frame, Size]] = iter(())
        self._latest_of_proxy: int | None = None
        self._asked_at = 0.0
        self._closed, self._resources = threading.Event(), ExitStack()

    def prepare(self) -> None:
        """Index the video, and begin a proxy if its seeks are slow."""
        width, height = self._frames.size
        if self._source.longest_seek() * width * height > PARAMS.max_seek_pixels:
            thread = threading.Thread(target=self._make_proxy, name="proxy")
            thread.start()
            self._resources.callback(thread.join)

    def shown(self, index: int, max_side: int) -> tuple[Frame, Size]:
        """A frame that may be scaled down and compressed again, and its own size."""
        self._asked_at = time.monotonic()
        is_enough = min(max_side, max(self._frames.size)) <= MAX_SIDE_PX
        if is_enough and self._frames.includes(index) and self._proxy.has(index):
            # A damaged part costs only speed.
            with suppress(ValueError, av.FFmpegError):
                if found := self._from_proxy(index):
                    return found
        frame = self.exact(index)
        return frame, frame.size

    def exact(self, index: int) -> Frame:
        self._asked_at = time.monotonic()
        frames, latest = self._frames, self._latest
        if frames.includes(index):
            if not (latest and 0 <= index - latest.index <= PARAMS.read_on_frames * frames.every):
                self._reading, latest = self._source.frames(index - 1), None
            if latest is None or latest.index < index:
                latest = self._latest = next((f for f in self._reading if f.index >= index), None)
            if latest is not None and latest.index == index:
                return latest
        raise InputError(
            f"there is no frame {index}: the frames are "
            f"{frames.first}, {frames.first + frames.every}, … {frames.last}"
        )

    def close(self) -> None:
        self._closed.set()
        self._resources.close()

    def _from_proxy(self, index: int) -> tuple[Frame, Size] | None:
        latest, self._latest_of_proxy = self._latest_of_proxy, None
        if latest is None or not self._proxy.start_of(index) <= latest < index:
            self._reading_proxy = self._proxy.read(index)
        found = next((each for each in self._reading_proxy if each[0].index == index), None)
        self._latest_of_proxy = index if found else None
        return found

    def _make_proxy(self) -> None:
        proxy = self._proxy
        try:
            with suppress(Stopped), self._open(threads=1) as source:
                frames = self._when_idle(source.frames(proxy.first_missing() - 1))
                for start, part in groupby(frames, lambda frame: proxy.start_of(frame.index)):
                    proxy.write(start, part)
        except (InputError, OutputError) as error:
            log.warning("seeks stay slow: %s", error)

    def _when_idle(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        while True:
            while not (self._is_idle() and time.monotonic() - self._asked_at > PARAMS.quiet_s):
                if self._closed.wait(PARAMS.quiet_s):
                    break
            if self._closed.is_set():
                raise Stopped
            if (frame := next(frames, None)) is None or not self._frames.includes(frame.index):
                return
            yield frame

    @cached_property
    def _source(self) -> Source:
        return self._resources.enter_context(self._open(PARAMS.decoder_threads))

    def _open(self, threads: int) -> Source:
        source, start, every = self._stream.source, self._stream.start, self._stream.every
        return open_source(source, start=start, every=every, warn=lambda _: None, threads=threads)
