"""Tells the family, input size and classes of a user's ONNX file from its inputs and outputs."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from contourflow.errors import InputError
from contourflow.limits import MAX_MODEL_PIXELS
from contourflow.models.detection import families
from contourflow.models.detection.base import Size
from contourflow.models.detection.classes import (
    COCO_CLASSES,
    class_names,
    how_to_name,
    own_names,
    transformers_config,
)
from contourflow.models.detection.families import Family, grid_strides
from contourflow.models.detection.onnx_file import OnnxHeader, Tensor, read_header
from contourflow.models.detection.pixels import FORMATS, preprocessor_format
from contourflow.models.detection.user_model import (
    IMAGE_SIZE,
    PIXEL_MASK,
    UserModelInfo,
    UserNetwork,
)

SUPPORTED = "YOLO (v6, v8 and later), DETR, YOLOX, RT-DETR or D-FINE"
# What every family is trained on, for a file that leaves the size open.
DEFAULT_SIDE_PX = 640
# An RT-DETR has 300 queries, and a YOLO has thousands of cells.
MAX_QUERIES = 1000
# By `model_type`. They all have the same outputs.
TRANSFORMERS_FAMILIES = {
    **dict.fromkeys(["rt_detr", "rt_detr_v2", "d_fine"], families.RT_DETR_TRANSFORMERS),
    **dict.fromkeys(["detr", "yolos"], families.DETR_TRANSFORMERS),
}
# What shows that a model without its config.json is no RT-DETR.
OTHER_DETR_QUERIES, OTHER_DETR_CLASSES = 100, (91, 92)

# The family, and the number of classes if the file shows it.
Layout = tuple[Family, int | None]


def identify(path: Path) -> UserModelInfo:
    """Read the file. It is run, once, only if what it declares leaves its layout open."""
    header = read_header(path)
    names = class_names(path, header.metadata)
    try:
        preprocessor = transformers_config(path, "preprocessor_config.json")
        size, pixels = _input_size(header, preprocessor), preprocessor_format(preprocessor)
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise InputError(f"{path}: its preprocessor_config.json cannot be read: {error}") from None
    if size and size[0] * size[1] > MAX_MODEL_PIXELS:
        raise InputError(
            f"{path}: its input of {size[0]}x{size[1]} is past the limit of "
            f"{MAX_MODEL_PIXELS:,} pixels; export it for smaller images"
        )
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
    if count is None and names:
        # A names file overrides the metadata, but not their number: mask values follow the scores.
        with suppress(InputError):
            count = len(own_names(path, header.metadata)) or None
    if names and count not in (None, len(names)):
        raise InputError(f"{path} has {count} classes, but {len(names)} names: {how_to_name(path)}")
    if not names:
        names = tuple(map(str, range(count))) if count and count != 80 else COCO_CLASSES
    if family.placement == "fit" and None not in _images(header)[0].shape[2:]:
        family = replace(family, placement="stretch")
    if header.metadata.get("author") == "Ultralytics":
        pixels = FORMATS["rgb-0-1"]
    return UserModelInfo(
        name=str(path),
        classes=names,
        params=family.params,
        path=path,
        family=family,
        inputs=header.inputs,
        padded_size=size,
        pixels=pixels,
    )


def _images(header: OnnxHeader) -> list[Tensor]:
    return [each for each in header.inputs if each.name not in (IMAGE_SIZE, PIXEL_MASK)]


def _input_size(header: OnnxHeader, preprocessor: dict[str, Any]) -> Size | None:
    """None unless the inputs are one colour image, and at most its size or its mask besides."""
    images = _images(header)
    if len(images) != 1 or len(images[0].shape) != 4 or images[0].dtype.kind != "f":
        return None
    batch, channels, height, width = images[0].shape
    if batch not in (1, None) or channels not in (3, None):
        return None
    # Ultralytics stores the size that was asked for as "[height, width]".
    sides = re.findall(r"[1-9]\d*", header.metadata.get("imgsz", "")) or [DEFAULT_SIDE_PX]
    if isinstance(given := preprocessor.get("size"), dict) and {"height", "width"} <= set(given):
        sides = [given["height"], given["width"]]
    return width or int(sides[-1]), height or int(sides[0])


def _layout(path: Path, header: OnnxHeader, size: Size, named: int) -> Layout | None:
    outputs = {each.name for each in header.outputs}
    if any(each.name == IMAGE_SIZE for each in header.inputs):
        known = outputs == {"labels", "boxes", "scores"}
        return (families.RT_DETR, _score_head_size(header)) if known else None

    if outputs >= {"logits", "pred_boxes"}:
        shape = _output_shape(path, header, size, "logits")
        return _transformers_layout(path, *shape) if len(shape) == 2 else None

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
    rows, columns = shape
    # DeepStream-Yolo gives each cell's best class, in the shape of a YOLOX of one class.
    if columns == 6 and (grid_strides(size, rows) or _has_anchors(size, rows)):
        (table,) = _outputs(path, header, size).values()
        if families.lists_classes(table) and (table.any() or named > 1):
            return families.YOLO_END_TO_END, None
    return _table_layout(header, size, rows, columns, named or len(COCO_CLASSES))


def _table_layout(
    header: OnnxHeader, size: Size, rows: int, columns: int, classes: int
) -> Layout | None:
    """For a file with one output. `classes` is the number expected, and may be wrong."""
    # A description goes on to the data set's path, and the name before it is the user's too.
    description = header.metadata.get("description", "").partition(" trained on ")[0]
    is_rt_detr = re.search("rt-?detr", header.metadata.get("head") or description, re.IGNORECASE)
    if is_rt_detr and not grid_strides(size, columns):
        return families.RT_DETR_ULTRALYTICS, None if columns == 6 else columns - 4
    if grid_strides(size, rows):
        # With one column less it is a YOLO that some other tool has transposed.
        known = columns > 5 and columns != 4 + classes
        return (families.YOLOX, columns - 5) if known else None
    if _has_anchors(size, rows):
        return None
    if columns == 6:
        return families.YOLO_END_TO_END, None
    if rows == 4 + classes or (rows > 4 and grid_strides(size, columns)):
        return families.YOLO, rows - 4
    if columns == 4 + classes and rows <= MAX_QUERIES:
        return families.RT_DETR_ULTRALYTICS, classes
    return None


def _has_anchors(size: Size, rows: int) -> bool:
    """Up to v7, a YOLO has three in each cell."""
    return rows % 3 == 0 and bool(grid_strides(size, rows // 3))


def _transformers_layout(path: Path, queries: int, classes: int) -> Layout | None:
    model_type = transformers_config(path).get("model_type")
    if model_type is None and (queries == OTHER_DETR_QUERIES or classes in OTHER_DETR_CLASSES):
        raise InputError(
            f"{path} seems to be a DETR, but no config.json says which: put the model's beside "
            f"it, or use a {SUPPORTED} model"
        )
    family = TRANSFORMERS_FAMILIES.get(str(model_type or "rt_detr"))
    return (family, classes - family.has_softmax) if family else None


def _output_shape(path: Path, header: OnnxHeader, size: Size, name: str) -> tuple[int, ...]:
    """Without the batch axis."""
    declared = next(each.shape for each in header.outputs if each.name == name)
    if declared and None not in declared[1:]:
        return tuple(filter(None, declared[1:]))
    return _outputs(path, header, size)[name].shape


def _outputs(path: Path, header: OnnxHeader, size: Size) -> families.Outputs:
    return UserNetwork(path, header.inputs)(np.zeros((3, size[1], size[0]), np.float32))


def _score_head_size(header: OnnxHeader) -> int | None:
    """These outputs do not show the number of classes, but the last layer's bias does."""
    for name, shape in header.weight_shapes.items():
        if re.search(r"dec_score_head\.\d+\.bias$", name):
            return shape[0]
    return None
