"""Images with their outlines, for training a model: in YOLO's form, or in COCO's."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from contourflow.algorithms.arrays import Array, Mask
from contourflow.errors import InputError
from contourflow.io.export import coco
from contourflow.io.export.frames import SourceOptions, source_address, tracked_frames
from contourflow.io.export.summaries import read_summaries
from contourflow.io.export.target import text_target
from contourflow.io.output import layout
from contourflow.io.output.reader import Record, ResultFolder
from contourflow.zones.summaries import is_real

DEFAULT_EVERY = 10
MIN_CONFIDENCE = 0.5
VALIDATION_FRACTION = 0.2
SPLITS = ("train", "val")


@dataclass(frozen=True, slots=True)
class _Choice:
    folder: Path
    labels: dict[int, str]  # The final one of each real object.
    splits: dict[int, str]  # By frame.


def write_data_set(
    folders: Sequence[Path], target: Path, form: str, every: int, source: SourceOptions
) -> None:
    """Each stream's last frames are for validation, since neighbours are nearly the same image."""
    choices = [_choose(folder, every, source) for folder in folders]
    if not any(each.splits for each in choices):
        raise InputError("no frame has objects that are all tracked with confidence")
    names = sorted({label for each in choices for label in each.labels.values()})
    images: dict[str, list[Any]] = {split: [] for split in SPLITS}
    annotations: dict[str, list[Any]] = {split: [] for split in SPLITS}
    for position, (name, split, record, jpeg, objects) in enumerate(_examples(choices, source)):
        if position == 0:  # The source can be read.
            _clear(target, ["images", "labels"] if form == "yolo" else ["images"])
        layout.write_whole(target / "images" / split / f"{name}.jpg", jpeg)
        size = record.size or (0, 0)
        if form == "yolo":
            lines = (_line(names.index(label), e.bbox, patch, size) for label, e, patch in objects)
            layout.write_whole(target / "labels" / split / f"{name}.txt", "".join(lines).encode())
            continue
        images[split].append(coco.image_entry(position + 1, f"{name}.jpg", size, record.time))
        annotations[split] += [
            coco.annotation(position + 1, names.index(label) + 1, each, patch, size)
            for label, each, patch in objects
        ]
    if form == "yolo":
        with text_target(target / "data.yaml") as file:
            file.writelines(f"{split}: images/{split}\n" for split in SPLITS)
            file.write(f"nc: {len(names)}\nnames: {json.dumps(names, ensure_ascii=False)}\n")
    for split in SPLITS if form == "coco" else ():
        with text_target(target / f"{split}.json") as file:
            coco.write_lists(file, names, images[split], annotations[split])


def _choose(folder: Path, every: int, source: SourceOptions) -> _Choice:
    results = ResultFolder(folder)
    source_address(results, source)
    real = {
        each["id"]: (each["label"] or coco.UNLABELLED, each["last_frame"])
        for each in read_summaries(results)
        if is_real(each)
    }

    def is_sure(record: Record) -> bool:
        """One that is lost and found again may have been in view, and would be left unmarked."""
        there = [e for e in record.objects if e.id in real and record.frame <= real[e.id][1]]
        sure = (e.confidence >= MIN_CONFIDENCE if e.bbox else e.hidden for e in there)
        return any(each.bbox for each in there) and all(sure)

    frames = [record.frame for record in results.records() if is_sure(record)][::every]
    training = max(int(len(frames) * (1 - VALIDATION_FRACTION)), 1)
    splits = {frame: SPLITS[n >= training] for n, frame in enumerate(frames)}
    return _Choice(folder, {at: label for at, (label, _) in real.items()}, splits)


def _examples(
    choices: Sequence[_Choice], source: SourceOptions
) -> Iterator[tuple[str, str, Record, bytes, list[Any]]]:
    for choice in (each for each in choices if each.splits):
        results = ResultFolder(choice.folder)
        for record, image in tracked_frames(results, source):
            if split := choice.splits.get(record.frame):
                record.size = image.shape[1], image.shape[0]
                objects = [
                    (choice.labels[each.id], each, patch)
                    for each, patch in results.patches(record)
                    if each.id in choice.labels and patch.any()
                ]
                name = f"{layout.stream_name(choice.folder)}-{record.frame:05}"
                yield name, split, record, cv2.imencode(".jpg", image)[1].tobytes(), objects


def _clear(target: Path, kinds: list[str]) -> None:
    with layout.writing(target):
        for path in layout.data_set_in(target):
            path.unlink()
        for folder in (target / kind / split for kind in kinds for split in SPLITS):
            folder.mkdir(parents=True, exist_ok=True)


def _line(number: int, box: Sequence[int], patch: Mask, size: Sequence[int]) -> str:
    # Readers fill the polygon with its edge, and some round its corners while others cut them off.
    corners = (_one_polygon(patch) + box[:2] + 0.25) / size
    return f"{number} {' '.join(f'{value:.6f}' for value in corners.ravel())}\n"


def _one_polygon(patch: Mask) -> Array:
    """YOLO has one for each object, so parts and holes are joined where they are nearest."""
    rings = cv2.findContours(patch.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygon, *others = sorted((ring[:, 0] for ring in rings), key=len, reverse=True)
    for ring in others:
        distances, nearest = KDTree(polygon).query(ring)
        start = int(np.argmin(distances))
        at = nearest[start]
        polygon = np.vstack([polygon[: at + 1], ring[start:], ring[: start + 1], polygon[at:]])
    return np.resize(polygon, (max(len(polygon), 3), 2))
