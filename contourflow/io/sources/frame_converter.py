"""Turns PyAV's frames into upright BGR images with square pixels."""

from typing import SupportsFloat

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.channels import as_bgr
from contourflow.io.sources import hdr
from contourflow.io.sources.bit_depth import Levels
from contourflow.limits import check_frame_size

# Scaling to a rounded size leaves aspects such as 1281:1280. Video that is meant to be stretched
# is at least 6% from square (16:15).
SQUARE_TOLERANCE = 0.01
MIN_HD_WIDTH_PX, MAX_SD_HEIGHT_PX = 1280, 576
BT709, UNSPECIFIED = 1, 2  # FFmpeg's codes.


def is_deep_grey(frame: av.VideoFrame) -> bool:
    """Such video comes from sensors that use a narrow part of their range."""
    return frame.format.name.startswith("gray") and frame.format.components[0].bits > 8


def deep_pixels(frame: av.VideoFrame) -> Array:
    return frame.to_ndarray(format="gray16le")


class FrameConverter:
    """Converts one stream's frames to what a player would show. `name` is for messages.

    `pixel_aspect` is the stream's `sample_aspect_ratio`. Without `levels`, deep grey video is
    scaled by its first frame.
    """

    def __init__(
        self, name: str, pixel_aspect: SupportsFloat | None = None, levels: Levels | None = None
    ) -> None:
        self._name = name
        aspect = float(pixel_aspect or 1)
        self._pixel_aspect = aspect if abs(aspect - 1) > SQUARE_TOLERANCE else 1.0
        self._levels = levels
        self._reformatter = VideoReformatter()
        self._rotation: int | None = None
        self._matrix = np.eye(2)

    def __call__(self, frame: av.VideoFrame) -> Image:
        width = round(frame.width * self._pixel_aspect)
        check_frame_size(width, frame.height, self._name)
        if is_deep_grey(frame):
            pixels = deep_pixels(frame)
            self._levels = self._levels or Levels.spanning([pixels])
            image = as_bgr(self._levels.to_bytes(pixels))
        elif hdr.needs_conversion(frame):
            pixels = self._reformatted(frame, "bgr48le")
            image = hdr.to_standard(pixels, frame.color_trc, frame.color_primaries)
        else:
            image = self._reformatted(frame, "bgr24")
        if width != frame.width:
            image = cv2.resize(image, (width, frame.height))
        return np.ascontiguousarray(self._rotate(image, frame))

    def _reformatted(self, frame: av.VideoFrame, form: str) -> Array:
        # FFmpeg takes all untagged video for BT.601. Players such as mpv go by its size.
        is_hd = frame.width >= MIN_HD_WIDTH_PX or frame.height > MAX_SD_HEIGHT_PX
        if frame.colorspace == UNSPECIFIED and is_hd and not frame.format.is_rgb:
            frame.colorspace = BT709
        return self._reformatter.reformat(frame, format=form, threads=1).to_ndarray()

    def _rotate(self, image: Image, frame: av.VideoFrame) -> Image:
        # Side data holds its frame in a reference cycle, so it is read only when it may be new.
        if frame.rotation != self._rotation:
            self._rotation = frame.rotation
            stored = frame.side_data.get("DISPLAYMATRIX")
            cells = np.frombuffer(bytes(stored), np.int32) if stored else np.eye(3)
            self._matrix = cells.reshape(3, 3)[:2, :2].astype(float)
        # The matrix shows the stored point (x, y) at (a x + c y, b x + d y).
        (a, b), (c, d) = self._matrix
        if abs(b) > abs(a):
            image, a, d = cv2.transpose(image), c, b
        if a < 0 or d < 0:
            image = cv2.flip(image, -1 if a < 0 and d < 0 else int(a < 0))
        return image
