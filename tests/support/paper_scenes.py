"""Generated stand-ins for the papers' videos. The ground truth includes hidden parts."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.photographs import photograph
from contourflow.synthetic.scene import Plane, Scene, SensorModel
from contourflow.synthetic.sprites import TEXTURE_SIDE_PX, Actor, Part, draw
from contourflow.synthetic.trajectories import drift, placements
from training.synthetic.textures import clouds

SIZE = (400, 280)
MIDDLE = np.array(SIZE) / 2
STRIDE_FRAMES = 24
SKIN, CLOTH, WOOD = (120, 150, 205), (40, 45, 150), (40, 110, 70)
# Lighter and darker than the background, so that no one mean colour stands for them.
STRIPES = ((30, 200, 235), (60, 20, 20), (235, 235, 235), (30, 30, 190))


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    images: list[Image]
    objects: list[list[Mask]]  # Each object's true mask on each frame.
    shapes: Path | None = None  # A model that was trained on other frames.
    elapsed: int = 1  # Source frames from one image to the next.

    def part(self, frames: slice) -> "Clip":
        objects = [masks[frames] for masks in self.objects]
        elapsed = self.elapsed * (frames.step or 1)
        return replace(self, images=self.images[frames], objects=objects, elapsed=elapsed)


def _paint(rng: np.random.Generator, *colours: tuple[int, int, int]) -> Image:
    """Mottled cloth, in level bands if there are several colours."""
    side = TEXTURE_SIDE_PX
    bands = np.array(colours)[np.arange(side) // 14 % len(colours), None]
    return (bands + 8 * clouds(rng, (side, side), 12)[..., None]).clip(0, 255).astype(np.uint8)


def _oval(across: float, down: float, y: float = 0.0, waves: Array | float = 0.0) -> Array:
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    radius = 1 + sum(size * np.cos(n * turn + n) for n, size in enumerate(np.ravel(waves), 2))
    return np.column_stack([across * radius * np.cos(turn), y + down * radius * np.sin(turn)])


def _actor(parts: list[Part], path: Array, extent_px: float, gait: Array, label: int) -> Actor:
    still = np.zeros(len(path))
    return Actor(parts, placements(path, still, still + extent_px), gait, still, label)


def _whole_masks(actor: Actor) -> list[Mask]:
    masks = [np.zeros(SIZE[::-1], bool) for _ in actor.gait]
    for index, mask in enumerate(masks):
        if sprite := draw(actor, index, SIZE, 0):
            mask[sprite.region] = sprite.coverage > 127
    return masks


def _render(name: str, seed: int, actors: list[Actor], background: Image | None = None) -> Clip:
    frames = len(actors[0].gait)
    pan = np.array([translation(-2.0 * index - 40 * seed, -60) for index in range(frames)])
    plane = Plane(photograph("rocket") if background is None else background, pan)
    scene = Scene(seed, SIZE, [plane], actors, SensorModel(np.ones(frames), noise=3.0))
    objects = [_whole_masks(actor) for actor in actors if actor.label]
    return Clip(f"{name} {seed}", [shot.image for shot in scene], objects)


def walker(seed: int, frames: int = 96, striped_clothes: bool = False) -> Clip:
    """A figure that walks under a panning camera, with a stride of `STRIDE_FRAMES`."""
    rng = np.random.default_rng(seed)
    cloth = _paint(rng, *STRIPES) if striped_clothes else _paint(rng, CLOTH)
    parts = [Part(_oval(0.12, 0.22), cloth), Part(_oval(0.07, 0.085, -0.28), _paint(rng, SKIN))]
    for phase in (0, np.pi):
        parts.append(Part(_oval(0.06, 0.17, 0.12), cloth, (0, 0.14), 0, swing=0.5, phase=phase))
        knee = len(parts) - 1
        parts.append(Part(_oval(0.045, 0.14, 0.1), cloth, (0, 0.24), knee, 0.3, 0.3, phase + 1.5))
        parts.append(Part(_oval(0.04, 0.18, 0.15), cloth, (0, -0.15), 0, swing=-0.7, phase=phase))
    gait = 2 * np.pi * np.arange(frames) / STRIDE_FRAMES + seed
    path = MIDDLE - (0, 20) + drift(rng, frames, 12, 2) * (20, 4)
    return _render("walker", seed, [_actor(parts, path, 190, gait, 1)])


def striped(seed: int, frames: int = 50) -> Clip:
    """A dark head with two ears, before thin stripes of its own colour."""
    rng = np.random.default_rng(seed)
    dark = _paint(rng, (35, 35, 40))
    background = _paint(rng, (170, 190, 200))
    for x in range(0, TEXTURE_SIDE_PX, 8):
        cv2.line(background, (x, 0), (x, TEXTURE_SIDE_PX), (35, 35, 40), 1 + x // 8 % 2)
    parts = [Part(_oval(0.2, 0.2, -0.3), dark, (side * 0.35, -0.1)) for side in (-1, 1)]
    path = MIDDLE + drift(rng, frames, 10, 2) * (25, 10)
    head = _actor([*parts, Part(_oval(0.38, 0.38), dark)], path, 130, np.zeros(frames), 1)
    return _render("stripes", seed, [head], background)


def closing_hand(seed: int, frames: int = 140) -> Clip:
    """The fingers close from frame 30 to 60, and from frame 95 a bar sweeps over them."""
    rng = np.random.default_rng(seed)
    skin, time = _paint(rng, SKIN), np.arange(frames)
    parts = [Part(_oval(0.24, 0.26), skin)]
    for side in np.linspace(-1, 1, 5):
        finger = _oval(0.055, 0.26, -0.22)
        parts.append(Part(finger, skin, (0.17 * side, -0.1), 0, 0.45 * side, -0.45 * side))
    gait = np.interp(time, (30, 60), (-np.pi / 2, np.pi / 2))
    path = MIDDLE + (0, 30) + drift(rng, frames, 12, 2) * (15, 4)
    sweep = path + np.outer(np.interp(time, (95, 135), (-170, 110)), (0, 1))
    sweep[time < 95] = -1000
    bar = _actor([Part(_oval(1.5, 0.11), _paint(rng, WOOD))], sweep, 190, 0 * gait, 0)
    return _render("hand", seed, [_actor(parts, path, 190, gait, 1), bar])


def crossing(seed: int, frames: int = 70) -> Clip:
    """Two blobs of one colour pass each other, and a third or so of the far one is hidden."""
    rng = np.random.default_rng(seed)
    time, actors = np.linspace(-1, 1, frames), []
    for label, side in enumerate((1, -1), 1):
        blob = Part(_oval(0.42, 0.5, waves=rng.normal(0, 0.04, 3)), _paint(rng, SKIN))
        path = MIDDLE + side * np.column_stack([100 * time, np.full(frames, 28)])
        actors.append(_actor([blob], path + drift(rng, frames, 10, 2) * 2, 110, 0 * time, label))
    return _render("crossing", seed, actors)
