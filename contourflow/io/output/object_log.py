"""`objects.jsonl`: a summary of each object, added when it ends. A cap leaves it alone.

The summaries that go on are saved now and then, and the records since bring them up to date.
Readers do the same, so they cover a run that is going on, was killed, or is of an earlier release.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic_core import from_json, to_json

from contourflow.algorithms.arrays import Image
from contourflow.io.output import layout
from contourflow.io.output.append_file import AppendOnlyFile, cut_after, whole_lines
from contourflow.io.output.description import Size, read_versioned
from contourflow.io.output.outage_log import OutageLog
from contourflow.zones.events import Record
from contourflow.zones.summaries import Summaries, Summary

log = logging.getLogger(__name__)

Content = bytes | Path  # An image, or a file of the results that these will replace.
# Of one frame: takes a summary whose best view this is. What it gives is called if none is better.
Portrait = Callable[[Summary], Callable[[], Content]]
PORTRAIT_PX = 256
_SAVED = "objects.json"
_SAVE_EVERY_BYTES = 2**19  # Of records. The review page replays so many for each camera.


class ObjectLog:
    """Goes on from a folder whose last record is `last_index`."""

    def __init__(
        self, folder: Path, last_index: int | None, first_size: Size | None, holds: bool = False
    ) -> None:
        path, self._folder = folder / layout.OBJECTS, folder
        is_new = not path.exists()
        length, logged = cut_after(path, last_index)
        self._file, self._index = AppendOnlyFile(path, length, holds), last_index
        self._images: dict[int, tuple[str, Callable[[], Content]]] = {}
        self._unsaved_bytes = self._synced = 0
        self._outages = OutageLog(folder, is_new)
        after, self.summaries = saved_summaries(folder)
        if is_new or last_index is None or (after or 0) > last_index:
            after, self.summaries = None, Summaries()
        for part in (*layout.archived_parts(folder), folder) if first_size else ():
            lines = whole_lines(part / layout.TRACKS, after)
            for index, ended in replayed(self.summaries, lines, first_size or (0, 0), folder):
                if logged is None or index > logged:
                    self._append(ended, index)

    def add(self, record: Record, length: int, first_size: Size, portrait: Portrait | None) -> None:
        """Before the record is written, which takes `length` bytes."""
        self._index = index = record["frame"]
        self._unsaved_bytes += length
        self._outages.add(record)
        ended = self.summaries.add(record, first_size)
        for at, summary in self.summaries.going_on.items():
            if portrait and summary["best"] and summary["best"]["frame"] == index:
                self._images[at] = image_name(summary), portrait(summary)
        self._append(ended, index)

    def take_images(self, every: bool) -> Iterator[tuple[str, Content]]:
        """The new ones to write, by path: of the objects that have ended, or of `every` one."""
        for at in [at for at in self._images if every or at not in self.summaries.going_on]:
            name, make = self._images.pop(at)
            yield name, make()

    def sync(self, save: bool = False) -> None:
        """After the records are synced. `save` before any of them may be deleted."""
        if self._synced != self._file.length:
            self._file.sync()
            self._synced = self._file.length
        if save or self._unsaved_bytes >= _SAVE_EVERY_BYTES:
            going_on = list(self.summaries.going_on.values())
            content = {"format": layout.FORMAT, "frame": self._index, "objects": going_on}
            layout.write_whole(self._folder / layout.STATE / _SAVED, to_json(content), sync=True)
            self._unsaved_bytes = 0

    def close(self, last_index: int | None) -> None:
        """Those that go on end on the next frame, unless the run is resumed."""
        with closing(self._file):
            if last_index is not None and self._index == last_index:
                self.sync(save=True)
                self._append(self.summaries.so_far(), last_index + 1)

    def _append(self, ended: list[Summary], index: int) -> None:
        if ended:
            lines = (to_json({"reported_frame": index} | each) + b"\n" for each in ended)
            self._file.append(b"".join(lines))


def saved_summaries(folder: Path) -> tuple[int | None, Summaries]:
    """Those that went on after some record, and its frame."""
    path = folder / layout.STATE / _SAVED
    saved: dict[str, Any] = read_versioned(path) if path.exists() else {}
    return saved.get("frame"), Summaries(saved.get("objects", ()))


class GoingOn:
    """For readers: the objects that a folder's last record lists. Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._saved_ns: int | None = None
        self._after: int | None = None
        self._summaries = Summaries()

    def read(self, last_index: int, first_size: Size) -> list[Summary]:
        folder, path = self._folder, self._folder / layout.STATE / _SAVED
        with self._lock:
            saved_ns = path.stat().st_mtime_ns if path.exists() else None
            if saved_ns != self._saved_ns or (self._after or 0) > last_index:
                (self._after, self._summaries), self._saved_ns = saved_summaries(folder), saved_ns
            lines = whole_lines(folder / layout.TRACKS, self._after)
            for index, _ in replayed(self._summaries, lines, first_size, folder):
                self._after = index
            return self._summaries.so_far()


def replayed(
    summaries: Summaries, lines: Iterable[bytes], first_size: Size, folder: Path
) -> Iterator[tuple[int, list[Summary]]]:
    """Each record's frame, and the summaries that it ends."""
    for line in lines:
        try:
            record = from_json(line)
            yield int(record["frame"]), summaries.add(record, first_size)
        except (ValueError, KeyError, TypeError):
            log.warning("%s: skipped a damaged record", folder)


def image_name(summary: Summary) -> str:
    return layout.snapshot_name(summary["first_frame"], summary["id"], layout.OBJECT_IMAGES)


def portrait_box(bbox: Iterable[int]) -> tuple[int, int, int, int]:
    """The square of the frame that an object's image shows."""
    x, y, width, height = bbox
    side = round(1.15 * max(width, height)) + 2
    return x + (width - side) // 2, y + (height - side) // 2, side, side


def cropped(image: Image, bbox: Iterable[int]) -> Image:
    left, top, side, _ = portrait_box(bbox)
    shift = np.array([[1.0, 0, -left], [0, 1, -top]])
    square = cv2.warpAffine(image, shift, (side, side), flags=cv2.INTER_NEAREST)
    return cv2.resize(square, (min(side, PORTRAIT_PX),) * 2, interpolation=cv2.INTER_AREA)


def portrait_in(image: Image, summary: Summary) -> Callable[[], bytes]:
    """It keeps the crop, and not the frame."""
    return partial(_jpeg, cropped(image, summary["best"]["bbox"]))


def _jpeg(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
