"""J, F, AR and CPU milliseconds per stage, on a folder of `frames/NAME` and `truth/NAME`.

Every method runs on a sequence before the next is loaded, on one thread, so that all of them
meet the same machine. Decoding is not counted.
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
import cv2
import numpy as np
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

from benchmarks.peers import PEERS, SLOW_PEERS
from benchmarks.trial import OCCLUDERS, Conditions, Trial, load, run_trial
from contourflow.evaluation.metrics import mean_scores
from contourflow.settings import PRESETS
from tests.support.datasets import Sequence, list_sequences

CONTRIB_ADVICE = (
    "CSRT is in OpenCV's contrib build: pip install --no-deps --target .tools/contrib "
    "opencv-contrib-python-headless, and run with PYTHONPATH=.tools/contrib"
)


def _try_all(methods: tuple[str, ...], conditions: Conditions, sequence: Sequence) -> list[Trial]:
    frames = load(sequence, conditions)
    return [run_trial(method, sequence, frames, conditions) for method in methods]


def _milliseconds(trials: tuple[Trial, ...]) -> Counter[str]:
    """Per stage and frame. Sequences count equally, as they do in the scores."""
    total: Counter[str] = Counter()
    for trial in trials:
        share = 1000 / trial.frames / len(trials)
        total.update({stage: spent * share for stage, spent in trial.cpu_seconds.items()})
    return total


def _honesty(trials: tuple[Trial, ...]) -> str:
    remarks = []
    pairs = np.array([pair for trial in trials for pair in trial.confidences]).reshape(-1, 2)
    if 0 < np.count_nonzero(good := pairs[:, 1] >= 0.5) < len(pairs):
        remarks.append(f"confidence ROC area {roc_auc_score(good, pairs[:, 0]):.3f}")
    if absences := [shown for trial in trials for shown in trial.absences]:
        remarks.append(f"not tracked in {np.mean(absences):.0%} of {len(absences)} absent frames")
    return "; ".join(remarks)


def _plot(points: dict[str, tuple[float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for method, (milliseconds, overlap) in points.items():
        axes.scatter(milliseconds, overlap, color="gray" if method in PEERS else "tab:green")
        axes.annotate(method, (milliseconds, overlap), (5, 4), textcoords="offset points")
    axes.set(xscale="log", xlabel="CPU milliseconds per frame, one thread", ylabel="mean J")
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    axes.set_xticks([5, 10, 20, 50, 100, 200])
    axes.margins(x=0.3, y=0.1)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=100)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--method",
    "methods",
    multiple=True,
    help="A peer, or a preset with settings: default,shape.prior=none.  [default: all but sam2]",
)
@click.option("--from-box", is_flag=True, help="Start from the first mask's box.")
@click.option("--from-click", is_flag=True, help="Start from the first mask's deepest point.")
@click.option("--every", default=1, help="Use every Nth frame.")
@click.option("--shake", "shake_px", default=0, help="Shift frames by up to this many pixels.")
@click.option("--occlude", type=click.Choice(list(OCCLUDERS)), help="Hide parts of the object.")
@click.option("--variant", default=0, help="Crop N/2 pixels, and mirror if N is odd.")
@click.option("--masks-out", type=click.Path(path_type=Path), help="Keep the masks here.")
@click.option("--only", multiple=True, help="A sequence's name.  [default: all]")
@click.option("--jobs", default=1, help="Sequences at a time.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw J against time into this file.")
def main(
    folder: Path,
    methods: tuple[str, ...],
    only: tuple[str, ...],
    jobs: int,
    plot: Path | None,
    **rest,
) -> None:
    methods = methods or (*PRESETS, *(name for name in PEERS if name not in SLOW_PEERS))
    if any(name.startswith("csrt") for name in methods) and not hasattr(cv2, "TrackerCSRT"):
        raise click.UsageError(CONTRIB_ADVICE)
    sequences = list_sequences(folder, list(only))
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        work = pool.map(partial(_try_all, methods, Conditions(**rest)), sequences)
        rows = list(tqdm(work, total=len(sequences), unit="sequence", disable=None))

    click.echo(f"{'J':20}" + "  ".join(methods))
    for sequence, row in zip(sequences, rows, strict=True):
        cells = (
            f"{mean_scores(t.scores).J:<{len(m)}.3f}" for m, t in zip(methods, row, strict=True)
        )
        click.echo(f"{sequence.name:20}" + "  ".join(cells))
    by_method = dict(zip(methods, zip(*rows, strict=True), strict=True))
    points = {}
    for method, trials in by_method.items():
        scores, stages = mean_scores(mean_scores(t.scores) for t in trials), _milliseconds(trials)
        points[method] = (stages.total(), scores.J)
        line = f"J {scores.J:.3f}  F {scores.F:.3f}  AR {scores.AR:.3f}  {stages.total():.1f} ms"
        if "csrt" in by_method:
            line += f"  {stages.total() / _milliseconds(by_method['csrt']).total():.3f} of CSRT"
        if "sam2" in by_method:
            line += f"  1/{_milliseconds(by_method['sam2']).total() / stages.total():.0f} of SAM 2"
        details = ", ".join(f"{stage} {spent:.2f} ms" for stage, spent in stages.items())
        click.echo(f"\n{method}: {line}\n  {details}\n  {_honesty(trials)}".rstrip())
    if plot:
        _plot(points, plot)


if __name__ == "__main__":
    main()
