"""Measurements from a detector's boxes, and the parts of the frame that they need."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import zip_longest

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box
from contourflow.algorithms.geometry.boxes import centre_of, enclosing, padded, shifted, size_of
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import View, Window, recrop
from contourflow.limits import MAX_OBJECTS
from contourflow.tracking.colours import colours_in
from contourflow.tracking.measurement import Measurement
from contourflow.tracking.outlines import outline_in_box
from contourflow.tracking.types import Cut, Detections, Ports, Start

CELLS = 128 * 128
MARGIN = 0.45  # In a box's sizes, as is the next.
LATE_REACH = 1.0  # How far an object may have gone since a late detection.
MIN_CORRELATION = 0.5  # For a late detection's content to be still in view.
RIDDEN = ("bicycle", "motorcycle")

_Found = tuple[Box, float, str | None, Array | None]  # With its score, label and mask.


def detection_cuts(inputs: Ports) -> dict[str, Cut]:
    cuts = {
        f"region {number}": Cut(_around(region.box, MARGIN, CELLS))
        for number, region in enumerate(inputs.get("regions") or ())
    }
    if detections := inputs.get("detections"):
        for number, (box, *_) in enumerate(_road_users(detections)):
            cuts[f"detection {number}"] = Cut(_around(box, MARGIN, CELLS), detections.index)
            if detections.index != inputs["tick"].index:
                cuts[f"detection {number} now"] = Cut(_around(box, MARGIN + LATE_REACH, 3 * CELLS))
    return cuts


def detection_measurements(
    inputs: Ports, outline_of: Callable[[Start, View], Outline]
) -> list[Measurement]:
    detections: Detections = inputs["detections"]
    views: Mapping[str, View] = inputs["views"]
    size, found = inputs["tick"].size, []

    def outline(view: View, label: str | None, box: Box) -> Outline:
        return outline_of(Start(0, box=_in_frame(box, size), label=label or ""), view)

    for number, (box, score, label, mask) in enumerate(_road_users(detections)):
        then, now = (views.get(f"detection {number}{key}") for key in ("", " now"))
        first, last = then or now, now or then
        assert first is not None and last is not None
        found.append(
            Measurement(
                source="detector",
                index=detections.index,
                box=box,
                score=score,
                colours=colours_in(first, box),
                label=label,
                outliner=(
                    partial(outline, last, label) if mask is None else partial(outline_in_box, mask)
                ),
                has_mask=mask is not None,
                locate=partial(_found_again, box, then, now) if then and now else None,
            )
        )
    return found


def _road_users(detections: Detections) -> list[_Found]:
    """The best boxes. A rider and what they ride become one, with the vehicle's label."""
    masks = (each if (each > 127).any() else None for each in detections.masks)
    rows = zip_longest(
        detections.boxes.tolist(), detections.scores.tolist(), detections.labels, masks
    )
    found: list[_Found] = [
        ((x, y, max(w, 1.0), max(h, 1.0)), score, label, mask)
        for (x, y, w, h), score, label, mask in rows
    ]
    del found[2 * MAX_OBJECTS :]
    for vehicle in [each for each in found if each[2] in RIDDEN]:
        riders = (each for each in found if each[2] == "person" and _rides(each[0], vehicle[0]))
        if rider := next(riders, None):
            both = enclosing([rider[0], vehicle[0]]), max(rider[1], vehicle[1]), vehicle[2], None
            found = [both if each is vehicle else each for each in found if each is not rider]
    return found


def _rides(person: Box, vehicle: Box) -> bool:
    """A rider is over the vehicle's middle, with the head above it and the feet off the ground."""
    x, u = centre_of(person)[0], centre_of(vehicle)[0]
    feet = person[1] + person[3]
    return abs(x - u) < vehicle[2] / 3 and person[1] < vehicle[1] < feet < vehicle[1] + vehicle[3]


def _around(box: Box, margin: float, cells: int) -> Window:
    return Window.over(padded(box, margin * size_of(box) + 4), cells, finest_px=1.0)


def _in_frame(box: Box, size: tuple[int, int]) -> Box:
    x, y = (min(max(box[n], 0), size[n] - 2) for n in (0, 1))
    right, bottom = (min(box[n] + box[n + 2], size[n]) for n in (0, 1))
    return x, y, max(right - x, 2), max(bottom - y, 2)


def _found_again(box: Box, then: View, now: View) -> Box | None:
    # The rim of a box is mostly background, which would vote for staying.
    x, y, width, height = box
    window = Window.over((x + 0.15 * width, y + 0.1 * height, 0.7 * width, 0.8 * height), 20 * 20)
    reach = max(round(LATE_REACH * size_of(box) / window.cell_px), 1)
    wide = window.part(-reach, -reach, window.columns + 2 * reach, window.rows + 2 * reach)
    image, template = recrop(now, wide).pixels, recrop(then, window).pixels
    errors = cv2.matchTemplate(image, template, cv2.TM_SQDIFF)
    steps = np.linspace(-1, 1, 2 * reach + 1) ** 2
    costs = errors / (errors.mean() + 1) + 0.15 * (steps[:, None] + steps)
    row, column = divmod(int(costs.argmin()), costs.shape[1])
    if errors[row, column] > (1 - MIN_CORRELATION) * np.median(errors):
        return None
    return shifted(box, (column - reach) * window.cell_px, (row - reach) * window.cell_px)
