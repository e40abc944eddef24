"""Rendered clips with ground truth, and the variations in which they are played."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from contourflow.algorithms.arrays import Image, Mask
from contourflow.algorithms.outline import centroid_of
from contourflow.synthetic.scene import Scene

MIN_AREA_PX2 = 60
Clip = list[tuple[Image, Image]]  # Frames with their labels.
Run = Iterator[tuple[Image, Mask]]


def jpeg(image: Image, quality: int) -> Image:
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


def _through_video_codec(images: list[Image]) -> list[Image]:
    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "clip.mp4")
        writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 25, images[0].shape[1::-1])
        for image in images:
            writer.write(image)
        writer.release()
        reader = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        return [reader.read()[1] for _ in images]


def record(scene: Scene, rng: np.random.Generator) -> Clip:
    """Render and compress. A video codec freezes noise and smears motion, which JPEG does not."""
    images, labels = zip(*((frame.image, frame.labels) for frame in scene), strict=True)
    if rng.random() < 0.4:
        return list(zip(_through_video_codec(images), labels, strict=True))
    quality = rng.integers(45, 97)
    return [(jpeg(image, quality), each) for image, each in zip(images, labels, strict=True)]


def play(clip: Clip, rng: np.random.Generator, frames: int) -> Run:
    """One object, forwards or backwards, maybe skipping frames, mirrored or in other colours.

    It starts with the object in view, and turns back at the ends of the clip.
    """
    step = int(rng.choice([1, 2, 3, 5], p=[0.62, 0.24, 0.09, 0.05]))
    there_and_back = [*range(len(clip)), *range(len(clip) - 2, 0, -1)]
    first = int(rng.choice([0, len(clip) - 1, rng.integers(len(there_and_back))]))
    channels = np.eye(3)[rng.permutation(3)] if rng.random() < 0.4 else None
    label = rng.integers(max(clip[len(clip) // 2][1].max(), 1)) + 1
    mirrored, begun = rng.random() < 0.5, False
    for count in range(frames):
        image, labels = clip[there_and_back[(first + count * step) % len(there_and_back)]]
        begun = begun or np.count_nonzero(labels == label) >= MIN_AREA_PX2
        if begun:
            if mirrored:
                image, labels = cv2.flip(image, 1), cv2.flip(labels, 1)
            yield image if channels is None else cv2.transform(image, channels), labels == label


FAULTS = {
    "haze": 0.07,
    "dark": 0.05,
    "pause": 0.07,
    "cut": 0.06,
    "grey": 0.06,
    "light": 0.07,
    "cover": 0.05,
    "": 0.57,
}


def degrade(run: Run, elsewhere: Image, rng: np.random.Generator) -> Run:
    """Add at most one of `FAULTS`. `elsewhere` gives what a cut or a cover shows."""
    fault, onset = rng.choice(list(FAULTS), p=list(FAULTS.values())), rng.integers(1, 25)
    contrast, lift, flipped = rng.uniform(0.25, 0.6), rng.uniform(0.01, 0.05), rng.random() < 0.3
    light = np.diag(np.exp(rng.normal(0, 0.45) + rng.normal(0, 0.12, 3)))
    place, cover_frames = rng.normal(0, 0.3, 2), rng.integers(2, 14)
    axes, degrees = rng.uniform(0.3, 1, 2), rng.uniform(0, 180)
    for count, (image, mask) in enumerate(run):
        switched = (count >= onset) != flipped
        if fault == "haze":
            image = cv2.convertScaleAbs(image, alpha=contrast, beta=190 * (1 - contrast))
        elif fault == "dark":
            image = cv2.convertScaleAbs(image, alpha=min(contrast * np.exp(lift * count), 1.4))
        elif fault == "grey" and switched:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        elif fault == "light" and switched:
            image = cv2.transform(image, light)
        elif fault == "cover" and 0 <= count % 30 - onset < cover_frames and mask.any():
            size_px = np.sqrt(np.count_nonzero(mask))
            centre = centroid_of(mask) + place * size_px
            cover = np.zeros(mask.shape, np.uint8)
            cv2.ellipse(cover, (centre.tolist(), (axes * size_px).tolist(), degrees), 1, cv2.FILLED)
            patch = cv2.resize(elsewhere[:48, :64], image.shape[1::-1])
            image, mask = cv2.copyTo(patch, cover, image.copy()), mask & (cover == 0)
        yield image, mask
        if fault == "pause" and count == onset // 2:
            noise = rng.standard_normal((6, *image.shape[:2], 1), np.float32) * rng.uniform(0, 7)
            stills = [np.clip(image + each, 0, 255).astype(np.uint8) for each in noise]
            for pick in rng.integers(len(stills), size=rng.integers(10, 50)):
                yield stills[pick], mask
        elif fault == "cut" and count == onset:
            other = cv2.resize(elsewhere, image.shape[1::-1])
            yield from [(other, np.zeros_like(mask))] * 6
