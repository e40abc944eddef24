"""`.state/proxy/`: a small copy of a video, in which any frame is quick to reach.

It is a cache, only for showing frames. Each file is a short H.264 stream of its own.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import msgpack

from contourflow.algorithms.arrays import Image
from contourflow.frames import Frame
from contourflow.io.output import layout

PART_FRAMES = 25
MAX_SIDE_PX = 1280
_ENCODER = {"preset": "ultrafast", "tune": "zerolatency", "crf": "25", "threads": "1"}
Size = tuple[int, int]


class Proxy:
    """Part n has the frames from `first + n * every * PART_FRAMES` on."""

    def __init__(self, folder: Path, first: int, every: int) -> None:
        self._folder, self._first = folder / layout.STATE / "proxy", first
        self._span = every * PART_FRAMES

    def start_of(self, index: int) -> int:
        """The first frame of the part that has this one."""
        return index - (index - self._first) % self._span

    def first_missing(self) -> int:
        index = self._first
        while self._path(index).exists():
            index += self._span
        return index

    def has(self, index: int) -> bool:
        return self._path(index).exists()

    def read(self, index: int) -> Iterator[tuple[Frame, Size]]:
        """From this frame to the end of its part, each scaled down and with its own size."""
        decoder = av.CodecContext.create("h264", "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.thread_count = 1
        for at, time, (width, height), content in msgpack.unpackb(self._path(index).read_bytes()):
            [picture] = decoder.decode(av.Packet(content))
            if at >= index:
                image: Image = cv2.cvtColor(picture.to_ndarray(), cv2.COLOR_YUV2BGR_I420)
                yield Frame(at, time, image), (width, height)

    def write(self, start: int, frames: Iterable[Frame]) -> None:
        """One part. Nothing is written if `frames` raises."""
        rows: list[object] = []
        encoder = None
        for frame in frames:
            zoom = min(MAX_SIDE_PX / max(frame.size), 1)
            size = [2 * max(round(side * zoom / 2), 1) for side in frame.size]
            if encoder is None or size != [encoder.width, encoder.height]:
                encoder = _encoder(*size)
            image = cv2.resize(frame.image, size, interpolation=cv2.INTER_LINEAR)
            planes: Image = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
            picture = av.VideoFrame.from_numpy_buffer(planes, format="yuv420p")
            picture.pts = len(rows)
            [packet] = encoder.encode(picture)
            rows.append([frame.index, frame.time, frame.size, bytes(packet)])
        with layout.writing(self._folder):
            self._folder.mkdir(exist_ok=True)
        layout.write_whole(self._path(start), msgpack.packb(rows))

    def _path(self, index: int) -> Path:
        return self._folder / f"{self.start_of(index):08}"


def _encoder(width: int, height: int) -> av.VideoCodecContext:
    encoder = av.CodecContext.create("libx264", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.options = Fraction(1, 25), dict(_ENCODER)
    return encoder
