"""Runs methods on clips, and judges a claim by the outcome."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from skimage.draw import polygon2mask

from benchmarks.papers.footage import Clip
from contourflow import Tracker
from contourflow.algorithms.arrays import Array, Mask
from contourflow.evaluation.metrics import common_area_rate, region_overlap
from contourflow.results import TrackedObject

# Differences in mean J below this come and go with the seed.
MIN_LEAD = 0.005


@dataclass(frozen=True, eq=False)
class Method:
    preset: str
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Curves:
    """A value for each frame after the first: the mean over the clip's objects."""

    J: Array
    AR: Array


@dataclass(frozen=True, eq=False)
class Finding:
    """One row of the results. The first of `figures` is the paper's own method."""

    claim: str
    footage: str
    measure: str
    figures: dict[str, float]
    reproduced: bool
    curves: dict[str, dict[str, Curves]] = field(default_factory=dict)  # By clip, then method.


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


def run_all(clips: Iterable[Clip], methods: Mapping[str, Method]) -> dict[str, dict[str, Curves]]:
    return {clip.name: {name: follow(clip, m) for name, m in methods.items()} for clip in clips}


def judge(
    claim: str,
    footage: str,
    curves: dict[str, dict[str, Curves]],
    methods: Collection[str],
    lead: float = MIN_LEAD,
) -> list[Finding]:
    """The claim holds if the first method's mean J is `lead` above every other's.

    Without clips, as when no data was named, there is no finding.
    """
    if not curves:
        return []
    shown = {clip: {name: each[name] for name in methods} for clip, each in curves.items()}
    figures = {
        name: float(np.mean([each[name].J.mean() for each in shown.values()])) for name in methods
    }
    own, *rivals = figures.values()
    return [Finding(claim, footage, "mean J", figures, own - max(rivals) >= lead, shown)]


def compare(
    claim: str, footage: str, clips: Iterable[Clip], methods: Mapping[str, Method]
) -> list[Finding]:
    return judge(claim, footage, run_all(clips, methods), methods)
