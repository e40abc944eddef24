"""Reads the objects of one image from a LabelMe or COCO file."""

import base64
import io
import json
import logging
import math
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
import PIL.Image
import shapely
import shapely.affinity
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from contourflow.algorithms.arrays import Array, Mask
from contourflow.errors import InputError
from contourflow.io.prompts.text import read_text
from contourflow.io.rle import decode_runs, fill_polygon
from contourflow.limits import check_object_count
from contourflow.tracking.commands import MIN_BOX_SIDE_PX, MIN_POLYGON_AREA_PX2

log = logging.getLogger(__name__)

# Keyword arguments of `make_start`: a mask, a box, a polygon or a point.
Shape = dict[str, Any]
Size = tuple[int, int]
CIRCLE_CORNERS = 64
_NOT_OBJECTS = ("__ignore__", "_background_")  # LabelMe's reserved labels.
# What Label Studio puts before the name of an uploaded file, and Roboflow after it.
_UPLOAD_AFFIXES = re.compile(r"^[0-9a-f]{8}-|_[A-Za-z]{3,4}\.rf\.\w+$")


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


class _CvatAttributes(_Lenient):
    occluded: Any = None  # CVAT always writes it.
    rotation: float | None = None  # Of `bbox` about its centre, in degrees clockwise.


class _CocoObject(_Lenient):
    image_id: int | str
    segmentation: list[list[float]] | _Runs | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None
    attributes: _CvatAttributes | list[Any] | None = None

    @property
    def cvat(self) -> _CvatAttributes:
        given = self.attributes
        return given if isinstance(given, _CvatAttributes) else _CvatAttributes()

    @property
    def is_crowd(self) -> bool:
        """CVAT sets `iscrowd` on every painted mask, only to say that it is stored as runs."""
        painted = isinstance(self.segmentation, _Runs) and self.cvat.occluded is not None
        return bool(self.iscrowd) and not painted


class _Coco(_Lenient):
    images: list[_CocoImage] = Field(min_length=1)
    annotations: list[_CocoObject]


def read_annotations(path: Path, size: Size, frame: int, frame_file: str = "") -> list[Shape]:
    """A shape for each object, in the file's order.

    Of a COCO file's several images, that is taken which is named `frame_file` or, for a video,
    whose name ends in the frame's number.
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
    usable = [shape for shape in shapes if not _is_sliver(shape)]
    if not usable:
        raise InputError(
            f"{path}: marks no object on frame {frame}; an outline needs three or more corners "
            "around an area, and crowds and ignored regions are left out"
        )
    if slivers := len(shapes) - len(usable):
        log.warning("%s: left out %d of its objects, too thin to track", path, slivers)
    return usable


def _is_sliver(shape: Shape) -> bool:
    if "mask" in shape:
        return not shape["mask"].any()
    if "box" in shape:
        return len(shape["box"]) == 4 and 0 <= min(shape["box"][2:]) < MIN_BOX_SIDE_PX
    if (corners := shape.get("polygon")) is None:
        return False
    area = shapely.make_valid(shapely.Polygon(corners)).area if len(corners) >= 3 else 0
    return bool(area < MIN_POLYGON_AREA_PX2)


def _check_size(width: int | None, height: int | None, size: Size) -> None:
    if width and height and (width, height) != size:
        raise InputError(f"drawn on a {width}x{height} image, but the frame is {size[0]}x{size[1]}")


def _from_labelme(file: _LabelMe, size: Size) -> list[Shape]:
    _check_size(file.imageWidth, file.imageHeight, size)
    groups = defaultdict(list)
    for position, shape in enumerate(file.shapes):
        is_line = shape.shape_type in ("line", "linestrip", "points")
        if not is_line and shape.label not in _NOT_OBJECTS:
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
            is_mask = part.shape_type == "mask"
            mask |= _pasted(part, size) if is_mask else fill_polygon(_corners(part), size)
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


def _from_coco(file: _Coco, size: Size, frame: int, frame_file: str) -> list[Shape]:
    image = file.images[0] if len(file.images) == 1 else _image_of(file, frame, frame_file)
    _check_size(image.width, image.height, size)
    objects = [each for each in file.annotations if str(each.image_id) == str(image.id)]
    objects = [each for each in objects if not each.is_crowd]
    check_object_count(len(objects))
    return [_coco_object(each, size) for each in objects]


def _image_of(file: _Coco, frame: int, frame_file: str) -> _CocoImage:
    images = file.images
    stems = [PureWindowsPath(image.file_name).stem for image in images]
    plain = [_UPLOAD_AFFIXES.sub("", stem) for stem in stems]
    if frame_file:
        wanted, name = Path(frame_file).stem, f"named {frame_file}"
        matches = [stem == wanted for stem in (stems if wanted in stems else plain)]
    else:
        numbers = [int(end[0]) if (end := re.search(r"\d+$", stem)) else None for stem in plain]
        by_cvat = any(each.cvat.occluded is not None for each in file.annotations)
        first = _first_number({each for each in numbers if each is not None}, frame, by_cvat)
        number = frame + first
        name = f"named with the frame's number, {number}"
        matches = [each == number for each in numbers]
    if sum(matches) != 1:
        raise InputError(f"{sum(matches)} of its {len(images)} images are {name}; one must be")
    return images[matches.index(True)]


def _first_number(numbers: set[int], frame: int, by_cvat: bool) -> int:
    """The number that a video's first frame has in the names: 0 from CVAT, but 1 from FFmpeg."""
    if 0 in numbers or (by_cvat and 1 not in numbers) or not numbers & {frame, frame + 1}:
        return 0
    if min(numbers) == 1 and (frame == 0 or max(numbers) == len(numbers)):
        return 1
    doubt = (
        f"the images may be numbered from 0 or from 1, so frame {frame} may be image {frame} or "
        f"{frame + 1}"
    )
    if 1 in numbers or frame + 1 in numbers:
        raise InputError(
            f"{doubt}: keep only this frame's image in the file, or number them from 0 "
            "and list an image 0"
        )
    log.warning("%s; the annotations of image %d are used", doubt, frame)
    return 0


def _coco_object(given: _CocoObject, size: Size) -> Shape:
    parts = given.segmentation
    if isinstance(parts, _Runs):
        _check_size(parts.size[1], parts.size[0], size)
        return {"mask": decode_runs(parts.counts, size)}
    if not parts or not any(parts):
        if given.bbox is None:
            raise InputError("an annotation has neither a segmentation nor a bbox")
        if not given.cvat.rotation or len(given.bbox) != 4:
            return {"box": given.bbox}
        x, y, width, height = given.bbox
        box = shapely.affinity.rotate(shapely.box(x, y, x + width, y + height), given.cvat.rotation)
        return {"polygon": shapely.get_coordinates(box)[:-1]}
    if any(len(part) % 2 for part in parts):
        raise InputError("a segmentation must be X,Y pairs")
    if len(parts) == 1:
        return {"polygon": np.reshape(parts[0], (-1, 2))}
    mask = np.zeros(size[::-1], bool)
    for part in parts:
        mask |= fill_polygon(np.reshape(part, (-1, 2)), size)
    return {"mask": mask}
