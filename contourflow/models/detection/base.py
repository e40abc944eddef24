"""What all detectors share: the choice of classes, one scale of scores, and no duplicates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.errors import InputError
from contourflow.labels import ALL_CLASSES, VEHICLE, label_matches
from contourflow.limits import MAX_OBJECTS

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
    max_detections: int = 2 * MAX_OBJECTS  # More than can be tracked, so that tracking can tell.


@dataclass(frozen=True, slots=True, eq=False)
class FoundBoxes:
    """What one image holds, with the highest score first."""

    boxes: Array  # float32, n × 4: x1, y1, x2, y2 in the image's pixels, and within it
    scores: Array  # float32, from MIN_SCORE to 1
    class_names: tuple[str, ...]
    masks: tuple[Array, ...] = ()  # Of a segmentation model, as `box_masks` has them.

    def __len__(self) -> int:
        return len(self.class_names)


@dataclass(frozen=True, slots=True, eq=False)
class Candidates:
    """A network's answer."""

    boxes: Array  # n × 4: x1, y1, x2, y2
    scores: Array  # On the network's own scale.
    class_ids: Array
    # From a box's row, and its corners within the image. Few boxes are kept, so it is done late.
    mask_of: Callable[[int, Array], Array] | None = None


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
        self.is_vehicle = np.array([label_matches(name, VEHICLE) for name in info.classes])

    @property
    def classes(self) -> tuple[str, ...]:
        return self.info.classes

    def detect(self, image: Image, classes: Iterable[str] = (ALL_CLASSES,)) -> FoundBoxes:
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
        # A van may get one box as a car and another as a truck.
        kinds = np.where((wanted & self.is_vehicle)[class_ids], -1, class_ids)
        kept = _without_duplicates(boxes, scores, kinds, wanted[class_ids], params)
        scaled = np.interp(
            scores[kept], (params.min_score, params.start_score, 1), (MIN_SCORE, START_SCORE, 1)
        )
        names = tuple(self.classes[number] for number in class_ids[kept])
        rows = zip(np.flatnonzero(valid)[kept], boxes[kept] * (size * 2) / limits, strict=True)
        masks = tuple(found.mask_of(*row) for row in rows) if found.mask_of else ()
        return FoundBoxes(boxes[kept], scaled.astype(np.float32), names, masks)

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


def overlaps(box: Array, others: Array) -> Array:
    """The IoU of one box with each of the others, all as x1, y1, x2, y2."""
    low, high = np.maximum(others[:, :2], box[:2]), np.minimum(others[:, 2:], box[2:])
    common = (high - low).clip(0).prod(axis=1)
    areas = (others[:, 2:] - others[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod()
    return common / np.maximum(areas - common, 1e-9)


def softmax_candidates(boxes: Array, probabilities: Array, wanted: Array) -> Candidates:
    """The classes share one probability, so a clear van may be 0.6 car and 0.4 truck.

    What is probably wanted scores as any object. What may be wanted can only continue an object.
    """
    is_object, is_wanted = probabilities.sum(axis=1), probabilities[:, wanted].sum(axis=1)
    scores = np.where(is_wanted > 0.5, is_object, np.sqrt(is_object * is_wanted))
    return Candidates(boxes, scores, (probabilities * wanted).argmax(axis=1))


def sigmoid_candidates(boxes: Array, scores: Array, group: Array) -> Candidates:
    """Each box's best class. The best of those in `group` scores as all of them together."""
    best, class_ids = scores.max(axis=1), scores.argmax(axis=1)
    if group.sum() > 1:
        together = scores[:, group].sum(axis=1).clip(max=1)
        member = np.flatnonzero(group)[scores[:, group].argmax(axis=1)]
        best, class_ids = np.maximum(best, together), np.where(together > best, member, class_ids)
    return Candidates(boxes, best, class_ids)


def _without_duplicates(
    boxes: Array, scores: Array, kinds: Array, is_wanted: Array, params: DetectorParams
) -> Array:
    """Non-maximum suppression. OpenCV's cannot have a second threshold between classes.

    Unwanted boxes suppress too, so that a car's second guess is not reported as a truck.
    """
    order = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while is_wanted[order].any() and len(kept) < params.max_detections:
        best, order = order[0], order[1:]
        if is_wanted[best]:
            kept.append(best)
        is_same = kinds[order] == kinds[best]
        max_iou = np.where(is_same, params.max_iou_same_class, params.max_iou_other_class)
        order = order[overlaps(boxes[best], boxes[order]) <= max_iou]
    return np.array(kept, np.intp)
