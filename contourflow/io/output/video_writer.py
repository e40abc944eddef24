"""`overlay.mp4`: H.264, appended in complete fragments, so that the file plays at any moment."""

import io
import json
import math
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
import cv2

from contourflow.algorithms.arrays import Image
from contourflow.io.output.append_file import AppendOnlyFile
from contourflow.io.output.layout import write_json

TICKS_PER_S = 90_000
FRAGMENT_FRAMES = 24
# Time-lapse and outages would otherwise make a video of still images.
MAX_STEP_S, MIN_STEP_S = 1.0, 0.001
MAX_PIXELS = 4096 * 2304  # What browsers' decoders take.
# A constant quantiser needs no analysis of each frame, which is a third of the time.
ENCODER = {"preset": "ultrafast", "tune": "zerolatency", "qp": "28", "g": "48", "threads": "1"}
BT601, LIMITED_RANGE = 6, 1  # FFmpeg's codes for what OpenCV converts to.


@dataclass(frozen=True, slots=True)
class OverlayPosition:
    """The end of the video. It is stored after each fragment."""

    width: int
    height: int
    length: int = 0  # In bytes.
    fragments: int = 0
    index: int = -1
    time: float = 0.0
    pts: int = 0


class OverlayWriter:
    """Goes on from where `position_path` says that an earlier process stopped."""

    def __init__(self, path: Path, position_path: Path, fps: float) -> None:
        self._path, self._position_path = path, position_path
        self._usual_step_s = 1 / fps
        self._position: OverlayPosition | None = None
        with suppress(FileNotFoundError, ValueError):
            stored = OverlayPosition(**json.loads(position_path.read_bytes()))
            self._position = stored if stored.length <= path.stat().st_size else None
        if self._position is None:
            position_path.unlink(missing_ok=True)  # It may describe a video that was archived.
        self._file = AppendOnlyFile(path, self._position.length) if self._position else None
        self._stream: av.VideoStream | None = None
        self._packets: list[av.Packet] = []

    @property
    def length(self) -> int:
        """In bytes, with the frames that are still to be flushed."""
        return (self._position.length if self._position else 0) + sum(
            each.size for each in self._packets
        )

    def lacks(self, index: int) -> bool:
        return self._position is None or index > self._position.index

    def add(self, image: Image, index: int, time: float) -> None:
        at = self._position or OverlayPosition(*video_size(image))
        step_s = self._usual_step_s if at.index < 0 or time <= at.time else time - at.time
        step = round(min(max(step_s, MIN_STEP_S), MAX_STEP_S) * TICKS_PER_S)
        self._position = replace(
            at, index=index, time=time, pts=0 if at.index < 0 else at.pts + step
        )
        self._stream = self._stream or _encoder(at.width, at.height, self._usual_step_s)
        picture = as_picture(image, (at.width, at.height))
        picture.pts, picture.time_base = self._position.pts, Fraction(1, TICKS_PER_S)
        # Tuned for zero latency, the encoder holds back no frame.
        for packet in self._stream.encode(picture):
            packet.duration = step
            self._packets.append(packet)
        if len(self._packets) >= FRAGMENT_FRAMES or not at.length:
            self.flush()

    def flush(self) -> None:
        if not self._packets:
            return
        assert self._position is not None and self._stream is not None
        packets, self._packets = self._packets, []
        head, fragment = _mux(self._stream, packets, self._position.fragments + 1)
        self._file = self._file or AppendOnlyFile(self._path, 0)
        self._file.append(fragment if self._file.length else head + fragment)
        self._position = replace(
            self._position, length=self._file.length, fragments=self._position.fragments + 1
        )
        write_json(self._position_path, asdict(self._position))

    def close(self) -> None:
        try:
            self.flush()
        finally:
            if self._file:
                self._file.close()


def video_size(image: Image) -> tuple[int, int]:
    height, width = image.shape[:2]
    zoom = min(math.sqrt(MAX_PIXELS / (width * height)), 4096 / max(width, height), 1)
    return 2 * math.ceil(width * zoom / 2), 2 * math.ceil(height * zoom / 2)


def as_picture(image: Image, size: tuple[int, int]) -> av.VideoFrame:
    planes: Image = cv2.cvtColor(_letterbox(image, *size), cv2.COLOR_BGR2YUV_I420)
    return av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")


def describe_video(codec: av.VideoCodecContext, size: tuple[int, int], tick_s: Fraction) -> None:
    """For an encoder of what `as_picture` gives."""
    (codec.width, codec.height), codec.pix_fmt, codec.time_base = size, "yuv420p", tick_s
    codec.colorspace, codec.color_range = BT601, LIMITED_RANGE


def _letterbox(image: Image, width: int, height: int) -> Image:
    """At the video's size: an odd side gains a pixel, and another shape gets black bars."""
    rows, columns = image.shape[:2]
    if (columns, rows) == (width, height):
        return image
    if (columns + columns % 2, rows + rows % 2) == (width, height):
        return cv2.copyMakeBorder(image, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
    zoom = min(width / columns, height / rows)
    columns, rows = max(round(columns * zoom), 1), max(round(rows * zoom), 1)
    left, top = (width - columns) // 2, (height - rows) // 2
    return cv2.copyMakeBorder(
        cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA),
        *(top, height - rows - top, left, width - columns - left),
        cv2.BORDER_CONSTANT,
    )


def _encoder(width: int, height: int, step_s: float) -> av.VideoStream:
    """A stream whose container stays empty: it only encodes, and describes the fragments."""
    container = av.open(io.BytesIO(), "w", format="mp4")
    rate = Fraction(1 / min(max(step_s, MIN_STEP_S), MAX_STEP_S)).limit_denominator(1001)
    stream = container.add_stream("libx264", rate, options=dict(ENCODER))
    assert isinstance(stream, av.VideoStream)
    stream.time_base = tick_s = Fraction(1, TICKS_PER_S)
    describe_video(stream.codec_context, (width, height), tick_s)
    container.start_encoding()
    return stream


def _mux(like: av.VideoStream, packets: list[av.Packet], number: int) -> tuple[bytes, bytes]:
    """The head of the file, and one fragment. A muxer of its own releases the last packet."""
    options = {
        "movflags": "empty_moov+frag_custom+frag_discont+default_base_moof+skip_trailer",
        "fragment_index": str(number),
        "avoid_negative_ts": "disabled",
        "use_editlist": "0",
    }
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4", container_options=options) as container:
        stream = container.add_stream_from_template(like, opaque=True)
        stream.time_base = Fraction(1, TICKS_PER_S)
        for packet in packets:
            packet.stream = stream
            container.mux(packet)
    content, cut = buffer.getvalue(), 0
    while content[cut + 4 : cut + 8] != b"moof":
        cut += int.from_bytes(content[cut : cut + 4], "big")  # A box begins with its length.
    return content[:cut], content[cut:]
