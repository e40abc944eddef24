"""Clips with ground truth, stored compressed, and the variations in which they are played."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.synthetic import portrait_scene, random_scene

MIN_AREA_PX2 = 60
FIRST_PORTRAIT = 320
SCENES = range(350)


@dataclass(frozen=True, slots=True)
class Clip:
    images: list[Array]  # JPEG
    masks: list[Array]  # PNG

    def __len__(self) -> int:
        return len(self.images)

    def shot(self, index: int) -> tuple[Image, Mask]:
        mask = cv2.imdecode(self.masks[index], cv2.IMREAD_GRAYSCALE)
        return cv2.imdecode(self.images[index], cv2.IMREAD_COLOR), mask > 0


def compress(frames: Iterator[tuple[Image, Array]], quality: int) -> Clip:
    clip = Clip([], [])
    for image, labels in frames:
        clip.images.append(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1])
        clip.masks.append(cv2.imencode(".png", (labels > 0).astype(np.uint8))[1])
    return clip


def generated_clip(seed: int, cache: Path) -> Clip:
    path = cache / f"scene-{seed:05}.npz"
    if not path.exists():
        quality = int(np.random.default_rng(seed).integers(65, 97))
        scene = (random_scene if seed < FIRST_PORTRAIT else portrait_scene)(seed)
        clip = compress(((shot.image, shot.labels) for shot in scene), quality)
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, *clip.images, *clip.masks)
    with np.load(path) as stored:
        parts = list(stored.values())
    return Clip(parts[: len(parts) // 2], parts[len(parts) // 2 :])


def play(clip: Clip, rng: np.random.Generator, longest: int) -> Iterator[tuple[Image, Mask]]:
    """Forwards or backwards, maybe skipping, mirrored, with swapped channels.

    It bounces at the ends, so runs can be longer than the clip. It starts with the object in view.
    """
    step = int(rng.choice([1, 2, 3, 5], p=[0.62, 0.22, 0.1, 0.06]))
    there_and_back = [*range(len(clip)), *range(len(clip) - 2, 0, -1)]
    first = int(rng.choice([0, len(clip) - 1, rng.integers(len(there_and_back))]))
    channels = rng.permutation(3) if rng.random() < 0.5 else np.arange(3)
    mirrored, begun = rng.random() < 0.5, False
    for count in range(min(longest, 2 * len(there_and_back) // (step + 1))):
        image, mask = clip.shot(there_and_back[(first + count * step) % len(there_and_back)])
        begun = begun or np.count_nonzero(mask) >= MIN_AREA_PX2
        if begun:
            image = cv2.merge([cv2.extractChannel(image, int(channel)) for channel in channels])
            yield (cv2.flip(image, 1), mask[:, ::-1].copy()) if mirrored else (image, mask)


def degrade(
    frames: Iterator[tuple[Image, Mask]], elsewhere: Clip, rng: np.random.Generator
) -> Iterator[tuple[Image, Mask]]:
    """Now and then add haze, darkness that fades, a noisy standstill, or a cut to another scene."""
    fault, onset = (
        rng.choice(["haze", "dark", "pause", "cut", ""], p=[0.1, 0.08, 0.08, 0.1, 0.64]),
        rng.integers(1, 20),
    )
    contrast, lift = rng.uniform(0.25, 0.6), rng.uniform(0.01, 0.05)
    for count, (image, mask) in enumerate(frames):
        if fault == "haze":
            image = cv2.convertScaleAbs(image, alpha=contrast, beta=190 * (1 - contrast))
        elif fault == "dark":
            image = cv2.convertScaleAbs(image, alpha=min(contrast * np.exp(lift * count), 1.4))
        yield image, mask
        if fault == "pause" and count == onset // 4:
            for _ in range(20):
                grain = rng.standard_normal(image.shape, np.float32) * np.float32(14 * contrast)
                yield cv2.add(image, grain, dtype=cv2.CV_8U), mask
        elif fault == "cut" and count == onset:
            for index in range(8):
                yield elsewhere.shot(index)[0], np.zeros_like(mask)
