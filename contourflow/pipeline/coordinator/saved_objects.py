"""Each object as a checkpoint keeps it, and how tracking goes on from that without stage state.

The stages learn each object again from a small image of it, pasted where it was. An outline
alone would teach them the background, once the object has moved on.
"""

from collections.abc import Collection, Sequence
from typing import TypedDict

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import Window
from contourflow.tracking.types import Origin, Restored, Start, Track

_MARGIN_FRACTION, _MIN_MARGIN_PX = 0.15, 4  # Of the surroundings, around an object's box.
_MAX_SIDE_PX = 128
_JPEG_QUALITY = 80
_UNMOVED_DIFFERENCE = 12  # Mean, in levels of 255: above noise and JPEG's loss.


class SavedImage(TypedDict):
    box: list[int]  # X, Y, W, H in the frame.
    jpeg: bytes  # Perhaps scaled down.


class _OptionalKeys(TypedDict, total=False):
    label: str
    saved_at: float  # The frame's time, for automatic objects.
    detected: bool  # Whether a detector keeps it. Other automatic objects came from motion.


class SavedObject(_OptionalKeys):
    """A stored format: its keys keep their names. Coordinates are those of the first frame."""

    id: int
    automatic: bool
    lost: bool
    grid: list[float]  # The left, the top and the side of a pixel of `png`.
    png: bytes  # White inside the outline.
    patch: SavedImage | None  # The image on which it had that outline.


def saved_object(
    object_id: int, grid: list[float], phi: Array, image: Image | None, automatic: bool, lost: bool
) -> SavedObject:
    inside = (phi < 0).astype(np.uint8)
    png = cv2.imencode(".png", inside * 255, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
    patch = None if image is None else _patch(image, grid, inside)
    return SavedObject(
        id=int(object_id), automatic=automatic, lost=lost, grid=grid, png=png, patch=patch
    )


def save_objects(
    tracks: Sequence[Track],
    image: Image,
    automatic: Collection[int],
    before: list[SavedObject],
    frame_time: float,
) -> list[SavedObject]:
    """A lost object stays as it was saved `before`, since `image` does not show it."""
    earlier, saved = {each["id"]: each for each in before}, []
    for track in tracks:
        lost, window = track.status == "lost", track.outline.window
        if lost and track.id in earlier:
            saved.append(earlier[track.id].copy())
            saved[-1]["lost"] = True
            continue
        grid = [float(window.x), float(window.y), float(window.cell_px)]
        shown = None if lost else image
        each = saved_object(track.id, grid, track.outline.phi, shown, track.id in automatic, lost)
        if track.label is not None:
            each["label"] = track.label
        if each["automatic"]:
            each["saved_at"] = frame_time
        if track.origin == "detector":
            each["detected"] = True
        saved.append(each)
    return saved


def restore_objects(
    objects: list[SavedObject], image: Image, frame_time: float
) -> tuple[Image, list[Start], tuple[Restored, ...]]:
    """`image` with the objects where they were, their starts, and the automatic ones."""
    height, width = image.shape[:2]
    frame = Window(0.0, 0.0, 1.0, width, height)
    pasted, starts, automatic = image.copy(), [], []
    taken = np.zeros((height, width), bool)
    for each in sorted(objects, key=lambda each: each["lost"]):
        patch, cells = each["patch"], _decoded(each["png"], cv2.IMREAD_GRAYSCALE) > 0
        if patch is None or not cells.any():
            continue
        outline = Outline(Window(*_grid(each), *cells.shape[::-1]), signed_distance(cells))
        x, y, wide, high = patch["box"]
        region = np.s_[y : y + high, x : x + wide]
        pixels = cv2.resize(_decoded(patch["jpeg"], cv2.IMREAD_COLOR), (wide, high))
        inside = outline.on(frame.part(x, y, wide, high)) < 0
        pasted[region][~taken[region]] = pixels[~taken[region]]
        taken[region] |= inside
        starts.append(Start(each["id"], outline=outline, label=each.get("label")))
        if each["automatic"]:
            difference = cv2.absdiff(pixels, image[region])[inside]
            unmoved = bool(difference.sum() < _UNMOVED_DIFFERENCE * difference.size)
            origin: Origin = "detector" if each.get("detected") else "motion"
            absent_s = max(frame_time - each.get("saved_at", frame_time), 0.0)
            automatic.append(Restored(each["id"], outline.box, unmoved, origin, absent_s))
    return pasted, starts, tuple(automatic)


def _grid(saved: SavedObject) -> tuple[float, float, float]:
    left, top, side = saved["grid"]
    return left, top, side


def _patch(image: Image, grid: list[float], inside: Array) -> SavedImage | None:
    box = np.multiply(cv2.boundingRect(inside), grid[2])
    corner, margin = box[:2] + grid[:2], max(_MARGIN_FRACTION * box[2:].max(), _MIN_MARGIN_PX)
    corners = np.clip([corner - margin, corner + box[2:] + margin], 0, image.shape[1::-1])
    (left, top), (right, bottom) = corners.round().astype(int).tolist()
    width, height = right - left, bottom - top
    if not (width and height):
        return None
    zoom = min(_MAX_SIDE_PX / max(width, height), 1)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    pixels = cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
    options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    jpeg = cv2.imencode(".jpg", pixels, options)[1].tobytes()
    return SavedImage(box=[left, top, width, height], jpeg=jpeg)


def _decoded(content: bytes, flags: int) -> Array:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    assert pixels is not None  # The checkpoint's checksum covers it.
    return pixels
