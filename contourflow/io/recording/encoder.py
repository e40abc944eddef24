"""Encodes the frames of sources that have no usable packets, and of clips with outlines."""

import math
from fractions import Fraction

import av
from av.video.frame import PictureType

from contourflow.algorithms.arrays import Image
from contourflow.io.output.video_writer import as_picture, describe_video, video_size
from contourflow.io.recording.packets import Packet

_KEY_FRAME_EVERY_S = 2.0
_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "23", "threads": "1"}
_OPTIONS |= {"forced-idr": "1", "g": "250"}


class Encoder:
    """To H.264. With a `size`, all frames are letterboxed to it."""

    def __init__(self, fps: float, size: tuple[int, int] | None = None) -> None:
        self._rate, self._size = Fraction(min(max(fps, 1), 1000)).limit_denominator(1001), size
        self._codec: av.VideoCodecContext | None = None
        self._count = 0
        self._time = self._key_time = -math.inf

    def encode(self, image: Image, frame: int, time: float) -> Packet:
        size, codec = self._size or video_size(image), self._codec
        is_first = codec is None or time < self._time
        if codec is None or is_first or size != (codec.width, codec.height):
            codec = self._codec = av.VideoCodecContext.create("libx264", "w")
            codec.options, codec.framerate = {**_OPTIONS}, self._rate
            describe_video(codec, size, 1 / self._rate)
        picture = as_picture(image, size)
        picture.pts, self._count, self._time = self._count, self._count + 1, time
        if time >= self._key_time + _KEY_FRAME_EVERY_S - 1e-6:
            picture.pict_type = PictureType.I
        (packet,) = codec.encode(picture)  # Tuned for zero latency, it holds back no frame.
        self._key_time = time if packet.is_keyframe else self._key_time
        return Packet(frame, time, "h264", bytes(packet), packet.is_keyframe, is_first)
