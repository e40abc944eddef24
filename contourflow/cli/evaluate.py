"""`contourflow eval`."""

import json
import math
from pathlib import Path

import click

from contourflow.cli.options import PATH


@click.command("eval")
@click.argument("truth", type=PATH)
@click.argument("result", type=PATH)
@click.option("--every", type=click.IntRange(min=1), default=1, help="Score every Nth frame.")
@click.option("--per-object", is_flag=True, help="Score each label against the same label.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def command(truth: Path, result: Path, every: int, per_object: bool, as_json: bool) -> None:
    """Score masks against the ground truth: J, F and AR.

    TRUTH is a folder of PNG masks, or holds one for each sequence. RESULT mirrors it, with the
    masks in place or under masks/. The first and last frames are left out, a missing mask counts
    as empty, and void pixels (label 255 beside other labels) are not scored. In the mean,
    sequences count equally; with --per-object, objects do, as in DAVIS.
    """
    from contourflow.evaluation.metrics import Scores, mean_scores, score_folders

    def plain(scores: Scores) -> dict[str, float | None]:
        return {key: None if math.isnan(n) else n for key, n in scores._asdict().items()}

    scored = score_folders(truth, result, every, per_object)
    sequences = {name: mean_scores(labels.values()) for name, labels in scored.items()}
    mean = mean_scores(scores for labels in scored.values() for scores in labels.values())
    if as_json:
        named = {name: plain(scores) for name, scores in sequences.items()}
        click.echo(json.dumps({"sequences": named, "mean": plain(mean)}))
        return
    for name, scores in [*sequences.items(), ("mean", mean)]:
        click.echo(f"{name:24} J {scores.J:.3f}  F {scores.F:.3f}  AR {scores.AR:.3f}")
