"""Messages that wait for the broker, in bounded memory, and the size limit on each."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal

Kind = Literal["state", "event", "snapshot", "record"]
# Each refusal costs a reconnection. Records come too often to try every size just below one.
_RECORD_FRACTION = 0.75


@dataclass(frozen=True, slots=True)
class Publication:
    """A state is retained, and only its newest value matters. An empty one deletes the topic.

    A snapshot is retained too, but each is sent, in order with the events.
    """

    kind: Kind
    topic: str
    payload: bytes

    @property
    def size(self) -> int:
        return len(self.topic.encode()) + len(self.payload)


class _Queue:
    def __init__(self, max_bytes: float) -> None:
        self.messages: deque[Publication] = deque()
        self.dropped = 0
        self._free_bytes = max_bytes

    def put(self, message: Publication) -> None:
        self.messages.append(message)
        self._free_bytes -= len(message.payload)
        while self._free_bytes < 0 and len(self.messages) > 1:
            self.take()
            self.dropped += 1

    def put_back(self, message: Publication) -> None:
        self.messages.appendleft(message)
        self._free_bytes -= len(message.payload)

    def take(self) -> Publication:
        message = self.messages.popleft()
        self._free_bytes += len(message.payload)
        return message


class SendQueue:
    """The oldest go first when it is full. Records never push events out, nor hold them up."""

    def __init__(self, max_bytes: float) -> None:
        self._queues = {"event": _Queue(max_bytes / 2), "record": _Queue(max_bytes / 2)}
        self._states: dict[str, Publication] = {}
        self._unsent: dict[str, Publication] = {}

    def __bool__(self) -> bool:
        return bool(self._unsent) or any(queue.messages for queue in self._queues.values())

    def put(self, message: Publication) -> None:
        if message.kind != "state":
            self._queue_of(message).put(message)
        elif self._states.get(message.topic) != message:
            self._states[message.topic] = self._unsent[message.topic] = message
            if not message.payload:
                del self._states[message.topic]

    def take(self) -> Publication:
        if self._unsent:
            return self._unsent.pop(next(iter(self._unsent)))
        return next(queue for queue in self._queues.values() if queue.messages).take()

    def put_back(self, message: Publication) -> None:
        """Undo `take`, unless a newer value of the same state has come since."""
        if message.kind != "state":
            self._queue_of(message).put_back(message)
        else:
            self._unsent.setdefault(message.topic, self._states.get(message.topic, message))

    def has_events(self) -> bool:
        return bool(self._queues["event"].messages)

    def _queue_of(self, message: Publication) -> _Queue:
        return self._queues["record" if message.kind == "record" else "event"]

    def state_of(self, topic: str) -> bytes:
        return self._states[topic].payload if topic in self._states else b""

    def repeat_states(self) -> None:
        """A broker that was restarted may have forgotten what it retained."""
        self._unsent = self._states | self._unsent

    def pop_dropped(self) -> dict[str, int]:
        """How many of each kind were pushed out since last asked."""
        counts = {kind: queue.dropped for kind, queue in self._queues.items() if queue.dropped}
        for queue in self._queues.values():
            queue.dropped = 0
        return counts


class SizeLimit:
    """Learns the broker's largest message size, which MQTT 3.1.1 has no way to ask for.

    A broker disconnects on a larger one. So each message of a new largest size is sent alone.
    """

    def __init__(self) -> None:
        self._accepted = 0  # The largest size on this connection.
        self._ever_accepted = 0
        self._suspected = self._refused = math.inf

    def is_untried(self, message: Publication) -> bool:
        return message.size > self._accepted

    def excludes(self, message: Publication) -> bool:
        fraction = _RECORD_FRACTION if message.kind == "record" else 1
        return message.size >= min(
            self._refused, max(fraction * self._refused, self._ever_accepted + 1)
        )

    def note_accepted(self, message: Publication) -> None:
        self._accepted = max(self._accepted, message.size)
        self._ever_accepted = max(self._ever_accepted, message.size)
        if message.size >= self._suspected:
            self._suspected = math.inf

    def note_disconnect(self, unacknowledged: list[Publication]) -> None:
        """One loss may be chance. A second, on a connection that took smaller ones, is not."""
        size = max((message.size for message in unacknowledged), default=0)
        if size > self._accepted > 0:
            if self._suspected < math.inf:
                self._refused = size
            self._suspected = size
        else:  # The broker may have been restarted with another limit.
            self._suspected = self._refused = math.inf
        self._accepted = 0
