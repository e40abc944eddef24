"""Runs a user's ONNX file of a known family."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.errors import InputError
from contourflow.models.detection.base import Candidates, Detector, DetectorInfo, Size
from contourflow.models.detection.classes import how_to_name
from contourflow.models.detection.families import Family
from contourflow.models.detection.onnx_file import Tensor
from contourflow.models.session import Session

PADDING_GREY = 114


@dataclass(frozen=True, slots=True, kw_only=True)
class UserModelInfo(DetectorInfo):
    path: Path
    family: Family
    inputs: tuple[Tensor, ...]
    padded_size: Size

    def input_size(self, width: int, height: int) -> Size:
        if self.family.placement == "stretch":
            return self.padded_size
        scale = min(self.padded_size[0] / width, self.padded_size[1] / height)
        return max(1, round(width * scale)), max(1, round(height * scale))


class UserNetwork:
    """The file's graph, with ONNX Runtime's errors turned into one line."""

    def __init__(self, path: Path, inputs: tuple[Tensor, ...]) -> None:
        self._path = path
        self._inputs = inputs
        try:
            self._session = Session(path)
        except InputError:
            raise
        except Exception as error:  # Its errors have no base class of their own.
            raise self._refusal(error) from error

    def __call__(self, planes: Array) -> dict[str, Array]:
        """From one image's planes to the outputs, without their batch axis."""
        size = np.array([planes.shape[2], planes.shape[1]])
        inputs = {
            each.name: np.ascontiguousarray(
                (planes if len(each.shape) == 4 else size)[None], each.dtype
            )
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


class UserModel(Detector):
    info: UserModelInfo

    def __init__(self, info: UserModelInfo) -> None:
        super().__init__(info)
        self._network = UserNetwork(info.path, info.inputs)

    def _predict(self, image: Image, wanted: Array) -> Candidates:
        family, size = self.info.family, self.info.padded_size
        spare_x, spare_y = size[0] - image.shape[1], size[1] - image.shape[0]
        left, top = (spare_x // 2, spare_y // 2) if family.placement == "centre" else (0, 0)
        margins = (top, spare_y - top, left, spare_x - left)
        padded = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=[PADDING_GREY] * 3)
        planes = padded.transpose(2, 0, 1)
        if family.unit_rgb:
            planes = planes[::-1].astype(np.float32) / 255

        found = family.decode(self._network(planes), size, len(self.classes))
        numbers = found.class_ids[found.scores >= family.params.min_score]
        if len(unknown := numbers[(numbers < 0) | (numbers >= len(self.classes))]):
            raise InputError(
                f"{self.info.path} reports class {unknown[0]}, but only {len(self.classes)} "
                f"classes have names: {how_to_name(self.info.path)}"
            )
        return Candidates(found.boxes - (left, top, left, top), found.scores, found.class_ids)
