"""A per-cell model of what a fixed camera sees when no object is there."""

from typing import NamedTuple

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, FloatMap, Image, Mask
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.lighting import recoloured

# How a cell compares with the model. In this order, the last three differ from it.
UNKNOWN, SAME, FAINT, SHADED, LIT, CHANGED = range(6)


class BackgroundParams(NamedTuple):
    """A named tuple, since kernels take it."""

    memory_s: float = 3.0  # The time constant of the colours and their variances.
    # A change that is no object becomes background after this, or sooner if it outlasts the old.
    absorb_s: float = 10.0
    absorb_light_s: float = 3.0
    # Variances are of the error summed over the channels, in squared grey levels.
    min_brightness_variance: float = 30.0
    min_tint_variance: float = 10.0
    first_variances: tuple[float, float] = (60.0, 40.0)
    threshold: float = 12.0  # On the squared error, in variances.
    faint_threshold: float = 4.0
    min_light: float = 0.33  # Of the model's brightness, in a shadow.
    max_light: float = 2.5
    max_light_tint: float = 0.05  # Of the brightness.


PARAMS = BackgroundParams()


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


@jit
def _errors(
    b: np.float32,
    g: np.float32,
    r: np.float32,
    blue: np.float32,
    green: np.float32,
    red: np.float32,
) -> tuple[np.float32, np.float32, np.float32]:
    """The first colour's brightness as a multiple of the second's, and the squared errors."""
    b, g, r = b - blue, g - green, r - red
    # The offset gives black a direction.
    blue, green, red = blue + np.float32(4), green + np.float32(4), red + np.float32(4)
    along = b * blue + g * green + r * red
    gain = along / (blue * blue + green * green + red * red)
    return np.float32(1) + gain, gain * along, b * b + g * g + r * r - gain * along


@jit
def _compare(
    pixels: Image,
    colours: FloatMap,
    variances: FloatMap,
    seen_s: FloatMap,
    p: BackgroundParams,
    kinds: Array,
) -> None:
    """All arrays are flat."""
    min_brightness, min_tint = (
        np.float32(p.min_brightness_variance),
        np.float32(p.min_tint_variance),
    )
    for n in range(len(kinds)):
        b, g, r = (
            np.float32(pixels[3 * n]),
            np.float32(pixels[3 * n + 1]),
            np.float32(pixels[3 * n + 2]),
        )
        blue, green, red = colours[3 * n], colours[3 * n + 1], colours[3 * n + 2]
        light, brightness, tint = _errors(b, g, r, blue, green, red)
        tint_variance = max(variances[2 * n + 1], min_tint)
        distance = brightness / max(variances[2 * n], min_brightness) + tint / tint_variance
        allowed = (
            np.float32(p.max_light_tint**2) * (b * b + g * g + r * r)
            + np.float32(3) * tint_variance
        )
        relit = (
            (tint < allowed) & (light > np.float32(p.min_light)) & (light < np.float32(p.max_light))
        )
        kind = (SHADED if light < np.float32(1) else LIT) if relit else CHANGED
        kind = FAINT if distance < np.float32(p.threshold) else kind
        kind = SAME if distance < np.float32(p.faint_threshold) else kind
        kinds[n] = kind if seen_s[n] > 0 else UNKNOWN


@jit
def _learn(
    pixels: Image,
    kinds: Array,
    kept: Mask,
    passing: Mask,
    foreground: Mask,
    elapsed_s: float,
    p: BackgroundParams,
    colours: FloatMap,
    variances: FloatMap,
    seen_s: FloatMap,
    differed_s: FloatMap,
) -> None:
    """All arrays are flat, and the last four are written."""
    step_s, memory_s = np.float32(elapsed_s), np.float32(p.memory_s)
    for n in range(len(kinds)):
        if kept[n]:
            differed_s[n] = 0
            continue
        b, g, r = (
            np.float32(pixels[3 * n]),
            np.float32(pixels[3 * n + 1]),
            np.float32(pixels[3 * n + 2]),
        )
        blue, green, red = colours[3 * n], colours[3 * n + 1], colours[3 * n + 2]
        absorb_s = min(p.absorb_s if foreground[n] else p.absorb_light_s, 1 + seen_s[n])
        if kinds[n] == UNKNOWN or differed_s[n] > absorb_s:
            rate, seen_s[n], differed_s[n] = np.float32(1), step_s, 0
        elif passing[n] or (kinds[n] > FAINT and differed_s[n] > 0):
            differed_s[n] += step_s
            continue
        else:
            seen_s[n], differed_s[n] = min(seen_s[n] + step_s, np.float32(p.absorb_s)), 0
            rate = min(step_s / min(seen_s[n], memory_s), np.float32(0.5))
            _, brightness, tint = _errors(b, g, r, blue, green, red)
            for k, error in ((2 * n, brightness), (2 * n + 1, tint)):
                clipped = min(
                    error,
                    np.float32(p.threshold) * (variances[k] + np.float32(p.min_tint_variance)),
                )
                variances[k] += min(rate, np.float32(0.2)) * (clipped - variances[k])
            if kinds[n] > FAINT:
                differed_s[n] = step_s
                continue
        colours[3 * n] = blue + rate * (b - blue)
        colours[3 * n + 1] = green + rate * (g - green)
        colours[3 * n + 2] = red + rate * (r - red)


