"""Tells the family, input size and classes of a user's ONNX file from its inputs and outputs."""

import re
from pathlib import Path

import numpy as np

from contourflow.errors import InputError
from contourflow.models.detection import families
from contourflow.models.detection.base import Size
from contourflow.models.detection.classes import (
    COCO_CLASSES,
    class_names,
    how_to_name,
    transformers_config,
)
from contourflow.models.detection.families import Family, grid_strides
from contourflow.models.detection.onnx_file import OnnxHeader, read_header
from contourflow.models.detection.user_model import UserModelInfo, UserNetwork

SUPPORTED = "YOLO (v8 and later), YOLOX, RT-DETR or D-FINE"
# What every family is trained on, for a file that leaves the size open.
DEFAULT_SIDE_PX = 640
# An RT-DETR has 300 queries, and a YOLO has thousands of cells.
MAX_QUERIES = 1000
TRANSFORMERS_MODEL_TYPES = ("rt_detr", "rt_detr_v2", "d_fine")
# Other DETRs have the same outputs as those, but another input. They number COCO's classes to 91.
OTHER_DETR_CLASSES = (91, 92)

# The family, and the number of classes if the file shows it.
Layout = tuple[Family, int | None]


def identify(path: Path) -> UserModelInfo:
    """Read the file. It is run, once, only if it does not declare the shape of its output."""
    header = read_header(path)
    names = class_names(path, header.metadata)
    size = _input_size(header)
    layout = size and _layout(path, header, size, len(names))
    if not size or not layout:
        task = header.metadata.get("task", "detect")
        raise InputError(
            f"{path} is not a known kind of detector: "
            + ("" if task == "detect" else f"its task is {task!r}, and ")
            + f"it takes {', '.join(map(str, header.inputs))} "
            f"and gives {', '.join(map(str, header.outputs))}; "
            f"use a {SUPPORTED} model, exported for one image at a time"
        )
    family, count = layout
    if names and count not in (None, len(names)):
        raise InputError(f"{path} has {count} classes, but {len(names)} names: {how_to_name(path)}")
    if not names:
        names = tuple(map(str, range(count))) if count and count != 80 else COCO_CLASSES
    return UserModelInfo(
        name=str(path),
        classes=names,
        params=family.params,
        path=path,
        family=family,
        inputs=header.inputs,
        padded_size=size,
    )


def _input_size(header: OnnxHeader) -> Size | None:
    """None unless the inputs are one colour image, and at most its size besides."""
    images = [each for each in header.inputs if each.name != "orig_target_sizes"]
    if len(images) != 1 or len(images[0].shape) != 4 or images[0].dtype.kind != "f":
        return None
    batch, channels, height, width = images[0].shape
    if batch not in (1, None) or channels not in (3, None):
        return None
    # Ultralytics stores the size that was asked for as "[height, width]".
    sides = re.findall(r"[1-9]\d*", header.metadata.get("imgsz", "")) or [DEFAULT_SIDE_PX]
    return width or int(sides[-1]), height or int(sides[0])


def _layout(path: Path, header: OnnxHeader, size: Size, named: int) -> Layout | None:
    outputs = {each.name for each in header.outputs}
    if len(header.inputs) == 2:
        known = outputs == {"labels", "boxes", "scores"}
        return (families.RT_DETR, _score_head_size(header)) if known else None

    if outputs >= {"logits", "pred_boxes"}:
        shape = _output_shape(path, header, size, "logits")
        model_type = transformers_config(path).get("model_type")
        if len(shape) == 2 and (
            model_type in TRANSFORMERS_MODEL_TYPES
            or (model_type is None and shape[1] not in OTHER_DETR_CLASSES)
        ):
            return families.RT_DETR_TRANSFORMERS, shape[1]
        return None

    shape = _output_shape(path, header, size, header.outputs[0].name)
    task = header.metadata.get("task", "detect")
    if len(shape) != 2:
        return None
    if task in ("segment", "pose") and named:
        # Their values for masks or keypoints come after those of a detector.
        is_grid = grid_strides(size, shape[1])
        return families.YOLO if is_grid else families.YOLO_END_TO_END, None
    if task != "detect" or len(outputs) != 1:
        return None
    return _table_layout(header, size, shape[0], shape[1], named or len(COCO_CLASSES))


def _table_layout(
    header: OnnxHeader, size: Size, rows: int, columns: int, classes: int
) -> Layout | None:
    """For a file with one output. `classes` is the number expected, and may be wrong."""
    maker = header.metadata.get("head", "") + header.metadata.get("description", "")
    if re.search("rt-?detr", maker, re.IGNORECASE):
        return families.RT_DETR_ULTRALYTICS, None if columns == 6 else columns - 4
    if grid_strides(size, rows):
        # With one column less it is a YOLO that some other tool has transposed.
        known = columns > 5 and columns != 4 + classes
        return (families.YOLOX, columns - 5) if known else None
    if rows % 3 == 0 and grid_strides(size, rows // 3):
        return None  # Up to v7, a YOLO has three anchors in each cell.
    if columns == 6:
        return families.YOLO_END_TO_END, None
    if rows == 4 + classes or (rows > 4 and grid_strides(size, columns)):
        return families.YOLO, rows - 4
    if columns == 4 + classes and rows <= MAX_QUERIES:
        return families.RT_DETR_ULTRALYTICS, classes
    return None


def _output_shape(path: Path, header: OnnxHeader, size: Size, name: str) -> tuple[int, ...]:
    """Without the batch axis."""
    declared = next(each.shape for each in header.outputs if each.name == name)
    if declared and None not in declared[1:]:
        return tuple(filter(None, declared[1:]))
    black = np.zeros((3, size[1], size[0]), np.float32)
    return UserNetwork(path, header.inputs)(black)[name].shape


def _score_head_size(header: OnnxHeader) -> int | None:
    """These outputs do not show the number of classes, but the last layer's bias does."""
    for name, shape in header.weight_shapes.items():
        if re.search(r"dec_score_head\.\d+\.bias$", name):
            return shape[0]
    return None
