"""Random scenes that span what real footage does to a tracker."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.geometry.affine import translation
from contourflow.synthetic.scene import Plane, Scene, SensorModel, Shade
from contourflow.synthetic.sprites import TEXTURE_SIDE_PX, Actor, Part
from contourflow.synthetic.trajectories import drift, placements, views
from training.synthetic import bodies
from training.synthetic.assets import Assets
from training.synthetic.textures import clouds, everyday_colour, surface

PLANE_PX = (512, 384)


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """What the actors of one scene share."""

    rng: np.random.Generator
    assets: Assets
    frames: int
    extent_px: float  # Of the tracked object.
    speed_px: float
    path: Array  # Of the tracked object, in the world.
    cameras: Array
    backgrounds: list[Image]

    def paint(self, camouflage: float) -> Image:
        rng, side = self.rng, TEXTURE_SIDE_PX
        if rng.random() >= camouflage:
            return self.assets.texture(rng)
        background = self.backgrounds[rng.integers(len(self.backgrounds))]
        x, y = rng.integers(0, np.subtract(PLANE_PX, side))
        piece = background[y : y + side, x : x + side]
        if rng.random() < 0.25:
            return cv2.convertScaleAbs(piece, alpha=rng.uniform(0.7, 1.3))
        colour = piece.mean(axis=(0, 1)) * rng.uniform(0.65, 1.3) + rng.normal(0, 5, 3)
        return surface(rng, (side, side), np.clip(colour, 5, 250), busy=0.15)

    def actor(self, parts: list[Part], path: Array, extent_px: float, active: Array) -> Actor:
        rng, frames = self.rng, self.frames
        time = np.cumsum(active)
        pick = np.round(time).astype(int).clip(0, frames - 1)
        tumble = rng.choice([0.03, 0.15, 0.7], p=[0.55, 0.3, 0.15])
        growth = np.exp(time * rng.normal(0, rng.choice([0.003, 0.016], p=[0.65, 0.35])))
        angles = drift(rng, frames, 7)[pick] * tumble
        local = placements(path, angles, extent_px * growth.clip(0.4, 2), rng.random() < 0.5)
        gait = time * rng.uniform(0.1, 0.55) + rng.uniform(0, 7)
        yaw = time * rng.normal(0, rng.choice([0.008, 0.06], p=[0.55, 0.45]))
        return Actor(parts, self.cameras @ local, gait, yaw)

    def static(self, parts: list[Part], frame: int, spread: float, parallax: float) -> Actor:
        """A static object, near where the tracked object is on `frame`."""
        offset = self.rng.normal(0, spread * self.extent_px, 2)
        path = self.path[frame] + offset - (self.path - self.path[frame]) * parallax
        extent_px = self.extent_px * self.rng.uniform(0.6, 1.4)
        return replace(self.actor(parts, path, extent_px, np.zeros(self.frames)), shadowed=False)


def random_scene(
    seed: int, frames: int = 40, size: tuple[int, int] = (480, 320), assets: Assets | None = None
) -> Scene:
    """One object, id 1, in clear view on the first frame more often than not."""
    rng, assets = np.random.default_rng((seed, 1)), assets or Assets()
    extent_px = float(np.exp(rng.uniform(np.log(0.13), np.log(0.8)))) * size[1]
    speed_px = float(np.exp(rng.uniform(np.log(0.6), np.log(16)))) * (extent_px / 120) ** 0.5
    fixed = rng.random() < 0.3
    if fixed:
        speed_px = min(speed_px, 0.8 * size[0] / frames)
    active = activity(rng, frames)
    path = wander(rng, active, speed_px)
    aim = _aim(rng, path, size, fixed)
    wobble = 0.0 if fixed else rng.uniform(0, 1)
    zooms = np.exp(drift(rng, frames, 20) * 0.12 * wobble)
    cameras = views(aim, drift(rng, frames, 8) * 0.03 * wobble, zooms, size)
    water = rng.random() < 0.18
    planes = _planes(rng, assets, cameras, aim, extent_px, size, water)
    layout = Layout(
        rng, assets, frames, extent_px, speed_px, path, cameras, [p.texture for p in planes]
    )

    paint = partial(layout.paint, rng.choice([0.1, 0.8], p=[0.65, 0.35]))
    parts = assets.body(rng, paint, extent_px)
    target = replace(layout.actor(parts, path, extent_px, active), label=1)
    behind, ahead = _distractors(layout, target)
    sensor = random_sensor(rng, frames)
    actors = [*behind, target, *ahead]
    return Scene(seed, size, planes, actors, sensor, random_shade(rng, water), random_dapple(rng))


def random_sensor(rng: np.random.Generator, frames: int) -> SensorModel:
    return SensorModel(
        gain=np.exp(drift(rng, frames, rng.uniform(4, 15)) * rng.choice([0.02, 0.2], p=[0.8, 0.2])),
        shutter=rng.choice([0.1, 0.4, 0.8]),
        softness_px=rng.uniform(0.4, 1.0),
        noise=rng.choice([0.5, 2, 7], p=[0.5, 0.35, 0.15]),
        grey=rng.random() < 0.13,
    )


def activity(rng: np.random.Generator, frames: int) -> Array:
    """Per frame, from 0 (at rest) to 1: some actors never move, and some stop and go."""
    kind = rng.random()
    if kind < 0.08:
        return np.zeros(frames)
    if kind < 0.28:
        return np.clip(drift(rng, frames, 9) * 2 + 0.3, 0, 1)
    return np.ones(frames)


def wander(rng: np.random.Generator, active: Array, speed_px: float) -> Array:
    """Positions from the origin on, mostly sideways, as things move on the ground."""
    heading = np.array([rng.choice([-1, 1]) * rng.uniform(0.3, 1), rng.normal(0, 0.25)])
    swerve = drift(rng, len(active), rng.uniform(2, 10), 2) * (0.5, 0.3)
    steps = (heading + swerve) * speed_px * active[:, None]
    return np.cumsum(steps, axis=0) - steps[0]


def _aim(rng: np.random.Generator, path: Array, size: tuple[int, int], fixed: bool) -> Array:
    frames = len(path)
    framing = rng.normal(0, 0.1, 2) * size
    if fixed:
        # Aimed early on the path, the camera lets the object walk out of view.
        return np.tile(path[int(frames * rng.uniform(0.2, 0.5))] + framing, (frames, 1))
    aim = gaussian_filter1d(path, rng.uniform(1, 6), axis=0, mode="nearest") + framing
    aim += drift(rng, frames, 8, 2) * rng.uniform(2, 25)
    aim += drift(rng, frames, 1, 2) * rng.choice([0.2, 1, 4])
    if rng.random() < 0.1:
        aim[rng.integers(1, frames) :] += rng.normal(0, 0.12, 2) * size
    if rng.random() < 0.12:
        # It looks away and back: the object leaves and returns.
        away = np.exp(-(((np.arange(frames) - frames * rng.uniform(0.4, 0.7)) / (frames / 6)) ** 2))
        aim[:, 0] += away * size[0] * rng.choice([-1, 1]) * rng.uniform(0.4, 0.8)
    return aim


def _planes(
    rng: np.random.Generator,
    assets: Assets,
    cameras: Array,
    aim: Array,
    extent_px: float,
    size: tuple[int, int],
    water: bool,
) -> list[Plane]:
    travel = aim - aim[0]
    lag = rng.choice([0, rng.uniform(0, 0.7)])
    far = cameras @ np.array([translation(*at) for at in travel * lag - np.divide(PLANE_PX, 2)])
    planes = [Plane(assets.background(rng, PLANE_PX, busy=0.7), far)]
    if not water and rng.random() < 0.3:
        return planes
    horizon = extent_px * rng.uniform(-1.2 if water else -0.7, 0.45)
    xs = np.linspace(-2500, 2500, 200)
    ys = drift(rng, 200, 2) * rng.choice([0, 3, 20]) + xs * rng.normal(0, 0.08)
    skyline = np.vstack([np.column_stack([xs, ys]), [[2500, 4000], [-2500, 4000]]])
    # Nearer ground slides by faster than far ground.
    slant = lag * rng.uniform(0.3, 1) / size[1]
    shears = [
        np.array([[1, -np.clip(step[0] * slant, -1.2, 1.2), 0], [0, 1, horizon], [0, 0, 1]])
        for step in travel
    ]
    flatten = np.diag([1, rng.uniform(0.4, 1), 1])
    ground = assets.background(rng, PLANE_PX, busy=0.3)
    ripple = None
    if water:
        waves = [clouds(rng, size, rng.uniform(12, 50), 2) for _ in range(4)]
        ripple = np.array([np.dstack(waves[:2]), np.dstack(waves[2:])]) * np.float32(
            rng.uniform(1, 5)
        )
    return [*planes, Plane(ground, cameras @ np.array(shears) @ flatten, skyline, ripple)]


def _distractors(layout: Layout, target: Actor) -> tuple[list[Actor], list[Actor]]:
    rng, frames = layout.rng, layout.frames
    paint = partial(layout.paint, 0.25)
    behind: list[Actor] = []
    ahead: list[Actor] = []
    for _ in range(rng.integers(0, 4)):
        parts = layout.assets.body(rng, paint, layout.extent_px)
        behind.append(layout.static(parts, int(rng.integers(frames)), 0.7, 0))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        alike = rng.random() < 0.3
        parts = target.parts if alike else layout.assets.body(rng, paint, layout.extent_px)
        active, meeting = activity(rng, frames), rng.integers(frames // 5, frames)
        path = wander(rng, active, max(layout.speed_px, 2) * rng.uniform(0.4, 1.5))
        path += layout.path[meeting] - path[meeting] + rng.normal(0, 0.45 * layout.extent_px, 2)
        other = layout.actor(parts, path, layout.extent_px * rng.uniform(0.5, 1.2), active)
        (ahead if rng.random() < 0.3 else behind).append(other)
    if rng.random() < 0.1:
        # The object is one part of something larger, like a face.
        parts = bodies.blob(rng, paint)
        place = translation(*rng.normal((0, 0.8), 0.2)) @ np.diag([1.6, 1.6, 1])
        behind.append(replace(target, parts=parts, places=target.places @ place, label=0))
    for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 3])):
        parts = (bodies.pole if rng.random() < 0.6 else bodies.bush)(rng, paint)
        parallax = rng.choice([0, rng.uniform(0, 0.8)])
        ahead.append(layout.static(parts, int(rng.integers(frames // 5, frames)), 0.3, parallax))
    if rng.random() < 0.15:
        # Dust or spray near its feet.
        spray = np.full((2, 2, 3), everyday_colour(rng) * 0.4 + 150, np.uint8)
        parts = [replace(p, texture=spray, swing=2.0, wobble=0.4) for p in bodies.bush(rng, paint)]
        place = translation(rng.normal(0, 0.4), 0.45) @ np.diag([1.0, 0.5, 1])
        gait, opacity = np.arange(frames) * 0.7, rng.uniform(0.3, 0.65)
        ahead.append(Actor(parts, target.places @ place, gait, target.yaw, 0, opacity, False))
    return behind, ahead


def random_shade(rng: np.random.Generator, water: bool) -> Shade | None:
    if water:
        return Shade(0, -rng.uniform(0.5, 1), rng.uniform(0.15, 0.6), mirror=True)
    if rng.random() < 0.4:
        return None
    length = rng.choice([-1, 1]) * rng.uniform(0.1, 0.4)
    return Shade(rng.normal(0, 0.6), length, rng.uniform(0.2, 0.75))


def random_dapple(rng: np.random.Generator) -> Image | None:
    if rng.random() > 0.25:
        return None
    light = np.tanh(clouds(rng, PLANE_PX, rng.uniform(60, 300)) * rng.uniform(0.7, 3))
    return (128 * np.exp(light * rng.uniform(0.1, 0.45))).astype(np.uint8)