@portable
class BackgroundModel:
    colours: FloatMap  # Blue, green and red.
    variances: FloatMap  # Of the brightness and of the tint: water varies much in the first.
    seen_s: FloatMap  # For how long the colour was seen. 0: it is unknown.
    differed_s: FloatMap  # For how long the cell has shown something else.

    @staticmethod
    def first(earlier: Image, covered: Mask, later: Image, elapsed_s: float) -> "BackgroundModel":
        """From a frame with objects on `covered`. A `later` one shows how much each part varies."""
        colours = earlier.astype(np.float32)
        one, other = (cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in (earlier, later))
        signed = cv2.subtract(one, other, dtype=cv2.CV_16S)
        # Ripples and noise are fine and widespread, and the change that an object makes is not.
        change = cv2.convertScaleAbs(signed - cv2.blur(signed, (21, 21)))
        typical = cv2.morphologyEx(cv2.medianBlur(change, 15), cv2.MORPH_OPEN, _square(45))
        variance = 3 * np.square(typical / np.float32(0.67))  # From a median to a deviation.
        variances = np.dstack([variance, 0.1 * variance]) + np.array(
            PARAMS.first_variances, np.float32
        )
        seen_s = np.where(covered, 0, elapsed_s).astype(np.float32)
        return BackgroundModel(colours, variances, seen_s, np.zeros_like(seen_s))

    @property
    def image(self) -> Image:
        return cv2.convertScaleAbs(self.colours)

    def compare(self, pixels: Image) -> Array:
        """Each cell's kind, from UNKNOWN to CHANGED."""
        kinds = np.empty(self.seen_s.shape, np.uint8)
        colours, variances = self.colours.ravel(), self.variances.ravel()
        _compare(pixels.ravel(), colours, variances, self.seen_s.ravel(), PARAMS, kinds.ravel())
        return kinds

    def learned(
        self, pixels: Image, kinds: Array, kept: Mask, foreground: Mask, elapsed_s: float
    ) -> "BackgroundModel":
        """The model after a frame. The `kept` cells stay as they are, however long."""
        after = [a.copy() for a in (self.colours, self.variances, self.seen_s, self.differed_s)]
        flat = (each.ravel() for each in after)
        # Brief specks are noise or ripples, and widen the variances. Larger patches must not.
        passing = cv2.erode((kinds >= SHADED).view(np.uint8), _square(3))
        passing = cv2.dilate(passing, _square(7)).view(bool)
        _learn(
            pixels.ravel(),
            kinds.ravel(),
            kept.ravel(),
            passing.ravel(),
            foreground.ravel(),
            elapsed_s,
            PARAMS,
            *flat,
        )
        return BackgroundModel(*after)

    def exposed(self, gain: Array) -> "BackgroundModel":
        if (gain == 1).all():
            return self
        colours = cv2.transform(self.colours, np.diag(gain))
        return BackgroundModel(colours, self.variances, self.seen_s, self.differed_s)

    def relit(self, pixels: Image, kept: Mask) -> "BackgroundModel":
        """The model after the whole image has changed.

        What is hidden under `kept` is taken to have changed as the rest did. If that does not
        explain the rest, it is unknown.
        """
        colours, seen_s = pixels.astype(np.float32), np.where(kept, 0, 0.5).astype(np.float32)
        if fit := recoloured(self.colours, pixels, ~kept & (self.seen_s > 0)):
            mapped, errors = fit
            limit = PARAMS.faint_threshold * PARAMS.min_brightness_variance
            if np.median(np.square(errors).sum(axis=1)) < limit:
                colours[kept], seen_s[kept] = mapped[kept], self.seen_s[kept]
        dimming = min((pixels.mean() / (self.colours.mean() + 1)) ** 2, 1)
        variances = self.variances * np.float32(dimming)
        return BackgroundModel(colours, variances, seen_s, np.zeros_like(seen_s))
