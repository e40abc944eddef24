"""TIFF stacks, ImageJ and OME hyperstacks included."""

import logging
import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS
from contourflow.io.images import image_errors, pixels_of
from contourflow.io.sources.base import Selection, Warn
from contourflow.io.sources.image_sequence import ImageSequence
from contourflow.limits import check_frame_size

SECONDS_PER_UNIT = {"ms": 1e-3, "msec": 1e-3, "min": 60.0, "h": 3600.0, "hr": 3600.0}

# It logs what it then raises, or works around.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True)
class _Block:
    """Grey frames stored end to end. Past 4 GB, ImageJ gives only the first of them a page."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    @staticmethod
    def of(tiff: tifffile.TiffFile, pages: int) -> "_Block | None":
        series, first = tiff.series[0], tiff.pages.first
        check_frame_size(first.imagewidth, first.imagelength, str(tiff.filehandle.path))
        plain = first.photometric == tifffile.PHOTOMETRIC.MINISBLACK and first.ndim == 2
        upright = first.tags.valueof("Orientation", 1) == 1
        if not (plain and upright and series.dataoffset) or series.size != pages * first.size:
            return None
        return _Block(series.dataoffset, series.dtype.newbyteorder(tiff.byteorder), first.shape)

    def page(self, path: Path, number: int) -> Array:
        size = math.prod(self.shape)
        offset = self.offset + number * size * self.dtype.itemsize
        return np.fromfile(path, self.dtype, size, offset=offset).reshape(self.shape)


class TiffStack(ImageSequence):
    """Channels become red, green and blue; slices in depth are merged by their maximum."""

    def __init__(self, path: Path, selection: Selection, warn: Warn) -> None:
        self._path = path
        with image_errors(path):
            try:
                with tifffile.TiffFile(path) as tiff:
                    self._pages = _page_numbers(tiff, path)
                    self.fps = _rate(tiff)
                    self._block = _Block.of(tiff, self._pages.size)
                    if _is_cut_short(tiff):
                        warn(f"{path}: damaged or cut short after page {len(tiff.pages)}")
            except (tifffile.TiffFileError, struct.error, RuntimeError, ArithmeticError):
                raise InputError(f"{path}: it is damaged, or not a TIFF file") from None
            self._image = None if self._block else Image.open(path)
        try:
            super().__init__(str(path), len(self._pages), selection, warn)
        except InputError:
            self.close()
            raise

    def close(self) -> None:
        if self._image:
            self._image.close()

    def _read(self, index: int) -> tuple[Array, float]:
        with image_errors(self._path):
            channels = [np.max([*map(self._page, slices)], axis=0) for slices in self._pages[index]]
        if len(channels) == 1:
            return channels[0], index / self.fps
        red, green, *others = channels
        blue = np.max(others, axis=0) if others else np.zeros_like(red)
        return np.dstack([blue, green, red]), index / self.fps

    def _page(self, number: int) -> Array:
        if self._block:
            return self._block.page(self._path, int(number))
        assert self._image is not None
        self._image.seek(int(number))
        return pixels_of(self._image, self._path)


def _page_numbers(tiff: tifffile.TiffFile, path: Path) -> Array:
    """Indexed by frame, channel and slice."""
    if not len(tiff.pages):
        raise InputError(f"{path}: the TIFF holds no images")
    if not (tiff.is_imagej or tiff.is_ome):
        return np.arange(len(tiff.pages)).reshape(-1, 1, 1)
    series = tiff.series[0]
    sizes = {
        axis: n for axis, n in zip(series.axes, series.shape, strict=True) if axis not in "YXS"
    }
    if math.prod(sizes.values()) > len(tiff.pages) and not series.is_truncated:
        raise InputError(f"{path}: some of its frames are missing, or are in other files")
    numbers = np.arange(math.prod(sizes.values())).reshape(tuple(sizes.values()))
    # Plain ImageJ stacks call their only axis depth or channel, whatever it means.
    time = next((axis for axis in "TZIQC" if axis in sizes), None)
    order = sorted(range(len(sizes)), key=lambda at: ([*sizes][at] != time, [*sizes][at] != "C"))
    channels = sizes.get("C", 1) if time != "C" else 1
    return numbers.transpose(order).reshape(sizes.get(time or "", 1), channels, -1)


def _is_cut_short(tiff: tifffile.TiffFile) -> bool:
    """Each page points to the next, and the true last one to 0."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)


def _rate(tiff: tifffile.TiffFile) -> float:
    stated = tiff.imagej_metadata or {}
    interval, unit = stated.get("finterval"), stated.get("tunit", "s")
    if tiff.is_ome:
        images = tifffile.xml2dict(tiff.ome_metadata or "")["OME"]["Image"]
        pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
        interval, unit = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    if interval and interval > 0:
        return 1 / (interval * SECONDS_PER_UNIT.get(unit, 1.0))
    return float(stated.get("fps") or DEFAULT_FPS)
