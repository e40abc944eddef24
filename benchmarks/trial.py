"""One method on one sequence: what it scores on each frame, and what it costs."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.peers import PEERS
from contourflow import Tracker
from contourflow.algorithms.arrays import Array, Image
from contourflow.evaluation.metrics import Scores, read_truth, score_masks
from contourflow.io.sources import open_source
from contourflow.pipeline.executors.local import one_thread
from tests.support.auto import box_overlap
from tests.support.camera_shake import shake_offsets, with_shake
from tests.support.datasets import Sequence
from tests.support.occlusions import covered, ellipse_covers, post_covers

OCCLUDERS = {"posts": post_covers, "ellipses": partial(ellipse_covers, hold=8)}


@dataclass(frozen=True, slots=True)
class Conditions:
    from_box: bool = False
    from_click: bool = False
    every: int = 1
    shake_px: int = 0
    occlude: str | None = None
    variant: int = 0
    masks_out: Path | None = None


@dataclass(slots=True)
class Trial:
    """With boxes for truth, J is the overlap of boxes, and frames without the object have none."""

    scores: list[Scores] = field(default_factory=list)
    confidences: list[tuple[float, float]] = field(default_factory=list)  # With that frame's J.
    absences: list[bool] = field(default_factory=list)  # Whether the status showed each one.
    cpu_seconds: Counter[str] = field(default_factory=Counter)
    frames: int = 0


def load(sequence: Sequence, conditions: Conditions) -> list[tuple[Image, Array]]:
    """Each frame with its labels, or its box drawn as a mask."""
    with open_source(str(sequence.source), every=conditions.every) as source:
        images = [frame.image for frame in source.frames()]
    if sequence.masks:
        truths = [read_truth(path) for path in sequence.masks[:: conditions.every]]
    else:
        truths = [_drawn(box, images[0]) for box in sequence.boxes[:: conditions.every]]
    if conditions.variant:
        images, truths = ([_varied(one, conditions.variant) for one in a] for a in (images, truths))
    if conditions.occlude:
        covers = list(OCCLUDERS[conditions.occlude](truth > 0 for truth in truths))
        images = list(covered(images, covers))
        truths = [truth * ~cover for truth, cover in zip(truths, covers, strict=True)]
    if conditions.shake_px:
        offsets = shake_offsets(len(images), conditions.shake_px)
        images, truths = (
            list(with_shake(images, offsets)),
            list(with_shake(truths, offsets, labels=True)),
        )
    return list(zip(images, truths, strict=False))


def _varied(image: Array, variant: int) -> Array:
    """A change that should not matter, and so shows how much of a score is chance."""
    cut_px, mirrored = divmod(variant, 2)
    return image[cut_px:, cut_px:][:, :: -1 if mirrored else 1].copy()


def _drawn(box: Array, image: Image) -> Array:
    mask = np.zeros(image.shape[:2], np.uint8)
    if not np.isnan(box).any():
        cv2.rectangle(mask, np.round(box).astype(int).tolist(), (1,), cv2.FILLED)
    return mask


def _box_of(mask: Array) -> tuple[int, ...]:
    return cv2.boundingRect((mask > 0).view(np.uint8))


def _prompt(mask: Array, kind: str) -> dict[str, object]:
    if kind == "point":
        depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
        return {kind: np.unravel_index(depth.argmax(), depth.shape)[::-1]}
    return {kind: _box_of(mask) if kind == "box" else mask}


def _by_peer(name: str, samples: list[tuple[Image, Array]], trial: Trial) -> Iterator[tuple]:
    cv2.ipp.setUseIPP(True)  # As a user of OpenCV has it.
    follow = PEERS[name](samples[0][0], samples[0][1] > 0)
    for image, _ in samples[1:]:
        began = time.thread_time()
        mask = follow(image)
        trial.cpu_seconds[name] += time.thread_time() - began
        yield mask.view(np.uint8), None, mask.any()


def _by_preset(
    method: str, samples: list[tuple[Image, Array]], start: str, every: int, trial: Trial
) -> Iterator[tuple]:
    preset, *changes = method.split(",")
    tracker = Tracker(preset, dict(change.split("=") for change in changes))
    image, labels = samples[0]
    for label in np.unique(labels)[1:]:
        tracker.add(image, **_prompt(labels == label, start))
    for image, _ in samples[1:]:
        objects = tracker.update(image, elapsed=every)
        trial.cpu_seconds.update(tracker.cpu_seconds)
        found = sum(each.mask * np.uint8(each.id) for each in objects)
        confidence = objects[0].confidence if len(objects) == 1 else None
        yield found, confidence, any(each.status == "tracked" for each in objects)


def run_trial(
    method: str, sequence: Sequence, samples: list[tuple[Image, Array]], conditions: Conditions
) -> Trial:
    """`method` is a peer's name, or a preset's followed by `,key=value` for each setting."""
    trial, boxes, every = Trial(frames=len(samples) - 1), not sequence.masks, conditions.every
    if method in PEERS:
        steps = _by_peer(method, samples, trial)
    else:
        start = "box" if conditions.from_box or boxes else "mask"
        start = "point" if conditions.from_click else start
        steps = _by_preset(method, samples, start, every, trial)
    with one_thread():
        for count, (found, confidence, tracked) in enumerate(steps, 1):
            truth = samples[count][1]
            if conditions.masks_out:
                folder = conditions.masks_out / method / sequence.name
                folder.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(folder / f"{count * every:05}.png"), found)
            if not truth.any():
                trial.absences.append(not tracked)
            if boxes and truth.any():
                trial.scores.append(
                    Scores(box_overlap(_box_of(truth), _box_of(found)), np.nan, np.nan)
                )
            elif not boxes and count * every < len(sequence.masks) - 1:
                trial.scores.append(score_masks(truth > 0, found > 0))
            else:
                continue
            if confidence is not None and truth.any():
                trial.confidences.append((confidence, trial.scores[-1].J))
    return trial
