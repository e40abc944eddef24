"""Records a feed beside the coordinator's loop, so that neither holds up the other."""

import logging
import math
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from contourflow.io.output import layout
from contourflow.io.output.append_file import last_lines
from contourflow.io.output.layout import OutputError, OutputSpec
from contourflow.io.recording.packets import Packet
from contourflow.io.recording.segment_writer import SegmentWriter
from contourflow.io.recording.segments import DAY_S, segments_in
from contourflow.io.recording.selection import MARGIN_S, Activity, PacketSelection
from contourflow.zones.events import Record

log = logging.getLogger(__name__)

# A capture that is killed takes so much with it: while video is written, and while none is.
_POLL_S, _IDLE_POLL_S = 0.2, 0.5
_EXPIRY_S = 60
_RECENT_BYTES = 2**20
# Video leaves this much of the disk to the records, events and images.
_RESERVE_BYTES, _RESERVE_SHARE = 256 * 2**20, 0.05


class RecordingThread:
    """`fetch` gives the source's new packets, and `on_written` is told each number of bytes.

    It is told 0 in each step too, so that it can apply a cap on this thread.
    """

    def __init__(
        self,
        spec: OutputSpec,
        fetch: Callable[[], list[Packet]],
        on_written: Callable[[int], None],
        segment_bytes: float = math.inf,
    ) -> None:
        self._spec, self._fetch, self._on_written = spec, fetch, on_written
        self._writer = SegmentWriter(spec.folder, segment_bytes)
        self._selection = PacketSelection(always=spec.record == "always")
        self._activities: deque[Activity] = deque()
        self._clock_s: float | None = None  # The records' time, less this machine's.
        self._expired_at = -math.inf
        self._has_resumed = self._is_full = False
        self._problem: str | None = None
        self._note_earlier_records()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recording", daemon=True)

    def __enter__(self) -> "RecordingThread":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """The packets that have come by now are still written."""
        self._closed.set()
        self._thread.join()

    def note(self, record: Record) -> None:
        if self._spec.record == "objects":
            self._activities.append(Activity.of(record))
        self._clock_s = record["time"] - time.time()

    def status(self) -> dict[str, Any]:
        state = "stopped" if self._problem else "recording" if self._writer.is_open else "idle"
        return {"state": "off" if self._spec.record == "off" else state, "problem": self._problem}

    def step(self) -> None:
        """Write the packets that have come and are wanted, and delete what is too old."""
        try:
            if self._spec.record != "off":
                self._record(self._fetch())
            self._expire()
            self._on_written(0)
        except OutputError as error:
            self._stop(str(error).partition(";")[0])
        except OverflowError:
            self._stop("the frames' times are not in seconds")

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closed.wait(_POLL_S if self._writer.is_open else _IDLE_POLL_S)
            try:
                self.step()
            except Exception as error:  # Tracking must go on, and the next packets may do.
                self._stop(f"{type(error).__name__}: {error}")
        self._writer.close()

    def _note_earlier_records(self) -> None:
        """An object may have been moving when the last process ended."""
        path, recent = self._spec.folder / layout.TRACKS, self._activities
        for _, line in reversed(last_lines(path, _RECENT_BYTES)):
            with suppress(ValueError, KeyError):
                recent.appendleft(Activity.of(from_json(line)))
                if recent[0].time < recent[-1].time - MARGIN_S:
                    break
        if recent:
            self._clock_s = recent[-1].time - path.stat().st_mtime

    def _record(self, packets: list[Packet]) -> None:
        while self._activities:
            self._selection.note(self._activities.popleft())
        if packets and not self._has_resumed:
            self._has_resumed, packets = True, self._writer.resume(packets)
        for packet in packets:
            self._selection.add(packet)
        has_room = self._has_room()
        for each in self._selection.take():
            if each is None:
                self._writer.close()
            elif has_room and (length := self._writer.add(each)):
                self._go_on()
                self._on_written(length)

    def _has_room(self) -> bool:
        disk, was_full = shutil.disk_usage(self._spec.folder), self._is_full
        reserve = min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total)
        self._is_full = disk.free < reserve * (1.5 if was_full else 1)
        if self._is_full:
            self._stop(f"the disk is full ({disk.free / 2**20:.0f} MB left)")
        elif was_full:
            self._go_on()
        return not self._is_full

    def _go_on(self) -> None:
        if self._problem:
            self._problem = None
            log.warning("the recording goes on")

    def _stop(self, problem: str) -> None:
        self._writer.close()
        if self._problem is None:
            log.warning("the recording has stopped: %s; tracking goes on", problem)
        self._problem = problem

    def _expire(self) -> None:
        if self._spec.keep_days is None or self._clock_s is None:
            return
        now, keep_s = time.time() + self._clock_s, self._spec.keep_days * DAY_S
        if abs(now - self._expired_at) >= min(_EXPIRY_S, keep_s / 10) or self._closed.is_set():
            self._expired_at = now
            for segment in segments_in(self._spec.folder, end=now - keep_s):
                if segment.end < now - keep_s:
                    if segment.seconds is None:  # The source has been silent since.
                        self._writer.close()
                        self._expired_at = -math.inf
                    segment.delete()
