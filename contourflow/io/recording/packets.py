"""Compressed frames on their way from a source to the recording. Loads no video library."""

import re
import secrets
import threading
from collections import deque
from dataclasses import dataclass, field, replace
from time import monotonic

# So that a coordinator that was killed gets back what it held in memory.
KEPT_S = 15
MAX_BUFFER_BYTES = 64 * 2**20
_MAX_REPLY_BYTES = 4 * 2**20
_START_CODE = b"\0\0\1"
_PARAMETER_SETS = {
    "h264": re.compile(rb"\0\0\x01[\x27\x47\x67\x28\x48\x68].+?(?=\0*\0\0\x01|\Z)", re.DOTALL),
    "hevc": re.compile(rb"\0\0\x01[\x40\x42\x44].+?(?=\0*\0\0\x01|\Z)", re.DOTALL),
}
CODECS = tuple(_PARAMETER_SETS)

Cursor = tuple[str, int]  # A buffer's name, and the number of the next packet that is wanted.


@dataclass(frozen=True, slots=True)
class Packet:
    """One frame of H.264 or H.265, in Annex B form. A key frame has its parameter sets."""

    frame: int
    time: float  # As in the frame's record.
    codec: str
    data: bytes
    is_key: bool
    is_first: bool = False  # It does not continue the packets before it.


def parameter_sets(codec: str, data: bytes) -> bytes:
    """Those before a packet's first slice, whose data would take long to search."""
    return b"".join(b"\0" + each for each in _PARAMETER_SETS[codec].findall(data[:4096]))


def as_first(packet: Packet) -> Packet:
    """H.265's open groups refer to the group before, unless they are marked as a splice."""
    if packet.codec != "hevc":
        return packet
    clean_random_access, broken_link = _START_CODE + b"\x2a", _START_CODE + b"\x20"
    return replace(packet, data=packet.data.replace(clean_random_access, broken_link))


@dataclass(slots=True)
class _Group:
    """A key frame, and the packets up to the next."""

    number: int  # Of its first packet.
    arrived: float = field(default_factory=monotonic)
    packets: list[Packet] = field(default_factory=list)


class PacketBuffer:
    """Keeps what was not read yet, and the `KEPT_S` before it. Any thread may use it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._name = secrets.token_hex(8)
        self._groups: deque[_Group] = deque()
        self._count = self._bytes = 0
        self._is_broken = True

    def add(self, packet: Packet) -> None:
        with self.lock:
            self._is_broken |= packet.is_first
            if packet.is_key:
                self._groups.append(_Group(self._count))
            elif self._is_broken or not self._groups:
                return
            self._groups[-1].packets.append(replace(packet, is_first=self._is_broken))
            self._count, self._is_broken = self._count + 1, False
            self._bytes += len(packet.data)
            while self._bytes > MAX_BUFFER_BYTES:
                self._drop_oldest()

    def read(self, cursor: Cursor | None) -> tuple[list[Packet], Cursor, bool]:
        """The packets from `cursor` on, the next cursor, and whether more are waiting."""
        with self.lock:
            groups, wanted = self._groups, cursor[1] if cursor and cursor[0] == self._name else -1
            reached = next((each for each in reversed(groups) if each.number < wanted), None)
            while reached and len(groups) > 1 and groups[1].arrived < reached.arrived - KEPT_S:
                self._drop_oldest()
            number = max(wanted, groups[0].number if groups else self._count)
            packets, size = list[Packet](), 0
            for group in groups:
                for packet in group.packets[max(number - group.number, 0) :]:
                    if size < _MAX_REPLY_BYTES:
                        packets.append(packet)
                        size += len(packet.data)
            if packets and number != wanted:
                packets[0] = replace(packets[0], is_first=True)
            end = number + len(packets) if packets else wanted
            return packets, (self._name, end), size >= _MAX_REPLY_BYTES

    def _drop_oldest(self) -> None:
        self._bytes -= sum(len(each.data) for each in self._groups.popleft().packets)
