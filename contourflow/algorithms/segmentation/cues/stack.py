"""What is remembered of an object, and the cues that memory and a new frame give."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap, Image
from contourflow.algorithms.geometry.affine import invert
from contourflow.algorithms.portable import portable
from contourflow.algorithms.segmentation.base import Observation
from contourflow.algorithms.segmentation.cues import colour
from contourflow.algorithms.segmentation.cues.background import (
    LocalBackground,
    blank_background,
    compare_background,
    move_background,
    update_background,
)
from contourflow.algorithms.segmentation.cues.flow import (
    dense_flow,
    fit_affine,
    residual,
    warp_by_flow,
)
from contourflow.algorithms.segmentation.cues.local_affinity import nearby_log_ratios
from contourflow.algorithms.segmentation.cues.template import (
    ReferenceTemplate,
    TemplateMatch,
    make_template,
    match_template,
    update_template,
)
from contourflow.algorithms.window import Window, warp

CUE_COUNT = 28
HISTOGRAM_RATE = 0.1
MEAN_MASK_RATE = 0.15
BACKGROUND_GAP_CELLS = 21
HINTED_MEAN_MASK = 0.5  # Within the box or polygon of a start.
INIT_UNCERTAINTY_DECAY = 0.93
# Motion mends a guessed outline within a few frames; until then nothing is kept for good.
SETTLED_BELOW_INIT_UNCERTAINTY = 0.7


@portable
class ObjectModel:
    window: Window
    probability: FloatMap  # Of the object, on the latest frame.
    mean_mask: FloatMap  # Its running mean, carried along the flow.
    colours: FloatMap  # Running histograms.
    textures: FloatMap
    first_colours: FloatMap  # Log ratios on the first frame.
    background: LocalBackground
    template: ReferenceTemplate
    background_shift_px: Array  # The step back to where the scenery was, as seen from the object.
    init_uncertainty: float  # 1 after a start from a guessed outline, fading to 0.


@dataclass(frozen=True, slots=True, eq=False)
class CueStack:
    """The cues of one frame, with the working that learning needs again."""

    cues: FloatMap
    lab: Image
    background_shift_px: Array
    residual_flow: FloatMap  # How far, in cells, each cell moved against the scenery.
    advected: FloatMap  # The last contour's φ, carried along the flow.
    mean_mask: FloatMap
    colour_bins: Array
    texture_bins: Array
    background: LocalBackground
    template: TemplateMatch


def lab_on_grid(pixels: Image, window: Window) -> Image:
    if pixels.shape[:2] != window.shape:
        pixels = cv2.resize(pixels, (window.columns, window.rows), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab)


def _padded(lab: Image) -> Image:
    return cv2.cvtColor(lab, cv2.COLOR_BGR2BGRA)


def initial_model(observation: Observation) -> ObjectModel:
    lab = lab_on_grid(observation.pixels, observation.window)
    probability = np.clip(0.5 - observation.predicted, 0, 1)
    colours = colour.histograms(
        colour.colour_bins(lab), probability, observation.in_frame, colour.COLOUR_BINS
    )
    roughness = colour.texture_bins(cv2.extractChannel(lab, 0))
    hidden = np.maximum(probability, ~observation.in_frame)
    mean_mask = probability
    if observation.restored is not None:
        mean_mask = np.maximum(
            mean_mask, np.clip(0.5 - observation.restored, 0, 1) * np.float32(HINTED_MEAN_MASK)
        )
    return ObjectModel(
        window=observation.window,
        probability=probability,
        mean_mask=mean_mask,
        colours=colours,
        textures=colour.histograms(
            roughness, probability, observation.in_frame, colour.TEXTURE_BINS
        ),
        first_colours=colour.log_ratios(colours),
        background=update_background(blank_background(observation.window, lab), lab, hidden),
        template=make_template(observation.window, lab, probability),
        background_shift_px=np.zeros(2),
        init_uncertainty=float(observation.guessed),
    )


def compute_cues(
    model: ObjectModel, observation: Observation, planes_in_all: int = CUE_COUNT
) -> CueStack:
    """Planes past `CUE_COUNT` are left for the caller to fill."""
    window = observation.window
    lab, before = lab_on_grid(observation.pixels, window), lab_on_grid(observation.before, window)
    placed = warp(model.probability, model.window, window, observation.motion, fill=0.0)
    mean_mask = warp(model.mean_mask, model.window, window, observation.motion, fill=0.0)

    lightness = cv2.extractChannel(lab, 0)
    # Fast scenery is out of the flow's reach, unless it starts from the last frame's speed.
    passing = (model.background_shift_px / window.cell_px).astype(np.float32)
    guess = cv2.merge([(1 - placed) * step for step in passing])
    flow = dense_flow(lightness, cv2.extractChannel(before, 0), fine=True, guess=guess)
    # OpenCV fetches four channels faster than three, and much faster than one at a time.
    maps, matched = warp_by_flow(
        flow, cv2.merge([placed, mean_mask, observation.predicted, placed]), _padded(before)
    )
    carried, mean_mask, distance, _ = cv2.split(maps)
    matched = cv2.cvtColor(matched, cv2.COLOR_BGRA2BGR)
    edges = colour.edge_strength(lab)
    mismatch = colour.colour_distance(lab, matched)
    # Flow means most where there is texture, and where it found a match.
    reliable = np.minimum(edges, 1.5) * np.exp(-mismatch) * observation.in_frame
    own = fit_affine(flow, reliable * carried)
    # Parts of the object that the outline has missed lie near it, and must not pass for scenery.
    near = cv2.blur(np.maximum(carried, mean_mask), (BACKGROUND_GAP_CELLS, BACKGROUND_GAP_CELLS))
    camera = fit_affine(flow, reliable * np.maximum(1 - 5 * near, 0.02), passing)
    middle = (window.columns / 2, window.rows / 2, 1)
    reach = min(window.shape) / 3
    background_shift_px = np.clip(((camera - own) @ middle)[:2], -reach, reach) * window.cell_px
    from_own, from_camera = residual(flow, own), residual(flow, camera)

    def in_frame_terms(back: Affine) -> Affine:
        return window.frame_from_cell @ invert(back) @ window.cell_from_frame @ observation.motion

    def if_background(values: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (window.columns, window.rows)
        return cv2.warpAffine(values, camera[:2], size, None, flags, cv2.BORDER_REPLICATE)

    background = move_background(model.background, window, in_frame_terms(camera))
    x, y, width, height = model.window.box
    centre = (x + width / 2, y + height / 2)
    template = match_template(model.template, window, lab, in_frame_terms(own), centre)
    bins, roughness = colour.colour_bins(lab), colour.texture_bins(lightness)

    cues = np.empty((planes_in_all, *window.shape), np.float32)
    # Where the object was.
    for slot, chance in enumerate(
        (carried, mean_mask, placed, if_background(placed), template.probability)
    ):
        cv2.addWeighted(chance, 4, chance, 0, -2, cues[slot])
    np.clip(distance * np.float32(-0.5), -2, 2, out=cues[5])
    # Whose colour and texture a cell has.
    colour.look_up(colour.log_ratios(model.colours), bins, cues[6])
    colour.look_up(model.first_colours, bins, cues[7])
    colour.look_up(colour.log_ratios(model.textures), roughness, cues[8])
    nearby_log_ratios(lab, before, placed, (2, 6), cues[9:11])
    # Whose motion it has, and how well each motion explains it.
    np.log((from_camera + np.float32(0.3)) / (from_own + np.float32(0.3)), out=cues[11])
    np.log(1 + 2 * from_camera, out=cues[12])
    cues[13], cues[14] = mismatch, template.distance
    cues[15] = colour.colour_distance(lab, if_background(before))
    compare_background(background, lab, cues[16:20])
    # What the picture looks like there.
    colour.local_contrast(lab, cues[20:23])
    cues[23] = edges - 1
    # What holds for the frame.
    cues[24] = template.template.original is None
    cues[25], cues[26] = 4 * template.fit - 3, 2 * model.init_uncertainty
    np.multiply(~observation.in_frame, np.float32(-2), out=cues[27])
    return CueStack(
        cues,
        lab,
        background_shift_px,
        from_camera,
        distance,
        mean_mask,
        bins,
        roughness,
        background,
        template,
    )


def update_model(
    model: ObjectModel,
    observation: Observation,
    stack: CueStack,
    probability: FloatMap,
    trusted: bool,
) -> ObjectModel:
    """Position always follows the object; appearance only on trusted frames."""
    window, lab = observation.window, stack.lab
    model = replace(
        model,
        window=window,
        probability=probability,
        mean_mask=cv2.addWeighted(
            stack.mean_mask, 1 - MEAN_MASK_RATE, probability, MEAN_MASK_RATE, 0
        ),
        background=stack.background,
        template=stack.template.template,
        background_shift_px=stack.background_shift_px,
        init_uncertainty=model.init_uncertainty * INIT_UNCERTAINTY_DECAY,
    )
    if not trusted:
        return model
    colours = colour.histograms(
        stack.colour_bins, probability, observation.in_frame, colour.COLOUR_BINS
    )
    textures = colour.histograms(
        stack.texture_bins, probability, observation.in_frame, colour.TEXTURE_BINS
    )
    settling = model.init_uncertainty > SETTLED_BELOW_INIT_UNCERTAINTY
    rate = 0.5 if settling else HISTOGRAM_RATE
    return replace(
        model,
        colours=cv2.addWeighted(model.colours, 1 - rate, colours, rate, 0),
        first_colours=colour.log_ratios(colours) if settling else model.first_colours,
        template=update_template(stack.template, window, lab, probability, settling),
        textures=cv2.addWeighted(model.textures, 1 - rate, textures, rate, 0),
        background=update_background(
            stack.background, lab, np.maximum(probability, ~observation.in_frame)
        ),
    )
