"""Tells whether a source is the one that was tracked, wherever it has been moved."""

import hashlib
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Image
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


_MAX_DECODER_DIFFERENCE = 1.0  # As a mean, in levels of 255.
_COMPARED_PIXELS = 50_000


def is_same_picture(image: Image, earlier: Image) -> bool:
    """Whether an earlier release decoded `image` as `earlier`, with other colours for HD or HDR."""
    step = max(1, image.size // 3 // _COMPARED_PIXELS)
    now, then = image.reshape(-1, 3)[::step] / 255, earlier.reshape(-1, 3)[::step]
    # Any smooth change of colours is close to a cubic polynomial.
    powers = [each for each in product(range(4), repeat=3) if sum(each) <= 3]
    terms = np.column_stack([(now**each).prod(axis=1) for each in powers])
    fitted = terms @ np.linalg.lstsq(terms, then, rcond=None)[0]
    return bool(np.abs(fitted - then).mean() <= _MAX_DECODER_DIFFERENCE)
