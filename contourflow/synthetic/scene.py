"""A scene, and how it is rendered."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from contourflow.algorithms.arrays import Affine, Array, FloatMap, Image, Mask
from contourflow.algorithms.geometry.affine import translation
from contourflow.synthetic.sprites import Actor, Sprite, draw, smear

MAX_BLUR_PX = 12


@dataclass(frozen=True, slots=True, eq=False)
class RenderedFrame:
    image: Image
    labels: Image  # The visible part of each object, by id.
    whole: Mask  # The objects with their hidden parts.


@dataclass(frozen=True, slots=True, eq=False)
class Plane:
    """An endless background: its texture is mirrored at the edges."""

    texture: Image
    places: Array  # (frames, 3, 3): from the texture to the image.
    skyline: Array | None = None  # It is only drawn below these texture points.
    ripple: FloatMap | None = None  # Two sets of offsets, (2, rows, columns, 2): it is water.
    video: list[Image] | None = None  # A texture for each frame.


@dataclass(frozen=True, slots=True, eq=False)
class Shade:
    """A shadow or reflection of each actor, sheared from its feet."""

    lean: float
    length: float  # Of the actor's height; negative falls towards the camera.
    strength: float
    mirror: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class SensorModel:
    """The camera's gain, blur and noise."""

    gain: Array  # Per frame.
    shutter: float = 0.0  # The fraction of a frame's motion that blurs.
    softness_px: float = 0.5
    noise: float = 0.0
    grey: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    """Iterating renders the same frames each time. Planes and actors go back to front."""

    seed: int
    size: tuple[int, int]
    planes: list[Plane]
    actors: list[Actor]
    sensor: SensorModel
    shade: Shade | None = None
    dapple: Image | None = None  # Patches of light, fixed to the first plane; 128 changes nothing.

    def __len__(self) -> int:
        return len(self.sensor.gain)

    def __iter__(self) -> Iterator[RenderedFrame]:
        return map(self.shot, range(len(self)))

    def shot(self, index: int) -> RenderedFrame:
        image = self._background(index)
        labels, whole = np.zeros(self.size[::-1], np.uint8), np.zeros(self.size[::-1], bool)
        for actor in self.actors:
            sprite = draw(actor, index, self.size, MAX_BLUR_PX // 2)
            if sprite is None:
                continue
            if self.shade is not None and actor.shadowed:
                _cast_shadow(image, sprite, self.shade)
            if actor.opacity > 0.7:
                covered = sprite.coverage > 127
                labels[sprite.region][covered] = actor.label
                whole[sprite.region] |= covered & bool(actor.label)
            step = (actor.places[index] - actor.places[max(index - 1, 0)])[:2, 2]
            blur = np.clip(step * self.sensor.shutter, -MAX_BLUR_PX, MAX_BLUR_PX)
            _paste(image, smear(sprite, blur), actor.opacity)
        if self.dapple is not None:
            light = self._tile(self.dapple, self.planes[0].places[index])
            image = cv2.multiply(image, cv2.merge([light] * 3), scale=1 / 128)
        return RenderedFrame(self._apply_sensor(image, index), labels, whole)

    def _tile(self, texture: Image, place: Affine) -> Image:
        return cv2.warpAffine(texture, place[:2], self.size, borderMode=cv2.BORDER_REFLECT)

    def _background(self, index: int) -> Image:
        image = np.zeros((*self.size[::-1], 3), np.uint8)
        for plane in self.planes:
            texture = plane.video[index] if plane.video else plane.texture
            layer = self._tile(texture, plane.places[index])
            if plane.ripple is not None:
                one, other = plane.ripple
                offsets = one * np.sin(0.4 * index) + other * np.cos(0.31 * index)
                grid = np.indices(self.size[::-1], np.float32)[::-1]
                xs, ys = (grid[axis] + offsets[..., axis].astype(np.float32) for axis in (0, 1))
                layer = cv2.remap(layer, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            if plane.skyline is None:
                image = layer
                continue
            below = np.zeros(self.size[::-1], np.uint8)
            corners = cv2.transform(plane.skyline[None], plane.places[index][:2])
            cv2.fillPoly(below, [np.round(corners).astype(np.int32)], (1,))
            cv2.copyTo(layer, below, image)
        shift = (self.planes[0].places[index] - self.planes[0].places[max(index - 1, 0)])[:2, 2]
        across, down = np.clip(np.abs(shift) * self.sensor.shutter, 1, MAX_BLUR_PX).astype(int)
        return cv2.blur(image, (across | 1, down | 1))

    def _apply_sensor(self, image: Image, index: int) -> Image:
        sensor = self.sensor
        image = cv2.GaussianBlur(image, (5, 5), sensor.softness_px)
        rng = np.random.default_rng((self.seed, index))
        # The difference of two uniform draws: nearly bell-shaped, and far quicker.
        grain = rng.integers(0, 256, (2, *image.shape[:2]), np.uint8)
        grain = cv2.merge([cv2.subtract(grain[0], grain[1], dtype=cv2.CV_16S)] * 3)
        image = cv2.addWeighted(
            image, sensor.gain[index], grain, sensor.noise / 105, 0, dtype=cv2.CV_8U
        )
        if sensor.grey:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        return image


def _paste(image: Image, sprite: Sprite, opacity: float) -> None:
    under = image[sprite.region]
    hidden = cv2.multiply(under, cv2.merge([sprite.coverage] * 3), scale=opacity / 255)
    under[:] = cv2.addWeighted(cv2.subtract(under, hidden), 1, sprite.colour, opacity, 0)


def _cast_shadow(image: Image, sprite: Sprite, shade: Shade) -> None:
    _, top, _, height = cv2.boundingRect(sprite.coverage)
    feet = top + 0.96 * height
    shear = np.array([[1, -shade.lean, 0], [0, shade.length, 0], [0, 0, 1]])
    place = translation(sprite.x, sprite.y + feet) @ shear @ translation(0, -feet)
    rows, columns = sprite.coverage.shape
    corners = np.array([[[0, 0], [columns, 0], [0, rows], [columns, rows]]], np.float32)
    x, y, wide, high = cv2.boundingRect(cv2.transform(corners, place[:2]))
    left, top = max(x, 0), max(y, 0)
    size = (min(x + wide, image.shape[1]) - left, min(y + high, image.shape[0]) - top)
    if min(size) < 1:
        return
    local = (translation(-left, -top) @ place)[:2]
    colour, coverage = (
        cv2.blur(cv2.warpAffine(each, local, size), (5, 3))
        for each in (sprite.colour, sprite.coverage)
    )
    _paste(image, Sprite(left, top, colour * shade.mirror, coverage), shade.strength)
