"""How each family of detectors wants its input, and how its output is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.models.detection.base import DetectorParams, Size, corners, overlaps
from contourflow.models.detection.detr import DETR_INFO

# The outputs by name, in the graph's order and without the batch axis.
Outputs = Mapping[str, Array]
# Rows of x1, y1, x2, y2 in the input's pixels, and for each a score of every class. A YOLO's
# values for masks or keypoints follow its corners.
Decoded = tuple[Array, Array]

# The strides of the grids that a YOLO predicts on: the usual ones, then the P6 and P2 variants.
STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))
# A YOLOX size above this is in pixels: as a logarithm it would be 22,000 cells.
MAX_LOG_SIZE = 10
# In a list of boxes: the least score that is read, and the IoU at which two are one object's.
MIN_LISTED_SCORE, SECOND_GUESS_IOU = 0.05, 0.8
MAX_LISTED = 2000


class UnnamedClass(Exception):
    """Its argument is the class's number."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Family:
    name: str
    # From the outputs, the input's size and the number of classes.
    decode: Callable[[Outputs, Size, int], Decoded]
    params: DetectorParams
    # Where an image that keeps its aspect is put on the grey input, or that the input takes
    # the image's shape, or that the image is stretched.
    placement: Literal["centre", "top left", "fit", "stretch"]
    pixels: str = "rgb-0-1"  # The usual one of `pixels.FORMATS`.
    has_softmax: bool = False


def grid_strides(size: Size, cells: int) -> tuple[int, ...] | None:
    """The strides whose grids have this many cells on an input of this size."""
    for strides in STRIDES:
        if cells == sum((size[0] // stride) * (size[1] // stride) for stride in strides):
            return strides
    return None


def _first(outputs: Outputs) -> Array:
    return next(iter(outputs.values()))


def _listed(boxes: Array, scores: Array, numbers: Array, classes: int) -> Decoded:
    """From a class and a score for each box. An object may be listed again with another class."""
    is_finite = np.isfinite(np.column_stack([boxes, scores, numbers])).all(axis=1)
    if not is_finite.any() and not (scores < MIN_LISTED_SCORE).all():
        return boxes, np.full((len(boxes), classes), np.nan)
    order = np.argsort(-scores, kind="stable")
    order = order[(is_finite & (scores >= MIN_LISTED_SCORE))[order]][:MAX_LISTED]
    boxes, scores, numbers = boxes[order], scores[order], numbers[order].astype(np.intp)
    if len(unnamed := numbers[(numbers < 0) | (numbers >= classes)]):
        raise UnnamedClass(unnamed[0])
    table = np.zeros((len(boxes), classes), np.float32)
    for at, box in enumerate(boxes[:, :4]):
        guesses = [at, *(at + np.flatnonzero(overlaps(box, boxes[at:, :4]) > SECOND_GUESS_IOU))]
        np.maximum.at(table[at], numbers[guesses], scores[guesses])
    return boxes, table


def lists_classes(rows: Array) -> bool:
    """Whether rows of six end in a class's number, and not in a score."""
    return rows.shape[1] == 6 and bool((np.nan_to_num(rows[:, 5]) % 1 == 0).all())


def _yolo(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """A column for each cell: centre, size, class scores, and any mask or keypoint values."""
    rows = _first(outputs).T
    return np.hstack([corners(rows), rows[:, 4 + classes :]]), rows[:, 4 : 4 + classes]


def _yolo_end_to_end(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """A row for each object, or for each cell: corners, score, class, and any further values."""
    rows = _first(outputs)
    return _listed(np.delete(rows, [4, 5], axis=1), rows[:, 4], rows[:, 5], classes)


def _yolox(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """A row for each cell: centre, size, objectness, class scores."""
    rows = _first(outputs)
    boxes = rows[:, :4]
    # Without the exporter's --decode_in_inference, centres are offsets and sizes are logarithms.
    if not (boxes[:, 2:] > MAX_LOG_SIZE).any():
        grids = []
        for stride in grid_strides(size, len(rows)) or ():
            y, x = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
            grids.append(np.column_stack([x, y, np.full_like(x, stride)]))
        cells = np.vstack(grids)
        boxes = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
    return corners(boxes), rows[:, 4:5] * rows[:, 5:]


def _rt_detr(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """Corners are scaled to the size that the second input gave."""
    return _listed(outputs["boxes"], outputs["scores"], outputs["labels"], classes)


def _rt_detr_transformers(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """Centres and sizes are from 0 to 1."""
    scores = (1 + np.tanh(outputs["logits"] / 2)) / 2  # The sigmoid, with no overflow.
    return corners(outputs["pred_boxes"]) * (size * 2), scores


def _detr_transformers(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """The classes share a softmax, whose last one is "no object"."""
    shares = np.exp(outputs["logits"] - outputs["logits"].max(axis=1, keepdims=True))
    scores = shares[:, :-1] / shares.sum(axis=1, keepdims=True)
    return corners(outputs["pred_boxes"]) * (size * 2), scores


def _rt_detr_ultralytics(outputs: Outputs, size: Size, classes: int) -> Decoded:
    """A row for each query: centre and size from 0 to 1, then class scores or score and class."""
    rows = _first(outputs)
    boxes = corners(rows) * (size * 2)
    # With two classes both layouts have six columns, and only the values tell them apart.
    if lists_classes(rows):
        return _listed(boxes, rows[:, 4], rows[:, 5], classes)
    return boxes, rows[:, 4:]


_YOLO_PARAMS = DetectorParams(min_score=0.1, start_score=0.4)
_YOLOX_PARAMS = DetectorParams(min_score=0.1, start_score=0.5)
# Their 300 queries always give 300 boxes, and the spare ones score higher than a YOLO's.
_RT_DETR_PARAMS = DetectorParams(min_score=0.25, start_score=0.5)

YOLO = Family(name="YOLO", decode=_yolo, params=_YOLO_PARAMS, placement="centre")
YOLO_END_TO_END = Family(
    name="YOLO, end to end", decode=_yolo_end_to_end, params=_YOLO_PARAMS, placement="centre"
)
YOLOX = Family(
    name="YOLOX", decode=_yolox, params=_YOLOX_PARAMS, placement="top left", pixels="bgr-0-255"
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
DETR_TRANSFORMERS = Family(
    name="DETR or YOLOS, from Transformers",
    decode=_detr_transformers,
    params=DETR_INFO.params,
    placement="fit",
    pixels="rgb-imagenet",
    has_softmax=True,
)
RT_DETR_ULTRALYTICS = Family(
    name="RT-DETR, from Ultralytics",
    decode=_rt_detr_ultralytics,
    params=_RT_DETR_PARAMS,
    placement="stretch",
)
