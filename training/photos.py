"""Real photographs, cut-outs and videos as the assets of generated scenes.

The folder holds `photos/*.jpg`, `videos/*.mp4` from fixed cameras, and `cutouts/*.jpg`, each with
a PNG of instance labels beside it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as Pillow
from scipy.ndimage import distance_transform_edt

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.synthetic.sprites import TEXTURE_SIDE_PX, Part
from training.synthetic import bodies
from training.synthetic.assets import Assets
from training.synthetic.bodies import Paint

MIN_CUTOUT_PX2 = 900
MARGIN_FRACTION = 0.15  # Room for a cut-out to bend into.
BEND_GRID = 20


@dataclass(frozen=True, eq=False)
class Cutout:
    photo: Image
    labels: Image
    label: int

    @property
    def mask(self) -> Mask:
        return self.labels == self.label

    @cached_property
    def box(self) -> tuple[int, ...]:
        return cv2.boundingRect(self.mask.view(np.uint8))

    @property
    def weight(self) -> float:
        """Large objects have more detail. Ragged ones are mostly fragments of hidden things."""
        x, y, width, height = self.box
        mask = self.mask[y : y + height, x : x + width].astype(np.uint8)
        largest = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA].max()
        solidity = largest / cv2.contourArea(cv2.convexHull(cv2.findNonZero(mask)))
        return min(largest, 20000) ** 0.5 * min(solidity / 0.55, 1) ** 3

    @cached_property
    def sprite(self) -> tuple[Image, Image]:
        """Colour and coverage, with a margin in which the object's own colours are mirrored."""
        x, y, width, height = self.box
        margin = round(MARGIN_FRACTION * max(width, height))
        colour, mask = (
            cv2.copyMakeBorder(each[y : y + height, x : x + width], *[margin] * 4, 0)
            for each in (self.photo, self.mask.view(np.uint8))
        )
        # Hand-drawn outlines take in some background, which would show as a halo.
        core = cv2.erode(mask, np.ones((3, 3), np.uint8))
        core = core if core.any() else mask
        nearest = distance_transform_edt(core == 0, return_distances=False, return_indices=True)
        last = np.subtract(mask.shape, 1)[:, None, None]
        mirrored = np.clip(2 * nearest - np.indices(mask.shape), 0, last)
        return colour[tuple(nearest[:, mirrored[0], mirrored[1]])], mask * np.uint8(255)


def recolour(image: Image, rng: np.random.Generator) -> Image:
    """Change saturation, contrast and tint, so that few photographs give many appearances."""
    mix = np.eye(3)[rng.permutation(3)] if rng.random() < 0.3 else np.eye(3)
    saturation, contrast = rng.uniform(0.3, 1.3), rng.uniform(0.55, 1.2)
    mix = (saturation * mix + (1 - saturation) / 3) * contrast * rng.normal(1, 0.05, (3, 1))
    return cv2.transform(
        image, np.column_stack([mix, np.full(3, rng.uniform(0, 130) * (1 - contrast))])
    )


def _crop(image: Image, rng: np.random.Generator, size: tuple[int, int], most_zoom: float) -> Image:
    fitting = min(image.shape[1] / size[0], image.shape[0] / size[1])
    width, height = (np.multiply(size, fitting / rng.uniform(1, most_zoom))).astype(int).clip(1)
    x, y = rng.integers(0, (image.shape[1] - width + 1, image.shape[0] - height + 1))
    piece = cv2.resize(image[y : y + height, x : x + width], size)
    return cv2.flip(piece, 1) if rng.random() < 0.5 else piece


def _bends(rng: np.random.Generator, extent_px: float, strength: float) -> Array:
    modes = []
    for weight in (1, 0.6, 1, 1):
        side = rng.integers(3, 7)
        noise = rng.standard_normal((side, side, 2), np.float32) * np.float32(weight * 3 / side)
        modes.append(cv2.resize(noise, (BEND_GRID, BEND_GRID), interpolation=cv2.INTER_CUBIC))
    return np.array(modes) * np.float32(strength * extent_px)


