"""The objects on a transparent background, as PNG images."""

import math
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image
from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.reader import Record, ResultFolder
from contourflow.io.sources import open_source


def write_cutouts(results: ResultFolder, folder: Path, source: str, crop: bool) -> None:
    """An image for each frame or, with `crop`, for each object on each frame."""
    if folder.resolve() == Path(source).resolve():
        raise InputError(f"{folder}: holds the source's frames; choose another --out")
    for position, (record, image) in enumerate(_with_frames(results, source)):
        if position == 0:
            _clear(folder)
        full_frame = np.zeros((*image.shape[:2], 4), np.uint8)
        name = folder / layout.mask_name(record.frame)
        for each, patch in results.patches(record):
            assert each.bbox is not None
            x, y, width, height = each.bbox
            box = np.s_[y : y + height, x : x + width]
            canvas = np.zeros((height, width, 4), np.uint8) if crop else full_frame[box]
            canvas[patch] = cv2.cvtColor(image[box], cv2.COLOR_BGR2BGRA)[patch]
            if crop:
                _save(name.with_stem(f"{name.stem}-{each.id}"), canvas)
        if not crop:
            _save(name, full_frame)


def _with_frames(results: ResultFolder, source: str) -> Iterator[tuple[Record, Image]]:
    first = next(results.records()).frame
    every = reduce(math.gcd, (record.frame - first for record in results.records())) or 1
    with open_source(source, start=first, every=every) as opened:
        frames = opened.frames()
        for record in results.records():
            frame = next((each for each in frames if each.index >= record.frame), None)
            if frame is None or frame.index != record.frame:
                raise InputError(
                    f"{source}: has no frame {record.frame}; is it the tracked source?"
                )
            size = results.stated_size(record)
            if size is None and record.frame == first:
                size = results.about.size
            if size not in (None, frame.size):
                raise InputError(
                    f"{source}: its size is not the results'; is it the tracked source?"
                )
            yield record, frame.image


def _clear(folder: Path) -> None:
    with layout.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if layout.CUTOUT_NAME.fullmatch(path.name):
                path.unlink()


def _save(path: Path, pixels: Image) -> None:
    layout.write_whole(path, cv2.imencode(".png", pixels)[1].tobytes())
