"""The objects on a transparent background, as PNG images."""

import io
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL.PngImagePlugin import putchunk

from contourflow.algorithms.arrays import Image, Mask
from contourflow.errors import InputError
from contourflow.io.export.frames import (
    STORED_SOURCE,
    SourceOptions,
    map_frames,
    source_address,
)
from contourflow.io.output import layout
from contourflow.io.output.reader import Record, ResultFolder, StoredObject

Patch = tuple[Sequence[int], Mask]  # A box, and the object's pixels within it.
PNG_HEADER_BYTES = 33  # The signature and the IHDR chunk.


def write_cutouts(
    results: ResultFolder,
    folder: Path,
    source: SourceOptions = STORED_SOURCE,
    crop: bool = False,
    soft: bool = False,
) -> None:
    """An image for each frame or, with `crop`, for each object on each frame."""
    if folder.resolve() == Path(source_address(results, source)).resolve():
        raise InputError(f"{folder}: holds the source's frames; choose another --out")

    def files_of(record: Record, image: Image) -> dict[Path, bytes]:
        name, patches = folder / layout.mask_name(record.frame), patches_of(results, record)
        if not crop:
            return {name: _png(cut_out(image, patches, soft), record.visible)}
        files = {}
        for each, patch in zip(record.visible, patches, strict=True):
            pixels = cut_out(image, [patch], soft)
            box = cv2.boundingRect(pixels[..., 3]) if soft and pixels.any() else patch[0]
            files[name.with_stem(f"{name.stem}-{each.id}")] = _png(pixels[_region(box)], [each])
        return files

    for position, files in enumerate(map_frames(files_of, results, source)):
        if position == 0:
            _clear(folder)
        for path, content in files.items():
            layout.write_whole(path, content)


def patches_of(results: ResultFolder, record: Record) -> list[Patch]:
    return [(each.bbox, patch) for each, patch in results.patches(record) if each.bbox]


def cut_out(image: Image, patches: Sequence[Patch], soft: bool) -> Image:
    """BGRA at the image's size. The colours are not multiplied by alpha."""
    pixels, mask = np.zeros((*image.shape[:2], 4), np.uint8), np.zeros(image.shape[:2], bool)
    for box, patch in patches:
        mask[_region(box)] |= patch
    if not soft:
        return cv2.copyTo(cv2.cvtColor(image, cv2.COLOR_BGR2BGRA), mask.view(np.uint8), pixels)
    for box, patch in patches:
        _add_soft(pixels, image, mask, box, patch)
    return pixels


def _add_soft(pixels: Image, image: Image, mask: Mask, box: Sequence[int], patch: Mask) -> None:
    """The matte is of all objects' `mask`, so that no seam opens between two that touch."""
    from contourflow.algorithms import matting  # Numba is slow to load.

    band_px = matting.PARAMS.band_px(*box[2:])
    soft_px = matting.PARAMS.soft_px(band_px)
    region = _region(box, margin=math.ceil((1 + matting.PARAMS.sample_reach) * band_px))
    alpha = matting.matte(image[region], mask[region], band_px)
    colours = matting.foreground_colours(image[region], alpha, soft_px)
    layer = np.dstack([colours, np.rint(255 * alpha).astype(np.uint8)])
    own = np.zeros(mask.shape, np.uint8)
    own[_region(box)] = patch
    is_near = cv2.distanceTransform(1 - own[region], cv2.DIST_L2, 3) < band_px + soft_px
    taken = is_near & (layer[..., 3] > pixels[region][..., 3])
    cv2.copyTo(layer, taken.view(np.uint8), pixels[region])


def _region(box: Sequence[int], margin: int = 0) -> tuple[slice, slice]:
    x, y, width, height = box
    return np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]


def labels_text(objects: Iterable[StoredObject]) -> str:
    """For a file's metadata: each object's label by its id, as JSON."""
    return json.dumps({each.id: each.label for each in objects})


def _clear(folder: Path) -> None:
    with layout.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if layout.CUTOUT_NAME.fullmatch(path.name):
                path.unlink()


def _png(pixels: Image, objects: Iterable[StoredObject]) -> bytes:
    """OpenCV is several times as fast as Pillow, which tries five filters on every row."""
    encoded, content = cv2.imencode(".png", pixels)[1], io.BytesIO()
    content.write(encoded[:PNG_HEADER_BYTES].data)
    putchunk(content, b"tEXt", b"Comment\0" + labels_text(objects).encode("ascii"))
    content.write(encoded[PNG_HEADER_BYTES:].data)
    return content.getvalue()
