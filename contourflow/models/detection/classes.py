"""Class names: COCO's, and those that come with a user's model."""

import ast
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from contourflow.errors import InputError

COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip
# COCO's own numbers for those classes, which have gaps.
COCO_IDS = tuple(n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))


def class_names(model: Path, metadata: Mapping[str, str]) -> tuple[str, ...]:
    """The names in the order of their numbers, or none if nothing gives them."""
    for path in (model.with_suffix(".txt"), model.with_suffix(".names")):
        if path.is_file():
            return _lines(path)
    if "names" in metadata:
        try:
            return _in_order(ast.literal_eval(metadata["names"]))
        except (ValueError, SyntaxError, TypeError, KeyError) as error:
            raise InputError(
                f"{model}: the class names in its metadata cannot be read: {how_to_name(model)}"
            ) from error
    # These files may be another model's, so they come last.
    for path in (model.with_name("labels.txt"), model.with_name("classes.txt")):
        if path.is_file():
            return _lines(path)
    try:
        return _in_order(transformers_config(model).get("id2label", ()))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{model}: id2label in the config.json beside it cannot be read: {how_to_name(model)}"
        ) from error


def how_to_name(model: Path) -> str:
    return f"write one class name a line in {model.with_suffix('.txt')}"


def transformers_config(model: Path) -> dict[str, Any]:
    """The file that Hugging Face's exporter writes beside a model, or nothing."""
    path = model.with_name("config.json")
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError):  # Other programs use this file name too.
        return {}
    return config if isinstance(config, dict) else {}


def _lines(path: Path) -> tuple[str, ...]:
    try:
        lines = path.read_text(encoding="utf-8-sig").strip().splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read class names from {path}: {error}") from error
    names = tuple(line.strip() for line in lines)
    if not names or not all(names):
        raise InputError(f"{path} must hold one class name a line, with no empty line")
    return names


def _in_order(names: Any) -> tuple[str, ...]:
    if isinstance(names, dict):
        by_number = {int(number): name for number, name in names.items()}
        names = [by_number[number] for number in range(len(by_number))]
    if not isinstance(names, list | tuple):
        raise TypeError("neither a list nor a mapping")
    return tuple(map(str, names))
