"""What every source of frames offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

from contourflow.frames import Frame

Warn = Callable[[str], None]
AnySource = TypeVar("AnySource", bound="Source")


class Source(ABC):
    """Frames in order. Whatever opens a source raises `InputError` if it cannot be read."""

    name: str  # Safe to print: it holds no password.
    size: tuple[int, int]  # Width and height of the first frame.
    fps: float  # Nominal: of the source itself, before any frames are skipped.
    frame_count: int | None = None  # How many frames `frames()` yields; an estimate.
    live: bool = False
    dropped: int = 0  # Frames that a live source passed over to stay current.

    @abstractmethod
    def frames(self, after: int | None = None) -> Iterator[Frame]:
        """The frames whose index is above `after`: the same ones that a whole pass would give."""

    def close(self) -> None:  # noqa: B027 - most files hold nothing open between passes.
        """Let go of the file, device or connection."""

    def __enter__(self: AnySource) -> AnySource:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
