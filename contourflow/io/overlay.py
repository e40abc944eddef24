"""Draws results on their frame: a tint, a sub-pixel outline and a label for each object."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.io.drawing import Colour, stroke, tint
from contourflow.io.palette import colour_of, colours_on_frame
from contourflow.io.tags import Tag, draw_tags
from contourflow.results import FrameResult, TrackedObject
from contourflow.zones import Line, Zone, by_kind
from contourflow.zones.totals import Table, captions

WHITE, GREY = (255, 255, 255), (190, 190, 190)
TINT = {"tracked": 0.28, "occluded": 0.12}
MAX_LOST_LISTED = 6
ROW_HEIGHT = 22  # Of the totals, in units of `_unit_px`.
SNAPSHOT_SIDE_PX, SNAPSHOT_QUALITY = 960, 75


def draw_result(
    result: FrameResult, places: Sequence[Zone | Line] = (), totals: Table | None = None
) -> Image:
    """A new BGR image."""
    image = result.frame.image.copy()
    # From the bottom left corner up, where they do not move.
    rows = reversed(captions(totals, by_kind(places)[1]) if totals else [])
    row_px = ROW_HEIGHT * _unit_px(image)
    tags = [Tag(text, (0, len(image) - row * row_px), WHITE) for row, text in enumerate(rows)]
    if lost := [str(each.id) for each in result.objects if each.bbox is None]:
        more = ", ..." if len(lost) > MAX_LOST_LISTED else ""
        tags.append(Tag(f"lost: {', '.join(lost[:MAX_LOST_LISTED])}{more}", (0, 0), GREY))
    tags += _draw_places(image, places)
    colours = colours_on_frame({each.id: each.bbox for each in result.objects if each.bbox})
    for each in result.objects:
        if each.bbox is not None and each.patch is not None:
            colour = _bgr(colours[each.id])
            tint(image, each.bbox[:2], each.patch, colour, TINT[each.status])
            tags.append(_draw_outline(image, each, colour))
    draw_tags(image, tags, _unit_px(image))
    return image


def draw_snapshot(
    image: Image, tracked: TrackedObject | None, places: Sequence[Zone | Line]
) -> bytes:
    """A JPEG of the whole frame, with one object's outline and no tint to hide its colours."""
    image = image.copy()
    tags = _draw_places(image, places)
    if tracked is not None:
        tags.insert(0, _draw_outline(image, tracked, _bgr(colour_of(tracked.id))))
    draw_tags(image, tags, _unit_px(image))
    shown: Array = image
    if (zoom := SNAPSHOT_SIDE_PX / max(image.shape[:2])) < 1:
        size = [max(round(side * zoom), 1) for side in image.shape[1::-1]]
        shown = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", shown, [cv2.IMWRITE_JPEG_QUALITY, SNAPSHOT_QUALITY])[1].tobytes()


def _draw_outline(image: Image, tracked: TrackedObject, colour: Colour) -> Tag:
    for contour in tracked.contours or []:
        # Detail that the stroke's width would hide only costs time.
        simple = cv2.approxPolyDP(contour.astype(np.float32), 0.15 * _unit_px(image), closed=True)
        _stroke(image, simple[:, 0], colour, closed=True)
    status = None if tracked.status == "tracked" else tracked.status
    caption = " ".join(filter(None, [tracked.label, str(tracked.id), status]))
    return Tag(caption, _top_of(tracked), colour, short=str(tracked.id))


def _bgr(css: str) -> Colour:
    red, green, blue = bytes.fromhex(css[1:])
    return blue, green, red


def _unit_px(image: Image) -> float:
    """Strokes and text grow with the image, so that they look alike at any size."""
    return max(math.sqrt(image.shape[0] * image.shape[1]) / 640, 0.7)


def _top_of(tracked: TrackedObject) -> tuple[float, float]:
    """The highest point of the largest part."""
    assert tracked.bbox is not None
    if not tracked.contours:
        return tracked.bbox[:2]
    x, y = tracked.contours[0][tracked.contours[0][:, 1].argmin()]
    return (tracked.centroid or (x, y))[0], y


def _stroke(image: Image, points: Array, colour: Colour, closed: bool) -> None:
    path = np.concatenate([points, points[:1]]) if closed else points
    stroke(image, path, colour, 1.6 * _unit_px(image) + 0.5)


def _draw_places(image: Image, places: Sequence[Zone | Line]) -> list[Tag]:
    tags = []
    for place in places:
        is_zone = isinstance(place, Zone)
        # Far enough outside any frame, and near enough for their squares.
        points = np.clip(getattr(place, "polygon" if is_zone else "points"), -1e6, 1e6)
        _stroke(image, points, WHITE, closed=is_zone)
        x, y = points[points[:, 1].argmin()]
        tags.append(Tag(place.name, (x, y), WHITE))
        if isinstance(place, Line):
            tags.append(_draw_arrow(image, points, place.side_names["right"]))
    return tags


def _draw_arrow(image: Image, ends: Array, name: str) -> Tag:
    """From the middle of a line to its right side, which has that name."""
    unit, middle = _unit_px(image), ends.mean(axis=0)
    along = (ends[1] - ends[0]) / max(float(np.linalg.norm(ends[1] - ends[0])), 1e-6) * unit
    right = np.array([-along[1], along[0]])
    tip = middle + 18 * right
    head = np.array([tip - 6 * right + 5 * along, tip, tip - 6 * right - 5 * along])
    for path in (np.array([middle, tip]), head):
        _stroke(image, path, WHITE, closed=False)
    x, y = tip + (14 + 3 * len(name) * abs(right[0]) / unit) * right
    return Tag(name, (x, y + 14 * unit), WHITE)
