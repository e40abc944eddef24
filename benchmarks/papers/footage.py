"""Clips with their truth, from the folders that the user names."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from benchmarks import datasets
from contourflow.algorithms.arrays import Image, Mask
from contourflow.evaluation.metrics import read_truth
from contourflow.io.sources import open_source


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    images: list[Image]
    objects: list[list[Mask]]  # Each object's true mask on each frame.
    shapes: Path | None = None  # A model that was trained on other frames.
    elapsed: int = 1  # Source frames from one image to the next.

    def part(self, frames: slice) -> "Clip":
        objects = [masks[frames] for masks in self.objects]
        elapsed = self.elapsed * (frames.step or 1)
        return replace(self, images=self.images[frames], objects=objects, elapsed=elapsed)


@dataclass(frozen=True, eq=False)
class Footage:
    sequences: Sequence[datasets.Sequence]  # Empty without `--data`.
    scratch: Path  # For files that a claim needs while it runs.
    most_frames: int | None = None

    def clips(self, preferred: Collection[str] = ()) -> Iterator[Clip]:
        """The sequences with masks: those named in `preferred`, or all if there is none such.

        All of a sequence's labels count as one object.
        """
        masked = [each for each in self.sequences if each.masks]
        for sequence in [each for each in masked if each.name in preferred] or masked:
            masks = [read_truth(path) > 0 for path in sequence.masks[: self.most_frames]]
            with open_source(str(sequence.source)) as source:
                images = [frame.image for frame in islice(source.frames(), len(masks))]
            yield Clip(sequence.name, images, [masks[: len(images)]])
