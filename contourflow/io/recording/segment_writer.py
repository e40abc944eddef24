"""Writes packets to MPEG-TS files one at a time, so that a kill loses none that was written."""

import heapq
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av

from contourflow.io.output import layout
from contourflow.io.output.append_file import AppendOnlyFile
from contourflow.io.recording.packets import Packet, as_first
from contourflow.io.recording.segments import TICKS_PER_S, Segment, last_segment

SEGMENT_S = 10.0
SAME_TIME_S = 1e-4  # Well above the rounding of stamps, and below any two frames' distance.
TICK = Fraction(1, TICKS_PER_S)
_FIRST_PTS = 3 * TICKS_PER_S  # Frames that follow a key frame may be shown before it.
_FIRST_DTS = range(0, 4 * 6000, 6000)  # As many as frames may be reordered.
_TS_BYTES = 188
_MUXER = {"flush_packets": "1", "pat_period": "1000", "sdt_period": "1000", "pcr_period": "1000"}
_MUXER |= {"mpegts_flags": "initial_discontinuity"}  # So that a later writer may go on in the file.


class DecodingTimes:
    """RTSP has only presentation times. A frame is decoded when an earlier one is shown."""

    def __init__(self, before_first: Sequence[int]) -> None:
        """`before_first` has as many stamps as frames may be reordered."""
        self._pending, self._last = sorted(before_first), -(2**62)

    def stamp(self, packet: av.Packet, pts: int) -> None:
        self._last = packet.dts = max(heapq.heappushpop(self._pending, pts), self._last + 1)
        packet.pts, packet.time_base = max(pts, self._last), TICK


class _Muxed(bytearray):
    def write(self, data: bytes) -> int:
        self.extend(data)
        return len(data)


class _OpenSegment:
    def __init__(self, segment: Segment, codec: str, written: Sequence[Packet] = ()) -> None:
        self.segment, self.end = replace(segment, seconds=None), segment.start
        path, self._times = self.segment.path, DecodingTimes(_FIRST_DTS)
        with layout.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            length = segment.path.rename(path).stat().st_size if written else 0
        self.file = AppendOnlyFile(path, length - length % _TS_BYTES)
        self._muxed = _Muxed()
        self._container = av.open(self._muxed, "w", "mpegts", container_options=_MUXER.copy())
        self._stream = self._container.add_mux_stream(codec, time_base=TICK)
        for packet in written:
            self._stamped(packet)

    def add(self, packet: Packet) -> int:
        """Gives the number of bytes written."""
        self._container.mux_one(self._stamped(packet))
        length = len(self._muxed)
        self.file.append(bytes(self._muxed))
        self._muxed.clear()
        return length

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()
        self.file.close()
        _complete(self.segment, self.end if self.file.length else None)

    def _stamped(self, packet: Packet) -> av.Packet:
        muxed = av.Packet(packet.data)
        muxed.stream, muxed.is_keyframe = self._stream, packet.is_key
        self._times.stamp(muxed, _FIRST_PTS + round((packet.time - self.segment.start) / TICK))
        self.end = max(self.end, packet.time)
        return muxed


def _complete(segment: Segment, end: float | None) -> None:
    if end is None:
        segment.delete()
    else:
        with suppress(OSError):  # It is deleted, or the disk is full. Either name can be read.
            segment.path.rename(replace(segment, seconds=end - segment.start).path)


class SegmentWriter:
    """A new segment begins at a key frame, after `SEGMENT_S` or `max_bytes`."""

    def __init__(self, folder: Path, max_bytes: float = math.inf) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._open: _OpenSegment | None = None
        self._first_time = -math.inf  # Of the key frame that followed the last break.

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def resume(self, packets: list[Packet]) -> list[Packet]:
        """Of the first packets that a new process gets, gives those that are not written yet."""
        if (last := last_segment(self._folder)) is None:
            return packets
        written = list(last.packets())
        for at, packet in enumerate(packets if written else ()):
            # A sender that starts over may use the same times again.
            is_same = written[-1].data.endswith(packet.data[-64:])
            if is_same and abs(packet.time - written[-1].time) < SAME_TIME_S:
                self._open = _OpenSegment(last, packet.codec, written)
                return packets[at + 1 :]
        if last.seconds is None:
            _complete(last, max((each.time for each in written), default=None))
        return packets

    def add(self, packet: Packet) -> int:
        """Gives the number of bytes written. After a failure, it goes on from a key frame."""
        if packet.is_first:
            self.close()
        if self._open is None:
            if not packet.is_key:
                return 0
            packet, self._first_time = as_first(packet), packet.time
        elif packet.time < self._first_time:
            return 0  # It refers to frames before the break.
        elif packet.is_key and (
            packet.time - self._open.segment.start >= SEGMENT_S - SAME_TIME_S
            or self._open.file.length >= self._max_bytes
        ):
            self.close()
        if self._open is None:
            segment = Segment(max(packet.frame, 0), round(packet.time, 6), None, self._folder)
            self._open = _OpenSegment(segment, packet.codec)
        try:
            return self._open.add(packet)
        except av.FFmpegError:
            return 0  # A damaged packet, which no decoder would take either.
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._open is not None:
            segment, self._open = self._open, None
            segment.close()
