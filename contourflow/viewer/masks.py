"""Masks as the brush holds them: PNG images in base64, opaque on the object."""

import base64
from io import BytesIO

import numpy as np
from PIL import Image

from contourflow.algorithms.arrays import Mask
from contourflow.limits import check_frame_size


def decode_mask(text: str, size: tuple[int, int]) -> Mask:
    """At the frame's `size`, since a very large frame is painted at a smaller one."""
    check_frame_size(*size, "the frame")
    with Image.open(BytesIO(base64.b64decode(text)), formats=["PNG"]) as painted:
        check_frame_size(*painted.size, "the painted mask")
        cover = painted.getchannel("A").resize(size, Image.Resampling.BILINEAR)
    return np.asarray(cover) > 127


def encode_mask(mask: Mask) -> str:
    file = BytesIO()
    Image.fromarray(mask).save(file, "PNG", transparency=0, compress_level=1)
    return base64.b64encode(file.getvalue()).decode()
