"""Draws results on their frame: a tint, a sub-pixel outline and a label for each object."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.io.palette import colour_of
from contourflow.results import FrameResult, TrackedObject
from contourflow.zones import Line, Zone
from contourflow.zones.totals import Table, captions, printable

Colour = tuple[int, int, int]  # Blue, green, red.
INK, WHITE, GREY = (24, 20, 16), (255, 255, 255), (190, 190, 190)
TINT = {"tracked": 0.28, "occluded": 0.12}
FRACTION_BITS = 4
FONT = cv2.FONT_HERSHEY_SIMPLEX
MAX_LOST_LISTED = 6
ROW_HEIGHT = 22  # Of the totals, in units of `_unit_px`.
SNAPSHOT_SIDE_PX, SNAPSHOT_QUALITY = 960, 75


def draw_result(
    result: FrameResult, places: Sequence[Zone | Line] = (), totals: Table | None = None
) -> Image:
    """A new BGR image."""
    image = result.frame.image.copy()
    _draw_places(image, places)
    draw_objects(image, result.objects)
    # From the bottom left corner up, where they neither hide each other nor move.
    for row, text in enumerate(reversed(captions(totals) if totals else [])):
        _label(image, text, (0, image.shape[0] - row * ROW_HEIGHT * _unit_px(image)), WHITE)
    return image


def draw_snapshot(
    image: Image, tracked: TrackedObject | None, places: Sequence[Zone | Line]
) -> bytes:
    """A JPEG of the whole frame, with one object's outline and no tint to hide its colours."""
    image = image.copy()
    _draw_places(image, places)
    if tracked is not None:
        _stroke(image, tracked.contours or [], _bgr(tracked.id), closed=True)
        _label(image, _caption(tracked), _top_of(tracked), _bgr(tracked.id))
    shown: Array = image
    if (zoom := SNAPSHOT_SIDE_PX / max(image.shape[:2])) < 1:
        size = [max(round(side * zoom), 1) for side in image.shape[1::-1]]
        shown = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, SNAPSHOT_QUALITY])[1].tobytes()


def draw_objects(image: Image, objects: Sequence[TrackedObject]) -> None:
    shown = [each for each in objects if each.bbox is not None]
    for each in shown:
        _tint(image, each)
    for each in shown:
        _stroke(image, each.contours or [], _bgr(each.id), closed=True)
    for each in shown:
        _label(image, _caption(each), _top_of(each), _bgr(each.id))
    if lost := [str(each.id) for each in objects if each.bbox is None]:
        more = ", ..." if len(lost) > MAX_LOST_LISTED else ""
        _label(image, f"lost: {', '.join(lost[:MAX_LOST_LISTED])}{more}", (0, 0), GREY)


def _caption(tracked: TrackedObject) -> str:
    status = None if tracked.status == "tracked" else tracked.status
    return " ".join(filter(None, [tracked.label, str(tracked.id), status]))


def _bgr(object_id: int) -> Colour:
    red, green, blue = bytes.fromhex(colour_of(object_id)[1:])
    return blue, green, red


def _unit_px(image: Image) -> float:
    """Strokes and text grow with the image, so that they look alike at any size."""
    return max(float(np.sqrt(image.shape[0] * image.shape[1])) / 640, 0.7)


def _top_of(tracked: TrackedObject) -> tuple[float, float]:
    """The highest point of the largest part."""
    assert tracked.bbox is not None
    if not tracked.contours:
        return tracked.bbox[:2]
    x, y = tracked.contours[0][tracked.contours[0][:, 1].argmin()]
    return (tracked.centroid or (x, y))[0], y


def _tint(image: Image, tracked: TrackedObject) -> None:
    assert tracked.bbox is not None and tracked.patch is not None
    x, y, width, height = tracked.bbox
    part, opacity = image[y : y + height, x : x + width], TINT[tracked.status]
    blend = np.c_[np.eye(3) * (1 - opacity), np.multiply(_bgr(tracked.id), opacity)]
    cv2.copyTo(cv2.transform(part, blend), tracked.patch.astype(np.uint8), part)


def _stroke(image: Image, paths: Sequence[Array], colour: Colour, closed: bool) -> None:
    # OpenCV puts whole numbers at pixels' centres, and we at their corners.
    fixed: Any = [np.round((p - 0.5) * 2**FRACTION_BITS).astype(np.int32) for p in paths]
    width = max(round(1.6 * _unit_px(image)), 1)
    cv2.polylines(image, fixed, closed, colour, width, cv2.LINE_AA, FRACTION_BITS)


def _label(image: Image, text: str, anchor: tuple[float, float], colour: Colour) -> None:
    """Text on a filled box above `anchor`, moved as needed to stay in the image."""
    unit, text = _unit_px(image), printable(text)
    scale, weight, pad = 0.45 * unit, max(round(unit), 1), round(3 * unit)
    (width, height), _ = cv2.getTextSize(text, FONT, scale, weight)
    width, height = width + 2 * pad, height + 2 * pad
    left = int(max(min(anchor[0] - width / 2, image.shape[1] - width - pad), pad))
    top = int(max(min(anchor[1] - height - 2 * pad, image.shape[0] - height - pad), pad))
    cv2.rectangle(image, (left, top), (left + width, top + height), colour, cv2.FILLED)
    cv2.putText(
        image, text, (left + pad, top + height - pad), FONT, scale, INK, weight, cv2.LINE_AA
    )


def _draw_places(image: Image, places: Sequence[Zone | Line]) -> None:
    for place in places:
        is_zone = isinstance(place, Zone)
        # Far enough outside any frame, and near enough for fixed-point numbers.
        points = np.clip(getattr(place, "polygon" if is_zone else "points"), -1e6, 1e6)
        _stroke(image, [points], WHITE, closed=is_zone)
        if isinstance(place, Line):
            _draw_arrow(image, points, place.directions.right if place.directions else "right")
        x, y = points[points[:, 1].argmin()]
        _label(image, place.name, (x, y), WHITE)


def _draw_arrow(image: Image, ends: Array, name: str) -> None:
    """From the middle of a line to its right side, which has that name."""
    unit, middle = _unit_px(image), ends.mean(axis=0)
    along = (ends[1] - ends[0]) / max(float(np.linalg.norm(ends[1] - ends[0])), 1e-6) * unit
    right = np.array([-along[1], along[0]])
    tip = middle + 18 * right
    head = np.array([tip - 6 * right + 5 * along, tip, tip - 6 * right - 5 * along])
    _stroke(image, [np.array([middle, tip]), head], WHITE, closed=False)
    x, y = tip + (14 + 3 * len(name) * abs(right[0]) / unit) * right
    _label(image, name, (x, y + 14 * unit), WHITE)
