"""Objects' positions in metres, from a depth image that is aligned with the tracked image."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from contourflow.errors import InputError
from contourflow.io.ros_images import seconds_of, unpack_depth
from contourflow_ros.camera import Camera
from contourflow_ros.masks import patch_of

Record = dict[str, Any]


@dataclass(frozen=True)
class DepthParams:
    kept_images: int = 45  # They must outlast the tracker's delay.
    max_wait_s: float = 0.1  # After the image arrived. Aligning delays the depth image.
    silent_s: float = 1.0  # A depth topic that has been silent for so long is not waited for.
    min_valid_fraction: float = 0.1  # Fewer pixels with a depth may all be background, at the edge.


PARAMS = DepthParams()


class DepthImage(NamedTuple):
    seconds: float
    values: np.ndarray
    unit_m: float


class DepthInput:
    """Callbacks set `info` and call `add`, while another thread calls `positions`."""

    def __init__(self, rectified: bool, tolerance_s: float) -> None:
        self.info: Any = None
        self._rectified, self._tolerance_s = rectified, tolerance_s
        self._images: deque[DepthImage] = deque(maxlen=PARAMS.kept_images)
        self._arrived = 0.0
        self._changed = threading.Condition()

    @property
    def is_used(self) -> bool:
        return bool(self._images)

    def add(self, message: Any) -> None:
        image = DepthImage(seconds_of(message.header.stamp), *unpack_depth(message))
        with self._changed:
            self._images.append(image)
            self._arrived = time.monotonic()
            self._changed.notify_all()

    def positions(self, record: Record, size: Sequence[int], arrived: float) -> dict[int, Any]:
        """By id. `arrived` is when the record's image came, by `time.monotonic`."""
        visible = [each for each in record["objects"] if each["contours"]]
        if not visible:
            return {}
        if self.info is None:
            raise InputError("depth images arrive, but no camera_info; remap it to the image's")
        camera, image = Camera(self.info, self._rectified), self._nearest(record["time"], arrived)
        return {each["id"]: _position(each, size, image, camera) for each in visible}

    def _nearest(self, seconds: float, arrived: float) -> DepthImage:
        with self._changed:
            if arrived < self._arrived + PARAMS.silent_s:
                wait_s = arrived + PARAMS.max_wait_s - time.monotonic()
                self._changed.wait_for(lambda: self._images[-1].seconds > seconds - 1e-3, wait_s)
            image = min(self._images, key=lambda each: abs(each.seconds - seconds))
        if abs(image.seconds - seconds) > self._tolerance_s:
            raise InputError(
                f"no depth image is stamped within {self._tolerance_s:g} s of the image; "
                "synchronise them, or raise `depth_tolerance`"
            )
        return image


def _position(
    tracked: Record, size: Sequence[int], image: DepthImage, camera: Camera
) -> list[float] | None:
    """On the ray through the centroid, at the median depth: stray pixels and holes move neither."""
    x, y = tracked["bbox"][:2]
    rows, columns = np.nonzero(patch_of(tracked))
    height, width = image.values.shape
    depths = image.values[
        ((rows + y + 0.5) * height / size[1]).astype(int),
        ((columns + x + 0.5) * width / size[0]).astype(int),
    ]
    valid = depths[np.isfinite(depths) & (depths > 0)]
    if len(valid) <= PARAMS.min_valid_fraction * len(depths):
        return None
    point = camera.point(tracked["centroid"], size, float(np.median(valid)) * image.unit_m)
    return point.round(4).tolist() if np.isfinite(point).all() else None
