"""A per-cell model of what a fixed camera sees when no object is there."""

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image, Mask
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.grid import grown
from contourflow.algorithms.scene.lighting import recoloured

# How a cell compares with the model. In this order, the last three differ from it.
UNKNOWN, SAME, FAINT, SHADED, LIT, CHANGED = range(6)

MEMORY_S = np.float32(3)  # The time constant of the colours and their variances.
ABSORB_S = np.float32(10)  # Foreground that is no object becomes background after this.
# Of the errors in brightness and in tint, summed over the channels, in squared grey levels.
MIN_VARIANCES = np.array([30, 10], np.float32)
THRESHOLD = np.float32(12)  # On the squared error, in variances. A third of it is faint.
MAX_LIGHT = np.float32(3)  # Light and shadow scale the brightness by at most this factor,
MAX_LIGHT_TINT = np.float32(0.05)  # and tint it by this fraction.


@jit
def _errors(pixels: Image, colours: FloatMap, n: int) -> tuple[np.float32, ...]:
    """A cell's brightness as a multiple of the model's, its two squared errors, and its square."""
    along = norm = error = square = np.float32(0)
    for k in range(3 * n, 3 * n + 3):
        value, axis = np.float32(pixels[k]), colours[k] + np.float32(4)  # Black gets a direction.
        along, norm = along + (value - colours[k]) * axis, norm + axis * axis
        error, square = error + (value - colours[k]) ** 2, square + value * value
    gain = along / norm
    return np.float32(1) + gain, gain * along, error - gain * along, square


@jit
def _compare(pixels: Image, colours: FloatMap, variances: FloatMap, kinds: Array) -> None:
    """All arrays are flat, and the last is written."""
    for n in range(len(kinds)):
        light, brightness, tint, square = _errors(pixels, colours, n)
        tint_variance = max(variances[2 * n + 1], MIN_VARIANCES[1])
        distance = brightness / max(variances[2 * n], MIN_VARIANCES[0]) + tint / tint_variance
        is_light = tint < MAX_LIGHT_TINT**2 * square + np.float32(3) * tint_variance
        is_light &= (light * MAX_LIGHT > np.float32(1)) & (light < MAX_LIGHT)
        kind = (SHADED if light < np.float32(1) else LIT) if is_light else CHANGED
        kind = FAINT if distance < THRESHOLD else kind
        kinds[n] = SAME if np.float32(3) * distance < THRESHOLD else kind


@jit
def _learn(
    step_s: np.float32,
    pixels: Image,
    kinds: Array,
    kept: Mask,
    passing: Mask,
    foreground: Mask,
    colours: FloatMap,
    variances: FloatMap,
    seen_s: FloatMap,
    differed_s: FloatMap,
) -> None:
    """All arrays are flat, and the last four are written."""
    for n in range(len(kinds)):
        if kept[n]:
            differed_s[n] = 0
            continue
        # A change is absorbed sooner if it has outlasted what it hides.
        absorb_s = min(ABSORB_S if foreground[n] else MEMORY_S, 1 + seen_s[n])
        if kinds[n] == UNKNOWN or differed_s[n] > absorb_s:
            rate, seen_s[n], differed_s[n] = np.float32(1), step_s, 0
        elif passing[n] or (kinds[n] > FAINT and differed_s[n] > 0):
            differed_s[n] += step_s
            continue
        else:
            seen_s[n], differed_s[n] = min(seen_s[n] + step_s, ABSORB_S), 0
            rate = min(step_s / min(seen_s[n], MEMORY_S), np.float32(0.5))
            _, brightness, tint, _ = _errors(pixels, colours, n)
            for k, error in ((2 * n, brightness), (2 * n + 1, tint)):
                clipped = min(error, THRESHOLD * (variances[k] + MIN_VARIANCES[1]))
                variances[k] += min(rate, np.float32(0.2)) * (clipped - variances[k])
            if kinds[n] > FAINT:
                differed_s[n] = step_s
                continue
        for k in range(3 * n, 3 * n + 3):
            colours[k] += rate * (np.float32(pixels[k]) - colours[k])


@portable
class BackgroundModel:
    colours: FloatMap  # Blue, green and red.
    variances: FloatMap  # Of the brightness and of the tint: water varies much in the first.
    seen_s: FloatMap  # For how long the colour was seen. 0: it is unknown.
    differed_s: FloatMap  # For how long the cell has shown something else.

    @staticmethod
    def first(image: Image, other: Image, seen_s: Array) -> "BackgroundModel":
        """An `other` frame shows how much each part of `image` varies."""
        one, other = (cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in (image, other))
        signed = cv2.subtract(one, other, dtype=cv2.CV_16S)
        # Ripples and noise are fine and widespread, and the change that an object makes is not.
        change = cv2.medianBlur(cv2.convertScaleAbs(signed - cv2.blur(signed, (21, 21))), 15)
        typical = cv2.morphologyEx(change, cv2.MORPH_OPEN, np.ones((45, 45), np.uint8))
        variance = 3 * np.square(typical / np.float32(0.67))  # From a median to a deviation.
        variances = np.dstack([variance, variance / 10]) + MIN_VARIANCES * np.array(
            [2, 4], np.float32
        )
        seen_s = seen_s.astype(np.float32)
        return BackgroundModel(image.astype(np.float32), variances, seen_s, np.zeros_like(seen_s))

    @property
    def image(self) -> Image:
        return cv2.convertScaleAbs(self.colours)

    def compare(self, pixels: Image) -> Array:
        """Each cell's kind, from UNKNOWN to CHANGED."""
        kinds = np.empty(self.seen_s.shape, np.uint8)
        _compare(*(each.ravel() for each in (pixels, self.colours, self.variances, kinds)))
        return kinds * (self.seen_s > 0)

    def learned(
        self, pixels: Image, kinds: Array, kept: Mask, foreground: Mask, elapsed_s: float
    ) -> "BackgroundModel":
        """The model after a frame. The `kept` cells stay as they are, however long."""
        after = [a.copy() for a in (self.colours, self.variances, self.seen_s, self.differed_s)]
        # Brief specks are noise or ripples, and widen the variances. Larger patches must not.
        passing = grown(~grown(kinds < SHADED, 1), 3)
        arrays = (each.ravel() for each in (pixels, kinds, kept, passing, foreground, *after))
        _learn(np.float32(elapsed_s), *arrays)
        return BackgroundModel(*after)

    def relit(self, pixels: Image, kept: Mask) -> "BackgroundModel":
        """The model after the whole image has changed, and what is under `kept` as the rest."""
        colours, seen_s = pixels.astype(np.float32), np.where(kept, 0, 0.5).astype(np.float32)
        mapped, error = recoloured(self.colours, pixels, ~kept & (self.seen_s > 0))
        if 3 * error < THRESHOLD * MIN_VARIANCES[0]:
            colours[kept], seen_s[kept] = mapped[kept], self.seen_s[kept]
        variances = self.variances * np.float32(
            min(pixels.mean() / (self.colours.mean() + 1), 1) ** 2
        )
        return BackgroundModel(colours, variances, seen_s, np.zeros_like(seen_s))
