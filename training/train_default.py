"""Trains the `default` preset's fusion net on generated scenes, by rounds of roll-outs.

usage: python -m training.train_default WORK_FOLDER
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch

from contourflow.algorithms import inference as runtime
from contourflow.algorithms.segmentation.cues.stack import CUE_COUNT
from contourflow.algorithms.segmentation.fusion import FusedSegmenter
from contourflow.pipeline.executors.local import one_thread
from training.augment import SCENES, degrade, generated_clip, play
from training.dataset import load_samples, save_samples
from training.model import FusionNet, export
from training.rollouts import linear_fusion, roll_out
from training.train import train


class Round(NamedTuple):
    runs: int
    longest: int  # Frames in a run.
    steps: int
    rate: float
    pooled: int  # Rounds whose samples are trained on, this one included.


ROUNDS = (
    Round(70, 25, 700, 0.02, 1),
    Round(130, 40, 1800, 0.015, 2),
    Round(240, 45, 4500, 0.012, 2),
    Round(330, 45, 6000, 0.009, 2),
)


def _runs(plan: Round, cache: Path, rng: np.random.Generator) -> Iterator[Iterator]:
    scenes = rng.permutation(SCENES)[: plan.runs].tolist()
    for scene, other in zip(scenes, scenes[1:] + scenes[:1], strict=True):
        shots = play(generated_clip(scene, cache), rng, plan.longest)
        yield degrade(shots, generated_clip(other, cache), rng)


@click.command(help=__doc__)
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--seed", default=0)
def main(work: Path, seed: int) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    net, fusion = FusionNet(CUE_COUNT), linear_fusion
    for number, plan in enumerate(ROUNDS):
        stem = work / f"default-{number}"
        # Finished steps are kept in the work folder, so a stopped run goes on where it was.
        if stem.with_suffix(".pt").exists():
            net.load_state_dict(torch.load(stem.with_suffix(".pt")))
        else:
            if not stem.with_suffix(".npy").exists():
                rng = np.random.default_rng((seed, number))
                runs = _runs(plan, work / "clips", rng)
                save_samples(roll_out(FusedSegmenter(fusion), runs, rng), stem)
            pool = range(number + 1 - plan.pooled, number + 1)
            samples = [each for n in pool for each in load_samples(work / f"default-{n}")]
            train(net, samples, plan.steps, plan.rate, seed + number)
            torch.save(net.state_dict(), stem.with_suffix(".pt"))
            export(net, stem.with_suffix(".onnx"))
        fusion = runtime.FusionNet(stem.with_suffix(".onnx"))
    # The mean of the last two rounds carries over to real footage better than either does.
    latest, earlier = net.state_dict(), torch.load(work / f"default-{len(ROUNDS) - 2}.pt")
    net.load_state_dict({name: (latest[name] + earlier[name]) / 2 for name in latest})
    torch.save(net.state_dict(), work / "default.pt")
    export(net, runtime.WEIGHTS / "default.onnx")


if __name__ == "__main__":
    with one_thread():
        main()
