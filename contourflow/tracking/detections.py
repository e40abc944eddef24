"""The parts of the frame around detections and regions of flow, and what they show."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Box
from contourflow.algorithms.geometry.boxes import padded, shifted, size_of
from contourflow.algorithms.window import View, Window, recrop
from contourflow.limits import MAX_OBJECTS
from contourflow.tracking.association import Sighting, colours_in
from contourflow.tracking.types import Cut, Detections, Ports

MAX_DETECTIONS = 2 * MAX_OBJECTS  # The best of one frame.
CELLS = 128 * 128
MARGIN = 0.45  # In a box's sizes, as is the next.
LATE_REACH = 1.0  # How far an object may have gone since a late detection.
MATCHED_CELLS = 20  # Across the box.
SHIFT_COST = 0.15  # In correlation, of a shift by `LATE_REACH`.


def _boxes(detections: Detections) -> list[Box]:
    rows = detections.boxes[:MAX_DETECTIONS].tolist()
    return [(x, y, max(width, 1.0), max(height, 1.0)) for x, y, width, height in rows]


def _around(box: Box, margin: float, cells: int) -> Window:
    return Window.over(padded(box, margin * size_of(box) + 4), cells, finest_px=1.0)


def detection_cuts(inputs: Ports) -> dict[str, Cut]:
    detections: Detections | None = inputs.get("detections")
    if not detections:
        return {}
    cuts = {}
    for number, box in enumerate(_boxes(detections)):
        cuts[f"detection {number}"] = Cut(_around(box, MARGIN, CELLS), detections.index)
        if detections.index != inputs["tick"].index:
            cuts[f"detection {number} now"] = Cut(_around(box, MARGIN + LATE_REACH, 3 * CELLS))
    return cuts


def region_cuts(inputs: Ports) -> dict[str, Cut]:
    regions = enumerate(inputs.get("regions", ()))
    return {f"region {n}": Cut(_around(r.box, MARGIN, CELLS)) for n, r in regions if r.travels}


def sightings_of(detections: Detections, views: dict[str, View]) -> list[Sighting]:
    sightings = []
    for number, box in enumerate(_boxes(detections)):
        view = views.get(f"detection {number}") or views[f"detection {number} now"]
        score, label = float(detections.scores[number]), detections.labels[number]
        sightings.append(Sighting(box, colours_in(view, box), score, label, number))
    return sightings


def current_view(sighting: Sighting, views: dict[str, View]) -> View:
    return views.get(f"detection {sighting.number} now") or views[f"detection {sighting.number}"]


def current_box(sighting: Sighting, views: dict[str, View]) -> Box:
    """Where the content of a detection's box is on this frame, which a late one was not made on."""
    then, now = (views.get(f"detection {sighting.number}{key}") for key in ("", " now"))
    if then is None or now is None:
        return sighting.box
    # The rim of a box is mostly background, which would vote for staying.
    x, y, width, height = sighting.box
    middle = x + 0.15 * width, y + 0.1 * height, 0.7 * width, 0.8 * height
    window = Window.over(middle, MATCHED_CELLS**2)
    reach = max(round(LATE_REACH * size_of(sighting.box) / window.cell_px), 1)
    wide = window.part(-reach, -reach, window.columns + 2 * reach, window.rows + 2 * reach)
    errors = cv2.matchTemplate(recrop(now, wide).pixels, recrop(then, window).pixels, cv2.TM_SQDIFF)
    steps = np.linspace(-1, 1, 2 * reach + 1) ** 2
    costs = errors / (errors.mean() + 1) + SHIFT_COST * (steps[:, None] + steps)
    row, column = divmod(int(costs.argmin()), costs.shape[1])
    return shifted(sighting.box, (column - reach) * window.cell_px, (row - reach) * window.cell_px)
