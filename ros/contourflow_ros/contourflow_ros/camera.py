"""From a pixel and its depth to a point in the camera's optical frame, by a `CameraInfo`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from contourflow.errors import InputError

_NEWTON_STEPS = 10


class Camera:
    """`rectified` images follow the message's P, and others its K and D."""

    def __init__(self, info: Any, rectified: bool) -> None:
        self._matrix = np.reshape(info.p, (3, 4)) if rectified else np.reshape(info.k, (3, 3))
        self._coefficients = np.zeros(8)
        if not rectified:
            self._coefficients[: len(info.d)] = info.d[:8]
        self._is_fisheye = not rectified and info.distortion_model in ("equidistant", "fisheye")
        is_known = self._is_fisheye or info.distortion_model in ("plumb_bob", "rational_polynomial")
        if self._coefficients.any() and not is_known:
            raise InputError(
                f"unknown distortion model {info.distortion_model!r}; track a rectified image"
            )
        if not (self._matrix[0, 0] > 0 and self._matrix[1, 1] > 0):
            raise InputError("camera_info has no focal length; calibrate the camera")
        roi = info.roi
        self._offset = np.array([roi.x_offset, roi.y_offset])
        self._size = np.array([roi.width or info.width, roi.height or info.height])

    def point(self, pixel: Sequence[float], size: Sequence[int], depth_m: float) -> np.ndarray:
        """`pixel` is as in records, in an image of `size`, which may be binned or scaled."""
        zoom = self._size / size if self._size.all() else 1
        # ROS puts whole numbers at pixels' centres, and records put them at corners.
        at = self._offset + np.multiply(pixel, zoom) - 0.5
        shift = self._matrix[:2, 3:].sum(axis=1) / depth_m  # Of a stereo pair's second camera.
        seen = np.linalg.solve(self._matrix[:2, :2], at - self._matrix[:2, 2] - shift)
        return np.append(self._undistorted(seen), 1) * depth_m

    def _undistorted(self, seen: np.ndarray) -> np.ndarray:
        ray, nudges = seen, 1e-6 * np.eye(2)
        for _ in range(_NEWTON_STEPS):
            here = self._distorted(ray)
            if np.abs(here - seen).max() < 1e-7:
                return ray
            slopes = np.transpose([self._distorted(ray + each) - here for each in nudges]) / 1e-6
            ray = ray + np.linalg.lstsq(slopes, seen - here, rcond=None)[0]
        return np.full(2, np.nan)  # The calibration does not reach this far out.

    def _distorted(self, ray: np.ndarray) -> np.ndarray:
        (x, y), square = ray, ray @ ray
        if self._is_fisheye:
            radius = max(np.sqrt(square), 1e-12)
            angle = np.arctan(radius)
            return ray * angle / radius * np.polyval([*self._coefficients[3::-1], 1], angle**2)
        k1, k2, p1, p2, k3, k4, k5, k6 = self._coefficients
        radial = np.polyval([k3, k2, k1, 1], square) / np.polyval([k6, k5, k4, 1], square)
        tangential = 2 * (p2 * x + p1 * y) * ray + square * np.array([p2, p1])
        return radial * ray + tangential
