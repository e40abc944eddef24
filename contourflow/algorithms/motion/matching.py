"""Template matching: at every shift, or at any affine pose.

Both use Lin's concordance, 1 − ‖x − t‖² / (‖x − m‖² + ‖t − m‖²), for a candidate x and a template t
whose mean is m. It is 1 for equal patches and about 0 for unrelated ones. Unlike a correlation it
depends on colour and contrast, and unlike a squared error it does not favour blank places.
"""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image
from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.jit import jit
from contourflow.algorithms.motion.appearance import CHANNELS, PATCH_SIDE, Template, describe
from contourflow.algorithms.motion.pose import linear_parts
from contourflow.algorithms.window import Window

NOISE_ENERGY = 8.0  # Keeps two blank patches from matching.
MAX_ENERGY = 0.8  # Of a cell, in the template's variances.
UNEXPLAINED_FRACTION = 0.3


@jit
def _centre(features: FloatMap, mean: FloatMap, max_energy: np.float32, planes: FloatMap) -> None:
    for n in range(features.shape[1]):
        a, b = features[0, n] - mean[0], features[1, n] - mean[1]
        c, d = features[2, n] - mean[2], features[3, n] - mean[3]
        energy = a * a + b * b + c * c + d * d
        shrink = np.sqrt(max_energy / max(energy, max_energy))
        planes[0, n], planes[1, n] = shrink * a, shrink * b
        planes[2, n], planes[3, n] = shrink * c, shrink * d
        planes[4, n] = shrink * shrink * energy


def _centred(
    features: FloatMap, template: FloatMap, fractions: FloatMap
) -> tuple[FloatMap, FloatMap]:
    """Both about the template's mean, as (channel, cell), with the energy as a last channel.

    Cells far from that mean are clipped, so that a bright occluder counts as only unrelated.
    """
    flat = template.reshape(CHANNELS, -1)
    mean = flat @ fractions
    variance = np.square(flat - mean[:, None]).sum(axis=0) @ fractions
    max_energy = np.float32(MAX_ENERGY * (variance + NOISE_ENERGY))
    both = [np.empty((CHANNELS + 1, each[0].size), np.float32) for each in (features, flat)]
    _centre(features.reshape(CHANNELS, -1), mean, max_energy, both[0])
    _centre(flat, mean, max_energy, both[1])
    return both[0], both[1]


@jit
def _scan(
    planes: FloatMap, stride: int, template: FloatMap, fractions: FloatMap, sums: FloatMap
) -> None:
    """Shifts lie in one long row, so that the inner loop vectorises on small maps too.

    `planes` holds the features and then their energy; both they and `template` are centred.
    """
    shared, spread = sums[0], sums[1]
    for y in range(fractions.shape[0]):
        for x in range(fractions.shape[1]):
            fraction = fractions[y, x]
            if fraction == 0:
                continue
            a, b, c, d = template[0, y, x], template[1, y, x], template[2, y, x], template[3, y, x]
            at = y * stride + x
            xa, xb, xc, xd = planes[0, at:], planes[1, at:], planes[2, at:], planes[3, at:]
            energy = planes[4, at:]
            for n in range(
                len(planes[0]) - (fractions.shape[0] - 1) * stride - fractions.shape[1] + 1
            ):
                shared[n] += fraction * (a * xa[n] + b * xb[n] + c * xc[n] + d * xd[n])
                spread[n] += fraction * energy[n]


def match_shifts(features: FloatMap, template: FloatMap, weights: FloatMap) -> FloatMap:
    """The match with the template's top left corner on each cell where all of it fits."""
    _, height, stride = features.shape
    fractions = weights / weights.sum()
    planes, own = _centred(features, template, fractions.ravel())
    sums = np.zeros((2, height - len(fractions) + 1, stride), np.float32)
    _scan(planes, stride, own.reshape(-1, *fractions.shape), fractions, sums.reshape(2, -1))
    shared, spread = sums[:, :, : stride - fractions.shape[1] + 1]
    return 2 * shared / (spread + float(own[-1] @ fractions.ravel() + NOISE_ENERGY))


def peak(scores: FloatMap, row: int, column: int) -> tuple[float, float]:
    """The (x, y) of a local maximum, between the cells."""

    def vertex(line: FloatMap, at: int) -> float:
        if not 0 < at < len(line) - 1:
            return float(at)
        before, here, after = line[at - 1 : at + 2].tolist()
        return at + min(
            max((after - before) / max(4 * here - 2 * (before + after), 1e-9), -0.5), 0.5
        )

    return vertex(scores[row], column), vertex(scores[:, column], row)


