"""The mix of scenes that the nets are trained on."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from contourflow.algorithms.geometry.affine import translation
from contourflow.synthetic.scene import Plane, Scene
from contourflow.synthetic.sprites import Actor
from contourflow.synthetic.trajectories import drift, placements, views
from training.photos import PhotoAssets, cutout_part, recolour
from training.portraits import portrait_scene
from training.synthetic import bodies
from training.synthetic.random_scenes import (
    PLANE_PX,
    Layout,
    activity,
    random_dapple,
    random_scene,
    random_sensor,
    random_shade,
    wander,
)
from training.synthetic.textures import clouds, everyday_colour

SIZE = (480, 320)
CROWD_SIZE = (352, 256)


def training_scene(seed: int, frames: int, assets: PhotoAssets) -> Scene:
    rng = np.random.default_rng((seed, 4))
    kinds = (open_scene, crowd_scene, portrait_scene, photo_scene)
    return kinds[rng.choice(len(kinds), p=[0.7, 0.16, 0.08, 0.06])](seed, frames, assets)


def open_scene(seed: int, frames: int, assets: PhotoAssets) -> Scene:
    """A random scene in which the object may also change its light and size, and raise smoke."""
    rng, scene = np.random.default_rng((seed, 5)), random_scene(seed, frames, SIZE, assets)
    actors = list(scene.actors)
    position = next(n for n, actor in enumerate(actors) if actor.label)
    target = actors[position]
    light = drift(rng, frames, rng.uniform(3, 12)) * rng.choice(
        [0.02, 0.1, 0.3], p=[0.5, 0.35, 0.15]
    )
    zoom = np.exp(drift(rng, frames, 14) * rng.choice([0, 0.35], p=[0.75, 0.25])).clip(0.4, 1.7)
    places = target.places @ placements(np.zeros((frames, 2)), np.zeros(frames), zoom)
    actors[position] = target = replace(target, gain=np.exp(light), places=places)
    if rng.random() < 0.15:
        actors.insert(position + rng.integers(2), _smoke(target, rng))
    if rng.random() < 0.12:
        # A second object that keeps close, and hides the first or is hidden by it.
        offsets = rng.normal(0, (0.6, 0.2)) + drift(rng, frames, 12, 2) * (0.45, 0.12)
        parts = assets.body(rng, partial(assets.texture, rng), 120)
        near = places @ placements(
            offsets, np.zeros(frames), np.full(frames, rng.uniform(0.6, 1.1))
        )
        other = Actor(parts, near, target.gait * rng.uniform(0.7, 1.3), -target.yaw, label=2)
        actors.insert(position + rng.integers(2), other)
    return replace(scene, actors=actors)


def _smoke(source: Actor, rng: np.random.Generator) -> Actor:
    frames, side = len(source.gait), 96
    radius = np.hypot(*(np.indices((side, side)) / side * 2 - 1))
    density = np.clip(0.8 + 0.35 * clouds(rng, (side, side), 24), 0, 1) * np.clip(
        2.5 - 3 * radius, 0, 1
    )
    shade = 1 + 0.08 * clouds(rng, (side, side), 16)[..., None]
    colour = np.clip((everyday_colour(rng) * 0.4 + rng.uniform(60, 150)) * shade, 0, 255)
    part = cutout_part(colour.astype(np.uint8), (density * 255).astype(np.uint8), rng, side, 0.08)
    offsets = rng.normal((0, 0.3), (0.5, 0.15)) + drift(rng, frames, 8, 2) * 0.15
    sizes = np.exp(drift(rng, frames, 10) * 0.3) * rng.uniform(0.7, 1.4)
    places = source.places @ placements(offsets, drift(rng, frames, 10) * 0.5, sizes)
    time = np.arange(frames)
    return Actor([part], places, time * 0.3, time * 0.1, 0, rng.uniform(0.4, 0.7), False)


def crowd_scene(seed: int, frames: int, assets: PhotoAssets) -> Scene:
    """Similar objects, each with an id, that meet, walk together and stop under a fixed camera."""
    rng, size = np.random.default_rng((seed, 6)), CROWD_SIZE
    extent_px = float(np.exp(rng.uniform(np.log(28), np.log(140))))
    speed_px = extent_px * float(np.exp(rng.uniform(np.log(0.008), np.log(0.07))))
    shake = drift(rng, frames, 1, 2) * rng.choice([0, 0.5], p=[0.85, 0.15])
    cameras = views(shake, np.zeros(frames), np.ones(frames), size)
    places = cameras @ translation(*np.divide(PLANE_PX, -2))
    plane = Plane(assets.background(rng, PLANE_PX, 0.55), places)
    if rng.random() < 0.15:
        plane = replace(plane, video=assets.video(rng, frames, PLANE_PX))
    layout = Layout(
        rng, assets, frames, extent_px, speed_px, np.zeros((frames, 2)), cameras, [plane.texture]
    )
    palette = [
        cv2.convertScaleAbs(layout.paint(0.25), alpha=rng.uniform(0.25, 1))
        for _ in range(rng.integers(2, 8))
    ]

    def paint() -> np.ndarray:
        return palette[rng.integers(len(palette))]

    kind = rng.choice([bodies.walker, bodies.vehicle, None], p=[0.6, 0.1, 0.3])
    actors, path, parts = [], None, None
    for label in range(1, rng.integers(3, 8)):
        if path is None or rng.random() < 0.7:
            active, meeting = activity(rng, frames), rng.integers(frames)
            path = wander(rng, active, speed_px * rng.uniform(0.6, 1.4))
            path = path - path[meeting] + rng.normal(0, (0.6, 0.3)) * extent_px
        else:
            path = (
                path + (rng.normal(0, (0.4, 0.15)) + drift(rng, frames, 12, 2) * 0.12) * extent_px
            )
        if parts is None or rng.random() < 0.85:
            parts = kind(rng, paint) if kind else assets.body(rng, paint, extent_px)
        actor = layout.actor(parts, path, extent_px * rng.uniform(0.8, 1.1), active)
        upright = placements(
            path, np.zeros(frames), extent_px * np.exp(path[:, 1] / 400), rng.random() < 0.5
        )
        actors.append(replace(actor, label=label, places=cameras @ upright))
    actors.sort(key=lambda actor: actor.places[:, 1, 2].mean())
    if rng.random() < 0.4:
        actors.append(layout.static(bodies.pole(rng, paint), 0, 0.6, 0))
    sensor = random_sensor(rng, frames)
    return Scene(seed, size, [plane], actors, sensor, random_shade(rng, False), random_dapple(rng))


def photo_scene(seed: int, frames: int, assets: PhotoAssets) -> Scene:
    """An object that stays in its own photograph, so that only its real edge outlines it."""
    rng = np.random.default_rng((seed, 7))
    cutout, wobble = assets.cutout(rng), rng.choice([0, 1])
    x, y, width, height = cutout.box
    zoom = min(rng.uniform(70, 280) / max(width, height), 1.6)
    photo, mask = (
        cv2.resize(each, None, None, zoom, zoom, cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
        for each in (recolour(cutout.photo, rng), cutout.mask * np.uint8(255))
    )
    aim = np.array([x + width / 2, y + height / 2]) * zoom + drift(rng, frames, 8, 2) * 25 * wobble
    zooms = np.exp(drift(rng, frames, 15) * 0.15 * wobble)
    cameras = views(aim, drift(rng, frames, 15) * 0.12 * wobble, zooms, SIZE)
    part = cutout_part(photo, mask, rng, 1, rng.uniform(0, 2))
    places = cameras @ translation(*(np.subtract(mask.shape[::-1], 1) / 2))
    actor = Actor(
        [part], places, np.arange(frames) * rng.uniform(0, 0.2), np.zeros(frames), label=1
    )
    return Scene(seed, SIZE, [Plane(photo, cameras)], [actor], random_sensor(rng, frames))
