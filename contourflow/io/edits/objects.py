"""Objects from records and from masks, and the pixels that they share."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Mask
from contourflow.algorithms.geometry.boxes import size_of
from contourflow.algorithms.outline import Outline, centroid_of, trace_contours
from contourflow.io.output.description import Size
from contourflow.results import TrackedObject

BRIDGED_CONFIDENCE = 0.2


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
        values["contours"] = [np.array(each, np.float64) for each in stored["contours"] or ()]
        values["patch"] = _filled(values["contours"], *stored["bbox"])
    return TrackedObject(**values, frame_size=size)


def bridged(ends: Mapping[int, dict[str, Any]], frame: int, size: Size) -> TrackedObject:
    """On the straight way between one or two entries of records, which are given by frame.

    It has the outline of the one that shows more of it.
    """
    boxes = [each.get("full_bbox") or each["bbox"] for each in ends.values()]
    box = np.array([np.interp(frame, list(ends), values) for values in zip(*boxes, strict=True)])
    stored, own = max(
        zip(ends.values(), boxes, strict=True), key=lambda e: e[0]["area"] / size_of(e[1]) ** 2
    )
    model = stored_object(stored, size)
    moved = [(each - own[:2]) * box[2:] / own[2:] + box[:2] for each in model.contours or ()]
    contours = [np.clip(each, 0, size) for each in moved]
    corners = np.vstack([np.clip(box[:2], 0, size), *contours])
    (left, top), (right, bottom) = np.floor(corners.min(0)).astype(int), np.ceil(corners.max(0))
    velocities = np.array([each.get("velocity") or (0, 0) for each in ends.values()])
    model = replace(
        model,
        status="occluded",
        confidence=BRIDGED_CONFIDENCE,
        aided_by=("hindsight",),
        contours=contours,
        velocity=tuple((velocities.mean(0) * (len(ends) - 1)).tolist()),
        full_bbox=tuple(box.tolist()),
    )
    width, height = (max(int(side), 1) for side in (right - left, bottom - top))
    pixels = _filled(contours, left, top, width, height)[: size[1] - top, : size[0] - left]
    return _with_pixels(model, int(left), int(top), pixels)


def _filled(contours: list[Array], x: int, y: int, width: int, height: int) -> Mask:
    # OpenCV puts whole numbers at pixels' centres, and takes 4 bits of a fraction here.
    rings: Any = [np.int32(np.round((each - (x + 0.5, y + 0.5)) * 16)) for each in contours]
    return cv2.fillPoly(np.zeros((height, width), np.uint8), rings, (1,), shift=4) > 0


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
