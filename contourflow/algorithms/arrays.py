"""Names for the kinds of array that pass between algorithms."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs return arrays of any dtype, so the dtype is stated here rather than checked.
Image = NDArray[Any]  # uint8, rows × columns × 3 (BGR) or rows × columns
FloatMap = NDArray[Any]  # float32 and C-contiguous, one value or vector per cell
Mask = NDArray[Any]  # bool
Affine = NDArray[Any]  # float64, 3×3 with last row (0, 0, 1), acting on (x, y, 1)
Array = NDArray[Any]
Box = tuple[float, float, float, float]  # x, y, width, height