@jit
def _match_poses(
    cells: FloatMap,
    maps: Array,
    points: FloatMap,
    template: FloatMap,
    tolerated: FloatMap,
    sample: FloatMap,
    matches: Array,
) -> None:
    """`points` holds x, y and the root of the weight; `template` is centred and weighted."""
    last_y, last_x = np.float32(cells.shape[0] - 1.001), np.float32(cells.shape[1] - 1.001)
    zero = np.float32(0)
    for pose in range(len(maps)):
        m = maps[pose]
        for n in range(len(points)):
            x = min(max(m[0, 0] * points[n, 0] + m[0, 1] * points[n, 1] + m[0, 2], zero), last_x)
            y = min(max(m[1, 0] * points[n, 0] + m[1, 1] * points[n, 1] + m[1, 2], zero), last_y)
            left, top = np.uint32(x), np.uint32(y)
            across, down = x - np.float32(left), y - np.float32(top)
            right, bottom = np.uint32(left + 1), np.uint32(top + 1)
            for c in range(CHANNELS):
                upper, lower = cells[top, left, c], cells[bottom, left, c]
                upper += across * (cells[top, right, c] - upper)
                lower += across * (cells[bottom, right, c] - lower)
                value = upper + down * (lower - upper)
                sample[np.uint32(n * CHANNELS + c)] = points[n, 2] * value
        error = spread = zero
        for n in range(len(sample)):
            spread += sample[n] * sample[n] + template[n] * template[n]
            sample[n] -= template[n]
            error += sample[n] * sample[n]
        for direction in range(len(tolerated)):
            along = zero
            for n in range(len(sample)):
                along += tolerated[direction, n] * sample[n]
            error -= along * along
        matches[pose] = 1 - (error + NOISE_ENERGY) / (spread + NOISE_ENERGY)


class PoseMatcher:
    """The observation model of Hu et al. (2013), section VII.

    The error is the reconstruction error under the appearance subspace, read as probabilistic PCA
    about `template`: a difference is tolerated as far as the object has varied that way before.
    """

    def __init__(
        self, template: Template, subspace: Subspace, window: Window, features: FloatMap
    ) -> None:
        patch, weights = template.resized(PATCH_SIDE, PATCH_SIDE)
        used = np.flatnonzero(weights > 0.1 * weights.max())
        fractions = weights.ravel()[used] / weights.ravel()[used].sum()
        roots = np.sqrt(fractions)[:, None]
        planes, own = _centred(features, patch.reshape(CHANNELS, -1).take(used, axis=1), fractions)
        self._cells = cv2.merge(list(planes[:CHANNELS].reshape(features.shape)))
        self._template = (roots * own[:CHANNELS].T).ravel()
        rows, columns = np.divmod(used, PATCH_SIDE)
        offsets = (np.stack([columns, rows], axis=1) + 0.5) / PATCH_SIDE - 0.5
        self._points = np.hstack([offsets * template.window.box[2:], roots]).astype(np.float32)

        spans = subspace.basis * np.sqrt(subspace.variances)[:, None]
        spans = spans.reshape(len(spans), CHANNELS, PATCH_SIDE**2).transpose(0, 2, 1)[:, used]
        spans = (spans * roots).reshape(len(spans), self._template.size)
        noise = UNEXPLAINED_FRACTION * float(self._template @ self._template) + NOISE_ENERGY
        variances, axes = np.linalg.eigh(spans @ spans.T)
        self._tolerated = np.ascontiguousarray((axes / np.sqrt(variances + noise)).T @ spans)
        self._window, self._centre = window, template.centre

    def __call__(self, poses: Array) -> Array:
        """The match of each pose, given one a row."""
        window = self._window
        maps = np.empty((len(poses), 2, 3), np.float32)
        maps[:, :, :2] = linear_parts(poses) / window.cell_px
        maps[:, :, 2] = (self._centre - (window.x, window.y) + poses[:, :2]) / window.cell_px - 0.5
        model = self._points, self._template, self._tolerated
        matches = np.empty(len(poses))
        _match_poses(self._cells, maps, *model, np.empty_like(self._template), matches)
        return matches


REACH_CELLS = 5
_STEPS = np.arange(-REACH_CELLS, REACH_CELLS + 1) / REACH_CELLS
# Without a cost on long shifts, a plain or half-hidden object would drift.
_SHIFT_COST = (0.08 * (_STEPS[:, None] ** 2 + _STEPS**2)).astype(np.float32)


def local_search(template: Template, pixels: Image) -> tuple[Array, float, float]:
    """The best shift in cells, its match, and the match without any shift.

    `pixels` lie on the template's window, moved as predicted and widened by `REACH_CELLS` a side.
    """
    matches = match_shifts(
        describe(pixels, template.posterior)[0], template.features, template.weights
    )
    scores = matches - _SHIFT_COST
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    shift = np.array(peak(scores, row, column)) - REACH_CELLS
    return shift, float(matches[row, column]), float(matches[REACH_CELLS, REACH_CELLS])
