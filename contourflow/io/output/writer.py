"""Writes each frame's mask, record and overlay exactly once, however often it is restarted."""

import logging
import math
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter

from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS
from contourflow.io.drawing import prepare_drawing
from contourflow.io.label_png import encode_labels
from contourflow.io.live import is_live_address
from contourflow.io.output import layout, rotation
from contourflow.io.output.append_file import AppendOnlyFile, log_end
from contourflow.io.output.description import Size, earlier_about
from contourflow.io.output.event_log import EventLog
from contourflow.io.output.growth import Growth
from contourflow.io.output.layout import OutputError, OutputSpec
from contourflow.io.output.object_log import Content, ObjectLog, Portrait
from contourflow.io.output.swap import reuse
from contourflow.io.overlay import draw_result
from contourflow.io.recording.packets import Packet
from contourflow.io.sources.fingerprint import Fingerprint
from contourflow.results import FrameResult, mask_values
from contourflow.zones import Ground, Line, Zone, by_kind
from contourflow.zones.totals import Table
from contourflow.zones.view import shown

if TYPE_CHECKING:
    from contourflow.io.output.video_writer import OverlayWriter
    from contourflow.io.recording.thread import RecordingThread

log = logging.getLogger(__name__)

Position = dict[str, int | None]
_RECORD = TypeAdapter(dict[str, Any])  # Four times as fast as the json module.
_ROTATION_BYTES = 2**18  # Of free disk, without which a rotation could stop half way.


