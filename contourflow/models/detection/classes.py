"""Class names: COCO's, and those that come with a user's model."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from contourflow.errors import InputError
from contourflow.limits import MAX_TEXT_FILE_BYTES, check_file_size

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
    if names := own_names(model, metadata):
        return names
    # These files may be another model's, so they come last.
    for path in (model.with_name("labels.txt"), model.with_name("classes.txt")):
        if path.is_file():
            return _lines(path)
    try:
        return _in_order(transformers_config(model).get("id2label", ()))
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{model}: id2label in its config.json cannot be read: {how_to_name(model)}"
        ) from error


def own_names(model: Path, metadata: Mapping[str, str]) -> tuple[str, ...]:
    try:
        return _in_order(ast.literal_eval(metadata.get("names", "()")))
    except (ValueError, SyntaxError, TypeError, KeyError) as error:
        raise InputError(
            f"{model}: the class names in its metadata cannot be read: {how_to_name(model)}"
        ) from error


def how_to_name(model: Path) -> str:
    return f"write one class name a line in {model.with_suffix('.txt')}"


def transformers_config(model: Path, name: str = "config.json") -> dict[str, Any]:
    """A file of Hugging Face's, or nothing. Its hub keeps the model one folder down, in `onnx`."""
    folder = model.absolute().parent
    for each in (folder, folder.parent) if folder.name.lower().startswith("onnx") else (folder,):
        with suppress(OSError, ValueError):  # Other programs use this file name too.
            if isinstance(config := json.loads(_text(each / name)), dict):
                return config
    return {}


def _text(path: Path) -> str:
    check_file_size(path, MAX_TEXT_FILE_BYTES)
    return path.read_text(encoding="utf-8-sig")


def _lines(path: Path) -> tuple[str, ...]:
    try:
        lines = _text(path).strip().splitlines()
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
