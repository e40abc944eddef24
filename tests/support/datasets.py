"""Lists the sequences of a data set: `frames/NAME`, each with its `truth/NAME`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError, nearest_name
from contourflow.evaluation.metrics import mask_files


@dataclass(frozen=True, slots=True)
class Sequence:
    name: str
    source: Path  # A video or a folder of images.
    truth: Path  # A folder of PNG masks, or a text file of boxes.

    @property
    def masks(self) -> list[Path]:
        """In the order of frames. Empty where the truth is boxes."""
        return mask_files(self.truth) if self.truth.is_dir() else []

    @property
    def boxes(self) -> Array:
        """A row of x, y, width and height per frame; NaN while the object is out of view."""
        return np.loadtxt(self.truth, delimiter=",", ndmin=2)


def list_sequences(folder: Path, names: list[str] | None = None) -> list[Sequence]:
    """The sequences that have both frames and truth, or just those of `names`."""
    found: dict[str, Sequence] = {}
    for source in sorted((folder / "frames").glob("[!.]*")):
        name = source.name if source.is_dir() else source.stem
        for truth in (folder / "truth" / name, folder / "truth" / f"{name}.txt"):
            if truth.exists():
                found.setdefault(name, Sequence(name, source, truth))
    if not found:
        raise InputError(f"{folder}: no sequence has both frames/NAME and truth/NAME")
    for name in names or []:
        if name not in found:
            raise InputError(f"{folder}: no sequence {name!r}: {nearest_name(name, found)}")
    return [found[name] for name in names or found]
