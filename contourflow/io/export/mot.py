"""MOTChallenge text, in the two forms that its readers need.

TrackEval refuses any class above 1. CVAT needs a class on every line, and counts pixels from 0.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO
from zipfile import ZIP_DEFLATED, ZipFile

from contourflow.io.export.coco import UNLABELLED
from contourflow.io.export.target import drafted
from contourflow.io.output.reader import ResultFolder, StoredObject

_LEAST_VISIBILITY = 0.01  # At 0, CVAT calls a box occluded.


def write_mot(results: ResultFolder, file: TextIO) -> None:
    """A tracker's results. Ground positions stay out: the eighth cell is read as the class."""
    for frame, each in _visible(results):
        file.write(_line(frame, each.id, *_box(each, 1), each.confidence, 1, _visibility(each), -1))


def write_mot_labels(results: ResultFolder, file: TextIO) -> None:
    """The name of class 1."""
    file.write(_label_line(results.labels[0] if len(results.labels) == 1 else None))


def write_cvat(results: ResultFolder, path: Path) -> None:
    """The archive that CVAT imports as MOT 1.1. A track has one label there: the object's last."""
    labels = {each.id: _label_line(each.label) for _, each in _visible(results)}
    classes = {label: number for number, label in enumerate(sorted(set(labels.values())), 1)}
    with drafted(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED) as archive:
        archive.writestr("gt/labels.txt", "".join(classes).encode(errors="replace"))
        with io.TextIOWrapper(archive.open("gt/gt.txt", "w", force_zip64=True), "ascii") as file:
            for frame, each in _visible(results):
                # The seventh cell says that the box is not to be ignored.
                rest = 1, classes[labels[each.id]], _visibility(each)
                file.write(_line(frame, each.id, *_box(each, 0), *rest))


def _visible(results: ResultFolder) -> Iterator[tuple[int, StoredObject]]:
    """The format counts frames from 1."""
    return ((record.frame + 1, each) for record in results.records() for each in record.visible)


def _box(stored: StoredObject, first_pixel: int) -> tuple[float, ...]:
    """It includes hidden parts."""
    assert stored.bbox is not None
    x, y, width, height = stored.full_bbox or stored.bbox
    return x + first_pixel, y + first_pixel, width, height


def _visibility(stored: StoredObject) -> float:
    assert stored.bbox is not None
    if stored.status != "occluded":
        return 1
    (_, _, width, height), (_, _, full_width, full_height) = stored.bbox, _box(stored, 0)
    fraction = width * height / max(full_width * full_height, width * height)
    return max(round(fraction, 2), _LEAST_VISIBILITY)


def _line(*cells: float) -> str:
    return ",".join(f"{cell:.12g}" for cell in cells) + "\n"


def _label_line(label: str | None) -> str:
    return " ".join((label or UNLABELLED).splitlines()) + "\n"
