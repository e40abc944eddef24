"""What is remembered of an object, and the cues that memory and a new frame give."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.affine import invert
from contourflow.algorithms.arrays import Affine, Array, Field, Image, Mask
from contourflow.algorithms.fused import colour
from contourflow.algorithms.fused.anchor import (
    Anchor,
    AnchorMatch,
    drop_anchor,
    keep_anchor,
    match_anchor,
)
from contourflow.algorithms.fused.backdrop import (
    Backdrop,
    blank_backdrop,
    learn_backdrop,
    move_backdrop,
)
from contourflow.algorithms.fused.flow import dense_flow, fit_affine, pull, residual
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmenter import Sight
from contourflow.algorithms.window import Window, regrid

CUE_COUNT = 28
HISTOGRAM_RATE = 0.1
HABIT_RATE = 0.15
DOUBT_DECAY = 0.93


@portable
class Memory:
    window: Window
    probability: Field  # Of the object, on the latest frame.
    habit: Field  # Its running mean, carried along the flow.
    colours: Field  # Running histograms.
    textures: Field
    first_colours: Field  # Log ratios on the first frame.
    backdrop: Backdrop
    anchor: Anchor
    doubt: float  # 1 after a start from a guessed outline, fading to 0.


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """The cues of one frame, with the working that learning needs again."""

    cues: Field
    lab: Image
    flow: Field  # From this frame's cells to the moved previous frame's.
    habit: Field
    colour_bins: Array
    texture_bins: Array
    backdrop: Backdrop
    anchor: AnchorMatch


def lab_on_grid(pixels: Image, window: Window) -> Image:
    if pixels.shape[:2] != window.shape:
        pixels = cv2.resize(pixels, (window.columns, window.rows), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab)


def _count(bins: Array, probability: Field, in_frame: Mask, shape: tuple[int, int, int]) -> Field:
    return colour.histograms(bins, probability * in_frame, (1 - probability) * in_frame, shape)


def first_memory(sight: Sight) -> Memory:
    lab = lab_on_grid(sight.pixels, sight.window)
    probability = np.clip(0.5 - sight.predicted, 0, 1)
    colours = _count(colour.colour_bins(lab), probability, sight.in_frame, colour.COLOUR_BINS)
    roughness = colour.texture_bins(lab[..., 0].astype(np.float32))
    hidden = np.maximum(probability, ~sight.in_frame)
    return Memory(
        window=sight.window,
        probability=probability,
        habit=probability,
        colours=colours,
        textures=_count(roughness, probability, sight.in_frame, colour.TEXTURE_BINS),
        first_colours=colour.log_ratios(colours),
        backdrop=learn_backdrop(blank_backdrop(sight.window, lab), lab, hidden),
        anchor=drop_anchor(sight.window, lab, probability),
        doubt=float(sight.guessed),
    )


def read_cues(memory: Memory, sight: Sight) -> Reading:
    window = sight.window
    lab, before = lab_on_grid(sight.pixels, window), lab_on_grid(sight.before, window)
    planes = colour.planes_of(lab)
    placed = regrid(memory.probability, memory.window, window, sight.motion, fill=0.0)
    habit = regrid(memory.habit, memory.window, window, sight.motion, fill=0.0)
    if sight.restored is not None:
        habit = np.maximum(habit, np.clip(0.5 - sight.restored, 0, 1) * np.float32(0.7))

    flow = dense_flow(cv2.extractChannel(lab, 0), cv2.extractChannel(before, 0), fine=True)
    carried, habit, distance = cv2.split(pull(cv2.merge([placed, habit, sight.predicted]), flow))
    edges = colour.edge_strength(lab)
    mismatch = colour.colour_distance(lab, pull(before, flow))
    # Flow means most where there is texture, and where it found a match.
    reliable = np.minimum(edges, 1.5) * np.exp(-mismatch) * sight.in_frame
    own = fit_affine(flow, reliable * carried)
    camera = fit_affine(flow, reliable * (1 - cv2.dilate(carried, np.ones((5, 5), np.uint8))))
    from_own, from_camera = residual(flow, own), residual(flow, camera)

    def in_frame_terms(back: Affine) -> Affine:
        return window.frame_from_cell @ invert(back) @ window.cell_from_frame @ sight.motion

    def if_background(values: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (window.columns, window.rows)
        return cv2.warpAffine(values, camera[:2], size, None, flags, cv2.BORDER_REPLICATE)

    backdrop = move_backdrop(memory.backdrop, window, in_frame_terms(camera))
    x, y, width, height = memory.window.box
    centre = (x + width / 2, y + height / 2)
    anchor = match_anchor(memory.anchor, window, lab, in_frame_terms(own), centre)
    bins, roughness = colour.colour_bins(lab), colour.texture_bins(planes[0])
    samples = np.concatenate([colour.planes_of(before), placed[None]])
    darkening = np.log((planes[0] + 8) / (backdrop.lab[..., 0] + np.float32(8)))
    tint = np.abs(planes[1] - backdrop.lab[..., 1]) + np.abs(planes[2] - backdrop.lab[..., 2])
    cues = [
        4 * carried - 2,
        4 * habit - 2,
        np.clip(distance * np.float32(-0.5), -2, 2),
        4 * placed - 2,
        4 * if_background(placed) - 2,
        colour.log_ratios(memory.colours).take(bins),
        memory.first_colours.take(bins),
        colour.log_ratios(memory.textures).take(roughness),
        colour.nearby_log_ratio(planes, samples, 2),
        colour.nearby_log_ratio(planes, samples, 6),
        np.log((from_camera + np.float32(0.3)) / (from_own + np.float32(0.3))),
        np.log1p(2 * from_camera),
        mismatch,
        colour.colour_distance(lab, if_background(before)),
        (colour.colour_distance(lab, backdrop.lab) - 1) * backdrop.known * 2,
        2 * backdrop.known - 1,
        # A shadow darkens the background without changing its hue.
        np.clip(darkening * 3, -3, 3) * backdrop.known,
        np.log1p(tint * np.float32(0.5)) * backdrop.known,
        *colour.local_contrast(planes),
        edges - 1,
        4 * anchor.probability - 2,
        anchor.distance,
        (planes[0] - 128) * np.float32(1 / 80),
        np.full(window.shape, 4 * anchor.fit - 3, np.float32),
        np.full(window.shape, 2 * memory.doubt, np.float32),
        np.where(sight.in_frame, np.float32(0), np.float32(-2)),
    ]
    stacked = np.array(cues, np.float32)
    return Reading(stacked, lab, flow, habit, bins, roughness, backdrop, anchor)


def remember(
    memory: Memory, sight: Sight, reading: Reading, probability: Field, trusted: bool
) -> Memory:
    """Position always follows the object; appearance only on trusted frames."""
    window, lab = sight.window, reading.lab
    memory = replace(
        memory,
        window=window,
        probability=probability,
        habit=cv2.addWeighted(reading.habit, 1 - HABIT_RATE, probability, HABIT_RATE, 0),
        backdrop=reading.backdrop,
        anchor=keep_anchor(memory.anchor, reading.anchor, window, lab, probability, trusted),
        doubt=memory.doubt * DOUBT_DECAY,
    )
    if not trusted:
        return memory
    colours = _count(reading.colour_bins, probability, sight.in_frame, colour.COLOUR_BINS)
    textures = _count(reading.texture_bins, probability, sight.in_frame, colour.TEXTURE_BINS)
    rate = HISTOGRAM_RATE
    return replace(
        memory,
        colours=cv2.addWeighted(memory.colours, 1 - rate, colours, rate, 0),
        textures=cv2.addWeighted(memory.textures, 1 - rate, textures, rate, 0),
        backdrop=learn_backdrop(reading.backdrop, lab, np.maximum(probability, ~sight.in_frame)),
    )
