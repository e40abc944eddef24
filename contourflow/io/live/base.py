"""Live sources: a thread reads all frames and keeps only the newest."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from contourflow.frames import Frame
from contourflow.io.recording.packets import Cursor, Packet, PacketBuffer
from contourflow.io.sources.base import Source

if TYPE_CHECKING:
    from contourflow.io.recording.encoder import Encoder

_CLOSE_WAIT_S = 1.0


@dataclass(frozen=True, slots=True)
class LiveFrame:
    """A frame as it arrives. Colour conversion waits until it is known not to be dropped."""

    number: int  # Rises by one for each frame period, outages included.
    time: float
    image: Callable[[], NDArray[np.uint8]]
    missed: int = 0  # Frames just before it that were dropped before they were decoded.
    has_packet: bool = False  # Whether the source records it itself.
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
        self._due: int | None = None  # The number from which a frame is wanted.
        self._ended = False
        self._failure: Exception | None = None
        self._reader: threading.Thread | None = None
        self._index_of_number_0: int | None = None
        self._packets: PacketBuffer | None = None  # Their `frame` is a `LiveFrame.number`.
        self._encoder: Encoder | None = None

    @abstractmethod
    def _receive(self) -> Iterator[LiveFrame]:
        """Frames as they arrive, until `_closed` is set. Runs in the reading thread."""

    @cached_property
    def size(self) -> tuple[int, int]:  # type: ignore[override]
        """Waits for a first frame, unless the size was known at opening."""
        received = self._wait()
        height, width = received.image().shape[:2] if received else (0, 0)
        return width, height

    def frames(self, after: int | None = None) -> Iterator[Frame]:
        lowest = 0 if after is None else after + 1
        while received := self._take():
            index = self._index(received, lowest)
            lowest = index + 1
            yield Frame(index, received.time, received.image())

    def keep_packets(self) -> None:
        """For a recording. Call it before the first pull."""
        from contourflow.io.recording.encoder import Encoder

        self._packets, self._encoder = PacketBuffer(), Encoder(self.fps)

    def packets(self, cursor: Cursor | None) -> tuple[list[Packet], Cursor | None, bool]:
        """As `PacketBuffer.read`. Dropped frames have their packets too."""
        if self._packets is None or (offset := self._index_of_number_0) is None:
            return [], cursor, False
        packets, cursor, has_more = self._packets.read(cursor)
        return [replace(each, frame=each.frame + offset) for each in packets], cursor, has_more

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
        if self._reader is not None:
            self._reader.join(_CLOSE_WAIT_S)

    def _index(self, received: LiveFrame, lowest: int) -> int:
        if self._index_of_number_0 is None:
            # After a restart, the wait for this frame was an outage like any other.
            self._index_of_number_0 = lowest if lowest else -received.number
        self._index_of_number_0 = max(self._index_of_number_0, lowest - received.number)
        return self._index_of_number_0 + received.number

    def _wait(self) -> LiveFrame | None:
        with self._changed:
            if self._reader is None and not self._closed.is_set():
                self._reader = threading.Thread(target=self._read, name="live", daemon=True)
                self._reader.start()
            self._changed.wait_for(
                lambda: self._first or self._newest or self._ended or self._closed.is_set()
            )
            received = None if self._closed.is_set() else self._first or self._newest
        if received is None and self._failure is not None:
            raise self._failure
        return received

    def _take(self) -> LiveFrame | None:
        with self._changed:
            received = self._wait()
            if received is self._first:
                self._first = None
            else:
                self._newest = None
            self.arrived = received.arrived if received else self.arrived
            return received

    def _read(self) -> None:
        self.problem = "it has sent no frame yet"
        try:
            for received in self._receive():
                self.problem = None
                if self._packets is None or self._encoder is None or received.has_packet:
                    self._offer(received)
                    continue
                image = received.image()
                # Tracking begins before the encoding, but who has the frame finds its packet.
                with self._packets.lock:
                    self._offer(replace(received, image=partial(np.asarray, image)))
                    self._packets.add(self._encoder.encode(image, received.number, received.time))
        except Exception as error:
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _offer(self, received: LiveFrame) -> None:
        with self._changed:
            self.dropped += received.missed // self._every
            if self._due is None:
                self._first = received
            elif received.number >= self._due:
                self.dropped += self._newest is not None
                self._newest = received
            else:
                return
            self._due = received.number + self._every
            self._changed.notify_all()


class PacedSource(LiveSource):
    """`--live`: plays a file at its own rate, with its own indices and times."""

    def __init__(self, file: Source) -> None:
        super().__init__(file.name, file.fps)
        self.size, self.frame_count = file.size, file.frame_count
        self._file, self._index_of_number_0 = file, 0
        self._after: int | None = None

    def frames(self, after: int | None = None) -> Iterator[Frame]:
        self._after = after
        while received := self._take():
            if after is None or received.number > after:
                yield Frame(received.number, received.time, received.image())

    def close(self) -> None:
        super().close()
        self._file.close()

    def _receive(self) -> Iterator[LiveFrame]:
        time_0 = None
        for frame in self._file.frames(self._after):
            if time_0 is None:
                time_0 = time.monotonic() - frame.time
            if self._closed.wait(time_0 + frame.time - time.monotonic()):
                return
            yield LiveFrame(frame.index, frame.time, partial(np.asarray, frame.image))
