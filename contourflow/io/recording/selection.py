"""Which packets are recorded: all, or those around the times when an object moves."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from contourflow.io.recording.packets import MAX_BUFFER_BYTES, Packet
from contourflow.zones.events import Record

MARGIN_S = 5.0
_UNDECIDED_S = 5.0  # A new object is stationary until it has travelled, which takes a while.


@dataclass(frozen=True, slots=True)
class Activity:
    """What the recording needs of a record."""

    time: float
    ids: tuple[int, ...]
    moves: bool

    @staticmethod
    def of(record: Record) -> "Activity":
        objects = record["objects"]
        moves = any(each.get("bbox") and not each.get("stationary") for each in objects)
        return Activity(record["time"], tuple(each["id"] for each in objects), moves)


class PacketSelection:
    """Packets wait in memory until it is known that they are wanted, or that they are not."""

    def __init__(self, always: bool) -> None:
        self._always = always
        self._spans: list[tuple[float, float]] = []  # The last is open while an object moves.
        self._first_seen: dict[int, float] = {}
        self._last: Activity | None = None
        self._horizon = -math.inf  # No span will begin before it.
        self._groups: deque[list[Packet]] = deque([[]])  # All but the first begin at a key frame.
        self._bytes = 0

    def note(self, now: Activity) -> None:
        last = self._last
        if last is not None and now.time < last.time:  # The clock was set back.
            last, self._spans, self._first_seen = None, [], {}
        if now.moves and not (last and last.moves):
            self._spans.append((self._horizon if last else now.time - MARGIN_S, math.inf))
        elif last and last.moves and not now.moves:
            # It may have moved for as long as no frame was tracked.
            end = max(last.time + MARGIN_S, now.time - 1e-3)
            self._spans[-1] = self._spans[-1][0], end
        self._first_seen = {at: self._first_seen.get(at, now.time) for at in now.ids}
        young = (time for time in self._first_seen.values() if time > now.time - _UNDECIDED_S)
        self._last, self._horizon = now, min(young, default=now.time) - MARGIN_S

    def add(self, packet: Packet) -> None:
        if packet.is_key:
            self._groups.append([])
        self._groups[-1].append(packet)
        self._bytes += len(packet.data)

    def take(self) -> Iterator[Packet | None]:
        """The packets to write now, with None where some are left out."""
        groups = self._groups
        while True:
            group = groups[0]
            count = max((n for n, each in enumerate(group, 1) if self._wants(each)), default=0)
            taken, groups[0] = group[:count], group[count:]
            self._bytes -= sum(len(each.data) for each in taken)
            yield from taken
            if len(groups) == 1 and self._bytes <= MAX_BUFFER_BYTES:
                return
            if rest := groups[0]:
                is_past = len(groups) > 1 and not self._horizon < groups[1][0].time >= rest[0].time
                if not is_past and self._bytes <= MAX_BUFFER_BYTES:
                    return
                self._bytes -= sum(len(each.data) for each in rest)
                yield None
            groups.popleft()
            groups.extend([] if groups else [[]])
            if groups[0] and self._last and groups[0][0].time <= self._last.time:
                passed = groups[0][0].time - MARGIN_S
                self._spans = [span for span in self._spans if span[1] >= passed]

    def _wants(self, packet: Packet) -> bool:
        return self._always or any(first <= packet.time <= last for first, last in self._spans)
