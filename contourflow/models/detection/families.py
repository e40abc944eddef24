"""How each family of detectors wants its input, and how its output is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.models.detection.base import Candidates, DetectorParams, Size, corners

# The outputs by name, in the graph's order and without the batch axis.
Outputs = Mapping[str, Array]

# The strides of the grids that a YOLO predicts on: the usual ones, then the P6 and P2 variants.
STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
# A YOLOX size above this is in pixels: as a logarithm it would be 22,000 cells.
MAX_LOG_SIZE = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Family:
    name: str
    # The outputs, the input's size and the number of classes -> boxes in the input's pixels.
    decode: Callable[[Outputs, Size, int], Candidates]
    params: DetectorParams
    # Where an image that keeps its aspect is put on the grey input, or that it is stretched.
    placement: Literal["centre", "top left", "stretch"]
    # Otherwise it is BGR from 0 to 255.
    unit_rgb: bool = True


def grid_strides(size: Size, cells: int) -> tuple[int, ...] | None:
    """The strides whose grids have this many cells on an input of this size."""
    for strides in STRIDES:
        if cells == sum((size[0] // stride) * (size[1] // stride) for stride in strides):
            return strides
    return None


def _first(outputs: Outputs) -> Array:
    return next(iter(outputs.values()))


def _best_class(boxes: Array, scores: Array) -> Candidates:
    return Candidates(boxes, scores.max(axis=1), scores.argmax(axis=1))


def _yolo(outputs: Outputs, size: Size, classes: int) -> Candidates:
    """A column for each cell: centre, size, class scores, and any mask or keypoint values."""
    rows = _first(outputs).T
    return _best_class(corners(rows), rows[:, 4 : 4 + classes])


def _yolo_end_to_end(outputs: Outputs, size: Size, classes: int) -> Candidates:
    """A row for each object: corners, score, class."""
    rows = _first(outputs)
    return Candidates(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.intp))


def _yolox(outputs: Outputs, size: Size, classes: int) -> Candidates:
    """A row for each cell: centre, size, objectness, class scores."""
    rows = _first(outputs)
    boxes = rows[:, :4]
    # Without the exporter's --decode_in_inference, centres are offsets and sizes are logarithms.
    if boxes[:, 2:].max() <= MAX_LOG_SIZE:
        grids = []
        for stride in grid_strides(size, len(rows)) or ():
            y, x = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
            grids.append(np.column_stack([x, y, np.full_like(x, stride)]))
        cells = np.vstack(grids)
        boxes = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
    return _best_class(corners(boxes), rows[:, 4:5] * rows[:, 5:])


def _rt_detr(outputs: Outputs, size: Size, classes: int) -> Candidates:
    """Corners are scaled to the size that the second input gave."""
    return Candidates(outputs["boxes"], outputs["scores"], outputs["labels"].astype(np.intp))


def _rt_detr_transformers(outputs: Outputs, size: Size, classes: int) -> Candidates:
    """Centres and sizes are from 0 to 1."""
    scores = (1 + np.tanh(outputs["logits"] / 2)) / 2  # The sigmoid, with no overflow.
    return _best_class(corners(outputs["pred_boxes"]) * (size * 2), scores)


def _rt_detr_ultralytics(outputs: Outputs, size: Size, classes: int) -> Candidates:
    """A row for each query: centre and size from 0 to 1, then class scores or score and class."""
    rows = _first(outputs)
    boxes = corners(rows) * (size * 2)
    # With two classes both layouts have six columns, and only the values tell them apart.
    if rows.shape[1] == 6 and (rows[:, 5] % 1 == 0).all():
        return Candidates(boxes, rows[:, 4], rows[:, 5].astype(np.intp))
    return _best_class(boxes, rows[:, 4:])


_YOLO_PARAMS = DetectorParams(min_score=0.1, start_score=0.4)
_YOLOX_PARAMS = DetectorParams(min_score=0.1, start_score=0.5)
# Their 300 queries always give 300 boxes, and the spare ones score higher than a YOLO's.
_RT_DETR_PARAMS = DetectorParams(min_score=0.25, start_score=0.5)

YOLO = Family(name="YOLO", decode=_yolo, params=_YOLO_PARAMS, placement="centre")
YOLO_END_TO_END = Family(
    name="YOLO, end to end", decode=_yolo_end_to_end, params=_YOLO_PARAMS, placement="centre"
)
YOLOX = Family(
    name="YOLOX", decode=_yolox, params=_YOLOX_PARAMS, placement="top left", unit_rgb=False
)
RT_DETR = Family(
    name="RT-DETR or D-FINE", decode=_rt_detr, params=_RT_DETR_PARAMS, placement="stretch"
)
RT_DETR_TRANSFORMERS = Family(
    name="RT-DETR or D-FINE, from Transformers",
    decode=_rt_detr_transformers,
    params=_RT_DETR_PARAMS,
    placement="stretch",
)
RT_DETR_ULTRALYTICS = Family(
    name="RT-DETR, from Ultralytics",
    decode=_rt_detr_ultralytics,
    params=_RT_DETR_PARAMS,
    placement="stretch",
)
