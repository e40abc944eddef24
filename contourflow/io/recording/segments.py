"""The files of a recording, whose names are its index. See docs/formats.md."""

import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from contourflow.io.output import layout
from contourflow.io.recording.packets import Packet

DAY_S = 86_400
TICKS_PER_S = 90_000
_JOINED_S = 2.0  # Segments that are closer than this make one span.
_LONGEST_S = 3600  # A segment ends at a key frame, which may be long in coming.
_EPOCH = datetime(1970, 1, 1)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# The demuxer need not decode frames in order to describe them.
_NO_PROBING = {"probesize": "32", "skip_estimate_duration_from_pts": "1"}


@dataclass(frozen=True, slots=True)
class Segment:
    """`frame` tells its age, even where a sender's clock was set back."""

    frame: int  # Of its first packet, a key frame.
    start: float  # That frame's time.
    seconds: float | None  # To its last frame. None while it is written, and after a kill.
    folder: Path

    @property
    def path(self) -> Path:
        return path_of(self.folder, self.start, self.frame, self.seconds)

    @property
    def end(self) -> float:
        if self.seconds is not None:
            return self.start + self.seconds
        return max((each.time for each in self.packets()), default=self.start)

    def packets(self) -> Iterator[Packet]:
        """In the order of decoding, each with the segment's `frame`. None if it is deleted."""
        import av

        with (
            suppress(av.FFmpegError, IndexError),  # It is empty, or damaged from here on.
            av.open(
                io.BytesIO(self._read()), "r", "mpegts", container_options=_NO_PROBING
            ) as container,
        ):
            stream, first = container.streams.video[0], None
            for packet in (each for each in container.demux(stream) if each.pts is not None):
                is_key = packet.is_keyframe or first is None
                first = packet.pts if first is None else first
                time = self.start + ((packet.pts or 0) - (first or 0)) / TICKS_PER_S
                yield Packet(self.frame, time, stream.codec_context.name, bytes(packet), is_key)

    def _read(self) -> bytes:
        with suppress(FileNotFoundError):
            return self.path.read_bytes()
        stem = path_of(self.folder, self.start, self.frame, None).stem
        for name in (f"{stem}.ts", f"{stem}-*.ts"):  # The writer may have just renamed it.
            for path in self.path.parent.glob(name):
                with suppress(FileNotFoundError):
                    return path.read_bytes()
        return b""

    def delete(self) -> None:
        with layout.writing(self.path):
            self.path.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.parent.rmdir()


def path_of(folder: Path, start: float, frame: int, seconds: float | None) -> Path:
    """Raises OverflowError for a time that is no date."""
    day, time = (_EPOCH + timedelta(seconds=start)).isoformat(timespec="microseconds").split("T")
    length = "" if seconds is None else f"-{round(1000 * seconds)}"
    return folder / layout.RECORDINGS / day / f"{time.replace(':', '')}-{frame}{length}.ts"


def segments_in(folder: Path, start: float = -math.inf, end: float = math.inf) -> list[Segment]:
    """Those that hold a frame between the two times, oldest first."""
    start, end = start - 1e-3, end + 1e-3  # Names are rounded.
    days = [day for day in _days(folder) if start - _LONGEST_S - DAY_S < day[0] <= end]
    found = (each for day in days for each in _segments_of(folder, *day) if each.start <= end)
    return sorted(
        (each for each in found if each.start >= start or each.end >= start),
        key=lambda each: (each.frame, each.start),
    )


def last_segment(folder: Path) -> Segment | None:
    found = (each for day in _days(folder)[-1:] for each in _segments_of(folder, *day))
    return max(found, key=lambda each: (each.frame, each.start), default=None)


def recorded(folder: Path, start: float, end: float) -> list[tuple[float, float]]:
    """The spans that have video and reach between the two times, in order."""
    spans: list[tuple[float, float]] = []
    for first, last in sorted((each.start, each.end) for each in segments_in(folder, start, end)):
        if spans and first <= spans[-1][1] + _JOINED_S:
            spans[-1] = spans[-1][0], max(last, spans[-1][1])
        else:
            spans.append((first, last))
    return spans


def _days(folder: Path) -> list[tuple[float, Path]]:
    """Each folder with the time at which its day begins."""
    days = []
    for path in (folder / layout.RECORDINGS).glob("*"):
        if _DAY.fullmatch(path.name):
            with suppress(ValueError):
                days.append(((datetime.fromisoformat(path.name) - _EPOCH).total_seconds(), path))
    return sorted(days)


def _segments_of(folder: Path, midnight: float, day: Path) -> Iterator[Segment]:
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in filter(None, map(layout.SEGMENT_NAME.fullmatch, os.listdir(day))):  # noqa: PTH208
            hours, minutes, seconds, frame, length = name.groups()
            start = midnight + 3600 * int(hours) + 60 * int(minutes) + float(seconds)
            yield Segment(int(frame), start, None if length is None else int(length) / 1000, folder)
