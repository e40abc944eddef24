"""Video files, through PyAV."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.frame import PictureType
from av.video.stream import VideoStream

from contourflow.algorithms.arrays import Array
from contourflow.errors import InputError
from contourflow.frames import DEFAULT_FPS, Frame
from contourflow.io.sources.base import Selection, Source, Warn
from contourflow.io.sources.bit_depth import SAMPLED_FRAMES, Levels
from contourflow.io.sources.decoder import (
    Decoded,
    Decoder,
    FfmpegLog,
    capture_ffmpeg_log,
    read_packets,
)
from contourflow.io.sources.frame_converter import FrameConverter, deep_pixels, is_deep_grey
from contourflow.io.sources.network import SYSTEM_TRUST, Trust, open_url
from contourflow.io.sources.seeking import PacketIndex, packets_from
from contourflow.limits import MAX_FRAME_PIXELS, check_frame_size

# Where each packet holds one frame, far frames can be reached without decoding all before them.
COUNTABLE_CONTAINERS = {"mov", "matroska", "mpegts"}
COUNTABLE_CODECS = {"h264", "hevc", "vp9", "av1", "mjpeg", "prores", "ffv1"}
NETWORK_TIMEOUT_S = 20.0
LENGTH_TOLERANCE_S = 0.5
MAX_HELD_BYTES = 64 * 2**20
MAX_COUNTED_BYTES = 256 * 2**20
# FFmpeg would play text as a terminal's screen.
NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
# Before 19, which needs Python 3.12, PyAV refuses a file whose tags are not UTF-8 unless told so.
LENIENT_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)

# It makes FFmpeg read an AVI by its index. Otherwise frames lost to damage leave no trace.
CONTAINER_OPTIONS = {"fflags": "+sortdts"}


class VideoFile(Source):
    """`address` is a path, or the URL of a finite file. Messages show only `name`."""

    def __init__(
        self,
        address: Path | str,
        name: str,
        selection: Selection,
        warn: Warn,
        trust: Trust = SYSTEM_TRUST,
        threads: int = 1,
    ) -> None:
        self.name = name
        self._trust, self._threads = trust, threads
        # A colon in a relative path would read as a protocol.
        self._address = address.absolute() if isinstance(address, Path) else address
        self._selection = selection
        self._warn = warn
        with self._open() as (container, stream):
            self.fps = float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)
            total = stream.frames or round((container.duration or 0) / av.time_base * self.fps)
            self._pixel_aspect = stream.sample_aspect_ratio
            first = self._first_picture(container, stream)
            self._first_pts = first.pts
            self._countable = (
                _kind(container) in COUNTABLE_CONTAINERS
                and stream.codec_context.codec.canonical_name in COUNTABLE_CODECS
                and not first.interlaced_frame
            )
            self._levels = None
            if is_deep_grey(first):
                samples = chain([deep_pixels(first)], _deep_samples(container, stream))
                self._levels = Levels.spanning(samples)
        # A URL is read once, in order, since its server may not take ranges.
        can_seek = self._countable and isinstance(address, Path)
        self._index = PacketIndex(self._frame_packets()) if can_seek else None
        if not total and isinstance(address, Path):
            total = self._count_frames(address)
        self._expected = total
        self.frame_count = selection.count(total) or None
        if selection.start == 0:
            self.size = Frame(0, 0.0, self._converter()(first)).size
        else:
            self.size = next(self._frames(None, lambda _: None)).size

    def frames(self, after: int | None = None) -> Iterator[Frame]:
        return self._frames(after, self._warn)

    def longest_seek(self) -> int:
        return (self._index and self._index.longest_group()) or self._expected

    def close(self) -> None:
        if self._index is not None:
            self._index.close()

    def _frames(self, after: int | None, warn: Warn) -> Iterator[Frame]:
        convert, first = self._converter(), self._selection.first_after(after)
        damaged_from: int | None = None
        last, yielded = -1, False
        for decoded in self._decode(first, warn):
            if decoded.damaged and decoded.index >= first:
                damaged_from = last + 1 if damaged_from is None else damaged_from
            elif damaged_from is not None:
                warn(self._damage_text(damaged_from, last))
                damaged_from = None
            last = decoded.index
            if last >= first and last in self._selection:
                yielded = True
                yield Frame(last, decoded.time, convert(decoded.picture))
        if damaged_from is not None:
            warn(self._damage_text(damaged_from, last))
        if not yielded and after is None:
            raise self._selection.past_end(self.name, last + 1)

    def _damage_text(self, first: int, last: int) -> str:
        where = f"frames {first} to {last} are" if last > first else f"frame {last} is"
        return f"{self.name}: {where} damaged; tracking goes on with what can be decoded"

    def _converter(self) -> FrameConverter:
        return FrameConverter(self.name, self._pixel_aspect, self._levels)

    def _decode(self, first: int, warn: Warn) -> Iterator[Decoded]:
        """All frames from `first` on, and some before it."""
        point = self._index.find(first) if self._index and first else None
        ways = ["seek"] * bool(point) + ["count"] * self._countable + ["decode"]
        for way in ways:
            with self._open() as (container, stream):
                decoder = Decoder(stream, self.fps, self._countable, self._first_pts, self._threads)
                if way == "seek" and point:
                    packets = packets_from(container, stream, point)
                    decoder.begin_at(first, point.pts, point.key_pts)
                else:
                    packets = read_packets(container, stream)
                held = _fast_forward(packets, decoder, first) if way == "count" else []
                if held is None:
                    continue
                skipped = way == "count" and decoder.index >= 0
                frames = decoder.decode_all(chain(held, packets))
                last = next(frames, None)
                # A key frame that only begins a gradual refresh never gives the exact image.
                if skipped and (last is None or last.picture.pict_type != PictureType.I):
                    continue
                if way == "seek" and (last is None or last.damaged or not decoder.is_exact):
                    continue
                if last is not None:
                    yield last
                for last in frames:
                    yield last
                if decoder.damaged or last is None or _ends_early(container, stream, last):
                    warn(f"{self.name}: damaged or cut short after frame {decoder.index}")
                return

    def _count_frames(self, path: Path) -> int:
        """For a file that states no length. A large one is judged by its beginning."""
        count = 0
        for packet in self._frame_packets():
            count += packet is not None
            if packet is not None and (position := packet.pos or 0) > MAX_COUNTED_BYTES:
                return round(count * path.stat().st_size / position)
        return count

    def _frame_packets(self) -> Generator[av.Packet | None, None, None]:
        with self._open() as (container, stream):
            decoder = Decoder(stream, self.fps, True, self._first_pts)
            for packet in read_packets(container, stream):
                if packet is None or decoder.yields_frame(packet):
                    decoder.index += 1
                    yield packet

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        with capture_ffmpeg_log() as logs:
            try:
                container = self._container(logs)
            except av.FFmpegError as error:
                self._refuse_if_huge(logs)
                raise InputError(f"{self.name}: {self._why_unreadable(error, logs)}") from None
        with container:
            self._refuse_if_huge(logs)
            streams = [
                stream
                for stream in container.streams.video
                if not stream.disposition & Disposition.attached_pic
            ]
            if _kind(container) in NOT_VIDEO:
                raise InputError(f"{self.name}: holds text, not video")
            if not streams:
                only = ", only sound" if container.streams.audio else ""
                raise InputError(f"{self.name}: holds no video stream{only}")
            best = container.streams.best("video")
            stream = next((each for each in streams if each is best), streams[0])
            if stream.codec_context is None:
                raise InputError(f"{self.name}: its codec is not supported; convert it to H.264")
            stream.codec_context.options = dict(DECODER_OPTIONS)
            yield container, stream

    def _container(self, logs: FfmpegLog) -> InputContainer:
        options = DECODER_OPTIONS | CONTAINER_OPTIONS
        if isinstance(self._address, Path):
            return av.open(str(self._address), "r", options=options, **LENIENT_METADATA)
        return open_url(
            self._address,
            self._trust,
            logs,
            timeout=(NETWORK_TIMEOUT_S, NETWORK_TIMEOUT_S),
            container_options={},
            options=options,
            **LENIENT_METADATA,
        )

    def _first_picture(self, container: InputContainer, stream: VideoStream) -> av.VideoFrame:
        if stream.codec_context.width:
            check_frame_size(stream.codec_context.width, stream.codec_context.height, self.name)
        decoder = Decoder(stream, self.fps, False, None)
        for packet in read_packets(container, stream):
            if decoded := decoder.decode(packet):
                return decoded[0].picture
            self._refuse_if_huge(decoder.errors)
        if decoded := decoder.finish():
            return decoded[0].picture
        raise InputError(f"{self.name}: no frame of it can be decoded; it is damaged or encrypted")

    def _refuse_if_huge(self, logs: FfmpegLog) -> None:
        for *_, text in logs:
            if found := re.search(r"Picture size (\d+)x(\d+) exceeds", text):
                check_frame_size(int(found[1]), int(found[2]), self.name)

    def _why_unreadable(self, error: av.FFmpegError, logs: FfmpegLog) -> str:
        if isinstance(self._address, str) or isinstance(error, PermissionError | FileNotFoundError):
            return f"cannot be read: {error.strerror}"
        with self._address.open("rb") as file:
            head = file.read(64)
        if head.lstrip().startswith(b"<"):
            return "holds a web page or other text, not video; the download may have failed"
        if b"ftyp" in head and any("moov" in text for *_, text in logs):
            return "the video has no index (moov atom); it was cut short or is still being written"
        return f"not a video that can be read ({error.strerror})"


def _kind(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def _ends_early(container: InputContainer, stream: VideoStream, last: Decoded) -> bool:
    """Whether the header promises more. Only these two kinds state the video's own length."""
    ticks = {"mov": stream.duration, "avi": stream.frames}.get(_kind(container))
    if not ticks or not stream.time_base:
        return False
    last_stamp = (stream.start_time or 0) + ticks - (last.picture.duration or 0)
    return float(last_stamp * stream.time_base) - last.time > LENGTH_TOLERANCE_S


