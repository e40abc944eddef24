"""What image folders and TIFF stacks share: frames that can be read in any order."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from natsort import natsorted, ns
from PIL import ExifTags, Image

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.channels import as_bgr
from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS, Frame
from contourflow.io.images import open_image, pixels_of
from contourflow.io.sources.base import Selection, Source, Warn
from contourflow.io.sources.bit_depth import Levels, spread_over


class ImageSequence(Source):
    def __init__(self, name: str, total: int, selection: Selection, warn: Warn) -> None:
        self.name = name
        self._total = total
        self._selection = selection
        self._warn = warn
        self._levels: Levels | None = None
        self.frame_count = selection.count(total)
        if not self.frame_count:
            raise selection.past_end(name, total)
        # Prompts refer to the first frame, so no other can stand in for it.
        self.size = self._frame(selection.start).size

    @abstractmethod
    def _read(self, index: int) -> tuple[Array, float]:
        """A frame's grey or BGR pixels at any depth, and its time. May raise `InputError`."""

    def frames(self, after: int | None = None) -> Iterator[Frame]:
        first = self._selection.first_after(after)
        for index in range(first, self._total, self._selection.every):
            try:
                frame = self._frame(index)
            except InputError as error:
                self._warn(f"{error}; going on without frame {index}")
            else:
                yield frame

    def _frame(self, index: int) -> Frame:
        pixels, time = self._read(index)
        if pixels.dtype != np.uint8:
            self._levels = self._levels or Levels.spanning(self._deep_samples())
            pixels = self._levels.to_bytes(pixels)
        return Frame(index, time, as_bgr(pixels))

    def _deep_samples(self) -> Iterator[Array]:
        for index in spread_over(self._total):
            with suppress(InputError):  # Reported when its turn comes.
                yield self._read(index)[0]


IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp"),
    *(".webp", ".pgm", ".ppm", ".pnm", ".jp2", ".avif"),
}
TIMED_BY_FIRST = 5  # Images whose timestamps must differ before the camera's clock is trusted.


def list_images(folder: Path) -> list[Path]:
    """The folder's images in natural order, without hidden and stray files."""
    try:
        paths = [
            path
            for path in folder.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
        ]
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    return natsorted(sorted(paths), key=lambda path: path.stem, alg=ns.IGNORECASE)


def list_frames(folder: Path, warn: Warn) -> list[Path]:
    """The folder's images, less those that are plainly no frames, such as a mask or a cover."""
    paths = list_images(folder)
    if not paths:
        inner = next((path for path in sorted(folder.iterdir()) if path.is_dir()), None)
        hint = f"; name a folder inside it, such as {inner}" if inner else ""
        raise InputError(f"{folder}: the folder holds no images (JPEG, PNG, TIFF, BMP, …){hint}")
    patterns = Counter(map(_pattern, paths))
    stems = Counter(path.stem for path in paths)
    (usual, usual_count), *_ = Counter(path.suffix.lower() for path in paths).most_common()
    if len(stems) < len(paths) and usual_count * 2 <= len(paths):
        twins = " and ".join([path.name for path in paths if stems[path.stem] > 1][:2])
        raise InputError(f"{folder}: holds two sequences ({twins}); give each its own folder")
    one_series = max(patterns.values()) * 2 > len(paths) > 2
    strays = {
        path
        for path in paths
        if (one_series and patterns[_pattern(path)] == 1)
        or (stems[path.stem] > 1 and path.suffix.lower() != usual)
    }
    if strays:
        names = ", ".join(sorted(path.name for path in strays)[:3]) + ", …" * (len(strays) > 3)
        warn(f"{folder}: left out {names}, named unlike the frames")
    return [path for path in paths if path not in strays]


def _pattern(path: Path) -> str:
    return re.sub(r"\d+", "0", path.stem.lower())


class ImageFiles(ImageSequence):
    """A frame's index is its position. Its time is EXIF's, from the first image, if usable."""

    def __init__(self, name: str, paths: list[Path], selection: Selection, warn: Warn) -> None:
        self._paths = paths
        self.fps = DEFAULT_FPS
        self._began: datetime | None = None
        stamps: list[datetime] = []
        for path in paths[:TIMED_BY_FIRST]:
            with suppress(InputError), open_image(path) as image:
                stamps += filter(None, [_taken(image)])
        if len(stamps) == len(paths[:TIMED_BY_FIRST]) > 1 and stamps == sorted(set(stamps)):
            self._began = stamps[0]
            self.fps = (len(stamps) - 1) / (stamps[-1] - stamps[0]).total_seconds()
        super().__init__(name, len(paths), selection, warn)

    def _read(self, index: int) -> tuple[Array, float]:
        with open_image(self._paths[index]) as image:
            pixels = pixels_of(image, self._paths[index])
            if self._began and (taken := _taken(image)):
                return pixels, (taken - self._began).total_seconds()
        return pixels, index / self.fps


def _taken(image: Image.Image) -> datetime | None:
    tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    fraction = str(tags.get(ExifTags.Base.SubsecTimeOriginal, "")).strip("\0 ")[:6] or "0"
    try:
        stamp = f"{tags[ExifTags.Base.DateTimeOriginal]}.{fraction}"
        return datetime.strptime(stamp, "%Y:%m:%d %H:%M:%S.%f")
    except (KeyError, ValueError):
        return None
