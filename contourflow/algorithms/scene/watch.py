"""Follows the scene from a view of some frames, and its light from a tiny view of each."""

from dataclasses import field, replace

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Mask
from contourflow.algorithms.geometry.affine import invert
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.lighting import (
    Light,
    brightness_and_saturation,
    light_has_switched,
)
from contourflow.algorithms.scene.model import (
    FixedScene,
    SceneModel,
    SceneView,
    observe,
)
from contourflow.algorithms.window import View, Window

LIGHT_CELLS = 600
CAMERA_MEMORY_S = 0.2


@portable
class SceneWatch:
    model: SceneModel | None = None
    light: Light | None = None
    camera_rate: Array = field(default_factory=lambda: np.zeros((2, 3)))  # Its motion in a second.
    # Since the last view of the scene: the time, the motion assumed, and a switch of the light.
    unseen_s: float = 0.0
    assumed: Affine = field(default_factory=lambda: np.eye(3))
    switched: bool = False

    def assuming(
        self, tiny: View, elapsed_s: float, grid: Window
    ) -> tuple["SceneWatch", SceneView]:
        """A frame without a view of the scene, on which the camera is taken to go on as it was."""
        (light, switched), rate = self._light(tiny), self.camera_rate
        motion = np.eye(3) + np.vstack([rate * elapsed_s, np.zeros(3)])
        seen = replace(SceneView.blank(grid, switched), camera_motion=motion, camera_rate=rate)
        if isinstance(self.model, FixedScene):
            seen = replace(seen, fixed=True, background=self.model.found.background)
        since = self.unseen_s + elapsed_s, motion @ self.assumed, self.switched or switched
        return SceneWatch(self.model, light, rate, *since), seen

    def seeing(
        self, tiny: View, elapsed_s: float, view: View, covered: Mask
    ) -> tuple["SceneWatch", SceneView]:
        """Objects lie on the `covered` cells of `view`."""
        (light, switched), rate = self._light(tiny), self.camera_rate
        unseen_s = self.unseen_s + elapsed_s
        model, seen = observe(self.model, view, covered, unseen_s, self.switched or switched)
        if unseen_s:
            measured = (seen.camera_motion - np.eye(3))[:2] / unseen_s
            rate = rate + min(unseen_s / CAMERA_MEMORY_S, 1) * (measured - rate)
        return SceneWatch(model, light, rate), replace(
            seen,
            measured=True,
            changed=switched or (seen.changed and not self.switched),
            camera_motion=seen.camera_motion @ invert(self.assumed),
            camera_rate=rate,
        )

    def _light(self, tiny: View) -> tuple[Light, bool]:
        light = brightness_and_saturation(tiny.pixels)
        return light, self.light is not None and light_has_switched(self.light, light)
