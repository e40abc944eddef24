"""What every source of frames offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from contourflow.errors import InputError
from contourflow.frames import Frame

Warn = Callable[[str], None]
AnySource = TypeVar("AnySource", bound="Source")


@dataclass(frozen=True, slots=True)
class Selection:
    """The frame indices `start`, `start + every`, and so on."""

    start: int = 0
    every: int = 1

    def __post_init__(self) -> None:
        if self.start < 0:
            raise InputError(f"start must be a frame index from 0, not {self.start}")
        if self.every < 1:
            raise InputError(f"every must be 1 or more frames, not {self.every}")

    def __contains__(self, index: int) -> bool:
        return index >= self.start and (index - self.start) % self.every == 0

    def count(self, total: int) -> int:
        return len(range(self.start, total, self.every))

    def first_after(self, after: int | None) -> int:
        return self.start + (0 if after is None else self.count(after + 1) * self.every)

    def past_end(self, name: str, total: int) -> InputError:
        return InputError(f"{name}: cannot start at frame {self.start}; the last is {total - 1}")


class Source(ABC):
    """Frames in order. Whatever opens a source raises `InputError` if it cannot be read."""

    name: str  # Safe to print: it holds no password.
    size: tuple[int, int]  # Width and height of the first frame.
    fps: float  # Nominal: of the source itself, before any frames are skipped.
    frame_count: int | None = None  # How many frames `frames()` yields; an estimate.
    live: bool = False
    arrived: float | None = None  # When a live source got its last frame, by `time.monotonic`.
    dropped: int = 0  # Frames that a live source skipped to stay current.
    problem: str | None = None  # Why a live source gives no frames, as far as it knows.

    @abstractmethod
    def frames(self, after: int | None = None) -> Iterator[Frame]:
        """The frames whose index is above `after`: the same ones that a full pass would give."""

    def longest_seek(self) -> int:
        """The most frames that must be decoded to reach one. Finding out may read the file."""
        return 1

    def close(self) -> None:  # noqa: B027 - most files hold nothing open between passes.
        """Release the file, device or connection."""

    def __enter__(self: AnySource) -> AnySource:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
