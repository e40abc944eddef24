"""Reads the objects of one picture from a LabelMe or COCO file."""

import base64
import io
import json
import math
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
import PIL.Image
import shapely
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from contourflow.algorithms.arrays import Array, Mask
from contourflow.errors import InputError
from contourflow.io.runlength import decode_runs
from contourflow.io.text import read_text
from contourflow.limits import check_object_count

# Keyword arguments of `make_start`: a mask, a box, a polygon or a point.
Shape = dict[str, Any]
Size = tuple[int, int]
CIRCLE_CORNERS = 64


class _Lenient(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _LabelMeShape(_Lenient):
    points: list[tuple[float, float]] = Field(min_length=1)
    label: str | int | None = None
    group_id: int | None = None
    mask: str | None = None
    shape_type: (
        Literal[
            "polygon", "rectangle", "oriented_rectangle", "circle", "point", "mask",
            "line", "linestrip", "points",
        ]
        | None
    ) = None  # fmt: skip


class _LabelMe(_Lenient):
    shapes: list[_LabelMeShape]
    imageWidth: int | None = None
    imageHeight: int | None = None


class _CocoImage(_Lenient):
    id: int | str
    file_name: str = ""
    width: int | None = None
    height: int | None = None


class _Runs(_Lenient):
    size: tuple[int, int]
    counts: list[int] | str


class _CocoObject(_Lenient):
    image_id: int | str
    segmentation: list[list[float]] | _Runs | None = None
    bbox: list[float] | None = None


class _Coco(_Lenient):
    images: list[_CocoImage] = Field(min_length=1)
    annotations: list[_CocoObject]


def read_annotations(path: Path, size: Size, frame: int, frame_file: str = "") -> list[Shape]:
    """A shape for each object, in the file's order.

    Of a COCO file's several images, that is taken which is named `frame_file` or, for a video,
    whose name ends in the number `frame`.
    """
    text = read_text(path)
    try:
        content = json.loads(text)
        if isinstance(content, dict) and "shapes" in content:
            shapes = _from_labelme(_LabelMe.model_validate(content), size)
        elif isinstance(content, dict) and "annotations" in content:
            shapes = _from_coco(_Coco.model_validate(content), size, frame, frame_file)
        else:
            raise InputError("neither LabelMe (`shapes`) nor COCO (`images` and `annotations`)")
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"] if re.fullmatch(r"(?!_)\w+", str(part)))
        raise InputError(f"{path}: {key}: {fault['msg']}") from None
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    if not shapes:
        raise InputError(f"{path}: marks no object on frame {frame}; lines enclose none")
    return shapes


def _check_size(width: int | None, height: int | None, size: Size) -> None:
    if width and height and (width, height) != size:
        raise InputError(
            f"drawn on a {width}x{height} picture, but the frame is {size[0]}x{size[1]}"
        )


def _from_labelme(file: _LabelMe, size: Size) -> list[Shape]:
    _check_size(file.imageWidth, file.imageHeight, size)
    groups = defaultdict(list)
    for position, shape in enumerate(file.shapes):
        if shape.shape_type not in ("line", "linestrip", "points"):
            alone = shape.group_id is None
            groups[position if alone else (shape.label, shape.group_id)].append(shape)
    check_object_count(len(groups))
    return [_labelme_object(parts, size) for parts in groups.values()]


def _labelme_object(parts: list[_LabelMeShape], size: Size) -> Shape:
    areas = [part for part in parts if part.shape_type != "point"]
    if not areas:
        return {"point": parts[0].points[0]}
    if len(areas) > 1 or areas[0].shape_type == "mask":
        mask = np.zeros(size[::-1], bool)
        for part in areas:
            mask |= (
                _pasted(part, size) if part.shape_type == "mask" else _filled(_corners(part), size)
            )
        return {"mask": mask}
    corners = _corners(areas[0])
    if areas[0].shape_type == "rectangle":
        return {"box": [*corners.min(axis=0), *np.ptp(corners, axis=0)]}
    return {"polygon": corners}


def _corners(shape: _LabelMeShape) -> Array:
    points = np.array(shape.points)
    if shape.shape_type == "rectangle":
        return shapely.get_coordinates(shapely.box(*points.min(axis=0), *points.max(axis=0)))[:-1]
    if shape.shape_type == "circle":
        circle = shapely.Point(points[0]).buffer(
            math.dist(points[0], points[-1]), CIRCLE_CORNERS // 4
        )
        return shapely.get_coordinates(circle)[:-1]
    return points


def _pasted(shape: _LabelMeShape, size: Size) -> Mask:
    """LabelMe stores a mask as a PNG of its box."""
    canvas = PIL.Image.new("L", size)
    with PIL.Image.open(io.BytesIO(base64.b64decode(shape.mask or ""))) as patch:
        if patch.width > size[0] + 1 or patch.height > size[1] + 1:
            raise InputError("a shape's mask is larger than the frame")
        x, y = np.min(shape.points, axis=0)
        canvas.paste(patch.convert("L"), (int(x), int(y)))
    return np.asarray(canvas) > 0


def _filled(corners: Array, size: Size) -> Mask:
    """The pixels whose centres lie in the polygon."""
    if len(corners) < 3:
        raise InputError("a polygon must be three or more X,Y pairs")
    left, top = np.clip(corners.min(axis=0), 0, size).astype(int)
    right, bottom = np.ceil(np.clip(corners.max(axis=0), 0, size)).astype(int)
    rows, columns = np.ogrid[top:bottom, left:right]
    mask = np.zeros(size[::-1], bool)
    mask[top:bottom, left:right] = shapely.contains_xy(
        shapely.Polygon(corners), columns + 0.5, rows + 0.5
    )
    return mask


def _from_coco(file: _Coco, size: Size, frame: int, frame_file: str) -> list[Shape]:
    image = file.images[0] if len(file.images) == 1 else _image_of(file.images, frame, frame_file)
    _check_size(image.width, image.height, size)
    objects = [each for each in file.annotations if str(each.image_id) == str(image.id)]
    check_object_count(len(objects))
    return [_coco_object(each, size) for each in objects]


def _image_of(images: list[_CocoImage], frame: int, frame_file: str) -> _CocoImage:
    stems = [PureWindowsPath(image.file_name).stem for image in images]
    wanted = re.escape(Path(frame_file).stem) if frame_file else rf"(.*\D)?0*{frame}"
    found = [image for image, stem in zip(images, stems, strict=True) if re.fullmatch(wanted, stem)]
    if len(found) != 1:
        name = f"named {frame_file}" if frame_file else f"named with the frame's number, {frame}"
        raise InputError(f"{len(found)} of its {len(images)} images are {name}; one must be")
    return found[0]


def _coco_object(given: _CocoObject, size: Size) -> Shape:
    parts = given.segmentation
    if isinstance(parts, _Runs):
        _check_size(parts.size[1], parts.size[0], size)
        return {"mask": decode_runs(parts.counts, size)}
    if not parts:
        if given.bbox is None:
            raise InputError("an annotation has neither a segmentation nor a bbox")
        return {"box": given.bbox}
    if len(parts) == 1:
        return {"polygon": parts[0]}
    if any(len(part) % 2 for part in parts):
        raise InputError("a segmentation must be X,Y pairs")
    mask = np.zeros(size[::-1], bool)
    for part in parts:
        mask |= _filled(np.reshape(part, (-1, 2)), size)
    return {"mask": mask}
