"""Compares the values of `motion.search` on a data set of `frames/NAME` and `truth/NAME`.

For each it prints the mean overlap (J, or of boxes if there are no masks), the fraction of frames
where that is above 0.5, the fraction on which the search moved the object, and after how many
frames the object was found again each time that it returned to view.
"""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import numpy as np

from contourflow import Tracker
from contourflow.algorithms.arrays import Array, Image
from contourflow.evaluation.metrics import read_truth, region_overlap
from contourflow.io.sources import open_source
from tests.support.auto import box_overlap
from tests.support.camera_shake import shake_offsets, with_shake
from tests.support.datasets import Sequence, list_sequences

SEARCHES = ("pso", "particle-filter", "none")
FOUND_OVERLAP = 0.3  # A returning object is seldom whole, and the true boxes are loose then.


def labelled_frames(sequence: Sequence, every: int, shake_px: int) -> Iterator[tuple[Image, Array]]:
    """Each frame with its true mask or box."""
    truths = (sequence.masks or sequence.boxes)[::every]
    offsets = shake_offsets(len(truths), shake_px)
    with open_source(str(sequence.source), every=every) as source:
        images = with_shake((frame.image for frame in source.frames()), offsets)
        if sequence.masks:
            masks = ((read_truth(path) > 0).view(np.uint8) for path in truths)
            yield from zip(images, with_shake(masks, offsets, labels=True), strict=False)
        else:
            yield from zip(images, truths + np.pad(offsets, ((0, 0), (0, 2))), strict=False)


def follow(tracker: Tracker, clip: Iterator[tuple[Image, Array]], every: int) -> Array:
    """A row a frame: the overlap (NaN while out of view), and whether the search acted."""
    image, truth = next(clip)
    tracker.add(image, **{"mask" if truth.ndim == 2 else "box": truth})
    rows = []
    for image, truth in clip:
        (found,) = tracker.update(image, elapsed=every)
        if truth.ndim == 2:
            overlap = region_overlap(truth > 0, found.mask) if truth.any() else np.nan
        else:
            overlap = np.nan if np.isnan(truth[0]) else box_overlap(truth, found.bbox or (0,) * 4)
        rows.append((overlap, "search" in found.aided_by))
    return np.array(rows)


def delays(overlaps: Array) -> list[str]:
    returns = 1 + np.flatnonzero(np.isnan(overlaps[:-1]) & ~np.isnan(overlaps[1:]))
    found = [np.flatnonzero(overlaps[first:] > FOUND_OVERLAP) for first in returns]
    return [str(frames[0]) if len(frames) else "never" for frames in found]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--preset", default="default", show_default=True)
@click.option("--search", "searches", multiple=True, type=click.Choice(SEARCHES), default=SEARCHES)
@click.option(
    "--shake", default=0, help="Shift each frame by up to this many pixels from the last."
)
@click.option("--every", default=1, help="Use every Nth frame.")
@click.option("--frames", type=int, help="Use at most this many of each sequence.")
@click.option("--only", multiple=True, help="A sequence's name; all by default.")
def main(
    folder: Path,
    preset: str,
    searches: tuple[str, ...],
    shake: int,
    every: int,
    frames: int | None,
    only: tuple[str, ...],
) -> None:
    for search in searches:
        click.echo(f"{search:20}overlap   held  moved  found after")
        means = []
        for sequence in list_sequences(folder, list(only)):
            tracker = Tracker(preset, {"motion.search": search})
            overlaps, moved = follow(
                tracker, islice(labelled_frames(sequence, every, shake), frames), every
            ).T
            visible = overlaps[~np.isnan(overlaps)]
            means.append((visible.mean(), (visible > 0.5).mean(), moved.mean()))
            figures = "".join(f"{figure:7.3f}" for figure in means[-1])
            click.echo(f"{sequence.name:20}{figures}  {' '.join(delays(overlaps))}")
        click.echo(f"{'mean':20}" + "".join(f"{figure:7.3f}" for figure in np.mean(means, axis=0)))


if __name__ == "__main__":
    main()
