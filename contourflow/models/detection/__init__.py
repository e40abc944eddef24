"""Object detectors: the pretrained one, and the ONNX files of users."""

from pathlib import Path

from contourflow.models.detection.base import (
    MIN_SCORE,
    START_SCORE,
    Detector,
    DetectorInfo,
    FoundBoxes,
    resize,
)
from contourflow.models.detection.detr import DETR_INFO, Detr, detr_graphs
from contourflow.models.detection.identify import identify
from contourflow.models.detection.user_model import UserModel
from contourflow.models.session import CPU, require_onnxruntime

__all__ = [
    "MIN_SCORE",
    "START_SCORE",
    "Detector",
    "DetectorInfo",
    "FoundBoxes",
    "describe_detector",
    "open_detector",
    "resize",
]


def describe_detector(model: Path | None = None) -> DetectorInfo:
    """Learn a detector's classes and input size, with no download.

    Args:
        model: The user's ONNX file, or None for the pretrained detector.
    """
    return DETR_INFO if model is None else identify(model)


def open_detector(
    model: Path | None = None, folder: Path | None = None, pixels: str = "auto", provider: str = CPU
) -> Detector:
    """Load a detector. The pretrained one is downloaded and built on first use.

    Args:
        model: The user's ONNX file, or None for the pretrained detector.
        folder: Holds the pretrained detector's weights file, in place of a download.
        pixels: What the user's model wants, as the setting `detect.input` names it.
        provider: The ONNX Runtime execution provider for the user's model.
    """
    require_onnxruntime()
    if model is None:
        return Detr(detr_graphs(folder))
    return UserModel(identify(model), pixels, provider)
