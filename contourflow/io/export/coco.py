"""COCO instances, with exact masks. Written as a stream, so memory does not grow with length."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from contourflow.algorithms.arrays import Mask
from contourflow.io.output.description import Size
from contourflow.io.output.layout import FORMAT, mask_name
from contourflow.io.output.reader import ResultFolder, StoredObject
from contourflow.io.rle import encode_runs
from contourflow.io.sources.image_sequence import list_frames

UNLABELLED = "object"
# Annotations get these where the record has them.
OPTIONAL_FIELDS = {"velocity", "full_bbox", "ground", "ground_velocity", "ground_speed"}
Entry = dict[str, Any]


def write_coco(results: ResultFolder, file: TextIO) -> None:
    names = list(dict.fromkeys(label or UNLABELLED for label in results.labels or [None]))
    write_lists(file, names, _images(results), _annotations(results, names))


def write_lists(
    file: TextIO, names: Sequence[str], images: Iterable[Entry], annotations: Iterable[Entry]
) -> None:
    """Categories and annotations get ids from 1."""
    info = {"description": "Outlines tracked by contourflow", "version": str(FORMAT)}
    file.write(f'{{"info": {json.dumps(info)},\n"licenses": []')
    categories = ({"name": name, "supercategory": UNLABELLED} for name in names)
    for key, entries in (
        ("categories", categories),
        ("images", images),
        ("annotations", annotations),
    ):
        file.write(f',\n"{key}": [')
        for number, entry in enumerate(entries, 1):
            file.write(("," if number > 1 else "") + "\n" + json.dumps({"id": number} | entry))
        file.write("\n]")
    file.write("}\n")


def image_entry(number: int, name: str, size: Size, time: float) -> Entry:
    return {"id": number, "file_name": name, "width": size[0], "height": size[1], "time": time}


def annotation(image: int, category: int, stored: StoredObject, patch: Mask, size: Size) -> Entry:
    assert stored.bbox is not None
    return {
        "image_id": image,
        "category_id": category,
        "track_id": stored.id,
        "score": stored.confidence,
        "iscrowd": 0,
        "bbox": stored.bbox,
        "area": int(patch.sum()),
        "segmentation": {"size": size[::-1], "counts": encode_runs(patch, stored.bbox[:2], size)},
        **stored.model_dump(include=OPTIONAL_FIELDS, exclude_none=True),
    }


def _images(results: ResultFolder) -> Iterator[Entry]:
    source = Path(results.about.source)
    paths = list_frames(source, lambda _: None) if source.is_absolute() and source.is_dir() else []
    for record in results.records():
        index = record.frame
        name = paths[index].name if index < len(paths) else mask_name(index)
        yield image_entry(index, name, results.size_of(record), record.time)


def _annotations(results: ResultFolder, names: list[str]) -> Iterator[Entry]:
    for record in results.records():
        for each, patch in results.patches(record):
            if patch.any():
                category = names.index(each.label or UNLABELLED) + 1
                yield annotation(record.frame, category, each, patch, results.size_of(record))
