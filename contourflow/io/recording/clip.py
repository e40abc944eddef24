"""A stretch of a recording as an MP4: the camera's own packets, or encoded with outlines."""

import io
import math
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import accumulate, chain, groupby, pairwise
from pathlib import Path

import av
from av.container import OutputContainer
from pydantic_core import from_json

from contourflow.algorithms.arrays import Image
from contourflow.errors import InputError
from contourflow.io.output import layout
from contourflow.io.output.append_file import whole_lines
from contourflow.io.output.video_writer import video_size
from contourflow.io.recording.encoder import Encoder
from contourflow.io.recording.outlines import Outlines
from contourflow.io.recording.packets import Packet, parameter_sets
from contourflow.io.recording.segment_writer import SAME_TIME_S, TICK, DecodingTimes
from contourflow.io.recording.segments import Segment, recorded, segments_in
from contourflow.io.recording.selection import MARGIN_S
from contourflow.io.sources.frame_converter import FrameConverter
from contourflow.zones.events import Record
from contourflow.zones.summaries import Summary

_MAX_HOLD_S = 10.0  # Of the frame before a gap.
_PLAIN_PROFILES = (66, 77, 100)  # Baseline, Main and High: 4:2:0, with 8 bits.


class Clip:
    """From the key frame at or before `start`, to `end`.

    If a sender has used these times twice, the clip is of those around `frame`, or else the last.

    Attributes:
        times: Each frame's time, as in the records, in the order in which they are shown.
        offsets: The same frames' seconds in the MP4.
        codec: "h264" or "hevc", of the first frame.
        is_plain_h264: Whether every browser plays the packets as they are.
    """

    def __init__(self, folder: Path, start: float, end: float, frame: float = math.inf) -> None:
        self._folder = folder
        self._segments = _one_run(segments_in(folder, start, end), frame)
        self._first_time, self._count = -math.inf, math.inf
        kept: list[float] = []
        formats: list[tuple[str, bytes]] = []
        count = 0
        for packet in self._packets():
            if packet.is_key and (not kept or packet.time <= start + SAME_TIME_S):
                kept, formats, count = [], [], 0
            if kept and packet.time < kept[0]:
                continue  # It refers to frames before the clip.
            if packet.is_key and packet.time <= end + SAME_TIME_S:
                formats.append((packet.codec, parameter_sets(packet.codec, packet.data)))
            kept.append(packet.time)
            count = len(kept) if packet.time <= end + SAME_TIME_S else count
        if not count:
            raise InputError(f"{folder}: {_nothing_recorded(folder, start, end)}")
        self._first_time, self._count = kept[0], count
        self.times = sorted(kept[:count])
        steps = (min(later - earlier, _MAX_HOLD_S) for earlier, later in pairwise(self.times))
        self.offsets = list(accumulate(steps, initial=0.0))
        self._depth = max(at - self._number(time) for at, time in enumerate(kept[:count]))
        self._period_s = max(self.offsets[1] if count > 1 else 0, 1 / 60)
        (self.codec, sets), self._formats = formats[0], set(formats)
        is_plain = self.codec == "h264" and len(sets) > 5 and sets[5] in _PLAIN_PROFILES
        self.is_plain_h264 = is_plain and len(self._formats) == 1

    @staticmethod
    def of_object(folder: Path, summary: Summary, max_s: float | None = None) -> "Clip":
        start, end = summary["start"] - MARGIN_S, summary["end"] + MARGIN_S
        return Clip(folder, start, min(end, start + (max_s or math.inf)), summary["last_frame"])

    def records(self) -> Iterator[tuple[int, Record]]:
        """Those of its frames that were tracked, each with its index in `times`."""
        after, before = self._segments[0].frame - 1, -math.inf
        for part in (*layout.archived_parts(self._folder), self._folder):
            for record in map(from_json, whole_lines(part / layout.TRACKS, after)):
                if record["time"] > self.times[-1] + SAME_TIME_S:
                    return
                number = self._number(record["time"])
                is_own = abs(self.times[number] - record["time"]) < SAME_TIME_S
                if is_own and record["time"] < before:
                    return  # The sender has started over.
                if is_own:
                    yield number, record
                    before = record["time"]

    def write(self, path: Path, encode: bool = False, overlay: bool = False) -> None:
        """With `encode` or `overlay` it is H.264 at the first frame's size, with the same times."""
        is_encoded = encode or overlay or len({codec for codec, _ in self._formats}) > 1
        depth = 0 if is_encoded else self._depth
        packets = self._encoded(overlay) if is_encoded else self._packets()
        if (first := next(packets, None)) is None:
            raise InputError(f"{self._folder}: that part of the recording is damaged or deleted")
        period = round(self._period_s / TICK)
        stamps = DecodingTimes(range(-depth * period, 0, period))
        options = {"movflags": "faststart"}
        with av.open(f"file:{path.absolute()}", "w", "mp4", container_options=options) as container:
            stream = _add_stream(container, first, is_uniform=len(self._formats) == 1)
            for packet in chain([first], packets):
                muxed = av.Packet(packet.data)
                muxed.stream, muxed.is_keyframe, muxed.duration = stream, packet.is_key, period
                stamps.stamp(muxed, round(self.offsets[self._number(packet.time)] / TICK))
                container.mux_one(muxed)

    def _number(self, time: float) -> int:
        return min(bisect_left(self.times, time - SAME_TIME_S), len(self.times) - 1)

    def _packets(self) -> Iterator[Packet]:
        count = 0
        for packet in chain.from_iterable(each.packets() for each in self._segments):
            if packet.time >= self._first_time and (count or packet.is_key):
                if (count := count + 1) > self._count:
                    return
                yield packet

    def _encoded(self, overlay: bool) -> Iterator[Packet]:
        outlines, encoder = Outlines(self._folder, self.records()) if overlay else None, None
        for number, clean in self.images():
            image = outlines.draw(clean, number) if outlines else clean
            encoder = encoder or Encoder(1 / self._period_s, video_size(image))
            yield encoder.encode(image, number, self.times[number])

    def images(self) -> Iterator[tuple[int, Image]]:
        """Each frame in BGR, with its index in `times`."""
        for codec, packets in groupby(self._packets(), lambda each: each.codec):
            decoder, convert = av.VideoCodecContext.create(codec, "r"), None
            for coded in chain(map(self._numbered, packets), [None]):
                with suppress(av.InvalidDataError):
                    for picture in decoder.decode(coded):
                        convert = convert or FrameConverter("clip", decoder.sample_aspect_ratio)
                        yield picture.pts or 0, convert(picture)

    def _numbered(self, packet: Packet) -> av.Packet:
        coded = av.Packet(packet.data)
        coded.pts = self._number(packet.time)
        return coded


