"""Messages that wait for the broker, in bounded memory."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

Kind = Literal["state", "event", "record"]


@dataclass(frozen=True, slots=True)
class Message:
    """A state is retained, and only its newest value matters. An empty one deletes the topic."""

    kind: Kind
    topic: str
    payload: bytes

    @property
    def size(self) -> int:
        return len(self.topic.encode()) + len(self.payload)


class _Queue:
    def __init__(self, most_bytes: float) -> None:
        self.letters: deque[Message] = deque()
        self.dropped = 0
        self._room = most_bytes

    def put(self, letter: Message) -> None:
        self.letters.append(letter)
        self._room -= len(letter.payload)
        while self._room < 0 and len(self.letters) > 1:
            self.take()
            self.dropped += 1

    def put_back(self, letter: Message) -> None:
        self.letters.appendleft(letter)
        self._room -= len(letter.payload)

    def take(self) -> Message:
        letter = self.letters.popleft()
        self._room += len(letter.payload)
        return letter


class SendQueue:
    """The oldest go first when it is full. Records never push events out, nor hold them up."""

    def __init__(self, most_bytes: float) -> None:
        self._queues = {"event": _Queue(most_bytes / 2), "record": _Queue(most_bytes / 2)}
        self._states: dict[str, Message] = {}
        self._unsent: dict[str, Message] = {}

    def __bool__(self) -> bool:
        return bool(self._unsent) or any(queue.letters for queue in self._queues.values())

    def put(self, letter: Message) -> None:
        if letter.kind != "state":
            self._queues[letter.kind].put(letter)
        elif self._states.get(letter.topic) != letter:
            self._states[letter.topic] = self._unsent[letter.topic] = letter
            if not letter.payload:
                del self._states[letter.topic]

    def take(self) -> Message:
        if self._unsent:
            return self._unsent.pop(next(iter(self._unsent)))
        return next(queue for queue in self._queues.values() if queue.letters).take()

    def put_back(self, letter: Message) -> None:
        """Undo `take`, unless a newer value of the same state has come since."""
        if letter.kind != "state":
            self._queues[letter.kind].put_back(letter)
        else:
            self._unsent.setdefault(letter.topic, self._states.get(letter.topic, letter))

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