def cutout_part(
    colour: Image, mask: Image, rng: np.random.Generator, unit_px: float, bend: float
) -> Part:
    """Centred on the origin, with `unit_px` of the texture to one unit of the body."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * mask.shape[::-1] / (2 * unit_px)
    return Part(
        corners, colour, mask=mask, bends=_bends(rng, unit_px, bend), phase=rng.uniform(0, 7)
    )


def _with_joints(whole: Part, rng: np.random.Generator) -> list[Part]:
    """Cut off a few extremities, and hinge each where it met the rest."""
    trunk, limbs = whole.mask.copy(), []
    rows, columns = np.indices(trunk.shape)
    low, unit_px = whole.polygon[0], trunk.shape[1] / np.ptp(whole.polygon[:, 0])
    for _ in range(rng.integers(1, 5)):
        inside = np.argwhere(trunk > 127)
        if len(inside) < 100:
            break
        angle = rng.normal(np.pi / 2, 0.6) if rng.random() < 0.6 else rng.uniform(0, 7)
        tip = inside[(inside @ (np.sin(angle), np.cos(angle))).argmax()]
        distance, reach = (
            np.hypot(rows - tip[0], columns - tip[1]),
            rng.uniform(0.15, 0.4) * unit_px,
        )
        seam = (np.abs(distance - reach) < 1.5) & (trunk > 127)
        if not seam.any() or (trunk[distance > reach] > 127).sum() < 0.5 * len(inside):
            continue
        joint = low + np.argwhere(seam).mean(axis=0)[::-1] / unit_px
        limb = trunk * (distance < 1.15 * reach)
        trunk = trunk * (distance > 0.9 * reach)
        x, y, width, height = cv2.boundingRect(limb)
        piece = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
        part = cutout_part(whole.texture[piece], limb[piece], rng, unit_px, 0)
        corner = low + np.array([piece[1].start, piece[0].start]) / unit_px
        polygon = part.polygon - part.polygon[0] + corner - joint
        limbs.append(
            replace(part, polygon=polygon, joint=tuple(joint), swing=rng.uniform(0.1, 0.8))
        )
    return [*limbs, replace(whole, mask=trunk, bends=whole.bends * np.float32(0.4))]


class PhotoAssets(Assets):
    def __init__(self, folder: Path) -> None:
        self.photos = [cv2.imread(str(path)) for path in sorted(folder.glob("photos/*.jpg"))]
        self.videos = sorted(folder.glob("videos/*.mp4"))
        self.cutouts = []
        for path in sorted(folder.glob("cutouts/*.jpg")):
            photo, labels = cv2.imread(str(path)), np.array(Pillow.open(path.with_suffix(".png")))
            self.photos.append(photo)
            large = np.flatnonzero(np.bincount(labels.ravel())[1:255] >= MIN_CUTOUT_PX2) + 1
            self.cutouts += [Cutout(photo, labels, label) for label in large]
        if not (self.cutouts and self.videos):
            raise ValueError(
                f"{folder} needs cutouts/*.jpg with their PNG labels, and videos/*.mp4"
            )
        weights = np.array([each.weight for each in self.cutouts])
        self._weights = weights / weights.sum()

    def cutout(self, rng: np.random.Generator) -> Cutout:
        return self.cutouts[rng.choice(len(self.cutouts), p=self._weights)]

    def cutout_body(self, cutout: Cutout, rng: np.random.Generator, extent_px: float) -> list[Part]:
        colour, mask = cutout.sprite
        if rng.random() < 0.25:
            colour = _crop(self.photo(rng), rng, mask.shape[::-1], 4)
        zoom = min(1.2 * extent_px / max(cutout.box[2:]), 1)
        colour, mask = (
            cv2.resize(each, None, None, zoom, zoom, cv2.INTER_AREA) for each in (colour, mask)
        )
        bend = rng.choice([0.003, 0.02, 0.045])
        whole = cutout_part(
            recolour(colour, rng), mask, rng, max(cutout.box[2:]) * zoom / 1.1, bend
        )
        return _with_joints(whole, rng) if rng.random() < 0.45 else [whole]

    def photo(self, rng: np.random.Generator) -> Image:
        return self.photos[rng.integers(len(self.photos))]

    def video(self, rng: np.random.Generator, frames: int, size: tuple[int, int]) -> list[Image]:
        reader = cv2.VideoCapture(str(self.videos[rng.integers(len(self.videos))]))
        spare = reader.get(cv2.CAP_PROP_FRAME_COUNT) - frames
        reader.set(cv2.CAP_PROP_POS_FRAMES, rng.integers(max(spare, 1)))
        seed, images = rng.integers(2**32), []
        while len(images) < frames and (image := reader.read()[1]) is not None:
            same = np.random.default_rng(seed)
            images.append(recolour(_crop(image, same, size, 1.5), same))
        return images + images[-1:] * (frames - len(images))

    def body(self, rng: np.random.Generator, paint: Paint, extent_px: float) -> list[Part]:
        kind = rng.random()
        if kind < 0.42:
            return super().body(rng, paint, extent_px)
        parts = self.cutout_body(self.cutout(rng), rng, extent_px)
        if kind < 0.85:
            return parts
        # Two unlike things that move as one, as a rider and a horse do.
        x, y = rng.normal((0, 0.3), (0.25, 0.12))
        parts = [replace(each, joint=(each.joint[0] + x, each.joint[1] + y)) for each in parts]
        return [*bodies.walker(rng, paint), *parts]

    def texture(self, rng: np.random.Generator) -> Image:
        if rng.random() < 0.4:
            return super().texture(rng)
        source = self.cutout(rng).sprite[0] if rng.random() < 0.6 else self.photo(rng)
        return recolour(_crop(source, rng, (TEXTURE_SIDE_PX, TEXTURE_SIDE_PX), 5), rng)

    def background(self, rng: np.random.Generator, size: tuple[int, int], busy: float) -> Image:
        if rng.random() > busy + 0.15:
            return super().background(rng, size, busy)
        return recolour(_crop(self.photo(rng), rng, size, 1.6), rng)
