"""What all detectors share: the choice of classes, one scale of scores, and no duplicates."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.errors import InputError
from contourflow.labels import ALL_CLASSES, label_matches

# On the common scale, the least score that may continue an object, and that may start one.
MIN_SCORE = 0.1
START_SCORE = 0.5

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, slots=True, kw_only=True)
class DetectorParams:
    # The network's own scores that become MIN_SCORE and START_SCORE.
    min_score: float
    start_score: float
    # A box is a duplicate if it overlaps a better one by more than this.
    max_iou_same_class: float = 0.5
    max_iou_other_class: float = 0.8
    max_detections: int = 300


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """What one image holds, with the highest score first."""

    boxes: Array  # float32, n × 4: x1, y1, x2, y2 in the image's pixels, and within it
    scores: Array  # float32, from MIN_SCORE to 1
    class_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.class_names)


@dataclass(frozen=True, slots=True, eq=False)
class Candidates:
    """A network's answer."""

    boxes: Array  # n × 4: x1, y1, x2, y2
    scores: Array  # On the network's own scale.
    class_ids: Array


@dataclass(frozen=True, slots=True, kw_only=True)
class DetectorInfo(ABC):
    """What is known of a detector before its network is loaded."""

    name: str
    classes: tuple[str, ...]
    params: DetectorParams

    @abstractmethod
    def input_size(self, width: int, height: int) -> Size:
        """The size to which an image is resized. One that has this size is used as it is."""

    def select(self, wanted: Iterable[str]) -> tuple[str, ...]:
        """Check the names that a user gave, and return them as the detector spells them.

        Case does not matter, `_` may stand for a space, and `all` and `vehicle` are groups.
        """
        chosen: set[str] = set()
        for name in wanted:
            if not (matching := [each for each in self.classes if label_matches(each, name)]):
                raise InputError(
                    f"{self.name} has no class {name!r}: "
                    f"choose from {', '.join((ALL_CLASSES, *self.classes))}"
                )
            chosen.update(matching)
        return tuple(name for name in self.classes if name in chosen)


class Detector(ABC):
    """A loaded network. It keeps no state: the same image always gives the same result."""

    def __init__(self, info: DetectorInfo) -> None:
        self.info = info

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    def detect(self, image: Image, classes: Iterable[str] = (ALL_CLASSES,)) -> Detections:
        """Find the objects in an image.

        Args:
            image: 8-bit BGR or grey, of any size.
            classes: The names of the classes to report. See `DetectorInfo.select`.
        """
        wanted = np.isin(self.classes, self.info.select(classes))
        height, width = image.shape[:2]
        size = self.info.input_size(width, height)
        if image.ndim == 2:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        found = self._predict(resize(image, size), wanted)

        params = self.info.params
        limits = np.array([width, height] * 2)
        boxes = (found.boxes * (limits / (size * 2))).clip(0, limits).astype(np.float32)
        valid = (found.scores >= params.min_score) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        boxes, scores, class_ids = boxes[valid], found.scores[valid], found.class_ids[valid]
        kept = _without_duplicates(boxes, scores, class_ids, params)
        # After duplicates are dropped, so that a car's second guess is not reported as a truck.
        kept = kept[wanted[class_ids[kept]]]
        scaled = np.interp(
            scores[kept], (params.min_score, params.start_score, 1), (MIN_SCORE, START_SCORE, 1)
        )
        names = tuple(self.classes[number] for number in class_ids[kept])
        return Detections(boxes[kept], scaled.astype(np.float32), names)

    @abstractmethod
    def _predict(self, image: Image, wanted: Array) -> Candidates:
        """Boxes are in the pixels of `image`. `wanted` has a truth value for each class."""


def resize(image: Image, size: Size) -> Image:
    """Resize as `Detector.detect` does, so that doing it beforehand changes no result."""
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def corners(boxes: Array) -> Array:
    """From rows of centre x, centre y, width, height to x1, y1, x2, y2."""
    centres, halves = boxes[:, :2], boxes[:, 2:4] / 2
    return np.hstack([centres - halves, centres + halves])


def _without_duplicates(
    boxes: Array, scores: Array, class_ids: Array, params: DetectorParams
) -> Array:
    """Non-maximum suppression. OpenCV's cannot have a second threshold between classes."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(order) and len(kept) < params.max_detections:
        best, order = order[0], order[1:]
        kept.append(best)
        low = np.maximum(boxes[order, :2], boxes[best, :2])
        high = np.minimum(boxes[order, 2:], boxes[best, 2:])
        common = (high - low).clip(0).prod(axis=1)
        same_class = class_ids[order] == class_ids[best]
        max_iou = np.where(same_class, params.max_iou_same_class, params.max_iou_other_class)
        order = order[common <= max_iou * (areas[order] + areas[best] - common)]
    return np.array(kept, np.intp)
