"""Measures `--auto` on a data set of `frames/NAME` and `truth/NAME/00000.png`."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np

from contourflow import Tracker
from contourflow.algorithms.arrays import Array, Image, Mask
from contourflow.evaluation.metrics import read_truth
from contourflow.io.sources import open_source
from contourflow.settings import make_settings
from tests.support.auto import box_overlaps, follow_regions
from tests.support.datasets import Sequence, list_sequences

folder_argument = click.argument("folder", type=click.Path(exists=True, path_type=Path))
preset_option = click.option("--preset", default="default", show_default=True)


@click.group(help=__doc__)
def main() -> None:
    cv2.setNumThreads(1)


def images(sequence: Sequence) -> Iterator[Image]:
    with open_source(str(sequence.source)) as source:
        yield from (frame.image for frame in source.frames())


@main.command()
@folder_argument
@preset_option
@click.option("--frames", default=13, show_default=True, help="How many frames to run.")
def starts(folder: Path, preset: str, frames: int) -> None:
    """In how many sequences an object's box overlaps the truth's by more than 0.5."""
    rows = []
    for sequence in list_sequences(folder):
        results = islice(follow_regions(images(sequence), make_settings(preset)), frames)
        overlaps = [
            box_overlaps(result, read_truth(path) > 0)
            for result, path in zip(results, sequence.masks, strict=False)
        ]
        best = [max(each, default=0) for each in overlaps]
        extra = sum(overlap < 0.1 for overlap in overlaps[-1])
        rows.append((best[0] > 0.5, best[-1] > 0.5, extra))
        click.echo(f"{sequence.name:20} first {best[0]:.2f}  last {best[-1]:.2f}  extra {extra}")
    first, last, extra = np.sum(rows, axis=0)
    click.echo(
        f"of {len(rows)}: found on the first frame {first}, on the last {last}; "
        f"{extra} objects elsewhere on the last"
    )


@main.command()
@folder_argument
@click.option("--only", multiple=True, help="A sequence's name; all by default.")
@click.option("--line", type=(float,) * 4, help="x1 y1 x2 y2, to count crossings.")
def objects(folder: Path, only: tuple[str, ...], line: tuple[float, ...] | None) -> None:
    """How many objects start, and how many of them lie mostly off the true foreground."""
    lines = [{"name": "line", "points": [line[:2], line[2:]]}] if line else []
    for sequence in list_sequences(folder, list(only)):
        tracker, crossings = Tracker(auto=True, lines=lines), Counter[str]()
        on_truth: dict[int, list[float]] = defaultdict(list)
        with open_source(str(sequence.source)) as source:
            for frame, path in zip(source.frames(), sequence.masks, strict=False):
                truth = read_truth(path) > 0
                for each in tracker.update(frame.image, time=frame.time):
                    if each.mask.any():
                        on_truth[each.id].append(truth[each.mask].mean())
                crossings.update(event["to"] for event in tracker.events)
        false = [len(parts) for parts in on_truth.values() if np.mean(parts) < 0.2]
        counts = "".join(f"; {count} to the {side}" for side, count in crossings.items())
        click.echo(
            f"{sequence.name:20}{len(on_truth)} objects, {len(false)} false, "
            f"the longest for {max(false, default=0)} frames{counts}"
        )


def cleaned(mask: Mask) -> Mask:
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(3))
    return cv2.morphologyEx(opened, cv2.MORPH_CLOSE, disc(9)) > 0


def disc(side: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


@main.command()
@folder_argument
@preset_option
@click.option("--only", multiple=True, help="A sequence's name; all by default.")
def foreground(folder: Path, preset: str, only: tuple[str, ...]) -> None:
    """Per-pixel F1 over all frames, beside OpenCV's MOG2 with and without its shadows."""
    click.echo(f"{'':20} --auto   MOG2  +shadows   ids  ms/frame")
    rows = []
    for sequence in list_sequences(folder, list(only)):
        mog2 = cv2.createBackgroundSubtractorMOG2()
        common, total, ids, seconds = np.zeros(3), np.zeros(3), set(), 0.0
        results = follow_regions(images(sequence), make_settings(preset))
        for path in sequence.masks:
            began = time.thread_time()
            result = next(results)
            seconds += time.thread_time() - began if result.frame.index else 0
            truth, votes = read_truth(path) > 0, mog2.apply(result.frame.image)
            masks = np.array([result.labels > 0, cleaned(votes == 255), cleaned(votes > 0)])
            common += np.count_nonzero(masks & truth, axis=(1, 2))
            total += np.count_nonzero(masks, axis=(1, 2)) + np.count_nonzero(truth)
            ids |= {each.id for each in result.objects}
        rows.append(2 * common / total)
        scores = "".join(f"{score:7.3f}" for score in rows[-1])
        click.echo(
            f"{sequence.name:20}{scores}{len(ids):9}{1000 * seconds / len(sequence.masks):10.1f}"
        )
    click.echo(f"{'mean':20}" + "".join(f"{score:7.3f}" for score in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
