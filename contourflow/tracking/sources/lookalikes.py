"""Measurements of what looks like an object but is in view with it, and so cannot be it."""

import numpy as np

from contourflow.algorithms.geometry.boxes import covered_fraction, shifted
from contourflow.algorithms.motion.appearance import Appearance, template_window
from contourflow.algorithms.motion.pso_search import scan
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import View, recrop
from contourflow.tracking.colours import colours_in
from contourflow.tracking.life_cycle.population import Population
from contourflow.tracking.measurement import Measurement

MIN_MATCH = 0.6
MAX_OVERLAP = 0.3


def prepare_lookalikes() -> None:
    """Compile the kernels, so that no frame waits for them."""
    template = Appearance.blank().template
    scan(template, View(template.window, np.zeros((*template.window.shape, 3), np.uint8)))


def lookalike_measurements(
    life: Population, view: View, outline: Outline, scene: View
) -> list[Measurement]:
    """`view` shows the object's `outline` on an earlier frame, and `scene` all of this one."""
    window = template_window(outline.box)
    sample = recrop(view, window).pixels, outline.on(window), np.ones(window.shape, bool)
    shifts, matches = scan(Appearance.first(window, *sample).template, scene)
    boxes = [shifted(outline.box, x, y) for x, y in shifts[matches > MIN_MATCH].tolist()]
    known = [life.targets[n].box for n in life.in_view]
    return [
        Measurement(
            source="lookalike", index=life.tick.index, box=box, colours=colours_in(scene, box)
        )
        for box in boxes
        if all(covered_fraction(box, other) < MAX_OVERLAP for other in known)
    ]
