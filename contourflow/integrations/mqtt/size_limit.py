"""Learns how large a message the broker takes.

MQTT 3.1.1 has no way to ask: a broker just hangs up on a message that is too large. So a message
that is larger than any before it on its connection goes alone, and is acknowledged or to blame.
"""

import math

from contourflow.integrations.mqtt.queue import Message

# Each refusal costs a reconnection. Records come too often to try every size just below one.
_RECORD_FRACTION = 0.75


class SizeLimit:
    def __init__(self) -> None:
        self._accepted = 0  # The largest size on this connection.
        self._ever_accepted = 0
        self._suspected = self._refused = math.inf

    def is_untried(self, letter: Message) -> bool:
        return letter.size > self._accepted

    def excludes(self, letter: Message) -> bool:
        share = _RECORD_FRACTION if letter.kind == "record" else 1
        return letter.size >= min(
            self._refused, max(share * self._refused, self._ever_accepted + 1)
        )

    def note_accepted(self, letter: Message) -> None:
        self._accepted = max(self._accepted, letter.size)
        self._ever_accepted = max(self._ever_accepted, letter.size)
        if letter.size >= self._suspected:
            self._suspected = math.inf

    def note_loss(self, unacknowledged: list[Message]) -> None:
        """One loss may be chance. A second, on a connection that took smaller ones, is not."""
        size = max((letter.size for letter in unacknowledged), default=0)
        if size > self._accepted > 0:
            if self._suspected < math.inf:
                self._refused = size
            self._suspected = size
        else:  # The broker may have been restarted with another limit.
            self._suspected = self._refused = math.inf
        self._accepted = 0
