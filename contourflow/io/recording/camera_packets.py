"""Gives a camera's own packets the numbers and times of the frames that they decode to."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import av
from av.bitstream import BitStreamFilterContext

from contourflow.io.recording.packets import Packet, parameter_sets
from contourflow.io.sources.decoder import MAX_GAP_S, REORDER_FRAMES

_MIN_STEP_S = 1e-3


@dataclass(slots=True)
class _Waiting:
    data: bytes
    is_key: bool
    stamp: float | None  # The camera's own.
    awaits_frame: bool
    numbered: tuple[int, float] | None = None  # Its frame's number and time.


class CameraPackets:
    """Of one connection. B-frames leave the decoder in another order, so packets wait for them."""

    def __init__(self, stream: av.VideoStream, deliver: Callable[[Packet], None]) -> None:
        self._codec, self._deliver = stream.codec_context.name, deliver
        extradata = stream.codec_context.extradata or b""
        # RTMP and MP4 put lengths where RTSP and MPEG-TS have start codes.
        has_lengths = extradata.startswith(b"\1")
        name = f"{self._codec}_mp4toannexb"
        self._filter = BitStreamFilterContext(name, stream) if has_lengths else None
        self._sets = b"" if has_lengths else parameter_sets(self._codec, extradata)
        self._serials = itertools.count()
        self._waiting: dict[int, _Waiting] = {}
        self._decoded: _Waiting | None = None  # The latest that gave a frame.
        self.last_time: float | None = None  # The highest that was delivered.

    def add(self, packet: av.Packet, is_decoded: bool) -> None:
        """Replaces the packet's stamp by a serial number, which its frame inherits."""
        data, time_base = self._annex_b(bytes(packet)), packet.time_base
        if sets := parameter_sets(self._codec, data) if packet.is_keyframe else b"":
            # Some cameras repeat only a part of them.
            self._sets = sets if sets[4:5] == self._sets[4:5] or not self._sets else self._sets
        if packet.is_keyframe and sets != self._sets:
            data = self._sets + data
        stamp = None if packet.pts is None or not time_base else float(packet.pts * time_base)
        packet.pts = serial = next(self._serials)
        self._waiting[serial] = _Waiting(data, packet.is_keyframe, stamp, is_decoded)
        self._release()

    def stamp_of(self, picture: av.VideoFrame) -> float | None:
        waiting = self._waiting.get(-1 if picture.pts is None else picture.pts)
        return waiting.stamp if waiting else None

    def note_frame(self, picture: av.VideoFrame, number: int, time: float) -> None:
        if picture.pts is None or (own := self._waiting.get(picture.pts)) is None:
            return
        own.numbered, own.awaits_frame, self._decoded = (number, time), False, own
        for serial, other in itertools.takewhile(lambda e: e[1] is not own, self._waiting.items()):
            is_past = other.stamp is not None and own.stamp is not None and other.stamp < own.stamp
            if is_past or serial < picture.pts - REORDER_FRAMES:
                other.awaits_frame = False  # It was damaged.
        self._release()

    def close(self) -> None:
        for each in self._waiting.values():
            each.awaits_frame = False
        self._release()

    def _annex_b(self, data: bytes) -> bytes:
        if self._filter is None:
            return data
        try:
            return b"".join(map(bytes, self._filter.filter(av.Packet(data))))
        except av.FFmpegError:
            return b""

    def _release(self) -> None:
        for serial, each in list(self._waiting.items()):
            if each.awaits_frame:
                return
            del self._waiting[serial]
            if each.data and (numbered := each.numbered or self._estimate(each)):
                is_first = self.last_time is None
                if each.is_key or not is_first:
                    self._deliver(Packet(*numbered, self._codec, each.data, each.is_key, is_first))
                    self.last_time = max(numbered[1], self.last_time or numbered[1])

    def _estimate(self, skipped: _Waiting) -> tuple[int, float] | None:
        """From the latest frame that was decoded."""
        if (known := self._decoded) is None or known.numbered is None:
            return None
        number, time = known.numbered
        if skipped.stamp is None or known.stamp is None:
            return number, max(time, self.last_time or time) + _MIN_STEP_S
        passed_s = skipped.stamp - known.stamp
        return number, time + (passed_s if abs(passed_s) < MAX_GAP_S else _MIN_STEP_S)
