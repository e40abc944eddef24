"""A stage of your own, which custom_node.toml puts into the graph.

It gives each object a safety margin, which grows with the fastest speed that the object has had.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from contourflow.algorithms.outline import Outline, signed_distance
from contourflow.algorithms.window import Window
from contourflow.nodes.stage import Ports, Stage

MIN_MARGIN_PX = 6
FRAMES_AHEAD = 2
TopSpeeds = dict[int, float]


class Margin(Stage[TopSpeeds]):
    inputs = ("tracks",)
    outputs = ("tracks",)

    def step(self, state: TopSpeeds | None, inputs: Ports) -> tuple[TopSpeeds, dict[str, Any]]:
        # Memory goes into the state, not into `self`: then the process can be killed at any time.
        speeds, widened = {}, []
        for track in inputs["tracks"]:
            speeds[track.id] = max(float(np.hypot(*track.velocity)), (state or {}).get(track.id, 0))
            margin_px = MIN_MARGIN_PX + FRAMES_AHEAD * speeds[track.id]
            widened.append(replace(track, outline=grow(track.outline, margin_px), whole=None))
        return speeds, {"tracks": tuple(widened)}


def grow(outline: Outline, margin_px: float) -> Outline:
    """An outline is a signed distance on a grid, so growing it is a subtraction."""
    x, y, width, height = outline.box
    room = margin_px + 4
    window = Window.over((x - room, y - room, width + 2 * room, height + 2 * room), cells=128**2)
    distance = signed_distance(outline.on(window) < 0)
    return Outline(window, distance - np.float32(margin_px / window.cell_px))
