"""Hu et al., sections VIII-A and VIII-E: starts from optical flow, and abrupt motion."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.papers.footage import Footage
from benchmarks.papers.trials import Finding, run_all
from contourflow.settings import make_settings
from tests.support import paper_scenes as scenes
from tests.support.auto import box_overlaps, follow_regions
from tests.support.camera_shake import shake_offsets, with_shake
from tests.support.paper_scenes import Clip
from tests.support.paper_trials import Method

ABRUPT = "PSO holds an object through abrupt motion"
SPARSE = "PSO tracks a video cut to every tenth frame"
STARTS = "Flow starts tracking under a moving camera"
METHODS = {
    name: Method("hu2013", {"motion.search": search})
    for name, search in (("PSO", "pso"), ("particle filter", "particle-filter"), ("none", "none"))
}
# Footage that the papers' colour model can follow at the full rate, so that motion is the test.
FOLLOWABLE = ("hike", "lucia", "rollerblade", "tennis", "horsejump-low", "swing", "car-turn")
SHAKEN_FRAMES = 40
MIN_LEAD = 0.05  # In the fraction of frames held.
MIN_STARTED = 2 / 3


def shaken(clip: Clip) -> Clip:
    offsets = shake_offsets(SHAKEN_FRAMES)
    objects = [
        [mask > 0 for mask in with_shake((m.view(np.uint8) for m in masks), offsets, labels=True)]
        for masks in clip.objects
    ]
    return replace(clip, images=list(with_shake(clip.images, offsets)), objects=objects)


def held(claim: str, footage: str, clips: Iterable[Clip]) -> Iterator[Finding]:
    if curves := run_all(clips, METHODS):
        figures = {
            name: float(np.concatenate([each[name].J > 0.5 for each in curves.values()]).mean())
            for name in METHODS
        }
        own, *rivals = figures.values()
        reproduced = own - max(rivals) >= MIN_LEAD
        yield Finding(
            claim, footage, "fraction of frames with J > 0.5", figures, reproduced, curves
        )


def started(footage: str, clips: Iterable[Clip]) -> Iterator[Finding]:
    found = [
        max(box_overlaps(first, clip.objects[0][0]), default=0) > 0.5
        for clip in clips
        for first in [next(follow_regions(clip.images, make_settings("hu2013")))]
    ]
    if found:
        fraction = float(np.mean(found))
        measure = "fraction of clips with a box overlap above 0.5"
        yield Finding(STARTS, footage, measure, {"flow": fraction}, fraction >= MIN_STARTED)


def findings(footage: Footage) -> Iterator[Finding]:
    walkers = [scenes.walker(seed) for seed in footage.seeds]
    tenth = slice(None, None, 10)
    yield from held(ABRUPT, "generated walkers, shaken", map(shaken, walkers))
    yield from held(ABRUPT, "real, shaken", map(shaken, footage.clips(FOLLOWABLE)))
    yield from held(SPARSE, "generated walkers", (clip.part(tenth) for clip in walkers))
    yield from held(SPARSE, "real", (clip.part(tenth) for clip in footage.clips(FOLLOWABLE)))
    yield from started("generated walkers", walkers)
    yield from started("real", replace(footage, max_frames=2).clips())
