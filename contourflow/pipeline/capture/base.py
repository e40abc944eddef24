"""Where the coordinator gets its frames: from the capture node, or from the source itself."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from contourflow.frames import Frame
from contourflow.io.recording.packets import Packet
from contourflow.transports.codec import Body


@dataclass(frozen=True, slots=True)
class SourceInfo:
    name: str
    fps: float
    frame_count: int | None
    live: bool  # Not for a finished video, even if it lies at a URL.


@dataclass(frozen=True, slots=True, eq=False)
class CapturedFrame:
    frame: Frame
    decoded: float  # On this process's monotonic clock.
    dropped: int  # Frames dropped since the previous captured frame.
    cpu_s: float

    def body(self) -> Body:
        return {
            "index": int(self.frame.index),
            "time": float(self.frame.time),
            "image": self.frame.image,
            "age_s": time.monotonic() - self.decoded,  # Machines share no clock.
            "dropped": self.dropped,
            "cpu_s": self.cpu_s,
        }

    @staticmethod
    def of(body: Body) -> "CapturedFrame":
        frame = Frame(body["index"], body["time"], body["image"])
        return CapturedFrame(
            frame, time.monotonic() - body["age_s"], body["dropped"], body["cpu_s"]
        )


class FrameReader(ABC):
    @abstractmethod
    def facts(self) -> SourceInfo: ...

    @abstractmethod
    def take(self, after: int | None) -> CapturedFrame | None:
        """A file's frame after that index, or a live source's newest. None at the end."""

    @abstractmethod
    def sample(self, number: int) -> CapturedFrame | None:
        """One of a few dozen frames spread over a file, counted from 0. None after the last."""

    @abstractmethod
    def problem(self) -> str | None:
        """Why a live source gives no frames. It may be called from any thread."""

    @abstractmethod
    def packets(self) -> list[Packet]:
        """A recorded source's since the last call. It is for one thread, which may be another."""

    def ask_ahead(self) -> None:  # noqa: B027 - a local reader has nothing to prefetch.
        """Request the next frame while the current one is tracked."""

    @abstractmethod
    def close(self) -> None: ...
