"""The model of an object, and the cues that it gives on a new frame."""

from dataclasses import dataclass, replace
from enum import IntEnum

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap, Image
from contourflow.algorithms.geometry.affine import invert
from contourflow.algorithms.jit import jit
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
from contourflow.algorithms.segmentation.cues.colour import COLOUR_BINS, RATE, histograms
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
    expected_area_px2,
    make_template,
    match_template,
    update_template,
)
from contourflow.algorithms.window import Window, warp


class Cue(IntEnum):
    """The first channel of each cue."""

    MASK, MEAN_MASK, LOGITS, MEAN_MOTION = range(4)  # Carried along the flow.
    PREDICTED_MASK, TEMPLATE_MASK, TEMPLATE_ERROR = range(4, 7)
    MOTION_RATIO, RESIDUAL_FLOW, FLOW_ERROR = range(7, 10)
    COLOUR, FIRST_COLOUR, AFFINITY = range(10, 13)
    BACKGROUND, CONTRAST, EDGES, LIGHTNESS = 14, 18, 21, 22
    FIRST_TEMPLATE, TEMPLATE_FIT, GROWTH, INIT_UNCERTAINTY, OUT_OF_FRAME = range(23, 28)


CUE_COUNT = max(Cue) + 1
MAX_LOGIT = 6.0
INIT_UNCERTAINTY_DECAY = 0.93
BACKGROUND_GAP_CELLS = 21
PROMPT_MEAN_MASK = 0.5  # Within the box or polygon of a start.
# Motion corrects a guessed outline within a few frames; until then nothing is kept for good.
SETTLED_BELOW_INIT_UNCERTAINTY = 0.7


@portable
class ObjectModel:
    window: Window
    # Per cell: the probability of the object on the latest frame, its running mean, its logit
    # above the least, and the running mean of the motion ratio.
    history: FloatMap
    colours: FloatMap  # Running histograms.
    first_colours: FloatMap  # Log ratios on the first frame.
    background: LocalBackground
    template: ReferenceTemplate
    background_shift_px: Array  # The background's last step, reversed, relative to the object.
    init_uncertainty: float  # 1 after a start from a guessed outline, fading to 0.


@dataclass(frozen=True, slots=True, eq=False)
class CueStack:
    """The cues of one frame, with the intermediate results that the model update needs."""

    cues: FloatMap
    lab: Image
    image: Image  # The same, with a fourth channel.
    background_shift_px: Array
    mean_mask: FloatMap
    colour_bins: Array
    background: LocalBackground
    template: TemplateMatch


def probability_of(logits: FloatMap) -> FloatMap:
    # Sharpened, or uncertain cells would spread a little further on every frame.
    return 0.5 + 0.5 * np.tanh(logits)


def lab_on_grid(pixels: Image, window: Window) -> Image:
    if pixels.shape[:2] != window.shape:
        pixels = cv2.resize(pixels, (window.columns, window.rows), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2Lab)


def _history(
    probability: FloatMap, mean_mask: FloatMap, logits: FloatMap, mean_motion: FloatMap
) -> FloatMap:
    """Logits count from the least, so that the zeros beyond a window mean background."""
    return cv2.merge([probability, mean_mask, logits + MAX_LOGIT, mean_motion])


@jit
def _unpack(history: FloatMap, cues: FloatMap, mask: FloatMap, either: FloatMap) -> None:
    two, four, flat = np.float32(2), np.float32(4), history.ravel()
    for n in range(len(mask)):
        mask[n], either[n] = flat[4 * n], max(flat[4 * n], flat[4 * n + 1])
        cues[0, n] = four * flat[4 * n] - two
        cues[1, n] = four * flat[4 * n + 1] - two
        cues[2, n] = np.float32(2 / MAX_LOGIT) * flat[4 * n + 2] - two
        cues[3, n] = np.float32(1 - RATE) * flat[4 * n + 3]


def initial_model(observation: Observation) -> ObjectModel:
    lab, in_frame = lab_on_grid(observation.pixels, observation.window), observation.in_frame
    probability = np.clip(0.5 - observation.predicted, 0, 1)
    colours = histograms(colour.colour_bins(lab), probability, in_frame, COLOUR_BINS)
    hidden = np.maximum(probability, ~in_frame)
    mean_mask = probability
    # A guess is less sure, most of all near its contour.
    logits = np.clip(
        observation.predicted * (-0.6 if observation.guessed else -6), -MAX_LOGIT, MAX_LOGIT
    )
    if observation.restored is not None:
        logits[observation.restored > 1] = -MAX_LOGIT
        mean_mask = np.maximum(
            mean_mask, np.clip(0.5 - observation.restored, 0, 1) * np.float32(PROMPT_MEAN_MASK)
        )
    return ObjectModel(
        window=observation.window,
        history=_history(probability, mean_mask, logits, np.zeros_like(logits)),
        colours=colours,
        first_colours=colour.log_ratios(colours),
        background=update_background(
            blank_background(observation.window), colour.with_mask(lab), hidden
        ),
        template=make_template(observation.window, lab, probability),
        background_shift_px=np.zeros(2),
        init_uncertainty=float(observation.guessed),
    )


