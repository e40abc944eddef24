"""Runs a user's ONNX file of a known family."""

import logging
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.box_masks import mask_in_box
from contourflow.errors import InputError
from contourflow.models.detection.base import (
    Candidates,
    Detector,
    DetectorInfo,
    FoundBoxes,
    Size,
    sigmoid_candidates,
    softmax_candidates,
)
from contourflow.models.detection.classes import how_to_name
from contourflow.models.detection.families import Family, UnnamedClass
from contourflow.models.detection.onnx_file import Tensor
from contourflow.models.detection.pixels import FORMATS, PixelFormat, PixelTrial, common_objects
from contourflow.models.session import CPU, Session

log = logging.getLogger(__name__)

PADDING_GREY = 114
# The inputs that a model may have besides the image.
IMAGE_SIZE, PIXEL_MASK = "orig_target_sizes", "pixel_mask"


@dataclass(frozen=True, slots=True, kw_only=True)
class UserModelInfo(DetectorInfo):
    path: Path
    family: Family
    inputs: tuple[Tensor, ...]
    padded_size: Size
    pixels: PixelFormat | None  # If the file, or one beside it, shows what it wants.

    def input_size(self, width: int, height: int) -> Size:
        if self.family.placement == "stretch":
            return self.padded_size
        scale = min(self.padded_size[0] / width, self.padded_size[1] / height)
        return max(1, round(width * scale)), max(1, round(height * scale))


class UserNetwork:
    """The file's graph, with ONNX Runtime's errors turned into one line."""

    def __init__(self, path: Path, inputs: tuple[Tensor, ...], provider: str = CPU) -> None:
        self._path = path
        self._inputs = inputs
        try:
            self._session = Session(path, provider)
        except InputError:
            raise
        except Exception as error:  # Its errors have no base class of their own.
            raise self._refusal(error) from error

    def __call__(self, planes: Array) -> dict[str, Array]:
        """From one image's planes to the outputs, without their batch axis."""
        inputs = {
            each.name: np.ascontiguousarray(_input(each, planes)[None], each.dtype)
            for each in self._inputs
        }
        try:
            outputs = self._session(inputs)
        except Exception as error:
            raise self._refusal(error) from error
        return {
            name: np.atleast_1d(values)[0].astype(np.float32) for name, values in outputs.items()
        }

    def _refusal(self, error: Exception) -> InputError:
        return InputError(f"ONNX Runtime cannot run {self._path}: {' '.join(str(error).split())}")


def _input(tensor: Tensor, planes: Array) -> Array:
    if tensor.name == PIXEL_MASK:
        sides = zip(tensor.shape[1:], planes.shape[1:], strict=False)
        return np.ones([declared or side for declared, side in sides])
    return np.array(planes.shape[:0:-1]) if tensor.name == IMAGE_SIZE else planes


class NotFinite(InputError):
    """A network's answer holds no usable number."""


class UserModel(Detector):
    """`pixels` names one of `FORMATS`. With `auto`, unless its files say, each is tried."""

    info: UserModelInfo

    def __init__(self, info: UserModelInfo, pixels: str = "auto", provider: str = CPU) -> None:
        super().__init__(info)
        self._network = UserNetwork(info.path, info.inputs, provider)
        self._trial: PixelTrial | None = None
        usual, photographs = info.family.pixels, common_objects()
        if known := FORMATS.get(pixels, info.pixels):
            self._pixels = known
            self.detect(photographs)  # A broken network is refused before the run begins.
            if pixels == "auto" and known != FORMATS[usual]:
                names = (name for name, each in FORMATS.items() if each == known)
                self._announce(next(names, "RGB"), "as its preprocessor_config.json says")
            return
        # Pixels that are too large can overflow a network of 16-bit numbers.
        finite = (name for name in (usual, *FORMATS) if self._try(photographs, name) is not None)
        if (first := next(finite, None)) is None:
            raise self._not_finite()
        self._trial = PixelTrial(first).after(photographs, self._try)
        self._pixels = FORMATS[self._trial.best]
        if self._trial.best != usual:
            self._announce(self._trial.best)

    def adapted(self, image: Image, trial: PixelTrial | None) -> tuple[Detector, PixelTrial | None]:
        """The detector for a stream's next image, and what to pass with the image after it.

        A model that knows nothing in the photographs shows what it wants on the stream's images.
        """
        if (before := trial or self._trial) is None:
            return self, None
        after = before if before.is_settled else before.after(image, self._try)
        if after.best != before.best:
            self._announce(after.best)
        return self._given(after.best), after

    def _given(self, name: str) -> "UserModel":
        other = copy(self)
        other._pixels = FORMATS[name]
        return other

    def _try(self, image: Image, name: str) -> FoundBoxes | None:
        with suppress(NotFinite):
            return self._given(name).detect(image)
        return None

    def _announce(self, name: str, why: str = "which give the clearest boxes") -> None:
        log.warning("%s gets %s pixels, %s; detect.input sets others", self.info.path, name, why)

    def _not_finite(self) -> NotFinite:
        return NotFinite(
            f"{self.info.path} gives NaN or infinity for every box; "
            "its weights are damaged, or it must be exported in 32-bit floating point"
        )

    def _predict(self, image: Image, wanted: Array) -> Candidates:
        family = self.info.family
        height, width = image.shape[:2]
        size = (width, height) if family.placement == "fit" else self.info.padded_size
        spare_x, spare_y = size[0] - width, size[1] - height
        left, top = (spare_x // 2, spare_y // 2) if family.placement == "centre" else (0, 0)
        margins = (top, spare_y - top, left, spare_x - left)
        padded = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=[PADDING_GREY] * 3)

        outputs = self._network(self._pixels.planes(padded))
        try:
            with np.errstate(all="ignore"):
                boxes, scores = family.decode(outputs, size, len(self.classes))
        except UnnamedClass as number:
            raise InputError(
                f"{self.info.path} reports class {number}, but only {len(self.classes)} "
                f"classes have names: {how_to_name(self.info.path)}"
            ) from None
        is_finite = np.isfinite(boxes).all(axis=1) & np.isfinite(scores).all(axis=1)
        if not is_finite.any() and not (scores < family.params.min_score).all():
            raise self._not_finite()
        boxes, weights, scores = boxes[is_finite, :4], boxes[is_finite, 4:], scores[is_finite]
        boxes = boxes - (left, top, left, top)
        if family.has_softmax:
            return softmax_candidates(boxes, scores, wanted)
        found = sigmoid_candidates(boxes, scores, wanted & self.is_vehicle)
        for prototypes in outputs.values():
            if prototypes.ndim == 3 and len(prototypes) == weights.shape[1]:
                return replace(
                    found, mask_of=partial(_mask, prototypes, weights, size, (left, top))
                )
        return found


def _mask(
    prototypes: Array, weights: Array, size: Size, origin: Size, row: int, box: Array
) -> Array:
    """A YOLO's mask is a weighted sum of coarse maps that span its input (Bolya et al., 2019)."""
    logits = np.nan_to_num(np.tensordot(weights[row], prototypes, 1))
    zoom = np.divide(logits.shape[::-1], size)
    (x, y), (right, bottom) = ((box.reshape(2, 2) + origin) * zoom).tolist()
    # Nearly linear in the logits, so that interpolation puts the edge where they cross zero.
    coverage = 0.5 + 0.5 * np.tanh(logits / 8)
    return mask_in_box(coverage, (x, y, right - x, bottom - y), zoom[0])