def recorded_image(folder: Path, time: float, frame: int) -> Image | None:
    """That of a record, if it is kept."""
    with suppress(InputError):
        clip = Clip(folder, time, time, frame)
        found = (image for at, image in clip.images() if abs(clip.times[at] - time) < SAME_TIME_S)
        return next(found, None)
    return None


def _one_run(segments: list[Segment], frame: float) -> list[Segment]:
    """Of the runs within which time rises, the last that had begun by that frame."""
    runs = [segments[:1]]
    for before, segment in pairwise(segments):
        if segment.start < before.end - 1e-3:
            runs.append([])
        runs[-1].append(segment)
    return next((run for run in reversed(runs[1:]) if run[0].frame <= frame), runs[0])


def _add_stream(container: OutputContainer, first: Packet, is_uniform: bool) -> av.VideoStream:
    with av.open(io.BytesIO(first.data), "r", first.codec) as alone:
        stream = container.add_stream_from_template(alone.streams.video[0], opaque=True)
    stream.time_base = TICK
    if first.codec == "hevc" and is_uniform:
        # Apple's players need it, but it drops the parameter sets that a change of size brings.
        stream.codec_context.codec_tag = "hvc1"
    return stream


def _nothing_recorded(folder: Path, start: float, end: float) -> str:
    if not (spans := recorded(folder, -math.inf, math.inf)):
        return "nothing is recorded: only feeds are, and by default only while an object moves"
    first, last = min(spans, key=lambda span: max(span[0] - end, start - span[1]))
    return f"nothing is recorded at that time; the nearest is from {_text(first)} to {_text(last)}"


def _text(time: float) -> str:
    """As `--from` takes it."""
    return datetime.fromtimestamp(time).isoformat("T", "seconds") if time >= 1e9 else f"{time:g}"
