"""`--live`: a file that plays at its own rate and does not wait for the tracker."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from contourflow.frames import Frame
from contourflow.io.live.base import LiveFrame, LiveSource
from contourflow.io.sources.base import Source


class PacedSource(LiveSource):
    """Keeps the file's own indices and times, and ends with its last frame."""

    def __init__(self, file: Source) -> None:
        super().__init__(file.name, file.fps)
        self.size, self.frame_count = file.size, file.frame_count
        self._file = file
        self._after: int | None = None

    def frames(self, after: int | None = None) -> Iterator[Frame]:
        self._after = after
        while shot := self._take():
            if after is None or shot.number > after:
                yield Frame(shot.number, shot.time, shot.image())

    def close(self) -> None:
        super().close()
        self._file.close()

    def _shots(self) -> Iterator[LiveFrame]:
        time_0 = None
        for frame in self._file.frames(self._after):
            if time_0 is None:
                time_0 = time.monotonic() - frame.time
            if self._closed.wait(time_0 + frame.time - time.monotonic()):
                return
            yield LiveFrame(frame.index, frame.time, partial(np.asarray, frame.image))
