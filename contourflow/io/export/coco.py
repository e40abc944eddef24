"""COCO instances, with exact masks. Written as a stream, so memory does not grow with length."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from contourflow.io.output.layout import FORMAT, mask_name
from contourflow.io.output.reader import ResultFolder
from contourflow.io.rle import encode_runs
from contourflow.io.sources.image_sequence import list_frames

UNLABELLED = "object"
# Annotations get these where the record has them.
OPTIONAL_FIELDS = {"velocity", "full_bbox", "ground", "ground_velocity", "ground_speed"}


def write_coco(results: ResultFolder, file: TextIO) -> None:
    info = {"description": "Outlines tracked by contourflow", "version": str(FORMAT)}
    file.write(f'{{"info": {json.dumps(info)},\n"licenses": []')
    names = dict.fromkeys(label or UNLABELLED for label in results.labels or [None])
    ids = {name: number for number, name in enumerate(names, 1)}
    categories = ({"id": ids[name], "name": name, "supercategory": UNLABELLED} for name in ids)
    _write_list(file, "categories", categories)
    _write_list(file, "images", _images(results))
    _write_list(file, "annotations", _annotations(results, ids))
    file.write("}\n")


def _write_list(file: TextIO, key: str, items: Iterable[dict[str, Any]]) -> None:
    file.write(f',\n"{key}": [')
    for position, item in enumerate(items):
        file.write(("," if position else "") + "\n" + json.dumps(item))
    file.write("\n]")


def _images(results: ResultFolder) -> Iterator[dict[str, Any]]:
    source = Path(results.about.source)
    paths = list_frames(source, lambda _: None) if source.is_absolute() and source.is_dir() else []
    for record in results.records():
        index = record.frame
        width, height = results.size_of(record)
        name = paths[index].name if index < len(paths) else mask_name(index)
        yield {
            "id": index,
            "file_name": name,
            "width": width,
            "height": height,
            "time": record.time,
        }


def _annotations(results: ResultFolder, category_ids: dict[str, int]) -> Iterator[dict[str, Any]]:
    numbers = count(1)
    for record in results.records():
        width, height = results.size_of(record)
        for each, patch in results.patches(record):
            assert each.bbox is not None
            x, y = each.bbox[:2]
            if not patch.any():
                continue
            yield {
                "id": next(numbers),
                "image_id": record.frame,
                "category_id": category_ids[each.label or UNLABELLED],
                "track_id": each.id,
                "score": each.confidence,
                "iscrowd": 0,
                "bbox": each.bbox,
                "area": int(patch.sum()),
                "segmentation": {
                    "size": [height, width],
                    "counts": encode_runs(patch, (x, y), (width, height)),
                },
                **each.model_dump(include=OPTIONAL_FIELDS, exclude_none=True),
            }
