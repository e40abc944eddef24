"""Follows what looks like a lost object but was in view with it, and so cannot be it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from contourflow.algorithms.arrays import Affine, Box
from contourflow.algorithms.geometry.affine import transform_box
from contourflow.algorithms.geometry.boxes import centre_of, covered_fraction, shifted, size_of
from contourflow.algorithms.motion.appearance import Appearance, Template, template_window
from contourflow.algorithms.motion.pso_search import scan
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import portable
from contourflow.algorithms.window import View, recrop


@dataclass(frozen=True, slots=True, kw_only=True)
class LookalikeParams:
    min_match: float = 0.6
    min_own_fraction: float = 0.75  # Of the object's own match, on the frame that showed both.
    max_overlap: float = 0.3  # With the object on that frame.
    reach: float = 0.6  # In sizes, within which a look-alike is found again...
    reach_per_s: float = 3.0  # and more for each second without it.
    max_unseen_s: float = 0.5


LOOKALIKES = LookalikeParams()


@portable
class Lookalikes:
    template: Template
    boxes: tuple[Box, ...]
    unseen_s: tuple[float, ...]

    @staticmethod
    def find(view: View, outline: Outline, scene: View, age_s: float) -> "Lookalikes":
        """`view` shows the object's `outline`, and `scene` that whole frame, `age_s` ago."""
        window = template_window(outline.box)
        everywhere = np.ones(window.shape, bool)
        sample = recrop(view, window).pixels, outline.on(window), everywhere
        template = Appearance.first(window, *sample).template
        found = _matches(template, outline.box, scene)
        apart = [covered_fraction(box, outline.box) < LOOKALIKES.max_overlap for box, _ in found]
        own = max((m for (_, m), far in zip(found, apart, strict=True) if not far), default=1.0)
        boxes = tuple(
            box
            for (box, match), far in zip(found, apart, strict=True)
            if far and match > LOOKALIKES.min_own_fraction * own
        )
        return Lookalikes(template, boxes, (age_s,) * len(boxes))

    def followed(self, own_box: Box, scene: View, camera: Affine, elapsed_s: float) -> "Lookalikes":
        if not self.boxes:
            return self
        found, kept = [box for box, _ in _matches(self.template, own_box, scene)], []
        for before, unseen_s in zip(self.boxes, self.unseen_s, strict=True):
            box, unseen_s = transform_box(camera, before), unseen_s + elapsed_s
            gaps = [math.dist(centre_of(box), centre_of(each)) for each in found]
            reach = (LOOKALIKES.reach + LOOKALIKES.reach_per_s * unseen_s) * size_of(box)
            if gaps and min(gaps) < reach:
                kept.append((found.pop(gaps.index(min(gaps))), 0.0))
            elif unseen_s < LOOKALIKES.max_unseen_s:
                kept.append((box, unseen_s))
        return replace(self, boxes=tuple(b for b, _ in kept), unseen_s=tuple(s for _, s in kept))


def prepare_lookalikes() -> None:
    """Compile the kernels, so that the first loss does not wait for them."""
    template = Appearance.blank().template
    scan(template, View(template.window, np.zeros((*template.window.shape, 3), np.uint8)))


def _matches(template: Template, box: Box, scene: View) -> list[tuple[Box, float]]:
    shifts, matches = scan(template, scene)
    pairs = zip(shifts.tolist(), matches.tolist(), strict=True)
    return [(shifted(box, x, y), match) for (x, y), match in pairs if match > LOOKALIKES.min_match]