def _fast_forward(
    packets: Iterator[av.Packet | None], decoder: Decoder, target: int
) -> list[av.Packet] | None:
    """Count packets up to frame `target`, and give those that must be decoded to reach it.

    Two groups of pictures are held, since an open group refers to the one before it. The answer
    is None if the container is damaged on the way, as then only decoding can count its frames.
    """
    older: list[av.Packet] = []
    newer: list[av.Packet] = []
    held_bytes = 0
    while decoder.index + len(older) + len(newer) < target - 1 and held_bytes < MAX_HELD_BYTES:
        packet = next(packets, False)
        if packet is None:
            return None
        if isinstance(packet, bool):
            break
        if packet.is_keyframe and newer:
            if older:
                decoder.skip(older)
            held_bytes -= sum(each.size for each in older)
            older, newer = newer, []
        newer.append(packet)
        held_bytes += packet.size
    return older + newer


def _deep_samples(container: InputContainer, stream: VideoStream) -> Iterator[Array]:
    for step in range(1, SAMPLED_FRAMES + 1):
        offset = (container.duration or 0) * step // SAMPLED_FRAMES
        with suppress(av.FFmpegError, StopIteration):
            container.seek((container.start_time or 0) + offset)
            yield deep_pixels(next(container.decode(stream)))
