"""Tells whether a source is the one that was tracked, wherever it has been moved."""

import hashlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from contourflow.errors import InputError
from contourflow.io.sources.image_sequence import list_frames
from contourflow.io.sources.rosbag import is_bag

# A long video is sampled, since reading it through would delay every restart.
_SAMPLES, _SAMPLE_BYTES = 256, 2**14


class Fingerprint:
    """Of bytes and not of pixels, which differ between decoders."""

    def __init__(self, source: str) -> None:
        self._path = Path(source)
        self._images: list[Path] = []

    def up_to(self, first: int, last: int) -> str:
        """A folder counts by the pictures of those two frames, so it may grow at its end."""
        if not self._path.is_dir() or is_bag(self._path):
            return self._whole
        if last >= len(self._images):
            with suppress(InputError):
                self._images = list_frames(self._path, lambda _: None)
        return _file_digest([*self._images[first : first + 1], *self._images[last : last + 1]])

    @cached_property
    def _whole(self) -> str:
        path = self._path
        if path.exists():
            return _file_digest(_files_of(path))
        # A topic of a bag, or a source that only the capture node's machine has.
        bag, _, topic = str(path).rpartition("#")
        return topic + _file_digest(_files_of(Path(bag))) if is_bag(path) else path.name


def _files_of(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*")) if path.is_dir() else [path]


def _file_digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        # A picture that is gone or cannot be read is the capture node's to report.
        with suppress(OSError), path.open("rb") as file:
            size = path.stat().st_size
            digest.update(f"{size}:".encode())
            for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
