"""Trains the net that finds first outlines from boxes, polygons and points."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image, Mask
from contourflow.algorithms.geometry.affine import translation
from contourflow.algorithms.inference import Fusion
from contourflow.algorithms.initialisation import prompt_segmenter
from contourflow.algorithms.initialisation.prompt_cues import (
    PROMPT_CUE_COUNT,
    PromptCues,
    PromptRegion,
    first_guess,
)
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window, crop
from training.augment import MIN_AREA_PX2, jpeg
from training.dataset import Sample, coverage_of, make_sample
from training.photos import PhotoAssets
from training.portraits import portrait_scene
from training.scenes import crowd_scene, open_scene, photo_scene
from training.train import train, training_command

SCENE_FRAMES = 24
SCENES_PER_SEED = 4
IMAGES_PER_SCENE = 3
TWIN_FRACTION = 0.15


def _random_prompt(truth: Mask, rng: np.random.Generator) -> tuple[Window, PromptRegion]:
    size, pixels = truth.shape[::-1], truth.view(np.uint8)
    x, y, width, height = cv2.boundingRect(pixels)
    kind = rng.choice(["box", "rough", "point"], p=[0.6, 0.15, 0.25])
    if kind == "point":
        # People click well inside things.
        weights = cv2.distanceTransform(pixels, cv2.DIST_L2, 3).ravel().astype(float) ** 3
        row, column = divmod(rng.choice(weights.size, p=weights / weights.sum()), size[0])
        point = (column + 0.5, row + 0.5)
        window = prompt_segmenter.point_window(
            point, max(width, height) * np.exp(rng.normal(0.45, 0.6))
        )
        return window, prompt_segmenter.point_prompt(point, window, size)
    if kind == "box":
        slack = rng.normal(0.3, 1, (2, 2)) * (width, height) * rng.choice([0, 0.03])
        (left, top), (right, bottom) = (x, y) - slack[0], (x + width - 1, y + height - 1) + slack[1]
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    else:
        reach = max(round(np.sqrt(width * height) * rng.uniform(0, 0.08)), 1)
        grown = cv2.dilate(pixels, np.ones((2 * reach - 1,) * 2, np.uint8))
        around = max(cv2.findContours(grown, cv2.RETR_EXTERNAL, 2)[0], key=cv2.contourArea)
        corners = cv2.approxPolyDP(around, 1.5 * reach, True)[:, 0]
        corners = corners + rng.normal(0, reach / 2, corners.shape)
    drawn = cv2.fillPoly(np.zeros_like(pixels), [np.round(corners).astype(np.int32)], (1,)) > 0
    prompt = Outline.of_mask(drawn if drawn.any() else truth)
    window = prompt_segmenter.prompt_window(
        prompt, size, rng.uniform(prompt_segmenter.COARSE_FRACTION, 1)
    )
    return window, prompt_segmenter.region_prompt(kind, prompt, window, size)


def _with_twin(image: Image, truth: Mask, rng: np.random.Generator) -> Image:
    """A copy behind the object, so that its colours go on beyond its box. Both may be plain."""
    image = image.copy()
    if rng.random() < 0.5:
        colour = image[truth].mean(axis=0) if rng.random() < 0.5 else rng.uniform(0, 255, 3)
        image[truth] = colour + (image[truth] - colour) * rng.choice([0, 0.15])
    angle, extent = rng.uniform(0, 2 * np.pi), cv2.boundingRect(truth.view(np.uint8))[2:]
    x, y = np.multiply(extent, (np.cos(angle), np.sin(angle))) * rng.uniform(0.6, 1.0)
    moved, twin = (
        cv2.warpAffine(each, translation(x, y)[:2], truth.shape[::-1])
        for each in (image, truth.view(np.uint8))
    )
    return np.where(((twin > 0) & ~truth)[..., None], moved, image)


def _images(assets: PhotoAssets, rng: np.random.Generator) -> Iterator[tuple[Image, Mask]]:
    kinds = (open_scene, photo_scene, crowd_scene, portrait_scene)
    for kind in rng.choice(kinds, SCENES_PER_SEED, p=[0.44, 0.4, 0.1, 0.06]):
        scene = kind(int(rng.integers(2**32, 2**62)), SCENE_FRAMES, assets)
        for index in rng.integers(SCENE_FRAMES, size=IMAGES_PER_SCENE):
            frame = scene.shot(index)
            truth = frame.labels == rng.integers(max(frame.labels.max(), 1)) + 1
            if np.count_nonzero(truth) >= MIN_AREA_PX2:
                image = frame.image
                if rng.random() < TWIN_FRACTION:
                    image = _with_twin(image, truth, rng)
                yield jpeg(image, rng.integers(50, 101)), truth


def collect(seed: int, assets: PhotoAssets, fusion: Fusion | None) -> Iterator[Sample]:
    """The first pass on each image and, once there is a net, the passes that follow from it."""
    rng = np.random.default_rng(seed)
    for image, truth in _images(assets, rng):
        window, prompt = _random_prompt(truth, rng)
        source, target = PromptCues(crop(image, window).pixels, prompt), coverage_of(truth, window)
        cues = source.cues(first_guess(prompt), first=True)
        yield make_sample(cues, *target)
        for _ in range(rng.integers(1, prompt_segmenter.PASSES) if fusion else 0):
            cues = source.cues(prompt_segmenter.next_guess(fusion(cues)[0]), first=False)
            yield make_sample(cues, *target)


@training_command
def main(**options: Any) -> None:
    """Train the prompt net on scenes made from the images in FOLDER, and write it to OUT."""
    train(collect, PROMPT_CUE_COUNT, side_cells=160, **options)


if __name__ == "__main__":
    main()
