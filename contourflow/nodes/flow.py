"""Proposes regions that move, from which objects start."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image
from contourflow.algorithms.papers.hu2013.motion_regions import RectangleFinder
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.grid import scene_window
from contourflow.algorithms.scene.lighting import SAMPLE, light_has_switched, light_of
from contourflow.algorithms.scene.motion_finder import MotionFinder
from contourflow.algorithms.scene.regions import Region
from contourflow.algorithms.scene.residual_flow import ResidualFlowFinder
from contourflow.nodes.stage import NOTE, Cut, Ports, Stage

FINDERS: dict[str, type[MotionFinder]] = {
    "residual": ResidualFlowFinder,
    "rectangles": RectangleFinder,
}

EVERY_S = 0.15


@portable
class FlowState:
    last: Image | None = None
    waited_s: float | None = None  # Since flow last ran; None if it never has.


class FlowStage(Stage[FlowState]):
    """Regions that move against the background, or None on a frame on which it did not look.

    While the camera is `fixed` it rests and gives none, as the foreground shows them.
    """

    optional_inputs = ("fixed",)
    outputs = ("regions",)

    @cached_property
    def finder(self) -> MotionFinder:
        return FINDERS[self.settings.auto.finder]()

    def prepare(self) -> None:
        blank = np.zeros(scene_window((1, 1)).shape, np.uint8)
        self.finder.find(blank, blank)

    def shortcut(self, note: Any, inputs: Ports) -> dict[str, Any] | None:
        return {"regions": ()} if self._rests(inputs) else None

    def cuts(self, inputs: Ports) -> dict[str, Cut]:
        window = scene_window(inputs["tick"].size)
        return {"now": Cut(window), "next": Cut(window, "following")}

    def step(self, state: FlowState | None, inputs: Ports) -> tuple[FlowState, dict[str, Any]]:
        tick, views = inputs["tick"], inputs["views"]
        if tick.restored is not None or self._rests(inputs):
            return FlowState(waited_s=0.0), {"regions": (), NOTE: True}
        state = state or FlowState()
        now = views["now"].pixels
        other = views["next"].pixels if "next" in views else state.last
        waited_s = None if state.waited_s is None else state.waited_s + tick.elapsed_s
        due = waited_s is None or waited_s >= EVERY_S
        if other is None or not due or _light_differs(now, other):
            return FlowState(now, waited_s), {"regions": None}
        found = self.finder.find(_grey(now), _grey(other), self.settings.auto.background)
        regions = tuple(Region.of_mask(views["now"].window, each.inside) for each in found)
        return FlowState(now, 0.0), {"regions": regions}

    def _rests(self, inputs: Ports) -> bool:
        return self.settings.auto.background and bool(inputs.get("fixed"))


def _light_differs(one: Image, other: Image) -> bool:
    """Flow between such frames means nothing."""
    return light_has_switched(light_of(one[SAMPLE]), light_of(other[SAMPLE]))


def _grey(pixels: Image) -> Image:
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
