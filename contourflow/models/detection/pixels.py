"""The pixel values that a network wants, and how they are told from its answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.photographs import photograph
from contourflow.algorithms.portable import portable
from contourflow.models.detection.base import START_SCORE, FoundBoxes, overlaps

# An image and the name of a format -> the detections, or None if the network overflows.
Detect = Callable[[Image, str], FoundBoxes | None]

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True, slots=True)
class PixelFormat:
    """A value is (pixel / divisor - mean) / std."""

    is_rgb: bool
    divisor: float = 1
    mean: tuple[float, ...] = (0,)
    std: tuple[float, ...] = (1,)

    def planes(self, image: Image) -> Array:
        planes = np.array(cv2.split(image)[:: -1 if self.is_rgb else 1], np.float32)
        mean, std = (np.array(each, np.float32)[:, None, None] for each in (self.mean, self.std))
        planes -= mean * self.divisor
        planes *= 1 / (std * self.divisor)
        return planes


# By the values of the setting `detect.input`.
FORMATS = {
    "rgb-0-1": PixelFormat(True, 255),
    "bgr-0-1": PixelFormat(False, 255),
    "rgb-0-255": PixelFormat(True),
    "bgr-0-255": PixelFormat(False),
    "rgb-imagenet": PixelFormat(True, 255, IMAGENET_MEAN, IMAGENET_STD),
    "bgr-imagenet": PixelFormat(False, 255, IMAGENET_MEAN[::-1], IMAGENET_STD[::-1]),
}


def preprocessor_format(config: dict[str, Any]) -> PixelFormat | None:
    """From Hugging Face's `preprocessor_config.json`, if that says."""
    if "do_normalize" not in config:
        return None
    factor = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    plain = PixelFormat(True, round(1 / factor, 3))
    if not config["do_normalize"]:
        return plain
    mean, std = (
        tuple(np.broadcast_to(np.array(config.get(key, usual), float), 3).round(6).tolist())
        for key, usual in (("image_mean", IMAGENET_MEAN), ("image_std", IMAGENET_STD))
    )
    return replace(plain, mean=mean, std=std)


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialParams:
    formats: tuple[str, ...] = ("rgb-0-1", "bgr-0-255", "rgb-imagenet")
    usual_weight: float = 1.1  # Of the evidence for the family's usual format.
    # Networks cope with the wrong contrast on a bright image, but not on a dim one.
    max_mean_level: float = 50
    min_mirrored_iou: float = 0.7
    # Evidence is in boxes of score 1. A wrong format gives a weak box now and then.
    min_evidence: float = 0.2  # On one image.
    enough_evidence: float = 1.2
    # A scene may stay empty for hours: after so many images without evidence, fewer are tried.
    max_empty_images: int = 10
    later_every: int = 4


TRIAL = TrialParams()


@portable
class PixelTrial:
    """What the images so far say for each format. It depends on nothing else."""

    usual: str
    evidence: tuple[float, ...] = (0.0,) * len(TRIAL.formats)
    empty_images: int = 0  # In a row.

    @property
    def best(self) -> str:
        most = max(self.evidence)
        return TRIAL.formats[self.evidence.index(most)] if most else self.usual

    @property
    def is_settled(self) -> bool:
        return max(self.evidence) >= TRIAL.enough_evidence

    def after(self, image: Image, detect: Detect) -> "PixelTrial":
        found = np.zeros(len(TRIAL.formats))
        if self.empty_images < TRIAL.max_empty_images or self.empty_images % TRIAL.later_every == 0:
            gain = TRIAL.max_mean_level / max(image.mean(), TRIAL.max_mean_level)
            dim = cv2.convertScaleAbs(image, alpha=gain)
            found[:] = [_evidence(dim, name, detect) for name in TRIAL.formats]
        if found.max() < TRIAL.min_evidence:
            return replace(self, empty_images=self.empty_images + 1)
        found[np.isin(TRIAL.formats, self.usual)] *= TRIAL.usual_weight
        return PixelTrial(self.usual, tuple((found + self.evidence).tolist()))


@cache
def common_objects() -> Image:
    """Two people, a cup and a cat: something that most detectors know."""
    tiles = [
        cv2.resize(photograph(name), (320, 320), interpolation=cv2.INTER_AREA)
        for name in ("astronaut", "coffee", "cat", "camera")
    ]
    return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def _evidence(image: Image, name: str, detect: Detect) -> float:
    """Wrong pixels give no boxes, or many that are not found again in the mirrored image."""
    found = detect(image, name)
    if not found or not (clear := np.flatnonzero(found.scores > START_SCORE)).size:
        return 0.0
    if not (again := detect(np.ascontiguousarray(image[:, ::-1]), name)):
        return 0.0
    mirrored = again.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (image.shape[1], 0) * 2
    scores = np.zeros(len(clear))
    for at, each in enumerate(clear):
        is_same = overlaps(found.boxes[each], mirrored) >= TRIAL.min_mirrored_iou
        is_same &= np.isin(again.class_names, found.class_names[each])
        scores[at] = min(found.scores[each], again.scores[is_same].max(initial=0))
    clarity = np.interp(scores, (START_SCORE, 1), (0, 1))
    return float(clarity.sum() * (clarity > 0).mean())
