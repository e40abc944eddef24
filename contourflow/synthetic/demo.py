"""The scene of `contourflow demo`."""

import cv2
import numpy as np

from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.photographs import photograph
from contourflow.synthetic.scene import Plane, Scene, SensorModel
from contourflow.synthetic.sprites import TEXTURE_SIDE_PX, Actor, Part
from contourflow.synthetic.trajectories import drift, placements, views

FRAMES = 120
JUMP_FRAME = 40
OCCLUDED_FRAMES = range(68, 103)
EXTENT_PX = 170
SPEED_PX = 4.0


def demo_scene(seed: int = 0, size: tuple[int, int] = (640, 400)) -> Scene:
    """A deforming cut-out of a cat under a moving camera. It jumps, then passes behind a post."""
    rng = np.random.default_rng((seed, 2))
    time = np.arange(FRAMES)
    path = np.column_stack([time * SPEED_PX, drift(rng, FRAMES, 8) * 12])
    aim = path * (0.75, 0.3) + drift(rng, FRAMES, 6, 2) * 8 + (120, 0)
    path[JUMP_FRAME:] += (150, rng.choice([-45, 45]))
    zooms = np.exp(drift(rng, FRAMES, 20) * 0.04)
    cameras = views(aim, drift(rng, FRAMES, 10) * 0.02, zooms, size)
    background = cameras @ translation(-260, -400) @ np.diag([1.7, 1.7, 1])

    around = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    waves = sum(rng.uniform(0.03, 0.08) * np.cos(n * around + rng.uniform(0, 7)) for n in (2, 3, 5))
    radius = 0.45 * (1 + waves)
    shape = np.column_stack([radius * np.cos(around), 0.85 * radius * np.sin(around)])
    cat = photograph("chelsea")[:, 90:390]
    fur = cv2.resize(cat, (TEXTURE_SIDE_PX, TEXTURE_SIDE_PX), interpolation=cv2.INTER_AREA)
    body = placements(path, drift(rng, FRAMES, 12) * 0.15, np.full(FRAMES, EXTENT_PX))
    still = np.zeros(FRAMES)
    target = Actor([Part(shape, fur, wobble=0.06)], cameras @ body, time * 0.3, still, label=1)

    middle = path[(OCCLUDED_FRAMES.start + OCCLUDED_FRAMES.stop) // 2]
    plank = np.array([[-0.13, 0.0], [0.13, 0.0], [0.13, 3.0], [-0.13, 3.0]]) - (0, 0.6)
    place = translation(*middle) @ np.diag([EXTENT_PX, EXTENT_PX, 1])
    post = Actor([Part(plank, photograph("brick"))], cameras @ place, still, still)
    sensor = SensorModel(gain=np.exp(drift(rng, FRAMES, 15) * 0.04), shutter=0.2, noise=2.0)
    return Scene(seed, size, [Plane(photograph("rocket"), background)], [target, post], sensor)
