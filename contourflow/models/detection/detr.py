"""The pretrained detector: DETR with a ResNet-50, trained on COCO."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.models.cache import Pretrained, Weights, cached_graphs
from contourflow.models.detection.base import (
    Candidates,
    Detector,
    DetectorInfo,
    DetectorParams,
    Size,
    corners,
    softmax_candidates,
)
from contourflow.models.detection.classes import COCO_CLASSES, COCO_IDS
from contourflow.models.detection.pixels import IMAGENET_MEAN, IMAGENET_STD
from contourflow.models.session import Session

DETR = Pretrained(
    repository="facebook/detr-resnet-50",
    revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    extra="detect",
    folder_setting="detect.weights",
)
# Raise the version when the graphs that are built change.
CACHE_NAME = "detr-v1"
BACKBONE_FILE = "backbone.onnx"
TRANSFORMER_FILE = "transformer.onnx"
WIDTH = 256  # Of the transformer's vectors.
MEAN, STD = np.array([IMAGENET_MEAN, IMAGENET_STD], np.float32)[..., None, None] * 255


@dataclass(frozen=True, slots=True, kw_only=True)
class DetrInfo(DetectorInfo):
    # Every image is resized to this area, so a call costs the same for all.
    area_px2: int = 640 * 480

    def input_size(self, width: int, height: int) -> Size:
        aspect = max(width, height) / min(width, height)
        short = max(1, round(math.sqrt(self.area_px2 / aspect)))
        long = round(self.area_px2 / short)
        return (long, short) if width >= height else (short, long)


DETR_INFO = DetrInfo(
    name=DETR.repository,
    classes=COCO_CLASSES,
    params=DetectorParams(min_score=0.5, start_score=0.96),
)


class Detr(Detector):
    def __init__(self, graphs: Path, info: DetrInfo = DETR_INFO) -> None:
        super().__init__(info)
        self._backbone = Session(graphs / BACKBONE_FILE)
        self._transformer = Session(graphs / TRANSFORMER_FILE)

    def forward(self, image: Image) -> tuple[Array, Array]:
        """Each query's probabilities by COCO's ids, and its box's centre and size from 0 to 1."""
        features = self._backbone({"image": normalise(image)})["features"][0]
        rows, columns, channels = features.shape
        outputs = self._transformer(
            {"features": features.reshape(-1, channels), "positions": _positions(rows, columns)}
        )
        return outputs["probabilities"], outputs["boxes"]

    def _predict(self, image: Image, wanted: Array) -> Candidates:
        probabilities, boxes = self.forward(image)
        height, width = image.shape[:2]
        boxes = corners(boxes) * ([width, height] * 2)
        return softmax_candidates(boxes, probabilities[:, COCO_IDS], wanted)


def detr_graphs(folder: Path | None) -> Path:
    """The directory with the graphs. The first call downloads and builds them."""
    return cached_graphs(DETR, CACHE_NAME, _build, folder)


def normalise(image: Image) -> Array:
    """From BGR to the backbone's input: red, green, blue, and a plane of zeros.

    ONNX Runtime's fast integer convolution needs a multiple of four channels.
    """
    planes = np.zeros((1, 4, *image.shape[:2]), np.float32)
    planes[0, :3] = image.transpose(2, 0, 1)[::-1]
    planes[0, :3] = (planes[0, :3] - MEAN) / STD
    return planes


def _build(weights: Weights, directory: Path) -> None:
    # It imports onnx, which only building needs.
    from contourflow.models.detection.detr_graph import write_quantised

    write_quantised(weights, directory)


@lru_cache(maxsize=8)
def _positions(rows: int, columns: int) -> Array:
    """The sine encoding of each cell: half of it for the row, then half for the column."""
    frequencies = 10_000.0 ** -np.linspace(0, 1, WIDTH // 4, endpoint=False)
    cells = np.indices((rows, columns)).reshape(2, -1).T + 1
    angles = (2 * np.pi * cells / (rows, columns))[..., None] * frequencies
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, WIDTH).astype(np.float32)
