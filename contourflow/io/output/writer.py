"""Writes each frame's mask, record and overlay exactly once, however often it is restarted."""

import io
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image
from pydantic import TypeAdapter

from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS
from contourflow.io.output import layout, rotation
from contourflow.io.output.append_file import AppendOnlyFile, event_lines, log_end, open_events
from contourflow.io.output.description import Size, ZoneSizes, earlier_about
from contourflow.io.output.layout import OutputError, OutputSpec
from contourflow.io.overlay import draw_result
from contourflow.io.palette import MASK_PALETTE
from contourflow.results import FrameResult, mask_values

if TYPE_CHECKING:
    from contourflow.io.output.video_writer import OverlayWriter
    from contourflow.zones import Line, Zone

Position = dict[str, int | None]
_RECORD = TypeAdapter(dict[str, Any])  # Four times as fast as the json module.


class ResultWriter:
    """Goes on from whatever the folder holds. One thread at a time may use it.

    `source` must be safe to store. `position`, from an earlier `sync`, is checked to be still
    there. Zones and lines are drawn on the overlay. A failed write raises `OutputError`.
    """

    last_index: int | None  # Of the latest record.
    _log: AppendOnlyFile
    _events: AppendOnlyFile
    _overlay: "OverlayWriter | None"
    _mask_bytes: int
    _archived_index: int

    def __init__(
        self,
        spec: OutputSpec,
        source: str = "",
        fps: float = DEFAULT_FPS,
        position: Position | None = None,
        places: Sequence["Zone | Line"] = (),
    ) -> None:
        self.places = places
        self._spec, self._folder = spec, spec.folder
        self._source, self._fps = source, fps
        self._described: list[Zone | Line] | None = None  # As last written to source.json.
        earlier = earlier_about(self._folder)
        self._first_size = earlier.size if earlier else None
        self._zone_sizes = ZoneSizes(earlier)
        self._scaled: tuple[Size, list[Zone | Line]] | None = None
        rotation.finish_archiving(self._folder)
        self._open_part()
        wanted = (position or {}).get("frame")
        if wanted is not None and (self.last_index is None or self.last_index < wanted):
            self._close_part()
            raise InputError(
                f"{self._log.path}: ends before frame {wanted}, which the run had reached; "
                "start again with --overwrite"
            )
        self._cap_mb = rotation.choose_cap_mb(spec, earlier, self.last_index is not None)
        self._cap_bytes = round((self._cap_mb or 0) * 2**20)
        self._events = open_events(self._folder, self.last_index)
        self._events_synced = 0
        self._trim()

    def places_at(self, size: Size) -> list["Zone | Line"]:
        """`places` in the pixels of the frame that comes next, which has `size`."""
        if self._described != list(self.places):
            self._describe(size)
            self._scaled = None
        if self._scaled is None or self._scaled[0] != size:
            self._scaled = size, [self._zone_sizes.scaled(zone, size) for zone in self.places]
        return self._scaled[1]

    def write(self, result: FrameResult, record: dict[str, Any]) -> bytes | None:
        """Add what the folder lacks of this frame. Gives the record's line, if that was new."""
        frame = result.frame
        if frame.index <= self._archived_index:
            return None
        places = self.places_at(frame.size)
        line = None
        if self.last_index is None or frame.index > self.last_index:
            self._rotate_if_full()
            # The record last, so that whoever follows the log finds the rest there.
            if self._spec.writes_masks:
                png = encode_mask(result)
                layout.write_whole(self._folder / layout.MASKS / layout.mask_name(frame.index), png)
                self._mask_bytes += rotation.on_disk(len(png))
            self._events.append(event_lines(record))
            self._log.append(line := _RECORD.dump_json(record) + b"\n")
            self.last_index = frame.index
        if self._overlay and self._overlay.lacks(frame.index):
            self._overlay.add(draw_result(result, places), frame.index, frame.time)
        return line

    def sync(self) -> Position:
        """Call before a checkpoint: from then on, a kill loses no frame written so far."""
        if self._overlay:
            self._overlay.flush()
        if self._events_synced != self._events.length:
            self._events.sync()
            self._events_synced = self._events.length
        self._log.sync()
        return {"frame": self.last_index}

    def close(self) -> None:
        self._events.close()
        self._close_part()

    def __enter__(self) -> "ResultWriter":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        # A full disk fails again here, and the first failure says more.
        with suppress(*([OutputError] if failure else [])):
            self.close()

    def _open_part(self) -> None:
        folder = self._folder
        with layout.writing(folder):
            (folder / layout.STATE).mkdir(parents=True, exist_ok=True)
            if self._spec.writes_masks:
                (folder / layout.MASKS).mkdir(exist_ok=True)
        parts = layout.archived_parts(folder)
        archived = log_end(parts[-1] / layout.TRACKS)[1] if parts else None
        self._archived_index = -1 if archived is None else archived
        length, last = log_end(folder / layout.TRACKS)
        self.last_index = archived if last is None else last
        self._log = AppendOnlyFile(folder / layout.TRACKS, length)
        self._overlay = None
        if self._spec.overlay:
            from contourflow.io.output import video_writer

            position = folder / layout.STATE / "overlay.json"
            self._overlay = video_writer.OverlayWriter(folder / layout.OVERLAY, position, self._fps)

    def _close_part(self) -> None:
        self._log.close()
        if self._overlay:
            self._overlay.close()

    def _trim(self) -> None:
        """Drop masks that a kill left without a record, and the parts that pass the cap."""
        masks, cap = self._folder / layout.MASKS, self._cap_bytes
        with layout.writing(masks):
            for path in layout.masks_in(self._folder) if self._spec.writes_masks else ():
                if self.last_index is None or int(path.stem) > self.last_index:
                    path.unlink()
        self._mask_bytes = rotation.bytes_in(masks) if cap else 0
        if cap:
            rotation.delete_oldest(self._folder, cap)

    def _describe(self, size: Size) -> None:
        self._first_size = self._first_size or size
        is_path = self._source and not self._spec.endless
        source = str(Path(self._source).absolute()) if is_path else self._source
        content = {
            "format": layout.FORMAT,
            "source": source,
            "endless": self._spec.endless,
            "size": self._first_size,
            "fps": self._fps,
            "max_mb": self._cap_mb,
            "places": self._zone_sizes.keep(self.places, size),
        }
        layout.write_json(self._folder / layout.SOURCE, content)
        self._described = list(self.places)

    def _rotate_if_full(self) -> None:
        cap = self._cap_bytes
        used = self._log.length + self._mask_bytes + (self._overlay.length if self._overlay else 0)
        if not cap or not self._log.length or used < cap / rotation.PARTS_UNDER_CAP:
            return
        self.sync()  # The next checkpoint syncs only the next part.
        self._close_part()
        rotation.archive_part(self._folder)
        self._open_part()
        self._trim()


def encode_mask(result: FrameResult) -> bytes:
    """A palette PNG, or a 16-bit grey one when an id is above 255."""
    labels = result.labels
    if labels.dtype == np.uint8:
        image = PIL.Image.fromarray(labels)
        image.putpalette(MASK_PALETTE.tobytes())
    else:
        pixels = labels.astype(np.uint16)
        for object_id, value in mask_values(each.id for each in result.objects).items():
            if value != object_id:
                pixels[labels == object_id] = value
        image = PIL.Image.fromarray(pixels)
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return content.getvalue()
