"""DAMLSM's target model: the patch that best tells object from background (section 3.1)."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.algorithms.jit import jit

PATCH_CELLS = 12
DELTA = 0.001
HUES, SATURATIONS, VALUES = 12, 6, 6
GREYS = 32
BINS = HUES * SATURATIONS * VALUES + GREYS
MIN_CHROMA = 10  # Below this, hue is noise.


def hsv_bins(pixels: Image) -> Array:
    """Each cell's histogram bucket. Colourless cells, as in grey video, go by finer values."""
    hsv = cv2.cvtColor(pixels, cv2.COLOR_BGR2HSV_FULL)
    hue, saturation, value = (plane.astype(np.int32) for plane in cv2.split(hsv))
    bins = (hue * HUES >> 8) * SATURATIONS + (saturation * SATURATIONS >> 8)
    coloured = GREYS + bins * VALUES + (value * VALUES >> 8)
    return np.where(saturation * value < MIN_CHROMA * 255, value * GREYS >> 8, coloured)


def histogram(bins: Array, region: Mask) -> Array:
    counts = np.bincount(bins[region], minlength=BINS)
    return counts / max(counts.sum(), 1)


@jit
def _count_patches(bins: Array, corners: Array, side: int, out: Array) -> None:
    last_y, last_x = bins.shape[0] - 1, bins.shape[1] - 1
    for n in range(len(corners)):
        for y in range(corners[n, 1], corners[n, 1] + side):
            for x in range(corners[n, 0], corners[n, 0] + side):
                out[n, bins[min(max(y, 0), last_y), min(max(x, 0), last_x)]] += 1 / (side * side)


def patch_histograms(bins: Array, centres: Array) -> Array:
    """A row for each of `centres`, which are (n, 2) in cell coordinates."""
    corners = np.rint(centres - (PATCH_CELLS - 1) / 2).astype(np.int64, order="C")
    histograms = np.zeros((len(centres), BINS))
    _count_patches(bins, corners, PATCH_CELLS, histograms)
    return histograms


def log_likelihood(p: Array, q: Array) -> Array:
    """Eq. (3)."""
    return np.log(np.maximum(p, DELTA) / np.maximum(q, DELTA))


def variance_ratio(p: Array, q: Array) -> Array:
    """Eq. (4), for each row of `p`."""
    likelihood = log_likelihood(p, q)

    def variance(density: Array) -> Array:  # Eq. (5).
        return (density * likelihood**2).sum(axis=-1) - (density * likelihood).sum(axis=-1) ** 2

    # A flat patch on a flat background has no variance within its class.
    return variance((p + q) / 2) / (variance(p) + variance(q) + DELTA)


def select_patch(bins: Array, inside: Mask, background: Array) -> tuple[Array, Array]:
    """The centre and histogram of the best patch, among those that lie mostly on the object."""
    cover = cv2.blur(inside.astype(np.float32), (PATCH_CELLS, PATCH_CELLS))
    stride = PATCH_CELLS // 2
    lattice = cover[::stride, ::stride]
    centres = np.argwhere(lattice >= 0.8 * lattice.max())[:, ::-1] * stride - 0.5
    histograms = patch_histograms(bins, centres)
    best = variance_ratio(histograms, background).argmax()
    return centres[best].copy(), histograms[best].copy()
