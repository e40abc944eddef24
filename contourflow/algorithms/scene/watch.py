"""Follows the scene from a view of some frames, and its light from a tiny view of each."""

from dataclasses import field, replace

import numpy as np

from contourflow.algorithms.arrays import Affine, Array, Mask
from contourflow.algorithms.geometry.affine import invert
from contourflow.algorithms.portable import portable
from contourflow.algorithms.scene.lighting import Light, light_has_switched, light_of
from contourflow.algorithms.scene.model import (
    PARAMS,
    FixedScene,
    SceneModel,
    SceneView,
    observe,
    scene_behind,
)
from contourflow.algorithms.scene.regions import EmptyScene
from contourflow.algorithms.scene.subtraction import SceneInput
from contourflow.algorithms.window import View, Window

LIGHT_CELLS = 600


@portable
class SceneWatch:
    model: SceneModel | None = None
    light: Light | None = None
    camera_rate: Array = field(default_factory=lambda: np.zeros((2, 3)))  # Its motion in a second.
    # For how long the view has been fixed and evenly lit. -inf once a look ahead was had for it.
    steady_s: float = 0.0
    # Since the last view of the scene: the time, the motion assumed, and a switch of the light.
    unseen_s: float = 0.0
    assumed: Affine = field(default_factory=lambda: np.eye(3))
    switched: bool = False

    @property
    def wants_look_ahead(self) -> bool:
        """True on one frame for each new background."""
        return self.steady_s > PARAMS.settle_s

    def assuming(
        self, tiny: View, elapsed_s: float, grid: Window
    ) -> tuple["SceneWatch", SceneView]:
        """A frame without a view of the scene, on which the camera is taken to go on as it was."""
        (light, switched), rate = self._light(tiny), self.camera_rate
        motion = np.eye(3) + np.vstack([rate * elapsed_s, np.zeros(3)])
        seen = replace(SceneView.blank(grid), changed=switched)
        if isinstance(self.model, FixedScene):
            found = self.model.found
            masks = found.foreground, found.background, found.known
            seen = SceneView(grid, *masks, fixed=True, changed=switched)
        since = self.unseen_s + elapsed_s, motion @ self.assumed, self.switched or switched
        after = SceneWatch(self.model, light, rate, self.steady_s, *since)
        return after, replace(seen, camera_motion=motion, camera_rate=rate)

    def seeing(
        self,
        tiny: View,
        elapsed_s: float,
        view: View,
        covered: Mask,
        counted: bool = False,
        empty: EmptyScene | None = None,
    ) -> tuple["SceneWatch", SceneView]:
        """Objects lie on the `covered` cells of `view`. `empty` was made for this frame."""
        (light, switched), rate, grid = self._light(tiny), self.camera_rate, view.window
        unseen_s = max(self.unseen_s + elapsed_s, 1e-3)
        frame = SceneInput(view, covered, unseen_s, self.switched or switched, counted)
        model, step = observe(self.model, frame)
        if empty is not None:
            model = scene_behind(empty, frame)
        seen, motion, steady_s = SceneView.blank(grid), np.eye(3), 0.0
        if isinstance(model, FixedScene) and (step or empty):
            found = model.found
            masks = found.foreground, found.background, found.known
            seen = SceneView(grid, *masks, fixed=True, changed=found.relit, regions=found.regions)
            if not found.relit:
                steady_s = -np.inf if empty or self.wants_look_ahead else self.steady_s + unseen_s
        if step and not step.still:
            motion = grid.frame_from_cell @ step.matrix @ grid.cell_from_frame
        measured = (motion - np.eye(3))[:2] / unseen_s
        rate = rate + min(unseen_s / PARAMS.settle_s, 1) * (measured - rate)
        return SceneWatch(model, light, rate, steady_s), replace(
            seen,
            measured=True,
            changed=switched or (seen.changed and not self.switched),
            camera_motion=motion @ invert(self.assumed),
            camera_rate=rate,
        )

    def _light(self, tiny: View) -> tuple[Light, bool]:
        light = light_of(tiny.pixels)
        return light, self.light is not None and light_has_switched(self.light, light)
