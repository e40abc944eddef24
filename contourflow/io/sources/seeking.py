"""Reaches any frame of a video from the key frame before it, with an index of the packets."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from contourflow.io.sources.decoder import REORDER_FRAMES, read_packets

Packets = Iterator[av.Packet | None]


@dataclass(frozen=True, slots=True)
class SeekPoint:
    pts: int  # Of the wanted frame.
    key_pts: int
    seek_pts: int  # Of an earlier key frame, since some containers seek by the time of decoding.


class PacketIndex:
    """The time stamps of `packets`, each of which is one frame. It reads only as far as needed.

    It ends where the container is damaged, since only decoding can count the frames there.
    """

    def __init__(self, packets: Generator[av.Packet | None, None, None]) -> None:
        self._packets = packets
        self._is_whole = self._is_damaged = False
        self._stamps = array("q")
        self._keys: list[int] = []

    def find(self, index: int) -> SeekPoint | None:
        self._read(index + 2 * REORDER_FRAMES)
        stamps = self._sorted()
        # The last few may lack a neighbour that lies beyond the damage.
        if stamps is None or index >= len(stamps) - (0 if self._is_whole else REORDER_FRAMES):
            return None
        pts = int(stamps[index])
        key = bisect_right(self._keys, pts) - 1
        return SeekPoint(pts, self._keys[key], self._keys[max(key - 1, 0)]) if key >= 0 else None

    def longest_group(self) -> int | None:
        """The most frames from one key frame to the next."""
        self._read(math.inf)
        if (stamps := self._sorted()) is None or not self._is_whole:
            return None
        return int(np.diff([0, *np.searchsorted(stamps, self._keys), len(stamps)]).max())

    def close(self) -> None:
        self._packets.close()

    def _read(self, count: float) -> None:
        while len(self._stamps) < count and not (self._is_whole or self._is_damaged):
            packet = next(self._packets, False)
            if not isinstance(packet, av.Packet) or packet.pts is None:
                self._is_whole, self._is_damaged = packet is False, packet is not False
                return
            self._stamps.append(packet.pts)
            if packet.is_keyframe:
                self._keys.append(packet.pts)

    def _sorted(self) -> np.ndarray | None:
        """In the order of display. None if the clock jumps back, as in joined recordings."""
        stamps = np.array(self._stamps)
        order = np.argsort(stamps, kind="stable")
        is_near = np.abs(order - np.arange(len(order))) <= REORDER_FRAMES
        return stamps[order] if is_near.all() and np.diff(stamps[order]).all() else None


def packets_from(container: InputContainer, stream: VideoStream, point: SeekPoint) -> Packets:
    """From the point's key frame on, or none if the container cannot be made to go there."""
    try:
        container.seek(point.seek_pts, stream=stream)
    except av.FFmpegError:
        return iter(())
    packets = read_packets(container, stream)
    for packet in packets:
        if packet is not None and packet.is_keyframe and (packet.pts or 0) >= point.key_pts:
            return chain([packet], packets) if packet.pts == point.key_pts else iter(())
    return iter(())
