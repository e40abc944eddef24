"""Clips with their ground truth, from the folders that the user names."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from contourflow.evaluation.metrics import read_truth
from contourflow.io.sources import open_source
from tests.support import datasets
from tests.support.paper_scenes import Clip

# The walking people and animals of DAVIS 2016's training set, SegTrack and SBI.
WALKERS = ("bear", "hike", "kite-walk", "lucia", "stroller", "segtrack-girl", "sbi-ibm-walk")


@dataclass(frozen=True, eq=False)
class Footage:
    sequences: Sequence[datasets.Sequence]  # Empty without `--data`.
    scratch: Path  # For files that a claim needs while it runs.
    seeds: range  # Of the generated scenes.
    max_frames: int | None = None

    def clips(self, preferred: Collection[str] = ()) -> Iterator[Clip]:
        """The sequences with masks: those named in `preferred`, or all if there is none such.

        All of a sequence's labels count as one object.
        """
        masked = [each for each in self.sequences if each.masks]
        for sequence in [each for each in masked if each.name in preferred] or masked:
            masks = [read_truth(path) > 0 for path in sequence.masks[: self.max_frames]]
            with open_source(str(sequence.source)) as source:
                images = [frame.image for frame in islice(source.frames(), len(masks))]
            yield Clip(sequence.name, images, [masks[: len(images)]])
