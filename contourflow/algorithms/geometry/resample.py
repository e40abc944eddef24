"""Bilinear resampling. Most maps are axis-aligned, and take a third of the usual time."""

from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array


class InverseMap(NamedTuple):
    """Where cell (u, v) reads: at index (a·u + b·v + x, c·u + d·v + y)."""

    a: float
    b: float
    x: float
    c: float
    d: float
    y: float


def resample(
    values: Array,
    inverse: InverseMap,
    shape: tuple[int, int],
    fill: float | None = None,
    averaged: bool = False,
) -> Array:
    """`values` are uint8 or float32. Beyond them lies `fill`, or else their edge is repeated.

    If `averaged`, each cell is the mean of 2×2 points spread over it.
    """
    if inverse.b or inverse.c:
        return _warp_affine(values, inverse, shape, fill, averaged)
    # Imported late: capture checks the prompts, and should not have to load numba for that.
    from contourflow.algorithms.geometry.resample_kernel import resample_axis_aligned

    out = np.empty((*shape, *values.shape[2:]), values.dtype)
    resample_axis_aligned(
        np.ascontiguousarray(values).reshape(len(values), -1),
        values.shape[2] if values.ndim == 3 else 1,
        (inverse.x, inverse.a, inverse.y, inverse.d),
        averaged,
        fill is None,
        float(fill or 0),
        0.5 if values.dtype == np.uint8 else 0.0,
        out.reshape(shape[0], -1),
    )
    return out


def _warp_affine(
    values: Array, inverse: InverseMap, shape: tuple[int, int], fill: float | None, averaged: bool
) -> Array:
    rows, columns = shape
    if averaged:
        a, b, x, c, d, y = inverse
        halved = InverseMap(a / 2, b / 2, x - (a + b) / 4, c / 2, d / 2, y - (c + d) / 4)
        fine = _warp_affine(values, halved, (2 * rows, 2 * columns), fill, averaged=False)
        return cv2.resize(fine, (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.warpAffine(
        values,
        np.array((inverse[:3], inverse[3:])),
        (columns, rows),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=(fill or 0.0,) * 4,
    )


def prepare_resampling() -> None:
    """Compile or load the kernel for both kinds of array, so that no frame waits."""
    for dtype in (np.uint8, np.float32):
        resample(np.zeros((1, 1), dtype), InverseMap(1.0, 0.0, 0.0, 0.0, 1.0, 0.0), (1, 1))
