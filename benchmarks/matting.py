"""Scores the soft edges of `export --format alpha` beside the hard masks that they start from.

Generated scenes are tracked from their first mask. Their true alpha, with motion blur and defocus,
comes from rendering each again with a white object on black.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import click
import cv2
import numpy as np

from contourflow import Tracker
from contourflow.algorithms.arrays import FloatMap, Image, Mask
from contourflow.algorithms.outline import signed_distance
from contourflow.io.export.cutout import cut_out
from contourflow.synthetic.scene import Scene
from contourflow.synthetic.sprites import Actor
from training.synthetic.random_scenes import random_scene

FRAME = 4
EDGE_PX = 8  # Errors are summed this near to the true contour.


def true_alpha(scene: Scene, index: int) -> FloatMap:
    def painted(actor: Actor) -> Actor:
        paint = np.full((2, 2, 3), 255 * actor.label, np.uint8)
        return replace(actor, parts=[replace(part, texture=paint) for part in actor.parts])

    black = replace(scene.planes[0], texture=np.zeros((2, 2, 3), np.uint8))
    sensor = replace(scene.sensor, gain=np.ones(len(scene)), noise=0)
    plain = Scene(scene.seed, scene.size, [black], list(map(painted, scene.actors)), sensor)
    return plain.shot(index).image[..., 0] / np.float32(255)


def samples(seeds: range, size: tuple[int, int]) -> Iterator[tuple[Image, Mask, FloatMap]]:
    """An image, its tracked mask and its true alpha, where the object is in view."""
    for seed in seeds:
        scene, tracker = random_scene(seed, size=size), Tracker()
        if not (shot := scene.shot(0)).labels.any():
            continue
        tracker.add(shot.image, mask=shot.labels > 0)
        for index in range(1, FRAME + 1):
            (found,) = tracker.update(image := scene.shot(index).image)
        if found.area and (truth := true_alpha(scene, FRAME)).max() > 0.5:
            yield image, found.mask, truth


def errors(alpha: FloatMap, truth: FloatMap) -> tuple[float, float, float]:
    """The absolute and squared error for each pixel of contour, and J of the soft masks."""
    distance = np.abs(signed_distance(truth > 0.5))
    wrong, length = np.abs(alpha - truth)[distance < EDGE_PX], np.count_nonzero(distance < 1) / 2
    overlap = np.minimum(alpha, truth).sum() / np.maximum(alpha, truth).sum()
    return wrong.sum() / length, np.square(wrong).sum() / length, overlap


@click.command(help=__doc__)
@click.option("--scenes", default=30, show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--height", default=720, show_default=True)
def main(scenes: int, first_seed: int, height: int) -> None:
    cv2.setNumThreads(1)
    rows: dict[str, list[tuple[float, ...]]] = {"hard mask": [], "blurred mask": [], "matte": []}
    seconds = []
    seeds = range(first_seed, first_seed + scenes)
    for image, mask, truth in samples(seeds, (height * 16 // 9, height)):
        x, y, width, high = box = cv2.boundingRect(mask.view(np.uint8))
        began = time.process_time()
        soft = cut_out(image, [(box, mask[y : y + high, x : x + width])], soft=True)[..., 3] / 255
        seconds.append(time.process_time() - began)
        hard = mask.astype(np.float32)
        for name, alpha in zip(rows, (hard, cv2.GaussianBlur(hard, (0, 0), 1), soft), strict=True):
            rows[name].append(errors(alpha, truth))
    click.echo(f"{'':14}absolute  squared  soft J")
    for name, scores in rows.items():
        click.echo(f"{name:14}" + "{:8.2f} {:8.2f} {:7.3f}".format(*np.mean(scores, axis=0)))
    better = sum(np.less(rows["matte"], rows["hard mask"])[:, 0])
    click.echo(f"Better in {better} of {len(seconds)}; median {np.median(seconds) * 1e3:.0f} ms.")


if __name__ == "__main__":
    main()
