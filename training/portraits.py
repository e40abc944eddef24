"""Scenes in which the object is one part of something larger, as a face is."""

from dataclasses import replace

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image
from contourflow.synthetic.scene import Scene
from contourflow.synthetic.sprites import TEXTURE_SIDE_PX, Actor, Part
from contourflow.synthetic.trajectories import drift, placements
from training.synthetic.assets import Assets
from training.synthetic.bodies import oval
from training.synthetic.random_scenes import random_scene
from training.synthetic.textures import everyday_colour, surface


def portrait_scene(seed: int, frames: int, assets: Assets) -> Scene:
    """The object's edge may be invisible: then only the first outline says where it ends."""
    scene = random_scene(seed, frames, assets=assets)
    rng = np.random.default_rng((seed, 3))
    position = next(n for n, actor in enumerate(scene.actors) if actor.label)
    target = scene.actors[position]

    def paint(busy: float) -> Image:
        return surface(rng, (TEXTURE_SIDE_PX,) * 2, everyday_colour(rng), busy)

    skin = assets.texture(rng)
    a, b = rng.uniform(0.25, 0.5, 2)
    features = [
        Part(
            oval(rng, rng.uniform(0.03, 0.1, 2), 0.2), cv2.convertScaleAbs(skin, alpha=0.4), (x, y)
        )
        for x, y in rng.uniform(-0.5, 0.5, (rng.integers(5), 2)) * (a, b)
    ]
    head = [Part(oval(rng, (a, b), 0.08, rng.uniform(2, 5)), skin), *features]
    trunk = oval(rng, rng.uniform(0.5, 1, 2), 0.2, 3)
    rest = [Part(trunk + np.array([0, b + 0.5]), paint(0.4), swing=rng.uniform(0, 0.3))]
    if rng.random() < 0.7:
        around = oval(rng, (a * rng.uniform(1, 1.5), b * rng.uniform(1, 1.4)), 0.2)
        rest.append(
            Part(around + rng.normal(0, 0.1, 2), skin if rng.random() < 0.5 else paint(0.2))
        )
    if rng.random() < 0.4:
        rest.append(Part(oval(rng, (a * 0.5, b), 0.1, 4), skin, (0, b)))
    actors = list(scene.actors)
    actors[position : position + 1] = (
        replace(target, parts=rest, label=0),
        replace(target, parts=head),
    )

    if rng.random() < 0.4:
        # Something is held in front of it for a while, and taken away.
        near = np.exp(-(np.linspace(-2, 2, frames) ** 4))[:, None]
        way = np.array([np.cos(angle := rng.uniform(0, 7)), np.sin(angle)])
        offsets = way * (1.5 - near * rng.uniform(0.7, 1.4)) + drift(rng, frames, 4, 2) * 0.03
        places = target.places @ placements(offsets, np.zeros(frames), np.ones(frames))
        card = Part(oval(rng, (0.5, 0.55), 0.02, 9), paint(0.7))
        actors.append(Actor([card], places, np.zeros(frames), np.zeros(frames)))
    return replace(scene, actors=actors)
