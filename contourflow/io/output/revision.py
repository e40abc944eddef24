"""Builds a file's new results beside the old ones, from those and the frames that changed."""

import json
import shutil
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

import av
import numpy as np
from pydantic_core import from_json

from contourflow.frames import Frame
from contourflow.io.output import layout
from contourflow.io.output.append_file import frame_of, whole_lines
from contourflow.io.output.description import Size
from contourflow.io.output.object_log import Content, image_name, portrait_in
from contourflow.io.output.recorder import Recorder
from contourflow.io.output.swap import reuse
from contourflow.io.output.video_writer import OverlayPosition, OverlayWriter
from contourflow.io.output.writer import encode_mask
from contourflow.io.overlay import draw_result, draw_snapshot
from contourflow.results import FrameResult, TrackedObject
from contourflow.zones import Totals, ZoneSet
from contourflow.zones.events import stamped_events
from contourflow.zones.summaries import Summary
from contourflow.zones.view import Record, kept_view, shown


@dataclass(frozen=True, slots=True)
class Revision:
    """A folder's results as they should be."""

    folder: Path
    size: Size  # For records that state none.
    objects_on: Callable[[int, Size], tuple[list[TrackedObject], str | None]]  # And why skipped.
    frame_at: Callable[[int], Frame]
    places_at: Callable[[Size], ZoneSet]
    _portraits: dict[str, Summary] = field(default_factory=dict)  # To be cut out, by name.

    def write_records(
        self, recorder: Recorder, has_changed: Callable[[int], bool], has_same_places: bool
    ) -> Iterator[tuple[int, bytes]]:
        """All but the overlay, through a recorder of the draft. Yields each frame and its line.

        Events are counted again. A frame is decoded only if a snapshot of it has to be drawn.
        """
        draft, changed = recorder.writer.spec.folder, [False]  # Whether any frame has so far.
        with layout.writing(draft):
            self._keep_other_files(draft)
        summaries = map(from_json, whole_lines(self.folder / layout.OBJECTS))
        portraits = {_view(each): image_name(each) for each in summaries if each["best"]}

        def image_of(summary: Summary) -> Content:
            self._portraits.pop(image_name(summary), None)
            if (name := portraits.get(_view(summary))) and (self.folder / name).exists():
                return self.folder / name
            self._portraits[image_name(summary)] = {"best": summary["best"]}
            return b""

        for line in whole_lines(self.folder / layout.TRACKS):
            record = from_json(line)
            index, (width, height) = record["frame"], record.get("size") or self.size
            size = width, height
            old = Path(self.folder, layout.MASKS, layout.mask_name(index))
            mask: bytes | Path | None = old if old.exists() else None
            before = list(map(_drawn, record["objects"]))
            if has_changed(index):
                objects, skipped = self.objects_on(index, size)
                blank = np.broadcast_to(np.uint8(0), (height, width, 3))
                result = FrameResult(Frame(index, record["time"], blank), objects)
                record = result.record() | kept_view(record)
                record |= {"skipped": skipped} if skipped else {}
                if mask or recorder.writer.spec.writes_masks:
                    mask = encode_mask(result)
                changed[0] = True
            alike = {each["id"] for each in record["objects"] if _drawn(each) in before}

            def snapshot(
                name: str, object_id: int, record: Record = record, alike: set[int] = alike
            ) -> bytes | Path:
                index = record["frame"]
                # The event of an object that is gone shows an earlier frame, which may be another.
                is_own = name == layout.snapshot_name(index, object_id) or not changed[0]
                is_same = has_same_places and is_own and object_id in alike
                if is_same and (self.folder / name).exists():
                    return self.folder / name
                frame = self.frame_at(index)
                objects = self.objects_on(index, frame.size)[0]
                seen = next((each for each in objects if each.id == object_id and each.bbox), None)
                places = shown(self.places_at(frame.size).places, record)
                return draw_snapshot(frame.image, seen, places)

            record["size"] = list(size)
            images = mask, snapshot, lambda summary: partial(image_of, summary)
            if written := recorder.add_record(record, self.places_at(size), *images):
                yield index, written

    def write_portraits(self, draft: Path) -> Iterator[None]:
        """Once the recorder's writer is closed. They come last, so that no frame is read twice."""
        for name, summary in sorted(self._portraits.items(), key=lambda each: _view(each[1])):
            image = self.frame_at(summary["best"]["frame"]).image
            layout.write_whole(draft / name, portrait_in(image, summary)())
            yield None

    def write_overlay(self, draft: Path, stale_from: int, fps: float) -> Iterator[int]:
        """The old video is kept up to a fragment before `stale_from`. Yields each later frame."""
        path, position_path = draft / layout.OVERLAY, draft / layout.STATE / layout.OVERLAY_END
        with layout.writing(path):
            if end := self._overlay_before(stale_from):
                shutil.copyfile(self.folder / layout.OVERLAY, path)
                layout.write_json(position_path, asdict(end))
        totals = Totals()
        with closing(OverlayWriter(path, position_path, fps)) as overlay:
            for line in whole_lines(self.folder / layout.TRACKS):
                # Parsing every record's contours would take long.
                for event in stamped_events(json.loads(line)) if b'"type"' in line else ():
                    totals.add(event)
                if overlay.lacks(index := frame_of(line)):
                    frame = self.frame_at(index)
                    result = FrameResult(frame, self.objects_on(index, frame.size)[0])
                    places = self.places_at(frame.size)
                    table = totals.table(places.zones, places.lines)
                    image = draw_result(result, shown(places.places, from_json(line)), table)
                    overlay.add(image, index, frame.time)
                    yield index

    def _keep_other_files(self, draft: Path) -> None:
        """What the user has put among the images."""
        for name in (layout.MASKS, layout.SNAPSHOTS, layout.OBJECT_IMAGES):
            own = layout.MASK_NAME if name == layout.MASKS else layout.SNAPSHOT_NAME
            if (self.folder / name).is_dir():
                (draft / name).mkdir(exist_ok=True)
            for path in (self.folder / name).glob("*"):
                if not own.fullmatch(path.name):
                    copy = partial(shutil.copytree, copy_function=reuse) if path.is_dir() else reuse
                    copy(path, draft / name / path.name)

    def _overlay_before(self, index: int) -> OverlayPosition | None:
        """The end of the last fragment before that frame, if the video has each record's frame."""
        path, log = self.folder / layout.OVERLAY, self.folder / layout.TRACKS
        indices = [frame_of(line) for line in whole_lines(log)]
        with suppress(OSError, ValueError, IndexError, struct.error, av.FFmpegError):
            ends = list(_fragment_ends(path))
            kept = [(count, length) for count, length in ends if indices[count - 1] < index]
            if kept and ends[-1][0] == len(indices):
                count, length = kept[-1]
                record = json.loads(next(islice(whole_lines(log), count - 1, None)))
                with av.open(str(path)) as video:
                    codec = video.streams.video[0].codec_context
                    pts = next(islice(video.demux(video=0), count - 1, None)).pts or 0
                    end = OverlayPosition(codec.width, codec.height, length, len(kept))
                return replace(end, index=record["frame"], time=record["time"], pts=pts)
        return None


def _view(summary: Summary) -> tuple[int, ...]:
    return summary["best"]["frame"], *summary["best"]["bbox"]


def _drawn(tracked: Record) -> list[object]:
    """What a snapshot shows of an object."""
    return [tracked.get(key) for key in ("id", "label", "status", "contours")]


def _fragment_ends(path: Path) -> Iterator[tuple[int, int]]:
    """For each fragment of an MP4 file, the frames and the bytes up to its end."""
    count = end = 0
    with path.open("rb") as file:
        while head := file.read(8):
            length, kind = struct.unpack(">I4s", head)
            if length < len(head):
                raise ValueError("not a box of the overlay")
            if kind == b"moof":
                content = file.read(length - len(head))
                # A track run holds its flags, and then its count of samples.
                count += struct.unpack_from(">I", content, content.index(b"trun") + 8)[0]
            end = file.seek(end + length)
            if kind == b"mdat":
                yield count, end
