"""A per-cell background model for a fixed camera, which ignores shadows."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image, Mask
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable

RATE = 0.02
FIRST_VARIANCE = 60.0  # Of the colour, summed over the channels.
MIN_VARIANCE = 30.0
THRESHOLD = 12.0  # On the squared difference, in variances.
# A colour becomes the background once it has been seen for longer, or for this many frames.
MEMORY_FRAMES = 500
MIN_SHADOW_LIGHT = 0.37
MAX_SHADOW_TINT = 0.08
MIN_NEW_EDGE = 0.3
GHOST_EDGE_RATIO = 1.5
MIN_CELLS = 20
SAME, SHADED, CHANGED = 0, 1, 2
_SMALL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))
_LARGE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))


@jit
def _compare_and_learn(
    pixels: Image,
    covered: Mask,
    gain: float,
    model: FloatMap,
    candidates: Image,
    ages: Array,
    kinds: Array,
) -> None:
    """All arrays have a row a cell; the last four are written."""
    for n in range(len(pixels)):
        error = along = norm = candidate_error = 0.0
        for c in range(3):
            seen, known = float(pixels[n, c]), gain * model[n, c]
            error += (seen - known) ** 2
            along += seen * known
            norm += known * known
            candidate_error += (seen - candidates[n, c]) ** 2
        limit = THRESHOLD * max(model[n, 3], MIN_VARIANCE)
        kinds[n] = SAME
        if ages[n, 0] == 0:
            ages[n, 1] += 1
            rate = 0.0
            if not covered[n] or ages[n, 1] > MEMORY_FRAMES:
                rate, ages[n, 0], ages[n, 1] = 1.0, 1, 0
        elif error < limit:
            ages[n, 0] = min(ages[n, 0] + 1, MEMORY_FRAMES)
            ages[n, 1] = max(ages[n, 1] - 1, 0)
            rate = 0.0 if covered[n] else max(RATE, 1 / ages[n, 0])
            model[n, 3] += min(rate, 0.1) * (error - model[n, 3])
        else:
            light = along / (norm + 1)
            tint = error - (1 - light) ** 2 * norm
            shaded = (
                MIN_SHADOW_LIGHT < light < 1
                and tint < (MAX_SHADOW_TINT * light) ** 2 * norm + model[n, 3]
            )
            kinds[n] = SHADED if shaded else CHANGED
            if candidate_error < limit:
                ages[n, 1] += 1
            else:
                ages[n, 1] = 1
                for c in range(3):
                    candidates[n, c] = pixels[n, c]
            rate = 0.0
            if ages[n, 1] > (MEMORY_FRAMES if covered[n] else ages[n, 0]):
                rate, ages[n, 0], ages[n, 1] = 1.0, ages[n, 1], 0
        for c in range(3):
            model[n, c] = gain * model[n, c] + rate * (pixels[n, c] - gain * model[n, c])


@portable
class Background:
    model: FloatMap  # Per cell: blue, green, red, and their summed variance.
    candidates: Image  # The colour that has lately replaced it.
    ages: Array  # For how many frames each of the two was seen. 0: the background never was.

    @staticmethod
    def unseen(shape: tuple[int, ...]) -> "Background":
        model = np.zeros((*shape, 4), np.float32)
        model[..., 3] = FIRST_VARIANCE
        return Background(model, np.zeros((*shape, 3), np.uint8), np.zeros((*shape, 2), np.int16))

    @property
    def known(self) -> Mask:
        return self.ages[..., 0] > 0

    def observe(self, pixels: Image, covered: Mask) -> tuple["Background", Mask]:
        """The model after a frame, and that frame's foreground. Objects lie on `covered`."""
        after = Background(self.model.copy(), self.candidates.copy(), self.ages.copy())
        kinds = np.empty(covered.shape, np.uint8)
        _compare_and_learn(
            pixels.reshape(-1, 3),
            covered.ravel(),
            self._exposure_gain(pixels),
            after.model.reshape(-1, 4),
            after.candidates.reshape(-1, 3),
            after.ages.reshape(-1, 2),
            kinds.ravel(),
        )
        if np.count_nonzero(kinds) < MIN_CELLS:
            return after, np.zeros_like(covered)
        now = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)
        empty = cv2.cvtColor(after.model, cv2.COLOR_BGRA2GRAY)
        foreground = _without_shadows(kinds, covered, now, empty)
        ghosts = _ghosts(foreground, now, empty)
        if ghosts.any():
            after.ages[cv2.dilate(ghosts.view(np.uint8), _SMALL).view(bool)] = 0
        return after, foreground & ~ghosts

    def _exposure_gain(self, pixels: Image) -> float:
        """By how much the whole image has brightened, when that is more than noise."""
        some = np.s_[::8, ::8]
        known = self.ages[some][..., 0] > 0
        if not known.any():
            return 1.0
        ratios = (pixels[some][known, 1] + 1.0) / (self.model[some][known, 1] + 1)
        low, middle, high = np.percentile(ratios, (25, 50, 75))
        return float(middle) if low > 1.01 or high < 0.99 else 1.0


def _edges(plane: FloatMap) -> FloatMap:
    return cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _SMALL)


def _without_shadows(kinds: Array, covered: Mask, now: FloatMap, empty: FloatMap) -> Mask:
    """A shadow dims the ground evenly. Shaded cells count only among others, or on an object."""
    differs = (kinds != SAME).view(np.uint8)
    inner = cv2.erode(differs, _SMALL).view(bool)
    sharp = _edges(np.log((now + 20) / (empty + 20))) > MIN_NEW_EDGE
    solid = (kinds == CHANGED) | (inner & sharp)
    solid |= _plain_dark_objects(differs, inner, solid, sharp) | (covered & inner)
    body = cv2.morphologyEx(cv2.medianBlur(solid.view(np.uint8), 3), cv2.MORPH_CLOSE, _LARGE)
    body = cv2.morphologyEx(cv2.dilate(body, _SMALL) & differs, cv2.MORPH_CLOSE, _SMALL)
    outlines, _ = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = np.zeros_like(body)
    cv2.drawContours(filled, outlines, -1, (1,), cv2.FILLED)
    return cv2.morphologyEx(filled, cv2.MORPH_OPEN, _SMALL).view(bool)


def _plain_dark_objects(differs: Array, inner: Mask, solid: Mask, sharp: Mask) -> Mask:
    """A crisp dark patch with nothing beside it to cast it is a plain grey object."""
    count, labels = cv2.connectedComponents(differs)
    border = differs.view(bool) & ~inner
    depth, solids, length, crisp = (
        np.bincount(labels[cells], minlength=count)
        for cells in (inner, inner & solid, border, border & sharp)
    )
    plain = (depth >= MIN_CELLS) & (solids < 0.25 * depth) & (crisp > 0.8 * length)
    return np.isin(labels, np.flatnonzero(plain))


def _ghosts(foreground: Mask, now: FloatMap, empty: FloatMap) -> Mask:
    """Where something has left: its edge is in the model, and no longer in the image."""
    cells = foreground.view(np.uint8)
    count, labels = cv2.connectedComponents(cells)
    border = np.flatnonzero(cells > cv2.erode(cells, _SMALL))
    present, remembered = (
        np.bincount(labels.ravel()[border], _edges(plane).ravel()[border], count)
        for plane in (now, empty)
    )
    return np.isin(labels, np.flatnonzero(remembered > GHOST_EDGE_RATIO * present))
