"""An object's appearance model, at a resolution coarse enough to tolerate deformation."""

import math

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Box, FloatMap, Image, Mask
from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.jit import jit
from contourflow.algorithms.portable import portable, replace
from contourflow.algorithms.window import Window

CELLS_A_SIDE = 18  # Across the object's box.
SURROUND_CELLS = 5  # Where background colours are counted.
RIM_CELLS = 2.0  # A plain object shows only against what lies just outside it.
RIM_WEIGHT = 0.5
TRIM = SURROUND_CELLS - math.ceil(RIM_CELLS)  # The cells of a window that a template leaves out.
CHANNELS = 4  # Lightness, two colour differences, and how object-like the colour is.
CHROMA_GAIN = 1.5
POSTERIOR_GAIN = 120.0
LIGHTNESS_BINS, CHROMA_BINS, CHROMA_STEP = 12, 9, 11.0
BINS = LIGHTNESS_BINS * CHROMA_BINS**2
COLOUR_RATE = 0.25
PATCH_SIDE = 16  # The subspace needs vectors of one length, whatever the object's shape.
RANK = 6
FRAMES_PER_UPDATE = 4
FORGETTING = 0.95


@jit
def _describe(pixels: Image, posterior: FloatMap, features: FloatMap, bins: Array) -> None:
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            blue, green = np.float32(pixels[y, x, 0]), np.float32(pixels[y, x, 1])
            red = np.float32(pixels[y, x, 2])
            light = (blue + 2 * green + red) / 4
            red_blue, green_magenta = (red - blue) / 2, green - light
            first = min(max(int(red_blue / CHROMA_STEP + CHROMA_BINS / 2), 0), CHROMA_BINS - 1)
            second = min(
                max(int(2 * green_magenta / CHROMA_STEP + CHROMA_BINS / 2), 0), CHROMA_BINS - 1
            )
            colour = (
                int(light * LIGHTNESS_BINS / 256) * CHROMA_BINS + first
            ) * CHROMA_BINS + second
            bins[y, x] = colour
            features[0, y, x] = light
            features[1, y, x] = CHROMA_GAIN * red_blue
            features[2, y, x] = CHROMA_GAIN * 2 * green_magenta
            features[3, y, x] = POSTERIOR_GAIN * posterior[colour]


def describe(pixels: Image, posterior: FloatMap) -> tuple[FloatMap, Array]:
    """Features as (channel, row, column), and each cell's colour bin."""
    features = np.empty((CHANNELS, *pixels.shape[:2]), np.float32)
    bins = np.empty(pixels.shape[:2], np.intp)
    _describe(pixels, posterior, features, bins)
    return features, bins


def template_window(box: Box) -> Window:
    """The grid of the template of an object with this box."""
    x, y, width, height = box
    cell_px = max(math.sqrt(width * height) / CELLS_A_SIDE, max(width, height) / 60, 1.0)
    columns, rows = (math.ceil(side / cell_px) + 2 * SURROUND_CELLS for side in (width, height))
    left, top = x + (width - columns * cell_px) / 2, y + (height - rows * cell_px) / 2
    return Window(left, top, cell_px, columns, rows)


@portable
class Template:
    """An object and its rim on one frame."""

    window: Window
    features: FloatMap  # (channel, row, column)
    weights: FloatMap  # How much each cell counts.
    posterior: FloatMap  # Per colour bin: how likely it is to be the object's.

    @property
    def centre(self) -> Array:
        x, y, width, height = self.window.box
        return np.array([x + width / 2, y + height / 2])

    @property
    def size_px(self) -> float:
        return self.window.cell_px * math.sqrt(self.weights.size)

    def moved_to(self, window: Window) -> "Template | None":
        """As if it had been taken on another `template_window`. None if that has another shape."""
        core = window.part(TRIM, TRIM, window.columns - 2 * TRIM, window.rows - 2 * TRIM)
        return replace(self, window=core) if core.shape == self.window.shape else None

    def resized(self, columns: int, rows: int) -> tuple[FloatMap, FloatMap]:
        """Features and weights on another grid over the same area."""
        planes = [
            cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA)
            for plane in (*self.features, self.weights)
        ]
        return np.array(planes[:-1]), planes[-1]


@portable
class Appearance:
    """An object's appearance, learned from frames of high confidence."""

    colours: FloatMap  # (2, bins): how common each is on the object, and around it.
    template: Template  # The latest.
    subspace: Subspace
    pending: tuple[FloatMap, ...] = ()  # Patches that wait for the subspace's next update.

    @staticmethod
    def first(window: Window, pixels: Image, phi: FloatMap, in_frame: Mask) -> "Appearance":
        """`pixels`, `phi` and `in_frame` lie on `window`, which comes from `template_window`."""
        colours = _count_colours(pixels, phi, in_frame)
        template = extract_template(window, pixels, phi, in_frame, _posterior(colours))
        return Appearance(colours, template, Subspace.fit(_patch(template)[None], RANK))

    @staticmethod
    def blank() -> "Appearance":
        """Of a small black object, for compiling kernels."""
        window = template_window((0, 0, 8, 8))
        phi = np.zeros(window.shape, np.float32)
        return Appearance.first(window, np.zeros((*window.shape, 3), np.uint8), phi, phi == 0)

    def update(self, window: Window, pixels: Image, phi: FloatMap, in_frame: Mask) -> "Appearance":
        colours = self.colours + COLOUR_RATE * (
            _count_colours(pixels, phi, in_frame) - self.colours
        )
        template = extract_template(window, pixels, phi, in_frame, _posterior(colours))
        pending = (*self.pending, _patch(template))
        if len(pending) < FRAMES_PER_UPDATE:
            return Appearance(colours, template, self.subspace, pending)
        return Appearance(
            colours, template, self.subspace.updated(np.array(pending), RANK, FORGETTING)
        )


def extract_template(
    window: Window, pixels: Image, phi: FloatMap, in_frame: Mask, posterior: FloatMap
) -> Template:
    """The template of the object that `phi` outlines. It updates no model."""
    core = np.s_[TRIM:-TRIM, TRIM:-TRIM]
    inside = (phi[core] < max(phi[core].min() + 0.01, 0)).view(np.uint8)
    # φ may be clipped within a cell of this coarse grid, so the rim's distance is recomputed.
    gap = cv2.distanceTransform(1 - inside, cv2.DIST_L2, 3)
    weights = np.maximum(inside, (gap <= RIM_CELLS) * np.float32(RIM_WEIGHT))
    weights *= np.maximum(in_frame[core], np.float32(1e-3))
    return Template(
        window.part(TRIM, TRIM, *weights.shape[::-1]),
        describe(np.ascontiguousarray(pixels[core]), posterior)[0],
        weights,
        posterior,
    )


def _patch(template: Template) -> FloatMap:
    return template.resized(PATCH_SIDE, PATCH_SIDE)[0].ravel()


def _count_colours(pixels: Image, phi: FloatMap, in_frame: Mask) -> FloatMap:
    bins = describe(pixels, np.zeros(BINS, np.float32))[1] + BINS * (phi >= 0)
    counts = np.bincount(bins[in_frame], minlength=2 * BINS).reshape(2, BINS).astype(np.float32)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _posterior(colours: FloatMap) -> FloatMap:
    # A colour that was never seen is more likely the background's.
    return (colours[0] + 0.0005) / (colours[0] + colours[1] + 0.002)