def compute_cues(model: ObjectModel, observation: Observation) -> CueStack:
    window, in_frame = observation.window, observation.in_frame
    lab, before = lab_on_grid(observation.pixels, window), lab_on_grid(observation.before, window)
    history = warp(model.history, model.window, window, observation.motion, fill=0.0)
    placed = cv2.extractChannel(history, 0)
    image = colour.with_mask(lab)
    cues = np.empty((CUE_COUNT, *window.shape), np.float32)

    lightness = cv2.extractChannel(lab, 0)
    # Fast background is out of the flow's reach, unless it starts from the last frame's speed.
    shift = (model.background_shift_px / window.cell_px).astype(np.float32)
    guess = cv2.merge([(1 - placed) * step for step in shift])
    flow = dense_flow(lightness, cv2.extractChannel(before, 0), fine=True, guess=guess)
    history, matched = warp_by_flow(flow, history, colour.with_mask(before))
    edges, mismatch = colour.edge_strength(image), colour.compare(image, matched)[1]
    own_weights, either = np.empty((2, *window.shape), np.float32)
    _unpack(
        history.reshape(-1, 4), cues.reshape(CUE_COUNT, -1), own_weights.ravel(), either.ravel()
    )
    # Flow means most where there is texture, and where it found a match.
    reliable = np.minimum(edges, 1.5) * np.exp(-mismatch) * in_frame
    own = fit_affine(flow, reliable * own_weights)
    # Parts of the object that the outline has missed lie near it, and must not count as background.
    near = cv2.blur(either, (BACKGROUND_GAP_CELLS, BACKGROUND_GAP_CELLS))
    camera = fit_affine(flow, reliable * np.maximum(1 - 5 * near, 0.02), shift)
    middle = (window.columns / 2, window.rows / 2, 1)
    reach = min(window.shape) / 3
    shift_px = np.clip(((camera - own) @ middle)[:2], -reach, reach) * window.cell_px
    from_own, from_camera = residual(flow, own), residual(flow, camera)

    def in_frame_terms(back: Affine) -> Affine:
        return window.frame_from_cell @ invert(back) @ window.cell_from_frame @ observation.motion

    background = move_background(model.background, window, in_frame_terms(camera))
    x, y, width, height = model.window.box
    centre = (x + width / 2, y + height / 2)
    template = match_template(model.template, window, image, in_frame_terms(own), centre)
    bins = colour.colour_bins(lab)

    cues[Cue.TEMPLATE_MASK] = 4 * template.probability - 2
    cues[Cue.PREDICTED_MASK] = 4 * placed - 2
    colour.look_up(colour.log_ratios(model.colours), bins, cues[Cue.COLOUR])
    colour.look_up(model.first_colours, bins, cues[Cue.FIRST_COLOUR])
    nearby_log_ratios(lab, before, placed, (2, 6), cues[Cue.AFFINITY :][:2])
    np.log((from_camera + 0.3) / (from_own + 0.3), out=cues[Cue.MOTION_RATIO])
    cues[Cue.MEAN_MOTION] += 2 * RATE * cues[Cue.MOTION_RATIO]
    area_px2 = cv2.sumElems(model.history)[0] * model.window.cell_px**2
    cues[Cue.GROWTH] = np.clip(
        np.log2((area_px2 + 1) / (expected_area_px2(template.template) + 1)), -3, 3
    )
    cues[Cue.LIGHTNESS] = lightness * np.float32(1 / 64) - 2
    np.log(1 + 2 * from_camera, out=cues[Cue.RESIDUAL_FLOW])
    cues[Cue.FLOW_ERROR], cues[Cue.TEMPLATE_ERROR] = mismatch, template.distance
    compare_background(background, image, cues[Cue.BACKGROUND :][:4])
    colour.local_contrast(lab, cues[Cue.CONTRAST :][:3])
    cues[Cue.EDGES] = edges - 1
    cues[Cue.FIRST_TEMPLATE] = template.template.is_first
    cues[Cue.TEMPLATE_FIT] = 4 * template.fit - 3
    cues[Cue.INIT_UNCERTAINTY] = 2 * model.init_uncertainty
    np.multiply(~in_frame, np.float32(-2), out=cues[Cue.OUT_OF_FRAME])
    return CueStack(cues, lab, image, shift_px, history[..., 1], bins, background, template)


def with_logits(model: ObjectModel, logits: FloatMap) -> ObjectModel:
    """The model, as if these had been the logits on all the latest frames."""
    logits = np.clip(logits, -MAX_LOGIT, MAX_LOGIT)
    probability, motion = probability_of(logits), cv2.extractChannel(model.history, 3)
    return replace(model, history=_history(probability, probability, logits, motion))


def update_model(
    model: ObjectModel,
    observation: Observation,
    stack: CueStack,
    logits: FloatMap,
    trusted: bool,
) -> ObjectModel:
    """Position always follows the object; appearance only on trusted frames."""
    window, in_frame, lab = observation.window, observation.in_frame, stack.lab
    logits = np.clip(logits, -MAX_LOGIT, MAX_LOGIT)
    probability = probability_of(logits)
    mean_mask = (1 - RATE) * stack.mean_mask + RATE * probability
    model = replace(
        model,
        window=window,
        history=_history(probability, mean_mask, logits, stack.cues[Cue.MEAN_MOTION]),
        background=stack.background,
        template=stack.template.template,
        background_shift_px=stack.background_shift_px,
        init_uncertainty=model.init_uncertainty * INIT_UNCERTAINTY_DECAY,
    )
    if not trusted:
        return model
    colours = histograms(stack.colour_bins, probability, in_frame, COLOUR_BINS)
    settling = model.init_uncertainty > SETTLED_BELOW_INIT_UNCERTAINTY
    rate = 0.5 if settling else RATE
    return replace(
        model,
        colours=cv2.addWeighted(model.colours, 1 - rate, colours, rate, 0),
        first_colours=colour.log_ratios(colours) if settling else model.first_colours,
        template=update_template(stack.template, window, lab, probability, settling),
        background=update_background(
            stack.background, stack.image, np.maximum(probability, ~in_frame)
        ),
    )
