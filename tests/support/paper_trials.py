"""Tracks a clip by one of the papers' methods, and prepares clips for the shape priors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from skimage.draw import polygon2mask

from contourflow import Tracker
from contourflow.algorithms.arrays import Array, Mask
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.shape.model_file import encode_shape_model
from contourflow.algorithms.shape.training import train
from contourflow.evaluation.metrics import common_area_rate, region_overlap
from contourflow.results import TrackedObject
from tests.support.occlusions import covered, ellipse_covers, with_salt_and_pepper
from tests.support.paper_scenes import Clip


@dataclass(frozen=True, eq=False)
class Method:
    preset: str
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Curves:
    """A value for each frame after the first: the mean over the clip's objects."""

    J: Array
    AR: Array


def _enclosed(found: TrackedObject) -> Mask:
    """Within its contours. Unlike masks, whole contours may overlap."""
    inside = np.zeros_like(found.mask)
    for contour in found.contours or []:
        inside ^= polygon2mask(inside.shape, contour[:, ::-1] - 0.5)
    return inside


def follow(clip: Clip, method: Method) -> Curves:
    """Track from the first frame's true masks."""
    shapes = {"shape.model": str(clip.shapes)} if clip.shapes else {}
    tracker = Tracker(method.preset, {**shapes, **method.settings})
    for masks in clip.objects:
        tracker.add(clip.images[0], mask=masks[0])
    rows = []
    for index, image in enumerate(clip.images[1:], 1):
        found = tracker.update(image, elapsed=clip.elapsed)
        shown = [_enclosed(each) if len(found) > 1 else each.mask for each in found]
        pairs = list(zip([masks[index] for masks in clip.objects], shown, strict=True))
        rows.append(np.mean([(region_overlap(*p), common_area_rate(*p)) for p in pairs], axis=0))
    return Curves(*np.array(rows).T)


def with_prior(prior: str, preset: str = "hu2013", **shape: object) -> Method:
    return Method(preset, {"shape": {"prior": prior, "output": "whole", **shape}})


def trained(clip: Clip, scratch: Path, frames: int | None = None) -> Clip:
    """The rest of the clip, with a model of its first `frames`, or of its first half."""
    frames = frames or len(clip.images) // 2
    model = train([Outline.of_mask(mask) for mask in clip.objects[0][:frames] if mask.any()])
    path = scratch / f"{clip.name}.shapes"
    path.write_bytes(encode_shape_model(model))
    return replace(clip.part(slice(frames, None)), shapes=path)


def under_ellipses(clip: Clip) -> Clip:
    return replace(clip, images=list(covered(clip.images, ellipse_covers(clip.objects[0]))))


def under_noise(clip: Clip, first: int = 0) -> Clip:
    """With salt-and-pepper noise from frame `first` on."""
    return replace(clip, images=[*clip.images[:first], *with_salt_and_pepper(clip.images[first:])])
