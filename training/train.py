"""Trains a net while worker processes collect samples with its latest weights.

A net that is trained on another tracker's frames never sees its own mistakes, and cannot correct
them. So this is DAgger (Ross et al., 2011), with collection and training side by side.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from multiprocessing import TimeoutError as NoResultYet
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import cv2

from contourflow.algorithms.inference import Fusion, FusionNet
from contourflow.errors import InputError
from contourflow.pipeline.executors.local import one_thread
from training.dataset import Sample, load_samples, save_samples
from training.photos import PhotoAssets

# (a scene's seed, the assets, the latest net if there is one) -> samples
Collect = Callable[[int, PhotoAssets, Fusion | None], Iterable[Sample]]
# Lower seeds are left for tests, which must not have been trained on.
SEEDS_PER_RUN = 1_000_000
EXPORTS = 40
WARM_UP_STEPS = 200

_assets = cache(PhotoAssets)


def training_command(function: Callable[..., None]) -> click.Command:
    decorators = [
        click.command(),
        click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path)),
        click.argument("out", type=click.Path(dir_okay=False, path_type=Path)),
        click.option("--minutes", type=float, required=True, help="How long to train."),
        click.option("--workers", default=max(os.cpu_count() - 1, 1), help="Collecting processes."),
        click.option("--batch", default=64, help="Samples in a step."),
        click.option("--buffer-gb", default=40.0, help="Memory for the newest samples."),
        click.option("--rate", default=0.006, help="The highest learning rate."),
        click.option("--start-from", type=click.Path(exists=True), help="A net to fine-tune."),
        click.option("--first-scenes", default=0, help="Collect this many before training."),
        click.option("--seed", default=0),
    ]
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


def _collect(collect: Collect, folder: Path, work: Path, seed: int) -> Path | None:
    weights, path = work / "latest.onnx", work / f"{seed}.samples"
    fusion = FusionNet(weights) if weights.exists() else None
    try:
        with one_thread():
            samples = list(collect(seed, _assets(folder), fusion))
    except (ValueError, InputError, cv2.error) as error:
        # One degenerate scene in thousands must not end a long run.
        click.echo(f"skipped scene {seed}: {error!r}", err=True)
        return None
    if not samples:
        return None
    save_samples(samples, path)
    return path


def train(
    collect: Collect,
    cues: int,
    *,
    folder: Path,
    out: Path,
    minutes: float,
    workers: int,
    start_from: Path | None,
    first_scenes: int,
    seed: int,
    **optimiser_params: Any,
) -> None:
    """The clock starts after the first scenes. The rate falls to zero as the time runs out."""
    with TemporaryDirectory() as temporary, get_context("spawn").Pool(workers) as pool:
        work, first = Path(temporary), (seed + 1) * SEEDS_PER_RUN
        if start_from:
            shutil.copy(start_from, work / "latest.onnx")
        seeds = range(first, first + SEEDS_PER_RUN)
        files = pool.imap_unordered(partial(_collect, collect, folder, work), seeds)
        # Late, so that the workers do not load PyTorch.
        import torch

        from training.model import FusionNet as Net
        from training.model import export, load_weights
        from training.optimise import Optimiser, OptimiserParams

        torch.set_num_threads(1)
        # The momenta of dead units decay into denormal numbers, which are very slow on a CPU.
        torch.set_flush_denormal(True)
        torch.manual_seed(seed)
        net = Net(cues)
        if start_from:
            load_weights(net, start_from)
        optimiser = Optimiser(net, OptimiserParams(**optimiser_params), seed)
        scenes = samples = steps = exports = 0

        def receive(timeout: float | None) -> None:
            nonlocal scenes, samples
            if path := files.next(timeout):
                cells, index = load_samples(path)
                path.unlink()
                optimiser.add(cells, index)
                samples += len(index)
            scenes += 1

        while scenes < max(workers, first_scenes):
            receive(None)
        if not samples:
            raise click.ClickException(f"no scene could be made from {folder}")
        began = time.monotonic()
        while (progress := (time.monotonic() - began) / (60 * minutes)) < 1:
            with suppress(NoResultYet):
                receive(0)
            steps += 1
            optimiser.step(min(steps / WARM_UP_STEPS, 1, 1.6 * (1 - progress)))
            if int(progress * EXPORTS) > exports:
                exports = int(progress * EXPORTS)
                export(net, work / "latest.onnx")
                loss, quality_loss, overlap = optimiser.figures.tolist()
                click.echo(
                    f"{progress:.0%}: {steps} steps, {scenes} scenes, {samples} samples, "
                    f"loss {loss:.3f} and {quality_loss:.3f}, overlap {overlap:.3f}"
                )
        export(net, out)
