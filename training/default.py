"""Fits the `default` preset's fusion net on generated scenes, by rounds of roll-outs.

usage: python -m training.default WORK_FOLDER
"""

import shutil
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch

from contourflow.algorithms.fused import net as runtime
from contourflow.algorithms.fused.cues import CUE_COUNT
from contourflow.algorithms.fused.segmenter import FusedSegmenter
from contourflow.pipeline.local import one_thread
from training.clips import generated_clip, play
from training.fit import fit
from training.net import FusionNet, export
from training.rollouts import by_hand, roll_out
from training.samples import load_samples, save_samples


class Round(NamedTuple):
    scenes: range
    longest: int  # Frames in a run.
    steps: int
    rate: float
    pooled: int  # Rounds whose samples are fitted, this one included.


ROUNDS = (
    Round(range(0, 70), 25, 700, 0.02, 1),
    Round(range(70, 190), 40, 2000, 0.015, 2),
)


@click.command(help=__doc__)
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--seed", default=0)
def main(work: Path, seed: int) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    net, fusion = FusionNet(CUE_COUNT), by_hand
    for number, plan in enumerate(ROUNDS):
        stem = work / f"default-{number}"
        # Finished steps are kept in the work folder, so a stopped fit goes on where it was.
        if stem.with_suffix(".pt").exists():
            net.load_state_dict(torch.load(stem.with_suffix(".pt")))
        else:
            if not stem.with_suffix(".npy").exists():
                rng = np.random.default_rng((seed, number))
                clips = (generated_clip(scene, work / "clips") for scene in plan.scenes)
                runs = (play(clip, rng, plan.longest) for clip in clips)
                save_samples(roll_out(FusedSegmenter(fusion), runs, rng), stem)
            pool = range(number + 1 - plan.pooled, number + 1)
            samples = [each for n in pool for each in load_samples(work / f"default-{n}")]
            fit(net, samples, plan.steps, plan.rate, seed + number)
            torch.save(net.state_dict(), stem.with_suffix(".pt"))
            export(net, stem.with_suffix(".onnx"))
        fusion = runtime.FusionNet(stem.with_suffix(".onnx"))
    shutil.copy(stem.with_suffix(".onnx"), runtime.WEIGHTS / "default.onnx")


if __name__ == "__main__":
    with one_thread():
        main()
