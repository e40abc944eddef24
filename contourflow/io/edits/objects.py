"""Objects from records and from masks, and the pixels that they share."""

from dataclasses import fields, replace
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.outline import Outline, centroid_of, trace_contours
from contourflow.io.output.description import Size
from contourflow.results import TrackedObject


def object_of(object_id: int, mask: Mask) -> TrackedObject:
    """An object with exactly these pixels."""
    size = mask.shape[1], mask.shape[0]
    found = _with_pixels(TrackedObject(object_id, "tracked", 1.0, frame_size=size), 0, 0, mask)
    if found.bbox is None:
        return found
    contours = [np.clip(each, 0, size) for each in trace_contours(Outline.of_mask(mask))]
    return replace(found, contours=contours, velocity=(0.0, 0.0), full_bbox=found.bbox)


def stored_object(stored: dict[str, Any], size: Size) -> TrackedObject:
    """An object of a record, with its pixels filled from its contours."""
    values = {each.name: stored[each.name] for each in fields(TrackedObject) if each.name in stored}
    values = {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
    if stored["bbox"]:
        x, y, width, height = stored["bbox"]
        values["contours"] = [np.array(each, np.float64) for each in stored["contours"] or ()]
        # OpenCV puts whole numbers at pixels' centres, and takes 4 bits of a fraction here.
        rings: Any = [np.int32(np.round((c - (x + 0.5, y + 0.5)) * 16)) for c in values["contours"]]
        values["patch"] = (
            cv2.fillPoly(np.zeros((height, width), np.uint8), rings, (1,), shift=4) > 0
        )
    return TrackedObject(**values, frame_size=size)


def _with_pixels(tracked: TrackedObject, left: int, top: int, pixels: Mask) -> TrackedObject:
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(pixels).view(np.uint8))
    if not width:
        return TrackedObject(
            tracked.id, "lost", 0.0, frame_size=tracked.frame_size, label=tracked.label
        )
    patch = np.ascontiguousarray(pixels[y : y + height, x : x + width])
    column, row = centroid_of(patch)
    return replace(
        tracked,
        bbox=(left + x, top + y, width, height),
        centroid=(left + x + column + 0.5, top + y + row + 0.5),
        area=int(np.count_nonzero(patch)),
        patch=patch,
    )


def without_overlaps(
    objects: list[TrackedObject], marked: list[int], size: Size
) -> list[TrackedObject]:
    """A pixel goes to the object that was marked last on this frame, or else the most confident."""
    rank = {object_id: number for number, object_id in enumerate(marked)}
    taken, kept = np.zeros(size[::-1], bool), []
    for each in sorted(objects, key=lambda each: (-rank.get(each.id, -1), -each.confidence)):
        if each.bbox is not None and each.patch is not None:
            x, y, width, height = each.bbox
            region, patch = taken[y : y + height, x : x + width], each.patch
            if (region & patch).any():
                each = _with_pixels(each, x, y, patch & ~region)
            region |= patch
        kept.append(each)
    return kept


def overlap(one: TrackedObject, other: TrackedObject) -> float:
    if one.bbox is None or other.bbox is None:
        return 0.0
    size = tuple(
        max(box[axis] + box[axis + 2] for box in (one.bbox, other.bbox)) for axis in (0, 1)
    )
    first, second = (replace(each, frame_size=(size[0], size[1])).mask for each in (one, other))
    return int((first & second).sum()) / max(int((first | second).sum()), 1)
