"""What every live source shares: a thread that reads all frames and keeps only the newest."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from contourflow.frames import Frame
from contourflow.io.sources.base import Source

_CLOSE_WAIT_S = 1.0


@dataclass(frozen=True, slots=True)
class LiveFrame:
    """A frame as it arrives. Colour conversion waits until it is known not to be dropped."""

    number: int  # Rises by one for each frame period, outages included.
    time: float
    image: Callable[[], NDArray[np.uint8]]
    missed: int = 0  # Frames just before it that were dropped before they were decoded.
    arrived: float = field(default_factory=monotonic)


class LiveSource(Source):
    """Reading starts with the first pull. The first frame is kept; after it the newest wins."""

    live = True

    def __init__(self, name: str, fps: float, every: int = 1) -> None:
        self.name, self.fps, self._every = name, fps, every
        self._closed = threading.Event()
        self._changed = threading.Condition()
        self._first: LiveFrame | None = None
        self._newest: LiveFrame | None = None
        self._ended = False
        self._failure: Exception | None = None
        self._reader: threading.Thread | None = None
        self._index_of_number_0: int | None = None

    @abstractmethod
    def _shots(self) -> Iterator[LiveFrame]:
        """Frames as they arrive, until `_closed` is set. Runs in the reading thread."""

    @cached_property
    def size(self) -> tuple[int, int]:  # type: ignore[override]
        """Waits for a first frame, unless the size was known at opening."""
        shot = self._wait()
        height, width = shot.image().shape[:2] if shot else (0, 0)
        return width, height

    def frames(self, after: int | None = None) -> Iterator[Frame]:
        lowest = 0 if after is None else after + 1
        while shot := self._take():
            index = self._index(shot, lowest)
            lowest = index + 1
            yield Frame(index, shot.time, shot.image())

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        if self._reader is not None:
            self._reader.join(_CLOSE_WAIT_S)

    def _index(self, shot: LiveFrame, lowest: int) -> int:
        if self._index_of_number_0 is None:
            # After a restart, the wait for this frame was an outage like any other.
            self._index_of_number_0 = lowest if lowest else -shot.number
        self._index_of_number_0 = max(self._index_of_number_0, lowest - shot.number)
        return self._index_of_number_0 + shot.number

    def _wait(self) -> LiveFrame | None:
        with self._changed:
            if self._reader is None and not self._closed.is_set():
                self._reader = threading.Thread(target=self._read, name="live", daemon=True)
                self._reader.start()
            self._changed.wait_for(
                lambda: self._first or self._newest or self._ended or self._closed.is_set()
            )
            shot = None if self._closed.is_set() else self._first or self._newest
        if shot is None and self._failure is not None:
            raise self._failure
        return shot

    def _take(self) -> LiveFrame | None:
        with self._changed:
            shot = self._wait()
            if shot is self._first:
                self._first = None
            else:
                self._newest = None
            self.arrived = shot.arrived if shot else self.arrived
            return shot

    def _read(self) -> None:
        due = None
        try:
            for shot in self._shots():
                with self._changed:
                    self.dropped += shot.missed // self._every
                    if due is None:
                        self._first = shot
                    elif shot.number >= due:
                        self.dropped += self._newest is not None
                        self._newest = shot
                    else:
                        continue
                    due = shot.number + self._every
                    self._changed.notify_all()
        except Exception as error:
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()
