"""Opens image files: upright, within the limits, and with a one-line cause when they are bad."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.limits import MAX_FRAME_PIXELS, check_frame_size

TIFF_BITS_PER_SAMPLE = 258


@contextmanager
def image_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd metadata, which harms no pixel.
            yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(
            f"{path}: its size is past the limit of {MAX_FRAME_PIXELS:,} pixels"
        ) from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not an image that can be read") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError) as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged ({error})"
        raise InputError(f"{path}: {cause}") from None


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    with image_errors(path), Image.open(path) as image:
        check_frame_size(*image.size, str(path))
        yield image


def pixels_of(image: Image.Image, path: Path, content: bytes | None = None) -> Array:
    """The current page, upright, as grey or BGR, at the depth at which it is stored.

    `content` is the encoded image, if it is not in the file `path`.
    """
    check_frame_size(*image.size, str(path))
    if _is_deep_colour(image):
        # Pillow would keep only the high byte, which is nearly black for a 12-bit sensor.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        if content is None:
            read, pages = cv2.imreadmulti(str(path), image.tell(), 1, flags=flags)
        else:
            read, pages = cv2.imdecodemulti(np.frombuffer(content, np.uint8), flags)
        if not read:
            raise OSError("its pixels cannot be decoded")
        return pages[0]
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    colour = image if image.mode == "RGB" else image.convert("RGB")
    return cv2.cvtColor(np.asarray(colour), cv2.COLOR_RGB2BGR)


def decode_image(content: bytes, name: str) -> Array:
    """The pixels of a JPEG or PNG that came in a message. `name` is for errors."""
    with image_errors(Path(name)), Image.open(BytesIO(content), formats=["JPEG", "PNG"]) as image:
        return pixels_of(image, Path(name), content)


def _is_deep_colour(image: Image.Image) -> bool:
    if not image.mode.startswith("RGB"):
        return False
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(TIFF_BITS_PER_SAMPLE, 8)) > 8)
    return image.format == "PNG" and ";16" in str(getattr(image, "tile", ""))