class ResultWriter:
    """Goes on from whatever the folder holds. One thread at a time may use it.

    `source` must be safe to store. `position`, from an earlier `sync`, is checked to be still
    there. `places` are in the pixels of the next frame. A failed write raises `OutputError`,
    except on an endless feed, which goes on and has a `problem`.
    """

    draws_until: float = float("inf")  # The overlay's later frames are left to a revision.
    last_index: int | None  # Of the latest record.
    _log: AppendOnlyFile
    _overlay: "OverlayWriter | None"
    _image_bytes: int  # The open part's masks, and the snapshots since the cap was last applied.
    _archived_index: int

    def __init__(
        self,
        spec: OutputSpec,
        source: str = "",
        fps: float = DEFAULT_FPS,
        position: Position | None = None,
        places: Sequence[Zone | Line] = (),
    ) -> None:
        self.places = places
        self.ground: Ground | None = None  # For source.json.
        self.synced_index = (position or {}).get("frame")
        self.spec, self._folder = spec, spec.folder
        self._source, self._fps = source, fps
        self.problem: str | None = None
        self.recording: RecordingThread | None = None
        self._cap_lock = threading.Lock()  # The recording's thread applies the cap too.
        self._described: object = None  # As last written to source.json.
        earlier = earlier_about(self._folder)
        self.first_size = earlier.size if earlier else None
        self._first_time = earlier.first_time if earlier else None
        self._fingerprint = earlier.fingerprint if earlier else None
        rotation.finish_archiving(self._folder)
        self._open_part()
        wanted = self.synced_index
        if wanted is not None and (self.last_index is None or self.last_index < wanted):
            self._close_part()
            raise InputError(
                f"{self._log.path}: ends before frame {wanted}, which the run had reached; "
                "start again with --overwrite"
            )
        self._cap_mb = rotation.choose_cap_mb(spec, earlier, self.last_index is not None)
        self._cap_bytes = round((self._cap_mb or 0) * 2**20)
        self.events = EventLog(self._folder, self.last_index, spec.endless)
        self.objects = ObjectLog(self._folder, self.last_index, self.first_size, spec.endless)
        self._growth = Growth(self._folder, self._cap_bytes, spec.keep_days)
        self._synced, self._capped_video_bytes = self.last_index, 0.0
        self._totals: Table | None = None
        self._trim()
        if spec.writes_overlay or spec.snapshots:
            prepare_drawing()

    @property
    def is_editable(self) -> bool:
        return not (self.spec.endless or self._cap_bytes)

    @contextmanager
    def recording_from(self, fetch: Callable[[], list[Packet]]) -> Iterator[None]:
        """Record a live source, whose new packets `fetch` gives."""
        from contourflow.io.recording.thread import RecordingThread

        step_bytes = self._cap_bytes / rotation.PARTS_UNDER_CAP / 2 or math.inf

        def on_written(length: int) -> None:
            self._growth.video_bytes += length
            if self._growth.video_bytes - self._capped_video_bytes >= step_bytes:
                self._capped_video_bytes = self._growth.video_bytes
                self._apply_cap()

        with RecordingThread(self.spec, fetch, on_written, step_bytes) as self.recording:
            yield

    @contextmanager
    def surviving_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OutputError as error:
            if not self.spec.endless:
                raise
            if self.problem is None:
                log.warning("%s, and tracking and alerts go on", error)
            self.problem = str(error).partition(";")[0]

    def lacks(self, index: int) -> bool:
        """Whether that frame's record is still to be written."""
        return self.last_index is None or index > self.last_index

    def write(self, result: FrameResult, record: dict[str, Any]) -> bytes | None:
        """Add what the folder lacks of this frame. Gives the record's line, if that was new."""
        line = None
        if self.lacks(result.frame.index):
            line = self.add(record, result.frame.size, self.mask_of(result), {})
        self.draw(result, record)
        return line

    def mask_of(self, result: FrameResult) -> bytes | None:
        is_wanted = self.spec.writes_masks and self.lacks(result.frame.index)
        return encode_mask(result) if is_wanted else None

    def add(
        self,
        record: dict[str, Any],
        size: Size,
        mask: Content | None,
        snapshots: Mapping[str, Content],
        portrait: Portrait | None = None,
    ) -> bytes:
        """Of a frame that it `lacks`. `snapshots` are by the paths that its events give."""
        index = record["frame"]
        if self.last_index is None:
            self._first_time = record["time"]
            is_local = self._source and not self.spec.endless and Path(self._source).exists()
            if is_local and not self._fingerprint:
                self._fingerprint = Fingerprint(self._source).up_to(index, index)
        if self._described != (list(self.places), self.ground):
            with self.surviving_full_disk():
                self._describe(size)
            self._totals = None
        self._rotate_if_full()
        # The record last, so that whoever follows the log finds the rest there.
        if mask is not None:
            self._add_image(f"{layout.MASKS}/{layout.mask_name(index)}", mask)
        self.add_events(record, snapshots)
        line = _RECORD.dump_json(record) + b"\n"
        self.objects.add(record, len(line), self.first_size or size, portrait)
        self.add_portraits(every=self.spec.endless)  # After a kill, a feed's frame is gone.
        if self.recording:
            self.recording.note(record)
        self._growth.add(len(line), record["time"])
        self._log.append(line)
        self.last_index = index
        return line

    def add_events(self, record: dict[str, Any], snapshots: Mapping[str, Content]) -> None:
        for name, jpeg in snapshots.items():
            self._add_image(name, jpeg)
        if record.get("events"):
            self.events.add(record)
            self._totals = None

    def draw(self, result: FrameResult, record: dict[str, Any]) -> None:
        """Add a recorded frame to the overlay, if that lacks it."""
        frame, places = result.frame, self.places
        if (
            self._overlay
            and self._archived_index < frame.index <= self.draws_until
            and self._overlay.lacks(frame.index)
        ):
            self._totals = self._totals or self.events.totals.table(*by_kind(places))
            image = draw_result(result, shown(places, record), self._totals)
            with self.surviving_full_disk():
                self._overlay.add(image, frame.index, frame.time)

    def sync(self, is_part_full: bool = False) -> Position:
        """Call before a checkpoint: from then on, a kill loses no frame written so far."""
        with self.surviving_full_disk():
            if self._overlay:
                self._overlay.flush()
            self.events.sync()
            self._log.sync()
            self.add_portraits(every=True)
            self.objects.sync(save=is_part_full)
            self._synced = self.last_index
            if self.spec.endless:
                self._growth.save(if_due=self.problem is None)
            if self.problem and self._has_room():
                self.problem = None
                log.warning("results are written again")
        return {"frame": self._synced}

    def close(self) -> None:
        if self.spec.endless:
            with suppress(OutputError):
                self._growth.save(if_due=False)
        self.events.close()
        self._close_part()
        self.objects.close(self.last_index)
        self.add_portraits(every=True)

    def __enter__(self) -> "ResultWriter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        # A full disk fails again here, and the first failure says more.
        with suppress(*([OutputError] if failure else [])):
            self.close()

    def add_portraits(self, every: bool) -> None:
        for name, content in self.objects.take_images(every):
            self._add_image(name, content)

    def _add_image(self, name: str, content: Content) -> None:
        path = self._folder / name
        with self.surviving_full_disk(), layout.writing(path):
            path.parent.mkdir(exist_ok=True)
            if isinstance(content, Path):
                reuse(content, path)
                return
            layout.write_whole(path, content)
            self._image_bytes += rotation.on_disk(len(content))
            self._growth.add(rotation.on_disk(len(content)))

    def _has_room(self) -> bool:
        return shutil.disk_usage(self._folder).free >= _ROTATION_BYTES

    def _open_part(self) -> None:
        folder = self._folder
        with layout.writing(folder):
            (folder / layout.STATE).mkdir(parents=True, exist_ok=True)
            if self.spec.writes_masks:
                (folder / layout.MASKS).mkdir(exist_ok=True)
        parts = layout.archived_parts(folder)
        archived = log_end(parts[-1] / layout.TRACKS)[1] if parts else None
        self._archived_index = -1 if archived is None else archived
        length, last = log_end(folder / layout.TRACKS)
        self.last_index = archived if last is None else last
        self._log = AppendOnlyFile(folder / layout.TRACKS, length, holds=self.spec.endless)
        self._overlay = None
        if self.spec.writes_overlay:
            from contourflow.io.output import video_writer

            position = folder / layout.STATE / layout.OVERLAY_END
            self._overlay = video_writer.OverlayWriter(folder / layout.OVERLAY, position, self._fps)

    def _close_part(self) -> None:
        self._log.close()
        if self._overlay:
            self._overlay.close()

    def _trim(self) -> None:
        """Drop images that a kill left without a record, and what passes the cap."""
        masks, cap = self._folder / layout.MASKS, self._cap_bytes
        with layout.writing(masks):
            for path in layout.masks_in(self._folder) if self.spec.writes_masks else ():
                if self.lacks(int(path.stem)):
                    path.unlink()
            for index, path in layout.snapshots_in(self._folder):
                if self.lacks(index):
                    path.unlink()
        self._image_bytes = rotation.bytes_in(masks) if cap else 0
        if self.spec.endless and self.spec.record != "off":
            self._capped_video_bytes = -math.inf  # Listing a month of video would hold up tracking.
        else:
            self._apply_cap()

    def _apply_cap(self) -> None:
        if self._cap_bytes:
            with self._cap_lock:
                rotation.delete_oldest(self._folder, self._cap_bytes)

    def _describe(self, size: Size) -> None:
        self.first_size = self.first_size or size
        is_path = self._source and not is_live_address(self._source)
        source = str(Path(self._source).absolute()) if is_path else self._source
        content = {
            "format": layout.FORMAT,
            "source": source,
            "endless": self.spec.endless,
            "size": self.first_size,
            "first_time": self._first_time,
            "fingerprint": self._fingerprint,
            "fps": self._fps,
            "max_mb": self._cap_mb,
            "places": [each.model_dump() | {"size": size} for each in self.places],
            "ground": self.ground and self.ground.model_dump(),
        }
        layout.write_json(self._folder / layout.SOURCE, content)
        self._described = list(self.places), self.ground

    def _rotate_if_full(self) -> None:
        cap = self._cap_bytes
        used = self._log.length + self._image_bytes + (self._overlay.length if self._overlay else 0)
        if not cap or not self._log.length or used < cap / rotation.PARTS_UNDER_CAP:
            return
        self.sync(is_part_full=True)  # The next checkpoint syncs only the next part.
        if self.spec.endless and (self.problem or not self._has_room()):
            return
        self._close_part()
        with self._cap_lock:
            rotation.archive_part(self._folder)
        self._open_part()
        self._trim()


def encode_mask(result: FrameResult) -> bytes:
    """A palette PNG, or a 16-bit grey one when an id is above 255."""
    pixels = labels = result.labels
    if labels.dtype != np.uint8:
        pixels = labels.astype(np.uint16)
        for object_id, value in mask_values(each.id for each in result.objects).items():
            if value != object_id:
                pixels[labels == object_id] = value
    return encode_labels(pixels)
