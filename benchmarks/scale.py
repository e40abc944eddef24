"""How CPU time per frame grows with the frame's size, the number of objects and their motion.

Frames of all sizes take turns, so that all meet the same machine. Decoding is not counted.
"""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.trial import Conditions, load
from contourflow import Tracker
from contourflow.algorithms.arrays import Array, Image
from contourflow.algorithms.geometry.affine import translation
from contourflow.evaluation.metrics import region_overlap
from contourflow.synthetic import demo_scene
from tests.support.datasets import list_sequences

SIZES = {"480p": (854, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
COUNTS = (1, 3, 10)
FRAMES = 35
Samples = list[tuple[Image, Array]]


def _time_clips(preset: str, clips: dict[str, Samples], sizes: dict[str, tuple[int, int]]) -> Array:
    """For each clip, at its size: milliseconds per frame, and J."""
    trackers = {name: Tracker(preset) for name in clips}
    rows = []
    for count in range(min(map(len, clips.values()))):
        for name, tracker in trackers.items():
            image, labels = clips[name][count]
            image = cv2.resize(image, sizes[name], interpolation=cv2.INTER_CUBIC)
            labels = cv2.resize(labels, sizes[name], interpolation=cv2.INTER_NEAREST_EXACT)
            if count == 0:
                for label in np.unique(labels)[1:]:
                    tracker.add(image, mask=labels == label)
                continue
            found = np.any([each.mask for each in tracker.update(image)], axis=0)
            rows.append(
                (1000 * sum(tracker.cpu_seconds.values()), region_overlap(labels > 0, found))
            )
    return np.reshape(rows, (-1, len(clips), 2)).mean(axis=0)


def _crowd(count: int) -> Samples:
    """The demo's object, `count` times over on a grid."""
    scene = demo_scene(size=SIZES["480p"])
    model = scene.actors[0]
    small = np.diag([0.7, 0.7, 1])
    actors = [
        replace(
            model,
            label=n + 1,
            places=translation(160 * (n % 5) - 190, 220 * (n // 5) - 110) @ model.places @ small,
        )
        for n in range(count)
    ]
    return [(shot.image, shot.labels) for shot in islice(replace(scene, actors=actors), FRAMES)]


def _held_still(clip: Samples) -> Samples:
    """The first frame over and over, with fresh noise."""
    (image, labels), rng = clip[0], np.random.default_rng(0)
    noises = (2 * rng.standard_normal(image.shape, np.float32) for _ in clip)
    return [(cv2.add(image, noise, dtype=cv2.CV_8U), labels) for noise in noises]


def _show(names: list[str], figures: Array) -> None:
    for name, (milliseconds, overlap) in zip(names, figures, strict=True):
        ratio = milliseconds / figures[0, 0]
        click.echo(f"{name:12}{milliseconds:6.1f} ms  {ratio:.2f} times the first  J {overlap:.3f}")


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Footage for the sizes.")
@click.option("--only", multiple=True, help="A sequence's name.  [default: all]")
@click.option("--preset", default="default", show_default=True)
def main(data: Path | None, only: tuple[str, ...], preset: str) -> None:
    if data:
        clips = (load(each, Conditions())[:FRAMES] for each in list_sequences(data, list(only)))
    else:
        clips = iter([_crowd(1)])
    by_size = [_time_clips(preset, dict.fromkeys(SIZES, clip), SIZES) for clip in clips]
    _show(list(SIZES), np.mean(by_size, axis=0))
    crowds = {f"{count} objects": _crowd(count) for count in COUNTS}
    _show(list(crowds), _time_clips(preset, crowds, dict.fromkeys(crowds, SIZES["480p"])))
    pair = {"moving": (alone := _crowd(1)), "still": _held_still(alone)}
    _show(list(pair), _time_clips(preset, pair, dict.fromkeys(pair, SIZES["480p"])))


if __name__ == "__main__":
    main()
