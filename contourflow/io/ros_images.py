"""The pixels and times in ROS image messages. Needs only numpy, since the ROS bridge uses it."""

from typing import Any

import numpy as np

from contourflow.errors import InputError
from contourflow.limits import check_frame_size

_GREY, _BGR, _RGB = 0, slice(0, 3), slice(2, None, -1)
# The type of a sample, the samples to a pixel, and which of them give grey or BGR.
_PLAIN: dict[str, tuple[str, int, int | slice]] = {
    **dict.fromkeys(["mono8", "8uc1"], ("u1", 1, _GREY)),
    **dict.fromkeys(["mono16", "16uc1"], ("u2", 1, _GREY)),
    **dict.fromkeys(["bgr8", "8uc3"], ("u1", 3, _BGR)),
    **dict.fromkeys(["bgra8", "8uc4"], ("u1", 4, _BGR)),
    "rgb8": ("u1", 3, _RGB),
    "rgba8": ("u1", 4, _RGB),
    **dict.fromkeys(["bgr16", "16uc3"], ("u2", 3, _BGR)),
    **dict.fromkeys(["bgra16", "16uc4"], ("u2", 4, _BGR)),
    "rgb16": ("u2", 3, _RGB),
    "rgba16": ("u2", 4, _RGB),
}
# Which of a pixel's two bytes is its brightness.
_LUMA_AT = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0}
_MOSAICS = {f"bayer_{order}8": order for order in ("rggb", "bggr", "gbrg", "grbg")}
_DEPTHS = {"16uc1": ("u2", 0.001), "mono16": ("u2", 0.001), "32fc1": ("f4", 1.0)}  # REP 118.
# ITU-R BT.601 at video range, from Y - 16, U - 128 and V - 128.
_BGR_FROM_YUV = np.array([[1.164, 1.164, 1.164], [2.017, -0.392, 0], [0, -0.813, 1.596]], "f4")


def seconds_of(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec / 1e9)


def unpack_image(image: Any) -> np.ndarray:
    """A `sensor_msgs/Image` as BGR or grey, of 8 or 16 bits. It may share `data`."""
    check_frame_size(image.width, image.height, "an image message")
    encoding = image.encoding.lower()
    if encoding in _PLAIN:
        sample, channels, wanted = _PLAIN[encoding]
        return _samples(image, sample, channels)[..., wanted]
    if encoding in _LUMA_AT and image.width % 2 == 0:
        return _from_yuv(_samples(image, "u1", 2), _LUMA_AT[encoding])
    if encoding in _MOSAICS:
        return _from_mosaic(_samples(image, "u1", 1)[..., 0], _MOSAICS[encoding])
    raise InputError(
        f"an image {image.width} wide in the encoding {image.encoding!r} cannot be read: "
        "convert it to bgr8 or mono8, as image_proc does"
    )


def unpack_depth(image: Any) -> tuple[np.ndarray, float]:
    """A depth `sensor_msgs/Image`, which may share `data`, and the metres in one of its units."""
    check_frame_size(image.width, image.height, "a depth image")
    if image.encoding.lower() not in _DEPTHS:
        raise InputError(f"a depth image must be 16UC1 or 32FC1, not {image.encoding!r}")
    sample, unit_m = _DEPTHS[image.encoding.lower()]
    return _samples(image, sample, 1)[..., 0], unit_m


def _samples(image: Any, sample: str, channels: int) -> np.ndarray:
    dtype = np.dtype((">" if image.is_bigendian else "<") + sample)
    data, row_bytes = np.frombuffer(image.data, np.uint8), image.width * channels * dtype.itemsize
    if image.step < row_bytes or len(data) < image.step * image.height:
        raise InputError(
            f"a {image.width}x{image.height} {image.encoding} image does not fit its "
            f"{len(data)} bytes in rows of {image.step}"
        )
    strides = (image.step, channels * dtype.itemsize, dtype.itemsize)
    rows = np.ndarray((image.height, image.width, channels), dtype, data, strides=strides)
    return rows.astype(sample, copy=False)


def _from_yuv(pairs: np.ndarray, luma_at: int) -> np.ndarray:
    chroma = pairs[..., 1 - luma_at].reshape(len(pairs), -1, 2).repeat(2, axis=1)
    yuv = np.dstack([pairs[..., luma_at], chroma]) - np.array([16, 128, 128], "f4")
    return (yuv @ _BGR_FROM_YUV + 0.5).clip(0, 255).astype(np.uint8)


def _from_mosaic(mosaic: np.ndarray, order: str) -> np.ndarray:
    """Each square of four cells gives one colour, which halves the detail but keeps the size."""
    height, width = mosaic.shape
    even = np.pad(mosaic, ((0, height % 2), (0, width % 2)), mode="reflect")
    cells = [divmod(order.index(colour), 2) for colour in "bgr"]
    squares = np.dstack([even[row::2, column::2] for row, column in cells])
    return squares.repeat(2, axis=0).repeat(2, axis=1)[:height, :width]
