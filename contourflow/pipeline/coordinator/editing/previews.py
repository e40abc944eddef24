"""Any frame of a file on request, apart from the frames that are being tracked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.sources import open_source
from contourflow.io.sources.base import Source
from contourflow.pipeline.coordinator.editing.file_frames import FileFrames
from contourflow.pipeline.coordinator.result_buffer import encode_jpeg
from contourflow.pipeline.launch.model import StreamConfig

_READ_ON_FRAMES = 8  # A frame this near is reached by reading on, and not by seeking.


@dataclass(frozen=True, slots=True, eq=False)
class Preview:
    index: int
    time: float
    size: tuple[int, int]  # Of the frame itself.
    jpeg: Array


class Previews:
    def __init__(self, stream: StreamConfig, folder: Path, frames: FileFrames) -> None:
        self._stream, self._frames = stream, frames
        self._reading: Iterator[Frame] = iter(())
        self._latest: Frame | None = None

    def get(self, index: int, max_side: int | None) -> Preview:
        frame = self.exact(index)
        return Preview(index, frame.time, frame.size, encode_jpeg(frame, max_side or 16384))

    def exact(self, index: int) -> Frame:
        frames, latest = self._frames, self._latest
        if frames.includes(index):
            if latest is None or not 0 <= index - latest.index <= _READ_ON_FRAMES * frames.every:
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
        if "_source" in vars(self):
            self._source.close()

    @cached_property
    def _source(self) -> Source:
        stream = self._stream
        return open_source(
            stream.source, start=stream.start, every=stream.every, warn=lambda _: None
        )
