"""Trains the net that finds first outlines from boxes, polygons and points, on generated scenes.

usage: python -m training.train_prompt WORK_FOLDER
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np
import torch

from contourflow.algorithms import inference as runtime
from contourflow.algorithms.arrays import Mask
from contourflow.algorithms.initialisation import prompt_segmenter
from contourflow.algorithms.initialisation.prompt_cues import (
    PROMPT_CUE_COUNT,
    Prompt,
    PromptCues,
    first_guess,
)
from contourflow.algorithms.outline import Outline
from contourflow.algorithms.window import Window, crop
from contourflow.pipeline.executors.local import one_thread
from training.augment import FIRST_PORTRAIT, generated_clip, play
from training.dataset import Sample, load_samples, make_sample, save_samples
from training.model import FusionNet, export
from training.train import train

# Images, steps and rate of each round.
ROUNDS = ((1500, 1200, 0.02), (2500, 4500, 0.015))


def _random_prompt(truth: Mask, rng: np.random.Generator) -> tuple[Window, Prompt]:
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
    window = prompt_segmenter.prompt_window(prompt, size)
    return window, prompt_segmenter.region_prompt(kind, prompt, window, size)


def _samples(
    cache: Path, count: int, fusion: runtime.Fusion | None, rng: np.random.Generator
) -> Iterator[Sample]:
    """The first pass on each image and, once there is a net, the passes that follow from it."""
    clips = [generated_clip(scene, cache) for scene in range(FIRST_PORTRAIT)]
    for chosen in rng.integers(len(clips), size=count):
        for image, truth in play(clips[chosen], rng, longest=1):
            window, prompt = _random_prompt(truth, rng)
            reader, guess = PromptCues(crop(image, window).pixels, prompt), first_guess(prompt)
            cues = reader.cues(guess, first=True)
            yield make_sample(cues, window, truth)
            for _ in range(rng.integers(1, prompt_segmenter.PASSES) if fusion else 0):
                cues = reader.cues(prompt_segmenter.next_guess(fusion(cues)[0]), first=False)
                yield make_sample(cues, window, truth)


@click.command(help=__doc__)
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--seed", default=0)
def main(work: Path, seed: int) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    net, fusion, samples = FusionNet(PROMPT_CUE_COUNT), None, []
    for number, (images, steps, rate) in enumerate(ROUNDS):
        stem = work / f"start-{number}"
        rng = np.random.default_rng((seed, number))
        save_samples(_samples(work / "clips", images, fusion, rng), stem)
        samples += load_samples(stem)
        train(net, samples, steps, rate, seed + number)
        export(net, stem.with_suffix(".onnx"))
        fusion = runtime.FusionNet(stem.with_suffix(".onnx"))
    shutil.copy(stem.with_suffix(".onnx"), runtime.WEIGHTS / "start.onnx")


if __name__ == "__main__":
    with one_thread():
        main()
