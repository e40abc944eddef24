"""What is remembered of an object, and the cues that memory and a new frame give."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.affine import invert
from contourflow.algorithms.arrays import Affine, Array, Field, Image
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
    compare_backdrop,
    learn_backdrop,
    move_backdrop,
)
from contourflow.algorithms.fused.flow import dense_flow, fit_affine, pull, residual
from contourflow.algorithms.fused.votes import nearby_log_ratios
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmenter import Sight
from contourflow.algorithms.window import Window, regrid

CUE_COUNT = 28
HISTOGRAM_RATE = 0.1
HABIT_RATE = 0.15
SCENERY_GAP_CELLS = 21
HINTED_HABIT = 0.5  # Within the box or polygon of a start.
DOUBT_DECAY = 0.93
# Motion mends a guessed outline within a few frames; until then nothing is kept for good.
SETTLED_BELOW_DOUBT = 0.7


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
    passing_px: Array  # The step back to where the scenery was, as seen from the object.
    doubt: float  # 1 after a start from a guessed outline, fading to 0.


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """The cues of one frame, with the working that learning needs again."""

    cues: Field
    lab: Image
    passing_px: Array
    stirring: Field  # How far, in cells, each cell moved against the scenery.
    advected: Field  # The last contour's φ, carried along the flow.
    habit: Field
    colour_bins: Array
    texture_bins: Array
    backdrop: Backdrop
    anchor: AnchorMatch


def lab_on_grid(pixels: Image, window: Window) -> Image:
    if pixels.shape[:2] != window.shape:
        pixels = cv2.resize(pixels, (window.columns, window.rows), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab)


def _padded(lab: Image) -> Image:
    return cv2.cvtColor(lab, cv2.COLOR_BGR2BGRA)


def first_memory(sight: Sight) -> Memory:
    lab = lab_on_grid(sight.pixels, sight.window)
    probability = np.clip(0.5 - sight.predicted, 0, 1)
    colours = colour.histograms(
        colour.colour_bins(lab), probability, sight.in_frame, colour.COLOUR_BINS
    )
    roughness = colour.texture_bins(cv2.extractChannel(lab, 0))
    hidden = np.maximum(probability, ~sight.in_frame)
    habit = probability
    if sight.restored is not None:
        habit = np.maximum(habit, np.clip(0.5 - sight.restored, 0, 1) * np.float32(HINTED_HABIT))
    return Memory(
        window=sight.window,
        probability=probability,
        habit=habit,
        colours=colours,
        textures=colour.histograms(roughness, probability, sight.in_frame, colour.TEXTURE_BINS),
        first_colours=colour.log_ratios(colours),
        backdrop=learn_backdrop(blank_backdrop(sight.window, lab), lab, hidden),
        anchor=drop_anchor(sight.window, lab, probability),
        passing_px=np.zeros(2),
        doubt=float(sight.guessed),
    )


def read_cues(memory: Memory, sight: Sight, planes_in_all: int = CUE_COUNT) -> Reading:
    """Planes past `CUE_COUNT` are left for the caller to fill."""
    window = sight.window
    lab, before = lab_on_grid(sight.pixels, window), lab_on_grid(sight.before, window)
    placed = regrid(memory.probability, memory.window, window, sight.motion, fill=0.0)
    habit = regrid(memory.habit, memory.window, window, sight.motion, fill=0.0)

    lightness = cv2.extractChannel(lab, 0)
    # Fast scenery is out of the flow's reach, unless it starts from the last frame's speed.
    passing = (memory.passing_px / window.cell_px).astype(np.float32)
    guess = cv2.merge([(1 - placed) * step for step in passing])
    flow = dense_flow(lightness, cv2.extractChannel(before, 0), fine=True, guess=guess)
    # OpenCV fetches four channels faster than three, and much faster than one at a time.
    maps, matched = pull(flow, cv2.merge([placed, habit, sight.predicted, placed]), _padded(before))
    carried, habit, distance, _ = cv2.split(maps)
    matched = cv2.cvtColor(matched, cv2.COLOR_BGRA2BGR)
    edges = colour.edge_strength(lab)
    mismatch = colour.colour_distance(lab, matched)
    # Flow means most where there is texture, and where it found a match.
    reliable = np.minimum(edges, 1.5) * np.exp(-mismatch) * sight.in_frame
    own = fit_affine(flow, reliable * carried)
    # Parts of the object that the outline has missed lie near it, and must not pass for scenery.
    near = cv2.blur(np.maximum(carried, habit), (SCENERY_GAP_CELLS, SCENERY_GAP_CELLS))
    camera = fit_affine(flow, reliable * np.maximum(1 - 5 * near, 0.02), passing)
    middle = (window.columns / 2, window.rows / 2, 1)
    reach = min(window.shape) / 3
    passing_px = np.clip(((camera - own) @ middle)[:2], -reach, reach) * window.cell_px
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
    bins, roughness = colour.colour_bins(lab), colour.texture_bins(lightness)

    cues = np.empty((planes_in_all, *window.shape), np.float32)
    # Where the object was.
    for slot, chance in enumerate(
        (carried, habit, placed, if_background(placed), anchor.probability)
    ):
        cv2.addWeighted(chance, 4, chance, 0, -2, cues[slot])
    np.clip(distance * np.float32(-0.5), -2, 2, out=cues[5])
    # Whose colour and texture a cell has.
    colour.look_up(colour.log_ratios(memory.colours), bins, cues[6])
    colour.look_up(memory.first_colours, bins, cues[7])
    colour.look_up(colour.log_ratios(memory.textures), roughness, cues[8])
    nearby_log_ratios(lab, before, placed, (2, 6), cues[9:11])
    # Whose motion it has, and how well each motion explains it.
    np.log((from_camera + np.float32(0.3)) / (from_own + np.float32(0.3)), out=cues[11])
    np.log(1 + 2 * from_camera, out=cues[12])
    cues[13], cues[14] = mismatch, anchor.distance
    cues[15] = colour.colour_distance(lab, if_background(before))
    compare_backdrop(backdrop, lab, cues[16:20])
    # What the picture looks like there.
    colour.local_contrast(lab, cues[20:23])
    cues[23] = edges - 1
    # What holds for the frame.
    cues[24] = anchor.anchor.original is None
    cues[25], cues[26] = 4 * anchor.fit - 3, 2 * memory.doubt
    np.multiply(~sight.in_frame, np.float32(-2), out=cues[27])
    return Reading(
        cues, lab, passing_px, from_camera, distance, habit, bins, roughness, backdrop, anchor
    )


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
        anchor=reading.anchor.anchor,
        passing_px=reading.passing_px,
        doubt=memory.doubt * DOUBT_DECAY,
    )
    if not trusted:
        return memory
    colours = colour.histograms(
        reading.colour_bins, probability, sight.in_frame, colour.COLOUR_BINS
    )
    textures = colour.histograms(
        reading.texture_bins, probability, sight.in_frame, colour.TEXTURE_BINS
    )
    settling = memory.doubt > SETTLED_BELOW_DOUBT
    rate = 0.5 if settling else HISTOGRAM_RATE
    return replace(
        memory,
        colours=cv2.addWeighted(memory.colours, 1 - rate, colours, rate, 0),
        first_colours=colour.log_ratios(colours) if settling else memory.first_colours,
        anchor=keep_anchor(reading.anchor, window, lab, probability, settling),
        textures=cv2.addWeighted(memory.textures, 1 - rate, textures, rate, 0),
        backdrop=learn_backdrop(reading.backdrop, lab, np.maximum(probability, ~sight.in_frame)),
    )
