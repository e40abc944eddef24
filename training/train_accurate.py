"""Fits the `accurate` preset's fusion net on real footage, and cross-validates it by sequence.

It starts from the default net, and needs the work folder that `training.train_default` left.
Samples of generated scenes, without the network's cues, are mixed in, so that the net keeps what it
knew of kinds of scene that the footage lacks.
"""

import copy
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
import torch

from contourflow.algorithms import inference as runtime
from contourflow.algorithms.arrays import FloatMap
from contourflow.algorithms.segmentation.cues.stack import CUE_COUNT
from contourflow.algorithms.segmentation.deep.segmenter import DEEP_CUE_COUNT, DeepSegmenter
from contourflow.algorithms.segmentation.fusion import LOGIT_BIAS
from contourflow.evaluation.metrics import mean_scores, read_truth, score_frames
from contourflow.frames import Frame
from contourflow.io.sources import open_source
from contourflow.pipeline.engine import LoopState
from contourflow.pipeline.executors.local import one_thread
from contourflow.results import render
from contourflow.tracking.commands import make_start
from contourflow.tracking.model_cache import backbone_path
from tests.support.datasets import Sequence, list_sequences
from training import train_default
from training.augment import Clip, compress, play
from training.dataset import Sample, load_samples, save_samples
from training.model import FusionNet, export
from training.rollouts import graph_with, roll_out
from training.train import train

FOLDS = 3
RUNS_PER_SEQUENCE = 4
MAX_RUN = 50
STEPS = 1300
RATE = 0.005
GENERATED_FRACTION = 0.25
# Going part of the way back to the default net's weights holds up better on other kinds of footage.
KEPT_OF_DEFAULT = 0.35
# Of the two ridge regressions and two matches, until a net has learned better.
FIRST_DEEP_WEIGHTS = np.array([0.15, 0.35, 0.1, 0.1], np.float32)


def _method(fusion: runtime.Fusion) -> DeepSegmenter:
    return DeepSegmenter(partial(backbone_path, None), fusion)


def _with_deep_cues(shallow: runtime.Fusion, cues: FloatMap) -> tuple[FloatMap, float]:
    logits, quality = shallow(cues[:CUE_COUNT])
    return logits + LOGIT_BIAS + np.tensordot(FIRST_DEEP_WEIGHTS, cues[CUE_COUNT:], 1), quality


def _frames(sequence: Sequence) -> Iterator[Frame]:
    with open_source(str(sequence.source)) as source:
        yield from source.frames()


def _clip(sequence: Sequence) -> Clip:
    images = (frame.image for frame in _frames(sequence))
    return compress(zip(images, map(read_truth, sequence.masks), strict=True), quality=95)


def _widened(weights: Path) -> FusionNet:
    """The default net, with inputs for the network's cues that start at zero."""
    state = torch.load(weights)
    extra = DEEP_CUE_COUNT - CUE_COUNT
    state["mix.weight"] = torch.nn.functional.pad(state["mix.weight"], (0, 0, 0, 0, 0, extra))
    net = FusionNet(DEEP_CUE_COUNT)
    net.load_state_dict(state)
    return net


def _without_deep_cues(sample: Sample) -> Sample:
    planes = np.insert(sample.planes, [CUE_COUNT] * (DEEP_CUE_COUNT - CUE_COUNT), 0, axis=2)
    return Sample(planes, sample.unseen)


def _track(model: Path, sequences: list[Sequence], out: Path) -> None:
    """As `track` does from the first mask, but with another net."""
    engine, stages = graph_with(_method(runtime.FusionNet(model)))
    for sequence in sequences:
        (out / sequence.name).mkdir(parents=True, exist_ok=True)
        loop, stages.states, first = LoopState(), {}, read_truth(sequence.masks[0])
        for frame in _frames(sequence):
            starts = [] if frame.index else [make_start(1, frame.size, mask=first)]
            outcome = engine.step(loop, frame, stages, starts)
            loop, labels = outcome.loop, render(frame, outcome.tracks, frame.size, False).labels
            cv2.imwrite(str(out / sequence.name / f"{frame.index:05}.png"), labels)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=0)
def main(data: Path, work: Path, seed: int) -> None:
    torch.set_num_threads(1)
    sequences, last = list_sequences(data), work / f"default-{len(train_default.ROUNDS) - 1}"
    # No net that saw real footage drives the roll-outs, so nothing leaks between the folds.
    driver = partial(_with_deep_cues, runtime.FusionNet(runtime.WEIGHTS / "default.onnx"))
    folds = [sequences[fold::FOLDS] for fold in range(FOLDS)]
    stems = [work / f"accurate-{fold}" for fold in range(FOLDS)]
    for number, (fold, stem) in enumerate(zip(folds, stems, strict=True)):
        if not stem.with_suffix(".npy").exists():
            rng = np.random.default_rng((seed, number))
            clips = map(_clip, fold)
            runs = (play(c, rng, MAX_RUN) for c in clips for _ in range(RUNS_PER_SEQUENCE))
            save_samples(roll_out(_method(driver), runs, rng), stem)

    base, real = _widened(work / "default.pt"), [load_samples(stem) for stem in stems]
    generated = load_samples(last)
    step = max(round(len(generated) / (GENERATED_FRACTION * sum(map(len, real)))), 1)
    generated = [_without_deep_cues(sample) for sample in generated[::step]]

    def fitted(left_out: int | None, model: Path) -> Path:
        net = copy.deepcopy(base)
        samples = [each for fold, part in enumerate(real) if fold != left_out for each in part]
        train(net, samples + generated, STEPS, RATE, seed)
        with torch.no_grad():
            for tuned, original in zip(net.parameters(), base.parameters(), strict=True):
                tuned.lerp_(original, KEPT_OF_DEFAULT)
        export(net, model)
        return model

    shutil.copy(fitted(None, work / "accurate.onnx"), runtime.WEIGHTS / "accurate.onnx")
    out = work / "cross-validated"
    for number, (fold, stem) in enumerate(zip(folds, stems, strict=True)):
        _track(fitted(number, stem.with_suffix(".onnx")), fold, out)
    scores = mean_scores(mean_scores(score_frames(s.truth, out / s.name)) for s in sequences)
    click.echo(f"cross-validated: J {scores.J:.3f}  F {scores.F:.3f}; the masks are in {out}")


if __name__ == "__main__":
    with one_thread():
        main()
