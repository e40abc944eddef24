"""How well a place matches a look: at every shift, or at any affine pose.

Both use Lin's concordance, 1 − ‖x − t‖² / (‖x − m‖² + ‖t − m‖²), for a candidate x and a template t
whose mean is m. It is 1 for the same look and about 0 for an unrelated one. Unlike a correlation
it minds colour and contrast, and unlike a squared error it does not favour blank places.
"""

import numpy as np

from contourflow.algorithms.arrays import Array, Field
from contourflow.algorithms.kernel import kernel
from contourflow.algorithms.motion.look import CHANNELS, PATCH_SIDE, Look
from contourflow.algorithms.motion.pose import linear_parts
from contourflow.algorithms.subspace import Subspace
from contourflow.algorithms.window import Window

NOISE_ENERGY = 8.0  # Keeps two blank patches from matching.
UNEXPLAINED_SHARE = 0.3


@kernel
def _scan(features: Field, template: Field, weights: Field, out: Field) -> None:
    rows, columns = weights.shape
    stride = features.shape[2]
    weights = weights / weights.sum()
    planes = features.reshape(CHANNELS, -1)
    # Shifts are laid out in one long row, so that the inner loops vectorise on small maps too.
    length = (out.shape[0] - 1) * stride + out.shape[1]
    centred = np.empty_like(planes)
    energy = np.zeros(planes.shape[1], np.float32)
    mean = np.zeros(CHANNELS, np.float32)
    for channel in range(CHANNELS):
        for y in range(rows):
            for x in range(columns):
                mean[channel] += weights[y, x] * template[channel, y, x]
        for n in range(planes.shape[1]):
            value = planes[channel, n] - mean[channel]
            centred[channel, n] = value
            energy[n] += value * value
    shared, spread = np.zeros(length, np.float32), np.zeros(length, np.float32)
    own = NOISE_ENERGY
    for y in range(rows):
        for x in range(columns):
            weight = weights[y, x]
            if weight == 0:
                continue
            a, b = template[0, y, x] - mean[0], template[1, y, x] - mean[1]
            c, d = template[2, y, x] - mean[2], template[3, y, x] - mean[3]
            own += weight * (a * a + b * b + c * c + d * d)
            at = y * stride + x
            xa, xb, xc, xd = centred[0, at:], centred[1, at:], centred[2, at:], centred[3, at:]
            xe = energy[at:]
            for n in range(length):
                shared[n] += weight * (a * xa[n] + b * xb[n] + c * xc[n] + d * xd[n])
                spread[n] += weight * xe[n]
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = 2 * shared[y * stride + x] / (spread[y * stride + x] + own)


def match_shifts(features: Field, template: Field, weights: Field) -> Field:
    """The match with the template's top left corner on each cell where all of it fits."""
    shape = np.subtract(features.shape[1:], weights.shape) + 1
    out = np.empty(shape, np.float32)
    _scan(features, template, weights, out)
    return out


def peak(scores: Field, row: int, column: int) -> tuple[float, float]:
    """The (x, y) of a local maximum, between the cells."""

    def vertex(line: Field, at: int) -> float:
        if not 0 < at < len(line) - 1:
            return float(at)
        before, here, after = line[at - 1 : at + 2].tolist()
        return at + min(
            max((after - before) / max(4 * here - 2 * (before + after), 1e-9), -0.5), 0.5
        )

    return vertex(scores[row], column), vertex(scores[:, column], row)


@kernel
def _match_poses(
    cells: Field, maps: Array, points: Field, template: Field, mean: Field, forgiven: Field
) -> Array:
    """`points` holds x, y and the root of the weight; `template` is centred and weighted."""
    last_y, last_x = np.float32(cells.shape[0] - 1.001), np.float32(cells.shape[1] - 1.001)
    matches = np.empty(len(maps))
    sample = np.empty_like(template)
    for pose in range(len(maps)):
        m = maps[pose]
        for n in range(len(points)):
            x = min(max(m[0, 0] * points[n, 0] + m[0, 1] * points[n, 1] + m[0, 2], 0), last_x)
            y = min(max(m[1, 0] * points[n, 0] + m[1, 1] * points[n, 1] + m[1, 2], 0), last_y)
            left, top = np.uint32(x), np.uint32(y)
            across, down = np.float32(x - left), np.float32(y - top)
            right, bottom = np.uint32(left + 1), np.uint32(top + 1)
            for c in range(CHANNELS):
                upper, lower = cells[top, left, c], cells[bottom, left, c]
                upper += across * (cells[top, right, c] - upper)
                lower += across * (cells[bottom, right, c] - lower)
                value = upper + down * (lower - upper)
                sample[np.uint32(n * CHANNELS + c)] = points[n, 2] * (value - mean[c])
        error = spread = np.float32(0)
        for n in range(len(sample)):
            spread += sample[n] * sample[n] + template[n] * template[n]
            sample[n] -= template[n]
            error += sample[n] * sample[n]
        for direction in range(len(forgiven)):
            along = np.float32(0)
            for n in range(len(sample)):
                along += forgiven[direction, n] * sample[n]
            error -= along * along
        matches[pose] = 1 - (error + NOISE_ENERGY) / (spread + NOISE_ENERGY)
    return matches


class PoseMatcher:
    """The observation model of Hu et al. (2013), section VII.

    The error is the reconstruction error under the appearance subspace, read as probabilistic PCA
    about `look`: a difference is forgiven as far as the object has varied that way before.
    """

    def __init__(self, look: Look, subspace: Subspace, window: Window, features: Field) -> None:
        patch, weights = look.resized(PATCH_SIDE, PATCH_SIDE)
        used = np.flatnonzero(weights > 0.1 * weights.max())
        shares = weights.ravel()[used] / weights.ravel()[used].sum()
        roots = np.sqrt(shares)[:, None]
        values = patch.reshape(CHANNELS, -1).T[used]
        self._mean = shares @ values
        self._template = (roots * (values - self._mean)).ravel()
        rows, columns = np.divmod(used, PATCH_SIDE)
        offsets = (np.stack([columns, rows], axis=1) + 0.5) / PATCH_SIDE - 0.5
        self._points = np.hstack([offsets * look.window.box[2:], roots]).astype(np.float32)

        spans = subspace.basis * np.sqrt(subspace.variances)[:, None]
        spans = spans.reshape(len(spans), CHANNELS, PATCH_SIDE**2).transpose(0, 2, 1)[:, used]
        spans = (spans * roots).reshape(len(spans), self._template.size)
        noise = UNEXPLAINED_SHARE * float(self._template @ self._template) + NOISE_ENERGY
        variances, axes = np.linalg.eigh(spans @ spans.T)
        self._forgiven = np.ascontiguousarray((axes / np.sqrt(variances + noise)).T @ spans)
        self._cells = np.ascontiguousarray(features.transpose(1, 2, 0))
        self._window, self._centre = window, look.centre

    def __call__(self, poses: Array) -> Array:
        """The match of each pose, given one a row."""
        window = self._window
        maps = np.empty((len(poses), 2, 3), np.float32)
        maps[:, :, :2] = linear_parts(poses) / window.cell_px
        maps[:, :, 2] = (self._centre - (window.x, window.y) + poses[:, :2]) / window.cell_px - 0.5
        return _match_poses(
            self._cells, maps, self._points, self._template, self._mean, self._forgiven
        )
